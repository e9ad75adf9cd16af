//! The buffer in which a pipeline's checks report, and the errors that come of it.

use std::cell::Cell;
use std::rc::Rc;

use kerneline_ir::{Diagnostic, Span};
use kerneline_passes::checks::{CLEAR_STATUS, LOOP_LIMIT};

use super::artifact::Artifact;
use super::device::Shared;
use super::gl::{Current, Slot};
use super::{Buffer, Error, Result};

/// The most pipelines whose reports wait to be read, and so are kept alive.
const MAX_UNREAD: usize = 256;

pub(super) struct Status {
    buffer: Buffer,
    artifact: Rc<Artifact>,
    /// Whether the context lists it.
    is_unread: Cell<bool>,
}

impl Status {
    /// `None` for an artifact that reports nothing.
    pub(super) fn new(device: &Shared, artifact: &Rc<Artifact>) -> Result<Option<Rc<Self>>> {
        if artifact.steps.iter().all(|step| step.status.is_none()) {
            return Ok(None);
        }
        if device.context.unread.borrow().len() >= MAX_UNREAD {
            read_all(*device.context.enter()?)?;
        }
        let buffer = Buffer::new(device, bytemuck::bytes_of(&CLEAR_STATUS))?;
        Ok(Some(Rc::new(Self { buffer, artifact: artifact.clone(), is_unread: Cell::new(false) })))
    }

    /// Binds the buffer for a dispatch. The next wait reads it.
    #[inline]
    pub(super) fn bind(self: &Rc<Self>, gl: Current, binding: u32) {
        self.buffer.bind(gl, Slot::Storage, binding);
        if !self.is_unread.replace(true) {
            gl.context.unread.borrow_mut().push(self.clone());
        }
    }

    /// Takes the report, so that later launches start afresh.
    fn read(&self, gl: Current) -> Result<()> {
        let mut words = CLEAR_STATUS;
        self.is_unread.set(false);
        gl.read_buffer(self.buffer.raw(), 0, bytemuck::cast_slice_mut(&mut words))?;
        let [code @ (1..), index, length, ..] = words else { return Ok(()) };
        gl.write_buffer(self.buffer.raw(), 0, bytemuck::bytes_of(&CLEAR_STATUS))?;
        let cause = match self.artifact.checks.get(code as usize - 1) {
            Some(check) => check.failure(index, length),
            None if code == LOOP_LIMIT => loop_limit(),
            None => return Err(Error::Driver("a kernel has written outside its buffers".into())),
        };
        Err(Error::Launch(crate::Error::at(cause, self.artifact.sources.clone())))
    }
}

/// Waits for the launches that may have failed, and gives the first failure.
pub(super) fn read_all(gl: Current) -> Result<()> {
    let mut outcome = Ok(());
    for status in gl.context.unread.borrow_mut().drain(..) {
        outcome = outcome.and(status.read(gl));
    }
    outcome
}

fn loop_limit() -> Diagnostic {
    let cause = "the kernel has reached the driver's limit: llvmpipe ends all loops after 65,535 \
        iterations in total, so the results are wrong";
    Diagnostic::error(Span::NONE, cause)
        .help("neighbouring invocations share that count, and a float atomic is a loop too")
        .help("give each invocation less work, use a GPU, or run with --interpret")
}
