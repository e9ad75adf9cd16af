//! Decides which cells to promote, and when each is loaded and stored.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Inst, InstKind, Kernel, Region, Space, Values};
use rustc_hash::FxHashSet;

use super::Lazily;
use super::cells::{self, Cell};
use super::predicate::{Facts, NEVER, Predicate, Predicates};
use crate::analysis::effects::escaping;
use crate::analysis::pressure::{Pressure, registers};
use crate::analysis::ready::Readiness;
use crate::analysis::uniformity::barrier_controls;
use crate::context::Context;
use crate::overlaps::Overlaps;

/// The most stores that one cell may put on the ways out of its stretch.
const MAX_FLUSHES: usize = 32;

pub(super) struct Replacements {
    pub(super) promotions: Vec<Promotion>,
    pub(super) predicates: Predicates,
    pub(super) ready: Readiness,
}

pub(super) struct Promotion {
    pub(super) cell: Cell,
    /// The first and the last instruction of the stretch, and the position of the first.
    pub(super) first: Inst,
    pub(super) last: Inst,
    pub(super) position: u32,
    /// When to load it before the stretch. `None` if each load asks a flag.
    pub(super) load_if: Option<Predicate>,
    pub(super) parts: Vec<Part>,
    /// The regions that leave the stretch early.
    pub(super) ways_out: Vec<Region>,
}

/// The cell, or one of its lanes, that is stored on the way out.
pub(super) struct Part {
    pub(super) lanes: Values,
    pub(super) stores: Vec<Inst>,
    /// When to store it after the stretch. `None` if only a flag can tell.
    pub(super) store_if: Option<Predicate>,
}

pub(super) fn plan(kernel: &Kernel, context: &mut Context, lazily: Lazily) -> Replacements {
    let pressure = Pressure::of(kernel);
    let mut planner = Planner {
        overlaps: Overlaps::new(kernel, context),
        ready: Readiness::of(kernel, &pressure),
        escaping: escaping(kernel),
        predicates: Predicates::default(),
        loop_depths: SecondaryMap::new(),
        homes: SecondaryMap::new(),
        claimed: EntitySet::new(),
        barrier_controls: barrier_controls(kernel).into_iter().flatten().collect(),
        kernel,
        context,
        pressure,
        lazily,
    };
    planner.loop_depths.resize(kernel.insts.len());
    planner.homes.resize(kernel.insts.len());
    planner.measure_depths(kernel.body, 0);
    // Without branches and loops, the e-graph and the removal of dead stores leave nothing to gain.
    let has_control = |&region: &Region| {
        kernel[region].insts.iter().any(|&inst| kernel[inst].kind.regions().next().is_some())
    };
    let promotions = kernel
        .walk_regions(kernel.body)
        .filter(has_control)
        .flat_map(|region| planner.region(region))
        .collect();
    Replacements { promotions, predicates: planner.predicates, ready: planner.ready }
}

struct Planner<'a, 's> {
    kernel: &'a Kernel,
    context: &'a mut Context<'s>,
    lazily: Lazily,
    overlaps: Overlaps,
    pressure: Pressure,
    ready: Readiness,
    escaping: EntitySet<Inst>,
    predicates: Predicates,
    loop_depths: SecondaryMap<Inst, u32>,
    homes: SecondaryMap<Inst, Option<Region>>,
    /// The accesses that a cell of an outer region has taken.
    claimed: EntitySet<Inst>,
    barrier_controls: FxHashSet<Inst>,
}

impl Planner<'_, '_> {
    fn measure_depths(&mut self, region: Region, depth: u32) {
        for &inst in &self.kernel[region].insts {
            (self.loop_depths[inst], self.homes[inst]) = (depth, Some(region));
            let inside = depth + u32::from(matches!(self.kernel[inst].kind, InstKind::Loop(_)));
            self.kernel[inst].kind.regions().for_each(|inner| self.measure_depths(inner, inside));
        }
    }

