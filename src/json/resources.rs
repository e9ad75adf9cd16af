//! Describes what a host binds or sets: buffers, uniforms, images, samplers and counters.

use cranelift_entity::EntitySet;
use kerneline_ir::{
    Constant, DataType, Extent, InstKind, Kernel, Layout, Memory, MemoryData, Ndarray, Order,
    Packing, Scalar, Space,
};
use serde::Serialize;

use super::Formula;
use super::types::{Field, StructEntry, TypeEntry, Types, lengths};
use crate::back::glsl::{Names, as_block};
use crate::dialect::{format_name, packing_name, qualifier_names};

#[derive(Default, Serialize)]
pub(super) struct Resources<'a> {
    storage_buffers: Vec<Resource<'a, Buffer<'a>>>,
    uniform_buffers: Vec<Resource<'a, Buffer<'a>>>,
    uniforms: Vec<Resource<'a, Uniform>>,
    images: Vec<Resource<'a, Uniform>>,
    samplers: Vec<Resource<'a, Uniform>>,
    counters: Vec<Resource<'a, Uniform>>,
    structs: Vec<StructEntry<'a>>,
}

#[derive(Serialize)]
struct Resource<'a, T> {
    /// What GL knows it by.
    name: &'a str,
    source_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    binding: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    qualifiers: Vec<&'static str>,
    read: bool,
    written: bool,
    #[serde(flatten)]
    details: T,
}

#[derive(Serialize)]
struct Buffer<'a> {
    /// The lengths of an array of blocks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lengths: Vec<Option<u32>>,
    packing: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    members: Vec<Field<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ndarray: Option<Shape<'a>>,
}

#[derive(Serialize)]
struct Shape<'a> {
    shape: Vec<Formula<'a>>,
    order: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    strides: Vec<Formula<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first: Option<Formula<'a>>,
    /// The name of a second block on the same binding.
    #[serde(skip_serializing_if = "Option::is_none")]
    vector_view: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    temporary: bool,
}

#[derive(Serialize)]
struct Uniform {
    #[serde(flatten)]
    ty: TypeEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<String>,
    /// All lanes, in declaration order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    default: Vec<serde_json::Value>,
}

impl<'a> Resources<'a> {
    pub fn of(kernel: &'a Kernel, names: &'a Names) -> Self {
        let mut describer = Describer::new(kernel, names);
        let mut all = Self::default();
        for (memory, data) in kernel.memories.iter().filter(|&(memory, _)| names.declares(memory)) {
            match data.space {
                Space::Buffer(_) if kernel.viewed_array(memory).is_some() => {}
                Space::Buffer(_) => all.storage_buffers.extend(describer.block(memory)),
                Space::Ndarray(ref shape) => {
                    all.storage_buffers.push(describer.ndarray(memory, shape));
                }
                Space::UniformBlock(_) => all.uniform_buffers.extend(describer.block(memory)),
                Space::Uniform => all.uniforms.push(describer.uniform(memory)),
                Space::Image => all.images.push(describer.uniform(memory)),
                Space::Texture => all.samplers.push(describer.uniform(memory)),
                Space::Counter { .. } => all.counters.push(describer.uniform(memory)),
                Space::Local | Space::Table | Space::Shared => {}
            }
        }
        Self { structs: describer.types.finish(), ..all }
    }
}

struct Describer<'a> {
    kernel: &'a Kernel,
    names: &'a Names,
    types: Types<'a>,
    read: EntitySet<Memory>,
    written: EntitySet<Memory>,
}

impl<'a> Describer<'a> {
    fn new(kernel: &'a Kernel, names: &'a Names) -> Self {
        let (mut read, mut written) = (EntitySet::new(), EntitySet::new());
        for inst in kernel.walk(kernel.body) {
            let kind = &kernel[inst].kind;
            read.extend(kind.memory().filter(|_| !matches!(kind, InstKind::Store(_))));
            if let InstKind::Store(memory) | InstKind::Atomic(memory, _) = *kind {
                written.insert(memory);
            }
        }
        for (view, array) in
            kernel.memories.keys().filter_map(|view| Some((view, kernel.viewed_array(view)?)))
        {
            for accessed in [&mut read, &mut written] {
                accessed.extend(accessed.contains(view).then_some(array));
            }
        }
        Self { kernel, names, types: Types::new(names), read, written }
    }

