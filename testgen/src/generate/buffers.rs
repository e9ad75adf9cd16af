//! What lies behind the arrays that a host binds: blocks, ndarrays, views and images, with their data.

use kerneline_ir::interpret::Binding;
use kerneline_ir::{
    AtomicOp, Block, Constant, DataType, Dim, ImageFormat, Layout, Member, Memory, MemoryData,
    Ndarray, Order, Packing, Place, Scalar, Space, Struct, TextureType, Type,
};

use super::arrays::{Array, Axis, Role};
use super::index::Length;
use super::{Generator, Mapping};

/// The bytes that each cell owns of a buffer with several views.
const WINDOW: i32 = 32;

const STD430: Layout = Layout::new(Packing::Std430);

impl Generator<'_, '_> {
    /// A type with room for 1, 2 or 4 lanes of one scalar.
    fn element_type(&mut self, scalar: Scalar) -> DataType {
        let vector = |rows: u8| DataType::from(Type::vector(scalar, rows));
        match self.choices.below(14) {
            7 => vector(2),
            8 => vector(3),
            9 | 10 => vector(4),
            _ if self.mapping == Mapping::Forall => vector(1),
            11 if scalar == Scalar::F32 => Type::matrix(scalar, 2, 2).into(),
            12 => vector(1).array(Some(2)),
            13 => {
                let members = [("p", 1), ("q", 1), ("r", 2)]
                    .map(|(name, rows)| Member::new(name, vector(rows)));
                DataType::Struct(
                    Struct { name: format!("Cell_{scalar}"), members: members.into() }.into(),
                )
            }
            _ => vector(1),
        }
    }

    fn bind(&mut self, binding: u32, bytes: i32, scalar: Scalar, is_exact: bool) {
        let words = self.words((bytes + 3) / 4, scalar, is_exact);
        self.data.bind(Binding::Storage(binding), words);
    }

    fn words(&mut self, count: i32, scalar: Scalar, is_exact: bool) -> Vec<u32> {
        const EDGES: [i32; 6] = [i32::MIN, i32::MAX, -1, 1 << 30, 0x1_0001, -77];
        let (numbers, is_exact) = (&mut self.numbers, is_exact || self.flavor.is_portable());
        let words = (0..count).map(|_| match (scalar.is_float(), numbers.u8(..10)) {
            _ if scalar == Scalar::F16 => {
                let halves = [(); 2].map(|()| numbers.i64(-8..=8));
                let halves = Constant::from_ints(Type::vector(scalar, 2), halves);
                (halves.bits()[0] | halves.bits()[1] << 16) as u32
            }
            (false, 1..) if scalar.is_small() => numbers.u32(..),
            (true, _) if is_exact => (numbers.i32(-8..=8) as f32).to_bits(),
            (true, 0) => {
                [-0.0, -0.0, f32::INFINITY, f32::NAN][usize::from(numbers.u8(..4))].to_bits()
            }
            // Tenths are inexact, so that a sum in another order gives other bits.
            (true, _) => (numbers.i32(-40..=40) as f32 / 10.0).to_bits(),
            (false, 0) => EDGES[usize::from(numbers.u8(..6))] as u32,
            (false, _) => numbers.i32(-2..=9) as u32,
        });
        words.collect()
    }

    /// A buffer with one view: an ndarray in a `forall`, and otherwise a block.
    pub(super) fn declare_buffer(&mut self, axes: Vec<Axis>, role: Role, scalar: Scalar) {
        let (binding, is_atomic) = (self.new_binding(), matches!(role, Role::Accumulated(_)));
        let stored = match (role, self.stored_as(scalar)) {
            // A half would round a sum, and words can do only some updates of 64 bits.
            (Role::Accumulated(AtomicOp::Add | AtomicOp::Or | AtomicOp::Xor), it)
                if it.is_int() =>
            {
                it
            }
            (Role::Accumulated(_), it) if !it.is_int() || !it.is_small() => scalar,
            (_, it) => it,
        };
        let element = if is_atomic { Type::from(stored).into() } else { self.element_type(stored) };
        let (place, count, flat) = if self.mapping == Mapping::Forall {
            let (memory, count) = self.ndarray(binding, &axes, element.clone());
            (memory.into(), count, None)
        } else {
            (self.view(binding, element.clone(), 0), self.count(&axes), Some(0))
        };
        self.bind(binding, count * bytes(&element), stored, is_atomic);
        let is_ndarray = flat.is_none();
        let qualifiers = &mut self.b.kernel[place.memory].qualifiers;
        qualifiers.restrict = self.choices.percent(40) || is_ndarray;
        qualifiers.readonly = (self.choices.percent(50) || is_ndarray) && role == Role::Read;
        qualifiers.volatile = self.choices.percent(4) && !is_ndarray;
        self.add_array(place, axes, role, scalar, flat);
    }

    /// Returns the memory, and the elements that its buffer needs.
    fn ndarray(&mut self, binding: u32, axes: &[Axis], element: DataType) -> (Memory, i32) {
        let (name, mut count) = (self.name(), self.count(axes));
        let extents = axes.iter().map(|axis| self.ndarray_extent(axis.length)).collect();
        let order = match self.choices.below(6) {
            4 => Order::Fortran,
            5 => {
                count = 2;
                let strides = axes.iter().enumerate().map(|(number, axis)| {
                    let stride = self.uniform(&format!("{name}_stride{number}"), count);
                    count = count * self.value_of(axis.length) + 1;
                    stride
                });
                Order::Strided(strides.collect())
            }
            _ => Order::C,
        };
        let offset =
            matches!(order, Order::Strided(_)).then(|| self.uniform(&format!("{name}_offset"), 1));
        let ty = axes.iter().fold(element, |ty, _| ty.array(None));
        let space = Space::Ndarray(Ndarray { order, offset, ..Ndarray::new(extents) });
        let memory = MemoryData { binding: Some(binding), ..MemoryData::new(name, ty, space) };
        (self.b.kernel.memories.push(memory), count)
    }

