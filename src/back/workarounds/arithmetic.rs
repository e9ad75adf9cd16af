//! Operations that need another spelling.

use std::borrow::Cow;
use std::cell::LazyCell;

use kerneline_ir::{Constant, InstKind, Kernel, Op, Scalar, Type, Value, Values};

use super::unrolling::{Known, folded, folds_to, when_known};
use super::{Matches, as_op, find, hide_operands, replace};

/// Whether some instruction converts between two such scalars.
fn converts(kernel: &Kernel, is_meant: impl Fn(Scalar, Scalar) -> bool) -> bool {
    kernel.walk(kernel.body).any(|inst| {
        matches!(as_op(kernel, inst), Some((Op::Convert(to), &[x])) if is_meant(kernel[x].ty.scalar, to))
    })
}

/// Mesa takes no shift count of 64 bits.
pub(super) fn narrow_shift_counts(kernel: &mut Cow<Kernel>) {
    let shifts = find(kernel, |inst| match as_op(kernel, inst)? {
        (Op::Shl | Op::Shr, &[_, count]) if kernel[count].ty.scalar.is_long() => Some(count),
        _ => None,
    });
    replace(kernel, shifts, |b, inst, count| {
        b.kernel[inst].args[1] = b.op(Op::Convert(Scalar::U32), &[count]);
        b.append(inst);
    });
}

/// Mesa 22.3 gets the high word of a product with 1 wrong, and of an unsigned one with all ones, and may
/// crash on it. Products of 64 bits give those, once they are in words.
pub(super) fn hide_simple_factors(kernel: &mut Cow<Kernel>) {
    let is_simple = |it: &Constant| it.bits().iter().any(|&bits| matches!(bits as i32, 1 | -1));
    hide_known_operands(kernel, |kernel, op, factor| {
        op == Op::MulHigh && kernel.as_constant(factor).is_none_or(is_simple)
    });
}

/// Mesa 22.3 crashes as it compares two constant bounds of an integer of 64 bits.
pub(super) fn hide_long_bounds(kernel: &mut Cow<Kernel>) {
    hide_known_operands(kernel, |kernel, op, bound| {
        matches!(op, Op::Min | Op::Max | Op::Clamp) && kernel[bound].ty.scalar.is_long()
    });
}

/// The operands that `is_meant` picks, and that a driver may know the value of, by their positions.
fn known_operands(
    kernel: &Kernel,
    is_meant: impl Fn(&Kernel, Op, Value) -> bool,
) -> Matches<Vec<usize>> {
    let known = LazyCell::new(|| when_known(kernel));
    find(kernel, |inst| {
        let (op, args) = as_op(kernel, inst)?;
        let is_found =
            |&at: &usize| is_meant(kernel, op, args[at]) && known[args[at]] != Known::Varying;
        Some(Vec::from_iter((0..args.len()).filter(is_found))).filter(|all| !all.is_empty())
    })
}

fn hide_known_operands(kernel: &mut Cow<Kernel>, is_meant: impl Fn(&Kernel, Op, Value) -> bool) {
    let operands = known_operands(kernel, is_meant);
    replace(kernel, operands, hide_operands);
}

/// `-x + y` as `y - x`. In a workgroup of four, NVIDIA takes `-int(gl_LocalInvocationID.x) + 3` for
/// 3, 0, 1, 2. A tile that is read backwards has such an index.
pub(super) fn subtract_negated_terms(kernel: &mut Cow<Kernel>) {
    let is_minus_one = |value| kernel.as_int(value).is_some_and(|it| it as i32 == -1);
    let negated = |value| match kernel.as_op(value)? {
        (Op::Neg, &[x]) => Some(x),
        (Op::Mul, &[x, factor]) if is_minus_one(factor) => Some(x),
        _ => None,
    };
    let sums = find(kernel, |inst| match as_op(kernel, inst)? {
        (Op::Add, &[a, b]) if kernel[a].ty.is_index() => {
            negated(a).map(|x| [b, x]).or_else(|| negated(b).map(|x| [a, x]))
        }
        _ => None,
    });
    replace(kernel, sums, |b, inst, operands| b.redefine(inst, InstKind::op(Op::Sub), &operands));
}

/// NVIDIA takes `uint64_t(uint(x))` for a `uint64_t(x)` that it has computed already, with the sign extended.
pub(super) fn pack_zero_extensions(kernel: &mut Cow<Kernel>) {
    if converts(kernel, |from, to| from == Scalar::I32 && to.is_long()) {
        pack_extensions(kernel, Scalar::U32);
    }
}

/// Mesa 22.3 gets `int64_t(x) < 1l` wrong for every `int`, with any small constant, on GL and Vulkan.
pub(super) fn pack_sign_extensions(kernel: &mut Cow<Kernel>) {
    let is_limit = |kernel: &Kernel, op, operand: Value| {
        matches!(op, Op::Lt | Op::Le | Op::Gt | Op::Ge) && kernel[operand].ty.scalar == Scalar::I64
    };
    if !known_operands(kernel, is_limit).is_empty() {
        pack_extensions(kernel, Scalar::I32);
    }
}

