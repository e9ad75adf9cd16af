//! Maps a reduction to workgroups: in registers, then through shared memory, then in a second dispatch.
//!
//! ```text
//! forall i in 0..m, j in 0..n { sums[j] += x[i, j]; }
//!
//! 1. A workgroup takes some columns and a chunk of the rows. Each invocation sums its rows, the
//!    workgroup combines those sums, and stores them in `partials`.
//! 2. A workgroup for the same columns sums the partials of all chunks, and updates `sums`.
//! ```
//!
//! The *kept* axes tell the results apart, and the *reduced* ones don't. Every iteration still runs
//! exactly once, so whatever else it does stays right. No result waits for another workgroup, and every
//! partial is written before it is read, so nothing depends on an earlier launch.

use kerneline_ir::{
    Builder, Count, Input, Inst, InstKind, Kernel, Launch, Memory, Op, Place, Scalar, Substitution,
    Type, Value,
};

use super::accumulate::Accumulator;
use super::emit::{Arithmetic, Team, apply, at_least, tiles};
use super::machine::{Machine, Partials};
use super::privatize::Histogram;
use super::rows::Rows;
use super::step::Step;

/// The most instructions that the copies of an iteration may have together.
const MAX_UNROLLED: usize = 600;

/// An index of the code, and how the workgroup spreads over it.
#[derive(Clone)]
pub(super) struct Axis {
    pub(super) index: Value,
    pub(super) count: Count,
    lanes: u32,
    /// The iterations that one invocation makes side by side, so that their loads overlap.
    copies: u32,
}

impl Axis {
    pub(super) fn new(index: Value, count: Count) -> Self {
        Self { index, count, lanes: 1, copies: 1 }
    }

    fn tiles(&self) -> Count {
        tiles(&self.count, (self.lanes * self.copies) as i32)
    }

    /// At most `lanes`, and no more than a short axis can use.
    fn fit(&self, lanes: u32) -> u32 {
        match self.count {
            Count::Fixed(count) => lanes.min((count.max(1) as u32).next_power_of_two()),
            _ => lanes,
        }
    }
}

/// A step whose reductions work on accumulators.
pub(super) struct Reduction {
    pub(super) step: Step,
    /// Both from the axis that is fastest in memory.
    pub(super) kept: Vec<Axis>,
    pub(super) reduced: Vec<Axis>,
    /// Whether neighbours in memory differ along the first kept axis, and not the first reduced one.
    pub(super) is_kept_fastest: bool,
    /// The code for one point of all axes.
    pub(super) iteration: Vec<Inst>,
    pub(super) accumulators: Vec<Accumulator>,
    /// The code for one point of the kept axes, which reads the accumulators' totals.
    pub(super) finish: Vec<Inst>,
    /// Whether `finish` may run for each chunk, because it only makes atomic updates.
    pub(super) is_finish_additive: bool,
    pub(super) histograms: Vec<Histogram>,
    /// Set if several invocations make each iteration together.
    pub(super) rows: Option<Rows>,
}

impl Reduction {
    /// The reduction of a whole step along all its axes, with nothing to accumulate yet.
    pub(super) fn of(step: Step) -> Self {
        let indices = step.indices();
        let reduced = step
            .axes_by_speed()
            .into_iter()
            .map(|axis| Axis::new(indices[axis], step.count(axis)))
            .collect();
        let (kept, iteration, accumulators, finish, histograms) = Default::default();
        Self {
            step,
            kept,
            reduced,
            is_kept_fastest: false,
            iteration,
            accumulators,
            finish,
            is_finish_additive: true,
            histograms,
            rows: None,
        }
    }