    fn region(&mut self, region: Region) -> Vec<Promotion> {
        let is_ready = |access: Inst, item: Inst| {
            self.kernel
                .address(access)
                .iter()
                .all(|&index| self.ready.is_ready(index, self.pressure.place(item).start))
        };
        let cells = cells::find(
            self.kernel,
            region,
            &mut self.overlaps,
            |inst| !self.claimed.contains(inst),
            is_ready,
        );
        cells.into_iter().filter_map(|cell| self.promotion(region, cell)).collect()
    }

    fn promotion(&mut self, region: Region, cell: Cell) -> Option<Promotion> {
        let kernel = self.kernel;
        let stretch = &kernel[region].insts[cell.stretch.clone()];
        let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
        let (stores, loads): (Vec<Inst>, Vec<Inst>) =
            cell.accesses.iter().partition(|&&inst| is_store(kernel, inst));
        let deferred = if cell.is_observed { &[][..] } else { &stores };
        let in_loop = |insts: &[Inst]| {
            insts.iter().any(|&inst| self.loop_depths[inst] > self.loop_depths[first])
        };
        let leaves_loop = in_loop(&loads) || in_loop(deferred);
        if (!leaves_loop && cell.accesses.len() < 2)
            || self.lies_in_one_arm(stretch, &cell)
            || cell.accesses.iter().any(|&inst| self.claimed.contains(inst))
        {
            return None;
        }
        let may_be_lazy =
            self.lazily == Lazily::IfNeeded && in_loop(deferred) && self.lanes_follow_whole(&cell);
        let load_if =
            if loads.is_empty() { Some(NEVER) } else { self.load_condition(stretch, &cell) };
        if load_if.is_none() && !may_be_lazy {
            return None;
        }
        // Under a condition that differs between invocations, the value would no longer look uniform.
        let decides_barrier = loads.iter().any(|load| self.barrier_controls.contains(load));
        if decides_barrier && load_if != Some(Predicate::Known(true)) {
            return None;
        }
        let parts = self.parts(stretch, &cell, deferred);
        let ways_out = self.ways_out(stretch, deferred);
        let flushes = parts.len() * (1 + ways_out.len());
        let new_loads = usize::from(load_if != Some(NEVER));
        // Outside loops it must save an access, and add none of either kind.
        let is_shorter = new_loads <= loads.len()
            && flushes <= deferred.len()
            && new_loads + flushes < loads.len() + deferred.len();
        if flushes > MAX_FLUSHES || !(leaves_loop || is_shorter) {
            return None;
        }
        let positions = self.pressure.place(first).start..self.pressure.place(last).end;
        let ty = kernel.data_at(cell.address.memory, kernel.address(cell.model))?.0.as_value()?;
        let fits =
            self.pressure.reserve(positions.clone(), registers(ty), self.context.profile.registers);
        self.explain(first, &loads, deferred, fits, leaves_loop);
        fits.then(|| {
            self.claimed.extend(cell.accesses.iter().copied());
            Promotion { cell, first, last, position: positions.start, load_if, parts, ways_out }
        })
    }

    fn explain(
        &mut self,
        first: Inst,
        loads: &[Inst],
        deferred: &[Inst],
        fits: bool,
        leaves_loop: bool,
    ) {
        let (kernel, journal) = (self.kernel, &mut self.context.journal);
        let start = kernel[first].span;
        if !fits {
            return loads.iter().for_each(|&load| journal.over_budget(kernel, load, start));
        }
        let reason = match leaves_loop {
            true => "the element stays in a register through the loop, from",
            false => "the element stays in a register across the branches, from",
        };
        for &load in loads {
            journal.removed(kernel, load, reason, start);
            journal.moved(kernel, load, reason, start);
        }
        deferred.iter().for_each(|&store| journal.store_removed(kernel, store, reason, start));
    }

    /// Whether each access to a lane comes after one to the whole cell, in the same region.
    fn lanes_follow_whole(&self, cell: &Cell) -> bool {
        let mut runs = cell.accesses.chunk_by(|&a, &b| self.homes[a] == self.homes[b]);
        runs.all(|run| cell.lanes(self.kernel, run[0]).is_empty())
    }

