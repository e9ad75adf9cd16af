//! Kerneline's analyses and passes. [`optimize`] runs the pipeline on one kernel.

mod analysis;
mod context;
mod dead_code;
mod egraph;
mod flatten;
mod journal;
mod notation;
mod pipeline;
mod profile;
mod report;
mod scoped;
mod settings;
mod views;

pub use pipeline::optimize;
pub use report::{Counts, PassStats, Remark, Report, Verdict};
pub use settings::{Coarsening, Gpu, Level, Limits, Prefetch, Schedule, Settings};
