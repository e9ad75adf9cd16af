//! The type rules of operations.

use crate::{Scalar, Type};

/// The operand types that a rule admits.
pub(super) type Class = fn(Type) -> bool;

pub(super) const ANY: Class = |_| true;
pub(super) const FLAT: Class = |ty| !ty.is_matrix();
pub(super) const ALGEBRA: Class = |ty| ty.scalar != Scalar::Bool;
pub(super) const NUMBER: Class = |ty| ALGEBRA(ty) && FLAT(ty);
pub(super) const SIGNED: Class = |ty| NUMBER(ty) && ty.scalar != Scalar::U32;
pub(super) const INT: Class = |ty| ty.scalar.is_int();
pub(super) const BITS: Class = |ty| !ty.scalar.is_float();
pub(super) const FLOAT: Class = |ty| ty.scalar.is_float() && FLAT(ty);
pub(super) const SINGLE: Class = |ty| ty.scalar == Scalar::F32 && FLAT(ty);
pub(super) const BOOL_VECTOR: Class = |ty| ty.scalar == Scalar::Bool && ty.is_vector();
pub(super) const SQUARE: Class = |ty| ty.is_matrix() && ty.rows == ty.columns;

/// A type rule. Nothing is converted or broadcast implicitly.
#[derive(Clone, Copy)]
pub(super) enum Signature {
    /// So many operands of one type give that type, lane by lane.
    Lanes(usize, Class),
    /// So many operands of one type give that shape with another scalar, lane by lane.
    LanesTo(usize, Class, Scalar),
    /// Any other rule that works lane by lane.
    LanesBy(fn(&[Type]) -> Option<Type>),
    /// So many operands of one type give that type.
    Same(usize, Class),
    /// So many operands of one type give one of its scalars.
    Reduce(usize, Class),
    /// One operand of the first type gives the second.
    Fixed(Type, Type),
    /// One operand of the type's scalar gives the type.
    Splat(Type),
    /// The type's parts give the type.
    Construct(Type),
    /// Any other rule.
    By(fn(&[Type]) -> Option<Type>),
}

impl Signature {
    pub(super) fn is_lanewise(self) -> bool {
        matches!(self, Self::Lanes(..) | Self::LanesTo(..) | Self::LanesBy(_))
    }

    pub(super) fn apply(self, operands: &[Type]) -> Option<Type> {
        let first = *operands.first()?;
        let alike =
            |count: usize| operands.len() == count && operands.iter().all(|&ty| ty == first);
        match self {
            Self::Lanes(count, class) | Self::Same(count, class) => {
                (alike(count) && class(first)).then_some(first)
            }
            Self::LanesTo(count, class, scalar) => {
                (alike(count) && class(first)).then(|| first.with_scalar(scalar))
            }
            Self::Reduce(count, class) => {
                (alike(count) && class(first)).then(|| first.scalar.into())
            }
            Self::Fixed(from, to) => (operands == [from]).then_some(to),
            Self::Splat(ty) => (operands == [ty.scalar.into()] && !ty.is_scalar()).then_some(ty),
            Self::Construct(ty) => {
                ty.parts().filter(|&(part, count)| first == part && alike(count.into())).map(|_| ty)
            }
            Self::LanesBy(rule) | Self::By(rule) => rule(operands),
        }
    }
}

pub(super) fn bitcast(to: Scalar) -> Signature {
    const WORD: Class = |ty| FLAT(ty) && (ty.scalar.is_int() || ty.scalar == Scalar::F32);
    Signature::LanesTo(1, if WORD(to.into()) { WORD } else { |_| false }, to)
}

pub(super) fn shift(operands: &[Type]) -> Option<Type> {
    let &[value, count] = operands else { return None };
    (INT(value) && INT(count) && value.rows == count.rows).then_some(value)
}

pub(super) fn select(operands: &[Type]) -> Option<Type> {
    let &[condition, a, b] = operands else { return None };
    (a == b && (condition == Type::BOOL || (FLAT(a) && condition == a.with_scalar(Scalar::Bool))))
        .then_some(a)
}

pub(super) fn extract(operands: &[Type]) -> Option<Type> {
    let &[whole, index] = operands else { return None };
    whole.parts().filter(|_| index.is_index()).map(|(part, _)| part)
}

pub(super) fn insert(operands: &[Type]) -> Option<Type> {
    let &[whole, index, part] = operands else { return None };
    (extract(&[whole, index]) == Some(part)).then_some(whole)
}

pub(super) fn ldexp(operands: &[Type]) -> Option<Type> {
    let &[x, exponent] = operands else { return None };
    (FLOAT(x) && exponent == x.with_scalar(Scalar::I32)).then_some(x)
}

pub(super) fn extract_bits(operands: &[Type]) -> Option<Type> {
    let &[value, Type::I32, Type::I32] = operands else { return None };
    INT(value).then_some(value)
}

pub(super) fn insert_bits(operands: &[Type]) -> Option<Type> {
    let (&base, rest) = operands.split_first()?;
    extract_bits(rest).filter(|&field| field == base)
}

pub(super) fn refract(operands: &[Type]) -> Option<Type> {
    let &[incident, normal, ratio] = operands else { return None };
    (FLOAT(incident) && incident == normal && ratio == incident.scalar.into()).then_some(incident)
}

pub(super) fn product(operands: &[Type]) -> Option<Type> {
    let &[a, b] = operands else { return None };
    if a.scalar != b.scalar {
        None
    } else if a.is_matrix() {
        (a.columns == b.rows).then_some(Type::matrix(a.scalar, b.columns, a.rows))
    } else {
        (b.is_matrix() && a.rows == b.rows).then_some(Type::vector(a.scalar, b.columns))
    }
}

pub(super) fn outer_product(operands: &[Type]) -> Option<Type> {
    let &[column, row] = operands else { return None };
    (column.scalar == row.scalar && row.is_vector() && column.is_vector()).then_some(Type::matrix(
        column.scalar,
        row.rows,
        column.rows,
    ))
}

pub(super) fn transpose(operands: &[Type]) -> Option<Type> {
    let &[matrix] = operands else { return None };
    matrix.is_matrix().then_some(Type::matrix(matrix.scalar, matrix.rows, matrix.columns))
}
