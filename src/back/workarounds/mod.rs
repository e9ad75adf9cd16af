//! Rewrites valid code that some driver refuses or gets wrong, from IR to IR. Each rewrite gives
//! its cause, and leaves all other kernels as they are.
//!
//! "NVIDIA" is its driver 580, for ES and desktop GL alike.

mod arithmetic;
mod fixed_arrays;
mod halves;
mod lone_exits;
mod parts;
mod runtime_arrays;
mod stale_copies;
mod unrolling;
mod views;
mod wide_numbers;

use std::borrow::Cow;

use kerneline_ir::{Builder, Constant, Input, Inst, Kernel, Op, Value};
use rustc_hash::FxHashMap;

pub(super) fn for_vulkan(kernel: &mut Cow<Kernel>) {
    arithmetic::pack_sign_extensions(kernel);
    lone_exits::add_second_exits(kernel);
    debug_assert_eq!(kerneline_ir::verify(kernel), Ok(()));
}

pub(super) fn for_gl(kernel: &mut Cow<Kernel>) {
    wide_numbers::index_columns_in_memory(kernel);
    wide_numbers::split_elements(kernel);
    fixed_arrays::zero_stray_indices(kernel);
    stale_copies::protect(kernel);
    arithmetic::narrow_shift_counts(kernel);
    arithmetic::hide_simple_factors(kernel);
    arithmetic::hide_long_bounds(kernel);
    arithmetic::subtract_negated_terms(kernel);
    arithmetic::pack_zero_extensions(kernel);
    arithmetic::pack_sign_extensions(kernel);
    arithmetic::shift_out_signed_fields(kernel);
    arithmetic::hide_narrowing_from_abs(kernel);
    arithmetic::spell_out_added_scalars(kernel);
    halves::hide_packed_halves(kernel);
    parts::access_rows_apart(kernel);
    parts::choose_among_lanes(kernel);
    runtime_arrays::hide_large_offsets(kernel);
    runtime_arrays::hide_unrolled_indices(kernel);
    runtime_arrays::keep_measured_blocks(kernel);
    views::order_writes(kernel);
    lone_exits::add_second_exits(kernel);
    debug_assert_eq!(kerneline_ir::verify(kernel), Ok(()));
}

/// The instructions that a pattern matches, each with what it found out.
type Matches<T> = FxHashMap<Inst, T>;

fn find<T>(kernel: &Kernel, pattern: impl Fn(Inst) -> Option<T>) -> Matches<T> {
    kernel.walk(kernel.body).filter_map(|inst| Some((inst, pattern(inst)?))).collect()
}

/// Has `emit` build what stands in the place of each match. Copies no kernel without one.
fn replace<T>(
    kernel: &mut Cow<Kernel>,
    mut matches: Matches<T>,
    emit: impl Fn(&mut Builder, Inst, T),
) {
    if !matches.is_empty() {
        kernel.to_mut().rewrite(|b, inst| match matches.remove(&inst) {
            Some(found) => emit(b, inst, found),
            None => b.append(inst),
        });
    }
}

/// A condition that always holds, and that no compiler can fold.
fn is_running(b: &mut Builder) -> Value {
    let operands = [b.input(Input::GroupCount(0)), b.constant(0_u32)];
    b.op(Op::Ne, &operands)
}

/// The operands of a select that gives `value`, and hides where that comes from.
fn hiding(b: &mut Builder, value: Value) -> [Value; 3] {
    [is_running(b), value, b.constant(Constant::zero(b.ty(value)))]
}

/// Appends an instruction with the operands at some positions hidden.
fn hide_operands(b: &mut Builder, inst: Inst, positions: impl IntoIterator<Item = usize>) {
    for at in positions {
        let operands = hiding(b, b.kernel[inst].args[at]);
        b.kernel[inst].args[at] = b.op(Op::Select, &operands);
    }
    b.append(inst);
}
