//! The built-in functions on samplers. A function's name and its sampler's type tell its parameters.

use kerneline_ir::{Dim, Scalar, TextureType, Type};

use super::Builtin;
use crate::front::glsl::check::call::Overload;
use crate::front::glsl::extensions::Language;
use crate::front::glsl::tree::Intrinsic;
use crate::front::glsl::ty::Ty;

/// The alternative lists of parameters after the sampler, and the result.
type Signatures = (Vec<Vec<Ty>>, Type);

pub(super) fn overloads(
    name: &str,
    arguments: &[Ty],
    language: &Language,
) -> Option<Vec<Overload>> {
    let name =
        modern_name(name).filter(|_| !language.version.es).unwrap_or_else(|| name.to_owned());
    let signatures = match &*name {
        "textureSize" | "textureQueryLevels" | "textureSamples" => query,
        "texelFetch" | "texelFetchOffset" => fetch,
        "textureGather" | "textureGatherOffset" | "textureGatherOffsets" => gather,
        _ => Lookup::parse(&name).map(|_| lookup)?,
    };
    let Some(ty @ Ty::Sampler(sampler)) = arguments.first() else { return Some(Vec::new()) };
    let (forms, result) = signatures(&name, sampler).unwrap_or((Vec::new(), Type::I32));
    let builtin = Builtin::Intrinsic(Intrinsic::Sample(name.into()));
    let overload = |form| builtin.clone().taking(std::iter::once(ty.clone()).chain(form), result);
    Some(forms.into_iter().map(overload).collect())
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

/// The coordinates of a position within one layer.
fn axes(sampler: &TextureType) -> u8 {
    match sampler.dim {
        Dim::D1 | Dim::Buffer => 1,
        Dim::D2 | Dim::Rect | Dim::External => 2,
        Dim::D3 | Dim::Cube => 3,
    }
}

fn has_levels(sampler: &TextureType) -> bool {
    !sampler.multisampled && !matches!(sampler.dim, Dim::Rect | Dim::Buffer)
}

fn query(name: &str, sampler: &TextureType) -> Option<Signatures> {
    match name {
        "textureSize" => {
            Some((vec![Vec::from_iter(has_levels(sampler).then(|| ints(1)))], sampler.size()))
        }
        "textureSamples" => sampler.multisampled.then(|| (vec![vec![]], Type::I32)),
        _ => has_levels(sampler).then(|| (vec![vec![]], Type::I32)),
    }
}

fn fetch(name: &str, sampler: &TextureType) -> Option<Signatures> {
    let mut form = vec![sampler.coordinates().into()];
    form.extend((has_levels(sampler) || sampler.multisampled).then(|| ints(1)));
    form.extend(name.ends_with("Offset").then(|| ints(axes(sampler))));
    (sampler.dim != Dim::Cube && !sampler.shadow).then(|| (vec![form], sampler.texel()))
}

fn gather(name: &str, sampler: &TextureType) -> Option<Signatures> {
    let mut form = vec![floats(axes(sampler) + u8::from(sampler.arrayed))];
    form.extend(sampler.shadow.then(|| floats(1)));
    match (name, sampler.dim) {
        _ if sampler.multisampled => return None,
        ("textureGather", Dim::D2 | Dim::Rect | Dim::Cube) => {}
        ("textureGatherOffset", Dim::D2 | Dim::Rect) => form.push(ints(2)),
        (_, Dim::D2 | Dim::Rect) => form.push(ints(2).array(Some(4))),
        _ => return None,
    }
    let with_component = (!sampler.shadow).then(|| [&form[..], &[ints(1)]].concat());
    Some((std::iter::once(form).chain(with_component).collect(), sampler.texel()))
}

/// The parts of a name such as `textureProjLodOffset`.
struct Lookup {
    projects: bool,
    level: bool,
    gradients: bool,
    offset: bool,
}

impl Lookup {
    fn parse(name: &str) -> Option<Self> {
        let mut rest = name.strip_prefix("texture")?;
        let [projects, level, gradients, offset] = ["Proj", "Lod", "Grad", "Offset"]
            .map(|word| rest.strip_prefix(word).map(|after| rest = after).is_some());
        (rest.is_empty() && !(level && gradients)).then_some(Self {
            projects,
            level,
            gradients,
            offset,
        })
    }
}

fn lookup(name: &str, sampler: &TextureType) -> Option<Signatures> {
    let Lookup { projects, level, gradients, offset } = Lookup::parse(name)?;
    let (axes, is_cube) = (axes(sampler), sampler.dim == Dim::Cube);
    if sampler.multisampled
        || sampler.dim == Dim::Buffer
        || (is_cube && (projects || offset))
        || (projects && sampler.arrayed)
        || (level && !has_levels(sampler))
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
    if !level && !gradients && has_levels(sampler) {
        // The reference compiler allows a bias in compute shaders too.
        forms.extend(forms.clone().into_iter().map(|form| [form, vec![floats(1)]].concat()));
    }
    Some((forms, if sampler.shadow { Type::F32 } else { sampler.texel() }))
}