    /// Such a cell is found again inside the arm, where it needs a simpler condition.
    fn lies_in_one_arm(&self, stretch: &[Inst], cell: &Cell) -> bool {
        let &[only] = stretch else { return false };
        let InstKind::If { otherwise, .. } = self.kernel[only].kind else { return false };
        let divide = self.kernel[otherwise]
            .insts
            .first()
            .map_or(u32::MAX, |&inst| self.pressure.place(inst).start);
        let is_in_first_arm = |inst: Inst| self.pressure.place(inst).start < divide;
        is_in_first_arm(cell.accesses[0]) == is_in_first_arm(cell.accesses[cell.accesses.len() - 1])
    }

    /// When the first of a cell's accesses for which `outcome` gives an answer gives true.
    fn ask(
        &mut self,
        stretch: &[Inst],
        cell: &Cell,
        outcome: impl Fn(Inst) -> Option<bool>,
    ) -> Option<Predicate> {
        let events: Vec<_> =
            cell.accesses.iter().filter_map(|&inst| Some((inst, outcome(inst)?))).collect();
        let facts = Facts {
            kernel: self.kernel,
            pressure: &self.pressure,
            ready: &self.ready,
            escaping: &self.escaping,
        };
        self.predicates.first_event(&facts, stretch, &events)
    }

    /// A condition that holds if the old value is needed, and only if the whole cell is accessed.
    fn load_condition(&mut self, stretch: &[Inst], cell: &Cell) -> Option<Predicate> {
        let kernel = self.kernel;
        let is_whole = |inst: Inst| cell.lanes(kernel, inst).is_empty();
        let needed = self.ask(stretch, cell, |inst| {
            if is_store(kernel, inst) { is_whole(inst).then_some(false) } else { Some(true) }
        });
        if needed == Some(NEVER) {
            return needed;
        }
        let all_are_whole = cell.accesses.iter().all(|&inst| is_whole(inst));
        // Shared memory may hold nothing yet where the stretch would store first.
        if kernel[cell.address.memory].space == Space::Shared {
            return needed.filter(|_| all_are_whole);
        }
        let accessed = self.ask(stretch, cell, |_| Some(true));
        if all_are_whole {
            // The simpler condition serves as well, since it is safe to load what will be stored.
            return accessed
                .filter(|&accessed| accessed == Predicate::Known(true))
                .or(needed)
                .or(accessed);
        }
        accessed.filter(|&accessed| {
            self.ask(stretch, cell, |inst| is_whole(inst).then_some(true)) == Some(accessed)
        })
    }

    fn parts(&mut self, stretch: &[Inst], cell: &Cell, stores: &[Inst]) -> Vec<Part> {
        let mut parts: Vec<Part> = Vec::new();
        for &store in stores {
            let lanes = cell.lanes(self.kernel, store);
            match parts.iter_mut().find(|part| part.lanes[..] == *lanes) {
                Some(part) => part.stores.push(store),
                None => {
                    parts.push(Part { lanes: lanes.into(), stores: vec![store], store_if: None })
                }
            }
        }
        for part in &mut parts {
            let stores: FxHashSet<Inst> = part.stores.iter().copied().collect();
            part.store_if = self.ask(stretch, cell, |inst| stores.contains(&inst).then_some(true));
        }
        parts
    }

    /// The ways out of the stretch that may follow one of `stores`.
    fn ways_out(&self, stretch: &[Inst], stores: &[Inst]) -> Vec<Region> {
        let Some(&first_store) = stores.first() else { return Vec::new() };
        let may_follow = |&&inst: &&Inst| {
            self.escaping.contains(inst)
                && self.pressure.place(inst).end > self.pressure.place(first_store).start
        };
        stretch.iter().filter(may_follow).flat_map(|&inst| self.kernel.escapes(inst)).collect()
    }
}

fn is_store(kernel: &Kernel, inst: Inst) -> bool {
    matches!(kernel[inst].kind, InstKind::Store(_))
}
