//! Declares the kernel's memories, and makes the data behind them.

use kerneline_ir::interpret::Binding;
use kerneline_ir::{
    AtomicOp, Block, Constant, DataType, Input, Layout, Member, Memory, MemoryData, Ndarray, Order,
    Packing, Place, Precision, Scalar, Space, Struct, Type, Value,
};

use super::index::{Length, Ranged};
use super::{Generator, Mapping};
use crate::Flavor;

/// The words that each cell owns of a buffer with several views.
const WINDOW: i32 = 8;

const STD430: Layout = Layout::new(Packing::Std430);

/// A length that the kernel has to load. It is at least 1.
pub(super) struct Extent {
    name: &'static str,
    value: i32,
    pub(super) place: Place,
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) length: Length,
    pub(super) owner: Owner,
}

/// Which index an invocation has to use on an axis.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    /// Any.
    Nobody,
    /// This one.
    Always(Value),
    /// This one, unless the array is published.
    InTurns(Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Read,
    Written,
    /// Written by its owners in some epochs, and read by the workgroup in the others.
    Exchanged,
    /// Updated by all with one commutative operation, and never read.
    Accumulated(AtomicOp),
}

#[derive(Clone)]
pub(super) struct Array {
    pub(super) place: Place,
    pub(super) axes: Vec<Axis>,
    pub(super) role: Role,
    pub(super) scalar: Scalar,
    /// If the kernel works out one position from the indices: what it adds to that.
    pub(super) flat: Option<i32>,
    /// Whether it holds floats whose bits other views write as integers.
    pub(super) is_raw: bool,
}

impl Axis {
    fn free(length: Length) -> Self {
        Self { length, owner: Owner::Nobody }
    }

    pub(super) fn is_free(&self) -> bool {
        matches!(self.owner, Owner::Nobody)
    }
}

impl Generator<'_, '_> {
    fn uniform(&mut self, name: &str, value: i32) -> Memory {
        let known = self.b.kernel.memories.iter().find(|(_, memory)| memory.name == name);
        known.map(|(memory, _)| memory).unwrap_or_else(|| {
            self.data.set(name, value);
            self.b.kernel.memories.push(MemoryData::uniform(name, Type::I32))
        })
    }

    pub(super) fn hazard(&mut self) -> [Place; 2] {
        if self.hazard.is_none() {
            let rounds = self.numbers.i32(-1..=2);
            let far = if rounds > 0 { 0 } else { 1 << 20 };
            self.hazard =
                Some([self.uniform("rounds", rounds).into(), self.uniform("far", far).into()]);
        }
        self.hazard.clone().expect("it was just made")
    }

    fn new_binding(&mut self) -> u32 {
        self.next_binding += 1;
        self.next_binding - 1
    }

    fn block(&mut self, name: &str, space: Space, binding: u32, members: Vec<Member>) -> Memory {
        let ty = DataType::Struct(Struct { name: name.to_uppercase() + "_", members }.into());
        self.b
            .kernel
            .memories
            .push(MemoryData { binding: Some(binding), ..MemoryData::new(name, ty, space) })
    }

