//! The image units and texture units that a step uses, and the textures that suit them.

use kerneline_ir::interpret::Binding;
use kerneline_ir::{DataType, ImageFormat, InstKind, Interface, Kernel, Scalar, Space, TextureOp};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::pack::stated_bindings;
use super::words::ScalarNames;
use crate::runtime::error::refuse;
use crate::runtime::{Error, Result, Texture, TextureKind};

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
pub(super) fn of(kernel: &Kernel, interface: &Interface) -> Result<Vec<Unit>> {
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
        units.extend(stated_bindings(data)?.map(|number| Unit {
            name: data.name.clone(),
            is_image: data.space == Space::Image,
            number,
            kind,
            scalar: ty.scalar,
            format: ty.format,
            is_written: resource.is_written,
            is_filtered: filtered.contains(&resource.memory),
        }));
    }
    Ok(units)
}

impl Unit {
    pub(in crate::runtime) fn binding(&self) -> Binding {
        if self.is_image { Binding::Image(self.number) } else { Binding::Texture(self.number) }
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
