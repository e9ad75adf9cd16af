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

// A module uses only those in the groups above its own, and `front` and `back` not each other.
mod dialect;
mod message;

#[doc(hidden)]
pub mod files;
mod input;
mod launch_lines;

mod back;
#[cfg(feature = "flags")]
pub mod flags;
mod front;

mod output;

mod compile;

pub mod build;
#[cfg(all(doctest, feature = "runtime"))]
mod manual;
#[cfg(feature = "runtime")]
pub mod runtime;

pub use compile::compile;
use dialect::{Dialect, Extension};
pub use dialect::{Version, Vulkan};
#[doc(hidden)]
pub use dialect::{format_name as image_format_name, image_format};
#[doc(hidden)]
pub use front::kir::definition as kir_definition;
pub use front::kir::definitions as kir_definitions;
pub use front::{Frozen, Module, read};
pub use input::{Language, Limit, MemoryFiles, Options, Rebinding, SavedSchedule, Source};
pub use kerneline_ir as ir;
pub use kerneline_passes::{
    Coarsening, Counts, Gpu, Level, Limits, ParseError, PassStats, PerOutput, Prefetch, Prefetcher,
    Remark, Report, Schedule, Settings, Verdict,
};
pub use launch_lines::read_launch_lines;
pub use message::{Error, Message};
pub use output::{Output, Shader};
