//! Rebuilds a kernel so that all invocations reach every stage.
//!
//! The constructs around a stage are *opened*: all invocations go through them, and a flag says
//! which of them the source would have there. Everything else is copied under that flag, unless it
//! can do no harm. A return, or an exit from an opened construct, only clears flags.
//!
//! Flags, results and loop parameters are written as locals, which the builder turns into SSA form.

mod common;
mod control;
mod guard;
mod loops;
mod tiles;

use std::collections::BTreeMap;

use kerneline_ir::{
    Builder, DataType, Diagnostic, Inst, Kernel, Memory, MemoryData, Place, Space, Substitution,
    Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::edges::Guess;
use super::facts::KernelFacts;
use super::storage::{Stage, Stored};
use control::{Outcome, Scope};
pub(super) use tiles::Loaders;

/// The constructs to open.
pub(super) struct Rewrite<'a> {
    facts: &'a KernelFacts,
    opened: FxHashSet<Inst>,
    /// The opened loops that run only if some invocation is in them.
    voted: FxHashSet<Inst>,
}

impl<'a> Rewrite<'a> {
    pub(super) fn around(kernel: &Kernel, facts: &'a KernelFacts, stages: &[Stage]) -> Self {
        let mut opened = FxHashSet::default();
        for stage in stages {
            opened.extend(stage.is_swept.then_some(stage.at));
            facts.ancestors(stage.at).all(|outer| opened.insert(outer));
        }
        let voted =
            opened.iter().copied().filter(|&inst| loops::needs_vote(kernel, facts, inst)).collect();
        Self { facts, opened, voted }
    }

    /// The shared memory that it needs besides the tiles.
    pub(super) fn extra_bytes(&self) -> u64 {
        if self.voted.is_empty() { 0 } else { super::storage::bytes(Type::U32, 1) }
    }

    /// `lengths` gives the length of the shared array for each element type.
    pub(super) fn run(
        self,
        kernel: &mut Kernel,
        stages: &[Stage],
        lengths: &BTreeMap<Type, u64>,
        loaders: Loaders,
    ) -> Result<(), Diagnostic> {
        let stored = || {
            stages.iter().flat_map(|stage| stage.tiles.iter().map(move |stored| (stage, stored)))
        };
        let mut declare = |name: String, ty: DataType| {
            kernel.memories.push(MemoryData::new(name, ty, Space::Shared))
        };
        let pools = lengths.iter().map(|(&element, &length)| {
            let mut arrays = stored()
                .filter(|(_, stored)| stored.element == element)
                .map(|(_, stored)| &stored.tile.array);
            let only = arrays.next().filter(|&first| arrays.all(|other| other == first));
            let name = only
                .map_or("tiles".to_owned(), |array| format!("{}_tile", array.replace('.', "_")));
            (element, declare(name, DataType::from(element).array(Some(length as u32))))
        });
        let pools = pools.collect();
        let ballot =
            (!self.voted.is_empty()).then(|| declare("any_active".to_owned(), Type::U32.into()));
        let reads = stored().flat_map(|(stage, stored)| {
            stored.tile.footprint.reads.iter().enumerate().map(move |(at, (load, offsets))| {
                let guess = stored.tile.guesses.get(at).filter(|guess| !guess.is_empty());
                (*load, Read { stored, iterations: stage.iterations, offsets, guess })
            })
        });
        let body = kernel.body;
        let mut emitter = Emitter {
            b: Builder::new(kernel),
            facts: self.facts,
            opened: self.opened,
            voted: self.voted,
            stages: stages.iter().map(|stage| ((stage.at, stage.is_swept), stage)).collect(),
            reads: reads.collect(),
            pools,
            ballot,
            loaders,
            map: Substitution::default(),
            scopes: Vec::new(),
            outcomes: FxHashMap::default(),
            iterations: FxHashMap::default(),
            is_storage_in_use: false,
        };
        emitter.whole(body);
        emitter.b.finish()
    }
}

/// A load that is to read a tile.
#[derive(Clone, Copy)]
struct Read<'a> {
    stored: &'a Stored,
    iterations: u32,
    offsets: &'a [i64],
    guess: Option<&'a Guess>,
}

struct Emitter<'a, 'k> {
    b: Builder<'k>,
    facts: &'a KernelFacts,
    opened: FxHashSet<Inst>,
    voted: FxHashSet<Inst>,
    /// By their instruction, and by whether they sweep it or stand before it.
    stages: FxHashMap<(Inst, bool), &'a Stage>,
    reads: FxHashMap<Inst, Read<'a>>,
    /// The shared array for each element type.
    pools: BTreeMap<Type, Memory>,
    /// Where invocations vote.
    ballot: Option<Memory>,
    loaders: Loaders,
    /// What stands for each value of the source.
    map: Substitution,
    /// The opened regions around the current point, outermost first.
    scopes: Vec<Scope>,
    outcomes: FxHashMap<Inst, Outcome>,
    /// For each swept loop, the current iteration within its tile.
    iterations: FxHashMap<Inst, Value>,
    /// Whether an invocation may still be reading an earlier tile when another gets here.
    is_storage_in_use: bool,
}

impl Emitter<'_, '_> {
    /// A variable for values like `model`.
    fn variable(&mut self, model: Value, first: Value) -> Place {
        let data = self.b.kernel[model].clone();
        let place = self.b.local(data.name.as_deref().unwrap_or_default(), data.ty, data.precision);
        self.b.store(&place, first);
        place
    }

    fn zero_like(&mut self, model: Value) -> Value {
        self.b.constant(kerneline_ir::Constant::zero(self.b.ty(model)))
    }

    /// Makes the current values of variables stand for values of the source.
    fn bind(&mut self, values: &[Value], places: &[Place]) {
        for (&value, place) in values.iter().zip(places) {
            let current = self.b.load(place);
            self.map.insert(value, current);
        }
    }

    /// Stores what stands for values of the source.
    fn store_all(&mut self, places: &[Place], values: &[Value]) {
        places
            .iter()
            .zip(values)
            .for_each(|(place, &value)| self.b.store(place, self.map.get(value)));
    }
}
