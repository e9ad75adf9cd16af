//! Variables: those of the interface, built-in ones, and those of functions.

use std::rc::Rc;

use kerneline_ir::{Barrier, Input, Precision, Qualifiers, Scalar, Type, Value};
use rspirv::dr::Operand;
use rspirv::spirv::{BuiltIn, Capability, StorageClass, Word};

use super::binary::Instruction;
use super::{Reader, malformed};
use crate::dialect::spirv::SUBGROUP_BUILT_INS;
use crate::front::fit_to_gl::Resource;
use crate::front::lower::{Class, DataShape, Item, Kind, Pointer, Result, Variable, unsupported};

impl Reader<'_, '_> {
    /// The type that a variable holds, its class, and its initializer.
    fn parts(&self, variable: &Instruction) -> Result<(Word, StorageClass, Option<Item>)> {
        match (self.types.pointers.get(&variable.ty()), &variable.operands[0]) {
            (Some(&pointee), &Operand::StorageClass(class)) => {
                Ok((pointee, class, variable.ids(1).next().map(|id| self.item(id)).transpose()?))
            }
            _ => malformed("a variable is no pointer"),
        }
    }

    /// A variable outside the functions. Returns its pointer, unless the entry point can do without it.
    pub(super) fn global(&mut self, instruction: &Instruction) -> Result<Option<Item>> {
        let (id, (pointee, storage, initial)) = (instruction.result(), self.parts(instruction)?);
        let (note, shape) = (self.notes.of(id), self.shape(pointee)?);
        let binding = note.binding.map(|binding| (note.set.unwrap_or(0), binding));
        self.resources.extend(binding.map(|first| Resource::at(first, shape.elements())));
        let is_listed = self.listed.as_ref().is_none_or(|listed| listed.contains(&id));
        let is_bound = binding.is_some() || storage == StorageClass::PushConstant;
        if !(self.functions.mentioned.contains(&id)
            || (self.lower.rules.is_for_vulkan && is_bound && is_listed))
        {
            return Ok(None);
        }
        let class = match storage {
            StorageClass::Private => return Ok(Some(Item::Pointer(self.private(instruction)?))),
            StorageClass::Input => {
                return Ok(Some(Item::Pointer(self.built_in_variable(id, shape)?)));
            }
            StorageClass::Workgroup => self.shared_class()?,
            StorageClass::StorageBuffer => Class::Storage,
            StorageClass::Uniform if self.types.buffer_blocks.contains(&pointee) => Class::Storage,
            StorageClass::Uniform => Class::UniformBlock,
            StorageClass::UniformConstant => Class::Uniform,
            StorageClass::PushConstant => Class::PushConstant,
            StorageClass::AtomicCounter => Class::Counter { offset: note.offset.unwrap_or(0) },
            other => return unsupported(format!("the storage class `{other:?}`")),
        };
        let is_of_gl = matches!(class, Class::Counter { .. })
            || (class == Class::Uniform && !shape.is_opaque());
        if is_of_gl && self.options.spirv {
            return unsupported("a uniform or a counter of SPIR-V for OpenGL");
        }
        self.header.has_storage_buffer_class |= storage == StorageClass::StorageBuffer;
        self.header.aliased.extend(binding.filter(|_| note.is_aliased));
        let name = match (note.name, class) {
            (Some(""), Class::Storage | Class::UniformBlock) => String::new(),
            (Some(""), Class::PushConstant) if self.lower.rules.is_for_vulkan => String::new(),
            (name, Class::PushConstant) => self.name(name, || "push_constants".into()),
            (name, _) => self.name(name, || format!("variable{id}")),
        };
        let pointer = self.lower.declare(&Variable {
            name,
            class,
            is_block: true,
            binding,
            location: note.location,
            qualifiers: qualifiers(note.qualifiers, &shape),
            precision: self.precision(note.is_relaxed),
            span: instruction.span,
            shape,
        })?;
        let memory = pointer.place.memory;
        self.header
            .write_only
            .extend(self.lower.emit.kernel[memory].qualifiers.writeonly.then_some(memory));
        match (class, initial) {
            (Class::Uniform, Some(item)) => self.lower.set_default(&pointer, &item)?,
            // The only initializer that SPIR-V allows here is zero.
            (Class::Workgroup, Some(_)) => self.zeroed.push(pointer.clone()),
            _ => {}
        }
        Ok(Some(Item::Pointer(pointer)))
    }

