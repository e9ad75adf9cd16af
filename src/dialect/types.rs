//! GLSL's names for types, image formats and qualifiers.

use kerneline_ir::{
    DataType, Dim, Encoding, ImageFormat, Packing, Precision, Qualifiers, Scalar, TextureType, Type,
};

use super::{Table, spelling};

pub(crate) const PRECISIONS: Table<Precision> =
    &[("lowp", Precision::Low), ("mediump", Precision::Medium), ("highp", Precision::High)];

pub(crate) const PACKINGS: Table<Packing> = &[
    ("std140", Packing::Std140),
    ("std430", Packing::Std430),
    ("scalar", Packing::Scalar),
    ("shared", Packing::Shared),
    ("packed", Packing::Packed),
];

pub(crate) const QUALIFIERS: Table<fn(&mut Qualifiers) -> &mut bool> = &[
    ("coherent", |q| &mut q.coherent),
    ("volatile", |q| &mut q.volatile),
    ("restrict", |q| &mut q.restrict),
    ("readonly", |q| &mut q.readonly),
    ("writeonly", |q| &mut q.writeonly),
];

pub(crate) fn precision_name(precision: Precision) -> &'static str {
    spelling(PRECISIONS, precision).expect("the table has every precision")
}

pub(crate) fn packing_name(packing: Packing) -> &'static str {
    spelling(PACKINGS, packing).expect("the table has every packing")
}

pub(crate) fn qualifier_names(mut qualifiers: Qualifiers) -> impl Iterator<Item = &'static str> {
    let scoped = qualifiers.scope.and_then(|scope| spelling(super::COHERENCES, scope));
    qualifiers.coherent &= scoped.is_none();
    scoped.into_iter().chain(
        QUALIFIERS.iter().filter(move |entry| *entry.1(&mut qualifiers)).map(|entry| entry.0),
    )
}

/// Each scalar with its name, and the letter that its vectors' names start with.
const SCALARS: &[(Scalar, &str, &str)] = &[
    (Scalar::F32, "float", ""),
    (Scalar::I32, "int", "i"),
    (Scalar::U32, "uint", "u"),
    (Scalar::Bool, "bool", "b"),
    (Scalar::F64, "double", "d"),
    (Scalar::F16, "float16_t", "f16"),
    (Scalar::I8, "int8_t", "i8"),
    (Scalar::U8, "uint8_t", "u8"),
    (Scalar::I16, "int16_t", "i16"),
    (Scalar::U16, "uint16_t", "u16"),
    (Scalar::I64, "int64_t", "i64"),
    (Scalar::U64, "uint64_t", "u64"),
    // Second names, which are only read.
    (Scalar::F32, "float32_t", "f32"),
    (Scalar::F64, "float64_t", "f64"),
    (Scalar::I32, "int32_t", "i32"),
    (Scalar::U32, "uint32_t", "u32"),
];

const DIMS: [(Dim, &str); 7] = [
    (Dim::Rect, "2DRect"),
    (Dim::D1, "1D"),
    (Dim::D2, "2D"),
    (Dim::D3, "3D"),
    (Dim::Cube, "Cube"),
    (Dim::Buffer, "Buffer"),
    (Dim::External, "ExternalOES"),
];

pub(crate) fn value_type(name: &str) -> Option<Type> {
    SCALARS.iter().find_map(|&(scalar, scalar_name, prefix)| {
        if name == scalar_name {
            return Some(scalar.into());
        }
        match *name.strip_prefix(prefix)?.as_bytes() {
            [b'v', b'e', b'c', rows @ b'2'..=b'4'] => Some(Type::vector(scalar, rows - b'0')),
            [b'm', b'a', b't', columns @ rows @ b'2'..=b'4']
            | [b'm', b'a', b't', columns @ b'2'..=b'4', b'x', rows @ b'2'..=b'4']
                if scalar.is_float() =>
            {
                Some(Type::matrix(scalar, columns - b'0', rows - b'0'))
            }
            _ => None,
        }
    })
}

