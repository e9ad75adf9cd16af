//! Puts optimized entry points into the text of the module that they came from.
//!
//! Everything else stays as it was written, with its comments. Only the functions and private
//! variables go that the replaced entry points had, and that nothing needs now.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Wgsl;
use crate::dialect::wgsl::{Kind, Outline};

pub(crate) struct Draft {
    pub(super) outline: Arc<Outline>,
    /// By the position of the entry point among the declarations.
    replaced: BTreeMap<usize, Wgsl>,
}

impl Draft {
    pub fn new(outline: Arc<Outline>) -> Self {
        Self { outline, replaced: BTreeMap::new() }
    }

    pub fn replace(&mut self, entry: usize, text: Wgsl) {
        self.replaced.insert(entry, text);
    }

    /// The names at module scope.
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        let own = self.outline.declarations.iter().map(|declaration| &declaration.name);
        own.chain(self.replaced.values().flat_map(|it| &it.names))
    }

    pub fn finish(&self) -> String {
        let declarations = &self.outline.declarations;
        let inlined = self.outline.reached(self.replaced.keys().copied());
        let stays = |at: &usize| {
            let is_inlined = declarations[*at].kind == Kind::Helper && inlined.contains(at);
            !is_inlined && !self.replaced.contains_key(at)
        };
        let needed = self.outline.reached((0..declarations.len()).filter(stays));
        let mut text = String::new();
        for (at, declaration) in declarations.iter().enumerate() {
            let code = match self.replaced.get(&at) {
                Some(new) => &new.text,
                None if needed.contains(&at) => &declaration.text,
                // The first comment may be a licence.
                None if at == 0 => "",
                None => continue,
            };
            text.extend([&declaration.lead, code]);
        }
        text + &self.outline.trail
    }
}
