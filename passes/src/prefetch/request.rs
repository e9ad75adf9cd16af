//! Works out the tiles for one request, from its own reads alone, or why there are none.

use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, Space, Span};
use rustc_hash::FxHashMap;

use super::atom::{Atom, Polynomial};
use super::edges::Guess;
use super::facts::{Array, KernelFacts, array_of};
use super::footprint::{Footprint, Kind};
use super::index::{Indices, Obstacle};
use super::pattern::Pattern;
use super::texels;
use crate::Prefetch;
use crate::analysis::effects::is_texel_read;

/// The most iterations of constant loops that a tile covers whole, unless the request says otherwise.
pub(super) const MAX_COVERED_ITERATIONS: u64 = 128;

/// A read tries to join this many of the latest tiles of its kind.
const MAX_JOIN_TRIES: usize = 16;

/// A footprint, and the code that it serves.
#[derive(Clone)]
pub(super) struct Tile {
    /// The array's name in the request.
    pub(super) array: String,
    pub(super) footprint: Footprint,
    /// The swept loop, or the instruction before which the tile is filled.
    pub(super) first: Inst,
    /// The last instruction of that region to read it.
    pub(super) last: Inst,
    /// One for each read if their indices are guessed, and else none.
    pub(super) guesses: Vec<Guess>,
}

/// The tiles for some reads, and why the other reads have none.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) tiles: Vec<Tile>,
    pub(super) refusals: Vec<Diagnostic>,
}

pub(super) struct Planner<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) facts: &'a KernelFacts,
    pub(super) indices: &'a mut Indices,
    pub(super) request: &'a Prefetch,
}

pub(super) fn refusal(request: &Prefetch, span: Span, cause: &str) -> Diagnostic {
    Diagnostic::error(span, format!("can't prefetch `{}`: {cause}", request.array))
}

/// Fails if other invocations might see a tile and the array differ.
pub(super) fn check_steady(
    kernel: &Kernel,
    facts: &KernelFacts,
    request: &Prefetch,
    array: Array,
) -> Result<(), Diagnostic> {
    let data = &kernel[array.0];
    if data.is_volatile() {
        return Err(refusal(request, data.span, "it is `coherent` or `volatile`"));
    }
    let other_binding = |write| {
        let written = array_of(kernel, write).map(|written| &kernel[written.0]);
        written.filter(|&other| !std::ptr::eq(other, data) && !other.shares_binding(data))
    };
    // Even if a filter runs in place, a texel that an invocation reads is as the tile has it: its own
    // writes come later, and another's would race with that read. Other cells go unused.
    let is_harmless = |&write: &Inst| {
        matches!(data.space, Space::Image | Space::Texture)
            && other_binding(write).is_some()
            && facts.is_read_before(kernel, array, write)
    };
    let Some(write) = facts.writes_to(array).find(|it| !is_harmless(it)) else { return Ok(()) };
    let span = kernel[write].span;
    Err(match other_binding(write) {
        Some(other) => {
            let cause = format!("this write to `{}` may change it meanwhile", other.name);
            refusal(request, span, &cause)
                .help("if the two never overlap, declare one `restrict`, or pass --no-alias")
        }
        None => refusal(request, span, "it is written meanwhile"),
    })
}

