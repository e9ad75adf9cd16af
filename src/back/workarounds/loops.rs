//! The tests and the parameters of loops.

use std::borrow::Cow;

use kerneline_ir::{
    Builder, Constant, InstKind, Kernel, Op, Precision, Region, Scalar, Value, ValueDef, Values,
};
use kerneline_passes::defined_in;

use super::unrolling::folded;
use super::{EXACT_IN_FLOAT, as_op, find, is_group, magnitude, replace};

/// ```text
/// for (uint i = 0x7FFFFFFEu; i != end; i++) s += a[clamp(g + (int(i) - 0x7FFFFFFE), 0, last)];
/// ```
///
/// NVIDIA may never leave such a loop, on GL and on Vulkan. It does if the large constant is hidden, so it
/// seems to take the counter for one that never wraps. A hidden counter is no longer one to it.
pub(super) fn hide_counters_from_equality(kernel: &mut Cow<Kernel>) {
    let tests = find(kernel, |inst| {
        let (Op::Eq | Op::Ne, args) = as_op(kernel, inst)? else { return None };
        args.iter().position(|&arg| is_counter(kernel, arg))
    });
    let is_large = |&value: &Value| {
        let number = folded(kernel, value).and_then(|it| it.as_int());
        number.is_some_and(|it| magnitude(it) > EXACT_IN_FLOAT)
    };
    let adds_much = |inst| matches!(as_op(kernel, inst), Some((Op::Add | Op::Sub, args)) if args.iter().any(is_large));
    if !tests.is_empty() && kernel.walk(kernel.body).any(adds_much) {
        replace(kernel, tests, |b, inst, at| {
            let counter = b.kernel[inst].args[at];
            b.kernel[inst].args[at] = hidden(b, counter, b.kernel[counter].precision);
            b.append(inst);
        });
    }
}

/// Whether a value is an integer parameter to which each iteration adds something.
fn is_counter(kernel: &Kernel, value: Value) -> bool {
    let ValueDef::Param(body) = kernel[value].def else { return false };
    let steps = |(param, next)| {
        param == value
            && matches!(kernel.as_op(next), Some((Op::Add | Op::Sub, args)) if args.contains(&value))
    };
    kernel[value].ty.is_index() && carried(kernel, body).any(steps)
}

/// ```text
/// mediump float m = x * x;  for (i = 0; i < n; i++) s = m;
/// ```
///
/// NVIDIA's Vulkan driver crashes if the next value of a parameter comes from outside the loop, and only one of
/// the two is `RelaxedPrecision`. A select at the parameter's precision makes it a value of the loop.
pub(super) fn convert_invariants_inside(kernel: &mut Cow<Kernel>) {
    let loops = find(kernel, |inst| {
        let InstKind::Loop(body) = kernel[inst].kind else { return None };
        // Not every value of low precision gets the decoration, so two such may differ as well.
        let may_differ = |&(_, (param, next)): &(usize, (Value, Value))| {
            kernel[param].ty.scalar == Scalar::F32
                && kernel[param].precision.min(kernel[next].precision) < Precision::High
                && kernel.as_constant(next).is_none()
        };
        let mut found = Vec::from_iter(carried(kernel, body).enumerate().filter(may_differ));
        let inside = (!found.is_empty()).then(|| defined_in(kernel, body))?;
        found.retain(|(_, (_, next))| !inside.contains(next));
        (!found.is_empty()).then_some((body, found))
    });
    replace(kernel, loops, |b, inst, (body, found)| {
        let mut inner = Builder::new(b.kernel);
        inner.span = b.span;
        for (at, (param, next)) in found {
            let precision = inner.kernel[param].precision;
            let converted = hidden(&mut inner, next, precision);
            inner.kernel[body].end.values_mut().expect("it yields")[at] = converted;
        }
        let selects = inner.detach();
        b.kernel[body].insts.extend(selects);
        b.append(inst);
    });
}

/// A select that gives `value`. It goes column by column, since SPIR-V before 1.4 has none of matrices.
fn hidden(b: &mut Builder, value: Value, precision: Precision) -> Value {
    let ty = b.ty(value);
    if !ty.is_matrix() {
        // A loop's second exit tests the first axis, so a driver would fold that test here.
        let (never, zero) = (is_group(b, 1, u32::MAX), b.constant(Constant::zero(ty)));
        return b.op_at(precision, Op::Select, &[never, zero, value]);
    }
    let columns = Values::from_iter((0..ty.columns).map(|at| {
        let at = b.constant(i32::from(at));
        let column = b.op_at(precision, Op::Extract, &[value, at]);
        hidden(b, column, precision)
    }));
    b.op_at(precision, Op::Construct(ty), &columns)
}

/// Each parameter of a loop's body, with its value in the next iteration.
fn carried(kernel: &Kernel, body: Region) -> impl Iterator<Item = (Value, Value)> {
    let next = if kernel.yields(body) { kernel[body].end.values() } else { &[] };
    kernel[body].params.iter().copied().zip(next.iter().copied())
}
