//! What the readers hand to the optimizer.

use std::path::PathBuf;
use std::sync::Arc;

use kerneline_ir::interpret::{Check, Scope};
use kerneline_ir::{Diagnostic, Kernel, Sources, Span};
use kerneline_passes::{Level, Limits};

use crate::{Dialect, Error, Frozen, Message, Options, Version, Vulkan};

/// What fast math may change in a float, relative to itself.
const FAST_MATH_TOLERANCE: f32 = 1e-3;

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
    /// What the reader was given, unless the kernel was built by hand.
    pub(crate) read_with: Option<Options>,
}

impl Module {
    /// A module of a kernel that was built by hand.
    pub fn new(kernel: Kernel) -> Self {
        let (sources, warnings, includes, frozen, dialect, constants) = Default::default();
        Self { kernel, sources, warnings, includes, frozen, dialect, constants, read_with: None }
    }

    /// The dispatches that run the kernel as it was written, for the interpreter.
    ///
    /// # Errors
    /// The iterations of a `forall` race, or need an atomic that no GPU has.
    pub fn dispatches(&self) -> Result<Vec<Kernel>, Error> {
        kerneline_passes::dispatches(&self.kernel, &Limits::ES).map_err(|cause| self.error(cause))
    }

    /// What the interpreter may demand of this module, once it is compiled with `options`.
    pub fn demands(&self, options: &Options) -> Check {
        let mut check = Check::default();
        check.any_order = true;
        if options.fast_math {
            (check.tolerance, check.any_rounding) = (FAST_MATH_TOLERANCE, true);
        }
        // -O3 may give a program's iterations to other invocations.
        let is_remapped = self.kernel.is_program() && options.level >= Level::O3;
        check.scope = is_remapped.then_some(Scope::Dispatch);
        check
    }

    /// Refuses an option that only a reader can carry out, unless the reader had it too.
    pub(crate) fn check_reading_options(&self, options: &Options) -> Result<(), Diagnostic> {
        fn is_new<T: Default + PartialEq>(given: &T, read: &T) -> bool {
            given != read && *given != T::default()
        }
        let Some(read) = &self.read_with else { return Ok(()) };
        let mut taken = options.set.iter().filter(|(name, _)| self.constants.contains(name));
        let fields = [
            ("defines", is_new(&options.defines, &read.defines)),
            ("undefines", is_new(&options.undefines, &read.undefines)),
            ("include_dirs", is_new(&options.include_dirs, &read.include_dirs)),
            ("memory_files", is_new(&options.memory_files, &read.memory_files)),
            ("entry", is_new(&options.entry, &read.entry)),
            ("bindings", is_new(&options.bindings, &read.bindings)),
            ("wgsl", self.dialect.entry.is_some() && options.wgsl != read.wgsl),
            ("set", taken.any(|pair| !read.set.contains(pair))),
        ];
        fields.into_iter().find(|&(_, is_new)| is_new).map_or(Ok(()), |(field, _)| {
            let cause = format!("`Options::{field}` is not what this module was read with");
            Err(Diagnostic::error(Span::NONE, cause).help("give the same options to `read`"))
        })
    }

    pub(crate) fn error(&self, cause: Diagnostic) -> Error {
        Error::at(cause, self.sources.clone())
    }

    /// The Vulkan that the output is for, unless it is for GL.
    pub(crate) fn vulkan(&self, options: &Options) -> Option<Vulkan> {
        let stays = self.is_vulkan_glsl() && options.target.is_none();
        options.vulkan.or((stays || options.spirv || options.wgsl).then(Vulkan::default))
    }

    /// Whether the source is GLSL that only Vulkan takes.
    pub fn is_vulkan_glsl(&self) -> bool {
        self.dialect.is_vulkan && self.version().is_some()
    }

    /// The source's own version, if it is GLSL.
    pub fn version(&self) -> Option<Version> {
        self.dialect.version
    }
}
