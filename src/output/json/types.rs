//! Describes types, with their offsets and strides where a block's packing fixes those.

use std::borrow::Cow;
use std::sync::Arc;

use kerneline_ir::{DataType, Layout, Memory, Struct};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::back::glsl::Names;
use crate::back::glsl::spelling::array_levels;
use crate::dialect::{texture_name, type_name};

#[derive(Default, Serialize)]
pub(super) struct TypeEntry {
    #[serde(rename = "type")]
    name: String,
    /// The index in the list of structs.
    #[serde(rename = "struct", skip_serializing_if = "Option::is_none")]
    fields: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lengths: Vec<Option<u32>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    strides: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matrix_stride: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    row_major: bool,
}

#[derive(Serialize)]
pub(super) struct Field<'a> {
    pub name: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(flatten)]
    pub ty: TypeEntry,
}

#[derive(Serialize)]
pub(super) struct StructEntry<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    members: Vec<Field<'a>>,
}

/// Lists a struct once for each layout that it is used in, since nesting them could take
/// exponential room.
pub(super) struct Types<'a> {
    names: &'a Names,
    structs: Vec<StructEntry<'a>>,
    indices: FxHashMap<(*const Struct, Option<Layout>), usize>,
}

pub(super) fn lengths(ty: &DataType) -> Vec<Option<u32>> {
    array_levels(ty).map(|(_, length)| length).collect()
}

impl<'a> Types<'a> {
    pub fn new(names: &'a Names) -> Self {
        Self { names, structs: Vec::new(), indices: FxHashMap::default() }
    }

    pub fn finish(self) -> Vec<StructEntry<'a>> {
        self.structs
    }

    pub fn entry(&mut self, ty: &'a DataType, layout: Option<Layout>) -> TypeEntry {
        let strides =
            array_levels(ty).filter_map(|(element, _)| Some(layout?.array_stride(element)));
        let mut entry =
            TypeEntry { lengths: lengths(ty), strides: strides.collect(), ..TypeEntry::default() };
        entry.name = match ty.peel_arrays().0 {
            &DataType::Value(value) => {
                let layout = layout.filter(|_| value.is_matrix());
                entry.matrix_stride = layout.map(|layout| layout.matrix_stride(value));
                entry.row_major = layout.is_some_and(|layout| layout.row_major);
                type_name(value)
            }
            DataType::Struct(fields) => {
                entry.fields = Some(self.index(fields, layout));
                "struct".into()
            }
            DataType::Image(image) => texture_name("image", image),
            DataType::Sampler(sampler) => texture_name("sampler", sampler),
            DataType::Array(..) => unreachable!("the array levels are peeled"),
        };
        entry
    }

    /// The members of a struct, or of the block of a memory.
    pub fn fields(
        &mut self,
        block: Option<Memory>,
        fields: &'a Struct,
        layout: Option<Layout>,
    ) -> Vec<Field<'a>> {
        let offsets = layout.map(|layout| layout.offsets(fields));
        let members = fields.members.iter().enumerate().map(|(index, member)| Field {
            name: self.names.member(block, fields, index),
            offset: offsets.as_ref().map(|offsets| offsets[index]),
            ty: self.entry(&member.ty, layout.map(|layout| layout.inside(member))),
        });
        members.collect()
    }

    fn index(&mut self, fields: &'a Arc<Struct>, layout: Option<Layout>) -> usize {
        let key = (Arc::as_ptr(fields), layout);
        if let Some(&index) = self.indices.get(&key) {
            return index;
        }
        let members = self.fields(None, fields, layout);
        let size = layout.map(|layout| layout.size(&DataType::Struct(fields.clone())));
        self.indices.insert(key, self.structs.len());
        self.structs.push(StructEntry { name: &fields.name, size, members });
        self.structs.len() - 1
    }
}
