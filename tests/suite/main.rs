//! The integration tests, in one binary so that they link once.

#[cfg(all(feature = "cli", feature = "runtime"))]
mod arguments;
#[cfg(feature = "runtime")]
mod arrays;
#[cfg(feature = "runtime")]
mod caches;
mod cases;
#[cfg(all(feature = "cli", feature = "runtime"))]
mod chains;
#[cfg(all(feature = "cli", feature = "runtime"))]
mod checking;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "cli")]
mod desk;
#[cfg(feature = "runtime")]
mod device;
#[cfg(feature = "runtime")]
mod dispatcher;
#[cfg(all(feature = "cli", feature = "runtime"))]
mod execute;
mod fetches;
#[cfg(feature = "cli")]
mod files;
#[cfg(all(feature = "cli", feature = "runtime"))]
mod foralls;
mod generated;
mod glsl_control;
mod glsl_input;
mod glsl_operations;
mod glsl_output;
mod json;
#[cfg(feature = "runtime")]
mod language;
mod launch_checks;
#[cfg(feature = "runtime")]
mod launch_lines;
mod layers;
mod manual;
mod pass_through;
#[cfg(all(feature = "cli", feature = "runtime"))]
mod pictures;
mod prefetch;
#[cfg(all(feature = "cli", feature = "runtime"))]
mod programs;
mod shader_file;
mod snapshots;
mod spirv;
mod support;
mod temporaries;
#[cfg(feature = "runtime")]
mod textures;
#[cfg(feature = "naga")]
mod translation;
#[cfg(feature = "runtime")]
mod tuning;
#[cfg(feature = "naga")]
mod wgsl;
#[cfg(feature = "runtime")]
mod widths;
mod workarounds;
