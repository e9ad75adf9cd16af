//! The types of images and samplers, and the instructions that use them.

use std::rc::Rc;

use kerneline_ir::{DataType, Dim, Op as Ir, Scalar, TextureType, Value, Values};
use rspirv::dr::Operand;
use rspirv::spirv::{ImageFormat, ImageOperands, Op};

use super::binary::Instruction;
use super::{Reader, malformed};
use crate::dialect::spirv::{DIMS, image_format};
use crate::front::lower::{DataShape, Item, Kind, Level, Pointer, Result, Sampling, unsupported};

pub(super) fn covers(op: Op) -> bool {
    let left_out = [Op::ImageQueryFormat, Op::ImageQueryOrder, Op::ImageQueryLod];
    op == Op::ImageTexelPointer
        || ((Op::SampledImage..=Op::ImageQuerySamples).contains(&op) && !left_out.contains(&op))
}

/// An instruction's operands, sorted out.
struct Operands {
    texture: Pointer,
    sampler: Option<Pointer>,
    /// The other required ones.
    values: Values,
    level: Level,
    /// One, or four for a gather.
    offsets: Values,
    sample: Option<Value>,
}

impl Reader<'_, '_> {
    pub(super) fn opaque_type(&mut self, instruction: &Instruction) -> Result<Rc<DataShape>> {
        let (dim, format) = match (instruction.op(), &instruction.operands[..]) {
            (Op::TypeSampler, _) => return Ok(DataShape::sampler()),
            (
                Op::TypeImage,
                &[_, Operand::Dim(dim), _, _, _, _, Operand::ImageFormat(format), ..],
            ) => (dim, format),
            _ => {
                return match &self.shape(instruction.id(0))?.data {
                    data @ DataType::Sampler(_) => {
                        Ok(DataShape::leaf(Kind::Combined, data.clone()))
                    }
                    _ => malformed("only a texture can have a sampler"),
                };
            }
        };
        let Some((_, dim)) = DIMS.into_iter().find(|row| row.0 == dim) else {
            return unsupported("an attachment");
        };
        let scalar = self.value_type(instruction.id(0))?.scalar;
        if !scalar.is_word() || (format != ImageFormat::Unknown && image_format(format).is_none()) {
            return unsupported("an image with such texels");
        }
        let [depth, arrayed, multisampled, sampled] = Vec::from_iter(instruction.numbers())[..]
        else {
            return malformed("there is no such kind of image");
        };
        let (arrayed, multisampled) = (arrayed != 0, multisampled != 0);
        let layers_fit = !arrayed || matches!(dim, Dim::D1 | Dim::D2 | Dim::Cube);
        if !layers_fit || (multisampled && dim != Dim::D2) {
            return malformed("there is no such kind of image");
        }
        let ty = TextureType { dim, scalar, arrayed, multisampled, shadow: false, format: None };
        // A use that compares depths, or doesn't, overrules the type.
        let shadow = depth == 1
            && !multisampled
            && scalar == Scalar::F32
            && !matches!(dim, Dim::D3 | Dim::Buffer);
        Ok(DataShape::leaf(
            Kind::Texture,
            match sampled {
                2 => DataType::Image(TextureType { format: image_format(format), ..ty }),
                _ => DataType::Sampler(TextureType { shadow, ..ty }),
            },
        ))
    }

    fn image_operands(&mut self, instruction: &Instruction) -> Result<Operands> {
        let (texture, sampler) = match self.item(instruction.id(0))? {
            Item::Parts(_, pair) if pair.len() == 2 => {
                (pair[0].pointer()?.clone(), Some(pair[1].pointer()?.clone()))
            }
            item => (item.pointer()?.clone(), None),
        };
        texture.texture_type()?;
        let count = instruction.operands.iter().take_while(|it| it.id_ref_any().is_some()).count();
        let values =
            instruction.ids(1).take(count - 1).map(|id| self.value(id)).collect::<Result<_>>()?;
        let mask = match instruction.operands.get(count) {
            Some(&Operand::ImageOperands(mask)) => mask,
            _ => ImageOperands::NONE,
        };
        let mut operands = Operands {
            texture,
            sampler,
            values,
            level: Level::Base,
            offsets: Values::new(),
            sample: None,
        };
        let (mut optional, mut scopes) = (instruction.ids(count), Vec::new());
        let mut next = || optional.next().unwrap_or(0);
        for flag in mask.iter() {
            match flag {
                ImageOperands::LOD => operands.level = Level::Exact(self.value(next())?),
                ImageOperands::GRAD => {
                    operands.level = Level::Gradients(self.value(next())?, self.value(next())?)
                }
                ImageOperands::CONST_OFFSET | ImageOperands::OFFSET => {
                    operands.offsets.push(self.value(next())?)
                }
                ImageOperands::CONST_OFFSETS => {
                    let four = self.item(next())?;
                    operands.offsets = (0..4)
                        .map(|at| self.lower.part(&four, at)?.value())
                        .collect::<Result<_>>()?;
                }
                ImageOperands::SAMPLE => operands.sample = Some(self.value(next())?),
                ImageOperands::MAKE_TEXEL_AVAILABLE | ImageOperands::MAKE_TEXEL_VISIBLE => {
                    scopes.push(next())
                }
                ImageOperands::SIGN_EXTEND | ImageOperands::ZERO_EXTEND
                    if (flag == ImageOperands::SIGN_EXTEND)
                        != (operands.texture.texture_type()?.scalar == Scalar::I32) =>
                {
                    return unsupported("a texel with another sign than its image");
                }
                ImageOperands::NON_PRIVATE_TEXEL
                | ImageOperands::VOLATILE_TEXEL
                | ImageOperands::NONTEMPORAL
                | ImageOperands::SIGN_EXTEND
                | ImageOperands::ZERO_EXTEND => {}
                _ => return unsupported(format!("the image operand {:#x}", flag.bits())),
            }
        }
        operands.offsets.iter_mut().for_each(|it| *it = self.lower.emit.convert(*it, Scalar::I32));
        if operands.texture.is_image() {
            let [is_volatile, is_shared] =
                [ImageOperands::VOLATILE_TEXEL, ImageOperands::NON_PRIVATE_TEXEL]
                    .map(|it| mask.contains(it));
            self.demand(&operands.texture, is_volatile, is_shared, &scopes)?;
        }
        Ok(operands)
    }

