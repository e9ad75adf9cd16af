//! Attribute inference: declares `restrict` and `readonly` where they are proven, since drivers act on both.
//!
//! ```text
//! buffer a;  x = a[i];    =>    restrict readonly buffer a;  x = a[i];
//! ```
//!
//! Both only state what the alias analysis found: that no other memory in use may overlap this one,
//! and that nothing which may overlap it is written.

use std::collections::BTreeSet;

use kerneline_ir::{InstKind, Kernel, Memory, MemoryData, Space};

use crate::context::Context;

pub(crate) fn add_qualifiers(kernel: &mut Kernel, context: &mut Context) {
    let aliases = context.aliases(kernel);
    let used: BTreeSet<Memory> =
        kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.memory()).collect();
    for &memory in &used {
        let data = &kernel[memory];
        if data.is_volatile() || !(data.is_storage() || data.space == Space::Image) {
            continue;
        }
        let elements_are_distinct = data.binding_levels() == 0 || context.settings.no_alias;
        // Where nothing else could overlap it, the word would only change what a host reflects.
        let is_rival =
            |&other: &Memory| other != memory && kernel[other].backing() == data.backing();
        let has_rival =
            data.shape().is_some() || data.binding_levels() > 0 || used.iter().any(is_rival);
        let restrict = has_rival && aliases.is_alone(memory) && elements_are_distinct;
        let readonly = !aliases.may_change(memory) && !data.qualifiers.writeonly;
        if restrict && !data.qualifiers.restrict {
            context.journal.note(data.span, || {
                format!("`{}` becomes `restrict`: nothing else in use overlaps it", data.name)
            });
        }
        if readonly && !data.qualifiers.readonly {
            context.journal.note(data.span, || {
                format!(
                    "`{}` becomes `readonly`: nothing that may overlap it is written",
                    data.name
                )
            });
        }
        kernel[memory].qualifiers.restrict |= restrict;
        kernel[memory].qualifiers.readonly |= readonly;
    }
}

/// Takes `writeonly` from the memories that atomics update, since those read them and a pass may add
/// a load. Returns how each was declared.
pub(crate) fn allow_atomic_reads(kernel: &mut Kernel) -> Vec<(Memory, MemoryData)> {
    let updates = kernel
        .walk(kernel.body)
        .map(|inst| &kernel[inst].kind)
        .filter(|kind| matches!(kind, InstKind::Atomic(..)));
    let mut declared = Vec::new();
    for memory in BTreeSet::from_iter(updates.filter_map(InstKind::memory)) {
        let before = kernel[memory].clone();
        kernel[memory].allow_reads();
        declared.extend((kernel[memory] != before).then_some((memory, before)));
    }
    declared
}

/// Declares those memories as they were, unless something loads from them now.
pub(crate) fn restore(kernel: &mut Kernel, declared: Vec<(Memory, MemoryData)>) {
    for (memory, before) in declared {
        if kernel.walk(kernel.body).all(|inst| kernel[inst].kind != InstKind::Load(memory)) {
            // An ndarray has been flattened since, and has no members that could say it.
            kernel[memory].qualifiers.writeonly = before.qualifiers.writeonly;
            if before.shape().is_none() {
                kernel[memory].ty = before.ty;
            }
        }
    }
}
