//! Cooperative matrices, whose elements are spread over the invocations of a scope as the device likes.

use std::fmt;

use crate::{ConstExpr, Kernel, Op, Scalar, Scope, Type};

/// What a [`Scalar::Matrix`] stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatrixType {
    /// The type of an element.
    pub element: Scalar,
    /// Who holds it together.
    pub scope: Scope,
    /// The number of rows.
    pub rows: ConstExpr,
    /// The number of columns.
    pub columns: ConstExpr,
    /// Its place in `a * b + c`, as SPIR-V numbers it: 0, 1 or 2.
    pub role: u8,
}

/// An operation on cooperative matrices. Its result's type tells the type that it makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MatrixOp {
    /// A scalar in every element.
    Splat,
    /// A matrix, with elements of another type.
    Convert,
    /// `add`, `sub`, `mul`, `div` or `neg`, element by element.
    Each(Op),
    /// A matrix times a scalar.
    Scale,
    /// `a * b + c`.
    MulAdd {
        /// Whether a sum of integers stops at the ends of its type.
        saturating: bool,
    },
    /// One of the invocation's own elements, by its index.
    Extract,
    /// A matrix, such an index, and the element to put there.
    Insert,
    /// The `i32` number of the invocation's own elements.
    Length,
}

impl MatrixOp {
    /// Every operation.
    pub fn all() -> impl Iterator<Item = Self> {
        let each = [Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Neg].map(Self::Each);
        let products = [false, true].map(|saturating| Self::MulAdd { saturating });
        [Self::Splat, Self::Convert, Self::Scale, Self::Extract, Self::Insert, Self::Length]
            .into_iter()
            .chain(each)
            .chain(products)
    }

    /// Whether it can make such a result of such operands. The sizes are left to the device.
    pub fn takes(self, kernel: &Kernel, operands: &[Type], result: Type) -> bool {
        let element = |ty: Type| kernel.matrix(ty).map(|matrix| Type::from(matrix.element));
        let is_matrix = |ty: Type| element(ty).is_some();
        match (self, operands) {
            (Self::Splat, &[x]) => element(result) == Some(x),
            (Self::Convert, &[a]) => is_matrix(a) && is_matrix(result),
            (Self::Each(Op::Neg), &[a]) => is_matrix(a) && a == result,
            (Self::Each(Op::Add | Op::Sub | Op::Mul | Op::Div), &[a, b]) => {
                is_matrix(a) && [a, b] == [result; 2]
            }
            (Self::Scale, &[a, x]) => a == result && element(a) == Some(x),
            (Self::MulAdd { .. }, &[a, b, c]) => {
                [a, b, c].into_iter().all(is_matrix) && c == result
            }
            (Self::Extract, &[a, at]) => at.is_index() && element(a) == Some(result),
            (Self::Insert, &[a, at, x]) => a == result && at.is_index() && element(a) == Some(x),
            (Self::Length, &[a]) => is_matrix(a) && result == Type::I32,
            _ => false,
        }
    }
}

impl fmt::Display for MatrixOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self {
            Self::Splat => "splat",
            Self::Convert => "convert",
            Self::Each(op) => op.name(),
            Self::Scale => "scale",
            Self::MulAdd { saturating: false } => "mul_add",
            Self::MulAdd { saturating: true } => "mul_add_sat",
            Self::Extract => "extract",
            Self::Insert => "insert",
            Self::Length => "length",
        };
        write!(f, "matrix_{verb}")
    }
}

impl Kernel {
    /// The type of such matrices, unless the kernel has too many.
    pub fn matrix_type(&mut self, matrix: MatrixType) -> Option<Type> {
        let known = self.matrices.iter().position(|other| *other == matrix);
        let number = u8::try_from(known.unwrap_or(self.matrices.len())).ok()?;
        self.matrices.extend(known.is_none().then_some(matrix));
        Some(Scalar::Matrix(number).into())
    }

    /// What a type stands for, if it is that of a cooperative matrix.
    pub fn matrix(&self, ty: Type) -> Option<&MatrixType> {
        let Scalar::Matrix(number) = ty.scalar else { return None };
        self.matrices.get(usize::from(number))
    }
}