/// Spells each conversion of such a word to 64 bits as a pair of words.
fn pack_extensions(kernel: &mut Cow<Kernel>, from: Scalar) {
    let extensions = find(kernel, |inst| match as_op(kernel, inst)? {
        (Op::Convert(to), &[x]) if to.is_long() && kernel[x].ty.scalar == from => Some(x),
        _ => None,
    });
    replace(kernel, extensions, |b, inst, words| {
        let ty = b.ty(b.kernel[inst].results[0]);
        let pack = Op::Reinterpret(ty.scalar.into());
        let pair = |lane: u8| {
            let (index, top) = (b.constant(i32::from(lane)), b.constant(31));
            let word = if ty.is_scalar() { words } else { b.op(Op::Extract, &[words, index]) };
            let high =
                if from.is_signed() { b.op(Op::Shr, &[word, top]) } else { b.constant(0_u32) };
            b.op(Op::Construct(Type::vector(from, 2)), &[word, high])
        };
        let pairs = Values::from_iter((0..ty.rows).map(pair));
        if ty.is_scalar() {
            return b.redefine(inst, InstKind::op(pack), &pairs);
        }
        let lanes = Values::from_iter(pairs.iter().map(|&pair| b.op(pack, &[pair])));
        b.redefine(inst, InstKind::op(Op::Construct(ty)), &lanes);
    });
}

/// NVIDIA gets `float(uint(bitfieldExtract(x, 0, 8)))` wrong for a signed byte or half, and so a
/// division, which goes through floats. Two shifts give the same field.
pub(super) fn shift_out_signed_fields(kernel: &mut Cow<Kernel>) {
    let goes_through_floats = |inst| match as_op(kernel, inst) {
        Some((Op::Div | Op::Rem | Op::Mod | Op::Convert(Scalar::F32 | Scalar::F64), &[x, ..])) => {
            kernel[x].ty.scalar == Scalar::U32
        }
        _ => false,
    };
    let fields = find(kernel, |inst| {
        let (Op::ExtractBits, &[x, offset, bits]) = as_op(kernel, inst)? else { return None };
        match (kernel[x].ty.scalar, kernel.as_int(offset)?, kernel.as_int(bits)?) {
            (Scalar::I32, offset @ 0.., bits @ (8 | 16)) if offset + bits <= 32 => {
                Some((x, [32 - bits - offset, 32 - bits]))
            }
            _ => None,
        }
    });
    if fields.is_empty() || !kernel.walk(kernel.body).any(goes_through_floats) {
        return;
    }
    replace(kernel, fields, |b, inst, (x, counts)| {
        let [left, right] = counts.map(|count| b.constant(Constant::splat(b.ty(x), count)));
        let at_top = b.op(Op::Shl, &[x, left]);
        b.redefine(inst, InstKind::op(Op::Shr), &[at_top, right]);
    });
}

/// NVIDIA may take `abs(int(x))` for `int(abs(x))` where `x` has 64 bits, also with lanes in between.
pub(super) fn hide_narrowing_from_abs(kernel: &mut Cow<Kernel>) {
    if !converts(kernel, |from, to| from.is_long() && to.is_int() && to.is_word()) {
        return;
    }
    let magnitudes = find(kernel, |inst| match as_op(kernel, inst)? {
        (Op::Abs, &[x]) if kernel[x].ty.scalar == Scalar::I32 => Some([0]),
        _ => None,
    });
    replace(kernel, magnitudes, hide_operands);
}

/// NVIDIA takes `abs(x) < 0` for false, but the least `int` is its own magnitude. It is in `max(x, -x)` too.
/// The test may lie beyond any branch or loop, so one test of a sign counts for all the kernel.
pub(super) fn spell_out_tested_abs(kernel: &mut Cow<Kernel>) {
    let magnitudes = find(kernel, |inst| match as_op(kernel, inst)? {
        (Op::Abs, &[x]) if kernel[x].ty.scalar.is_int() => Some(x),
        _ => None,
    });
    let known = LazyCell::new(|| when_known(kernel));
    let may_be_zero = |value| match known[value] {
        Known::Constant => folded(kernel, value).is_none_or(|it| it.bits().contains(&0)),
        Known::Peeled | Known::Unrolled => true,
        Known::Varying => false,
    };
    let tests_a_sign = |inst| match as_op(kernel, inst) {
        Some((Op::Lt | Op::Ge, &[x, zero]) | (Op::Gt | Op::Le, &[zero, x])) => {
            kernel[x].ty.scalar.is_signed() && may_be_zero(zero)
        }
        Some((Op::Sign, &[x])) => kernel[x].ty.scalar.is_int(),
        _ => false,
    };
    if magnitudes.is_empty() || !kernel.walk(kernel.body).any(tests_a_sign) {
        return;
    }
    replace(kernel, magnitudes, |b, inst, x| {
        let negated = b.op(Op::Neg, &[x]);
        b.redefine(inst, InstKind::op(Op::Max), &[x, negated]);
    });
}

