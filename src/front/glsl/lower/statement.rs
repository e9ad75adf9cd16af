//! Statements.

use kerneline_ir::{Hint, Label, Op, Terminator, Value};

use super::Lowering;
use super::place::Reference;
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Expr, Known, Loop, Section, Stmt, Switch, Variable};

/// A longer chain of `else if` is laid out flat, so that it doesn't count as nesting.
const MAX_NESTED_ARMS: usize = 32;

impl Lowering<'_, '_> {
    pub(super) fn statements(&mut self, statements: &[Stmt]) -> Result<()> {
        for statement in statements {
            self.nested(|this| this.statement(statement))?;
        }
        // A later section of a `switch` may use a variable without having run its declaration.
        for statement in statements {
            if let Stmt::Declare(variable, _) = *statement {
                self.unchanging[variable] = None;
            }
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Stmt) -> Result<()> {
        match statement {
            Stmt::Declare(variable, initializer) => return self.declare(*variable, *initializer),
            Stmt::Evaluate(expr) => return self.evaluate(*expr),
            Stmt::If(arms, otherwise, hint) => {
                let arms: Vec<_> =
                    arms.iter().map(|(condition, body)| (*condition, &body[..])).collect();
                return self
                    .chain(&arms, otherwise, *hint, |this, condition| this.condition(condition));
            }
            Stmt::Loop(data) => return self.repeat(data),
            Stmt::Switch(switch) => return self.switch(switch),
            Stmt::Break => self.leave(self.frame.breaks),
            Stmt::Continue => self.leave(self.frame.continues),
            Stmt::Return(value) => {
                self.give(*value)?;
                self.leave(self.frame.end);
            }
        }
        Ok(())
    }

    fn leave(&mut self, label: Option<Label>) {
        match label {
            Some(label) => self.b.exit(label),
            None => self.b.terminate(Terminator::Return),
        }
    }

    fn declare(&mut self, variable: Variable, initializer: Option<Expr>) -> Result<()> {
        let data = &self.program.variables[variable];
        self.b.span = data.span;
        let known = initializer.and_then(|value| self.program.exprs[value].known());
        self.references[variable] = Some(match (initializer, known) {
            (Some(value), Some(Known::Aggregate(_))) if !data.assigned => self.reference(value)?,
            _ => {
                let place = self.local(variable);
                match initializer {
                    Some(value) => self.initialize(&place, value)?,
                    None => self.clear(&place, &data.ty),
                }
                if !data.assigned && data.ty.as_value().is_some() {
                    self.unchanging[variable] = Some(self.b.load(&place));
                }
                Reference::Memory(place)
            }
        });
        Ok(())
    }

    /// Evaluates a condition, and makes it the place of the branch that follows.
    fn condition(&mut self, condition: Expr) -> Result<Value> {
        let value = self.value(condition)?;
        self.b.span = self.program.exprs[condition].span;
        Ok(value)
    }

    fn truth(&self, value: Value) -> Option<bool> {
        self.b.kernel.as_constant(value)?.as_bool()
    }

    /// Runs the first arm whose test holds.
    fn chain<T: Copy>(
        &mut self,
        arms: &[(T, &[Stmt])],
        otherwise: &[Stmt],
        mut hint: Option<Hint>,
        test: impl Fn(&mut Self, T) -> Result<Value>,
    ) -> Result<()> {
        let end = (arms.len() > MAX_NESTED_ARMS).then(|| self.b.begin_block());
        let (mut open, mut last) = (usize::from(end.is_some()), otherwise);
        for &(condition, body) in arms {
            let condition = test(self, condition)?;
            match self.truth(condition) {
                Some(false) => continue,
                Some(true) => {
                    last = body;
                    break;
                }
                None => self.b.begin_if(condition),
            }
            hint.take().inspect(|&hint| self.b.hint(hint));
            self.statements(body)?;
            if let Some(end) = end {
                self.b.exit(end);
                self.b.end();
            } else {
                self.b.begin_else();
                open += 1;
            }
        }
        self.statements(last)?;
        (0..open).for_each(|_| self.b.end());
        Ok(())
    }

    fn repeat(&mut self, Loop { before, body, step, after, continued, hint }: &Loop) -> Result<()> {
        if let Some(condition) = before.or(*after) {
            self.b.span = self.program.exprs[condition].span;
        }
        // `do { ... } while (false)` wraps the bodies of macros.
        let once =
            after.is_some_and(|after| self.program.exprs[after].constant() == Some(&false.into()));
        let label = if once { self.b.begin_block() } else { self.b.begin_loop() };
        hint.filter(|_| !once).inspect(|&hint| self.b.hint(hint));
        self.test(*before, label)?;
        let rest = continued.then(|| self.b.begin_block());
        let outer =
            (self.frame.breaks.replace(label), std::mem::replace(&mut self.frame.continues, rest));
        self.statements(body)?;
        (self.frame.breaks, self.frame.continues) = outer;
        rest.inspect(|_| self.b.end());
        step.map(|step| self.evaluate(step)).transpose()?;
        self.test(after.filter(|_| !once), label)?;
        self.b.end();
        Ok(())
    }

    /// Leaves a loop unless its condition holds.
    fn test(&mut self, condition: Option<Expr>, label: Label) -> Result<()> {
        if let Some(condition) = condition.map(|condition| self.condition(condition)).transpose()?
            && self.truth(condition) != Some(true)
        {
            self.b.exit_unless(condition, label);
        }
        Ok(())
    }

    fn switch(&mut self, Switch { selector, sections, broken }: &Switch) -> Result<()> {
        let selector = self.condition(*selector)?;
        let end = broken.then(|| self.b.begin_block());
        let outer = std::mem::replace(&mut self.frame.breaks, end);
        if sections.iter().rev().skip(1).any(|section| section.falls_through) {
            self.falling_sections(selector, sections)?;
        } else {
            let labelled = sections.iter().filter(|section| !section.is_default);
            let arms: Vec<_> = labelled.map(|section| (section, &section.body[..])).collect();
            let default = sections.iter().find(|section| section.is_default);
            let default = default.map_or(&[][..], |section| &section.body);
            self.chain(&arms, default, None, |this, section| this.matches(selector, [section]))?;
        }
        self.frame.breaks = outer;
        end.inspect(|_| self.b.end());
        Ok(())
    }

    /// Each section runs if it is selected, or if the one before has run and falls through.
    fn falling_sections(&mut self, selector: Value, sections: &[Section]) -> Result<()> {
        let mut falling = None;
        for section in sections {
            let selected = if section.is_default {
                let other =
                    self.matches(selector, sections.iter().filter(|other| !other.is_default))?;
                self.b.op(Op::Not, &[other])
            } else {
                self.matches(selector, [section])?
            };
            let runs = falling.map_or(selected, |before| self.b.op(Op::Or, &[before, selected]));
            self.b.begin_if(runs);
            self.statements(&section.body)?;
            self.b.end();
            falling = section.falls_through.then_some(runs);
        }
        Ok(())
    }

    /// Whether the selector equals a `case` of any of these sections.
    fn matches<'s>(
        &mut self,
        selector: Value,
        sections: impl IntoIterator<Item = &'s Section>,
    ) -> Result<Value> {
        let mut tests = Vec::new();
        for case in sections.into_iter().flat_map(|section| &section.cases) {
            self.grow(self.repeats.into())?;
            let case = self.b.constant(case.clone());
            tests.push(self.b.op(Op::Eq, &[selector, case]));
        }
        Ok(self.fold_truths(Op::Or, tests))
    }
}
