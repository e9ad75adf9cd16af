//! Tells whether one run's results can decide the addresses of the next run on the same buffers.
//!
//! If they can't, one run with index checks shows that any number of runs need none.

use cranelift_entity::EntitySet;
use kerneline_ir::interpret::{Binding, Data};
use kerneline_ir::{InstKind, Kernel, Memory, Space, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Whether an index, or a branch in a kernel that indexes its own arrays, may depend on a buffer
/// or an image that the kernel writes. A driver confines no access to a shared or a local array.
pub(super) fn steers_itself(kernel: &Kernel, data: &Data) -> bool {
    let numbers =
        FxHashMap::from_iter(data.bindings().map(|(binding, buffer, _)| (binding, buffer)));
    let buffers = |memory: Memory| {
        let (data, numbers) = (&kernel[memory], &numbers);
        let elements = 0..data.bindings().map_or(0, |all| all.len() as u32);
        elements.map_while(move |at| numbers.get(&Binding::of_element(data, at)?).copied())
    };
    let written = FxHashSet::from_iter(kernel.interface().written().flat_map(buffers));
    follows(kernel, |memory| {
        kernel[memory].is_temporary() || buffers(memory).any(|buffer| written.contains(&buffer))
    })
}

/// Searches backwards from the indices and those branches for a read of a `source`.
fn follows(kernel: &Kernel, is_source: impl Fn(Memory) -> bool) -> bool {
    let is_own = |memory: Memory| {
        matches!(kernel[memory].space, Space::Shared | Space::Local | Space::Table)
    };
    let (mut pending, mut conditions, mut indexes_own) = (Vec::new(), Vec::new(), false);
    // What flows into each result of a branch or a loop, and into each of the kernel's own memories.
    let mut inflows = FxHashMap::<Value, Vec<Value>>::default();
    let mut stored = FxHashMap::<Memory, Vec<Value>>::default();
    kernel.joins().into_iter().for_each(|(to, from)| inflows.entry(to).or_default().push(from));
    for inst in kernel.walk(kernel.body) {
        let (data, address) = (&kernel[inst], kernel.address(inst));
        pending.extend(address);
        if let Some(memory) = data.kind.memory().filter(|&memory| is_own(memory)) {
            indexes_own |= address.iter().any(|&index| kernel.as_constant(index).is_none());
            stored.entry(memory).or_default().extend(&data.args[address.len()..]);
        }
        // A range that the host reads back decides the indices in it.
        pending.extend(data.args.iter().filter(|_| matches!(data.kind, InstKind::Forall(_))));
        if let InstKind::If { .. } = data.kind {
            conditions.push(data.args[0]);
        }
    }
    pending.extend(conditions.into_iter().filter(|_| indexes_own));
    let mut seen = EntitySet::new();
    while let Some(value) = pending.pop() {
        pending.extend(inflows.remove(&value).into_iter().flatten());
        let Some(inst) = kernel.definition(value).filter(|&inst| seen.insert(inst)) else {
            continue;
        };
        match kernel[inst].kind {
            InstKind::Load(memory) | InstKind::Atomic(memory, _) | InstKind::Sample(memory, _)
                if is_source(memory) =>
            {
                return true;
            }
            InstKind::Load(memory) | InstKind::Atomic(memory, _) => {
                pending.extend(stored.remove(&memory).into_iter().flatten());
            }
            _ => pending.extend(&kernel[inst].args),
        }
    }
    false
}
