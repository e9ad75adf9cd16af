//! Textures and storage images.

use kerneline_ir::{
    self as ir, Constant, DataType, Dim, InstKind, Offsets, Op, Precision, Scalar, TextureOp,
    TextureType, Type, Value,
};

use super::shape::{DataShape, Kind};
use super::{Lowering, Pointer};
use super::{Result, invalid, unsupported};

/// The choice of a mipmap level.
#[derive(Clone, Copy)]
pub(in crate::front) enum Level {
    Base,
    Exact(Value),
    Gradients(Value, Value),
}

/// One filtered read.
pub(in crate::front) struct Sampling<'a> {
    pub texture: &'a Pointer,
    /// `None` if the texture has its own.
    pub sampler: Option<&'a Pointer>,
    /// With the layer last.
    pub coordinates: Value,
    pub level: Level,
    /// One, or four for a gather, or none.
    pub offsets: &'a [Value],
    /// The depth to compare with.
    pub reference: Option<Value>,
    /// The lane to gather from four texels.
    pub gather: Option<Value>,
}

impl Pointer {
    pub fn texture_type(&self) -> Result<&TextureType> {
        match &self.shape.data {
            DataType::Image(ty) | DataType::Sampler(ty) => Ok(ty),
            _ => invalid("an operand is no texture"),
        }
    }

    pub fn is_image(&self) -> bool {
        matches!(self.shape.data, DataType::Image(_))
    }
}

