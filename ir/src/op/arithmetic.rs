//! Evaluation of the scalar and bit operations that don't fit on a line of the table.

use half::f16;

use super::Folding;
use crate::{Constant, Scalar, Type};

pub(super) fn has_quotient(x: &[f64], scalar: Scalar) -> bool {
    let overflows = scalar.is_signed() && x == [-libm::exp2((scalar.bits() - 1).into()), -1.0];
    x[1] != 0.0 && !overflows
}

pub(super) fn quotient(x: &[i128]) -> i128 {
    x[0].checked_div(x[1]).unwrap_or(0)
}

pub(super) fn remainder(x: &[i128]) -> i128 {
    x[0] - x[1] * quotient(x)
}

pub(super) fn min(x: f64, y: f64) -> f64 {
    if y < x || x.is_nan() { y } else { x }
}

pub(super) fn max(x: f64, y: f64) -> f64 {
    if x < y || x.is_nan() { y } else { x }
}

pub(super) fn smoothstep(x: &[f64]) -> f64 {
    let t = min(max((x[2] - x[0]) / (x[1] - x[0]), 0.0), 1.0);
    t * t * (3.0 - 2.0 * t)
}

pub(super) fn fma(x: &[&Constant], ty: Type) -> Constant {
    let lanes = (0..ty.lanes()).map(|at| {
        match (ty.scalar, x[0].float(at), x[1].float(at), x[2].float(at)) {
            (Scalar::F32, a, b, c) => libm::fmaf(a as f32, b as f32, c as f32).into(),
            (_, a, b, c) => libm::fma(a, b, c),
        }
    });
    Constant::from_floats(ty, lanes)
}

pub(super) fn not(x: &[&Constant], ty: Type) -> Constant {
    let mask = if ty.scalar == Scalar::Bool { 1 } else { u64::MAX };
    Constant::from_bits(ty, x[0].bits().iter().map(|bits| bits ^ mask))
}

pub(super) fn is_shift(x: &[f64], shifted: Scalar) -> bool {
    (0.0..shifted.bits().into()).contains(&x[1])
}

pub(super) fn is_field(offset: f64, width: f64) -> bool {
    offset >= 0.0 && width >= 0.0 && offset + width <= 32.0
}

pub(super) fn extract_bits(x: &[&Constant], ty: Type) -> Constant {
    let (offset, width) = (x[1].int(0).clamp(0, 32), x[2].int(0).clamp(0, 32));
    let lanes = x[0].bits().iter().map(|&bits| {
        let field = (bits as i64 >> offset) & ((1 << width) - 1);
        let negative = ty.scalar == Scalar::I32 && width > 0 && field >> (width - 1) == 1;
        if negative { field - (1 << width) } else { field }
    });
    Constant::from_ints(ty, lanes)
}

pub(super) fn insert_bits(x: &[i128]) -> i128 {
    let (offset, width) = (x[2].clamp(0, 32), x[3].clamp(0, 32));
    let mask = ((1_i128 << width) - 1) << offset;
    (x[0] & !mask) | ((x[1] << offset) & mask)
}

pub(super) fn select(x: &[&Constant], ty: Type) -> Constant {
    let conditions = x[0].bits().iter().cycle().take(ty.lanes());
    Constant::from_bits(
        ty,
        conditions.enumerate().map(|(at, &holds)| x[if holds == 1 { 1 } else { 2 }].bits()[at]),
    )
}

/// An index that strays gives the last part, as it does once the passes have clamped it.
fn part_index(whole: &Constant, index: &Constant, part: Type) -> usize {
    (index.bits()[0] as usize).min(whole.ty().lanes() / part.lanes() - 1)
}

pub(super) fn extract(x: &[&Constant], ty: Type) -> Constant {
    x[0].part(part_index(x[0], x[1], ty)).expect("the index is clamped")
}

pub(super) fn insert(x: &[&Constant], ty: Type) -> Constant {
    let (index, part) = (part_index(x[0], x[1], x[2].ty()), x[2].bits());
    let parts = x[0].bits().chunks(part.len()).enumerate();
    Constant::from_bits(
        ty,
        parts.flat_map(|(at, old)| if at == index { part } else { old }).copied(),
    )
}

