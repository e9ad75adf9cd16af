//! Which memories may be the same bytes.
//!
//! Memories that may overlap form a *family*. A write to one member may change any address of the
//! others, since a host can bind one buffer at any offsets.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{InstKind, Kernel, Memory, MemoryData};

/// A set of memories that may overlap, named by its first member.
pub(crate) type Family = Memory;

/// The families of the memories that a kernel uses.
pub(crate) struct Aliases {
    family: SecondaryMap<Memory, Option<Family>>,
    has_relatives: EntitySet<Family>,
    written: EntitySet<Family>,
}

impl Aliases {
    /// With `no_alias`, only memories that state a common binding overlap.
    pub(crate) fn of(kernel: &Kernel, no_alias: bool) -> Self {
        let (mut used, mut written) = (EntitySet::new(), Vec::new());
        for inst in kernel.walk(kernel.body) {
            let Some(memory) = kernel[inst].kind.memory() else { continue };
            used.insert(memory);
            if matches!(kernel[inst].kind, InstKind::Store(_) | InstKind::Atomic(..)) {
                written.push(memory);
            }
        }
        let overlap = if no_alias { MemoryData::shares_binding } else { MemoryData::may_overlap };
        let mut aliases = Self {
            family: SecondaryMap::new(),
            has_relatives: EntitySet::new(),
            written: EntitySet::new(),
        };
        let mut unplaced: Vec<Memory> =
            used.iter().filter(|&memory| kernel[memory].backing().is_some()).collect();
        unplaced.reverse();
        while let Some(first) = unplaced.pop() {
            let mut members = vec![first];
            while let Some(member) = members.pop() {
                aliases.family[member] = Some(first);
                members.extend(
                    unplaced.extract_if(.., |&mut other| overlap(&kernel[member], &kernel[other])),
                );
                if member != first {
                    aliases.has_relatives.insert(first);
                }
            }
        }
        for memory in written {
            aliases.written.insert(aliases.family(memory));
        }
        aliases
    }

    pub(crate) fn family(&self, memory: Memory) -> Family {
        self.family[memory].unwrap_or(memory)
    }

    /// Whether no other memory in use may overlap it.
    pub(crate) fn is_alone(&self, memory: Memory) -> bool {
        !self.has_relatives.contains(self.family(memory))
    }

    /// Whether the kernel writes anything that may overlap it.
    pub(crate) fn may_change(&self, memory: Memory) -> bool {
        self.written.contains(self.family(memory))
    }
}
