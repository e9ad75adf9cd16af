//! Shares the requests to stage arrays out among the steps of a program.

use kerneline_ir::{Diagnostic, InstKind, Kernel};
use rustc_hash::FxHashSet;

use crate::{Level, Prefetch, Settings};

/// What each dispatch is to stage, by the schedule and by its own directives, and a warning for
/// each array that none of them uses.
pub(super) fn share_out(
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
            let (InstKind::Load(memory) | InstKind::Sample(memory, _)) = step[inst].kind else {
                return None;
            };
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
