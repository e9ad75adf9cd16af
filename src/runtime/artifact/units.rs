//! The image units and texture units that a step uses, and the textures that suit them.

use kerneline_ir::interpret::Binding;
use kerneline_ir::{DataType, ImageFormat, InstKind, Interface, Kernel, Scalar, Space, TextureOp};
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
    /// The size that a `.kir` kernel states, with the width last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    extents: Vec<Formula>,
    /// Whether the pipeline allocates it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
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
        let extents = || resource.geometry.iter().flat_map(|geometry| &geometry.extents);
        units.extend(stated_bindings(data)?.map(|number| Unit {
            name: data.name.clone(),
            is_image: data.space == Space::Image,
            number,
            kind,
            scalar: ty.scalar,
            format: ty.format,
            is_written: resource.is_written,
            is_filtered: filtered.contains(&resource.memory),
            extents: extents().map(|count| super::formula(count, fields)).collect(),
            is_temporary: data.is_temporary(),
        }));
    }
    Ok(units)
}

impl Unit {
    pub(in crate::runtime) fn binding(&self) -> Binding {
        if self.is_image { Binding::Image(self.number) } else { Binding::Texture(self.number) }
    }

    /// The shape that its extents give it in a launch with these words. No texture has a side of 0,
    /// and a kernel touches no texel of such a one, so that is 1.
    pub(in crate::runtime) fn shape(&self, words: &[u32]) -> Result<TextureShape> {
        let mut size = [1; 3];
        for (length, extent) in size.iter_mut().zip(self.extents.iter().rev()) {
            match extent.evaluate(words) {
                extent @ ..0 => refuse!("`{}` can't have the extent {extent}", self.name),
                extent => *length = extent.max(1) as u32,
            }
        }
        Ok(TextureShape { kind: self.kind, size })
    }

    /// Fails unless a texture has the size that the kernel's unchecked indices count on.
    #[inline]
    pub(in crate::runtime) fn check_size(&self, texture: &Texture, words: &[u32]) -> Result<()> {
        let [wanted, given] = [self.shape(words)?.size, texture.shape().size];
        if self.extents.is_empty() || wanted == given {
            return Ok(());
        }
        let sides =
            |size: [u32; 3]| size.map(|it| it.to_string())[..self.extents.len()].join(" by ");
        refuse!(
            "`{}` must be {}, but was given a texture of {}",
            self.name,
            sides(wanted),
            sides(given)
        )
    }

    /// Fails for a texture that GL would take in silence, and then read as zeros or as other bits.
    #[inline]
    pub(in crate::runtime) fn check(&self, texture: &Texture) -> Result<()> {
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
        if self.is_filtered && texture.lacks_filter() {
            return Err(Error::Limit(format!(
                "the device can't filter `{name}` linearly in {format}: use 16-bit floats, or the filter `nearest`"
            )));
        }
        Ok(())
    }
}
