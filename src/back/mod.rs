//! The writers of the output languages.

pub(crate) mod glsl;
