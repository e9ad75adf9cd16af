//! Linked programs, and the two caches that spare linking.

use std::fmt;
use std::rc::Rc;

use glow::ProgramBinary;

use super::artifact::Artifact;
use super::device::Shared;
use super::disk::Key;
use super::gl::{Context, Current, Object};
use super::status::Status;
use super::{Device, Result};

/// A linked compute shader. Equal text gives the same program, and so the same uniforms.
#[derive(Clone)]
pub struct Program {
    linked: Rc<Linked>,
    /// For the program of a pipeline.
    pub(super) origin: Option<Origin>,
}

/// What a dispatch needs to know of the pipeline that a program belongs to.
#[derive(Clone)]
pub(super) struct Origin {
    pub artifact: Rc<Artifact>,
    pub step: usize,
    pub status: Option<Rc<Status>>,
}

struct Linked {
    context: Rc<Context>,
    name: glow::Program,
}

impl Drop for Linked {
    fn drop(&mut self) {
        self.context.release(Object::Program(self.name));
    }
}

impl Device {
    /// Links GLSL as it is, or finds it in the caches. A [`Dispatch`](super::Dispatch) runs it.
    /// It gets none of the checks that [`Device::compile`] adds.
    ///
    /// # Errors
    /// [`Error::Link`](super::Error::Link), with the driver's log.
    pub fn link(&self, glsl: &str) -> Result<Program> {
        Program::cached(&self.shared, glsl)
    }
}

impl Program {
    pub(super) fn cached(device: &Shared, glsl: &str) -> Result<Self> {
        let gl = device.context.enter()?;
        let key = Key::of(&["program", glsl]);
        if let Some(program) = device.programs.borrow_mut().get(&key) {
            device.count(|counters| &mut counters.program_hits);
            return Ok(program.clone());
        }
        // An earlier launch's error must not pass for a bad binary.
        gl.check()?;
        let name = match restore(device, *gl, key) {
            Some(name) => name,
            None => link(device, *gl, key, glsl)?,
        };
        let linked = Rc::new(Linked { context: device.context.clone(), name });
        let program = Self { linked, origin: None };
        let mut programs = device.programs.borrow_mut();
        if programs.len() == programs.capacity() {
            device.count(|counters| &mut counters.program_evictions);
        }
        programs.insert(key, program.clone());
        Ok(program)
    }

    /// The GL name, for the application's own calls. The program goes on owning it.
    #[inline]
    pub fn raw(&self) -> glow::Program {
        self.linked.name
    }

    pub(super) fn context(&self) -> &Rc<Context> {
        &self.linked.context
    }
}

fn restore(device: &Shared, gl: Current, key: Key) -> Option<glow::Program> {
    let entry = device.disk.as_ref()?.get(key)?;
    let (format, buffer) = entry.split_first_chunk()?;
    let binary = ProgramBinary { format: u32::from_le_bytes(*format), buffer: buffer.to_vec() };
    gl.load_binary(&binary).inspect(|_| device.count(|counters| &mut counters.binaries_from_disk))
}

fn link(device: &Shared, gl: Current, key: Key, glsl: &str) -> Result<glow::Program> {
    let name = gl.link(glsl)?;
    device.count(|counters| &mut counters.links);
    if let Some(disk) = &device.disk
        && let Some(binary) = gl.binary(name)
    {
        disk.put(key, &[&binary.format.to_le_bytes()[..], &binary.buffer].concat());
    }
    Ok(name)
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw().fmt(f)
    }
}
