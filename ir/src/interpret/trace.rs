//! What a dispatch accessed: counts by memory, and words by invocation and epoch.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Inst, MemoryData, Space};

/// How many accesses ran. A vector counts as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Loads and texel fetches.
    pub loads: u64,
    /// Stores.
    pub stores: u64,
    /// Atomics.
    pub atomics: u64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.loads += other.loads;
        self.stores += other.stores;
        self.atomics += other.atomics;
    }
}

/// How often a dispatch accessed each memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    by_name: BTreeMap<String, Tally>,
    total: Tally,
}

impl Traffic {
    /// The accesses to the memories of one name. A block without an instance name goes by its own.
    pub fn of(&self, name: &str) -> Tally {
        self.by_name.get(name).copied().unwrap_or_default()
    }

    /// The accesses to all but local memories, tables and uniforms outside blocks.
    pub fn total(&self) -> Tally {
        self.total
    }

    /// Each name that was accessed, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Tally)> {
        self.by_name.iter().map(|(name, &tally)| (&name[..], tally))
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (name, &tally) in &other.by_name {
            self.by_name.entry(name.clone()).or_default().add(tally);
        }
        self.total.add(other.total);
    }

    pub(super) fn add(&mut self, memory: &MemoryData, tally: Tally) {
        if tally != Tally::default() {
            self.by_name.entry(memory.name.clone()).or_default().add(tally);
        }
        if !matches!(memory.space, Space::Local | Space::Table) && !memory.is_set_by_value() {
            self.total.add(tally);
        }
    }
}

/// What holds a traced word. It is the same through every view, and however an array is indexed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Object {
    /// A buffer or texture, by its number in [`Data::bindings`](super::Data::bindings).
    Buffer(usize),
    /// A shared memory, by its name and the number of earlier ones with that name.
    Shared(String, usize),
}

/// What an access does to a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessKind {
    /// Reads it.
    Load,
    /// Writes it.
    Store,
    /// Does both at once.
    Atomic,
}

impl AccessKind {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Load => "loads",
            Self::Store => "stores to",
            Self::Atomic => "updates",
        }
    }
}

/// An access to one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// An index into [`Trace::objects`].
    pub object: u32,
    /// The word, from the start of the object.
    pub word: u32,
    /// What it does.
    pub kind: AccessKind,
    /// The instruction.
    pub inst: Inst,
}

/// What one invocation does between two barriers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch {
    /// The workgroup's index, with x varying fastest.
    pub group: u32,
    /// The barriers that it has passed.
    pub epoch: u32,
    /// The invocation's index in the workgroup.
    pub local: u32,
    /// A range of [`Trace::accesses`], with the first access of each kind to each word.
    pub accesses: Range<usize>,
}

/// The accesses of a dispatch to buffers, textures and shared memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// What the accesses refer to.
    pub objects: Vec<Object>,
    /// By workgroup, then by epoch, then by invocation.
    pub stretches: Vec<Stretch>,
    /// In the order in which they ran.
    pub accesses: Vec<Access>,
    /// Whether it lacks the later workgroups.
    pub(super) is_partial: bool,
}

impl Trace {
    /// Removes the workgroup in which tracing stopped.
    pub(super) fn drop_last_group(&mut self) {
        let last = self.stretches.last().map(|stretch| stretch.group);
        self.stretches.retain(|stretch| Some(stretch.group) != last);
        self.is_partial = true;
    }
}
