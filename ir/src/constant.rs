//! Known values: literals in the IR, and what the interpreter computes with.

use half::f16;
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
        let fit = |bits: u64| ty.scalar.fit(bits);
        let lanes =
            bits.into_iter().chain(std::iter::repeat(0)).take(ty.lanes()).map(fit).collect();
        Self { ty, lanes }
    }

    /// Converts each number to the type's scalar. Integers wrap.
    pub fn from_ints(ty: Type, numbers: impl IntoIterator<Item = i64>) -> Self {
        if ty.scalar.is_float() {
            return Self::from_bits(
                ty,
                numbers.into_iter().map(|n| ty.scalar.encode_int(n.into())),
            );
        }
        Self::from_bits(ty, numbers.into_iter().map(|n| n as u64))
    }

    /// Converts each number to the type's scalar. Floats round to nearest; integers truncate and saturate.
    pub fn from_floats(ty: Type, numbers: impl IntoIterator<Item = f64>) -> Self {
        Self::from_bits(ty, numbers.into_iter().map(|x| ty.scalar.encode(x)))
    }

    /// A scalar, if its type holds the number. Only floats may round, and not to infinity.
    pub fn fitting(scalar: Scalar, number: f64) -> Option<Self> {
        let converted = Self::from_floats(scalar.into(), [number]);
        let holds = match scalar.is_float() {
            true => converted.float(0).is_finite() == number.is_finite(),
            false => converted.float(0) == number,
        };
        holds.then_some(converted)
    }

    /// The first lane as another scalar, by the rule of [`fitting`](Self::fitting), and exact for all integers.
    pub fn fitted(&self, scalar: Scalar) -> Option<Self> {
        if !(self.ty.scalar.is_int() && scalar.is_int()) {
            return Self::fitting(scalar, self.float(0));
        }
        let converted = Self::from_bits(scalar.into(), [self.wide(0) as u64]);
        (converted.wide(0) == self.wide(0)).then_some(converted)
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
    #[inline]
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The bits of each lane, zero-extended.
    pub fn bits(&self) -> &[u64] {
        &self.lanes
    }

    /// A lane as an integer: signed for a signed type, 0 or 1 for `bool`, and the bits for other types.
    #[inline]
    pub fn int(&self, lane: usize) -> i64 {
        self.ty.scalar.int(self.lanes[lane])
    }

    /// As [`int`](Self::int), in a type that holds every `u64` too.
    pub fn wide(&self, lane: usize) -> i128 {
        self.ty.scalar.wide(self.lanes[lane])
    }

    /// A lane's numeric value, which is exact for all but integers of 64 bits.
    pub fn float(&self, lane: usize) -> f64 {
        self.ty.scalar.float(self.lanes[lane])
    }

    /// Every lane's numeric value.
    pub fn floats(&self) -> impl Iterator<Item = f64> + Clone + '_ {
        (0..self.lanes.len()).map(|lane| self.float(lane))
    }

    /// The number, if this is one `i32` or `u32`.
    #[inline]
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

/// Conversions between numbers and the bits of one lane.
impl Scalar {
    pub(crate) fn fit(self, bits: u64) -> u64 {
        match self {
            Self::Bool => (bits != 0) as u64,
            _ => bits & u64::MAX >> (64 - self.bits()),
        }
    }

    pub(crate) fn encode(self, x: f64) -> u64 {
        // Hosts disagree on the sign and payload of a computed NaN.
        match self {
            Self::Bool => (x != 0.0) as u64,
            Self::Sint(_) => {
                let most = i64::MAX >> (64 - self.bits());
                self.fit((x as i64).clamp(!most, most) as u64)
            }
            Self::Uint(_) | Self::Pointer(_) | Self::Matrix(_) => {
                (x as u64).min(self.fit(u64::MAX))
            }
            Self::F16 if x.is_nan() => 0x7e00,
            Self::F16 => f16::from_f32_const(round_to_odd(x)).to_bits().into(),
            Self::F32 if x.is_nan() => 0x7fc0_0000,
            Self::F32 => (x as f32).to_bits() as u64,
            Self::F64 if x.is_nan() => 0x7ff8 << 48,
            Self::F64 => x.to_bits(),
        }
    }

    /// An integer wraps, and a float rounds once.
    pub(crate) fn encode_int(self, number: i128) -> u64 {
        match self {
            Self::F32 => (number as f32).to_bits().into(),
            Self::Float(_) => self.encode(number as f64),
            _ => self.fit(number as u64),
        }
    }

    pub(crate) fn int(self, bits: u64) -> i64 {
        let unused = if let Self::Sint(width) = self { 64 - width as u32 } else { 0 };
        (bits << unused) as i64 >> unused
    }

    pub(crate) fn wide(self, bits: u64) -> i128 {
        if matches!(self, Self::U64) { bits.into() } else { self.int(bits).into() }
    }

    pub(crate) fn float(self, bits: u64) -> f64 {
        match self {
            Self::F32 => f32::from_bits(bits as u32) as f64,
            Self::F64 => f64::from_bits(bits),
            Self::F16 => f16::from_bits(bits as u16).to_f64_const(),
            Self::U64 => bits as f64,
            _ => self.int(bits) as f64,
        }
    }
}

/// Of the two singles around `x`, the one whose last bit is set. A half rounds from it as from `x`.
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || nearest.to_bits() & 1 == 1 {
        nearest
    } else if f64::from(nearest) < x {
        nearest.next_up()
    } else {
        nearest.next_down()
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