    /// One dispatch or two. `None` if the device lacks the shared memory or the storage block.
    pub(super) fn dispatches(
        mut self,
        machine: &Machine,
        partials: &mut Partials,
    ) -> Option<Vec<Kernel>> {
        let team = self.spread(machine);
        let kept_tiles =
            self.kept.iter().fold(1.into(), |all, axis| apply(Op::Mul, all, axis.tiles()));
        let has_floats =
            self.accumulators.iter().any(|it| it.ty.scalar.is_float() || it.op == Op::Mul);
        let needs_words = self.accumulators.iter().any(|it| !it.ty.scalar.is_word());
        let blocks = self.step.kernel.memories.values().filter(|data| data.is_storage()).count();
        let has_room =
            blocks < machine.limits.storage_blocks as usize && partials.has_binding(machine);
        // Native atomics take a few thousand updates in their stride. Loops of compare-and-swap don't.
        let has_second = has_room && (has_floats || !self.is_finish_additive);
        if !has_second && (needs_words || !self.is_finish_additive) {
            return None;
        }
        let kernel = &self.step.kernel;
        let stores = self.step.accesses(self.step.body).any(|inst| {
            matches!(kernel[inst].kind, InstKind::Store(memory) if kernel[memory].is_storage())
        });
        let groups = match &self.rows {
            Some(_) if self.accumulators.is_empty() => machine.max_groups,
            _ if (has_floats && !has_second)
                || self.histograms.iter().any(Histogram::has_floats) =>
            {
                machine.groups.div_ceil(4)
            }
            _ if stores && self.kept.is_empty() && self.histograms.is_empty() => {
                machine.storing_groups
            }
            _ => machine.groups,
        };
        let chunks = self
            .chunks(apply(Op::Div, groups as i32, apply(Op::Max, kept_tiles.clone(), 1)), machine);
        let all_chunks =
            chunks.iter().fold(1.into(), |all, chunks| apply(Op::Mul, all, chunks.clone()));
        let stage = Stage {
            reduction: &self,
            machine,
            team,
            kept_tiles: &kept_tiles,
            slots: groups * (machine.workgroup / team.size),
        };
        if !has_second {
            return Some(vec![stage.first(&chunks, &all_chunks, None)?]);
        }
        let words = self.accumulators.iter().map(|it| words(it.ty)).sum::<u32>() * stage.slots;
        let first = stage.first(&chunks, &all_chunks, Some(partials))?;
        let second = stage.second(&all_chunks, partials)?;
        partials.reserve(words);
        Some(vec![first, second])
    }

    /// Gives each axis its lanes and copies, and returns the invocations that share a result.
    fn spread(&mut self, machine: &Machine) -> Team {
        let size = machine.workgroup;
        let code = self.step.kernel.walk_insts(&self.iteration).count().max(1);
        let has_loop = self
            .step
            .kernel
            .walk_insts(&self.iteration)
            .any(|inst| matches!(self.step.kernel[inst].kind, InstKind::Loop(_)));
        let copies = if has_loop {
            1
        } else {
            machine.copies.min(1 << (MAX_UNROLLED / code).max(1).ilog2())
        };
        let width = machine.width.min(size);
        let team = match (&mut self.kept[..], &mut self.reduced[..]) {
            ([kept, ..], [reduced, ..]) if self.is_kept_fastest => {
                kept.lanes = kept.fit(width);
                (reduced.lanes, reduced.copies) = (size / kept.lanes, copies);
                Team { size: reduced.lanes, stride: kept.lanes }
            }
            ([kept, ..], [reduced, ..]) => {
                kept.lanes = kept.fit(size / reduced.fit(width));
                (reduced.lanes, reduced.copies) = (size / kept.lanes, copies);
                Team { size: reduced.lanes, stride: 1 }
            }
            // Copies along the second axis share the loads of a stencil.
            (_, [fast, slow, ..]) => {
                fast.lanes = fast.fit(size.min(2 * width));
                (slow.lanes, slow.copies) = (size / fast.lanes, copies);
                Team { size, stride: 1 }
            }
            (_, only) => {
                only.iter_mut().for_each(|only| (only.lanes, only.copies) = (size, copies));
                Team { size, stride: 1 }
            }
        };
        self.reduced
            .iter_mut()
            .for_each(|axis| axis.copies = axis.fit(axis.lanes * axis.copies).div_ceil(axis.lanes));
        team
    }

    /// How many workgroups share each reduced axis, for a total of at most `budget`, and at least one.
    fn chunks(&self, mut budget: Count, machine: &Machine) -> Vec<Count> {
        if let Some(rows) = &self.rows {
            return vec![apply(Op::Max, apply(Op::Min, rows.groups(machine), budget), 1)];
        }
        let share = |axis: &Axis| {
            let chunks = apply(Op::Max, apply(Op::Min, axis.tiles(), budget.clone()), 1);
            budget = apply(Op::Div, budget.clone(), chunks.clone());
            chunks
        };
        // Beyond three axes the formulas would grow long, and gain nothing.
        let shared = Vec::from_iter(self.reduced.iter().take(3).map(share));
        shared.into_iter().chain(std::iter::repeat(1.into())).take(self.reduced.len()).collect()
    }
}

