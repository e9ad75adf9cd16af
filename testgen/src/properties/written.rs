//! The properties of what a case compiles to for Vulkan and WebGPU, where its uniforms move into a block.

use kerneline::{Language, Level, Module, Options, Shader, Source, Vulkan};
use kerneline_ir::interpret::{self, Data};
use kerneline_ir::{InstKind, Kernel, Scalar, Space};
use rspirv::binary::Disassemble;

use super::{STEPS, is_scheduled};
use crate::host::{PUSH_CONSTANTS, launch, same_words};
use crate::{Case, Finding};

/// An output for Vulkan or WebGPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// Vulkan's GLSL.
    Glsl,
    /// SPIR-V.
    SpirV,
    /// WGSL.
    Wgsl,
}

impl Writer {
    fn options(self, case: &Case) -> Options {
        let mut options = Options::default();
        (options.spirv, options.wgsl) = (self == Self::SpirV, self == Self::Wgsl);
        let vulkan = if case.later_version { Vulkan::V1_3 } else { Vulkan::V1_1 };
        options.vulkan = (self != Self::Wgsl).then_some(vulkan);
        (options.level, options.gpu) = (case.settings.level, Some(case.settings.gpu));
        (options.no_alias, options.strict) = (case.settings.no_alias, true);
        options
    }

    /// `None` if the kernel can't have the schedule that was forced on it, or WGSL forbids its barriers or its types.
    fn emit(self, case: &Case) -> Result<Option<Vec<Shader>>, Finding> {
        let (mut options, mut kernel) = (self.options(case), case.kernel.clone());
        options.schedule = case.settings.schedule.clone();
        // WGSL has no such thing.
        for data in kernel.insts.values_mut().filter(|_| options.wgsl) {
            if let InstKind::Op { precise, .. } = &mut data.kind {
                *precise = false;
            }
        }
        match Module::new(kernel).compile(&options) {
            Ok(output) => Ok(Some(output.shaders)),
            // Some barriers are uniform by arithmetic that WGSL's rules don't follow.
            Err(_) if options.wgsl && kerneline_passes::barrier_controls(&case.kernel).is_err() => {
                Ok(None)
            }
            Err(_) if options.wgsl && has_wide_numbers(&case.kernel) => Ok(None),
            Err(_) if is_scheduled(&case.settings) && !self.takes_schedule(case) => Ok(None),
            Err(refusal) => Err(Finding::new("the compiler refuses the kernel", refusal)),
        }
    }

    /// Whether the passes alone accept the case, so that a refusal is the writer's.
    fn takes_schedule(self, case: &Case) -> bool {
        let mut settings = case.settings.clone();
        (settings.known, settings.single_views) = (Vec::new(), self == Self::Wgsl);
        settings.limits = kerneline_passes::Limits::ES;
        kerneline_passes::optimize(&mut case.kernel.clone(), &settings).is_ok()
    }
}

fn has_wide_numbers(kernel: &Kernel) -> bool {
    let has_64_bits = |scalar: Scalar| scalar.bits() == 64;
    kernel.values.values().any(|value| has_64_bits(value.ty.scalar))
        || kernel.memories.values().any(|memory| memory.ty.holds(&has_64_bits))
}

/// A case goes through each of `writers` in turn, and is read and optimized again between them. What the
/// last one writes leaves the kernel's results when `run` runs it. Returns that, unless there is none.
///
/// # Errors
/// It doesn't.
pub fn written_agrees(
    case: &Case,
    writers: &[Writer],
    run: impl FnMut(&Shader, &mut Data) -> Result<(), String>,
) -> Result<Option<Shader>, Finding> {
    let Some(mut shaders) = writers[0].emit(case)? else { return Ok(None) };
    // The first shader's kernel still tells how to bind and launch the last.
    let shader = &mut shaders[0];
    for writer in &writers[1..] {
        let mut options = writer.options(case);
        options.level = options.level.max(Level::O2);
        let again = kerneline::compile(&source(shader), &options).map_err(|refusal| {
            Finding::new("our own output is refused", format_args!("{refusal}\n{}", text(shader)))
        })?;
        let Shader { glsl, spirv, wgsl, .. } = again.shaders[0].clone();
        (shader.glsl, shader.spirv, shader.wgsl) = (glsl, spirv, wgsl);
    }
    let mut expected = case.data.clone();
    interpret::run(&case.kernel, &mut expected, &Default::default())
        .map_err(|cause| Finding::new("the kernel has a fault", cause))?;
    let found = launch(&shaders, &case.kernel, &case.data, run);
    found.and_then(|found| same_words(&expected, &found, 0.0)).map_err(|cause| {
        Finding::new("the output is wrong", format_args!("{cause}\n{}", text(&shaders[0])))
    })?;
    Ok(shaders.pop())
}

/// Runs what was written in the interpreter, which confines WGSL's indices as WebGPU does.
///
/// # Errors
/// It doesn't read, or has a fault.
pub fn interpret_written(shader: &Shader, data: &mut Data) -> Result<(), String> {
    let (mut options, mut strict) = (Options::default(), interpret::Options::default());
    // For Vulkan, the bindings stay.
    options.vulkan = Some(Vulkan::V1_3);
    (strict.spoil_open_results, strict.steps) = (true, STEPS);
    let mut kernel =
        kerneline::read(&source(shader), &options).map_err(|it| it.to_string())?.kernel;
    for memory in kernel.memories.values_mut() {
        if let Space::PushConstant(_) = memory.space {
            memory.name = PUSH_CONSTANTS.into();
        }
    }
    interpret::run(&kernel, data, &strict).map(drop).map_err(|fault| fault.to_string())
}

fn source(shader: &Shader) -> Source {
    let language = match (&*shader.glsl, &*shader.wgsl) {
        ("", "") => Language::SpirV,
        ("", _) => Language::Wgsl,
        _ => Language::Glsl,
    };
    Source::new("emitted", language, shader.to_bytes())
}

fn text(shader: &Shader) -> String {
    let module = rspirv::dr::load_words(&shader.spirv);
    module.map_or_else(|_| shader.text().into(), |module| module.disassemble())
}
