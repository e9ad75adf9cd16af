//! The way from a source to its shaders: read, optimize, write.

mod pass_through;
#[cfg(feature = "naga")]
mod wgsl;

use std::sync::Arc;

use kerneline_ir::{Diagnostic, Kernel, Script, Span, verify};
use kerneline_passes::{Level, Limits, Report, Schedule, Settings, optimize_program};

use self::pass_through::pass_through;
use crate::back::{self, glsl::Glsl, glsl::Names, legalize};
use crate::dialect::Widths;
use crate::front::{STACK_BYTES, fit};
use crate::input::known;
use crate::output::limits;
use crate::{Error, Message, Module, Options, Output, Shader, Source, Version, read};

/// Reads, optimizes and writes a source.
///
/// GLSL, SPIR-V or an entry point of WGSL that the IR can't model comes back as it is, with a warning, if the output is in the
/// same language and [`Options::strict`] is not set.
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
    #[cfg(feature = "naga")]
    if options.wgsl && source.language == crate::Language::Wgsl {
        let limits = options.limits_for(Version::GL450);
        return wgsl::compile_module(source, options)
            .map(|output| with_limit_warnings(output, limits));
    }
    let module = match read(source, options) {
        Err(error) => return pass_through(error, source, options),
        Ok(module) => module,
    };
    let (limits, is_for_vulkan) = (module.limits(options), module.vulkan(options).is_some());
    // What the writer can't express may still go out as it came in, if the version stays.
    let keeps_version = module.version().is_none_or(|own| {
        module.target(options) == own && is_for_vulkan == module.dialect.is_vulkan
    });
    match module.on_own_stack(|module| module.lower(options)) {
        Err(error) if keeps_version => pass_through(error, source, options),
        lowered => lowered.map(|output| with_limit_warnings(output, limits)),
    }
}

fn with_limit_warnings(mut output: Output, allowed: Limits) -> Output {
    for Shader { kernel, names, .. } in &output.shaders {
        let warning = kernel.as_ref().and_then(|kernel| limits::excess(kernel, names, allowed));
        output
            .warnings
            .extend(warning.map(|warning| Message::new(warning, Arc::clone(&output.sources))));
    }
    output
}

impl Module {
    /// Optimizes the kernel and writes it. The options that steer reading, such as
    /// [`Options::defines`], must be left out here or be those that [`read`] was given.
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
        let limits = self.limits(options);
        self.compile_to_run(options).map(|output| with_limit_warnings(output, limits))
    }

    /// As [`compile`](Self::compile), without the warnings about what other devices may lack.
    #[doc(hidden)]
    pub fn compile_to_run(self, options: &Options) -> Result<Output, Error> {
        self.on_own_stack(|mut module| {
            module.check_reading_options(options)?;
            verify(&module.kernel)?;
            let warning = fit(&mut module, options)?;
            module.warnings.extend(warning.map(|it| Message::new(it, Arc::clone(&module.sources))));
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
        let own = self.dialect.version;
        options.target.unwrap_or(match self.vulkan(options) {
            Some(_) => own
                .filter(|own| self.dialect.is_vulkan || own.es || own.number >= 450)
                .unwrap_or(Version::GL450),
            None => own.unwrap_or(Version::DEFAULT),
        })
    }

    fn limits(&self, options: &Options) -> Limits {
        // Vulkan guarantees just what ES does, whichever GLSL is written.
        options.limits_for(self.vulkan(options).map_or(self.target(options), |_| Version::ES310))
    }

    /// What the passes get. Warns of the options that they will ignore.
    fn settings(&mut self, options: &Options, version: Version) -> Result<Settings, Diagnostic> {
        let mut settings = options.settings(version);
        if self.vulkan(options).is_some() {
            settings.limits = self.limits(options);
            settings.keeps_interface = self.dialect.is_vulkan || self.dialect.version.is_some();
        }
        let left = options.set.iter().filter(|(name, _)| !self.constants.contains(name));
        settings.known = known::resolve(&self.kernel, &Vec::from_iter(left))?;
        if options.level == Level::O0 && options.schedule != Schedule::default() {
            let cause = "-O0 ignores --prefetch, --coarsen and --workgroup";
            let warning = Diagnostic::warning(Span::NONE, cause);
            self.warnings.push(Message::new(warning, Arc::clone(&self.sources)));
        }
        Ok(settings)
    }

    fn optimize(kernel: Kernel, settings: &Settings) -> Result<Vec<(Kernel, Report)>, Diagnostic> {
        let mut dispatches = optimize_program(kernel, settings)?;
        Script::renumber(&mut Vec::from_iter(dispatches.iter_mut().map(|(kernel, _)| kernel)));
        Ok(dispatches)
    }

    fn lower(mut self, options: &Options) -> Result<Output, Diagnostic> {
        if options.wgsl {
            #[cfg(feature = "naga")]
            return self.lower_to_wgsl(options, None);
            #[cfg(not(feature = "naga"))]
            return Err(crate::front::needs_naga());
        }
        if options.spirv && options.target.is_some() {
            let error =
                Diagnostic::error(Span::NONE, "SPIR-V is written for Vulkan, and not for GL");
            return Err(error.help("leave --target out, or give it one such as vulkan1.1"));
        }
        let version = self.target(options);
        let settings = self.settings(options, version)?;
        // Output computes with a small type only if the input does, so that no device lacks it.
        let (used, own) = (legalize::computed_in(&self.kernel), self.dialect.computes);
        let is_stated = self.dialect.version.is_some() || self.dialect.is_vulkan;
        self.dialect.computes = Widths::matching(|it| used.has(it) && (own.has(it) || !is_stated));
        let vulkan = self.vulkan(options);
        let mut shaders = Vec::new();
        let kernel = std::mem::replace(&mut self.kernel, Kernel::new(""));
        for (mut kernel, report) in Self::optimize(kernel, &settings)? {
            if vulkan.is_some() {
                legalize::fit_to_vulkan(&mut kernel)?;
            }
            let mut spirv = Vec::new();
            let Glsl { text, names, warnings } = if options.spirv {
                spirv = back::spirv::write(&kernel, &self.dialect, options.vulkan)?;
                let names = Names::unchanged(&kernel, &back::spirv::declared_memories(&kernel));
                Glsl { text: String::new(), names, warnings: Vec::new() }
            } else {
                back::glsl::write(&kernel, &self.dialect, version, vulkan)?
            };
            let warnings = report.warnings.iter().cloned().chain(warnings);
            self.warnings
                .extend(warnings.map(|warning| Message::new(warning, Arc::clone(&self.sources))));
            shaders.push(Shader {
                glsl: text,
                spirv,
                wgsl: String::new(),
                version,
                kernel: Some(kernel),
                report,
                names,
            });
        }
        Ok(self.into_output(shaders))
    }

    fn into_output(self, shaders: Vec<Shader>) -> Output {
        Output {
            shaders,
            warnings: self.warnings,
            includes: self.includes,
            frozen: self.frozen,
            sources: self.sources,
            is_one_file: false,
        }
    }
}
