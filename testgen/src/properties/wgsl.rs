//! The properties of the WGSL that a case compiles to.

use kerneline::{Language, Module, Options, Output, Shader, Source, Vulkan};
use kerneline_ir::InstKind;
use kerneline_ir::interpret::{self, Data};

use super::{STEPS, is_scheduled};
use crate::host::{launch, same_words};
use crate::{Case, Finding};

/// Compiles a case to WGSL. `None` if the kernel can't have the schedule that was forced on it, or WGSL forbids its barriers.
///
/// # Errors
/// The compiler refuses the kernel for another reason.
pub fn emit_wgsl(case: &Case) -> Result<Option<Output>, Finding> {
    let (settings, mut options, mut kernel) =
        (&case.settings, Options::default(), case.kernel.clone());
    (options.wgsl, options.level, options.gpu) = (true, settings.level, Some(settings.gpu));
    options.schedule = settings.schedule.clone();
    // WGSL has no such thing.
    for data in kernel.insts.values_mut() {
        if let InstKind::Op { precise, .. } = &mut data.kind {
            *precise = false;
        }
    }
    match Module::new(kernel).compile(&options) {
        Ok(output) => Ok(Some(output)),
        // Some barriers are uniform by arithmetic that WGSL's rules don't follow.
        Err(_) if kerneline_passes::barrier_controls(&case.kernel).is_err() => Ok(None),
        Err(refusal) if is_scheduled(settings) && !refusal.to_string().contains("WGSL") => Ok(None),
        Err(refusal) => Err(Finding::new("the compiler refuses the kernel", refusal)),
    }
}

/// The WGSL of a case leaves the kernel's results when `run` runs it, and with `twice` so does the
/// WGSL that the compiler makes of that. Returns the text that was run, unless there is none.
///
/// # Errors
/// It doesn't.
pub fn wgsl_agrees(
    case: &Case,
    twice: bool,
    run: impl FnMut(&Shader, &mut Data) -> Result<(), String>,
) -> Result<Option<String>, Finding> {
    let Some(Output { mut shaders, .. }) = emit_wgsl(case)? else { return Ok(None) };
    let first = shaders[0].wgsl.clone();
    if twice {
        let mut options = Options::default();
        (options.wgsl, options.strict, options.gpu) = (true, true, Some(case.settings.gpu));
        options.level = case.settings.level.max(kerneline::Level::O2);
        let again =
            kerneline::compile(&Source::new("first.wgsl", Language::Wgsl, first.clone()), &options);
        let again = again
            .map_err(|it| Finding::new("the WGSL is refused", format_args!("{it}\n{first}")))?;
        shaders[0].wgsl.clone_from(&again.shaders[0].wgsl);
    }
    let (mut expected, text) = (case.data.clone(), shaders[0].wgsl.clone());
    interpret::run(&case.kernel, &mut expected, &Default::default())
        .map_err(|cause| Finding::new("the kernel has a fault", cause))?;
    let found = launch(&shaders, &case.kernel, &case.data, run);
    let outcome = found.and_then(|found| same_words(&expected, &found, 0.0));
    outcome.map_err(|cause| Finding::new("the WGSL is wrong", format_args!("{cause}\n{text}")))?;
    Ok(Some(text))
}

/// Runs a shader's text in the interpreter, which confines its indices as WebGPU does.
///
/// # Errors
/// The text doesn't read, or has a fault.
pub fn interpret_wgsl(shader: &Shader, data: &mut Data) -> Result<(), String> {
    let (mut options, mut strict) = (Options::default(), interpret::Options::default());
    // For Vulkan, the bindings stay.
    options.vulkan = Some(Vulkan::V1_1);
    (strict.spoil_open_results, strict.steps) = (true, STEPS);
    let source = Source::new("emitted.wgsl", Language::Wgsl, shader.wgsl.clone());
    let module = kerneline::read(&source, &options).map_err(|mistake| mistake.to_string())?;
    interpret::run(&module.kernel, data, &strict).map(drop).map_err(|fault| fault.to_string())
}
