//! The order of the passes. Control-flow simplification, the e-graph and dead-code elimination run
//! again after each pass that changed something.

use std::time::Instant;

use kerneline_ir::{Diagnostic, InstKind, Kernel, Span, promote_locals, verify};

use crate::analysis::effects::{fixed_work, reads_texels};
use crate::analysis::traffic::{Path, traffic};
use crate::analysis::uniformity::divergent_barriers;
use crate::coarsen::{self, Coarsened};
use crate::context::Context;
use crate::control::{join_guards, simplify_control};
use crate::dead_code::{remove_dead_arithmetic, remove_dead_code};
use crate::dead_stores::remove_dead_stores;
use crate::egraph::{self, Clamps};
use crate::flatten::flatten_ndarrays;
use crate::grid_stride::unroll_grid_strides;
use crate::hints::overlap_in_loops;
use crate::journal::Journal;
use crate::lane_clamps::clamp_lanes;
use crate::licm::hoist_invariants;
use crate::predictive_commoning::reuse_across_iterations;
use crate::prefetch::{
    Counters, counters, has_barriers, prefetch, remove_idle_stages, stage_unasked,
};
use crate::program;
use crate::qualifiers::{self, add_qualifiers};
use crate::scalar_replacement::{Lazily, replace_with_scalars};
use crate::shared_races::protect_racing_arrays;
use crate::specialize::specialize;
use crate::speculate::load_arguments_early;
use crate::unroll::unroll_loops;
use crate::vectorize::vectorize;
use crate::views::merge_views;
use crate::witness::{self, Fallback, General};
use crate::workgroup::{privatize_updates, share_uniform_work};
use crate::{Counts, Level, PassStats, PerOutput, Report, Settings};

/// How often passes that make work for each other may run.
const MAX_REPEATS: usize = 3;

/// Optimizes a kernel, and leaves its ndarrays flat, as a back end needs them.
///
/// # Errors
/// A request in `settings` that this kernel can't meet.
pub fn optimize(kernel: &mut Kernel, settings: &Settings) -> Result<Report, Diagnostic> {
    program::map(kernel, &settings.limits)?;
    let _span = tracing::info_span!("optimize", kernel = %kernel.name).entered();
    let is_watched = settings.explain
        || tracing::enabled!(target: "kerneline_passes::journal", tracing::Level::DEBUG);
    let journal = if is_watched { Journal::for_source(kernel) } else { Journal::default() };
    let warnings = divergent_barriers(kernel);
    let (before, traffic_before) = (Counts::of(kernel), traffic(kernel, Path::Longest));
    let write_only = qualifiers::allow_atomic_reads(kernel);
    let mut pipeline = Pipeline::new(kernel, settings, journal);
    pipeline.report.warnings = warnings;
    pipeline.run()?;
    if settings.keeps_interface {
        qualifiers::restore(pipeline.kernel, write_only);
    }
    let traffic_after = pipeline.fast_traffic.unwrap_or_else(|| pipeline.traffic_per_output());
    let journal = if settings.explain { pipeline.context.journal } else { Journal::default() };
    let remarks = journal.into_remarks(pipeline.kernel);
    let per_output = traffic_before.and_then(|before| Some([before, traffic_after?]));
    Ok(Report { before, per_output, remarks, ..pipeline.report })
}

/// Whether work may be spread differently over invocations.
fn spreads_work(settings: &Settings) -> bool {
    settings.level >= Level::O3 || settings.schedule.shapes_dispatches()
}

struct Pipeline<'k, 's> {
    kernel: &'k mut Kernel,
    context: Context<'s>,
    report: Report,
    clamps: Clamps,
    /// What must be put around the kernel in the end, if it is a fast version.
    fallback: Option<Fallback>,
    coarsened: Option<Coarsened>,
    /// The accesses of a fast version, counted before the general one joined it.
    fast_traffic: Option<Option<PerOutput>>,
}

impl<'k, 's> Pipeline<'k, 's> {
    fn new(kernel: &'k mut Kernel, settings: &'s Settings, journal: Journal) -> Self {
        let clamps = if spreads_work(settings) && fixed_work(kernel).is_none() {
            Clamps::Keep
        } else {
            Clamps::Narrow
        };
        let context = Context::new(settings, journal);
        let report = Report::default();
        Self {
            kernel,
            context,
            report,
            clamps,
            fallback: None,
            coarsened: None,
            fast_traffic: None,
        }
    }

    fn traffic_per_output(&self) -> Option<PerOutput> {
        let Some(Coarsened { coarsening, path }) = self.coarsened else {
            return traffic(self.kernel, Path::Longest);
        };
        let copies = f64::from(coarsening.factors.iter().product::<u32>());
        traffic(self.kernel, path).map(|all| all.zip(all, |count, _| count / copies))
    }

