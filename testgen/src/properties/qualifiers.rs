//! Checks that the qualifiers that a rewrite gains are true of the data. Drivers act on them.

use kerneline_ir::interpret::Binding;
use kerneline_ir::{InstKind, Kernel, MemoryData};

use crate::Case;

/// # Errors
/// A memory is `restrict` beside another view of its buffer, or has become `readonly` although
/// its buffer is written.
pub(super) fn check(case: &Case, rewrite: &Kernel) -> Result<(), String> {
    let buffer = |memory: &MemoryData| {
        let binding = Binding::of(memory)?;
        case.data.bindings().find(|view| *view.0 == binding).map(|view| view.1)
    };
    let accesses = rewrite.walk(rewrite.body).filter_map(|inst| {
        let kind = &rewrite[inst].kind;
        let memory = kind.memory().filter(|_| !matches!(kind, InstKind::Size(_)))?;
        Some((memory, !matches!(kind, InstKind::Load(_))))
    });
    let mut uses: Vec<_> = accesses.filter(|access| rewrite[access.0].is_storage()).collect();
    uses.sort_unstable();
    uses.dedup();
    for &(memory, _) in &uses {
        let own = &rewrite[memory];
        let is_readonly_namesake =
            |old: &MemoryData| old.name == own.name && old.qualifiers.readonly;
        for &(other, writes) in uses.iter().filter(|other| buffer(&rewrite[other.0]) == buffer(own))
        {
            let (name, other_name) = (&own.name, &rewrite[other].name);
            if own.qualifiers.restrict && other != memory {
                return Err(format!("`{name}` is restrict, but `{other_name}` overlaps it"));
            }
            if own.qualifiers.readonly
                && writes
                && !case.kernel.memories.values().any(is_readonly_namesake)
            {
                return Err(format!("`{name}` is readonly, but is written through `{other_name}`"));
            }
        }
    }
    Ok(())
}
