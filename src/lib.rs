//! Kerneline makes compute shaders faster by removing memory traffic that drivers leave in.
//!
//! [`compile`] turns a [`Source`] into optimized GLSL. [`read`] stops at the IR, and
//! [`Module::compile`] goes on from there, also for kernels made with [`ir::Builder`].
//!
//! # Stability
//!
//! Options, outputs, reports and errors are `#[non_exhaustive]`, and grow without notice. Small values
//! such as [`Version`], [`Level`] and [`Coarsening`] are complete as they are. [`ir`] has its own rule.
//! Items that this documentation hides serve `glsl-dump` and the tests, and may change or go. The
//! runtime takes the types of glow 0.18 and ndarray 0.17; later versions will come as further features.
//!
//! Schedule files, both kinds of JSON and cache entries each state a version. The GLSL's text, the
//! names of passes and the wording of messages may change in any release.

mod back;
pub mod build;
mod compile;
mod decode;
mod dialect;
#[doc(hidden)]
pub mod files;
mod front;
mod frozen;
mod json;
mod known;
mod launch_lines;
mod limits;
#[cfg(all(doctest, feature = "runtime"))]
mod manual;
mod message;
mod module;
mod options;
mod output;
mod pass_through;
#[cfg(feature = "runtime")]
pub mod runtime;
mod schedule;
mod source;

pub use compile::{compile, read};
pub use dialect::Version;
use dialect::{Dialect, Extension};
pub use frozen::Frozen;
pub use kerneline_ir as ir;
pub use kerneline_passes::{
    Coarsening, Counts, Gpu, Level, Limits, ParseError, PassStats, Prefetch, Prefetcher, Remark,
    Report, Schedule, Settings, Verdict,
};
pub use launch_lines::read_launch_lines;
pub use message::{Error, Message};
pub use module::Module;
pub use options::{Limit, Options, Rebinding};
pub use output::{Output, Shader};
pub use schedule::SavedSchedule;
pub use source::{Language, Source};
