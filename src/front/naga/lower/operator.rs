//! Operators and conversions, with the results that WGSL defines and GLSL leaves open.

use kerneline_ir::{Constant, Op, Scalar, Value};
use naga::BinaryOperator;

use super::Lowerer;
use crate::dialect::wgsl::convertible;

impl Lowerer<'_, '_> {
    pub(super) fn binary(&mut self, operator: BinaryOperator, left: Value, right: Value) -> Value {
        let (a, b) = (self.emit.ty(left), self.emit.ty(right));
        let op = match operator {
            BinaryOperator::Multiply
                if (a.is_matrix() && !b.is_scalar()) || (b.is_matrix() && !a.is_scalar()) =>
            {
                return self.emit.op(Op::MatMul, &[left, right]);
            }
            BinaryOperator::Add => Op::Add,
            BinaryOperator::Subtract => Op::Sub,
            BinaryOperator::Multiply => Op::Mul,
            BinaryOperator::Divide => Op::Div,
            BinaryOperator::Modulo => Op::Rem,
            BinaryOperator::Equal => Op::Eq,
            BinaryOperator::NotEqual => Op::Ne,
            BinaryOperator::Less => Op::Lt,
            BinaryOperator::LessEqual => Op::Le,
            BinaryOperator::Greater => Op::Gt,
            BinaryOperator::GreaterEqual => Op::Ge,
            // naga has turned the short circuit into a branch.
            BinaryOperator::And | BinaryOperator::LogicalAnd => Op::And,
            BinaryOperator::InclusiveOr | BinaryOperator::LogicalOr => Op::Or,
            BinaryOperator::ExclusiveOr => Op::Xor,
            BinaryOperator::ShiftLeft => Op::Shl,
            BinaryOperator::ShiftRight => Op::Shr,
        };
        let (left, right) = (self.emit.widen(left, b), self.emit.widen(right, a));
        let right = match op {
            Op::Div | Op::Rem if a.scalar.is_int() => self.safe_divisor(left, right),
            Op::Shl | Op::Shr => self.emit.with(Op::And, right, 31),
            _ => right,
        };
        self.emit.op(op, &[left, right])
    }

    /// Where there is no quotient, WGSL's results are those of dividing by one.
    fn safe_divisor(&mut self, dividend: Value, divisor: Value) -> Value {
        let emit = &mut self.emit;
        let known = emit.kernel.as_constant(divisor);
        if known.is_some_and(|known| known.floats().all(|lane| lane != 0.0 && lane != -1.0)) {
            return divisor;
        }
        let one = emit.like(divisor, 1);
        if emit.ty(divisor).scalar == Scalar::U32 {
            return emit.op(Op::Max, &[divisor, one]);
        }
        let (by_zero, negates) = (emit.with(Op::Eq, divisor, 0), emit.with(Op::Eq, divisor, -1));
        let is_least = emit.with(Op::Eq, dividend, i32::MIN.into());
        let overflows = emit.op(Op::And, &[is_least, negates]);
        let has_no_quotient = emit.op(Op::Or, &[by_zero, overflows]);
        emit.op(Op::Select, &[has_no_quotient, one, divisor])
    }

    /// A float that is out of range gives the nearest integer that its type can hold too.
    pub(super) fn conversion(&mut self, value: Value, to: Scalar) -> Value {
        let from = self.emit.ty(value);
        if !(from.scalar.is_float() && to.is_int()) {
            return self.emit.convert(value, to);
        }
        let [low, high] = convertible(from.scalar, to)
            .map(|it| self.emit.constant(Constant::from_floats(from, [it; 4])));
        let fitting = self.emit.op(Op::Clamp, &[value, low, high]);
        self.emit.convert(fitting, to)
    }
}
