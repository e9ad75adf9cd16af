//! Reads WGSL: has naga parse and validate it, and picks the entry point and the overrides' values.

use std::rc::Rc;

use kerneline_ir::{DataType, Diagnostic, Dim, Qualifiers, Scalar, Span, TextureType, Type};
use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::compact::{KeepUnused, compact};
use naga::proc::IndexableLength;
use naga::valid::{Capabilities, ValidationError, ValidationFlags, Validator};
use naga::{
    AddressSpace, ImageClass, ImageDimension, MemoryDecorations, ScalarKind, ShaderStage,
    StorageAccess, StorageFormat, TypeInner, WithSpan,
};

use super::shape::{Field, Kind, Shape};
use super::{
    Class, Program, Resource, Result, Rules, Variable, expansion, guarded, invalid, located, lower,
    nesting, unsupported, zeros,
};
use crate::front::choose_entry;
use crate::{Module, Options, known};

/// Reads the text of file 0. The module comes with its warnings.
pub(crate) fn read(text: &str, options: &Options) -> Result<(Module, Vec<Diagnostic>)> {
    let tokens = Vec::from_iter(nesting::tokens(text));
    nesting::check(&tokens)?;
    expansion::check(&tokens)?;
    let mended = zeros::spell_out(text, &tokens)?;
    let mut constants = Vec::new();
    let (module, resources) = guarded(|| {
        let module =
            parse(&mended).map_err(|error| match error.span.end as usize > text.len() {
                true => parse(text).err().unwrap_or(error),
                false => error,
            })?;
        Ok((specialize(&module, options, &mut constants)?, resources(&module)))
    })?;
    let shapes = shapes(&module);
    let program = Program {
        module: &module,
        workgroup: module.entry_points[0].workgroup_size,
        variables: variables(&module, &shapes)?,
        shapes,
        resources,
        rules: Rules {
            is_wgsl: true,
            confines_indices: !options.no_bounds_checks,
            desktop_version: options.target.filter(|it| !it.es).map_or(0, |it| it.number),
            precise: false,
            barriers_publish: true,
        },
        intrinsics: None,
    };
    lower::module(&program, options, constants)
}

fn parse(text: &str) -> Result<naga::Module> {
    naga::front::wgsl::parse_str(text).map_err(|error| {
        let diagnostic = labelled(error.message().into(), error.labels());
        error.notes().fold(diagnostic, Diagnostic::help)
    })
}

pub(super) fn span(span: naga::Span) -> Span {
    let range = span.to_range();
    range.map_or(Span::NONE, |it| Span { file: 0, start: it.start as u32, end: it.end as u32 })
}

/// An error at the first of naga's labels.
fn labelled<'l>(
    message: String,
    labels: impl Iterator<Item = (naga::Span, &'l str)>,
) -> Diagnostic {
    let mut labels = labels.map(|(at, label)| (span(at), label)).peekable();
    let error = Diagnostic::error(labels.peek().map_or(Span::NONE, |&(at, _)| at), message);
    labels.fold(
        error,
        |error, (at, label)| {
            if error.message.contains(label) { error } else { error.note(at, label) }
        },
    )
}

/// naga lists places and causes from the outside in, and the innermost tell most.
fn invalid_module(error: &WithSpan<ValidationError>) -> Diagnostic {
    let place = error.spans().last().map_or(Span::NONE, |&(at, _)| span(at));
    Diagnostic::error(place, root_cause(error.as_inner()))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The module of one entry point and what that uses, with constants for overrides.
/// Adds the names of [`Options::set`] that it takes to `taken`.
fn specialize(
    module: &naga::Module,
    options: &Options,
    taken: &mut Vec<String>,
) -> Result<naga::Module> {
    let info = Validator::new(ValidationFlags::all(), Capabilities::all())
        .validate(module)
        .map_err(|error| invalid_module(&error))?;
    let entries = module.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute);
    let names: Vec<_> = entries.map(|entry| entry.name.as_str()).collect();
    let entry = names[choose_entry("compute entry point", &names, options)?];

    let mut values = PipelineConstants::default();
    for (handle, constant) in module.overrides.iter() {
        let id = constant.id.map(|id| id.to_string());
        let Some(key) = id.as_ref().or(constant.name.as_ref()) else { continue };
        let at = span(module.overrides.get_span(handle));
        let is_meant = |name: &String| name == key || constant.name.as_ref() == Some(name);
        for (name, text) in options.set.iter().filter(|(name, _)| is_meant(name)) {
            let ty = value_type(&module.types[constant.ty].inner).map_err(located(at))?;
            let value = known::parse(name, text, ty).map_err(|it| Diagnostic::error(at, it))?;
            values.insert(key.clone(), value.float(0));
            taken.push(name.clone());
        }
    }
    let (specialized, _) =
        process_overrides(module, &info, Some((ShaderStage::Compute, entry)), &values)
            .map_err(|error| unsuitable_overrides(&error, module))?;
    let mut specialized = specialized.into_owned();
    compact(&mut specialized, KeepUnused::No);
    Ok(specialized)
}

