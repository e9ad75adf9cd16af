//! Arithmetic, comparisons and conversions. SPIR-V takes an integer's sign from the opcode, and the
//! IR from the type, so operands are converted to the one and the result back.

use kerneline_ir::{Constant, Op as Ir, Scalar, Type, Value, Values};
use rspirv::spirv::{GlslStd450Op as Std, Op};

use super::malformed;
use crate::dialect::spirv::{FUNCTIONS, OPCODES, Operands, meaning};
use crate::front::lower::{Emitter, Result, unsupported};

/// A value as the type that an opcode takes it for.
pub(super) fn viewed(emit: &mut Emitter, value: Value, operands: Operands) -> Result<Value> {
    let scalar = operands.view(emit.ty(value).scalar);
    if !operands.include(scalar) {
        return malformed(format!("an operand can't be `{}`", emit.ty(value)));
    }
    Ok(emit.convert(value, scalar))
}

/// A value as a type that differs at most in its sign. Any other is left for the caller to refuse.
pub(super) fn with_sign(emit: &mut Emitter, value: Value, scalar: Scalar) -> Value {
    let own = emit.ty(value).scalar;
    let is_alike = own.is_int() && scalar.is_int() && own.bits() == scalar.bits();
    if is_alike { emit.convert(value, scalar) } else { value }
}

/// An operation of a table. Operands like the first get its sign, and counts become `i32`s.
fn tabled(emit: &mut Emitter, (op, operands): (Ir, Operands), args: &[Value]) -> Result<Value> {
    let Some(&first) = args.first() else { return malformed("an operand is missing") };
    let first = viewed(emit, first, operands)?;
    let scalar = emit.ty(first).scalar;
    let is_for_words = matches!(
        op,
        Ir::BitCount
            | Ir::BitReverse
            | Ir::InsertBits
            | Ir::ExtractBits
            | Ir::FindLsb
            | Ir::FindMsb
    );
    if is_for_words && scalar.bits() != 32 {
        return unsupported(format!("`{}` of `{scalar}`", op.name()));
    }
    let rest = (1..).zip(&args[1..]).map(|(at, &arg)| match (op, at) {
        (Ir::Shl | Ir::Shr, _) => arg,
        (Ir::ExtractBits | Ir::Ldexp, _) | (Ir::InsertBits, 2..) => emit.convert(arg, Scalar::I32),
        (Ir::Refract, 2) => emit.convert(arg, scalar),
        _ => with_sign(emit, arg, scalar),
    });
    let args: Values = std::iter::once(first).chain(rest).collect();
    Ok(emit.op(op, &args))
}

/// Whether [`apply`] may take an opcode.
pub(super) fn covers(op: Op) -> bool {
    matches!(op, Op::VectorExtractDynamic | Op::VectorInsertDynamic | Op::Transpose)
        || (Op::ConvertFToU..=Op::BitCount).contains(&op)
        || (Op::SDot..=Op::SUDotAccSat).contains(&op)
}

