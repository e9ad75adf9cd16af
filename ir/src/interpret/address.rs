//! From an address, which is a list of indices, to words of memory.

use std::ops::Range;

use smallvec::SmallVec;

use super::Data;
use crate::op::Register;
use crate::{
    DataType, Diagnostic, Kernel, Layout, Memory, MemoryData, Ndarray, Order, Scalar, Space, Type,
    Value,
};

/// One index that is known only when it runs.
pub(super) struct Index {
    pub(super) register: Register,
    pub(super) stride: i64,
    /// `None` if only the end of the buffer bounds it.
    pub(super) length: Option<u32>,
    /// Its position in the address.
    pub(super) level: usize,
}

/// An address, ready to be followed. Distances are in bytes.
pub(super) struct Path {
    /// The indices that choose among the bindings of an array of blocks or textures.
    pub(super) bindings: Vec<Index>,
    pub(super) base: i64,
    pub(super) indices: SmallVec<[Index; 2]>,
    /// What it leads to. It ends early at an image, and leaves the coordinates to the caller.
    pub(super) target: DataType,
    /// The distance of each lane of a value from its first.
    pub(super) lanes: SmallVec<[usize; 4]>,
    /// The rules at the target.
    pub(super) layout: Layout,
    /// Whether the memory, or a member on the way, is `coherent` or `volatile`.
    pub(super) volatile: bool,
}

fn signed(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}

/// The bits of the lane that starts at a byte of some words.
pub fn read_lane(words: &[u32], byte: usize, scalar: Scalar) -> u64 {
    let high = if scalar.bits() == 64 { u64::from(words[byte / 4 + 1]) << 32 } else { 0 };
    scalar.fit(high | u64::from(words[byte / 4] >> (byte % 4 * 8)))
}

/// Writes that lane, and leaves the other bytes of its word alone.
pub fn write_lane(words: &mut [u32], byte: usize, scalar: Scalar, bits: u64) {
    let (mask, shift) = (u32::MAX >> 32_u32.saturating_sub(scalar.bits()), byte % 4 * 8);
    words[byte / 4] = words[byte / 4] & !(mask << shift) | (bits as u32 & mask) << shift;
    if scalar.bits() == 64 {
        words[byte / 4 + 1] = (bits >> 32) as u32;
    }
}

impl Path {
    pub(super) fn new(
        kernel: &Kernel,
        data: &Data,
        memory: Memory,
        address: &[Value],
        register: &mut impl FnMut(Value) -> Register,
    ) -> Result<Self, Diagnostic> {
        let memory = &kernel[memory];
        let shape = AxisStrides::of(kernel, memory, data)?;
        let mut path = Self::start(memory, &shape, data.layout(memory));
        // Inside a matrix that is stored by rows, a column's lanes are not adjacent.
        let mut lane_stride = None;
        for (level, &index) in address.iter().enumerate() {
            let (mut stride, mut length) = (0, path.target.length());
            let known = kernel.as_int(index);
            match &path.target {
                DataType::Image(_) | DataType::Sampler(_) => break,
                DataType::Struct(fields) => {
                    let at = known.unwrap_or(0) as usize;
                    let member = &fields.members[at];
                    path.base = path.base.saturating_add(signed(path.layout.offsets(fields)[at]));
                    path.volatile |= member.qualifiers.coherent || member.qualifiers.volatile;
                    path.layout = path.layout.inside(member);
                    path.target = member.ty.clone();
                    continue;
                }
                DataType::Array(..) if level < shape.axes.len() => {
                    (length, stride) = (Some(shape.axes[level].0), shape.axes[level].1);
                }
                DataType::Array(..) if level < memory.binding_levels() => {}
                DataType::Array(element, _) => stride = signed(path.layout.array_stride(element)),
                &DataType::Value(ty) => {
                    let (column, lane) = path.layout.lane_strides(ty);
                    let lane = *lane_stride.get_or_insert(lane);
                    stride = signed(if ty.is_matrix() { column } else { lane });
                }
            }
            let index = Index { register: register(index), stride, length, level };
            if level < memory.binding_levels() {
                path.bindings.push(index);
            } else {
                path.indices.push(index);
            }
            path.target = path.target.step(known).expect("the verifier has followed this address");
        }
        if let Some(ty) = path.target.as_value() {
            path.lanes = value_lanes(ty, path.layout, lane_stride).collect();
        }
        Ok(path)
    }

