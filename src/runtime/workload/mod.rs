//! Data to run a shader on, held on the host, so that every run can start from the same.

mod expression;
mod launch_lines;
mod random;

use std::collections::BTreeMap;

use kerneline_ir::Constant;

use super::error::refuse;
use super::{Buffer, Device, Dispatch, HostArray, Program, Result};

/// What an application gives a shader: buffers, uniforms and a group count.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Workload {
    /// The storage buffers, by binding.
    pub storage: BTreeMap<u32, HostArray>,
    /// Further bindings, each with the binding in `storage` whose buffer it shares.
    pub aliases: BTreeMap<u32, u32>,
    /// The uniform blocks, by binding.
    pub blocks: BTreeMap<u32, HostArray>,
    /// The uniforms outside blocks, by their names in GL.
    pub uniforms: BTreeMap<String, Constant>,
    /// The workgroups along x, y and z.
    pub groups: [u32; 3],
}

impl Default for Workload {
    fn default() -> Self {
        let (storage, aliases, blocks, uniforms) = Default::default();
        Self { storage, aliases, blocks, uniforms, groups: [1; 3] }
    }
}

impl Workload {
    /// Runs a program once, as it is, and returns the workload with the buffers that it leaves.
    ///
    /// # Errors
    /// If the driver refuses.
    pub fn run_program(&self, device: &Device, program: &Program) -> Result<Self> {
        let mut dispatch = Dispatch::new(program, self.groups);
        let mut buffers: BTreeMap<u32, Buffer> = BTreeMap::new();
        for (&binding, array) in &self.storage {
            buffers.insert(binding, device.buffer(array.words())?);
            dispatch = dispatch.storage(binding, &buffers[&binding]);
        }
        for (&binding, other) in &self.aliases {
            let Some(buffer) = buffers.get(other) else { refuse!("binding {other} has no buffer") };
            dispatch = dispatch.storage(binding, buffer);
        }
        for (&binding, array) in &self.blocks {
            dispatch = dispatch.block(binding, &device.buffer(array.words())?);
        }
        for (name, value) in &self.uniforms {
            dispatch = dispatch.uniform(name, value.clone());
        }
        dispatch.run()?;
        let mut after = self.clone();
        for (array, buffer) in after.storage.values_mut().zip(buffers.values()) {
            array.words = buffer.read()?;
        }
        Ok(after)
    }
}
