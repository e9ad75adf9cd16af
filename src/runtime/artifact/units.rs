//! The image units and texture units that a step uses, and the textures that suit them.

use kerneline_ir::interpret::Binding;
use kerneline_ir::{
    DataType, Encoding, ImageFormat, InstKind, Interface, Kernel, Scalar, Space, TextureOp,
};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::pack::stated_bindings;
use super::words::ScalarNames;
use super::{Fields, Formula};
use crate::runtime::error::refuse;
use crate::runtime::{Error, Result, Texture, TextureKind, TextureShape};

/// An image or a sampler, or one of an array of them.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::runtime) struct Unit {
    pub name: String,
    pub is_image: bool,
    pub number: u32,
    pub kind: TextureKind,
    #[serde(with = "ScalarNames")]
    pub scalar: Scalar,
    /// The one that an image states.
    #[serde(with = "by_name")]
    pub format: Option<ImageFormat>,
    pub is_written: bool,
    is_filtered: bool,
    /// The size that it must have, with the width first. Empty if any will do.
    size: Vec<Formula>,
    /// Whether the pipeline allocates it, and no launch supplies it.
    pub is_temporary: bool,
}

mod by_name {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, ImageFormat, Serialize};

    pub fn serialize<S: Serializer>(it: &Option<ImageFormat>, to: S) -> Result<S::Ok, S::Error> {
        it.map(|format| format.to_string()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<ImageFormat>, D::Error> {
        Ok(Option::<String>::deserialize(from)?.and_then(|name| ImageFormat::named(&name)))
    }
}

/// The units that a kernel's code uses.
pub(super) fn of(kernel: &Kernel, interface: &Interface, fields: &Fields) -> Result<Vec<Unit>> {
    let filtered = kernel.walk(kernel.body).filter_map(|inst| match kernel[inst].kind {
        InstKind::Sample(memory, TextureOp::Filter { .. }) => Some(memory),
        _ => None,
    });
    let (filtered, mut units) = (FxHashSet::from_iter(filtered), Vec::new());
    for resource in interface.resources.iter().filter(|it| it.is_read || it.is_written) {
        let data = &kernel[resource.memory];
        let (DataType::Image(ty) | DataType::Sampler(ty)) = data.ty.peel_arrays().0 else {
            continue;
        };
        let Some(kind) = TextureKind::of(ty) else {
            refuse!(
                "`{}` is no plain 2-D, 3-D or 2-D array texture, as the runtime needs",
                data.name
            )
        };
        let extents = resource.geometry.iter().flat_map(|it| it.extents.iter().rev());
        let size = Vec::from_iter(extents.map(|count| super::formula(count, fields)));
        units.extend(stated_bindings(data)?.map(|number| Unit {
            name: data.name.clone(),
            is_image: data.space == Space::Image,
            number,
            kind,
            scalar: ty.scalar,
            format: ty.format,
            is_written: resource.is_written,
            is_filtered: filtered.contains(&resource.memory),
            size: size.clone(),
            is_temporary: data.is_temporary(),
        }));
    }
    Ok(units)
}

impl Unit {
    pub(in crate::runtime) fn binding(&self) -> Binding {
        if self.is_image { Binding::Image(self.number) } else { Binding::Texture(self.number) }
    }

    /// The format that it states, or else one that keeps all four words of a texel as they are.
    pub(in crate::runtime) fn default_format(&self) -> ImageFormat {
        let encoding = match self.scalar {
            Scalar::I32 => Encoding::Sint,
            Scalar::U32 => Encoding::Uint,
            _ => Encoding::Float,
        };
        self.format.unwrap_or(ImageFormat::new(4, 32, encoding))
    }

    /// The shape that its extents give it in a launch with these words, if it has any.
    #[inline]
    pub(in crate::runtime) fn shape(&self, words: &[u32]) -> Result<Option<TextureShape>> {
        let mut shape = TextureShape { kind: self.kind, size: [1; 3] };
        for (length, formula) in shape.size.iter_mut().zip(&self.size) {
            match formula.evaluate(words) {
                extent @ ..0 => refuse!("`{}` can't have the extent {extent}", self.name),
                extent => *length = extent as u32,
            }
        }
        Ok((!self.size.is_empty()).then_some(shape))
    }

    /// Fails for a texture that GL would take in silence, and then read as zeros or as other bits.
    #[inline]
    pub(in crate::runtime) fn check(&self, texture: &Texture, words: &[u32]) -> Result<()> {
        let (name, kind, format) = (&self.name, texture.shape().kind, texture.format());
        if kind != self.kind {
            refuse!("`{name}` takes a {} texture, but was given a {kind} one", self.kind);
        }
        if let Some(stated) = self.format.filter(|&stated| self.is_image && stated != format) {
            refuse!("`{name}` has the format {stated}, but was given a texture of {format}");
        }
        if format.scalar() != self.scalar {
            refuse!("`{name}` holds {}, but was given a texture of {format}", self.scalar);
        }
        if let Some(shape) = self.shape(words)?.filter(|&shape| shape != texture.shape()) {
            refuse!("`{name}` must be {shape}, but was given a texture of {}", texture.shape());
        }
        if self.is_filtered && texture.lacks_filter() {
            return Err(Error::Limit(format!(
                "the device can't filter `{name}` linearly in {format}: use 16-bit floats, or the filter `nearest`"
            )));
        }
        Ok(())
    }
}
