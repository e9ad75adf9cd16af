//! What each name means at the current point, and the default precisions there.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Diagnostic, Precision, Span};
use rustc_hash::FxHashMap;

use super::Name;
use crate::front::glsl::Result;
use crate::front::glsl::token::Symbol;
use crate::front::glsl::tree::{Known, Variable};
use crate::front::glsl::ty::Ty;

#[derive(Clone)]
pub(in crate::front::glsl) enum Meaning {
    Type(Ty),
    Variable(Variable),
    Constant(Variable, Known),
    /// A member of a block that has no instance name.
    Member(Variable, usize),
}

#[derive(Clone)]
struct Entry {
    meaning: Meaning,
    depth: usize,
    span: Span,
}

/// What a declaration has replaced, until its scope ends.
enum Hidden {
    Name(Symbol, Option<Entry>),
    Precision(Ty, Option<Precision>),
}

#[derive(Default)]
pub(in crate::front::glsl) struct Scopes {
    entries: SecondaryMap<Symbol, Option<Entry>>,
    precisions: FxHashMap<Ty, Option<Precision>>,
    hidden: Vec<Hidden>,
    /// The length of `hidden` when each open scope began.
    starts: Vec<usize>,
}

impl Scopes {
    pub fn open(&mut self) {
        self.starts.push(self.hidden.len());
    }

    pub fn close(&mut self) {
        let start = self.starts.pop().unwrap_or(0);
        for hidden in self.hidden.drain(start..).rev() {
            match hidden {
                Hidden::Name(symbol, entry) => self.entries[symbol] = entry,
                Hidden::Precision(ty, precision) => _ = self.precisions.insert(ty, precision),
            }
        }
    }

    pub fn find(&self, symbol: Symbol) -> Option<&Meaning> {
        self.entries[symbol].as_ref().map(|entry| &entry.meaning)
    }

    pub(super) fn is_global(&self) -> bool {
        self.starts.is_empty()
    }

    pub(super) fn declare(&mut self, name: Name, meaning: Meaning) -> Result<()> {
        let depth = self.starts.len();
        match self.entries[name.symbol].replace(Entry { meaning, depth, span: name.span }) {
            Some(earlier) if earlier.depth == depth => {
                Err(Diagnostic::error(name.span, format!("`{}` is declared twice", name.text))
                    .note(earlier.span, "the first declaration is here"))
            }
            earlier => {
                self.hidden.push(Hidden::Name(name.symbol, earlier));
                Ok(())
            }
        }
    }

    pub(super) fn default_precision(&self, ty: &Ty) -> Option<Precision> {
        *self.precisions.get(ty)?
    }

    pub(super) fn set_default_precision(&mut self, ty: Ty, precision: Precision) {
        let earlier = self.precisions.insert(ty.clone(), Some(precision)).flatten();
        self.hidden.push(Hidden::Precision(ty, earlier));
    }
}
