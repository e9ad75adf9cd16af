//! Safe forms of the GL calls that make and bind textures.

use glow::{HasContext, PixelUnpackData};
use kerneline_ir::{Encoding, Filter, ImageFormat, Sampler, Wrap};

use super::{Current, Object};
use crate::runtime::texture::texel_bytes;
use crate::runtime::{Result, TextureKind, TextureShape};

/// The state that decides which bytes an upload reads, with the values for rows without gaps.
const TIGHT_ROWS: [(u32, i32); 6] = [
    (glow::UNPACK_ALIGNMENT, 1),
    (glow::UNPACK_ROW_LENGTH, 0),
    (glow::UNPACK_IMAGE_HEIGHT, 0),
    (glow::UNPACK_SKIP_PIXELS, 0),
    (glow::UNPACK_SKIP_ROWS, 0),
    (glow::UNPACK_SKIP_IMAGES, 0),
];

/// A texture of one level, as GL knows it.
#[derive(Clone, Copy, Debug)]
pub(in crate::runtime) struct RawTexture {
    pub name: glow::Texture,
    pub shape: TextureShape,
    pub format: ImageFormat,
}

impl TextureKind {
    fn target(self) -> u32 {
        match self {
            Self::D2 => glow::TEXTURE_2D,
            Self::D3 => glow::TEXTURE_3D,
            Self::D2Array => glow::TEXTURE_2D_ARRAY,
        }
    }
}

/// GL's internal format, and the format and the type of pixels that lie as the texels do.
fn names_of(format: ImageFormat) -> [u32; 3] {
    use Encoding::{Float, Sint, Snorm, Ufloat, Uint, Unorm};
    use glow::*;

    let (by_channels, ty) = match (format.bits[0], format.encoding) {
        (8, Unorm) => ([R8, RG8, RGBA8], UNSIGNED_BYTE),
        (8, Snorm) => ([R8_SNORM, RG8_SNORM, RGBA8_SNORM], BYTE),
        (8, Sint) => ([R8I, RG8I, RGBA8I], BYTE),
        (8, _) => ([R8UI, RG8UI, RGBA8UI], UNSIGNED_BYTE),
        (10, Unorm) => ([RGB10_A2; 3], UNSIGNED_INT_2_10_10_10_REV),
        (10, _) => ([RGB10_A2UI; 3], UNSIGNED_INT_2_10_10_10_REV),
        (_, Ufloat) => return [R11F_G11F_B10F, RGB, UNSIGNED_INT_10F_11F_11F_REV],
        (_, Unorm) => ([R16, RG16, RGBA16], UNSIGNED_SHORT),
        (_, Snorm) => ([R16_SNORM, RG16_SNORM, RGBA16_SNORM], SHORT),
        (16, Sint) => ([R16I, RG16I, RGBA16I], SHORT),
        (16, Uint) => ([R16UI, RG16UI, RGBA16UI], UNSIGNED_SHORT),
        (16, Float) => ([R16F, RG16F, RGBA16F], HALF_FLOAT),
        (_, Sint) => ([R32I, RG32I, RGBA32I], INT),
        (_, Uint) => ([R32UI, RG32UI, RGBA32UI], UNSIGNED_INT),
        (_, Float) => ([R32F, RG32F, RGBA32F], FLOAT),
    };
    let pixels = match format.encoding {
        Sint | Uint => [RED_INTEGER, RG_INTEGER, RGBA_INTEGER],
        _ => [RED, RG, RGBA],
    };
    let at = format.bits[1..3].iter().filter(|&&bits| bits > 0).count();
    [by_channels[at], pixels[at], ty]
}

