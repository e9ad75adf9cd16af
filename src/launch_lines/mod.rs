//! Reads how to launch a shader from its `//!` comments.

mod expression;

use kerneline_ir::interpret::{Binding, Data, Texture};
use kerneline_ir::{Constant, Filter, Sampler, Scalar, Type, Wrap};

use self::expression::{Expression, Number};
use crate::Error;
use crate::dialect::image_format;

type Result<T, E = String> = std::result::Result<T, E>;

/// The most words in one buffer.
const MAX_WORDS: u32 = 1 << 28;

/// Reads how a shader is launched from its `//!` lines, at one of the sizes that they name.
/// Lines that start with another word are ignored.
///
/// ```text
/// //! size small n=37             names for the numbers in later lines
/// //! buffer 0 f32 n*n random     or: zero, index, below BOUND, each EXPRESSION (of i and r)
/// //! buffer 1 same 0             the buffer of binding 0 again
/// //! words 2 n 0.5 16:n          a storage buffer of these words; INDEX: skips ahead
/// //! block 0 n 4                 the same, as a uniform block
/// //! uniform scale 0.5           several numbers make a vector
/// //! image 0 rgba8 w h zero      a unit, a format, two or three extents, then zero or random
/// //! texture 1 r8 w h random     the same for a sampler, which is nearest,clamp unless words follow
/// //! groups up(n,8) 1 1          up() divides, rounding up
/// ```
///
/// # Errors
/// If a line is wrong, or there are sizes and `size` is none of them.
pub fn read_launch_lines(text: &str, size: &str) -> Result<Data, Error> {
    let lines = text.lines().enumerate().filter_map(|(index, line)| {
        Some((index + 1, Vec::from_iter(line.trim().strip_prefix("//!")?.split_whitespace())))
    });
    let lines: Vec<(usize, Vec<&str>)> = lines.collect();
    let sizes = lines.iter().filter(|(_, words)| words.len() > 1 && words[0] == "size");
    let sizes: Vec<&str> = sizes.map(|(_, words)| words[1]).collect();
    if !sizes.is_empty() && !sizes.contains(&size) {
        return Err(Error::new(format!("there is no size `{size}`, only: {}", sizes.join(", "))));
    }
    let mut reader = Reader::default();
    for (number, words) in &lines {
        let read = reader.line(words, size);
        read.map_err(|cause| Error::new(format!("line {number}: {cause}")))?;
    }
    Ok(reader.data)
}

#[derive(Default)]
struct Reader<'a> {
    data: Data,
    names: Vec<&'a str>,
    values: Vec<Number>,
    buffers: u64,
}

