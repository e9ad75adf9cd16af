//! Protects shared arrays through which invocations talk without a barrier.
//!
//! ```text
//! s[t] += s[t + 2];  s[t] += s[t + 1];
//! ```
//!
//! That is a race, but GLSL makes shared memory coherent, and code for invocations in lockstep relies
//! on it. So an array becomes `coherent`, and keeps all its accesses, unless no invocation can load
//! what another writes between the same two barriers.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntitySet;
use kerneline_ir::{
    Barrier, DeviceOp, Inst, InstKind, Kernel, Memory, Ordering, Region, Scope, Space, Terminator,
    Value,
};
use rustc_hash::FxHashMap;

use crate::analysis::dependence::{Dependences, Instances, Meeting, Question};
use crate::analysis::effects::escaping;
use crate::analysis::uniformity::Uniformity;
use crate::context::Context;

pub(crate) fn protect_racing_arrays(kernel: &mut Kernel, context: &mut Context) {
    if kernel.largest_workgroup() == [1; 3]
        || kernel.memories.values().all(|data| data.space != Space::Shared)
    {
        return;
    }
    for (memory, load) in racing_arrays(kernel) {
        kernel[memory].qualifiers.coherent = true;
        context.journal.note(kernel[load].span, || {
            format!("all accesses to `{}` stay: another invocation may write what this loads, with no barrier between", kernel[memory].name)
        });
    }
}

/// Each such array, with a load that may race.
fn racing_arrays(kernel: &Kernel) -> BTreeMap<Memory, Inst> {
    let uniformity = Uniformity::of(kernel);
    let phases = Phases::of(kernel, &uniformity);
    let mut dependences = Dependences::new(kernel, Instances::Invocations);
    let mut racing = BTreeMap::new();
    for (load, write) in phases.pairs() {
        // Both are in the same iteration of a loop only if each iteration waits at a barrier.
        let in_step = |repeat: &Inst| {
            load.barriers == write.barriers
                && [load, write].iter().all(|access| access.loops.contains(repeat))
                && waits(kernel, *repeat)
        };
        let agree = |value: Value| {
            uniformity.value(value).is_empty() && phases.loops_around(value).iter().all(in_step)
        };
        let axes = dependences.axes();
        let may_meet = |axis| {
            let question = Question {
                accesses: [load.inst, write.inst],
                axis,
                agree: &agree,
                is_own_data: &|_| false,
            };
            !matches!(dependences.meeting(&question), Meeting::Never)
        };
        if !racing.contains_key(&load.memory) && axes.into_iter().any(may_meet) {
            racing.insert(load.memory, load.inst);
        }
    }
    racing
}

fn is_workgroup_barrier(kernel: &Kernel, inst: Inst) -> bool {
    match kernel[inst].kind {
        InstKind::Device(DeviceOp::Barrier { execution, ordering }) => {
            execution == Some(Scope::Workgroup) && ordering.semantics & Ordering::SHARED != 0
        }
        ref kind => *kind == InstKind::Barrier(Barrier::Workgroup),
    }
}

fn waits(kernel: &Kernel, repeat: Inst) -> bool {
    kernel[repeat]
        .kind
        .regions()
        .flat_map(|body| &kernel[body].insts)
        .any(|&inst| is_workgroup_barrier(kernel, inst))
}

struct Access {
    inst: Inst,
    memory: Memory,
    /// The barriers before it in the text.
    barriers: usize,
    loops: Vec<Inst>,
}

/// Code in which the invocations of a workgroup may be anywhere at once.
#[derive(Default)]
struct Phase {
    loads: Vec<Access>,
    writes: Vec<Access>,
    /// The phases that can follow it with no barrier between.
    next: Vec<usize>,
}

/// The control-flow graph of a kernel, cut at its barriers. All invocations take the same edges.
struct Phases<'k> {
    kernel: &'k Kernel,
    uniformity: &'k Uniformity,
    escaping: EntitySet<Inst>,
    all: Vec<Phase>,
    barriers: usize,
    /// The phases from which each block or loop is left.
    exits: FxHashMap<Inst, Vec<usize>>,
    loops: Vec<Inst>,
    /// The loops around each value.
    values: FxHashMap<Value, Vec<Inst>>,
}

