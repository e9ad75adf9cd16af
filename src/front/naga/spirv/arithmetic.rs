//! The arithmetic that naga gets wrong or lacks: signs by opcode, and NaNs in comparisons.

use kerneline_ir::{Op as IrOp, Scalar, Type, Value, Values};
use spirv::{GlslStd450Op as Std, Op};

use super::malformed;
use crate::front::naga::Result;
use crate::front::naga::emitter::Emitter;

/// What integer operands are taken for.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    /// The result has the same bits either way, or they are no integers.
    Either,
    As(Scalar),
}

use Sign::{As, Either};

/// The opcodes that are one operation of the IR, once the operands have the right sign.
fn direct(op: Op) -> Option<(IrOp, Sign)> {
    Some(match op {
        Op::IAdd => (IrOp::Add, Either),
        Op::ISub => (IrOp::Sub, Either),
        Op::IMul => (IrOp::Mul, Either),
        Op::SNegate => (IrOp::Neg, Either),
        Op::SDiv => (IrOp::Div, As(Scalar::I32)),
        Op::UDiv => (IrOp::Div, As(Scalar::U32)),
        Op::SRem => (IrOp::Rem, As(Scalar::I32)),
        Op::UMod => (IrOp::Rem, As(Scalar::U32)),
        Op::FMod => (IrOp::Mod, Either),
        Op::BitwiseAnd | Op::LogicalAnd => (IrOp::And, Either),
        Op::BitwiseOr | Op::LogicalOr => (IrOp::Or, Either),
        Op::BitwiseXor => (IrOp::Xor, Either),
        Op::Not | Op::LogicalNot => (IrOp::Not, Either),
        Op::ShiftLeftLogical => (IrOp::Shl, Either),
        Op::ShiftRightLogical => (IrOp::Shr, As(Scalar::U32)),
        Op::ShiftRightArithmetic => (IrOp::Shr, As(Scalar::I32)),
        Op::BitCount => (IrOp::BitCount, Either),
        Op::BitReverse => (IrOp::BitReverse, Either),
        Op::BitFieldInsert => (IrOp::InsertBits, As(Scalar::I32)),
        Op::BitFieldSExtract => (IrOp::ExtractBits, As(Scalar::I32)),
        Op::IEqual | Op::LogicalEqual => (IrOp::Eq, Either),
        Op::INotEqual | Op::LogicalNotEqual => (IrOp::Ne, Either),
        Op::SLessThan => (IrOp::Lt, As(Scalar::I32)),
        Op::SLessThanEqual => (IrOp::Le, As(Scalar::I32)),
        Op::SGreaterThan => (IrOp::Gt, As(Scalar::I32)),
        Op::SGreaterThanEqual => (IrOp::Ge, As(Scalar::I32)),
        Op::ULessThan => (IrOp::Lt, As(Scalar::U32)),
        Op::ULessThanEqual => (IrOp::Le, As(Scalar::U32)),
        Op::UGreaterThan => (IrOp::Gt, As(Scalar::U32)),
        Op::UGreaterThanEqual => (IrOp::Ge, As(Scalar::U32)),
        Op::ConvertFToS => (IrOp::Convert(Scalar::I32), Either),
        Op::ConvertFToU => (IrOp::Convert(Scalar::U32), Either),
        _ => return None,
    })
}

/// For a comparison that holds of a NaN, the one that holds exactly where it doesn't.
fn opposite(op: Op) -> Option<IrOp> {
    match op {
        Op::FUnordLessThan => Some(IrOp::Ge),
        Op::FUnordLessThanEqual => Some(IrOp::Gt),
        Op::FUnordGreaterThan => Some(IrOp::Le),
        Op::FUnordGreaterThanEqual => Some(IrOp::Lt),
        _ => None,
    }
}

