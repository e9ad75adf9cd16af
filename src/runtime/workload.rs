//! The interpreter's [`Data`] on the device, so that both can run the same inputs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use kerneline_ir::interpret::{Binding, Data};

use super::error::refuse;
use super::{Buffer, Device, Dispatch, Program, Result};

/// Buffers, uniforms and a group count, uploaded.
#[derive(Debug)]
pub struct Workload<'a> {
    data: &'a Data,
    buffers: BTreeMap<Binding, Buffer>,
}

impl Device {
    /// Runs a program once, as it is, and updates `data` as the interpreter would.
    ///
    /// # Errors
    /// As for [`Workload::new`] and [`Dispatch::run`].
    pub fn run_program(&self, program: &Program, data: &mut Data) -> Result<()> {
        let workload = Workload::new(self, data)?;
        let mut dispatch = Dispatch::new(program, data.groups);
        for (binding, buffer) in &workload.buffers {
            dispatch = match *binding {
                Binding::Storage(number) => dispatch.storage(number, buffer),
                Binding::UniformBlock(number) => dispatch.block(number, buffer),
                _ => dispatch,
            };
        }
        for (name, values) in data.uniforms() {
            for (index, value) in values.iter().enumerate() {
                let name = if index == 0 { name.into() } else { format!("{name}[{index}]") };
                dispatch = dispatch.uniform(&name, value.clone());
            }
        }
        dispatch.run()?;
        *data = workload.download()?;
        Ok(())
    }
}

impl<'a> Workload<'a> {
    /// Uploads the buffers.
    ///
    /// # Errors
    /// If the device has no room, or `data` binds anything but whole storage and uniform buffers.
    pub fn new(device: &Device, data: &'a Data) -> Result<Self> {
        let (mut uploaded, mut buffers) = (BTreeMap::new(), BTreeMap::new());
        for (binding, number, start) in data.bindings() {
            if start != 0 || !matches!(binding, Binding::Storage(_) | Binding::UniformBlock(_)) {
                refuse!(
                    "the runtime binds only whole storage and uniform buffers, and not {binding}"
                );
            }
            let buffer = match uploaded.entry(number) {
                Entry::Occupied(shared) => shared.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(device.buffer(data.words(binding).unwrap_or(&[]))?)
                }
            };
            buffers.insert(binding.clone(), buffer.clone());
        }
        Ok(Self { data, buffers })
    }

    /// Waits for earlier runs, and returns the data as they left it.
    ///
    /// # Errors
    /// What the driver has reported since the last wait.
    pub fn download(&self) -> Result<Data> {
        let mut data = self.data.clone();
        for (binding, buffer) in &self.buffers {
            data.words_mut(binding).unwrap_or_default().copy_from_slice(&buffer.read()?);
        }
        Ok(data)
    }
}
