//! Stages arrays, images and textures in shared memory.
//!
//! ```text
//! if i < m && j < n {                   for p0 in 0..k step 16 {
//!     for p in 0..k {                       barrier;  each invocation fills its cells;  barrier;
//!         sum += a[i, p] * b[p, j];   =>    for t in 0..16 { sum += tile[y, t] * b[p0 + t, j]; }
//!     }                                 }
//!     c[i, j] = sum;                    if i < m && j < n { c[i, j] = sum; }
//! }
//! ```
//!
//! That is sound because nothing in the dispatch may write the array, so a copy of an element stays
//! right. Filling a tile loads elements that the source may not, so each such load is tested against
//! the array's bounds. Every invocation must reach the barriers, also those that a guard leaves idle.
//!
//! The kernel is [analysed](facts) once. Each [request] then reads the [indices](index) of its own
//! loads, and finds their [footprints](footprint). In the end all tiles get their [storage], and one
//! walk [rewrites](rewrite) the kernel.

mod atom;
mod edges;
mod facts;
mod footprint;
mod index;
mod names;
mod pattern;
mod request;
mod rewrite;
mod storage;
#[cfg(test)]
mod tests;
mod texels;
mod unasked;

use cranelift_entity::EntitySet;
use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, Severity, Space, Span};
use rustc_hash::FxHashMap;

use crate::analysis::effects::is_barrier;
use crate::context::Context;
use crate::journal::Journal;
use crate::profile::Profile;
use crate::{Coarsening, Prefetch, Settings, program};
use facts::KernelFacts;
use index::Indices;
use names::Arrays;
use names::Loops;
pub(crate) use names::{Counters, counters};
use request::{MAX_COVERED_ITERATIONS, Outcome, Planner, Tile, check_steady, refusal};
use rewrite::{Loaders, Rewrite};
use storage::{Packer, Stage};
pub(crate) use unasked::stage_unasked;

/// Carries out requests, and returns warnings. `source` has the counters as written.
pub(crate) fn prefetch(
    kernel: &mut Kernel,
    context: &mut Context,
    requests: &[Prefetch],
    source: &Counters,
    coarsening: Option<Coarsening>,
) -> Result<Vec<Diagnostic>, Diagnostic> {
    let mut prefetcher = Prefetcher { coarsening, ..Prefetcher::new(kernel, context.settings) };
    for request in requests {
        // A tile covers all iterations of a loop that was unrolled.
        let is_gone = |name: &&String| {
            prefetcher.loops.named(name).is_empty() && source.contains(name.as_str())
        };
        let over = request.over.as_ref().filter(|name| !is_gone(name)).cloned();
        prefetcher.add_prefetch(&Prefetch { over, ..request.clone() })?;
    }
    prefetcher.finish(&mut context.journal)
}

/// Whether a kernel has barriers, which then may order more than its tiles.
pub(crate) fn has_barriers(kernel: &Kernel) -> bool {
    kernel.walk(kernel.body).any(|inst| is_barrier(kernel, inst))
}

/// If later passes have left no read of shared memory, removes the stores to it and the barriers,
/// and returns true. All barriers must be those of prefetches.
pub(crate) fn remove_idle_stages(kernel: &mut Kernel) -> bool {
    let is_shared = |kernel: &Kernel, inst: Inst| {
        kernel[inst].kind.memory().is_some_and(|memory| kernel[memory].space == Space::Shared)
    };
    let is_store = |inst: Inst| matches!(kernel[inst].kind, InstKind::Store(_));
    if kernel.walk(kernel.body).any(|inst| is_shared(kernel, inst) && !is_store(inst)) {
        return false;
    }
    kernel
        .retain(kernel.body, &|kernel, inst| !is_barrier(kernel, inst) && !is_shared(kernel, inst));
    true
}

