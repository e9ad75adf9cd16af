//! Chooses names, and puts them into the text that naga has printed.
//!
//! naga changes many valid names, such as `x1`. So it is given *placeholders*, which it leaves alone.

use std::collections::BTreeSet;

use kerneline_ir::{Diagnostic, Span};
use naga::keywords::wgsl::{BUILTIN_IDENTIFIER_SET, RESERVED_SET};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Draft, Result, lacks};

/// The names in one scope.
#[derive(Default)]
pub(super) struct Namespace {
    taken: FxHashSet<String>,
    /// The last number that was appended to each stem.
    numbers: FxHashMap<String, u32>,
}

impl Namespace {
    /// A free name that is as close to `wish` as can be. Only a member may have a built-in's name.
    pub fn make(&mut self, wish: &str, is_member: bool) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let stem = wish.replace(|c| !is_plain(c), "_");
        let stem = match stem.trim_start_matches(|c: char| !c.is_ascii_alphabetic()) {
            "" => "value",
            stem => stem,
        };
        let is_reserved =
            RESERVED_SET.contains(stem) || (!is_member && BUILTIN_IDENTIFIER_SET.contains(stem));
        match is_reserved || self.taken.contains(stem) {
            true => self.numbered(&format!("{stem}_")),
            false => {
                self.taken.insert(stem.into());
                stem.into()
            }
        }
    }

    fn numbered(&mut self, stem: &str) -> String {
        let number = self.numbers.entry(stem.into()).or_default();
        loop {
            *number += 1;
            let name = format!("{stem}{number}");
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

/// What naga can't say of the entry point.
pub(super) struct Heading {
    /// The arguments of `@workgroup_size`.
    pub size: String,
    pub uses_subgroups: bool,
    /// The bindings that an automatic layout must have, each with whether it is a buffer.
    pub resources: Vec<(String, bool)>,
}

pub(super) struct Names {
    scope: Namespace,
    /// The names that the source's module declares, or that other entry points have added to it.
    foreign: FxHashSet<String>,
    is_in_draft: bool,
    /// What each placeholder stands for, and whether naga's declaration of it is left out.
    texts: Vec<(String, bool)>,
    members: FxHashMap<String, String>,
}

impl Names {
    pub fn new(draft: Option<&Draft>) -> Self {
        let foreign = FxHashSet::from_iter(draft.into_iter().flat_map(Draft::names).cloned());
        let scope = Namespace { taken: foreign.clone(), ..Namespace::default() };
        Self {
            scope,
            foreign,
            is_in_draft: draft.is_some(),
            texts: Vec::new(),
            members: FxHashMap::default(),
        }
    }

    fn placeholder(&mut self, text: String, is_left_out: bool) -> String {
        self.texts.push((text, is_left_out));
        format!("k{}k", self.texts.len() - 1)
    }

    /// The placeholder of a new declaration.
    pub fn make(&mut self, wish: &str) -> String {
        let name = self.scope.make(wish, false);
        self.placeholder(name, false)
    }

    /// The same for a value that the source doesn't name. naga numbers those itself, and
    /// [`finish`](Self::finish) does so again.
    pub fn temporary(&mut self) -> String {
        self.placeholder(String::new(), false)
    }

    /// A placeholder for what needs no declaration from naga.
    pub fn existing(&mut self, text: &str) -> String {
        self.placeholder(text.into(), true)
    }

    /// One for all members of a name, so that equal structs stay equal.
    pub fn member(&mut self, name: &str) -> String {
        if !self.members.contains_key(name) {
            let placeholder = self.placeholder(name.into(), false);
            self.members.insert(name.into(), placeholder);
        }
        self.members[name].clone()
    }

    /// A host asks for the entry point by its name.
    pub fn entry_point(&mut self, name: &str) -> Result<String> {
        if !self.is_in_draft && self.scope.make(name, true) != name {
            return lacks(Span::NONE, format!("an entry point named `{name}`"));
        }
        self.foreign.insert(name.into());
        Ok(self.placeholder(name.into(), false))
    }

    pub fn spelled(&self, placeholder: &str) -> &str {
        position(placeholder).map_or("", |at| &self.texts[at].0)
    }

    /// A text with the names in the place of its placeholders.
    pub fn spelled_out(&self, text: &str) -> String {
        words(text).map(|word| position(word).map_or(word, |at| &self.texts[at].0)).collect()
    }

    /// The final text, and the names that it declares at module scope.
    pub fn finish(mut self, printed: &str, heading: &Heading) -> Result<(String, Vec<String>)> {
        let (mut text, mut declared) = (String::new(), Vec::new());
        for declaration in declarations(printed) {
            match words(declaration).find_map(position).map(|at| &self.texts[at]) {
                Some((_, true)) => continue,
                Some((name, false)) => declared.push(name.clone()),
                None if declaration.starts_with("enable") && self.is_in_draft => continue,
                None => {}
            }
            let (spelled, used) = self.spell(declaration)?;
            text += &match spelled.strip_prefix("@compute @workgroup_size(1, 1, 1)\n") {
                Some(function) => heading.put_on(function, &used),
                None => spelled,
            };
        }
        Ok((format!("{}\n", text.trim_end()), declared))
    }

    /// A declaration with its names, and those of them that are at module scope or in the function.
    fn spell(&mut self, declaration: &str) -> Result<(String, BTreeSet<String>)> {
        let (mut text, mut used) = (String::new(), BTreeSet::new());
        let mut temporaries = FxHashMap::default();
        for word in words(declaration) {
            let is_free = !text.ends_with(['.', '@']) && !text.ends_with("@builtin(");
            match position(word).map(|at| &self.texts[at].0).filter(|name| !name.is_empty()) {
                Some(name) => {
                    used.extend(is_free.then(|| name.clone()));
                    text += name;
                }
                None if position(word).is_some() || word.starts_with("_e") => {
                    text += temporaries
                        .entry(word)
                        .or_insert_with(|| self.scope.numbered("t"))
                        .as_str();
                }
                None if is_free && self.foreign.contains(word) => {
                    let cause = format!(
                        "the optimized code needs WGSL's own `{word}`, which a declaration hides"
                    );
                    return Err(
                        Diagnostic::unsupported(Span::NONE, cause).help("give that another name")
                    );
                }
                None => text += word,
            }
        }
        Ok((text, used))
    }
}

impl Heading {
    fn put_on(&self, function: &str, used: &BTreeSet<String>) -> String {
        let (signature, body) = function.split_once('\n').unwrap_or((function, ""));
        // The source may have had such a filter in a function that is inlined now.
        let filter =
            if self.uses_subgroups { "@diagnostic(off, subgroup_uniformity)\n" } else { "" };
        let idle = self.resources.iter().filter(|(name, _)| !used.contains(name));
        let uses = idle.map(|(name, is_buffer)| {
            format!("    _ = {}{name};\n", if *is_buffer { "&" } else { "" })
        });
        format!(
            "{filter}@compute @workgroup_size({})\n{signature}\n{}{body}",
            self.size,
            String::from_iter(uses)
        )
    }
}

fn position(word: &str) -> Option<usize> {
    word.strip_prefix('k')?.strip_suffix('k')?.parse().ok()
}

/// Words and single other characters.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let length =
            text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
        let word;
        (word, text) = text.split_at(length.max(first.len_utf8()));
        Some(word)
    })
}

/// Each declaration of naga's text, with the blank lines after it.
fn declarations(text: &str) -> impl Iterator<Item = &str> {
    let (mut starts, mut offset, mut has_ended) = (Vec::new(), 0, true);
    for line in text.split_inclusive('\n') {
        if !line.starts_with([' ', '\t', '\n']) {
            starts.extend(has_ended.then_some(offset));
            has_ended = line.trim_end().ends_with([';', '}']);
        }
        offset += line.len();
    }
    starts.push(text.len());
    (1..starts.len()).map(move |at| &text[starts[at - 1]..starts[at]])
}
