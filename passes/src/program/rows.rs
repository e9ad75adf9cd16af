//! Lets several invocations make one iteration together, where its loops walk contiguous memory.
//!
//! ```text
//! forall i in 0..m {                   each team of invocations takes a row i:
//!     var sum = 0.0;                       for j in lane..n step lanes { sum += x[i, j]; }
//!     for j in 0..n { sum += x[i, j]; }    sum = total of the team's sums
//!     for j in 0..n { y[i, j] = ...; }     for j in lane..n step lanes { y[i, j] = ...; }
//!     sums[i] = sum;                       if lane == 0 { sums[i] = sum; }
//! }
//! ```
//!
//! A *shared* loop carries nothing but reductions, and iteration `j` goes to lane `j % lanes`. All lanes
//! repeat the code outside such loops with the same values, so they reach the same barriers. An array
//! that is written has each element touched by one lane alone: the loops all index it by their counters
//! in the same way, or only the code outside touches it. Then lane 0 makes the accesses, and hands a
//! loaded value to the others if they need it.
//!
//! The length of a row is known only at the launch, so there is a version for each size of team.

use std::collections::BTreeMap;

use egg::Id;
use kerneline_ir::{
    Barrier, Builder, Constant, Count, DataType, Inst, InstKind, Kernel, Memory, MemoryData, Op,
    Place, Precision, Region, Space, Substitution, Value, ValueDef,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Refusal;
use super::accumulate::{Accumulator, regroupable_updates};
use super::counted::CountedLoop;
use super::emit::{Arithmetic, Team, apply, at_least, tiles};
use super::machine::Machine;
use super::reduce::Axis;
use super::step::Step;
use crate::analysis::alias::Aliases;
use crate::analysis::polynomial::Polynomial;
use crate::analysis::stride::Stride;
use crate::checks::{Failure, is_status};
use crate::egraph::{Definition, Numbering};

/// The variables of a shared loop, of which each lane has its own.
pub(super) struct SharedLoop {
    pub(super) accumulators: Vec<Accumulator>,
    /// The first index check that failed, if the loop has any.
    pub(super) failure: Option<Failure>,
}

pub(super) struct Rows {
    loops: FxHashMap<Inst, SharedLoop>,
    /// The accumulators of the whole step, which lane 0 alone adds to.
    totals: Vec<Memory>,
    count: Count,
    /// The length of a row, as far as the host can tell.
    length: Count,
    /// The loads that lane 0 alone makes, each with whether the others need its value.
    loads: FxHashMap<Inst, bool>,
    /// Whether a workgroup may hold several teams, whose rows then take the same path to each barrier.
    may_mix: bool,
}

/// The length of the first row that a loop walks while neighbouring iterations are far apart.
pub(super) fn row_length(step: &Step) -> Option<Count> {
    let across = step.axes_by_speed().first().map(|&axis| step.strides(step.indices()[axis]));
    step.long_loops(step.body).find_map(|inst| {
        let counted = CountedLoop::of(&step.kernel, inst)?;
        let along = step.strides(counted.counter);
        let walks = |&access: &Inst| {
            along.of(access) == Stride::Near
                && across.as_ref().is_none_or(|it| it.of(access) == Stride::Far)
        };
        let memory = step.kernel[step.accesses(counted.body).find(walks)?].kind.memory()?;
        let bounds = [counted.bound, counted.start].map(|value| Count::of(&step.kernel, value));
        match (bounds, &step.kernel[memory].space) {
            ([Some(bound), Some(start)], _) => Some(apply(Op::Sub, bound, start)),
            // A triangle's rows are about as long as the array is wide.
            (_, Space::Ndarray(shape)) if shape.extents.len() > 1 => {
                shape.extents.last().cloned().map(Count::from)
            }
            _ => None,
        }
    })
}

impl Rows {
    /// `loops` are the step's shared loops, which have been privatized.
    pub(super) fn new(
        step: &Step,
        length: Count,
        loops: FxHashMap<Inst, SharedLoop>,
        totals: &[Accumulator],
    ) -> Result<Self, Refusal> {
        let kernel = &step.kernel;
        let counted =
            Vec::from_iter(loops.keys().filter_map(|&inst| CountedLoop::of(kernel, inst)));
        let around = FxHashMap::from_iter(
            counted.iter().flat_map(|it| kernel.walk(it.body).map(move |inst| (inst, it))),
        );
        let (aliases, uses, mut numbering) =
            (Aliases::of(kernel, false), kernel.use_counts(), Numbering::new(kernel));
        let mut families = BTreeMap::<Memory, Vec<Inst>>::new();
        for access in step.accesses(step.body) {
            let memory = kernel[access].kind.memory().expect("it is an access");
            if aliases.may_change(memory) && !is_status(&kernel[memory]) {
                families.entry(aliases.family(memory)).or_default().push(access);
            }
        }
        let unordered = FxHashMap::from_iter(regroupable_updates(step, step.body));
        let mut loads = FxHashMap::default();
        for accesses in families.values() {
            let refuse = |access: Inst, cause| Err(Refusal(kernel[access].span, cause));
            let is_atomic = |access: &Inst| matches!(kernel[*access].kind, InstKind::Atomic(..));
            if let Some(&update) =
                accesses.iter().find(|&it| is_atomic(it) && uses[kernel[*it].results[0]] > 0)
            {
                return refuse(update, "the result of this atomic is used");
            } else if accesses.iter().all(|access| unordered.contains_key(access)) {
                // The lanes may make these in any order, which `*=` beside `+=` would not allow.
                continue;
            } else if accesses.iter().any(|access| around.contains_key(access)) {
                let mut lanes = accesses
                    .iter()
                    .map(|&access| lane_of(step, &mut numbering, access, around.get(&access)?));
                let first = lanes.next().flatten();
                if first.is_none() || lanes.any(|lane| lane != first) {
                    return refuse(
                        accesses[0],
                        "one invocation might need an element of this array that another wrote",
                    );
                }
            } else {
                let own =
                    accesses.iter().filter(|&&access| kernel[access].kind.written().is_none());
                loads.extend(own.map(|&load| {
                    (load, concerns_others(kernel, load, |inst| around.contains_key(&inst)))
                }));
            }
        }
        let top = &kernel[step.body].insts;
        // A team without a row has no value to hand out, and zero may be no valid index.
        let may_mix = loops.keys().all(|inst| top.contains(inst))
            && loads.values().all(|&is_wanted| !is_wanted)
            && !top.iter().any(|&inst| kernel.may_escape(inst));
        let count = (0..step.indices().len())
            .fold(1.into(), |all, axis| apply(Op::Mul, all, tiles(&step.count(axis), 1)));
        let totals = totals.iter().map(|total| total.variable.memory).collect();
        Ok(Self { loops, totals, count, length, loads, may_mix })
    }

    /// Each size of team, from the smallest, with the least length of row that it takes.
    fn versions(&self, machine: &Machine) -> Vec<(u32, i32)> {
        let suits = |&(lanes, _): &(u32, i32)| lanes == machine.workgroup || self.may_mix;
        std::iter::once((1, i32::MIN)).chain(machine.teams.iter().copied().filter(suits)).collect()
    }

    /// The workgroups that give each row a team.
    pub(super) fn groups(&self, machine: &Machine) -> Count {
        let lanes = self.versions(machine).windows(2).fold(1.into(), |lanes, pair| {
            let more = (pair[1].0 - pair[0].0) as i32;
            apply(Op::Add, lanes, apply(Op::Mul, at_least(&self.length, pair[1].1), more))
        });
        tiles(&self.count, apply(Op::Div, machine.workgroup as i32, lanes))
    }

    /// Emits a workgroup's rows, if it is number `first` of `groups`.
    pub(super) fn sweep(
        &self,
        b: &mut Builder,
        machine: &Machine,
        axes: &[Axis],
        iteration: &[Inst],
        [first, groups]: [Value; 2],
    ) {
        let versions = self.versions(machine);
        for &(lanes, least) in versions.iter().rev() {
            if lanes > 1 {
                let (length, least) = (b.formula(&self.length), b.constant(least));
                let is_long = b.op(Op::Ge, &[length, least]);
                b.begin_if(is_long);
            }
            let (team, teams) = (Team { size: lanes, stride: 1 }, machine.workgroup / lanes);
            let range = [first, b.formula(&tiles(&self.count, teams as i32)), groups];
            b.strided("block", range, |b, block| {
                let ([lane, own], count) = (team.position(b), b.formula(&self.count));
                let mut row = b.scaled(block, teams, own);
                let mut is_live =
                    if teams > 1 { b.op(Op::Lt, &[row, count]) } else { b.constant(true) };
                let mut source = None;
                if lanes == 1 {
                    b.begin_if(is_live);
                    is_live = b.constant(true);
                } else if teams > 1 {
                    // A team without a row goes through the barriers with the last one, and writes
                    // nothing. It takes that row's totals too, as an address may depend on them.
                    let last = b.formula(&apply(Op::Sub, self.count.clone(), 1));
                    row = b.op(Op::Min, &[row, last]);
                    let size = b.int(teams);
                    source = Some(b.div_rem(row, size)[1]);
                }
                let mut map = Substitution::default();
                for (at, axis) in axes.iter().enumerate() {
                    let count = b.formula(&axis.count);
                    let [rest, index] =
                        if at + 1 < axes.len() { b.div_rem(row, count) } else { [row; 2] };
                    map.insert(axis.index, index);
                    row = rest;
                }
                let copies = Vec::from_iter(
                    iteration.iter().map(|&inst| b.kernel.copy_inst(inst, &mut map)),
                );
                let pairs = Vec::from_iter(
                    b.kernel.walk_insts(iteration).zip(b.kernel.walk_insts(&copies)),
                );
                let loops = pairs
                    .iter()
                    .filter_map(|&(old, new)| Some((new, self.loops.get(&old)?)))
                    .collect();
                let loads = pairs
                    .iter()
                    .filter_map(|&(old, new)| Some((new, *self.loads.get(&old)?)))
                    .collect();
                let member = Member {
                    rows: self,
                    loops,
                    loads,
                    team,
                    lane,
                    is_live,
                    source,
                    copies: if lanes > 1 { machine.copies.min(4) } else { 1 },
                };
                copies.into_iter().for_each(|inst| member.emit(b, inst));
                if lanes == 1 {
                    b.end();
                }
            });
            if lanes > 1 {
                b.begin_else();
            }
        }
        versions.iter().skip(1).for_each(|_| b.end());
    }
}

/// Whether a loaded value does more than decide what lane 0 writes.
fn concerns_others(kernel: &Kernel, load: Inst, is_shared: impl Fn(Inst) -> bool) -> bool {
    let mut derived = FxHashSet::from_iter(kernel[load].results.iter().copied());
    for inst in kernel.walk(kernel.body) {
        match kernel[inst].kind {
            _ if !kernel[inst].args.iter().any(|arg| derived.contains(arg)) => {}
            _ if is_shared(inst) => return true,
            InstKind::Op { .. } => derived.extend(&kernel[inst].results),
            InstKind::Store(_) | InstKind::Atomic(..) => {}
            _ => return true,
        }
    }
    kernel
        .walk_regions(kernel.body)
        .flat_map(|region| kernel[region].end.values())
        .any(|value| derived.contains(value))
}

/// The level of an address that is the loop's counter plus what the whole iteration has in common.
fn lane_of(
    step: &Step,
    numbering: &mut Numbering,
    access: Inst,
    counted: &CountedLoop,
) -> Option<(Option<Memory>, usize, Polynomial<Id>)> {
    let kernel = &step.kernel;
    let counter = numbering.class(kernel, counted.counter);
    kernel.address(access).iter().enumerate().find_map(|(level, &index)| {
        let class = numbering.class(kernel, index);
        let rest = numbering.polynomial(class)?.minus(&counter.into());
        let is_common = |atom| match numbering.definition(atom) {
            Definition::Opaque(value) => kernel[value].def == ValueDef::Param(step.body),
            definition => matches!(definition, Definition::Read(..)),
        };
        let is_common = rest.atoms().all(is_common);
        is_common.then(|| (kernel[access].kind.memory(), level, rest))
    })
}

/// One invocation's part in a row.
struct Member<'a> {
    rows: &'a Rows,
    loops: FxHashMap<Inst, &'a SharedLoop>,
    loads: FxHashMap<Inst, bool>,
    team: Team,
    lane: Value,
    is_live: Value,
    /// The team whose totals it takes, where that may be another.
    source: Option<Value>,
    copies: u32,
}

