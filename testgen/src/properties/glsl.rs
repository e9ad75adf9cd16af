//! The properties of the GLSL that a case compiles to.

use kerneline::{Language, Module, Options, Shader, Source, Version};
use kerneline_ir::Kernel;
use kerneline_ir::interpret::{self, Data, Scope};
use kerneline_passes::Limits;

use super::{STEPS, is_scheduled, keeps_launch, stands_in};
use crate::host::judge_driver;
use crate::{Case, Finding};

/// Compiles a case to GLSL. `None` if the kernel can't have the schedule that was forced on it.
///
/// # Errors
/// The compiler refuses the kernel for another reason.
pub fn emit(case: &Case) -> Result<Option<Shader>, Finding> {
    let (settings, mut options) = (&case.settings, Options::default());
    let es = settings.limits == Limits::ES;
    let number = if es { [310, 320] } else { [430, 450] }[usize::from(case.later_version)];
    let version = Version { number, es };
    (options.target, options.level, options.gpu) =
        (Some(version), settings.level, Some(settings.gpu));
    (options.no_alias, options.schedule) = (settings.no_alias, settings.schedule.clone());
    match Module::new(case.kernel.clone()).compile(&options) {
        Ok(mut output) => Ok(output.shaders.pop()),
        Err(_) if is_scheduled(settings) => Ok(None),
        Err(refusal) => Err(Finding::new("the compiler refuses the kernel", refusal)),
    }
}

/// The GLSL front end reads the emitted shader, and what it reads can stand in for the kernel.
///
/// # Errors
/// It doesn't, or can't.
pub fn glsl_read_again(case: &Case) -> Result<(), Finding> {
    let Some((glsl, kernel, data)) = read_again(case)? else { return Ok(()) };
    // GLSL doesn't say that it is a `forall`, whose tiles are free to change.
    let scope = if keeps_launch(&case.settings) { Scope::Invocation } else { Scope::Dispatch };
    stands_in(&Case { data, ..case.clone() }, &kernel, Some(scope), || glsl.clone())?;
    Ok(())
}

/// The same shader leaves the kernel's results, though it may hold narrow numbers in words.
///
/// # Errors
/// It doesn't.
pub fn glsl_keeps_results(case: &Case) -> Result<(), Finding> {
    let Some((glsl, kernel, mut data)) = read_again(case)? else { return Ok(()) };
    let mut strict = interpret::Options::default();
    (strict.spoil_open_results, strict.steps) = (true, STEPS);
    // A load of a word meets the atomics on its other bytes, which does no harm.
    strict.find_races = false;
    let outcome = interpret::run(&kernel, &mut data, &strict).map_err(|fault| fault.to_string());
    (outcome.and_then(|_| judge_driver(&case.kernel, &case.data, &data)))
        .map_err(|cause| Finding::new("the output is wrong", format_args!("{cause}\n{glsl}")))
}

/// The emitted text, what the front end makes of it, and the case's data with its group count.
fn read_again(case: &Case) -> Result<Option<(String, Kernel, Data)>, Finding> {
    let Some(Shader { glsl, kernel: Some(kernel), .. }) = emit(case)? else { return Ok(None) };
    let mut data = case.data.clone();
    data.groups =
        data.group_count(&kernel).map_err(|cause| Finding::new("no group count", cause))?;
    let source = Source::new("emitted.comp", Language::Glsl, glsl.clone());
    let module = kerneline::read(&source, &Options::default()).map_err(|mistake| {
        Finding::new("the emitted GLSL doesn't read", format_args!("{mistake}\n{glsl}"))
    })?;
    Ok(Some((glsl, module.kernel, data)))
}
