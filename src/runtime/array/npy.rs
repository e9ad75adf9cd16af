//! NumPy's `.npy` files, and the conversion of their numbers to a kernel's types.

use std::io::{Read, Write};

use kerneline_ir::{Constant, Scalar, Type};
use npyz::{DType, Endianness, NpyFile, TypeChar, WriterBuilder};

use super::{HostArray, Order, View};
use crate::runtime::buffer::zeroed;
use crate::runtime::error::refuse;
use crate::runtime::{Error, Result};

/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

/// The contents of a `.npy` file of real numbers, of any width, byte order and memory order.
#[derive(Clone, Debug)]
pub struct Npy {
    kind: TypeChar,
    width: usize,
    big_endian: bool,
    order: Order,
    view: View,
    bytes: Vec<u8>,
}

impl Npy {
    /// Reads a file.
    ///
    /// # Errors
    /// If it is damaged, or holds anything but booleans, integers or floats.
    pub fn read(mut reader: impl Read) -> Result<Self> {
        let header = read_header(&mut reader)?;
        let file = NpyFile::new(&header[..]).map_err(damaged)?;
        let DType::Plain(dtype) = file.dtype() else { return Err(damaged("it holds records")) };
        let (kind, width) = (dtype.type_char(), dtype.size_field() as usize);
        match (kind, width) {
            (TypeChar::Bool, 1) | (TypeChar::Float, 2 | 4 | 8) => {}
            (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8) => {}
            _ => refuse!(
                "its type `{dtype}` is not a boolean, an integer or a float of up to 64 bits"
            ),
        }
        let order = if file.order() == npyz::Order::C { Order::C } else { Order::Fortran };
        let extent = |&extent: &u64| usize::try_from(extent).unwrap_or(usize::MAX);
        let view = View::contiguous(&Vec::from_iter(file.shape().iter().map(extent)), order)?;
        let (mut bytes, needed) = (Vec::new(), view.len() as u64 * width as u64);
        reader.take(needed).read_to_end(&mut bytes)?;
        if (bytes.len() as u64) < needed {
            return Err(damaged(format!("it has {} of {needed} bytes of data", bytes.len())));
        }
        let big_endian = dtype.endianness() == Endianness::Big;
        Ok(Self { kind, width, big_endian, order, view, bytes })
    }

    /// Unsigned integers of `width` bytes, such as a picture's, in C order and the machine's byte order.
    ///
    /// # Errors
    /// If the shape calls for another number of bytes, or no integer has that width.
    pub fn unsigned(shape: &[usize], width: usize, bytes: Vec<u8>) -> Result<Self> {
        let view = View::contiguous(shape, Order::C)?;
        if ![1, 2, 4, 8].contains(&width) || view.len().checked_mul(width) != Some(bytes.len()) {
            refuse!("{} bytes are no array of shape {shape:?} and width {width}", bytes.len());
        }
        let big_endian = cfg!(target_endian = "big");
        Ok(Self { kind: TypeChar::Uint, width, big_endian, order: Order::C, view, bytes })
    }

