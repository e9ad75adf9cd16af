//! Implicit conversions and constructors.

use kerneline_ir::{Diagnostic, Op, Scalar, Span, Type};
use smallvec::smallvec;

use super::Checker;
use crate::front::glsl::tree::{Expr, ExprKind, Exprs, Pick};
use crate::front::glsl::ty::Ty;
use crate::front::glsl::{Result, limits};

impl Checker<'_> {
    /// How bad an implicit conversion is, if there is one. Zero is none at all.
    pub(super) fn scalar_distance(&self, from: Scalar, to: Scalar) -> Option<u8> {
        match (from, to) {
            _ if from == to => Some(0),
            _ if !self.language.converts_implicitly() => None,
            (Scalar::F32, Scalar::F64) => Some(1),
            (Scalar::I32, Scalar::U32) | (Scalar::I32 | Scalar::U32, Scalar::F32) => Some(2),
            (Scalar::I32 | Scalar::U32, Scalar::F64) => Some(3),
            // The extensions' promotions, and then their conversions, none of which loses bits.
            (Scalar::F16, Scalar::F64) => Some(1),
            (_, Scalar::I32) if from.is_int() && from.is_small() => Some(1),
            (Scalar::F16, Scalar::F32) => Some(2),
            (Scalar::Sint(_), Scalar::Uint(_) | Scalar::Float(_))
            | (Scalar::Uint(_), Scalar::Float(_))
                if from.bits() <= to.bits() =>
            {
                Some(2)
            }
            _ if from.is_int() && to.is_int() && from.bits() < to.bits() => Some(2),
            _ => None,
        }
    }

    pub(super) fn distance(&self, from: &Ty, to: &Ty) -> Option<u8> {
        match (from, to) {
            (Ty::Value(from), &Ty::Value(to)) if from.with_scalar(to.scalar) == to => {
                self.scalar_distance(from.scalar, to.scalar)
            }
            _ => (from == to).then_some(0),
        }
    }

    /// Converts implicitly.
    pub(super) fn coerce(&mut self, expr: Expr, to: &Ty) -> Result<Expr> {
        let from = self.ty(expr);
        match (self.distance(from, to), from, to) {
            (Some(_), _, Ty::Value(to)) => Ok(self.cast(expr, to.scalar)),
            (Some(_), ..) => Ok(expr),
            (None, ..) => {
                let error =
                    Diagnostic::error(self[expr].span, format!("expected `{to}`, found `{from}`"));
                Err(match (from, to) {
                    (Ty::Value(own), Ty::Value(wanted)) if own.lanes() >= wanted.lanes() => {
                        error.help(format!("`{to}(...)` converts it"))
                    }
                    _ => error,
                })
            }
        }
    }

    /// Converts each lane of a value.
    pub(super) fn cast(&mut self, expr: Expr, to: Scalar) -> Expr {
        match *self.ty(expr) {
            Ty::Value(ty) if ty.scalar != to => {
                let kind = ExprKind::Op(Op::Convert(to), smallvec![expr]);
                self.add(kind, ty.with_scalar(to), self[expr].span)
            }
            _ => expr,
        }
    }

    /// Converts a value to the scalar of `to`, and repeats it in every lane if it has only one.
    pub(super) fn broadcast(&mut self, expr: Expr, to: Type) -> Expr {
        let expr = self.cast(expr, to.scalar);
        match *self.ty(expr) {
            Ty::Value(ty) if ty.is_scalar() && ty != to => {
                self.add(ExprKind::Op(Op::Splat(to), smallvec![expr]), to, self[expr].span)
            }
            _ => expr,
        }
    }

    /// Converts an initializer to a type whose lengths may be missing.
    pub fn initial_value(&mut self, value: Expr, ty: &Ty) -> Result<Expr> {
        if !self.ty(value).is_data() {
            return self.fault(value, format!("`{}` can't be copied", self.ty(value)));
        }
        self.coerce(value, &ty.completed_by(self.ty(value)))
    }

    /// `ty(arguments)`.
    pub fn construct(&mut self, ty: Ty, arguments: Exprs, span: Span) -> Result<Expr> {
        match ty {
            _ if arguments.is_empty() => {
                Err(Diagnostic::error(span, format!("the constructor of `{ty}` needs arguments")))
            }
            Ty::Value(ty @ Type { scalar: Scalar::Matrix(_), .. }) => {
                self.construct_matrix(ty, arguments, span)
            }
            Ty::Value(ty)
                if ty.scalar.is_opaque()
                    || arguments.iter().any(|&it| {
                        self.ty(it).as_value().is_some_and(|own| own.scalar.is_opaque())
                    }) =>
            {
                self.convert_pointer(ty, arguments, span)
            }
            Ty::Value(ty) => self.construct_value(ty, arguments, span),
            Ty::Sampler(_) if self.is_vulkan() => self.combine(ty, arguments, span),
            Ty::Array(..) | Ty::Struct(_) if !ty.is_opaque() => {
                self.construct_from_parts(ty, arguments, span)
            }
            _ => Err(Diagnostic::error(span, format!("`{ty}` has no constructor"))),
        }
    }

    /// Anything from its elements, members, columns or lanes, of which there is at least one.
    pub fn construct_from_parts(&mut self, ty: Ty, mut parts: Exprs, span: Span) -> Result<Expr> {
        if ty.metrics().specialized {
            return Err(Diagnostic::error(
                span,
                format!("`{ty}` has no constructor, since its length is not known"),
            ));
        }
        let ty = ty.completed_by(&self.ty(parts[0]).clone().array(Some(parts.len() as u32)));
        if let Some(length) = ty.length().filter(|&length| length as usize != parts.len()) {
            let message = format!("`{ty}` is made of {length} values, not {}", parts.len());
            return Err(Diagnostic::error(span, message));
        }
        for (index, part) in parts.iter_mut().enumerate() {
            *part = self.initial_value(*part, &ty.part(index).unwrap_or(Ty::Void))?;
        }
        limits::TYPE_DEPTH.check(ty.metrics().depth, span)?;
        limits::CONSTANT_VALUES.check(ty.metrics().values, span)?;
        let kind = match ty {
            Ty::Value(ty) => ExprKind::Op(Op::Construct(ty), parts),
            _ => ExprKind::Aggregate(parts),
        };
        Ok(self.add(kind, ty, span))
    }

    fn construct_value(&mut self, ty: Type, mut arguments: Exprs, span: Span) -> Result<Expr> {
        let name = Ty::Value(ty);
        let types = arguments.iter().map(|&argument| match self.ty(argument) {
            &Ty::Value(own) => Ok(own),
            other => self.fault(argument, format!("`{name}` can't be made from `{other}`")),
        });
        let types = types.collect::<Result<Vec<_>>>()?;
        let picks = match types[..] {
            [only]
                if only.with_scalar(ty.scalar) == ty || (only.is_scalar() && !ty.is_matrix()) =>
            {
                return Ok(self.broadcast(arguments[0], ty));
            }
            [only] if only.is_vector() && !ty.is_matrix() && only.rows > ty.rows => {
                let first_lanes = self.swizzle(arguments[0], (0..ty.rows).collect(), span);
                return Ok(self.cast(first_lanes, ty.scalar));
            }
            [only] if ty.is_matrix() && !only.is_vector() => matrix_picks(ty, only),
            _ => {
                let mut picks = Vec::new();
                for (operand, own) in types.iter().enumerate() {
                    if picks.len() >= ty.lanes() {
                        return self
                            .fault(arguments[operand], format!("too many arguments for `{name}`"));
                    }
                    let operand = operand as u8;
                    picks.extend((0..own.lanes() as u8).map(|lane| Pick::Lane { operand, lane }));
                }
                if picks.len() < ty.lanes() {
                    let message =
                        format!("`{name}` needs {} components, not {}", ty.lanes(), picks.len());
                    return Err(Diagnostic::error(span, message));
                }
                picks.truncate(ty.lanes());
                picks
            }
        };
        for (argument, own) in arguments.iter_mut().zip(types) {
            if !own.is_matrix() && own.rows <= ty.rows {
                *argument = self.cast(*argument, ty.scalar);
            }
        }
        Ok(self.add(ExprKind::Gather(arguments, picks.into()), ty, span))
    }
}

/// A matrix from one scalar, which fills the diagonal, or from a matrix of another size.
fn matrix_picks(ty: Type, from: Type) -> Vec<Pick> {
    let pick = |column: u8, row: u8| match from.is_scalar() {
        true if column == row => Pick::Lane { operand: 0, lane: 0 },
        false if column < from.columns && row < from.rows => {
            Pick::Lane { operand: 0, lane: column * from.rows + row }
        }
        _ => Pick::Number((column == row).into()),
    };
    (0..ty.columns).flat_map(|column| (0..ty.rows).map(move |row| pick(column, row))).collect()
}
