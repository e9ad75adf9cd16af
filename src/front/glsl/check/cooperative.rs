//! Cooperative matrices: their types, constructors, operators, elements and functions.

use kerneline_ir::{
    DeviceAccess, DeviceOp, Diagnostic, MatrixOp, MatrixType, Op, Scalar, Scope, Span, Type,
};
use smallvec::smallvec;

use super::Checker;
use crate::dialect::{COOPERATIVE_MATRIX, SATURATING};
use crate::front::glsl::Result;
use crate::front::glsl::operator::Binary;
use crate::front::glsl::tree::{Effect, Expr, ExprKind, Exprs, Intrinsic};
use crate::front::glsl::ty::Ty;

impl Checker<'_> {
    pub fn has_matrices(&self) -> bool {
        self.language.offers(COOPERATIVE_MATRIX)
    }

    /// The type for an element and four numbers: scope, rows, columns and use.
    pub fn matrix_type(&mut self, element: &Ty, numbers: &[Expr], span: Span) -> Result<Ty> {
        let element =
            element.as_value().filter(|ty| ty.is_scalar() && Scalar::NUMBERS.contains(&ty.scalar));
        let scope = Scope::numbered(self.count(numbers[0], 0, "a scope")?);
        let role = u8::try_from(self.count(numbers[3], 0, "a matrix's use")?)
            .ok()
            .filter(|&role| role < 3);
        let (Some(Type { scalar: element, .. }), Some(scope), Some(role)) = (element, scope, role)
        else {
            return Err(Diagnostic::error(span, "no cooperative matrix has this type"));
        };
        let (rows, columns) =
            (self.size(numbers[1], "a matrix's size")?, self.size(numbers[2], "a matrix's size")?);
        let ty = self.kernel.matrix_type(MatrixType { element, scope, rows, columns, role });
        ty.map(Ty::Value).ok_or_else(|| {
            Diagnostic::unsupported(span, "there are over 256 types of cooperative matrix")
        })
    }

    /// The type of an element, if the expression is a cooperative matrix.
    pub(super) fn element_of(&self, expr: Expr) -> Option<Scalar> {
        Some(self.kernel.matrix(self.ty(expr).as_value()?)?.element)
    }

    pub(super) fn matrix_op(
        &mut self,
        op: MatrixOp,
        operands: Exprs,
        result: Ty,
        span: Span,
    ) -> Result<Expr> {
        let types: Option<Vec<Type>> = operands.iter().map(|&it| self.ty(it).as_value()).collect();
        if !types
            .zip(result.as_value())
            .is_some_and(|(types, result)| op.takes(&self.kernel, &types, result))
        {
            return Err(Diagnostic::error(span, "these operands don't fit a cooperative matrix"));
        }
        Ok(self.add(
            ExprKind::Intrinsic(Intrinsic::Device(DeviceOp::Matrix(op)), operands),
            result,
            span,
        ))
    }

    pub(super) fn construct_matrix(
        &mut self,
        ty: Type,
        arguments: Exprs,
        span: Span,
    ) -> Result<Expr> {
        let element = self.kernel.matrix(ty).map_or(Scalar::F32, |matrix| matrix.element);
        match arguments[..] {
            [same] if *self.ty(same) == ty.into() => Ok(same),
            [scalar] if self.element_of(scalar).is_none() => {
                let scalar = self.cast(scalar, element);
                self.matrix_op(MatrixOp::Splat, smallvec![scalar], ty.into(), span)
            }
            _ => self.matrix_op(MatrixOp::Convert, arguments, ty.into(), span),
        }
    }

    /// An operator of which at least one operand is a cooperative matrix.
    pub(super) fn matrix_arithmetic(
        &mut self,
        operator: Binary,
        mut operands: [Expr; 2],
        span: Span,
    ) -> Result<Expr> {
        let elements = operands.map(|it| self.element_of(it));
        let op = match (operator, elements) {
            (Binary::Mul, [Some(element), None] | [None, Some(element)]) => {
                if elements[0].is_none() {
                    self.require_no_effect(operands[0])?;
                    operands.reverse();
                }
                operands[1] = self.coerce(operands[1], &Ty::Value(element.into()))?;
                MatrixOp::Scale
            }
            (Binary::Add, _) => MatrixOp::Each(Op::Add),
            (Binary::Sub, _) => MatrixOp::Each(Op::Sub),
            (Binary::Mul, _) => MatrixOp::Each(Op::Mul),
            (Binary::Div, _) => MatrixOp::Each(Op::Div),
            _ => return Err(Diagnostic::error(span, "a cooperative matrix has no such operator")),
        };
        self.matrix_op(op, operands[..].into(), self.ty(operands[0]).clone(), span)
    }

    /// The matrix and the index, if an expression is an element of a cooperative matrix.
    pub(super) fn as_element(&self, expr: Expr) -> Option<[Expr; 2]> {
        match &self[expr].kind {
            ExprKind::Intrinsic(
                Intrinsic::Device(DeviceOp::Matrix(MatrixOp::Extract)),
                operands,
            ) => Some([operands[0], operands[1]]),
            _ => None,
        }
    }

    /// `matrix[index] = value`, as an assignment of the whole matrix.
    pub(super) fn assign_element(
        &mut self,
        [matrix, index]: [Expr; 2],
        value: Expr,
        span: Span,
    ) -> Result<Expr> {
        self.require_no_effect(matrix)?;
        let new = self.matrix_op(
            MatrixOp::Insert,
            smallvec![matrix, index, value],
            self.ty(matrix).clone(),
            span,
        )?;
        self.assign(matrix, new, span)
    }

    /// Refuses what would be evaluated twice, or out of its order.
    pub(super) fn require_no_effect(&self, expr: Expr) -> Result<()> {
        match self[expr].effect {
            Effect::Writes => Err(Diagnostic::unsupported(
                self[expr].span,
                "a side effect in this operand is not modelled",
            )),
            _ => Ok(()),
        }
    }

    /// A call of one of the extension's functions, if it is one.
    pub(super) fn matrix_call(
        &mut self,
        name: &str,
        arguments: &[Expr],
        span: Span,
    ) -> Result<Option<Expr>> {
        Ok(Some(match (name, arguments) {
            ("coopMatMulAdd", &[a, b, c, ref rest @ ..]) if rest.len() < 2 => {
                let flags =
                    rest.first().map_or(Ok(0), |&it| self.count(it, 0, "the matrix operands"))?;
                if flags & !SATURATING.1 != 0 {
                    return Err(Diagnostic::unsupported(
                        span,
                        "these matrix operands are not modelled",
                    ));
                }
                self.matrix_op(
                    MatrixOp::MulAdd { saturating: flags != 0 },
                    smallvec![a, b, c],
                    self.ty(c).clone(),
                    span,
                )?
            }
            ("coopMatLoad" | "coopMatStore", &[matrix, array, first, stride, layout])
                if self.element_of(matrix).is_some() =>
            {
                let first = self.index(array, first, self[array].span)?;
                let stride = self.coerce(stride, &Type::U32.into())?;
                let layout = self.coerce(layout, &Type::I32.into())?;
                let access =
                    |access, operands| ExprKind::Intrinsic(Intrinsic::Access(access), operands);
                if name == "coopMatStore" {
                    self.target(first)?;
                    self.add(
                        access(DeviceAccess::MatrixStore, smallvec![first, matrix, stride, layout]),
                        Ty::Void,
                        span,
                    )
                } else {
                    let loaded = self.add(
                        access(DeviceAccess::MatrixLoad, smallvec![first, stride, layout]),
                        self.ty(matrix).clone(),
                        span,
                    );
                    self.assign(matrix, loaded, span)?
                }
            }
            _ => return Ok(None),
        }))
    }
}
