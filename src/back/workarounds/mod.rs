//! Rewrites valid code that some driver refuses or gets wrong, from IR to IR. Each rewrite gives
//! its cause, and leaves all other kernels as they are.
//!
//! "NVIDIA" is its driver 580, for ES and desktop GL alike.

mod arithmetic;
mod complements;
mod dead_writes;
mod halves;
mod lanes;
mod lone_exits;
mod loops;
mod members;
mod parts;
mod runtime_arrays;
mod stale_copies;
mod stray_indices;
mod unrolling;
mod views;
mod wide_numbers;

use std::borrow::Cow;

use kerneline_ir::{Builder, Constant, Input, Inst, InstKind, Kernel, Op, Place, Value};
use rustc_hash::FxHashMap;

/// The greatest integer up to which a float holds all.
const EXACT_IN_FLOAT: u64 = 1 << 24;

pub(super) fn for_vulkan(kernel: &mut Cow<Kernel>) {
    arithmetic::pack_sign_extensions(kernel);
    dead_writes::fence_atomics(kernel);
    loops::convert_invariants_inside(kernel);
    loops::hide_counters_from_equality(kernel);
    lone_exits::add_second_exits(kernel);
    debug_assert_eq!(kerneline_ir::verify(kernel), Ok(()));
}

pub(super) fn for_gl(kernel: &mut Cow<Kernel>) {
    wide_numbers::index_columns_in_memory(kernel);
    wide_numbers::split_elements(kernel);
    stray_indices::zero_stray_indices(kernel);
    dead_writes::fence_atomics(kernel);
    parts::rebuild_matrices(kernel);
    parts::hide_negative_updates(kernel);
    members::hide_constant_addresses(kernel);
    stale_copies::protect(kernel);
    arithmetic::narrow_shift_counts(kernel);
    arithmetic::hide_simple_factors(kernel);
    arithmetic::hide_long_bounds(kernel);
    arithmetic::subtract_negated_terms(kernel);
    arithmetic::pack_zero_extensions(kernel);
    arithmetic::pack_sign_extensions(kernel);
    arithmetic::shift_out_signed_fields(kernel);
    arithmetic::hide_narrowing_from_abs(kernel);
    arithmetic::spell_out_tested_abs(kernel);
    arithmetic::spell_out_added_scalars(kernel);
    arithmetic::sign_bit_counts(kernel);
    arithmetic::hide_crossed_bounds(kernel);
    arithmetic::hide_zero_from_roundings(kernel);
    arithmetic::fold_tests_for_negative(kernel);
    complements::subtract_from_ones(kernel);
    lanes::scale_lanes_apart(kernel);
    halves::hide_packed_halves(kernel);
    parts::access_rows_apart(kernel);
    parts::choose_among_lanes(kernel);
    runtime_arrays::hide_large_offsets(kernel);
    runtime_arrays::hide_unrolled_indices(kernel);
    runtime_arrays::keep_measured_blocks(kernel);
    loops::hide_counters_from_equality(kernel);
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

fn as_op(kernel: &Kernel, inst: Inst) -> Option<(Op, &[Value])> {
    let InstKind::Op { op, .. } = kernel[inst].kind else { return None };
    Some((op, &kernel[inst].args))
}

/// How far a word is from 0, if it is taken as signed.
fn magnitude(word: impl Into<i64>) -> u64 {
    (word.into() as i32).unsigned_abs().into()
}

/// A condition that always holds, and that no compiler can fold.
fn is_running(b: &mut Builder) -> Value {
    let operands = [b.input(Input::GroupCount(0)), b.constant(0_u32)];
    b.op(Op::Ne, &operands)
}

/// A condition that never holds for a great enough `id`. It serves Vulkan too: engines translate
/// SPIR-V to HLSL, which lacks the number of groups.
fn is_group(b: &mut Builder, axis: u8, id: u32) -> Value {
    let operands = [b.input(Input::GroupId(axis)), b.constant(id)];
    b.op(Op::Eq, &operands)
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

/// Appends a load whose result goes through a select.
fn hide_loaded_value(b: &mut Builder, load: Inst) {
    let memory = b.kernel[load].kind.memory().expect("it is a load");
    let loaded = b.load(&Place { memory, address: b.kernel[load].args.clone() });
    let operands = hiding(b, loaded);
    b.redefine(load, InstKind::op(Op::Select), &operands);
}

/// Appends an access with the index at one level hidden, which may be 0.
fn add_hidden_zero(b: &mut Builder, access: Inst, level: usize) {
    let index = b.kernel[access].args[level];
    let [zero, one] = [0, 1].map(|number| b.constant(Constant::splat(b.ty(index), number)));
    let is_running = is_running(b);
    let nothing = b.op(Op::Select, &[is_running, zero, one]);
    b.kernel[access].args[level] = b.op(Op::Add, &[index, nothing]);
    b.append(access);
}
