//! Changes to WGSL's text that steer naga past its faults, and the way back to the user's own places.

use std::ops::Range;

use kerneline_ir::{Diagnostic, Span};

use crate::Module;

/// New text for a range of the old.
pub(super) type Edit = (Range<usize>, String);

#[derive(Clone)]
pub(super) struct Patched {
    pub text: String,
    /// The new and the old range of each edit, in order.
    moves: Vec<[Range<u32>; 2]>,
    /// The patch that made the old text.
    earlier: Option<Box<Self>>,
}

impl Patched {
    /// An edit that lies inside another is dropped.
    pub(super) fn new<'e>(original: &str, edits: impl IntoIterator<Item = &'e Edit>) -> Self {
        let mut edits = Vec::from_iter(edits);
        edits.sort_by_key(|(old, _)| (old.start, old.end));
        let (mut text, mut moves, mut done) = (String::new(), Vec::new(), 0);
        for (old, replacement) in edits {
            if old.start < done {
                continue;
            }
            text += &original[done..old.start];
            let start = text.len() as u32;
            text += replacement;
            moves.push([start..text.len() as u32, old.start as u32..old.end as u32]);
            done = old.end;
        }
        Self { text: text + &original[done..], moves, earlier: None }
    }

    /// Edits the new text once more.
    pub(super) fn then(&self, edits: &[Edit]) -> Self {
        Self { earlier: Some(Box::new(self.clone())), ..Self::new(&self.text, edits) }
    }

    /// Whether a span of the new text ends where an edit does.
    pub(super) fn ends_with_edit(&self, span: Span) -> bool {
        self.moves.binary_search_by_key(&span.end, |[new, _]| new.end).is_ok()
    }

    /// Moves a span to the original text. One that cuts into an edit covers all that it replaced.
    fn restore_span(&self, span: &mut Span) {
        let old_offset = |offset: u32, inside: fn(&Range<u32>) -> u32| {
            let before = self.moves.partition_point(|[new, _]| new.start < offset);
            match self.moves[..before].last() {
                Some([new, old]) if offset < new.end => inside(old),
                Some([new, old]) => old.end + (offset - new.end),
                None => offset,
            }
        };
        if *span != Span::NONE {
            span.start = old_offset(span.start, |old| old.start);
            span.end = old_offset(span.end, |old| old.end);
        }
        self.earlier.iter().for_each(|earlier| earlier.restore_span(span));
    }

    pub(super) fn restore(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        let notes = diagnostic.notes.iter_mut().map(|(span, _)| span);
        notes.chain([&mut diagnostic.span]).for_each(|span| self.restore_span(span));
        diagnostic
    }

    pub(super) fn restore_module(&self, module: &mut Module) {
        let kernel = &mut module.kernel;
        kernel.insts.values_mut().for_each(|inst| self.restore_span(&mut inst.span));
        kernel.memories.values_mut().for_each(|data| self.restore_span(&mut data.span));
    }
}