/// Whether [`apply`] takes an opcode.
pub(super) fn covers(op: Op) -> bool {
    direct(op).is_some()
        || opposite(op).is_some()
        || matches!(
            op,
            Op::SMod
                | Op::BitFieldUExtract
                | Op::ConvertSToF
                | Op::ConvertUToF
                | Op::FOrdNotEqual
                | Op::FUnordEqual
                | Op::VectorExtractDynamic
                | Op::VectorInsertDynamic
        )
}

/// Whether naga, which goes by the type, finds the sign that a subgroup operation states.
pub(super) fn has_sign_of(op: Op, ty: impl FnOnce() -> Result<Type>) -> bool {
    let sign = match op {
        Op::GroupNonUniformSMin | Op::GroupNonUniformSMax => Scalar::I32,
        Op::GroupNonUniformUMin | Op::GroupNonUniformUMax => Scalar::U32,
        _ => return true,
    };
    ty().is_ok_and(|ty| ty.scalar == sign)
}

/// Converts the operands that are integers. Without a stated sign they take that of the first.
fn signed(emit: &mut Emitter, sign: Sign, args: &[Value]) -> Values {
    let scalar = match (sign, args.first()) {
        (As(scalar), _) => scalar,
        (Either, first) => first.map_or(Scalar::I32, |&first| emit.ty(first).scalar),
    };
    let convert =
        |&arg: &Value| if emit.ty(arg).scalar.is_int() { emit.convert(arg, scalar) } else { arg };
    args.iter().map(convert).collect()
}

fn with_sign(emit: &mut Emitter, (op, sign): (IrOp, Sign), args: &[Value], ty: Type) -> Value {
    let args = signed(emit, sign, args);
    let result = emit.op(op, &args);
    emit.convert(result, ty.scalar)
}

/// The result of an opcode, as type `ty`.
pub(super) fn apply(emit: &mut Emitter, op: Op, args: &[Value], ty: Type) -> Result<Value> {
    if let Some(direct) = direct(op) {
        return Ok(with_sign(emit, direct, args, ty));
    }
    let result = match (op, args, opposite(op)) {
        (.., Some(opposite)) => {
            let fails = emit.op(opposite, args);
            emit.op(IrOp::Not, &[fails])
        }
        (Op::FOrdNotEqual | Op::FUnordEqual, ..) => {
            let sides = [IrOp::Lt, IrOp::Gt].map(|side| emit.op(side, args));
            let differ = emit.op(IrOp::Or, &sides);
            if op == Op::FOrdNotEqual { differ } else { emit.op(IrOp::Not, &[differ]) }
        }
        (Op::SMod, &[dividend, divisor], _) => {
            let [dividend, divisor] = [dividend, divisor].map(|it| emit.convert(it, Scalar::I32));
            floored_remainder(emit, dividend, divisor)
        }
        (Op::BitFieldUExtract, &[base, offset, count], _) => {
            let args = [(base, Scalar::U32), (offset, Scalar::I32), (count, Scalar::I32)]
                .map(|(it, sign)| emit.convert(it, sign));
            emit.op(IrOp::ExtractBits, &args)
        }
        (Op::ConvertSToF, &[number], _) => emit.convert(number, Scalar::I32),
        (Op::ConvertUToF, &[number], _) => emit.convert(number, Scalar::U32),
        (Op::VectorExtractDynamic, ..) => emit.op(IrOp::Extract, args),
        (Op::VectorInsertDynamic, &[vector, lane, index], _) => {
            emit.op(IrOp::Insert, &[vector, index, lane])
        }
        _ => return malformed(format!("an `Op{op:?}` has the wrong number of operands")),
    };
    Ok(emit.convert(result, ty.scalar))
}

/// The remainder with the sign of the divisor.
fn floored_remainder(emit: &mut Emitter, dividend: Value, divisor: Value) -> Value {
    let remainder = emit.op(IrOp::Rem, &[dividend, divisor]);
    let zero = emit.like(divisor, 0);
    let has_wrong_sign = if emit.is_ordered(zero, divisor, IrOp::Lt) {
        emit.op(IrOp::Lt, &[remainder, zero])
    } else {
        let signs = emit.op(IrOp::Xor, &[remainder, divisor]);
        let tests = [emit.op(IrOp::Lt, &[signs, zero]), emit.op(IrOp::Ne, &[remainder, zero])];
        emit.op(IrOp::And, &tests)
    };
    let corrected = emit.op(IrOp::Add, &[remainder, divisor]);
    emit.op(IrOp::Select, &[has_wrong_sign, corrected, remainder])
}