    /// NumPy's name for the type, such as `float64`.
    pub fn dtype(&self) -> String {
        match self.kind {
            TypeChar::Bool => "bool".into(),
            TypeChar::Float => format!("float{}", 8 * self.width),
            TypeChar::Int => format!("int{}", 8 * self.width),
            _ => format!("uint{}", 8 * self.width),
        }
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    /// The type of its numbers. Booleans are bytes.
    fn scalar(&self) -> Scalar {
        let is_own =
            |it: &Scalar| it.word() == self.nearest_scalar() && it.bytes() as usize == self.width;
        Scalar::NUMBERS.into_iter().find(is_own).expect("reading has checked the width")
    }

    /// The 32-bit type of the same kind.
    pub fn nearest_scalar(&self) -> Scalar {
        match self.kind {
            TypeChar::Float => Scalar::F32,
            TypeChar::Int => Scalar::I32,
            _ => Scalar::U32,
        }
    }

    /// For integers of 8 or 16 bits: the one that stands for 1 in a normalized image.
    pub fn normalized_unit(&self) -> Option<f64> {
        match (self.kind, self.width) {
            (TypeChar::Uint, 1 | 2) => Some(f64::from((1 << (8 * self.width)) - 1)),
            (TypeChar::Int, 1 | 2) => Some(f64::from((1 << (8 * self.width - 1)) - 1)),
            _ => None,
        }
    }

    /// The numbers in C order, after the first `reversed` axes have been put in reverse.
    pub fn constants(&self, reversed: usize) -> impl Iterator<Item = Constant> {
        let (mut view, reversed) = (self.view.clone(), reversed.min(self.shape().len()));
        view.shape[..reversed].reverse();
        view.strides[..reversed].reverse();
        let own = self.scalar();
        view.positions(Order::C).map(move |position| self.number_at(own, position))
    }

    /// As [`constants`](Self::constants). An integer beyond 2^53 is rounded.
    pub fn numbers(&self, reversed: usize) -> impl Iterator<Item = f64> {
        self.constants(reversed).map(|number| number.float(0))
    }

    /// Checks that each integer is a value of a type.
    ///
    /// # Errors
    /// If one is not.
    pub fn check_integers(&self, scalar: Scalar) -> Result<()> {
        let count =
            if self.kind == TypeChar::Float || self.holds(scalar) { 0 } else { self.view.len() };
        let own = self.scalar();
        (0..count).try_for_each(|at| bits_as(&self.number_at(own, at), scalar).map(drop))
    }

    /// Writes what precedes the numbers of a file in C order and in the machine's byte order.
    /// Booleans are `uint32`.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn write_header(scalar: Scalar, shape: &[usize], writer: impl Write) -> Result<()> {
        let letter = match scalar {
            Scalar::Float(_) => 'f',
            Scalar::Sint(_) => 'i',
            _ => 'u',
        };
        let dtype = format!("{}{letter}{}", Endianness::of_machine().to_str(), scalar.bytes());
        npyz::WriteOptions::new_header_only()
            .dtype(DType::Plain(dtype.parse().map_err(damaged)?))
            .shape(&Vec::from_iter(shape.iter().map(|&extent| extent as u64)))
            .writer(writer)
            .write_header_only()?;
        Ok(())
    }

    /// Whether the numbers are of this type already, byte order aside.
    pub fn holds(&self, scalar: Scalar) -> bool {
        match scalar {
            Scalar::Bool => self.kind == TypeChar::Bool,
            _ => self.kind != TypeChar::Bool && self.scalar() == scalar,
        }
    }

    /// Converts to an array of `element`. The last axis gives a vector's lanes, and the last two a
    /// matrix's columns and rows. An array of scalars keeps the file's order.
    ///
    /// # Errors
    /// If a number doesn't fit. Only floats may round.
    pub fn to_array(&self, element: Type) -> Result<HostArray> {
        let Some(shape) = self.shape().strip_suffix(&lane_axes(element)[..]) else {
            let (shape, lanes) = (self.shape(), lane_axes(element));
            refuse!("its shape {shape:?} must end in {lanes:?}, for the lanes of {element}");
        };
        let order = if element.is_scalar() { self.order } else { Order::C };
        self.convert(element, shape, order)
    }

    /// Converts to an array of scalars in C order.
    ///
    /// # Errors
    /// As for [`to_array`](Self::to_array).
    pub fn to_c_order(&self, scalar: Scalar) -> Result<HostArray> {
        self.convert(scalar.into(), self.shape(), Order::C)
    }

