//! Bounds what WGSL's constants and types grow to, before naga copies or walks one at each use.
//!
//! Each level of `const b = array(a, a);` doubles, so a few lines can stand for billions of values.
//! Sizes are counted in words of text, with each name replaced by its declaration.

use kerneline_ir::{Diagnostic, Span};
use rustc_hash::FxHashMap;

use super::nesting::Token;
use crate::front::naga::Result;

/// The most words that all uses of constants and types may stand for.
const MAX_WORDS: usize = 1 << 21;

#[derive(Clone, Copy, Default)]
struct Size {
    whole: usize,
    /// That of the largest element or member.
    part: usize,
    /// Anything else is folded to a few numbers.
    is_aggregate: bool,
}

#[derive(Default)]
struct Meter<'t> {
    /// The declarations at module scope that are yet to be measured. They may stand in any order.
    pending: FxHashMap<&'t str, &'t [Token<'t>]>,
    /// The largest that each name has been declared as, in any scope.
    sizes: FxHashMap<&'t str, Size>,
}

pub(super) fn check(tokens: &[Token]) -> Result {
    let (mut meter, mut depth) = (Meter::default(), 0);
    for (at, &(_, token)) in tokens.iter().enumerate() {
        depth += i32::from(token == "{") - i32::from(token == "}");
        meter.pending.extend(declaration(&tokens[at..]).filter(|_| depth == 0));
    }
    let mut total = 0_usize;
    for (at, &(start, token)) in tokens.iter().enumerate() {
        if let Some((name, text)) = declaration(&tokens[at..]) {
            meter.declare(name, text);
        }
        total = total.saturating_add(meter.used(tokens, at).map_or(0, |size| size.whole));
        if total > MAX_WORDS {
            let span = Span { file: 0, start: start as u32, end: (start + token.len()) as u32 };
            let cause = format!("constants and types expand to more than {MAX_WORDS} words here");
            return Err(Diagnostic::error(span, cause)
                .help("each use counts in full: hold a large table in a `var<private>`"));
        }
    }
    Ok(())
}

/// The name of the constant or type that is declared at the start, and the text after that name.
fn declaration<'t>(tokens: &'t [Token<'t>]) -> Option<(&'t str, &'t [Token<'t>])> {
    let declares = |word| matches!(word, "const" | "alias" | "struct");
    let [(_, keyword), (_, name), rest @ ..] = tokens else { return None };
    let ends = |&(_, token): &Token<'t>| matches!(token, ";" | "}") || declares(token);
    declares(keyword).then(|| (*name, &rest[..rest.iter().position(ends).unwrap_or(rest.len())]))
}

impl<'t> Meter<'t> {
    /// The size of what a token names, unless it is a member or is being declared.
    fn used(&mut self, tokens: &[Token<'t>], at: usize) -> Option<Size> {
        let name = tokens[at].1;
        if at > 0 && matches!(tokens[at - 1].1, "." | "const" | "alias" | "struct") {
            return None;
        }
        if let Some(text) = self.pending.remove(name) {
            self.declare(name, text);
        }
        self.sizes.get(name).copied()
    }

    fn declare(&mut self, name: &'t str, text: &[Token<'t>]) {
        let (mut size, mut largest, mut part, mut depth) = (Size::default(), 0, 0_usize, 0);
        for (at, &(_, token)) in text.iter().enumerate() {
            let is_selected = matches!(text.get(at + 1), Some((_, "[" | ".")));
            let words = match self.used(text, at) {
                Some(used) if is_selected => used.part,
                Some(used) => {
                    size.is_aggregate |= used.is_aggregate;
                    size.part = size.part.max(used.part);
                    used.whole
                }
                None => token.starts_with(char::is_alphanumeric).into(),
            };
            size.is_aggregate |= matches!(token, "array" | "{");
            depth += i32::from(token == "(") - i32::from(token == ")");
            part = if token == "," && depth <= 1 { 0 } else { part.saturating_add(words) };
            (size.whole, size.part) = (size.whole.saturating_add(words), size.part.max(part));
            largest = words.max(largest);
        }
        if !size.is_aggregate {
            (size.whole, size.part) = (largest, largest);
        }
        if self.sizes.get(name).is_none_or(|known| known.whole < size.whole) {
            self.sizes.insert(name, size);
        }
    }
}
