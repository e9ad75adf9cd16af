//! The arrays and images between a program's steps, which stay on the device from launch to launch.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::artifact::Artifact;
use super::buffer::{check_size, zeroed};
use super::device::Shared;
use super::{Buffer, Result, Texture};

#[derive(Default)]
pub(super) struct Temporaries {
    /// By their bindings. Each stays until a launch needs a larger.
    pub buffers: BTreeMap<u32, Buffer>,
    /// By their units. A step can ask for an image's size, so that must be exact.
    pub images: BTreeMap<u32, Texture>,
}

impl Temporaries {
    /// Makes room for a launch with these words.
    #[inline]
    pub(super) fn allocate(
        &mut self,
        device: &Rc<Shared>,
        artifact: &Artifact,
        words: &[u32],
    ) -> Result<()> {
        for (&binding, need) in &artifact.temporaries {
            let bytes = usize::try_from(need.bytes(words)?).unwrap_or(usize::MAX);
            if self.buffers.get(&binding).is_none_or(|buffer| buffer.bytes() < bytes) {
                check_size(device, bytes)?;
                self.buffers.insert(binding, Buffer::new(device, &zeroed(bytes)?)?);
            }
        }
        for unit in artifact.steps.iter().flat_map(|step| &step.units).filter(|it| it.is_temporary)
        {
            let mut shape = unit.shape(words)?.expect("a temporary has extents");
            // GL has no empty texture.
            shape.size = shape.size.map(|extent| extent.max(1));
            if self.images.get(&unit.number).is_none_or(|image| image.shape() != shape) {
                let image = Texture::new(device, shape, unit.default_format());
                self.images.insert(unit.number, image.map_err(|it| it.about(&unit.name))?);
            }
        }
        Ok(())
    }
}
