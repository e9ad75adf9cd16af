//! Writes the types of images and samplers, and what is done with them.

use kerneline_ir::{
    Constant, DataType, Dim, Inst, Level, Memory, MemoryData, Offsets, Sampling, Scalar, Space,
    TextureOp, TextureType, Type, Value,
};
use rspirv::dr::Operand;
use rspirv::spirv::{Capability as C, ImageOperands, Op, Word};

use super::access::Demands;
use super::section::ids;
use super::{Result, Writer};
use crate::dialect::spirv::{DIMS, format_word};

/// The optional operands of an instruction. They must be added in the order of their bits.
struct Optional(ImageOperands, Vec<Word>);

impl Optional {
    const NONE: Self = Self(ImageOperands::NONE, Vec::new());

    fn add(&mut self, flag: ImageOperands, values: &[Word]) {
        self.0 |= flag;
        self.1.extend(values);
    }

    fn after(self, required: &[Word]) -> Vec<Operand> {
        let mask = Vec::from_iter((!self.0.is_empty()).then_some(self.0.into()));
        [ids(required), mask, ids(&self.1)].concat()
    }
}

fn texture_of(data: &MemoryData) -> &TextureType {
    match data.ty.peel_arrays().0 {
        DataType::Image(ty) | DataType::Sampler(ty) => ty,
        _ => unreachable!("the verifier has checked the memory's type"),
    }
}

