//! The limits that keep time, memory and stack bounded on any input.

use kerneline_ir::{Diagnostic, Span};

use super::Result;

/// A bound on one measure of a shader.
#[derive(Clone, Copy)]
pub(in crate::front) struct Limit {
    most: usize,
    unit: &'static str,
}

pub(in crate::front) const SOURCE_BYTES: Limit = Limit::new(16 << 20, "bytes of source text");
pub(super) const TOKENS: Limit = Limit::new(4 << 20, "tokens, counting those that macros make");
pub(super) const TOKEN_BYTES: Limit = Limit::new(1024, "characters in a token");
pub(super) const INCLUDE_DEPTH: Limit = Limit::new(64, "levels of `#include`");
pub(super) const INCLUDES: Limit = Limit::new(10_000, "`#include` directives");
pub(super) const EXTENSIONS: Limit = Limit::new(256, "extensions");
pub(super) const NESTING: Limit = Limit::new(1000, "levels of nesting");
pub(super) const TYPE_DEPTH: Limit = Limit::new(64, "levels of arrays and structs in a type");
pub(super) const MEMBERS: Limit = Limit::new(1 << 16, "members in a struct, at all depths");
pub(super) const OVERLOADS: Limit = Limit::new(256, "overloads of a function");
pub(super) const CONSTANT_VALUES: Limit = Limit::new(1 << 18, "values in a constant");
pub(super) const EXPANDED_VALUES: Limit =
    Limit::new(1 << 22, "values of constants that are compared or given to uniforms");
pub(super) const INLINED_STEPS: Limit =
    Limit::new(1 << 20, "operations that come from inlining calls and copying aggregates");
pub(super) const INLINED_DEPTH: Limit = Limit::new(10_000, "levels of nesting after inlining");

impl Limit {
    const fn new(most: usize, unit: &'static str) -> Self {
        Self { most, unit }
    }

    /// Refuses a `count` above the limit.
    pub fn check(self, count: usize, span: Span) -> Result<()> {
        if count <= self.most {
            return Ok(());
        }
        Err(Diagnostic::error(
            span,
            format!("the limit of {} {} is exceeded", self.most, self.unit),
        ))
    }
}