fn words(ty: Type) -> u32 {
    ty.lanes() as u32 * ty.scalar.bytes() / 4
}

struct Stage<'a> {
    reduction: &'a Reduction,
    machine: &'a Machine,
    team: Team,
    kept_tiles: &'a Count,
    /// The most totals that all workgroups can have of one word of an accumulator.
    slots: u32,
}

impl Stage<'_> {
    fn first(
        &self,
        chunks: &[Count],
        all_chunks: &Count,
        partials: Option<&Partials>,
    ) -> Option<Kernel> {
        let Reduction { kept, reduced, iteration, histograms, rows, .. } = self.reduction;
        self.dispatch(all_chunks, partials, |b, map, _, mut chunk, memory| {
            let starts = Vec::from_iter(chunks.iter().map(|chunks| {
                let (step, start) = (b.formula(chunks), chunk);
                let [rest, start] = b.div_rem(start, step);
                chunk = rest;
                [start, step]
            }));
            histograms.iter().for_each(|histogram| histogram.clear(b));
            match rows {
                Some(rows) => rows.sweep(b, self.machine, reduced, iteration, starts[0]),
                None => self.sweep(b, reduced, &starts, &mut |b, indices| {
                    let mut map = map.clone();
                    reduced
                        .iter()
                        .zip(indices)
                        .for_each(|(axis, &index)| map.insert(axis.index, index));
                    b.repeat(iteration, &mut map);
                }),
            }
            histograms.iter().for_each(|histogram| histogram.merge(b));
            // With many results, one chunk fills the device, and no second dispatch follows.
            let is_alone = (!kept.is_empty()).then(|| apply(Op::Sub, 1, at_least(all_chunks, 2)));
            memory.map(|memory| (memory, is_alone))
        })
    }

    fn second(&self, chunks: &Count, partials: &Partials) -> Option<Kernel> {
        let runs = if self.reduction.kept.is_empty() { 1.into() } else { at_least(chunks, 2) };
        let mut kernel = self.dispatch(&runs, Some(partials), |b, _, slot, _, memory| {
            let axis = Axis {
                index: slot,
                count: chunks.clone(),
                lanes: self.team.size,
                copies: self.machine.copies,
            };
            let (results, range) = (self.results(b), [b.int(0), b.int(1)]);
            self.sweep(b, &[axis], &[range], &mut |b, chunk| {
                let first = b.op(Op::Mul, &[chunk[0], results]);
                let slot = b.op(Op::Add, &[first, slot]);
                for (accumulator, places) in self.places(b, memory.expect("it was asked for"), slot)
                {
                    let words = Vec::from_iter(places.iter().map(|place| b.load(place)));
                    let partial = from_words(b, accumulator.ty, &words);
                    accumulator.add(b, accumulator.op, partial);
                }
            });
            None
        })?;
        kernel.name += "_total";
        Some(kernel)
    }

    /// The totals that one chunk has room for.
    fn results(&self, b: &mut Builder) -> Value {
        b.formula(&apply(
            Op::Mul,
            self.kept_tiles.clone(),
            (self.machine.workgroup / self.team.size) as i32,
        ))
    }

    /// Each accumulator, with the words of one of its partials.
    fn places(
        &self,
        b: &mut Builder,
        partials: Memory,
        slot: Value,
    ) -> Vec<(&Accumulator, Vec<Place>)> {
        let mut planes = 0..;
        let mut place = |_| {
            let plane = b.int(planes.next().expect("the range is endless"));
            Place::from(partials).at(b.scaled(plane, self.slots, slot))
        };
        self.reduction
            .accumulators
            .iter()
            .map(|it| (it, (0..words(it.ty)).map(&mut place).collect()))
            .collect()
    }

    /// A dispatch with `chunks` workgroups for each tile of the kept axes. `accumulate` emits the work
    /// of one, given the kept indices, the slot of its result, its chunk and the partials. It returns
    /// where the totals go if that is not the result, and perhaps a count that is 1 where it is after all.
    fn dispatch(
        &self,
        chunks: &Count,
        partials: Option<&Partials>,
        accumulate: impl FnOnce(
            &mut Builder,
            &Substitution,
            Value,
            Value,
            Option<Memory>,
        ) -> Option<(Memory, Option<Count>)>,
    ) -> Option<Kernel> {
        let Reduction { step, kept, accumulators, finish, .. } = self.reduction;
        let (mut kernel, size) = (step.kernel.clone(), self.machine.workgroup);
        let items = apply(Op::Mul, self.kept_tiles.clone(), chunks.clone());
        let groups = apply(Op::Min, items.clone(), self.machine.max_groups as i32);
        let memory = partials.map(|partials| partials.declare(&mut kernel));
        kernel.workgroup = [size, 1, 1];
        let mut b = Builder::new(&mut kernel);
        b.span = b.kernel[step.forall].span;
        step.prologue().into_iter().for_each(|inst| b.append(inst));
        let work = |b: &mut Builder, item: Value| {
            let ([lane, team], kept_tiles) = (self.team.position(b), b.formula(self.kept_tiles));
            let [chunk, mut tile] = b.div_rem(item, kept_tiles);
            let slot = b.scaled(tile, size / self.team.size, team);
            let (mut map, mut is_inside) = (Substitution::default(), b.constant(true));
            for (at, axis) in kept.iter().enumerate() {
                let (tiles, count, own) = (
                    b.formula(&axis.tiles()),
                    b.formula(&axis.count),
                    if at == 0 { team } else { b.int(0) },
                );
                let [rest, position] = b.div_rem(tile, tiles);
                let index = b.scaled(position, axis.lanes, own);
                let is_within = b.op(Op::Lt, &[index, count]);
                (tile, is_inside) = (rest, b.op(Op::And, &[is_inside, is_within]));
                map.insert(axis.index, index);
            }
            accumulators.iter().for_each(|accumulator| accumulator.reset(b));
            // Barriers stand in this only if no axis is kept, and then all are inside.
            kept.iter().take(1).for_each(|_| b.begin_if(is_inside));
            let destination = accumulate(b, &map, slot, chunk, memory);
            kept.iter().take(1).for_each(|_| b.end());
            self.team.combine(b, accumulators, None);
            let zero = b.int(0);
            let leads = b.op(Op::Eq, &[lane, zero]);
            let leads = b.op(Op::And, &[leads, is_inside]);
            b.when(leads, |b| {
                let Some((memory, is_alone)) = destination else {
                    return b.repeat(finish, &mut map);
                };
                let is_alone = b.formula(&is_alone.unwrap_or(0.into()));
                let is_alone = b.op(Op::Ne, &[is_alone, zero]);
                b.begin_if(is_alone);
                if !kept.is_empty() {
                    b.repeat(finish, &mut map);
                }
                b.begin_else();
                let results = self.results(b);
                let first = b.op(Op::Mul, &[chunk, results]);
                let slot = b.op(Op::Add, &[first, slot]);
                for (accumulator, places) in self.places(b, memory, slot) {
                    let total = b.load(&accumulator.variable);
                    let words = to_words(b, total);
                    places.iter().zip(words).for_each(|(place, word)| b.store(place, word));
                }
                b.end();
            });
        };
        let group = b.id(Input::GroupId(0));
        if kept.is_empty() {
            work(&mut b, group);
        } else {
            let range = [group, b.formula(&items), b.formula(&groups)];
            b.strided("item", range, work);
        }
        b.finish().ok()?;
        let counts = [apply(Op::Mul, groups, size as i32), 1.into(), 1.into()];

        kernel.lower_updates(|_| false);
        kernel.launch = Launch::Forall { counts, tile: kernel.workgroup, is_guarded: false };
        self.machine.holds(&kernel).then_some(kernel)
    }

    /// Runs `visit` for the invocation's share of some axes. Along each, it takes the tiles from a
    /// start on, a step apart.
    fn sweep(
        &self,
        b: &mut Builder,
        axes: &[Axis],
        ranges: &[[Value; 2]],
        visit: &mut dyn FnMut(&mut Builder, &[Value]),
    ) {
        let [mut lane, _] = self.team.position(b);
        let lanes = Vec::from_iter(axes.iter().map(|axis| {
            let lanes = b.int(axis.lanes);
            let [rest, own] = b.div_rem(lane, lanes);
            lane = rest;
            own
        }));
        let is_contiguous = |at: usize| at == 0 && !self.reduction.is_kept_fastest;
        nest(b, axes, ranges, &mut Vec::new(), &mut |b, tiles| {
            let mut is_inside = b.constant(true);
            let mut firsts = Vec::new();
            for (at, axis) in axes.iter().enumerate() {
                // Along the fastest axis, neighbouring invocations must keep neighbouring addresses.
                let zero = b.int(0);
                let (own, gap) = if is_contiguous(at) {
                    (lanes[at], axis.lanes)
                } else {
                    (b.scaled(lanes[at], axis.copies, zero), 1)
                };
                let (start, count) =
                    (b.scaled(tiles[at], axis.lanes * axis.copies, zero), b.formula(&axis.count));
                let left = b.op(Op::Sub, &[count, start]);
                let is_within = b.op(Op::Lt, &[own, left]);
                is_inside = b.op(Op::And, &[is_inside, is_within]);
                let (first, left) = (b.op(Op::Add, &[start, own]), b.op(Op::Sub, &[left, own]));
                firsts.push((first, left, gap));
            }
            b.begin_if(is_inside);
            let mut indices = Vec::from_iter(firsts.iter().map(|first| first.0));
            match axes.iter().position(|axis| axis.copies > 1) {
                None => visit(b, &indices),
                Some(at) => {
                    let (first, left, gap) = firsts[at];
                    let mut visit_at = |b: &mut Builder, offset: Value| {
                        indices[at] = b.op(Op::Add, &[first, offset]);
                        visit(b, &indices);
                    };
                    let last = b.int((axes[at].copies - 1) * gap);
                    let is_whole = b.op(Op::Lt, &[last, left]);
                    b.begin_if(is_whole);
                    for copy in 0..axes[at].copies {
                        let offset = b.int(copy * gap);
                        visit_at(b, offset);
                    }
                    b.begin_else();
                    let range = [b.int(0), left, b.int(gap)];
                    b.strided("offset", range, visit_at);
                    b.end();
                }
            }
            b.end();
        });
    }
}

