//! Images and samplers: those with extents, their texels, and the functions that read them.

use super::Lowerer;
use super::operand::Operand;
use super::place::{Found, Target, plural};
use crate::text::ast::{BaseType, Expr, TypeExpr};
use crate::text::{Result, fail};
use crate::verify::declarations;
use crate::{
    DataType, Diagnostic, Dim, InstKind, Level, MemoryData, Ndarray, Offsets, Op, Place, Precision,
    Scalar, Space, Span, TextureOp, TextureType, Type, Value, Values,
};

/// Checks the type of an image or a sampler with extents, and says whether it is one.
pub(super) fn is_texture(ty: &TypeExpr, mutable: bool) -> Result<bool> {
    let (texture, is_image) = match &ty.base {
        BaseType::Image(texture) => (texture, true),
        BaseType::Sampler(texture) => (texture, false),
        _ => return Ok(false),
    };
    let refuse = |cause: &str, advice: String| Err(Diagnostic::error(ty.span, cause).help(advice));
    let rank = texture.coordinates().lanes();
    if texture.multisampled || texture.shadow || matches!(texture.dim, Dim::Cube | Dim::Buffer) {
        fail(ty.span, "only a plain line, plane or volume, or an array of layers, has extents")
    } else if ty.axes.as_ref().map(Vec::len) != Some(rank) {
        let outer = if texture.arrayed { "layers" } else { "d" };
        let example = [outer, "h", "w"][3 - rank..].join(", ");
        let cause = format!("this type takes {}", plural(rank, "extent", "extents"));
        refuse(&cause, format!("write them after it, with the width last: `[{example}]`"))
    } else if is_image && texture.format.is_none() {
        refuse("an image needs a format", "name one, as in `image<f32, d2, rgba8unorm>`".into())
    } else if mutable && !is_image {
        refuse("a sampler can't be written", "make it an `image`, with a format".into())
    } else {
        Ok(true)
    }
}

/// The types of the operands that an operation can't do without, where they follow from the texture's.
fn required_operands(op: TextureOp, texture: &TextureType) -> Vec<Type> {
    let vector = |scalar| Type::vector(scalar, texture.axes());
    let position = Type::vector(Scalar::F32, texture.axes() + u8::from(texture.arrayed));
    let level = (texture.has_levels() || texture.multisampled).then_some(Type::I32);
    let (mut types, offsets) = match op {
        _ if texture.shadow => return Vec::new(),
        TextureOp::Size => (Vec::from_iter(texture.has_levels().then_some(Type::I32)), 0),
        TextureOp::Fetch { offset } => {
            ([texture.coordinates()].into_iter().chain(level).collect(), offset.into())
        }
        TextureOp::Gather(Offsets::None) => (vec![position], 0),
        TextureOp::Gather(Offsets::One) => (vec![position], 1),
        TextureOp::Gather(Offsets::Four) => (vec![position], 4),
        TextureOp::Filter { projective: false, level, offset } => match level {
            Level::Base => (vec![position], offset.into()),
            Level::Exact => (vec![position, Type::F32], offset.into()),
            Level::Gradients => {
                (vec![position, vector(Scalar::F32), vector(Scalar::F32)], offset.into())
            }
        },
        TextureOp::Filter { .. } | TextureOp::Levels | TextureOp::Samples => return Vec::new(),
    };
    types.extend(std::iter::repeat_n(vector(Scalar::I32), offsets));
    types
}