impl Writer<'_> {
    /// The type of an image, a texture or a sampler.
    pub(super) fn texture_type(&mut self, data: &MemoryData) -> Result<Word> {
        if texture_of(data).dim == Dim::External {
            return self.lacks("an external texture");
        }
        Ok(match data.sampling {
            Sampling::Sampler => self.globals.intern(Op::TypeSampler, None, Vec::new()),
            _ if is_bare(data) => self.image_type(data),
            _ => self.sampled_type(data),
        })
    }

    fn sampled_type(&mut self, data: &MemoryData) -> Word {
        let image = self.image_type(data);
        self.globals.intern(Op::TypeSampledImage, None, ids(&[image]))
    }

    fn image_type(&mut self, data: &MemoryData) -> Word {
        let (ty, is_image) = (texture_of(data), data.space == Space::Image);
        let needed = match ty.dim {
            Dim::D1 => Some([C::Sampled1D, C::Image1D]),
            Dim::Rect => Some([C::SampledRect, C::ImageRect]),
            Dim::Buffer => Some([C::SampledBuffer, C::ImageBuffer]),
            Dim::Cube if ty.arrayed => Some([C::SampledCubeArray, C::ImageCubeArray]),
            _ => None,
        };
        let (format, all) = (Operand::from(format_word(ty.format)), &mut self.globals.capabilities);
        all.extend(needed.map(|pair| pair[usize::from(is_image)]));
        all.extend(format.required_capabilities());
        if is_image && ty.multisampled {
            all.extend(
                [C::StorageImageMultisample]
                    .into_iter()
                    .chain(ty.arrayed.then_some(C::ImageMSArray)),
            );
        }
        let (dim, _) = DIMS.into_iter().find(|row| row.1 == ty.dim).unwrap_or(DIMS[1]);
        let mut operands =
            vec![Operand::IdRef(self.globals.value_type(ty.scalar.into())), dim.into()];
        let flags =
            [ty.shadow.into(), ty.arrayed.into(), ty.multisampled.into(), 1 + u32::from(is_image)];
        operands.extend(flags.map(Operand::LiteralBit32).into_iter().chain([format]));
        self.globals.intern(Op::TypeImage, None, operands)
    }

    /// Loads what the first indices of an address choose.
    fn handle(&mut self, memory: Memory, address: &[Value]) -> Word {
        let (ty, levels) = (self.variables[&memory].contents, self.kernel[memory].binding_levels());
        let pointer = self.pointer(memory, &address[..levels], ty);
        let handle = self.emit(Op::Load, ty, ids(&[pointer]));
        self.mark_nonuniform(handle, memory, address);
        handle
    }

    /// The image of a memory, without its sampler.
    fn image(&mut self, memory: Memory, address: &[Value]) -> Word {
        let data = &self.kernel[memory];
        match data.sampling {
            Sampling::Pair { texture, .. } => self.handle(texture, address),
            _ if is_bare(data) => self.handle(memory, address),
            _ => {
                let (both, ty) = (self.handle(memory, address), self.image_type(data));
                let image = self.emit(Op::Image, ty, ids(&[both]));
                self.mark_nonuniform(image, memory, address);
                image
            }
        }
    }

    fn sampled_image(&mut self, memory: Memory, address: &[Value]) -> Word {
        let Sampling::Pair { texture, sampler } = self.kernel[memory].sampling else {
            return self.handle(memory, address);
        };
        let (first, second) = address.split_at(self.kernel[texture].binding_levels());
        let parts = [self.handle(texture, first), self.handle(sampler, second)];
        let ty = self.sampled_type(&self.kernel[texture]);
        let both = self.emit(Op::SampledImage, ty, ids(&parts));
        let (part, indices) =
            if self.kernel[texture].nonuniform { (texture, first) } else { (sampler, second) };
        self.mark_nonuniform(both, part, indices);
        both
    }

    /// The operands of a pointer to a texel.
    pub(super) fn texel(&mut self, inst: Inst, memory: Memory) -> [Word; 3] {
        let (binding, rest) =
            self.kernel.address(inst).split_at(self.kernel[memory].binding_levels());
        let image = self.pointer(memory, binding, self.variables[&memory].contents);
        let sample =
            rest.get(1).map(|&it| self.value(it)).unwrap_or_else(|| self.globals.number(0));
        [image, self.value(rest[0]), sample]
    }

    /// The image and the coordinates of a load or a store, and its optional operands.
    fn texel_access(&mut self, inst: Inst, memory: Memory, writes: bool) -> ([Word; 2], Optional) {
        let (data, address) = (&self.kernel[memory], self.kernel.address(inst));
        let rest = self.all(&address[data.binding_levels()..]);
        if texture_of(data).format.is_none() {
            self.globals.require(if writes {
                C::StorageImageWriteWithoutFormat
            } else {
                C::StorageImageReadWithoutFormat
            });
        }
        let Demands { is_shared, scope, is_volatile } = self.demands(memory, address);
        let mut optional = Optional::NONE;
        rest.get(1).into_iter().for_each(|&sample| optional.add(ImageOperands::SAMPLE, &[sample]));
        if let Some(scope) = scope {
            let flag = if writes {
                ImageOperands::MAKE_TEXEL_AVAILABLE
            } else {
                ImageOperands::MAKE_TEXEL_VISIBLE
            };
            optional.add(flag, &[self.globals.number(scope as Word)]);
        }
        optional.0.set(ImageOperands::NON_PRIVATE_TEXEL, is_shared);
        optional.0.set(ImageOperands::VOLATILE_TEXEL, is_volatile);
        ([self.handle(memory, address), rest[0]], optional)
    }

    pub(super) fn read_texel(&mut self, inst: Inst, memory: Memory) -> Word {
        let (place, optional) = self.texel_access(inst, memory, false);
        self.compute_with(
            Op::ImageRead,
            texture_of(&self.kernel[memory]).texel(),
            optional.after(&place),
        )
    }

    pub(super) fn write_texel(&mut self, inst: Inst, memory: Memory) {
        let ([image, at], optional) = self.texel_access(inst, memory, true);
        let texel = self.value(*self.kernel[inst].args.last().expect("a store has a value"));
        self.effect(Op::ImageWrite, optional.after(&[image, at, texel]));
    }

    pub(super) fn image_size(&mut self, inst: Inst, memory: Memory) -> Word {
        self.globals.require(C::ImageQuery);
        let image = self.handle(memory, self.kernel.address(inst));
        self.compute(Op::ImageQuerySize, texture_of(&self.kernel[memory]).size(), &[image])
    }

    pub(super) fn sample(&mut self, inst: Inst, memory: Memory, op: TextureOp) -> Result<Word> {
        let kernel = self.kernel;
        let (texture, result) = (texture_of(&kernel[memory]), kernel[inst].results[0]);
        let (address, args) = kernel[inst].args.split_at(kernel.address(inst).len());
        let (x, mut optional) = (self.all(args), Optional::NONE);
        let handle = match op {
            TextureOp::Gather(_) | TextureOp::Filter { .. } => self.sampled_image(memory, address),
            _ => self.image(memory, address),
        };
        let (opcode, operands) = match op {
            TextureOp::Size if x.is_empty() => (Op::ImageQuerySize, x),
            TextureOp::Size => (Op::ImageQuerySizeLod, x),
            TextureOp::Levels => (Op::ImageQueryLevels, x),
            TextureOp::Samples => (Op::ImageQuerySamples, x),
            TextureOp::Fetch { offset } => {
                if texture.has_levels() {
                    optional.add(ImageOperands::LOD, &x[1..2]);
                }
                if offset {
                    self.offset(&mut optional, args[args.len() - 1], false)?;
                }
                if texture.multisampled {
                    optional.add(ImageOperands::SAMPLE, &x[1..2]);
                }
                (Op::ImageFetch, vec![x[0]])
            }
            TextureOp::Gather(offsets) => self.gather(texture, offsets, args, &mut optional)?,
            TextureOp::Filter { projective, level, offset } => {
                let (opcode, operands, mut rest) = self.coordinates(texture, projective, args);
                let (flag, choice) = match level {
                    Level::Base => (ImageOperands::LOD, vec![self.globals.constant(&0_f32.into())]),
                    Level::Exact => {
                        (ImageOperands::LOD, self.all(rest.split_off(..1).unwrap_or(&[])))
                    }
                    Level::Gradients => {
                        (ImageOperands::GRAD, self.all(rest.split_off(..2).unwrap_or(&[])))
                    }
                };
                optional.add(flag, &choice);
                if offset {
                    self.offset(&mut optional, rest[0], false)?;
                }
                (opcode, operands)
            }
        };
        if matches!(op, TextureOp::Size | TextureOp::Levels | TextureOp::Samples) {
            self.globals.require(C::ImageQuery);
        }
        let operands = optional.after(&[vec![handle], operands].concat());
        Ok(self.compute_with(opcode, kernel[result].ty, operands))
    }

    fn offset(&mut self, optional: &mut Optional, offset: Value, may_vary: bool) -> Result {
        let flag = match self.known(offset) {
            Some(_) => ImageOperands::CONST_OFFSET,
            None if may_vary => ImageOperands::OFFSET,
            None => return self.lacks("a texel offset that is no constant"),
        };
        self.globals
            .capabilities
            .extend((flag == ImageOperands::OFFSET).then_some(C::ImageGatherExtended));
        optional.add(flag, &[self.value(offset)]);
        Ok(())
    }

    fn gather(
        &mut self,
        texture: &TextureType,
        offsets: Offsets,
        args: &[Value],
        optional: &mut Optional,
    ) -> Result<(Op, Vec<Word>)> {
        let (position, mut rest) = args.split_at(1 + usize::from(texture.shadow));
        match offsets {
            Offsets::None => {}
            Offsets::One => {
                self.offset(optional, *rest.split_off_first().expect("it has one"), true)?
            }
            Offsets::Four => {
                let four = rest.split_off(..4).unwrap_or(&[]);
                if four.iter().any(|&offset| self.known(offset).is_none()) {
                    return self.lacks("a texel offset that is no constant");
                }
                let ty = DataType::from(Type::vector(Scalar::I32, 2)).array(Some(4));
                let (ty, four) = (self.data_type(&ty, &[], None)?, ids(&self.all(four)));
                let array = self.globals.intern(Op::ConstantComposite, Some(ty), four);
                self.globals.require(C::ImageGatherExtended);
                optional.add(ImageOperands::CONST_OFFSETS, &[array]);
            }
        }
        let mut operands = self.all(position);
        if texture.shadow {
            return Ok((Op::ImageDrefGather, operands));
        }
        let channel = rest.first().map(|&it| self.value(it));
        operands.push(channel.unwrap_or_else(|| self.globals.constant(&Constant::from(0))));
        Ok((Op::ImageGather, operands))
    }

    /// The opcode of a filtered read, its position and depth, and the operands behind those.
    /// GLSL has the depth among the coordinates, and the divisor last in a vector of any length.
    fn coordinates<'a>(
        &mut self,
        texture: &TextureType,
        projective: bool,
        args: &'a [Value],
    ) -> (Op, Vec<Word>, &'a [Value]) {
        let (given, last) = (self.value(args[0]), self.kernel[args[0]].ty.rows - 1);
        let axes = texture.axes() + u8::from(texture.arrayed);
        let (mut operands, mut rest) = (vec![given], &args[1..]);
        if projective && last > axes {
            let lanes = (0..axes).chain([last]).map(|lane| Operand::from(u32::from(lane)));
            let picks = ids(&[given; 2]).into_iter().chain(lanes).collect();
            operands[0] =
                self.compute_with(Op::VectorShuffle, Type::vector(Scalar::F32, axes + 1), picks);
        }
        if texture.shadow && axes == 4 {
            operands.extend(rest.split_off_first().map(|&depth| self.value(depth)));
        } else if texture.shadow {
            operands.push(self.extract(given, axes.max(2).into(), Type::F32));
        }
        let opcode = match (projective, texture.shadow) {
            (false, false) => Op::ImageSampleExplicitLod,
            (false, true) => Op::ImageSampleDrefExplicitLod,
            (true, false) => Op::ImageSampleProjExplicitLod,
            (true, true) => Op::ImageSampleProjDrefExplicitLod,
        };
        (opcode, operands, rest)
    }
}

/// Whether a memory's variable holds an image alone. A view of a buffer never has a sampler.
fn is_bare(data: &MemoryData) -> bool {
    data.space == Space::Image
        || data.sampling == Sampling::Texture
        || texture_of(data).dim == Dim::Buffer
}
