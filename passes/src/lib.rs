//! Kerneline's analyses and passes. [`optimize_program`] turns a program into optimized dispatches,
//! and [`optimize`] runs the pipeline on one of them.
//!
//! The passes themselves are private. [`Settings`] and [`Report`] grow without notice, and the names
//! in [`PassStats`] may change in any release.

mod analysis;
#[doc(hidden)]
pub mod checks;
mod coarsen;
mod context;
mod control;
mod cost;
mod dead_code;
mod dead_stores;
mod egraph;
mod flatten;
mod grid_stride;
mod hints;
mod journal;
mod lane_clamps;
mod licm;
mod notation;
mod overlaps;
mod pipeline;
mod predictive_commoning;
mod prefetch;
mod profile;
mod program;
mod qualifiers;
mod report;
mod scalar_replacement;
mod scoped;
mod settings;
mod shared_races;
mod slices;
mod specialize;
mod speculate;
mod unroll;
mod vectorize;
mod views;
mod witness;
mod workgroup;

#[doc(hidden)]
pub use analysis::loops::{counter_ends, defined_in, may_run_once};
#[doc(hidden)]
pub use analysis::uniformity::{barrier_controls, divergent_loops};
pub use notation::ParseError;
pub use pipeline::optimize;
pub use prefetch::Prefetcher;
pub use program::{dispatches, optimize_program};
pub use report::{Counts, PassStats, PerOutput, Remark, Report, Verdict};
pub use settings::{Coarsening, Gpu, Level, Limits, Prefetch, Schedule, Settings};