    fn resource<T>(&self, memory: Memory, name: &'a str, details: T) -> Resource<'a, T> {
        let data = &self.kernel[memory];
        let has_qualifiers = data.is_storage() || data.space == Space::Image;
        Resource {
            name,
            source_name: &data.name,
            binding: data.binding,
            qualifiers: qualifier_names(data.qualifiers).filter(|_| has_qualifiers).collect(),
            read: self.read.contains(memory),
            written: self.written.contains(memory),
            details,
        }
    }

    fn block(&mut self, memory: Memory) -> Option<Resource<'a, Buffer<'a>>> {
        let data = &self.kernel[memory];
        let (packing, (fields, _)) = (Layout::of(data).packing, as_block(data)?);
        let layout = matches!(packing, Packing::Std140 | Packing::Std430).then(|| Layout::of(data));
        let buffer = Buffer {
            lengths: lengths(&data.ty),
            packing: packing_name(packing),
            size: layout.map(|layout| layout.size(data.ty.peel_arrays().0)),
            members: self.types.fields(Some(memory), fields, layout),
            ndarray: None,
        };
        Some(self.resource(memory, self.names.block(memory), buffer))
    }

    fn ndarray(&mut self, memory: Memory, ndarray: &Ndarray) -> Resource<'a, Buffer<'a>> {
        let (data, names) = (&self.kernel[memory], self.names);
        let uniform = |memory| Formula::uniform(memory, names);
        let extent = |extent: &Extent| match *extent {
            Extent::Fixed(length) => Formula::Number(length.into()),
            Extent::Named(memory) => uniform(memory),
        };
        let (order, strides) = match &ndarray.order {
            Order::C => ("c", &[][..]),
            Order::Fortran => ("fortran", &[][..]),
            Order::Strided(strides) => ("strided", &strides[..]),
        };
        let view = self.kernel.vector_view(memory).filter(|&view| names.declares(view));
        let elements = Field {
            name: names.variable(memory).unwrap_or_default().into(),
            offset: Some(0),
            ty: self.types.entry(&data.ty, Some(Layout::of(data))),
        };
        let buffer = Buffer {
            lengths: Vec::new(),
            packing: packing_name(Packing::Std430),
            size: Some(0),
            members: vec![elements],
            ndarray: Some(Shape {
                shape: ndarray.extents.iter().map(extent).collect(),
                order,
                strides: strides.iter().copied().map(uniform).collect(),
                first: ndarray.offset.map(uniform),
                vector_view: view.map(|view| names.block(view)),
                temporary: ndarray.is_temporary,
            }),
        };
        self.resource(memory, names.block(memory), buffer)
    }

    fn uniform(&mut self, memory: Memory) -> Resource<'a, Uniform> {
        let &MemoryData { ref ty, ref space, ref initial, location, .. } = &self.kernel[memory];
        let offset = match *space {
            Space::Counter { offset } => Some(offset),
            _ => None,
        };
        let format = match ty.peel_arrays().0 {
            DataType::Image(image) => image.format.map(format_name),
            _ => None,
        };
        let (ty, default) = (self.types.entry(ty, None), initial.iter().flat_map(lanes).collect());
        let uniform = Uniform { ty, location, offset, format, default };
        self.resource(memory, self.names.variable(memory).unwrap_or_default(), uniform)
    }
}

pub(super) fn lanes(constant: &Constant) -> impl Iterator<Item = serde_json::Value> {
    (0..constant.ty().lanes()).map(|lane| match constant.ty().scalar {
        Scalar::Bool => (constant.bits()[lane] != 0).into(),
        Scalar::I32 | Scalar::U32 => constant.int(lane).into(),
        Scalar::F32 | Scalar::F64 => constant.float(lane).into(),
    })
}
