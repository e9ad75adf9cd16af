//! Declares a kernel's parameters as one specialization has them.
//!
//! Memories come in parameter order. Before an array stand its new extents, strides and offset.

use rustc_hash::FxHashSet;

use super::Lowerer;
use super::scope::{Meaning, not_found};
use super::signature::{attribute, names_in};
use super::types::misplaced;
use crate::text::ast::{Expr, ExprKind, Name, Parameter};
use crate::text::definition::Source;
use crate::text::{
    ArrayOrder, ArrayParam, Axis, Element, Layout, ParamKind, Result, Specialization, fail,
};
use crate::{
    Constant, DataType, Diagnostic, Extent, Memory, MemoryData, Ndarray, Order, Space, Span, Type,
};

/// The choices of one specialization, checked against the signature.
pub(super) struct Choices<'s> {
    pub source: &'s Source,
    pub specialization: &'s Specialization,
    /// The type of each type parameter.
    types: Vec<Type>,
    /// The names that the uniforms for strides and offsets must avoid.
    taken: FxHashSet<&'s str>,
}

impl<'s> Choices<'s> {
    pub fn new(source: &'s Source, specialization: &'s Specialization) -> Result<Self> {
        let signature = &source.signature;
        let types = signature.types.iter().zip(&source.kernel.generics).map(|(param, generic)| {
            let ty = specialization.types.get(&param.name).copied().or(param.default);
            ty.filter(|ty| ty.is_well_formed()).ok_or_else(|| unset(&generic.name, "a type", "f32"))
        });
        let types = types.collect::<Result<_>>()?;
        let mut choices = Self { source, specialization, types, taken: FxHashSet::default() };
        choices.taken.extend(signature.params.iter().map(|param| &*param.name));
        let axes = signature.params.iter().flat_map(|param| match &param.kind {
            ParamKind::Array(ArrayParam { axes, .. }) | ParamKind::Texture { axes, .. } => {
                &axes[..]
            }
            _ => &[],
        });
        choices.taken.extend(axes.filter_map(|axis| match axis {
            Axis::Extent(name) => Some(&**name),
            _ => None,
        }));
        let consts = source.kernel.params.iter().filter(|param| param.is_const);
        check_names(
            "type parameter",
            specialization.types.keys(),
            signature.types.iter().map(|p| &*p.name),
        )?;
        check_names(
            "`const` parameter",
            specialization.consts.keys(),
            consts.map(|p| p.name.shown()),
        )?;
        check_names(
            "array",
            specialization.layouts.keys(),
            choices.arrays().map(|(name, _)| name),
        )?;
        Ok(choices)
    }

    fn params(&self) -> impl Iterator<Item = (&'s Parameter, &'s ParamKind)> + use<'s> {
        let kinds = self.source.signature.params.iter().map(|param| &param.kind);
        self.source.kernel.params.iter().zip(kinds)
    }

    fn arrays(&self) -> impl Iterator<Item = (&'s str, &'s ArrayParam)> + use<'s> {
        self.params().filter_map(|(param, kind)| match kind {
            ParamKind::Array(array) => Some((param.name.shown(), array)),
            _ => None,
        })
    }

    fn layout(&self, name: &str, array: &ArrayParam) -> Layout {
        self.specialization.layouts.get(name).copied().unwrap_or(array.layout)
    }

    fn element(&self, element: Element, span: Span) -> Result<Type> {
        match element {
            Element::Fixed(ty) => Ok(ty),
            Element::Struct => fail(span, "only an array can hold a struct"),
            Element::Generic { param, lanes: 1 } => Ok(self.types[param]),
            Element::Generic { param, lanes } => match self.types[param] {
                lane if lane.is_scalar() => Ok(Type::vector(lane.scalar, lanes)),
                lane => fail(span, format!("expected a scalar type, found `{lane}`")),
            },
        }
    }
}

fn unset(name: &Name, what: &str, example: &str) -> Diagnostic {
    Diagnostic::error(name.span, format!("`{name}` needs {what}"))
        .help(format!("give it a default, or set it: `{name}={example}`"))
}

fn check_names<'n>(
    what: &str,
    mut given: impl Iterator<Item = &'n String>,
    known: impl Iterator<Item = &'n str>,
) -> Result {
    let known: std::collections::BTreeSet<_> = known.collect();
    let unknown = given.find(|name| !known.contains(name.as_str()));
    unknown.map_or(Ok(()), |name| Err(not_found(what, name, Span::NONE, known)))
}