impl Lowerer<'_> {
    /// An image or a sampler that is distinct from all others, on the next unit of its kind.
    pub(super) fn texture_memory(
        &self,
        name: &str,
        ty: &TypeExpr,
        texels: Ndarray,
        span: Span,
    ) -> Result<MemoryData> {
        let space = if let BaseType::Image(_) = ty.base { Space::Image } else { Space::Texture };
        let others = self.b.kernel.memories.values().filter(|other| other.space == space);
        let binding = others.filter_map(|other| Some(other.bindings()?.end)).max().or(Some(0));
        let data = MemoryData::new(name, self.base_type(ty)?, space);
        let mut data = MemoryData { span, binding, texels: Some(texels), ..data };
        data.qualifiers.restrict = true;
        declarations::check_type(&data).map(|()| data)
    }

    /// The coordinates of a texel, from its indices in C order.
    pub(super) fn coordinates(&mut self, indices: &[Value], span: Span) -> Value {
        let lanes = Values::from_iter(indices.iter().rev().copied());
        match lanes[..] {
            [only] => only,
            _ => {
                self.emit(Op::Construct(Type::vector(Scalar::I32, lanes.len() as u8)), &lanes, span)
            }
        }
    }

    /// `a[y, x]` or `a[coordinates]`: an image's texel, or what a sampler holds there.
    pub(super) fn find_texel(
        &mut self,
        target: Target,
        indices: &[Expr],
        span: Span,
    ) -> Result<Found> {
        let data = self.b.data_at(&target.place).0;
        let (DataType::Image(ty) | DataType::Sampler(ty)) = &data else {
            unreachable!("only those have texels")
        };
        let rank = ty.coordinates().lanes();
        let at = match indices {
            [vector] => self.value_of(vector, ty.coordinates())?,
            _ if indices.len() == rank => {
                let indices = indices.iter().map(|index| self.value_of(index, Type::I32));
                let indices = indices.collect::<Result<Values>>()?;
                self.coordinates(&indices, span)
            }
            _ => {
                let wanted = plural(rank, "index", "indices");
                let cause = format!("`{}` takes {wanted} in brackets, or one vector", target.root);
                return Err(
                    Diagnostic::error(span, cause).note(target.root.span, "it is declared here")
                );
            }
        };
        if let DataType::Image(_) = data {
            return Ok(Found::Place(Target { place: target.place.at(at), ..target }));
        }
        let level = ty.has_levels().then(|| self.b.constant(0));
        let operands = Values::from_iter([at].into_iter().chain(level));
        let texel = self.read_texture(
            TextureOp::Fetch { offset: false },
            &target.place,
            ty,
            &operands,
            span,
        );
        Ok(Found::Operand(Operand::Value(texel)))
    }

    pub(super) fn sample(&mut self, op: TextureOp, args: &[Expr], span: Span) -> Result<Value> {
        let refusal = || fail(span, format!("`{op}` takes a sampler first"));
        let [sampler, rest @ ..] = args else { return refusal() };
        let place = self.target(sampler)?.place;
        let ty = match self.b.data_at(&place).0 {
            DataType::Sampler(ty) => ty,
            DataType::Image(ty) if op == TextureOp::Samples => ty,
            _ => return refusal(),
        };
        // Printed shaders have forms of their own, such as a fetch from a camera's frame.
        let has_extents = self.b.kernel[place.memory].texels.is_some();
        let required = if has_extents { required_operands(op, &ty) } else { Vec::new() };
        let takes_more =
            matches!(op, TextureOp::Gather(_) | TextureOp::Filter { level: Level::Base, .. });
        let most = required.len() + usize::from(takes_more);
        if !required.is_empty() && !(required.len()..=most).contains(&rest.len()) {
            let types = Vec::from_iter(required.iter().map(|ty| format!("`{ty}`"))).join(", ");
            return fail(span, format!("after this sampler, `{op}` takes {types}"));
        }
        let operands = rest.iter().enumerate().map(|(at, operand)| match required.get(at) {
            Some(&ty) => self.value_of(operand, ty),
            None => self.value(operand),
        });
        let operands = operands.collect::<Result<Values>>()?;
        Ok(self.read_texture(op, &place, &ty, &operands, span))
    }

    fn read_texture(
        &mut self,
        op: TextureOp,
        place: &Place,
        ty: &TextureType,
        operands: &[Value],
        span: Span,
    ) -> Value {
        let (kind, args) =
            (InstKind::Sample(place.memory, op), [&place.address[..], operands].concat());
        self.at(span).value(kind, &args, op.result_type(ty), Precision::High)
    }
}
