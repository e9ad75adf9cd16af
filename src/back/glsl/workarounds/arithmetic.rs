//! Operations that need another spelling.

use std::borrow::Cow;

use kerneline_ir::{Inst, InstKind, Kernel, Op, Scalar, Type, Value, Values};

use super::{find, replace};

fn as_op(kernel: &Kernel, inst: Inst) -> Option<(Op, &[Value])> {
    let InstKind::Op { op, .. } = kernel[inst].kind else { return None };
    Some((op, &kernel[inst].args))
}

/// Mesa takes no shift count of 64 bits.
pub(super) fn narrow_shift_counts(kernel: &mut Cow<Kernel>) {
    let shifts = find(kernel, |inst| {
        matches!(as_op(kernel, inst), Some((Op::Shl | Op::Shr, &[_, count]))
            if kernel[count].ty.scalar.bits() == 64)
    });
    replace(kernel, shifts, |b, inst| {
        b.kernel[inst].args[1] = b.op(Op::Convert(Scalar::U32), &[b.kernel[inst].args[1]]);
        b.append(inst);
    });
}

/// Mesa 22.3 takes the high word of `x * 1` for `x`. Products of 64 bits give those, once they are in words.
pub(super) fn fold_products_with_one(kernel: &mut Cow<Kernel>) {
    fn other_factor(kernel: &Kernel, inst: Inst) -> Option<Value> {
        let (Op::MulHigh, &[a, b]) = as_op(kernel, inst)? else { return None };
        [(a, b), (b, a)]
            .into_iter()
            .find(|pair| kernel.as_int(pair.0) == Some(1))
            .map(|pair| pair.1)
    }
    let products = find(kernel, |inst| other_factor(kernel, inst).is_some());
    replace(kernel, products, |b, inst| {
        let factor = other_factor(b.kernel, inst).expect("it was found as one");
        let (op, operand) = match b.ty(factor) {
            Type::I32 => (Op::Shr, b.constant(31)),
            _ => (Op::And, b.constant(0_u32)),
        };
        b.redefine(inst, InstKind::op(op), &[factor, operand]);
    });
}

/// `-x + y` as `y - x`. In a workgroup of four, NVIDIA takes `-int(gl_LocalInvocationID.x) + 3` for
/// 3, 0, 1, 2. A tile that is read backwards has such an index.
pub(super) fn subtract_negated_terms(kernel: &mut Cow<Kernel>) {
    fn difference(kernel: &Kernel, inst: Inst) -> Option<[Value; 2]> {
        let (Op::Add, &[a, b]) = as_op(kernel, inst)? else { return None };
        let is_minus_one = |value| kernel.as_int(value).is_some_and(|it| it as i32 == -1);
        let negated = |value| match kernel.as_op(value)? {
            (Op::Neg, &[x]) => Some(x),
            (Op::Mul, &[x, factor]) if is_minus_one(factor) => Some(x),
            _ => None,
        };
        kernel[a].ty.is_index().then_some(())?;
        negated(a).map(|x| [b, x]).or_else(|| negated(b).map(|x| [a, x]))
    }
    let sums = find(kernel, |inst| difference(kernel, inst).is_some());
    replace(kernel, sums, |b, inst| {
        let operands = difference(b.kernel, inst).expect("it was found as one");
        b.redefine(inst, InstKind::op(Op::Sub), &operands);
    });
}

/// NVIDIA takes `uint64_t(uint(x))` for a `uint64_t(x)` that it has computed already, with the sign extended.
pub(super) fn pack_zero_extensions(kernel: &mut Cow<Kernel>) {
    let extends = |inst: Inst, from: Scalar| {
        matches!(as_op(kernel, inst), Some((Op::Convert(Scalar::I64 | Scalar::U64), &[word]))
            if kernel[word].ty.scalar == from)
    };
    let extensions = find(kernel, |inst| extends(inst, Scalar::U32));
    if extensions.is_empty() || find(kernel, |inst| extends(inst, Scalar::I32)).is_empty() {
        return;
    }
    replace(kernel, extensions, |b, inst| {
        let (words, ty) = (b.kernel[inst].args[0], b.ty(b.kernel[inst].results[0]));
        let pack = Op::Reinterpret(ty.scalar.into());
        let pair = |lane: u8| {
            let (index, zero) = (b.constant(i32::from(lane)), b.constant(0_u32));
            let word = if ty.is_scalar() { words } else { b.op(Op::Extract, &[words, index]) };
            b.op(Op::Construct(Type::vector(Scalar::U32, 2)), &[word, zero])
        };
        let pairs = Values::from_iter((0..ty.rows).map(pair));
        if ty.is_scalar() {
            return b.redefine(inst, InstKind::op(pack), &pairs);
        }
        let lanes = Values::from_iter(pairs.iter().map(|&pair| b.op(pack, &[pair])));
        b.redefine(inst, InstKind::op(Op::Construct(ty)), &lanes);
    });
}

/// NVIDIA takes `mat2(0.0) + x` for `mat2(x)`, which has `x` on its diagonal alone.
pub(super) fn spell_out_added_scalars(kernel: &mut Cow<Kernel>) {
    fn splat(kernel: &Kernel, inst: Inst) -> Option<(usize, Type, Value)> {
        let (Op::Add | Op::Sub, operands) = as_op(kernel, inst)? else { return None };
        kernel[operands[0]].ty.is_matrix().then_some(())?;
        (0..2).find_map(|at| match kernel.as_op(operands[at])? {
            (Op::Splat(ty), &[scalar]) => {
                kernel.as_constant(operands[1 - at]).map(|_| (at, ty, scalar))
            }
            _ => None,
        })
    }
    let sums = find(kernel, |inst| splat(kernel, inst).is_some());
    replace(kernel, sums, |b, inst| {
        let (at, ty, scalar) = splat(b.kernel, inst).expect("it was found as one");
        let precision = b.kernel[b.kernel[inst].args[at]].precision;
        let column = b.op_at(precision, Op::Splat(Type::vector(ty.scalar, ty.rows)), &[scalar]);
        let columns = vec![column; ty.columns.into()];
        b.kernel[inst].args[at] = b.op_at(precision, Op::Construct(ty), &columns);
        b.append(inst);
    });
}
