//! Describes what a host binds or sets: buffers, uniforms, images, samplers and counters.

use kerneline_ir::{
    Constant, DataType, Interface, Kernel, Layout, MemoryData, Ndarray, Order, Packing, Resource,
    Scalar, Space,
};
use serde::Serialize;

use super::Formula;
use super::types::{Field, StructEntry, TypeEntry, Types, lengths};
use crate::back::glsl::{Names, as_block};
use crate::dialect::{format_name, packing_name, qualifier_names};

#[derive(Default, Serialize)]
pub(super) struct Resources<'a> {
    storage_buffers: Vec<Entry<'a, Buffer<'a>>>,
    uniform_buffers: Vec<Entry<'a, Buffer<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    push_constants: Vec<Entry<'a, Buffer<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    specialization_constants: Vec<Entry<'a, Uniform<'a>>>,
    uniforms: Vec<Entry<'a, Uniform<'a>>>,
    images: Vec<Entry<'a, Uniform<'a>>>,
    samplers: Vec<Entry<'a, Uniform<'a>>>,
    counters: Vec<Entry<'a, Uniform<'a>>>,
    structs: Vec<StructEntry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a, T> {
    /// What GL knows it by.
    name: &'a str,
    source_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    set: Option<u32>,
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
    ndarray: Option<NdarrayEntry<'a>>,
}

#[derive(Serialize)]
struct NdarrayEntry<'a> {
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
struct Uniform<'a> {
    #[serde(flatten)]
    ty: TypeEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<String>,
    /// The extents of an image or a sampler, with the width last.
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<Vec<Formula<'a>>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    temporary: bool,
    /// All lanes, in declaration order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    default: Vec<serde_json::Value>,
}

impl<'a> Resources<'a> {
    pub fn of(kernel: &'a Kernel, interface: &Interface, names: &'a Names) -> Self {
        let mut describer = Describer { kernel, names, types: Types::new(names) };
        let mut all = Self::default();
        for resource in interface.resources.iter().filter(|it| names.declares(it.memory)) {
            match kernel[resource.memory].space {
                Space::Buffer(_) => all.storage_buffers.extend(describer.block(resource)),
                Space::Ndarray(ref shape) => {
                    all.storage_buffers.push(describer.ndarray(resource, shape));
                }
                Space::UniformBlock(_) => all.uniform_buffers.extend(describer.block(resource)),
                Space::PushConstant(_) => all.push_constants.extend(describer.block(resource)),
                Space::Override { .. } => {
                    all.specialization_constants.push(describer.uniform(resource))
                }
                Space::Uniform => all.uniforms.push(describer.uniform(resource)),
                Space::Image => all.images.push(describer.uniform(resource)),
                Space::Texture => all.samplers.push(describer.uniform(resource)),
                Space::Counter { .. } => all.counters.push(describer.uniform(resource)),
                Space::Local | Space::Table | Space::Shared | Space::Pointee { .. } => {}
            }
        }
        Self { structs: describer.types.finish(), ..all }
    }
}

struct Describer<'a> {
    kernel: &'a Kernel,
    names: &'a Names,
    types: Types<'a>,
}

impl<'a> Describer<'a> {
    fn entry<T>(&self, resource: &Resource, name: &'a str, details: T) -> Entry<'a, T> {
        let data = &self.kernel[resource.memory];
        let has_qualifiers = data.is_storage() || data.space == Space::Image;
        Entry {
            name,
            source_name: &data.name,
            set: Some(data.set).filter(|&set| set != 0),
            binding: data.binding,
            qualifiers: qualifier_names(data.qualifiers).filter(|_| has_qualifiers).collect(),
            read: resource.is_read,
            written: resource.is_written,
            details,
        }
    }

    fn block(&mut self, resource: &Resource) -> Option<Entry<'a, Buffer<'a>>> {
        let memory = resource.memory;
        let data = &self.kernel[memory];
        let (packing, (fields, _)) = (Layout::of(data).packing, as_block(data)?);
        let layout = Some(Layout::of(data)).filter(|layout| !layout.is_open());
        let buffer = Buffer {
            lengths: lengths(&data.ty),
            packing: packing_name(packing),
            size: layout.map(|layout| layout.size(data.ty.peel_arrays().0)),
            members: self.types.fields(Some(memory), fields, layout),
            ndarray: None,
        };
        Some(self.entry(resource, self.names.block(memory), buffer))
    }

    fn ndarray(&mut self, resource: &Resource, ndarray: &Ndarray) -> Entry<'a, Buffer<'a>> {
        let memory = resource.memory;
        let (data, names) = (&self.kernel[memory], self.names);
        let geometry = ndarray.geometry().map(|count| Formula::of(count, names));
        let order = match ndarray.order {
            Order::C => "c",
            Order::Fortran => "fortran",
            Order::Strided(_) => "strided",
        };
        let view = resource.view.filter(|&view| names.declares(view));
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
            ndarray: Some(NdarrayEntry {
                shape: geometry.extents,
                order,
                strides: geometry.strides,
                first: geometry.offset,
                vector_view: view.map(|view| names.block(view)),
                temporary: ndarray.is_temporary,
            }),
        };
        self.entry(resource, names.block(memory), buffer)
    }

    fn uniform(&mut self, resource: &Resource) -> Entry<'a, Uniform<'a>> {
        let memory = resource.memory;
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
        let formula = |count: &_| Formula::of(count, self.names);
        let shape = resource.geometry.as_ref().map(|geometry| geometry.map(formula).extents);
        let temporary = self.kernel[memory].is_temporary();
        let id = if let Space::Override { id } = *space { id } else { None };
        let uniform = Uniform { ty, id, location, offset, format, shape, temporary, default };
        self.entry(resource, self.names.variable(memory).unwrap_or_default(), uniform)
    }
}

pub(super) fn lanes(constant: &Constant) -> impl Iterator<Item = serde_json::Value> {
    (0..constant.ty().lanes()).map(|lane| match constant.ty().scalar {
        Scalar::Bool => (constant.bits()[lane] != 0).into(),
        Scalar::Sint(_) => constant.int(lane).into(),
        Scalar::Float(_) => constant.float(lane).into(),
        _ => constant.bits()[lane].into(),
    })
}
