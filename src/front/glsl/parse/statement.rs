//! Statements. Braces only scope names, so their statements join the list around them.

use kerneline_ir::{Constant, Diagnostic, Hint, Span};
use rustc_hash::FxHashMap;

use super::Parser;
use crate::front::glsl::token::Class;
use crate::front::glsl::tree::{Expr, Loop, Section, Stmt, Switch};
use crate::front::glsl::{ONLY_COMPUTE, Result};

/// A loop or a switch that is being read.
#[derive(Default)]
pub(super) struct Breakable {
    is_loop: bool,
    breaks: usize,
    continued: bool,
}

impl Parser<'_> {
    fn statement(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        let hint = self.attributes()?;
        let parse: fn(&mut Self, &mut Vec<Stmt>) -> Result<()> = match self.text() {
            "{" => Self::braces,
            "if" => Self::if_chain,
            "for" => Self::for_loop,
            "while" => Self::while_loop,
            "do" => Self::do_loop,
            "switch" => Self::switch,
            "break" | "continue" | "return" | "discard" | "case" | "default" | "else" => {
                out.push(self.jump()?);
                return self.expect(";");
            }
            _ => return self.simple_statement(out),
        };
        self.nested(|this| this.scoped(|this| parse(this, out)))?;
        match (out.last_mut(), hint) {
            (Some(Stmt::Loop(Loop { hint: own, .. })), Some(Hint::Unroll | Hint::DontUnroll))
            | (Some(Stmt::If(.., own)), Some(Hint::Flatten | Hint::DontFlatten)) => *own = hint,
            _ => {}
        }
        Ok(())
    }

    fn simple_statement(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        if self.at_declaration() {
            return self.declaration(out);
        }
        if self.text() != ";" {
            out.push(Stmt::Evaluate(self.expression()?));
        }
        self.expect(";")
    }

    pub(super) fn braces(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        let open = self.advance().span;
        while !self.closes(open)? {
            self.statement(out)?;
        }
        Ok(())
    }

    /// Reads the `}` for the brace at `open`, if it comes next.
    fn closes(&mut self, open: Span) -> Result<bool> {
        if self.peek().class == Class::End {
            return Err(self.expected("`}`").note(open, "this brace is never closed"));
        }
        Ok(self.eat("}"))
    }

    /// The statement that an `if` or a loop controls.
    fn substatement(&mut self) -> Result<Vec<Stmt>> {
        let mut body = Vec::new();
        self.scoped(|this| match this.text() {
            "{" => this.braces(&mut body),
            _ => this.statement(&mut body),
        })?;
        Ok(body)
    }

    /// The expression in parentheses after a keyword.
    fn head(&mut self, keyword: &str) -> Result<Expr> {
        self.expect(keyword)?;
        self.expect("(")?;
        let expr = self.expression()?;
        self.expect(")")?;
        Ok(expr)
    }

    fn if_chain(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        let mut arms = Vec::new();
        let otherwise = loop {
            let condition = self.head("if")?;
            arms.push((self.checker.condition(condition)?, self.substatement()?));
            if !self.eat("else") {
                break Vec::new();
            }
            if self.text() != "if" {
                break self.substatement()?;
            }
        };
        out.push(Stmt::If(arms, otherwise, None));
        Ok(())
    }

    /// A loop's condition, which may declare a variable. That is declared ahead of the loop.
    fn loop_condition(&mut self, out: &mut Vec<Stmt>) -> Result<Expr> {
        if !self.at_declaration() {
            let condition = self.expression()?;
            return self.checker.condition(condition);
        }
        let (qualifiers, ty) = (self.qualifiers()?, self.type_specifier()?);
        let mut declarator = self.declarator(&qualifiers, &ty)?;
        self.expect("=")?;
        let value = self.initializer(&declarator.ty)?;
        declarator.qualifiers.constant = false;
        out.extend(self.checker.declare_variable(&declarator, None)?);
        let variable = self.checker.identifier(declarator.name)?;
        let condition = self.checker.assign(variable, value, self.since(declarator.name.span))?;
        self.checker.condition(condition)
    }

    fn loop_body(&mut self, before: Option<Expr>, step: Option<Expr>) -> Result<Loop> {
        self.breakables.push(Breakable { is_loop: true, ..Breakable::default() });
        let body = self.substatement()?;
        let continued = self.breakables.pop().is_some_and(|this| this.continued);
        Ok(Loop { before, body, step, after: None, continued, hint: None })
    }

    fn for_loop(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        self.advance();
        self.expect("(")?;
        self.simple_statement(out)?;
        let condition = (self.text() != ";").then(|| self.loop_condition(out)).transpose()?;
        self.expect(";")?;
        let step = (self.text() != ")").then(|| self.expression()).transpose()?;
        self.expect(")")?;
        out.push(Stmt::Loop(self.loop_body(condition, step)?));
        Ok(())
    }

    fn while_loop(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        self.advance();
        self.expect("(")?;
        let condition = self.loop_condition(out)?;
        self.expect(")")?;
        out.push(Stmt::Loop(self.loop_body(Some(condition), None)?));
        Ok(())
    }

    fn do_loop(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        self.advance();
        let body = self.loop_body(None, None)?;
        let condition = self.head("while")?;
        out.push(Stmt::Loop(Loop { after: Some(self.checker.condition(condition)?), ..body }));
        self.expect(";")
    }

    fn switch(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        let selector = self.head("switch")?;
        self.checker.require_integer(selector, "a `switch` selector")?;
        self.expect("{")?;
        let open = self.previous();
        self.breakables.push(Breakable::default());
        let (mut sections, mut labels) = (Vec::new(), FxHashMap::default());
        while !self.closes(open)? {
            if !self.at_label() {
                return Err(self.expected("`case` or `default`"));
            }
            let mut section = Section::default();
            while self.at_label() {
                let label = self.label(selector, &mut labels)?;
                section.is_default |= label.is_none();
                section.cases.extend(label);
            }
            while !self.at_label() && self.text() != "}" && self.peek().class != Class::End {
                self.statement(&mut section.body)?;
            }
            sections.push(section);
        }
        let mut breaks = self.breakables.pop().map_or(0, |this| this.breaks);
        for section in &mut sections {
            section.falls_through = !matches!(
                section.body.last(),
                Some(Stmt::Break | Stmt::Continue | Stmt::Return(_))
            );
            breaks -= section.body.pop_if(|last| matches!(last, Stmt::Break)).iter().len();
        }
        out.push(Stmt::Switch(Switch { selector, sections, broken: breaks > 0 }));
        Ok(())
    }

    fn at_label(&self) -> bool {
        matches!(self.text(), "case" | "default")
    }

    /// The value of a `case`, or none for `default`.
    fn label(
        &mut self,
        selector: Expr,
        seen: &mut FxHashMap<Option<Constant>, Span>,
    ) -> Result<Option<Constant>> {
        let keyword = self.advance();
        let value = (keyword.text == "case").then(|| self.expression()).transpose()?;
        let value = value.map(|value| self.checker.case_value(value, selector)).transpose()?;
        let span = self.since(keyword.span);
        self.expect(":")?;
        match seen.insert(value.clone(), span) {
            Some(earlier) => Err(Diagnostic::error(span, "the `switch` has this label twice")
                .note(earlier, "the first is here")),
            None => Ok(value),
        }
    }

    fn jump(&mut self) -> Result<Stmt> {
        let keyword = self.advance();
        let misplaced =
            |place: &str| Diagnostic::error(keyword.span, format!("`{}` {place}", keyword.text));
        match keyword.text {
            "break" => {
                self.breakables
                    .last_mut()
                    .ok_or_else(|| misplaced("is outside any loop or `switch`"))?
                    .breaks += 1;
                Ok(Stmt::Break)
            }
            "continue" => {
                let target = self.breakables.iter_mut().rfind(|breakable| breakable.is_loop);
                target.ok_or_else(|| misplaced("is outside any loop"))?.continued = true;
                Ok(Stmt::Continue)
            }
            "return" => {
                self.returns += 1;
                let value = (self.text() != ";").then(|| self.expression()).transpose()?;
                Ok(Stmt::Return(self.checker.returned(value, keyword.span)?))
            }
            "discard" => Err(misplaced(&format!("belongs to fragment shaders: {ONLY_COMPUTE}"))),
            "else" => Err(misplaced("has no `if`")),
            _ => Err(misplaced("must stand directly inside a `switch`")),
        }
    }
}
