//! Runs the forms of a kernel on a device, for a [`Judge`].

use std::time::Duration;

use kerneline_ir::interpret::{Comparison, Data};

use super::judge::{Judge, Results, Verdict};
use crate::Module;
use crate::runtime::{Device, Pipeline, Result, Workload};

/// The right results of a kernel, for its forms on a device to be held against.
#[derive(Debug)]
pub struct Reference<'a> {
    workload: Workload<'a>,
    judge: Judge<'a>,
}

impl<'a> Reference<'a> {
    /// As [`within`](Self::within) a second.
    ///
    /// # Errors
    /// The same.
    pub fn new(module: &Module, original: &Pipeline, data: &'a Data) -> Result<Self> {
        Self::within(module, original, data, Duration::from_secs(1))
    }

    /// Interprets `module` for about so long, and runs `original`, a form of it, on a copy of `data`.
    ///
    /// # Errors
    /// If the two disagree, and as for [`Workload::new`] and [`Workload::run`].
    pub fn within(
        module: &Module,
        original: &Pipeline,
        data: &'a Data,
        time: Duration,
    ) -> Result<Self> {
        let mut laid_out = data.clone();
        laid_out.subgroup_size = original.device.info.subgroup_size.unwrap_or(data.subgroup_size);
        let time = original.lay_out(&module.kernel, &mut laid_out)?.then_some(time);
        let mut reference = Self {
            workload: Workload::upload(&original.device, data)?,
            judge: Judge::sampled(module, data, &laid_out, time)?,
        };
        reference.complete(original).map(|()| reference)
    }

    /// Lets `original` stand for the words that the interpreter has not given.
    ///
    /// # Errors
    /// If it disagrees on the others, and as for [`Workload::run`].
    pub fn complete(&mut self, original: &Pipeline) -> Result<()> {
        self.judge.complete(self.results(original)?)
    }

    /// Takes the results of a comparison in which `module` has run on `data`. If only a sample
    /// has, [`complete`](Self::complete) adds the rest.
    ///
    /// # Errors
    /// As for [`Workload::new`].
    pub fn compared(
        device: &Device,
        module: &Module,
        data: &'a Data,
        comparison: Comparison,
    ) -> Result<Self> {
        Ok(Self {
            workload: Workload::new(device, data)?,
            judge: Judge::compared(module, data, comparison)?,
        })
    }

    /// Whether the interpreter has given every word.
    pub fn is_interpreted(&self) -> bool {
        self.judge.is_interpreted()
    }

    /// Runs a form, and compares its results with those that the interpreter has given.
    ///
    /// # Errors
    /// As for [`Workload::run`].
    pub fn judge(&self, form: &Pipeline) -> Result<Verdict> {
        Ok(self.judge.against_interpreter(&self.results(form)?))
    }

    /// Runs a rewrite, and describes the first place where its results are wrong, if any.
    ///
    /// # Errors
    /// As for [`Workload::run`].
    pub fn difference(&self, rewrite: &Pipeline) -> Result<Option<String>> {
        Ok(self.judge.difference(&self.results(rewrite)?))
    }

    fn results(&self, form: &Pipeline) -> Result<Results> {
        self.workload.results(form, self.judge.outputs())
    }
}
