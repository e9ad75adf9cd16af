//! Works out a kernel's signature, which holds for all its specializations.

use rustc_hash::FxHashMap;

use super::Lowerer;
use super::operand::Operand;
use super::place::describe;
use super::texture::is_texture;
use crate::text::ast::{
    Attribute, BaseType, Expr, ExprKind, Items, KernelItem, Name, Parameter, TypeExpr,
};
use crate::text::{
    ArrayOrder, ArrayParam, Axis, Element, Layout, Param, ParamKind, Result, Signature, TypeParam,
    fail,
};
use crate::{Constant, DataType, Diagnostic, Kernel, Scalar, Span, Type};

pub(super) fn attribute<'p>(param: &'p Parameter, word: &str) -> Option<&'p Attribute> {
    param.attributes.iter().find(|attribute| *attribute.name.text == *word)
}

/// The names in a formula.
pub(super) fn names_in(formula: &Expr) -> Vec<&Name> {
    let (mut pending, mut names) = (vec![formula], Vec::new());
    while let Some(expr) = pending.pop() {
        match &expr.kind {
            ExprKind::Name(name) => names.push(name),
            ExprKind::Unary(_, operand) => pending.push(operand),
            ExprKind::Chain(first, rest) => {
                pending.extend(rest.iter().rev().map(|(_, operand)| operand).chain([&**first]));
            }
            ExprKind::Call(call) => pending.extend(call.args.iter().rev()),
            _ => {}
        }
    }
    names
}

/// The names that a signature has introduced.
#[derive(Default)]
struct Names<'k> {
    seen: FxHashMap<&'k str, (Span, Role)>,
    /// The extents that only formulas have named so far.
    unsolved: Vec<&'k Name>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Extent,
    /// A scalar parameter of type `i32`, which a later array may take as an extent.
    Integer,
    Const,
    Other,
}

impl<'k> Names<'k> {
    fn add(&mut self, name: &'k Name, role: Role) -> Result {
        let Some((first, earlier)) = self.seen.insert(&name.text, (name.span, role)) else {
            return Ok(());
        };
        let error = Diagnostic::error(name.span, format!("`{name}` is declared twice"));
        Err(error.note(
            first,
            match earlier {
                Role::Extent => "naming an extent already makes it a parameter",
                _ => "the first is here",
            },
        ))
    }
}

pub(in crate::text) fn signature(items: &Items, kernel: &KernelItem) -> Result<Signature> {
    let mut scratch = Kernel::new("");
    let mut lowerer = Lowerer::new(&mut scratch, items)?;
    let mut names = Names::default();
    let mut types = Vec::new();
    for generic in &kernel.generics {
        names.add(&generic.name, Role::Other)?;
        let default = generic.ty.as_ref().map(|ty| lowerer.value_type(ty)).transpose()?;
        types.push(TypeParam { name: generic.name.to_string(), default });
    }
    for param in kernel.params.iter().filter(|param| param.is_const) {
        names.add(&param.name, Role::Const)?;
    }
    let params = kernel.params.iter().map(|param| {
        let kind = lowerer.param_kind(param, &types, &mut names)?;
        Ok(Param { name: param.name.to_string(), span: param.name.span, kind })
    });
    let params = params.collect::<Result<_>>()?;
    if let Some(name) = names.unsolved.first() {
        let error = Diagnostic::error(name.span, format!("no argument gives `{name}` its value"));
        return Err(error.help(format!("declare `{name}: i32` before this array")));
    }
    Ok(Signature { name: kernel.name.to_string(), types, params })
}

