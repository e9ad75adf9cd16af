//! Collects the passes' decisions, and sums them up as one verdict for each load of the source.
//!
//! A load is known by its span, since inlining and unrolling make many instructions of one.
//! Each decision also goes to the log, as it is made.

use std::collections::{BTreeMap, BTreeSet};

use kerneline_ir::{Inst, InstKind, Kernel, Span};

use crate::report::is_traffic;
use crate::{Remark, Verdict};

/// The default journal is switched off.
#[derive(Clone, Default)]
pub(crate) struct Journal {
    is_on: bool,
    source_loads: BTreeSet<Span>,
    /// The latest decision of each kind about each access.
    decisions: BTreeMap<(Span, Verdict), Remark>,
    /// The loads that stay for want of registers. Later passes don't see that reason.
    over_budget: BTreeSet<Span>,
    notes: Vec<Remark>,
    /// The loads that were left when the verdicts were closed.
    remaining: Option<BTreeSet<Span>>,
}

fn remark(span: Span, verdict: Verdict, reason: &str, cause: Span) -> Remark {
    Remark { span, verdict, reason: reason.to_owned(), cause, advice: None }
}

fn load_spans(kernel: &Kernel) -> BTreeSet<Span> {
    let is_load = |kind: &InstKind| matches!(*kind, InstKind::Load(memory) | InstKind::Sample(memory, _) if is_traffic(&kernel[memory].space));
    kernel
        .walk(kernel.body)
        .map(|inst| &kernel[inst])
        .filter(|inst| is_load(&inst.kind))
        .map(|inst| inst.span)
        .collect()
}

impl Journal {
    pub(crate) fn for_source(kernel: &Kernel) -> Self {
        Self { is_on: true, source_loads: load_spans(kernel), ..Self::default() }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.is_on
    }

    fn decide(
        &mut self,
        kernel: &Kernel,
        inst: Inst,
        verdict: Verdict,
        reason: &str,
        cause: Span,
    ) -> Option<&mut Remark> {
        let span = kernel[inst].span;
        let matters = self.is_on
            && self.remaining.is_none()
            && kernel[inst].kind.memory().is_some_and(|memory| is_traffic(&kernel[memory].space));
        matters.then(|| {
            let cause_byte = (cause != Span::NONE).then_some(cause.start);
            tracing::debug!(?verdict, byte = span.start, cause_byte, "{reason}");
            self.decisions
                .entry((span, verdict))
                .insert_entry(remark(span, verdict, reason, cause))
                .into_mut()
        })
    }

    /// Why a load stays, if it does in the end.
    pub(crate) fn kept(
        &mut self,
        kernel: &Kernel,
        load: Inst,
        reason: &str,
        cause: Span,
        advice: Option<String>,
    ) {
        if !self.over_budget.contains(&kernel[load].span)
            && let Some(remark) = self.decide(kernel, load, Verdict::LoadKept, reason, cause)
        {
            remark.advice = advice;
        }
    }

    /// A load stays because no register is free to hold its value, from `start` on if that is known.
    pub(crate) fn over_budget(&mut self, kernel: &Kernel, load: Inst, start: Span) {
        let reason = match start == Span::NONE {
            true => "holding its value would exceed the register budget",
            false => "holding its value would exceed the register budget in the code from",
        };
        if self.decide(kernel, load, Verdict::LoadKept, reason, start).is_some() {
            self.over_budget.insert(kernel[load].span);
        }
    }

    pub(crate) fn removed(&mut self, kernel: &Kernel, load: Inst, reason: &str, cause: Span) {
        self.decide(kernel, load, Verdict::LoadRemoved, reason, cause);
    }

    pub(crate) fn moved(&mut self, kernel: &Kernel, load: Inst, reason: &str, cause: Span) {
        self.decide(kernel, load, Verdict::LoadMoved, reason, cause);
    }

    /// So many `reads` now stand for the `wanted` ones that the copies of a load made.
    pub(crate) fn shared(&mut self, span: Span, reads: usize, wanted: usize) {
        if self.is_on && reads < wanted {
            let (verdict, reason) = match reads {
                0 => (Verdict::LoadRemoved, "it shares the value that a neighbour loads".into()),
                _ => (
                    Verdict::LoadShared,
                    format!(
                        "neighbouring outputs share it, so that {reads} of {wanted} loads remain"
                    ),
                ),
            };
            tracing::debug!(?verdict, byte = span.start, "{reason}");
            self.decisions.insert((span, verdict), remark(span, verdict, &reason, Span::NONE));
        }
    }

    pub(crate) fn store_removed(
        &mut self,
        kernel: &Kernel,
        store: Inst,
        reason: &str,
        cause: Span,
    ) {
        // A later reason is about a store that a pass has put in this one's place.
        if !self.decisions.contains_key(&(kernel[store].span, Verdict::StoreRemoved)) {
            self.decide(kernel, store, Verdict::StoreRemoved, reason, cause);
        }
    }

    /// A decision about a loop, a declaration or the whole kernel.
    pub(crate) fn note(&mut self, span: Span, reason: impl FnOnce() -> String) {
        if self.is_on {
            let reason = reason();
            tracing::debug!(byte = span.start, "{reason}");
            self.notes.push(remark(span, Verdict::Note, &reason, Span::NONE));
        }
    }

    /// Makes the verdicts those on the kernel as it is now, whatever code joins it.
    pub(crate) fn close(&mut self, kernel: &Kernel) {
        if self.is_on {
            self.remaining.get_or_insert_with(|| load_spans(kernel));
        }
    }

    pub(crate) fn into_remarks(mut self, kernel: &Kernel) -> Vec<Remark> {
        self.close(kernel);
        let remaining = self.remaining.unwrap_or_default();
        let mut remarks = self.notes;
        for span in self.source_loads {
            let mut take = |verdict| self.decisions.remove(&(span, verdict));
            let (removed, moved, kept) =
                (take(Verdict::LoadRemoved), take(Verdict::LoadMoved), take(Verdict::LoadKept));
            let shared = take(Verdict::LoadShared).filter(|_| !self.over_budget.contains(&span));
            remarks.push(if remaining.contains(&span) {
                moved.or(shared).or(kept).unwrap_or_else(|| {
                    remark(span, Verdict::LoadKept, "this level removes no loads", Span::NONE)
                })
            } else {
                removed.unwrap_or_else(|| {
                    remark(span, Verdict::LoadRemoved, "its value is never needed", Span::NONE)
                })
            });
        }
        remarks.extend(
            self.decisions.into_values().filter(|remark| remark.verdict == Verdict::StoreRemoved),
        );
        remarks.sort_by_key(|remark| remark.span);
        remarks.dedup();
        remarks
    }
}
