//! Recognizes the loops that make an atomic update of a load and a compare-and-swap.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use crate::{AtomicOp, Inst, InstKind, Kernel, Op, Scalar, Value};

/// The loads whose value a `wanted` swap on the same buffer expects, through any casts and joins.
pub(super) fn seeds(kernel: &Kernel, wanted: impl Fn(Inst) -> bool) -> EntitySet<Inst> {
    let mut seeds = EntitySet::new();
    let swaps = kernel.walk(kernel.body).filter_map(|inst| match kernel[inst].kind {
        InstKind::Atomic(memory, AtomicOp::CompareExchange) if wanted(inst) => {
            Some((kernel[inst].args[kernel.address(inst).len()], memory))
        }
        _ => None,
    });
    let mut pending: Vec<_> = swaps.collect();
    if pending.is_empty() {
        return seeds;
    }
    let mut sources = sources(kernel);
    while let Some((value, swapped)) = pending.pop() {
        if let Some(inst) = kernel.definition(value)
            && let InstKind::Load(loaded) = kernel[inst].kind
            && (loaded == swapped || kernel[loaded].shares_binding(&kernel[swapped]))
        {
            seeds.insert(inst);
        }
        pending
            .extend(sources.remove(&value).into_iter().flatten().map(|source| (source, swapped)));
    }
    seeds
}

/// For a compare-and-swap that stores an operation on the value that it expects: that operation.
pub(super) fn update(kernel: &Kernel, swap: Inst) -> Option<Op> {
    let InstKind::Atomic(_, AtomicOp::CompareExchange) = kernel[swap].kind else { return None };
    let &[expected, new] = kernel[swap].args.last_chunk()?;
    let (op, operands) = kernel.as_op(uncast(kernel, new))?;
    let is_old = |&operand: &Value| uncast(kernel, operand) == uncast(kernel, expected);
    match op {
        Op::Sub => is_old(&operands[0]).then_some(Op::Add),
        Op::Div => is_old(&operands[0]).then_some(Op::Mul),
        Op::Fma => is_old(&operands[2]).then_some(Op::Add),
        Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor => {
            operands.iter().any(is_old).then_some(op)
        }
        _ => None,
    }
}

/// Whether an operation asks if such an update has landed. Sooner or later it has, in any order.
pub(super) fn tests_update(kernel: &Kernel, op: Op, operands: &[Value]) -> bool {
    let mut definitions = operands.iter().filter_map(|&x| kernel.definition(uncast(kernel, x)));
    matches!(op, Op::Eq | Op::Ne) && definitions.any(|inst| update(kernel, inst).is_some())
}

fn uncast(kernel: &Kernel, mut value: Value) -> Value {
    while let Some((op, &[operand])) = kernel.as_op(value)
        && keeps_bits(op, kernel[operand].ty.scalar)
    {
        value = operand;
    }
    value
}

/// Whether an operation gives its operand's bits another type.
pub(super) fn keeps_bits(op: Op, operand: Scalar) -> bool {
    match op {
        Op::Convert(to) => to.is_int() && operand.is_int() && to.bits() == operand.bits(),
        _ => matches!(op, Op::Bitcast(_)),
    }
}

/// For each value that only passes on the bits of others: those others.
fn sources(kernel: &Kernel) -> FxHashMap<Value, Vec<Value>> {
    let mut sources: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let casts = kernel.walk(kernel.body).flat_map(|inst| {
        let data = &kernel[inst];
        let passed = match data.kind {
            InstKind::Op {
                op: Op::Bitcast(_) | Op::Convert(Scalar::I32 | Scalar::U32) | Op::Extract,
                ..
            } => &data.args[..1],
            InstKind::Op { op: Op::Select, .. } => &data.args[1..],
            _ => &[],
        };
        passed.iter().map(|&from| (data.results[0], from))
    });
    casts.chain(kernel.joins()).for_each(|(to, from)| sources.entry(to).or_default().push(from));
    sources
}
