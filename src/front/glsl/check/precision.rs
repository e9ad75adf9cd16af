//! Precision, by section 4.7 of the GLSL ES specification. On the desktop everything is `highp`.

use kerneline_ir::{Diagnostic, Dim, Op, Precision, Scalar, Span, Type};

use super::{Checker, Declarator};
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
    pub(super) fn infer_precision(&mut self, kind: &ExprKind) -> Option<Precision> {
        let operands = kind.operands();
        let deciding = match kind {
            ExprKind::Variable(variable) => {
                return Some(self.program.variables[*variable].precision);
            }
            ExprKind::Call(function, _) => {
                let result = self.program.functions[*function].result;
                return Some(self.program.variables[result].precision);
            }
            ExprKind::Part([whole, index]) => match (self.ty(*whole), self[*index].constant()) {
                (Ty::Struct(record), Some(index)) => {
                    return Some(record.data.members[index.int(0) as usize].precision);
                }
                _ => return self[*whole].precision,
            },
            ExprKind::Op(op, _) => match (stated(*op), op) {
                (Some(precision), _) if self.language.version.es => return Some(precision),
                (_, Op::Shl | Op::Shr | Op::Extract | Op::ExtractBits) => &operands[..1],
                (_, Op::InsertBits) => &operands[..2],
                _ => operands,
            },
            ExprKind::Update { op: Op::Shl | Op::Shr, .. } | ExprKind::Assign(_) => {
                return self[operands[0]].precision;
            }
            ExprKind::Sequence(all) => return self[all[all.len() - 1]].precision,
            ExprKind::Intrinsic(Intrinsic::Sample(name), _) if &**name == "textureSize" => {
                return Some(Precision::High);
            }
            ExprKind::Intrinsic(
                Intrinsic::Load | Intrinsic::Sample(_) | Intrinsic::Split(Split::Modf),
                _,
            ) => return self[operands[0]].precision,
            ExprKind::Input(_) | ExprKind::Axes(_) | ExprKind::Intrinsic(..) => {
                return Some(Precision::High);
            }
            _ => operands,
        };
        let precision = self.highest(deciding).or_else(|| self.highest(operands))?;
        self.hand_down(deciding, precision);
        Some(precision)
    }

    fn highest(&self, operands: &[Expr]) -> Option<Precision> {
        let numbers = operands.iter().filter(|&&operand| !is_logical(self.ty(operand)));
        numbers.filter_map(|&operand| self[operand].precision).max()
    }

    fn hand_down(&mut self, operands: &[Expr], precision: Precision) {
        let mut pending = smallvec::SmallVec::<[Expr; 8]>::from(operands);
        while let Some(expr) = pending.pop() {
            let data = &mut self.program.exprs[expr];
            if data.precision.is_none() && !is_logical(&data.ty) {
                data.precision = Some(precision);
                pending.extend_from_slice(data.kind.operands());
            }
        }
    }
}

fn is_logical(ty: &Ty) -> bool {
    matches!(ty.element(), Ty::Value(Type { scalar: Scalar::Bool, .. }))
}

/// The type whose default precision applies to `ty`.
fn family(ty: &Ty) -> Option<Ty> {
    match ty {
        Ty::Value(ty) if ty.scalar.is_int() => Some(Type::I32.into()),
        Ty::Value(ty) if ty.scalar.is_float() => Some(Type::from(ty.scalar).into()),
        Ty::Image(_) | Ty::Sampler(_) | Ty::Counter => Some(ty.clone()),
        _ => None,
    }
}

/// The precision of a function's result, where its declaration states one.
fn stated(op: Op) -> Option<Precision> {
    match op {
        Op::BitCount | Op::FindLsb | Op::FindMsb => Some(Precision::Low),
        Op::UnpackUnorm4x8 | Op::UnpackSnorm4x8 | Op::UnpackHalf2x16 => Some(Precision::Medium),
        Op::Bitcast(_) | Op::BitReverse | Op::Ldexp => Some(Precision::High),
        Op::PackUnorm2x16 | Op::PackSnorm2x16 | Op::PackUnorm4x8 | Op::PackSnorm4x8 => {
            Some(Precision::High)
        }
        Op::PackHalf2x16 | Op::UnpackUnorm2x16 | Op::UnpackSnorm2x16 => Some(Precision::High),
        _ => None,
    }
}