impl Lowering<'_> {
    fn texture_call(
        &mut self,
        texture: &Pointer,
        op: TextureOp,
        args: &[Value],
        ty: Type,
    ) -> Value {
        let kind = InstKind::Sample(texture.place.memory, op);
        self.emit.value(kind, &[&texture.place.address[..], args].concat(), ty, Precision::High)
    }

    /// The memory through which a texture is read with a sampler, or with its own.
    fn reading(
        &mut self,
        texture: &Pointer,
        sampler: Option<&Pointer>,
        compares: bool,
    ) -> Result<Pointer> {
        let (kernel, own) = (&mut *self.emit.kernel, texture.place.memory);
        if texture.is_image() || sampler.is_some_and(|it| !matches!(it.shape.kind, Kind::Sampler)) {
            return invalid("an operand is no texture, or no sampler");
        }
        // In GLSL the type of what is bound says whether it compares.
        let is_apart = self.rules.is_for_vulkan && kernel[own].sampling == ir::Sampling::Texture;
        if let Some(typed) = if is_apart { sampler.map(|it| it.place.memory) } else { Some(own) } {
            if *self.compares.entry(typed).or_insert(compares) != compares {
                let name = &kernel[typed].name;
                return unsupported(format!(
                    "reading `{name}` both with and without a depth comparison"
                ));
            }
            kernel[typed].ty = with_shadow(&kernel[typed].ty, compares);
        }
        let mut pair = texture.clone();
        if let Some(Pointer { place, .. }) = sampler {
            if !self.rules.is_for_vulkan && !place.address.is_empty() {
                return unsupported("an array of samplers");
            }
            pair.place.memory = kernel.pair(own, place.memory, compares);
            kernel[pair.place.memory].nonuniform |=
                kernel[own].nonuniform || kernel[place.memory].nonuniform;
            pair.place.address.extend_from_slice(&place.address);
        }
        Ok(pair)
    }

    pub fn sample(&mut self, sampling: &Sampling) -> Result<Value> {
        let &Sampling { texture, mut coordinates, mut level, offsets, reference, gather, .. } =
            sampling;
        let ty = texture.texture_type()?;
        let texture = &self.reading(texture, sampling.sampler, reference.is_some())?;
        let offset = offsets.first().copied();
        let axes = ty.coordinates().rows + u8::from(ty.dim == Dim::Cube && ty.arrayed);
        coordinates = self.emit.truncate(coordinates, axes);
        if let Some(lane) = gather {
            let lane = reference.is_none().then(|| self.emit.convert(lane, Scalar::I32));
            let args = [&[coordinates], reference.as_slice(), offsets, lane.as_slice()].concat();
            let op = TextureOp::Gather(match offsets {
                [] => Offsets::None,
                [_] => Offsets::One,
                _ => Offsets::Four,
            });
            return Ok(self.texture_call(texture, op, &args, ty.texel()));
        }
        let mut args = match reference {
            None => vec![coordinates],
            Some(reference) if axes == 4 => vec![coordinates, reference],
            Some(reference) if axes == 1 => {
                vec![self.emit.vector(&[coordinates, coordinates, reference])]
            }
            Some(reference) => vec![self.emit.join(&[coordinates, reference])],
        };
        // GLSL lacks `textureLod` for the other shadow samplers, and in ES also `textureOffset`.
        let has_lod = ty.dim != Dim::Rect && (reference.is_none() || axes <= 2);
        let zero = self.emit.constant(0.0_f32);
        level = match level {
            Level::Base if has_lod => Level::Exact(zero),
            Level::Exact(lod) if !has_lod && lod != zero => {
                return unsupported("a depth comparison at a level other than 0 of this texture");
            }
            Level::Base | Level::Exact(_) if !has_lod && offset.is_some() => {
                let flat = self.emit.constant(Constant::zero(Type::vector(Scalar::F32, 2)));
                Level::Gradients(flat, flat)
            }
            Level::Exact(_) if !has_lod => Level::Base,
            level => level,
        };
        let (level, choice) = match level {
            Level::Base => (ir::Level::Base, vec![]),
            Level::Exact(lod) => (ir::Level::Exact, vec![self.emit.convert(lod, Scalar::F32)]),
            Level::Gradients(x, y) => (ir::Level::Gradients, vec![x, y]),
        };
        args.extend(choice.into_iter().chain(offset));
        let result = if reference.is_some() { Type::F32 } else { ty.texel() };
        let op = TextureOp::Filter { projective: false, level, offset: offset.is_some() };
        Ok(self.texture_call(texture, op, &args, result))
    }

    /// The `i32` size, with the number of layers last.
    pub fn texture_size(&mut self, texture: &Pointer, level: Option<Value>) -> Result<Value> {
        let ty = texture.texture_type()?;
        if texture.is_image() {
            return Ok(self.emit.size(&texture.place));
        }
        let level = level.unwrap_or_else(|| self.emit.constant(0));
        let level = ty.has_levels().then(|| self.emit.convert(level, Scalar::I32));
        Ok(self.texture_call(texture, TextureOp::Size, level.as_slice(), ty.size()))
    }

    /// The `i32` number of levels, or of samples in a texture that has several.
    pub fn texture_count(&mut self, texture: &Pointer) -> Result<Value> {
        if texture.is_image() {
            return unsupported("the number of an image's samples");
        }
        let is_multisampled = texture.texture_type()?.multisampled;
        let op = if is_multisampled { TextureOp::Samples } else { TextureOp::Levels };
        Ok(self.texture_call(texture, op, &[], Type::I32))
    }

    /// Integer coordinates as GLSL takes them.
    pub fn texel_coordinates(&mut self, texture: &Pointer, given: Value) -> Result<Value> {
        let coordinates = self.emit.truncate(given, texture.texture_type()?.coordinates().rows);
        Ok(self.emit.convert(coordinates, Scalar::I32))
    }

    /// A texel of an image, which to an atomic is one scalar.
    pub fn texel(
        &mut self,
        image: &Pointer,
        coordinates: Value,
        sample: Option<Value>,
    ) -> Result<Pointer> {
        let (ty, mut place) = (image.texture_type()?, image.place.at(coordinates));
        if let Some(sample) = sample.filter(|_| ty.multisampled) {
            place = place.at(self.emit.convert(sample, Scalar::I32));
        }
        Ok(Pointer::new(place, DataShape::value(ty.scalar.into())))
    }

    /// Keeps a level or a sample among those that exist, as far as the target can tell.
    fn confine_choice(&mut self, texture: &Pointer, choice: Value) -> Result<Value> {
        let ty = texture.texture_type()?;
        let can_count = self.rules.desktop_version >= if ty.multisampled { 450 } else { 430 };
        if self.emit.kernel.as_int(choice) == Some(0) || (ty.multisampled && !can_count) {
            return Ok(choice);
        }
        let last = if can_count {
            let count = self.texture_count(texture)?;
            self.emit.with(Op::Sub, count, 1)
        } else {
            // The level of a single texel.
            let size = self.texture_size(texture, None)?;
            let size = self.emit.truncate(size, ty.size().rows - u8::from(ty.arrayed));
            let longest = self.emit.reduce(Op::Max, size);
            self.emit.op(Op::FindMsb, &[longest])
        };
        let unsigned = [choice, last].map(|value| self.emit.convert(value, Scalar::U32));
        Ok(self.emit.op(Op::Min, &unsigned))
    }

    /// Reads one texel without filtering. `choice` is the level, or the sample.
    pub fn fetch(
        &mut self,
        texture: &Pointer,
        mut at: Value,
        mut choice: Option<Value>,
    ) -> Result<Value> {
        let ty = texture.texture_type()?;
        if self.rules.confines_indices {
            choice = choice.map(|choice| self.confine_choice(texture, choice)).transpose()?;
            let size = self.texture_size(texture, choice)?;
            let (last, zero) = (self.emit.with(Op::Sub, size, 1), self.emit.like(size, 0));
            at = self.emit.clamp(at, zero, last);
        }
        if texture.is_image() {
            let texel = self.texel(texture, at, choice)?;
            return Ok(self.emit.load(&texel.place));
        }
        self.reading(texture, None, false)?;
        let choice = choice.unwrap_or_else(|| self.emit.constant(0));
        let choice =
            (ty.has_levels() || ty.multisampled).then(|| self.emit.convert(choice, Scalar::I32));
        let args: Vec<_> = [at].into_iter().chain(choice).collect();
        Ok(self.texture_call(texture, TextureOp::Fetch { offset: false }, &args, ty.texel()))
    }
}

pub(super) fn with_shadow(ty: &DataType, shadow: bool) -> DataType {
    match ty {
        DataType::Array(element, length) => with_shadow(element, shadow).array(*length),
        DataType::Sampler(texture) => DataType::Sampler(TextureType { shadow, ..texture.clone() }),
        other => other.clone(),
    }
}