/// Both parts of an `OpIAddCarry`, an `OpISubBorrow` or a multiplication to 64 bits.
pub(super) fn wide(emit: &mut Emitter, op: Op, args: [Value; 2]) -> [Value; 2] {
    let scalar = emit.ty(args[0]).scalar;
    let args = args
        .map(|it| emit.convert(it, if op == Op::SMulExtended { Scalar::I32 } else { Scalar::U32 }));
    let parts = match op {
        Op::IAddCarry => {
            let sum = emit.op(IrOp::Add, &args);
            [sum, emit.op(IrOp::Lt, &[sum, args[0]])]
        }
        Op::ISubBorrow => [IrOp::Sub, IrOp::Lt].map(|op| emit.op(op, &args)),
        _ => [IrOp::Mul, IrOp::MulHigh].map(|op| emit.op(op, &args)),
    };
    parts.map(|part| emit.convert(part, scalar))
}

/// The functions of GLSL.std.450 that [`extended`] takes.
pub(super) fn direct_extended(function: Std) -> Option<(IrOp, Sign)> {
    Some(match function {
        Std::SAbs => (IrOp::Abs, As(Scalar::I32)),
        Std::SSign => (IrOp::Sign, As(Scalar::I32)),
        Std::SMin => (IrOp::Min, As(Scalar::I32)),
        Std::SMax => (IrOp::Max, As(Scalar::I32)),
        Std::SClamp => (IrOp::Clamp, As(Scalar::I32)),
        Std::UMin => (IrOp::Min, As(Scalar::U32)),
        Std::UMax => (IrOp::Max, As(Scalar::U32)),
        Std::UClamp => (IrOp::Clamp, As(Scalar::U32)),
        Std::FindILsb => (IrOp::FindLsb, Either),
        Std::FindSMsb => (IrOp::FindMsb, As(Scalar::I32)),
        Std::FindUMsb => (IrOp::FindMsb, As(Scalar::U32)),
        Std::NMin => (IrOp::Min, Either),
        Std::NMax => (IrOp::Max, Either),
        Std::FClamp | Std::NClamp => (IrOp::Clamp, Either),
        Std::SmoothStep => (IrOp::Smoothstep, Either),
        Std::PackDouble2x32 => (IrOp::PackDouble2x32, As(Scalar::U32)),
        Std::UnpackDouble2x32 => (IrOp::UnpackDouble2x32, Either),
        _ => return None,
    })
}

pub(super) fn extended(
    emit: &mut Emitter,
    function: Std,
    args: &[Value],
    ty: Type,
) -> Result<Value> {
    Ok(match (function, args, direct_extended(function)) {
        (Std::NMin | Std::NMax, &[a, b], Some((op, _))) => ignoring_nan(emit, op, a, b),
        (Std::NClamp, &[x, low, high], _) => {
            let raised = ignoring_nan(emit, IrOp::Max, x, low);
            ignoring_nan(emit, IrOp::Min, raised, high)
        }
        (.., Some(direct)) => with_sign(emit, direct, args, ty),
        _ => return malformed(format!("`{function:?}` has the wrong number of operands")),
    })
}

/// A minimum or a maximum that gives the other operand if one is a NaN.
fn ignoring_nan(emit: &mut Emitter, op: IrOp, a: Value, b: Value) -> Value {
    [(a, b), (b, a)].into_iter().fold(emit.op(op, &[a, b]), |result, (operand, other)| {
        let is_nan = emit.op(IrOp::IsNan, &[operand]);
        emit.op(IrOp::Select, &[is_nan, other, result])
    })
}
