//! The built-in functions that only compute.

use kerneline_ir::Scalar::{Bool, F32, F64, I32, U32};
use kerneline_ir::{Op, Type};

use super::Builtin;
use super::pattern::Slot::{self, Just, Lane, Like, Own, Same, Void};
use super::pattern::{BOOL, EVERY, FLOAT, FLOATS, INTEGERS, NUMBERS, Pattern};
use crate::front::glsl::check::call::Overload;
use crate::front::glsl::tree::{Intrinsic, Split};
use crate::front::glsl::ty::Ty;

type Forms = &'static [&'static [Slot]];

const UNARY: Forms = &[&[Same]];
const BINARY: Forms = &[&[Same, Same]];
const TERNARY: Forms = &[&[Same, Same, Same]];
const BY_SCALAR: Forms = &[&[Same, Same], &[Same, Lane]];
const INT: Slot = Just(Type::I32);

pub(super) fn overloads(name: &str, arguments: &[Ty]) -> Option<Vec<Overload>> {
    let mut overloads = pattern(name, arguments.len())?.overloads(arguments);
    if name == "mix" {
        overloads.extend(
            Pattern::new(Builtin::Blend, EVERY, &[&[Same, Same, Like(Bool)]]).overloads(arguments),
        );
    }
    Some(overloads)
}

fn pattern(name: &str, arguments: usize) -> Option<Pattern> {
    let op = |op, scalars, forms| Pattern::new(Builtin::Op(op), scalars, forms);
    let split = |split, scalars, forms| {
        Pattern::new(Builtin::Intrinsic(Intrinsic::Split(split)), scalars, forms)
    };
    let comparison = |compare| op(compare, EVERY, BINARY).on(Type::is_vector);
    let on_matrix = |operation, forms| op(operation, FLOATS, forms).on(Type::is_matrix);
    Some(match name {
        "abs" => op(Op::Abs, NUMBERS, UNARY),
        "sign" => op(Op::Sign, NUMBERS, UNARY),
        "min" => op(Op::Min, NUMBERS, BY_SCALAR),
        "max" => op(Op::Max, NUMBERS, BY_SCALAR),
        "clamp" => op(Op::Clamp, NUMBERS, &[&[Same, Same, Same], &[Same, Lane, Lane]]),
        "mod" => op(Op::Mod, FLOATS, BY_SCALAR),
        "mix" => op(Op::Mix, FLOATS, &[&[Same, Same, Same], &[Same, Same, Lane]]),
        "step" => op(Op::Step, FLOATS, &[&[Same, Same], &[Lane, Same]]),
        "smoothstep" => op(Op::Smoothstep, FLOATS, &[&[Same, Same, Same], &[Lane, Lane, Same]]),
        "fma" => op(Op::Fma, FLOATS, TERNARY),
        "pow" => op(Op::Pow, FLOAT, BINARY),
        "atan" if arguments == 2 => op(Op::Atan2, FLOAT, BINARY),
        "ldexp" => op(Op::Ldexp, FLOATS, &[&[Same, Like(I32)]]),
        "modf" => split(Split::Modf, FLOATS, BINARY),
        "frexp" => split(Split::Frexp, FLOATS, &[&[Same, Like(I32)]]),

        "dot" => op(Op::Dot, FLOATS, BINARY),
        "distance" => op(Op::Distance, FLOATS, BINARY),
        "cross" => op(Op::Cross, FLOATS, BINARY),
        "reflect" => op(Op::Reflect, FLOATS, BINARY),
        "refract" => op(Op::Refract, FLOATS, &[&[Same, Same, Lane]]),
        "faceforward" => op(Op::FaceForward, FLOATS, TERNARY),
        "outerProduct" => op(Op::OuterProduct, FLOATS, &[&[Own, Own]]),
        "matrixCompMult" => on_matrix(Op::Mul, BINARY),
        "transpose" => on_matrix(Op::Transpose, UNARY),
        "determinant" => on_matrix(Op::Determinant, UNARY),
        "inverse" => on_matrix(Op::Inverse, UNARY),

        "lessThan" => comparison(Op::Lt),
        "lessThanEqual" => comparison(Op::Le),
        "greaterThan" => comparison(Op::Gt),
        "greaterThanEqual" => comparison(Op::Ge),
        "equal" => comparison(Op::Eq),
        "notEqual" => comparison(Op::Ne),
        "any" => op(Op::Any, BOOL, UNARY),
        "all" => op(Op::All, BOOL, UNARY),
        "not" => op(Op::Not, BOOL, UNARY).on(Type::is_vector),

        "bitCount" => op(Op::BitCount, INTEGERS, UNARY),
        "bitfieldReverse" => op(Op::BitReverse, INTEGERS, UNARY),
        "findLSB" => op(Op::FindLsb, INTEGERS, UNARY),
        "findMSB" => op(Op::FindMsb, INTEGERS, UNARY),
        "bitfieldExtract" => op(Op::ExtractBits, INTEGERS, &[&[Same, INT, INT]]),
        "bitfieldInsert" => op(Op::InsertBits, INTEGERS, &[&[Same, Same, INT, INT]]),
        "uaddCarry" => split(Split::AddCarry, &[U32], TERNARY),
        "usubBorrow" => split(Split::SubBorrow, &[U32], TERNARY),
        "umulExtended" => split(Split::MulExtended, &[U32], &[&[Same; 4]]).giving(Void),
        "imulExtended" => split(Split::MulExtended, &[I32], &[&[Same; 4]]).giving(Void),
        _ => {
            let (operation, scalars) =
                on_floats(name).map(|op| (op, FLOATS)).or_else(|| on_bits(name))?;
            op(operation, scalars, UNARY)
        }
    })
}