pub(crate) fn texture_type(name: &str) -> Option<DataType> {
    let (scalar, is_image, rest) = SCALARS[..3].iter().find_map(|&(scalar, _, prefix)| {
        let rest = name.strip_prefix(prefix)?;
        let image = rest.strip_prefix("image");
        Some((scalar, image.is_some(), image.or_else(|| rest.strip_prefix("sampler"))?))
    })?;
    let (dim, mut rest) =
        DIMS.iter().find_map(|&(dim, name)| Some((dim, rest.strip_prefix(name)?)))?;
    let [multisampled, arrayed, shadow] = ["MS", "Array", "Shadow"]
        .map(|word| rest.strip_prefix(word).map(|after| rest = after).is_some());
    let layers = matches!(dim, Dim::D1 | Dim::D2 | Dim::Cube);
    let plain_sampler = !is_image && scalar == Scalar::F32 && !multisampled;
    let exists = rest.is_empty()
        && (!multisampled || dim == Dim::D2)
        && (!arrayed || layers)
        && (!shadow || (plain_sampler && (layers || dim == Dim::Rect)))
        && (dim != Dim::External || plain_sampler);
    let texture = TextureType { dim, scalar, arrayed, multisampled, shadow, format: None };
    exists.then_some(if is_image { DataType::Image(texture) } else { DataType::Sampler(texture) })
}

fn scalar_names(scalar: Scalar) -> (&'static str, &'static str) {
    let entry = SCALARS.iter().find(|entry| entry.0 == scalar);
    entry.map(|&(_, name, prefix)| (name, prefix)).expect("the table has every scalar")
}

/// Only a shader's own declarations name a pointer or a cooperative matrix, so those get the IR's names.
pub(crate) fn type_name(ty: Type) -> String {
    if ty.scalar.is_opaque() {
        return ty.to_string();
    }
    let (scalar, prefix) = scalar_names(ty.scalar);
    match (ty.columns, ty.rows) {
        (1, 1) => scalar.to_owned(),
        (1, rows) => format!("{prefix}vec{rows}"),
        (columns, rows) if columns == rows => format!("{prefix}mat{rows}"),
        (columns, rows) => format!("{prefix}mat{columns}x{rows}"),
    }
}

/// The name of an `image` or a `sampler` type.
pub(crate) fn texture_name(kind: &'static str, texture: &TextureType) -> String {
    let dim = DIMS.iter().find(|entry| entry.0 == texture.dim).map_or("", |entry| entry.1);
    let suffixes =
        [(texture.multisampled, "MS"), (texture.arrayed, "Array"), (texture.shadow, "Shadow")];
    let suffixes = suffixes.into_iter().filter_map(|(holds, word)| holds.then_some(word));
    [scalar_names(texture.scalar).1, kind, dim].into_iter().chain(suffixes).collect()
}

/// GLSL's name for an image format, such as `rgba8`.
pub fn format_name(format: ImageFormat) -> String {
    let suffix = match format.encoding {
        Encoding::Ufloat => return "r11f_g11f_b10f".into(),
        Encoding::Float => "f",
        Encoding::Unorm => "",
        Encoding::Snorm => "_snorm",
        Encoding::Sint => "i",
        Encoding::Uint => "ui",
    };
    match format.bits {
        [10, 10, 10, 2] => format!("rgb10_a2{suffix}"),
        [bits, 0, ..] => format!("r{bits}{suffix}"),
        [bits, _, 0, _] => format!("rg{bits}{suffix}"),
        [bits, ..] => format!("rgba{bits}{suffix}"),
    }
}

/// The image format that GLSL has this name for.
pub fn image_format(name: &str) -> Option<ImageFormat> {
    ImageFormat::all().find(|&format| format_name(format) == name)
}
