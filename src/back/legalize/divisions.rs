//! Gives every integer division a quotient.
//!
//! ```text
//! x / y    =>    x / max(y, 1)                                         unsigned
//! x / y    =>    (y == -1 ? -x : x) / (y == 0 || y == -1 ? 1 : y)      signed
//! ```
//!
//! In the IR, `x / 0` and `MIN / -1` are only open results, so passes move a division out of its guard.
//! In SPIR-V they are undefined behaviour, from which a driver may conclude that the guard always holds.
//! No result changes that was defined. The new divisor depends on the old one alone, so a driver can
//! still take its reciprocal outside a loop.

use std::borrow::Cow;

use kerneline_ir::{Builder, Constant, Inst, InstKind, Kernel, Op, Scalar, Value};

use super::{Capabilities, beside, is_number};

pub(super) fn guard(kernel: &mut Cow<Kernel>, target: &Capabilities) {
    if !kernel.walk(kernel.body).any(|inst| needs_guard(kernel, inst, target)) {
        return;
    }
    kernel.to_mut().rewrite(|b, inst| {
        if needs_guard(b.kernel, inst, target) {
            guard_operands(b, inst);
        }
        b.append(inst);
    });
}

fn needs_guard(kernel: &Kernel, inst: Inst, target: &Capabilities) -> bool {
    let data = &kernel[inst];
    let InstKind::Op { op: Op::Div | Op::Rem | Op::Mod, .. } = data.kind else { return false };
    let divisor = data.args[1];
    let is_positive =
        |&value: &Value| kernel.as_constant(value).is_some_and(|it| it.floats().all(|x| x > 0.0));
    kernel[divisor].ty.scalar.is_int()
        && match (kernel.as_constant(divisor), kernel.as_op(divisor)) {
            // Mesa crashes when it folds `MIN / -1`, even in code that never runs.
            (Some(known), _) => {
                known.floats().any(|lane| lane == -1.0 || (lane == 0.0 && !target.total_division))
            }
            (_, Some((Op::Max, operands))) if operands.iter().any(is_positive) => false,
            _ => !target.total_division && replaced_by_one(kernel, data.args[0], divisor).is_none(),
        }
}

/// `y`, if a divisor is `y == 0 || (x == MIN && y == -1) ? 1 : y`. WGSL's division is read so.
pub(crate) fn replaced_by_one(kernel: &Kernel, x: Value, divisor: Value) -> Option<Value> {
    let (Op::Select, &[test, one, y]) = kernel.as_op(divisor)? else { return None };
    let either_order = |op, value| match kernel.as_op(value) {
        Some((own, &[a, b])) if own == op => vec![(a, b), (b, a)],
        _ => Vec::new(),
    };
    let equals = |test, value, number| beside(kernel, Op::Eq, test, number) == Some(value);
    let overflows = |test| {
        let mut halves = either_order(Op::And, test).into_iter();
        halves.any(|(a, b)| equals(a, x, i32::MIN.into()) && equals(b, y, -1.0))
    };
    let mut cases = either_order(Op::Or, test).into_iter();
    (kernel[y].ty.scalar == Scalar::I32
        && is_number(kernel, one, 1.0)
        && cases.any(|(a, b)| equals(a, y, 0.0) && overflows(b)))
    .then_some(y)
}

fn guard_operands(b: &mut Builder, inst: Inst) {
    let (dividend, divisor) = (b.kernel[inst].args[0], b.kernel[inst].args[1]);
    let ty = b.ty(divisor);
    let one = b.constant(Constant::splat(ty, 1));
    if !ty.scalar.is_signed() {
        b.kernel[inst].args[1] = b.op(Op::Max, &[divisor, one]);
        return;
    }
    let [by_zero, negates] = [0, -1].map(|number| {
        let number = b.constant(Constant::splat(ty, number));
        b.op(Op::Eq, &[divisor, number])
    });
    let is_unsafe = b.op(Op::Or, &[by_zero, negates]);
    b.kernel[inst].args[1] = b.op(Op::Select, &[is_unsafe, one, divisor]);
    if matches!(b.kernel[inst].kind, InstKind::Op { op: Op::Div, .. }) {
        let negated = b.op(Op::Neg, &[dividend]);
        b.kernel[inst].args[0] = b.op(Op::Select, &[negates, negated, dividend]);
    }
}
