//! An array on the device, and the views of it.

use std::ops::{Bound, Range, RangeBounds};

use kerneline_ir::Type;

use super::{Element, HostArray, Order, View, bytes_of};
use crate::runtime::buffer::check_size;
use crate::runtime::error::refuse;
use crate::runtime::{Buffer, Device, Result};

/// A typed array on the device, or a view of one. Clones and views share the elements.
#[derive(Clone, Debug)]
pub struct NdArray {
    buffer: Buffer,
    ty: Type,
    view: View,
    // What every launch asks, worked out once.
    in_c_order: bool,
    in_fortran_order: bool,
    bytes: Range<usize>,
}

impl Device {
    /// Uploads `data`, in which the last index varies fastest.
    ///
    /// # Errors
    /// If the shape calls for another number of elements, or the device has no room.
    pub fn array<T: Element>(&self, shape: &[usize], data: &[T]) -> Result<NdArray> {
        self.upload(&HostArray::new(shape, Order::C, data)?)
    }

    /// An array of zeros, in C order.
    ///
    /// # Errors
    /// If the device has no room.
    pub fn zeros<T: Element>(&self, shape: &[usize]) -> Result<NdArray> {
        let elements = View::contiguous(shape, Order::C)?.len();
        check_size(&self.shared, elements.saturating_mul(bytes_of(T::TYPE)))?;
        self.upload(&HostArray::zeros(T::TYPE, shape, Order::C)?)
    }

    /// Uploads an array, which keeps its order.
    ///
    /// # Errors
    /// If the device has no room.
    pub fn upload(&self, array: &HostArray) -> Result<NdArray> {
        Ok(NdArray::new(self.buffer(array.words())?, array.element(), array.view.clone()))
    }
}

impl NdArray {
    fn new(buffer: Buffer, ty: Type, view: View) -> Self {
        let (span, stride) = (view.span(), bytes_of(ty));
        let (in_c_order, in_fortran_order) = (view.is_in(Order::C), view.is_in(Order::Fortran));
        let bytes = span.start * stride..span.end * stride;
        Self { buffer, ty, view, in_c_order, in_fortran_order, bytes }
    }

    /// An array over a buffer, with `strides` and `offset` in elements. A kernel that writes it
    /// races unless each element has a place of its own.
    ///
    /// # Errors
    /// If an element lies outside the buffer, or there is not one stride for each axis.
    pub fn from_buffer(
        buffer: &Buffer,
        ty: Type,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let view = View { strides: strides.to_vec(), offset, ..View::contiguous(shape, Order::C)? };
        // A kernel reaches only whole words.
        let room = buffer.bytes() / 4 * 4 / bytes_of(ty);
        let is_sane = strides.len() == shape.len()
            && offset <= room
            && strides.iter().all(|&stride| i32::try_from(stride).is_ok());
        if !is_sane || view.span().start > offset || view.span().end > room {
            refuse!(
                "shape {shape:?} with strides {strides:?} and offset {offset} doesn't fit in {room} elements"
            );
        }
        Ok(Self::new(buffer.clone(), ty, view))
    }

    fn with(&self, view: View) -> Self {
        Self::new(self.buffer.clone(), self.ty, view)
    }

    /// The type of an element.
    pub fn element(&self) -> Type {
        self.ty
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        &self.view.strides
    }

    /// The position in the buffer of the element whose indices are all 0.
    pub fn offset(&self) -> usize {
        self.view.offset
    }

    /// Whether the elements lie in `order`, without gaps.
    pub fn is_contiguous(&self, order: Order) -> bool {
        if order == Order::C { self.in_c_order } else { self.in_fortran_order }
    }

    /// The buffer that holds the elements.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The words of the buffer from its first element to its last.
    pub(in crate::runtime) fn words(&self) -> Range<usize> {
        self.bytes.start / 4..self.bytes.end.div_ceil(4)
    }

    /// Whether the words of one buffer that the two cover meet.
    #[inline]
    pub(in crate::runtime) fn may_overlap(&self, other: &Self) -> bool {
        let (own, theirs) = (self.words(), other.words());
        self.buffer.is(&other.buffer) && own.start < theirs.end && theirs.start < own.end
    }

