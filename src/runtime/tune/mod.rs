//! Finds the fastest schedule by trying schedules on the device.

mod candidates;
mod search;

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use kerneline_ir::interpret::Data;

use self::search::Search;
use super::compile::{self, Request, overlaps_in};
use super::device::Shared;
use super::{Device, Error, Pipeline, Result};
use crate::{Level, Module, Options, SavedSchedule, Schedule};

/// One schedule that was tried.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The level: that of the options for the first trial, and `O3` for all others.
    pub level: Level,
    /// The schedule.
    pub schedule: Schedule,
    /// The time of one run, or why the schedule is of no use: wrong results, or the driver's refusal.
    pub outcome: Result<Duration, String>,
}

/// The flags of `glsl-dump` that state it.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "-{:?}", self.level)?;
        self.schedule.choices().iter().try_for_each(|(flag, value)| write!(f, " --{flag} {value}"))
    }
}

/// The outcome of [`Device::tune`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The winner, with what a later build needs to give the same GLSL.
    pub best: SavedSchedule,
    /// The winner, ready to run.
    pub pipeline: Pipeline,
    /// The winner's time.
    pub time: Duration,
    /// The time with the options as they were given.
    pub untuned: Duration,
    /// The time at `O0`.
    pub original: Duration,
    /// Each schedule that gave GLSL of its own: the winner, then the rest by speed.
    pub trials: Vec<Trial>,
    /// The schedules that were left out because the driver would have compiled them past the budget.
    pub too_long: usize,
    /// Whether the interpreter gave all the right results, and `O0` on the device none.
    pub is_interpreted: bool,
}

impl Device {
    /// Searches for the schedule that runs a module fastest on `data`, and checks each against the
    /// interpreter's results, or beyond a sample that fits in a tenth of the budget against those of `O0`.
    /// What `options.schedule` states stays fixed, and the options as they are
    /// win unless a schedule is clearly faster.
    ///
    /// No trial starts after `budget`, though a few runs are always made. `progress` hears of each trial.
    ///
    /// # Errors
    /// If the module doesn't compile or run, or its results differ even without a schedule.
    pub fn tune(
        &self,
        module: &Module,
        options: &Options,
        data: &Data,
        budget: Duration,
        mut progress: impl FnMut(&Trial),
    ) -> Result<Tuning> {
        let overlaps = overlaps_in(module, data);
        // The schedule is for code without index checks, but the winner must be safe on other data.
        let timed = self.timing_options(module, options, data)?;
        let request = Request::new(&self.shared, module, &timed, &overlaps);
        let tuning = Search::run(&self.shared, &request, data, budget, &mut progress)?;
        let SavedSchedule { level, schedule, .. } = tuning.best.clone();
        let pipeline =
            self.compile_for(module, &Options { level, schedule, ..options.clone() }, data)?;
        Ok(Tuning { pipeline, ..tuning })
    }
}

/// The winner that the caches have, or else that of a search on `data`.
pub(super) fn remembered(
    device: &Rc<Shared>,
    request: &Request,
    budget: Duration,
    data: impl FnOnce() -> Result<Data>,
) -> Result<Pipeline> {
    compile::cached(device, request.key().and("tuned"), request.module, || {
        match Search::run(device, request, &data()?, budget, &mut |_| ()) {
            // Without a reference, a right schedule can't be told from a wrong one.
            Err(Error::Results(_) | Error::Disagreement(_)) => request.compile(device).map(Rc::new),
            tuning => Ok(tuning?.pipeline.artifact),
        }
    })
}
