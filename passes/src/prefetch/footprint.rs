//! The box of cells that some reads reach, from a whole workgroup and in some iterations of their loops.
//!
//! The slots of a read are `origin + Σ coordinate * step` over the box's axes, exactly. How well the
//! axes are chosen only decides the box's size.

use std::collections::BTreeMap;

use kerneline_ir::Inst;

use super::atom::{Atom, Polynomial};
use super::pattern::Pattern;

/// The iterations that a tile is taken to serve while its shape is chosen.
pub(super) const TYPICAL_ITERATIONS: u32 = 16;

/// A local id, or the iteration of a loop, that moves a read along an axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct AffineTerm {
    pub(super) atom: Atom,
    /// The cells from one of its values to the next.
    pub(super) coefficient: i64,
    /// It takes the values from 0 to below this. `None` for the iterations of the swept loop.
    pub(super) count: Option<u32>,
}

impl AffineTerm {
    fn reach(&self, iterations: u32) -> i64 {
        self.coefficient.saturating_mul(i64::from(self.count.unwrap_or(iterations)) - 1)
    }
}

#[derive(Clone)]
pub(super) struct Axis {
    /// What the slots gain from one cell to the next. Never zero.
    pub(super) step: Polynomial,
    /// Empty for an axis that only tells the reads apart.
    pub(super) terms: Vec<AffineTerm>,
    /// The least and the greatest offset of a read: the halo.
    offsets: [i64; 2],
}

impl Axis {
    /// The coordinate of the first cell.
    pub(super) fn first(&self, iterations: u32) -> i64 {
        self.terms.iter().fold(self.offsets[0], |first, term| {
            first.saturating_add(term.reach(iterations).min(0))
        })
    }

    pub(super) fn length(&self, iterations: u32) -> u64 {
        let halo = self.offsets[1].abs_diff(self.offsets[0]) + 1;
        self.terms
            .iter()
            .fold(halo, |length, term| length.saturating_add(term.reach(iterations).unsigned_abs()))
    }

    /// Takes whole steps out of some slots, and returns how many.
    fn take_steps(&self, slots: &mut Polynomial, to_nearest: bool) -> i64 {
        let Some((monomial, size)) = self.step.leading() else { return 0 };
        let steps =
            (slots.coefficient(monomial) + if to_nearest { size / 2 } else { 0 }).div_euclid(size);
        *slots = slots.plus(-steps, &self.step);
        steps
    }
}

/// What reads must have in common to share a tile.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub(super) pattern: Pattern,
    /// The loop that is split into tiles.
    pub(super) sweep: Option<Inst>,
    /// The position after which the tile can be filled.
    pub(super) after: u32,
    /// Each local id and counter, with its number of values and what the slots gain when it grows by one.
    pub(super) motion: Vec<(Atom, Option<u32>, Polynomial)>,
}

#[derive(Clone)]
pub(super) struct Footprint {
    pub(super) kind: Kind,
    pub(super) origin: Polynomial,
    pub(super) axes: Vec<Axis>,
    /// In order, each with its offset along the first axes. It is 0 along the others.
    pub(super) reads: Vec<(Inst, Vec<i64>)>,
}

impl Footprint {
    /// That of one read, whose slots are `origin` at the first local id and iteration.
    pub(super) fn new(load: Inst, kind: Kind, mut origin: Polynomial) -> Self {
        let mut directions = BTreeMap::<Polynomial, Vec<AffineTerm>>::new();
        for &(atom, count, ref gain) in &kind.motion {
            if let Some((coefficient, direction)) = gain.split_scale() {
                directions.entry(direction).or_default().push(AffineTerm {
                    atom,
                    coefficient,
                    count,
                });
            }
        }
        let mut groups: Vec<_> = directions
            .into_iter()
            .map(|(direction, terms)| axes_along(&direction, terms))
            .collect();
        // Steps of a higher degree go first: `w + 2` must be taken out before `1`.
        groups.sort_by_key(|axes| std::cmp::Reverse(axes[0].step.degree()));
        let (mut axes, mut offsets) = (Vec::new(), Vec::new());
        for (finer, axis) in groups.into_iter().flat_map(|axes| axes.into_iter().enumerate().rev())
        {
            // With rows of 512, an offset of 511 is one row on and one element back.
            let offset = axis.take_steps(&mut origin, finer > 0);
            axes.push(Axis { offsets: [offset; 2], ..axis });
            offsets.push(offset);
        }
        Self { kind, origin, axes, reads: vec![(load, offsets)] }
    }

    pub(super) fn cells(&self, iterations: u32) -> u64 {
        cells(&self.axes, iterations)
    }

    /// Grows to hold the one read of another of its kind, unless two boxes would be much smaller.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        let (load, mut offsets) = other.reads[0].clone();
        let (mut axes, mut rest) = (self.axes.clone(), other.origin.plus(-1, &self.origin));
        offsets
            .extend(axes[other.axes.len()..].iter().map(|axis| axis.take_steps(&mut rest, false)));
        if let Some((offset, step)) = rest.split_scale() {
            axes.push(Axis { step, terms: Vec::new(), offsets: [0; 2] });
            offsets.push(offset);
        }
        for (axis, &offset) in axes.iter_mut().zip(&offsets) {
            axis.offsets = [axis.offsets[0].min(offset), axis.offsets[1].max(offset)];
        }
        let apart = self.cells(TYPICAL_ITERATIONS).saturating_add(other.cells(TYPICAL_ITERATIONS));
        let is_compact = cells(&axes, TYPICAL_ITERATIONS) <= apart.saturating_add(apart / 2);
        if is_compact {
            self.axes = axes;
            self.reads.push((load, offsets));
        }
        is_compact
    }

    /// Whether some cell is read more than once.
    pub(super) fn has_reuse(&self, invocations: u64) -> bool {
        let loops = self.kind.motion.iter().filter(|motion| matches!(motion.0, Atom::Counter(_)));
        let each = loops.fold(invocations, |all, motion| {
            all.saturating_mul(motion.1.unwrap_or(TYPICAL_ITERATIONS).into())
        });
        self.cells(TYPICAL_ITERATIONS) < each.saturating_mul(self.reads.len() as u64)
    }

    /// The numbers of the axes, from the one whose cells are closest in memory.
    pub(super) fn memory_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.axes.len()).collect();
        order.sort_by_cached_key(|&axis| self.kind.pattern.distance(&self.axes[axis].step));
        order
    }
}

fn cells(axes: &[Axis], iterations: u32) -> u64 {
    axes.iter().fold(1, |cells, axis| cells.saturating_mul(axis.length(iterations)))
}

/// The axes for terms in one direction, finest first. Those whose ranges overlap share one.
fn axes_along(direction: &Polynomial, mut terms: Vec<AffineTerm>) -> Vec<Axis> {
    terms.sort_by_key(|term| term.coefficient.abs());
    let (mut axes, mut scale) = (Vec::<Axis>::new(), 1);
    for term in terms {
        let overlaps = |axis: &Axis| {
            (term.coefficient / scale).unsigned_abs() < axis.length(TYPICAL_ITERATIONS)
        };
        if term.coefficient % scale != 0 || !axes.last().is_some_and(overlaps) {
            scale = term.coefficient.abs();
            axes.push(Axis { step: direction.scaled(scale), terms: Vec::new(), offsets: [0; 2] });
        }
        axes.last_mut().into_iter().for_each(|axis| {
            axis.terms.push(AffineTerm { coefficient: term.coefficient / scale, ..term })
        });
    }
    axes
}
