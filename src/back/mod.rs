//! The writers of the output languages.

pub(crate) mod glsl;
pub(crate) mod legalize;
pub(crate) mod spirv;
#[cfg(feature = "naga")]
pub(crate) mod wgsl;
mod workarounds;
