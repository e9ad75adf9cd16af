//! Computes with integers of 64 bits, by operations on their two words.

use kerneline_ir::{Builder, Constant, Op, Place, Precision, Scalar, Type, Value};

use crate::back::legalize::small_types::bits::{apply, convert};

/// The lower words of some lanes, and the higher ones.
pub(super) type Pair = [Value; 2];

/// What a higher word counts.
const BASE: f64 = 4_294_967_296.0;

pub(super) struct Arithmetic<'b, 'k> {
    pub b: &'b mut Builder<'k>,
    /// That of each half.
    pub ty: Type,
    pub is_signed: bool,
}

impl Arithmetic<'_, '_> {
    /// A comparison gives its result twice.
    pub fn apply(&mut self, op: Op, operands: &[Pair]) -> Option<Pair> {
        Some(match (op, operands) {
            (Op::Add, &[x, y]) => self.sum(x, y),
            (Op::Sub, &[x, y]) => self.difference(x, y),
            (Op::Mul, &[x, y]) => self.product(x, y),
            (Op::Div | Op::Rem | Op::Mod, &[x, y]) => self.divide(op == Op::Div, x, y),
            (Op::Neg, &[x]) => self.negative(x),
            (Op::Abs, &[x]) => self.magnitude(x).0,
            (Op::Sign, &[x]) => {
                let (sign, is_nonzero) = (self.sign(x[1]), self.narrowed(x, Scalar::Bool));
                let one = self.word(is_nonzero);
                [self.op(Op::Or, sign, one), sign]
            }
            (Op::Min | Op::Max, &[x, y]) => {
                let is_less = self.less(x, y, self.is_signed);
                if op == Op::Min { self.select(is_less, x, y) } else { self.select(is_less, y, x) }
            }
            (Op::Clamp, &[x, low, high]) => {
                let raised = self.apply(Op::Max, &[x, low])?;
                self.apply(Op::Min, &[raised, high])?
            }
            (Op::Shl | Op::Shr, &[x, [count, _]]) => {
                let count = self.word(count);
                self.shift(op, x, count, self.is_signed)
            }
            (Op::Eq | Op::Ne, &[x, y]) => {
                let [low, high] = [0, 1].map(|half| self.op(op, x[half], y[half]));
                [self.op(if op == Op::Eq { Op::And } else { Op::Or }, low, high); 2]
            }
            (Op::Lt, &[x, y]) | (Op::Gt, &[y, x]) => [self.less(x, y, self.is_signed); 2],
            (Op::Ge, &[x, y]) | (Op::Le, &[y, x]) => {
                let is_less = self.less(x, y, self.is_signed);
                [self.b.op(Op::Not, &[is_less]); 2]
            }
            _ => return None,
        })
    }

    fn op(&mut self, op: Op, x: Value, y: Value) -> Value {
        self.b.op(op, &[x, y])
    }

    fn number(&mut self, number: i64) -> Value {
        self.b.constant(Constant::splat(self.ty, number))
    }

    fn word(&mut self, value: Value) -> Value {
        convert(self.b, value, Scalar::U32)
    }

    fn select(&mut self, condition: Value, x: Pair, y: Pair) -> Pair {
        [0, 1].map(|half| self.b.op(Op::Select, &[condition, x[half], y[half]]))
    }

    /// The highest bit of a word, in all bits.
    fn sign(&mut self, word: Value) -> Value {
        let signed = convert(self.b, word, Scalar::I32);
        let sign = apply(self.b, Op::Shr, signed, 31);
        self.word(sign)
    }

    fn less(&mut self, x: Pair, y: Pair, is_signed: bool) -> Value {
        let scalar = if is_signed { Scalar::I32 } else { Scalar::U32 };
        let higher = [x[1], y[1]].map(|word| convert(self.b, word, scalar));
        let choice =
            [self.op(Op::Eq, x[1], y[1]), self.op(Op::Lt, x[0], y[0]), self.b.op(Op::Lt, &higher)];
        self.b.op(Op::Select, &choice)
    }

