//! Tells the user what a promise that buffers don't overlap would gain.

use std::collections::BTreeSet;

use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, Memory, Region, Severity};

use crate::analysis::alias::Aliases;
use crate::analysis::effects::is_barrier;
use crate::analysis::loops::defined_in;
use crate::context::Context;
use crate::egraph::Overlap;
use crate::overlaps::Overlaps;

/// A loop with more accesses to what may change is not looked into.
const MAX_ACCESSES: usize = 64;

/// A note that names the written buffers whose overlap with others keeps an access in a loop.
pub(crate) fn overlap_in_loops(kernel: &Kernel, context: &Context) -> Option<Diagnostic> {
    let mut overlaps = Overlaps::new(kernel, context);
    let stated = Aliases::of(kernel, true);
    let mut kept = Vec::new();
    for inst in kernel.walk(kernel.body) {
        if let InstKind::Loop(body) = kernel[inst].kind {
            kept.extend(kept_in(kernel, body, &mut overlaps, &stated));
        }
    }
    let place = kernel[kept.first()?.0].span;
    let written = BTreeSet::from_iter(kept.into_iter().map(|(_, memory)| memory));
    let names = Vec::from_iter(written.into_iter().map(|it| format!("`{}`", kernel[it].name)));
    let message = format!(
        "accesses stay in a loop because other bindings may overlap {}: if they never do, \
         declare {} `restrict`, or pass --no-alias",
        names.join(", "),
        if names.len() == 1 { "it" } else { "these" }
    );
    Some(Diagnostic::warning(place, message).with_severity(Severity::Note))
}

/// The accesses to one element in all iterations that only other bindings hold in a loop, each with
/// a written memory that is to blame.
fn kept_in(
    kernel: &Kernel,
    body: Region,
    overlaps: &mut Overlaps,
    stated: &Aliases,
) -> Vec<(Inst, Memory)> {
    let accessed = |inst: Inst| match kernel[inst].kind {
        InstKind::Size(_) => None,
        ref kind => Some((inst, kind.memory()?)),
    };
    let is_at_risk = |&(_, it): &(Inst, Memory)| {
        overlaps.aliases.may_change(it) && !overlaps.aliases.is_alone(it)
    };
    let accesses = Vec::from_iter(kernel.walk(body).filter_map(accessed).filter(is_at_risk));
    if !(1..=MAX_ACCESSES).contains(&accesses.len())
        || kernel.walk(body).any(|inst| is_barrier(kernel, inst))
    {
        return Vec::new();
    }
    let varying = defined_in(kernel, body);
    let writes = |inst: Inst| kernel[inst].kind.written().is_some();
    let mut kept = Vec::new();
    for &(access, memory) in &accesses {
        if !matches!(kernel[access].kind, InstKind::Load(_) | InstKind::Store(_))
            || kernel[memory].is_volatile()
            || kernel.address(access).iter().any(|index| varying.contains(index))
        {
            continue;
        }
        let address = overlaps.address(kernel, access);
        let rivals = Vec::from_iter(accesses.iter().filter(|&&(other, _)| {
            (writes(access) || writes(other))
                && overlaps.relate(kernel, other, &address) == Overlap::Unknown
        }));
        if rivals.iter().all(|&&(_, other)| stated.family(other) != stated.family(memory)) {
            let blamed = |&(_, other): &(Inst, Memory)| if writes(access) { memory } else { other };
            kept.extend(rivals.into_iter().map(|rival| (access, blamed(rival))));
        }
    }
    kept
}
