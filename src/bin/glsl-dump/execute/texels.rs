//! Turns a picture or an array into the texels of an image or a texture.

use kerneline::image_format_name;
use kerneline::ir::interpret::Texture;
use kerneline::ir::{Encoding, ImageFormat, Scalar, TextureType};

use super::numbers::Numbers;
use super::picture::from_srgb;

const RED: [bool; 4] = [true, false, false, false];
const RED_AND_GREEN: [bool; 4] = [true, true, false, false];

/// An image or a sampler, with what the flags and the kernel's code say of it.
pub struct Import<'a> {
    pub ty: &'a TextureType,
    /// The kernel's, or else the user's.
    pub format: Option<ImageFormat>,
    pub is_srgb: bool,
    pub channels_read: [bool; 4],
}

pub struct Texels {
    pub texture: Texture,
    /// Four for each texel.
    pub words: Vec<u32>,
    /// What the user should know, each to follow the texture's name.
    pub notes: Vec<String>,
}

impl Import<'_> {
    /// From the shape `[.., height, width]`, with or without a last axis of channels.
    pub fn texels(&self, numbers: &Numbers) -> Result<Texels, String> {
        let (extents, channels) = self.split(numbers)?;
        let (is_picture, mut notes) = (numbers.picture().is_some(), Vec::new());
        // Grey and alpha are how a PNG holds two planes, such as a camera's chroma.
        let is_pair = is_picture
            && channels == 2
            && self.format.map_or(self.channels_read == RED_AND_GREEN, |it| count(it) == 2);
        notes.extend(
            is_pair.then(|| "takes the picture's grey as red, and its alpha as green".into()),
        );
        let is_grey = is_picture && channels <= 2 && !is_pair;
        let format = self.format.unwrap_or_else(|| self.format_for(numbers, channels, is_grey));
        let (name, kept) = (image_format_name(format), count(format));

        let is_normalized = least(format).is_some() || is_picture || self.ty.format.is_none();
        let largest = numbers.file().and_then(|file| file.normalized_unit());
        let unit = largest.filter(|_| is_normalized && self.ty.scalar.is_float());
        let opaque = largest.filter(|_| is_picture && unit.is_none()).unwrap_or(1.0);
        match (numbers.file(), unit) {
            (Some(_), Some(256.0..)) if least(format).is_some() && format.bits[0] < 16 => {
                notes.push(format!("is rounded from 16 bits to {name}"))
            }
            _ if is_picture => {}
            (Some(file), Some(unit)) => {
                notes.push(format!("is normalized from {}: {unit} is 1.0", file.dtype()))
            }
            (Some(file), None) if !file.holds(self.ty.scalar) && self.ty.format.is_some() => {
                notes.push(format!("is converted from {} to {name}", file.dtype()))
            }
            _ => {}
        }

        let mut given = numbers.values(0).map(|x| unit.map_or(x, |unit| (x / unit).max(-1.0)));
        let (mut words, mut has_colour, mut drops) = (Vec::new(), false, false);
        for at in 0..numbers.count() / channels {
            let mut texel = [0.0, 0.0, 0.0, opaque];
            texel[..channels].fill_with(|| given.next().unwrap_or(0.0));
            if is_grey {
                texel =
                    [texel[0], texel[0], texel[0], if channels == 2 { texel[1] } else { opaque }];
            }
            let [red, green, blue, alpha] = texel;
            let is_plain = (green == red && blue == red) || (green == 0.0 && blue == 0.0);
            has_colour |= green != red || blue != red;
            drops |= kept < 4 && alpha != opaque
                || kept == 1 && !is_plain
                || kept == 2 && blue != 0.0 && !is_plain;
            for (channel, x) in texel.into_iter().enumerate() {
                let x = if self.is_srgb && channel < 3 { from_srgb(x) } else { x };
                let x = if channel < kept { x } else { 0.0 };
                let place = at * channels + channel.min(channels - 1);
                words.push(
                    word(format, channel, x)
                        .map_err(|it| format!("{x:?}, at position {place}, {it}"))?,
                );
            }
        }
        if drops && is_picture {
            let wanted =
                ["a grey picture without transparency", "red and green alone, or grey and alpha"];
            let wanted = wanted.get(kept - 1).unwrap_or(&"a picture without transparency");
            return Err(format!("{name} would drop some of its channels: expected {wanted}"));
        }
        notes.extend(
            (drops && !numbers.is_zeros())
                .then(|| format!("keeps only {kept} of its {channels} channels, as {name}")),
        );
        if is_picture && has_colour && self.channels_read == RED {
            notes.push("is a colour picture, of which the kernel reads only red".into());
        }
        let mut texture = Texture::new(texture_size(extents));
        texture.format = Some(format);
        Ok(Texels { texture, words, notes })
    }

    /// The extents, and the number of channels.
    pub fn split<'n>(&self, numbers: &'n Numbers) -> Result<(&'n [usize], usize), String> {
        let (shape, axes) = (&numbers.shape, self.ty.coordinates().lanes());
        let wanted = axis_names(self.ty).join(", ");
        match shape.split_at_checked(axes) {
            _ if numbers.picture().is_some() && axes != 2 => Err(format!(
                "it is one picture of {} by {}: expected a .npy file of shape [{wanted}, channels]",
                shape[1], shape[0]
            )),
            Some((extents, [])) => Ok((extents, 1)),
            Some((extents, &[channels @ 1..=4])) => Ok((extents, channels)),
            _ => Err(format!(
                "its shape is {shape:?}, but must have {axes} axes, then up to 4 channels: [{wanted}, channels]"
            )),
        }
    }

    /// The format for data that nobody gives: a camera's, unless one is stated.
    pub fn usual_format(&self) -> ImageFormat {
        let channels = if self.channels_read == RED { 1 } else { 4 };
        self.format.unwrap_or(ImageFormat::new(channels, 8, self.encoding(Encoding::Unorm)))
    }

    /// The narrowest format of ES 3.1 that holds the numbers, as a host would choose for a sampler.
    fn format_for(&self, numbers: &Numbers, channels: usize, is_grey: bool) -> ImageFormat {
        let dtype = numbers.file().map(|file| file.dtype());
        let (bits, of_floats) = match (dtype.as_deref(), self.ty.scalar) {
            _ if numbers.is_zeros() && self.ty.format.is_none() => return self.usual_format(),
            // Linear light needs more than 8 bits in the shadows.
            (Some("uint8"), Scalar::F32) if self.is_srgb => (16, Encoding::Float),
            (Some("uint8"), Scalar::F32 | Scalar::U32) => (8, Encoding::Unorm),
            (Some("int8"), Scalar::F32 | Scalar::I32) => (8, Encoding::Snorm),
            (Some("float16"), Scalar::F32) | (Some("uint16"), Scalar::U32) => (16, Encoding::Float),
            (Some("int16"), Scalar::I32) => (16, Encoding::Float),
            _ => (32, Encoding::Float),
        };
        let is_spread =
            channels == 3 || is_grey && self.channels_read != RED || is_grey && channels == 2;
        ImageFormat::new(if is_spread { 4 } else { channels }, bits, self.encoding(of_floats))
    }

    fn encoding(&self, of_floats: Encoding) -> Encoding {
        match self.ty.scalar {
            Scalar::I32 => Encoding::Sint,
            Scalar::U32 => Encoding::Uint,
            _ => of_floats,
        }
    }
}

