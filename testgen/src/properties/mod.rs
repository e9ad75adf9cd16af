//! What must hold of every [`Case`].

#[cfg(feature = "glsl")]
mod glsl;
mod qualifiers;
#[cfg(feature = "glsl")]
mod routes;
#[cfg(feature = "glsl")]
mod written;

use kerneline_ir::interpret::{self, Check, Comparison, Scope};
use kerneline_ir::{Diagnostic, Kernel, text, verify};
use kerneline_passes::{Level, Report, Settings};

use crate::{Case, Finding};
#[cfg(feature = "glsl")]
pub use glsl::{emit, glsl_keeps_results, glsl_read_again};
#[cfg(feature = "glsl")]
pub use routes::{ROUTES, Route};
#[cfg(feature = "glsl")]
pub use written::{Writer, interpret_written, written_agrees};

/// Enough for three nested loops of 32 iterations, and little enough to catch a loop that never ends.
const STEPS: u64 = 400_000_000;

/// What the passes made of a case.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// A kernel that keeps the promises.
    Optimized {
        /// The kernel.
        kernel: Box<Kernel>,
        /// What the passes told.
        report: Report,
        /// What the interpreter saw.
        comparison: Box<Comparison>,
    },
    /// Nothing, because the kernel can't have the schedule that was forced on it.
    Refused(Diagnostic),
}

/// The optimized kernel is valid, leaves the same bits, stores to no new address, lowers no
/// precision and gains no false qualifier.
///
/// # Errors
/// It doesn't, or the passes refuse a kernel of which nothing special was asked.
pub fn differential(case: &Case) -> Result<Outcome, Finding> {
    let (mut kernel, settings) = (case.kernel.clone(), &case.settings);
    let report = match kerneline_passes::optimize(&mut kernel, settings) {
        Ok(report) => report,
        Err(refusal) if is_scheduled(settings) => return Ok(Outcome::Refused(refusal)),
        Err(refusal) => return Err(Finding::new("the passes refuse the kernel", refusal)),
    };
    verify(&kernel).map_err(|mistake| Finding::new("the rewrite is invalid", mistake))?;
    let comparison = stands_in(case, &kernel, scope(settings), || text::print(&kernel))?.into();
    Ok(Outcome::Optimized { kernel: kernel.into(), report, comparison })
}

/// The printed kernel reads back as one that behaves the same, before and after the passes.
///
/// # Errors
/// It doesn't.
pub fn print_and_read(case: &Case) -> Result<(), Finding> {
    let mut optimized = case.kernel.clone();
    let is_optimized = kerneline_passes::optimize(&mut optimized, &case.settings).is_ok();
    for kernel in [&case.kernel].into_iter().chain(is_optimized.then_some(&optimized)) {
        let read = read_back(kernel)?;
        stands_in(case, &read, scope(&case.settings), || text::print(kernel))?;
    }
    Ok(())
}

/// Prints any valid kernel, and reads it again.
///
/// # Errors
/// The text doesn't read, or then prints differently.
pub fn read_back(kernel: &Kernel) -> Result<Kernel, Finding> {
    let printed = text::print(kernel);
    let read = text::read(&printed).map_err(|mistake| {
        Finding::new("the printed kernel doesn't read", format_args!("{mistake}\n{printed}"))
    })?;
    match text::print(&read) {
        again if again == printed => Ok(read),
        again => Err(Finding::new("it prints differently", format_args!("\n{printed}\n{again}"))),
    }
}

fn is_scheduled(settings: &Settings) -> bool {
    settings.schedule != Default::default()
}

fn keeps_launch(settings: &Settings) -> bool {
    settings.level < Level::O3 && !is_scheduled(settings)
}

/// Whose accesses the settings may exchange. `None` if only the rewrite can tell.
pub(crate) fn scope(settings: &Settings) -> Option<Scope> {
    match settings.schedule.prefetches[..] {
        [] => keeps_launch(settings).then_some(Scope::Invocation),
        _ => Some(Scope::Workgroup),
    }
}

/// Checks a rewrite of a case's kernel in the interpreter. `show` gives the rewrite as text.
pub(crate) fn stands_in(
    case: &Case,
    rewrite: &Kernel,
    scope: Option<Scope>,
    show: impl Fn() -> String,
) -> Result<Comparison, Finding> {
    let mut check = Check::default();
    (check.scope, check.options.steps) = (scope, STEPS);
    (check.options.spoil_open_results, check.options.narrow_precision) = (true, true);
    qualifiers::check(case, rewrite).map_err(|cause| {
        Finding::new("a qualifier is false", format_args!("{cause}\n// The rewrite:\n{}", show()))
    })?;
    interpret::compare(&case.kernel, rewrite, &case.data, &check).map_err(|failure| {
        let details = format_args!("{}\n// The rewrite:\n{}", failure.diagnostic, show());
        Finding::new(failure.kind, details)
    })
}
