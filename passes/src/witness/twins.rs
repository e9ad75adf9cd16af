//! Marks the loads of constant elements, by sending them to a *twin* of their memory.
//!
//! A twin is `restrict` and never written, so every pass treats those loads as `--no-alias` would, and
//! the mark survives copying and merging. Only the elements that are loaded through it are constant.
//! So no pass may load others speculatively, and no qualifier is inferred until the twins are gone.

use std::collections::BTreeSet;

use kerneline_ir::{Inst, Kernel, Memory, MemoryData, Space, Type};
use rustc_hash::FxHashMap;

use super::Suspects;

#[derive(Clone, Default)]
pub(crate) struct Twins {
    by_original: FxHashMap<Memory, Memory>,
    originals: FxHashMap<Memory, Memory>,
}

impl Twins {
    pub(super) fn declare(kernel: &mut Kernel, suspects: Suspects) -> Self {
        let reads = kernel.walk(kernel.body).filter(|&inst| suspects.contains(kernel, inst));
        let mut twins = Self::default();
        for original in BTreeSet::from_iter(reads.filter_map(|inst| kernel[inst].kind.memory())) {
            let mut data =
                MemoryData { set: 0, binding: None, location: None, ..kernel[original].clone() };
            data.qualifiers.restrict = true;
            let twin = kernel.memories.push(data);
            twins.by_original.insert(original, twin);
            twins.originals.insert(twin, original);
        }
        twins
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Memory> {
        self.originals.keys().copied()
    }

    /// The memory that a twin stands for. Any other stands for itself.
    pub(crate) fn original(&self, memory: Memory) -> Memory {
        self.originals.get(&memory).copied().unwrap_or(memory)
    }

    /// Whether a memory is a twin or has one.
    pub(super) fn concern(&self, memory: Memory) -> bool {
        self.by_original.contains_key(&self.original(memory))
    }

    pub(super) fn redirect(&self, kernel: &mut Kernel, loads: &[Inst]) {
        for &load in loads {
            kernel[load].kind.memory_mut().into_iter().for_each(|it| *it = self.by_original[it]);
        }
    }

    /// Gives each load its own memory back.
    pub(crate) fn remove(self, kernel: &mut Kernel) {
        if self.originals.is_empty() {
            return;
        }
        for data in kernel.insts.values_mut() {
            data.kind.memory_mut().into_iter().for_each(|it| *it = self.original(*it));
        }
        // Memories can't be freed, but a local one that nothing uses is ignored.
        self.all().for_each(|twin| kernel[twin] = MemoryData::new("", Type::I32, Space::Local));
    }
}
