//! Kerneline makes compute shaders faster by removing memory traffic that drivers leave in.

pub mod back;
mod dialect;
pub mod front;

pub use dialect::{Dialect, Extension, Version};
pub use kerneline_ir as ir;
