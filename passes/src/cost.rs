//! What operations cost, for the e-graph and for coarsening. A GPU's [profile](crate::profile) has the
//! costs of accesses.

use kerneline_ir::{Kernel, Op, Scalar, Type, Value};

/// Roughly the time that one lane of an operation takes.
pub(crate) type Cost = u32;

/// The cost of an addition.
pub(crate) const INSTRUCTION: Cost = 2;

/// The cost of an operation with a result of type `ty`.
pub(crate) fn op_cost(op: Op, ty: Type) -> Cost {
    match op {
        // These mostly rename registers. They cost a little, so that the spelling with fewer wins.
        Op::Convert(to) if to.is_int() => 1,
        Op::Bitcast(_) | Op::Extract | Op::Construct(_) | Op::Splat(_) => 1,
        // GPUs have no integer divider, and signs take more steps still.
        Op::Div | Op::Rem | Op::Mod if ty.scalar == Scalar::I32 => 30 * INSTRUCTION,
        Op::Div | Op::Rem | Op::Mod if ty.scalar == Scalar::U32 => 20 * INSTRUCTION,
        Op::Div | Op::Rem | Op::Mod | Op::Pow => 4 * INSTRUCTION,
        Op::Clamp => 2 * INSTRUCTION,
        Op::Insert => INSTRUCTION + 1,
        _ => INSTRUCTION,
    }
}

/// The cost of the operation that defines a value, where its operands are known too.
pub(crate) fn value_cost(kernel: &Kernel, value: Value) -> Cost {
    let ty = kernel[value].ty;
    match kernel.as_op(value) {
        // Drivers divide by a constant with a multiplication and some shifts.
        Some((Op::Div | Op::Rem | Op::Mod, &[_, divisor]))
            if ty.scalar.is_int() && kernel.as_constant(divisor).is_some() =>
        {
            8 * INSTRUCTION
        }
        Some((op, _)) => op_cost(op, ty),
        None => 0,
    }
}
