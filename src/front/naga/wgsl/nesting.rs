//! Bounds the depth and the size of WGSL's syntax tree before naga works on it.
//!
//! naga limits brackets itself. Chains of operators, of `else if` and of declarations that refer to
//! each other are flat in the text, and as deep as they are long in its tree.

use kerneline_ir::{Diagnostic, Span};

use super::declarations::Declaration;
use crate::front::naga::Result;

/// A word or a character, with its offset.
pub(super) type Token<'t> = (usize, &'t str);

/// The most operators above one operand, and the longest chain of `else if`.
const MAX_CHAIN: u32 = 2000;
/// The most declarations at module scope.
const MAX_DECLARATIONS: u32 = 50_000;
/// naga's time grows with the square of the number of functions, and of a function's length.
const MAX_FUNCTIONS: u32 = 8192;
const MAX_FUNCTION_TOKENS: u32 = 1 << 20;
/// The most tokens of a function that naga gets in one piece.
const MAX_PART_TOKENS: usize = 1 << 18;

/// What has been seen inside one pair of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// The `else`s in the current chain of branches.
    branches: u32,
    /// The length of the current chain of operators, without what its brackets hold.
    chain: u32,
    /// The deepest that one of its brackets has been.
    inner: u32,
    /// The deepest that an earlier chain has been.
    earlier: u32,
}

impl Level {
    fn depth(self) -> u32 {
        self.earlier.max(self.branches + self.chain + self.inner)
    }
}

pub(super) fn check(tokens: &[Token]) -> Result {
    let (mut outer, mut level) = (Vec::new(), Level::default());
    let (mut declarations, mut previous, mut is_second_half) = (0, "", false);
    // The length of the function at hand, if there is one.
    let (mut functions, mut length) = (0, None);
    for &(at, token) in tokens {
        let ends_chain = matches!(previous, ";" | ",") || (previous == "}" && token != "else");
        if ends_chain {
            level = Level { earlier: level.depth(), ..Level::default() };
            declarations += u32::from(outer.is_empty() && previous != ",");
            length = length.filter(|_| !outer.is_empty());
        }
        is_second_half = !is_second_half && is_operator_of_two(previous, token);
        length = length.map(|length| length + 1);
        match token {
            _ if is_second_half => {}
            "fn" => (functions, length) = (functions + 1, Some(0)),
            "else" => {
                level = Level {
                    branches: level.branches + 1,
                    earlier: level.depth(),
                    chain: 0,
                    inner: 0,
                };
            }
            "(" | "[" | "{" => {
                level.chain += u32::from(token == "[");
                outer.push(std::mem::take(&mut level));
            }
            ")" | "]" | "}" => {
                let inner = level.depth();
                level = outer.pop().unwrap_or_default();
                level.inner = level.inner.max(inner);
            }
            "+" | "-" | "*" | "/" | "%" | "&" | "|" | "^" | "!" | "~" | "<" | ">" | "=" => {
                level.chain += 1
            }
            "." if !previous.starts_with(|c: char| c.is_ascii_digit()) => level.chain += 1,
            _ => {}
        }
        let span = Span { file: 0, start: at as u32, end: (at + token.len()) as u32 };
        if level.depth() > MAX_CHAIN || outer.len() > MAX_CHAIN as usize {
            let cause = format!("more than {MAX_CHAIN} operators or branches are nested here");
            return Err(Diagnostic::error(span, cause).help("split the expression with `let`"));
        }
        let counts = [
            (declarations, MAX_DECLARATIONS, "declarations"),
            (functions, MAX_FUNCTIONS, "functions"),
            (length.unwrap_or(0), MAX_FUNCTION_TOKENS, "tokens in this function"),
        ];
        if let Some((_, most, what)) = counts.into_iter().find(|&(count, most, _)| count > most) {
            return Err(Diagnostic::error(span, format!("there are more than {most} {what}")));
        }
        previous = token;
    }
    Ok(())
}

/// Refuses a function that is still too long for naga once it has been split.
pub(super) fn check_parts(tokens: &[Token]) -> Result {
    let all = Declaration::all(tokens);
    let mut functions = all.iter().filter(|declaration| declaration.body().is_some());
    functions.find_map(|function| function.0.get(MAX_PART_TOKENS)).map_or(Ok(()), |&(at, token)| {
        let span = Span { file: 0, start: at as u32, end: (at + token.len()) as u32 };
        let cause =
            format!("there are more than {MAX_PART_TOKENS} tokens in this part of a function");
        Err(Diagnostic::error(span, cause).help("move some of its statements into other functions"))
    })
}

fn is_operator_of_two(first: &str, second: &str) -> bool {
    match second {
        "=" => matches!(first, "=" | "!" | "<" | ">"),
        "&" | "|" | "<" | ">" => first == second,
        _ => false,
    }
}

/// Words, numbers and single other characters with their offsets, without spaces and comments.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    const LINE_BREAKS: [char; 7] = ['\n', '\r', '\x0b', '\x0c', '\u{85}', '\u{2028}', '\u{2029}'];
    let mut rest = text;
    std::iter::from_fn(move || {
        loop {
            let is_blank = |c: char| c.is_whitespace() || "\u{200e}\u{200f}".contains(c);
            rest = rest.trim_start_matches(is_blank);
            let first = rest.chars().next()?;
            let is_word =
                |c: char| c.is_alphanumeric() || c == '_' || !(c.is_ascii() || is_blank(c));
            let length = if rest.starts_with("//") {
                rest.find(LINE_BREAKS).unwrap_or(rest.len())
            } else if rest.starts_with("/*") {
                block_comment_length(rest.as_bytes())
            } else if is_word(first) {
                rest.find(|c| !is_word(c)).unwrap_or(rest.len())
            } else {
                first.len_utf8()
            };
            let (at, token) = (text.len() - rest.len(), &rest[..length]);
            rest = &rest[length..];
            if !token.starts_with("//") && !token.starts_with("/*") {
                return Some((at, token));
            }
        }
    })
}

/// WGSL's block comments nest.
fn block_comment_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < text.len() {
        match text[at..] {
            [b'/', b'*', ..] => (at, depth) = (at + 2, depth + 1),
            [b'*', b'/', ..] => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    at
}

/// The position of the bracket that closes the one at the start.
pub(super) fn closing(tokens: &[Token]) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|&(_, token)| {
        depth += i32::from(token == "(") - i32::from(token == ")");
        depth == 0
    })
}
