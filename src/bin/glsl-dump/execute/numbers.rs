//! Numbers on their way between the user and a kernel's memory.

use std::fs::File;
use std::io::BufReader;

use kerneline::Error;
use kerneline::ir::Scalar;
use kerneline::runtime::{HostArray, Npy, Order};

use super::Result;

/// The most numbers that are made as zeros.
const MAX_ZEROS: usize = 1 << 28;
/// The most numbers of one array that are printed.
const MAX_SHOWN: usize = 64;

/// An array in C order. An `f64` holds a value of every scalar type exactly.
pub struct Numbers {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
    /// The type that holds them as they came, if one of ours does.
    pub scalar: Option<Scalar>,
}

impl Numbers {
    /// Reads `FILE.npy`, `zeros:AxB` or a list. Also returns the file, if there is one.
    pub fn read(text: &str) -> Result<(Self, Option<Npy>), String> {
        if let Some(shape) = text.strip_prefix("zeros:") {
            let shape: Option<Vec<usize>> =
                shape.split(['x', ',']).map(|extent| extent.parse().ok()).collect();
            return Ok((Self::zeros(shape.ok_or("expected a shape, as in zeros:64x64")?)?, None));
        }
        if let Some(values) = text.split(',').map(number).collect::<Option<Vec<f64>>>() {
            return Ok((Self { shape: vec![values.len()], values, scalar: None }, None));
        }
        let file = File::open(text)
            .map_err(|cause| format!("`{text}` is no number, and can't be read: {cause}"))?;
        let in_file = |cause| format!("`{text}`: {cause}");
        let npy = Npy::read(BufReader::new(file)).map_err(in_file)?;
        let values =
            npy.to_c_order(Scalar::F64).and_then(|array| array.to_vec()).map_err(in_file)?;
        Ok((
            Self { shape: npy.shape().into(), values, scalar: Some(npy.nearest_scalar()) },
            Some(npy),
        ))
    }

    pub fn zeros(shape: Vec<usize>) -> Result<Self, String> {
        let count = shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent));
        let count = count.filter(|&count| count <= MAX_ZEROS).ok_or("it is too large")?;
        Ok(Self { shape, values: vec![0.0; count], scalar: None })
    }

    /// The contents of a `.npy` file.
    pub fn to_npy(&self) -> Result<Vec<u8>> {
        let values = self.values.iter();
        let array = match self.scalar {
            Some(Scalar::F32) => {
                HostArray::new(&self.shape, Order::C, &Vec::from_iter(values.map(|&x| x as f32)))
            }
            Some(Scalar::I32) => {
                HostArray::new(&self.shape, Order::C, &Vec::from_iter(values.map(|&x| x as i32)))
            }
            Some(Scalar::U32 | Scalar::Bool) => {
                HostArray::new(&self.shape, Order::C, &Vec::from_iter(values.map(|&x| x as u32)))
            }
            _ => HostArray::new(&self.shape, Order::C, &self.values),
        };
        let mut bytes = Vec::new();
        array?.write_npy(&mut bytes).map_err(Error::from).map(|()| bytes)
    }

    /// The shape and the first numbers, on one line.
    pub fn summary(&self) -> String {
        let show = |&x: &f64| {
            if self.scalar == Some(Scalar::F32) { (x as f32).to_string() } else { x.to_string() }
        };
        let shown = Vec::from_iter(self.values.iter().take(MAX_SHOWN).map(show)).join(" ");
        format!(
            "{:?} = {shown}{}",
            self.shape,
            if self.values.len() > MAX_SHOWN { " ..." } else { "" }
        )
    }

    /// Reverses the axes before the last `inner`, which turns C order into Fortran order and back.
    pub fn transposed(&self, inner: usize) -> Self {
        let (outer, lanes) = self.shape.split_at(self.shape.len() - inner);
        let width: usize = lanes.iter().product();
        let source = |at: usize| {
            let step = |(position, rest): (usize, usize), &extent: &usize| {
                (position * extent + rest % extent, rest / extent)
            };
            outer.iter().fold((0, at / width), step).0 * width + at % width
        };
        let values = (0..self.values.len()).map(|at| self.values[source(at)]).collect();
        Self {
            shape: outer.iter().rev().chain(lanes).copied().collect(),
            values,
            scalar: self.scalar,
        }
    }
}

fn number(text: &str) -> Option<f64> {
    match text.trim() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        text => match text.trim_end_matches(['u', 'U']).strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok().map(f64::from),
            None => {
                text.parse().or_else(|_| text.trim_end_matches(['u', 'U', 'f', 'F']).parse()).ok()
            }
        },
    }
}
