//! Images and samplers: their types, the formats of their texels, and the ways to read them.

use std::fmt;

use half::f16;

use crate::{Scalar, Type};

/// The shape of a texture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dim {
    /// A line of texels.
    D1,
    /// A plane.
    D2,
    /// A volume.
    D3,
    /// Six faces.
    Cube,
    /// A plane with coordinates that are not normalized.
    Rect,
    /// A view of a buffer.
    Buffer,
    /// A plane that the platform supplies, such as a camera frame.
    External,
}

/// The type of an image or a sampler.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TextureType {
    /// The shape.
    pub dim: Dim,
    /// The type of a texel's lanes.
    pub scalar: Scalar,
    /// Whether it has layers.
    pub arrayed: bool,
    /// Whether a texel has several samples.
    pub multisampled: bool,
    /// Whether sampling compares depths.
    pub shadow: bool,
    /// An image's stated format.
    pub format: Option<ImageFormat>,
}

impl TextureType {
    /// What a load of one texel gives.
    pub fn texel(&self) -> Type {
        Type::vector(self.scalar, 4)
    }

    /// The number of coordinates of a position within one layer.
    pub fn axes(&self) -> u8 {
        match self.dim {
            Dim::D1 | Dim::Buffer => 1,
            Dim::D2 | Dim::Rect | Dim::External => 2,
            Dim::D3 | Dim::Cube => 3,
        }
    }

    /// The type of a texel's integer coordinates. A cube's third counts its faces and layers together.
    pub fn coordinates(&self) -> Type {
        Type::vector(Scalar::I32, (self.axes() + u8::from(self.arrayed)).min(3))
    }

    /// The type of its size, which leaves out a cube's faces.
    pub fn size(&self) -> Type {
        match self.dim {
            Dim::Cube if !self.arrayed => Type::vector(Scalar::I32, 2),
            _ => self.coordinates(),
        }
    }

    /// Whether it can have mipmap levels.
    pub fn has_levels(&self) -> bool {
        !self.multisampled && !matches!(self.dim, Dim::Rect | Dim::Buffer)
    }
}

/// How an image stores a texel. It prints as WebGPU names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageFormat {
    /// The width of the red, green, blue and alpha channels, or 0 where there is none.
    pub bits: [u8; 4],
    /// What the bits of each channel mean.
    pub encoding: Encoding,
}

/// What the bits of a texel's channel mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// An IEEE 754 float.
    Float,
    /// A float without a sign.
    Ufloat,
    /// Even steps from 0 to 1.
    Unorm,
    /// Even steps from -1 to 1.
    Snorm,
    /// A signed integer.
    Sint,
    /// An unsigned integer.
    Uint,
}

impl ImageFormat {
    /// The format of `channels` channels that have `bits` bits each.
    pub fn new(channels: usize, bits: u8, encoding: Encoding) -> Self {
        Self { bits: std::array::from_fn(|at| if at < channels { bits } else { 0 }), encoding }
    }

    /// Every format that an image may have.
    pub fn all() -> impl Iterator<Item = Self> {
        use Encoding::{Float, Sint, Snorm, Ufloat, Uint, Unorm};
        const EVEN: [(u8, &[Encoding]); 3] = [
            (8, &[Unorm, Snorm, Sint, Uint]),
            (16, &[Unorm, Snorm, Sint, Uint, Float]),
            (32, &[Sint, Uint, Float]),
        ];
        let even = EVEN.into_iter().flat_map(|(bits, encodings)| {
            encodings.iter().flat_map(move |&it| [1, 2, 4].map(|count| Self::new(count, bits, it)))
        });
        let packed = [([10, 10, 10, 2], Unorm), ([10, 10, 10, 2], Uint), ([11, 11, 10, 0], Ufloat)];
        even.chain(packed.map(|(bits, encoding)| Self { bits, encoding }))
    }

