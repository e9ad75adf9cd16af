//! Compiling for a device, behind the caches of artifacts in memory and on disk.

use std::collections::BTreeMap;
use std::rc::Rc;

use kerneline_ir::interpret::{Binding, Data};
use kerneline_ir::{Space, verify};
use kerneline_passes::checks::check_indices;

use super::artifact::{Artifact, Checks, Overlaps};
use super::device::Shared;
use super::disk::Key;
use super::{Device, DeviceInfo, Pipeline, Result};
use crate::front::STACK_BYTES;
use crate::{Limit, Module, Options, Output, Schedule, Version};

impl Device {
    /// Optimizes a module and links it, unless the caches have it. The device gives the limits, the
    /// cost model and the GLSL version wherever `options` leaves those open. Ndarrays beyond its
    /// storage blocks are packed. Indices that aren't proved in range are checked as it runs, unless
    /// [`Options::no_bounds_checks`] is set.
    ///
    /// # Errors
    /// The compiler's and the driver's, and if a shader uses atomic counters, or a texture
    /// of no [`TextureKind`](super::TextureKind).
    pub fn compile(&self, module: &Module, options: &Options) -> Result<Pipeline> {
        Request::new(&self.shared, module, options, &Overlaps::new()).pipeline(&self.shared)
    }

    /// The same, for a run on `data`. Arrays with `@overlaps` that have one buffer there are reached
    /// through one block, since drivers reorder accesses through two.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile), and if such arrays are written and can't share a block.
    pub fn compile_for(&self, module: &Module, options: &Options, data: &Data) -> Result<Pipeline> {
        Request::new(&self.shared, module, options, &overlaps_in(module, data))
            .pipeline(&self.shared)
    }
}

pub(super) fn overlaps_in(module: &Module, data: &Data) -> Overlaps {
    let mut by_buffer = BTreeMap::<_, Vec<u32>>::new();
    for array in module.kernel.memories.values().filter(|it| !it.qualifiers.restrict) {
        if let (Space::Ndarray(_), Some(binding)) = (&array.space, array.binding)
            && let Some(bound) = data.bindings().find(|it| *it.0 == Binding::Storage(binding))
        {
            by_buffer.entry(bound.1).or_default().push(binding);
        }
    }
    by_buffer.into_values().filter(|bindings| bindings.len() > 1).collect()
}

fn adapt(info: &DeviceInfo, module: &Module, options: &Options) -> Options {
    let mut options = options.clone();
    let mut own = info.limits;
    let is_open = |limit: &Limit| options.limits.iter().all(|(stated, _)| stated != limit);
    let open = Limit::NAMED.iter().map(|&(_, limit)| limit).filter(is_open);
    options.limits.extend(Vec::from_iter(open.map(|limit| (limit, *limit.within(&mut own)))));
    let runs = |version: &Version| version.es == info.glsl.es && version.number <= info.glsl.number;
    options.target = options.target.or(module.version().filter(runs)).or(Some(info.glsl));
    options.gpu = options.gpu.or(Some(info.gpu));
    options
}

/// All that an artifact depends on.
#[derive(Clone, Debug)]
pub(super) struct Request<'a> {
    pub module: &'a Module,
    pub options: Options,
    pub overlaps: &'a Overlaps,
}

impl<'a> Request<'a> {
    pub(super) fn new(
        device: &Shared,
        module: &'a Module,
        options: &Options,
        overlaps: &'a Overlaps,
    ) -> Self {
        Self { module, options: adapt(&device.info, module, options), overlaps }
    }

    /// Hashes the derived `Debug` form, from which no field can be left out by mistake.
    pub(super) fn key(&self) -> Key {
        Key::of(&["artifact", &format!("{self:?}")])
    }

    pub(super) fn pipeline(&self, device: &Rc<Shared>) -> Result<Pipeline> {
        cached(device, self.key(), self.module, || self.compile(device).map(Rc::new))
    }

    /// Passes the caches by.
    pub(super) fn compile(&self, device: &Shared) -> Result<Artifact> {
        device.count(|counters| &mut counters.compilations);
        stacker::grow(STACK_BYTES, || {
            let (output, checks) = self.optimize()?;
            Artifact::new(self, output, checks, &device.info)
        })
    }

    fn optimize(&self) -> Result<(Output, Checks), crate::Error> {
        // ES has no initializers of uniforms, so each launch sets the defaults.
        let mut module = self.module.clone();
        let uniforms = module.kernel.memories.values_mut().filter(|it| it.space == Space::Uniform);
        uniforms.for_each(|data| data.initial.clear());
        verify(&module.kernel).map_err(|cause| module.error(cause))?;
        let (mut checked, mut checks) = (module.clone(), Checks::default());
        if !self.options.no_bounds_checks {
            // Before the passes, which take each index to be in range, and may merge or add steps.
            let status = check_indices(&mut checked.kernel, &mut checks.all);
            checks.status = status.and_then(|status| checked.kernel[status].binding);
        }
        if checks.status.is_some() {
            // A check can hide a race from the analysis.
            module.dispatches()?;
        }
        let output = match checked.clone().compile(&self.options) {
            // A check can hide the pattern that a schedule needs. If the kernel as written takes
            // the schedule, this one gives the same results without it.
            Err(_) if !checks.all.is_empty() => {
                module.compile(&self.options)?;
                checked.kernel.prefetches.clear();
                checked.compile(&Options { schedule: Schedule::default(), ..self.options.clone() })
            }
            output => output,
        };
        Ok((output?, checks))
    }
}

/// Links the artifact that the device has under a key, or else the disk, or else the one that `make` gives.
pub(super) fn cached(
    device: &Rc<Shared>,
    key: Key,
    module: &Module,
    make: impl FnOnce() -> Result<Rc<Artifact>>,
) -> Result<Pipeline> {
    let known = device.artifacts.borrow_mut().get(&key).cloned();
    let artifact = match known.or_else(|| restore(device, key, module)) {
        Some(artifact) => artifact,
        None => {
            let artifact = make()?;
            if let Some(disk) = &device.disk
                && let Ok(entry) = serde_json::to_vec(&*artifact)
            {
                disk.put(key, &entry);
            }
            artifact
        }
    };
    device.artifacts.borrow_mut().insert(key, artifact.clone());
    Pipeline::link(device, artifact)
}

fn restore(device: &Shared, key: Key, module: &Module) -> Option<Rc<Artifact>> {
    let mut artifact: Artifact = serde_json::from_slice(&device.disk.as_ref()?.get(key)?).ok()?;
    artifact.sources = module.sources.clone();
    device.count(|counters| &mut counters.glsl_from_disk);
    Some(Rc::new(artifact))
}