    fn ndarray_extent(&mut self, length: Length) -> kerneline_ir::Extent {
        let Some(extent) = length.extent else {
            return kerneline_ir::Extent::Fixed(length.plus as u32);
        };
        let mut name = self.extents[extent].name.to_owned();
        name.extend((length.plus != 0).then(|| format!("_plus{}", length.plus)));
        kerneline_ir::Extent::Named(self.uniform(&name, self.value_of(length)))
    }

    /// A block whose array of `element` follows `header` words.
    fn view(&mut self, binding: u32, element: DataType, header: i32) -> Place {
        let is_matrix = element.as_value().is_some_and(Type::is_matrix);
        let row_major = is_matrix && self.choices.percent(50);
        let header = (header > 0).then(|| DataType::from(Type::I32).array(Some(header as u32)));
        let mut members = Vec::from_iter(header.map(|ty| Member::new("header", ty)));
        members.push(Member { row_major, ..Member::new("at", element.array(None)) });
        let space = Space::Buffer(Block { packing: Packing::Std430, anonymous: false });
        let last = members.len() as u32 - 1;
        let block = self.block(&self.name(), space, binding, members);
        self.b.part(&block.into(), last)
    }

    fn bind_plane(&mut self, binding: Binding, axes: &[Axis], scalar: Scalar) {
        let [height, width] = [0, 1].map(|axis| self.value_of(axes[axis].length) as u32);
        let words = self.words(4 * self.count(axes), scalar, false);
        self.data.bind_texture(binding, [width, height, 1, 1], words);
    }

    /// An input whose elements are fetched as texels.
    pub(super) fn declare_texture(&mut self, axes: &[Axis], scalar: Scalar) {
        let unit = self.new_binding();
        self.bind_plane(Binding::Texture(unit), axes, scalar);
        let data =
            MemoryData::new(self.name(), DataType::Sampler(plane(scalar, None)), Space::Texture);
        let sampler = self.b.kernel.memories.push(MemoryData { binding: Some(unit), ..data });
        self.add_array(sampler.into(), axes.to_vec(), Role::Read, scalar, None);
    }

    /// An image of one channel, so that a load doesn't give what was stored, perhaps on two units.
    pub(super) fn declare_image(&mut self, axes: &[Axis], scalar: Scalar) {
        let format = ImageFormat::all().find(|it| it.is_word() && it.scalar() == scalar);
        let (ty, first) = (plane(scalar, format), self.new_binding());
        self.bind_plane(Binding::Image(first), axes, scalar);
        for unit in [first].into_iter().chain(self.choices.percent(40).then(|| self.new_binding()))
        {
            self.data.alias(Binding::Image(unit), &Binding::Image(first), 0);
            let image = MemoryData::new(self.name(), DataType::Image(ty.clone()), Space::Image);
            let image = self.b.kernel.memories.push(MemoryData { binding: Some(unit), ..image });
            self.add_array(image.into(), axes.to_vec(), Role::Written, scalar, None);
        }
    }

    /// One buffer under several views, of different types, at different offsets, and on the same
    /// binding or on others. In all of them, a cell's indices lead to the same [`WINDOW`].
    pub(super) fn declare_views(&mut self, owned: &[Axis]) {
        let (first, scalar) = (self.new_binding(), self.any_scalar());
        self.bind(first, (self.count(owned) + 1) * WINDOW, scalar, false);
        let is_portable = self.flavor.is_portable();
        for number in 0..self.choices.pick(&[2, 2, 3]) {
            let own = if scalar.is_float() { scalar } else { self.any_scalar() };
            let own = if is_portable && own.is_float() { scalar } else { own };
            let stored = Some(self.stored_as(own)).filter(|it| it.is_int() && it.is_small());
            let element = self.element_type(stored.unwrap_or(own));
            let size = bytes(&element);
            let skipped = size.max(4) * self.choices.between(0, 2);
            let place = if self.choices.percent(50) && number > 0 && !is_portable {
                let binding = self.new_binding();
                self.data.alias(
                    Binding::Storage(binding),
                    &Binding::Storage(first),
                    skipped as usize / 4,
                );
                self.view(binding, element, 0)
            } else {
                self.view(first, element, skipped / 4)
            };
            let role =
                if self.choices.percent(15) && number > 0 { Role::Read } else { Role::Written };
            self.b.kernel[place.memory].qualifiers.readonly = role == Role::Read;
            let axes = [owned, &[Axis::free(Length::fixed(WINDOW / size))]].concat();
            let (flat, is_raw) = (Some((WINDOW - skipped) / size), own.is_float() && own != scalar);
            self.arrays.push(Array { place, axes, role, scalar: own, flat, is_raw });
        }
    }
}

fn plane(scalar: Scalar, format: Option<ImageFormat>) -> TextureType {
    TextureType { dim: Dim::D2, scalar, arrayed: false, multisampled: false, shadow: false, format }
}

fn bytes(element: &DataType) -> i32 {
    STD430.array_stride(element) as i32
}