/// The result of an opcode whose operands are all values. `is_glsl` says that a modulus was `%`.
pub(super) fn apply(
    emit: &mut Emitter,
    op: Op,
    args: &[Value],
    ty: Type,
    is_glsl: bool,
) -> Result<Value> {
    use Operands::{Float, Signed, Unsigned};
    let result = match (op, args) {
        (Op::SMod, &[x, y]) if !is_glsl => {
            let [x, y] = [viewed(emit, x, Signed)?, viewed(emit, y, Signed)?];
            floored_remainder(emit, x, y)
        }
        _ if let Some(row) = meaning(OPCODES, op) => tabled(emit, row, args)?,
        _ if let Some(opposite) = opposite(op) => {
            let fails = tabled(emit, (opposite, Float), args)?;
            emit.op(Ir::Not, &[fails])
        }
        (Op::FOrdNotEqual | Op::FUnordEqual, _) => {
            let sides = [tabled(emit, (Ir::Lt, Float), args)?, emit.op(Ir::Gt, args)];
            let differ = emit.op(Ir::Or, &sides);
            if op == Op::FOrdNotEqual { differ } else { emit.op(Ir::Not, &[differ]) }
        }
        (_, &[x])
            if let Some((from, to)) = conversion(op)
                && to.include(to.view(ty.scalar)) =>
        {
            let x = viewed(emit, x, from)?;
            emit.convert(x, to.view(ty.scalar))
        }
        (Op::Bitcast | Op::ConvertPtrToU | Op::ConvertUToPtr, &[x]) => emit.reinterpret(x, ty),
        (Op::QuantizeToF16, &[x]) => quantized(emit, x),
        (Op::Select, _) => emit.op(Ir::Select, args),
        (Op::VectorTimesScalar | Op::MatrixTimesScalar, _) => emit.broadcast(Ir::Mul, args),
        (Op::VectorTimesMatrix | Op::MatrixTimesVector | Op::MatrixTimesMatrix, _) => {
            emit.op(Ir::MatMul, args)
        }
        (Op::VectorExtractDynamic, &[vector, index]) => {
            let index = emit.as_index(index);
            emit.op(Ir::Extract, &[vector, index])
        }
        (Op::VectorInsertDynamic, &[vector, lane, index]) => {
            let index = emit.as_index(index);
            emit.op(Ir::Insert, &[vector, index, lane])
        }
        (Op::SDot | Op::SDotAccSat, _) => integer_dot(emit, [Signed, Signed], args, ty)?,
        (Op::UDot | Op::UDotAccSat, _) => integer_dot(emit, [Unsigned, Unsigned], args, ty)?,
        (Op::SUDot | Op::SUDotAccSat, _) => integer_dot(emit, [Signed, Unsigned], args, ty)?,
        _ if conversion(op).is_some() => return malformed(format!("the result can't be `{ty}`")),
        _ => return unsupported("this instruction"),
    };
    Ok(with_sign(emit, result, ty.scalar))
}

/// What a conversion takes its operand and its result for.
pub(super) fn conversion(op: Op) -> Option<(Operands, Operands)> {
    use Operands::{Float, Signed, Unsigned};
    Some(match op {
        Op::ConvertFToS => (Float, Signed),
        Op::ConvertFToU => (Float, Unsigned),
        Op::ConvertSToF => (Signed, Float),
        Op::ConvertUToF => (Unsigned, Float),
        Op::SConvert => (Signed, Operands::Int),
        Op::UConvert => (Unsigned, Operands::Int),
        Op::FConvert => (Float, Float),
        _ => return None,
    })
}

/// For a comparison that holds of a NaN, the one that holds exactly where it doesn't.
fn opposite(op: Op) -> Option<Ir> {
    match op {
        Op::FUnordLessThan => Some(Ir::Ge),
        Op::FUnordLessThanEqual => Some(Ir::Gt),
        Op::FUnordGreaterThan => Some(Ir::Le),
        Op::FUnordGreaterThanEqual => Some(Ir::Lt),
        _ => None,
    }
}

/// The remainder with the sign of the divisor.
fn floored_remainder(emit: &mut Emitter, dividend: Value, divisor: Value) -> Value {
    let remainder = emit.op(Ir::Rem, &[dividend, divisor]);
    let zero = emit.like(divisor, 0);
    let has_wrong_sign = if emit.is_ordered(zero, divisor, Ir::Lt) {
        emit.op(Ir::Lt, &[remainder, zero])
    } else {
        let signs = emit.op(Ir::Xor, &[remainder, divisor]);
        let tests = [emit.op(Ir::Lt, &[signs, zero]), emit.op(Ir::Ne, &[remainder, zero])];
        emit.op(Ir::And, &tests)
    };
    let corrected = emit.op(Ir::Add, &[remainder, divisor]);
    emit.op(Ir::Select, &[has_wrong_sign, corrected, remainder])
}

