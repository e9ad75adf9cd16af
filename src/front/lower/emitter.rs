//! A builder that folds constants, with the short sequences that both languages need.

use std::ops::{Deref, DerefMut};

use kerneline_ir::{
    Builder, Constant, DeviceOp, InstKind, Kernel, Op, Precision, Scalar, Type, Value, Values,
};

/// Folds as it goes: GLSL wants a constant for a texel offset, and WGSL's guards vanish for one.
pub(in crate::front) struct Emitter<'k> {
    pub builder: Builder<'k>,
    /// Whether float arithmetic is `precise`.
    pub precise: bool,
    /// Whether it may have less than full precision.
    pub is_relaxed: bool,
}

impl<'k> Deref for Emitter<'k> {
    type Target = Builder<'k>;

    fn deref(&self) -> &Builder<'k> {
        &self.builder
    }
}

impl DerefMut for Emitter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

impl<'k> Emitter<'k> {
    pub fn new(kernel: &'k mut Kernel) -> Self {
        Self { builder: Builder::new(kernel), precise: false, is_relaxed: false }
    }

    /// Fails if an instruction so far has had operands that don't fit.
    pub fn check(&self) -> super::Result {
        self.mistake().cloned().map_or(Ok(()), Err)
    }

    pub fn device(&mut self, op: DeviceOp, args: &[Value], ty: Type) -> Value {
        self.value(InstKind::Device(op), args, ty, Precision::High)
    }

