//! Numbers of other widths than 32 bits. They are converted at once, so the rest sees only words.

use kerneline_ir::{Constant, Op, Place, Scalar, Type, Value};

use super::Generator;
use crate::Flavor;

const INTEGERS: [Scalar; 6] =
    [Scalar::U8, Scalar::I8, Scalar::I16, Scalar::U16, Scalar::I64, Scalar::U64];
const EDGES: [i64; 8] = [1, -1, 127, 128, 0x7fff, 1 << 32, -(1 << 40) - 3, i64::MAX];

impl Generator<'_, '_> {
    /// What a buffer holds numbers of this kind as.
    pub(super) fn stored_as(&mut self, scalar: Scalar) -> Scalar {
        match self.flavor == Flavor::Sized && self.choices.percent(65) {
            true if scalar.is_float() => Scalar::F16,
            true => self.choices.pick(&INTEGERS),
            false => scalar,
        }
    }

    /// Loads a value, with lanes of 32 bits.
    pub(super) fn load_words(&mut self, place: &Place, scalar: Scalar) -> Value {
        let value = self.b.load(place);
        if self.b.ty(value).scalar.is_word() { value } else { self.convert(value, scalar) }
    }

    /// Floats are small whole numbers, and stay among those that a half holds.
    pub(super) fn narrowed(&mut self, mut value: Value, to: Scalar) -> Value {
        if to == Scalar::F16 {
            let [low, high] = [-2000, 2000]
                .map(|bound| self.b.constant(Constant::splat(self.b.ty(value), bound)));
            value = self.b.op(Op::Clamp, &[value, low, high]);
            // A driver needn't keep the sign of a zero, which a comparison of whole words would see.
            let zero = self.b.constant(Constant::zero(self.b.ty(value)));
            let is_zero = self.b.op(Op::Eq, &[value, zero]);
            value = self.b.op(Op::Select, &[is_zero, high, value]);
        }
        self.convert(value, to)
    }

    /// A few operations in another width.
    pub(super) fn resized(&mut self, scalar: Scalar, depth: usize) -> Value {
        if scalar.is_float() {
            let op = self.choices.pick(&[Op::Add, Op::Sub, Op::Mul, Op::Min]);
            let operands = [(); 2].map(|()| self.small(Scalar::F16, depth));
            let result = self.b.op(op, &operands);
            return self.convert(result, scalar);
        }
        let own = self.choices.pick(&INTEGERS);
        let mut value = self.sized_operand(own, depth);
        for _ in 0..self.choices.between(1, 3) {
            value = self.sized_op(value, depth);
        }
        if own.bits() < 64 || self.choices.percent(40) {
            return self.convert(value, scalar);
        }
        let words = self.b.op(Op::Reinterpret(Type::vector(Scalar::U32, 2)), &[value]);
        let higher = self.number(1);
        self.binary(Op::Extract, words, higher)
    }

    /// A small `i32` that is not negative, after steps that keep it only in their own width.
    pub(super) fn through_other_width(&mut self, index: Value) -> Value {
        use Op::{Add, Div, Max, Min, Mul, Shl, Shr, Sub};
        const DETOURS: &[(Scalar, &[(Op, i64)])] = &[
            (Scalar::I64, &[]),
            (Scalar::I64, &[(Min, 1 << 32)]),
            (Scalar::I64, &[(Shl, 33), (Shr, 33)]),
            (Scalar::I64, &[(Sub, 1 << 31), (Max, -(1 << 40)), (Add, 1 << 31)]),
            (Scalar::U64, &[(Mul, (1 << 32) + 1), (Div, (1 << 32) + 1)]),
            (Scalar::U16, &[(Add, 40_000), (Add, 25_536)]),
            (Scalar::I16, &[(Mul, 3), (Mul, -21_845)]),
        ];
        let (scalar, steps) = self.choices.pick(DETOURS);
        let start = self.convert(index, scalar);
        let end = steps.iter().fold(start, |value, &(op, number)| {
            let number = self.b.constant(Constant::splat(scalar.into(), number));
            self.binary(op, value, number)
        });
        self.convert(end, Scalar::I32)
    }

    fn sized_operand(&mut self, own: Scalar, depth: usize) -> Value {
        if self.choices.percent(25) {
            return self.b.constant(Constant::splat(own.into(), self.choices.pick(&EDGES)));
        }
        let scalar = self.choices.pick(&[Scalar::I32, Scalar::U32]);
        let word = self.expression(scalar, depth);
        self.convert(word, own)
    }

    fn sized_op(&mut self, value: Value, depth: usize) -> Value {
        use Op::{Add, And, Div, Ge, Lt, Max, Min, Mul, Neg, Not, Or, Rem, Shl, Shr, Sub, Xor};
        let own = self.b.ty(value).scalar;
        let ops =
            [Add, Mul, Sub, Mul, Min, Max, And, Or, Xor, Shl, Shr, Div, Rem, Neg, Not, Lt, Ge];
        match self.choices.pick(&ops) {
            op @ (Neg | Not) => self.b.op(op, &[value]),
            op @ (Shl | Shr) => {
                let count = self.int(depth.min(1));
                let count = self.with(And, count, own.bits() as i32 - 1);
                self.binary(op, value, count)
            }
            op @ (Div | Rem) => {
                let divisor = self.sized_operand(own, depth.min(1));
                let divisor = self.with(Max, divisor, 1);
                self.binary(op, value, divisor)
            }
            op @ (Lt | Ge) => {
                let other = self.sized_operand(own, depth.min(1));
                let choice = [self.binary(op, value, other), self.with(Add, value, 1), other];
                self.b.op(Op::Select, &choice)
            }
            op => {
                let other = self.sized_operand(own, depth.min(1));
                self.binary(op, value, other)
            }
        }
    }
}
