//! Scalar replacement of aggregates (SROA): splits local structs and arrays into memories of their own.
//!
//! ```text
//! t[0] = a;  t[1] = b;  use(t[0])    =>    t_0 = a;  t_1 = b;  use(t_0)
//! ```
//!
//! A struct is always split, so an array of structs becomes an array for each member. An array
//! level is split if every access gives it a constant index, so that each access reaches one known part.

use std::collections::BTreeMap;

use crate::{DataType, Inst, InstKind, Kernel, Memory, MemoryData, Space};

/// Returns whether it split any.
pub(super) fn split_aggregates(kernel: &mut Kernel) -> bool {
    let is_aggregate =
        |data: &MemoryData| data.space == Space::Local && data.ty.as_value().is_none();
    if !kernel.memories.values().any(is_aggregate) {
        return false;
    }
    let mut accesses: BTreeMap<Memory, Vec<Inst>> = BTreeMap::new();
    for inst in kernel.walk(kernel.body) {
        if let InstKind::Load(memory) | InstKind::Store(memory) = kernel[inst].kind
            && is_aggregate(&kernel[memory])
        {
            accesses.entry(memory).or_default().push(inst);
        }
    }
    let mut pending: Vec<_> = accesses.into_iter().rev().collect();
    let mut has_split = false;
    while let Some((memory, accesses)) = pending.pop() {
        let Some(level) = constant_level(kernel, memory, &accesses) else { continue };
        has_split = true;
        let mut parts: BTreeMap<i64, Vec<Inst>> = BTreeMap::new();
        for inst in accesses {
            let index = kernel[inst].args.remove(level);
            parts.entry(kernel.as_int(index).unwrap_or(0)).or_default().push(inst);
        }
        for (index, accesses) in parts {
            let part = kernel.memories.push(part_of(&kernel[memory], level, index));
            for &inst in &accesses {
                kernel[inst].kind.memory_mut().into_iter().for_each(|memory| *memory = part);
            }
            pending.push((part, accesses));
        }
    }
    has_split
}

/// The outermost array or struct level at which every access has a constant index.
fn constant_level(kernel: &Kernel, memory: Memory, accesses: &[Inst]) -> Option<usize> {
    let (inner, arrays) = kernel[memory].ty.peel_arrays();
    let levels = arrays + usize::from(matches!(inner, DataType::Struct(_)));
    (0..levels).find(|&level| {
        accesses.iter().all(|&inst| {
            let (outer, index) = (&kernel[inst].args[..level], kernel[inst].args[level]);
            let length = || kernel.data_at(memory, outer).and_then(|(ty, _)| ty.length());
            let is_within = |index| (0..length().unwrap_or(1).into()).contains(&index);
            kernel.as_int(index).is_some_and(|index| !kernel.strays || is_within(index))
        })
    })
}

/// The memory that holds what lies at `index` of a level, under all the arrays above that level.
fn part_of(whole: &MemoryData, level: usize, index: i64) -> MemoryData {
    let (mut ty, mut lengths) = (&whole.ty, Vec::new());
    while let (DataType::Array(element, length), true) = (ty, lengths.len() < level) {
        lengths.push(*length);
        ty = element;
    }
    let mut formulas = whole.lengths.clone();
    formulas.resize(whole.ty.peel_arrays().1, None);
    match ty {
        DataType::Struct(fields) => {
            formulas.extend_from_slice(&fields.members[index as usize].lengths)
        }
        _ => _ = formulas.remove(level),
    }
    if formulas.iter().all(Option::is_none) {
        formulas.clear();
    }
    let (name, precision) = match ty {
        DataType::Struct(fields) => {
            let member = &fields.members[index as usize];
            (format!("{}_{}", whole.name, member.name), member.precision)
        }
        _ => (format!("{}_{}", whole.name, index.unsigned_abs()), whole.precision),
    };
    let inner = ty.step(Some(index)).expect("the verifier has followed this address");
    MemoryData {
        name,
        precision,
        ty: lengths.into_iter().rfold(inner, DataType::array),
        lengths: formulas,
        ..whole.clone()
    }
}
