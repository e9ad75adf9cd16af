//! Finds out whether dispatches read words that the host has not set, before they write them.
//!
//! Adding to a word is no such read: a sum starts at zero. Most reads are cleared by a look at the
//! code. Only if some are left does the interpreter run, and only for as long as they matter.

mod proof;

use std::collections::BTreeMap;
use std::ops::Range;

use self::proof::{Part, Proof};
use super::sequence::Sequence;
use super::{Binding, Data, Options, Probe};
use crate::{Command, Diagnostic, Kernel, Script, Severity};

/// Words that the host has not set: an array, an image or a member of a block.
#[derive(Clone, Debug)]
pub struct Unset {
    /// Where they are bound.
    pub binding: Binding,
    /// Their positions.
    pub words: Range<usize>,
}

/// The first read of one of the `unset` parts of `data`, with the position of that part. If the
/// interpreter can't tell, the severity is [`Unsupported`](Severity::Unsupported).
pub fn first_unset_read(
    kernels: &[Kernel],
    data: &Data,
    unset: &[Unset],
) -> Option<(usize, Diagnostic)> {
    let mut by_binding: BTreeMap<&Binding, Vec<usize>> = BTreeMap::new();
    unset.iter().zip(0..).for_each(|(it, at)| by_binding.entry(&it.binding).or_default().push(at));
    let overlapping = |part: &Part| {
        let overlaps = |&at: &usize| {
            unset[at].words.start < part.words.end && part.words.start < unset[at].words.end
        };
        Vec::from_iter(
            by_binding.get(&part.binding).into_iter().flatten().copied().filter(overlaps),
        )
    };
    let mut proof = Proof::new(data);
    // After the script's first jump a dispatch may be skipped, so later ones can't count on it.
    let certain = Script::of(kernels).map_or(kernels.len(), |script| {
        let straight =
            script.commands.iter().take_while(|it| !matches!(it, Command::JumpUnless(..)));
        straight.filter(|it| matches!(it, Command::Dispatch(_))).count()
    });
    let findings = kernels.iter().enumerate().map(|(at, kernel)| match at < certain {
        true => proof.dispatch(kernel),
        false => proof.clone().dispatch(kernel),
    });
    let findings = Vec::from_iter(findings);
    // For each part in doubt, the last dispatch that may read it too early.
    let mut doubts = BTreeMap::new();
    for (number, found) in findings.iter().enumerate() {
        doubts.extend(found.reads.iter().flat_map(overlapping).map(|at| (at, number)));
    }

    let (mut data, mut probe) = (data.clone(), Probe::default());
    let place = |data: &Data, at: usize| {
        let (Unset { binding, words }, views) = (&unset[at], &data.views);
        (
            views[binding].buffer,
            views[binding].start + words.start..views[binding].start + words.end,
        )
    };
    for &at in doubts.keys() {
        let (buffer, words) = place(&data, at);
        let is_set = &mut probe.shadows.entry(buffer).or_default().is_set;
        is_set.get_or_insert_with(|| vec![true; data.buffers[buffer].len()])[words].fill(false);
    }
    let group_steps = data.patience();
    let options = Options { steps: u64::MAX, group_steps, find_races: false, ..Options::default() };
    let last = doubts.values().copied().max()?;
    let mut sequence = Sequence::new(kernels, &options);
    loop {
        let (&first, _) = doubts.first_key_value()?;
        let next = match sequence.next(&mut data) {
            Ok(next) => next.filter(|&next| next <= last || last >= certain)?,
            Err(fault) => return Some((first, fault.with_severity(Severity::Unsupported))),
        };
        let (kernel, found) = (&kernels[next], &findings[next]);
        probe.additions = found.additions.clone();
        if let Err(fault) = probe.run(kernel, &mut data, &options) {
            let holds = |&at: &usize| {
                let (buffer, words) = place(&data, at);
                probe.unset_read.is_some_and(|read| read.0 == buffer && words.contains(&read.1))
            };
            return Some(match doubts.keys().copied().find(holds) {
                Some(at) => (at, fault),
                None => (first, fault.with_severity(Severity::Unsupported)),
            });
        }
        for (part, is_sum) in &found.writes {
            for at in overlapping(part) {
                let (buffer, words) = place(&data, at);
                let shadow = probe.shadows.get_mut(&buffer);
                let Some(is_set) = shadow.and_then(|shadow| shadow.is_set.as_mut()) else {
                    continue;
                };
                if *is_sum || !is_set[words.clone()].contains(&false) {
                    is_set[words].fill(true);
                    doubts.remove(&at);
                }
            }
        }
    }
}
