//! Declares the kernel's extents and arrays, and who may touch which element.

use kerneline_ir::interpret::Binding;
use kerneline_ir::{
    AtomicOp, Block, Constant, DataType, Input, Member, Memory, MemoryData, Packing, Place,
    Precision, Scalar, Space, Struct, Type, Value,
};

use super::index::{Length, Ranged};
use super::{Generator, Mapping, SHAPE};
use crate::Flavor;

/// A length that the kernel has to load. It is at least 1.
pub(super) struct Extent {
    pub(super) name: &'static str,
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

impl Array {
    pub(super) fn is_readable(&self) -> bool {
        !matches!(self.role, Role::Accumulated(_))
    }
}

impl Axis {
    pub(super) fn free(length: Length) -> Self {
        Self { length, owner: Owner::Nobody }
    }

    pub(super) fn is_free(&self) -> bool {
        matches!(self.owner, Owner::Nobody)
    }
}

impl Generator<'_, '_> {
    pub(super) fn uniform(&mut self, name: &str, value: i32) -> Memory {
        let known = self.b.kernel.memories.iter().find(|(_, memory)| memory.name == name);
        known.map(|(memory, _)| memory).unwrap_or_else(|| {
            self.data.set(name, value);
            self.b.kernel.memories.push(MemoryData::uniform(name, Type::I32))
        })
    }

    pub(super) fn hazard(&mut self) -> [Place; 2] {
        if self.hazard.is_none() {
            let iterations = self.numbers.i32(-1..=2);
            let far = if iterations > 0 { 0 } else { 1 << 20 };
            self.hazard = Some([
                self.uniform("iterations", iterations).into(),
                self.uniform("far", far).into(),
            ]);
        }
        self.hazard.clone().expect("it was just made")
    }

    pub(super) fn new_binding(&mut self) -> u32 {
        self.next_binding += 1;
        self.next_binding - 1
    }

    pub(super) fn block(
        &mut self,
        name: &str,
        space: Space,
        binding: u32,
        members: Vec<Member>,
    ) -> Memory {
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
            let block = self.block(SHAPE, space, binding, members);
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

    pub(super) fn value_of(&self, length: Length) -> i32 {
        length.extent.map_or(0, |extent| self.extents[extent].value) + length.plus
    }

    pub(super) fn count(&self, axes: &[Axis]) -> i32 {
        axes.iter().map(|axis| self.value_of(axis.length)).product()
    }

    pub(super) fn name(&self) -> String {
        format!("a{}", self.b.kernel.memories.len())
    }

    pub(super) fn any_scalar(&mut self) -> Scalar {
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
        let axes = Vec::from_iter(lengths.into_iter().map(Axis::free));
        let is_plane = axes.len() == 2 && self.count(&axes) > 0;
        if is_plane && self.flavor == Flavor::Any && self.choices.percent(25) {
            return self.declare_texture(&axes, scalar);
        }
        self.declare_buffer(axes, Role::Read, scalar);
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
        if self.choices.percent(12) && axes.len() == 2 && self.flavor == Flavor::Any {
            return self.declare_image(&axes, scalar);
        }
        self.declare_buffer(axes, Role::Written, scalar);
    }

    /// An array for one invocation alone.
    pub(super) fn declare_private(&mut self) {
        let (length, scalar) =
            (self.choices.pick(&[Length::fixed(2), self.sweep()]), self.any_scalar());
        self.declare_buffer(vec![Axis::free(length)], Role::Written, scalar);
    }

    pub(super) fn declare_accumulator(&mut self) {
        use AtomicOp::{Add, And, Max, Min, Mul, Or, Sub, Xor};
        let op = self.choices.pick(&[Add, Min, Max, Or, And, Xor, Sub, Mul]);
        let scalar = self.any_scalar();
        let scalar = if scalar.is_float() && matches!(op, Or | And | Xor | Sub | Mul) {
            Scalar::U32
        } else {
            scalar
        };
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

    pub(super) fn add_array(
        &mut self,
        place: Place,
        axes: Vec<Axis>,
        role: Role,
        scalar: Scalar,
        flat: Option<i32>,
    ) {
        self.arrays.push(Array { place, axes, role, scalar, flat, is_raw: false });
    }
}
