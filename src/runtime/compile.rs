//! Compiling for a device, behind the caches of plans in memory and on disk.

use std::rc::Rc;

use kerneline_ir::interpret::Data;
use kerneline_ir::{Space, verify};
use kerneline_passes::checks::check_indices;

use super::device::Shared;
use super::disk::Key;
use super::feedback::steers_itself;
use super::plan::{Checks, Overlaps, Plan};
use super::{Device, DeviceInfo, Pipeline, Result, Workload};
use crate::compile::STACK_BYTES;
use crate::{Limit, Module, Options, Output, Schedule, Version};

impl Device {
    /// Optimizes a module and links it, unless the caches have it. The device gives the limits, the
    /// cost model and the GLSL version wherever `options` leaves those open. Ndarrays beyond its
    /// storage blocks are packed. Indices that aren't proved in range are checked as it runs, unless
    /// [`Options::no_bounds_checks`] is set.
    ///
    /// # Errors
    /// The compiler's and the driver's, and if a shader uses images, textures or atomic counters.
    pub fn compile(&self, module: &Module, options: &Options) -> Result<Pipeline> {
        Request::new(&self.shared, module, options, &Overlaps::new()).pipeline(&self.shared)
    }

    /// The code that other hosts get, which has no index checks. The form that `options` asks for
    /// runs first, on a copy of `data`, to show that this data needs none. The checks stay in a
    /// kernel whose results may decide the indices of its next run.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile), and if that run fails.
    pub fn compile_for_timing(
        &self,
        module: &Module,
        options: &Options,
        data: &Data,
    ) -> Result<Pipeline> {
        self.compile(module, &self.timing_options(module, options, data)?)
    }

    /// The options with which [`compile_for_timing`](Self::compile_for_timing) compiles.
    #[doc(hidden)]
    pub fn timing_options(
        &self,
        module: &Module,
        options: &Options,
        data: &Data,
    ) -> Result<Options> {
        Workload::new(self, data)?.time(&self.compile(module, options)?, 1)?;
        let no_bounds_checks = options.no_bounds_checks || !steers_itself(&module.kernel, data);
        Ok(Options { no_bounds_checks, ..options.clone() })
    }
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

/// All that a plan depends on.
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
        Key::of(&["plan", &format!("{self:?}")])
    }

    pub(super) fn pipeline(&self, device: &Rc<Shared>) -> Result<Pipeline> {
        cached(device, self.key(), self.module, || self.compile(device).map(Rc::new))
    }

    /// Passes the caches by.
    pub(super) fn compile(&self, device: &Shared) -> Result<Plan> {
        device.count(|counters| &mut counters.compilations);
        stacker::grow(STACK_BYTES, || {
            let (output, checks) = self.optimize()?;
            Plan::new(self, output, checks, &device.info)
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

/// Links the plan that the device has under a key, or else the disk, or else the one that `make` gives.
pub(super) fn cached(
    device: &Rc<Shared>,
    key: Key,
    module: &Module,
    make: impl FnOnce() -> Result<Rc<Plan>>,
) -> Result<Pipeline> {
    let known = device.plans.borrow_mut().get(&key).cloned();
    let plan = match known.or_else(|| restore(device, key, module)) {
        Some(plan) => plan,
        None => {
            let plan = make()?;
            if let Some(disk) = &device.disk
                && let Ok(entry) = serde_json::to_vec(&*plan)
            {
                disk.put(key, &entry);
            }
            plan
        }
    };
    device.plans.borrow_mut().insert(key, plan.clone());
    Pipeline::link(device, plan)
}

fn restore(device: &Shared, key: Key, module: &Module) -> Option<Rc<Plan>> {
    let mut plan: Plan = serde_json::from_slice(&device.disk.as_ref()?.get(key)?).ok()?;
    plan.sources = module.sources.clone();
    device.count(|counters| &mut counters.glsl_from_disk);
    Some(Rc::new(plan))
}
