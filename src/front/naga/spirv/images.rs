//! Image types and instructions. naga reads no texture that comes with its sampler.

use kerneline_ir::{DataType, Dim, Scalar, TextureType, Value, Values};
use spirv::{ImageFormat, ImageOperands, Op, Word};

use super::binary::Instruction;
use super::intrinsics::Call;
use super::malformed;
use crate::front::naga::lower::{Item, Level, Lowerer, Pointer, Sampling};
use crate::front::naga::{Result, unsupported};

/// The operands by which the Vulkan memory model says `coherent` and `volatile`.
const DEMANDS: ImageOperands = ImageOperands::MAKE_TEXEL_AVAILABLE
    .union(ImageOperands::MAKE_TEXEL_VISIBLE)
    .union(ImageOperands::VOLATILE_TEXEL);

/// The type that the operands of an `OpTypeImage` describe. Its use tells whether it compares depths.
pub(super) fn texture_type(scalar: Scalar, description: [Word; 6]) -> Result<DataType> {
    let [dim, _, arrayed, multisampled, sampled, format] = description;
    let dim = match spirv::Dim::from_u32(dim) {
        Some(spirv::Dim::Dim1D) => Dim::D1,
        Some(spirv::Dim::Dim2D) => Dim::D2,
        Some(spirv::Dim::Dim3D) => Dim::D3,
        Some(spirv::Dim::DimCube) => Dim::Cube,
        Some(spirv::Dim::DimRect) => Dim::Rect,
        Some(spirv::Dim::DimBuffer) => Dim::Buffer,
        _ => return unsupported("an input attachment"),
    };
    let (arrayed, multisampled) = (arrayed != 0, multisampled != 0);
    let layers_fit = !arrayed || matches!(dim, Dim::D1 | Dim::D2 | Dim::Cube);
    let Some(format) =
        ImageFormat::from_u32(format).filter(|_| layers_fit && (!multisampled || dim == Dim::D2))
    else {
        return malformed("there is no such kind of image");
    };
    let ty = TextureType { dim, scalar, arrayed, multisampled, shadow: false, format: None };
    Ok(match sampled {
        2 => DataType::Image(TextureType { format: image_format(format)?, ..ty }),
        _ => DataType::Sampler(ty),
    })
}

/// GLSL has the same names, with an underscore for each capital inside.
fn image_format(format: ImageFormat) -> Result<Option<kerneline_ir::ImageFormat>> {
    let mut name = String::new();
    for letter in format!("{format:?}").chars() {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    match crate::dialect::image_format(&name.replace("rgb10a2", "rgb10_a2")) {
        None if format != ImageFormat::Unknown => unsupported(format!("the format `{name}`")),
        known => Ok(known),
    }
}

/// The ids before the mask of optional operands.
fn required_operands(op: Op) -> Option<usize> {
    match op {
        Op::Image | Op::ImageQuerySize | Op::ImageQueryLevels | Op::ImageQuerySamples => Some(1),
        Op::SampledImage
        | Op::ImageQuerySizeLod
        | Op::ImageRead
        | Op::ImageFetch
        | Op::ImageSampleImplicitLod
        | Op::ImageSampleExplicitLod => Some(2),
        Op::ImageWrite
        | Op::ImageTexelPointer
        | Op::ImageSampleDrefImplicitLod
        | Op::ImageSampleDrefExplicitLod
        | Op::ImageGather
        | Op::ImageDrefGather => Some(3),
        _ => None,
    }
}

/// The mask and the ids of an image instruction.
pub(super) fn operands(instruction: &Instruction) -> Option<(Vec<Word>, Vec<Word>)> {
    let all = instruction.operands.get(if instruction.op == Op::ImageWrite { 0 } else { 2 }..)?;
    let (required, rest) = all.split_at_checked(required_operands(instruction.op)?)?;
    let (mask, optional) = rest.split_first().unwrap_or((&0, &[]));
    Some((vec![*mask], [required, optional].concat()))
}

pub(super) fn is_volatile(op: Op, literals: &[Word]) -> bool {
    matches!(op, Op::ImageRead | Op::ImageWrite) && literals[0] & DEMANDS.bits() != 0
}

/// An instruction's operands, sorted out.
struct Operands<'c> {
    texture: &'c Pointer,
    sampler: Option<&'c Pointer>,
    /// The other required ones.
    values: Values,
    level: Level,
    offset: Option<Value>,
    sample: Option<Value>,
}

