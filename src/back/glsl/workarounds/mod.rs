//! Rewrites valid code that some GL driver refuses or gets wrong, from IR to IR. Each rewrite gives
//! its cause, and leaves all other kernels as they are.
//!
//! "NVIDIA" is its driver 580, for ES and desktop GL alike.

mod arithmetic;
mod parts;
mod runtime_arrays;
mod stale_copies;
mod unrolling;

use std::borrow::Cow;

use kerneline_ir::{Builder, Input, Inst, Kernel, Op, Value};

pub(super) fn apply(kernel: &mut Cow<Kernel>) {
    stale_copies::protect(kernel);
    arithmetic::narrow_shift_counts(kernel);
    arithmetic::fold_products_with_one(kernel);
    arithmetic::subtract_negated_terms(kernel);
    arithmetic::pack_zero_extensions(kernel);
    arithmetic::spell_out_added_scalars(kernel);
    parts::access_rows_apart(kernel);
    parts::choose_among_lanes(kernel);
    runtime_arrays::hide_unrolled_indices(kernel);
    runtime_arrays::keep_measured_blocks(kernel);
    debug_assert_eq!(kerneline_ir::verify(kernel), Ok(()));
}

/// Has `emit` build what stands in the place of each of some instructions. Copies no kernel without one.
fn replace(kernel: &mut Cow<Kernel>, mut insts: Vec<Inst>, emit: impl Fn(&mut Builder, Inst)) {
    if !insts.is_empty() {
        insts.sort_unstable();
        kernel.to_mut().rewrite(|b, inst| match insts.binary_search(&inst) {
            Ok(_) => emit(b, inst),
            Err(_) => b.append(inst),
        });
    }
}

fn find(kernel: &Kernel, is_meant: impl Fn(Inst) -> bool) -> Vec<Inst> {
    kernel.walk(kernel.body).filter(|&inst| is_meant(inst)).collect()
}

/// A condition that always holds, and that no compiler can fold.
fn is_running(b: &mut Builder) -> Value {
    let operands = [b.input(Input::GroupCount(0)), b.constant(0_u32)];
    b.op(Op::Ne, &operands)
}
