//! Scaled vectors whose first lane is unused.
//!
//! ```text
//! (u * 2.0 + v * 2.0).y    =>    (vec2(u.x * 2.0, u.y * 2.0) + vec2(v.x * 2.0, v.y * 2.0)).y
//! ```
//!
//! NVIDIA takes a common constant out of a sum. It looks for it in the lane that is used, where a
//! scalar has a 0, so the sum above is 0. It also makes such products of `u + u`, `log`, `radians` and `degrees`.

use std::borrow::Cow;
use std::cell::LazyCell;

use cranelift_entity::EntitySet;
use kerneline_ir::{Builder, InstKind, Kernel, Op, Precision, Value, Values};
use rustc_hash::FxHashMap;

use super::unrolling::{Known, when_known};
use super::{find, replace};

pub(super) fn scale_lanes_apart(kernel: &mut Cow<Kernel>) {
    let known = LazyCell::new(|| when_known(kernel));
    let is_factor = |&value: &Value| match kernel.as_op(value) {
        Some((Op::Splat(_), _)) => known[value] != Known::Varying,
        _ => {
            kernel.as_constant(value).is_some_and(|it| it.bits().iter().all(|&x| x == it.bits()[0]))
        }
    };
    let first_lanes = LazyCell::new(|| used_first_lanes(kernel));
    let products = find(kernel, |inst| {
        let data = &kernel[inst];
        let InstKind::Op { op, precise: false } = data.kind else { return None };
        let ty = kernel[data.results[0]].ty;
        let scales = || match op {
            Op::Mul => data.args.iter().any(is_factor),
            Op::Add => may_be_one(kernel, data.args[0], data.args[1]),
            _ => matches!(op, Op::Log | Op::Log10 | Op::Radians | Op::Degrees),
        };
        (ty.scalar.is_float()
            && !ty.is_scalar()
            && scales()
            && !first_lanes.contains(data.results[0]))
        .then_some(op)
    });
    drop((known, first_lanes));
    replace(kernel, products, |b, inst, op| {
        let (operands, result) = (b.kernel[inst].args.clone(), b.kernel[inst].results[0]);
        let parts = by_parts(b, op, &operands, b.kernel[result].precision);
        b.redefine(inst, InstKind::op(Op::Construct(b.ty(result))), &parts);
    });
}

/// Whether a driver may find two vectors equal, which at `-O0` no pass has merged.
fn may_be_one(kernel: &Kernel, a: Value, b: Value) -> bool {
    let definition =
        |value| kernel.definition(value).map(|inst| (&kernel[inst].kind, &kernel[inst].args));
    let is_built = |value| matches!(kernel.as_op(value), Some((Op::Construct(_), _)));
    a == b
        || is_built(a)
        || is_built(b)
        || definition(a).is_some_and(|it| Some(it) == definition(b))
}

/// The lanes or columns of an operation's result, from operations on scalars.
fn by_parts(b: &mut Builder, op: Op, operands: &[Value], precision: Precision) -> Values {
    let (ty, count) = b.ty(operands[0]).parts().expect("it is no scalar");
    let part = |at: u8| {
        let at = b.constant(i32::from(at));
        let take = |&whole: &Value| match b.kernel.as_op(whole) {
            Some((Op::Splat(_), &[scalar])) if ty.is_scalar() => scalar,
            _ => b.op_at(b.kernel[whole].precision, Op::Extract, &[whole, at]),
        };
        let parts = Values::from_iter(operands.iter().map(take));
        if ty.is_scalar() {
            return b.op_at(precision, op, &parts);
        }
        let lanes = by_parts(b, op, &parts, precision);
        b.op_at(precision, Op::Construct(ty), &lanes)
    };
    (0..count).map(part).collect()
}

/// The vectors whose first lane is used, and the matrices that have such a column.
fn used_first_lanes(kernel: &Kernel) -> EntitySet<Value> {
    let mut sources = FxHashMap::<Value, Values>::default();
    kernel.joins().into_iter().for_each(|(to, from)| sources.entry(to).or_default().push(from));
    let mut pending = Vec::new();
    for data in kernel.walk(kernel.body).map(|inst| &kernel[inst]) {
        let wide = data.args.iter().copied().filter(|&arg| !kernel[arg].ty.is_scalar());
        let lane = || kernel.as_int(data.args[1]).filter(|_| kernel[data.args[0]].ty.is_vector());
        match data.kind {
            // A loop's operands count through its parameters.
            InstKind::Loop(_) => {}
            InstKind::Op { op: Op::Extract, .. } if lane().is_some_and(|at| at != 0) => {}
            InstKind::Op { op: Op::Insert, .. } if lane() == Some(0) => {}
            InstKind::Op { op, .. }
                if !kernel[data.results[0]].ty.is_scalar()
                    && (op.is_lanewise()
                        || matches!(op, Op::Extract | Op::Insert | Op::Construct(_))) =>
            {
                sources.entry(data.results[0]).or_default().extend(wide);
            }
            _ => pending.extend(wide),
        }
    }
    let mut used = EntitySet::new();
    while let Some(value) = pending.pop() {
        if used.insert(value) {
            pending.extend(sources.remove(&value).into_iter().flatten());
        }
    }
    used
}
