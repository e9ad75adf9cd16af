//! The readers of the input languages.

pub(crate) mod decode;
