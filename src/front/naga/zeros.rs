//! Keeps WGSL's zero values, such as `vec3f()`, from a fault in naga 31's constant evaluator.
//!
//! That takes a zero vector inside another constructor for one lane, so `vec4(vec3f(), 1).y` is 1.
//! naga has folded it before we see the module, which leaves only the text to mend.

use std::borrow::Cow;

use kerneline_ir::{Diagnostic, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Result;

type Token<'t> = (usize, &'t str);

/// The text with a constant of single lanes in place of each zero vector. All else keeps its
/// offset, because the constants have short names and are declared after the end.
///
/// # Errors
/// A part of a zero array, matrix or struct goes into a vector. No short text has those lane by lane.
pub(super) fn spell_out<'t>(text: &'t str, tokens: &[Token]) -> Result<Cow<'t, str>> {
    let types = Types::of(tokens);
    let zeros = Vec::from_iter((0..tokens.len()).filter_map(|at| types.zero_at(tokens, at)));
    refuse_parts_in_vectors(tokens, &types, &zeros)?;
    let mut vectors = zeros.iter().filter(|zero| zero.kind == Kind::Vector).peekable();
    if vectors.peek().is_none() {
        return Ok(text.into());
    }
    let taken = FxHashSet::from_iter(tokens.iter().map(|&(_, token)| token));
    let short_names = ('A'..='Z').flat_map(|letter| (0..100).map(move |n| format!("{letter}{n}")));
    let mut free = short_names.filter(|name| !taken.contains(name.as_str()));
    let (mut mended, mut names) = (text.to_owned(), FxHashMap::default());
    for zero in vectors {
        let words = &tokens[zero.first..=zero.last];
        let value = String::from_iter(words.iter().map(|&(_, word)| word));
        let name = names.entry(value).or_insert_with_key(|value| {
            let name = free.next()?;
            // naga makes the lanes of a zero value when it selects among them.
            mended += &format!("\nconst {name} = select({value}, {value}, true);");
            Some(name)
        });
        let name = name.as_ref().ok_or_else(|| refusal(words[0]))?;
        let place = words[0].0..tokens[zero.last].0 + 1;
        mended
            .replace_range(place.clone(), &(name.clone() + &" ".repeat(place.len() - name.len())));
    }
    Ok(mended.into())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Vector,
    /// An array, a matrix or a struct.
    Aggregate,
}

/// A constructor without arguments, from its first token to its last.
struct Zero {
    kind: Kind,
    first: usize,
    last: usize,
}

/// The names that a module declares as types or functions, each with what it constructs.
struct Types<'t>(FxHashMap<&'t str, Option<Kind>>);

