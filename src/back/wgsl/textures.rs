//! Writes the types of textures and samplers, and what is done with them.

use kerneline_ir::{
    Constant, DataType, Dim, Inst, InstKind, Level, Memory, Offsets, Op, Sampling, Scalar, Space,
    TextureOp, TextureType, Type, Value,
};
use naga::{
    BinaryOperator, Expression, ImageClass, ImageDimension, ImageQuery, MathFunction, SampleLevel,
    Statement, StorageAccess, SwizzleComponent, TypeInner,
};

use super::types::{scalar, vector_size};
use super::{Expr, Result, Writer};
use crate::dialect::wgsl::storage_format;

impl<'k> Writer<'k> {
    fn texture(&self, memory: Memory) -> &'k TextureType {
        match self.kernel[memory].ty.peel_arrays().0 {
            DataType::Image(ty) | DataType::Sampler(ty) => ty,
            _ => unreachable!("the verifier has checked the memory's type"),
        }
    }

    /// Whether a texture holds depths, or a sampler compares them.
    fn is_for_depths(&self, memory: Memory) -> bool {
        let compares = |pair: Memory| match self.kernel[pair].sampling {
            Sampling::Pair { texture, sampler } => {
                [texture, sampler].contains(&memory) && self.texture(pair).shadow
            }
            _ => pair == memory && self.texture(pair).shadow,
        };
        self.origin.is_some_and(|origin| origin.depths.contains(&memory))
            || self.kernel.memories.keys().any(compares)
    }

    pub(super) fn texture_type(&self, memory: Memory, ty: &TextureType) -> Result<TypeInner> {
        let (kernel, multi) = (self.kernel, ty.multisampled);
        if kernel[memory].sampling == Sampling::Sampler {
            return Ok(TypeInner::Sampler { comparison: self.is_for_depths(memory) });
        }
        let is_image = kernel[memory].space == Space::Image;
        let dim = match ty.dim {
            Dim::D1 if !ty.arrayed => ImageDimension::D1,
            Dim::D2 if !(multi && (ty.arrayed || is_image)) => ImageDimension::D2,
            Dim::D3 => ImageDimension::D3,
            Dim::Cube if !is_image => ImageDimension::Cube,
            _ => return self.lacks("a texture of this shape"),
        };
        let class = if is_image {
            let Some(format) = ty.format.and_then(storage_format) else {
                return self.lacks("an image without a format");
            };
            // Few formats can be both read and written, so an image has only the access that it needs.
            let kinds = || kernel.walk(kernel.body).map(|inst| &kernel[inst].kind);
            let is_read = kernel[memory].qualifiers.readonly
                || kinds().any(|it| *it == InstKind::Load(memory));
            let mut access = if is_read { StorageAccess::LOAD } else { StorageAccess::STORE };
            access.set(
                StorageAccess::STORE,
                !is_read || kinds().any(|it| it.written() == Some(memory)),
            );
            ImageClass::Storage { format, access }
        } else if self.is_for_depths(memory) {
            ImageClass::Depth { multi }
        } else {
            ImageClass::Sampled { kind: scalar(ty.scalar).kind, multi }
        };
        Ok(TypeInner::Image { dim, arrayed: ty.arrayed, class })
    }

    /// The first lanes of a vector.
    fn first_lanes(&mut self, vector: Expr, of: Type, count: u8) -> Expr {
        match count {
            _ if count == of.rows => vector,
            1 => self.part(vector, 0),
            _ => self.expr(Expression::Swizzle {
                size: vector_size(count),
                vector,
                pattern: SwizzleComponent::XYZW,
            }),
        }
    }

    /// The position within a layer, and the layer if there are several.
    fn position(&mut self, texture: &TextureType, all: Expr, ty: Type) -> (Expr, Option<Expr>) {
        let layer = texture.arrayed.then(|| {
            let layer = self.part(all, texture.axes().into());
            if !ty.scalar.is_float() {
                return layer;
            }
            let nearest = self.call(MathFunction::Round, &[layer]);
            self.convert(nearest, Scalar::I32)
        });
        (self.first_lanes(all, ty, texture.axes()), layer)
    }

    /// naga would work out the lanes of a constant, so only whole coordinates may be one.
    fn coordinates(&mut self, texture: &TextureType, given: Value) -> Expr {
        if self.kernel[given].ty.rows == texture.axes() {
            self.value(given)
        } else {
            self.opaque(given)
        }
    }

    fn texel_position(&mut self, inst: Inst, memory: Memory) -> (Expr, Option<Expr>) {
        let (texture, given) = (self.texture(memory), self.kernel[inst].args[0]);
        let all = self.coordinates(texture, given);
        self.position(texture, all, self.kernel[given].ty)
    }

    pub(super) fn read_texel(&mut self, inst: Inst, memory: Memory) -> Result<Expr> {
        let (image, (coordinate, array_index)) =
            (self.variables[&memory].expr, self.texel_position(inst, memory));
        Ok(self.expr(Expression::ImageLoad {
            image,
            coordinate,
            array_index,
            sample: None,
            level: None,
        }))
    }

    pub(super) fn write_texel(&mut self, inst: Inst, memory: Memory, value: Expr) -> Result {
        let (image, (coordinate, array_index)) =
            (self.variables[&memory].expr, self.texel_position(inst, memory));
        self.push(Statement::ImageStore { image, coordinate, array_index, value });
        Ok(())
    }

    /// The size, with the number of layers last.
    pub(super) fn texture_size(&mut self, memory: Memory, level: Option<Expr>) -> Result<Expr> {
        let (image, texture) = (self.variables[&memory].expr, self.texture(memory));
        let mut size =
            self.expr(Expression::ImageQuery { image, query: ImageQuery::Size { level } });
        if texture.arrayed {
            let layers = self.expr(Expression::ImageQuery { image, query: ImageQuery::NumLayers });
            size = self.compose(texture.size().with_scalar(Scalar::U32), vec![size, layers]);
        }
        Ok(self.convert(size, Scalar::I32))
    }

    pub(super) fn sample(&mut self, inst: Inst, read: Memory, op: TextureOp) -> Result<Expr> {
        let (texture, args) = (self.texture(read), &self.kernel[inst].args[..]);
        let (memory, sampler) = match self.kernel[read].sampling {
            Sampling::Pair { texture, sampler } => (texture, Some(self.variables[&sampler].expr)),
            _ => (read, None),
        };
        let image = self.variables[&memory].expr;
        let texel = match (op, sampler) {
            (TextureOp::Size, _) => {
                let level = args.first().map(|&level| self.value(level));
                return self.texture_size(memory, level);
            }
            (TextureOp::Levels | TextureOp::Samples, _) => {
                let query = if op == TextureOp::Levels {
                    ImageQuery::NumLevels
                } else {
                    ImageQuery::NumSamples
                };
                let count = self.expr(Expression::ImageQuery { image, query });
                return Ok(self.convert(count, Scalar::I32));
            }
            (TextureOp::Fetch { offset }, _) => {
                let all =
                    if offset { self.opaque(args[0]) } else { self.coordinates(texture, args[0]) };
                let (mut coordinate, array_index) =
                    self.position(texture, all, self.kernel[args[0]].ty);
                if offset {
                    let offset = self.value(args[args.len() - 1]);
                    coordinate = self.binary(BinaryOperator::Add, coordinate, offset);
                }
                let choice = Some(self.value(args[1]));
                let (sample, level) =
                    if texture.multisampled { (choice, None) } else { (None, choice) };
                self.expr(Expression::ImageLoad { image, coordinate, array_index, sample, level })
            }
            (TextureOp::Gather(offsets), Some(sampler)) => {
                return self.gather(texture, [image, sampler], offsets, args);
            }
            (TextureOp::Filter { projective, level, offset }, Some(sampler)) => {
                let (offset, args) = self.offset(texture, args, offset, level)?;
                let (coordinate, array_index, depth_ref, choice) =
                    self.filter_position(texture, projective, args);
                let level = self.level(texture, self.is_for_depths(memory), level, choice)?;
                self.expr(Expression::ImageSample {
                    image,
                    sampler,
                    gather: None,
                    coordinate,
                    array_index,
                    offset,
                    level,
                    depth_ref,
                    clamp_to_edge: false,
                })
            }
            (_, None) => return self.lacks("a filtered read without a sampler"),
        };
        let gives_four = self.kernel[self.kernel[inst].results[0]].ty.is_vector();
        if !(gives_four && self.is_for_depths(memory)) {
            return Ok(texel);
        }
        let [green, blue, alpha] = [0, 0, 1].map(|it| self.number(Type::F32, it));
        Ok(self.compose(texture.texel(), vec![texel, green, blue, alpha]))
    }

    /// The offset of a filtered read, and the operands before it. A bias means nothing in a compute shader.
    fn offset<'a>(
        &mut self,
        texture: &TextureType,
        args: &'a [Value],
        has_one: bool,
        level: Level,
    ) -> Result<(Option<Expr>, &'a [Value])> {
        let has_depth = texture.shadow && texture.axes() + u8::from(texture.arrayed) == 4;
        let count = 1 + usize::from(has_depth) + level as usize;
        Ok((has_one.then(|| self.texel_offset(args[count])).transpose()?, &args[..count]))
    }

    fn texel_offset(&mut self, offset: Value) -> Result<Expr> {
        match self.known(offset) {
            Some(known) if known.floats().all(|lane| (-8.0..8.0).contains(&lane)) => {
                Ok(self.constant(&known))
            }
            _ => self.lacks("a texel offset that is no constant from -8 to 7"),
        }
    }

    /// A constant, also if no pass has folded it.
    fn known(&self, value: Value) -> Option<Constant> {
        let Some((op @ (Op::Construct(_) | Op::Splat(_) | Op::Neg | Op::Convert(_)), args)) =
            self.kernel.as_op(value)
        else {
            return self.kernel.as_constant(value).cloned();
        };
        let operands: Vec<Constant> =
            args.iter().map(|&arg| self.known(arg)).collect::<Option<_>>()?;
        op.fold(&Vec::from_iter(&operands))
    }

    /// The position, the layer and the depth, and the operands behind those.
    fn filter_position<'a>(
        &mut self,
        texture: &TextureType,
        projective: bool,
        args: &'a [Value],
    ) -> (Expr, Option<Expr>, Option<Expr>, &'a [Value]) {
        let (ty, mut rest) = (self.kernel[args[0]].ty, &args[1..]);
        let mut all = self.coordinates(texture, args[0]);
        if projective {
            let divisor = self.part(all, u32::from(ty.rows) - 1);
            let lanes = vec![divisor; ty.lanes()];
            let ty = self.value_type(ty);
            let divisor = self.expr(naga::Expression::Compose { ty, components: lanes });
            all = self.binary(BinaryOperator::Divide, all, divisor);
        }
        let axes = texture.axes() + u8::from(texture.arrayed);
        let depth = match texture.shadow {
            true if axes == 4 => rest.split_off_first().map(|&depth| self.value(depth)),
            true => Some(self.part(all, axes.max(2).into())),
            false => None,
        };
        let (position, layer) = self.position(texture, all, ty);
        (position, layer, depth, rest)
    }

    fn level(
        &mut self,
        texture: &TextureType,
        has_depths: bool,
        level: Level,
        choice: &[Value],
    ) -> Result<SampleLevel> {
        let is_zero =
            |&value: &Value| self.known(value).is_some_and(|it| it.floats().all(|x| x == 0.0));
        Ok(match level {
            _ if texture.shadow && choice.iter().all(is_zero) => SampleLevel::Zero,
            _ if texture.shadow => return self.lacks("a depth comparison at a level other than 0"),
            Level::Gradients => {
                SampleLevel::Gradient { x: self.value(choice[0]), y: self.value(choice[1]) }
            }
            Level::Base if has_depths => SampleLevel::Exact(self.number(Type::I32, 0)),
            Level::Base => SampleLevel::Zero,
            Level::Exact if has_depths => {
                let level = self.opaque(choice[0]);
                SampleLevel::Exact(self.convert(level, Scalar::I32))
            }
            Level::Exact => SampleLevel::Exact(self.value(choice[0])),
        })
    }

    fn gather(
        &mut self,
        texture: &TextureType,
        [image, sampler]: [Expr; 2],
        offsets: Offsets,
        args: &[Value],
    ) -> Result<Expr> {
        let all = self.coordinates(texture, args[0]);
        let (coordinate, array_index) = self.position(texture, all, self.kernel[args[0]].ty);
        let (depth, mut rest) = args[1..].split_at(texture.shadow.into());
        let depth_ref = depth.first().map(|&depth| self.value(depth));
        let offset = match offsets {
            Offsets::None => None,
            Offsets::One => {
                rest.split_off_first().map(|&offset| self.texel_offset(offset)).transpose()?
            }
            Offsets::Four => return self.lacks("a gather with four offsets"),
        };
        let Some(channel @ 0..4) = rest.first().map_or(Some(0), |&it| self.known(it)?.as_int())
        else {
            return self.lacks("a gather of a channel that is no constant");
        };
        let (gather, level) =
            (Some(SwizzleComponent::from_index(channel as u32)), SampleLevel::Zero);
        Ok(self.expr(Expression::ImageSample {
            image,
            sampler,
            gather,
            coordinate,
            array_index,
            offset,
            level,
            depth_ref,
            clamp_to_edge: false,
        }))
    }
}
