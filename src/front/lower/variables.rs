//! Declares the variables at module scope.

use std::rc::Rc;

use kerneline_ir::words::WordOffset;
use kerneline_ir::{
    Block, DataType, Input, Member, MemoryData, Op, Packing, Precision, Qualifiers, Sampling,
    Scalar, Space, Span, Struct, TextureType, Type, Value,
};

use super::pointer::{Route, Words};
use super::texture::with_shadow;
use super::{
    DataShape, Field, Item, Kind, Lowering, Matrices, Pointer, Result, layout, unsupported,
};

/// A variable at module scope.
pub(in crate::front) struct Variable {
    /// Empty for a block without an instance name.
    pub name: String,
    pub shape: Rc<DataShape>,
    pub class: Class,
    /// Whether a buffer's type is its block, or an array of those. In WGSL it is any data.
    pub is_block: bool,
    /// The set and the binding.
    pub binding: Option<(u32, u32)>,
    pub location: Option<u32>,
    pub qualifiers: Qualifiers,
    pub precision: Precision,
    pub span: Span,
}

/// What kind of variable one at module scope is.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::front) enum Class {
    #[cfg(feature = "naga")]
    Private,
    Workgroup,
    Storage,
    UniformBlock,
    /// A uniform outside any block, a texture or a sampler.
    Uniform,
    PushConstant,
    Counter {
        offset: u32,
    },
}

