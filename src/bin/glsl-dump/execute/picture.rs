//! PNG and JPEG files, from their bytes and back.

use std::io::Cursor;

use image::codecs::png::{CompressionType, FilterType, PngDecoder, PngEncoder};
use image::metadata::Orientation;
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageReader, Limits};
use kerneline::ir::{Constant, Encoding, ImageFormat};
use kerneline::runtime::Npy;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;

/// How far rounding in a shader may carry a value beyond 0 or 1.
const OVERSHOOT: f64 = 1.0 / 255.0;

/// The pixels of a file as a viewer shows them, the top row first.
pub struct Picture {
    /// `[height, width]` for grey. Otherwise a last axis has grey and alpha, RGB or RGBA.
    pub pixels: Npy,
    /// What the user should know, each to follow the file's name.
    pub notes: Vec<&'static str>,
}

impl Picture {
    pub fn decode(bytes: &[u8], format: image::ImageFormat) -> Result<Self, String> {
        let name = format!("{format:?}").to_uppercase();
        if !format.reading_enabled() {
            return Err(format!("it is a picture in {name}, and only PNG and JPEG are read"));
        }
        let failure = |cause: &dyn std::fmt::Display| {
            format!("expected a whole {name} picture: {}", cause.to_string().trim())
        };
        let is_animated = || PngDecoder::new(Cursor::new(bytes))?.is_apng();
        if format == image::ImageFormat::Png && is_animated().map_err(|it| failure(&it))? {
            return Err("it is an animation, and no single picture".into());
        }
        let picture = Self::read(bytes, format).map_err(|it| failure(&it))?;
        if format == image::ImageFormat::Jpeg {
            check_scans(bytes).map_err(|it| failure(&it))?;
        }
        Ok(picture)
    }

    fn read(bytes: &[u8], format: image::ImageFormat) -> Result<Self, Box<dyn std::error::Error>> {
        let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
        Limits::default().reserve(decoder.total_bytes())?;
        let (orientation, mut notes) = (decoder.orientation()?, Vec::new());
        if orientation != Orientation::NoTransforms {
            notes.push("is turned as its EXIF orientation says");
        }
        if decoder.icc_profile()?.is_some() {
            notes.push("has a colour profile, which is neither applied nor saved");
        }
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        let (color, mut shape) = (image.color(), vec![image.height() as _, image.width() as _]);
        shape.extend(Some(usize::from(color.channel_count())).filter(|&count| count > 1));
        let width = color.bytes_per_pixel() / color.channel_count();
        Ok(Self { pixels: Npy::unsigned(&shape, width.into(), image.into_bytes())?, notes })
    }
}

/// `image` paints the rest of a damaged JPEG grey, and tells nobody. Its decoder can be strict, which
/// harmless oddities in the headers don't deserve.
fn check_scans(bytes: &[u8]) -> Result<(), zune_jpeg::errors::DecodeErrors> {
    let mut decoder = JpegDecoder::new(ZCursor::new(bytes));
    let options = decoder.options().set_max_width(usize::MAX).set_max_height(usize::MAX);
    decoder.set_options(options.set_strict_mode(false));
    decoder.decode_headers()?;
    decoder.set_options(options.set_strict_mode(true));
    decoder.decode().map(drop)
}

/// How texels become pixels.
#[derive(Clone, Copy)]
pub struct Export {
    pub format: ImageFormat,
    pub is_srgb: bool,
    /// Whether a value that a PNG can't hold becomes the nearest that it can.
    pub clips: bool,
}

impl Export {
    /// A PNG of texels that are four words each. It has 16 bits unless 8 hold the format.
    pub fn to_png(self, [width, height]: [u32; 2], words: &[u32]) -> Result<Vec<u8>, String> {
        use ExtendedColorType::{L8, L16, Rgb8, Rgb16, Rgba8, Rgba16};

        let ImageFormat { bits, encoding } = self.format;
        let is_deep = bits[0] > 8 || self.is_srgb && encoding != Encoding::Unorm;
        let (channels, colors) = match bits {
            [_, 0, ..] => (1, [L8, L16]),
            [.., 0] => (3, [Rgb8, Rgb16]),
            _ => (4, [Rgba8, Rgba16]),
        };
        let (scalar, largest) = (self.format.scalar(), if is_deep { 65535.0 } else { 255.0 });
        let (top, slack) = if scalar.is_float() { (1.0, OVERSHOOT) } else { (largest, 0.0) };
        let mut pixels = Vec::new();
        for (at, &word) in words.iter().enumerate().filter(|(at, _)| at % 4 < channels) {
            let value = Constant::from_bits(scalar.into(), [word.into()]).float(0);
            if !self.clips && !(-slack..=top + slack).contains(&value) {
                let [x, y] = [at / 4 % width as usize, at / 4 / width as usize];
                return Err(format!(
                    "the texel ({x}, {y}) holds {}, and a PNG holds only 0 to {top}: save a .npy file, or add --clip",
                    value as f32
                ));
            }
            let share = (value / top).clamp(0.0, 1.0);
            let share = if self.is_srgb && at % 4 < 3 { to_srgb(share) } else { share };
            match ((share * largest).round() as u16, is_deep) {
                (code, true) => pixels.extend(code.to_ne_bytes()),
                (code, false) => pixels.push(code as u8),
            }
        }
        let (mut file, color) = (Vec::new(), colors[usize::from(is_deep)]);
        let encoder =
            PngEncoder::new_with_quality(&mut file, CompressionType::Default, FilterType::Adaptive);
        let written = encoder.write_image(&pixels, width, height, color);
        written.map(|()| file).map_err(|cause| cause.to_string())
    }
}

/// The transfer function of IEC 61966-2-1.
fn to_srgb(linear: f64) -> f64 {
    if linear <= 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}

pub fn from_srgb(encoded: f64) -> f64 {
    if encoded <= 0.04045 { encoded / 12.92 } else { ((encoded + 0.055) / 1.055).powf(2.4) }
}