/// Stages any number of a kernel's arrays in shared memory, each at a cost that depends on its own
/// reads alone.
///
/// [`optimize`](crate::optimize) does this for [`Schedule::prefetches`](crate::Schedule::prefetches),
/// at the best point among the other passes.
///
/// ```
/// use kerneline_ir::{Space, text};
/// use kerneline_passes::{Prefetch, Prefetcher, Settings};
///
/// let mut kernel = text::read("
///     kernel smooth(u: f32[n], out: mut f32[n]) {
///         forall i in 1..n - 1 { out[i] = u[i - 1] + u[i] + u[i + 1]; }
///     }")?;
/// let settings = Settings::default();
/// let mut prefetcher = Prefetcher::new(&mut kernel, &settings);
/// prefetcher.add_prefetch(&Prefetch::new("u"))?;
/// prefetcher.apply()?;
///
/// // One cell for each of 128 invocations, and the halo.
/// let tile = kernel.memories.values().find(|memory| memory.space == Space::Shared).unwrap();
/// assert_eq!(tile.ty.length(), Some(130));
/// # Ok::<(), kerneline_ir::Diagnostic>(())
/// ```
#[must_use = "the kernel changes only in `apply`"]
pub struct Prefetcher<'k> {
    kernel: &'k mut Kernel,
    settings: &'k Settings,
    /// Why the kernel's `forall` has no dispatch, which every request then reports.
    fault: Option<Diagnostic>,
    /// What will be done to the kernel next.
    coarsening: Option<Coarsening>,
    facts: KernelFacts,
    arrays: Arrays,
    loops: Loops,
    /// The exact readings, and the guessed ones.
    indices: [Indices; 2],
    /// The shared memory that the kernel uses itself.
    own_bytes: u64,
    /// The tiles so far, by the instruction at which they are filled.
    tiles: FxHashMap<Inst, Vec<Tile>>,
    stated_iterations: FxHashMap<Inst, u32>,
    staged: EntitySet<Inst>,
    warnings: Vec<Diagnostic>,
}

impl<'k> Prefetcher<'k> {
    /// Analyses a kernel, in time linear in its size. Of the settings, `no_alias`, `gpu`, `limits`
    /// and the coarsening matter.
    pub fn new(kernel: &'k mut Kernel, settings: &'k Settings) -> Self {
        let fault = program::map(kernel, &settings.limits).err();
        let facts = KernelFacts::of(kernel, settings.no_alias);
        let (arrays, loops) = (Arrays::of(kernel), Loops::of(kernel));
        let own_bytes = crate::program::shared_bytes(kernel);
        let indices = [false, true].map(|is_guessing| Indices::new(kernel, is_guessing));
        let (tiles, stated_iterations, staged, warnings) = Default::default();
        Self {
            kernel,
            settings,
            fault,
            coarsening: settings.schedule.coarsening,
            facts,
            arrays,
            loops,
            indices,
            own_bytes,
            tiles,
            stated_iterations,
            staged,
            warnings,
        }
    }