/// The nearest half, or zero where that is subnormal.
fn quantized(emit: &mut Emitter, x: Value) -> Value {
    let least = emit.constant(Constant::from(1.0_f32 / 16384.0));
    let lanes = emit.lanes(x).into_iter().map(|lane| {
        let pair = emit.vector(&[lane, lane]);
        let packed = emit.op(Ir::PackHalf2x16, &[pair]);
        let pair = emit.op(Ir::UnpackHalf2x16, &[packed]);
        let half = emit.extract(pair, 0);
        let size = emit.op(Ir::Abs, &[half]);
        let choice = [emit.op(Ir::Lt, &[size, least]), emit.like(half, 0), half];
        emit.op(Ir::Select, &choice)
    });
    let lanes: Values = lanes.collect();
    emit.vector(&lanes)
}

fn integer_dot(
    emit: &mut Emitter,
    signs: [Operands; 2],
    args: &[Value],
    ty: Type,
) -> Result<Value> {
    let mut operands = vec![viewed(emit, args[0], signs[0])?, viewed(emit, args[1], signs[1])?];
    operands.extend(args.get(2).map(|&sum| viewed(emit, sum, signs[0])).transpose()?);
    let factor = emit.ty(operands[0]);
    if ty.scalar.bits() != factor.scalar.bits().max(32) {
        return unsupported(format!("a dot product of `{factor}` that gives `{ty}`"));
    }
    let ops = if factor.is_scalar() {
        [Ir::PackedDot, Ir::PackedDotSat]
    } else {
        [Ir::IntDot, Ir::IntDotSat]
    };
    Ok(emit.op(ops[operands.len() - 2], &operands))
}

/// Both parts of an `OpIAddCarry`, an `OpISubBorrow` or a multiplication to twice the width.
pub(super) fn wide(emit: &mut Emitter, op: Op, [x, y]: [Value; 2]) -> Result<[Value; 2]> {
    let scalar = emit.ty(x).scalar;
    let sign = if op == Op::SMulExtended { Operands::Signed } else { Operands::Unsigned };
    let args = [viewed(emit, x, sign)?, viewed(emit, y, sign)?];
    let parts = match op {
        Op::IAddCarry => {
            let sum = emit.op(Ir::Add, &args);
            [sum, emit.op(Ir::Lt, &[sum, args[0]])]
        }
        Op::ISubBorrow => [Ir::Sub, Ir::Lt].map(|op| emit.op(op, &args)),
        _ if scalar.bits() != 32 => return unsupported(format!("the full product of `{scalar}`")),
        _ => [Ir::Mul, Ir::MulHigh].map(|op| emit.op(op, &args)),
    };
    Ok(parts.map(|part| emit.convert(part, scalar)))
}

/// The result of a function of `GLSL.std.450` that has only one.
pub(super) fn extended(
    emit: &mut Emitter,
    function: Std,
    args: &[Value],
    ty: Type,
) -> Result<Value> {
    let result = match (function, args, meaning(FUNCTIONS, function)) {
        (Std::NMin, &[a, b], _) => ignoring_nan(emit, Ir::Min, a, b),
        (Std::NMax, &[a, b], _) => ignoring_nan(emit, Ir::Max, a, b),
        (Std::NClamp, &[x, low, high], _) => {
            let raised = ignoring_nan(emit, Ir::Max, x, low);
            ignoring_nan(emit, Ir::Min, raised, high)
        }
        (.., Some(row)) => tabled(emit, row, args)?,
        _ => return malformed(format!("a compute shader has no such `{function:?}`")),
    };
    Ok(with_sign(emit, result, ty.scalar))
}

/// A minimum or a maximum that gives the other operand if one is a NaN.
fn ignoring_nan(emit: &mut Emitter, op: Ir, a: Value, b: Value) -> Value {
    [(a, b), (b, a)].into_iter().fold(emit.op(op, &[a, b]), |result, (operand, other)| {
        let is_nan = emit.op(Ir::IsNan, &[operand]);
        emit.op(Ir::Select, &[is_nan, other, result])
    })
}
