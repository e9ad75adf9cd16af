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

mod stage;

use kerneline_ir::{Count, Inst, InstKind, Kernel, Op, Value};

use self::stage::{Stage, words};
use super::accumulate::Accumulator;
use super::emit::{Team, apply, tiles};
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