    fn run(&mut self) -> Result<(), Diagnostic> {
        let settings = self.context.settings;
        self.pass("views", |kernel, _| merge_views(kernel, settings.keeps_interface));
        if !settings.known.is_empty() {
            self.pass("specialize", |kernel, _| specialize(kernel, &settings.known));
        }
        if settings.level == Level::O0 {
            self.pass("flatten", |kernel, _| flatten_ndarrays(kernel));
            self.pass("dead code", |kernel, _| remove_dead_arithmetic(kernel));
            return Ok(());
        }
        protect_racing_arrays(self.kernel, &mut self.context);
        let counters = (!settings.schedule.prefetches.is_empty()).then(|| counters(self.kernel));
        if self.moves_code() && witness::prepare(self.kernel, &mut self.context) {
            self.optimize_with_witnesses();
        } else {
            self.simplify();
            if self.moves_code() {
                self.improve("speculation", load_arguments_early);
                self.unroll();
                self.move_accesses();
            }
        }
        if self.moves_code() && self.has_loops() {
            self.report.notes.extend(overlap_in_loops(self.kernel, &self.context));
        }
        let obstacle = fixed_work(self.kernel).filter(|_| spreads_work(settings));
        if let Some(reason) = obstacle {
            if settings.schedule.shapes_dispatches() {
                let cause = format!("can't prefetch or coarsen: {reason}");
                return Err(Diagnostic::error(Span::NONE, cause));
            }
            self.context
                .journal
                .note(Span::NONE, || format!("each invocation keeps its own work: {reason}"));
        }
        if spreads_work(settings) && obstacle.is_none() {
            self.spread_work(counters)?;
        } else {
            self.join_versions();
            self.finish();
        }
        self.pass("lane clamps", |kernel, _| clamp_lanes(kernel));
        Ok(())
    }

    /// The passes up to coarsening, for a kernel in which overlap may keep loads.
    fn optimize_with_witnesses(&mut self) {
        // Neighbours are found to load the same element only while their clamps are spelled alike.
        let clamps = std::mem::replace(&mut self.clamps, Clamps::Keep);
        self.simplify();
        self.improve("witnesses", witness::mark_certain_loads);
        self.improve("speculation", load_arguments_early);
        let general = General::of(self.kernel);
        self.unroll();
        let version = general.and_then(|general| {
            let (fast, guard) = witness::fast_version(self.kernel, &self.context)?;
            Some((fast, general.behind(guard)))
        });
        self.clamps = clamps;
        let Some((mut fast, fallback)) = version else { return self.remove_accesses() };
        let (context, report) = (self.context.clone(), self.report.clone());
        let mut faster = Pipeline { kernel: &mut fast, context, report, fallback: None, ..*self };
        faster.pass("fast version", |_, _| ());
        faster.remove_accesses();
        if let Some(fallback) = &fallback {
            self.remove_accesses();
            if !fallback.pays(faster.kernel, self.kernel, self.context.profile) {
                return;
            }
            faster.context.journal.note(Span::NONE, || witness::VERSIONED.into());
        }
        (self.context, self.report, self.fallback) = (faster.context, faster.report, fallback);
        *self.kernel = fast;
    }

    /// All that tells how many accesses a version needs.
    fn remove_accesses(&mut self) {
        self.simplify();
        self.move_accesses();
        self.pass("dead stores", remove_dead_stores);
    }

    /// Prefetching and coarsening. `counters` has the loops' names as written, if a prefetch is asked for.
    fn spread_work(&mut self, counters: Option<Counters>) -> Result<(), Diagnostic> {
        let settings = self.context.settings;
        let request = self.pass("workgroup", coarsen::prepare)?;
        let adds_all_barriers = counters.is_some() && !has_barriers(self.kernel);
        match counters {
            Some(counters) => self.prefetch(&counters, request)?,
            None if self.may_stage_unasked() && self.improve("prefetch", stage_unasked) => {
                self.hoist()
            }
            None => {}
        }
        // The cost model judges each candidate by what the later passes make of it.
        let try_out = |trial: &mut Kernel| {
            let mut pipeline = Pipeline::new(trial, settings, Journal::default());
            pipeline.settle(true);
            pipeline.finish();
        };
        self.coarsened = self.pass("coarsen", |kernel, context| {
            coarsen::coarsen(kernel, context, request, try_out)
        })?;
        self.settle(self.coarsened.is_some());
        self.join_versions();
        if settings.level >= Level::O3 {
            self.cooperate();
            self.improve("grid strides", unroll_grid_strides);
        }
        self.finish();
        if adds_all_barriers && self.pass("idle tiles", |kernel, _| remove_idle_stages(kernel)) {
            self.clean_up();
        }
        Ok(())
    }

    /// Unrolling an outer loop can make an inner one's bounds constant, so this repeats.
    fn unroll(&mut self) {
        for _ in 0..MAX_REPEATS {
            if !self.has_loops() || !self.improve("unroll", unroll_loops) {
                break;
            }
            self.improve("SROA", |kernel, _| promote_locals(kernel));
        }
    }