impl<'k> Phases<'k> {
    fn of(kernel: &'k Kernel, uniformity: &'k Uniformity) -> Self {
        let (all, barriers, exits, loops, values) = Default::default();
        let mut phases = Self {
            kernel,
            uniformity,
            escaping: escaping(kernel),
            all,
            barriers,
            exits,
            loops,
            values,
        };
        let first = phases.begin([]);
        phases.region(kernel.body, first, true);
        phases
    }

    /// Each load, with each write to its array that no barrier separates from it.
    fn pairs(&self) -> impl Iterator<Item = (&Access, &Access)> {
        let used = (0..self.all.len())
            .filter(|&at| !self.all[at].loads.is_empty() || !self.all[at].writes.is_empty());
        let reached =
            used.flat_map(|from| self.reached_from(from).into_iter().map(move |to| (from, to)));
        let sides = BTreeSet::from_iter(reached.flat_map(|(from, to)| [(from, to), (to, from)]));
        let pairs = sides.into_iter().flat_map(move |(a, b)| {
            self.all[a]
                .loads
                .iter()
                .flat_map(move |load| self.all[b].writes.iter().map(move |write| (load, write)))
        });
        pairs.filter(|(load, write)| load.memory == write.memory)
    }

    fn reached_from(&self, phase: usize) -> BTreeSet<usize> {
        let (mut pending, mut reached) = (vec![phase], BTreeSet::new());
        while let Some(phase) = pending.pop() {
            if reached.insert(phase) {
                pending.extend(&self.all[phase].next);
            }
        }
        reached
    }

    fn loops_around(&self, value: Value) -> &[Inst] {
        self.values.get(&value).map_or(&[], |loops| loops)
    }

    fn begin(&mut self, after: impl IntoIterator<Item = usize>) -> usize {
        let new = self.all.len();
        after.into_iter().for_each(|phase| self.all[phase].next.push(new));
        self.all.push(Phase::default());
        new
    }

    fn define(&mut self, values: &[Value]) {
        self.values.extend(
            values
                .iter()
                .filter(|_| !self.loops.is_empty())
                .map(|&value| (value, self.loops.clone())),
        );
    }

    /// Returns the phase in which the region yields. Unless it `splits`, it lies in one phase.
    fn region(&mut self, region: Region, mut phase: usize, splits: bool) -> Option<usize> {
        let kernel = self.kernel;
        self.define(&kernel[region].params);
        for &inst in &kernel[region].insts {
            self.define(&kernel[inst].results);
            match kernel[inst].kind {
                _ if is_workgroup_barrier(kernel, inst) => {
                    self.barriers += 1;
                    phase = self.begin([]);
                }
                InstKind::Load(memory) | InstKind::Store(memory) | InstKind::Atomic(memory, _)
                    if kernel[memory].space == Space::Shared && !kernel[memory].is_volatile() =>
                {
                    let access =
                        Access { inst, memory, barriers: self.barriers, loops: self.loops.clone() };
                    let Phase { loads, writes, .. } = &mut self.all[phase];
                    if kernel[inst].kind == InstKind::Load(memory) { loads } else { writes }
                        .push(access);
                }
                InstKind::If { .. } | InstKind::Block(_) | InstKind::Loop(_) => {
                    phase = self.construct(inst, phase, splits)
                }
                _ => {}
            }
        }
        if let Terminator::Exit(label, _) = kernel[region].end {
            self.exits.entry(label).or_default().push(phase);
        }
        kernel.yields(region).then_some(phase)
    }

    fn construct(&mut self, inst: Inst, phase: usize, may_split: bool) -> usize {
        let kernel = self.kernel;
        let splits = may_split
            && kernel.walk_insts(&[inst]).any(|inner| is_workgroup_barrier(kernel, inner));
        let is_loop = matches!(kernel[inst].kind, InstKind::Loop(_));
        self.loops.extend(is_loop.then_some(inst));
        let mut ends = Vec::new();
        for region in kernel[inst].kind.regions() {
            let start = if splits { self.begin([phase]) } else { phase };
            match self.region(region, start, splits) {
                Some(end) if is_loop => self.all[end].next.push(start),
                end => ends.extend(end),
            }
        }
        self.loops.pop_if(|_| is_loop);
        ends.extend(self.exits.remove(&inst).unwrap_or_default());
        // After a loop's test, those who stay never meet those who left, if all decide alike.
        let parts_ways = may_split
            && !self.loops.is_empty()
            && self.escaping.contains(inst)
            && (self.uniformity.branching(inst) | self.uniformity.control(inst)).is_empty();
        if splits || parts_ways { self.begin(ends) } else { phase }
    }
}
