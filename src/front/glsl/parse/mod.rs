//! The parser: recursive descent that hands each construct to the checker as soon as it is read.
//!
//! GLSL declares every name before its use, and only names tell `a[2] b;` from `a[2];`.

mod declaration;
mod expression;
mod qualifier;
mod statement;

use kerneline_ir::{Diagnostic, Hint, Span};

use super::check::{Checked, Checker, Name};
use super::extensions::Language;
use super::token::{Class, Names, Token};
use super::{Result, limits};
use crate::dialect::{HINTS, meaning};
use statement::Breakable;

/// Parses and checks a whole shader. The last token is a [`Class::End`].
pub(super) fn translation_unit(
    tokens: &[Token],
    names: &Names,
    language: &Language,
) -> Result<Checked> {
    let checker = Checker::new(names, language, tokens.len());
    let mut parser =
        Parser { tokens, next: 0, names, checker, depth: 0, breakables: Vec::new(), returns: 0 };
    while parser.peek().class != Class::End {
        parser.attributes()?;
        if !parser.eat(";") {
            let mut variables = Vec::new();
            parser.declaration(&mut variables)?;
            parser.checker.add_to_prologue(variables);
        }
    }
    let end = parser.peek().span;
    parser.checker.finish(end)
}

struct Parser<'a> {
    tokens: &'a [Token],
    next: usize,
    names: &'a Names,
    checker: Checker<'a>,
    depth: usize,
    /// The loops and switches around the current statement, outermost first.
    breakables: Vec<Breakable>,
    /// The `return` statements of the current function so far.
    returns: usize,
}

impl<'a> Parser<'a> {
    fn ahead(&self, distance: usize) -> Token {
        self.tokens[(self.next + distance).min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token {
        self.ahead(0)
    }

    fn text_ahead(&self, distance: usize) -> &'a str {
        &self.names[self.ahead(distance).symbol]
    }

    fn text(&self) -> &'a str {
        self.text_ahead(0)
    }

    fn advance(&mut self) -> Name<'a> {
        let Token { symbol, span, .. } = self.peek();
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        Name { symbol, text: &self.names[symbol], span }
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.text() == text;
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            return Ok(());
        }
        let mut error = self.expected(&format!("`{text}`"));
        // A forgotten semicolon belongs to the line before.
        if text == ";" && self.peek().starts_line {
            let last = self.previous();
            error.span = Span { start: last.end, ..last };
        }
        Err(error)
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let found = self.peek();
        Diagnostic::error(
            found.span,
            format!("expected {what}, found {}", found.describe(self.names)),
        )
    }

    fn previous(&self) -> Span {
        self.tokens[self.next.saturating_sub(1)].span
    }

    /// From `start` to the last token that was read.
    fn since(&self, start: Span) -> Span {
        start.to(self.previous())
    }

    /// A name that is being declared.
    fn name(&mut self) -> Result<Name<'a>> {
        if self.peek().class != Class::Word || self.checker.is_keyword(self.text()) {
            return Err(self.expected("a name"));
        }
        Ok(self.advance())
    }

    /// Items with commas between them, and then `close`.
    fn list(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        limits::NESTING.check(self.depth, self.peek().span)?;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn scoped<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.checker.scopes.open();
        let result = inner(self);
        self.checker.scopes.close();
        result
    }

    /// The distance to the first token after the groups in square brackets that start at `distance`.
    fn skip_brackets(&self, mut distance: usize) -> usize {
        let mut depth = 0_usize;
        loop {
            match self.text_ahead(distance) {
                "[" => depth += 1,
                _ if depth == 0 || self.ahead(distance).class == Class::End => return distance,
                "]" => depth -= 1,
                _ => {}
            }
            distance += 1;
        }
    }

    /// Reads hints such as `[[unroll]]`, which don't change what a shader computes. Those with numbers are dropped.
    fn attributes(&mut self) -> Result<Option<Hint>> {
        let mut hint = None;
        while self.text() == "[" && self.text_ahead(1) == "[" {
            self.next += 2;
            self.list("]", |this| {
                let name = this.advance();
                let own = meaning(HINTS, name.text);
                hint = own.or(hint);
                if own.is_none() && !DROPPED_HINTS.contains(&name.text) {
                    return Err(Diagnostic::unsupported(
                        name.span,
                        format!("the attribute `{}` is not modelled", name.text),
                    ));
                }
                if this.eat("(") {
                    this.list(")", |this| this.assignment().map(drop))?;
                }
                Ok(())
            })?;
            self.expect("]")?;
        }
        Ok(hint)
    }
}

const DROPPED_HINTS: [&str; 7] = [
    "dependency_infinite",
    "dependency_length",
    "iteration_multiple",
    "max_iterations",
    "min_iterations",
    "partial_count",
    "peel_count",
];
