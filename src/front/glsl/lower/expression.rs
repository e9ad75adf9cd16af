//! Expressions whose values are scalars, vectors and matrices. Operands run from left to right.

use kerneline_ir::{Constant, Op, Precision, Scalar, Type, Value, Values};
use smallvec::{SmallVec, smallvec};

use super::Lowering;
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Effect, Expr, ExprData, ExprKind, Known, Pick};
use crate::front::glsl::ty::Ty;

impl Lowering<'_, '_> {
    /// Evaluates an expression of any type for its effects.
    pub(super) fn evaluate(&mut self, expr: Expr) -> Result<()> {
        let data = &self.program.exprs[expr];
        match (&data.kind, &data.ty) {
            _ if data.effect < Effect::Writes && data.is_place() => Ok(()),
            (_, Ty::Value(_)) => self.value(expr).map(drop),
            (ExprKind::Sequence(all), _) => {
                all.iter().try_for_each(|&expr| self.nested(|this| this.evaluate(expr)))
            }
            (ExprKind::Intrinsic(intrinsic, operands), _) => {
                self.intrinsic(intrinsic, operands, data).map(drop)
            }
            (&ExprKind::Conditional([condition, a, b]), Ty::Void) => {
                let (condition, unused) = (self.value(condition)?, self.temporary(data));
                self.choose(condition, [a, b], &unused)
            }
            // Nothing needs the value, so it needs no copy of its own.
            (&ExprKind::Assign([target, value]), _) => self.nested(|this| {
                let (target, reference) = (this.place(target)?, this.reference(value)?);
                this.b.span = data.span;
                this.copy(&target, &reference, &data.ty)
            }),
            _ => self.reference(expr).map(drop),
        }
    }

    /// Evaluates a sequence up to its last expression, and returns that.
    pub(super) fn all_but_last(&mut self, all: &[Expr]) -> Result<Expr> {
        let last = all.len() - 1;
        all[..last].iter().try_for_each(|&expr| self.evaluate(expr)).map(|()| all[last])
    }

    /// Chains such as `a + b + c` lean to the left and may have any length, so a loop walks down that side.
    pub(super) fn value(&mut self, mut expr: Expr) -> Result<Value> {
        let exprs = &self.program.exprs;
        let mut chain = SmallVec::<[Expr; 8]>::new();
        while let ExprKind::Op(..) | ExprKind::Conditional(_) | ExprKind::Swizzle(..) =
            exprs[expr].kind
        {
            chain.push(expr);
            expr = exprs[expr].kind.operands()[0];
        }
        let first = self.nested(|this| this.simple_value(expr))?;
        chain.iter().try_rfold(first, |first, &expr| {
            self.nested(|this| this.continue_value(&exprs[expr], first))
        })
    }

    pub(super) fn values(&mut self, exprs: &[Expr]) -> Result<Values> {
        exprs.iter().map(|&expr| self.value(expr)).collect()
    }

    /// The value of a link of a chain, given that of its first operand.
    fn continue_value(&mut self, data: &ExprData, first: Value) -> Result<Value> {
        let precision = data.precision.unwrap_or_default();
        self.b.span = data.span;
        match data.kind {
            ExprKind::Op(op, ref operands) => {
                let mut values: Values = smallvec![first];
                for &operand in &operands[1..] {
                    values.push(self.value(operand)?);
                }
                self.b.span = data.span;
                Ok(self.b.op_at(precision, op, &values))
            }
            ExprKind::Swizzle(_, ref lanes) => Ok(self.swizzle(first, lanes, precision)),
            _ => {
                let (place, operands) = (self.temporary(data), data.kind.operands());
                self.clear(&place, &data.ty);
                self.choose(first, [operands[1], operands[2]], &place).map(|()| self.b.load(&place))
            }
        }
    }