impl Member<'_> {
    fn emit(&self, b: &mut Builder, inst: Inst) {
        if let Some(SharedLoop { accumulators, failure }) = self.loops.get(&inst) {
            accumulators.iter().for_each(|accumulator| accumulator.reset(b));
            if self.team.size == 1 {
                return b.append(inst);
            }
            let counted = CountedLoop::of(b.kernel, inst).expect("it is a copy of one");
            b.when(self.is_live, |b| self.share(b, &counted));
            // The cause must be reported before other lanes can fail on a spoiled total.
            failure.iter().for_each(|failure| failure.report(b));
            return self.team.combine(b, accumulators, self.source);
        }
        // Only the first report of a failed check counts, so every lane may make it.
        let is_outward = |&memory: &Memory| {
            let data = &b.kernel[memory];
            (data.is_storage() && !is_status(data)) || self.rows.totals.contains(&memory)
        };
        if self.team.size > 1 {
            if b.kernel[inst].kind.written().filter(is_outward).is_some() {
                return self.as_leader(b, |b| b.append(inst));
            } else if let Some(&is_wanted) = self.loads.get(&inst) {
                return self.load(b, inst, is_wanted);
            }
        }
        let regions: Vec<Region> = b.kernel[inst].kind.regions().collect();
        regions
            .into_iter()
            .for_each(|region| b.kernel.rewrite_region(region, |b, inner| self.emit(b, inner)));
        b.append(inst);
    }

    fn as_leader(&self, b: &mut Builder, work: impl FnOnce(&mut Builder)) {
        let zero = b.int(0);
        let leads = b.op(Op::Eq, &[self.lane, zero]);
        let leads = b.op(Op::And, &[leads, self.is_live]);
        b.when(leads, work);
    }

    /// Lane 0 loads. The other lanes get its value if it `is_wanted`, and otherwise zero.
    fn load(&self, b: &mut Builder, load: Inst, is_wanted: bool) {
        let (ty, teams) = (b.ty(b.kernel[load].results[0]), b.kernel.workgroup[0] / self.team.size);
        let (variable, zero) = (b.local("", ty, Precision::High), b.constant(Constant::zero(ty)));
        b.store(&variable, zero);
        self.as_leader(b, |b| {
            let mut map = Substitution::default();
            b.repeat(&[load], &mut map);
            b.store(&variable, map.get(b.kernel[load].results[0]));
        });
        if is_wanted {
            let slots = b.kernel.memories.push(MemoryData::new(
                "broadcast",
                DataType::from(ty).array(Some(teams)),
                Space::Shared,
            ));
            let slot = Place::from(slots).at(self.team.position(b)[1]);
            let value = b.load(&variable);
            // The first barrier keeps this store from the loads of the last time here.
            b.barrier(Barrier::Workgroup);
            let zero = b.int(0);
            let leads = b.op(Op::Eq, &[self.lane, zero]);
            b.when(leads, |b| b.store(&slot, value));
            b.barrier(Barrier::Workgroup);
            return b.redefine(load, InstKind::Load(slots), &slot.address);
        }
        b.redefine(load, InstKind::Load(variable.memory), &[]);
    }

    /// This lane's iterations of a loop: several at a time while they last, so that their loads overlap.
    fn share(&self, b: &mut Builder, counted: &CountedLoop) {
        let (iteration, lanes) = (counted.iteration(b.kernel), self.team.size);
        let has_loop = b
            .kernel
            .walk_insts(&iteration)
            .any(|inst| matches!(b.kernel[inst].kind, InstKind::Loop(_)));
        let copies = if has_loop { 1 } else { self.copies };
        let run = |b: &mut Builder, index: Value| {
            let mut map = Substitution::default();
            map.insert(counted.counter, index);
            b.repeat(&iteration, &mut map);
        };
        // Counting from the lane's first iteration keeps every sum below the bound, so none wraps.
        let (ahead, mask, zero) =
            (b.op(Op::Sub, &[self.lane, counted.start]), b.int(lanes - 1), b.int(0));
        let ahead = b.op(Op::And, &[ahead, mask]);
        let (first, end) = (
            b.op(Op::Add, &[counted.start, ahead]),
            b.op(Op::Max, &[counted.bound, counted.start]),
        );
        let (length, back) = (b.op(Op::Sub, &[end, counted.start]), b.op(Op::Sub, &[mask, ahead]));
        let (padded, lanes_value, copies_value) =
            (b.op(Op::Add, &[length, back]), b.int(lanes), b.int(copies));
        let [count, _] = b.div_rem(padded, lanes_value);
        let [batches, _] = b.div_rem(count, copies_value);
        b.for_range("batch", zero, batches, |b, batch| {
            let start = b.scaled(batch, copies * lanes, first);
            for copy in 0..copies {
                let copy = b.int(copy);
                let index = b.scaled(copy, lanes, start);
                run(b, index);
            }
        });
        if copies > 1 {
            let done = b.scaled(batches, copies, zero);
            b.for_range("rest", done, count, |b, rest| {
                let index = b.scaled(rest, lanes, first);
                run(b, index);
            });
        }
    }
}

/// Whether a step has a variable that invocations would each need all of.
pub(super) fn has_local_array(kernel: &Kernel) -> Option<Inst> {
    kernel.walk(kernel.body).find(|&inst| {
        kernel[inst].kind.memory().is_some_and(|memory| kernel[memory].space == Space::Local)
    })
}