impl Lowering<'_> {
    pub fn declare(&mut self, variable: &Variable) -> Result<Pointer> {
        let Variable { shape, location, .. } = variable;
        self.spend(shape.members)?;
        let space = match (variable.class, &shape.innermost().data) {
            (Class::Storage | Class::UniformBlock, _) => return self.declare_block(variable),
            (Class::PushConstant, _) if self.rules.is_for_vulkan => {
                return self.declare_block(variable);
            }
            (Class::Uniform, DataType::Image(_)) => Space::Image,
            (Class::Uniform, DataType::Sampler(_)) => Space::Texture,
            _ if shape.is_opaque() => return unsupported("a variable that holds a texture"),
            (Class::Uniform | Class::PushConstant, _) => Space::Uniform,
            #[cfg(feature = "naga")]
            (Class::Private, _) => Space::Local,
            (Class::Workgroup, _) => Space::Shared,
            (Class::Counter { offset }, _) => Space::Counter { offset },
        };
        if !(shape.is_sized || (shape.is_opaque() && self.rules.is_for_vulkan)) {
            return unsupported("an array of unknown or enormous length outside a storage buffer");
        }
        let mut memory = MemoryData::new(&variable.name, shape.data.clone(), space);
        (memory.lengths, memory.precision, memory.span) =
            (shape.lengths(), variable.precision, variable.span);
        memory.location = location.filter(|_| memory.space.has_locations());
        memory.sampling = match (&memory.space, &shape.innermost().kind) {
            (Space::Texture, Kind::Texture) => Sampling::Texture,
            (Space::Texture, Kind::Sampler) => Sampling::Sampler,
            _ => Sampling::Combined,
        };
        // GL keeps a sampler's state with the texture's unit, and Vulkan has `shadow` on the sampler.
        let is_bound = memory.backing().is_some()
            && (self.rules.is_for_vulkan || memory.sampling != Sampling::Sampler);
        if let Some((set, binding)) = variable.binding.filter(|_| is_bound) {
            (memory.set, memory.binding) = (set, Some(binding));
        }
        if self.rules.is_for_vulkan
            && matches!(shape.innermost().data, DataType::Sampler(TextureType { shadow: true, .. }))
        {
            memory.ty = with_shadow(&memory.ty, memory.sampling != Sampling::Texture);
        }
        match memory.space {
            Space::Image => memory.qualifiers = variable.qualifiers,
            Space::Shared => memory.qualifiers.volatile = variable.qualifiers.volatile,
            _ => {}
        }
        Ok(Pointer::new(self.emit.kernel.memories.push(memory), Rc::clone(shape)))
    }

    fn declare_block(&mut self, variable: &Variable) -> Result<Pointer> {
        let Variable { name, shape, class, .. } = variable;
        let contents = if variable.is_block { shape.innermost() } else { shape };
        let lone = [Field::new(name, Rc::clone(shape), 0)];
        let (block_name, fields, is_wrapped) = match &contents.kind {
            Kind::Struct { name, fields } if variable.is_block => {
                (name.clone(), &fields[..], false)
            }
            Kind::Struct { fields, .. } => (format!("{name}_block"), &fields[..], false),
            _ => (format!("{name}_block"), &lone[..], true),
        };
        let packings = match class {
            Class::UniformBlock if !self.rules.stays_wgsl => &[Packing::Std140][..],
            _ => &[Packing::Std430, Packing::Std140],
        };
        // Padding is made of words, and so is the last resort.
        let has_words = !shape.data.holds(&|scalar| scalar.is_small() || scalar.is_opaque());
        // GLSL has no offsets inside a struct, and no offset makes room behind its last member.
        let with = |gaps| layout::stated(&block_name, fields, packings[0], gaps);
        let stated = || {
            let nested = (!self.rules.is_for_glsl).then(|| with(layout::Gaps::Offsets));
            nested.flatten().or_else(|| with(layout::Gaps::OwnOffsets))
        };
        let padded = || packings.iter().find_map(|&it| layout::padded(&block_name, fields, it));
        let typed = (self.rules.is_for_vulkan || !has_words).then(stated).flatten();
        let (packing, mut block, slots) = match typed.or_else(|| has_words.then(padded).flatten()) {
            Some((packing, block, slots)) => (packing, block, Some(slots)),
            None if !Rc::ptr_eq(contents, shape) => {
                return unsupported("an array of blocks with this layout");
            }
            None if !has_words || self.rules.stays_wgsl || *class == Class::PushConstant => {
                return unsupported("a block with this layout");
            }
            None => (packings[0], words(&block_name, variable)?, None),
        };
        let anonymous = name.is_empty() || is_wrapped || slots.is_none();
        let space = match class {
            Class::Storage => Space::Buffer,
            Class::PushConstant => Space::PushConstant,
            _ => Space::UniformBlock,
        }(Block { packing, anonymous });
        let mut qualifiers =
            if *class == Class::Storage { variable.qualifiers } else { Qualifiers::default() };
        for member in &mut block.members {
            member.qualifiers = if *class == Class::Storage {
                beyond(member.qualifiers, qualifiers)
            } else {
                qualifiers
            };
        }
        // An array of words has no members that could make demands.
        for field in fields.iter().filter(|_| slots.is_none() && *class == Class::Storage) {
            qualifiers.coherent |= field.qualifiers.coherent;
            qualifiers.volatile |= field.qualifiers.volatile;
        }
        let ty = self.around(shape, contents, DataType::Struct(block.into()))?;
        let mut memory = MemoryData::new(if anonymous { &block_name } else { name }, ty, space);
        if let Some((set, binding)) = variable.binding {
            (memory.set, memory.binding) = (set, Some(binding));
        }
        if !Rc::ptr_eq(contents, shape) {
            memory.lengths = shape.lengths();
        }
        (memory.span, memory.qualifiers) = (variable.span, qualifiers);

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

    /// `block` inside the array levels that lie between `whole` and `contents`.
    fn around(
        &self,
        whole: &Rc<DataShape>,
        contents: &Rc<DataShape>,
        block: DataType,
    ) -> Result<DataType> {
        match &whole.kind {
            _ if Rc::ptr_eq(whole, contents) => Ok(block),
            Kind::Array { element, length, .. } if length.is_some() || self.rules.is_for_vulkan => {
                Ok(self.around(element, contents, block)?.array(*length))
            }
            _ => unsupported("an array of blocks of unknown length"),
        }
    }

    /// Declares what the buffer references of a number lead to. The pointer lacks [its address](Pointer::at_address).
    pub fn declare_referent(&mut self, id: u8, shape: &Rc<DataShape>) -> Result<Pointer> {
        let Kind::Struct { name, fields } = &shape.kind else {
            return unsupported("a buffer reference to what is no block");
        };
        let Some((packing, block, _)) =
            layout::stated(name, fields, Packing::Std430, layout::Gaps::Offsets)
        else {
            return unsupported("a block with this layout");
        };
        let space = Space::Pointee { id, block: Block { packing, anonymous: false }, align: None };
        let memory = MemoryData::new(name, DataType::Struct(block.into()).array(None), space);
        Ok(Pointer::new(self.emit.kernel.memories.push(memory), Rc::clone(shape)))
    }

    /// Gives a uniform the value that it has until the host sets it.
    pub fn set_default(&mut self, uniform: &Pointer, item: &Item) -> Result {
        let mut initial = Vec::new();
        self.list_constants(item, &mut initial)?;
        self.emit.kernel[uniform.place.memory].initial = initial;
        Ok(())
    }

    /// Has the invocations of the workgroup share the work of zeroing.
    pub fn zero_together(&mut self, pointer: &Pointer) -> Result {
        if self.emit.kernel.has_open_sizes() {
            return unsupported("shared memory that starts as zero, beside sizes that are open,");
        }
        let invocation = self.emit.input(Input::LocalIndex);
        self.zero_parts(pointer, invocation)
    }

    fn zero_parts(&mut self, pointer: &Pointer, invocation: Value) -> Result {
        let invocations: u32 = self.emit.kernel.workgroup.iter().product();
        let count = pointer.shape.elements();
        let zero_element = |this: &mut Self, index: Value| {
            let element = this.nth_element(pointer, index)?;
            let zero = this.zero(Rc::clone(&element.shape));
            this.store(&element, &zero)
        };
        if let Kind::Struct { fields, .. } = &pointer.shape.kind {
            (0..fields.len() as u32).try_for_each(|index| {
                let member = self.member(pointer, index)?;
                self.zero_parts(&member, invocation)
            })
        } else if count > invocations {
            let end = self.emit.constant(count);
            self.for_each(invocation, end, invocations, zero_element)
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

/// The qualifiers of a member that its block lacks.
fn beyond(member: Qualifiers, block: Qualifiers) -> Qualifiers {
    Qualifiers {
        restrict: false,
        readonly: member.readonly && !block.readonly,
        writeonly: member.writeonly && !block.writeonly,
        coherent: member.coherent && !block.coherent,
        volatile: member.volatile && !block.volatile,
        scope: None,
    }
}
