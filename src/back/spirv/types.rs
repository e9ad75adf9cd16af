//! Declares arrays and structs. In a block they state their offsets and strides, and elsewhere
//! they must not, so one type of the IR may be several here.

use std::sync::Arc;

use kerneline_ir::{ConstExpr, DataType, Layout, Precision, Qualifiers, Scalar, Struct, Type};
use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, Op, StorageClass, Word};
use rustc_hash::FxHashMap;

use super::section::ids;
use super::{Result, Writer, capabilities};

#[derive(Default)]
pub(super) struct Types {
    /// By their element, their length and their stride.
    arrays: FxHashMap<(Word, Option<Word>, Option<u32>), Word>,
    /// By their address. Hashing a struct would visit those inside it once for each path to them.
    structs: FxHashMap<(*const Struct, Option<Placement>), Word>,
}

/// Where in a block some data lies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Placement {
    pub layout: Layout,
    pub class: StorageClass,
    pub is_storage: bool,
}

/// The type that a block holds a value as. A `bool` has no bits of its own.
pub(super) fn stored(ty: Type) -> Type {
    if ty.scalar == Scalar::Bool { ty.with_scalar(Scalar::U32) } else { ty }
}

impl Writer<'_> {
    /// Names an id or a member, unless the reader has made the name up.
    pub(super) fn name(&mut self, id: Word, member: Option<u32>, name: &str) {
        if !self.input.invented_names.contains(name) {
            self.globals.name(id, member, name);
        }
    }

    /// `lengths` has the formulas of the outer array levels.
    pub(super) fn data_type(
        &mut self,
        ty: &DataType,
        lengths: &[Option<ConstExpr>],
        placement: Option<Placement>,
    ) -> Result<Word> {
        match (ty, placement) {
            (&DataType::Value(ty), None) => Ok(self.computed_type(ty)),
            (&DataType::Value(ty), Some(Placement { class, is_storage, .. })) => {
                self.globals
                    .capabilities
                    .extend(capabilities::of_storage(ty.scalar, class, is_storage));
                // The capabilities for storage allow only scalars and vectors.
                Ok(if ty.is_matrix() {
                    self.computed_type(ty)
                } else {
                    self.globals.value_type(stored(ty))
                })
            }
            (DataType::Array(element, length), _) => {
                let inner = self.data_type(element, lengths.get(1..).unwrap_or(&[]), placement)?;
                let stride = placement.map(|it| self.bytes(it.layout.array_stride(element)));
                self.array_type(inner, *length, lengths.first(), stride.transpose()?)
            }
            (DataType::Struct(fields), _) => {
                let key = (Arc::as_ptr(fields), placement);
                if let Some(&id) = self.types.structs.get(&key) {
                    return Ok(id);
                }
                let id = self.struct_type(fields, placement, None)?;
                self.types.structs.insert(key, id);
                Ok(id)
            }
            (DataType::Image(_) | DataType::Sampler(_), _) => {
                self.lacks("a texture inside other data")
            }
        }
    }

    pub(super) fn array_type(
        &mut self,
        element: Word,
        length: Option<u32>,
        formula: Option<&Option<ConstExpr>>,
        stride: Option<u32>,
    ) -> Result<Word> {
        let length = match formula {
            Some(Some(formula)) => Some(self.formula(formula)?),
            _ => length.map(|length| self.globals.number(length)),
        };
        Ok(*self.types.arrays.entry((element, length, stride)).or_insert_with(|| {
            let id = match length {
                Some(length) => self.globals.declare(Op::TypeArray, None, ids(&[element, length])),
                None => self.globals.declare(Op::TypeRuntimeArray, None, ids(&[element])),
            };
            if let Some(stride) = stride {
                self.globals.decorate(id, Decoration::ArrayStride, Some(stride.into()));
            }
            id
        }))
    }

    /// A new struct. A storage block has the qualifiers of its variable on each member.
    pub(super) fn struct_type(
        &mut self,
        fields: &Struct,
        placement: Option<Placement>,
        qualifiers: Option<Qualifiers>,
    ) -> Result<Word> {
        let inside =
            |member| placement.map(|it| Placement { layout: it.layout.inside(member), ..it });
        let members =
            fields.members.iter().map(|it| self.data_type(&it.ty, &it.lengths, inside(it)));
        let members = members.collect::<Result<Vec<_>>>()?;
        if members.len() >= 1 << 14 {
            return self.lacks("a struct with more than 16,383 members");
        }
        let id = self.globals.declare(Op::TypeStruct, None, ids(&members));
        self.name(id, None, &fields.name);
        let offsets = placement.map(|it| it.layout.offsets(fields)).unwrap_or_default();
        for (index, member) in (0..).zip(&fields.members) {
            self.name(id, Some(index), &member.name);
            let mut decorations: Vec<(Decoration, Option<Operand>)> = Vec::new();
            let value = member.ty.peel_arrays().0.as_value();
            if member.precision < Precision::High && value.is_some_and(|it| it.scalar.is_word()) {
                decorations.push((Decoration::RelaxedPrecision, None));
            }
            if let Some(Placement { layout, .. }) = inside(member) {
                let offset = self.bytes(offsets[index as usize])?;
                decorations.push((Decoration::Offset, Some(offset.into())));
                if let Some(matrix) = value.filter(|ty| ty.is_matrix()) {
                    let order =
                        if layout.row_major { Decoration::RowMajor } else { Decoration::ColMajor };
                    let stride = self.bytes(layout.matrix_stride(matrix))?;
                    decorations
                        .extend([(order, None), (Decoration::MatrixStride, Some(stride.into()))]);
                }
            }
            if let Some(whole) = qualifiers {
                let mut stated = [whole, member.qualifiers].map(|it| self.qualifiers(it)).concat();
                stated.sort();
                stated.dedup();
                decorations.extend(stated.into_iter().map(|it| (it, None)));
            }
            for (decoration, value) in decorations {
                self.globals.decorate_part(id, Some(index), decoration, value);
            }
        }
        Ok(id)
    }

    /// In Vulkan's memory model, each access says for itself that it is coherent or volatile.
    pub(super) fn qualifiers(&self, qualifiers: Qualifiers) -> Vec<Decoration> {
        let all = [
            (qualifiers.restrict, Decoration::Restrict),
            (qualifiers.readonly, Decoration::NonWritable),
            (qualifiers.writeonly, Decoration::NonReadable),
            (qualifiers.coherent && !self.has_vulkan_memory_model, Decoration::Coherent),
            (qualifiers.volatile && !self.has_vulkan_memory_model, Decoration::Volatile),
        ];
        all.into_iter().filter_map(|(holds, decoration)| holds.then_some(decoration)).collect()
    }

    fn bytes(&self, bytes: u64) -> Result<u32> {
        bytes.try_into().or_else(|_| self.lacks("an offset of 4 GiB or more"))
    }
}
