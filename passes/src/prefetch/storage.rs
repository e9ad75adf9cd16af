//! Groups tiles into stages, chooses their sizes and layouts, and packs them into shared memory.

use std::collections::BTreeMap;

use kerneline_ir::{DataType, Inst, Kernel, MemoryData, Space, Type};
use rustc_hash::FxHashMap;

use super::atom::Atom;
use super::facts::KernelFacts;
use super::footprint::Footprint;
use super::request::Tile;

/// The iterations that a tile serves unless the request states them, or they don't fit.
const ITERATIONS: [u32; 5] = [16, 32, 64, 128, 256];

/// Larger tiles than this cost more in occupancy than they save in barriers.
const COMFORTABLE_BYTES: u64 = 16 << 10;

/// The elements that one wide access to shared memory moves.
const WIDE_ACCESS: u64 = 4;

/// Tiles that are filled between the same two barriers.
pub(super) struct Stage {
    /// The swept loop, or the instruction that the stage stands before.
    pub(super) at: Inst,
    pub(super) is_swept: bool,
    /// The iterations of the swept loop that one filling serves.
    pub(super) iterations: u32,
    pub(super) tiles: Vec<Stored>,
}

/// A tile, and where its cells are in the shared array of its element type.
pub(super) struct Stored {
    pub(super) tile: Tile,
    pub(super) element: Type,
    pub(super) base: u64,
    pub(super) strides: Vec<u64>,
}

pub(super) fn element_of(kernel: &Kernel, tile: &Tile) -> Type {
    kernel[kernel[tile.footprint.reads[0].0].results[0]].ty
}

/// The bytes of so many elements in shared memory.
pub(super) fn bytes(element: Type, count: u64) -> u64 {
    let one = MemoryData::new("", DataType::from(element).array(Some(1)), Space::Shared);
    one.widened_bytes().saturating_mul(count)
}

/// Sorts tiles into stages, in the order of their positions.
pub(super) fn stages(kernel: &Kernel, facts: &KernelFacts, mut tiles: Vec<Tile>) -> Vec<Stage> {
    let position = |inst: Inst| facts.positions[inst];
    tiles.sort_by_key(|tile| (position(tile.first).start, tile.footprint.kind.sweep.is_some()));
    let (mut stages, mut first_death) = (Vec::<Stage>::new(), 0);
    for tile in tiles {
        let (own, is_swept) = (position(tile.first), tile.footprint.kind.sweep.is_some());
        // Filling a tile early costs no memory while all tiles that it joins are still alive.
        let is_joinable = |stage: &Stage| {
            let theirs = position(stage.at);
            let is_beside = (theirs.parent, theirs.region_end) == (own.parent, own.region_end);
            let can_move = !is_swept
                && is_beside
                && own.start <= first_death
                && tile.footprint.kind.after < theirs.start;
            stage.is_swept == is_swept && (stage.at == tile.first || can_move)
        };
        if !stages.last().is_some_and(is_joinable) {
            stages.push(Stage { at: tile.first, is_swept, iterations: 1, tiles: Vec::new() });
            first_death = u32::MAX;
        }
        first_death = first_death.min(position(tile.last).end);
        let stored =
            Stored { element: element_of(kernel, &tile), tile, base: 0, strides: Vec::new() };
        stages.last_mut().expect("one was pushed").tiles.push(stored);
    }
    stages
}

/// What the sizes of tiles answer to.
pub(super) struct Packer<'a> {
    pub(super) facts: &'a KernelFacts,
    /// The iterations that requests state, for each swept loop.
    pub(super) stated_iterations: &'a FxHashMap<Inst, u32>,
    pub(super) free_bytes: u64,
    pub(super) loaders: u32,
    pub(super) has_banks: bool,
}

