//! The writers of GLSL and of its description for hosts.

pub(crate) mod glsl;
pub(crate) mod json;