    fn sum(&mut self, x: Pair, y: Pair) -> Pair {
        let [low, high] = [0, 1].map(|half| self.op(Op::Add, x[half], y[half]));
        let carries = self.op(Op::Lt, low, x[0]);
        let carry = self.word(carries);
        [low, self.op(Op::Add, high, carry)]
    }

    fn difference(&mut self, x: Pair, y: Pair) -> Pair {
        let [low, high] = [0, 1].map(|half| self.op(Op::Sub, x[half], y[half]));
        let borrows = self.op(Op::Lt, x[0], y[0]);
        let borrow = self.word(borrows);
        [low, self.op(Op::Sub, high, borrow)]
    }

    fn product(&mut self, x: Pair, y: Pair) -> Pair {
        let [first, second] =
            [(0, 1), (1, 0)].map(|(left, right)| self.op(Op::Mul, x[left], y[right]));
        let carry = self.op(Op::MulHigh, x[0], y[0]);
        let crossed = self.op(Op::Add, first, second);
        [self.op(Op::Mul, x[0], y[0]), self.op(Op::Add, crossed, carry)]
    }

    fn negative(&mut self, x: Pair) -> Pair {
        let zero = self.number(0);
        self.difference([zero; 2], x)
    }

    /// `x`, or `-x` where `sign` has all bits set.
    fn with_sign(&mut self, x: Pair, sign: Value) -> Pair {
        let flipped = x.map(|half| self.op(Op::Xor, half, sign));
        self.difference(flipped, [sign; 2])
    }

    /// The absolute value, with the [sign](Self::sign) if there can be one.
    fn magnitude(&mut self, x: Pair) -> (Pair, Option<Value>) {
        let sign = self.is_signed.then(|| self.sign(x[1]));
        (sign.map_or(x, |sign| self.with_sign(x, sign)), sign)
    }

    /// By a count below 64. No word is shifted by more than 31.
    fn shift(&mut self, op: Op, x: Pair, count: Value, is_signed: bool) -> Pair {
        let (back, [from, to]) = if op == Op::Shl { (Op::Shr, x) } else { (Op::Shl, [x[1], x[0]]) };
        let (within, extends) = (apply(self.b, Op::And, count, 31), is_signed && op == Op::Shr);
        let (rest, first_step) = (apply(self.b, Op::Xor, within, 31), apply(self.b, back, from, 1));
        let (crossing, staying) = (self.op(back, first_step, rest), self.op(op, to, within));
        let source = convert(self.b, from, if extends { Scalar::I32 } else { Scalar::U32 });
        let moved = self.op(op, source, within);
        let (moved, mixed) = (self.word(moved), self.op(Op::Or, staying, crossing));
        let fill = if extends { self.sign(from) } else { self.number(0) };
        let is_far = apply(self.b, Op::Ge, count, 32);
        let [from, to] = self.select(is_far, [fill, moved], [moved, mixed]);
        if op == Op::Shl { [from, to] } else { [to, from] }
    }

    fn divide(&mut self, wants_quotient: bool, x: Pair, y: Pair) -> Pair {
        let [(x, own), (y, other)] = [x, y].map(|operand| self.magnitude(operand));
        let (quotient, remainder) = self.long_division(x, y);
        match own.zip(other) {
            Some((own, other)) if wants_quotient => {
                let sign = self.op(Op::Xor, own, other);
                self.with_sign(quotient, sign)
            }
            Some((own, _)) => self.with_sign(remainder, own),
            None if wants_quotient => quotient,
            None => remainder,
        }
    }

