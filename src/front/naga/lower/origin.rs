//! What a kernel needs to go back into its module: open overrides, and a record of the declarations.

use std::sync::Arc;

use kerneline_ir::{ConstExpr, Constant, DataType, Memory, MemoryData, Space};
use naga::{Expression, Handle, ImageClass, TypeInner};

use super::{Item, Lowerer, constant};
use crate::dialect::wgsl::{Origin, Outline};
use crate::front::lower::{DataShape, Kind, Result, located, unsupported};
use crate::front::naga::wgsl::{span, value_type};

/// Overrides are a kernel's first memories, so a type can name one before it is declared.
pub(in crate::front::naga) fn override_memory(handle: Handle<naga::Override>) -> Memory {
    Memory::from_u32(handle.index() as u32)
}

impl Lowerer<'_, '_> {
    /// The host may set any of them, so a default is known only as far as the JSON tells it.
    pub(super) fn declare_overrides(&mut self) -> Result {
        let module = self.program.module;
        for (handle, declared) in module.overrides.iter() {
            let span = span(module.overrides.get_span(handle));
            let ty = value_type(&module.types[declared.ty].inner).map_err(located(span))?;
            let space = Space::Override { id: declared.id.map(u32::from) };
            let data = MemoryData::new(declared.name.clone().unwrap_or_default(), ty, space);
            let initial = Vec::from_iter(declared.init.and_then(|it| default(module, it)));
            self.emit.kernel.memories.push(MemoryData { initial, span, ..data });
        }
        let sizes = module.entry_points[0].workgroup_size_overrides.unwrap_or_default();
        for (axis, size) in sizes.into_iter().enumerate() {
            let Some(size) = size else { continue };
            // The writer keeps the attribute as it is, so an override without a name may stand for it.
            let data = MemoryData::new("", kerneline_ir::Type::U32, Space::Override { id: None });
            let known = default(module, size).and_then(|it| u32::try_from(it.as_int()?).ok());
            let kernel = &mut *self.emit.kernel;
            kernel.workgroup[axis] = known.unwrap_or(1).max(1);
            let initial = vec![kernel.workgroup[axis].into()];
            let memory = kernel.memories.push(MemoryData { initial, ..data });
            kernel.open_workgroup[axis] = Some(ConstExpr::Override(memory));
        }
        Ok(())
    }

    pub(super) fn load_override(&mut self, handle: Handle<naga::Override>) -> Result<Item> {
        if self.program.module.overrides[handle].name.is_none() {
            return unsupported("this use of an array's length");
        }
        Ok(Item::Value(self.emit.load(&override_memory(handle).into())))
    }

    pub(super) fn origin(&self, outline: &Arc<Outline>) -> Origin {
        let (kernel, module) = (&*self.emit.kernel, self.program.module);
        let entry = outline.declarations.iter().position(|it| it.name == kernel.name);
        let is_declared =
            |(_, data): &(Memory, &MemoryData)| data.space == Space::Shared || data.is_interface();
        let mut origin = Origin {
            outline: Arc::clone(outline),
            entry: entry.expect("naga has found it in the same text"),
            declared: kernel.memories.iter().filter(is_declared).map(|it| it.0).collect(),
            atomics: Default::default(),
            depths: Default::default(),
        };
        for (&handle, pointer) in &self.globals {
            let memory = pointer.place.memory;
            let ty = &module.types[module.global_variables[handle].ty].inner;
            if let TypeInner::Image { class: ImageClass::Depth { .. }, .. } = ty {
                origin.depths.insert(memory);
            }
            // Data that is no struct is the one member of its block.
            let mut members = vec![0; pointer.place.address.len()];
            if let Some((ty, _)) = kernel.data_at(memory, &pointer.place.address) {
                let mut found =
                    |members: &[usize]| _ = origin.atomics.insert((memory, members.into()));
                find_atomics(&pointer.shape, &ty, &mut members, &mut found);
            }
        }
        origin
    }
}

/// `ty` has the members of `shape`, perhaps with padding between them.
fn find_atomics(
    shape: &DataShape,
    ty: &DataType,
    members: &mut Vec<usize>,
    found: &mut impl FnMut(&[usize]),
) {
    match (&shape.kind, ty) {
        (Kind::Atomic(_), _) => found(members),
        (Kind::Array { element, .. }, DataType::Array(inner, _)) => {
            find_atomics(element, inner, members, found);
        }
        (Kind::Struct { fields, .. }, DataType::Struct(held)) => {
            let mut fields = fields.iter().peekable();
            for (at, member) in held.members.iter().enumerate() {
                let Some(field) = fields.next_if(|it| it.name == member.name) else { continue };
                members.push(at);
                find_atomics(&field.shape, &member.ty, members, found);
                members.pop();
            }
        }
        _ => {}
    }
}

/// The value of a literal, or the default of an override that is one.
fn default(module: &naga::Module, expression: Handle<Expression>) -> Option<Constant> {
    match module.global_expressions[expression] {
        Expression::Literal(literal) => constant(literal).ok(),
        Expression::Constant(named) => default(module, module.constants[named].init),
        Expression::Override(other) => default(module, module.overrides[other].init?),
        _ => None,
    }
}