    pub(super) fn image_operation(&mut self, instruction: &Instruction) -> Result<Option<Item>> {
        let op = instruction.op();
        if op == Op::SampledImage {
            let parts = [self.item(instruction.id(0))?, self.item(instruction.id(1))?];
            return Ok(Some(Item::Parts(self.shape(instruction.ty())?, parts.into())));
        }
        let operands = self.image_operands(instruction)?;
        let (Operands { texture, values, level, offsets, sample, .. }, lower) =
            (&operands, &mut self.lower);
        let result = match op {
            Op::Image => return Ok(Some(Item::Pointer(texture.clone()))),
            Op::ImageTexelPointer => {
                let at = lower.texel_coordinates(texture, values[0])?;
                return Ok(Some(Item::Pointer(lower.texel(texture, at, Some(values[1]))?)));
            }
            Op::ImageWrite => return self.write_texel(&operands).map(|()| None),
            Op::ImageQuerySize | Op::ImageQuerySizeLod => {
                lower.texture_size(texture, values.first().copied())?
            }
            Op::ImageQueryLevels | Op::ImageQuerySamples => lower.texture_count(texture)?,
            Op::ImageRead | Op::ImageFetch => {
                let mut at = lower.texel_coordinates(texture, values[0])?;
                // An offset has no lane for the layer.
                if let Some(&offset) = offsets.first() {
                    let (zero, emit) = (lower.emit.constant(0), &mut lower.emit);
                    let offset = if emit.ty(offset) == emit.ty(at) {
                        offset
                    } else {
                        emit.join(&[offset, zero])
                    };
                    at = emit.op(Ir::Add, &[at, offset]);
                }
                let choice = if let Level::Exact(level) = *level { Some(level) } else { *sample };
                lower.fetch(texture, at, choice)?
            }
            _ => self.filter(op, &operands)?,
        };
        let (ty, emit) = (self.value_type(instruction.ty())?, &mut self.lower.emit);
        let result = emit.truncate(result, ty.rows);
        Ok(Some(Item::Value(emit.convert(result, ty.scalar))))
    }

    fn write_texel(&mut self, Operands { texture, values, sample, .. }: &Operands) -> Result {
        let at = self.lower.texel_coordinates(texture, values[0])?;
        let (texel, emit) = (self.lower.texel(texture, at, *sample)?, &mut self.lower.emit);
        let mut value = emit.convert(values[1], texture.texture_type()?.scalar);
        if emit.ty(value).rows < 4 {
            let lanes: Values = emit.lanes(value).iter().copied().cycle().take(4).collect();
            value = emit.vector(&lanes);
        }
        emit.store(&texel.place, value);
        Ok(())
    }

    fn filter(&mut self, op: Op, operands: &Operands) -> Result<Value> {
        let Operands { texture, sampler, values, level, offsets, .. } = operands;
        let (mut coordinates, mut extra) = (values[0], values.get(1).copied());
        if (Op::ImageSampleProjImplicitLod..=Op::ImageSampleProjDrefExplicitLod).contains(&op) {
            let emit = &mut self.lower.emit;
            let divisor = emit.extract(coordinates, texture.texture_type()?.axes().into());
            coordinates = emit.broadcast(Ir::Div, &[coordinates, divisor]);
            extra = extra.map(|depth| emit.op(Ir::Div, &[depth, divisor]));
        }
        let (reference, gather) = match op {
            Op::ImageGather => (None, extra),
            Op::ImageDrefGather => (extra, extra),
            _ => (extra, None),
        };
        let (sampler, level) = (sampler.as_ref(), *level);
        self.lower.sample(&Sampling {
            texture,
            sampler,
            coordinates,
            level,
            offsets,
            reference,
            gather,
        })
    }
}
