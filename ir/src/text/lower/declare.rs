//! Declarations: `let`, `const`, `var`, and memories.

use cranelift_entity::EntityRef;

use super::Lowerer;
use super::operand::Operand;
use super::place::{describe, plural};
use super::scope::Meaning;
use super::types::{qualify, quoted_name, stated_precision, stated_type};
use crate::text::ast::{Attribute, Expr, ExprKind, Name, Variable};
use crate::text::words::{self, meaning};
use crate::text::{Result, fail};
use crate::verify::declarations;
use crate::{Constant, DataType, Diagnostic, Memory, MemoryData, Place, Space, Value};

/// The most values in a `var`, all of which start as zero.
const MAX_VAR_VALUES: u64 = 1 << 16;

pub(super) fn stated_value(variable: &Variable) -> Result<&Expr> {
    let name = &variable.name;
    let missing =
        || Diagnostic::error(name.span, format!("`{name}` needs a value: `{name} = ...`"));
    variable.value.as_ref().ok_or_else(missing)
}

/// The number of values in data of a known size.
fn value_count(ty: &DataType) -> Option<u64> {
    match ty {
        DataType::Value(_) => Some(1),
        DataType::Array(element, length) => {
            value_count(element)?.max(1).checked_mul((*length)?.into())
        }
        DataType::Struct(fields) => {
            fields.members.iter().try_fold(0_u64, |sum, m| sum.checked_add(value_count(&m.ty)?))
        }
        DataType::Image(_) | DataType::Sampler(_) => None,
    }
}