impl<'c> Operands<'c> {
    fn of(lowerer: &mut Lowerer, call: &Call<'c>) -> Result<Self> {
        let (Some(count), Some((first, rest))) =
            (required_operands(call.op), call.args.split_first())
        else {
            return call.malformed();
        };
        let (texture, sampler) = match first {
            Item::Parts(_, pair) if pair.len() == 2 => {
                (pair[0].pointer()?, Some(pair[1].pointer()?))
            }
            _ => (first.pointer()?, None),
        };
        let mut values = rest.iter().map(Item::value);
        let required = values.by_ref().take(count - 1).collect::<Result<_>>()?;
        let mut next = || values.next().unwrap_or_else(|| call.malformed());
        let mut operands = Self {
            texture,
            sampler,
            values: required,
            level: Level::Base,
            offset: None,
            sample: None,
        };
        for flag in ImageOperands::from_bits_retain(call.literals[0]).iter() {
            match flag {
                ImageOperands::LOD => operands.level = Level::Exact(next()?),
                ImageOperands::GRAD => operands.level = Level::Gradients(next()?, next()?),
                ImageOperands::CONST_OFFSET | ImageOperands::OFFSET => {
                    operands.offset = Some(lowerer.emit.convert(next()?, Scalar::I32));
                }
                ImageOperands::SAMPLE => operands.sample = Some(next()?),
                ImageOperands::NON_PRIVATE_TEXEL
                | ImageOperands::NONTEMPORAL
                | ImageOperands::SIGN_EXTEND
                | ImageOperands::ZERO_EXTEND => {}
                _ if DEMANDS.contains(flag) => {}
                _ => return unsupported(format!("the image operand {:#x}", flag.bits())),
            }
        }
        Ok(operands)
    }
}

pub(super) fn write(lowerer: &mut Lowerer, call: &Call) -> Result {
    let Operands { texture, values, sample, .. } = Operands::of(lowerer, call)?;
    let at = lowerer.texel_coordinates(texture, values[0])?;
    let texel = lowerer.texel(texture, at, sample)?;
    let value = lowerer.emit.convert(values[1], texture.texture_type()?.scalar);
    let lanes: Values = lowerer.emit.lanes(value).iter().copied().cycle().take(4).collect();
    let value = if lowerer.emit.ty(value).rows == 4 { value } else { lowerer.emit.vector(&lanes) };
    lowerer.emit.store(&texel.place, value);
    Ok(())
}

pub(super) fn lower(lowerer: &mut Lowerer, call: &Call) -> Result<Item> {
    if call.op == Op::SampledImage {
        return Ok(Item::Parts(call.shape()?, call.args.into()));
    }
    let Operands { texture, sampler, values, level, offset, sample } = Operands::of(lowerer, call)?;
    let result = match call.op {
        Op::Image => return Ok(Item::Pointer(texture.clone())),
        Op::ImageTexelPointer => {
            let at = lowerer.texel_coordinates(texture, values[0])?;
            return lowerer.texel(texture, at, Some(values[1])).map(Item::Pointer);
        }
        Op::ImageQuerySize | Op::ImageQuerySizeLod => {
            lowerer.texture_size(texture, values.first().copied())?
        }
        Op::ImageQueryLevels | Op::ImageQuerySamples => lowerer.texture_count(texture)?,
        Op::ImageRead | Op::ImageFetch => {
            let at = lowerer.texel_coordinates(texture, values[0])?;
            let at = offset.map_or(at, |offset| shifted(lowerer, at, offset));
            let choice = if let Level::Exact(level) = level { Some(level) } else { sample };
            lowerer.fetch(texture, at, choice)?
        }
        op => {
            let extra = values.get(1).copied();
            let (reference, gather) = match op {
                Op::ImageGather => (None, extra),
                Op::ImageDrefGather => (extra, extra),
                _ => (extra, None),
            };
            let coordinates = values[0];
            lowerer.sample(&Sampling {
                texture,
                sampler,
                coordinates,
                level,
                offset,
                reference,
                gather,
            })?
        }
    };
    let ty = call.ty()?;
    let result = lowerer.emit.truncate(result, ty.rows);
    Ok(Item::Value(lowerer.emit.convert(result, ty.scalar)))
}

/// Coordinates plus an offset, which has no lane for the layer.
fn shifted(lowerer: &mut Lowerer, at: Value, offset: Value) -> Value {
    let emit = &mut lowerer.emit;
    let zero = emit.constant(0);
    let offset = if emit.ty(offset) == emit.ty(at) { offset } else { emit.join(&[offset, zero]) };
    emit.op(kerneline_ir::Op::Add, &[at, offset])
}
