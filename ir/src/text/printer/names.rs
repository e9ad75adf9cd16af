//! Gives everything a name of its own, as close to the source's as can be.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::text::lexer::is_word_char;
use crate::text::words::{self, meaning};
use crate::{Inst, Memory, Struct, Value};

#[derive(Default)]
pub(super) struct Names {
    /// Memories and values share one.
    pub pool: Pool,
    pub memories: SecondaryMap<Memory, String>,
    pub values: SecondaryMap<Value, String>,
    pub labels: FxHashMap<Inst, String>,
    /// The name of each struct, and those of its members.
    pub structs: FxHashMap<Struct, (String, Vec<String>)>,
}

/// Names that must differ from each other.
#[derive(Default)]
pub(super) struct Pool {
    taken: FxHashSet<String>,
    /// The last number that was put after each stem.
    numbers: FxHashMap<String, u32>,
}

/// Whether the parser, or a use of the name, would take it for something else.
pub(super) fn is_reserved(name: &str) -> bool {
    words::KEYWORDS.contains(&name)
        || words::takes_type(name)
        || meaning(words::IDS, name).is_some()
        || meaning(words::SCALARS, name).is_some()
        || name == words::LOCAL_INDEX
}

impl Pool {
    /// A name like `hint`, which is the hint itself if that is a free word.
    pub fn claim(&mut self, hint: &str, is_reserved: fn(&str) -> bool) -> String {
        let mut stem: String =
            hint.chars().map(|c| if is_word_char(c) { c } else { '_' }).collect();
        if stem.is_empty() || stem.starts_with(|c: char| c.is_ascii_digit()) {
            stem.insert(0, 'v');
        }
        if !hint.is_empty() && !is_reserved(&stem) && self.taken.insert(stem.clone()) {
            return stem;
        }
        if !hint.is_empty() {
            stem.push('_');
        }
        let number = self.numbers.entry(stem.clone()).or_default();
        loop {
            *number += 1;
            let name = format!("{stem}{number}");
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