impl<'a> Reader<'a> {
    fn line(&mut self, words: &[&'a str], size: &str) -> Result<()> {
        match *words {
            ["size", name, ref pairs @ ..] => {
                for pair in pairs.iter().filter(|_| name == size) {
                    let (name, text) = pair.split_once('=').unwrap_or((pair, ""));
                    self.values.push(self.number(text)?);
                    self.names.push(name);
                }
            }
            ["buffer", binding, "same", other] => {
                let original = Binding::Storage(self.count(other)?);
                self.data.words(&original).ok_or(format!("nothing is bound to {original}"))?;
                self.data.alias(Binding::Storage(self.count(binding)?), &original, 0);
            }
            ["buffer", binding, scalar, length, ref fill @ ..] => {
                let words = self.filled(scalar, self.count(length)?, fill)?;
                self.data.bind(Binding::Storage(self.count(binding)?), words);
            }
            ["words", binding, ref texts @ ..] => {
                self.data.bind(Binding::Storage(self.count(binding)?), self.words(texts, 1)?);
            }
            ["block", binding, ref texts @ ..] => {
                self.data.bind(Binding::UniformBlock(self.count(binding)?), self.words(texts, 4)?);
            }
            ["uniform", name, ref texts @ ..] if (1..=4).contains(&texts.len()) => {
                let lanes =
                    texts.iter().map(|text| self.number(text)).collect::<Result<Vec<_>>>()?;
                let scalar =
                    if lanes.iter().any(|it| it.is_float) { Scalar::F32 } else { Scalar::I32 };
                let ty = Type::vector(scalar, lanes.len() as u8);
                self.data.set(
                    name,
                    Constant::from_floats(ty, lanes.into_iter().map(|it| word(it).float(0))),
                );
            }
            [kind @ ("image" | "texture"), unit, format, ref rest @ ..] => {
                let binding = if kind == "image" { Binding::Image } else { Binding::Texture };
                self.texture(binding(self.count(unit)?), format, rest)?;
            }
            ["groups", x, y, z] => {
                self.data.groups = [self.count(x)?, self.count(y)?, self.count(z)?];
            }
            [
                keyword @ ("size" | "buffer" | "words" | "block" | "uniform" | "image" | "texture"
                | "groups"),
                ..,
            ] => {
                return Err(format!("`{keyword}` has the wrong number of words after it"));
            }
            _ => {}
        }
        Ok(())
    }

    fn number(&self, text: &str) -> Result<Number> {
        Ok(Expression::parse(text, &self.names)?.evaluate(&self.values))
    }

    fn count(&self, text: &str) -> Result<u32> {
        let Number { value, .. } = self.number(text)?;
        if f64::from(value as u32) != value {
            return Err(format!("`{text}` is {value}, not a count"));
        }
        Ok(value as u32)
    }

    fn filled(&mut self, scalar: &str, length: u32, fill: &[&str]) -> Result<Vec<u32>> {
        let scalars = [Scalar::F32, Scalar::I32, Scalar::U32];
        let Some(scalar) = scalars.into_iter().find(|known| known.to_string() == scalar) else {
            return Err(format!("expected f32, i32 or u32, not `{scalar}`"));
        };
        if length > MAX_WORDS {
            return Err(format!("a buffer has at most {MAX_WORDS} words"));
        }
        // Each buffer gets other numbers.
        self.buffers += 1;
        let mut rng = fastrand::Rng::with_seed(self.buffers);
        // From 0.05 to 1, which is safe to divide by and to take roots of.
        let float = |rng: &mut fastrand::Rng| 0.05 + 0.95 * rng.f64();
        let mut element: Box<dyn FnMut(f64) -> f64> = match *fill {
            ["zero"] => Box::new(|_| 0.0),
            ["index"] => Box::new(|index| index),
            ["random"] => Box::new(move |_| float(&mut rng)),
            ["below", bound] => {
                let bound = self.number(bound)?.value;
                Box::new(move |_| (rng.f64() * bound).floor())
            }
            ["each", text] => {
                let expression = Expression::parse(text, &[&self.names[..], &["i", "r"]].concat())?;
                let (mut values, sizes) = (self.values.clone(), self.values.len());
                Box::new(move |index| {
                    values.truncate(sizes);
                    values.extend([index, float(&mut rng)].map(Number::int));
                    expression.evaluate(&values).value
                })
            }
            _ => return Err("expected zero, index, random, below BOUND or each EXPRESSION".into()),
        };
        let values = (0..length).map(|index| element(index.into()));
        Ok(values
            .map(|x| if scalar.is_float() { (x as f32).to_bits() } else { x as i64 as u32 })
            .collect())
    }

    /// `words` are the extents, the contents, and perhaps the sampler's state.
    fn texture(&mut self, binding: Binding, format: &str, words: &[&str]) -> Result<()> {
        let format = image_format(format).ok_or(format!("`{format}` is no format"))?;
        let fill = words.iter().position(|word| ["zero", "random"].contains(word));
        let Some((extents, [fill, state @ ..])) =
            fill.filter(|at| [2, 3].contains(at)).map(|at| words.split_at(at))
        else {
            return Err("expected two or three extents, then zero or random".into());
        };
        let mut texture = Texture::new([1; 4]);
        for (size, text) in texture.size.iter_mut().zip(extents) {
            *size = self.count(text)?;
        }
        let length = texture.size.into_iter().fold(4, u32::saturating_mul);
        if !(1..=MAX_WORDS).contains(&length) {
            return Err(format!("a texture has from 1 to {} texels", MAX_WORDS / 4));
        }
        texture.format = Some(format);
        texture.sampler = Sampler::new(Filter::Nearest, Wrap::Clamp);
        for &word in state {
            let stated: Sampler = word.parse()?;
            match word {
                "linear" | "nearest" => texture.sampler.filter = stated.filter,
                _ => texture.sampler.wrap = stated.wrap,
            }
        }
        self.buffers += 1;
        let mut rng = fastrand::Rng::with_seed(self.buffers);
        let word = |_| match *fill {
            "zero" => 0,
            _ if format.scalar().is_float() => rng.f32().to_bits(),
            _ => rng.u32(0..128),
        };
        self.data.bind_texture(binding, texture, (0..length).map(word));
        Ok(())
    }

    /// The listed words, padded to a multiple of `multiple`.
    fn words(&self, texts: &[&str], multiple: usize) -> Result<Vec<u32>> {
        let mut words: Vec<u32> = Vec::new();
        for text in texts {
            if let Some((index, _)) = text.split_once(':') {
                let index = self.count(index)?;
                if !(words.len() as u32..MAX_WORDS).contains(&index) {
                    return Err(format!(
                        "word {index} is set already, or is past word {MAX_WORDS}"
                    ));
                }
                words.resize(index as usize, 0);
            }
            let value = text.split_once(':').map_or(*text, |(_, value)| value);
            words.push(word(self.number(value)?).bits()[0] as u32);
        }
        words.resize(words.len().next_multiple_of(multiple), 0);
        Ok(words)
    }
}

fn word(Number { value, is_float }: Number) -> Constant {
    if is_float { (value as f32).into() } else { (value as i64 as i32).into() }
}
