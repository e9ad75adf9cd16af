//! An array in the host's memory, laid out as the device wants it.

use kerneline_ir::Type;

use super::element::column_bytes;
use super::{Element, Order, View, bytes_of};
use crate::runtime::Result;
use crate::runtime::buffer::zeroed;
use crate::runtime::error::refuse;

/// A typed array without gaps, on the host. It needs no device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostArray {
    ty: Type,
    order: Order,
    pub(in crate::runtime) view: View,
    pub(in crate::runtime) words: Vec<u32>,
}

impl HostArray {
    /// An array of `data`, which lists the elements in `order`.
    ///
    /// # Errors
    /// If the shape calls for another number of elements.
    pub fn new<T: Element>(shape: &[usize], order: Order, data: &[T]) -> Result<Self> {
        Self::from_bytes(T::TYPE, shape, order, bytemuck::cast_slice(data))
    }

    /// An array of zeros.
    ///
    /// # Errors
    /// If it is too large.
    pub fn zeros(ty: Type, shape: &[usize], order: Order) -> Result<Self> {
        let view = View::contiguous(shape, order)?;
        let words = zeroed(view.len().saturating_mul(bytes_of(ty)).div_ceil(4))?;
        Ok(Self { ty, order, view, words })
    }

    /// From elements without padding.
    pub(super) fn from_bytes(
        ty: Type,
        shape: &[usize],
        order: Order,
        bytes: &[u8],
    ) -> Result<Self> {
        let (used, stride) = column_bytes(ty);
        let (given, needed) =
            (bytes.len() / (used * usize::from(ty.columns)), View::contiguous(shape, order)?.len());
        if given != needed {
            refuse!("an array of shape {shape:?} has {needed} elements, not {given}");
        }
        let mut array = Self::zeros(ty, shape, order)?;
        if used == stride {
            array.bytes_mut().copy_from_slice(bytes);
            return Ok(array);
        }
        for (to, column) in array.bytes_mut().chunks_exact_mut(stride).zip(bytes.chunks_exact(used))
        {
            to[..used].copy_from_slice(column);
        }
        Ok(array)
    }

    /// The type of an element.
    pub fn element(&self) -> Type {
        self.ty
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    /// Which axis is contiguous.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The contents as a buffer holds them, with std430 padding, and with zeros to fill the last word.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// The contents as a buffer holds them, for changing.
    pub fn words_mut(&mut self) -> &mut [u32] {
        &mut self.words
    }

    /// The elements with their padding.
    pub(super) fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.view.len() * bytes_of(self.ty)]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.view.len() * bytes_of(self.ty)]
    }

    /// The elements with the last index varying fastest, whatever the array's own order.
    ///
    /// # Errors
    /// If `T` is not the element type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::TYPE != self.ty {
            refuse!("the array holds {}, not {}", self.ty, T::TYPE);
        }
        let mut elements = zeroed(self.view.len())?;
        self.copy_unpadded(bytemuck::cast_slice_mut(&mut elements));
        Ok(elements)
    }

    /// Fills `out` with the elements in C order.
    pub(super) fn copy_unpadded(&self, out: &mut [u8]) {
        let ((used, stride), columns) = (column_bytes(self.ty), usize::from(self.ty.columns));
        if used == stride && self.view.is_in(Order::C) {
            return out.copy_from_slice(self.bytes());
        }
        let (all, bytes) = (self.view.positions(Order::C), self.bytes());
        let all = all.flat_map(|element| element * columns..(element + 1) * columns);
        for (to, column) in out.chunks_exact_mut(used).zip(all) {
            to.copy_from_slice(&bytes[column * stride..][..used]);
        }
    }
}
