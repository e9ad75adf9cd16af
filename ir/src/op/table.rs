//! The table of pure operations: name, type rule, whether it may be folded, and evaluation.

use super::Evaluation::{Float, Int, Number, Shift, Whole};
use super::Folding::{Always, Exact, IntsWhere, Never, Where};
use super::signature::Signature::{self, By, Fixed, Lanes, LanesBy, LanesTo, Reduce, Same};
use super::signature::{
    self as rule, ALGEBRA, ANY, BITS, BOOL_VECTOR, FLAT, FLOAT, NO_DOUBLE, NUMBER, SIGNED, SINGLE,
    SQUARE, WORD,
};
use super::{Description, arithmetic as math, geometry};
use crate::{Constant, Scalar, Type};

const VEC2: Type = Type::vector(Scalar::F32, 2);
const VEC4: Type = Type::vector(Scalar::F32, 4);
const UVEC2: Type = Type::vector(Scalar::U32, 2);

macro_rules! operations {
    (
        plain { $($(#[$doc:meta])* $op:ident = $name:literal, $signature:expr, $folding:expr, $evaluation:expr;)* }
        typed { $($(#[$tdoc:meta])* $top:ident($param:ident: $ty:ty) = $tname:literal, $tsignature:expr, $tfolding:expr, $tevaluation:expr;)* }
    ) => {
        /// A pure operation. One with no description of its own is the GLSL function of that name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Op {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $op,)*
            $(#[doc = concat!("`", $tname, "`.")] $(#[$tdoc])* $top($ty),)*
        }

        impl Op {
            /// Every operation that has no type parameter.
            pub const PLAIN: &[Op] = &[$(Op::$op),*];

            pub(super) fn description(self) -> Description {
                match self {
                    $(Op::$op => Description { name: $name, signature: $signature, folding: $folding, evaluation: $evaluation },)*
                    $(Op::$top($param) => Description { name: $tname, signature: $tsignature, folding: $tfolding, evaluation: $tevaluation },)*
                }
            }
        }
    };
}

operations! {
    plain {
        Add = "add", Lanes(2, ALGEBRA), Exact, Number(|x| x[0] + x[1], |x| x[0] + x[1]);
        Sub = "sub", Lanes(2, ALGEBRA), Exact, Number(|x| x[0] - x[1], |x| x[0] - x[1]);
        /// Lane by lane, for matrices too.
        Mul = "mul", Lanes(2, ALGEBRA), Exact, Number(|x| x[0].wrapping_mul(x[1]), |x| x[0] * x[1]);
        /// Integers round toward zero. Open for a divisor of zero, and for `i32::MIN / -1`.
        Div = "div", Lanes(2, ALGEBRA), Where(math::has_quotient), Number(math::quotient, |x| x[0] / x[1]);
        /// `x - y * (x / y)`, with the quotient rounded toward zero. Open for a divisor of zero.
        Rem = "rem", Lanes(2, NUMBER), IntsWhere(math::has_quotient), Number(math::remainder, |x| x[0] - x[1] * libm::trunc(x[0] / x[1]));
        /// GLSL's `mod` for floats. For integers its `%`, which is open for negative operands.
        Mod = "mod", Lanes(2, NUMBER), IntsWhere(|x, _| x[0] >= 0.0 && x[1] > 0.0), Number(math::remainder, |x| x[0] - x[1] * libm::floor(x[0] / x[1]));
        Neg = "neg", Lanes(1, ALGEBRA), Exact, Number(|x| -x[0], |x| -x[0]);
        Abs = "abs", Lanes(1, SIGNED), Exact, Number(|x| x[0].abs(), |x| x[0].abs());
        Sign = "sign", Lanes(1, SIGNED), Exact, Number(|x| x[0].signum(), |x| f64::from(i8::from(x[0] > 0.0) - i8::from(x[0] < 0.0)));
        Min = "min", Lanes(2, NUMBER), Exact, Number(|x| x[0].min(x[1]), |x| math::min(x[0], x[1]));
        Max = "max", Lanes(2, NUMBER), Exact, Number(|x| x[0].max(x[1]), |x| math::max(x[0], x[1]));
        /// `min(max(x, low), high)`. Open if `low > high`.
        Clamp = "clamp", Lanes(3, NUMBER), Where(|x, _| x[1] <= x[2]), Number(|x| x[0].max(x[1]).min(x[2]), |x| math::min(math::max(x[0], x[1]), x[2]));
        /// The upper half of the 64-bit product.
        MulHigh = "mul_high", Lanes(2, WORD), Exact, Int(|x| (x[0] * x[1]) >> 32);
        /// The dot product of two integer vectors, each read by its own signedness. It wraps.
        IntDot = "int_dot", By(rule::int_dot), Exact, Whole(math::int_dot);
        /// That product plus a third operand, held at the ends of the type.
        IntDotSat = "int_dot_sat", By(|x| rule::accumulating(x, rule::int_dot)), Never, Whole(math::int_dot);
        /// The dot product of the bytes of two words, each read by its word's signedness.
        PackedDot = "packed_dot", By(rule::packed_dot), Exact, Whole(math::int_dot);
        /// That product plus a third operand, held at the ends of the type.
        PackedDotSat = "packed_dot_sat", By(|x| rule::accumulating(x, rule::packed_dot)), Exact, Whole(math::int_dot);

        /// Bitwise, or logical with both operands evaluated.
        And = "and", Lanes(2, BITS), Exact, Int(|x| x[0] & x[1]);
        /// Bitwise, or logical with both operands evaluated.
        Or = "or", Lanes(2, BITS), Exact, Int(|x| x[0] | x[1]);
        /// Bitwise or logical.
        Xor = "xor", Lanes(2, BITS), Exact, Int(|x| x[0] ^ x[1]);
        /// Bitwise or logical.
        Not = "not", Lanes(1, BITS), Exact, Whole(math::not);
        /// The count is signed or unsigned. Open unless it is from 0 to below the width.
        Shl = "shl", LanesBy(rule::shift), Where(math::is_shift), Shift(|x, by| x << by);
        /// Extends the sign of a signed integer. Open where `shl` is.
        Shr = "shr", LanesBy(rule::shift), Where(math::is_shift), Shift(|x, by| x >> by);
        BitCount = "bit_count", LanesTo(1, WORD, Scalar::I32), Exact, Int(|x| (x[0] as u32).count_ones().into());
        BitReverse = "bit_reverse", Lanes(1, WORD), Exact, Int(|x| (x[0] as u32).reverse_bits().into());
        FindLsb = "find_lsb", LanesTo(1, WORD, Scalar::I32), Exact, Int(|x| if x[0] == 0 { -1 } else { x[0].trailing_zeros().into() });
        FindMsb = "find_msb", LanesTo(1, WORD, Scalar::I32), Exact, Int(|x| 127 - i128::from(x[0].max(!x[0]).leading_zeros()));
        /// `bitfieldExtract`: a value, then an `i32` offset and width.
        ExtractBits = "extract_bits", By(rule::extract_bits), Where(|x, _| math::is_field(x[1], x[2])), Whole(math::extract_bits);
        /// `bitfieldInsert`: a base and a field, then an `i32` offset and width.
        InsertBits = "insert_bits", By(rule::insert_bits), Where(|x, _| math::is_field(x[2], x[3])), Int(math::insert_bits);

        /// Lane by lane, as are all comparisons.
        Eq = "eq", LanesTo(2, FLAT, Scalar::Bool), Exact, Number(|x| (x[0] == x[1]).into(), |x| f64::from(x[0] == x[1]));
        Ne = "ne", LanesTo(2, FLAT, Scalar::Bool), Exact, Number(|x| (x[0] != x[1]).into(), |x| f64::from(x[0] != x[1]));
        Lt = "lt", LanesTo(2, NUMBER, Scalar::Bool), Exact, Number(|x| (x[0] < x[1]).into(), |x| f64::from(x[0] < x[1]));
        Le = "le", LanesTo(2, NUMBER, Scalar::Bool), Exact, Number(|x| (x[0] <= x[1]).into(), |x| f64::from(x[0] <= x[1]));
        Gt = "gt", LanesTo(2, NUMBER, Scalar::Bool), Exact, Number(|x| (x[0] > x[1]).into(), |x| f64::from(x[0] > x[1]));
        Ge = "ge", LanesTo(2, NUMBER, Scalar::Bool), Exact, Number(|x| (x[0] >= x[1]).into(), |x| f64::from(x[0] >= x[1]));
        IsNan = "is_nan", LanesTo(1, FLOAT, Scalar::Bool), Exact, Float(|x| f64::from(x[0].is_nan()));
        IsInf = "is_inf", LanesTo(1, FLOAT, Scalar::Bool), Exact, Float(|x| f64::from(x[0].is_infinite()));
        Any = "any", Reduce(1, BOOL_VECTOR), Always, Whole(|x, _| x[0].bits().contains(&1).into());
        All = "all", Reduce(1, BOOL_VECTOR), Always, Whole(|x, _| (!x[0].bits().contains(&0)).into());
        /// A condition (one, or one for each lane), the value for true, and the value for false.
        Select = "select", LanesBy(rule::select), Always, Whole(math::select);
        /// A vector's lane or a matrix's column, at any index. Open if there is none.
        Extract = "extract", By(rule::extract), Always, Whole(math::extract);
        /// A vector or matrix, an index, and the part to put there. Open if there is no such part.
        Insert = "insert", By(rule::insert), Always, Whole(math::insert);

        Floor = "floor", Lanes(1, FLOAT), Exact, Float(|x| libm::floor(x[0]));
        Ceil = "ceil", Lanes(1, FLOAT), Exact, Float(|x| libm::ceil(x[0]));
        Trunc = "trunc", Lanes(1, FLOAT), Exact, Float(|x| libm::trunc(x[0]));
        /// Halves go either way.
        Round = "round", Lanes(1, FLOAT), Where(|x, _| x[0] - libm::floor(x[0]) != 0.5), Float(|x| libm::rint(x[0]));
        RoundEven = "round_even", Lanes(1, FLOAT), Exact, Float(|x| libm::rint(x[0]));
        Fract = "fract", Lanes(1, FLOAT), Where(|x, _| x[0] >= 0.0), Float(|x| x[0] - libm::floor(x[0]));
        /// What `modf` returns. Its other output is `trunc`.
        ModfFraction = "modf_fraction", Lanes(1, FLOAT), Never, Float(|x| libm::modf(x[0]).0);
        /// What `frexp` returns.
        FrexpSignificand = "frexp_significand", Lanes(1, FLOAT), Never, Float(|x| libm::frexp(x[0]).0);
        /// The other output of `frexp`.
        FrexpExponent = "frexp_exponent", LanesTo(1, FLOAT, Scalar::I32), Never, Float(|x| libm::frexp(x[0]).1.into());
        Ldexp = "ldexp", LanesBy(rule::ldexp), Never, Float(|x| libm::ldexp(x[0], x[1] as i32));
        Fma = "fma", Lanes(3, FLOAT), Never, Whole(math::fma);
        /// The linear blend. With `bool` weights it is a `select`.
        Mix = "mix", Lanes(3, FLOAT), Never, Float(|x| x[0] * (1.0 - x[2]) + x[1] * x[2]);
        Step = "step", Lanes(2, FLOAT), Exact, Float(|x| if x[1] < x[0] { 0.0 } else { 1.0 });
        Smoothstep = "smoothstep", Lanes(3, FLOAT), Never, Float(math::smoothstep);
        Sqrt = "sqrt", Lanes(1, FLOAT), Never, Float(|x| libm::sqrt(x[0]));
        InverseSqrt = "inverse_sqrt", Lanes(1, FLOAT), Never, Float(|x| 1.0 / libm::sqrt(x[0]));
        Pow = "pow", Lanes(2, NO_DOUBLE), Never, Float(|x| libm::pow(x[0], x[1]));
        Exp = "exp", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::exp(x[0]));
        Exp2 = "exp2", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::exp2(x[0]));
        Log = "log", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::log(x[0]));
        Log2 = "log2", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::log2(x[0]));
        /// `log2(x)` times the logarithm of 2, each rounded to a single, as a device computes it.
        Log10 = "log10", Lanes(1, SINGLE), Never, Float(|x| f64::from(libm::log2(x[0]) as f32) * f64::from(std::f32::consts::LOG10_2));
        Radians = "radians", Lanes(1, NO_DOUBLE), Never, Float(|x| x[0].to_radians());
        Degrees = "degrees", Lanes(1, NO_DOUBLE), Never, Float(|x| x[0].to_degrees());
        Sin = "sin", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::sin(x[0]));
        Cos = "cos", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::cos(x[0]));
        Tan = "tan", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::tan(x[0]));
        Asin = "asin", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::asin(x[0]));
        Acos = "acos", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::acos(x[0]));
        Atan = "atan", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::atan(x[0]));
        /// `atan(y, x)`.
        Atan2 = "atan2", Lanes(2, NO_DOUBLE), Never, Float(|x| libm::atan2(x[0], x[1]));
        Sinh = "sinh", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::sinh(x[0]));
        Cosh = "cosh", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::cosh(x[0]));
        Tanh = "tanh", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::tanh(x[0]));
        Asinh = "asinh", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::asinh(x[0]));
        Acosh = "acosh", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::acosh(x[0]));
        Atanh = "atanh", Lanes(1, NO_DOUBLE), Never, Float(|x| libm::atanh(x[0]));

        Dot = "dot", Reduce(2, FLOAT), Never, Whole(|x, ty| Constant::from_floats(ty, [geometry::dot(x[0], x[1])]));
        Length = "length", Reduce(1, FLOAT), Never, Whole(|x, ty| Constant::from_floats(ty, [geometry::length(x[0])]));
        Distance = "distance", Reduce(2, FLOAT), Never, Whole(geometry::distance);
        Normalize = "normalize", Same(1, FLOAT), Never, Whole(geometry::normalize);
        Cross = "cross", Same(2, |ty| FLOAT(ty) && ty.rows == 3), Never, Whole(geometry::cross);
        FaceForward = "face_forward", Same(3, FLOAT), Never, Whole(geometry::face_forward);
        Reflect = "reflect", Same(2, FLOAT), Never, Whole(geometry::reflect);
        Refract = "refract", By(rule::refract), Never, Whole(geometry::refract);
        /// The linear-algebra product of two matrices, or of a matrix and a vector in either order.
        MatMul = "mat_mul", By(rule::product), Never, Whole(geometry::product);
        OuterProduct = "outer_product", By(rule::outer_product), Never, Whole(geometry::outer_product);
        Transpose = "transpose", By(rule::transpose), Always, Whole(geometry::transpose);
        Determinant = "determinant", Reduce(1, SQUARE), Never, Whole(geometry::determinant);
        Inverse = "inverse", Same(1, SQUARE), Never, Whole(geometry::inverse);

        PackUnorm2x16 = "pack_unorm2x16", Fixed(VEC2, Type::U32), Never, Whole(math::pack_unorm);
        PackSnorm2x16 = "pack_snorm2x16", Fixed(VEC2, Type::U32), Never, Whole(math::pack_snorm);
        PackUnorm4x8 = "pack_unorm4x8", Fixed(VEC4, Type::U32), Never, Whole(math::pack_unorm);
        PackSnorm4x8 = "pack_snorm4x8", Fixed(VEC4, Type::U32), Never, Whole(math::pack_snorm);
        PackHalf2x16 = "pack_half2x16", Fixed(VEC2, Type::U32), Never, Whole(math::pack_half);
        PackDouble2x32 = "pack_double2x32", Fixed(UVEC2, Type::F64), Exact, Whole(|x, ty| Constant::from_bits(ty, [x[0].bits()[0] | x[0].bits()[1] << 32]));
        UnpackUnorm2x16 = "unpack_unorm2x16", Fixed(Type::U32, VEC2), Never, Whole(math::unpack_unorm);
        UnpackSnorm2x16 = "unpack_snorm2x16", Fixed(Type::U32, VEC2), Never, Whole(math::unpack_snorm);
        UnpackUnorm4x8 = "unpack_unorm4x8", Fixed(Type::U32, VEC4), Never, Whole(math::unpack_unorm);
        UnpackSnorm4x8 = "unpack_snorm4x8", Fixed(Type::U32, VEC4), Never, Whole(math::unpack_snorm);
        UnpackHalf2x16 = "unpack_half2x16", Fixed(Type::U32, VEC2), Never, Whole(math::unpack_half);
        UnpackDouble2x32 = "unpack_double2x32", Fixed(Type::F64, UVEC2), Exact, Whole(|x, ty| Constant::from_bits(ty, [x[0].bits()[0], x[0].bits()[0] >> 32]));
    }
    typed {
        /// As a GLSL constructor does: an integer wraps, and a float is truncated.
        /// Open if that doesn't fit.
        Convert(to: Scalar) = "convert", LanesTo(1, ANY, to), math::conversion_folding(to), Whole(math::convert);
        /// The same bits in lanes of another width, of which the first has the lowest.
        Reinterpret(ty: Type) = "reinterpret", Signature::Reinterpret(ty), if ty.scalar.is_opaque() { Never } else { Exact }, Whole(math::reinterpret);
        /// Each lane's bits as another type of the same width.
        Bitcast(to: Scalar) = "bitcast", Signature::Bitcast(to), Exact, Whole(|x, ty| Constant::from_bits(ty, x[0].bits().iter().copied()));
        /// A scalar in every lane, also of a matrix.
        Splat(ty: Type) = "splat", Signature::Splat(ty), Always, Whole(|x, ty| Constant::from_bits(ty, std::iter::repeat(x[0].bits()[0])));
        /// A vector from its scalars, or a matrix from its columns.
        Construct(ty: Type) = "construct", Signature::Construct(ty), Always, Whole(|x, ty| Constant::from_bits(ty, x.iter().flat_map(|part| part.bits()).copied()));
    }
}