impl Lowerer<'_> {
    /// The value of a declaration, as its type if it states one.
    pub(super) fn initial_value(&mut self, variable: &Variable) -> Result<Value> {
        let value = stated_value(variable)?;
        match variable.ty.as_ref().map(|ty| self.value_type(ty)).transpose()? {
            Some(ty) => self.value_of(value, ty),
            None => self.value(value),
        }
    }

    /// Binds a name, which also becomes the value's own if it has none.
    pub(super) fn bind_value(&mut self, name: &Name, value: Value) {
        let kernel = &mut *self.b.kernel;
        if !name.shown().is_empty() && kernel.as_constant(value).is_none() {
            kernel[value].name.get_or_insert_with(|| name.shown().into());
        }
        self.scope.bind(name, Meaning::Value(value));
    }

    pub(super) fn declare_let(&mut self, variable: &Variable) -> Result {
        let first_new = self.b.kernel.values.len();
        let value = self.initial_value(variable)?;
        if let Some(precision) = stated_precision(variable)? {
            if value.index() < first_new || self.b.kernel.as_constant(value).is_some() {
                return fail(
                    variable.name.span,
                    "only a value that is computed here has a precision",
                );
            }
            self.b.kernel[value].precision = precision;
        }
        self.bind_value(&variable.name, value);
        Ok(())
    }

    pub(super) fn declare_const(&mut self, variable: &Variable) -> Result {
        let value = stated_value(variable)?;
        variable.attributes.iter().try_for_each(super::types::misplaced)?;
        let ty = variable.ty.as_ref().map(|ty| self.value_type(ty)).transpose()?;
        let meaning = match self.aside(|this| this.operand(value))? {
            Operand::Number(number) if ty.is_none() => Meaning::Number(number),
            _ => {
                let constant = self.constant(value, ty)?;
                Meaning::Value(self.b.constant(constant))
            }
        };
        self.scope.bind(&variable.name, meaning);
        Ok(())
    }

    pub(super) fn declare_var(&mut self, variable: &Variable) -> Result {
        let Variable { name, ty, value, .. } = variable;
        let precision = stated_precision(variable)?.unwrap_or_default();
        let place = if let (None, Some(value)) = (ty, value) {
            let value = self.value(value)?;
            let ty = self.b.ty(value);
            let place = self.at(name.span).local(name.shown(), ty, precision);
            self.b.store(&place, value);
            place
        } else {
            let stated = stated_type(variable)?;
            let ty = self.data_type(stated)?;
            if !value_count(&ty).is_some_and(|count| (1..=MAX_VAR_VALUES).contains(&count)) {
                return fail(
                    stated.span,
                    format!("a `var` holds from 1 to {MAX_VAR_VALUES} values"),
                );
            }
            let place = self.at(name.span).local(name.shown(), ty, precision);
            match value {
                Some(value) => self.fill(&place, value)?,
                None => self.clear(&place),
            }
            self.check_size(name.span)?;
            place
        };
        self.scope.bind(name, Meaning::Place(place, true));
        Ok(())
    }

    pub(super) fn fill(&mut self, place: &Place, expr: &Expr) -> Result {
        let ty = self.b.data_at(place).0;
        if let Some(ty) = ty.as_value() {
            let value = self.value_of(expr, ty)?;
            self.at(expr.span).store(place, value);
            return Ok(());
        }
        (0..).zip(parts_of(&ty, expr)?).try_for_each(|(index, part)| {
            let place = self.b.part(place, index);
            self.fill(&place, part)
        })
    }

    /// Stores zeros without a loop, which would keep a small array out of registers.
    pub(super) fn clear(&mut self, place: &Place) {
        self.repeated += 1;
        match self.b.data_at(place).0 {
            DataType::Value(ty) => {
                let zero = self.b.constant(Constant::zero(ty));
                self.b.store(place, zero);
            }
            ty => {
                for index in 0..ty.length().unwrap_or(0) {
                    let part = self.b.part(place, index);
                    self.clear(&part);
                }
            }
        }
    }

    /// Appends the constants that fill data of a type.
    fn constants(&mut self, ty: &DataType, expr: &Expr, all: &mut Vec<Constant>) -> Result {
        if let Some(ty) = ty.as_value() {
            all.push(self.constant(expr, Some(ty))?);
            return Ok(());
        }
        (0..).zip(parts_of(ty, expr)?).try_for_each(|(index, part)| {
            ty.step(Some(index)).map_or(Ok(()), |inner| self.constants(&inner, part, all))
        })
    }

    pub(super) fn declare_memory(&mut self, space: &Space, variable: &Variable) -> Result {
        let (name, stated) = (&variable.name, stated_type(variable)?);
        let word = words::spelling(words::SPACES, space);
        if !matches!(space, Space::Table | Space::Local) {
            self.require_workgroup(word, name.span)?;
            if !self.callers.is_empty() {
                return fail(name.span, format!("a function can't declare a `{word}` memory"));
            }
        }
        let ty = self.data_type(stated)?;
        let mut data =
            MemoryData { span: name.span, ..MemoryData::new(name.shown(), ty, space.clone()) };
        declarations::check_type(&data)?;
        variable.attributes.iter().try_for_each(|attribute| self.annotate(&mut data, attribute))?;
        match (space, &variable.value) {
            (Space::Table, _) | (Space::Uniform | Space::Override { .. }, Some(_)) => {
                self.constants(&data.ty, stated_value(variable)?, &mut data.initial)?;
            }
            (_, Some(value)) => {
                return fail(value.span, format!("`{word}` takes no initial value"));
            }
            (_, None) => {}
        }
        let memory = self.bind_memory(name, data);
        self.kept_locals.extend((*space == Space::Local).then_some(memory));
        Ok(())
    }

    pub(super) fn bind_memory(&mut self, name: &Name, data: MemoryData) -> Memory {
        let writable = !data.is_constant() && !data.qualifiers.readonly;
        let memory = self.b.kernel.memories.push(data);
        self.scope.bind(name, Meaning::Place(memory.into(), writable));
        memory
    }

    pub(super) fn annotate(&mut self, data: &mut MemoryData, attribute: &Attribute) -> Result {
        let word = &*attribute.name.text;
        match (word, &mut data.space) {
            ("binding", _) => data.binding = Some(self.attribute_number(attribute)?),
            ("set", _) => data.set = self.attribute_number(attribute)?,
            ("id", Space::Override { id }) => *id = Some(self.attribute_number(attribute)?),
            ("location", space) if space.has_locations() => {
                data.location = Some(self.attribute_number(attribute)?);
            }
            ("offset", Space::Counter { offset }) => *offset = self.attribute_number(attribute)?,
            (
                "anonymous",
                Space::Buffer(block) | Space::UniformBlock(block) | Space::PushConstant(block),
            ) => block.anonymous = true,
            (
                _,
                Space::Buffer(block)
                | Space::UniformBlock(block)
                | Space::PushConstant(block)
                | Space::Pointee { block, .. },
            ) if let Some(packing) = meaning(words::PACKINGS, word) => {
                block.packing = packing;
            }
            _ if qualify(attribute, &mut data.precision, &mut data.qualifiers) => {}
            _ => data.name = quoted_name(attribute)?,
        }
        Ok(())
    }
}

/// The list that gives the elements of an array, or the members of a struct.
fn parts_of<'e>(ty: &DataType, expr: &'e Expr) -> Result<&'e [Expr]> {
    let length = ty.length().unwrap_or(0) as usize;
    match &expr.kind {
        ExprKind::List(parts) if parts.len() == length => Ok(parts),
        _ => {
            let items = plural(length, "item", "items");
            fail(expr.span, format!("expected {items} in brackets, to fill {}", describe(ty)))
        }
    }
}
