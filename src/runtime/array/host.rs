//! An array in the host's memory, laid out as the device wants it.

use kerneline_ir::Type;

use super::element::used_words;
use super::{Element, Order, View, words_of};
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
        Ok(Self { ty, order, words: zeroed(view.len().saturating_mul(words_of(ty)))?, view })
    }

    /// From elements without padding.
    pub(super) fn from_bytes(
        ty: Type,
        shape: &[usize],
        order: Order,
        bytes: &[u8],
    ) -> Result<Self> {
        let used = used_words(ty);
        let (given, needed) =
            (bytes.len() / (4 * used.len()), View::contiguous(shape, order)?.len());
        if given != needed {
            refuse!("an array of shape {shape:?} has {needed} elements, not {given}");
        }
        let mut array = Self::zeros(ty, shape, order)?;
        let stride = words_of(ty);
        if used.len() == stride {
            bytemuck::cast_slice_mut(&mut array.words).copy_from_slice(bytes);
            return Ok(array);
        }
        for (index, word) in bytes.chunks_exact(4).enumerate() {
            let at = index / used.len() * stride + used[index % used.len()];
            array.words[at] = bytemuck::pod_read_unaligned(word);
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

    /// The contents as a buffer holds them, with std430 padding.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// The contents as a buffer holds them, for changing.
    pub fn words_mut(&mut self) -> &mut [u32] {
        &mut self.words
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
    pub(super) fn copy_unpadded(&self, out: &mut [u32]) {
        let (used, stride) = (used_words(self.ty), words_of(self.ty));
        if used.len() == stride && self.view.is_in(Order::C) {
            return out.copy_from_slice(&self.words);
        }
        for (element, position) in
            out.chunks_exact_mut(used.len()).zip(self.view.positions(Order::C))
        {
            for (word, offset) in element.iter_mut().zip(&used) {
                *word = self.words[position * stride + offset];
            }
        }
    }
}
