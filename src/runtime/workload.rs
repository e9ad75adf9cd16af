//! The interpreter's [`Data`] on the device, so that both can run the same inputs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use kerneline_ir::interpret::{Binding, Data};

use super::artifact::{Artifact, Unit};
use super::device::Shared;
use super::error::refuse;
use super::gl::Slot;
use super::pipeline::Inputs;
use super::{Buffer, Device, Pipeline, Result, Texture, TextureShape};

/// Buffers, textures, uniforms and a group count, uploaded.
#[derive(Debug)]
pub struct Workload<'a> {
    pub(super) data: &'a Data,
    buffers: BTreeMap<Binding, Buffer>,
    /// Each is uploaded for the first pipeline that uses it, since only that tells its kind.
    textures: RefCell<BTreeMap<Binding, Texture>>,
}

impl Pipeline {
    /// Uploads `data`, runs once, and downloads into `data`, of which the host needs no second copy.
    ///
    /// # Errors
    /// If a buffer or a texture is missing or unsuitable, the device has no room, or the launch fails.
    pub fn run(&self, data: &mut Data) -> Result<()> {
        let workload = Workload::upload(&self.device, data)?;
        workload.run(self)?;
        let Workload { buffers, textures, .. } = workload;
        download(&buffers, &textures.borrow(), data)
    }
}

impl<'a> Workload<'a> {
    /// Uploads the buffers.
    ///
    /// # Errors
    /// If the device has no room, or `data` binds anything but textures, and whole storage and uniform buffers.
    pub fn new(device: &Device, data: &'a Data) -> Result<Self> {
        Self::upload(&device.shared, data)
    }

    pub(super) fn upload(device: &Shared, data: &'a Data) -> Result<Self> {
        let (mut uploaded, mut buffers) = (BTreeMap::new(), BTreeMap::new());
        for (binding, number, start) in data.bindings() {
            if start == 0 && matches!(binding, Binding::Image(_) | Binding::Texture(_)) {
                continue;
            }
            if start != 0 || !matches!(binding, Binding::Storage(_) | Binding::UniformBlock(_)) {
                refuse!(
                    "the runtime binds only textures and whole storage and uniform buffers, and not {binding}"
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
        Ok(Self { data, buffers, textures: RefCell::default() })
    }

    /// Starts one run.
    ///
    /// # Errors
    /// If the data lacks a buffer or a texture that the pipeline binds, or one is unsuitable.
    pub fn run(&self, pipeline: &Pipeline) -> Result<()> {
        self.prepare(pipeline)?;
        pipeline.launch(self, self.data.groups)
    }

    /// Sees that the device has all that the pipeline binds.
    pub(super) fn prepare(&self, pipeline: &Pipeline) -> Result<()> {
        // Images come first, since they state the format of a texture that a sampler reads too.
        let units = |are_images| {
            pipeline.artifact.supplied_units().filter(move |it| it.is_image == are_images)
        };
        units(true).chain(units(false)).try_for_each(|unit| self.upload_texture(pipeline, unit))?;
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

    fn upload_texture(&self, pipeline: &Pipeline, unit: &Unit) -> Result<()> {
        let (binding, textures) = (unit.binding(), &mut *self.textures.borrow_mut());
        match textures.get(&binding) {
            Some(texture) if texture.is_in(&pipeline.device.context) => return Ok(()),
            Some(_) => refuse!("the workload and the pipeline belong to different devices"),
            None => {}
        }
        let Some((stated, words)) = self.data.texture(&binding).zip(self.data.words(&binding))
        else {
            refuse!("no texture is bound to {binding}, which `{}` uses", unit.name)
        };
        let number = |of: &Binding| self.data.bindings().find(|it| it.0 == of).map(|it| it.1);
        let texture = match textures.iter().find(|(other, _)| number(other) == number(&binding)) {
            Some((_, shared)) => shared.clone(),
            None => {
                let [width, height, depth, _] = stated.size;
                let shape = TextureShape { kind: unit.kind, size: [width, height, depth] };
                let format = stated.format.unwrap_or(unit.default_format());
                let texture = Texture::new(&pipeline.device, shape, format)
                    .map_err(|error| error.about(&unit.name))?;
                texture.write_words(words).map(|()| texture)?
            }
        };
        textures.insert(binding, texture.with_sampler(stated.sampler));
        Ok(())
    }

    /// Runs once, returns the given storage buffers and images, and puts them back as they first were.
    pub(super) fn results(
        &self,
        pipeline: &Pipeline,
        bindings: impl Iterator<Item = Binding>,
    ) -> Result<BTreeMap<Binding, Vec<u32>>> {
        self.run(pipeline)?;
        let textures = self.textures.borrow();
        let first = |binding: &Binding| self.data.words(binding).unwrap_or(&[]);
        let results = bindings.map(|binding| {
            let mut words = first(&binding).to_vec();
            match (self.buffers.get(&binding), textures.get(&binding)) {
                (Some(buffer), _) => buffer.read_into(0, bytemuck::cast_slice_mut(&mut words))?,
                (_, Some(image)) => image.read_words(&mut words)?,
                (None, None) => {}
            }
            Ok((binding, words))
        });
        let results: BTreeMap<Binding, Vec<u32>> = results.collect::<Result<_>>()?;
        for binding in results.keys() {
            self.buffers.get(binding).map_or(Ok(()), |it| it.write(0, first(binding)))?;
            textures.get(binding).map_or(Ok(()), |it| it.write_words(first(binding)))?;
        }
        Ok(results)
    }

    /// Waits for earlier runs, and returns the data as they left it.
    ///
    /// # Errors
    /// If a run has failed, and what the driver has reported since the last wait.
    pub fn download(&self) -> Result<Data> {
        let mut data = self.data.clone();
        download(&self.buffers, &self.textures.borrow(), &mut data).map(|()| data)
    }
}

fn download(
    buffers: &BTreeMap<Binding, Buffer>,
    textures: &BTreeMap<Binding, Texture>,
    data: &mut Data,
) -> Result<()> {
    for (binding, image) in textures.iter().filter(|it| matches!(it.0, Binding::Image(_))) {
        image.read_words(data.words_mut(binding).unwrap_or_default())?;
    }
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

    fn texture(&self, unit: &Unit) -> Result<Texture> {
        Ok(self.textures.borrow()[&unit.binding()].clone())
    }
}
