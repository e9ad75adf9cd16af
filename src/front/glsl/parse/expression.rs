//! Expressions. Chains of binary and postfix operators are read by loops, at any length.

use kerneline_ir::Span;

use super::Parser;
use crate::front::glsl::operator::Binary;
use crate::front::glsl::token::Class;
use crate::front::glsl::tree::{Expr, Exprs};
use crate::front::glsl::{Result, literal};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        let start = self.peek().span;
        let first = self.assignment()?;
        if self.text() != "," {
            return Ok(first);
        }
        let mut all = Exprs::from_elem(first, 1);
        while self.eat(",") {
            all.push(self.assignment()?);
        }
        Ok(self.checker.sequence(all, self.since(start)))
    }

    pub(super) fn assignment(&mut self) -> Result<Expr> {
        self.nested(|this| {
            let start = this.peek().span;
            let left = this.binary(0)?;
            if this.eat("?") {
                let then = this.expression()?;
                this.expect(":")?;
                let otherwise = this.assignment()?;
                return this.checker.conditional([left, then, otherwise], this.since(start));
            }
            let Some(prefix) = this.text().strip_suffix('=') else { return Ok(left) };
            this.advance();
            let right = this.assignment()?;
            match Binary::parse(prefix) {
                Some(operator) => {
                    this.checker.update((operator, prefix), left, right, this.since(start))
                }
                None => this.checker.assign(left, right, this.since(start)),
            }
        })
    }

    pub(super) fn binary(&mut self, weakest: u8) -> Result<Expr> {
        let start = self.peek().span;
        let mut left = self.unary()?;
        while let Some(operator) = Binary::parse(self.text())
            && operator.strength() >= weakest
        {
            let text = self.advance().text;
            let right = self.binary(operator.strength() + 1)?;
            left = self.checker.binary((operator, text), left, right, self.since(start))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        if !matches!(self.text(), "+" | "-" | "!" | "~" | "++" | "--") {
            return self.postfix();
        }
        let operator = self.advance();
        let operand = self.nested(Self::unary)?;
        let span = self.since(operator.span);
        match operator.text {
            "++" | "--" => self.checker.step(operator.text, operand, false, span),
            _ => self.checker.unary(operator.text, operand, span),
        }
    }

    fn postfix(&mut self) -> Result<Expr> {
        let start = self.peek().span;
        let mut expr = self.primary()?;
        loop {
            expr = match self.text() {
                "[" => {
                    self.advance();
                    let index = self.expression()?;
                    self.expect("]")?;
                    self.checker.index(expr, index, self.since(start))?
                }
                "." => self.selection(expr, start)?,
                operator @ ("++" | "--") => {
                    self.advance();
                    self.checker.step(operator, expr, true, self.since(start))?
                }
                _ => return Ok(expr),
            };
        }
    }

    fn selection(&mut self, whole: Expr, start: Span) -> Result<Expr> {
        self.advance();
        if self.peek().class != Class::Word {
            return Err(self.expected("a member's name"));
        }
        let name = self.advance();
        if name.text == "length" && self.eat("(") {
            self.expect(")")?;
            return self.checker.length(whole, self.since(start));
        }
        self.checker.select(whole, name, self.since(start))
    }

    fn primary(&mut self) -> Result<Expr> {
        let token = self.peek();
        match (token.class, self.text()) {
            (Class::Number, text) => {
                self.advance();
                self.checker.number(literal::number(text, token.span)?, text, token.span)
            }
            (Class::Word, truth @ ("true" | "false")) => {
                self.advance();
                Ok(self.checker.literal(truth == "true", token.span))
            }
            (Class::Word, _) if self.at_type() => {
                let ty = self.type_specifier()?;
                let arguments = self.arguments()?;
                self.checker.construct(ty, arguments, self.since(token.span))
            }
            (Class::Word, _) if self.text_ahead(1) == "(" => {
                let name = self.advance();
                let arguments = self.arguments()?;
                self.checker.call(name, arguments, self.since(token.span))
            }
            (Class::Word, _) => {
                let name = self.advance();
                let expr = self.checker.identifier(name)?;
                if self.text() != "[" {
                    self.checker.require_length(expr)?;
                }
                Ok(expr)
            }
            (_, "(") => {
                self.advance();
                let inner = self.expression()?;
                self.expect(")")?;
                Ok(inner)
            }
            _ => Err(self.expected("an expression")),
        }
    }

    fn arguments(&mut self) -> Result<Exprs> {
        let mut arguments = Exprs::new();
        self.expect("(")?;
        if !self.empty_list() {
            self.list(")", |this| this.assignment().map(|argument| arguments.push(argument)))?;
        }
        Ok(arguments)
    }

    /// Reads the rest of `()` or `(void)`.
    pub(super) fn empty_list(&mut self) -> bool {
        if self.text() == "void" && self.text_ahead(1) == ")" {
            self.advance();
        }
        self.eat(")")
    }
}