    /// A view of `range` along one axis.
    ///
    /// # Errors
    /// If there is no such axis, or the range leaves it.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.view.extent(axis)?,
        };
        Ok(self.with(self.view.clone().slice(axis, start..end, 1)?))
    }

    /// A view of every `step`th index along one axis, from the last backwards if `step` is negative.
    ///
    /// # Errors
    /// If there is no such axis, or `step` is 0.
    pub fn step_by(&self, axis: usize, step: isize) -> Result<Self> {
        Ok(self.with(self.view.clone().slice(axis, 0..self.view.extent(axis)?, step)?))
    }

    /// A view with one axis fewer, such as a row or a column.
    ///
    /// # Errors
    /// If there is no such axis or index.
    pub fn at(&self, axis: usize, index: usize) -> Result<Self> {
        let mut view = self.slice(axis, index..=index)?.view;
        view.shape.remove(axis);
        view.strides.remove(axis);
        Ok(self.with(view))
    }

    /// A view whose axis `i` is this array's `axes[i]`.
    ///
    /// # Errors
    /// Unless `axes` names each axis once.
    pub fn permuted(&self, axes: &[usize]) -> Result<Self> {
        Ok(self.with(self.view.permuted(axes)?))
    }

    /// A view with the axes in reverse.
    pub fn transposed(&self) -> Self {
        let mut view = self.view.clone();
        view.shape.reverse();
        view.strides.reverse();
        self.with(view)
    }

    /// A view of the same elements, in C order, under another shape.
    ///
    /// # Errors
    /// If the number of elements differs, or they don't lie in C order.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let view = View { offset: self.offset(), ..View::contiguous(shape, Order::C)? };
        if view.len() != self.view.len() {
            refuse!("an array of shape {:?} can't take the shape {shape:?}", self.shape());
        }
        if !self.in_c_order {
            refuse!("only an array in C order without gaps can be reshaped");
        }
        Ok(self.with(view))
    }

    /// Waits for earlier launches, and copies the elements to the host.
    ///
    /// # Errors
    /// What the driver has reported since the last wait.
    pub fn download(&self) -> Result<HostArray> {
        let fortran = self.in_fortran_order && !self.in_c_order;
        let order = if fortran { Order::Fortran } else { Order::C };
        let mut array = HostArray::zeros(self.ty, self.shape(), order)?;
        if self.is_contiguous(order) {
            self.buffer.read_into(self.bytes.start, array.bytes_mut())?;
        } else {
            let (span, elements) =
                (self.read_span()?, array.bytes_mut().chunks_exact_mut(bytes_of(self.ty)));
            elements
                .zip(self.within_span(order))
                .for_each(|(to, at)| to.copy_from_slice(&span[at]));
        }
        Ok(array)
    }

    /// Downloads the elements, with the last index varying fastest.
    ///
    /// # Errors
    /// If `T` is not the element type, and as for [`download`](Self::download).
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.download()?.to_vec()
    }

    /// Overwrites the elements. Those between the elements of a strided view stay.
    ///
    /// # Errors
    /// If the type or the shape differs.
    pub fn assign(&self, array: &HostArray) -> Result<()> {
        if (array.element(), array.shape()) != (self.ty, self.shape()) {
            let (ty, shape) = (array.element(), array.shape());
            refuse!("{ty}{shape:?} can't be assigned to {}{:?}", self.ty, self.shape());
        }
        if self.is_contiguous(array.order()) {
            return self.buffer.write(self.bytes.start, array.bytes());
        }
        let mut span = self.read_span()?;
        let elements = array.bytes().chunks_exact(bytes_of(self.ty));
        elements
            .zip(self.within_span(array.order()))
            .for_each(|(from, at)| span[at].copy_from_slice(from));
        self.buffer.write(self.bytes.start, &span)
    }

    fn read_span(&self) -> Result<Vec<u8>> {
        self.buffer.read_at(self.bytes.start, self.bytes.len())
    }

    /// The bytes of each element, counted from the start of the span.
    fn within_span(&self, order: Order) -> impl Iterator<Item = Range<usize>> + '_ {
        let stride = bytes_of(self.ty);
        self.view.positions(order).map(move |position| {
            let start = position * stride - self.bytes.start;
            start..start + stride
        })
    }
}
