//! Clamps the computed indices into vectors and matrices, once nothing moves any more.
//!
//! ```text
//! for j in 0..n { s += v[k]; }    =>    x = v[min(u32(k), 3)]; for j in 0..n { s += x; }
//! ```
//!
//! In the IR a lane that doesn't exist is only an open result, so passes move `extract` and `insert`
//! out of their guards like any arithmetic. In GLSL and SPIR-V it is undefined behaviour, and a
//! driver may take it for an address. A clamp changes no result that was defined.

use kerneline_ir::{Inst, InstKind, Kernel, Op, Scalar, Type, Value};
use smallvec::SmallVec;

use crate::analysis::range::Range;

/// How many operations deep an index is followed.
const MAX_DEPTH: u32 = 4;

pub(crate) fn clamp_lanes(kernel: &mut Kernel) {
    if !kernel.walk(kernel.body).any(|inst| last_lane_if_stray(kernel, inst).is_some()) {
        return;
    }
    kernel.rewrite(|b, inst| {
        if let Some(last) = last_lane_if_stray(b.kernel, inst) {
            let mut index = b.kernel[inst].args[1];
            if b.ty(index) != Type::U32 {
                index = b.op(Op::Convert(Scalar::U32), &[index]);
            }
            let last = b.constant(last);
            b.kernel[inst].args[1] = b.op(Op::Min, &[index, last]);
        }
        b.append(inst);
    });
}

/// The greatest index that an `extract` or an `insert` may take, unless its own is proven no greater.
fn last_lane_if_stray(kernel: &Kernel, inst: Inst) -> Option<u32> {
    let data = &kernel[inst];
    let InstKind::Op { op: Op::Extract | Op::Insert, .. } = data.kind else { return None };
    let last = u32::from(kernel[data.args[0]].ty.parts()?.1) - 1;
    (!Range::new(0, last.into()).contains(range(kernel, data.args[1], MAX_DEPTH))).then_some(last)
}

/// What an integer may be wherever it is computed. Guards don't count, since it may have left them.
fn range(kernel: &Kernel, value: Value, depth: u32) -> Range {
    let ty = kernel[value].ty;
    match (kernel.as_int(value), kernel.as_op(value)) {
        (Some(number), _) => Range::exactly(number),
        (_, Some((op, operands))) if ty.is_index() && depth > 0 => {
            let ranges = operands.iter().map(|&operand| range(kernel, operand, depth - 1));
            Range::of(op, &SmallVec::<[Range; 4]>::from_iter(ranges), ty)
        }
        _ => Range::all(ty),
    }
}