    /// An integer of any width as one of 32 bits.
    pub fn as_index(&mut self, index: Value) -> Value {
        match self.ty(index).scalar {
            Scalar::Sint(_) => self.convert(index, Scalar::I32),
            Scalar::Uint(_) => self.convert(index, Scalar::U32),
            _ => index,
        }
    }

    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let known: Option<Vec<_>> = args.iter().map(|&arg| self.kernel.as_constant(arg)).collect();
        if let Some(result) = known.and_then(|known| op.fold(&known)) {
            return self.constant(result);
        }
        let result = self.builder.op(op, args);
        // These give their operands' bits, and so can't be narrower than those.
        let moves = matches!(op, Op::Extract | Op::Insert | Op::Select)
            || matches!(op, Op::Construct(_) | Op::Splat(_) | Op::Bitcast(_) | Op::Reinterpret(_));
        let is_single = |&value: &Value| self.ty(value).scalar == Scalar::F32;
        if self.is_relaxed && !moves && is_single(&result) && args.iter().all(is_single) {
            self.kernel[result].precision = Precision::Medium;
        }
        if self.precise
            && !moves
            && self.ty(result).scalar.is_float()
            && let Some(inst) = self.kernel.definition(result)
        {
            self.kernel[inst].kind = InstKind::Op { op, precise: true };
        }
        result
    }

    /// An operation whose scalar operands stand for every lane of the widest one.
    pub fn broadcast(&mut self, op: Op, args: &[Value]) -> Value {
        let widest = args.iter().map(|&arg| self.ty(arg)).max_by_key(|ty| ty.lanes());
        let args: Values =
            args.iter().map(|&arg| self.widen(arg, widest.unwrap_or(Type::I32))).collect();
        self.op(op, &args)
    }

    /// A scalar in as many lanes as `like` has. Other values stay as they are.
    pub fn widen(&mut self, value: Value, like: Type) -> Value {
        let ty = self.ty(value);
        if ty.is_scalar() && !like.is_scalar() {
            self.op(Op::Splat(like.with_scalar(ty.scalar)), &[value])
        } else {
            value
        }
    }

    /// An operation on a value and a number of the same type.
    pub fn with(&mut self, op: Op, value: Value, number: i64) -> Value {
        let number = self.like(value, number);
        self.op(op, &[value, number])
    }

    /// A number in every lane of a value's type.
    pub fn like(&mut self, value: Value, number: i64) -> Value {
        let ty = self.ty(value);
        self.constant(Constant::splat(ty, number))
    }

    pub fn convert(&mut self, value: Value, to: Scalar) -> Value {
        if self.ty(value).scalar == to { value } else { self.op(Op::Convert(to), &[value]) }
    }

    /// The same bits as another type of the same size.
    pub fn reinterpret(&mut self, value: Value, to: Type) -> Value {
        let from = self.ty(value);
        match (from.scalar, to.scalar) {
            _ if from == to => value,
            (Scalar::F64, word) if word.is_word() => {
                let halves = self.lanes(value).into_iter().flat_map(|lane| {
                    let pair = self.op(Op::UnpackDouble2x32, &[lane]);
                    self.lanes(pair)
                });
                let halves: Values = halves.collect();
                let words = self.vector(&halves);
                self.op(Op::Bitcast(to.scalar), &[words])
            }
            (word, Scalar::F64) if word.is_word() => {
                let words = self.op(Op::Bitcast(Scalar::U32), &[value]);
                let words = self.lanes(words);
                let doubles = words.chunks(2).map(|pair| {
                    let pair = self.vector(pair);
                    self.op(Op::PackDouble2x32, &[pair])
                });
                let doubles: Values = doubles.collect();
                self.vector(&doubles)
            }
            (a, b) if a.bits() != b.bits() || a.is_opaque() || b.is_opaque() => {
                self.op(Op::Reinterpret(to), &[value])
            }
            (a, b) if a.is_int() && b.is_int() => self.convert(value, b),
            _ => self.op(Op::Bitcast(to.scalar), &[value]),
        }
    }

    /// A vector's lane or a matrix's column.
    pub fn extract(&mut self, value: Value, index: u32) -> Value {
        if let Some((Op::Construct(_), parts)) = self.kernel.as_op(value)
            && let Some(&part) = parts.get(index as usize)
        {
            return part;
        }
        let index = self.constant(index as i32);
        self.op(Op::Extract, &[value, index])
    }

    /// The lanes of a vector, the columns of a matrix, or a scalar itself.
    pub fn lanes(&mut self, value: Value) -> Values {
        match self.ty(value).parts() {
            Some((_, count)) => (0..count).map(|lane| self.extract(value, lane.into())).collect(),
            None => [value].into_iter().collect(),
        }
    }

    /// The vector of some scalars, or the only one of them.
    pub fn vector(&mut self, lanes: &[Value]) -> Value {
        if let &[only] = lanes {
            return only;
        }
        let scalar = lanes.first().map_or(Scalar::I32, |&lane| self.ty(lane).scalar);
        self.op(Op::Construct(Type::vector(scalar, lanes.len().min(5) as u8)), lanes)
    }

    /// The lanes of several scalars and vectors, in one vector.
    pub fn join(&mut self, parts: &[Value]) -> Value {
        let lanes: Values = parts.iter().flat_map(|&part| self.lanes(part)).collect();
        self.vector(&lanes)
    }

    /// The first lanes of a vector.
    pub fn truncate(&mut self, value: Value, count: u8) -> Value {
        if self.ty(value).rows <= count {
            return value;
        }
        let lanes: Values = (0..count).map(|lane| self.extract(value, lane.into())).collect();
        self.vector(&lanes)
    }

    /// Combines the lanes of a vector from the first to the last.
    pub fn reduce(&mut self, op: Op, value: Value) -> Value {
        let lanes = self.lanes(value);
        lanes[1..].iter().fold(lanes[0], |sum, &lane| self.op(op, &[sum, lane]))
    }

    /// Whether every lane is true, also of a scalar.
    #[cfg(feature = "naga")]
    pub fn all(&mut self, value: Value) -> Value {
        if self.ty(value).is_scalar() { value } else { self.op(Op::All, &[value]) }
    }

    /// `min(max(value, low), high)`, which unlike `clamp` is defined if `low > high`.
    pub fn clamp(&mut self, value: Value, low: Value, high: Value) -> Value {
        if self.is_ordered(low, high, Op::Le) {
            return self.op(Op::Clamp, &[value, low, high]);
        }
        let raised = self.op(Op::Max, &[value, low]);
        self.op(Op::Min, &[raised, high])
    }

    /// Whether both are constants, and a comparison holds in every lane.
    pub fn is_ordered(&self, a: Value, b: Value, comparison: Op) -> bool {
        let known = self.kernel.as_constant(a).zip(self.kernel.as_constant(b));
        known.and_then(|(a, b)| comparison.fold(&[a, b])).is_some_and(|it| !it.bits().contains(&0))
    }
}