    /// Puts the extents in uniforms, in a uniform block or in a storage block.
    pub(super) fn declare_extents(&mut self, extents: impl Iterator<Item = (&'static str, i32)>) {
        let extents: Vec<_> = extents.collect();
        let rule = Block { packing: Packing::Std140, anonymous: false };
        let home = match self.choices.below(4) {
            _ if self.mapping == Mapping::Forall => None,
            2 => Some((Space::UniformBlock(rule), 0)),
            3 => Some((Space::Buffer(rule), self.new_binding())),
            _ => None,
        };
        let block = home.map(|(space, binding)| {
            let members = extents.iter().map(|&(name, _)| Member::new(name, Type::I32)).collect();
            let block = self.block("shape", space, binding, members);
            let words = extents.iter().map(|&(_, value)| value as u32).chain([0; 4]).take(4);
            self.data.bind(Binding::of(&self.b.kernel[block]).expect("blocks are bound"), words);
            Place::from(block)
        });
        for (&(name, value), index) in extents.iter().zip(0..) {
            let place = match &block {
                Some(block) => self.b.part(block, index),
                None => self.uniform(name, value).into(),
            };
            self.extents.push(Extent { name, value, place });
        }
    }

    fn value_of(&self, length: Length) -> i32 {
        length.extent.map_or(0, |extent| self.extents[extent].value) + length.plus
    }

    fn count(&self, axes: &[Axis]) -> i32 {
        axes.iter().map(|axis| self.value_of(axis.length)).product()
    }

    fn name(&self) -> String {
        format!("a{}", self.arrays.len())
    }

    fn any_scalar(&mut self) -> Scalar {
        self.choices.pick(&[Scalar::I32, Scalar::F32, Scalar::U32, Scalar::F32, Scalar::I32])
    }

    pub(super) fn declare_arrays(&mut self) {
        self.unit(Self::declare_output);
        if self.mapping == Mapping::Synchronized {
            self.unit(Self::declare_exchanged);
        }
        self.repeat(4, 70, |this| {
            let is_synchronized = this.mapping == Mapping::Synchronized;
            this.choices.weighted::<fn(&mut Self)>(&[
                (6, Self::declare_input),
                (3, Self::declare_output),
                (1, Self::declare_accumulator),
                (1, Self::declare_local),
                (1, Self::declare_table),
                (usize::from(is_synchronized), Self::declare_exchanged),
            ])(this);
        });
    }

    fn declare_input(&mut self) {
        let halo = self.choices.pick(&[0, 0, 2, 4]);
        let along = |axis: usize| Length { plus: halo, ..Length::named(axis) };
        let (x, y) = (Length::named(0), Length::named(1.min(self.rank() - 1)));
        let lengths = match self.choices.below(8) {
            0 => vec![Length::fixed(self.choices.pick(&[4, 8, 3, 16]))],
            1 => vec![self.sweep()],
            2 => vec![y, self.sweep()],
            3 => vec![self.sweep(), x],
            _ => (0..self.rank()).rev().map(along).collect(),
        };
        let scalar = self.any_scalar();
        self.declare_buffer(lengths.into_iter().map(Axis::free).collect(), Role::Read, scalar);
    }

    fn declare_output(&mut self) {
        let owned =
            |(axis, &index)| Axis { length: Length::named(axis), owner: Owner::Always(index) };
        let mut axes: Vec<_> = self.cell.iter().enumerate().rev().map(owned).collect();
        let free =
            Axis::free(self.choices.pick(&[Length::fixed(2), Length::fixed(4), self.sweep()]));
        match self.choices.below(7) {
            0 | 1 => {}
            2 => axes.insert(0, free),
            5 | 6 if self.mapping != Mapping::Forall => return self.declare_views(&axes),
            _ => axes.push(free),
        }
        let scalar = self.any_scalar();
        self.declare_buffer(axes, Role::Written, scalar);
    }

    fn declare_accumulator(&mut self) {
        use AtomicOp::{Add, And, Max, Min, Or, Xor};
        let op = self.choices.pick(&[Add, Min, Max, Or, And, Xor]);
        let scalar = self.any_scalar();
        let scalar =
            if scalar.is_float() && matches!(op, Or | And | Xor) { Scalar::U32 } else { scalar };
        self.declare_buffer(vec![Axis::free(Length::fixed(2))], Role::Accumulated(op), scalar);
    }

    fn declare_local(&mut self) {
        let (length, scalar) = (self.choices.pick(&[2, 3, 4]), self.any_scalar());
        let ty = DataType::from(Type::from(scalar)).array(Some(length as u32));
        let place = self.b.local(&self.name(), ty, Precision::High);
        self.add_array(place, vec![Axis::free(Length::fixed(length))], Role::Written, scalar, None);
        self.initialize(self.arrays.len() - 1);
    }

    fn declare_table(&mut self) {
        let (length, scalar) = (self.choices.pick(&[2, 3, 5]), self.any_scalar());
        let ty = DataType::from(Type::from(scalar)).array(Some(length as u32));
        let initial = (0..length).map(|_| Constant::splat(scalar.into(), self.numbers.i64(0..9)));
        let initial = initial.collect();
        let table = MemoryData { initial, ..MemoryData::new(self.name(), ty, Space::Table) };
        let place = self.b.kernel.memories.push(table).into();
        self.add_array(place, vec![Axis::free(Length::fixed(length))], Role::Read, scalar, None);
    }

    /// Shared memory, or a buffer with a part for each workgroup.
    fn declare_exchanged(&mut self) {
        let (scalar, local) = (self.any_scalar(), self.id(Input::LocalIndex));
        let length = Length::fixed(self.b.kernel.workgroup.iter().product::<u32>() as i32);
        self.scope.ranged.push(Ranged { value: local, low: 0, end: length });
        let window = Length::fixed(self.choices.pick(&[1, 2]));
        let mut axes = vec![Axis { length, owner: Owner::InTurns(local) }, Axis::free(window)];
        if self.flavor == Flavor::Any && self.choices.percent(25) {
            for axis in 0..self.rank() {
                let length = Length::fixed(self.data.groups[axis] as i32);
                axes.insert(
                    0,
                    Axis { length, owner: Owner::Always(self.id(Input::GroupId(axis as u8))) },
                );
            }
            return self.declare_buffer(axes, Role::Exchanged, scalar);
        }
        let ty = DataType::from(Type::from(scalar)).array(Some(self.count(&axes) as u32));
        let place = self.b.kernel.memories.push(MemoryData::new(self.name(), ty, Space::Shared));
        self.add_array(place.into(), axes, Role::Exchanged, scalar, Some(0));
        self.initialize(self.arrays.len() - 1);
    }

    fn add_array(
        &mut self,
        place: Place,
        axes: Vec<Axis>,
        role: Role,
        scalar: Scalar,
        flat: Option<i32>,
    ) {
        self.arrays.push(Array { place, axes, role, scalar, flat, is_raw: false });
    }

    /// A type of 1, 2 or 4 words with lanes of one scalar.
    fn element_type(&mut self, scalar: Scalar) -> DataType {
        let vector = |rows: u8| DataType::from(Type::vector(scalar, rows));
        match self.choices.below(14) {
            7 => vector(2),
            8 => vector(3),
            9 | 10 => vector(4),
            _ if self.mapping == Mapping::Forall => vector(1),
            11 if scalar.is_float() => Type::matrix(scalar, 2, 2).into(),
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

    fn bind(&mut self, binding: u32, count: i32, scalar: Scalar, is_exact: bool) {
        const EDGES: [i32; 6] = [i32::MIN, i32::MAX, -1, 1 << 30, 0x1_0001, -77];
        let (numbers, is_exact) = (&mut self.numbers, is_exact || self.flavor == Flavor::Portable);
        let words = (0..count).map(|_| match (scalar.is_float(), numbers.u8(..10)) {
            (true, _) if is_exact => (numbers.i32(-8..=8) as f32).to_bits(),
            (true, 0) => (-0_f32).to_bits(),
            // Tenths are inexact, so that a sum in another order gives other bits.
            (true, _) => (numbers.i32(-40..=40) as f32 / 10.0).to_bits(),
            (false, 0) => EDGES[usize::from(numbers.u8(..6))] as u32,
            (false, _) => numbers.i32(-2..=9) as u32,
        });
        self.data.bind(Binding::Storage(binding), words);
    }

    /// A buffer with one view: an ndarray in a `forall`, and otherwise a block.
    fn declare_buffer(&mut self, axes: Vec<Axis>, role: Role, scalar: Scalar) {
        let (binding, is_atomic) = (self.new_binding(), matches!(role, Role::Accumulated(_)));
        let element = if is_atomic { Type::from(scalar).into() } else { self.element_type(scalar) };
        let (place, count, flat) = if self.mapping == Mapping::Forall {
            let (memory, count) = self.ndarray(binding, &axes, element.clone());
            (memory.into(), count, None)
        } else {
            (self.view(binding, element.clone(), 0), self.count(&axes), Some(0))
        };
        self.bind(binding, count * words(&element), scalar, is_atomic);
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
        let space = Space::Ndarray(Ndarray { extents, order, offset, flat: false });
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

    /// One buffer under several views, of different types, at different offsets, and on the same
    /// binding or on others. In all of them, a cell's indices lead to the same [`WINDOW`].
    fn declare_views(&mut self, owned: &[Axis]) {
        let (first, scalar) = (self.new_binding(), self.any_scalar());
        self.bind(first, (self.count(owned) + 1) * WINDOW, scalar, false);
        let is_portable = self.flavor == Flavor::Portable;
        for number in 0..self.choices.pick(&[2, 2, 3]) {
            let own = if scalar.is_float() { scalar } else { self.any_scalar() };
            let own = if is_portable && own.is_float() { scalar } else { own };
            let element = self.element_type(own);
            let size = words(&element);
            let skipped = size * self.choices.between(0, 2);
            let place = if self.choices.percent(50) && number > 0 && !is_portable {
                let binding = self.new_binding();
                self.data.alias(
                    Binding::Storage(binding),
                    &Binding::Storage(first),
                    skipped as usize,
                );
                self.view(binding, element, 0)
            } else {
                self.view(first, element, skipped)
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

fn words(element: &DataType) -> i32 {
    STD430.array_stride(element) as i32 / 4
}
