//! Scalar replacement (register promotion): keeps an element in a register across loops and branches.
//!
//! ```text
//! for (j = 0; j < n; j++)          if (0 < n) x = c[i];
//!     c[i] += a[j];          =>    for (j = 0; j < n; j++) x += a[j];
//!                                  if (0 < n) c[i] = x;
//! ```
//!
//! A *cell* is one address over a stretch of one region. It is loaded at most once before the
//! stretch and stored at most once on each way out, and the accesses between become those of a
//! local variable. That takes accumulators out of loops, merges known values at joins, and removes
//! loads that are redundant on some paths. It is sound because the stretch has no barrier, and no
//! other access in it may write the element. If one may read it, the stores stay.
//!
//! No invocation may load or store an address that it didn't before. This would be wrong, since
//! another invocation may own `c[0]` when `n` is 0:
//!
//! ```text
//! x = c[0];  for (j = 0; j < n; j++) x += a[j];  c[0] = x;
//! ```
//!
//! So both accesses get the exact condition under which the stretch made one, here `0 < n`. Where
//! that is not known beforehand, flags tell whether the element was loaded, and stored, so far.

mod apply;
mod cells;
mod plan;
mod predicate;

pub(crate) use apply::name_for;
use kerneline_ir::{Kernel, promote_locals};

use crate::context::Context;

/// Whether a cell may be loaded by its first access, under a flag.
///
/// That is a last resort: a later run, or one in an inner region, may find an exact condition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lazily {
    Never,
    IfNeeded,
}

/// Returns whether an element was promoted.
pub(crate) fn replace_with_scalars(
    kernel: &mut Kernel,
    context: &mut Context,
    lazily: Lazily,
) -> bool {
    let replacements = plan::plan(kernel, context, lazily);
    if replacements.promotions.is_empty() {
        return false;
    }
    apply::apply(kernel, &replacements);
    promote_locals(kernel);
    true
}