    /// A load that leaves a loop can make another's address invariant, so this repeats.
    fn move_accesses(&mut self) {
        let promote = |lazily| {
            move |kernel: &mut Kernel, context: &mut Context| {
                replace_with_scalars(kernel, context, lazily)
            }
        };
        if !self.has_loops() {
            self.improve("scalar replacement", promote(Lazily::Never));
            return;
        }
        for _ in 0..MAX_REPEATS {
            let hoisted = self.improve("LICM", hoist_invariants);
            if !self.improve("scalar replacement", promote(Lazily::Never)) && !hoisted {
                break;
            }
        }
        self.improve("lazy scalar replacement", promote(Lazily::IfNeeded));
        self.improve("predictive commoning", reuse_across_iterations);
    }

    fn prefetch(
        &mut self,
        source: &Counters,
        coarsening: coarsen::Request,
    ) -> Result<(), Diagnostic> {
        let given =
            if let coarsen::Request::Given(given) = coarsening { Some(given) } else { None };
        let warnings = self.pass("prefetch", |kernel, context| {
            prefetch(kernel, context, &context.settings.schedule.prefetches, source, given)
        })?;
        self.report.warnings.extend(warnings);
        self.simplify();
        self.hoist();
        Ok(())
    }

    /// Not with twins: a tile holds elements that have no witness, and its barriers order invocations.
    fn may_stage_unasked(&self) -> bool {
        let Context { settings, profile, twins, .. } = &self.context;
        profile.stages_unasked
            && !settings.schedule.shapes_dispatches()
            && twins.all().next().is_none()
            && !has_barriers(self.kernel)
    }

    /// What follows once the work is spread over invocations.
    fn settle(&mut self, is_coarsened: bool) {
        if is_coarsened {
            self.simplify();
            self.hoist();
            // In a window of unknown length, one copy's texel is the next iteration's for another.
            if self.moves_code() && self.has_loops() && reads_texels(self.kernel) {
                self.improve("predictive commoning", reuse_across_iterations);
            }
        }
        // Neighbours have shared their loads by now, so clamps may lose their common spelling.
        self.clamps = Clamps::Narrow;
        self.simplify();
    }

    /// Privatization comes first, since it leaves a kernel with barriers alone.
    fn cooperate(&mut self) {
        self.improve("privatization", privatize_updates);
        self.improve("uniform work", share_uniform_work);
    }

    /// Ends the use of witnesses. Only now may a pass add a barrier, or infer a qualifier.
    fn join_versions(&mut self) {
        if let Some(fallback) = self.fallback.take() {
            self.context.journal.close(self.kernel);
            self.fast_traffic = Some(self.traffic_per_output());
            let coarsening = self.coarsened.map(|it| it.coarsening);
            self.pass("general version", |kernel, _| fallback.attach(kernel, coarsening));
            self.simplify();
        }
        std::mem::take(&mut self.context.twins).remove(self.kernel);
    }

    fn finish(&mut self) {
        // Flattening makes products of indices and extents, of which some are invariant.
        if self.improve("flatten", |kernel, _| flatten_ndarrays(kernel)) {
            self.hoist();
        }
        if self.moves_code() {
            self.pass("dead stores", remove_dead_stores);
            if self.context.settings.no_alias || !self.context.settings.keeps_interface {
                self.pass("qualifiers", add_qualifiers);
            }
            self.pass("vectors", vectorize);
        }
        self.clean_up();
        // Beside a loop, guards cost nothing that matters.
        if self.moves_code() && !self.has_loops() {
            self.pass("guards", |kernel, _| {
                if join_guards(kernel) {
                    remove_dead_code(kernel);
                }
            });
        }
    }

    fn hoist(&mut self) {
        if self.moves_code() && self.has_loops() {
            self.pass("LICM", hoist_invariants);
        }
    }

    fn moves_code(&self) -> bool {
        self.context.settings.level >= Level::O2
    }

    fn has_loops(&self) -> bool {
        self.kernel
            .walk(self.kernel.body)
            .any(|inst| matches!(self.kernel[inst].kind, InstKind::Loop(_)))
    }

    /// Runs a pass, and simplifies the kernel if the pass says that it changed it.
    fn improve(
        &mut self,
        name: &'static str,
        pass: impl FnOnce(&mut Kernel, &mut Context) -> bool,
    ) -> bool {
        let changed = self.pass(name, pass);
        if changed {
            self.simplify();
        }
        changed
    }

    fn simplify(&mut self) {
        self.clean_up();
        let clamps = self.clamps;
        self.pass("e-graph", |kernel, context| {
            egraph::rewrite(kernel, context, clamps);
            remove_dead_code(kernel);
        });
    }

    fn clean_up(&mut self) {
        self.pass("control flow", |kernel, _| {
            simplify_control(kernel);
            remove_dead_code(kernel);
        });
    }

    fn pass<T>(
        &mut self,
        name: &'static str,
        pass: impl FnOnce(&mut Kernel, &mut Context) -> T,
    ) -> T {
        let _span = tracing::info_span!("pass", name).entered();
        let start = Instant::now();
        let outcome = pass(self.kernel, &mut self.context);
        let time = start.elapsed();
        debug_assert_eq!(verify(self.kernel), Ok(()), "after the pass `{name}`");
        let after = Counts::of(self.kernel);
        tracing::info!(?time, after.loads, after.stores, "done");
        self.report.passes.push(PassStats { name, after, time });
        outcome
    }
}
