//! What the readers hand to the optimizer.

use std::path::PathBuf;
use std::sync::Arc;

use kerneline_ir::{Kernel, Sources};
use kerneline_passes::Prefetch;

use crate::{Dialect, Frozen, Message, Version};

/// Kernels that are not yet optimized, with what is known of their source.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Module {
    /// One kernel for each dispatch, in launch order. `prefetch` directives go by position in this list.
    pub kernels: Vec<Kernel>,
    /// The `.kir` kernel that they are the steps of. It declares all the parameters.
    pub program: Option<Kernel>,
    /// The text that spans refer to.
    pub sources: Arc<Sources>,
    /// What the reader has to say.
    pub warnings: Vec<Message>,
    /// The files that the source includes.
    pub includes: Vec<PathBuf>,
    /// The specialization constants and overrides that have their defaults compiled in.
    pub frozen: Vec<Frozen>,
    pub(crate) dialect: Dialect,
    /// What the source itself asks to stage, for each kernel.
    pub(crate) prefetches: Vec<Vec<Prefetch>>,
    /// The names of [`Options::set`] that the reader has taken.
    pub(crate) constants: Vec<String>,
}

impl Module {
    /// A module of kernels that were built by hand.
    pub fn new(kernels: Vec<Kernel>) -> Self {
        Self { kernels, ..Self::default() }
    }

    /// Kernels that together declare all that a host can give, used or not.
    pub fn declarations(&self) -> &[Kernel] {
        self.program.as_ref().map_or(&self.kernels, std::slice::from_ref)
    }

    /// The source's own version, if it is GLSL.
    pub fn version(&self) -> Option<Version> {
        self.dialect.version
    }
}
