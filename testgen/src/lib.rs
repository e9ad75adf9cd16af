//! Tests Kerneline on generated kernels.
//!
//! Any string of bytes stands for one [`Case`]: a kernel that is valid, ends, stays in bounds and
//! has no race, its data, and settings for the passes. The [`properties`] must hold of every case,
//! and [`shrink`] turns the bytes of one that fails into those of a small one that fails alike.
//!
//! ```
//! use kerneline_testgen::{Case, Flavor, bytes_of_seed, properties};
//!
//! let case = Case::new(&bytes_of_seed(7), Flavor::Any);
//! assert!(properties::differential(&case).is_ok());
//! ```

mod case;
mod choices;
mod finding;
mod generate;
#[cfg(feature = "glsl")]
pub mod host;
mod mutation;
mod overlaps;
mod programs;
pub mod properties;
mod settings;
mod shrink;
#[cfg(feature = "vulkan")]
pub mod vulkan;

pub use case::{Case, Flavor, bytes_of_seed};
pub use finding::Finding;
pub use overlaps::Overlapping;
pub use programs::Program;
pub use settings::every_setting;
pub use shrink::{check_seed, shrink};
