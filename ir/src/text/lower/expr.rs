//! Expressions: names, operators, and the short circuit of `&&` and `||`.

use super::Lowerer;
use super::operand::{Arg, Operand};
use super::place::Found;
use super::scope::Meaning;
use crate::text::ast::{Expr, ExprKind};
use crate::text::words::Infix;
use crate::text::{Result, fail};
use crate::{Op, Precision, Space, Span, Terminator, Type, Value};

impl Lowerer<'_> {
    pub(super) fn operand(&mut self, expr: &Expr) -> Result<Operand> {
        let found = self.find(expr)?;
        self.read(found, expr.span)
    }

    /// Evaluates an expression, but doesn't yet load from a place.
    pub(super) fn find(&mut self, expr: &Expr) -> Result<Found> {
        let span = expr.span;
        self.descend(span, |this| {
            let operand = match &expr.kind {
                ExprKind::Name(name) => return this.find_name(name),
                ExprKind::Index(base, indices) => return this.find_element(base, indices, span),
                ExprKind::Member(base, name) => return this.find_member(base, name, span),
                ExprKind::Number(number) => Operand::Number(*number),
                ExprKind::Constant(constant) => Operand::Value(this.b.constant(constant.clone())),
                ExprKind::Text(_) => return fail(span, "expected a value, found a string"),
                ExprKind::List(_) => {
                    return fail(span, "a list can only fill a variable that is declared an array");
                }
                ExprKind::Unary(op, operand) => match this.arg(operand)? {
                    (Operand::Number(number), _) if *op == Op::Neg => {
                        Operand::Number(number.negated())
                    }
                    arg => Operand::Value(this.apply(*op, &[arg], span)?),
                },
                ExprKind::Chain(first, rest) => this.chain(first, rest)?,
                ExprKind::Call(call) => match this.call(call, span)? {
                    Some(operand) => operand,
                    None => return fail(span, format!("`{}` gives no value", call.name)),
                },
            };
            Ok(Found::Operand(operand))
        })
    }

    fn chain(&mut self, first: &Expr, rest: &[(Infix, Expr)]) -> Result<Operand> {
        let mut left = self.arg(first)?;
        for (infix, right) in rest {
            let span = left.1.to(right.span);
            let value = if infix.is_lazy() {
                self.lazy(infix.op, left, right, span)?
            } else {
                let right = self.arg(right)?;
                if let (Operand::Number(a), Operand::Number(b)) = (left.0, right.0)
                    && let Some(number) = a.combined(infix.op, b)
                {
                    left = (Operand::Number(number), span);
                    continue;
                }
                self.apply(infix.op, &[left, right], span)?
            };
            left = (Operand::Value(value), span);
        }
        Ok(left.0)
    }

    fn lazy(&mut self, op: Op, left: Arg, right: &Expr, span: Span) -> Result<Value> {
        let left = self.coerce(left, Type::BOOL)?;
        if self.is_harmless(right) {
            let right = self.value_of(right, Type::BOOL)?;
            return Ok(self.emit(op, &[left, right], span));
        }
        let inst = self.b.kernel.insts.next_key();
        self.at(span).begin_if(left);
        for holds in [true, false] {
            let decided = holds == (op == Op::Or);
            let value =
                if decided { self.b.constant(holds) } else { self.value_of(right, Type::BOOL)? };
            self.b.terminate(Terminator::Yield([value].into_iter().collect()));
            if holds { self.b.begin_else() } else { self.b.end() }
        }
        Ok(self.b.kernel.add_result(inst, Type::BOOL, Precision::High))
    }

    /// Whether an expression reads no array and has no effect, so that evaluating it can't show.
    fn is_harmless(&self, expr: &Expr) -> bool {
        let mut pending = vec![expr];
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                ExprKind::Name(name) => {
                    if let Some(Meaning::Place(place, _)) =
                        self.scope.value(name).map(|b| &b.meaning)
                    {
                        let memory = &self.b.kernel[place.memory];
                        let is_private = matches!(memory.space, Space::Local | Space::Uniform);
                        if !is_private || memory.ty.as_value().is_none() {
                            return false;
                        }
                    }
                }
                ExprKind::Call(call) if self.items.has_effect(&call.name) => return false,
                _ => pending.extend(expr.parts()),
            }
        }
        true
    }
}
