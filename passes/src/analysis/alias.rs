//! Which memories may be the same bytes.
//!
//! Memories that may overlap form a *family*. A write to one member may change any address of the
//! others, since a host can bind one buffer at any offsets.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Kernel, Memory, Space};

/// A set of memories that may overlap, named by its first member.
pub(crate) type Family = Memory;

/// The families of the memories that a kernel uses.
pub(crate) struct Aliases {
    family: SecondaryMap<Memory, Option<Family>>,
    has_relatives: EntitySet<Family>,
    written: EntitySet<Family>,
    twins: EntitySet<Memory>,
}

impl Aliases {
    /// With `no_alias`, only memories that state a common binding overlap.
    pub(crate) fn of(kernel: &Kernel, no_alias: bool) -> Self {
        let (mut used, mut written) = (EntitySet::new(), EntitySet::new());
        for inst in kernel.walk(kernel.body) {
            let Some(memory) = kernel[inst].kind.memory() else { continue };
            used.insert(memory);
            written.extend(kernel[inst].kind.written());
        }
        let used: Vec<_> =
            used.iter().filter(|&memory| kernel[memory].backing().is_some()).collect();
        let mut aliases = Self {
            family: SecondaryMap::new(),
            has_relatives: EntitySet::new(),
            written: EntitySet::new(),
            twins: EntitySet::new(),
        };
        let mut parents = SecondaryMap::new();
        for (a, b) in links(kernel, &used, no_alias) {
            let (a, b) = (root(&mut parents, a), root(&mut parents, b));
            parents[a.max(b)] = (a != b).then_some(a.min(b));
        }
        for memory in used {
            let first = root(&mut parents, memory);
            aliases.family[memory] = Some(first);
            if memory != first {
                aliases.has_relatives.insert(first);
            }
        }
        for memory in written.iter() {
            aliases.written.insert(aliases.family(memory));
        }
        aliases
    }

    /// Takes note of the memories that stand for the constant elements of others.
    pub(crate) fn with_twins(mut self, twins: impl Iterator<Item = Memory>) -> Self {
        self.twins.extend(twins);
        self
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

    /// Whether a load that the kernel would not have made could race with a write.
    pub(crate) fn may_race(&self, memory: Memory) -> bool {
        self.may_change(memory) || self.twins.contains(memory)
    }
}

/// Pairs of memories that may overlap: far from all, but enough to connect each family.
fn links(kernel: &Kernel, memories: &[Memory], no_alias: bool) -> Vec<(Memory, Memory)> {
    let views = kernel.views_among(memories.iter().copied());
    let mut links =
        Vec::from_iter(views.iter().flat_map(|all| all[1..].iter().map(|&view| (all[0], view))));
    // A pointer has no binding, so the promise about bindings doesn't cover it.
    let no_alias =
        no_alias && !memories.iter().any(|&it| matches!(kernel[it].space, Space::Pointee { .. }));
    // Without a promise, all memories of one backing may overlap.
    let mut firsts: Vec<Memory> = Vec::new();
    for &memory in
        memories.iter().filter(|&&memory| !no_alias && !kernel[memory].qualifiers.restrict)
    {
        match firsts.iter().find(|&&first| kernel[first].may_overlap(&kernel[memory])) {
            Some(&first) => links.push((first, memory)),
            None => firsts.push(memory),
        }
    }
    links
}

/// The root of a memory's tree in a union-find forest. Halves the path to it.
fn root(parents: &mut SecondaryMap<Memory, Option<Memory>>, mut memory: Memory) -> Memory {
    while let Some(parent) = parents[memory] {
        let next = parents[parent].unwrap_or(parent);
        parents[memory] = Some(next);
        memory = next;
    }
    memory
}

#[cfg(test)]
mod tests {
    use kerneline_ir::{Block, DataType, MemoryData, Packing, Span, Type};

    use super::*;

    /// A kernel that loads from four memories, each one of 12 kinds by a digit of `number`.
    fn kernel(number: u32) -> Kernel {
        let mut kernel = Kernel::new("test");
        for kind in (0..4).map(|digit| number / 12_u32.pow(digit) % 12) {
            let (binding, count) =
                [(None, 1), (Some(0), 1), (Some(0), 3), (Some(1), 1), (Some(2), 2), (Some(1), 1)]
                    [kind as usize / 2];
            let space = match kind / 2 {
                5 => Space::Counter { offset: 0 },
                _ => Space::Buffer(Block { packing: Packing::Std430, anonymous: false }),
            };
            let mut data =
                MemoryData::new("m", DataType::from(Type::U32).array(Some(count)), space);
            (data.binding, data.qualifiers.restrict) = (binding, kind % 2 == 1);
            let memory = kernel.memories.push(data);
            let load = kernel.make_inst(kerneline_ir::InstKind::Load(memory), &[], Span::NONE);
            kernel.regions[kernel.body].insts.push(load);
        }
        kernel
    }

    #[test]
    fn a_family_is_all_that_a_chain_of_overlaps_reaches() {
        for (number, no_alias) in
            (0..12_u32.pow(4)).step_by(5).zip([false, true, false].into_iter().cycle())
        {
            let kernel = kernel(number);
            let overlap =
                if no_alias { MemoryData::shares_binding } else { MemoryData::may_overlap };
            let aliases = Aliases::of(&kernel, no_alias);
            for memory in kernel.memories.keys() {
                let mut reached = vec![memory];
                for _ in 0..3 {
                    let touches = |&a: &Memory| {
                        reached.iter().any(|&b| a == b || overlap(&kernel[a], &kernel[b]))
                    };
                    reached = kernel.memories.keys().filter(touches).collect();
                }
                let found = (aliases.family(memory), aliases.is_alone(memory));
                assert_eq!(found, (reached[0], reached.len() == 1), "{number}, {no_alias}");
            }
        }
    }
}
