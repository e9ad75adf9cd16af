//! Typed arrays of any rank, on the host and on the device.

mod element;
mod host;
mod nd;
#[cfg(feature = "ndarray")]
mod ndarray_crate;
mod npy;
mod view;

pub use element::Element;
pub(super) use element::bytes_of;
pub use host::HostArray;
pub use nd::NdArray;
pub use npy::Npy;
pub use view::Order;
pub(super) use view::View;
