//! Declares a variable for each memory that the code uses or that a host can see.

use kerneline_ir::{
    Constant, DataType, Layout, Member, Memory, MemoryData, Precision, Qualifiers, Sampling,
    Scalar, Space, Struct,
};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Capability, Decoration, Op, StorageClass, Word};

use super::section::ids;
use super::types::Placement;
use super::{Result, Writer};

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub id: Word,
    /// `None` for a specialization constant.
    pub class: Option<StorageClass>,
    /// The type inside the array levels that choose among bindings.
    pub contents: Word,
}

impl Variable {
    pub fn is_global(&self) -> bool {
        use StorageClass::{Function, PhysicalStorageBuffer};
        !matches!(self.class, None | Some(Function | PhysicalStorageBuffer))
    }
}

impl Writer<'_> {
    pub(super) fn declare_all(&mut self, declared: &[Memory]) -> Result {
        let kernel = self.kernel;
        // Types may depend on overrides and on addresses, so those come first.
        for (memory, data) in kernel.memories.iter() {
            self.span = data.span;
            match data.space {
                Space::Override { id } => {
                    let id = self.declare_override(memory, id)?;
                    self.variables.insert(memory, Variable { id, class: None, contents: 0 });
                }
                Space::Pointee { id, .. } => self.globals.forward_pointer(Scalar::Pointer(id)),
                _ => {}
            }
        }
        self.declare_matrix_types()?;
        for (memory, data) in kernel.memories.iter() {
            if let Space::Pointee { id, .. } = data.space {
                let class = StorageClass::PhysicalStorageBuffer;
                let contents = self.block_type(memory, class)?;
                let id = self.globals.value_type(Scalar::Pointer(id).into());
                let operands = vec![class.into(), Operand::IdRef(contents)];
                let pointer = Instruction::new(Op::TypePointer, None, Some(id), operands);
                self.globals.module.types_global_values.push(pointer);
                self.variables.insert(memory, Variable { id, class: Some(class), contents });
            }
        }
        for &memory in declared {
            let is_pair = matches!(kernel[memory].sampling, Sampling::Pair { .. });
            // A plain uniform lives on in a block.
            let is_plain = kernel[memory].space == Space::Uniform;
            if !is_pair && !is_plain && !self.variables.contains_key(&memory) {
                self.span = kernel[memory].span;
                self.declare(memory)?;
            }
        }
        Ok(())
    }

    fn class(&mut self, data: &MemoryData) -> Result<StorageClass> {
        Ok(match data.space {
            Space::Local => StorageClass::Function,
            Space::Table => StorageClass::Private,
            Space::Shared => StorageClass::Workgroup,
            Space::UniformBlock(_) => StorageClass::Uniform,
            Space::PushConstant(_) => StorageClass::PushConstant,
            Space::Image | Space::Texture => StorageClass::UniformConstant,
            _ if !data.is_storage() => {
                return self.lacks(format!("`{}`, which is in no block,", data.name));
            }
            _ if self.version >= (1, 3) => StorageClass::StorageBuffer,
            _ if !self.input.has_storage_buffer_class => StorageClass::Uniform,
            _ => {
                self.globals.extensions.insert("SPV_KHR_storage_buffer_storage_class");
                StorageClass::StorageBuffer
            }
        })
    }

    fn declare(&mut self, memory: Memory) -> Result {
        let data = &self.kernel[memory];
        let class = self.class(data)?;
        let contents = match data.space {
            Space::Local | Space::Table | Space::Shared => {
                self.data_type(&data.ty, &data.lengths, None)?
            }
            Space::Image | Space::Texture => self.texture_type(data)?,
            _ => self.block_type(memory, class)?,
        };
        let ty = self.bindings_type(data, contents)?;
        let id = match data.space {
            Space::Local => self.local(ty),
            _ => {
                let mut operands = vec![class.into()];
                if data.space == Space::Table && !data.initial.is_empty() {
                    operands.push(Operand::IdRef(self.table(&data.ty, &mut data.initial.iter())?));
                }
                let pointer = self.globals.pointer_type(class, ty);
                self.globals.declare(Op::Variable, Some(pointer), operands)
            }
        };
        self.variables.insert(memory, Variable { id, class: Some(class), contents });
        self.describe(id, data);
        // A driver may take it that no two variables are one buffer, unless they say so.
        let is_stated = data.binding.is_some_and(|it| self.input.aliased.contains(&(data.set, it)));
        if self.kernel.has_two_views(memory)
            || (!data.qualifiers.restrict && (is_stated || self.changed_views.contains(memory)))
        {
            self.globals.decorate(id, Decoration::Aliased, None);
        }
        Ok(())
    }

    /// A new variable of the function.
    pub(super) fn local(&mut self, ty: Word) -> Word {
        let (class, id) = (StorageClass::Function, self.globals.id());
        let pointer = self.globals.pointer_type(class, ty);
        self.locals.push(Instruction::new(
            Op::Variable,
            Some(pointer),
            Some(id),
            vec![class.into()],
        ));
        id
    }

    fn describe(&mut self, id: Word, data: &MemoryData) {
        match data.space {
            Space::Buffer(block) | Space::UniformBlock(block) | Space::PushConstant(block)
                if block.anonymous =>
            {
                self.globals.name(id, None, "")
            }
            Space::Ndarray(_) => self.globals.name(id, None, ""),
            _ => self.name(id, None, &data.name),
        }
        if matches!(data.space, Space::UniformBlock(_)) || data.backing().is_some() {
            self.globals.decorate(id, Decoration::DescriptorSet, Some(data.set.into()));
            self.globals.decorate(id, Decoration::Binding, Some(data.binding.unwrap_or(0).into()));
        }
        let mut decorations = match data.space {
            Space::Image | Space::Shared => self.qualifiers(data.qualifiers),
            _ => Vec::from_iter(data.qualifiers.restrict.then_some(Decoration::Restrict)),
        };
        let innermost = data.ty.peel_arrays().0;
        let may_relax = match innermost {
            DataType::Value(ty) => ty.scalar == Scalar::F32,
            _ => matches!(data.space, Space::Image | Space::Texture),
        };
        if may_relax && data.precision < Precision::High && !data.is_storage() {
            decorations.push(Decoration::RelaxedPrecision);
        }
        if innermost.as_value().is_some_and(|ty| matches!(ty.scalar, Scalar::Pointer(_))) {
            decorations.push(Decoration::AliasedPointer);
        }
        decorations.into_iter().for_each(|it| self.globals.decorate(id, it, None));
    }

    /// The struct of a block. An ndarray is the only member of its own.
    fn block_type(&mut self, memory: Memory, class: StorageClass) -> Result<Word> {
        let data = &self.kernel[memory];
        let writeonly = data.qualifiers.writeonly || self.input.write_only.contains(&memory);
        let is_storage = data.is_storage() || class == StorageClass::PhysicalStorageBuffer;
        let placement = Some(Placement { layout: Layout::of(data), class, is_storage });
        let qualifiers =
            is_storage.then_some(Qualifiers { restrict: false, writeonly, ..data.qualifiers });
        let id = match (&data.space, data.ty.peel_arrays().0) {
            (Space::Ndarray(_), element) => {
                let member = Member::new(&data.name, element.clone().array(None));
                let members = vec![Member { precision: data.precision, ..member }];
                let block = Struct { name: format!("{}_buffer", data.name), members };
                self.struct_type(&block, placement, qualifiers)?
            }
            (_, DataType::Struct(block)) => self.struct_type(block, placement, qualifiers)?,
            _ => return self.lacks(format!("`{}`, which is no struct,", data.name)),
        };
        let is_buffer_block = is_storage && class == StorageClass::Uniform;
        let decoration = if is_buffer_block { Decoration::BufferBlock } else { Decoration::Block };
        self.globals.decorate(id, decoration, None);
        Ok(id)
    }

    /// `contents` inside the array that chooses among bindings, if there is one.
    fn bindings_type(&mut self, data: &MemoryData, contents: Word) -> Result<Word> {
        let (&DataType::Array(_, length), levels @ 1..) = (&data.ty, data.binding_levels()) else {
            return Ok(contents);
        };
        if levels > 1 {
            return self.lacks(format!("`{}`, an array of arrays of bindings,", data.name));
        }
        let formula = data.lengths.first();
        if length.is_none() && formula.is_none_or(Option::is_none) {
            self.globals.require(Capability::RuntimeDescriptorArray);
        }
        self.array_type(contents, length, formula, None)
    }

    /// The constant of a type that takes the next of some values.
    fn table(&mut self, ty: &DataType, values: &mut std::slice::Iter<Constant>) -> Result<Word> {
        if ty.as_value().is_some() {
            return Ok(self
                .globals
                .constant(values.next().expect("the verifier has counted them")));
        }
        let length = ty.length().unwrap_or(0);
        if length > u32::from(u16::MAX) - 3 {
            return self.lacks("a constant array of more than 65,532 elements");
        }
        let parts = (0..length).filter_map(|index| ty.step(Some(index.into())));
        let parts = parts.map(|part| self.table(&part, values)).collect::<Result<Vec<_>>>()?;
        let ty = self.data_type(ty, &[], None)?;
        Ok(self.globals.intern(Op::ConstantComposite, Some(ty), ids(&parts)))
    }
}
