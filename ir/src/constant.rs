//! Known values: literals in the IR, and what the interpreter computes with.

use smallvec::SmallVec;

use crate::{Scalar, Type};

/// A value of a [`Type`], as the bits of its lanes in column-major order.
///
/// Equality compares bits, so `0.0` differs from `-0.0` and a NaN equals itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Constant {
    ty: Type,
    lanes: SmallVec<[u64; 2]>,
}

impl Constant {
    /// Takes a lane's worth of bits from each item, and fills up with zeros.
    pub fn from_bits(ty: Type, bits: impl IntoIterator<Item = u64>) -> Self {
        let fit = |bits: u64| match ty.scalar {
            Scalar::Bool => u64::from(bits != 0),
            Scalar::F64 => bits,
            _ => bits & 0xffff_ffff,
        };
        let lanes =
            bits.into_iter().chain(std::iter::repeat(0)).take(ty.lanes()).map(fit).collect();
        Self { ty, lanes }
    }

    /// Converts each number to the type's scalar. Integers wrap.
    pub fn from_ints(ty: Type, numbers: impl IntoIterator<Item = i64>) -> Self {
        if ty.scalar.is_float() {
            return Self::from_floats(ty, numbers.into_iter().map(|n| n as f64));
        }
        Self::from_bits(ty, numbers.into_iter().map(|n| n as u64))
    }

    /// Converts each number to the type's scalar. Floats round to nearest; integers truncate and saturate.
    pub fn from_floats(ty: Type, numbers: impl IntoIterator<Item = f64>) -> Self {
        // Hosts disagree on the sign and payload of a computed NaN.
        let bits = |x: f64| match ty.scalar {
            Scalar::Bool => u64::from(x != 0.0),
            Scalar::I32 => x as i32 as u64,
            Scalar::U32 => u64::from(x as u32),
            Scalar::F32 if x.is_nan() => 0x7fc0_0000,
            Scalar::F32 => u64::from((x as f32).to_bits()),
            Scalar::F64 if x.is_nan() => 0x7ff8 << 48,
            Scalar::F64 => x.to_bits(),
        };
        Self::from_bits(ty, numbers.into_iter().map(bits))
    }

    /// `number` in every lane.
    pub fn splat(ty: Type, number: i64) -> Self {
        Self::from_ints(ty, std::iter::repeat(number))
    }

    /// Zero, or false, in every lane.
    pub fn zero(ty: Type) -> Self {
        Self::from_bits(ty, [])
    }

    /// The type.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The bits of each lane, zero-extended.
    pub fn bits(&self) -> &[u64] {
        &self.lanes
    }

    /// A lane as an integer: signed for `i32`, 0 or 1 for `bool`, and the bits for other types.
    pub fn int(&self, lane: usize) -> i64 {
        let bits = self.lanes[lane];
        if self.ty.scalar == Scalar::I32 { i64::from(bits as i32) } else { bits as i64 }
    }

    /// A lane's numeric value, which an `f64` holds exactly for every scalar type.
    pub fn float(&self, lane: usize) -> f64 {
        match self.ty.scalar {
            Scalar::F32 => f64::from(f32::from_bits(self.lanes[lane] as u32)),
            Scalar::F64 => f64::from_bits(self.lanes[lane]),
            _ => self.int(lane) as f64,
        }
    }

    /// Every lane's numeric value.
    pub fn floats(&self) -> impl Iterator<Item = f64> + Clone + '_ {
        (0..self.lanes.len()).map(|lane| self.float(lane))
    }

    /// The number, if this is one `i32` or `u32`.
    pub fn as_int(&self) -> Option<i64> {
        self.ty.is_index().then(|| self.int(0))
    }

    /// The truth value, if this is one `bool`.
    pub fn as_bool(&self) -> Option<bool> {
        (self.ty == Type::BOOL).then(|| self.lanes[0] != 0)
    }

    /// A vector's lane or a matrix's column, if there is one at `index`.
    pub fn part(&self, index: usize) -> Option<Self> {
        let (ty, _) = self.ty.parts()?;
        Some(Self::from_bits(ty, self.lanes.chunks(ty.lanes()).nth(index)?.iter().copied()))
    }
}

impl From<bool> for Constant {
    fn from(truth: bool) -> Self {
        Self::from_bits(Type::BOOL, [truth.into()])
    }
}

impl From<i32> for Constant {
    fn from(number: i32) -> Self {
        Self::splat(Type::I32, number.into())
    }
}

impl From<u32> for Constant {
    fn from(number: u32) -> Self {
        Self::splat(Type::U32, number.into())
    }
}

impl From<f32> for Constant {
    fn from(number: f32) -> Self {
        Self::from_bits(Type::F32, [number.to_bits().into()])
    }
}

impl From<f64> for Constant {
    fn from(number: f64) -> Self {
        Self::from_bits(Type::F64, [number.to_bits()])
    }
}