/// The functions of one float, or of one vector of floats.
fn on_floats(name: &str) -> Option<Op> {
    Some(match name {
        "floor" => Op::Floor,
        "ceil" => Op::Ceil,
        "trunc" => Op::Trunc,
        "round" => Op::Round,
        "roundEven" => Op::RoundEven,
        "fract" => Op::Fract,
        "isnan" => Op::IsNan,
        "isinf" => Op::IsInf,
        "sqrt" => Op::Sqrt,
        "inversesqrt" => Op::InverseSqrt,
        "exp" => Op::Exp,
        "exp2" => Op::Exp2,
        "log" => Op::Log,
        "log2" => Op::Log2,
        "radians" => Op::Radians,
        "degrees" => Op::Degrees,
        "sin" => Op::Sin,
        "cos" => Op::Cos,
        "tan" => Op::Tan,
        "asin" => Op::Asin,
        "acos" => Op::Acos,
        "atan" => Op::Atan,
        "sinh" => Op::Sinh,
        "cosh" => Op::Cosh,
        "tanh" => Op::Tanh,
        "asinh" => Op::Asinh,
        "acosh" => Op::Acosh,
        "atanh" => Op::Atanh,
        "length" => Op::Length,
        "normalize" => Op::Normalize,
        _ => return None,
    })
}

/// The functions that pack, unpack or reinterpret, with the scalar that they take.
fn on_bits(name: &str) -> Option<(Op, &'static [kerneline_ir::Scalar])> {
    Some(match name {
        "floatBitsToInt" => (Op::Bitcast(I32), FLOAT),
        "floatBitsToUint" => (Op::Bitcast(U32), FLOAT),
        "intBitsToFloat" => (Op::Bitcast(F32), &[I32]),
        "uintBitsToFloat" => (Op::Bitcast(F32), &[U32]),
        "packUnorm2x16" => (Op::PackUnorm2x16, FLOAT),
        "packSnorm2x16" => (Op::PackSnorm2x16, FLOAT),
        "packUnorm4x8" => (Op::PackUnorm4x8, FLOAT),
        "packSnorm4x8" => (Op::PackSnorm4x8, FLOAT),
        "packHalf2x16" => (Op::PackHalf2x16, FLOAT),
        "packDouble2x32" => (Op::PackDouble2x32, &[U32]),
        "unpackUnorm2x16" => (Op::UnpackUnorm2x16, &[U32]),
        "unpackSnorm2x16" => (Op::UnpackSnorm2x16, &[U32]),
        "unpackUnorm4x8" => (Op::UnpackUnorm4x8, &[U32]),
        "unpackSnorm4x8" => (Op::UnpackSnorm4x8, &[U32]),
        "unpackHalf2x16" => (Op::UnpackHalf2x16, &[U32]),
        "unpackDouble2x32" => (Op::UnpackDouble2x32, &[F64]),
        _ => return None,
    })
}
