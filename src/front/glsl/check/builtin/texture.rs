//! The built-in functions on samplers. A function's operation and its sampler's type tell its parameters.

use kerneline_ir::{Dim, Level, Offsets, Scalar, TextureOp, TextureType, Type};

use super::Builtin;
use crate::dialect::{TEXTURE_FUNCTIONS, meaning};
use crate::front::glsl::check::call::Overload;
use crate::front::glsl::extensions::Language;
use crate::front::glsl::tree::Intrinsic;
use crate::front::glsl::ty::Ty;

/// The alternative lists of parameters after the sampler.
type Forms = Vec<Vec<Ty>>;

pub(super) fn overloads(
    name: &str,
    arguments: &[Ty],
    language: &Language,
) -> Option<Vec<Overload>> {
    let modern = modern_name(name).filter(|_| !language.version.es);
    let op = meaning(TEXTURE_FUNCTIONS, modern.as_deref().unwrap_or(name))?;
    let Some(ty @ (Ty::Sampler(sampler) | Ty::Texture(sampler))) = arguments.first() else {
        return Some(Vec::new());
    };
    if matches!((ty, op), (Ty::Texture(_), TextureOp::Gather(_) | TextureOp::Filter { .. })) {
        return Some(Vec::new());
    }
    let forms = match op {
        TextureOp::Size => Some(vec![Vec::from_iter(sampler.has_levels().then(|| ints(1)))]),
        TextureOp::Levels => sampler.has_levels().then(|| vec![vec![]]),
        TextureOp::Samples => sampler.multisampled.then(|| vec![vec![]]),
        TextureOp::Fetch { offset } => fetch(offset, sampler),
        TextureOp::Gather(offsets) => gather(offsets, sampler),
        TextureOp::Filter { projective, level, offset } => {
            filter(projective, level, offset, sampler)
        }
    };
    let (builtin, result) = (Builtin::Intrinsic(Intrinsic::Sample(op)), op.result_type(sampler));
    let overload = |form| builtin.clone().taking(std::iter::once(ty.clone()).chain(form), result);
    Some(forms.into_iter().flatten().map(overload).collect())
}

/// What a name of the compatibility profile, such as `texture2DLod`, is called today.
fn modern_name(name: &str) -> Option<String> {
    let rest = name.strip_prefix("texture")?;
    let rest =
        ["1D", "2DRect", "2D", "3D", "Cube"].iter().find_map(|shape| rest.strip_prefix(shape))?;
    matches!(rest, "" | "Lod" | "Proj" | "ProjLod").then(|| format!("texture{rest}"))
}

fn floats(count: u8) -> Ty {
    Type::vector(Scalar::F32, count).into()
}

fn ints(count: u8) -> Ty {
    Type::vector(Scalar::I32, count).into()
}

fn fetch(offset: bool, sampler: &TextureType) -> Option<Forms> {
    let mut form = vec![sampler.coordinates().into()];
    form.extend((sampler.has_levels() || sampler.multisampled).then(|| ints(1)));
    form.extend(offset.then(|| ints(sampler.axes())));
    (sampler.dim != Dim::Cube && !sampler.shadow).then(|| vec![form])
}

fn gather(offsets: Offsets, sampler: &TextureType) -> Option<Forms> {
    let mut form = vec![floats(sampler.axes() + u8::from(sampler.arrayed))];
    form.extend(sampler.shadow.then(|| floats(1)));
    match (offsets, sampler.dim) {
        _ if sampler.multisampled => return None,
        (Offsets::None, Dim::D2 | Dim::Rect | Dim::Cube) => {}
        (Offsets::One, Dim::D2 | Dim::Rect) => form.push(ints(2)),
        (_, Dim::D2 | Dim::Rect) => form.push(ints(2).array(Some(4))),
        _ => return None,
    }
    let with_component = (!sampler.shadow).then(|| [&form[..], &[ints(1)]].concat());
    Some(std::iter::once(form).chain(with_component).collect())
}

fn filter(projects: bool, level: Level, offset: bool, sampler: &TextureType) -> Option<Forms> {
    let (level, gradients) = (level == Level::Exact, level == Level::Gradients);
    let (axes, is_cube) = (sampler.axes(), sampler.dim == Dim::Cube);
    if sampler.multisampled
        || sampler.dim == Dim::Buffer
        || (is_cube && (projects || offset))
        || (projects && sampler.arrayed)
        || (level && !sampler.has_levels())
    {
        return None;
    }
    let position = axes + u8::from(sampler.arrayed);
    // A depth to compare with is the third coordinate or a later one, and past four it stands apart.
    let coordinates = match (projects, sampler.shadow) {
        (true, true) => vec![vec![floats(4)]],
        (true, false) => vec![vec![floats(position + 1)], vec![floats(4)]],
        (false, true) if position == 4 => vec![vec![floats(4), floats(1)]],
        (false, true) => vec![vec![floats(position.max(2) + 1)]],
        (false, false) => vec![vec![floats(position)]],
    };
    let rest = [
        (level, floats(1)),
        (gradients, floats(axes)),
        (gradients, floats(axes)),
        (offset, ints(axes)),
    ];
    let rest: Vec<_> = rest.into_iter().filter_map(|(present, ty)| present.then_some(ty)).collect();
    let mut forms: Vec<_> =
        coordinates.into_iter().map(|first| [first, rest.clone()].concat()).collect();
    if !level && !gradients && sampler.has_levels() {
        // The reference compiler allows a bias in compute shaders too.
        forms.extend(forms.clone().into_iter().map(|form| [form, vec![floats(1)]].concat()));
    }
    Some(forms)
}