/// The size of a texture with these extents, of which the width is last.
pub fn texture_size(extents: &[usize]) -> [u32; 4] {
    let mut size = [1; 4];
    size.iter_mut().zip(extents.iter().rev()).for_each(|(size, &n)| *size = n as u32);
    size
}

/// The axes of an array of texels, without that of the channels.
pub fn axis_names(ty: &TextureType) -> &'static [&'static str] {
    match (ty.coordinates().lanes(), ty.arrayed) {
        (1, _) => &["width"],
        (2, false) => &["height", "width"],
        (2, true) => &["layers", "width"],
        (_, false) => &["depth", "height", "width"],
        (_, true) => &["layers", "height", "width"],
    }
}

fn count(format: ImageFormat) -> usize {
    format.bits.iter().filter(|&&bits| bits > 0).count()
}

/// The least value, if the format is normalized.
fn least(format: ImageFormat) -> Option<f64> {
    match format.encoding {
        Encoding::Unorm => Some(0.0),
        Encoding::Snorm => Some(-1.0),
        _ => None,
    }
}

/// What a kernel loads for a number, if the format has room for it. Only floats may round.
fn word(format: ImageFormat, channel: usize, x: f64) -> Result<u32, String> {
    if let Some(least) = least(format).filter(|&least| !(least..=1.0).contains(&x)) {
        return Err(format!(
            "is outside the format's range of {least} to 1: only integers of 8 and 16 bits in a file are normalized"
        ));
    }
    let scalar = format.scalar();
    let word = if scalar.is_float() { (x as f32).to_bits() } else { x as i64 as u32 };
    let held = format.round(channel, word);
    let fits = match scalar {
        Scalar::I32 => f64::from(held as i32) == x,
        Scalar::U32 => f64::from(held) == x,
        _ => f32::from_bits(held).is_finite() == x.is_finite(),
    };
    match fits || format.bits[channel] == 0 {
        true => Ok(held),
        false => Err(format!("doesn't fit in {}", image_format_name(format))),
    }
}
