//! Rules out overlap by the absence of races, and versions the kernel on what that takes.
//!
//! ```text
//! if j >= n { return; }                if (a neighbour along x is live, and one along y) {
//! for p in 0..k {                          the kernel, in which no store changes `a` or `b`
//!     c[i, j] += a[i, p] * b[p, j];  =>  } else {
//! }                                        the kernel as it was
//!                                      }
//! ```
//!
//! If two invocations load an element, and nothing orders the accesses of a dispatch, then a store to
//! that element would race with at least one of the loads. So in a dispatch without races the element
//! is *constant*, however the buffers are bound. The other invocation is the load's *witness*.
//!
//! | File | Job |
//! |---|---|
//! | `paths` | Tells under which conditions an invocation reaches an instruction |
//! | `proof` | Finds witnesses in the workgroup, and what must hold for them to make the load |
//! | `neighbours` | Finds witnesses that load the element at another place or time |
//! | `guard` | Makes code that tests those demands |
//! | `twins` | Tells all other passes which loads are of constant elements |
//! | `versions` | Joins the guard, the fast version and the general one |
//!
//! Only loads from memories that the kernel doesn't write by their own binding are considered. So
//! even a program with races gets no other result than `--no-alias` would give it.

mod guard;
mod neighbours;
mod paths;
mod proof;
mod twins;
mod versions;

use cranelift_entity::EntitySet;
use kerneline_ir::{Inst, InstKind, Kernel, Launch, Region, Space};
pub(crate) use twins::Twins;
pub(crate) use versions::{Fallback, General};

use crate::analysis::alias::{Aliases, Family};
use crate::analysis::effects::fixed_work;
use crate::context::Context;
use proof::Prover;

/// What `--explain` says of a kernel with two versions.
pub(crate) const VERSIONED: &str = "the kernel has a fast version, for invocations whose inputs \
    others load too, so that no store can change them without a race; the verdicts are on that version";

/// Gives twins to the memories that witnesses may free, and returns whether there are any.
pub(crate) fn prepare(kernel: &mut Kernel, context: &mut Context) -> bool {
    // A prefetch adds barriers, and a `forall` has no workgroup of its own to find witnesses in.
    let applies = !context.settings.no_alias
        && context.settings.schedule.prefetches.is_empty()
        && kernel.launch == Launch::Groups
        && kernel.workgroup != [1; 3]
        && fixed_work(kernel).is_none();
    if !applies || !is_hindered(kernel) || !invocations_are_unordered(kernel) {
        return false;
    }
    context.twins = Twins::declare(kernel, Suspects::of(kernel));
    true
}

/// Marks the loads that have a witness in every dispatch. Returns whether there are any.
pub(crate) fn mark_certain_loads(kernel: &mut Kernel, context: &mut Context) -> bool {
    let loads = Prover::new(kernel, context).certain_loads();
    context.twins.redirect(kernel, &loads);
    !loads.is_empty()
}

/// A copy of the kernel in which more loads are marked, and the guard under which it is right.
pub(crate) fn fast_version(kernel: &Kernel, context: &Context) -> Option<(Kernel, guard::Guard)> {
    if !is_hindered(kernel) {
        return None;
    }
    let proof = Prover::new(kernel, context).all_loads()?;
    let mut fast = kernel.clone();
    context.twins.redirect(&mut fast, &proof.loads);
    let guard = guard::Guard::new(&mut fast, proof);
    Some((fast, guard))
}

/// Whether no invocation can learn how far another has come, or who runs beside it.
fn invocations_are_unordered(kernel: &Kernel) -> bool {
    let uses = kernel.use_counts();
    kernel.walk(kernel.body).map(|inst| &kernel[inst]).all(|data| match data.kind {
        InstKind::Barrier(_) | InstKind::Device(_) => false,
        InstKind::Atomic(..) if data.results.iter().any(|&old| uses[old] > 0) => false,
        ref kind => kind.memory().is_none_or(|memory| {
            !kernel[memory].is_volatile() && kernel[memory].space != Space::Shared
        }),
    })
}

/// Finds the reads that only a write through another binding may change.
struct Suspects {
    possible: Aliases,
    stated: Aliases,
}

impl Suspects {
    fn of(kernel: &Kernel) -> Self {
        Self { possible: Aliases::of(kernel, false), stated: Aliases::of(kernel, true) }
    }

    fn contains(&self, kernel: &Kernel, inst: Inst) -> bool {
        matches!(kernel[inst].kind, InstKind::Load(memory) | InstKind::Sample(memory, _)
            if self.possible.may_change(memory)
                && !self.stated.may_change(memory)
                && kernel[memory].binding_levels() == 0)
    }

    /// Whether one of them may run after a write to its family.
    fn follow_write(
        &self,
        kernel: &Kernel,
        region: Region,
        is_in_loop: bool,
        written: &mut EntitySet<Family>,
    ) -> bool {
        let family = |memory| self.possible.family(memory);
        kernel[region].insts.iter().any(|&inst| {
            let kind = &kernel[inst].kind;
            let is_loop = matches!(kind, InstKind::Loop(_));
            if is_loop && !is_in_loop {
                let inside = kernel.walk_insts(std::slice::from_ref(&inst));
                written.extend(inside.filter_map(|it| kernel[it].kind.written()).map(family));
            }
            written.extend(kind.written().map(family));
            (self.contains(kernel, inst)
                && kind.memory().is_some_and(|memory| written.contains(family(memory))))
                || (kind.regions())
                    .any(|inner| self.follow_write(kernel, inner, is_in_loop || is_loop, written))
        })
    }
}

/// Whether overlap may stand in the way of any pass.
fn is_hindered(kernel: &Kernel) -> bool {
    Suspects::of(kernel).follow_write(kernel, kernel.body, false, &mut EntitySet::new())
}