    fn convert(&self, element: Type, shape: &[usize], order: Order) -> Result<HostArray> {
        let width = element.scalar.bytes() as usize;
        let mut bytes = zeroed::<u8>(self.view.len().saturating_mul(width))?;
        let (own, is_own) = (self.scalar(), self.holds(element.scalar));
        for (to, position) in bytes.chunks_exact_mut(width).zip(self.view.positions(order)) {
            let bits = match is_own {
                true => self.bits_at(position),
                false => bits_as(&self.number_at(own, position), element.scalar)?,
            };
            let lowest = if cfg!(target_endian = "big") { 8 - width } else { 0 };
            to.copy_from_slice(&bits.to_ne_bytes()[lowest..][..width]);
        }
        HostArray::from_bytes(element, shape, order, &bytes)
    }

    fn bits_at(&self, position: usize) -> u64 {
        let bytes = self.bytes[position * self.width..][..self.width].iter();
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) }
    }

    fn number_at(&self, own: Scalar, position: usize) -> Constant {
        Constant::from_bits(own.into(), [self.bits_at(position)])
    }
}

impl HostArray {
    /// Writes a `.npy` file in C order. Lanes become the last axes, and booleans `uint32`.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn write_npy(&self, mut writer: impl Write) -> Result<()> {
        let ty = self.element();
        let mut bytes = zeroed(self.view.len() * ty.lanes() * ty.scalar.bytes() as usize)?;
        self.copy_unpadded(&mut bytes);
        Npy::write_header(ty.scalar, &[self.shape(), &lane_axes(ty)].concat(), &mut writer)?;
        writer.write_all(&bytes)?;
        Ok(writer.flush()?)
    }
}

/// A number as another type. An integer must stay exact, even as a float.
fn bits_as(number: &Constant, scalar: Scalar) -> Result<u64> {
    let is_int = number.ty().scalar.is_int();
    let is_exact =
        |new: &Constant| !is_int || scalar.is_int() || new.float(0) as i128 == number.wide(0);
    match number.fitted(scalar).filter(is_exact) {
        Some(new) => Ok(new.bits()[0]),
        None if is_int => refuse!("it holds {}, which doesn't fit in {scalar}", number.wide(0)),
        None => refuse!("it holds {:?}, which doesn't fit in {scalar}", number.float(0)),
    }
}

fn lane_axes(ty: Type) -> Vec<usize> {
    [ty.columns, ty.rows].into_iter().filter(|&n| n > 1).map(usize::from).collect()
}

/// All that precedes the data. npyz trusts its length, nesting and shape, so they are checked here.
fn read_header(reader: &mut impl Read) -> Result<Vec<u8>> {
    let mut header = Vec::new();
    let mut more = |count: usize| {
        let start = header.len();
        reader.by_ref().take(count as u64).read_to_end(&mut header)?;
        let read = header[start..].to_vec();
        if read.len() == count { Ok(read) } else { Err(damaged("it ends inside its header")) }
    };
    let start = more(8)?;
    if start.starts_with(b"PK") {
        refuse!(
            "it is an .npz archive, and no single array: save one of its arrays with `numpy.save`"
        );
    }
    if !start.starts_with(b"\x93NUMPY") {
        return Err(damaged("it doesn't start as one"));
    }
    let length = more(if start[6] == 1 { 2 } else { 4 })?;
    let length = length.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    if length > MAX_HEADER_BYTES {
        return Err(damaged(format!("its header has over {MAX_HEADER_BYTES} bytes")));
    }
    let text = String::from_utf8_lossy(&more(length)?).into_owned();
    if text.matches(['{', '(', '[']).count() > 2 {
        refuse!(
            "it holds records, not plain numbers: save a row for each, with its numbers in order"
        );
    }
    let shape = text.split(['(', ')']).nth(1).ok_or_else(|| damaged("it has no shape"))?;
    let extents = shape.split(',').map(str::trim).filter(|extent| !extent.is_empty());
    let extents: Vec<usize> = extents.map(str::parse).collect::<Result<_, _>>().map_err(damaged)?;
    View::contiguous(&extents, Order::C)?;
    Ok(header)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Argument(format!("not a valid .npy file: {cause}"))
}
