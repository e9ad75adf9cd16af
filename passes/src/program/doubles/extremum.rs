//! The least or greatest of some `f64`s, as two words that are ordered as the numbers are.
//!
//! A probe, which is the step without its writes, finds the greatest high word. The step itself then
//! finds the greatest low word of the numbers that have it.

use kerneline_ir::{AtomicOp, Builder, Op, Value};

use super::{Accumulator, SIGN, pack, unpack, with};

pub(super) const WORDS: u32 = 2;

/// Flips the sign, and all other bits too if `is_negative`.
fn flipped(b: &mut Builder, [low, high]: [Value; 2], is_negative: Value) -> [Value; 2] {
    [(low, 0), (high, SIGN)].map(|(word, always)| {
        let masks = [u32::MAX, always].map(|mask| b.constant(mask));
        let mask = b.op(Op::Select, &[is_negative, masks[0], masks[1]]);
        b.op(Op::Xor, &[word, mask])
    })
}

/// The least number is the greatest of the negated ones.
fn oriented(b: &mut Builder, op: Op, number: Value) -> Value {
    if op == Op::Min { b.op(Op::Neg, &[number]) } else { number }
}

pub(super) fn offer(
    b: &mut Builder,
    op: Op,
    accumulator: &Accumulator,
    number: Value,
    is_probe: bool,
) {
    let number = oriented(b, op, number);
    let words = unpack(b, number);
    let is_negative = with(b, Op::Ge, words[1], SIGN);
    let [low, high] = flipped(b, words, is_negative);
    let places = [0, 1].map(|index| accumulator.word(b, index));
    let is_number = b.op(Op::Eq, &[number, number]);
    b.when(is_number, |b| {
        if is_probe {
            b.atomic(AtomicOp::Max, &places[1], &[high]);
            return;
        }
        // A driver may round the probe otherwise. The result then lies between the two numbers.
        let (best, all) = (b.load(&places[1]), b.constant(u32::MAX));
        let [is_above, is_best] = [Op::Gt, Op::Ge].map(|op| b.op(op, &[high, best]));
        let low = b.op(Op::Select, &[is_above, all, low]);
        b.when(is_best, |b| _ = b.atomic(AtomicOp::Max, &places[0], &[low]));
    });
}

/// Whether a number was offered, and the best.
pub(super) fn value(b: &mut Builder, op: Op, accumulator: &Accumulator) -> (Value, Value) {
    let words = [0, 1].map(|index| {
        let place = accumulator.word(b, index);
        b.load(&place)
    });
    let is_negative = with(b, Op::Lt, words[1], SIGN);
    let bits = flipped(b, words, is_negative);
    let number = pack(b, bits);
    (with(b, Op::Ne, words[1], 0_u32), oriented(b, op, number))
}
