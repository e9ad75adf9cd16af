//! The order of the passes.

use std::time::Instant;

use kerneline_ir::{Diagnostic, Kernel, promote_locals, verify};

use crate::analysis::uniformity::divergent_barriers;
use crate::carry::carry_loads;
use crate::coarsen;
use crate::context::Context;
use crate::control::simplify_control;
use crate::dead_code::{remove_dead_arithmetic, remove_dead_code};
use crate::dead_stores::remove_dead_stores;
use crate::egraph::{self, Clamps};
use crate::flatten::flatten_ndarrays;
use crate::hoist::hoist_invariants;
use crate::journal::Journal;
use crate::prefetch::{Loops, prefetch};
use crate::promote::{Lazily, promote_elements};
use crate::qualifiers::add_qualifiers;
use crate::specialize::specialize;
use crate::speculate::load_arguments_early;
use crate::unroll::unroll_loops;
use crate::views::merge_views;
use crate::{Counts, Level, PassStats, Report, Settings};

/// How often passes that make work for each other may run.
const MAX_REPEATS: usize = 3;

/// Optimizes a kernel, and leaves its ndarrays flat, as a back end needs them.
///
/// # Errors
/// A request in `settings` that this kernel can't meet.
pub fn optimize(kernel: &mut Kernel, settings: &Settings) -> Result<Report, Diagnostic> {
    let journal = if settings.explain { Journal::for_source(kernel) } else { Journal::default() };
    let warnings = divergent_barriers(kernel);
    let report = Report { before: Counts::of(kernel), warnings, ..Report::default() };
    let mut pipeline = Pipeline { kernel, context: Context::new(settings, journal), report };
    pipeline.run()?;
    let remarks = pipeline.context.journal.into_remarks(pipeline.kernel);
    Ok(Report { remarks, ..pipeline.report })
}

struct Pipeline<'k, 's> {
    kernel: &'k mut Kernel,
    context: Context<'s>,
    report: Report,
}

impl Pipeline<'_, '_> {
    fn run(&mut self) -> Result<(), Diagnostic> {
        let settings = self.context.settings;
        self.pass("views", |kernel, _| merge_views(kernel));
        if !settings.known.is_empty() {
            self.pass("specialize", |kernel, _| specialize(kernel, &settings.known));
        }
        if settings.level == Level::O0 {
            self.pass("flatten", |kernel, _| flatten_ndarrays(kernel));
            self.pass("dead code", |kernel, _| remove_dead_arithmetic(kernel));
            return Ok(());
        }
        let source_loops =
            (!settings.schedule.prefetches.is_empty()).then(|| Loops::of(self.kernel));
        self.simplify(Clamps::Keep);
        if settings.level >= Level::O2 {
            self.unroll();
            if self.pass("arguments", load_arguments_early) {
                self.simplify(Clamps::Keep);
            }
            self.move_accesses();
        }
        let coarsening = self.pass("workgroup", coarsen::prepare)?;
        source_loops.map_or(Ok(()), |loops| self.prefetch(&loops, coarsening))?;
        let is_coarsened = self.pass("coarsen", |kernel, context| {
            coarsen::coarsen(kernel, context, coarsening, |trial| {
                Pipeline::try_out(trial, settings)
            })
        })?;
        self.finish(is_coarsened);
        Ok(())
    }

    /// Takes a coarsened kernel to its end, so that the cost model can see what comes of it.
    fn try_out(kernel: &mut Kernel, settings: &Settings) {
        let context = Context::new(settings, Journal::default());
        Pipeline { kernel, context, report: Report::default() }.finish(true);
    }

    fn finish(&mut self, is_coarsened: bool) {
        let moves_code = self.context.settings.level >= Level::O2;
        if is_coarsened {
            self.simplify(Clamps::Keep);
        }
        let is_flattened = self.pass("flatten", |kernel, _| flatten_ndarrays(kernel));
        if moves_code && (is_coarsened || is_flattened) {
            self.simplify(Clamps::Keep);
            self.pass("hoist", hoist_invariants);
        }
        self.simplify(Clamps::Narrow);
        if moves_code {
            self.pass("dead stores", remove_dead_stores);
            self.pass("qualifiers", add_qualifiers);
        }
        self.clean_up();
    }

    fn prefetch(&mut self, source: &Loops, coarsening: coarsen::Request) -> Result<(), Diagnostic> {
        let given =
            if let coarsen::Request::Given(given) = coarsening { Some(given) } else { None };
        let warnings =
            self.pass("prefetch", |kernel, context| prefetch(kernel, context, source, given))?;
        self.report.warnings.extend(warnings);
        self.simplify(Clamps::Keep);
        if self.context.settings.level >= Level::O2 {
            self.pass("hoist", hoist_invariants);
        }
        Ok(())
    }

    /// Unrolling an outer loop can make an inner one's bounds constant, so this repeats.
    fn unroll(&mut self) {
        for _ in 0..MAX_REPEATS {
            if !self.pass("unroll", unroll_loops) {
                break;
            }
            self.simplify(Clamps::Keep);
            self.pass("local arrays", |kernel, _| promote_locals(kernel));
            self.simplify(Clamps::Keep);
        }
    }

    /// A load that leaves a loop can make another's address invariant, so this repeats.
    fn move_accesses(&mut self) {
        for _ in 0..MAX_REPEATS {
            let hoisted = self.pass("hoist", hoist_invariants);
            if hoisted {
                self.simplify(Clamps::Keep);
            }
            if self
                .pass("promote", |kernel, context| promote_elements(kernel, context, Lazily::Never))
            {
                self.simplify(Clamps::Keep);
            } else if !hoisted {
                break;
            }
        }
        let promoted = self.pass("promote lazily", |kernel, context| {
            promote_elements(kernel, context, Lazily::IfNeeded)
        });
        if self.pass("carry", carry_loads) || promoted {
            self.simplify(Clamps::Keep);
        }
    }

    fn simplify(&mut self, clamps: Clamps) {
        self.clean_up();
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
        let start = Instant::now();
        let outcome = pass(self.kernel, &mut self.context);
        let time = start.elapsed();
        debug_assert_eq!(verify(self.kernel), Ok(()), "after the pass `{name}`");
        self.report.passes.push(PassStats { name, after: Counts::of(self.kernel), time });
        outcome
    }
}
