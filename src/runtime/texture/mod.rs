//! Texels on the device, which a kernel reaches as an image or through a sampler.

mod download;
mod shape;
mod texels;

use std::fmt;
use std::rc::Rc;

use bytemuck::Pod;
use kerneline_ir::{Encoding, Filter, ImageFormat, Sampler};

pub use self::shape::{TextureKind, TextureShape};
pub(super) use self::texels::texel_bytes;
use super::buffer::zeroed;
use super::device::Shared;
use super::error::refuse;
use super::gl::{Context, Current, Object, RawTexture};
use super::{Device, DeviceInfo, Error, Result};

/// A texture of one level, and the way that samplers read it. Clones share the texels.
#[derive(Clone)]
pub struct Texture {
    storage: Rc<Storage>,
    sampler: Sampler,
}

struct Storage {
    device: Rc<Shared>,
    raw: RawTexture,
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.device.context.release(Object::Texture(self.raw.name));
    }
}

impl Device {
    /// Uploads texels in the format's own bits, row after row and without gaps. So `rgba8unorm`
    /// takes four `u8` for each. Samplers filter it linearly, and clamp to its edges.
    ///
    /// # Errors
    /// If the data has another size, or the device lacks the format or the room.
    pub fn texture<T: Pod>(
        &self,
        shape: TextureShape,
        format: ImageFormat,
        texels: &[T],
    ) -> Result<Texture> {
        let texture = Texture::new(&self.shared, shape, format)?;
        texture.write(texels).map(|()| texture)
    }

    /// A texture of zeros.
    ///
    /// # Errors
    /// If the device lacks the format or the room.
    pub fn blank_texture(&self, shape: TextureShape, format: ImageFormat) -> Result<Texture> {
        let texture = Texture::new(&self.shared, shape, format)?;
        texture.write(&zeroed::<u8>(texture.bytes())?).map(|()| texture)
    }
}

impl Texture {
    /// One of any contents.
    pub(super) fn new(
        device: &Rc<Shared>,
        shape: TextureShape,
        format: ImageFormat,
    ) -> Result<Self> {
        check(&device.info, shape, format)?;
        let raw = device.context.enter()?.create_texture(shape, format)?;
        let storage = Rc::new(Storage { device: device.clone(), raw });
        Ok(Self { storage, sampler: Sampler::default() })
    }

    /// The kind and the size.
    #[inline]
    pub fn shape(&self) -> TextureShape {
        self.storage.raw.shape
    }

    /// How it stores a texel.
    #[inline]
    pub fn format(&self) -> ImageFormat {
        self.storage.raw.format
    }

    /// The size of all texels in bytes.
    pub fn bytes(&self) -> usize {
        self.shape().texels().saturating_mul(texel_bytes(self.format()))
    }

    /// How samplers filter and wrap it.
    pub fn sampler(&self) -> Sampler {
        self.sampler
    }

    /// The same texels, which samplers filter and wrap in another way.
    #[must_use]
    pub fn with_sampler(&self, sampler: Sampler) -> Self {
        Self { storage: self.storage.clone(), sampler }
    }

    /// The GL name, for the application's own calls. The texture goes on owning it.
    pub fn raw(&self) -> glow::Texture {
        self.storage.raw.name
    }

    /// Replaces all texels, given as for [`Device::texture`].
    ///
    /// # Errors
    /// If the data has another size, or the device is lost or dropped.
    pub fn write<T: Pod>(&self, texels: &[T]) -> Result<()> {
        let (given, needed) = (size_of_val(texels), self.bytes());
        if given != needed {
            let (shape, format) = (self.shape(), self.format());
            refuse!("{shape} texels of {format} take {needed} bytes, not {given}");
        }
        let gl = self.storage.device.context.enter()?;
        gl.write_texture(self.storage.raw, bytemuck::cast_slice(texels))
    }

    /// Waits for earlier launches, and downloads the texels as [`Device::texture`] takes them.
    ///
    /// # Errors
    /// If they are no whole number of `T`, an earlier launch has failed, or the device is lost or dropped.
    pub fn read<T: Pod>(&self) -> Result<Vec<T>> {
        let (bytes, each) = (self.bytes(), size_of::<T>());
        if !bytes.is_multiple_of(each) {
            refuse!("the texels take {bytes} bytes, which is no multiple of {each}");
        }
        let mut data = zeroed(bytes / each)?;
        texels::pack(self.format(), &self.words()?, bytemuck::cast_slice_mut(&mut data));
        Ok(data)
    }

    /// Downloads four words for each texel, as a kernel loads them.
    pub(super) fn words(&self) -> Result<Vec<u32>> {
        let mut words = zeroed(4 * self.shape().texels())?;
        self.read_words(&mut words).map(|()| words)
    }

    /// Replaces all texels by four words each, as a kernel stores them.
    pub(super) fn write_words(&self, words: &[u32]) -> Result<()> {
        let (shape, given) = (self.shape(), words.len());
        if given != 4 * shape.texels() {
            refuse!("{shape} texels take {} words, not {given}", 4 * shape.texels());
        }
        let mut bytes = zeroed::<u8>(self.bytes())?;
        texels::pack(self.format(), words, &mut bytes);
        self.write(&bytes)
    }

    /// Whether its sampler asks for a linear filter that the device has not for its floats.
    #[inline]
    pub(super) fn lacks_filter(&self) -> bool {
        let ImageFormat { bits, encoding } = self.format();
        (self.sampler.filter, bits[0], encoding) == (Filter::Linear, 32, Encoding::Float)
            && !self.storage.device.info.filters_f32
    }

    /// Binds it to an image unit or a texture unit. The latter keeps a sampler until that is unbound.
    #[inline]
    pub(super) fn bind(&self, gl: Current, is_image: bool, unit: u32) -> Result<()> {
        if is_image {
            gl.bind_image(unit, self.storage.raw);
            return Ok(());
        }
        // With a filter that its format lacks, a texture is incomplete, and even a fetch gives black.
        let mut sampler = self.sampler;
        if self.lacks_filter() || !self.format().scalar().is_float() {
            sampler.filter = Filter::Nearest;
        }
        gl.bind_texture(unit, self.storage.raw);
        gl.bind_sampler(unit, sampler)
    }

    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.storage, &other.storage)
    }

    #[inline]
    pub(super) fn is_in(&self, context: &Rc<Context>) -> bool {
        Rc::ptr_eq(&self.storage.device.context, context)
    }
}

fn check(device: &DeviceInfo, shape: TextureShape, format: ImageFormat) -> Result<()> {
    if shape.size.contains(&0) {
        refuse!("a texture can't be empty, and this one is {shape}");
    }
    if !ImageFormat::all().any(|known| known == format) {
        refuse!("GL has no format {format}");
    }
    let most = device.largest_texture(shape.kind);
    // A download counts the texels in an `i32`.
    if shape.size.into_iter().zip(most.size).any(|(extent, most)| extent > most)
        || shape.texels() > i32::MAX as usize
    {
        return Err(Error::Limit(format!("a texture of {shape} is over the device's {most}")));
    }
    let is_normalized = matches!(format.encoding, Encoding::Unorm | Encoding::Snorm);
    if is_normalized && format.bits[0] == 16 && !device.has_norm16 {
        return Err(Error::Limit(format!("the device has no textures of format {format}")));
    }
    Ok(())
}

impl fmt::Debug for Texture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Texture({}, {})", self.shape(), self.format())
    }
}