    /// Plans the tiles for the reads of one array, or for those in the loop that the request names.
    ///
    /// # Errors
    /// The array is unknown or written, none of its reads can be staged, or a tile exceeds the
    /// limit. The request is then without effect.
    pub fn add_prefetch(&mut self, request: &Prefetch) -> Result<(), Diagnostic> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let (kernel, facts) = (&*self.kernel, &self.facts);
        let arrays = self.arrays.named(kernel, facts, request)?;
        let declaration = kernel[arrays[0].0].span;
        arrays.iter().try_for_each(|&array| check_steady(kernel, facts, request, array))?;
        let mut reads = self.loops.reads(facts, &arrays, request)?;
        let is_repeated = reads.iter().any(|read| self.staged.contains(read.0));
        reads.retain(|read| !self.staged.contains(read.0));
        let outcome = self
            .plan(request, &reads, MAX_COVERED_ITERATIONS)
            .or_else(|_| self.plan(request, &reads, 0))?;
        let mut refusals = outcome.refusals.into_iter();
        if outcome.tiles.is_empty() && !is_repeated {
            refusals.next().map_or(Ok(()), Err)?;
            if let Some(name) = &request.over {
                return Err(refusal(
                    request,
                    declaration,
                    &format!("no read of it moves with the loop `{name}`"),
                ));
            }
            let message = format!("`{}` is never read, so nothing is prefetched", request.array);
            self.warnings.push(Diagnostic::warning(declaration, message));
        }
        let left = refusals.map(|cause| cause.with_severity(Severity::Warning));
        self.warnings.extend(left.map(|warning| warning.help("only this read stays as it is")));
        for tile in outcome.tiles {
            self.staged.extend(tile.footprint.reads.iter().map(|read| read.0));
            self.stated_iterations.extend(tile.footprint.kind.sweep.zip(request.tile));
            self.tiles.entry(tile.first).or_default().push(tile);
        }
        Ok(())
    }

    /// Rewrites the kernel, in time linear in its size. Returns a warning for each read that a
    /// request had to leave.
    ///
    /// # Errors
    /// Tiles that are alive together exceed the limit. The kernel is then unchanged.
    pub fn apply(self) -> Result<Vec<Diagnostic>, Diagnostic> {
        self.finish(&mut Journal::default())
    }

    fn plan(
        &mut self,
        request: &Prefetch,
        reads: &[(Inst, Option<Inst>)],
        covered_iterations: u64,
    ) -> Result<Outcome, Diagnostic> {
        let [indices, guessed] = &mut self.indices;
        let mut planner = Planner { kernel: self.kernel, facts: &self.facts, indices, request };
        let outcome = edges::plan(&mut planner, guessed, reads, covered_iterations);
        self.check_size(request, &outcome.tiles).map(|()| outcome)
    }

    fn free_bytes(&self) -> u64 {
        u64::from(self.settings.limits.shared_bytes).saturating_sub(self.own_bytes)
    }

    fn too_large(&self, what: &str, bytes: u64) -> String {
        let limit = self.settings.limits.shared_bytes;
        let own = if self.own_bytes > 0 {
            format!(", of which the kernel itself uses {}", self.own_bytes)
        } else {
            String::new()
        };
        format!("{what} {bytes} bytes of shared memory, and the limit is {limit}{own}")
    }

    /// Checks new tiles at their smallest, with the earlier ones that are filled at the same place.
    fn check_size(&self, request: &Prefetch, tiles: &[Tile]) -> Result<(), Diagnostic> {
        let mut totals = FxHashMap::<Inst, u64>::default();
        for tile in tiles {
            let (span, sweep) = (self.kernel[tile.first].span, tile.footprint.kind.sweep);
            let stated = sweep.and_then(|inst| self.stated_iterations.get(&inst).copied());
            if let Some(other) =
                stated.filter(|&other| request.tile.is_some_and(|own| own != other))
            {
                return Err(refusal(
                    request,
                    span,
                    &format!("another prefetch splits this loop into tiles of {other}"),
                ));
            }
            let all =
                sweep.and_then(|inst| self.facts.counted[&inst].iterations).unwrap_or(u32::MAX);
            let iterations = request.tile.or(stated).unwrap_or(1).min(all).max(1);
            let bytes = |tile: &Tile| {
                storage::bytes(
                    storage::element_of(self.kernel, tile),
                    tile.footprint.cells(iterations),
                )
            };
            let earlier = self.tiles.get(&tile.first).into_iter().flatten();
            let total = totals
                .entry(tile.first)
                .or_insert_with(|| earlier.map(bytes).fold(0, u64::saturating_add));
            *total = total.saturating_add(bytes(tile));
            if *total > self.free_bytes() {
                let what = if *total == bytes(tile) {
                    "its tile needs"
                } else {
                    "its tile and the others here need"
                };
                return Err(refusal(request, span, &self.too_large(what, *total)).help(SIZE_ADVICE));
            }
        }
        Ok(())
    }

    fn finish(mut self, journal: &mut Journal) -> Result<Vec<Diagnostic>, Diagnostic> {
        let tiles = self.tiles.drain().flat_map(|(_, tiles)| tiles).collect();
        let mut stages = storage::stages(self.kernel, &self.facts, tiles);
        if stages.is_empty() {
            return Ok(self.warnings);
        }
        let loaders = Loaders::of(self.kernel, self.coarsening);
        let rewrite = Rewrite::around(self.kernel, &self.facts, &stages);
        let packer = Packer {
            facts: &self.facts,
            stated_iterations: &self.stated_iterations,
            free_bytes: self.free_bytes().saturating_sub(rewrite.extra_bytes()),
            loaders: loaders.count(),
            has_banks: Profile::of(self.settings.gpu).has_banks,
        };
        let lengths = packer.pack(&mut stages).map_err(|bytes| {
            let what = "can't prefetch: the tiles that are alive together need";
            Diagnostic::error(Span::NONE, self.too_large(what, bytes + rewrite.extra_bytes()))
                .help(SIZE_ADVICE)
        })?;
        stages.iter().for_each(|stage| explain(self.kernel, stage, journal));
        rewrite.run(self.kernel, &stages, &lengths, loaders)?;
        Ok(self.warnings)
    }
}

const SIZE_ADVICE: &str =
    "ask for a smaller tile or workgroup, or raise the limit if the device has more";

fn explain(kernel: &Kernel, stage: &Stage, journal: &mut Journal) {
    for Tile { array, footprint, .. } in stage.tiles.iter().map(|stored| &stored.tile) {
        for &(load, _) in &footprint.reads {
            journal.moved(kernel, load, "it reads a tile in shared memory", Span::NONE);
        }
        journal.note(kernel[stage.at].span, || {
            let lengths = footprint
                .memory_order()
                .into_iter()
                .rev()
                .map(|axis| footprint.axes[axis].length(stage.iterations));
            let shape: Vec<String> =
                lengths.filter(|&length| length > 1).map(|length| length.to_string()).collect();
            let shape = if shape.is_empty() { "1".to_owned() } else { shape.join(" x ") };
            let how_often = if stage.is_swept {
                format!(" for each {} iterations of this loop", stage.iterations)
            } else {
                String::new()
            };
            format!("a tile of {shape} elements of `{array}` is prefetched{how_often}")
        });
    }
}