impl Planner<'_> {
    /// Each read comes with the loop that the request names for it, if it names one.
    pub(super) fn plan(
        &mut self,
        reads: &[(Inst, Option<Inst>)],
        covered_iterations: u64,
    ) -> Outcome {
        let (mut outcome, mut footprints) = (Outcome::default(), Vec::<Footprint>::new());
        let mut by_kind = FxHashMap::<Kind, Vec<usize>>::default();
        for &(load, sweep) in reads {
            match self.footprint(load, sweep, covered_iterations) {
                Ok(None) => {}
                Ok(Some(single)) => {
                    let alike = by_kind.entry(single.kind.clone()).or_default();
                    let mut latest = alike.iter().rev().take(MAX_JOIN_TRIES);
                    if !latest.any(|&at| footprints[at].absorb(&single)) {
                        alike.push(footprints.len());
                        footprints.push(single);
                    }
                }
                Err(cause) => outcome.refusals.push(cause),
            }
        }
        // A tile that is read once can only help to coalesce, so it is made if no other is.
        let invocations =
            self.kernel.workgroup.iter().map(|&size| u64::from(size)).fold(1, u64::saturating_mul);
        if !outcome.refusals.is_empty()
            || footprints.iter().any(|footprint| footprint.has_reuse(invocations))
        {
            footprints.retain(|footprint| footprint.has_reuse(invocations));
        }
        for footprint in footprints {
            match self.place(footprint) {
                Ok(tile) => outcome.tiles.push(tile),
                Err(cause) => outcome.refusals.push(cause),
            }
        }
        outcome
    }

    fn start(&self, inst: Inst) -> u32 {
        self.facts.positions[inst].start
    }

    fn explain(&self, load: Inst, obstacle: Obstacle) -> Diagnostic {
        let refuse = |cause| refusal(self.request, self.kernel[load].span, cause);
        match obstacle {
            Obstacle::Data(source) => refuse("its index depends on data").note(self.kernel[source].span, "the data is read here"),
            Obstacle::Flow(source) => refuse("its index depends on data or control flow that differs between invocations")
                .note(self.kernel[source].span, "it comes from here")
                .help("a loop can be swept if it counts by a constant, between bounds that the workgroup shares"),
            Obstacle::Length => refuse("its index is too intricate"),
        }
    }

    /// `None` if the read doesn't move with the loop that is named for it.
    fn footprint(
        &mut self,
        load: Inst,
        named: Option<Inst>,
        covered_iterations: u64,
    ) -> Result<Option<Footprint>, Diagnostic> {
        let (kernel, facts) = (self.kernel, self.facts);
        let obstacle = match is_texel_read(kernel, load) {
            true => texels::obstacle(kernel, load),
            false => {
                (!facts.is_steady_load(kernel, load)).then_some("its block is chosen at run time")
            }
        };
        obstacle.map_or(Ok(()), |cause| Err(refusal(self.request, kernel[load].span, cause)))?;
        let memory = kernel[load].kind.memory().expect("a read has a memory");
        let (pattern, mut slots) = Pattern::of(kernel, facts, self.indices, load, memory)
            .map_err(|cause| self.explain(load, cause))?;
        let commons = slots.atoms().chain(pattern.commons()).filter_map(|atom| match atom {
            Atom::Common(value, _) => Some((facts.common_after(value)?, value)),
            _ => None,
        });
        let latest = commons.max();
        let mut after = latest.map_or(0, |latest| latest.0);
        let mut around =
            facts.ancestors(load).filter(|&inst| matches!(kernel[inst].kind, InstKind::Loop(_)));
        let is_broadcast = !slots.atoms().any(|atom| matches!(atom, Atom::Local(_)));
        if let Some((inst, (_, value))) =
            named.or(around.next().filter(|_| is_broadcast)).zip(latest)
            && after >= self.start(inst)
        {
            return Err(self.explain(
                load,
                kernel.definition(value).map_or(Obstacle::Flow(inst), Obstacle::Data),
            ));
        }
        let moving: Vec<Inst> = facts
            .ancestors(load)
            .filter(|&inst| slots.atoms().any(|atom| atom == Atom::Counter(inst)))
            .collect();
        let (covered, sweep) = self.choose_loops(load, &moving, after, named, covered_iterations);
        match named {
            Some(named) if !moving.contains(&named) => return Ok(None),
            Some(named) if sweep != Some(named) => {
                return Err(refusal(
                    self.request,
                    kernel[load].span,
                    "its index moves with an inner loop whose iterations are not constant",
                )
                .note(kernel[named].span, "the loop to sweep has that loop inside it"));
            }
            _ => {}
        }
        if let Some(&fixed) = moving.get(covered + sweep.iter().len()) {
            after = after.max(self.start(fixed));
        }
        let mut motion = Vec::new();
        let mut take = |atom: Atom, count: Option<u32>, stride: i64, first: Polynomial| {
            let gain = slots.factor_of(atom);
            slots = slots.plus(1, &gain.times(&first.plus(-1, &atom.into())));
            motion.push((atom, count, gain.scaled(stride)));
        };
        for (axis, &size) in (0..).zip(&kernel.workgroup) {
            take(Atom::Local(axis), Some(size), 1, Polynomial::default());
        }
        for (inst, counted) in
            moving[..covered].iter().chain(&sweep).map(|&inst| (inst, facts.counted[&inst]))
        {
            // While a tile is filled, the swept loop's counter is that of the tile's first iteration.
            let (count, first) =
                match kernel.as_int(counted.counter.start).filter(|_| Some(inst) != sweep) {
                    Some(start) => (
                        counted.iterations.map(|iterations| iterations.max(1)),
                        Polynomial::constant(start),
                    ),
                    None => (None, Atom::Counter(inst).into()),
                };
            take(Atom::Counter(inst), count, counted.stride, first);
        }
        Ok(Some(Footprint::new(load, Kind { pattern, sweep, after, motion }, slots)))
    }

    /// Of the loops that move a read, from the inside out: how many a tile covers whole, and the
    /// next one if it is swept. For each iteration of the others, the tile is filled anew.
    fn choose_loops(
        &self,
        load: Inst,
        moving: &[Inst],
        after: u32,
        named: Option<Inst>,
        covered_iterations: u64,
    ) -> (usize, Option<Inst>) {
        let mut iterations = 1_u64;
        for (covered, &inst) in moving.iter().enumerate() {
            let counted = &self.facts.counted[&inst];
            // A read in the test also runs for the iteration that is not made.
            let test = self.kernel[counted.tested.body].insts[counted.tested.test_at];
            if self.start(inst) <= after || self.start(load) < self.start(test) {
                return (covered, None);
            }
            iterations = iterations.saturating_mul(
                counted.iterations.map_or(u64::MAX, |iterations| iterations.max(1).into()),
            );
            let is_swept = match named {
                Some(named) => inst == named || counted.iterations.is_none(),
                None => {
                    iterations > covered_iterations
                        || (self.request.tile.is_some() && covered + 1 == moving.len())
                }
            };
            if is_swept {
                return (covered, Some(inst));
            }
        }
        (moving.len(), None)
    }

    /// Finds the shortest stretch of code around a footprint's reads, outside the loops that it doesn't change in.
    fn place(&self, footprint: Footprint) -> Result<Tile, Diagnostic> {
        let (kernel, facts) = (self.kernel, self.facts);
        let is_loop = |&inst: &Inst| matches!(kernel[inst].kind, InstKind::Loop(_));
        let outwards = |inst: Inst| std::iter::once(inst).chain(facts.ancestors(inst));
        let (first_read, last_read) =
            (footprint.reads[0].0, footprint.reads[footprint.reads.len() - 1].0);
        let first = outwards(first_read)
            .find(|&inst| facts.positions[inst].region_end >= self.start(last_read));
        let first = first.unwrap_or(first_read);
        let last = outwards(last_read)
            .find(|&inst| facts.positions[inst].parent == facts.positions[first].parent);
        let steady_loop = facts
            .ancestors(first)
            .filter(is_loop)
            .filter(|&inst| self.start(inst) > footprint.kind.after)
            .last();
        let (first, last) = footprint
            .kind
            .sweep
            .or(steady_loop)
            .map_or((first, last.unwrap_or(last_read)), |inst| (inst, inst));
        let is_ragged = |inst: &Inst| !facts.counted.contains_key(inst) && !facts.is_in_step(*inst);
        if let Some(ragged) = facts.ancestors(first).filter(is_loop).find(is_ragged) {
            return Err(refusal(
                self.request,
                kernel[first_read].span,
                "it is read in a loop whose iterations differ between invocations",
            )
            .note(kernel[ragged].span, "no barrier can stand in this loop"));
        }
        Ok(Tile { array: self.request.array.clone(), footprint, first, last, guesses: Vec::new() })
    }
}