impl<'t> Types<'t> {
    fn of(tokens: &[Token<'t>]) -> Self {
        let (mut types, mut aliases) = (Self(FxHashMap::default()), FxHashMap::default());
        for words in tokens.windows(4) {
            match (words[0].1, words[1].1) {
                ("struct", name) => _ = types.0.insert(name, Some(Kind::Aggregate)),
                ("fn", name) => _ = types.0.insert(name, None),
                ("alias", name) => _ = aliases.insert(name, words[3].1),
                _ => {}
            }
        }
        for start in Vec::from_iter(aliases.keys().copied()) {
            let (mut chain, mut name) = (Vec::new(), start);
            while let Some(meant) = aliases.remove(name) {
                chain.push(std::mem::replace(&mut name, meant));
            }
            let kind = types.kind(name);
            types.0.extend(chain.into_iter().map(|alias| (alias, kind)));
        }
        types
    }

    fn kind(&self, name: &str) -> Option<Kind> {
        let built_in = || match name.as_bytes() {
            [b'v', b'e', b'c', b'2'..=b'4']
            | [b'v', b'e', b'c', b'2'..=b'4', b'f' | b'h' | b'i' | b'u'] => Some(Kind::Vector),
            b"array" | [b'm', b'a', b't', b'2'..=b'4', b'x', b'2'..=b'4', ..] => {
                Some(Kind::Aggregate)
            }
            _ => None,
        };
        self.0.get(name).copied().unwrap_or_else(built_in)
    }

    /// What a constructor that starts at a token makes, and the position of its `(`.
    fn constructor_at(&self, tokens: &[Token], at: usize) -> Option<(Kind, usize)> {
        /// No type's arguments are this long, short of nesting that is refused anyway.
        const MAX_TOKENS: usize = 512;
        let kind = self.kind(tokens[at].1)?;
        let mut depth = 0;
        let after = tokens[at + 1..].iter().take(MAX_TOKENS).position(|&(_, token)| {
            let is_outside = depth == 0 && token != "<";
            depth += i32::from(token == "<") - i32::from(token == ">");
            is_outside
        })?;
        (tokens[at + 1 + after].1 == "(").then_some((kind, at + 1 + after))
    }

    fn zero_at(&self, tokens: &[Token], first: usize) -> Option<Zero> {
        let (kind, open) = self.constructor_at(tokens, first)?;
        (tokens.get(open + 1)?.1 == ")").then_some(Zero { kind, first, last: open + 1 })
    }
}

fn refuse_parts_in_vectors(tokens: &[Token], types: &Types, zeros: &[Zero]) -> Result {
    let aggregates = zeros.iter().filter(|zero| zero.kind == Kind::Aggregate);
    let starts = FxHashSet::from_iter(aggregates.map(|zero| zero.first));
    if starts.is_empty() {
        return Ok(());
    }
    let names = names_of_zeros(tokens, &starts);
    // For each open bracket: whether it is a vector's, whether it has a comma, and a zero inside it.
    let (mut open, mut vector_at) = (Vec::<(bool, bool, Option<Token>)>::new(), None);
    for (at, &token) in tokens.iter().enumerate() {
        if let Some((Kind::Vector, bracket)) = types.constructor_at(tokens, at) {
            vector_at = Some(bracket);
        }
        match (token.1, open.last_mut()) {
            ("(", _) => open.push((vector_at == Some(at), false, None)),
            (",", Some((_, has_comma, _))) => *has_comma = true,
            (")", Some(&mut (true, true, Some(zero)))) => return Err(refusal(zero)),
            (")", Some(&mut (_, _, zero))) => {
                open.pop();
                open.last_mut().into_iter().for_each(|outer| outer.2 = outer.2.or(zero));
            }
            (name, Some((.., zero))) if starts.contains(&at) || names.contains(name) => {
                *zero = Some(token)
            }
            _ => {}
        }
    }
    Ok(())
}

/// The names, in any scope, whose values naga may fold from the zero values that start at `starts`.
fn names_of_zeros<'t>(tokens: &[Token<'t>], starts: &FxHashSet<usize>) -> FxHashSet<&'t str> {
    let (mut users, mut pending) = (FxHashMap::<&str, Vec<&str>>::default(), Vec::new());
    let mut declared = None;
    for (at, pair) in tokens.windows(2).enumerate() {
        match (pair[0].1, declared) {
            ("const" | "let", _) => declared = Some(pair[1].1),
            (";", _) => declared = None,
            (_, Some(name)) if starts.contains(&at) => pending.push(name),
            (used, Some(name)) => users.entry(used).or_default().push(name),
            (_, None) => {}
        }
    }
    let mut names = FxHashSet::default();
    while let Some(name) = pending.pop() {
        names.insert(name);
        pending.extend(users.remove(name).into_iter().flatten());
    }
    names
}

fn refusal((at, token): Token) -> Diagnostic {
    let span = Span { file: 0, start: at as u32, end: (at + token.len()) as u32 };
    let cause = "a vector that is made from this zero value can't be translated to GLSL";
    Diagnostic::unsupported(span, cause).help("write its zeros out, or hold it in a `var`")
}
