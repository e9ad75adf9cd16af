//! Assignments, plain and compound.

use super::Lowerer;
use super::extremum::as_update;
use super::operand::{Arg, Operand, mismatch};
use super::place::Found;
use super::scope::Meaning;
use crate::text::ast::{Expr, ExprKind};
use crate::text::{Result, fail};
use crate::{AtomicOp, Constant, Diagnostic, Op, Place, Space, Span, Type, Value};

impl Lowerer<'_> {
    pub(super) fn assign(&mut self, to: &Expr, op: Option<Op>, from: &Expr) -> Result {
        let (target, lanes) = match self.find(to)? {
            Found::Place(target) => (target, None),
            Found::Lanes(target, lanes) => (target, Some(lanes)),
            _ => return Err(self.unassignable(to)),
        };
        target.check_writable(to.span)?;
        let held = self.held_type(&target, to.span)?;
        let ty = lanes.as_ref().map_or(held, |lanes| Type::vector(held.scalar, lanes.len() as u8));
        let whole = to.span.to(from.span);
        if op.is_some()
            && self.in_forall
            && self.b.kernel[target.place.memory].space == Space::Image
        {
            return Err(Diagnostic::error(whole, "no device updates a whole texel atomically").help(
                "write `a[y, x] = a[y, x] + v` if each iteration has its own texel, and else `atomic_add`",
            ));
        }
        // Other iterations may update the same element. The optimizer finds where none does.
        let is_shared = self.in_forall && self.b.kernel[target.place.memory].is_storage();
        let may_reduce = op.is_none() && is_shared && AtomicOp::Max.takes(ty) && !ty.is_matrix();
        let (op, mut new) = match may_reduce.then(|| as_update(self.items, to, from)).flatten() {
            Some((op, others)) => (Some(op), self.extremum(op, &others, ty)?),
            None => (op, self.arg(from)?),
        };
        let atomic = op.filter(|_| is_shared).and_then(AtomicOp::applying);
        match op {
            Some(op) if atomic.is_some() => {
                new.0 = Operand::Value(self.operand_of_update(op, (ty, to.span), new, whole)?);
            }
            Some(op) => {
                let old = match &lanes {
                    Some(lanes) => Found::Lanes(target.clone(), lanes.clone()),
                    None => Found::Place(target.clone()),
                };
                let old = (self.read(old, to.span)?, to.span);
                new.0 = Operand::Value(self.apply(op, &[old, new], whole)?);
            }
            None => {}
        }
        let value = self.coerce(new, ty)?;
        let Some(lanes) = lanes else {
            self.write(&target.place, atomic, value, to.span);
            return Ok(());
        };
        let parts = self.extract(value, &[0, 1, 2, 3][..lanes.len()], to.span);
        for (at, (&lane, part)) in lanes.iter().zip(parts).enumerate() {
            if lanes[..at].contains(&lane) {
                return fail(to.span, "this assigns to one lane twice");
            }
            let place = self.b.part(&target.place, lane.into());
            self.write(&place, atomic, part, to.span);
        }
        Ok(())
    }

    /// The least or the greatest of some values.
    fn extremum(&mut self, op: Op, exprs: &[&Expr], ty: Type) -> Result<Arg> {
        let first = self.arg(exprs[0])?;
        exprs[1..].iter().try_fold(first, |so_far, expr| {
            let next = self.arg(expr)?;
            let (values, span) =
                ([self.widen(so_far, ty)?, self.widen(next, ty)?], so_far.1.to(next.1));
            Ok((Operand::Value(self.emit(op, &values, span)), span))
        })
    }

    fn write(&mut self, place: &Place, atomic: Option<AtomicOp>, value: Value, span: Span) {
        match atomic {
            Some(op) => _ = self.at(span).atomic(op, place, &[value]),
            None => self.at(span).store(place, value),
        }
    }

    /// The right side of `op=`, as a value of the left side's type.
    fn operand_of_update(
        &mut self,
        op: Op,
        (ty, left): (Type, Span),
        right: Arg,
        span: Span,
    ) -> Result<Value> {
        let old = (Operand::Value(self.b.constant(Constant::zero(ty))), left);
        let types = self.operand_types(op, &[old, right], span)?;
        if types[0] != ty {
            return Err(mismatch(right.1, ty, types[0]));
        }
        let mut value = self.widen(right, types[1])?;
        // The count of a shift may have the other sign.
        if types[1].scalar != ty.scalar {
            value = self.emit(Op::Convert(ty.scalar), &[value], right.1);
        }
        self.widen((Operand::Value(value), right.1), ty)
    }

    fn unassignable(&self, mut expr: &Expr) -> Diagnostic {
        let span = expr.span;
        while let ExprKind::Index(base, _) | ExprKind::Member(base, _) = &expr.kind {
            expr = base;
        }
        match &expr.kind {
            ExprKind::Name(name)
                if let Some(Meaning::Place(place, _)) =
                    self.scope.value(name).map(|it| &it.meaning)
                    && self.b.kernel[place.memory].texels.is_some() =>
            {
                Diagnostic::error(span, "only a whole texel of a `mut` image can be assigned")
            }
            ExprKind::Name(name) if let Some(binding) = self.scope.value(name) => {
                Diagnostic::error(span, format!("`{name}` can't change"))
                    .note(binding.name.span, "it is declared here")
                    .help("`var` declares a variable that can")
            }
            _ => Diagnostic::error(span, "only variables and elements of arrays can be assigned"),
        }
    }
}