impl Lowerer<'_> {
    fn param_kind<'k>(
        &mut self,
        param: &'k Parameter,
        types: &[TypeParam],
        names: &mut Names<'k>,
    ) -> Result<ParamKind> {
        if is_texture(&param.ty, param.mutable)? {
            let (ty, axes) = (self.base_type(&param.ty)?, self.axes(param, names)?);
            return Ok(ParamKind::Texture { ty, axes, mutable: param.mutable });
        }
        let element = self.element(&param.ty, types)?;
        if param.ty.axes.is_none() {
            if param.mutable {
                let error = Diagnostic::error(param.name.span, "only an array can be `mut`");
                return Err(error.help("one result is an array without axes, such as `mut f32[]`"));
            } else if param.is_const {
                let default =
                    param.default.as_ref().map(|value| self.element_constant(value, element));
                return Ok(ParamKind::Const { ty: element, default: default.transpose()? });
            }
            let is_integer = element == Element::Fixed(Type::I32);
            names.add(&param.name, if is_integer { Role::Integer } else { Role::Other })?;
            return Ok(ParamKind::Scalar(element));
        }
        let axes = self.axes(param, names)?;
        let has = |word| attribute(param, word).is_some();
        let order = match (has("fortran"), has("strides")) {
            (true, true) => return fail(param.name.span, "an array has only one order"),
            (true, false) => ArrayOrder::Fortran,
            (false, true) => ArrayOrder::Strided,
            (false, false) => ArrayOrder::C,
        };
        let layout = Layout { order, offset: has("offset"), overlaps: has("overlaps") };
        Ok(ParamKind::Array(ArrayParam { element, axes, mutable: param.mutable, layout }))
    }

    fn axes<'k>(&mut self, param: &'k Parameter, names: &mut Names<'k>) -> Result<Vec<Axis>> {
        if param.is_const || param.default.is_some() {
            return fail(param.name.span, "an array can't be `const`, or have a default");
        }
        let axes = param.ty.axes.iter().flatten().map(|axis| match axis {
            Some(axis) => self.axis(axis, names),
            None => fail(param.ty.span, "each axis of a kernel's array needs a name or a number"),
        });
        let axes = axes.collect::<Result<_>>()?;
        names.add(&param.name, Role::Other).map(|()| axes)
    }

    fn element(&mut self, ty: &TypeExpr, types: &[TypeParam]) -> Result<Element> {
        let generic = match &ty.base {
            BaseType::Named(name) => Some((name, 1)),
            BaseType::Shaped { columns: 1, rows, scalar } => Some((scalar, *rows)),
            _ => None,
        };
        if let Some((name, lanes)) = generic
            && let Some(param) = types.iter().position(|param| *param.name == *name.text)
        {
            return Ok(Element::Generic { param, lanes });
        }
        match self.base_type(ty)? {
            DataType::Value(ty) => Ok(Element::Fixed(ty)),
            DataType::Struct(_) if ty.axes.is_some() => Ok(Element::Struct),
            other => fail(ty.span, format!("a parameter holds values, not {}", describe(&other))),
        }
    }

    fn axis<'k>(&mut self, axis: &'k Expr, names: &mut Names<'k>) -> Result<Axis> {
        if let ExprKind::Name(name) = &axis.kind {
            match names.seen.get(&*name.text) {
                Some((_, Role::Const)) => return Ok(Axis::Const(name.to_string())),
                Some((_, Role::Extent | Role::Integer)) => {
                    names.unsolved.retain(|other| other.text != name.text);
                    return Ok(Axis::Extent(name.to_string()));
                }
                Some((first, Role::Other)) => {
                    let error =
                        Diagnostic::error(name.span, format!("`{name}` can't be an extent"));
                    return Err(error.note(*first, "it is declared here, and is not an `i32`"));
                }
                None if self.scope.value(name).is_none() => {
                    return names.add(name, Role::Extent).map(|()| Axis::Extent(name.to_string()));
                }
                None => {}
            }
        }
        let mut is_constant = true;
        for name in names_in(axis) {
            if !names.seen.contains_key(&*name.text) && self.scope.value(name).is_none() {
                names.add(name, Role::Extent)?;
                names.unsolved.push(name);
            }
            is_constant &= !names.seen.contains_key(&*name.text);
        }
        if is_constant { self.count(axis, 0).map(Axis::Fixed) } else { Ok(Axis::Formula) }
    }

    /// A `const` parameter's value. While its type is open, a number is kept as an `f64`.
    pub(super) fn element_constant(&mut self, value: &Expr, ty: Element) -> Result<Constant> {
        match (ty, self.aside(|this| this.operand(value))?) {
            (Element::Fixed(ty), _) => self.constant(value, Some(ty)),
            (_, Operand::Number(number)) => number.typed(Scalar::F64, value.span),
            (_, Operand::Value(_)) => self.constant(value, None),
        }
    }
}
