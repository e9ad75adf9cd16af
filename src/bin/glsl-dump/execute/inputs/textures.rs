//! The images and textures of a launch: their texels, and the state that the flags give them.

use clap::Args;
use kerneline::ir::interpret::Texture;
use kerneline::ir::{ImageFormat, Sampler, Space};
use kerneline::{Error, image_format_name};

use super::super::Result;
use super::super::argument::refusal;
use super::super::numbers::Numbers;
use super::super::picture::Export;
use super::super::texels::{Import, Texels};
use super::Inputs;
use crate::values;

#[derive(Args)]
#[command(next_help_heading = "Data")]
pub struct TextureFlags {
    /// A sampler's filter (linear, nearest) and wrap mode (clamp, repeat, mirror) [default: linear,clamp]
    #[arg(long = "sampler", value_name = "NAME=FILTER,WRAP", value_parser = sampler)]
    samplers: Vec<(String, Sampler)>,
    /// The format of a sampler's texture, such as r8 or rgba16f [default: the narrowest that holds its data]
    #[arg(long = "format", value_name = "NAME=FORMAT", value_parser = format)]
    formats: Vec<(String, ImageFormat)>,
    /// Convert this picture from sRGB to linear light when it is read, and back when it is saved
    #[arg(long, value_name = "NAME")]
    srgb: Vec<String>,
}

fn sampler(text: &str) -> Result<(String, Sampler), String> {
    let (name, state) = values::assignment(text)?;
    Ok((name, state.parse()?))
}

fn format(text: &str) -> Result<(String, ImageFormat), String> {
    let (name, word) = values::assignment(text)?;
    let format = kerneline::image_format(&word).or(ImageFormat::named(&word));
    Ok((name, format.ok_or(format!("`{word}` is no format, as r8, rgba8 and rgba16f are"))?))
}

impl<'k> Inputs<'k> {
    /// Fails if a flag names what it can't apply to.
    pub(super) fn check_texture_flags(&self) -> Result {
        let TextureFlags { samplers, formats, srgb } = self.flags;
        let refuse = |flag, name, why: &str| {
            Err(Error::new(format!("--{flag} can't apply to `{name}`: {why}")))
        };
        for (name, _) in samplers {
            if self.slots[self.find(name)?].memory.space != Space::Texture {
                return refuse("sampler", name, "it is no sampler");
            }
        }
        for (name, format) in formats {
            let slot = &self.slots[self.find(name)?];
            match slot.texture_type() {
                None => return refuse("format", name, "it is no image or sampler"),
                Some(ty) if let Some(own) = ty.format.filter(|own| own != format) => {
                    return refuse("format", name, &format!("it is {}", image_format_name(own)));
                }
                Some(ty) if ty.scalar != format.scalar() => {
                    return refuse("format", name, &format!("it holds {}", ty.scalar));
                }
                Some(_) if slot.binding.as_ref().is_some_and(|it| self.preset.contains(it)) => {
                    return refuse("format", name, "a launch line states its format");
                }
                Some(_) => {}
            }
        }
        for name in srgb {
            if !self.slots[self.find(name)?].texture_type().is_some_and(|it| it.scalar.is_float()) {
                return refuse("srgb", name, "it is no image or sampler of floats");
            }
        }
        Ok(())
    }

    /// `None` for a slot that is no image or sampler.
    pub(super) fn import(&self, at: usize) -> Option<Import<'k>> {
        let slot = &self.slots[at];
        let (ty, name) = (slot.texture_type()?, slot.name());
        let chosen = self.flags.formats.iter().rfind(|it| it.0 == name).map(|it| it.1);
        Some(Import {
            ty,
            format: ty.format.or(chosen),
            is_srgb: self.flags.srgb.iter().any(|other| other == name),
            channels_read: self.footprint(at).map_or([false; 4], |it| it.channels_read),
        })
    }

    /// What is bound to a slot, if that is a texture.
    pub(super) fn texture(&self, at: usize) -> Option<Texture> {
        self.data.texture(self.slots[at].binding.as_ref()?)
    }

    pub(super) fn put_texels(
        &mut self,
        at: usize,
        import: &Import,
        numbers: &Numbers,
    ) -> Result<(), String> {
        let (slot, extents) = (&self.slots[at], import.split(numbers)?.0);
        slot.end(extents.iter().product())?;
        let Texels { mut texture, words, notes } = import.texels(numbers)?;
        let binding = slot.binding.clone().expect("a texture has a binding");
        if let Some(preset) = self.texture(at).filter(|_| self.preset.contains(&binding)) {
            // The lines' other sizes and their group count would no longer suit it.
            if preset.size != texture.size {
                let [given, wanted] = [texture, preset].map(|it| self.describe_size(at, it.size));
                return Err(format!(
                    "it is {given}, but the launch lines expect {wanted}: leave --size out"
                ));
            }
            texture.sampler = preset.sampler;
        }
        self.notes.extend(notes.iter().map(|note| format!("`{}` {note}", slot.name())));
        self.shapes.insert(at, [extents, &[4]].concat());
        self.data.bind_texture(binding, texture, words);
        Ok(())
    }

    /// Binds random texels: floats from 0 to 1, or integers from 0 to 7.
    pub(super) fn make_up_texels(&mut self, at: usize, size: [u32; 4], seed: u64) -> Result {
        let (Some(import), Some(binding)) = (self.import(at), self.slots[at].binding.clone())
        else {
            return Ok(());
        };
        let count = size.into_iter().fold(1, |count: usize, n| count.saturating_mul(n as usize));
        self.slots[at].end(count).map_err(|cause| refusal(self.slots[at].name(), cause))?;
        let (mut texture, mut rng) =
            (Texture::new(size), fastrand::Rng::with_seed(seed ^ (at as u64) << 32));
        texture.format = Some(import.usual_format());
        let word =
            |_| if import.ty.scalar.is_float() { rng.f32().to_bits() } else { rng.u32(0..8) };
        self.data.bind_texture(binding, texture, (0..4 * count).map(word));
        Ok(())
    }

    pub(super) fn set_samplers(&mut self) -> Result {
        for (name, sampler) in &self.flags.samplers {
            if let Some(binding) = &self.slots[self.find(name)?].binding {
                self.data.set_sampler(binding, *sampler);
            }
        }
        Ok(())
    }

    /// Whether a slot is a single plane of texels, which a picture can show.
    pub fn is_plane(&self, at: usize) -> bool {
        self.slots[at].texture_type().is_some_and(|ty| ty.coordinates().lanes() == 2)
    }

    /// What a [plane](Self::is_plane) holds now, as a PNG file.
    pub fn to_png(&self, at: usize, clips: bool) -> Result<Vec<u8>> {
        let slot = &self.slots[at];
        let refuse = |cause| Error::new(format!("can't save `{}`: {cause}", slot.name()));
        let words = slot.binding.as_ref().and_then(|binding| self.data.words(binding));
        let (Some(import), Some(texture), Some(words)) = (self.import(at), self.texture(at), words)
        else {
            return Err(refuse("it is no output".into()));
        };
        let format = texture.format.unwrap_or(import.usual_format());
        let export = Export { format, is_srgb: import.is_srgb, clips };
        export.to_png([texture.size[0], texture.size[1]], words).map_err(refuse)
    }
}
