//! Running a program with bindings that the caller chooses, as an application does with its shaders.

use std::time::{Duration, Instant};

use kerneline_ir::{Constant, Scalar};

use super::error::refuse;
use super::gl::{Current, Slot};
use super::{Buffer, Program, Result};

/// A program with all that one dispatch of it needs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dispatch {
    program: Program,
    groups: [u32; 3],
    storage: Vec<(u32, Buffer)>,
    blocks: Vec<(u32, Buffer)>,
    uniforms: Vec<(String, Constant)>,
}

impl Dispatch {
    /// A dispatch of so many workgroups along x, y and z, with nothing bound.
    pub fn new(program: &Program, groups: [u32; 3]) -> Self {
        let (storage, blocks, uniforms) = Default::default();
        Self { program: program.clone(), groups, storage, blocks, uniforms }
    }

    /// Binds a storage buffer.
    pub fn storage(mut self, binding: u32, buffer: &Buffer) -> Self {
        self.storage.push((binding, buffer.clone()));
        self
    }

    /// Binds a uniform block.
    pub fn block(mut self, binding: u32, buffer: &Buffer) -> Self {
        self.blocks.push((binding, buffer.clone()));
        self
    }

    /// Sets a uniform, such as `n`, `weights[2]` or `light.colour`, if the program reads it.
    pub fn uniform(mut self, name: &str, value: impl Into<Constant>) -> Self {
        self.uniforms.push((name.into(), value.into()));
        self
    }

    /// Starts the dispatch. What follows on the device sees its results.
    ///
    /// # Errors
    /// If a uniform has another type, a buffer is another device's, or the driver refuses.
    pub fn run(&self) -> Result<()> {
        let gl = self.bind()?;
        gl.dispatch(self.groups);
        gl.barrier();
        gl.check()
    }

    /// Dispatches `repeats` times in a row, and returns the mean time by the host's clock.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn time(&self, repeats: u32) -> Result<Duration> {
        let gl = self.bind()?;
        mean_time(gl, repeats, || {
            gl.dispatch(self.groups);
            gl.barrier();
            Ok(())
        })
    }

    fn bind(&self) -> Result<Current<'_>> {
        let context = self.program.context();
        let gl = context.enter()?;
        gl.use_program(self.program.raw());
        for (slot, buffers) in [(Slot::Storage, &self.storage), (Slot::Uniform, &self.blocks)] {
            for (binding, buffer) in buffers {
                if !buffer.is_in(context) {
                    refuse!("the buffer at binding {binding} belongs to another device");
                }
                gl.bind(slot, *binding, buffer.raw());
            }
        }
        gl.check()?;
        for (name, value) in &self.uniforms {
            let Some(location) = gl.uniform_location(self.program.raw(), name) else { continue };
            if value.ty().scalar == Scalar::F64 {
                refuse!("uniform `{name}` is a double, which only a uniform block can pass");
            }
            let lanes: Vec<u32> = value.bits().iter().map(|&bits| bits as u32).collect();
            gl.set_uniform(&location, value.ty(), &lanes);
            if gl.check().is_err() {
                context.enter()?;
                refuse!("uniform `{name}` is not of type {}", value.ty());
            }
        }
        Ok(gl)
    }
}

/// Times by `finish` and the clock, since some drivers' timer queries report nonsense.
pub(super) fn mean_time(
    gl: Current,
    repeats: u32,
    run: impl Fn() -> Result<()>,
) -> Result<Duration> {
    gl.finish()?;
    let start = Instant::now();
    (0..repeats).try_for_each(|_| run())?;
    gl.finish()?;
    Ok(start.elapsed() / repeats.max(1))
}
