//! Memories: everything that a kernel loads from or stores to, with what the host knows of it.

use std::sync::Arc;

use crate::{
    ConstExpr, Constant, Count, DataType, Dim, Member, Memory, Precision, Scope, Span, Type,
};

/// A buffer, ndarray, uniform, image, shared array or local variable.
#[derive(Clone, Debug, PartialEq)]
pub struct MemoryData {
    /// The variable's name. A block without an instance name repeats the block's name here.
    pub name: String,
    /// What it holds. For a block: a struct, or an array of structs with one binding each.
    pub ty: DataType,
    /// Where it lives.
    pub space: Space,
    /// The descriptor set, or bind group, that the binding is counted in.
    pub set: u32,
    /// The binding, if the source states one.
    pub binding: Option<u32>,
    /// The location of a uniform, a sampler or an image, if the source states one.
    pub location: Option<u32>,
    /// What the source promises about accesses.
    pub qualifiers: Qualifiers,
    /// The declared precision. Members of structs have their own.
    pub precision: Precision,
    /// The values of a table, or the default of a uniform or an override, in declaration order. Otherwise empty.
    pub initial: Vec<Constant>,
    /// For an image or a sampler with extents: its texels as an array in C order, with the width last.
    /// A host must bind a texture of just that size, and no index may be out of bounds.
    pub texels: Option<Ndarray>,
    /// For each outer array level, the length if specialization constants decide it. The type leaves
    /// those open. Empty if there is none.
    pub lengths: Vec<Option<ConstExpr>>,
    /// For an array of bindings: whether the invocations that run together may choose different ones.
    pub nonuniform: bool,
    /// For a [texture](Space::Texture): which halves of a combined sampler it is.
    pub sampling: Sampling,
    /// The declaration.
    pub span: Span,
}

/// The address space that a memory lives in.
#[derive(Clone, Debug, PartialEq)]
pub enum Space {
    /// One for each invocation. Reading what was never written gives any value.
    Local,
    /// A constant array of values, or of such arrays.
    Table,
    /// One for each workgroup.
    Shared,
    /// A storage block.
    Buffer(Block),
    /// A storage buffer whose type is one array level for each axis.
    Ndarray(Ndarray),
    /// A uniform block.
    UniformBlock(Block),
    /// A uniform outside any block.
    Uniform,
    /// Values that the host records with the dispatch, and binds no buffer for.
    PushConstant(Block),
    /// What buffer references point to: an array of blocks, whose index is a [pointer](crate::Scalar::Pointer).
    Pointee {
        /// The number in its pointers' type.
        id: u8,
        /// How the block is declared.
        block: Block,
        /// The stated alignment of its pointers, in bytes.
        align: Option<u32>,
    },
    /// A specialization constant: one scalar that the host may choose when it makes a pipeline.
    /// Its default is the memory's initial value.
    Override {
        /// The number that the host knows it by, if the source states one.
        id: Option<u32>,
    },
    /// An image, or an array of images.
    Image,
    /// A sampler, or an array of samplers.
    Texture,
    /// An atomic counter of type `u32`, or an array of them.
    Counter {
        /// The offset in its buffer, in bytes.
        offset: u32,
    },
}

impl Space {
    /// Whether what lies in it may state a [location](MemoryData::location).
    pub fn has_locations(&self) -> bool {
        matches!(self, Self::Uniform | Self::Texture | Self::Image)
    }

    /// How its block is declared, if it has one.
    pub fn block(&self) -> Option<Block> {
        match *self {
            Self::Buffer(block)
            | Self::UniformBlock(block)
            | Self::PushConstant(block)
            | Self::Pointee { block, .. } => Some(block),
            _ => None,
        }
    }

    /// Its [block](Self::block), for changing.
    pub fn block_mut(&mut self) -> Option<&mut Block> {
        match self {
            Self::Buffer(block)
            | Self::UniformBlock(block)
            | Self::PushConstant(block)
            | Self::Pointee { block, .. } => Some(block),
            _ => None,
        }
    }
}

/// Vulkan may bind a texture and the state that samples it apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sampling {
    /// Both on one binding, as in GL.
    #[default]
    Combined,
    /// The texels alone, which can be fetched and measured.
    Texture,
    /// The state alone. Of its type, only the array levels and `shadow` count.
    Sampler,
    /// Two such memories as code [combines](crate::Kernel::pair) them. No host binds it. Its address
    /// is the texture's indices, and then the sampler's.
    Pair {
        /// The memory with the texels.
        texture: Memory,
        /// The memory with the state.
        sampler: Memory,
    },
}

/// How a block is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// The rule that places its members.
    pub packing: Packing,
    /// Whether it lacks an instance name, so that its members are global names.
    pub anonymous: bool,
}

/// A rule for the offsets and strides in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Packing {
    /// Arrays and structs align to 16 bytes.
    Std140,
    /// Arrays and structs align as their contents do.
    Std430,
    /// Everything aligns as its scalars do.
    Scalar,
    /// The driver chooses, alike for equal declarations.
    Shared,
    /// The driver chooses freely.
    Packed,
}

