//! Finds races: two invocations access a word, one of them writes, and no barrier lies between.
//!
//! Workgroups, their epochs and their invocations all run in order. So one earlier access of each
//! role is witness enough: the first that no barrier has put behind the current workgroup.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use crate::{AtomicOp, Inst, InstKind, Kernel, Op, Scalar, Terminator, Value};

/// What an access is to a race. `coherent` and `volatile` accesses have no role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Load,
    /// A load whose value a compare-and-swap checks, so that a stale one does no harm.
    Seed,
    Atomic,
    Store,
}

impl Role {
    fn rivals(self) -> &'static [Self] {
        match self {
            Self::Load => &[Self::Store, Self::Atomic],
            Self::Seed => &[Self::Store],
            Self::Atomic => &[Self::Store, Self::Load],
            Self::Store => &[Self::Store, Self::Atomic, Self::Load, Self::Seed],
        }
    }
}

/// Who is running.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moment {
    pub(super) group: u32,
    /// The barriers that the workgroup has passed.
    pub(super) epoch: u32,
    /// The invocation's index in its workgroup.
    pub(super) local: u32,
}

impl Moment {
    fn is_concurrent_with(self, other: Self) -> bool {
        self.group != other.group || (self.epoch == other.epoch && self.local != other.local)
    }
}

/// For one word, an earlier access of each role.
#[derive(Clone, Copy, Default)]
pub(super) struct Witnesses([Option<(Moment, Inst)>; 4]);

impl Witnesses {
    /// Records an access, and returns one that it races with.
    pub(super) fn record(&mut self, role: Role, now: Moment, inst: Inst) -> Option<(Moment, Inst)> {
        match self.0[role as usize] {
            Some((then, _)) if then.group != now.group || then.epoch == now.epoch => {}
            _ => self.0[role as usize] = Some((now, inst)),
        }
        for &rival in role.rivals() {
            if let Some((then, _)) = self.0[rival as usize]
                && then.is_concurrent_with(now)
            {
                return self.0[rival as usize];
            }
        }
        None
    }
}

/// The loads whose value a compare-and-swap on the same buffer expects, through any casts and joins.
pub(super) fn seeds(kernel: &Kernel) -> EntitySet<Inst> {
    let mut seeds = EntitySet::new();
    let swaps = kernel.walk(kernel.body).filter_map(|inst| match kernel[inst].kind {
        InstKind::Atomic(memory, AtomicOp::CompareExchange) => {
            Some((kernel[inst].args[kernel.address(inst).len()], memory))
        }
        _ => None,
    });
    let mut pending: Vec<_> = swaps.collect();
    if pending.is_empty() {
        return seeds;
    }
    let mut sources = sources(kernel);
    while let Some((value, swapped)) = pending.pop() {
        if let Some(inst) = kernel.definition(value)
            && let InstKind::Load(loaded) = kernel[inst].kind
            && (loaded == swapped || kernel[loaded].shares_binding(&kernel[swapped]))
        {
            seeds.insert(inst);
        }
        pending
            .extend(sources.remove(&value).into_iter().flatten().map(|source| (source, swapped)));
    }
    seeds
}

/// For each value that only passes on the bits of others: those others.
fn sources(kernel: &Kernel) -> FxHashMap<Value, Vec<Value>> {
    let mut sources: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let mut flow = |to: &[Value], from: &[Value]| {
        to.iter().zip(from).for_each(|(&to, &from)| sources.entry(to).or_default().push(from));
    };
    for inst in kernel.walk(kernel.body) {
        let data = &kernel[inst];
        let mut yielded_to = &data.results;
        match data.kind {
            InstKind::Op {
                op: Op::Bitcast(_) | Op::Convert(Scalar::I32 | Scalar::U32) | Op::Extract,
                ..
            } => flow(&data.results, &data.args),
            InstKind::Loop(body) => {
                yielded_to = &kernel[body].params;
                flow(yielded_to, &data.args);
            }
            _ => {}
        }
        for region in data.kind.regions() {
            match &kernel[region].end {
                Terminator::Yield(values) => flow(yielded_to, values),
                Terminator::Exit(label, values) => flow(&kernel[*label].results, values),
                Terminator::Return | Terminator::Unreachable => {}
            }
        }
    }
    sources
}
