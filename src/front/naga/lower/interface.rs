//! Declares the variables at module scope, and gives them their first values.

use std::rc::Rc;

use kerneline_ir::words::WordOffset;
use kerneline_ir::{
    Backing, Barrier, Block, DataType, Input, Member, MemoryData, Op, Packing, Scalar, Space,
    Struct, Type, Value,
};

use super::pointer::{Route, Words};
use super::{Item, Lowerer, Pointer};
use crate::front::naga::shape::{DataShape, Field, Kind, Matrices};
use crate::front::naga::{Class, Result, Variable, layout, located, unsupported};

impl Lowerer<'_, '_> {
    pub(super) fn declare_variables(&mut self) -> Result {
        let mut has_zeroed = false;
        for variable in &self.program.variables {
            self.emit.span = variable.span;
            let at = located(variable.span);
            self.spend(variable.shape.members).map_err(&at)?;
            let pointer = self.declare(variable).map_err(&at)?;
            has_zeroed |= self.initialize(variable, &pointer).map_err(&at)?;
            self.globals.insert(variable.handle, pointer);
        }
        if has_zeroed {
            self.emit.barrier(Barrier::Workgroup);
        }
        self.emit.span = kerneline_ir::Span::NONE;
        Ok(())
    }

    fn declare(&mut self, variable: &Variable) -> Result<Pointer> {
        let Variable { shape, location, .. } = variable;
        let innermost = shape.innermost();
        let space = match (variable.class, &innermost.kind, &innermost.data) {
            (Class::Storage | Class::UniformBlock, ..) => return self.declare_block(variable),
            (Class::Uniform, _, DataType::Image(_)) => Space::Image,
            (Class::Uniform, _, DataType::Sampler(_)) => Space::Texture,
            // A sampler is never accessed: its memory only tells it from other samplers.
            (Class::Uniform, Kind::Sampler, _) => Space::Local,
            _ if shape.is_opaque() => return unsupported("a variable that holds a texture"),
            (Class::Uniform, ..) => Space::Uniform,
            (Class::PushConstant, ..) => Space::PushConstant(kerneline_ir::Block {
                packing: kerneline_ir::Packing::Std430,
                anonymous: false,
            }),
            (Class::Private | Class::BuiltIn(_), ..) => Space::Local,
            (Class::Workgroup, ..) => Space::Shared,
            (Class::Counter { offset }, ..) => Space::Counter { offset },
        };
        if shape.values == u32::MAX {
            return unsupported("an array of unknown or enormous length outside a storage buffer");
        }
        let mut memory = MemoryData::new(&variable.name, shape.data.clone(), space);
        memory.location = location
            .filter(|_| matches!(memory.space, Space::Uniform | Space::Texture | Space::Image));
        if let Some(at) = variable.binding.filter(|_| memory.backing().is_some()) {
            (memory.set, memory.binding) = (at.group, Some(at.binding));
        }
        match memory.space {
            Space::Image => memory.qualifiers = variable.qualifiers,
            Space::Shared => memory.qualifiers.volatile = variable.qualifiers.volatile,
            _ => {}
        }
        memory.span = variable.span;
        Ok(Pointer::new(self.emit.kernel.memories.push(memory), Rc::clone(shape)))
    }

    fn declare_block(&mut self, variable: &Variable) -> Result<Pointer> {
        let Variable { name, shape, .. } = variable;
        let is_storage = variable.class == Class::Storage;
        // In SPIR-V the variable is a block or an array of blocks. In WGSL it has any type.
        let is_wgsl = self.program.rules.is_wgsl;
        let contents = if is_wgsl { shape } else { shape.innermost() };
        let lone = [Field::new(name, Rc::clone(shape), 0)];
        let (block_name, fields, is_wrapped) = match &contents.kind {
            Kind::Struct { fields, .. } if is_wgsl => (format!("{name}_block"), &fields[..], false),
            Kind::Struct { name, fields } => (name.clone(), &fields[..], false),
            _ => (format!("{name}_block"), &lone[..], true),
        };
        let packings =
            if is_storage { &[Packing::Std430, Packing::Std140][..] } else { &[Packing::Std140] };
        let typed =
            packings.iter().find_map(|&it| Some((it, layout::block(&block_name, fields, it)?)));

        let (packing, block, slots) = match typed {
            Some((packing, (block, slots))) => (packing, block, Some(slots)),
            None if !Rc::ptr_eq(contents, shape) => {
                return unsupported("an array of blocks with this layout");
            }
            None => (packings[0], words(&block_name, variable)?, None),
        };
        let anonymous = name.is_empty() || is_wrapped || slots.is_none();
        let block_data = Block { packing, anonymous };
        let space =
            if is_storage { Space::Buffer(block_data) } else { Space::UniformBlock(block_data) };
        let ty = around(shape, contents, DataType::Struct(block.into()))?;
        let mut memory = MemoryData::new(if anonymous { &block_name } else { name }, ty, space);
        if let Some(at) = variable.binding {
            (memory.set, memory.binding) = (at.group, Some(at.binding));
        }
        memory.span = variable.span;
        if is_storage {
            memory.qualifiers = variable.qualifiers;
        }

        let mut pointer = Pointer::new(self.emit.kernel.memories.push(memory), Rc::clone(shape));
        if is_wrapped || slots.is_none() {
            pointer.place = self.emit.part(&pointer.place, 0);
        }
        pointer.route = match slots {
            Some(slots) if is_wrapped => Route::Padded(Rc::clone(&slots.members[0].1)),
            Some(slots) => Route::Padded(Rc::new(slots)),
            None => {
                let offset = WordOffset::zero(Scalar::U32);
                Route::Words(Words { offset, matrices: Matrices::default(), lane_stride: None })
            }
        };
        Ok(pointer)
    }

