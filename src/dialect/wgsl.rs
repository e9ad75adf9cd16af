//! What the reader and the writer of WGSL share: naga's names for the IR's operations, and the parts
//! of a module that the IR doesn't hold.

use std::collections::BTreeSet;
use std::sync::Arc;

use kerneline_ir::{DeviceOp, ImageFormat, Memory, Op};
use naga::{BuiltIn, MathFunction, StorageFormat};

use super::Field;

/// A module as its declarations. Their texts in a row are the module again.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Outline {
    pub declarations: Vec<Declaration>,
    /// The comments after the last of them.
    pub trail: String,
}

/// A declaration or a directive.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Declaration {
    /// The blank lines and comments before it.
    pub lead: String,
    /// With the rest of its last line, if that holds no other.
    pub text: String,
    /// Empty if it declares none.
    pub name: String,
    pub kind: Kind,
    /// The declarations that a function's body names.
    pub uses: Vec<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A compute entry point, with the arguments of its `@workgroup_size`.
    Compute(String),
    /// A function that is no entry point, or a private variable. No host knows these.
    Helper,
    /// A buffer or an immediate.
    Buffer,
    /// A texture or a sampler.
    Handle,
    Other,
}

impl Outline {
    /// The declarations that some lead to, with those themselves.
    pub fn reached(&self, from: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(from));
        while let Some(at) = pending.pop() {
            if reached.insert(at) {
                pending.extend(&self.declarations[at].uses);
            }
        }
        reached
    }
}

/// Where a kernel stands in its module, and what that declares beyond the IR's types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub outline: Arc<Outline>,
    /// The kernel's entry point among the declarations.
    pub entry: usize,
    /// The memories that the module declares, under the same names.
    pub declared: BTreeSet<Memory>,
    /// What is declared as `atomic`.
    pub atomics: BTreeSet<Field>,
    /// The depth textures.
    pub depths: BTreeSet<Memory>,
}

macro_rules! functions {
    ($($same:ident)*; $($math:ident => $op:ident),*) => {
        &[$((MathFunction::$same, Op::$same),)* $((MathFunction::$math, Op::$op),)*]
    };
}

/// The built-in functions that mean the same in both.
pub(crate) const FUNCTIONS: &[(MathFunction, Op)] = functions! {
    Min Max Cos Cosh Sin Sinh Tan Tanh Acos Asin Atan Atan2 Asinh Acosh Atanh Radians Degrees
    Ceil Floor Fract Trunc Exp Exp2 Log Log2 Pow Cross Distance Length Normalize FaceForward
    Reflect Refract Sign Step Sqrt InverseSqrt Inverse Transpose Determinant;
    Round => RoundEven, ReverseBits => BitReverse,
    Pack4x8snorm => PackSnorm4x8, Pack4x8unorm => PackUnorm4x8, Pack2x16snorm => PackSnorm2x16,
    Pack2x16unorm => PackUnorm2x16, Pack2x16float => PackHalf2x16,
    Unpack4x8snorm => UnpackSnorm4x8, Unpack4x8unorm => UnpackUnorm4x8,
    Unpack2x16snorm => UnpackSnorm2x16, Unpack2x16unorm => UnpackUnorm2x16,
    Unpack2x16float => UnpackHalf2x16
};

/// The built-in values that describe a subgroup.
pub(crate) const SUBGROUP_BUILT_INS: &[(BuiltIn, DeviceOp)] = &[
    (BuiltIn::NumSubgroups, DeviceOp::SubgroupCount),
    (BuiltIn::SubgroupId, DeviceOp::SubgroupId),
    (BuiltIn::SubgroupSize, DeviceOp::SubgroupSize),
    (BuiltIn::SubgroupInvocationId, DeviceOp::SubgroupIndex),
];

/// naga and the IR both use WebGPU's names.
pub(crate) fn image_format(format: StorageFormat) -> Option<ImageFormat> {
    ImageFormat::named(&format!("{format:?}").to_lowercase())
}

pub(crate) fn storage_format(format: ImageFormat) -> Option<StorageFormat> {
    use StorageFormat::*;
    #[rustfmt::skip]
    const ALL: &[StorageFormat] = &[
        R8Unorm, R8Snorm, R8Uint, R8Sint, Rg8Unorm, Rg8Snorm, Rg8Uint, Rg8Sint,
        Rgba8Unorm, Rgba8Snorm, Rgba8Uint, Rgba8Sint, Rgb10a2Uint, Rgb10a2Unorm, Rg11b10Ufloat,
        R16Unorm, R16Snorm, R16Uint, R16Sint, R16Float, Rg16Unorm, Rg16Snorm, Rg16Uint, Rg16Sint,
        Rg16Float, Rgba16Unorm, Rgba16Snorm, Rgba16Uint, Rgba16Sint, Rgba16Float,
        R32Uint, R32Sint, R32Float, Rg32Uint, Rg32Sint, Rg32Float, Rgba32Uint, Rgba32Sint, Rgba32Float,
    ];
    ALL.iter().copied().find(|&it| image_format(it) == Some(format))
}

/// The floats between which a conversion to an integer is exact. WGSL holds others at these ends.
pub(crate) fn convertible(from: kerneline_ir::Scalar, to: kerneline_ir::Scalar) -> [f64; 2] {
    use kerneline_ir::Scalar;
    let (low, high) = match to {
        Scalar::I32 => (f64::from(i32::MIN), f64::from(i32::MAX)),
        _ => (0.0, f64::from(u32::MAX)),
    };
    match from {
        Scalar::F16 => [low.max(-65504.0), 65504.0],
        Scalar::F32 => [low, (high as f32).next_down().into()],
        _ => [low, high],
    }
}