impl Packer<'_> {
    /// Lays out all tiles, and gives the length of the shared array for each element type. If they
    /// don't fit, gives the bytes that the smallest need.
    pub(super) fn pack(&self, stages: &mut [Stage]) -> Result<BTreeMap<Type, u64>, u64> {
        let mut needed = 0;
        for is_padded in [self.has_banks, false] {
            let wishes: Vec<u32> = stages.iter().map(|stage| self.wish(stage, is_padded)).collect();
            for halvings in 0..=ITERATIONS[ITERATIONS.len() - 1].ilog2() {
                for (stage, wish) in stages.iter_mut().zip(&wishes) {
                    let stated = self.stated_iterations.get(&stage.at).copied();
                    stage.iterations =
                        self.useful_iterations(stage, stated.unwrap_or(wish >> halvings));
                }
                let lengths = self.allocate(stages, is_padded);
                needed = lengths
                    .iter()
                    .map(|(&element, &length)| bytes(element, length))
                    .fold(0, u64::saturating_add);
                if needed <= self.free_bytes {
                    return Ok(lengths);
                }
            }
        }
        Err(needed)
    }

    fn useful_iterations(&self, stage: &Stage, iterations: u32) -> u32 {
        let all = if stage.is_swept { self.facts.counted[&stage.at].iterations } else { Some(1) };
        iterations.min(all.unwrap_or(u32::MAX)).max(1)
    }

    /// Enough iterations for each loader to have a cell of each tile, as far as the stage alone fits.
    fn wish(&self, stage: &Stage, is_padded: bool) -> u32 {
        let occupies_all = |&iterations: &u32| {
            stage
                .tiles
                .iter()
                .all(|stored| stored.tile.footprint.cells(iterations) >= self.loaders.into())
        };
        let mut iterations =
            ITERATIONS.into_iter().find(occupies_all).unwrap_or(ITERATIONS[ITERATIONS.len() - 1]);
        let size = |iterations| {
            let of_tile = |stored: &Stored| {
                bytes(
                    stored.element,
                    lay_out(
                        &stored.tile.footprint,
                        self.useful_iterations(stage, iterations),
                        is_padded,
                    )
                    .1,
                )
            };
            stage.tiles.iter().map(of_tile).fold(0, u64::saturating_add)
        };
        while iterations > 1
            && size(iterations)
                > self.free_bytes.min(COMFORTABLE_BYTES.max(2 * size(1).min(self.free_bytes)))
        {
            iterations /= 2;
        }
        iterations
    }

    /// Puts each tile in the first gap between those that are still alive.
    fn allocate(&self, stages: &mut [Stage], is_padded: bool) -> BTreeMap<Type, u64> {
        let mut lengths = BTreeMap::new();
        // The element type, the cells and the last position of each, in the order of their cells.
        let mut alive: Vec<(Type, std::ops::Range<u64>, u32)> = Vec::new();
        for stage in stages {
            alive.retain(|tile| tile.2 >= self.facts.positions[stage.at].start);
            for stored in &mut stage.tiles {
                let (strides, length) =
                    lay_out(&stored.tile.footprint, stage.iterations, is_padded);
                let mut base = 0_u64;
                for (_, cells, _) in alive.iter().filter(|tile| tile.0 == stored.element) {
                    base =
                        if base.saturating_add(length) <= cells.start { base } else { cells.end };
                }
                let end = base.saturating_add(length);
                let at = alive.partition_point(|tile| tile.1.start < base);
                alive.insert(
                    at,
                    (stored.element, base..end, self.facts.positions[stored.tile.last].end),
                );
                let longest = lengths.entry(stored.element).or_insert(0);
                *longest = end.max(*longest);
                (stored.base, stored.strides) = (base, strides);
            }
        }
        lengths
    }
}

/// The stride of each axis, and the length of the whole.
///
/// Without banks, a tile lies as its elements do in memory. With them, neighbouring invocations must
/// read neighbouring cells. Where that turns the tile, loaders write across its rows, which are
/// padded so that they start in different banks.
fn lay_out(footprint: &Footprint, iterations: u32, is_padded: bool) -> (Vec<u64>, u64) {
    let mut order = footprint.memory_order();
    order.retain(|&axis| footprint.axes[axis].length(iterations) > 1);
    let contiguous = order.first().copied();
    let local_axis = |axis: usize| {
        let ids = footprint.axes[axis]
            .terms
            .iter()
            .filter_map(|term| if let Atom::Local(id) = term.atom { Some(id) } else { None });
        ids.min().unwrap_or(u8::MAX)
    };
    if is_padded {
        order.sort_by_key(|&axis| local_axis(axis));
    }
    // Rows that are read in every iteration stay aligned for wide reads.
    let unit = if is_padded && footprint.kind.sweep.is_some() { WIDE_ACCESS } else { 1 };
    let (mut strides, mut length) = (vec![0; footprint.axes.len()], 1_u64);
    for axis in order {
        if Some(axis) == contiguous && length > 1 {
            length = (length.div_ceil(unit) | 1).saturating_mul(unit);
        }
        strides[axis] = length;
        length = length.saturating_mul(footprint.axes[axis].length(iterations));
    }
    (strides, length.div_ceil(unit).saturating_mul(unit))
}
