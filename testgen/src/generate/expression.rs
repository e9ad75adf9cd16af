//! Scalar expressions, none of which has a result that GLSL leaves open.

use kerneline_ir::{Constant, InstKind, Op, Precision, Scalar, Space, Value};

use super::Generator;
use super::arrays::Array;
use crate::Flavor;

const INTS: [i32; 16] =
    [0, 1, 2, 3, -1, 4, 5, 7, -3, 8, 255, 1 << 16, 1 << 30, 0x5555_5555, i32::MAX, i32::MIN];

/// The first four are integers. The last two overflow `mediump`.
const FLOATS: [f32; 10] = [0.0, 1.0, 2.0, -1.0, 0.5, -0.0, 0.1, 3.0, 4097.0, 1e6];

impl Generator<'_, '_> {
    pub(super) fn int(&mut self, depth: usize) -> Value {
        self.expression(Scalar::I32, depth)
    }

    pub(super) fn any_expression(&mut self, depth: usize) -> Value {
        let scalar = self.arrays[self.choices.below(self.arrays.len())].scalar;
        self.expression(scalar, depth)
    }

    pub(super) fn expression(&mut self, scalar: Scalar, depth: usize) -> Value {
        let depth = depth.min(self.style.depth);
        let inner = usize::from(depth > 0);
        let value = self.unit(|this| {
            this.choices.weighted::<fn(&mut Self, Scalar, usize) -> Value>(&[
                (3, Self::literal),
                (4, Self::known),
                (9 * inner, Self::loaded),
                (11 * inner, if scalar.is_float() { Self::float_op } else { Self::int_op }),
                (inner, Self::selection),
                (inner, Self::narrow),
                (inner, Self::rarity),
                (8 * inner * usize::from(this.flavor == Flavor::Sized), Self::resized),
            ])(this, scalar, depth.saturating_sub(1))
        });
        if depth > 0 && self.choices.percent(15) {
            self.scope.values.push(value);
        }
        self.cast(value, scalar)
    }

    pub(super) fn cast(&mut self, value: Value, to: Scalar) -> Value {
        let value = match (self.b.ty(value).scalar.is_float(), to.is_float()) {
            (true, false) => {
                let [low, high] = [0_f32, 1000.0].map(|bound| self.b.constant(bound));
                let is_nan = self.b.op(Op::IsNan, &[value]);
                let value = self.b.op(Op::Select, &[is_nan, low, value]);
                self.b.op(Op::Clamp, &[value, low, high])
            }
            (false, true) if self.flavor.is_portable() => self.with(Op::And, value, 15),
            _ => value,
        };
        self.convert(value, to)
    }

    fn literal(&mut self, scalar: Scalar, _: usize) -> Value {
        let floats = if self.flavor.is_portable() { &FLOATS[..4] } else { &FLOATS };
        let constant = match scalar {
            Scalar::F32 => self.choices.pick(floats).into(),
            _ => Constant::splat(scalar.into(), self.choices.pick(&INTS).into()),
        };
        self.b.constant(constant)
    }

    fn known(&mut self, _: Scalar, _: usize) -> Value {
        if self.choices.percent(45) && !self.variables.is_empty() {
            let variable = self.choices.pick(&self.variables);
            return self.b.load(&variable);
        }
        self.choices.recent(self.scope.values.clone()).expect("the cell is in scope")
    }

    pub(super) fn loaded(&mut self, scalar: Scalar, depth: usize) -> Value {
        let alike = match self.choices.percent(80) {
            true => self.element(depth, |array| array.is_readable() && array.scalar == scalar),
            false => None,
        };
        let element = alike.or_else(|| self.element(depth, Array::is_readable));
        self.load(&element.expect("the first array is an output"))
    }

    /// A truth value as a number, the length of a buffer, or an operation on bits.
    fn rarity(&mut self, _: Scalar, depth: usize) -> Value {
        use Op::{
            BitCount, BitReverse, Convert, ExtractBits, FindLsb, FindMsb, MulHigh, Neg, Sign,
        };
        let place = self.arrays[self.choices.below(self.arrays.len())].place.clone();
        let op = match self.choices.below(12) {
            0..4 => {
                let (condition, to) =
                    (self.condition(depth), self.choices.pick(&[Scalar::I32, Scalar::U32]));
                let number = self.b.op(Convert(to), &[condition]);
                return if self.choices.percent(30) { self.b.op(Neg, &[number]) } else { number };
            }
            4 | 5 if matches!(self.b.kernel[place.memory].space, Space::Buffer(_)) => {
                return self.b.size(&place);
            }
            _ => self.choices.pick(&[
                BitCount,
                BitReverse,
                FindLsb,
                FindMsb,
                Sign,
                MulHigh,
                ExtractBits,
            ]),
        };
        let scalar = if self.choices.percent(40) && op != Sign { Scalar::U32 } else { Scalar::I32 };
        let mut operands = vec![self.expression(scalar, depth)];
        match op {
            MulHigh => operands.push(self.expression(scalar, depth)),
            ExtractBits => operands.extend(
                self.choices.pick(&[[0, 3], [4, 8], [28, 4], [1, 31]]).map(|n| self.number(n)),
            ),
            _ => {}
        }
        self.b.op(op, &operands)
    }

    fn selection(&mut self, scalar: Scalar, depth: usize) -> Value {
        let condition = self.condition(depth);
        let [a, b] = [(); 2].map(|()| self.expression(scalar, depth));
        self.b.op(Op::Select, &[condition, a, b])
    }

