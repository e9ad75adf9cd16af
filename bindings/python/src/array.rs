//! Words on the device, and typed views of them.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use kerneline::ir::{Scalar, Type};
use kerneline::runtime::{self, Error, NdArray, Result};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use crate::device::{Device, Queue, State, fresh_id};
use crate::error::raise;

/// A buffer's words, on the device's thread.
pub enum Storage {
    Gl(runtime::Buffer),
    Interpreter(Vec<u32>),
}

impl Storage {
    /// So many bytes from the one at `start` on.
    pub fn read(&self, start: usize, count: usize) -> Result<Vec<u8>> {
        match self {
            Self::Gl(buffer) => buffer.read_at(start, count),
            Self::Interpreter(words) => Ok(cast_slice(words)[start..][..count].to_vec()),
        }
    }

    pub fn words(&self) -> Result<Vec<u32>> {
        match self {
            Self::Gl(buffer) => buffer.read(),
            Self::Interpreter(words) => Ok(words.clone()),
        }
    }

    pub fn write(&mut self, start: usize, new: &[u8]) -> Result<()> {
        match self {
            Self::Gl(buffer) => buffer.write(start, new)?,
            Self::Interpreter(words) => {
                cast_slice_mut(words)[start..][..new.len()].copy_from_slice(new)
            }
        }
        Ok(())
    }
}

/// Keeps a buffer alive, also for the launches that are still in the queue.
pub struct Allocation {
    queue: Arc<Queue>,
    pub id: u64,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let id = self.id;
        // A closed device has freed it already.
        _ = self.queue.post(move |state| Ok(_ = state.buffers.remove(&id)));
    }
}

impl Allocation {
    pub fn storage<'s>(&self, state: &'s mut State) -> Result<&'s mut Storage> {
        state.buffers.get_mut(&self.id).ok_or(Error::DeviceDropped)
    }
}

/// Bytes on the device, with zeros to fill the last word.
#[pyclass(frozen, module = "kerneline._native")]
pub struct Buffer(Arc<Allocation>);

#[pymethods]
impl Buffer {
    #[new]
    fn new(py: Python, device: &Device, data: PyBuffer<u8>) -> PyResult<Self> {
        let (id, mut words) = (fresh_id(), vec![0_u32; data.item_count().div_ceil(4)]);
        data.copy_to_slice(py, &mut cast_slice_mut(&mut words)[..data.item_count()])?;
        let allocation = Allocation { queue: device.queue.clone(), id };
        device.queue.call(py, move |state| {
            let storage = match &state.gl {
                Some(gl) => Storage::Gl(gl.buffer(&words)?),
                None => Storage::Interpreter(words),
            };
            Ok(_ = state.buffers.insert(id, storage))
        })?;
        Ok(Self(Arc::new(allocation)))
    }

    /// Waits for all launches, and fills `into` with the bytes from `start` on.
    fn read(&self, py: Python, start: usize, into: PyBuffer<u8>) -> PyResult<()> {
        let (own, count) = (self.0.clone(), into.item_count());
        let bytes = self.0.queue.call(py, move |state| {
            state.finish()?;
            own.storage(state)?.read(start, count)
        })?;
        into.copy_from_slice(py, &bytes)
    }

    fn write(&self, py: Python, start: usize, data: PyBuffer<u8>) -> PyResult<()> {
        let (own, bytes) = (self.0.clone(), data.to_vec(py)?);
        self.0.queue.call(py, move |state| own.storage(state)?.write(start, &bytes))
    }
}

/// An array in a buffer. Strides and the offset count elements.
pub struct Geometry {
    pub allocation: Arc<Allocation>,
    pub element: Type,
    /// NumPy's number for the dtype, of which several have the same `element`.
    pub dtype: u32,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl Geometry {
    pub fn on_gl(&self, state: &mut State) -> Result<NdArray> {
        let Storage::Gl(buffer) = self.allocation.storage(state)? else {
            unreachable!("a GL device makes only GL buffers")
        };
        NdArray::from_buffer(buffer, self.element, &self.shape, &self.strides, self.offset)
    }
}

/// The base of `kerneline.Array`.
#[pyclass(frozen, subclass, module = "kerneline._native")]
pub struct View(pub Arc<Geometry>);

#[pymethods]
impl View {
    #[new]
    fn new(
        buffer: &Buffer,
        element: (String, u8),
        dtype: u32,
        shape: Vec<usize>,
        strides: Vec<isize>,
        offset: usize,
    ) -> PyResult<Self> {
        let (scalar, lanes) = element;
        let Some(scalar) = Scalar::NUMBERS.into_iter().find(|known| known.to_string() == scalar)
        else {
            return Err(raise(Error::Argument(format!("no array holds `{scalar}`"))));
        };
        let element = if lanes == 1 { scalar.into() } else { Type::vector(scalar, lanes) };
        let allocation = buffer.0.clone();
        Ok(Self(Arc::new(Geometry { allocation, element, dtype, shape, strides, offset })))
    }
}
