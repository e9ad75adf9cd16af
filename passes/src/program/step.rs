//! One step of a program, and how its accesses move through memory.

use kerneline_ir::{Count, Inst, InstKind, Kernel, Region, Value, Values};

use crate::analysis::loops::may_be_long;
use crate::analysis::stride::{Stride, Strides};
use crate::control::enclose_returns;

/// A program of one `forall`.
#[derive(Clone)]
pub(super) struct Step {
    pub(super) kernel: Kernel,
    pub(super) forall: Inst,
    pub(super) body: Region,
}

impl Step {
    pub(super) fn new(mut kernel: Kernel) -> Option<Self> {
        let forall = kernel.foralls().next()?;
        let body = kernel[forall].kind.regions().next()?;
        enclose_returns(&mut kernel, body);
        Some(Self { kernel, forall, body })
    }

    pub(super) fn indices(&self) -> Values {
        self.kernel[self.body].params.clone()
    }

    pub(super) fn count(&self, axis: usize) -> Count {
        Count::of(&self.kernel, self.kernel[self.forall].args[axis])
            .expect("the kernel is verified")
    }

    /// The instructions before the `forall`, which every invocation repeats.
    pub(super) fn prologue(&self) -> Vec<Inst> {
        let top = self.kernel[self.kernel.body].insts.iter().copied();
        top.take_while(|&inst| inst != self.forall).collect()
    }

    /// The loads, stores and atomics of buffers in a region.
    pub(super) fn accesses(&self, region: Region) -> impl Iterator<Item = Inst> + '_ {
        self.kernel.walk(region).filter(|&inst| {
            let kind = &self.kernel[inst].kind;
            !matches!(kind, InstKind::Size(_))
                && kind.memory().is_some_and(|memory| self.kernel[memory].is_storage())
        })
    }

    /// The loops that may be long.
    pub(super) fn long_loops(&self, region: Region) -> impl Iterator<Item = Inst> + '_ {
        self.kernel.walk(region).filter(|&inst| may_be_long(&self.kernel, inst))
    }

    /// The strides along an index of the `forall`, or along the counter of a loop in it.
    pub(super) fn strides(&self, index: Value) -> Strides {
        Strides::along(&self.kernel, self.body, [index])
    }

    /// The axes, from the one along which most accesses are contiguous. Ties go to the later range.
    pub(super) fn axes_by_speed(&self) -> Vec<usize> {
        let score = |index: Value| {
            let strides = self.strides(index);
            let weight = |access: Inst| match (strides.of(access), &self.kernel[access].kind) {
                // A scattered store wastes more than a scattered load, which the cache serves.
                (Stride::Near, InstKind::Store(_)) => 3,
                (Stride::Near, _) => 2,
                _ => 0,
            };
            self.accesses(self.body).map(weight).max()
        };
        let scores = Vec::from_iter(self.indices().into_iter().map(score));
        let mut axes = Vec::from_iter((0..scores.len()).rev());
        if let Some(at) =
            (0..axes.len()).find(|&at| scores.iter().all(|score| *score <= scores[axes[at]]))
        {
            axes[..=at].rotate_right(1);
        }
        axes
    }
}