    /// With an explicit layout, all shared variables start at one address.
    fn shared_class(&self) -> Result<Class> {
        let mut earlier = self.lower.emit.kernel.memories.values();
        if self.header.capabilities.contains(&Capability::WorkgroupMemoryExplicitLayoutKHR)
            && earlier.any(|memory| memory.space == kerneline_ir::Space::Shared)
        {
            return unsupported("workgroup blocks, which overlap each other,");
        }
        Ok(Class::Workgroup)
    }

    pub(super) fn zero_shared_memory(&mut self) -> Result {
        for pointer in &self.zeroed {
            self.lower.zero_together(pointer)?;
        }
        if !self.zeroed.is_empty() {
            self.lower.emit.barrier(Barrier::Workgroup);
        }
        Ok(())
    }

    pub(super) fn local(&mut self, instruction: &Instruction) -> Result<Pointer> {
        match self.parts(instruction)?.1 {
            StorageClass::Function => self.private(instruction),
            _ => malformed("a function's variable is of another class"),
        }
    }

    /// A variable of one invocation. glslang copies a constant array to one in order to index it,
    /// and then it is that table. A read before the only store may give anything.
    fn private(&mut self, instruction: &Instruction) -> Result<Pointer> {
        let (id, (pointee, _, initial)) = (instruction.result(), self.parts(instruction)?);
        let (note, shape) = (self.notes.of(id), self.shape(pointee)?);
        let stored = self.functions.stored_once.get(&id);
        let only = match (&initial, stored.and_then(|stored| self.items.get(stored))) {
            (Some(item), _) if stored.is_none() => Some(item),
            (None, item) => item,
            _ => None,
        };
        if let Some(only) = only.filter(|_| !self.functions.changed.contains(&id))
            && let Some(table) = self.lower.table(only)?.filter(|it| it.shape.data == shape.data)
        {
            return Ok(table);
        }
        let is_float = shape.innermost().as_value().is_some_and(|ty| ty.scalar == Scalar::F32);
        let precision = if is_float { self.precision(note.is_relaxed) } else { Precision::High };
        let variable =
            self.lower.local(note.name.filter(|it| !it.is_empty()).unwrap_or("value"), shape)?;
        self.lower.emit.kernel[variable.place.memory].precision = precision;
        initial.map_or(Ok(()), |item| self.lower.store(&variable, &item)).map(|()| variable)
    }

    fn built_in_variable(&mut self, id: Word, shape: Rc<DataShape>) -> Result<Pointer> {
        let note = self.notes.of(id);
        let Some(built_in) = note.built_in else { return malformed("an input is not built in") };
        let value = self.built_in(built_in)?;
        let value =
            self.lower.emit.convert(value, shape.as_value().map_or(Scalar::U32, |ty| ty.scalar));
        let variable = self.lower.local(note.name.unwrap_or("input"), shape)?;
        self.lower.store(&variable, &Item::Value(value)).map(|()| variable)
    }

    fn built_in(&mut self, built_in: BuiltIn) -> Result<Value> {
        let emit = &mut self.lower.emit;
        let input: fn(u8) -> Input = match built_in {
            BuiltIn::GlobalInvocationId => Input::GlobalId,
            BuiltIn::LocalInvocationId => Input::LocalId,
            BuiltIn::WorkgroupId => Input::GroupId,
            BuiltIn::NumWorkgroups => Input::GroupCount,
            BuiltIn::LocalInvocationIndex => return Ok(emit.input(Input::LocalIndex)),
            _ if let Some((_, op)) = SUBGROUP_BUILT_INS.iter().find(|row| row.0 == built_in) => {
                let ty = op.instance(Type::U32).and_then(|(_, result)| result);
                return Ok(emit.device(op.clone(), &[], ty.unwrap_or(Type::U32)));
            }
            other => return unsupported(format!("the built-in value `{other:?}`")),
        };
        let axes = [0, 1, 2].map(|axis| emit.input(input(axis)));
        Ok(emit.vector(&axes))
    }
}

/// The qualifiers of a variable, with those that every member of its block has.
fn qualifiers(own: Qualifiers, shape: &Rc<DataShape>) -> Qualifiers {
    let Kind::Struct { fields, .. } = &shape.innermost().kind else { return own };
    let holds =
        |of: fn(&Qualifiers) -> bool| of(&own) || fields.iter().all(|it| of(&it.qualifiers));
    Qualifiers {
        restrict: holds(|it| it.restrict),
        readonly: holds(|it| it.readonly),
        writeonly: holds(|it| it.writeonly),
        coherent: holds(|it| it.coherent),
        volatile: holds(|it| it.volatile),
        ..own
    }
}
