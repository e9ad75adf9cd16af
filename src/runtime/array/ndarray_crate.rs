//! Conversions to and from the `ndarray` crate.

use ndarray::{ArrayD, ArrayRef, Dimension};

use super::{Element, HostArray, NdArray, Order};
use crate::runtime::{Device, Error, Result};

impl Device {
    /// Uploads an array or a view of the `ndarray` crate. One in Fortran order stays so.
    ///
    /// # Errors
    /// If the device has no room.
    pub fn from_ndarray<T: Element, D: Dimension>(
        &self,
        array: &ArrayRef<T, D>,
    ) -> Result<NdArray> {
        let host = match (array.as_slice(), array.t().as_slice()) {
            (Some(data), _) => HostArray::new(array.shape(), Order::C, data),
            (_, Some(data)) => HostArray::new(array.shape(), Order::Fortran, data),
            _ => HostArray::new(array.shape(), Order::C, &Vec::from_iter(array.iter().copied())),
        };
        self.upload(&host?)
    }
}

impl NdArray {
    /// Downloads the elements into an array of the `ndarray` crate.
    ///
    /// # Errors
    /// As for [`to_vec`](Self::to_vec).
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?)
            .map_err(|cause| Error::Argument(cause.to_string()))
    }
}