/// NVIDIA takes `mat2(0.0) + x` for `mat2(x)`, which has `x` on its diagonal alone.
pub(super) fn spell_out_added_scalars(kernel: &mut Cow<Kernel>) {
    let sums = find(kernel, |inst| {
        let (Op::Add | Op::Sub, operands) = as_op(kernel, inst)? else { return None };
        kernel[operands[0]].ty.is_matrix().then_some(())?;
        (0..2).find_map(|at| match kernel.as_op(operands[at])? {
            (Op::Splat(ty), &[scalar]) => {
                kernel.as_constant(operands[1 - at]).map(|_| (at, ty, scalar))
            }
            _ => None,
        })
    });
    replace(kernel, sums, |b, inst, (at, ty, scalar)| {
        let precision = b.kernel[b.kernel[inst].args[at]].precision;
        let column = b.op_at(precision, Op::Splat(Type::vector(ty.scalar, ty.rows)), &[scalar]);
        let columns = vec![column; ty.columns.into()];
        b.kernel[inst].args[at] = b.op_at(precision, Op::Construct(ty), &columns);
        b.append(inst);
    });
}

/// NVIDIA takes `bitCount`, `findLSB` and `findMSB` of a `uint` for a `uint`, so that `max(findMSB(0u), 0)` is -1.
/// A conversion there and back restores the sign.
pub(super) fn sign_bit_counts(kernel: &mut Cow<Kernel>) {
    let counts = find(kernel, |inst| match as_op(kernel, inst)? {
        (op @ (Op::BitCount | Op::FindLsb | Op::FindMsb), &[x])
            if !kernel[x].ty.scalar.is_signed() =>
        {
            Some((op, x))
        }
        _ => None,
    });
    replace(kernel, counts, |b, inst, (op, x)| {
        let result = &mut b.kernel.values[b.kernel.insts[inst].results[0]];
        // In fewer bits, -1 might not come back.
        let (scalar, precision) = (result.ty.scalar, std::mem::take(&mut result.precision));
        let count = b.op_at(precision, op, &[x]);
        let unsigned = b.op(Op::Convert(Scalar::U32), &[count]);
        b.redefine(inst, InstKind::op(Op::Convert(scalar)), &[unsigned]);
    });
}

/// NVIDIA makes a saturation of `max(min(x, 1.0), 2.0)` and of `min(max(x, 0.0), -1.0)`, which loses the outer bound.
pub(super) fn hide_crossed_bounds(kernel: &mut Cow<Kernel>) {
    let bounds = find(kernel, |inst| {
        let (op @ (Op::Min | Op::Max | Op::Clamp), args) = as_op(kernel, inst)? else {
            return None;
        };
        kernel[args[0]].ty.scalar.is_float().then_some(())?;
        let has = |inner, bound| args.iter().any(|&it| is_bounded(kernel, it, inner, bound));
        let raises = op != Op::Min && has(Op::Min, 1.0);
        let lowers = op != Op::Max && has(Op::Max, 0.0);
        let crosses = |&at: &usize| {
            let crosses = |bound| (raises && at != 2 && bound > 1.0) || (lowers && bound < 0.0);
            (raises || lowers)
                && folded(kernel, args[at]).is_some_and(|it| it.floats().any(crosses))
        };
        (0..args.len()).find(crosses).map(|at| [at])
    });
    replace(kernel, bounds, hide_operands);
}

/// Whether a float is the `min` or the `max` of a constant and something else.
fn is_bounded(kernel: &Kernel, value: Value, by: Op, bound: f64) -> bool {
    let is_bound = |&it: &Value| folds_to(kernel, it, bound);
    match kernel.as_op(value) {
        Some((Op::Convert(_), &[x])) if kernel[x].ty == kernel[value].ty => {
            is_bounded(kernel, x, by, bound)
        }
        found => found.is_some_and(|(op, args)| op == by && args.iter().any(is_bound)),
    }
}

/// NVIDIA may find `0u - x < 0u` true. No unsigned number is below 0, so 0 can stand for the other operand.
pub(super) fn fold_tests_for_negative(kernel: &mut Cow<Kernel>) {
    let tests = find(kernel, |inst| match as_op(kernel, inst)? {
        (op @ (Op::Lt | Op::Ge), &[_, zero]) | (op @ (Op::Gt | Op::Le), &[zero, _]) => {
            (kernel[zero].ty.scalar == Scalar::U32 && folds_to(kernel, zero, 0.0))
                .then_some((op, zero))
        }
        _ => None,
    });
    replace(kernel, tests, |b, inst, (op, zero)| b.redefine(inst, InstKind::op(op), &[zero, zero]));
}

/// NVIDIA gets `!(floor(x) > 0.0)` wrong, where it tests the flags that the rounding has set.
pub(super) fn hide_zero_from_roundings(kernel: &mut Cow<Kernel>) {
    let zeros = find(kernel, |inst| {
        let (Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge, args) = as_op(kernel, inst)?
        else {
            return None;
        };
        let is_rounded = |value| matches!(kernel.as_op(value), Some((Op::Floor | Op::Ceil, _)));
        (0..2)
            .find(|&at| is_rounded(args[1 - at]) && folds_to(kernel, args[at], 0.0))
            .map(|at| [at])
    });
    replace(kernel, zeros, hide_operands);
}
