//! Lowers an access of any type to accesses to a flat array of *words*.
//!
//! ```text
//! x: vec2<f32> = block.points[i]    =>    x = vec2(float_bits(words[2 * i + 4]), float_bits(words[2 * i + 5]))
//! ```
//!
//! That serves blocks whose layout a target can't state, and several views or arrays in one block. A
//! word is one scalar of the array, of any type. The array may also hold them in vectors, as it must in
//! a uniform block, where std140 would pad single ones.

use crate::{Builder, Constant, Op, Place, Scalar, Type, Value, Values};

/// A position in an array of words. Its constant part is added last, so that neighbours share the rest.
#[derive(Clone, Copy, Debug)]
pub struct WordOffset {
    /// The type in which it is computed.
    scalar: Scalar,
    variable: Option<Value>,
    constant: u32,
}

impl WordOffset {
    /// The first word. Positions after it are computed as `scalar`s.
    pub const fn zero(scalar: Scalar) -> Self {
        Self { scalar, variable: None, constant: 0 }
    }

    /// So many words further on.
    pub const fn plus(self, words: u32) -> Self {
        Self { constant: self.constant.wrapping_add(words), ..self }
    }

    /// `index * stride` words further on.
    pub fn step(self, b: &mut Builder, index: Value, stride: u32) -> Self {
        if let Some(index) = b.kernel.as_int(index) {
            return self.plus(stride.wrapping_mul(index as u32));
        }
        let index = reinterpret(b, index, self.scalar);
        let term = if stride == 1 { index } else { self.apply(b, Op::Mul, index, stride) };
        let sum = self.variable.map_or(term, |earlier| b.op(Op::Add, &[earlier, term]));
        Self { variable: Some(sum), ..self }
    }

    /// The word here.
    pub fn place(self, b: &mut Builder, array: &Place) -> Place {
        let offset = self.value(b);
        match u32::from(element(b, array).rows) {
            1 => array.at(offset),
            lanes => array.at(self.apply(b, Op::Shr, offset, lanes.ilog2())).at(self.apply(
                b,
                Op::And,
                offset,
                lanes - 1,
            )),
        }
    }

    /// How many elements of `stride` words lie between here and the end of the array.
    pub fn remaining(self, b: &mut Builder, array: &Place, stride: u32) -> Value {
        let length = b.size(array);
        let bounds = [reinterpret(b, length, self.scalar), self.value(b)];
        let words = b.op(Op::Sub, &bounds);
        self.apply(b, Op::Div, words, stride)
    }

    /// Reads a value that starts here. `strides` has the words between its columns, and between its lanes.
    pub fn load(self, b: &mut Builder, array: &Place, ty: Type, strides: [u32; 2]) -> Value {
        if let Some((part, count)) = ty.parts() {
            let load = |at| self.part(ty, at, strides).load(b, array, part, strides);
            let parts: Values = (0..count.into()).map(load).collect();
            return b.op(Op::Construct(ty), &parts);
        }
        let word = element(b, array).scalar;
        let mut load = |extra| {
            let place = self.plus(extra).place(b, array);
            b.load(&place)
        };
        if ty.scalar.bytes() > word.bytes() {
            let halves = [load(0), load(1)];
            let pair = b.op(Op::Construct(Type::vector(word, 2)), &halves);
            return b.op(joining(ty.scalar), &[pair]);
        }
        let bits = load(0);
        reinterpret(b, bits, ty.scalar)
    }

    /// Writes a value that starts here, with `strides` as for [`load`](Self::load).
    pub fn store(self, b: &mut Builder, array: &Place, value: Value, strides: [u32; 2]) {
        let (ty, word) = (b.ty(value), element(b, array).scalar);
        if let Some((_, count)) = ty.parts() {
            for at in 0..u32::from(count) {
                let index = b.constant(at as i32);
                let part = b.op(Op::Extract, &[value, index]);
                self.part(ty, at, strides).store(b, array, part, strides);
            }
        } else if ty.scalar.bytes() > word.bytes() {
            let pair = b.op(splitting(ty.scalar), &[value]);
            self.store(b, array, pair, [0, 1]);
        } else {
            let (bits, place) = (reinterpret(b, value, word), self.place(b, array));
            b.store(&place, bits);
        }
    }

    fn part(self, whole: Type, at: u32, [column, lane]: [u32; 2]) -> Self {
        self.plus(at.wrapping_mul(if whole.is_matrix() { column } else { lane }))
    }

    fn value(self, b: &mut Builder) -> Value {
        match self.variable {
            Some(sum) if self.constant == 0 => sum,
            Some(sum) => self.apply(b, Op::Add, sum, self.constant),
            None => b.constant(Constant::splat(self.scalar.into(), self.constant.into())),
        }
    }

    /// An operation on an offset and a number. It is folded, so that a constant address stays one.
    fn apply(self, b: &mut Builder, op: Op, offset: Value, number: u32) -> Value {
        let number = Constant::splat(self.scalar.into(), number.into());
        if let Some(folded) =
            b.kernel.as_constant(offset).and_then(|known| op.fold(&[known, &number]))
        {
            return b.constant(folded);
        }
        let number = b.constant(number);
        b.op(op, &[offset, number])
    }
}

fn element(b: &mut Builder, array: &Place) -> Type {
    b.data_at(array).0.peel_arrays().0.as_value().unwrap_or(Type::U32)
}

/// What makes a number of 64 bits from its two words, the lower first.
pub fn joining(whole: Scalar) -> Op {
    if whole == Scalar::F64 { Op::PackDouble2x32 } else { Op::Reinterpret(whole.into()) }
}

/// What gives the two words of a number of 64 bits, the lower first.
pub fn splitting(whole: Scalar) -> Op {
    let pair = Type::vector(Scalar::U32, 2);
    if whole == Scalar::F64 { Op::UnpackDouble2x32 } else { Op::Reinterpret(pair) }
}

/// The same bits as another scalar type of the same size. A `bool` is stored as 0 or 1.
pub fn reinterpret(b: &mut Builder, value: Value, to: Scalar) -> Value {
    let from = b.ty(value).scalar;
    let op = if from.is_float() || to.is_float() { Op::Bitcast(to) } else { Op::Convert(to) };
    if from == to { value } else { b.op(op, &[value]) }
}
