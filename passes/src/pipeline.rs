//! The order of the passes.

use std::time::Instant;

use kerneline_ir::{Diagnostic, Kernel, verify};

use crate::context::Context;
use crate::dead_code::{remove_dead_arithmetic, remove_dead_code};
use crate::egraph::{self, Clamps};
use crate::flatten::flatten_ndarrays;
use crate::journal::Journal;
use crate::views::merge_views;
use crate::{Counts, Level, PassStats, Report, Settings};

/// Optimizes a kernel, and leaves its ndarrays flat, as a back end needs them.
///
/// # Errors
/// A request in `settings` that this kernel can't meet.
pub fn optimize(kernel: &mut Kernel, settings: &Settings) -> Result<Report, Diagnostic> {
    let journal = if settings.explain { Journal::for_source(kernel) } else { Journal::default() };
    let report = Report { before: Counts::of(kernel), ..Report::default() };
    let mut pipeline = Pipeline { kernel, context: Context::new(settings, journal), report };
    pipeline.run();
    let remarks = pipeline.context.journal.into_remarks(pipeline.kernel);
    Ok(Report { remarks, ..pipeline.report })
}

struct Pipeline<'k, 's> {
    kernel: &'k mut Kernel,
    context: Context<'s>,
    report: Report,
}

impl Pipeline<'_, '_> {
    fn run(&mut self) {
        self.pass("views", |kernel, _| merge_views(kernel));
        if self.context.settings.level == Level::O0 {
            self.pass("flatten", |kernel, _| flatten_ndarrays(kernel));
            return self.pass("dead code", |kernel, _| remove_dead_arithmetic(kernel));
        }
        self.simplify(Clamps::Keep);
        self.pass("flatten", |kernel, _| flatten_ndarrays(kernel));
        self.simplify(Clamps::Narrow);
    }

    fn simplify(&mut self, clamps: Clamps) {
        self.pass("e-graph", |kernel, context| {
            egraph::rewrite(kernel, context, clamps);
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
