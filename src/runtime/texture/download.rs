//! Reads texels back with a shader. ES has no `glGetTexImage`, and `glReadPixels` takes only the
//! formats that can be rendered to.

use kerneline_ir::{Filter, Sampler, Scalar, Type, Wrap};

use super::{Texture, TextureKind};
use crate::runtime::buffer::zeroed;
use crate::runtime::gl::Slot;
use crate::runtime::{Buffer, Program, Result};

/// The texels that one dispatch reads: 4 MiB of words.
const STRIP: usize = 1 << 18;
const GROUP: usize = 64;

impl Texture {
    /// Waits for earlier launches, and fills `words` with four for each texel, as a kernel loads them.
    pub(in crate::runtime) fn read_words(&self, words: &mut [u32]) -> Result<()> {
        let device = &self.storage.device;
        let gl = device.context.enter()?;
        let program = Program::cached(device, &self.reader())?;
        let strip = Buffer::new(device, &zeroed(4 * words.len().min(4 * STRIP))?)?;
        gl.use_program(program.raw());
        gl.bind_texture(0, self.storage.raw);
        gl.bind_sampler(0, Sampler::new(Filter::Nearest, Wrap::Clamp))?;
        strip.bind(*gl, Slot::Storage, 0);
        let range = gl.uniform_location(program.raw(), "range");
        let mut strips = (0..).step_by(STRIP).zip(words.chunks_mut(4 * STRIP));
        let outcome = strips.try_for_each(|(first, words): (usize, _)| {
            let (count, ty) = (words.len() / 4, Type::vector(Scalar::I32, 2));
            range.iter().for_each(|at| gl.set_uniform(at, ty, &[first as u32, count as u32]));
            gl.dispatch([count.div_ceil(GROUP) as u32, 1, 1]);
            gl.barrier();
            strip.read_into(0, bytemuck::cast_slice_mut(words))
        });
        gl.unbind_sampler(0);
        // Drivers differ in the last bit of a normalized channel's value.
        let format = self.format();
        words.iter_mut().enumerate().for_each(|(at, word)| *word = format.round(at % 4, *word));
        outcome
    }

    fn reader(&self) -> String {
        let version = if self.storage.device.info.glsl.es { "310 es" } else { "430" };
        let (prefix, to_bits) = match self.format().scalar() {
            Scalar::I32 => ("i", "uvec4"),
            Scalar::U32 => ("u", "uvec4"),
            _ => ("", "floatBitsToUint"),
        };
        let kind = self.shape().kind;
        let lanes = if kind == TextureKind::D2 { "xy" } else { "xyz" };
        format!(
            "#version {version}
layout(local_size_x = {GROUP}) in;
layout(binding = 0) uniform highp {prefix}sampler{kind} source;
layout(std430, binding = 0) writeonly buffer Strip {{ uvec4 texels[]; }};
uniform ivec2 range;
void main() {{
    int own = int(gl_GlobalInvocationID.x), texel = range.x + own;
    ivec2 size = textureSize(source, 0).xy;
    ivec3 at = ivec3(texel % size.x, texel / size.x % size.y, texel / size.x / size.y);
    if (own < range.y) texels[own] = {to_bits}(texelFetch(source, at.{lanes}, 0));
}}
"
        )
    }
}
