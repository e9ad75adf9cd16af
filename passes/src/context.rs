//! What every pass is given besides the kernel.

use kerneline_ir::Kernel;

use crate::Settings;
use crate::analysis::alias::Aliases;
use crate::journal::Journal;
use crate::profile::Profile;
use crate::witness::Twins;

#[derive(Clone)]
pub(crate) struct Context<'s> {
    pub(crate) settings: &'s Settings,
    pub(crate) profile: &'static Profile,
    pub(crate) journal: Journal,
    pub(crate) twins: Twins,
}

impl<'s> Context<'s> {
    pub(crate) fn new(settings: &'s Settings, journal: Journal) -> Self {
        Self { settings, profile: Profile::of(settings.gpu), journal, twins: Twins::default() }
    }

    pub(crate) fn aliases(&self, kernel: &Kernel) -> Aliases {
        Aliases::of(kernel, self.settings.no_alias).with_twins(self.twins.all())
    }
}
