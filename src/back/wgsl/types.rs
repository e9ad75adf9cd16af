//! naga's types for the IR's.

use std::num::NonZeroU32;

use kerneline_ir::{ConstExpr, DataType, Layout, Memory, Packing, Scalar, Space, Struct, Type};
use naga::common::wgsl::TypeContext;
use naga::{ArraySize, Handle, Override, StructMember, TypeInner, VectorSize};
use rustc_hash::FxHashMap;

use super::names::Namespace;
use super::{Result, Writer};

/// The most structs in all types, counting each time that one occurs in another.
const MAX_STRUCTS: usize = 1 << 16;

/// WGSL's own layout.
pub(super) const LAYOUT: Layout = Layout::new(Packing::Std430);

#[derive(Default)]
pub(super) struct Structs {
    /// By their names and members, and by whether the source declares them.
    known: FxHashMap<(String, Vec<StructMember>, bool), Handle<naga::Type>>,
    count: usize,
}

pub(super) fn scalar(scalar: Scalar) -> naga::Scalar {
    match scalar {
        Scalar::Bool => naga::Scalar::BOOL,
        Scalar::I32 => naga::Scalar::I32,
        Scalar::F16 => naga::Scalar::F16,
        Scalar::F32 => naga::Scalar::F32,
        _ => naga::Scalar::U32,
    }
}

pub(super) fn vector_size(lanes: u8) -> VectorSize {
    [VectorSize::Bi, VectorSize::Tri, VectorSize::Quad][usize::from(lanes) - 2]
}

impl Writer<'_> {
    pub(super) fn intern(&mut self, inner: TypeInner) -> Handle<naga::Type> {
        let span = self.span();
        self.module.types.insert(naga::Type { name: None, inner }, span)
    }

    pub(super) fn value_type(&mut self, ty: Type) -> Handle<naga::Type> {
        let scalar = scalar(ty.scalar);
        self.intern(match (ty.columns, ty.rows) {
            (1, 1) => TypeInner::Scalar(scalar),
            (1, rows) => TypeInner::Vector { size: vector_size(rows), scalar },
            (columns, rows) => {
                TypeInner::Matrix { columns: vector_size(columns), rows: vector_size(rows), scalar }
            }
        })
    }

    /// The type of what `members` lead to in a memory. `lengths` are its formulas.
    pub(super) fn data_type(
        &mut self,
        memory: Memory,
        members: &mut Vec<usize>,
        ty: &DataType,
        lengths: &[Option<ConstExpr>],
    ) -> Result<Handle<naga::Type>> {
        let inner = match ty {
            DataType::Value(ty) if ty.scalar.bits() > 32 => {
                return self.lacks(format!("the type `{}`", ty.scalar));
            }
            DataType::Value(ty) if self.atomics.contains(&(memory, members.clone())) => {
                TypeInner::Atomic(scalar(ty.scalar))
            }
            &DataType::Value(ty) => return Ok(self.value_type(ty)),
            DataType::Array(element, length) => {
                let base =
                    self.data_type(memory, members, element, lengths.get(1..).unwrap_or(&[]))?;
                let size = match (lengths.first(), length.and_then(NonZeroU32::new)) {
                    (Some(Some(formula)), _)
                        if std::ptr::eq(ty, &self.kernel[memory].ty)
                            && self.kernel[memory].space == Space::Shared =>
                    {
                        // naga 31 prints such a size in the place of the element's type.
                        let element = self.module.to_ctx().type_to_string(base);
                        let text = format!(
                            "{}, {}",
                            self.names.spelled_out(&element),
                            self.formula(formula)?
                        );
                        let (name, ty) =
                            (Some(self.names.existing(&text)), self.value_type(Type::U32));
                        ArraySize::Pending(self.module.overrides.append(
                            Override { name, id: None, ty, init: None },
                            naga::Span::UNDEFINED,
                        ))
                    }
                    (Some(Some(_)), _) => {
                        return self
                            .lacks("this array, whose length a specialization constant decides,")
                            .map_err(|error| {
                                error.help("`--set NAME=VALUE` compiles the constant in")
                            });
                    }
                    (_, length) => length.map_or(ArraySize::Dynamic, ArraySize::Constant),
                };
                TypeInner::Array { base, size, stride: LAYOUT.array_stride(element) as u32 }
            }
            DataType::Struct(fields) => return self.struct_type(memory, members, ty, fields),
            DataType::Image(texture) | DataType::Sampler(texture) => {
                self.texture_type(memory, texture)?
            }
        };
        Ok(self.intern(inner))
    }

    fn struct_type(
        &mut self,
        memory: Memory,
        path: &mut Vec<usize>,
        ty: &DataType,
        fields: &Struct,
    ) -> Result<Handle<naga::Type>> {
        self.structs.count += 1;
        if self.structs.count > MAX_STRUCTS {
            return self.lacks(format!("a type with more than {MAX_STRUCTS} structs"));
        }
        let (is_declared, mut scope, mut members) =
            (self.is_declared(memory), Namespace::default(), Vec::new());
        for (at, (member, offset)) in fields.members.iter().zip(LAYOUT.offsets(fields)).enumerate()
        {
            path.push(at);
            let ty = self.data_type(memory, path, &member.ty, &member.lengths)?;
            path.pop();
            let name =
                if is_declared { member.name.clone() } else { scope.make(&member.name, true) };
            members.push(StructMember {
                name: Some(self.names.member(&name)),
                ty,
                binding: None,
                offset: offset as u32,
            });
        }
        let key = (fields.name.clone(), members.clone(), is_declared);
        if let Some(&known) = self.structs.known.get(&key) {
            return Ok(known);
        }
        let name =
            if is_declared { self.names.existing("") } else { self.names.make(&fields.name) };
        // To naga, an array of unknown length has one element.
        let inner = TypeInner::Struct { members, span: LAYOUT.size(&ty.closed(1)) as u32 };
        let handle =
            self.module.types.insert(naga::Type { name: Some(name), inner }, naga::Span::UNDEFINED);
        self.structs.known.insert(key, handle);
        Ok(handle)
    }
}
