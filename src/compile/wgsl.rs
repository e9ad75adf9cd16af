//! The way to WGSL. A module that was WGSL keeps its text, around each entry point that is optimized.

use std::sync::Arc;

use kerneline_ir::{Diagnostic, Kernel, Severity, Span};
use kerneline_passes::{Report, Settings};

use super::pass_through::as_warning;
use crate::back::glsl::Names;
use crate::back::wgsl::{self, Draft, Wgsl};
use crate::back::{legalize, spirv::declared_memories};
use crate::front::{EntryPoints, STACK_BYTES, read_entry_points};
use crate::input::known;
use crate::{Error, Message, Module, Options, Output, Shader, Source, Version};

/// Optimizes the compute entry points of a module. One that can't be stays as it is, with a warning.
pub(super) fn compile_module(source: &Source, options: &Options) -> Result<Output, Error> {
    let EntryPoints { outline, sources, modules } = read_entry_points(source, options)?;
    let mut draft = Draft::new(outline);
    let (shaders, warnings, includes, frozen) = Default::default();
    let mut whole = Output { shaders, warnings, includes, frozen, sources, is_one_file: true };
    check_set(&modules, options).map_err(|cause| Error::at(cause, Arc::clone(&whole.sources)))?;
    for module in modules {
        let part = module.and_then(|module| {
            // A uniform of `--set` may be that of another entry point.
            let mut own = options.clone();
            own.set.retain(|pair| known::resolve(&module.kernel, &[pair]).is_ok());
            stacker::grow(STACK_BYTES, || module.lower_to_wgsl(&own, Some(&mut draft)))
                .map_err(|cause| Error::at(cause, Arc::clone(&whole.sources)))
        });
        match part {
            Ok(part) => {
                whole.shaders.extend(part.shaders);
                whole.warnings.extend(part.warnings);
            }
            Err(error) => {
                let cause = error.message().diagnostic();
                // A host that relies on `--set` would leave the uniform without a value.
                if cause.severity != Severity::Unsupported
                    || options.strict
                    || !options.set.is_empty()
                {
                    return Err(error);
                }
                whole.warnings.push(Message::new(as_warning(cause), Arc::clone(&whole.sources)));
                whole.shaders.push(shader(None, Report::default()));
            }
        }
    }
    if whole.shaders.is_empty() {
        whole.shaders.push(shader(None, Report::default()));
    }
    let text = draft.finish();
    whole.shaders.iter_mut().for_each(|shader| shader.wgsl.clone_from(&text));
    Ok(whole)
}

/// Each name of `--set` must suit some entry point.
fn check_set(modules: &[Result<Module, Error>], options: &Options) -> Result<(), Diagnostic> {
    options.set.iter().try_for_each(|pair| {
        let outcomes =
            modules.iter().flatten().map(|module| match module.constants.contains(&pair.0) {
                true => Ok(()),
                false => known::resolve(&module.kernel, &[pair]).map(drop),
            });
        outcomes.reduce(|first, second| first.or(second)).unwrap_or(Ok(()))
    })
}

fn shader(kernel: Option<Kernel>, report: Report) -> Shader {
    let names = kernel.as_ref().map_or_else(Names::default, |kernel| {
        let mut declared = declared_memories(kernel);
        // These overrides only stand for sizes.
        declared.retain(|&memory| !kernel[memory].name.is_empty());
        Names::unchanged(kernel, &declared)
    });
    let (glsl, spirv, wgsl) = Default::default();
    Shader { glsl, spirv, wgsl, version: Version::GL450, kernel, report, names }
}

impl Module {
    /// With `draft`, the entry point goes into that, and its shader has no text yet.
    pub(super) fn lower_to_wgsl(
        mut self,
        options: &Options,
        mut draft: Option<&mut Draft>,
    ) -> Result<Output, Diagnostic> {
        if options.spirv || options.target.is_some() || options.vulkan.is_some() {
            let error = Diagnostic::error(
                Span::NONE,
                "WGSL is written for WebGPU, and not for GL or Vulkan",
            );
            return Err(error.help("leave --target out, or say --target wgsl"));
        }
        if let (Some(origin), None) = (&self.dialect.wgsl, &draft) {
            let mut draft = Draft::new(Arc::clone(&origin.outline));
            let mut output = self.lower_to_wgsl(options, Some(&mut draft))?;
            output.shaders[0].wgsl = draft.finish();
            return Ok(output);
        }
        // WebGPU allows no writable binding to overlap another.
        let bound = self
            .kernel
            .memories
            .values_mut()
            .filter(|it| it.is_storage() || it.space == kerneline_ir::Space::Image);
        bound.for_each(|data| data.qualifiers.restrict = true);
        let mut settings = self.settings(options, Version::GL450)?;
        (settings.no_alias, settings.keeps_interface) = (false, true);
        let mut shaders = Vec::new();
        for (kernel, report, text) in self.write_within_limits(settings, draft.as_deref())? {
            self.warnings.extend(
                report
                    .warnings
                    .iter()
                    .map(|it| Message::new(it.clone(), Arc::clone(&self.sources))),
            );
            let mut shader = shader(Some(kernel), report);
            match (&mut draft, &self.dialect.wgsl) {
                (Some(draft), Some(origin)) => draft.replace(origin.entry, text),
                _ => shader.wgsl = text.text,
            }
            shaders.push(shader);
        }
        Ok(self.into_output(shaders))
    }

    /// WebGPU counts a little more workgroup memory than the passes do. If what they have added
    /// is then too much, they run again with less.
    fn write_within_limits(
        &self,
        mut settings: Settings,
        draft: Option<&Draft>,
    ) -> Result<Vec<(Kernel, Report, Wgsl)>, Diagnostic> {
        let write = |settings: &Settings| {
            let each = Self::optimize(self.kernel.clone(), settings)?.into_iter().map(
                |(mut kernel, report)| {
                    if self.dialect.wgsl.is_none() {
                        legalize::fit_to_webgpu(&mut kernel)?;
                    }
                    let text = wgsl::write(&kernel, &self.dialect, draft)?;
                    Ok((kernel, report, text))
                },
            );
            each.collect::<Result<Vec<_>, Diagnostic>>()
        };
        let (written, limit) = (write(&settings)?, settings.limits.shared_bytes);
        if written.iter().all(|(.., text)| text.shared_bytes <= limit) {
            return Ok(written);
        }
        settings.limits.shared_bytes = limit.saturating_sub(SHARED_MARGIN);
        write(&settings)
    }
}

/// Room to round 64 variables up to 16 bytes.
const SHARED_MARGIN: u32 = 1024;
