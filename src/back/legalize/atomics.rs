//! Rewrites the atomics that a target lacks into loops of compare-and-swap.
//!
//! That takes integers, so floats are declared as `uint`, and every other access to them casts the bits. A second view
//! of the buffer would spare the casts, but drivers reorder accesses through different views. A block with
//! atomics on other widths than 32 bits, on a `bool` or in a matrix becomes [an array of words](super::small_types::pack).

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use kerneline_ir::{
    AtomicOp, Builder, DataType, DeviceOp, Inst, InstData, InstKind, Kernel, Op, Place, Precision,
    Scalar, Space, Substitution, Type,
};

use super::{Capabilities, small_types};
use crate::dialect::Field;

pub(super) fn lower<'k>(kernel: &'k Kernel, target: &Capabilities) -> Cow<'k, Kernel> {
    let mut kernel = lower_words(kernel, target);
    let lacks_atomic = |&inst: &Inst| {
        let InstKind::Atomic(_, op) = kernel[inst].kind else { return false };
        let scalar = kernel[kernel[inst].results[0]].ty.scalar;
        let is_there = (target.has_atomic)(op, scalar) && !(scalar.is_small() && scalar.is_int());
        !is_there && kernel.has_atomic_form(inst) && !is_in_plain_word(&kernel, inst)
    };
    let atomics = kernel.walk(kernel.body).filter(lacks_atomic);
    let memories = BTreeSet::from_iter(atomics.filter_map(|inst| kernel[inst].kind.memory()));
    if !memories.is_empty() {
        // If that fails, the writer has the last word on these atomics.
        let mut packed = Kernel::clone(&kernel);
        memories.iter().for_each(|&memory| packed[memory].allow_reads());
        if small_types::pack(&mut packed, &|memory| memories.contains(&memory)).is_ok() {
            kernel = Cow::Owned(packed);
        }
    }
    kernel
}

/// Whether an atomic's number has 32 bits, and can be declared as an integer.
fn is_in_plain_word(kernel: &Kernel, atomic: Inst) -> bool {
    kernel[kernel[atomic].results[0]].ty.scalar.is_word() && field(kernel, atomic).is_some()
}

fn lower_words<'k>(kernel: &'k Kernel, target: &Capabilities) -> Cow<'k, Kernel> {
    let type_of = |inst: Inst| kernel[kernel[inst].results[0]].ty;
    // Accesses with a scope keep their type, so these floats can't become integers.
    let scoped =
        BTreeSet::from_iter(kernel.walk(kernel.body).filter_map(|inst| match kernel[inst].kind {
            InstKind::Device(DeviceOp::Access(memory, _)) => Some(memory),
            _ => None,
        }));
    let lacks_atomic = |&inst: &Inst| match kernel[inst].kind {
        InstKind::Atomic(memory, op)
            if kernel[memory].space != Space::Image
                && !(type_of(inst) == Type::F32 && scoped.contains(&memory))
                && is_in_plain_word(kernel, inst)
                && kernel.has_atomic_form(inst) =>
        {
            !(target.has_atomic)(op, type_of(inst).scalar)
        }
        _ => false,
    };
    let atomics = Vec::from_iter(kernel.walk(kernel.body).filter(lacks_atomic));
    if atomics.is_empty() {
        return Cow::Borrowed(kernel);
    }
    let of_floats = atomics.iter().filter(|&&inst| type_of(inst) == Type::F32);
    let fields: BTreeSet<Field> = of_floats.filter_map(|&inst| field(kernel, inst)).collect();
    let (original, mut kernel) = (kernel, kernel.clone());
    // A loop of compare-and-swap starts from a load.
    for memory in atomics.iter().filter_map(|&inst| original[inst].kind.memory()) {
        kernel[memory].allow_reads();
    }
    for (memory, members) in &fields {
        declare_as_bits(&mut kernel[*memory].ty, members);
        kernel[*memory].precision = Precision::High;
    }
    let mut results = Substitution::default();
    kernel.rewrite(|b, inst| {
        let (data, Some(memory)) = (&original[inst], original[inst].kind.memory()) else {
            return b.append(inst);
        };
        let place = Place { memory, address: original.address(inst).into() };
        match data.kind {
            _ if field(original, inst).is_some_and(|field| fields.contains(&field)) => {
                access_bits(b, data, &place, &mut results)
            }
            InstKind::Atomic(_, atomic)
                if let (Some(op), true) = (atomic.op(), lacks_atomic(&inst)) =>
            {
                results.insert(
                    data.results[0],
                    b.update_by_swapping(&place, op, data.args[place.address.len()]),
                );
            }
            _ => b.append(inst),
        }
    });
    kernel.substitute(kernel.body, &results);
    Cow::Owned(kernel)
}

/// The field that an instruction reads or writes, unless it is a matrix: those are never integers.
pub(crate) fn field(kernel: &Kernel, inst: Inst) -> Option<Field> {
    let (InstKind::Load(memory) | InstKind::Store(memory) | InstKind::Atomic(memory, _)) =
        kernel[inst].kind
    else {
        return None;
    };
    let (mut ty, mut members) = (&kernel[memory].ty, Vec::new());
    for &index in kernel.address(inst) {
        ty = match ty {
            DataType::Array(element, _) => element,
            DataType::Struct(fields) => {
                members.push(kernel.as_int(index)? as usize);
                &fields.members[*members.last()?].ty
            }
            _ => break,
        };
    }
    (!ty.as_value()?.is_matrix()).then_some((memory, members))
}

fn declare_as_bits(ty: &mut DataType, members: &[usize]) {
    match ty {
        DataType::Value(value) => value.scalar = Scalar::U32,
        DataType::Array(element, _) => declare_as_bits(Arc::make_mut(element), members),
        DataType::Struct(fields) => {
            let member = &mut Arc::make_mut(fields).members[members[0]];
            member.precision = Precision::High;
            declare_as_bits(&mut member.ty, &members[1..]);
        }
        DataType::Image(_) | DataType::Sampler(_) => {}
    }
}

fn access_bits(b: &mut Builder, access: &InstData, place: &Place, results: &mut Substitution) {
    let operand = access.args.get(place.address.len()).copied();
    let old = match (&access.kind, operand) {
        (InstKind::Atomic(_, AtomicOp::Exchange), Some(new)) => {
            let bits = b.op(Op::Bitcast(Scalar::U32), &[new]);
            b.atomic(AtomicOp::Exchange, place, &[bits])
        }
        (InstKind::Atomic(_, atomic), Some(operand)) if let Some(op) = atomic.op() => {
            b.update_by_swapping(place, op, operand)
        }
        (_, Some(stored)) => {
            let bits = b.op(Op::Bitcast(Scalar::U32), &[stored]);
            return b.store(place, bits);
        }
        (_, None) => b.load(place),
    };
    let float = b.op(Op::Bitcast(Scalar::F32), &[old]);
    b.kernel[float].name = b.kernel[access.results[0]].name.clone();
    results.insert(access.results[0], float);
}
