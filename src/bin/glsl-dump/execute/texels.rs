//! Turns an array into the texels of an image or a texture.

use kerneline::ir::{Encoding, TextureType};

use super::numbers::Numbers;

/// An array of shape `[.., height, width]`, with or without a last axis of channels.
pub struct Texels<'a> {
    numbers: &'a Numbers,
    pub extents: &'a [usize],
    channels: usize,
    /// The least value, if the format is normalized.
    least: Option<f64>,
    /// The integer that stands for 1, if the numbers are to be normalized.
    pub unit: Option<f64>,
}

impl<'a> Texels<'a> {
    pub fn new(numbers: &'a Numbers, ty: &TextureType) -> Result<Self, String> {
        let (shape, axes) = (&numbers.shape, ty.coordinates().lanes());
        let (extents, channels) = match shape.split_at_checked(axes) {
            Some((extents, [])) => (extents, 1),
            Some((extents, &[channels @ 1..=4])) => (extents, channels),
            _ => {
                return Err(format!(
                    "its shape is {shape:?}, but must have {axes} axes, then up to 4 channels"
                ));
            }
        };
        let least = ty.format.and_then(|format| match format.encoding {
            Encoding::Unorm => Some(0.0),
            Encoding::Snorm => Some(-1.0),
            _ => None,
        });
        // Where the shader states no format, the data's own type does.
        let is_normalized = least.is_some() || (ty.format.is_none() && ty.scalar.is_float());
        let unit = numbers.file().and_then(|file| file.normalized_unit()).filter(|_| is_normalized);
        Ok(Self { numbers, extents, channels, least, unit })
    }

    pub fn size(&self) -> [u32; 4] {
        let mut size = [1; 4];
        size.iter_mut().zip(self.extents.iter().rev()).for_each(|(size, &n)| *size = n as u32);
        size
    }

    /// Four channels for each texel.
    pub fn values(&self) -> Result<impl Iterator<Item = f64>, String> {
        let normalize = |x: f64| self.unit.map_or(x, |unit| (x / unit).max(-1.0));
        let given = move || self.numbers.values(0).map(normalize);
        if let Some(least) = self.least
            && let Some((at, x)) = given().enumerate().find(|(_, x)| !(least..=1.0).contains(x))
        {
            return Err(format!(
                "{x:?}, at position {at}, is outside the format's range of {least} to 1: only integers of 8 and 16 bits in a .npy file are normalized"
            ));
        }
        let mut given = given();
        Ok((0..self.numbers.count() / self.channels * 4).map(move |at| match at % 4 {
            channel if channel < self.channels => given.next().unwrap_or(0.0),
            channel => f64::from(channel == 3),
        }))
    }
}
