//! The kinds of texture that the runtime binds, and their sizes.

use std::fmt;

use kerneline_ir::{Dim, TextureType};
use serde::{Deserialize, Serialize};

/// What a texture's coordinates mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TextureKind {
    /// A plane, as for `image2D` and `sampler2D`.
    D2,
    /// A volume.
    D3,
    /// Layers of planes.
    D2Array,
}

impl TextureKind {
    /// The kind that an image or a sampler takes, if the runtime can bind it.
    pub fn of(ty: &TextureType) -> Option<Self> {
        match (ty.dim, ty.arrayed) {
            _ if ty.multisampled || ty.shadow => None,
            (Dim::D2, false) => Some(Self::D2),
            (Dim::D2, true) => Some(Self::D2Array),
            (Dim::D3, false) => Some(Self::D3),
            _ => None,
        }
    }
}

/// As in GLSL's names of types.
impl fmt::Display for TextureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::D2 => "2D",
            Self::D3 => "3D",
            Self::D2Array => "2DArray",
        })
    }
}

/// The kind and the size of a [`Texture`](super::Texture).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TextureShape {
    /// What the coordinates mean.
    pub kind: TextureKind,
    /// The width, the height, and the depth or the number of layers. A plane has depth 1.
    pub size: [u32; 3],
}

impl TextureShape {
    /// A plane.
    pub fn d2(width: u32, height: u32) -> Self {
        Self { kind: TextureKind::D2, size: [width, height, 1] }
    }

    /// A volume.
    pub fn d3(width: u32, height: u32, depth: u32) -> Self {
        Self { kind: TextureKind::D3, size: [width, height, depth] }
    }

    /// Layers of planes.
    pub fn d2_array(width: u32, height: u32, layers: u32) -> Self {
        Self { kind: TextureKind::D2Array, size: [width, height, layers] }
    }

    /// The number of texels.
    pub fn texels(self) -> usize {
        self.size.into_iter().fold(1, |count, extent| count.saturating_mul(extent as usize))
    }
}

impl fmt::Display for TextureShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [width, height, depth] = self.size;
        match self.kind {
            TextureKind::D2 if depth == 1 => write!(f, "{width} by {height}"),
            _ => write!(f, "{width} by {height} by {depth}"),
        }
    }
}
