//! Stages the arrays of a shader without a request, where its one long loop is bound by loads that
//! many invocations share, even after coarsening. Two kinds of loop are:
//!
//! - a contraction, with one load that a row of the workgroup shares, and one that a column shares;
//! - an all-pairs loop, in which each invocation sweeps the array that holds its own element.

use kerneline_ir::{Inst, InstKind, Kernel};

use super::{Counters, prefetch};
use crate::Prefetch;
use crate::analysis::loops::may_be_long;
use crate::analysis::uniformity::{Axes, Uniformity};
use crate::context::Context;

/// Fewer invocations along an axis share too little.
const MIN_SIDE: u32 = 8;

/// A tile of a sweep is as long as the workgroup, and a shorter one doesn't pay for its barriers.
const MIN_SWEEP: u32 = 64;

/// Stages all arrays of the loop in full or nothing, and returns whether it did.
pub(crate) fn stage_unasked(kernel: &mut Kernel, context: &mut Context) -> bool {
    let requests = requests(kernel);
    if requests.is_empty() {
        return false;
    }
    let (mut staged, mut trial) = (kernel.clone(), context.clone());
    let outcome = prefetch(&mut staged, &mut trial, &requests, &Counters::new(), None);
    let is_whole = outcome.is_ok_and(|warnings| warnings.is_empty());
    if is_whole {
        (*kernel, *context) = (staged, trial);
    }
    is_whole
}

fn requests(kernel: &Kernel) -> Vec<Prefetch> {
    let mut loops = kernel.walk(kernel.body).filter(|&inst| may_be_long(kernel, inst));
    let (Some(only), None) = (loops.next(), loops.next()) else { return Vec::new() };
    let accesses = Vec::from_iter(
        kernel.walk_insts(&[only]).filter(|&inst| kernel[inst].kind.memory().is_some()),
    );
    let loads = Loads { kernel, uniformity: Uniformity::of(kernel) };
    if !loads.contract(&accesses) && !loads.sweep_all_pairs(&accesses) {
        return Vec::new();
    }
    let mut memories = Vec::from_iter(accesses.iter().flat_map(|&it| kernel[it].kind.memory()));
    memories.sort_unstable();
    memories.dedup();
    memories.into_iter().map(|memory| Prefetch::new(&kernel[memory].name)).collect()
}

struct Loads<'k> {
    kernel: &'k Kernel,
    uniformity: Uniformity,
}

impl Loads<'_> {
    /// The axes along which a load from a buffer varies. `None` for any other instruction.
    fn axes(&self, inst: Inst) -> Option<Axes> {
        let InstKind::Load(memory) = self.kernel[inst].kind else { return None };
        let axes = self.uniformity.value(self.kernel[inst].results[0]);
        self.kernel[memory].is_storage().then_some(axes)
    }

    fn contract(&self, accesses: &[Inst]) -> bool {
        let loads_along = |axis: usize| {
            let along = Some(Axes::matching(|it| it == axis));
            accesses.iter().any(|&inst| self.axes(inst) == along)
                && self.kernel.workgroup[axis] >= MIN_SIDE
        };
        accesses.len() == 2 && loads_along(0) && loads_along(1)
    }

    /// An array with an element for each invocation is as long as the dispatch, and so is the loop.
    fn sweep_all_pairs(&self, accesses: &[Inst]) -> bool {
        let memory = |inst: Inst| self.kernel[inst].kind.memory();
        let is_own = |inst: Inst| {
            self.axes(inst).is_some_and(|axes| !axes.is_empty())
                && accesses.iter().any(|&swept| memory(swept) == memory(inst))
        };
        self.kernel.workgroup.iter().product::<u32>() >= MIN_SWEEP
            && accesses.iter().all(|&inst| self.axes(inst).is_some_and(Axes::is_empty))
            && self.kernel.walk(self.kernel.body).any(is_own)
    }
}
