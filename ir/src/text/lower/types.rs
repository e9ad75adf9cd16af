//! Types, structs, and the attributes that declarations carry.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Lowerer;
use super::place::describe;
use super::scope::{Meaning, not_found};
use crate::text::ast::{Attribute, BaseType, Expr, ExprKind, Name, StructItem, TypeExpr, Variable};
use crate::text::words::{self, meaning};
use crate::text::{Result, fail};
use crate::{DataType, Diagnostic, Member, Precision, Qualifiers, Scalar, Span, Struct, Type};

/// The most members and array levels in a struct, counting those of the structs inside it.
const MAX_STRUCT_PARTS: usize = 1 << 16;
const MAX_STRUCT_DEPTH: usize = 256;

pub(super) fn shaped((columns, rows): (u8, u8), scalar: Scalar, span: Span) -> Result<Type> {
    let ty = Type::matrix(scalar, columns, rows);
    if ty.is_well_formed() { Ok(ty) } else { fail(span, "a matrix holds `f32` or `f64`") }
}

pub(super) fn misplaced<T>(attribute: &Attribute) -> Result<T> {
    fail(attribute.name.span, format!("`{}` means nothing here", attribute.name))
}

/// The string of `name("...")`, which stands for a name that is not a word of the language.
pub(super) fn quoted_name(attribute: &Attribute) -> Result<String> {
    match &attribute.args[..] {
        _ if &*attribute.name.text != "name" => misplaced(attribute),
        [Expr { kind: ExprKind::Text(name), .. }] => Ok(name.clone()),
        _ => fail(attribute.name.span, "`name` takes one string"),
    }
}

/// Applies an attribute that states a precision or a qualifier, and says whether it is one.
pub(super) fn qualify(
    attribute: &Attribute,
    precision: &mut Precision,
    qualifiers: &mut Qualifiers,
) -> bool {
    if let Some(stated) = meaning(words::PRECISIONS, &attribute.name.text) {
        *precision = stated;
    } else if let Some(flag) = meaning(words::QUALIFIERS, &attribute.name.text) {
        *flag(qualifiers) = true;
    } else {
        return false;
    }
    attribute.args.is_empty()
}

/// The precision that a value's declaration states.
pub(super) fn stated_precision(variable: &Variable) -> Result<Option<Precision>> {
    variable.attributes.iter().try_fold(None, |_, attribute| {
        let precision = meaning(words::PRECISIONS, &attribute.name.text);
        if precision.is_some() { Ok(precision) } else { misplaced(attribute) }
    })
}

pub(super) fn stated_type(variable: &Variable) -> Result<&TypeExpr> {
    let name = &variable.name;
    let untyped = || Diagnostic::error(name.span, format!("`{name}` needs a type: `{name}: f32`"));
    variable.ty.as_ref().ok_or_else(untyped)
}

fn is_too_large(ty: &DataType) -> bool {
    let (mut pending, mut parts) = (vec![(ty, 0)], 0);
    while let Some((ty, depth)) = pending.pop() {
        parts += 1;
        match ty {
            _ if parts > MAX_STRUCT_PARTS || depth > MAX_STRUCT_DEPTH => return true,
            DataType::Array(element, _) => pending.push((element, depth + 1)),
            DataType::Struct(fields) => {
                pending.extend(fields.members.iter().map(|m| (&m.ty, depth + 1)))
            }
            _ => {}
        }
    }
    false
}

impl Lowerer<'_> {
    pub(super) fn named_type(&self, name: &Name) -> Option<DataType> {
        let scalar = meaning(words::SCALARS, &name.text).map(|scalar| Type::from(scalar).into());
        scalar.or_else(|| self.scope.ty(name).cloned())
    }

    /// The type without its array levels.
    pub(super) fn base_type(&self, ty: &TypeExpr) -> Result<DataType> {
        let named = |name: &Name| {
            let known = words::SCALARS.iter().map(|entry| entry.0);
            self.named_type(name).ok_or_else(|| not_found("type", &name.text, name.span, known))
        };
        match &ty.base {
            BaseType::Named(name) => named(name),
            BaseType::Shaped { columns, rows, scalar } => match named(scalar)? {
                DataType::Value(lane) if lane.is_scalar() => {
                    shaped((*columns, *rows), lane.scalar, ty.span).map(DataType::from)
                }
                other => {
                    fail(scalar.span, format!("expected a scalar type, found {}", describe(&other)))
                }
            },
            BaseType::Image(texture) => Ok(DataType::Image(texture.clone())),
            BaseType::Sampler(texture) => Ok(DataType::Sampler(texture.clone())),
        }
    }

    pub(super) fn data_type(&mut self, ty: &TypeExpr) -> Result<DataType> {
        if ty.axes.as_ref().is_some_and(Vec::is_empty) {
            return fail(ty.span, "only a parameter can be an array without axes");
        }
        ty.axes.iter().flatten().try_rfold(self.base_type(ty)?, |inner, length| {
            Ok(inner.array(length.as_ref().map(|length| self.count(length, 0)).transpose()?))
        })
    }

    pub(super) fn value_type(&mut self, ty: &TypeExpr) -> Result<Type> {
        match self.data_type(ty)? {
            DataType::Value(ty) => Ok(ty),
            other => {
                fail(ty.span, format!("expected the type of a value, found {}", describe(&other)))
            }
        }
    }

    /// The one number of an attribute such as `binding(2)`.
    pub(super) fn attribute_number(&mut self, attribute: &Attribute) -> Result<u32> {
        match &attribute.args[..] {
            [number] => self.count(number, 0),
            _ => fail(attribute.name.span, format!("`{}` takes one number", attribute.name)),
        }
    }

    pub(super) fn declare_struct(&mut self, item: &StructItem) -> Result {
        if meaning(words::SCALARS, &item.name.text).is_some() {
            return fail(item.name.span, format!("`{}` is a built-in type", item.name));
        }
        let name = item.attributes.iter().try_fold(item.name.to_string(), |_, a| quoted_name(a))?;
        let (mut members, mut seen) = (Vec::new(), FxHashSet::default());
        for Variable { name, .. } in &item.members {
            if !seen.insert(&name.text) {
                return fail(name.span, format!("the member `{name}` is declared twice"));
            }
        }
        for member in &item.members {
            members.push(self.member(member)?);
        }
        let fields = Arc::new(Struct { name, members });
        let words = item.members.iter().map(|member| Arc::clone(&member.name.text));
        self.member_words.insert(Arc::as_ptr(&fields), words.collect());
        let ty = DataType::Struct(fields);
        if is_too_large(&ty) {
            let limits = format!("{MAX_STRUCT_PARTS} parts or {MAX_STRUCT_DEPTH} levels");
            return fail(item.name.span, format!("`{}` has more than {limits}", item.name));
        }
        self.scope.bind(&item.name, Meaning::Type(ty));
        Ok(())
    }

    fn member(&mut self, variable: &Variable) -> Result<Member> {
        let ty = self.data_type(stated_type(variable)?)?;
        let mut member = Member::new(variable.name.shown(), ty);
        for attribute in &variable.attributes {
            match &*attribute.name.text {
                "row_major" => member.row_major = true,
                "offset" => member.offset = Some(self.attribute_number(attribute)?),
                "align" => member.align = Some(self.attribute_number(attribute)?),
                _ if qualify(attribute, &mut member.precision, &mut member.qualifiers) => {}
                _ => member.name = quoted_name(attribute)?,
            }
        }
        Ok(member)
    }
}
