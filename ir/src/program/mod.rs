//! From a program to its dispatches: each step is outlined, and then mapped to invocations.

mod host;
mod map;
mod outline;
mod script;
mod updates;

pub use map::usual_workgroup;
pub use script::{Command, Cue, Script};

use std::borrow::Cow;

use crate::{Inst, InstKind, Kernel, Launch};

impl Kernel {
    /// Whether it is a [program](Launch::Program), and not the code of one invocation.
    pub fn is_program(&self) -> bool {
        matches!(self.launch, Launch::Program { .. })
    }

    /// A program's `forall`s, in the order of the text.
    pub fn foralls(&self) -> impl Iterator<Item = Inst> + '_ {
        let insts = self.walk(self.body).take_while(|_| self.is_program());
        insts.filter(|&inst| matches!(self[inst].kind, InstKind::Forall(_)))
    }

    /// Fails if a host can't run what stands around a program's steps.
    pub(crate) fn check_host_code(&self) -> Result<(), crate::Diagnostic> {
        if self.is_program() { host::Host::of(self).map(drop) } else { Ok(()) }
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
