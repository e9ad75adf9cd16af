//! Brings a kernel into the form that the writer spells: legalized, and without the guards that WGSL has itself.

use kerneline_ir::{
    AtomicOp, Builder, Constant, Inst, InstKind, Kernel, Op, Place, Scalar, Space, Value,
};

use super::{Result, lacks};
use crate::back::legalize::{self, Capabilities, Support};
use crate::dialect::Widths;
use crate::dialect::wgsl::{Origin, convertible};

pub(super) fn prepare(kernel: &Kernel, origin: Option<&Origin>) -> Result<Kernel> {
    for data in kernel.walk(kernel.body).map(|inst| &kernel[inst]) {
        let mut scalars = data.args.iter().chain(&data.results).map(|&it| kernel[it].ty.scalar);
        match scalars.find(|scalar| scalar.bits() > 32 || scalar.is_opaque()) {
            Some(Scalar::Pointer(_)) => return lacks(data.span, "a buffer reference"),
            Some(Scalar::Matrix(_)) => return lacks(data.span, "a cooperative matrix"),
            Some(scalar) => return lacks(data.span, format!("the type `{scalar}`")),
            None => {}
        }
    }
    let has_atomic = |op, scalar: Scalar| {
        use AtomicOp::*;
        scalar.is_int() && !matches!(op, Mul | Div | Rem | Shl | Shr)
    };
    // This writer has its own way with exits, whose flags stay uniform.
    let table = Capabilities {
        has_atomic: &has_atomic,
        long_exits: true,
        glsl_operations: false,
        total_division: true,
    };
    let mut kernel = legalize::legalize(kernel, &table);
    let halves = Widths { f16: true, ..Widths::default() };
    legalize::small_types(&mut kernel, Support { computes: halves, stores: halves })?;
    let mut kernel = kernel.into_owned();
    if origin.is_none() {
        legalize::to_words(&mut kernel)?;
    }
    fill_tables(&mut kernel);
    for inst in Vec::from_iter(kernel.walk(kernel.body)) {
        if let Some((position, operand)) = unguarded(&kernel, inst) {
            kernel[inst].args[position] = operand;
        }
    }
    legalize::remove_unused(&mut kernel);
    debug_assert_eq!(kerneline_ir::verify(&kernel), Ok(()));
    Ok(kernel)
}

/// A constant can't hold NaN or infinity, so a table with those becomes a variable.
fn fill_tables(kernel: &mut Kernel) {
    fn fill(b: &mut Builder, place: &Place, values: &mut impl Iterator<Item = Constant>) {
        match b.data_at(place).0 {
            kerneline_ir::DataType::Array(_, length) => {
                (0..length.unwrap_or(0)).for_each(|index| {
                    let part = b.part(place, index);
                    fill(b, &part, values);
                })
            }
            _ => values.next().into_iter().for_each(|value| {
                let value = b.constant(value);
                b.store(place, value);
            }),
        }
    }
    let mut b = Builder::new(kernel);
    for memory in b.kernel.memories.keys() {
        let data = &mut b.kernel[memory];
        if data.space == Space::Table && !data.initial.iter().all(super::expressions::has_literals)
        {
            data.space = Space::Local;
            let values = std::mem::take(&mut data.initial);
            fill(&mut b, &memory.into(), &mut values.into_iter());
        }
    }
    let (stores, body) = (b.detach(), kernel.body);
    kernel[body].insts.splice(..0, stores);
}

/// An operand's position, and what may stand there since WGSL's operation does the rest itself.
fn unguarded(kernel: &Kernel, inst: Inst) -> Option<(usize, Value)> {
    let InstKind::Op { op, .. } = kernel[inst].kind else { return None };
    let is = |value, number| legalize::is_number(kernel, value, number);
    let beside = |op, value, number| legalize::beside(kernel, op, value, number);
    let scalar = kernel[kernel[inst].args[0]].ty.scalar;
    match (op, &kernel[inst].args[..]) {
        (Op::Shl | Op::Shr, &[_, count]) => Some((1, beside(Op::And, count, 31.0)?)),
        (Op::Div | Op::Rem | Op::Mod, &[_, divisor]) if scalar == Scalar::U32 => {
            Some((1, beside(Op::Max, divisor, 1.0)?))
        }
        (Op::Div, &[dividend, divisor]) if scalar == Scalar::I32 => {
            let (Op::Select, &[test, one, plain]) = kernel.as_op(divisor)? else { return None };
            // The passes drop the test for overflow where there can be none.
            let guards_zero = is(one, 1.0) && beside(Op::Eq, test, 0.0) == Some(plain);
            (guards_zero || legalize::replaced_by_one(kernel, dividend, divisor).is_some())
                .then_some((1, plain))
        }
        (Op::Convert(to), &[fitting]) if scalar.is_float() && to.is_int() => {
            let (Op::Clamp, &[float, low, high]) = kernel.as_op(fitting)? else { return None };
            let [least, most] = convertible(scalar, to);
            (is(low, least) && is(high, most)).then_some((0, float))
        }
        _ => None,
    }
}
