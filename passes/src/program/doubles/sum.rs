//! A sum of `f64`s as a few signed digits, each of which is updated by a compare-and-swap of its own.
//!
//! The digit at position `p` counts multiples of 2^(22 p - 1074). It lives in word `p % 6`, with `p`
//! in the top byte, so no word depends on another. A digit displaces those below it, which are over
//! 100 bits below a term of the sum. A last word notes infinities.

use kerneline_ir::{
    AtomicOp, Builder, InstKind, Op, Precision, Scalar, Terminator, Type, Value, Values,
};

use super::{Accumulator, SIGN, pack, unpack, with};

const DIGITS: u32 = 6;
pub(super) const WORDS: u32 = DIGITS + 1;

const DIGIT_BITS: u32 = 22;
const BASE: f64 = (1 << DIGIT_BITS) as f64;
/// The bits of a word that hold its digit, in two's complement.
const HELD_BITS: u32 = 24;

/// The bits of a fraction in the high word of an `f64`.
const FRACTION_BITS: u32 = 20;
const FRACTION: u32 = (1 << FRACTION_BITS) - 1;
const MAX_EXPONENT: u32 = 0x7ff;
const BIAS: u32 = 1023;
/// The biased exponent at which the last bit of a fraction is worth 1.
const WHOLE: u32 = BIAS + 52;

/// By the infinities that were added: bit 0 for positive and bit 1 for negative. A NaN is both.
const NOT_FINITE: [(u32, f64); 3] = [(1, f64::INFINITY), (2, f64::NEG_INFINITY), (3, f64::NAN)];

pub(super) fn add(b: &mut Builder, accumulator: &Accumulator, term: Value) {
    let [low, high] = unpack(b, term);
    let shifted = with(b, Op::Shr, high, FRACTION_BITS);
    let exponent = with(b, Op::And, shifted, MAX_EXPONENT);
    let is_finite = with(b, Op::Ne, exponent, MAX_EXPONENT);
    b.begin_if(is_finite);
    let (position, whole) = aligned(b, [low, high], exponent);
    add_digits(b, accumulator, position, whole);
    b.begin_else();
    let fraction = with(b, Op::And, high, FRACTION);
    let payload = b.op(Op::Or, &[fraction, low]);
    let (is_nan, sign) = (with(b, Op::Ne, payload, 0_u32), with(b, Op::Shr, high, 31_u32));
    let (both, one) = (b.constant(3_u32), with(b, Op::Add, sign, 1_u32));
    let (flags, word) = (b.op(Op::Select, &[is_nan, both, one]), accumulator.word(b, DIGITS));
    b.atomic(AtomicOp::Or, &word, &[flags]);
    b.end();
}

/// The position of a finite number's lowest digit, and the number in units of that digit.
fn aligned(b: &mut Builder, [low, high]: [Value; 2], exponent: Value) -> (Value, Value) {
    let normal = with(b, Op::Max, exponent, 1_u32);
    let last_bit = with(b, Op::Sub, normal, 1_u32);
    let [position, shift] = [Op::Div, Op::Mod].map(|op| with(b, op, last_bit, DIGIT_BITS));
    let scale = with(b, Op::Add, shift, WHOLE);
    let scale = with(b, Op::Shl, scale, FRACTION_BITS);
    let zero = b.constant(0_u32);
    let [whole, leading_one] = [(low, SIGN | FRACTION), (zero, SIGN)].map(|(low, kept)| {
        let kept = with(b, Op::And, high, kept);
        let high = b.op(Op::Or, &[kept, scale]);
        pack(b, [low, high])
    });
    let is_subnormal = with(b, Op::Eq, exponent, 0_u32);
    let without_one = b.op(Op::Sub, &[whole, leading_one]);
    (position, b.op(Op::Select, &[is_subnormal, without_one, whole]))
}

/// The digit that a word has at a position, as an `f64`.
fn digit(b: &mut Builder, word: Value, position: Value) -> Value {
    let raised = with(b, Op::Shl, word, 32 - HELD_BITS);
    let signed = b.op(Op::Convert(Scalar::I32), &[raised]);
    let held = with(b, Op::Shr, signed, 32 - HELD_BITS);
    let (own, zero) = (with(b, Op::Shr, word, HELD_BITS), b.constant(0));
    let is_there = b.op(Op::Eq, &[own, position]);
    let digit = b.op(Op::Select, &[is_there, held, zero]);
    b.op(Op::Convert(Scalar::F64), &[digit])
}

/// A whole number's last digit, and the number that the others make. Both are exact.
fn last_digit(b: &mut Builder, whole: Value) -> (Value, Value) {
    let shifted = with(b, Op::Mul, whole, 1.0 / BASE);
    let others = b.op(Op::Trunc, &[shifted]);
    let scaled = with(b, Op::Mul, others, BASE);
    (precisely(b, Op::Sub, [whole, scaled]), others)
}