    /// Of unsigned numbers: bit by bit, unless all fit in a word. The dividend's bits move into the
    /// remainder, and the quotient's take their place.
    fn long_division(&mut self, x: Pair, y: Pair) -> (Pair, Pair) {
        let [quotient, remainder] = ["quotient", "remainder"]
            .map(|name| [(); 2].map(|()| self.b.local(name, self.ty, Precision::High)));
        let load = |b: &mut Builder, from: &[Place; 2]| from.each_ref().map(|half| b.load(half));
        let store = |b: &mut Builder, values: [Pair; 2]| {
            let places = quotient.iter().chain(&remainder);
            places.zip(values.as_flattened()).for_each(|(place, &half)| b.store(place, half));
        };
        let (zero, higher) = (self.number(0), self.op(Op::Or, x[1], y[1]));
        let fits = self.op(Op::Eq, higher, zero);
        let fits = if self.ty.is_scalar() { fits } else { self.b.op(Op::All, &[fits]) };
        self.b.begin_if(fits);
        let short = [Op::Div, Op::Mod].map(|op| [self.op(op, x[0], y[0]), zero]);
        store(self.b, short);
        self.b.begin_else();
        store(self.b, [x, [zero; 2]]);
        let ([start, end], ty) = ([0, 64].map(|bound| self.b.constant(bound)), self.ty);
        self.b.for_range("bit", start, end, |b, _| {
            let [bits, rest] = [load(b, &quotient), load(b, &remainder)];
            let mut long = Arithmetic { b, ty, is_signed: false };
            let next = apply(long.b, Op::Shr, bits[1], 31);
            let [mut bits, mut rest] = [bits, rest].map(|it| long.sum(it, it));
            rest[0] = long.op(Op::Or, rest[0], next);
            let (is_less, reduced) = (long.less(rest, y, false), long.difference(rest, y));
            let goes = long.b.op(Op::Not, &[is_less]);
            let bit = long.word(goes);
            bits[0] = long.op(Op::Or, bits[0], bit);
            let rest = long.select(is_less, rest, reduced);
            store(b, [bits, rest]);
        });
        self.b.end();
        (load(self.b, &quotient), load(self.b, &remainder))
    }

    fn float(&mut self, scalar: Scalar, number: f64) -> Value {
        self.b.constant(Constant::from_floats(self.ty.with_scalar(scalar), [number; 4]))
    }

    /// Converts any other type to a long integer. Each step with floats is exact.
    pub fn widened(&mut self, x: Value) -> Pair {
        let scalar = self.b.ty(x).scalar;
        if !scalar.is_float() {
            let low = self.word(x);
            return [low, if self.is_signed { self.sign(low) } else { self.number(0) }];
        }
        let scalar = scalar.max(Scalar::F32);
        let x = convert(self.b, x, scalar);
        let [base, inverse, zero] = [BASE, 1.0 / BASE, 0.0].map(|it| self.float(scalar, it));
        let size = self.b.op(Op::Abs, &[x]);
        let scaled = self.op(Op::Mul, size, inverse);
        let high = self.b.op(Op::Floor, &[scaled]);
        let whole = self.op(Op::Mul, high, base);
        let magnitude = [self.op(Op::Sub, size, whole), high].map(|half| self.word(half));
        let (is_negative, negative) = (self.op(Op::Lt, x, zero), self.negative(magnitude));
        self.select(is_negative, negative, magnitude)
    }

    /// Converts a long integer to any other type, and rounds it only once.
    pub fn narrowed(&mut self, x: Pair, to: Scalar) -> Value {
        if !to.is_float() {
            let word = if to == Scalar::Bool { self.op(Op::Or, x[0], x[1]) } else { x[0] };
            return convert(self.b, word, to);
        }
        let (x, sign) = self.magnitude(x);
        let size = if to == Scalar::F64 {
            let ([low, high], base) = (x.map(|it| convert(self.b, it, to)), self.float(to, BASE));
            let high = self.op(Op::Mul, high, base);
            self.op(Op::Add, high, low)
        } else {
            // The leading 32 bits round as all do, if their last tells whether any later one is set.
            let highest = self.b.op(Op::FindMsb, &[x[1]]);
            let exponent = apply(self.b, Op::Add, highest, 1);
            let count = self.word(exponent);
            let leading = self.shift(Op::Shr, x, count, false);
            let kept = self.shift(Op::Shl, leading, count, false);
            let has_more = self.op(Op::Ne, kept[0], x[0]);
            let sticky = self.word(has_more);
            let digits = self.op(Op::Or, leading[0], sticky);
            let digits = convert(self.b, digits, Scalar::F32);
            self.op(Op::Ldexp, digits, exponent)
        };
        let signed = sign.map_or(size, |sign| {
            let choice = [convert(self.b, sign, Scalar::Bool), self.b.op(Op::Neg, &[size]), size];
            self.b.op(Op::Select, &choice)
        });
        convert(self.b, signed, to)
    }
}
