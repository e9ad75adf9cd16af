//! WGSL's texture functions.

use kerneline_ir::{Op, Scalar, Value};
use naga::{Expression, Handle, ImageClass, ImageQuery, SampleLevel, Statement, TypeInner};

use super::{Level, Lowerer, Pointer, Sampling};
use crate::front::naga::{Result, unsupported};

type Operand = Handle<Expression>;

impl Lowerer<'_, '_> {
    pub(super) fn texture_expression(&mut self, expression: &Expression) -> Result<Value> {
        match *expression {
            Expression::ImageSample {
                image,
                sampler,
                gather,
                coordinate,
                array_index,
                offset,
                level,
                depth_ref,
                clamp_to_edge,
            } => {
                let (texture, sampler) = (self.handle(image)?, self.handle(sampler)?);
                let mut coordinates = self.layered(coordinate, array_index, Scalar::F32)?;
                if clamp_to_edge {
                    coordinates = self.away_from_edges(&texture, coordinates)?;
                }
                let offset = self.optional(offset)?;
                let sampling = Sampling {
                    texture: &texture,
                    sampler: Some(&sampler),
                    coordinates,
                    level: match level {
                        SampleLevel::Zero => Level::Base,
                        SampleLevel::Exact(level) => Level::Exact(self.value(level)?),
                        SampleLevel::Gradient { x, y } => {
                            Level::Gradients(self.value(x)?, self.value(y)?)
                        }
                        _ => return unsupported("a derivative in a compute shader"),
                    },
                    offsets: offset.as_slice(),
                    reference: self.optional(depth_ref)?,
                    gather: gather.map(|lane| self.emit.constant(lane as i32)),
                };
                let texel = self.sample(&sampling)?;
                Ok(if gather.is_some() { texel } else { self.depth_or_color(image, texel) })
            }
            Expression::ImageLoad { image, coordinate, array_index, sample, level } => {
                let texture = self.handle(image)?;
                let at = self.layered(coordinate, array_index, Scalar::I32)?;
                let choice = self.optional(sample.or(level))?;
                let texel = self.fetch(&texture, at, choice)?;
                Ok(self.depth_or_color(image, texel))
            }
            Expression::ImageQuery { image, query } => {
                let texture = self.handle(image)?;
                let answer = self.query(&texture, query)?;
                Ok(self.emit.convert(answer, Scalar::U32))
            }
            _ => unsupported("this expression"),
        }
    }

    pub(super) fn texture_statement(&mut self, statement: &Statement) -> Result {
        let (Statement::ImageStore { image, coordinate, array_index, value }
        | Statement::ImageAtomic { image, coordinate, array_index, value, .. }) = *statement
        else {
            return unsupported("this statement");
        };
        let image = self.handle(image)?;
        let at = self.layered(coordinate, array_index, Scalar::I32)?;
        let is_guarded = self.rules.confines_indices;
        if is_guarded {
            let size = self.texture_size(&image, None)?;
            let unsigned = [at, size].map(|value| self.emit.convert(value, Scalar::U32));
            let inside = self.emit.op(Op::Lt, &unsigned);
            let inside = self.emit.all(inside);
            self.emit.begin_if(inside);
        }
        let texel = self.texel(&image, at, None)?;
        if let Statement::ImageAtomic { fun, .. } = *statement {
            self.atomic_function(fun, &texel, value)?;
        } else {
            let value = self.value(value)?;
            self.emit.store(&texel.place, value);
        }
        if is_guarded {
            self.emit.end();
        }
        Ok(())
    }

    fn handle(&mut self, operand: Operand) -> Result<Pointer> {
        self.item(operand)?.pointer().cloned()
    }

    /// Coordinates with the layer last, all of one type.
    fn layered(
        &mut self,
        coordinates: Operand,
        layer: Option<Operand>,
        scalar: Scalar,
    ) -> Result<Value> {
        let coordinates = self.value(coordinates)?;
        let coordinates = self.emit.convert(coordinates, scalar);
        let Some(layer) = self.optional(layer)? else { return Ok(coordinates) };
        let layer = self.emit.convert(layer, scalar);
        Ok(self.emit.join(&[coordinates, layer]))
    }

    /// Keeps coordinates half a texel inside, whatever the sampler does beyond the edge.
    fn away_from_edges(&mut self, texture: &Pointer, coordinates: Value) -> Result<Value> {
        let size = self.texture_size(texture, None)?;
        let (size, half) = (self.emit.convert(size, Scalar::F32), self.emit.constant(0.5_f32));
        let (low, one) = (self.emit.broadcast(Op::Div, &[half, size]), self.emit.like(size, 1));
        let high = self.emit.op(Op::Sub, &[one, low]);
        Ok(self.emit.clamp(coordinates, low, high))
    }

    /// A depth texture gives one float where GLSL gives four.
    fn depth_or_color(&mut self, texture: Operand, texel: Value) -> Value {
        let module = self.program.module;
        let ty = match self.frame.expressions[texture] {
            Expression::GlobalVariable(global) => Some(module.global_variables[global].ty),
            Expression::FunctionArgument(index) => {
                self.frame.function.map(|it| it.arguments[index as usize].ty)
            }
            _ => None,
        };
        match ty.map(|ty| &module.types[ty].inner) {
            Some(TypeInner::Image { class: ImageClass::Depth { .. }, .. }) => {
                self.emit.truncate(texel, 1)
            }
            _ => texel,
        }
    }

    fn query(&mut self, texture: &Pointer, query: ImageQuery) -> Result<Value> {
        let ty = texture.texture_type()?;
        let axes = ty.size().rows - u8::from(ty.arrayed);
        match query {
            ImageQuery::Size { level } => {
                let level = self.optional(level)?;
                let size = self.texture_size(texture, level)?;
                Ok(self.emit.truncate(size, axes))
            }
            ImageQuery::NumLayers => {
                let size = self.texture_size(texture, None)?;
                Ok(self.emit.extract(size, axes.into()))
            }
            ImageQuery::NumLevels | ImageQuery::NumSamples => self.texture_count(texture),
        }
    }
}
