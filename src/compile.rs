//! The way from a source to its shaders: read, optimize, write.

use std::sync::Arc;

use kerneline_ir::{Diagnostic, Sources, Span, verify};
use kerneline_passes::{Level, Schedule, Settings};

use crate::back::{self, glsl::Glsl};
use crate::decode;
use crate::front::{glsl, kir};
use crate::pass_through::pass_through;
use crate::source::unreadable;
use crate::{
    Error, Language, Message, Module, Options, Output, Shader, Source, Version, known, limits,
};

/// The stack that the compiler runs on. Only the pages that a shader's nesting touches cost anything.
pub(crate) const STACK_BYTES: usize = 256 << 20;

/// Reads, optimizes and writes a source.
///
/// GLSL that the IR can't model comes back as it is, with a warning, unless [`Options::strict`] is set.
///
/// ```
/// use kerneline::{Language, Options, Source};
///
/// let text = "kernel twice(x: mut f32[n]) { forall i in 0..n { x[i] = x[i] + x[i]; } }";
/// let output = kerneline::compile(&Source::new("twice.kir", Language::Kir, text), &Options::default())?;
/// let shader = &output.shaders[0];
/// assert!(shader.glsl.contains("#version 310 es"));
/// assert!(shader.report.after().loads < shader.report.before.loads);
/// # Ok::<(), kerneline::Error>(())
/// ```
///
/// # Errors
/// The source is wrong, or `options` asks for what it can't give.
pub fn compile(source: &Source, options: &Options) -> Result<Output, Error> {
    let module = match read(source, options) {
        Err(error) if source.language == Language::Glsl => return pass_through(error, options),
        read => read?,
    };
    let keeps_version = module.version().is_some_and(|own| module.target(options) == own);
    match module.on_own_stack(|module| module.lower(options)) {
        Err(error) if keeps_version => pass_through(error, options),
        lowered => lowered.map(|output| with_limit_warnings(output, options)),
    }
}

fn with_limit_warnings(mut output: Output, options: &Options) -> Output {
    for Shader { kernel, names, version, .. } in &output.shaders {
        let warning = kernel
            .as_ref()
            .and_then(|kernel| limits::excess(kernel, names, options.limits_for(*version)));
        output
            .warnings
            .extend(warning.map(|warning| Message::new(warning, Arc::clone(&output.sources))));
    }
    output
}

/// Reads a source into IR, and leaves that as it was written.
///
/// # Errors
/// The source is wrong, or uses what the IR can't model.
pub fn read(source: &Source, options: &Options) -> Result<Module, Error> {
    decode::check_size(&source.bytes).map_err(|cause| unreadable(&source.name, &cause))?;
    let mut sources = Sources::default();
    let module = stacker::grow(STACK_BYTES, || read_into(&mut sources, source, options));
    let sources = Arc::new(sources);
    match module {
        Ok((module, warnings)) => {
            let message = |warning| Message::new(warning, Arc::clone(&sources));
            Ok(Module { warnings: warnings.into_iter().map(message).collect(), sources, ..module })
        }
        Err(cause) => Err(Error::at(decode::explain(cause, &sources), sources)),
    }
}

/// Adds the text that the reader sees to `sources`, as file 0. The module comes with its warnings.
fn read_into(
    sources: &mut Sources,
    source: &Source,
    options: &Options,
) -> Result<(Module, Vec<Diagnostic>), Diagnostic> {
    let is_binary = source.language == Language::SpirV;
    sources.add(&source.name, if is_binary { String::new() } else { decode::text(&source.bytes) });
    let text = &sources.files()[0].text;
    match source.language {
        Language::Glsl => glsl::read(sources, options),
        Language::Kir => Ok((kir::read(text, options)?, Vec::new())),
        #[cfg(feature = "naga")]
        Language::Wgsl => crate::front::naga::wgsl::read(text, options),
        #[cfg(feature = "naga")]
        Language::SpirV => crate::front::naga::spirv::read(&source.bytes, options),
        #[cfg(not(feature = "naga"))]
        Language::Wgsl | Language::SpirV => Err(Diagnostic::error(
            Span::NONE,
            "WGSL and SPIR-V need the feature `naga`, which this build lacks",
        )),
    }
}

impl Module {
    /// Optimizes the kernel and writes it as GLSL. The options that steer reading have no effect.
    ///
    /// ```
    /// use kerneline::{Module, Options, ir};
    ///
    /// let mut kernel = ir::text::read("kernel k(x: mut f32[1]) workgroup(1) { x[0] += 1.0; }")?;
    /// assert!(Module::new(kernel.clone()).compile(&Options::default()).is_ok());
    /// let body = kernel.body;
    /// kernel[body].insts.reverse();
    /// assert!(Module::new(kernel).compile(&Options::default()).is_err());
    /// # Ok::<(), ir::Diagnostic>(())
    /// ```
    ///
    /// # Errors
    /// The kernel fails [`verify`], the target lacks what it needs, or `options` asks for what it can't give.
    pub fn compile(self, options: &Options) -> Result<Output, Error> {
        self.compile_to_run(options).map(|output| with_limit_warnings(output, options))
    }

    /// As [`compile`](Self::compile), without the warnings about what other devices may lack.
    #[doc(hidden)]
    pub fn compile_to_run(self, options: &Options) -> Result<Output, Error> {
        self.on_own_stack(|module| {
            verify(&module.kernel)?;
            module.lower(options)
        })
    }

    fn on_own_stack(
        self,
        work: impl FnOnce(Self) -> Result<Output, Diagnostic>,
    ) -> Result<Output, Error> {
        let sources = Arc::clone(&self.sources);
        stacker::grow(STACK_BYTES, || work(self)).map_err(|cause| Error::at(cause, sources))
    }

    fn target(&self, options: &Options) -> Version {
        options.target.or(self.dialect.version).unwrap_or(Version::DEFAULT)
    }

    fn lower(mut self, options: &Options) -> Result<Output, Diagnostic> {
        let version = self.target(options);
        let settings = self.settings(options, version)?;
        if options.level == Level::O0 && options.schedule != Schedule::default() {
            let cause = "-O0 ignores --prefetch, --coarsen and --workgroup";
            let warning = Diagnostic::warning(Span::NONE, cause);
            self.warnings.push(Message::new(warning, Arc::clone(&self.sources)));
        }
        let mut shaders = Vec::new();
        for (kernel, report) in kerneline_passes::optimize_program(&self.kernel, &settings)? {
            let Glsl { text, names, warnings } =
                back::glsl::write(&kernel, &self.dialect, version)?;
            let warnings = report.warnings.iter().cloned().chain(warnings);
            self.warnings
                .extend(warnings.map(|warning| Message::new(warning, Arc::clone(&self.sources))));
            shaders.push(Shader { glsl: text, version, kernel: Some(kernel), report, names });
        }
        Ok(Output {
            shaders,
            warnings: self.warnings,
            includes: self.includes,
            frozen: self.frozen,
            sources: self.sources,
        })
    }

    fn settings(&self, options: &Options, target: Version) -> Result<Settings, Diagnostic> {
        let left: Vec<_> =
            options.set.iter().filter(|(name, _)| !self.constants.contains(name)).collect();
        let mut settings = Settings::default();
        settings.level = options.level;
        settings.gpu = options.gpu.unwrap_or_default();
        settings.no_alias = options.no_alias;
        settings.fast_math = options.fast_math;
        settings.known = known::resolve(&self.kernel, &left)?;
        settings.limits = options.limits_for(target);
        settings.schedule = options.schedule.clone();
        settings.explain = options.explain;
        Ok(settings)
    }
}
