//! Untyped memory on the device.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use bytemuck::Pod;

use super::device::Shared;
use super::error::refuse;
use super::gl::{Context, Current, Object, Slot};
use super::{Device, Error, Result, status};

/// The most that one step of a download copies.
const READ_BYTES: usize = 4 << 20;

/// Bytes on the device. Clones share them.
#[derive(Clone)]
pub struct Buffer(Rc<Allocation>);

struct Allocation {
    context: Rc<Context>,
    name: glow::Buffer,
    bytes: usize,
    /// For the launch at hand: how many of its arguments lie here.
    arguments: Cell<u32>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.context.release(Object::Buffer(self.name));
    }
}

impl Device {
    /// Uploads data into a new buffer.
    ///
    /// # Errors
    /// If the device has no room for it.
    pub fn buffer<T: Pod>(&self, data: &[T]) -> Result<Buffer> {
        Buffer::new(&self.shared, bytemuck::cast_slice(data))
    }
}

impl Buffer {
    pub(super) fn new(device: &Shared, data: &[u8]) -> Result<Self> {
        check_size(device, data.len())?;
        let name = device.context.enter()?.create_buffer(data)?;
        let (context, arguments) = (device.context.clone(), Cell::new(0));
        Ok(Self(Rc::new(Allocation { context, name, bytes: data.len(), arguments })))
    }

    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    /// The GL name, for the application's own calls. The buffer goes on owning it.
    #[inline]
    pub fn raw(&self) -> glow::Buffer {
        self.0.name
    }

    /// Waits for earlier launches, and downloads as many whole `T` as the buffer holds.
    ///
    /// # Errors
    /// If an earlier launch has failed, or the device is lost or dropped.
    pub fn read<T: Pod>(&self) -> Result<Vec<T>> {
        self.read_at(0, self.bytes() / size_of::<T>().max(1))
    }

    /// As [`read`](Self::read), for `count` of them from the byte at `offset` on.
    ///
    /// # Errors
    /// The same, and if the buffer ends earlier.
    pub fn read_at<T: Pod>(&self, offset: usize, count: usize) -> Result<Vec<T>> {
        self.check_range(offset, count.saturating_mul(size_of::<T>()))?;
        let mut data = zeroed(count)?;
        self.read_into(offset, bytemuck::cast_slice_mut(&mut data))?;
        Ok(data)
    }

    /// Reads in pieces, since each passes through a copy on the device.
    pub(super) fn read_into(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let gl = self.0.context.enter()?;
        status::read_all(*gl)?;
        for (start, piece) in (offset..).step_by(READ_BYTES).zip(bytes.chunks_mut(READ_BYTES)) {
            gl.read_buffer(self.raw(), start as u32, piece)?;
        }
        gl.check()
    }

    /// Overwrites the bytes from `offset` on.
    ///
    /// # Errors
    /// If the data doesn't fit, or the device is lost or dropped.
    pub fn write<T: Pod>(&self, offset: usize, data: &[T]) -> Result<()> {
        self.check_range(offset, size_of_val(data))?;
        self.0.context.enter()?.write_buffer(self.raw(), offset as u32, bytemuck::cast_slice(data))
    }

    fn check_range(&self, offset: usize, size: usize) -> Result<()> {
        let room = self.bytes();
        if offset.saturating_add(size) > room {
            refuse!("{size} bytes at offset {offset} don't fit in a buffer of {room}");
        }
        Ok(())
    }

    #[inline]
    pub(super) fn bind(&self, gl: Current, slot: Slot, binding: u32) {
        match self.bytes() {
            0 => gl.bind_as_empty(slot, binding, self.raw()),
            _ => gl.bind(slot, binding, self.raw()),
        }
    }

    #[inline]
    pub(super) fn arguments(&self) -> &Cell<u32> {
        &self.0.arguments
    }

    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(super) fn is_in(&self, context: &Rc<Context>) -> bool {
        Rc::ptr_eq(&self.0.context, context)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.bytes())
    }
}

pub(super) fn check_size(device: &Shared, bytes: usize) -> Result<()> {
    let most = device.info.max_buffer_bytes;
    if bytes as u64 > most {
        return Err(Error::Limit(format!("a buffer of {bytes} bytes is over the device's {most}")));
    }
    Ok(())
}

/// Zeros on the host, or an error where `vec!` would abort.
pub(super) fn zeroed<T: Pod>(count: usize) -> Result<Vec<T>> {
    let mut data = Vec::new();
    data.try_reserve_exact(count).map_err(|_| Error::OutOfMemory)?;
    data.resize(count, T::zeroed());
    Ok(data)
}