impl Current<'_> {
    /// A texture of any contents. It is left on texture unit 0.
    pub fn create_texture(self, shape: TextureShape, format: ImageFormat) -> Result<RawTexture> {
        let (gl, target, [internal, ..]) = (self.gl(), shape.kind.target(), names_of(format));
        let name = unsafe { gl.create_texture() }.map_err(|why| self.failure(why))?;
        let (texture, [width, height, depth]) =
            (RawTexture { name, shape, format }, shape.size.map(|extent| extent as i32));
        self.bind_texture(0, texture);
        unsafe {
            match shape.kind {
                TextureKind::D2 => gl.tex_storage_2d(target, 1, internal, width, height),
                _ => gl.tex_storage_3d(target, 1, internal, width, height, depth),
            }
            // GL's own filters leave a texture of integers or wide floats incomplete, and so unreadable.
            for filter in [glow::TEXTURE_MIN_FILTER, glow::TEXTURE_MAG_FILTER] {
                gl.tex_parameter_i32(target, filter, glow::NEAREST as i32);
            }
        }
        self.adopt(Object::Texture(name), self.check()).map(|()| texture)
    }

    /// Replaces all texels, and leaves the texture on unit 0.
    pub fn write_texture(self, texture: RawTexture, bytes: &[u8]) -> Result<()> {
        let RawTexture { shape, format, .. } = texture;
        assert_eq!(bytes.len(), shape.texels() * texel_bytes(format));
        let (gl, target, [_, pixel, ty]) = (self.gl(), shape.kind.target(), names_of(format));
        let ([width, height, depth], data) =
            (shape.size.map(|extent| extent as i32), PixelUnpackData::Slice(Some(bytes)));
        self.bind_texture(0, texture);
        // SAFETY: with tight rows and no unpack buffer, the driver reads just these bytes.
        unsafe {
            let buffer = gl.get_parameter_buffer(glow::PIXEL_UNPACK_BUFFER_BINDING);
            let rows = TIGHT_ROWS.map(|(name, _)| (name, gl.get_parameter_i32(name)));
            let unpack = |buffer, rows: [(u32, i32); 6]| {
                gl.bind_buffer(glow::PIXEL_UNPACK_BUFFER, buffer);
                rows.into_iter().for_each(|(name, value)| gl.pixel_store_i32(name, value));
            };
            unpack(None, TIGHT_ROWS);
            match shape.kind {
                TextureKind::D2 => {
                    gl.tex_sub_image_2d(target, 0, 0, 0, width, height, pixel, ty, data)
                }
                _ => gl.tex_sub_image_3d(target, 0, 0, 0, 0, width, height, depth, pixel, ty, data),
            }
            unpack(buffer, rows);
        }
        self.check()
    }

    #[inline]
    pub fn bind_texture(self, unit: u32, texture: RawTexture) {
        unsafe {
            self.gl().active_texture(glow::TEXTURE0 + unit);
            self.gl().bind_texture(texture.shape.kind.target(), Some(texture.name));
        }
    }

    /// Binds all layers, for reading and writing.
    #[inline]
    pub fn bind_image(self, unit: u32, RawTexture { name, shape, format }: RawTexture) {
        let (layered, [format, ..]) = (shape.kind != TextureKind::D2, names_of(format));
        let access = glow::READ_WRITE;
        unsafe { self.gl().bind_image_texture(unit, Some(name), 0, layered, 0, access, format) }
    }

    /// Overrides the state of the texture on a unit. One texture can so be read in two ways at once.
    #[inline]
    pub fn bind_sampler(self, unit: u32, state: Sampler) -> Result<()> {
        let known = self.context.samplers.borrow().get(&state).copied();
        let sampler = known.map_or_else(|| self.create_sampler(state), Ok)?;
        unsafe { self.gl().bind_sampler(unit, Some(sampler)) };
        Ok(())
    }

    #[inline]
    pub fn unbind_sampler(self, unit: u32) {
        unsafe { self.gl().bind_sampler(unit, None) }
    }

    #[cold]
    fn create_sampler(self, state: Sampler) -> Result<glow::Sampler> {
        let sampler = unsafe { self.gl().create_sampler() }.map_err(|why| self.failure(why))?;
        let filter = match state.filter {
            Filter::Nearest => glow::NEAREST,
            Filter::Linear => glow::LINEAR,
        };
        let wrap = match state.wrap {
            Wrap::Clamp => glow::CLAMP_TO_EDGE,
            Wrap::Repeat => glow::REPEAT,
            Wrap::Mirror => glow::MIRRORED_REPEAT,
        };
        for (name, value) in [
            (glow::TEXTURE_MIN_FILTER, filter),
            (glow::TEXTURE_MAG_FILTER, filter),
            (glow::TEXTURE_WRAP_S, wrap),
            (glow::TEXTURE_WRAP_T, wrap),
            (glow::TEXTURE_WRAP_R, wrap),
        ] {
            unsafe { self.gl().sampler_parameter_i32(sampler, name, value as i32) }
        }
        self.adopt(Object::Sampler(sampler), self.check())?;
        self.context.samplers.borrow_mut().insert(state, sampler);
        Ok(sampler)
    }
}
