//! Constant expressions. The language has the compiler evaluate them, built-in functions included.

use std::rc::Rc;

use kerneline_ir::{Constant, Op, Type};
use smallvec::SmallVec;

use super::Checker;
use crate::front::glsl::tree::{Expr, ExprKind, Known, KnownParts, Pick};
use crate::front::glsl::ty::Ty;

impl Checker<'_> {
    /// The value of a new expression, if it is a constant expression.
    pub(super) fn fold(&self, kind: &ExprKind, ty: &Ty) -> Option<Known> {
        // Most expressions end here, before any list is made.
        let is_known = |&operand: &Expr| self[operand].known().is_some();
        (!kind.operands().is_empty() && kind.operands().iter().all(is_known)).then_some(())?;
        let operands: SmallVec<[&Known; 4]> =
            kind.operands().iter().filter_map(|&operand| self[operand].known()).collect();
        let values: SmallVec<[&Constant; 4]> =
            operands.iter().filter_map(|operand| operand.as_value()).collect();
        Some(Known::Value(match kind {
            ExprKind::Part(_) => return operands[0].part(operands[1].as_value()?.int(0) as usize),
            ExprKind::Conditional(_) => {
                return Some(operands[if values[0].as_bool()? { 1 } else { 2 }].clone());
            }
            ExprKind::Aggregate(_) => {
                let parts = operands.into_iter().cloned().collect();
                return Some(Known::Aggregate(Rc::new(KnownParts { name: <_>::default(), parts })));
            }
            ExprKind::Op(op, _) => op.evaluate(&values)?,
            ExprKind::Blend(_) => Op::Select.evaluate(&[values[2], values[1], values[0]])?,
            ExprKind::Swizzle(_, lanes) => {
                let bits = lanes.iter().map(|&lane| values[0].bits()[usize::from(lane)]);
                Constant::from_bits(ty.as_value()?, bits)
            }
            ExprKind::Gather(_, picks) => gather(ty.as_value()?, &values, picks)?,
            ExprKind::Equal(_) => {
                let (left, right) = (operands[0].values(), operands[1].values());
                let is_equal = |(a, b): (&Constant, &Constant)| {
                    if a.ty().scalar.is_float() { a.floats().eq(b.floats()) } else { a == b }
                };
                left.iter().zip(&right).all(is_equal).into()
            }
            _ => return None,
        }))
    }
}

fn gather(ty: Type, operands: &[&Constant], picks: &[Pick]) -> Option<Constant> {
    let bits = picks.iter().map(|&pick| {
        let scalar = match pick {
            Pick::Number(number) => Constant::from(u32::from(number)),
            Pick::Lane { operand, lane } => {
                let whole = operands[usize::from(operand)];
                Constant::from_bits(whole.ty().scalar.into(), [whole.bits()[usize::from(lane)]])
            }
        };
        Some(Op::Convert(ty.scalar).evaluate(&[&scalar])?.bits()[0])
    });
    Some(Constant::from_bits(ty, bits.collect::<Option<Vec<_>>>()?))
}
