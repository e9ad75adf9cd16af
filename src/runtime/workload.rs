//! The interpreter's [`Data`] on the device, so that both can run the same inputs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use kerneline_ir::interpret::{Binding, Data};

use super::artifact::Artifact;
use super::device::Shared;
use super::error::refuse;
use super::gl::Slot;
use super::pipeline::Inputs;
use super::{Buffer, Device, Pipeline, Result};

/// Buffers, uniforms and a group count, uploaded.
#[derive(Debug)]
pub struct Workload<'a> {
    pub(super) data: &'a Data,
    buffers: BTreeMap<Binding, Buffer>,
}

impl Pipeline {
    /// Uploads `data`, runs once, and downloads into `data`, of which the host needs no second copy.
    ///
    /// # Errors
    /// If a buffer is missing or too small, the device has no room, or the launch fails.
    pub fn run(&self, data: &mut Data) -> Result<()> {
        let workload = Workload::upload(&self.device, data)?;
        workload.run(self)?;
        download(&{ workload }.buffers, data)
    }
}

impl<'a> Workload<'a> {
    /// Uploads the buffers.
    ///
    /// # Errors
    /// If the device has no room, or `data` binds anything but whole storage and uniform buffers.
    pub fn new(device: &Device, data: &'a Data) -> Result<Self> {
        Self::upload(&device.shared, data)
    }

    pub(super) fn upload(device: &Shared, data: &'a Data) -> Result<Self> {
        let (mut uploaded, mut buffers) = (BTreeMap::new(), BTreeMap::new());
        for (binding, number, start) in data.bindings() {
            if start != 0 || !matches!(binding, Binding::Storage(_) | Binding::UniformBlock(_)) {
                refuse!(
                    "the runtime binds only whole storage and uniform buffers, and not {binding}"
                );
            }
            let buffer = match uploaded.entry(number) {
                Entry::Occupied(shared) => shared.into_mut(),
                Entry::Vacant(new) => new.insert(Buffer::new(
                    device,
                    bytemuck::cast_slice(data.words(binding).unwrap_or(&[])),
                )?),
            };
            buffers.insert(binding.clone(), buffer.clone());
        }
        Ok(Self { data, buffers })
    }

    /// Starts one run.
    ///
    /// # Errors
    /// If the data lacks a buffer that the pipeline binds, or one is too small.
    pub fn run(&self, pipeline: &Pipeline) -> Result<()> {
        self.check_bindings(pipeline)?;
        pipeline.launch(self, self.data.groups)
    }

    pub(super) fn check_bindings(&self, pipeline: &Pipeline) -> Result<()> {
        for attachment in &pipeline.artifact.attachments {
            for &number in attachment.parts.iter().flat_map(|part| &part.sources) {
                let binding = binding(attachment.slot, number);
                match self.buffers.get(&binding) {
                    Some(buffer) if buffer.is_in(&pipeline.device.context) => {}
                    Some(_) => refuse!("the workload and the pipeline belong to different devices"),
                    None if attachment.slot == Slot::Storage
                        && pipeline.artifact.temporaries.contains_key(&number) => {}
                    None => refuse!("nothing is bound to {binding}"),
                }
            }
        }
        Ok(())
    }

    /// Runs once, returns the given storage buffers, and puts them back as they first were.
    pub(super) fn results(
        &self,
        pipeline: &Pipeline,
        bindings: impl Iterator<Item = u32>,
    ) -> Result<BTreeMap<u32, Vec<u32>>> {
        self.run(pipeline)?;
        let buffer = |number: u32| &self.buffers[&Binding::Storage(number)];
        let results = bindings.map(|number| Ok((number, buffer(number).read()?)));
        let results: BTreeMap<u32, Vec<u32>> = results.collect::<Result<_>>()?;
        for &number in results.keys() {
            buffer(number).write(0, self.data.words(&Binding::Storage(number)).unwrap_or(&[]))?;
        }
        Ok(results)
    }

    /// Waits for earlier runs, and returns the data as they left it.
    ///
    /// # Errors
    /// If a run has failed, and what the driver has reported since the last wait.
    pub fn download(&self) -> Result<Data> {
        let mut data = self.data.clone();
        download(&self.buffers, &mut data).map(|()| data)
    }
}

fn download(buffers: &BTreeMap<Binding, Buffer>, data: &mut Data) -> Result<()> {
    buffers.iter().try_for_each(|(binding, buffer)| {
        buffer.read_into(0, bytemuck::cast_slice_mut(data.words_mut(binding).unwrap_or_default()))
    })
}

fn binding(slot: Slot, number: u32) -> Binding {
    match slot {
        Slot::Storage => Binding::Storage(number),
        Slot::Uniform => Binding::UniformBlock(number),
    }
}

impl Inputs for Workload<'_> {
    fn set_words(&self, artifact: &Artifact, words: &mut [u32]) -> Result<()> {
        for input in &artifact.inputs {
            let values = self.data.uniform(&input.name).unwrap_or_default();
            input.fields.iter().zip(values).for_each(|(field, value)| field.set(words, value));
        }
        // Nothing else ties the extents to the buffers.
        artifact
            .steps
            .iter()
            .flat_map(|step| &step.needs)
            .try_for_each(|need| need.check(words, self.buffer(need.slot, need.binding).0.bytes()))
    }

    fn buffer(&self, slot: Slot, number: u32) -> (&Buffer, Range<usize>) {
        let buffer = &self.buffers[&binding(slot, number)];
        (buffer, 0..buffer.bytes() / 4)
    }
}
