//! Emits the two dispatches of a reduction, once its axes have their lanes and chunks.

use kerneline_ir::{
    Builder, Count, Input, Kernel, Launch, Memory, Op, Place, Scalar, Substitution, Type, Value,
};

use super::{Axis, Reduction};
use crate::program::accumulate::Accumulator;
use crate::program::emit::{Arithmetic, Team, apply, at_least};
use crate::program::machine::{Machine, Partials};

pub(super) fn words(ty: Type) -> u32 {
    ty.lanes() as u32 * ty.scalar.bytes() / 4
}

pub(super) struct Stage<'a> {
    pub(super) reduction: &'a Reduction,
    pub(super) machine: &'a Machine,
    pub(super) team: Team,
    pub(super) kept_tiles: &'a Count,
    /// The most totals that all workgroups can have of one word of an accumulator.
    pub(super) slots: u32,
}

impl Stage<'_> {
    pub(super) fn first(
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

    pub(super) fn second(&self, chunks: &Count, partials: &Partials) -> Option<Kernel> {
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