/// A value as another type, if that holds it. A scalar fills a vector, and floats may be rounded.
fn converted(value: &Constant, ty: Type) -> Option<Constant> {
    let from = value.ty();
    if from == ty {
        return Some(value.clone());
    }
    let lanes = value.floats().cycle().take(ty.lanes());
    let result = Constant::from_floats(ty, lanes.clone());
    let holds = |(old, new): (f64, f64)| old == new || (ty.scalar.is_float() && new.is_finite());
    let alike = from.is_scalar() || from.with_scalar(ty.scalar) == ty;
    (alike && lanes.zip(result.floats()).all(holds)).then_some(result)
}

impl Lowerer<'_> {
    pub(super) fn declare_params(&mut self, choices: &Choices) -> Result {
        for (generic, &ty) in choices.source.kernel.generics.iter().zip(&choices.types) {
            self.scope.bind(&generic.name, Meaning::Type(ty.into()));
        }
        for (param, kind) in choices.params() {
            if let ParamKind::Const { ty, default } = kind {
                let given = choices.specialization.consts.get(param.name.shown());
                self.declare_const_param(
                    param,
                    choices.element(*ty, param.ty.span)?,
                    given.or(default.as_ref()),
                )?;
            }
        }
        let overlap_is_written = choices
            .arrays()
            .any(|(name, array)| array.mutable && choices.layout(name, array).overlaps);
        let mut binding = 0;
        for (param, kind) in choices.params() {
            match kind {
                ParamKind::Const { .. } => {}
                ParamKind::Scalar(ty) => {
                    self.declare_scalar(param, choices.element(*ty, param.ty.span)?)?
                }
                ParamKind::Array(array) => {
                    self.declare_array(param, array, binding, overlap_is_written, choices)?;
                    binding += 1;
                }
                ParamKind::Texture { axes, .. } => self.declare_texture(param, axes)?,
            }
        }
        Ok(())
    }

    fn declare_const_param(
        &mut self,
        param: &Parameter,
        ty: Type,
        value: Option<&Constant>,
    ) -> Result {
        let name = &param.name;
        param.attributes.iter().try_for_each(misplaced)?;
        let Some(value) = converted(value.ok_or_else(|| unset(name, "a value", "4"))?, ty) else {
            return fail(
                name.span,
                format!("`{name}` is `{ty}`, which can't hold the given value"),
            );
        };
        let value = self.b.constant(value);
        self.scope.bind(name, Meaning::Value(value));
        Ok(())
    }

    fn declare_scalar(&mut self, param: &Parameter, ty: Type) -> Result {
        let mut data =
            MemoryData { span: param.name.span, ..MemoryData::uniform(param.name.shown(), ty) };
        param.attributes.iter().try_for_each(|attribute| self.annotate(&mut data, attribute))?;
        if let Some(default) = &param.default {
            data.initial.push(self.constant(default, Some(ty))?);
        }
        self.bind_memory(&param.name, data);
        Ok(())
    }

    fn declare_array(
        &mut self,
        param: &Parameter,
        array: &ArrayParam,
        binding: u32,
        overlap_is_written: bool,
        choices: &Choices,
    ) -> Result {
        let layout = choices.layout(param.name.shown(), array);
        let shape = self.shape(param, array, layout, choices)?;
        let element = match array.element {
            Element::Struct => self.base_type(&param.ty)?,
            element => DataType::from(choices.element(element, param.ty.span)?),
        };
        let ty = shape.data_type(element);
        let mut data = MemoryData::new(param.name.shown(), ty, Space::Ndarray(shape));
        (data.span, data.binding) = (param.name.span, Some(binding));
        data.qualifiers.restrict = !layout.overlaps;
        // Drivers take `readonly` to mean that nothing changes the array, under any name.
        data.qualifiers.readonly = !(array.mutable || layout.overlaps && overlap_is_written);
        for attribute in &param.attributes {
            if !matches!(
                &*attribute.name.text,
                "fortran" | "strides" | "offset" | "overlaps" | "flat" | "temporary"
            ) {
                self.annotate(&mut data, attribute)?;
            }
        }
        let memory = self.b.kernel.memories.push(data);
        self.scope.bind(&param.name, Meaning::Place(memory.into(), array.mutable));
        Ok(())
    }

    fn declare_texture(&mut self, param: &Parameter, axes: &[Axis]) -> Result {
        let is_temporary = attribute(param, "temporary").is_some();
        let texels = Ndarray { is_temporary, ..Ndarray::new(self.extents(param, axes)?) };
        let mut data =
            self.texture_memory(param.name.shown(), &param.ty, texels, param.name.span)?;
        data.qualifiers.readonly = !param.mutable;
        let mut others = param.attributes.iter().filter(|it| &*it.name.text != "temporary");
        others.try_for_each(|attribute| self.annotate(&mut data, attribute))?;
        self.bind_memory(&param.name, data);
        Ok(())
    }

    fn extents(&mut self, param: &Parameter, axes: &[Axis]) -> Result<Vec<Extent>> {
        let written = param.ty.axes.iter().flatten().flatten();
        let extents = axes.iter().zip(written).map(|(axis, written)| match axis {
            Axis::Fixed(length) => Ok(Extent::Fixed(*length)),
            Axis::Const(_) => self.count(written, 0).map(Extent::Fixed),
            Axis::Extent(_) => self.integer_uniform(written).map(Extent::Named),
            Axis::Formula => {
                for name in names_in(written) {
                    if self.scope.value(name).is_none() {
                        self.named_integer(name)?;
                    }
                }
                self.extent(written)
            }
        });
        extents.collect()
    }

    fn shape(
        &mut self,
        param: &Parameter,
        array: &ArrayParam,
        layout: Layout,
        choices: &Choices,
    ) -> Result<Ndarray> {
        let (name, flat) = (&param.name, attribute(param, "flat").is_some());
        if flat && (layout.order, layout.offset) != (array.layout.order, array.layout.offset) {
            return fail(name.span, format!("`{name}` is `@flat`, so its layout can't change"));
        }
        let extents = self.extents(param, &array.axes)?;
        let strides = (0..extents.len()).map(|axis| format!("stride{axis}")).collect();
        let order = match layout.order {
            ArrayOrder::C => Order::C,
            ArrayOrder::Fortran => Order::Fortran,
            ArrayOrder::Strided => {
                Order::Strided(self.layout_uniforms(param, "strides", strides, choices)?)
            }
        };
        let offset = match layout.offset {
            true => self.layout_uniforms(param, "offset", vec!["offset".into()], choices)?.pop(),
            false => None,
        };
        let is_temporary = attribute(param, "temporary").is_some();
        Ok(Ndarray { extents, order, offset, flat, is_temporary })
    }

    /// The uniforms that an attribute names, or else new ones that are named after the array.
    fn layout_uniforms(
        &mut self,
        param: &Parameter,
        word: &str,
        suffixes: Vec<String>,
        choices: &Choices,
    ) -> Result<Vec<Memory>> {
        if let Some(stated) = attribute(param, word).filter(|stated| !stated.args.is_empty()) {
            if stated.args.len() != suffixes.len() {
                return fail(
                    stated.name.span,
                    format!("`{word}` takes {} names here", suffixes.len()),
                );
            }
            return stated.args.iter().map(|name| self.integer_uniform(name)).collect();
        }
        let uniform = |suffix| {
            let mut name = format!("{}_{suffix}", param.name);
            while choices.taken.contains(&*name) {
                name.push('x');
            }
            let data = MemoryData { span: param.name.span, ..MemoryData::uniform(name, Type::I32) };
            self.b.kernel.memories.push(data)
        };
        Ok(suffixes.into_iter().map(uniform).collect())
    }

    /// The `i32` uniform of a name, which is declared if it is new.
    fn integer_uniform(&mut self, expr: &Expr) -> Result<Memory> {
        let ExprKind::Name(name) = &expr.kind else { return fail(expr.span, "expected a name") };
        self.named_integer(name)
    }

    fn named_integer(&mut self, name: &Name) -> Result<Memory> {
        let fresh = MemoryData { span: name.span, ..MemoryData::uniform(name.shown(), Type::I32) };
        match self.scope.value(name).map(|binding| &binding.meaning) {
            None => Ok(self.bind_memory(name, fresh)),
            Some(Meaning::Place(place, _))
                if self.b.kernel[place.memory].is_constant()
                    && self.b.kernel[place.memory].ty == fresh.ty =>
            {
                Ok(place.memory)
            }
            Some(_) => fail(name.span, format!("`{name}` is not an `i32` parameter")),
        }
    }
}
