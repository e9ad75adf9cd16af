//! A recursive-descent parser. This file moves through the tokens; the others hold the grammar.

mod expr;
mod item;
mod stmt;

use std::sync::Arc;

use self::item::Unit;
use super::ast::{Expr, Items, KernelItem, Name, TypeExpr};
use super::lexer::{Kind, Lexer, Token};
use super::{Glossary, Importer, Prefetch, Result, fail, with_stack, words};
use crate::{Diagnostic, MAX_NESTING, Span};

const MAX_SOURCE_BYTES: usize = 1 << 28;

/// Leaves room for expressions in the deepest region that a kernel may have.
const MAX_DEPTH: usize = MAX_NESTING + 200;

/// The items of a file and of those that it imports, and the file's own kernels.
pub(super) fn parse_file(
    text: &str,
    file: u32,
    glossary: Glossary,
    importer: &mut Importer,
) -> Result<(Items, Vec<Arc<KernelItem>>)> {
    let mut unit = Unit { items: Items { glossary, ..Items::default() }, ..Unit::default() };
    let kernels = Parser::whole(text, file, |parser| {
        let kernels = parser.file(&mut unit, importer)?;
        if kernels.is_empty() {
            return fail(parser.token.span, "the text has no `kernel`");
        }
        Ok(kernels)
    })?;
    Ok((unit.items, kernels))
}

/// Reads a value that stands in no file.
pub(super) fn parse_expr(text: &str) -> Result<Expr> {
    Parser::whole(text, Span::NONE.file, Parser::expr)
}

/// Reads a type that stands in no file.
pub(super) fn parse_type(text: &str) -> Result<TypeExpr> {
    Parser::whole(text, Span::NONE.file, Parser::ty)
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    glossary: Glossary,
    /// The first token that is not yet consumed.
    token: Token<'t>,
    previous: Span,
    depth: usize,
    /// The directives of the current kernel. `None` in a function.
    prefetches: Option<Vec<Prefetch>>,
    /// The number of `forall`s that the current kernel has begun.
    foralls: usize,
    in_forall: bool,
}

impl<'t> Parser<'t> {
    fn whole<T>(text: &'t str, file: u32, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if text.len() > MAX_SOURCE_BYTES {
            return fail(Span::NONE, format!("the text is longer than {MAX_SOURCE_BYTES} bytes"));
        }
        let mut lexer = Lexer::new(text, file);
        let token = lexer.token()?;
        let mut parser = Self {
            lexer,
            glossary: Glossary::default(),
            token,
            previous: token.span,
            depth: 0,
            prefetches: None,
            foralls: 0,
            in_forall: false,
        };
        let result = rule(&mut parser)?;
        if parser.token.kind == Kind::End { Ok(result) } else { parser.expected("nothing more") }
    }

    fn advance(&mut self) -> Result<Token<'t>> {
        self.previous = self.token.span;
        Ok(std::mem::replace(&mut self.token, self.lexer.token()?))
    }

    /// The token after the current one.
    fn peek(&self) -> Result<Token<'t>> {
        self.lexer.clone().token()
    }

    fn at(&self, text: &str) -> bool {
        self.token.text == text
    }

    fn eat(&mut self, text: &str) -> Result<bool> {
        let found = self.at(text);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    /// What `rule` reads after `text`, if `text` comes next.
    fn after<T>(&mut self, text: &str, rule: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(text)?.then(|| rule(self)).transpose()
    }

    fn expect(&mut self, text: &str) -> Result {
        if text == ">" && self.token.text.starts_with('>') {
            // The lexer has taken the `>` that closes a type together with a `>` or `=` after it.
            self.token.span.end = self.token.span.start + 1;
            self.lexer.at = self.token.span.end as usize;
            return self.advance().map(drop);
        }
        if self.eat(text)? {
            return Ok(());
        }
        let mut error = self.unexpected(&format!("`{text}`"));
        if text == ";" {
            error.span = Span { start: self.previous.end, ..self.previous };
        }
        Err(error)
    }

    fn unexpected(&self, wanted: &str) -> Diagnostic {
        let found = match self.token.kind {
            Kind::End => "the end of the text".to_owned(),
            _ if self.at_keyword() => format!("the keyword `{}`", self.token.text),
            _ => format!("`{}`", self.token.text),
        };
        Diagnostic::error(self.token.span, format!("expected {wanted}, found {found}"))
    }

    fn expected<T>(&self, wanted: &str) -> Result<T> {
        Err(self.unexpected(wanted))
    }

    fn at_keyword(&self) -> bool {
        words::KEYWORDS.contains(&self.token.text)
    }

    fn name(&mut self) -> Result<Name> {
        if self.token.kind != Kind::Word || self.at_keyword() {
            return self.expected("a name");
        }
        self.take_name()
    }

    fn take_name(&mut self) -> Result<Name> {
        self.advance().map(|token| Name { text: token.text.into(), span: token.span })
    }

    /// From `start` to the last consumed token.
    fn since(&self, start: Span) -> Span {
        start.to(self.previous)
    }

    /// Items between commas, and then `close`.
    fn list<T>(&mut self, close: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.at(close) {
            items.push(item(self)?);
            if !self.eat(",")? && !self.token.text.starts_with(close) {
                if close == ";" {
                    break;
                }
                return self.expected(&format!("`,` or `{close}`"));
            }
        }
        self.expect(close).map(|()| items)
    }

    /// Counts one more level of the tree, until the enclosing [`Self::nested`] ends.
    fn deepen(&mut self) -> Result {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return fail(
                self.token.span,
                format!("this is nested more than {MAX_DEPTH} levels deep"),
            );
        }
        Ok(())
    }

    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen()?;
        let result = with_stack(|| rule(self));
        self.depth = depth;
        result
    }
}