    /// The words that it may lead to, in a memory that starts at word `first`.
    pub(super) fn reach(&self, first: usize) -> Range<usize> {
        let is_forward = self.base >= 0 && self.indices.iter().all(|index| index.stride >= 0);
        if !is_forward || self.lanes.is_empty() {
            return 0..usize::MAX;
        }
        let start = first.saturating_mul(4).saturating_add(self.base as usize);
        let spans = self.indices.iter().map(|index| {
            let steps = index.length.map_or(usize::MAX, |length| length.saturating_sub(1) as usize);
            steps.saturating_mul(index.stride as usize)
        });
        start / 4..spans.fold(start.saturating_add(self.bytes()), usize::saturating_add).div_ceil(4)
    }

    /// The distance from the start of the value to its end.
    pub(super) fn bytes(&self) -> usize {
        let last = self.lanes.last().zip(self.target.as_value());
        last.map_or(0, |(last, ty)| last + ty.scalar.bytes() as usize)
    }

    fn start(memory: &MemoryData, shape: &AxisStrides, layout: Layout) -> Self {
        let (base, is_counter) = match memory.space {
            Space::Counter { offset } => (signed(offset.into()), true),
            _ => (shape.base, false),
        };
        Self {
            bindings: Vec::new(),
            base,
            indices: SmallVec::new(),
            target: memory.ty.clone(),
            lanes: SmallVec::new(),
            layout,
            volatile: is_counter || memory.qualifiers.coherent || memory.qualifiers.volatile,
        }
    }
}

/// The distance of each lane of a value from its first.
fn value_lanes(ty: Type, layout: Layout, lane_stride: Option<u64>) -> impl Iterator<Item = usize> {
    let (column_stride, own_stride) = layout.lane_strides(ty);
    let (lane_stride, rows) = (lane_stride.unwrap_or(own_stride), u64::from(ty.rows));
    (0..ty.lanes() as u64)
        .map(move |lane| (lane / rows * column_stride + lane % rows * lane_stride) as usize)
}

/// Calls `visit` for each value in data that starts at byte `first`, in declaration order, with its
/// type and the byte at which each lane starts. An array of unknown length counts as empty.
pub fn for_each_value(
    ty: &DataType,
    layout: Layout,
    first: usize,
    visit: &mut impl FnMut(Type, &mut dyn Iterator<Item = usize>),
) {
    match ty {
        &DataType::Value(ty) => visit(ty, &mut value_lanes(ty, layout, None).map(|at| first + at)),
        DataType::Array(element, length) => {
            let stride = signed(layout.array_stride(element)) as usize;
            for index in 0..length.unwrap_or(0) as usize {
                for_each_value(element, layout, first + index * stride, visit);
            }
        }
        DataType::Struct(fields) => {
            for (member, offset) in fields.members.iter().zip(layout.offsets(fields)) {
                let first = first + signed(offset) as usize;
                for_each_value(&member.ty, layout.inside(member), first, visit);
            }
        }
        DataType::Image(_) | DataType::Sampler(_) => {}
    }
}

/// Where the elements of an ndarray lie, in bytes. Empty for a flat one and for other memories.
#[derive(Default)]
pub(super) struct AxisStrides {
    pub(super) base: i64,
    /// The length and the stride of each axis.
    pub(super) axes: Vec<(u32, i64)>,
}

impl AxisStrides {
    pub(super) fn of(
        kernel: &Kernel,
        memory: &MemoryData,
        data: &Data,
    ) -> Result<Self, Diagnostic> {
        match &memory.space {
            Space::Ndarray(ndarray) if !ndarray.flat => {
                let element = Layout::of(memory).array_stride(memory.ty.peel_arrays().0);
                Self::new(kernel, ndarray, signed(element), data)
            }
            _ => Ok(Self::default()),
        }
    }

    /// The shape, with elements that are `element` apart.
    pub(super) fn new(
        kernel: &Kernel,
        ndarray: &Ndarray,
        element: i64,
        data: &Data,
    ) -> Result<Self, Diagnostic> {
        let number = |uniform: Memory| data.number(&kernel[uniform]);
        let scaled = |uniform: Memory| Ok(i64::from(number(uniform)?).saturating_mul(element));
        let mut axes = Vec::new();
        for extent in ndarray.geometry().extents {
            axes.push((extent.try_evaluate(&number)?.max(0) as u32, 0));
        }
        let pack = |stride: i64, axis: &mut (u32, i64)| {
            axis.1 = stride;
            stride.saturating_mul(axis.0.into())
        };
        match &ndarray.order {
            Order::C => _ = axes.iter_mut().rfold(element, pack),
            Order::Fortran => _ = axes.iter_mut().fold(element, pack),
            Order::Strided(strides) => {
                for (axis, &stride) in axes.iter_mut().zip(strides) {
                    axis.1 = scaled(stride)?;
                }
            }
        }
        Ok(Self { base: ndarray.offset.map_or(Ok(0), scaled)?, axes })
    }
}
