//! What names stand for. Types and values are apart, and a later name hides an earlier one.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::text::ast::{Name, Number};
use crate::text::words;
use crate::{DataType, Diagnostic, Place, Span, Value};

#[derive(Clone, Debug)]
pub(super) enum Meaning {
    Number(Number),
    Value(Value),
    /// A memory or a part of one, and whether it may be written through this name.
    Place(Place, bool),
    Type(DataType),
}

pub(super) struct Binding {
    pub meaning: Meaning,
    pub name: Name,
    /// The index of the earlier binding of the same name.
    hidden: Option<usize>,
}

#[derive(Default)]
pub(super) struct Scope {
    bindings: Vec<Binding>,
    /// The last binding of each name, as a type (true) and as a value (false).
    latest: FxHashMap<(bool, Arc<str>), usize>,
    /// The bindings before this index are the file's.
    globals: usize,
    /// The bindings from `globals` up to this index are a caller's, and out of sight.
    pub floor: usize,
}

impl Binding {
    fn key(&self) -> (bool, Arc<str>) {
        (matches!(self.meaning, Meaning::Type(_)), self.name.text.clone())
    }
}

impl Scope {
    pub fn end_globals(&mut self) {
        (self.globals, self.floor) = (self.mark(), self.mark());
    }

    pub fn bind(&mut self, name: &Name, meaning: Meaning) {
        let mut binding = Binding { meaning, name: name.clone(), hidden: None };
        binding.hidden = self.latest.insert(binding.key(), self.bindings.len());
        self.bindings.push(binding);
    }

    /// A state to [`Self::rewind`] to.
    pub fn mark(&self) -> usize {
        self.bindings.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        for binding in self.bindings.drain(mark..).rev() {
            match binding.hidden {
                Some(earlier) => self.latest.insert(binding.key(), earlier),
                None => self.latest.remove(&binding.key()),
            };
        }
    }

    fn find(&self, is_type: bool, name: &Name) -> Option<&Binding> {
        let mut index = *self.latest.get(&(is_type, name.text.clone()))?;
        while (self.globals..self.floor).contains(&index) {
            index = self.bindings[index].hidden?;
        }
        Some(&self.bindings[index])
    }

    pub fn value(&self, name: &Name) -> Option<&Binding> {
        self.find(false, name)
    }

    pub fn ty(&self, name: &Name) -> Option<&DataType> {
        match &self.find(true, name)?.meaning {
            Meaning::Type(ty) => Some(ty),
            _ => None,
        }
    }

    /// The error for a name that is not a value in scope.
    pub fn unknown(&self, name: &Name) -> Diagnostic {
        if name.text.contains(Name::SUFFIX) {
            return Diagnostic::error(name.span, "a value is used outside the body that made it");
        }
        let visible = self.bindings[..self.globals].iter().chain(&self.bindings[self.floor..]);
        let known = visible.map(|binding| binding.name.shown());
        not_found("name", name.shown(), name.span, known.chain(words::IDS.iter().map(|id| id.0)))
    }
}

/// The error for a word that is none of the `known` ones.
pub(super) fn not_found<'a>(
    what: &str,
    word: &str,
    span: Span,
    known: impl IntoIterator<Item = &'a str>,
) -> Diagnostic {
    let error = Diagnostic::error(span, format!("unknown {what} `{word}`"));
    match words::closest(word, known) {
        Some(similar) if similar != word => error.help(format!("did you mean `{similar}`?")),
        _ => error,
    }
}