pub(super) fn convert(x: &[&Constant], ty: Type) -> Constant {
    if x[0].ty() == ty {
        x[0].clone()
    } else if x[0].ty().scalar.is_float() {
        Constant::from_floats(ty, x[0].floats())
    } else {
        Constant::from_bits(ty, (0..ty.lanes()).map(|at| ty.scalar.encode_int(x[0].wide(at))))
    }
}

/// The first lane has the lowest bits.
pub(super) fn reinterpret(x: &[&Constant], ty: Type) -> Constant {
    let width = x[0].ty().scalar.bytes() as usize;
    let bytes = Vec::from_iter(
        x[0].bits().iter().flat_map(|lane| lane.to_le_bytes().into_iter().take(width)),
    );
    let lane = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Constant::from_bits(ty, bytes.chunks(ty.scalar.bytes() as usize).map(lane))
}

/// A dot product of integer vectors, or of the bytes of two words. A sum with a third operand saturates.
pub(super) fn int_dot(x: &[&Constant], ty: Type) -> Constant {
    let [a, b] = [x[0], x[1]].map(|factor| {
        let byte = if factor.ty().scalar.is_signed() { Scalar::I8 } else { Scalar::U8 };
        if factor.ty().is_scalar() {
            reinterpret(&[factor], Type::vector(byte, 4))
        } else {
            factor.clone()
        }
    });
    let products = (0..a.ty().lanes()).map(|at| a.wide(at).wrapping_mul(b.wide(at)));
    let sum = products.fold(0, i128::wrapping_add);
    let bound = |x: f64| ty.scalar.wide(ty.scalar.encode(x));
    let sum = x.get(2).map_or(sum, |start| {
        sum.saturating_add(start.wide(0)).clamp(bound(f64::MIN), bound(f64::MAX))
    });
    Constant::from_bits(ty, [sum as u64])
}

pub(super) fn conversion_folding(to: Scalar) -> Folding {
    if to.is_int() { Folding::Fitting } else { Folding::Exact }
}

/// Packs the lanes into equal fields of one word, the first lane lowest.
fn pack(x: &Constant, field: impl Fn(f64, u32) -> i64) -> Constant {
    let width = 32 / x.ty().lanes() as u32;
    let fields = x
        .floats()
        .zip(0..)
        .map(|(lane, at)| (field(lane, width) & ((1 << width) - 1)) << (at * width));
    Constant::splat(Type::U32, fields.sum())
}

fn unpack(x: &Constant, ty: Type, lane: impl Fn(i64, u32) -> f64) -> Constant {
    let width = 32 / ty.lanes() as u32;
    Constant::from_floats(
        ty,
        (0..).map(|at| lane((x.int(0) >> (at * width)) & ((1 << width) - 1), width)),
    )
}

fn largest(width: u32) -> f64 {
    f64::from((1 << width) - 1)
}

pub(super) fn pack_unorm(x: &[&Constant], _: Type) -> Constant {
    pack(x[0], |lane, width| libm::rint(lane.clamp(0.0, 1.0) * largest(width)) as i64)
}

pub(super) fn pack_snorm(x: &[&Constant], _: Type) -> Constant {
    pack(x[0], |lane, width| libm::rint(lane.clamp(-1.0, 1.0) * largest(width - 1)) as i64)
}

pub(super) fn pack_half(x: &[&Constant], _: Type) -> Constant {
    pack(x[0], |lane, _| f16::from_f32_const(lane as f32).to_bits().into())
}

pub(super) fn unpack_unorm(x: &[&Constant], ty: Type) -> Constant {
    unpack(x[0], ty, |field, width| field as f64 / largest(width))
}

pub(super) fn unpack_snorm(x: &[&Constant], ty: Type) -> Constant {
    unpack(x[0], ty, |field, width| {
        ((field << (64 - width) >> (64 - width)) as f64 / largest(width - 1)).max(-1.0)
    })
}

pub(super) fn unpack_half(x: &[&Constant], ty: Type) -> Constant {
    unpack(x[0], ty, |field, _| f16::from_bits(field as u16).to_f64_const())
}
