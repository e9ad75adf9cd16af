//! Spells constants, swizzles and array lengths.

use kerneline_ir::{Constant, DataType, Op, Scalar};

use crate::dialect::type_name;

/// The element type and the length of each of a type's array levels, from the outermost.
pub(crate) fn array_levels(mut ty: &DataType) -> impl Iterator<Item = (&DataType, Option<u32>)> {
    std::iter::from_fn(move || {
        let DataType::Array(element, length) = ty else { return None };
        ty = element;
        Some((ty, *length))
    })
}

/// Such as `[4][]`.
pub(super) fn array_suffix(ty: &DataType) -> String {
    array_levels(ty).map(|(_, length)| length.map_or("[]".into(), |n| format!("[{n}]"))).collect()
}

pub(super) fn lane_name(lane: u8) -> char {
    ['x', 'y', 'z', 'w'][usize::from(lane)]
}

/// Such as `.zyx`.
pub(super) fn swizzle(lanes: &[u8]) -> String {
    std::iter::once('.').chain(lanes.iter().map(|&lane| lane_name(lane))).collect()
}

/// Whether a constant's [`literal`] casts the bits of some lane.
pub(super) fn has_bit_cast(constant: &Constant) -> bool {
    (0..constant.ty().lanes()).any(|lane| needs_bit_cast(constant, lane))
}

/// Whether a lane has no literal that every compiler reads exactly.
fn needs_bit_cast(constant: &Constant, lane: usize) -> bool {
    let x = constant.float(lane);
    match constant.ty().scalar {
        Scalar::F32 => x != 0.0 && !(x as f32).is_normal(),
        Scalar::F64 => x != 0.0 && !x.is_normal(),
        Scalar::F16 => !x.is_finite(),
        _ => false,
    }
}

/// Whether a lane is a double whose literal is not its exact value, or has many digits.
fn is_rounded(constant: &Constant, lane: usize) -> bool {
    let x = constant.float(lane);
    let is_short = f64::from(x as f32) == x && (x * 1024.0).fract() == 0.0 && x.abs() < 1e15;
    constant.ty().scalar == Scalar::F64 && !is_short
}

/// The function that a constant's [`literal`] or [`driver_literal`] may call.
pub(super) fn cast_in(constant: &Constant) -> Option<&'static str> {
    let is_double = constant.ty().scalar == Scalar::F64;
    (has_bit_cast(constant) || (0..constant.ty().lanes()).any(|lane| is_rounded(constant, lane)))
        .then_some(if is_double { "packDouble2x32" } else { "uintBitsToFloat" })
}

/// An expression with exactly the constant's bits. That of an opaque one lacks its constructor.
pub(super) fn literal(constant: &Constant) -> String {
    from_lanes(constant, lane)
}

/// A [`literal`] for a GL driver's compiler. NVIDIA's truncates a double where it should round.
pub(super) fn driver_literal(constant: &Constant) -> String {
    from_lanes(constant, |constant, at| {
        if is_rounded(constant, at) {
            packed_double(constant.bits()[at])
        } else {
            lane(constant, at)
        }
    })
}

/// A [`literal`] for the default of a uniform or a specialization constant, where glslang takes no bit
/// cast. A NaN loses its payload.
pub(super) fn default_literal(constant: &Constant) -> String {
    from_lanes(constant, |constant, at| {
        let (x, scalar) = (constant.float(at), constant.ty().scalar);
        let suffix = if scalar == Scalar::F64 { "lf" } else { "" };
        match needs_bit_cast(constant, at) {
            true if x.is_finite() => format!("{x:?}{suffix}"),
            true if x.is_nan() => format!("(0.0{suffix} / 0.0{suffix})"),
            true => format!("({:?}{suffix} / 0.0{suffix})", x.signum()),
            false => lane(constant, at),
        }
    })
}

fn packed_double(bits: u64) -> String {
    format!("packDouble2x32(uvec2(0x{:X}u, 0x{:X}u))", bits as u32, bits >> 32)
}