/// The shape and layout of an ndarray. Its elements have std430 strides.
#[derive(Clone, Debug, PartialEq)]
pub struct Ndarray {
    /// The length of each axis.
    pub extents: Vec<Extent>,
    /// How indices map to a position.
    pub order: Order,
    /// An `i32` uniform that holds the position of the first element, if that may be other than 0.
    pub offset: Option<Memory>,
    /// Whether accesses give that position, and the memory's type is a single array level.
    pub flat: bool,
    /// Whether it is no parameter, but room that the host allocates from the extents, in C order.
    /// It keeps its contents from one dispatch to the next, and has any contents when a launch starts.
    pub is_temporary: bool,
}

impl Ndarray {
    /// A parameter in C order.
    pub fn new(extents: Vec<Extent>) -> Self {
        Self { extents, order: Order::C, offset: None, flat: false, is_temporary: false }
    }

    /// The uniforms that hold its extents, its strides and its offset, in that order.
    pub fn uniforms(&self) -> Vec<Memory> {
        let mut all = Vec::new();
        self.clone().for_each_uniform(&mut |uniform| all.push(*uniform));
        all
    }

    pub(crate) fn for_each_uniform(&mut self, visit: &mut impl FnMut(&mut Memory)) {
        for extent in &mut self.extents {
            match extent {
                Extent::Fixed(_) => {}
                Extent::Named(uniform) => visit(uniform),
                Extent::Formula(formula) => formula.for_each_uniform(visit),
            }
        }
        let strides =
            if let Order::Strided(strides) = &mut self.order { &mut **strides } else { &mut [] };
        strides.iter_mut().chain(&mut self.offset).for_each(visit);
    }

    /// The type of a memory of this shape.
    pub(crate) fn data_type(&self, element: DataType) -> DataType {
        if self.flat {
            return element.array(None);
        }
        self.extents.iter().rfold(element, |inner, extent| match *extent {
            Extent::Fixed(length) => inner.array(Some(length)),
            Extent::Named(_) | Extent::Formula(_) => inner.array(None),
        })
    }
}

/// The length of an axis. It is never negative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    /// Known when compiling.
    Fixed(u32),
    /// The value of an `i32` uniform.
    Named(Memory),
    /// A formula of such uniforms, as in `f32[w + 1]`.
    Formula(Count),
}

impl Extent {
    /// The longest axis. It leaves room to step past the end without wrapping.
    pub const MAX: u32 = (1 << 31) - (1 << 20);
}

/// How an ndarray's indices map to a position. In a written array, no two map to the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last axis is contiguous.
    C,
    /// The first axis is contiguous.
    Fortran,
    /// An `i32` uniform for each axis holds its stride, in elements.
    Strided(Vec<Memory>),
}

/// Promises and demands about the accesses to a memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Qualifiers {
    /// No memory on another binding overlaps it.
    pub restrict: bool,
    /// The kernel doesn't write it.
    pub readonly: bool,
    /// The kernel doesn't read it.
    pub writeonly: bool,
    /// Other invocations' writes may appear at any time.
    pub coherent: bool,
    /// Any write may appear at any time.
    pub volatile: bool,
    /// Among whom it is `coherent`, if the source says. [`Scope::Invocation`] stands for `nonprivate`.
    pub scope: Option<Scope>,
}

impl MemoryData {
    /// A memory of full precision, with no binding and no qualifiers.
    pub fn new(name: impl Into<String>, ty: impl Into<DataType>, space: Space) -> Self {
        Self {
            name: name.into(),
            ty: ty.into(),
            space,
            set: 0,
            binding: None,
            location: None,
            qualifiers: Qualifiers::default(),
            precision: Precision::High,
            initial: Vec::new(),
            texels: None,
            lengths: Vec::new(),
            nonuniform: false,
            sampling: Sampling::Combined,
            span: Span::NONE,
        }
    }

    /// A uniform outside any block, with no stated location.
    pub fn uniform(name: impl Into<String>, ty: Type) -> Self {
        Self::new(name, ty, Space::Uniform)
    }

    /// Whether it is bound as a storage buffer.
    pub fn is_storage(&self) -> bool {
        matches!(self.space, Space::Buffer(_) | Space::Ndarray(_))
    }

    /// The shape of an ndarray, or of an image or a sampler that has [extents](Self::texels).
    pub fn shape(&self) -> Option<&Ndarray> {
        if let Space::Ndarray(ndarray) = &self.space { Some(ndarray) } else { self.texels.as_ref() }
    }

    /// The [shape](Self::shape), for changing.
    pub fn shape_mut(&mut self) -> Option<&mut Ndarray> {
        match &mut self.space {
            Space::Ndarray(ndarray) => Some(ndarray),
            _ => self.texels.as_mut(),
        }
    }

    /// Whether it is an ndarray or an image that [the host allocates](Ndarray::is_temporary).
    pub fn is_temporary(&self) -> bool {
        self.shape().is_some_and(|shape| shape.is_temporary)
    }

