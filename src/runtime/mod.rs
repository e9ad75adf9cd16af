//! Runs kernels on a GL driver, and compiles each only once.
//!
//! ```
//! use kerneline::args;
//! use kerneline::runtime::Device;
//!
//! let Ok(device) = Device::new() else { return Ok(()) };
//! let saxpy = device.kernel(
//!     "kernel saxpy(a: f32, x: f32[n], y: mut f32[n]) {
//!         forall i in 0..n { y[i] += a * x[i]; }
//!     }",
//! )?;
//! let x = device.array(&[3], &[1.0_f32, 2.0, 3.0])?;
//! let y = device.zeros::<f32>(&[3])?;
//! saxpy.launch(args![0.5, x, y])?;
//! saxpy.launch(args![2.0, x, y])?;
//! assert_eq!(y.to_vec::<f32>()?, [2.5, 5.0, 7.5]);
//! assert_eq!(device.counters().specializations, 1);
//! # Ok::<(), kerneline::runtime::Error>(())
//! ```

mod array;
mod artifact;
mod buffer;
mod compile;
mod counters;
mod device;
mod disk;
mod dispatch;
mod dispatcher;
mod error;
mod gl;
mod info;
mod measure;
mod packing;
mod pipeline;
mod program;
mod status;
mod temporaries;
mod texture;
mod tune;
mod workload;

pub use array::{Element, HostArray, NdArray, Npy, Order};
pub use buffer::Buffer;
pub use counters::Counters;
pub use device::{Device, DeviceOptions};
pub use dispatch::Dispatch;
pub use dispatcher::{Arg, AsArg, Kernel, Specialized};
pub use error::{Error, Result};
pub use gl::Api;
pub use glow;
pub use half::f16;
pub use info::DeviceInfo;
#[doc(hidden)]
pub use measure::{Judge, Reference, Verdict, race};
pub use pipeline::Pipeline;
pub use program::Program;
pub use texture::{Texture, TextureKind, TextureShape};
pub use tune::{Trial, Tuning};
#[doc(hidden)]
pub use workload::Workload;
