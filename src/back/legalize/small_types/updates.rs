//! Makes an atomic on any number in a [packed](super::packed) block from atomics on its words.

use kerneline_ir::{AtomicOp, Builder, Op, Place, Scalar, Value, Values, words};

use super::bits::{self, Field, apply};
use super::packed::shift_of;

/// Updates the `scalar` at a byte of the block, which lies in `word`. Returns the old value, as a wide one.
pub(super) fn update(
    b: &mut Builder,
    word: &Place,
    byte: Value,
    op: AtomicOp,
    scalar: Scalar,
    operands: &[Value],
) -> Value {
    if scalar.is_small() {
        let shift = shift_of(b, byte);
        return of_field(b, word, shift, op, scalar, operands);
    } else if scalar.bits() == 64 {
        by_halves(b, word, op, operands[0]);
        return operands[0];
    }
    let is_plain = matches!(op, AtomicOp::Add | AtomicOp::And | AtomicOp::Or | AtomicOp::Xor);
    let old = match op.op() {
        Some(op) if scalar == Scalar::F32 || !is_plain => {
            b.update_by_swapping(word, op, operands[0])
        }
        _ => {
            let operands: Values =
                operands.iter().map(|&it| words::reinterpret(b, it, Scalar::U32)).collect();
            b.atomic(op, word, &operands)
        }
    };
    words::reinterpret(b, old, scalar)
}

/// The swap fails if anything in the word has changed, so the rest of it is never put back.
fn of_field(
    b: &mut Builder,
    word: &Place,
    shift: Value,
    op: AtomicOp,
    scalar: Scalar,
    operands: &[Value],
) -> Value {
    let x: Values = operands.iter().map(|&it| bits::convert(b, it, scalar.word())).collect();
    let old = b.swap_until_done(word, |b, all| {
        let old = bits::extract(b, all, shift, scalar);
        let value = match (op.op(), &x[..]) {
            (Some(op), _) => b.op(op, &[old, x[0]]),
            (None, &[expected, new]) => {
                let is_expected = b.op(Op::Eq, &[old, expected]);
                b.op(Op::Select, &[is_expected, new, old])
            }
            (None, _) => x[0],
        };
        let field = Field { shift: 0, scalar, value };
        let low = [b.constant(field.mask()), bits::assemble(b, &[field])];
        let [mask, new] = low.map(|bits| b.op(Op::Shl, &[bits, shift]));
        let others = b.op(Op::Not, &[mask]);
        let rest = b.op(Op::And, &[all, others]);
        b.op(Op::Or, &[rest, new])
    });
    bits::extract(b, old, shift, scalar)
}

/// Whoever makes the lower word wrap adds the carry, so the sum is right once all have finished.
fn by_halves(b: &mut Builder, lower: &Place, mut op: AtomicOp, mut operand: Value) {
    if op == AtomicOp::Sub {
        (op, operand) = (AtomicOp::Add, b.op(Op::Neg, &[operand]));
    }
    let (mut halves, mut higher) = (bits::split(b, operand), lower.clone());
    let index = higher.address.last_mut().expect("it is a word of an array");
    *index = apply(b, Op::Add, *index, 1);
    let old = b.atomic(op, lower, &halves[..1]);
    if op == AtomicOp::Add {
        let sum = b.op(Op::Add, &[old, halves[0]]);
        let carries = b.op(Op::Lt, &[sum, old]);
        let carry = bits::convert(b, carries, Scalar::U32);
        halves[1] = b.op(Op::Add, &[halves[1], carry]);
    }
    b.atomic(op, &higher, &halves[1..]);
}
