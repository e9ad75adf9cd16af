//! Splits a file into preprocessing tokens.

use std::borrow::Cow;

use kerneline_ir::{Diagnostic, Span};

use super::token::{Class, Names, Token};
use super::{Result, limits};

/// All tokens of a file. Only an unclosed comment or a limit is an error at this stage.
pub(super) fn tokenize(source: &str, file: u32, names: &mut Names) -> Result<Vec<Token>> {
    let spliced = Spliced::new(source, file);
    let text = &*spliced.text;
    let mut tokens = Vec::with_capacity(text.len() * 2 / 3);
    let (mut at, mut starts_line, mut spaced) = (0, true, false);
    while at < text.len() {
        let blank = match text.as_bytes()[at..] {
            [b'\n', ..] => {
                starts_line = true;
                1
            }
            [b' ' | b'\t' | b'\r' | 0x0b | 0x0c, ..] => 1,
            [b'/', b'/', ..] => text[at..].find('\n').unwrap_or(text.len() - at),
            [b'/', b'*', ..] => {
                text[at + 2..].find("*/").map(|inside| inside + 4).ok_or_else(|| {
                    Diagnostic::error(spliced.span(at, at + 2), "this comment is never closed")
                })?
            }
            _ => 0,
        };
        if blank > 0 {
            (at, spaced) = (at + blank, true);
            continue;
        }
        let (class, length) = measure(&text[at..]);
        let span = spliced.span(at, at + length);
        limits::TOKEN_BYTES.check(length, Span { end: span.start, ..span })?;
        limits::TOKENS.check(tokens.len(), span)?;
        let symbol = names.intern(&text[at..at + length]);
        tokens.push(Token { starts_line, spaced, ..Token::new(class, symbol, span) });
        (at, starts_line, spaced) = (at + length, false, false);
    }
    Ok(tokens)
}

/// The class and the length of the token that `text` starts with.
pub(super) fn measure(text: &str) -> (Class, usize) {
    let bytes = text.as_bytes();
    match *bytes {
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
            (Class::Word, bytes.iter().position(|&byte| !is_word(byte)).unwrap_or(bytes.len()))
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Class::Number, number_length(bytes)),
        [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => (Class::Punctuation, 3),
        [first @ (b'+' | b'-' | b'<' | b'>' | b'&' | b'|' | b'^' | b'#'), second, ..]
            if first == second =>
        {
            (Class::Punctuation, 2)
        }
        [first, b'=', ..] if b"+-*/%<>=!&|^".contains(&first) => (Class::Punctuation, 2),
        [b'"', ..] => match text[1..].find(['"', '\n']) {
            Some(inside) if bytes[inside + 1] == b'"' => (Class::Quoted, inside + 2),
            _ => (Class::Stray, 1),
        },
        [b'!' | b'#' | b'%' | b'&' | b'('..=b'/' | b':'..=b'?' | b'[' | b']' | b'^', ..]
        | [b'{'..=b'~', ..] => (Class::Punctuation, 1),
        _ => (Class::Stray, text.chars().next().map_or(0, char::len_utf8)),
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Unlike in C, `0xE+1` is a sum and `1.0.xx` is a swizzle.
fn number_length(bytes: &[u8]) -> usize {
    let skip = |from: usize, part: fn(u8) -> bool| {
        from + bytes[from..].iter().take_while(|&&byte| part(byte)).count()
    };
    let digit = |byte: u8| byte.is_ascii_digit();
    let mut end = skip(0, digit);
    if bytes.get(end) == Some(&b'.') {
        end = skip(end + 1, digit);
    }
    if let [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = bytes[end..] {
        end += 2;
    }
    skip(end, is_word)
}

/// A file without its line continuations, which may stand even inside a token.
struct Spliced<'a> {
    text: Cow<'a, str>,
    /// The offsets in `text` at which one was taken out.
    cuts: Vec<usize>,
    file: u32,
}

impl<'a> Spliced<'a> {
    const CONTINUATION: &'static str = "\\\n";

    fn new(source: &'a str, file: u32) -> Self {
        let found = source.match_indices('\\').map(|(at, _)| at);
        let found = found.filter(|&at| source[at..].starts_with(Self::CONTINUATION));
        let cuts: Vec<_> = found.enumerate().map(|(earlier, at)| at - 2 * earlier).collect();
        let text = match cuts[..] {
            [] => source.into(),
            _ => source.replace(Self::CONTINUATION, "").into(),
        };
        Self { text, cuts, file }
    }

    fn span(&self, start: usize, end: usize) -> Span {
        let start = start + 2 * self.cuts.partition_point(|&cut| cut <= start);
        let end = end + 2 * self.cuts.partition_point(|&cut| cut < end);
        Span { file: self.file, start: start as u32, end: end as u32 }
    }
}