/// Loops over the tiles of each axis, the slowest outermost.
fn nest(
    b: &mut Builder,
    axes: &[Axis],
    ranges: &[[Value; 2]],
    outer: &mut Vec<Value>,
    body: &mut dyn FnMut(&mut Builder, &[Value]),
) {
    let Some((axis, inner)) = axes.split_last() else { return body(b, outer) };
    let [start, step] = ranges[inner.len()];
    let range = [start, b.formula(&axis.tiles()), step];
    b.strided("tile", range, |b, tile| {
        outer.insert(0, tile);
        nest(b, inner, ranges, outer, body);
        outer.remove(0);
    });
}

fn parts(b: &mut Builder, whole: Value) -> Vec<Value> {
    match b.ty(whole) {
        ty if ty.is_scalar() => vec![whole],
        ty => Vec::from_iter((0..ty.rows).map(|lane| {
            let lane = b.int(lane.into());
            b.op(Op::Extract, &[whole, lane])
        })),
    }
}

/// The partials are words, so that one storage block serves accumulators of any type.
fn to_words(b: &mut Builder, value: Value) -> Vec<Value> {
    let lanes = parts(b, value);
    let words = |lane: Value| match b.ty(lane).scalar {
        Scalar::U32 => vec![lane],
        Scalar::F64 => {
            let halves = b.op(Op::UnpackDouble2x32, &[lane]);
            parts(b, halves)
        }
        _ => vec![b.op(Op::Bitcast(Scalar::U32), &[lane])],
    };

    lanes.into_iter().flat_map(words).collect()
}

fn from_words(b: &mut Builder, ty: Type, words: &[Value]) -> Value {
    let lanes =
        Vec::from_iter(words.chunks(words.len() / ty.lanes()).map(|words| match ty.scalar {
            Scalar::U32 => words[0],
            Scalar::F64 => {
                let halves = b.op(Op::Construct(Type::vector(Scalar::U32, 2)), words);
                b.op(Op::PackDouble2x32, &[halves])
            }
            scalar => b.op(Op::Bitcast(scalar), words),
        }));
    if ty.is_scalar() { lanes[0] } else { b.op(Op::Construct(ty), &lanes) }
}
