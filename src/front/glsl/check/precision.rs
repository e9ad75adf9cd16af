//! Precision, by section 4.7 of the GLSL ES specification. On the desktop everything is `highp`.

use kerneline_ir::{Diagnostic, Dim, Precision, Scalar, Span, TextureOp, Type};

use super::{Checker, Declarator};
use crate::dialect::{deciding_operands, stated_precision};
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Expr, ExprKind, Intrinsic, Split};
use crate::front::glsl::ty::Ty;

impl Checker<'_> {
    /// Obeys a `precision` statement.
    pub fn declare_precision(&mut self, ty: Ty, precision: Precision, span: Span) -> Result<()> {
        match family(&ty) {
            Some(family) => self.scopes.set_default_precision(family, precision),
            None => return Err(Diagnostic::error(span, format!("`{ty}` has no precision"))),
        }
        Ok(())
    }

    pub(super) fn declared_precision(&self, declarator: &Declarator) -> Precision {
        let Some(family) = family(declarator.ty.element()).filter(|_| self.language.version.es)
        else {
            return Precision::High;
        };
        let stated = declarator.qualifiers.precision;
        stated.or_else(|| self.scopes.default_precision(&family)).unwrap_or(match family {
            Ty::Sampler(sampler)
                if matches!(sampler.dim, Dim::D2 | Dim::Cube | Dim::External)
                    && sampler.scalar == Scalar::F32
                    && !(sampler.arrayed || sampler.multisampled || sampler.shadow) =>
            {
                Precision::Low
            }
            _ => Precision::High,
        })
    }

    /// The precision of a new expression. Its operands that have none take it over.
    pub(super) fn infer_precision(&mut self, kind: &ExprKind, ty: &Ty) -> Option<Precision> {
        let variables = &self.program.variables;
        match kind {
            ExprKind::Variable(variable) => Some(variables[*variable].precision),
            ExprKind::Call(function, _) => {
                Some(variables[self.program.functions[*function].result].precision)
            }
            ExprKind::Part([whole, index]) if let Ty::Struct(record) = self.ty(*whole) => {
                Some(record.data.members[self[*index].constant()?.int(0) as usize].precision)
            }
            // One member's precision says nothing of another's.
            ExprKind::Aggregate(_) if matches!(ty, Ty::Struct(_)) => Some(Precision::High),
            ExprKind::Op(op, _)
                if self.language.version.es
                    && let Some(stated) = stated_precision(*op) =>
            {
                Some(stated)
            }
            ExprKind::Intrinsic(Intrinsic::Sample(TextureOp::Size), _) => Some(Precision::High),
            ExprKind::Intrinsic(
                Intrinsic::Load | Intrinsic::Sample(_) | Intrinsic::Split(Split::Modf),
                operands,
            ) => self[operands[0]].precision,
            ExprKind::Input(_) | ExprKind::Axes(_) | ExprKind::Intrinsic(..) => {
                Some(Precision::High)
            }
            _ => {
                // Drivers differ on whether a `highp` count makes `1 << count` so. More is always allowed.
                let of_any = || self.highest(kind.operands()).filter(|&any| any == Precision::High);
                let precision = self.highest(deciding(kind)).or_else(of_any)?;
                self.hand_down(deciding(kind), precision);
                Some(precision)
            }
        }
    }

    fn highest(&self, operands: &[Expr]) -> Option<Precision> {
        let numbers = operands.iter().filter(|&&operand| !is_logical(self.ty(operand)));
        numbers.filter_map(|&operand| self[operand].precision).max()
    }

    fn hand_down(&mut self, operands: &[Expr], precision: Precision) {
        let mut pending = smallvec::SmallVec::<[Expr; 8]>::from_slice(operands);
        while let Some(expr) = pending.pop() {
            let data = &mut self.program.exprs[expr];
            if data.precision.is_none() && !is_logical(&data.ty) {
                data.precision = Some(precision);
                pending.extend_from_slice(deciding(&data.kind));
            }
        }
    }
}

/// The operands that give an expression its precision: not indices, counts or discarded values.
fn deciding(kind: &ExprKind) -> &[Expr] {
    let operands = kind.operands();
    match kind {
        ExprKind::Op(op, _) | ExprKind::Update { op, .. } => {
            &operands[..deciding_operands(*op, operands.len())]
        }
        ExprKind::Part(_) | ExprKind::Assign(_) => &operands[..1],
        ExprKind::Sequence(_) => &operands[operands.len() - 1..],
        _ => operands,
    }
}

fn is_logical(ty: &Ty) -> bool {
    matches!(ty.element(), Ty::Value(Type { scalar: Scalar::Bool, .. }))
}

/// The type whose default precision applies to `ty`.
fn family(ty: &Ty) -> Option<Ty> {
    match ty {
        Ty::Value(ty) if crate::dialect::is_sized(ty.scalar) => None,
        Ty::Value(ty) if ty.scalar.is_int() => Some(Type::I32.into()),
        Ty::Value(ty) if ty.scalar.is_float() => Some(Type::from(ty.scalar).into()),
        Ty::Image(_) | Ty::Sampler(_) | Ty::Texture(_) | Ty::State { .. } | Ty::Counter => {
            Some(ty.clone())
        }
        _ => None,
    }
}
