//! The interpreter's [`Data`] on the device, so that both can run the same inputs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::time::{Duration, Instant};

use kerneline_ir::Constant;
use kerneline_ir::interpret::{Binding, Data};

use super::device::Shared;
use super::dispatch::mean_time;
use super::error::refuse;
use super::pipeline::Inputs;
use super::plan::Plan;
use super::{Buffer, Device, Dispatch, Pipeline, Program, Result};

/// One sample of [`Workload::race`] repeats a run for this long, so that the clock's cost vanishes.
const SAMPLE: Duration = Duration::from_millis(10);
const MAX_REPEATS: u32 = 200;

/// Buffers, uniforms and a group count, uploaded.
#[derive(Debug)]
pub struct Workload<'a> {
    data: &'a Data,
    buffers: BTreeMap<Binding, Buffer>,
    uniforms: BTreeMap<&'a str, &'a [Constant]>,
}

impl Device {
    /// Runs a program once, as it is, and updates `data` as the interpreter would.
    ///
    /// # Errors
    /// As for [`Workload::new`] and [`Dispatch::run`].
    #[doc(hidden)]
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
        download(&{ workload }.buffers, data)
    }
}

impl Pipeline {
    /// Uploads `data`, runs once, and downloads into `data`, of which the host needs no second copy.
    ///
    /// # Errors
    /// As for [`Workload::new`], [`Workload::run`] and [`Workload::download`].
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
        Ok(Self { data, buffers, uniforms: data.uniforms().collect() })
    }

    /// Starts one run.
    ///
    /// # Errors
    /// If the data lacks a buffer that the pipeline binds, or one is too small.
    pub fn run(&self, pipeline: &Pipeline) -> Result<()> {
        self.check_bindings(pipeline)?;
        pipeline.launch(self, self.data.groups)
    }

    /// Runs `repeats` times in a row, and returns the mean time.
    ///
    /// # Errors
    /// As for [`run`](Self::run), and what the driver reports.
    pub fn time(&self, pipeline: &Pipeline, repeats: u32) -> Result<Duration> {
        self.check_bindings(pipeline)?;
        let gl = pipeline.device.context.enter()?;
        mean_time(*gl, repeats, || pipeline.launch(self, self.data.groups))
    }

    /// The best time of each pipeline. They take turns, so that drift falls on all alike, for at
    /// least `rounds` rounds and at least `duration`. `progress` hears the fraction that is done.
    ///
    /// # Errors
    /// As for [`time`](Self::time).
    pub fn race(
        &self,
        pipelines: &[&Pipeline],
        rounds: u32,
        duration: Duration,
        mut progress: impl FnMut(f64),
    ) -> Result<Vec<Duration>> {
        let (start, mut best) = (Instant::now(), vec![Duration::MAX; pipelines.len()]);
        for round in 1_u32.. {
            for (pipeline, best) in pipelines.iter().zip(&mut best) {
                let once = self.time(pipeline, 1)?;
                let repeats = (SAMPLE.div_duration_f64(once) as u32).min(MAX_REPEATS);
                *best = if repeats > 1 { self.time(pipeline, repeats)? } else { once }.min(*best);
            }
            let done = (f64::from(round) / f64::from(rounds))
                .min(start.elapsed().div_duration_f64(duration));
            progress(done.min(1.0));
            if done >= 1.0 {
                break;
            }
        }
        Ok(best)
    }

    fn check_bindings(&self, pipeline: &Pipeline) -> Result<()> {
        for attachment in &pipeline.plan.attachments {
            for &number in attachment.parts.iter().flat_map(|part| &part.sources) {
                let binding = binding(attachment.is_uniform_block, number);
                match self.buffers.get(&binding) {
                    Some(buffer) if buffer.is_in(&pipeline.device.context) => {}
                    Some(_) => refuse!("the workload and the pipeline belong to different devices"),
                    None if !attachment.is_uniform_block
                        && pipeline.plan.temporaries.contains_key(&number) => {}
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

fn binding(is_uniform_block: bool, number: u32) -> Binding {
    if is_uniform_block { Binding::UniformBlock(number) } else { Binding::Storage(number) }
}

impl Inputs for Workload<'_> {
    fn set_words(&self, plan: &Plan, words: &mut [u32]) -> Result<()> {
        for input in &plan.inputs {
            let values = self.uniforms.get(&*input.name).copied().unwrap_or_default();
            input.fields.iter().zip(values).for_each(|(field, value)| field.set(words, value));
        }
        // Nothing else ties the extents to the buffers.
        plan.steps.iter().flat_map(|step| &step.needs).try_for_each(|need| {
            need.check(words, self.buffer(need.is_uniform_block, need.binding).0.bytes())
        })
    }

    fn buffer(&self, is_uniform_block: bool, number: u32) -> (&Buffer, Range<usize>) {
        let buffer = &self.buffers[&binding(is_uniform_block, number)];
        (buffer, 0..buffer.bytes() / 4)
    }
}
