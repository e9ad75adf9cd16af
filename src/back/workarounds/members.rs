//! Elements at constant addresses, which NVIDIA takes for variables of their own.
//!
//! ```text
//! b.at[k] += b.at[0];  b.at[0] += 1;    =>    b.at[k] += running ? b.at[0] : 0;  ...
//! b.at[k] = 5;  b.at[0] = 0;            =>    b.at[k] = 5;  b.at[0 + (running ? 0 : 1)] = 0;
//! ```
//!
//! The compiler splits structs, and a block with an instance name is one. What constant indices
//! lead to is then not changed by an atomic, or by a store at a computed index, so an earlier load is
//! used again. It reuses none across the branch that a select becomes. An array that has no other
//! constant index than 0 also seems to end there, so that a store to it kills all earlier ones.

use std::borrow::Cow;
use std::cell::LazyCell;

use kerneline_ir::{DataType, Inst, InstKind, Kernel, Memory, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::runtime_arrays::runtime_level;
use super::unrolling::{Known, when_known};
use super::{add_hidden_zero, find, hide_loaded_value, replace};

/// A memory, with the number of a member if it is a block. Accesses to different ones don't meet.
pub(super) type Member = (Memory, Option<i64>);

/// What an access to a buffer or to shared memory goes to.
pub(super) fn member(kernel: &Kernel, inst: Inst) -> Option<Member> {
    let memory = kernel[inst].kind.memory()?;
    let data = &kernel[memory];
    let index = data.space.block().and_then(|_| kernel.address(inst).get(data.ty.peel_arrays().1));
    (data.is_storage() || data.space == Space::Shared)
        .then(|| (memory, index.and_then(|&index| kernel.as_int(index))))
}

/// What an instruction writes at an address that is no constant.
pub(super) fn scatters(kernel: &Kernel, inst: Inst) -> Option<Member> {
    kernel[inst].kind.written()?;
    kernel.address(inst).iter().find(|&&index| kernel.as_constant(index).is_none())?;
    member(kernel, inst)
}

fn leads_through_struct(kernel: &Kernel, inst: Inst, memory: Memory) -> bool {
    let is_anonymous = kernel[memory].space.block().is_some_and(|block| block.anonymous);
    let address = kernel.address(inst);
    (usize::from(is_anonymous)..address.len()).any(|level| {
        matches!(kernel.data_at(memory, &address[..level]), Some((DataType::Struct(_), _)))
    })
}

enum Hidden {
    /// What a load gives.
    Value,
    /// The index at this level of a store's address.
    Index(usize),
}

pub(super) fn hide_constant_addresses(kernel: &mut Cow<Kernel>) {
    let (mut scattered, mut updated) =
        (FxHashMap::<Member, usize>::default(), FxHashSet::default());
    for inst in kernel.walk(kernel.body) {
        scatters(kernel, inst).into_iter().for_each(|it| *scattered.entry(it).or_default() += 1);
        if let InstKind::Atomic(..) = kernel[inst].kind {
            updated.extend(member(kernel, inst));
        }
    }
    let known = LazyCell::new(|| when_known(kernel));
    let accesses = find(kernel, |inst| {
        let member @ (memory, _) = member(kernel, inst)?;
        let own = usize::from(scatters(kernel, inst).is_some());
        let is_scattered = scattered.get(&member).is_some_and(|&count| count > own);
        let is_updated = updated.contains(&member);
        let is_fixed = || kernel.address(inst).iter().all(|&index| known[index] != Known::Varying);
        if !((is_scattered || is_updated) && is_fixed()) {
            return None;
        }
        let is_split = leads_through_struct(kernel, inst, memory);
        match kernel[inst].kind {
            // In any buffer, a copy of the element may be read again after the atomic.
            InstKind::Load(_) if is_split || (is_updated && kernel[memory].is_storage()) => {
                Some(Hidden::Value)
            }
            InstKind::Store(_) if is_split && is_scattered => runtime_level(kernel, inst)
                .filter(|&level| kernel.as_int(kernel[inst].args[level]).is_none_or(|at| at == 0))
                .map(Hidden::Index),
            _ => None,
        }
    });
    drop(known);
    replace(kernel, accesses, |b, inst, hidden| match hidden {
        Hidden::Index(level) => add_hidden_zero(b, inst, level),
        Hidden::Value => hide_loaded_value(b, inst),
    });
}