    /// Returns whether it wrote to shared memory.
    fn initialize(&mut self, variable: &Variable, pointer: &Pointer) -> Result<bool> {
        let stated =
            variable.initializer.map(|it| self.constants[it.index()].clone()).transpose()?;
        let implied = self.program.rules.is_wgsl.then(|| self.zero(Rc::clone(&variable.shape)));
        match (variable.class, &stated, stated.as_ref().or(implied.as_ref())) {
            (Class::BuiltIn(builtin), ..) => {
                let value = self.builtin(builtin)?;
                let scalar = variable.shape.as_value().map_or(Scalar::U32, |ty| ty.scalar);
                let value = self.emit.convert(value, scalar);
                self.store(pointer, &Item::Value(value))?;
            }
            (Class::Private, _, Some(item)) => self.store(pointer, item)?,
            (Class::Uniform, Some(item), _) => {
                let mut initial = Vec::new();
                self.list_constants(item, &mut initial)?;
                self.emit.kernel[pointer.place.memory].initial = initial;
            }
            // The only initializer that SPIR-V allows here is zero.
            (Class::Workgroup, _, Some(_)) => {
                let invocation = self.emit.input(Input::LocalIndex);
                self.zero_together(pointer, invocation)?;
                return Ok(true);
            }
            _ => {}
        }
        Ok(false)
    }

    /// Has the invocations of the workgroup share the work of zeroing.
    fn zero_together(&mut self, pointer: &Pointer, invocation: Value) -> Result {
        let invocations: u32 = self.program.workgroup.iter().product();
        let count = pointer.shape.elements();
        let zero_element = |this: &mut Self, index: Value| {
            let element = this.nth_element(pointer, index)?;
            let zero = this.zero(Rc::clone(&element.shape));
            this.store(&element, &zero)
        };
        if let Kind::Struct { fields, .. } = &pointer.shape.kind {
            (0..fields.len() as u32).try_for_each(|index| {
                let member = self.member(pointer, index)?;
                self.zero_together(&member, invocation)
            })
        } else if count > invocations {
            self.for_each(invocation, count, invocations, zero_element)
        } else if count == invocations {
            zero_element(self, invocation)
        } else {
            let has_work = self.emit.with(Op::Lt, invocation, count.into());
            self.emit.begin_if(has_work);
            zero_element(self, invocation)?;
            self.emit.end();
            Ok(())
        }
    }

    /// The element at an index that counts through all array levels.
    fn nth_element(&mut self, pointer: &Pointer, index: Value) -> Result<Pointer> {
        let Kind::Array { element, .. } = &pointer.shape.kind else { return Ok(pointer.clone()) };
        if !matches!(element.kind, Kind::Array { .. }) {
            return self.step(pointer, index);
        }
        let inner = element.elements().into();
        let (row, rest) =
            (self.emit.with(Op::Div, index, inner), self.emit.with(Op::Rem, index, inner));
        let row = self.step(pointer, row)?;
        self.nth_element(&row, rest)
    }

    /// In GLSL, a barrier shows a write to other invocations only if the variable is `coherent`.
    pub(super) fn publish_ordered_writes(&mut self) {
        if !self.program.rules.barriers_publish {
            return;
        }
        for memory in self.emit.kernel.memories.values_mut() {
            let is_ordered = match (&memory.space, memory.backing()) {
                (Space::Image, Some(Backing::Texture)) => self.ordered.images,
                (Space::Buffer(_) | Space::Image, _) => self.ordered.buffers,
                _ => false,
            };
            memory.qualifiers.coherent |= is_ordered && !memory.qualifiers.readonly;
        }
    }
}

/// A block of one array of words, for a layout that no other declaration has.
fn words(block_name: &str, variable: &Variable) -> Result<Struct> {
    let vectors = layout::extent(&variable.shape, Matrices::default()).map(|it| it.div_ceil(16));
    let ty = match (variable.class, vectors.map(u32::try_from)) {
        (Class::Storage, _) => DataType::from(Type::U32).array(None),
        (_, Some(Ok(vectors))) => DataType::from(Type::vector(Scalar::U32, 4)).array(Some(vectors)),
        _ => return unsupported("a uniform block of unknown size"),
    };
    let name = if variable.name.is_empty() { block_name } else { &variable.name };
    let member = Member::new(format!("{name}_words"), ty);
    Ok(Struct { name: block_name.into(), members: vec![member] })
}

/// `block` inside the array levels that lie between `whole` and `contents`.
fn around(whole: &Rc<DataShape>, contents: &Rc<DataShape>, block: DataType) -> Result<DataType> {
    match &whole.kind {
        _ if Rc::ptr_eq(whole, contents) => Ok(block),
        Kind::Array { element, length: length @ Some(_), .. } => {
            Ok(around(element, contents, block)?.array(*length))
        }
        _ => unsupported("an array of blocks of unknown length"),
    }
}