    /// How code names a member of this block: after the instance's name, if there is one.
    pub fn path_to(&self, member: &Member) -> String {
        match self.space.block() {
            Some(block) if block.anonymous => member.name.clone(),
            _ => format!("{}.{}", self.name, member.name),
        }
    }

    /// Whether it holds the same values throughout a dispatch, whatever the kernel writes.
    pub fn is_constant(&self) -> bool {
        matches!(self.space, Space::Table | Space::UniformBlock(_)) || self.is_set_by_value()
    }

    /// Whether the host gives it values by its name, and binds nothing to it.
    pub fn is_set_by_value(&self) -> bool {
        matches!(self.space, Space::Uniform | Space::PushConstant(_) | Space::Override { .. })
    }

    /// Whether a host binds it or sets it.
    pub fn is_interface(&self) -> bool {
        !matches!(self.space, Space::Local | Space::Table | Space::Shared | Space::Pointee { .. })
            && !matches!(self.sampling, Sampling::Pair { .. })
    }

    /// Whether every access must happen as written: never merged, moved or removed.
    pub fn is_volatile(&self) -> bool {
        let demands = |qualifiers: &Qualifiers| qualifiers.coherent || qualifiers.volatile;
        let member_demands = match self.ty.peel_arrays().0 {
            DataType::Struct(block) => {
                block.members.iter().any(|member| demands(&member.qualifiers))
            }
            _ => false,
        };
        demands(&self.qualifiers) || member_demands || matches!(self.space, Space::Counter { .. })
    }

    /// Takes `writeonly` from it and from its members.
    pub fn allow_reads(&mut self) {
        self.requalify(|qualifiers| qualifiers.writeonly = false);
    }

    /// Takes `readonly` from it and its members.
    pub fn allow_writes(&mut self) {
        self.requalify(|qualifiers| qualifiers.readonly = false);
    }

    fn requalify(&mut self, change: impl Fn(&mut Qualifiers)) {
        change(&mut self.qualifiers);
        let mut ty = &mut self.ty;
        while let DataType::Array(element, _) = ty {
            ty = Arc::make_mut(element);
        }
        if let DataType::Struct(block) = ty {
            let members = &mut Arc::make_mut(block).members;
            members.iter_mut().for_each(|member| change(&mut member.qualifiers));
        }
    }

    /// Its bytes on a target that holds numbers of 8 and 16 bits in 32, as GL does in shared memory.
    pub fn widened_bytes(&self) -> u64 {
        let widen =
            |ty: Type| if ty.scalar.is_small() { ty.with_scalar(ty.scalar.word()) } else { ty };
        crate::Layout::of(self).size(&self.ty.map_values(&|ty| widen(ty).into()))
    }

    /// How many leading indices choose among bindings, as in an array of blocks or of images.
    pub fn binding_levels(&self) -> usize {
        match self.space {
            Space::Buffer(_) | Space::UniformBlock(_) | Space::Image | Space::Texture => {
                self.ty.peel_arrays().1
            }
            Space::Pointee { .. } => 1,
            _ => 0,
        }
    }

    /// The stated bindings, of which an array of blocks or of images has several.
    pub fn bindings(&self) -> Option<std::ops::Range<u32>> {
        let (mut ty, mut count) = (&self.ty, 1_u32);
        for _ in 0..self.binding_levels() {
            if let DataType::Array(element, length) = ty {
                (ty, count) = (element, count.saturating_mul(length.unwrap_or(u32::MAX)));
            }
        }
        self.binding.map(|first| first..first.saturating_add(count))
    }

    /// Whether both state a common binding, which makes them views of one buffer or image.
    pub fn shares_binding(&self, other: &Self) -> bool {
        let same_kind = (self.is_storage() && other.is_storage())
            || matches!((&self.space, &other.space), (Space::Image, Space::Image));
        let overlap = self
            .bindings()
            .zip(other.bindings())
            .is_some_and(|(a, b)| a.start < b.end && b.start < a.end);
        same_kind && self.set == other.set && overlap
    }

    /// Whether a host may back this memory and a different one with the same bytes.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let promised = self.qualifiers.restrict || other.qualifiers.restrict;
        self.shares_binding(other)
            || (!promised && self.backing().is_some() && self.backing() == other.backing())
    }

    /// The kind of host object behind it, if a kernel can write to one of that kind.
    pub fn backing(&self) -> Option<Backing> {
        match (&self.space, self.ty.peel_arrays().0) {
            (
                Space::Buffer(_)
                | Space::Ndarray(_)
                | Space::Counter { .. }
                | Space::Pointee { .. },
                _,
            ) => Some(Backing::Buffer),
            (_, DataType::Image(texture) | DataType::Sampler(texture)) => {
                Some(if texture.dim == Dim::Buffer { Backing::Buffer } else { Backing::Texture })
            }
            _ => None,
        }
    }
}

/// A kind of host object. Memories of different kinds never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backing {
    /// Behind storage blocks, counters and buffer textures.
    Buffer,
    /// Behind all other images and samplers.
    Texture,
}