fn unsuitable_overrides(error: &PipelineConstantError, module: &naga::Module) -> Diagnostic {
    match error {
        PipelineConstantError::ValidationError(error) => invalid_module(error),
        PipelineConstantError::MissingValue(key) => {
            let declared = module.overrides.iter().find(|(_, it)| {
                it.name.as_ref() == Some(key) || it.id.is_some_and(|id| id.to_string() == *key)
            });
            let name = declared.and_then(|(_, it)| it.name.as_ref()).unwrap_or(key);
            let at = declared.map_or(Span::NONE, |(it, _)| span(module.overrides.get_span(it)));
            Diagnostic::error(at, format!("the override `{name}` has no value"))
                .help(format!("give it one with --set {name}=VALUE"))
        }
        other => {
            Diagnostic::error(Span::NONE, format!("with these overrides: {}", root_cause(other)))
        }
    }
}

fn resources(module: &naga::Module) -> Vec<Resource> {
    let globals = module.global_variables.iter();
    globals.filter_map(|(_, global)| Some(Resource::new(global.binding?, 1))).collect()
}

fn variables(module: &naga::Module, shapes: &[Result<Rc<Shape>>]) -> Result<Vec<Variable>> {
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
            (AddressSpace::Handle | AddressSpace::Immediate, _) => (Class::Uniform, None),
            _ => return unsupported("this address space").map_err(located(span)),
        };
        // WebGPU refuses a dispatch in which a writable binding overlaps another.
        let qualifiers = access.map_or_else(Qualifiers::default, |access| Qualifiers {
            restrict: true,
            readonly: !access.contains(StorageAccess::STORE),
            writeonly: !access.contains(StorageAccess::LOAD),
            coherent: global.memory_decorations.contains(MemoryDecorations::COHERENT),
            volatile: global.memory_decorations.contains(MemoryDecorations::VOLATILE),
        });
        Ok(Variable {
            handle,
            name: global.name.clone().unwrap_or_default(),
            shape: shapes[global.ty.index()].clone().map_err(located(span))?,
            class,
            binding: global.binding,
            location: None,
            qualifiers,
            initializer: global.init,
            span,
        })
    });
    let mut variables: Vec<Variable> = variables.collect::<Result<_>>()?;
    variables.sort_by_key(|variable| variable.span);
    Ok(variables)
}

fn shapes(module: &naga::Module) -> Vec<Result<Rc<Shape>>> {
    let mut shapes = Vec::new();
    for (_, ty) in module.types.iter() {
        shapes.push(shape(module, ty, &shapes));
    }
    shapes
}

fn shape(
    module: &naga::Module,
    ty: &naga::Type,
    earlier: &[Result<Rc<Shape>>],
) -> Result<Rc<Shape>> {
    match ty.inner {
        TypeInner::Atomic(inner) => {
            let ty = scalar(inner)?.into();
            Ok(Shape::leaf(Kind::Atomic(ty), ty))
        }
        TypeInner::Array { base, size, stride } => {
            let length = match size.resolve(module.to_ctx()) {
                Ok(IndexableLength::Known(length)) => Some(length),
                Ok(IndexableLength::Dynamic) => None,
                Err(cause) => return invalid(cause.to_string()),
            };
            Shape::array(earlier[base.index()].clone()?, length, stride)
        }
        TypeInner::Struct { ref members, .. } => {
            let fields = members.iter().map(|member| {
                let name = member.name.clone().unwrap_or_default();
                Ok(Field::new(name, earlier[member.ty.index()].clone()?, member.offset))
            });
            Shape::structure(ty.name.clone().unwrap_or_default(), fields.collect::<Result<_>>()?)
        }
        TypeInner::Image { dim, arrayed, class } => {
            Ok(Shape::leaf(Kind::Texture, texture(dim, arrayed, class)?))
        }
        TypeInner::Sampler { .. } => Ok(Shape::sampler()),
        TypeInner::BindingArray { .. } => unsupported("a `binding_array`"),
        ref other => value_type(other).map(Shape::value),
    }
}

fn value_type(ty: &TypeInner) -> Result<Type> {
    match *ty {
        TypeInner::Scalar(lane) => Ok(scalar(lane)?.into()),
        TypeInner::Vector { size, scalar: lane } => Ok(Type::vector(scalar(lane)?, size.into())),
        TypeInner::Matrix { columns, rows, scalar: lane } => {
            Ok(Type::matrix(scalar(lane)?, columns.into(), rows.into()))
        }
        _ => unsupported("this type"),
    }
}

pub(super) fn scalar(scalar: naga::Scalar) -> Result<Scalar> {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => Ok(Scalar::Bool),
        (ScalarKind::Sint, 4) => Ok(Scalar::I32),
        (ScalarKind::Uint, 4) => Ok(Scalar::U32),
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
            DataType::Image(texture(scalar(format.into())?, false, Some(format_name(format)?)))
        }
        ImageClass::External => return unsupported("a `texture_external`"),
    })
}

fn format_name(format: StorageFormat) -> Result<String> {
    const SUFFIXES: [(&str, &str); 5] =
        [("unorm", ""), ("snorm", "_snorm"), ("uint", "ui"), ("sint", "i"), ("float", "f")];
    let name = match format {
        StorageFormat::Bgra8Unorm => return unsupported("the format `bgra8unorm`"),
        StorageFormat::Rg11b10Ufloat => return Ok("r11f_g11f_b10f".into()),
        _ => format!("{format:?}").to_lowercase().replace("rgb10a2", "rgb10_a2"),
    };
    let respelled = |(from, to): &(&str, &str)| Some(name.strip_suffix(from)?.to_owned() + to);
    Ok(SUFFIXES.iter().find_map(respelled).unwrap_or(name))
}