    /// The format that prints as `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|format| format.to_string() == name)
    }

    /// The type of a loaded texel's lanes.
    pub fn scalar(self) -> Scalar {
        match self.encoding {
            Encoding::Sint => Scalar::I32,
            Encoding::Uint => Scalar::U32,
            Encoding::Float | Encoding::Ufloat | Encoding::Unorm | Encoding::Snorm => Scalar::F32,
        }
    }

    /// Whether a texel is one channel of 32 bits, as an atomic needs.
    pub fn is_word(self) -> bool {
        self.bits == [32, 0, 0, 0]
    }

    /// What a load gives after `word` was stored to a channel, on a device that rounds to nearest.
    pub fn round(self, channel: usize, word: u32) -> u32 {
        let (bits, x) = (u32::from(self.bits[channel]), f32::from_bits(word));
        let steps = |low: f32, bits: u32| {
            let largest = ((1_u64 << bits) - 1) as f32;
            let x = if x > low { x.min(1.0) } else { low };
            (libm::rintf(x * largest) as i32 as f32 / largest).to_bits()
        };
        match (bits, self.encoding) {
            // A missing colour reads as 0, and a missing alpha as 1.
            (0, _) if channel < 3 => 0,
            (0, Encoding::Sint | Encoding::Uint) => 1,
            (0, _) => 1_f32.to_bits(),
            (32, _) => word,
            (_, Encoding::Float) => f16::from_f32_const(x).to_f32_const().to_bits(),
            (_, Encoding::Ufloat) if x.is_nan() || x == f32::INFINITY => word,
            // These have the five bits of a half's exponent, and stop at their largest number.
            (_, Encoding::Ufloat) => {
                let step = |x: f32| libm::ldexpf(1.0, libm::ilogbf(x).max(-14) + 5 - bits as i32);
                let x = if x > 0.0 { x.min(65536.0 - step(32768.0)) } else { 0.0 };
                (libm::rintf(x / step(x)) * step(x)).to_bits()
            }
            (_, Encoding::Unorm) => steps(0.0, bits),
            (_, Encoding::Snorm) => steps(-1.0, bits - 1),
            (_, Encoding::Sint) => {
                (word as i32).clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1) as u32
            }
            (_, Encoding::Uint) => word.min((1 << bits) - 1),
        }
    }
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut letters = "rgba".chars();
        for run in self.bits.chunk_by(u8::eq).filter(|run| run[0] != 0) {
            write!(f, "{}{}", String::from_iter(letters.by_ref().take(run.len())), run[0])?;
        }
        f.write_str(match self.encoding {
            Encoding::Float => "float",
            Encoding::Ufloat => "ufloat",
            Encoding::Unorm => "unorm",
            Encoding::Snorm => "snorm",
            Encoding::Sint => "sint",
            Encoding::Uint => "uint",
        })
    }
}

/// A way to read a sampler. Each case lists the operands that follow the sampler's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TextureOp {
    /// The size. Takes a level, if the type [has levels](TextureType::has_levels).
    Size,
    /// The number of levels.
    Levels,
    /// The number of samples in a texel. An image has this too.
    Samples,
    /// One texel, unfiltered. Takes integer coordinates, and a level or a sample if the type has those.
    Fetch {
        /// Whether a last operand is added to the coordinates.
        offset: bool,
    },
    /// One channel of four texels. Takes coordinates, a depth if it compares, the offsets, and perhaps the channel.
    Gather(Offsets),
    /// A filtered read. Takes coordinates that end in the depth if it compares, the level's
    /// operands, and the offset. A depth that would be a fifth lane is an operand of its own.
    Filter {
        /// Whether the coordinates have one more lane, which divides the others.
        projective: bool,
        /// How the mipmap level is chosen.
        level: Level,
        /// Whether an offset in texels is added to the coordinates.
        offset: bool,
    },
}

/// The offsets, in texels, that a gather takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Offsets {
    /// None.
    None,
    /// One for the whole square.
    One,
    /// One for each texel.
    Four,
}

/// How a filtered read chooses its mipmap level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// The base level. A bias may follow all other operands.
    Base,
    /// One operand gives it.
    Exact,
    /// Two operands give the derivatives of the coordinates along x and y.
    Gradients,
}

impl TextureOp {
    /// Every operation.
    pub fn all() -> impl Iterator<Item = Self> {
        let with = |offset| {
            let filters = [Level::Base, Level::Exact, Level::Gradients].map(|level| {
                [false, true].map(|projective| Self::Filter { projective, level, offset })
            });
            filters.into_iter().flatten().chain([Self::Fetch { offset }])
        };
        let gathers = [Offsets::None, Offsets::One, Offsets::Four].map(Self::Gather);
        let queries = [Self::Size, Self::Levels, Self::Samples];
        queries.into_iter().chain(gathers).chain(with(false)).chain(with(true))
    }

    /// What it gives for a texture of this type.
    pub fn result_type(self, texture: &TextureType) -> Type {
        match self {
            Self::Size => texture.size(),
            Self::Levels | Self::Samples => Type::I32,
            Self::Filter { .. } if texture.shadow => Type::F32,
            Self::Fetch { .. } | Self::Gather(_) | Self::Filter { .. } => texture.texel(),
        }
    }
}

/// Its name in `.kir`.
impl fmt::Display for TextureOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stem, projective, offset) = match *self {
            Self::Size => ("size", false, false),
            Self::Levels => ("levels", false, false),
            Self::Samples => ("samples", false, false),
            Self::Fetch { offset } => ("fetch", false, offset),
            Self::Gather(Offsets::Four) => ("gather_offsets", false, false),
            Self::Gather(offsets) => ("gather", false, offsets == Offsets::One),
            Self::Filter { projective, level, offset } => match level {
                Level::Base => ("sample", projective, offset),
                Level::Exact => ("sample_level", projective, offset),
                Level::Gradients => ("sample_gradients", projective, offset),
            },
        };
        let word = |holds: bool, word| if holds { word } else { "" };
        write!(f, "texture_{stem}{}{}", word(projective, "_projective"), word(offset, "_offset"))
    }
}