fn from_lanes(constant: &Constant, lane: fn(&Constant, usize) -> String) -> String {
    let (ty, bits) = (constant.ty(), constant.bits());
    // A small number is written as a wide one, in a constructor.
    if ty.scalar.is_small()
        && let Some(wide) = Op::Convert(ty.scalar.word()).evaluate(&[constant])
    {
        let text = from_lanes(&wide, lane);
        // A vector that may only be stored is made of one number, or else of a wide vector.
        let lanes = if ty.is_scalar() || (ty.is_vector() && bits.iter().any(|&it| it != bits[0])) {
            &text
        } else {
            &text[type_name(wide.ty()).len() + 1..text.len() - 1]
        };
        return format!("{}({lanes})", type_name(ty));
    }
    if ty.is_scalar() {
        return lane(constant, 0);
    }
    // One scalar fills a vector, or the diagonal of a matrix.
    let rows = usize::from(ty.rows);
    let filled = |at: usize| if ty.is_vector() || at / rows == at % rows { bits[0] } else { 0 };
    let count =
        if bits.iter().enumerate().all(|(at, &lane)| lane == filled(at)) { 1 } else { bits.len() };
    let lanes: Vec<String> = (0..count).map(|at| lane(constant, at)).collect();
    format!("{}({})", type_name(ty), lanes.join(", "))
}

fn lane(constant: &Constant, at: usize) -> String {
    let (bits, x) = (constant.bits()[at], constant.float(at));
    match constant.ty().scalar {
        Scalar::Bool => (bits != 0).to_string(),
        // 2147483648 is not an `int`, so it can't be negated.
        Scalar::I32 if bits == 1 << 31 => "(-2147483647 - 1)".to_owned(),
        Scalar::I32 => constant.int(at).to_string(),
        Scalar::U32 if looks_like_mask(bits) => format!("0x{bits:X}u"),
        Scalar::U32 => format!("{bits}u"),
        Scalar::F32 if needs_bit_cast(constant, at) => format!("uintBitsToFloat(0x{bits:08X}u)"),
        Scalar::F32 => {
            // Compilers that read a double first would round a few of the shortest forms twice.
            let shortest = format!("{:?}", x as f32);
            let is_safe = shortest.parse::<f64>().is_ok_and(|read| read as f32 == x as f32);
            if is_safe { shortest } else { format!("{x:?}") }
        }
        Scalar::F64 if needs_bit_cast(constant, at) => packed_double(bits),
        Scalar::F64 => format!("{x:?}lf"),
        Scalar::I64 if bits == 1 << 63 => "(-9223372036854775807l - 1l)".to_owned(),
        Scalar::I64 => format!("{}l", constant.int(at)),
        Scalar::U64 => format!("{bits}ul"),
        Scalar::Pointer(_) => format!("uvec2({}u, {}u)", bits as u32, bits >> 32),
        _ => "0".to_owned(),
    }
}

fn looks_like_mask(bits: u64) -> bool {
    bits >= 0xffff
        && (bits > 1 << 30 || bits.trailing_zeros() >= 16 || (bits + 1).is_power_of_two())
}

#[cfg(test)]
mod tests {
    use kerneline_ir::Type;

    use super::*;

    #[test]
    fn literals_are_exact() {
        let diagonal = Constant::from_ints(Type::matrix(Scalar::F32, 2, 2), [3, 0, 0, 3]);
        let cases: [(Constant, &str); 12] = [
            (i32::MIN.into(), "(-2147483647 - 1)"),
            (u32::MAX.into(), "0xFFFFFFFFu"),
            (1_000_000_u32.into(), "1000000u"),
            (0.1_f32.into(), "0.1"),
            ((-0.0_f32).into(), "-0.0"),
            (f32::MAX.into(), "3.4028235e38"),
            (f32::INFINITY.into(), "uintBitsToFloat(0x7F800000u)"),
            (f32::from_bits(1).into(), "uintBitsToFloat(0x00000001u)"),
            (f32::from_bits(0x15ae_43fd).into(), "7.038530691851209e-26"),
            (0.1_f64.into(), "0.1lf"),
            (diagonal, "mat2(3.0)"),
            (Constant::splat(Type::matrix(Scalar::F32, 2, 2), 1), "mat2(1.0, 1.0, 1.0, 1.0)"),
        ];
        for (constant, expected) in cases {
            assert_eq!(literal(&constant), expected);
        }
    }
}
