//! Kerneline makes compute shaders faster by removing memory traffic that drivers leave in.
//!
//! [`compile`] turns a [`Source`] into optimized GLSL. [`read`] stops at the IR, and
//! [`Module::compile`] goes on from there, also for kernels made with [`ir::Builder`].

mod back;
pub mod build;
mod compile;
mod dialect;
mod front;
mod known;
mod launch_lines;
#[cfg(all(doctest, feature = "runtime"))]
mod manual;
mod message;
mod options;
mod output;
mod pass_through;
#[cfg(feature = "runtime")]
pub mod runtime;
mod schedule;
mod source;

pub use compile::{Module, compile, read};
pub use dialect::{Dialect, Extension, Version};
pub use kerneline_ir as ir;
pub use kerneline_passes::{
    Coarsening, Counts, Gpu, Level, Limits, PassStats, Prefetch, Prefetcher, Remark, Report,
    Schedule, Settings, Verdict,
};
pub use launch_lines::read_launch_lines;
pub use message::{Error, Message};
pub use options::{Limit, Options, Rebinding};
pub use output::{Output, Shader};
pub use schedule::SavedSchedule;
pub use source::{Language, Source};
