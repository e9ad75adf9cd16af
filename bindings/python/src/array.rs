//! Words on the device, and typed views of them.

use std::sync::Arc;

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
    pub fn read(&self, start: usize, count: usize) -> Result<Vec<u32>> {
        match self {
            Self::Gl(buffer) if 4 * count == buffer.bytes() => buffer.read(),
            Self::Gl(buffer) => {
                NdArray::from_buffer(buffer, Type::U32, &[count], &[1], start)?.to_vec()
            }
            Self::Interpreter(words) => Ok(words[start..][..count].to_vec()),
        }
    }

    pub fn write(&mut self, start: usize, new: &[u32]) -> Result<()> {
        match self {
            Self::Gl(buffer) => buffer.write(4 * start, new)?,
            Self::Interpreter(words) => words[start..][..new.len()].copy_from_slice(new),
        }
        Ok(())
    }
}

/// Keeps a buffer alive, also for the launches that are still in the queue.
pub struct Allocation {
    queue: Arc<Queue>,
    pub id: u64,
    pub words: usize,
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

/// 32-bit words on the device.
#[pyclass(frozen, module = "kerneline._native")]
pub struct Buffer(Arc<Allocation>);

#[pymethods]
impl Buffer {
    #[new]
    fn new(py: Python, device: &Device, words: PyBuffer<u32>) -> PyResult<Self> {
        let (id, words) = (fresh_id(), words.to_vec(py)?);
        let allocation = Allocation { queue: device.queue.clone(), id, words: words.len() };
        device.queue.call(py, move |state| {
            let storage = match &state.gl {
                Some(gl) => Storage::Gl(gl.buffer(&words)?),
                None => Storage::Interpreter(words),
            };
            Ok(_ = state.buffers.insert(id, storage))
        })?;
        Ok(Self(Arc::new(allocation)))
    }

    /// Waits for all launches, and fills `into` with the words from `start` on.
    fn read(&self, py: Python, start: usize, into: PyBuffer<u32>) -> PyResult<()> {
        let (own, count) = (self.0.clone(), into.item_count());
        let words = self.0.queue.call(py, move |state| {
            state.finish()?;
            own.storage(state)?.read(start, count)
        })?;
        into.copy_from_slice(py, &words)
    }

    fn write(&self, py: Python, start: usize, words: PyBuffer<u32>) -> PyResult<()> {
        let (own, words) = (self.0.clone(), words.to_vec(py)?);
        self.0.queue.call(py, move |state| own.storage(state)?.write(start, &words))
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
        let scalars = [Scalar::I32, Scalar::U32, Scalar::F32, Scalar::F64];
        let Some(scalar) = scalars.into_iter().find(|known| known.to_string() == scalar) else {
            return Err(raise(Error::Argument(format!("no array holds `{scalar}`"))));
        };
        let element = if lanes == 1 { scalar.into() } else { Type::vector(scalar, lanes) };
        let allocation = buffer.0.clone();
        Ok(Self(Arc::new(Geometry { allocation, element, dtype, shape, strides, offset })))
    }
}
