//! Rewrites atomics on floats into atomics on their bits, for targets that have only those.
//!
//! The floats are declared as `uint`, and every other access to them casts the bits. A second view
//! of the buffer would spare the casts, but drivers reorder accesses through different views.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use kerneline_ir::{
    AtomicOp, Builder, DataType, Inst, InstData, InstKind, Kernel, Memory, Op, Place, Precision,
    Scalar, Space, Substitution, Terminator, Type, Value,
};

use super::features::Target;

/// A memory and the members that lead to a value in it, whatever the indices between them.
type Field = (Memory, Vec<usize>);

pub(super) fn lower<'k>(kernel: &'k Kernel, target: &Target) -> Cow<'k, Kernel> {
    let lacks_atomic = |&inst: &Inst| match kernel[inst].kind {
        InstKind::Atomic(memory, op) => {
            kernel[kernel[inst].results[0]].ty == Type::F32
                && kernel[memory].space != Space::Image
                && target.float_atomic_extension(op).is_none()
        }
        _ => false,
    };
    let atomics = kernel.walk(kernel.body).filter(lacks_atomic);
    let fields: BTreeSet<Field> = atomics.filter_map(|inst| field(kernel, inst)).collect();
    if fields.is_empty() {
        return Cow::Borrowed(kernel);
    }
    let (original, mut kernel) = (kernel, kernel.clone());
    for (memory, members) in &fields {
        declare_as_bits(&mut kernel[*memory].ty, members);
        kernel[*memory].precision = Precision::High;
    }
    let mut results = Substitution::default();
    for region in original.walk_regions(original.body) {
        let mut b = Builder::new(&mut kernel);
        for &inst in &original[region].insts {
            match field(original, inst).filter(|field| fields.contains(field)) {
                Some((memory, _)) => {
                    let place = Place { memory, address: original.address(inst).into() };
                    access_bits(&mut b, &original[inst], &place, &mut results);
                }
                None => b.append(inst),
            }
        }
        kernel[region].insts = b.detach();
    }
    kernel.substitute(kernel.body, &results);
    Cow::Owned(kernel)
}

/// The field that an instruction reads or writes, unless it is a matrix: those are never integers.
fn field(kernel: &Kernel, inst: Inst) -> Option<Field> {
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
    b.span = access.span;
    let operand = access.args.get(place.address.len()).copied();
    let old = match (&access.kind, operand) {
        (InstKind::Atomic(_, AtomicOp::Exchange), Some(new)) => {
            let bits = b.op(Op::Bitcast(Scalar::U32), &[new]);
            b.atomic(AtomicOp::Exchange, place, &[bits])
        }
        (InstKind::Atomic(_, AtomicOp::Min), Some(operand)) => update(b, place, Op::Min, operand),
        (InstKind::Atomic(_, AtomicOp::Max), Some(operand)) => update(b, place, Op::Max, operand),
        (InstKind::Atomic(..), Some(operand)) => update(b, place, Op::Add, operand),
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

/// Tries until no other invocation has come between, and returns the old bits. Comparing floats
/// would never succeed on a NaN.
fn update(b: &mut Builder, place: &Place, op: Op, operand: Value) -> Value {
    let guess = b.load(place);
    let body = b.kernel.make_region();
    let repeat = b.effect(InstKind::Loop(body), &[guess]);
    let expected = b.kernel.add_param(body, Type::U32, Precision::High);

    let mut round = Builder::new(b.kernel);
    round.span = b.span;
    let old = round.op(Op::Bitcast(Scalar::F32), &[expected]);
    let new = round.op(op, &[old, operand]);
    let bits = round.op(Op::Bitcast(Scalar::U32), &[new]);
    let found = round.atomic(AtomicOp::CompareExchange, place, &[expected, bits]);
    let is_done = round.op(Op::Eq, &[found, expected]);
    round
        .when(is_done, |b| b.terminate(Terminator::Exit(repeat, [expected].into_iter().collect())));
    b.kernel[body].insts = round.detach();
    b.kernel[body].end = Terminator::Yield([found].into_iter().collect());

    b.kernel[expected].name = Some("expected".into());
    b.kernel[found].name = Some("found".into());
    b.kernel.add_result(repeat, Type::U32, Precision::High)
}
