//! Splits text into tokens, one at a time.

use super::{Result, fail};
use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    /// A word after `'`.
    Label,
    /// Text in double quotes.
    Text,
    Sign,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    pub span: Span,
}

#[derive(Clone)]
pub(super) struct Lexer<'t> {
    text: &'t str,
    file: u32,
    /// The offset at which the next token is sought.
    pub at: usize,
}

pub(super) fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word_char(c)).unwrap_or(text.len())
}

/// Digits, a fraction, an exponent and a suffix. `0..n` has no fraction.
fn number_length(text: &str) -> usize {
    let mut length = word_length(text);
    if text.starts_with("0x") {
        return length;
    }
    if text[length..].starts_with('.') && !text[length..].starts_with("..") {
        length += 1 + word_length(&text[length + 1..]);
    }
    if text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']) {
        length += 1 + word_length(&text[length + 1..]);
    }
    length
}

fn text_length(text: &str) -> Option<usize> {
    let mut escaped = false;
    let closes = |c| {
        c == '"' && !escaped || {
            escaped = c == '\\' && !escaped;
            false
        }
    };
    text[1..].find(closes).map(|at| at + 2)
}

fn sign_length(text: &str) -> Option<usize> {
    Some(match text.as_bytes() {
        [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => 3,
        [b'-', b'>', ..] => 2,
        [first, b'=', ..] if b"+-*/%&|^<>=!".contains(first) => 2,
        [first, second, ..] if first == second && b"<>&|.".contains(first) => 2,
        [first, ..] if b"+-*/%&|^<>=!()[]{},;:.@".contains(first) => 1,
        _ => return None,
    })
}

impl<'t> Lexer<'t> {
    pub fn new(text: &'t str, file: u32) -> Self {
        Self { text, file, at: text.len() - text.trim_start_matches('\u{feff}').len() }
    }

    fn span(&self, length: usize) -> Span {
        Span { file: self.file, start: self.at as u32, end: (self.at + length) as u32 }
    }

    fn skip_blanks(&mut self) -> Result {
        loop {
            let rest = self.text[self.at..].trim_start();
            self.at = self.text.len() - rest.len();
            if rest.starts_with("//") {
                self.at += rest.find('\n').unwrap_or(rest.len());
            } else if let Some(comment) = rest.strip_prefix("/*") {
                let Some(length) = comment.find("*/") else {
                    return fail(self.span(2), "this comment is never closed");
                };
                self.at += length + 4;
            } else {
                return Ok(());
            }
        }
    }

    pub fn token(&mut self) -> Result<Token<'t>> {
        self.skip_blanks()?;
        let rest = &self.text[self.at..];
        let (kind, length) = match rest.chars().next() {
            None => (Kind::End, 0),
            Some('0'..='9') => (Kind::Number, number_length(rest)),
            Some(c) if is_word_char(c) => (Kind::Word, word_length(rest)),
            Some('\'') if word_length(&rest[1..]) > 0 => (Kind::Label, 1 + word_length(&rest[1..])),
            Some('"') => match text_length(rest) {
                Some(length) => (Kind::Text, length),
                None => return fail(self.span(1), "this string is never closed"),
            },
            Some(c) => match sign_length(rest) {
                Some(length) => (Kind::Sign, length),
                None => {
                    return fail(self.span(c.len_utf8()), format!("unexpected character {c:?}"));
                }
            },
        };
        let token = Token { kind, text: &rest[..length], span: self.span(length) };
        self.at += length;
        Ok(token)
    }
}
