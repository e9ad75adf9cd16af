//! Runs kernels on a GL driver, and compiles each only once.

mod array;
mod buffer;
mod counters;
mod device;
mod disk;
mod dispatch;
mod error;
mod gl;
mod info;
mod lru;
mod program;
mod workload;

pub use array::{Element, HostArray, NdArray, Npy, Order};
pub use buffer::Buffer;
pub use counters::Counters;
pub use device::{Api, Device, DeviceOptions};
pub use dispatch::Dispatch;
pub use error::{Error, Result};
pub use glow;
pub use info::DeviceInfo;
pub use program::Program;
pub use workload::Workload;
