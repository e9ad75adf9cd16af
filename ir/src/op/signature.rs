//! The type rules of operations.

use crate::{Scalar, Type};

/// The operand types that a rule admits.
pub(super) type Class = fn(Type) -> bool;

pub(super) const ANY: Class = |ty| !ty.scalar.is_opaque();
pub(super) const FLAT: Class = |ty| ANY(ty) && !ty.is_matrix();
pub(super) const ALGEBRA: Class = |ty| ty.scalar.is_int() || ty.scalar.is_float();
pub(super) const NUMBER: Class = |ty| ALGEBRA(ty) && FLAT(ty);
pub(super) const SIGNED: Class = |ty| FLOAT(ty) || ty.scalar.is_signed();
pub(super) const INT: Class = |ty| ty.scalar.is_int();
/// Vulkan has the functions on bits for no other width.
pub(super) const WORD: Class = |ty| INT(ty) && ty.scalar.is_word();
pub(super) const BITS: Class = |ty| INT(ty) || ty.scalar == Scalar::Bool;
pub(super) const FLOAT: Class = |ty| ty.scalar.is_float() && FLAT(ty);
pub(super) const SINGLE: Class = |ty| ty.scalar == Scalar::F32 && FLAT(ty);
pub(super) const NO_DOUBLE: Class = |ty| FLOAT(ty) && ty.scalar != Scalar::F64;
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
    /// One number, or a vector, gives that shape with another scalar of the same width.
    Bitcast(Scalar),
    /// One operand of as many bits in all gives the type.
    Reinterpret(Type),
    /// One operand of the type's scalar gives the type.
    Splat(Type),
    /// The type's parts give the type.
    Construct(Type),
    /// Any other rule.
    By(fn(&[Type]) -> Option<Type>),
}

impl Signature {
    pub(super) fn is_lanewise(self) -> bool {
        matches!(self, Self::Lanes(..) | Self::LanesTo(..) | Self::LanesBy(_) | Self::Bitcast(_))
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
                (alike(count) && class(first) && !scalar.is_opaque())
                    .then(|| first.with_scalar(scalar))
            }
            Self::Bitcast(to) => {
                let fits = NUMBER(first) && NUMBER(to.into()) && first.scalar.bits() == to.bits();
                (alike(1) && fits).then(|| first.with_scalar(to))
            }
            Self::Reinterpret(to) => {
                let has_bits = |ty: Type| NUMBER(ty) || matches!(ty.scalar, Scalar::Pointer(_));
                let bits = |ty: Type| has_bits(ty).then(|| ty.scalar.bits() * u32::from(ty.rows));
                (alike(1) && bits(first)? == bits(to)?).then_some(to)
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

/// The sum of the products of two integer vectors is signed if either is, and has at least 32 bits.
pub(super) fn int_dot(operands: &[Type]) -> Option<Type> {
    let &[a, b] = operands else { return None };
    let is_alike = (a.rows, a.scalar.bits()) == (b.rows, b.scalar.bits());
    let scalar = if a.scalar.is_signed() { a.scalar } else { b.scalar };
    (INT(a) && INT(b) && is_alike && a.is_vector())
        .then(|| if scalar.is_small() { scalar.word() } else { scalar }.into())
}

pub(super) fn packed_dot(operands: &[Type]) -> Option<Type> {
    let &[a, b] = operands else { return None };
    (a.is_index() && b.is_index()).then_some(if a == Type::I32 { a } else { b })
}

/// The rule of a dot product, with a third operand that it is added to.
pub(super) fn accumulating(operands: &[Type], dot: fn(&[Type]) -> Option<Type>) -> Option<Type> {
    let (&sum, factors) = operands.split_last()?;
    dot(factors).filter(|&ty| ty == sum)
}

pub(super) fn shift(operands: &[Type]) -> Option<Type> {
    let &[value, count] = operands else { return None };
    (INT(value) && INT(count) && value.rows == count.rows).then_some(value)
}

pub(super) fn select(operands: &[Type]) -> Option<Type> {
    let &[condition, a, b] = operands else { return None };
    (a == b
        && !matches!(a.scalar, Scalar::Matrix(_))
        && (condition == Type::BOOL || (FLAT(a) && condition == a.with_scalar(Scalar::Bool))))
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
    WORD(value).then_some(value)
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
