//! The numbers that the user gives. They stay as they came until they go into a kernel's memory.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader};
use std::iter;

use kerneline::ir::{Constant, Scalar};
use kerneline::runtime::Npy;

use super::picture::Picture;

/// The most numbers that are made up.
const MAX_MADE_UP: usize = 1 << 28;

/// Every type holds the whole numbers below this.
const RANDOM_END: u64 = 8;

/// An array.
pub struct Numbers {
    pub shape: Vec<usize>,
    contents: Contents,
}

enum Contents {
    List(Vec<Constant>),
    Zeros,
    /// Whole numbers below [`RANDOM_END`], with their seed.
    Random(String),
    File(Npy),
    Picture(Picture),
}

impl Numbers {
    /// Reads a file, `zeros:AxB`, `random:AxB` or a list. Random numbers follow from the argument's name.
    pub fn read(name: &str, text: &str) -> Result<Self, String> {
        if let Some((kind @ ("zeros" | "random"), shape)) = text.split_once(':') {
            let shape: Option<Vec<usize>> =
                shape.split(['x', ',']).map(|extent| extent.parse().ok()).collect();
            let zeros = Self::zeros(shape.ok_or(format!("expected a shape, as in {kind}:64x64"))?)?;
            let contents = Contents::Random(name.into());
            return Ok(if kind == "zeros" { zeros } else { Self { contents, ..zeros } });
        }
        if let Some(values) = text.split(',').map(number).collect::<Option<Vec<_>>>() {
            return Ok(Self { shape: vec![values.len()], contents: Contents::List(values) });
        }
        let file = File::open(text)
            .map_err(|cause| format!("`{text}` is no number, and can't be read: {cause}"))?;
        let read = Self::read_file(BufReader::new(file), text.to_lowercase().ends_with(".npy"));
        read.map_err(|cause| format!("`{text}`: {cause}"))
    }

    /// Goes by the first bytes, since many a JPEG is called `.png`.
    fn read_file(
        mut file: impl BufRead,
        is_called_npy: bool,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let start = file.fill_buf()?;
        let is_numpy = is_called_npy || start.starts_with(b"\x93NUMPY") || start.starts_with(b"PK");
        let Ok(format) = image::guess_format(start) else {
            is_numpy
                .then_some(())
                .ok_or("expected a PNG, a JPEG or a .npy file, and it starts as none of them")?;
            let npy = Npy::read(file)?;
            return Ok(Self { shape: npy.shape().into(), contents: Contents::File(npy) });
        };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let picture = Picture::decode(&bytes, format)?;
        Ok(Self { shape: picture.pixels.shape().into(), contents: Contents::Picture(picture) })
    }

    pub fn zeros(shape: Vec<usize>) -> Result<Self, String> {
        let count = shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent));
        count.filter(|&count| count <= MAX_MADE_UP).ok_or("it is too large")?;
        Ok(Self { shape, contents: Contents::Zeros })
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Its shape as an array of so many axes, whose elements have the shape `element`. A list can't
    /// state one, so it stands for a single element or a row of them.
    pub fn shape_for(&self, axes: usize, element: &[usize]) -> Vec<usize> {
        let (count, each) = (self.count(), element.iter().product::<usize>());
        match (&self.contents, axes) {
            (Contents::List(_), 0) if count == each => element.to_vec(),
            (Contents::List(_), 1) if count.is_multiple_of(each) => {
                [&[count / each], element].concat()
            }
            _ => self.shape.clone(),
        }
    }

    pub fn file(&self) -> Option<&Npy> {
        match &self.contents {
            Contents::File(npy) | Contents::Picture(Picture { pixels: npy, .. }) => Some(npy),
            _ => None,
        }
    }

    pub fn picture(&self) -> Option<&Picture> {
        match &self.contents {
            Contents::Picture(picture) => Some(picture),
            _ => None,
        }
    }

    pub fn is_zeros(&self) -> bool {
        matches!(self.contents, Contents::Zeros)
    }

    /// The numbers in C order, after the first `reversed` axes have been put in reverse.
    pub fn constants(&self, reversed: usize) -> Box<dyn Iterator<Item = Constant> + '_> {
        match &self.contents {
            Contents::List(values) => Box::new(values.iter().cloned()),
            Contents::Zeros => Box::new(iter::repeat_n(0.into(), self.count())),
            Contents::Random(seed) => Box::new((0..self.count()).map(move |at| {
                let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, at));
                ((hash % RANDOM_END) as i32).into()
            })),
            Contents::File(npy) | Contents::Picture(Picture { pixels: npy, .. }) => {
                Box::new(npy.constants(reversed))
            }
        }
    }

    /// As [`constants`](Self::constants). An integer beyond 2^53 is rounded.
    pub fn values(&self, reversed: usize) -> impl Iterator<Item = f64> {
        self.constants(reversed).map(|number| number.float(0))
    }
}

fn number(text: &str) -> Option<Constant> {
    let (text, digits) = (text.trim(), text.trim().trim_end_matches(['u', 'U']));
    let unsigned = |bits: u64| Constant::from_bits(Scalar::U64.into(), [bits]);
    match (text, digits.strip_prefix("0x")) {
        ("true" | "false", _) => Some(i32::from(text == "true").into()),
        (_, Some(digits)) => u64::from_str_radix(digits, 16).ok().map(unsigned),
        _ if let Ok(whole) = digits.parse() => Some(unsigned(whole)),
        // `-0` is a float.
        _ if let Ok(whole @ ..0) = digits.parse() => {
            Some(Constant::splat(Scalar::I64.into(), whole))
        }
        _ => {
            let float =
                text.parse().or_else(|_| text.trim_end_matches(['u', 'U', 'f', 'F']).parse());
            float.ok().map(|float: f64| float.into())
        }
    }
}
