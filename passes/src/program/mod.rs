//! From a program to the dispatches that the kernel passes work on.

mod races;

use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, usual_workgroup};
use rustc_hash::FxHashSet;

use crate::{Level, Limits, Prefetch, Report, Settings, optimize};

/// The optimized dispatches that run a program, in launch order. Any other kernel gives one.
///
/// They need not pair up with the program's steps, and may declare
/// [temporaries](kerneline_ir::Ndarray::is_temporary) of their own.
///
/// # Errors
/// As for [`dispatches`] and [`optimize`].
pub fn optimize_program(
    program: &Kernel,
    settings: &Settings,
) -> Result<Vec<(Kernel, Report)>, Diagnostic> {
    let mut steps = dispatches(program, &settings.limits)?;
    let (requests, mut warnings) = share_out_prefetches(program, &mut steps, settings);
    let optimized = steps.into_iter().zip(requests).map(|(mut step, prefetches)| {
        let mut settings = settings.clone();
        settings.schedule.prefetches = prefetches;
        let mut report = optimize(&mut step, &settings)?;
        report.warnings.append(&mut warnings);
        Ok((step, report))
    });
    optimized.collect()
}

/// What each dispatch is to stage, by the schedule and by its own directives, and a warning for
/// each array that none of them uses.
fn share_out_prefetches(
    program: &Kernel,
    steps: &mut [Kernel],
    settings: &Settings,
) -> (Vec<Vec<Prefetch>>, Vec<Diagnostic>) {
    let requests = steps.iter_mut().map(|step| {
        let own = step.prefetches.drain(..);
        let own = own.map(|(it, _)| Prefetch { array: it.array, over: it.over, tile: it.tile });
        Vec::from_iter(settings.schedule.prefetches.iter().cloned().chain(own))
    });
    let mut requests = Vec::from_iter(requests);
    if !program.is_program() || settings.level == Level::O0 || requests.iter().all(Vec::is_empty) {
        return (requests, Vec::new());
    }
    let mut loaded = Vec::new();
    for step in &*steps {
        loaded.push(FxHashSet::from_iter(step.walk(step.body).filter_map(|inst| {
            let InstKind::Load(memory) = step[inst].kind else { return None };
            Some(&*step[memory].name)
        })));
    }
    let loaded_anywhere = FxHashSet::from_iter(loaded.iter().flatten().copied());
    let arrays = || program.memories.values().filter(|data| data.is_storage());
    let names = FxHashSet::from_iter(arrays().map(|data| &*data.name));
    let mut unread = FxHashSet::default();
    for ((step, loaded), requests) in steps.iter().zip(&loaded).zip(&mut requests) {
        requests.retain(|Prefetch { array, .. }| {
            // One dispatch may write what another stages.
            if loaded_anywhere.contains(&**array) {
                return loaded.contains(&**array);
            }
            // The prefetcher explains a name that is unknown, and an array that is only written.
            unread.insert(array.clone());
            !names.contains(&**array) || step.memories.values().any(|data| data.name == *array)
        });
    }
    let warnings = arrays().filter(|data| unread.contains(&data.name)).map(|data| {
        let message = format!("`{}` is never read, so nothing is prefetched", data.name);
        Diagnostic::warning(data.span, message)
    });
    (requests, warnings.collect())
}

/// A dispatch for each step of a program, as written. Any other kernel is its own one dispatch.
///
/// # Errors
/// The iterations of a `forall` race, or need an atomic that no GPU has.
pub fn dispatches(program: &Kernel, limits: &Limits) -> Result<Vec<Kernel>, Diagnostic> {
    let mut steps = program.steps();
    steps.iter_mut().try_for_each(|step| map(step, limits))?;
    Ok(steps)
}

/// Turns a program of one step into a dispatch.
pub(crate) fn map(step: &mut Kernel, limits: &Limits) -> Result<(), Diagnostic> {
    let private = match Vec::from_iter(step.foralls())[..] {
        [] => return Ok(()),
        [forall] => races::private_updates(step, forall)?,
        [_, second, ..] => {
            return Err(Diagnostic::error(
                step[second].span,
                "each step must be optimized on its own",
            ));
        }
    };
    let lacks_atomic = |&inst: &Inst| {
        matches!(step[inst].kind, InstKind::Atomic(..))
            && !private.contains(&inst)
            && !step.has_atomic_form(inst)
    };
    if let Some(update) = step.walk(step.body).find(lacks_atomic) {
        let ty = step[step[update].results[0]].ty;
        let message = format!(
            "other iterations may update this element too, and there is no atomic for `{ty}`"
        );
        return Err(Diagnostic::error(step[update].span, message).help(
            "if each has an element of its own, write `a[k] = a[k] + x`; otherwise use a `for` inside `forall { ... }`",
        ));
    }
    step.map_forall(
        |ranges| fitted(usual_workgroup(ranges), limits),
        |inst| private.contains(&inst),
    );
    Ok(())
}

/// Halves a workgroup's longest side until it is within the limits.
fn fitted(workgroup: [u32; 3], limits: &Limits) -> [u32; 3] {
    let mut sizes =
        [0, 1, 2].map(|axis| 1 << workgroup[axis].min(limits.workgroup[axis]).max(1).ilog2());
    while sizes.iter().product::<u32>() > limits.invocations.max(1) {
        sizes.iter_mut().max().into_iter().for_each(|longest| *longest /= 2);
    }
    sizes
}
