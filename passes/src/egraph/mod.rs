//! The e-graph: global value numbering (GVN), load elimination, store forwarding, constant folding and algebra.
//!
//! Writes, barriers and control flow stay in an ordered skeleton. Pure operations and loads are
//! e-nodes. A load is `Read(memory, address, version)`, where the version is the last write that may
//! overlap the address. Loads with equal addresses and versions fall into one class, which is load
//! elimination; a write that may overlap starts a new version, which is invalidation.
//!
//! ```text
//! x = a[i]            Read(a, i, 0)
//! a[i + 1] = 1        version 1, of a[i + 1] alone
//! y = a[1 + i - 1]    Read(a, i, 0): the class of x
//! a[k] = 2            version 2, which may be a[i]
//! z = a[i]            Read(a, i, 2): it stays
//! ```
//!
//! Classes hold everywhere, so what holds only on some paths never becomes a union: a stored value
//! is forwarded, and a guard is used, by giving the *instruction* another class.
//!
//! Rules fire as each node is added, and not by equality saturation afterwards, because the version of a load
//! depends on which addresses are known to be equal by then.

mod address;
mod build;
mod elaborate;
mod facts;
mod form;
mod graph;
mod guards;
mod import;
mod lanes;
mod node;
mod pattern;
mod rules;
#[cfg(test)]
pub(crate) mod tests;
mod versions;

pub(crate) use address::{Address, Overlap};
pub(crate) use import::{Definition, Numbering, Read, Viewpoint};
use kerneline_ir::Kernel;

use crate::context::Context;

/// Whether guards may simplify `min`, `max` and `clamp`, and a filter's selects of integers.
///
/// That waits for coarsening: it gives equal clamped indices of neighbouring invocations different spellings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clamps {
    Keep,
    Narrow,
}

/// Puts a kernel through the e-graph. It leaves dead code behind.
pub(crate) fn rewrite(kernel: &mut Kernel, context: &mut Context, clamps: Clamps) {
    let classes = build::build(kernel, context, clamps);
    elaborate::elaborate(kernel, context, &classes);
}