fn precisely(b: &mut Builder, op: Op, args: [Value; 2]) -> Value {
    b.value(InstKind::Op { op, precise: true }, &args, Type::F64, Precision::High)
}

fn word_at(b: &mut Builder, accumulator: &Accumulator, position: Value) -> kerneline_ir::Place {
    let index = with(b, Op::Mod, position, DIGITS);
    let index = with(b, Op::Add, index, accumulator.first);
    accumulator.row.at(b.op(Op::Convert(Scalar::I32), &[index]))
}

/// One loop tries a digit until it has landed, and goes on with the next and the carry.
fn add_digits(outer: &mut Builder, accumulator: &Accumulator, position: Value, whole: Value) {
    let (body, empty) = (outer.kernel.make_region(), outer.constant(0_u32));
    let repeat = outer.effect(InstKind::Loop(body), &[position, whole, empty]);
    let [position, rest, expected] = [Type::U32, Type::F64, Type::U32]
        .map(|ty| outer.kernel.add_param(body, ty, Precision::High));
    let mut builder = Builder::new(outer.kernel);
    builder.span = outer.span;
    let b = &mut builder;
    let is_done = with(b, Op::Eq, rest, 0.0_f64);
    b.when(is_done, |b| b.terminate(Terminator::Exit(repeat, Values::new())));

    let ((own, higher), held) = (last_digit(b, rest), digit(b, expected, position));
    let sum = precisely(b, Op::Add, [own, held]);
    let (kept, carry) = last_digit(b, sum);
    let kept = b.op(Op::Convert(Scalar::I32), &[kept]);
    let kept = b.op(Op::Convert(Scalar::U32), &[kept]);
    let parts =
        [with(b, Op::And, kept, (1_u32 << HELD_BITS) - 1), with(b, Op::Shl, position, HELD_BITS)];
    let (new, occupant) = (b.op(Op::Or, &parts), with(b, Op::Shr, expected, HELD_BITS));
    let is_displaced = b.op(Op::Gt, &[occupant, position]);
    let (new, word) =
        (b.op(Op::Select, &[is_displaced, expected, new]), word_at(b, accumulator, position));
    let found = b.atomic(AtomicOp::CompareExchange, &word, &[expected, new]);

    let has_landed = b.op(Op::Eq, &[found, expected]);
    let next = [with(b, Op::Add, position, 1_u32), precisely(b, Op::Add, [higher, carry]), empty];
    let choices = next.into_iter().zip([position, rest, found]);
    let handed_on =
        choices.map(|(next, again)| b.op(Op::Select, &[has_landed, next, again])).collect();
    outer.kernel[body].insts = builder.detach();
    outer.kernel[body].end = Terminator::Yield(handed_on);
}

/// Whether the sum is other than 0, and the sum.
pub(super) fn value(b: &mut Builder, accumulator: &Accumulator) -> (Value, Value) {
    let [flags, digits @ ..] = [DIGITS, 0, 1, 2, 3, 4, 5].map(|index| {
        let word = accumulator.word(b, index);
        b.load(&word)
    });
    let least = b.constant((DIGITS - 1) << HELD_BITS);
    let greatest = digits.iter().fold(least, |so_far, &word| b.op(Op::Max, &[so_far, word]));
    let top = with(b, Op::Shr, greatest, HELD_BITS);
    // From the top down, digits of opposite signs cancel before anything is rounded.
    let (mut sum, mut position) = (b.constant(0.0_f64), top);
    for below in 0..DIGITS {
        position = with(b, Op::Sub, top, below);
        let word = word_at(b, accumulator, position);
        let word = b.load(&word);
        let parts = [with(b, Op::Mul, sum, BASE), digit(b, word, position)];
        sum = precisely(b, Op::Add, parts);
    }
    // The unit may be too large or small for an `f64`, but its square root isn't.
    let exponent = with(b, Op::Mul, position, DIGIT_BITS / 2);
    let exponent = with(b, Op::Add, exponent, BIAS - (WHOLE - 1) / 2);
    let words = [b.constant(0_u32), with(b, Op::Shl, exponent, FRACTION_BITS)];
    let root = pack(b, words);
    let mut sum = (0..2).fold(sum, |sum, _| precisely(b, Op::Mul, [sum, root]));
    let [is_large, is_noted] = [with(b, Op::Ne, sum, 0.0_f64), with(b, Op::Ne, flags, 0_u32)];
    for (noted, value) in NOT_FINITE {
        let (is_so, value) = (with(b, Op::Eq, flags, noted), b.constant(value));
        sum = b.op(Op::Select, &[is_so, value, sum]);
    }
    (b.op(Op::Or, &[is_large, is_noted]), sum)
}
