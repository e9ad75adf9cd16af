//! Reads a workload from the `//!` comments of a shader.

use kerneline_ir::{Constant, Scalar};

use super::Workload;
use super::expression::{Expression, Number};
use super::random::Random;
use crate::runtime::error::refuse;
use crate::runtime::{Error, HostArray, Order, Result};

/// The most words that a `words` or `block` line may skip to.
const MAX_WORDS: u32 = 1 << 20;

impl Workload {
    /// Reads how a shader is launched from its `//!` lines, at one of the sizes that they name.
    /// Lines that start with another word are ignored.
    ///
    /// ```text
    /// //! size small n=37             names for the numbers in later lines
    /// //! buffer 0 f32 n*n random     or: zero, index, below BOUND, each EXPRESSION (of i and r)
    /// //! buffer 1 same 0             the buffer of binding 0 again
    /// //! words 2 n 0.5 16:n          a storage buffer of these words; INDEX: skips ahead
    /// //! block 0 n 4                 the same, as a uniform block
    /// //! uniform scale 0.5
    /// //! groups up(n,8) 1 1          up() divides, rounding up
    /// ```
    ///
    /// # Errors
    /// If a line is wrong, or there are sizes and `size` is none of them.
    pub fn from_launch_lines(text: &str, size: &str) -> Result<Self> {
        let lines = text.lines().enumerate().filter_map(|(index, line)| {
            Some((index + 1, Vec::from_iter(line.trim().strip_prefix("//!")?.split_whitespace())))
        });
        let lines: Vec<(usize, Vec<&str>)> = lines.collect();
        let sizes = lines.iter().filter(|(_, words)| words.len() > 1 && words[0] == "size");
        let sizes: Vec<&str> = sizes.map(|(_, words)| words[1]).collect();
        if !sizes.is_empty() && !sizes.contains(&size) {
            refuse!("there is no size `{size}`, only: {}", sizes.join(", "));
        }
        let mut reader = Reader::default();
        for (number, words) in &lines {
            let read = reader.line(words, size);
            read.map_err(|cause| Error::Argument(format!("line {number}: {cause}")))?;
        }
        Ok(reader.workload)
    }
}

#[derive(Default)]
struct Reader<'a> {
    workload: Workload,
    names: Vec<&'a str>,
    values: Vec<Number>,
    random: Random,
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
                self.workload.aliases.insert(self.count(binding)?, self.count(other)?);
            }
            ["buffer", binding, scalar, length, ref fill @ ..] => {
                let array = self.filled(scalar, self.count(length)?, fill)?;
                self.workload.storage.insert(self.count(binding)?, array);
            }
            ["words", binding, ref texts @ ..] => {
                self.workload.storage.insert(self.count(binding)?, self.words(texts, 1)?);
            }
            ["block", binding, ref texts @ ..] => {
                self.workload.blocks.insert(self.count(binding)?, self.words(texts, 4)?);
            }
            ["uniform", name, text] => {
                self.workload.uniforms.insert(name.into(), word(self.number(text)?));
            }
            ["groups", x, y, z] => {
                self.workload.groups = [self.count(x)?, self.count(y)?, self.count(z)?];
            }
            [keyword @ ("size" | "buffer" | "words" | "block" | "uniform" | "groups"), ..] => {
                refuse!("`{keyword}` has the wrong number of words after it");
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
            refuse!("`{text}` is {value}, not a count");
        }
        Ok(value as u32)
    }

    fn filled(&mut self, scalar: &str, length: u32, fill: &[&str]) -> Result<HostArray> {
        let scalars = [Scalar::F32, Scalar::I32, Scalar::U32];
        let Some(scalar) = scalars.into_iter().find(|known| known.to_string() == scalar) else {
            refuse!("expected f32, i32 or u32, not `{scalar}`");
        };
        let random = &mut self.random.clone();
        let mut element: Box<dyn FnMut(f64) -> f64> = match *fill {
            ["zero"] => Box::new(|_| 0.0),
            ["index"] => Box::new(|index| index),
            ["random"] => Box::new(|_| random.float()),
            ["below", bound] => {
                let bound = self.number(bound)?.value;
                Box::new(move |_| random.below(bound))
            }
            ["each", text] => {
                let expression = Expression::parse(text, &[&self.names[..], &["i", "r"]].concat())?;
                let (mut values, sizes) = (self.values.clone(), self.values.len());
                Box::new(move |index| {
                    values.truncate(sizes);
                    values.extend([index, random.float()].map(Number::int));
                    expression.evaluate(&values).value
                })
            }
            _ => refuse!("expected zero, index, random, below BOUND or each EXPRESSION"),
        };
        let mut array = HostArray::zeros(scalar.into(), &[length as usize], Order::C)?;
        for (index, word) in array.words_mut().iter_mut().enumerate() {
            let value = element(index as f64);
            *word = if scalar.is_float() { (value as f32).to_bits() } else { value as i64 as u32 };
        }
        // The next buffer gets other numbers.
        self.random.0 += 1;
        Ok(array)
    }

    /// The listed words, padded to a multiple of `multiple`.
    fn words(&self, texts: &[&str], multiple: usize) -> Result<HostArray> {
        let mut words: Vec<i32> = Vec::new();
        for text in texts {
            if let Some((index, _)) = text.split_once(':') {
                let index = self.count(index)?;
                if !(words.len() as u32..MAX_WORDS).contains(&index) {
                    refuse!("word {index} is set already, or is past word {MAX_WORDS}");
                }
                words.resize(index as usize, 0);
            }
            let value = text.split_once(':').map_or(*text, |(_, value)| value);
            words.push(word(self.number(value)?).bits()[0] as i32);
        }
        words.resize(words.len().next_multiple_of(multiple), 0);
        HostArray::new(&[words.len()], Order::C, &words)
    }
}

fn word(Number { value, is_float }: Number) -> Constant {
    if is_float { (value as f32).into() } else { (value as i64 as i32).into() }
}