    fn simple_value(&mut self, expr: Expr) -> Result<Value> {
        let data = &self.program.exprs[expr];
        let (ty, precision) =
            (data.ty.as_value().unwrap_or(Type::I32), data.precision.unwrap_or_default());
        self.b.span = data.span;
        Ok(match data.kind {
            ExprKind::Constant(Known::Value(ref constant)) => self.b.constant(constant.clone()),
            ExprKind::Variable(variable) if let Some(value) = self.unchanging[variable] => value,
            ExprKind::Input(input) => self.b.input(input),
            ExprKind::Axes(input) => {
                let axes = [0, 1, 2].map(|axis| self.b.input(input(axis)));
                self.b.op(Op::Construct(ty), &axes)
            }
            ExprKind::Blend(ref operands) => {
                let mut values = self.values(operands)?;
                values.reverse();
                self.b.span = data.span;
                self.b.op_at(precision, Op::Select, &values)
            }
            ExprKind::Gather(ref operands, ref picks) => {
                let values = self.values(operands)?;
                self.b.span = data.span;
                self.gather(ty, &values, picks, precision)
            }
            ExprKind::Equal(operands) => self.equal(operands)?,
            ExprKind::Sequence(ref all) => {
                let last = self.all_but_last(all)?;
                self.value(last)?
            }
            ExprKind::Assign([left, right]) => {
                let (target, value) = (self.target(left)?, self.value(right)?);
                self.b.span = self.program.exprs[left].span;
                self.write(&target, value);
                value
            }
            ExprKind::Update { op, operands: [left, right], gives_old } => {
                let (target, operand) = (self.target(left)?, self.value(right)?);
                self.b.span = self.program.exprs[left].span;
                let old = self.read_target(&target)?;
                let new = self.b.op_at(precision, op, &[old, operand]);
                self.write(&target, new);
                if gives_old { old } else { new }
            }
            ExprKind::Intrinsic(ref intrinsic, ref operands) => {
                let result = self.intrinsic(intrinsic, operands, data)?;
                result.unwrap_or_else(|| self.b.constant(Constant::zero(ty)))
            }
            _ => {
                let reference = self.reference(expr)?;
                self.b.span = data.span;
                self.read(&reference)?
            }
        })
    }

    /// A lane or a column. That of a constant, or of what was just put together, needs no operation.
    pub(super) fn part(&mut self, whole: Value, index: u8) -> Value {
        if let Some(part) =
            self.b.kernel.as_constant(whole).and_then(|constant| constant.part(index.into()))
        {
            return self.b.constant(part);
        }
        if let Some((Op::Construct(_), parts)) = self.b.kernel.as_op(whole) {
            return parts[usize::from(index)];
        }
        let index = self.b.constant(i32::from(index));
        self.b.op_at(self.b.kernel[whole].precision, Op::Extract, &[whole, index])
    }

    pub(super) fn convert(&mut self, value: Value, to: Scalar, precision: Precision) -> Value {
        if self.b.ty(value).scalar == to {
            value
        } else {
            self.b.op_at(precision, Op::Convert(to), &[value])
        }
    }

    pub(super) fn swizzle(&mut self, vector: Value, lanes: &[u8], precision: Precision) -> Value {
        let picks: SmallVec<[Pick; 4]> =
            lanes.iter().map(|&lane| Pick::Lane { operand: 0, lane }).collect();
        self.gather(
            Type::vector(self.b.ty(vector).scalar, lanes.len() as u8),
            &[vector],
            &picks,
            precision,
        )
    }

    fn gather(
        &mut self,
        ty: Type,
        operands: &[Value],
        picks: &[Pick],
        precision: Precision,
    ) -> Value {
        match (ty.parts(), picks[0]) {
            (None, Pick::Number(number)) => self.b.constant(Constant::splat(ty, number.into())),
            (None, Pick::Lane { operand, lane }) => {
                let (mut value, mut lane) = (operands[usize::from(operand)], lane);
                while let Some((part, _)) = self.b.ty(value).parts() {
                    (value, lane) = (self.part(value, lane / part.rows), lane % part.rows);
                }
                self.convert(value, ty.scalar, precision)
            }
            (Some(_), Pick::Lane { operand, .. })
                if self.b.ty(operands[usize::from(operand)]) == ty
                    && picks
                        .iter()
                        .zip(0..)
                        .all(|(&pick, lane)| pick == Pick::Lane { operand, lane }) =>
            {
                operands[usize::from(operand)]
            }
            (Some((part, _)), _) => {
                let parts = picks
                    .chunks(part.lanes())
                    .map(|picks| self.gather(part, operands, picks, precision));
                let parts: Values = parts.collect();
                self.b.op_at(precision, Op::Construct(ty), &parts)
            }
        }
    }
}
