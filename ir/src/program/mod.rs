//! From a program to its dispatches: each step is outlined, and then mapped to invocations.

mod map;
mod outline;
mod updates;

pub use map::usual_workgroup;

use std::borrow::Cow;

use crate::{Inst, InstKind, Kernel, Launch};

impl Kernel {
    /// Whether it is a [program](Launch::Program), and not the code of one invocation.
    pub fn is_program(&self) -> bool {
        matches!(self.launch, Launch::Program { .. })
    }

    /// A program's `forall`s, in order.
    pub fn foralls(&self) -> impl Iterator<Item = Inst> + '_ {
        let insts = self[self.body].insts.iter().copied();
        insts.filter(|&inst| matches!(self[inst].kind, InstKind::Forall(_)))
    }

    /// The dispatches that run it as written: a program's steps with the usual workgroups, and any
    /// other kernel itself.
    pub fn dispatches(&self) -> Cow<'_, [Kernel]> {
        if !self.is_program() {
            return Cow::Borrowed(std::slice::from_ref(self));
        }
        let mut steps = self.steps();
        steps.iter_mut().for_each(|step| step.map_forall(usual_workgroup, |_| false));
        Cow::Owned(steps)
    }
}
