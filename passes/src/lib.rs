//! Kerneline's analyses and passes. [`optimize`] runs the pipeline on one kernel.

mod flatten;
mod pipeline;
mod report;
mod settings;

pub use pipeline::optimize;
pub use report::{Counts, PassStats, Remark, Report, Verdict};
pub use settings::{Coarsening, Gpu, Level, Limits, Prefetch, Schedule, Settings};
