//! The integration tests, in one binary so that they link once.

#[cfg(feature = "runtime")]
mod device;
mod support;
