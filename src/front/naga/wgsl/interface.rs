//! Describes the types and the global variables of a WGSL module for the lowering.

use std::rc::Rc;

use kerneline_ir::{
    ConstExpr, DataType, Dim, ImageFormat, Precision, Qualifiers, Scalar, TextureType, Type,
};
use naga::{
    AddressSpace, ArraySize, ImageClass, ImageDimension, MemoryDecorations, ScalarKind,
    StorageAccess, StorageFormat, TypeInner,
};

use super::span;
use crate::dialect::wgsl;
use crate::front::lower::{Class, DataShape, Field, Kind, Variable, located, unsupported};
use crate::front::naga::lower::override_memory;
use crate::front::naga::{Global, Resource, Result};

fn binding(global: &naga::GlobalVariable) -> Option<(u32, u32)> {
    global.binding.map(|it| (it.group, it.binding))
}

pub(super) fn resources(module: &naga::Module) -> Vec<Resource> {
    let globals = module.global_variables.iter();
    globals.filter_map(|(_, global)| Some(Resource::at(binding(global)?, 1))).collect()
}

pub(super) fn variables(
    module: &naga::Module,
    shapes: &[Result<Rc<DataShape>>],
) -> Result<Vec<Global>> {
    let variables = module.global_variables.iter().map(|(handle, global)| {
        let span = span(module.global_variables.get_span(handle));
        let (class, access) = match (global.space, &module.types[global.ty].inner) {
            (AddressSpace::Private, _) => (Class::Private, None),
            (AddressSpace::WorkGroup, _) => (Class::Workgroup, None),
            (AddressSpace::Uniform, _) => (Class::UniformBlock, None),
            (AddressSpace::Storage { access }, _) => (Class::Storage, Some(access)),
            (_, &TypeInner::Image { class: ImageClass::Storage { access, .. }, .. }) => {
                (Class::Uniform, Some(access))
            }
            (AddressSpace::Handle, _) => (Class::Uniform, None),
            (AddressSpace::Immediate, _) => (Class::PushConstant, None),
            _ => return unsupported("this address space").map_err(located(span)),
        };
        // WebGPU refuses a dispatch in which a writable binding overlaps another.
        let qualifiers = access.map_or_else(Qualifiers::default, |access| Qualifiers {
            scope: None,
            restrict: true,
            readonly: !access.contains(StorageAccess::STORE),
            writeonly: !access.contains(StorageAccess::LOAD),
            coherent: global.memory_decorations.contains(MemoryDecorations::COHERENT),
            volatile: global.memory_decorations.contains(MemoryDecorations::VOLATILE),
        });
        let variable = Variable {
            name: global.name.clone().unwrap_or_default(),
            shape: shapes[global.ty.index()].clone().map_err(located(span))?,
            class,
            is_block: false,
            binding: binding(global),
            location: None,
            qualifiers,
            precision: Precision::High,
            span,
        };
        Ok(Global { handle, variable, initializer: global.init })
    });
    let mut variables: Vec<Global> = variables.collect::<Result<_>>()?;
    variables.sort_by_key(|global| global.variable.span);
    Ok(variables)
}

pub(super) fn shapes(module: &naga::Module) -> Vec<Result<Rc<DataShape>>> {
    let mut shapes = Vec::new();
    for (_, ty) in module.types.iter() {
        shapes.push(shape(ty, &shapes));
    }
    shapes
}

fn shape(ty: &naga::Type, earlier: &[Result<Rc<DataShape>>]) -> Result<Rc<DataShape>> {
    match ty.inner {
        TypeInner::Atomic(inner) => {
            let ty = scalar(inner)?.into();
            Ok(DataShape::leaf(Kind::Atomic(ty), ty))
        }
        TypeInner::Array { base, size, stride } => {
            let element = earlier[base.index()].clone()?;
            match size {
                ArraySize::Constant(length) => {
                    DataShape::array(element, Some(length.get()), stride)
                }
                ArraySize::Dynamic => DataShape::array(element, None, stride),
                ArraySize::Pending(length) => DataShape::open_array(
                    element,
                    ConstExpr::Override(override_memory(length)),
                    stride,
                ),
            }
        }
        TypeInner::Struct { ref members, .. } => {
            let fields = members.iter().map(|member| {
                let name = member.name.clone().unwrap_or_default();
                Ok(Field::new(name, earlier[member.ty.index()].clone()?, member.offset))
            });
            DataShape::structure(
                ty.name.clone().unwrap_or_default(),
                fields.collect::<Result<_>>()?,
            )
        }
        TypeInner::Image { dim, arrayed, class } => {
            Ok(DataShape::leaf(Kind::Texture, texture(dim, arrayed, class)?))
        }
        TypeInner::Sampler { .. } => Ok(DataShape::sampler()),
        TypeInner::BindingArray { .. } => unsupported("a `binding_array`"),
        ref other => value_type(other).map(DataShape::value),
    }
}

pub(in crate::front::naga) fn value_type(ty: &TypeInner) -> Result<Type> {
    match *ty {
        TypeInner::Scalar(lane) => Ok(scalar(lane)?.into()),
        TypeInner::Vector { size, scalar: lane } => Ok(Type::vector(scalar(lane)?, size.into())),
        TypeInner::Matrix { columns, rows, scalar: lane } => {
            Ok(Type::matrix(scalar(lane)?, columns.into(), rows.into()))
        }
        _ => unsupported("this type"),
    }
}

pub(in crate::front::naga) fn scalar(scalar: naga::Scalar) -> Result<Scalar> {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => Ok(Scalar::Bool),
        (ScalarKind::Sint, 4) => Ok(Scalar::I32),
        (ScalarKind::Uint, 4) => Ok(Scalar::U32),
        (ScalarKind::Float, 2) => Ok(Scalar::F16),
        (ScalarKind::Float, 4) => Ok(Scalar::F32),
        (ScalarKind::Float, 8) => Ok(Scalar::F64),
        (ScalarKind::Float, width) => unsupported(format!("a {}-bit float", width * 8)),
        (_, width) => unsupported(format!("a {}-bit integer", width * 8)),
    }
}

fn texture(dim: ImageDimension, arrayed: bool, class: ImageClass) -> Result<DataType> {
    let dim = match dim {
        ImageDimension::D1 => Dim::D1,
        ImageDimension::D2 => Dim::D2,
        ImageDimension::D3 => Dim::D3,
        ImageDimension::Cube => Dim::Cube,
    };
    let texture = |scalar, multisampled, format| TextureType {
        dim,
        scalar,
        arrayed,
        multisampled,
        shadow: false,
        format,
    };
    Ok(match class {
        ImageClass::Sampled { kind, multi } => {
            DataType::Sampler(texture(scalar(naga::Scalar { kind, width: 4 })?, multi, None))
        }
        ImageClass::Depth { multi } => DataType::Sampler(texture(Scalar::F32, multi, None)),
        ImageClass::Storage { format, .. } => {
            DataType::Image(texture(scalar(format.into())?, false, Some(image_format(format)?)))
        }
        ImageClass::External => return unsupported("a `texture_external`"),
    })
}

fn image_format(format: StorageFormat) -> Result<ImageFormat> {
    let lacking = || unsupported(format!("the format `{format:?}`").to_lowercase());
    wgsl::image_format(format).map_or_else(lacking, Ok)
}
