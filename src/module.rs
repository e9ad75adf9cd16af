//! What the readers hand to the optimizer.

use std::path::PathBuf;
use std::sync::Arc;

use kerneline_ir::{Diagnostic, Kernel, Sources};
use kerneline_passes::Limits;

use crate::{Dialect, Error, Frozen, Message, Version};

/// A kernel that is not yet optimized, with what is known of its source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Module {
    /// The kernel as it was written. With `forall`s, it is a [program](Kernel::is_program).
    pub kernel: Kernel,
    /// The text that spans refer to.
    pub sources: Arc<Sources>,
    /// What the reader has to say.
    pub warnings: Vec<Message>,
    /// The files that the source includes.
    pub includes: Vec<PathBuf>,
    /// The specialization constants and overrides that have their defaults compiled in.
    pub frozen: Vec<Frozen>,
    pub(crate) dialect: Dialect,
    /// The names of [`Options::set`] that the reader has taken.
    pub(crate) constants: Vec<String>,
}

impl Module {
    /// A module of a kernel that was built by hand.
    pub fn new(kernel: Kernel) -> Self {
        let (sources, warnings, includes, frozen, dialect, constants) = Default::default();
        Self { kernel, sources, warnings, includes, frozen, dialect, constants }
    }

    /// The dispatches that run the kernel as it was written, for the interpreter.
    ///
    /// # Errors
    /// The iterations of a `forall` race, or need an atomic that no GPU has.
    pub fn dispatches(&self) -> Result<Vec<Kernel>, Error> {
        kerneline_passes::dispatches(&self.kernel, &Limits::ES).map_err(|cause| self.error(cause))
    }

    pub(crate) fn error(&self, cause: Diagnostic) -> Error {
        Error::at(cause, self.sources.clone())
    }

    /// The source's own version, if it is GLSL.
    pub fn version(&self) -> Option<Version> {
        self.dialect.version
    }
}
