//! Arrays without a length, which desktop GLSL makes one longer than their highest constant index.

use kerneline_ir::{DataType, Diagnostic, Span};

use super::scopes::Meaning;
use super::{Checker, Declarator};
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Expr, ExprKind};
use crate::front::glsl::ty::Ty;

impl Checker<'_> {
    /// Whether a variable gets its length from its indices. Later counters depend on a counter's.
    pub(super) fn implies_length(&self, Declarator { name, ty, .. }: &Declarator) -> Result<bool> {
        if let (Some(Meaning::Variable(earlier)), Ty::Array(..)) =
            (self.scopes.find(name.symbol), ty)
            && self.implied_lengths.contains_key(earlier)
        {
            return Err(unmodelled(name.span, "declared again"));
        }
        let Ty::Array(element, None) = ty else { return Ok(false) };
        let is_complete = !element.metrics().open && *element.element() != Ty::Counter;
        Ok(is_complete && !self.language.version.es)
    }

    /// Refuses to use such an array as a whole.
    pub fn require_length(&self, expr: Expr) -> Result<()> {
        match self[expr].kind {
            ExprKind::Variable(variable) if self.implied_lengths.contains_key(&variable) => {
                Err(unmodelled(self[expr].span, "used without a constant index"))
            }
            _ => Ok(()),
        }
    }

    /// Makes such an array long enough for an index.
    pub(super) fn imply_length(&mut self, whole: Expr, index: Option<i64>) -> Result<()> {
        if let ExprKind::Variable(variable) = self[whole].kind
            && let Some(length) = self.implied_lengths.get_mut(&variable)
            && let Some(end) = index.and_then(|index| i32::try_from(index + 1).ok())
        {
            *length = (*length).max(end as u32);
            return Ok(());
        }
        self.require_length(whole)
    }

    /// Gives each its length, once all indices are known.
    pub(super) fn settle_lengths(&mut self) {
        for (&variable, &length) in &self.implied_lengths {
            let data = &mut self.program.variables[variable];
            if let Ty::Array(_, open) = &mut data.ty {
                *open = Some(length);
            }
            if let Some(memory) = data.memory
                && let DataType::Array(_, open) = &mut self.kernel[memory].ty
            {
                *open = Some(length);
            }
        }
    }
}

fn unmodelled(span: Span, usage: &str) -> Diagnostic {
    Diagnostic::unsupported(span, format!("an array without a length is {usage} here"))
}
