//! The readers of the input languages.