    /// A number that `mediump` holds exactly, even when multiplied by another such.
    pub(super) fn small(&mut self, scalar: Scalar, depth: usize) -> Value {
        let wide = self.int(depth);
        let small = self.with(Op::And, wide, 15);
        self.convert(small, scalar)
    }

    /// An operation at `mediump` that loses nothing, unless its precision spreads to its users.
    fn narrow(&mut self, scalar: Scalar, depth: usize) -> Value {
        let op = self.choices.pick(&[Op::Add, Op::Mul, Op::Max]);
        let operands = [(); 2].map(|()| self.small(scalar, depth));
        self.b.op_at(Precision::Medium, op, &operands)
    }

    fn int_op(&mut self, scalar: Scalar, depth: usize) -> Value {
        use Op::{Abs, Add, And, Div, Max, Min, Mod, Mul, Neg, Not, Or, Rem, Shl, Shr, Sub, Xor};
        let op = self.choices.pick(&[
            Add, Sub, Mul, Add, Add, Sub, Mul, And, Or, Xor, Min, Max, Shl, Shr, Shr, Div, Div,
            Rem, Mod, Neg, Not, Abs,
        ]);
        let scalar = match self.choices.percent(15) {
            _ if op == Abs => Scalar::I32,
            true if scalar == Scalar::I32 => Scalar::U32,
            _ => scalar,
        };
        let a = self.expression(scalar, depth);
        match op {
            Neg | Not | Abs => self.b.op(op, &[a]),
            Shl | Shr if self.choices.percent(75) => {
                let count = self.choices.pick(&[1, 2, 0, 4, 16, 30, 31]);
                self.with(op, a, count)
            }
            Shl | Shr => {
                let count = self.int(depth);
                let count = self.with(And, count, 31);
                self.binary(op, a, count)
            }
            Div | Rem | Mod => self.division(op, a, depth),
            _ => {
                let b = self.expression(scalar, depth);
                self.binary(op, a, b)
            }
        }
    }

    fn division(&mut self, op: Op, mut dividend: Value, depth: usize) -> Value {
        let scalar = self.b.ty(dividend).scalar;
        let divisors = [2, 3, 4, 1, 7, 8, 1 << 16, i32::MAX, -2, -3, i32::MIN];
        let mut divisors = &divisors[..];
        if op == Op::Mod && scalar == Scalar::I32 {
            (dividend, divisors) = (self.with(Op::And, dividend, i32::MAX), &divisors[..8]);
        }
        let divisor = match self.choices.below(4) {
            2 => self.length(self.sweep()),
            3 => {
                let small = self.small(Scalar::I32, depth);
                self.plus(small, 1)
            }
            _ => {
                let divisor = self.choices.pick(divisors);
                self.number(divisor)
            }
        };
        let divisor = self.convert(divisor, scalar);
        self.binary(op, dividend, divisor)
    }

    /// Sums of small integers are the same in whatever order a driver adds them.
    fn float_op(&mut self, scalar: Scalar, depth: usize) -> Value {
        use Op::{Abs, Add, Div, Floor, Max, Min, Mul, Neg, Sub};
        let ops = [Add, Sub, Add, Min, Max, Neg, Abs, Floor, Add, Mul, Mul, Mul, Div];
        let op = self.choices.pick(if self.flavor.is_portable() { &ops[..9] } else { &ops });
        let a = self.expression(scalar, depth);
        let operands = match op {
            Neg | Abs | Floor => vec![a],
            Div => vec![a, self.b.constant(self.choices.pick(&[2_f32, 3.0, 0.25, 1.0]))],
            _ => vec![a, self.expression(scalar, depth)],
        };
        let precise = self.choices.percent(5) && self.flavor == Flavor::Any;
        self.b.value(InstKind::Op { op, precise }, &operands, scalar.into(), Precision::High)
    }

    pub(super) fn condition(&mut self, depth: usize) -> Value {
        use Op::{And, Eq, Ge, Gt, Le, Lt, Ne, Not, Or, Xor};
        let depth = depth.min(self.style.depth);
        self.unit(|this| match this.choices.below(10) {
            7 | 8 if depth > 0 => {
                let op = this.choices.pick(&[And, Or, Xor]);
                let operands = [(); 2].map(|()| this.condition(depth - 1));
                this.b.op(op, &operands)
            }
            9 if depth > 0 => {
                let inner = this.condition(depth - 1);
                this.b.op(Not, &[inner])
            }
            6 if depth > 0 && this.choices.percent(40) => {
                let mut operands = [(); 3].map(|()| this.condition(depth - 1));
                operands[1 + this.choices.below(2)] = this.b.constant(this.choices.percent(50));
                this.b.op(Op::Select, &operands)
            }
            // Most comparisons of arbitrary numbers always go one way, and this one doesn't.
            0..3 => {
                let number = this.int(depth);
                let bit = this.with(And, number, 1);
                let op = this.choices.pick(&[Eq, Ne]);
                this.with(op, bit, 0)
            }
            _ => {
                let (op, a) =
                    (this.choices.pick(&[Lt, Le, Gt, Ge, Eq, Ne]), this.any_expression(depth));
                let b = this.expression(this.b.ty(a).scalar, depth.min(1));
                // What a comparison proves matters only if its operands are used again.
                this.scope.values.extend(
                    [b, a].into_iter().filter(|&side| this.b.kernel.as_constant(side).is_none()),
                );
                this.binary(op, a, b)
            }
        })
    }
}
