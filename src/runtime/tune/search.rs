//! The search for a schedule.
//!
//! It starts from a few that differ widely, and then tries the neighbours of the fastest one that has
//! any left. Each is timed in turns with the leader, so a GPU that changes its clock favours none.

use std::rc::Rc;
use std::time::{Duration, Instant};

use kerneline_ir::Launch;
use kerneline_ir::interpret::Data;
use rustc_hash::FxHashSet;

use super::candidates::Choices;
use super::{Trial, Tuning};
use crate::runtime::artifact::Artifact;
use crate::runtime::compile::Request;
use crate::runtime::device::Shared;
use crate::runtime::disk::Key;
use crate::runtime::{Error, Pipeline, Reference, Result, Workload};
use crate::{Level, Limit, Options, Output, SavedSchedule, Schedule};

/// The shares of the budget that go to the interpreter, to warming a GPU up, and to the final race.
const REFERENCE: f64 = 0.1;
const WARM_UP: f64 = 0.05;
const FINAL: f64 = 0.1;
/// The fastest so many meet in the final race.
const FINALISTS: usize = 4;
/// The neighbours of a schedule that takes this many times as long as the best are not tried.
const HOPELESS: f64 = 1.15;
/// The same for the fastest that stages arrays and the fastest that doesn't, which lie far apart.
const HOPELESS_OF_ITS_KIND: f64 = 1.6;
/// A schedule must beat the given options by this factor, or it may be noise that won.
const MARGIN: f64 = 1.02;

pub(super) struct Search<'a> {
    device: &'a Rc<Shared>,
    request: &'a Request<'a>,
    reference: Reference<'a>,
    /// A second copy of the data, whose results don't matter.
    stopwatch: Workload<'a>,
    tried: FxHashSet<Schedule>,
    texts: FxHashSet<Key>,
    /// What gave the right results, starting with the options as they were given.
    runners: Vec<Runner>,
    failures: Vec<Trial>,
    start: Instant,
    budget: Duration,
    /// The length of the longest GLSL so far, and the time that the driver took to compile it.
    longest: (usize, Duration),
    too_long: usize,
}

struct Runner {
    level: Level,
    schedule: Schedule,
    pipeline: Pipeline,
    time: Duration,
}

impl Runner {
    fn trial(&self) -> Trial {
        Trial { level: self.level, schedule: self.schedule.clone(), outcome: Ok(self.time) }
    }
}

impl<'a> Search<'a> {
    pub(super) fn run(
        device: &'a Rc<Shared>,
        request: &'a Request,
        data: &'a Data,
        budget: Duration,
        progress: &mut dyn FnMut(&Trial),
    ) -> Result<Tuning> {
        let start = Instant::now();
        let has_time = || start.elapsed() < budget.mul_f64(1.0 - FINAL);
        device.count(|counters| &mut counters.tunings);
        let Options { level, schedule: given, .. } = &request.options;
        let original = scheduled(request, Level::O0, &Schedule::default()).pipeline(device)?;
        let mut search = Self {
            device,
            request,
            reference: Reference::within(
                request.module,
                &original,
                data,
                budget.mul_f64(REFERENCE),
            )?,
            stopwatch: Workload::upload(device, data)?,
            tried: FxHashSet::default(),
            texts: FxHashSet::default(),
            runners: Vec::new(),
            failures: Vec::new(),
            start,
            budget,
            longest: (1, Duration::ZERO),
            too_long: 0,
        };
        if !device.info.is_software() {
            search.stopwatch.race(&[&original], 1, budget.mul_f64(WARM_UP), |_| ())?;
        }
        search.attempt(*level, given.clone())?.iter().for_each(&mut *progress);
        search.attempt(Level::O3, given.clone())?.iter().for_each(&mut *progress);

        let limits = request.options.limits_for(device.info.glsl);
        let mut choices = Choices::new(&request.module.dispatches()?, given, limits);
        choices.keep_stageable(|schedule| {
            has_time() && scheduled(request, Level::O3, schedule).compile(device).is_ok()
        });
        let at_o3 = Options { level: Level::O3, ..request.options.clone() };
        let own = has_time().then(|| request.module.clone().compile(&at_o3).ok()).flatten();
        let pick = own.as_ref().and_then(|own| chosen_factors(own, request));
        // First come the tiles of `-O3`, or where it chose none, the other ways to map the program.
        let mut seeds = Vec::from_iter(own.iter().flat_map(|own| chosen_tiles(own, given)));
        if seeds.is_empty() {
            seeds = choices.remapped(given);
        }
        seeds.extend(choices.seeds(pick, request.options.gpu.unwrap_or_default()));
        let mut seeds = seeds.into_iter();
        while has_time()
            && let Some(schedule) = seeds.next().or_else(|| search.next(&choices))
        {
            if search.tried.insert(schedule.clone()) {
                search.attempt(Level::O3, schedule)?.iter().for_each(&mut *progress);
            }
        }
        search.finish(&original, start.elapsed().min(budget).mul_f64(FINAL))
    }

    fn by_speed(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.runners.len()).collect();
        order.sort_by_key(|&index| self.runners[index].time);
        order
    }

    fn next(&self, choices: &Choices) -> Option<Schedule> {
        let order: Vec<&Runner> =
            self.by_speed().into_iter().map(|index| &self.runners[index]).collect();
        let best = order.first()?;
        let is_within =
            |factor: f64| move |runner: &&&Runner| runner.time <= best.time.mul_f64(factor);
        let stages = |runner: &Runner| {
            runner.schedule.prefetches.len() > self.request.options.schedule.prefetches.len()
        };
        let other_kind = order.iter().find(|runner| stages(runner) != stages(best));
        let hopeful = (order.first().into_iter())
            .chain(other_kind.filter(is_within(HOPELESS_OF_ITS_KIND)))
            .chain(order.iter().take_while(is_within(HOPELESS)));
        hopeful
            .flat_map(|runner| choices.neighbours(&runner.schedule))
            .find(|schedule| !self.tried.contains(schedule))
    }

    /// `None` if the kernel can't take the schedule, or it gives nothing new. The first must work.
    fn attempt(&mut self, level: Level, schedule: Schedule) -> Result<Option<Trial>> {
        let artifact = match scheduled(self.request, level, &schedule).compile(self.device) {
            Err(Error::Compile(_)) if !self.runners.is_empty() => return Ok(None),
            artifact => artifact?,
        };
        let text = text_of(&artifact);
        if !self.texts.insert(text) {
            self.spell_out(text, schedule);
            return Ok(None);
        }
        if schedule != self.request.options.schedule && !self.can_afford(&artifact) {
            self.too_long += 1;
            return Ok(None);
        }
        match self.measure(artifact) {
            Ok((pipeline, time)) => {
                self.runners.push(Runner { level, schedule, pipeline, time });
                Ok(self.runners.last().map(Runner::trial))
            }
            Err(cause @ (Error::Results(_) | Error::Link(_) | Error::Limit(_)))
                if !self.runners.is_empty() =>
            {
                self.failures.push(Trial { level, schedule, outcome: Err(cause.to_string()) });
                Ok(self.failures.last().cloned())
            }
            Err(cause) => Err(cause),
        }
    }

    /// A driver's compile can't be stopped, and its time can grow with the square of the length.
    fn can_afford(&self, artifact: &Artifact) -> bool {
        let (length, time) = self.longest;
        let growth = (length_of(artifact) as f64 / length as f64).powi(2);
        let left = self.budget.saturating_sub(self.start.elapsed());
        growth <= 1.0 || growth * time.as_secs_f64() <= left.as_secs_f64()
    }

    /// Links, checks and times an artifact.
    fn measure(&mut self, artifact: Artifact) -> Result<(Pipeline, Duration)> {
        let (start, length) = (Instant::now(), length_of(&artifact));
        let pipeline = Pipeline::link(self.device, Rc::new(artifact))?;
        // Some drivers compile only now.
        self.stopwatch.time(&pipeline, 1)?;
        let first_run = start.elapsed();
        if let Some(difference) = self.reference.difference(&pipeline)? {
            return Err(Error::Results(difference));
        }
        let time = self.time(&pipeline)?;
        self.longest = self.longest.max((length, first_run.saturating_sub(time)));
        Ok((pipeline, time))
    }

    /// Where the cost model chose what `schedule` states, takes that, since only it has neighbours.
    fn spell_out(&mut self, text: Key, schedule: Schedule) {
        let same = self.runners.iter_mut().find(|runner| {
            runner.schedule.coarsening.is_none() && text_of(&runner.pipeline.artifact) == text
        });
        if let Some(runner) = same.filter(|_| schedule.coarsening.is_some()) {
            (runner.level, runner.schedule) = (Level::O3, schedule);
        }
    }

    /// The time, on the scale of the leader's recorded one.
    fn time(&self, pipeline: &Pipeline) -> Result<Duration> {
        let Some(leader) = self.runners.iter().min_by_key(|runner| runner.time) else {
            return Ok(self.stopwatch.race(&[pipeline], 2, Duration::ZERO, |_| ())?[0]);
        };
        let race = |turns| {
            self.stopwatch.race(&[&leader.pipeline, pipeline], turns, Duration::ZERO, |_| ())
        };
        let mut times = race(1)?;
        if times[1] < times[0].mul_f64(1.5) {
            times =
                race(2)?.into_iter().zip(times).map(|(later, first)| later.min(first)).collect();
        }
        Ok(leader.time.mul_f64(ratio(times[1], times[0])))
    }

    /// Races the fastest against the given options, the cost model and the original.
    fn finish(mut self, original: &Pipeline, duration: Duration) -> Result<Tuning> {
        let defaults = self.runners.len().min(2);
        let fastest =
            self.by_speed().into_iter().filter(|&index| index >= defaults).take(FINALISTS);
        let finalists: Vec<usize> = (0..defaults).chain(fastest).collect();
        let pipelines =
            finalists.iter().map(|&index| &self.runners[index].pipeline).chain([original]);
        let times = self.stopwatch.race(&Vec::from_iter(pipelines), 3, duration, |_| ())?;
        // The others keep their distance from the last finalist.
        let last = finalists.len() - 1;
        let scale = ratio(times[last], self.runners[finalists[last]].time);
        self.runners.iter_mut().for_each(|runner| runner.time = runner.time.mul_f64(scale));
        finalists.iter().zip(&times).for_each(|(&index, &time)| self.runners[index].time = time);

        let handicapped = |&index: &usize| {
            self.runners[index].time.mul_f64(if index == 0 { 1.0 } else { MARGIN })
        };
        let winner = finalists.into_iter().min_by_key(handicapped).unwrap_or(0);
        let order = std::iter::once(winner)
            .chain(self.by_speed().into_iter().filter(|&index| index != winner));
        let trials = order.map(|index| self.runners[index].trial()).chain(self.failures).collect();
        let Runner { level, schedule, pipeline, time } = self.runners.swap_remove(winner);
        let Options { gpu, limits, .. } = &self.request.options;
        let limits =
            limits.iter().copied().filter(|&(limit, _)| limit != Limit::StorageBlocks).collect();
        let best = SavedSchedule { level, gpu: gpu.unwrap_or_default(), limits, schedule };
        Ok(Tuning {
            best,
            pipeline,
            time,
            untuned: times[0],
            original: times[last + 1],
            trials,
            too_long: self.too_long,
            is_interpreted: self.reference.is_interpreted(),
        })
    }
}

fn scheduled<'a>(request: &Request<'a>, level: Level, schedule: &Schedule) -> Request<'a> {
    let mut request = request.clone();
    (request.options.level, request.options.schedule) = (level, schedule.clone());
    request
}

fn text_of(artifact: &Artifact) -> Key {
    Key::of(&Vec::from_iter(artifact.steps.iter().map(|step| step.whole.glsl.as_str())))
}

fn length_of(artifact: &Artifact) -> usize {
    artifact.steps.iter().map(|step| step.whole.glsl.len()).sum()
}

/// The schedules that `-O3` chose for single steps, with what the user has fixed.
fn chosen_tiles(output: &Output, given: &Schedule) -> impl Iterator<Item = Schedule> {
    output.shaders.iter().filter_map(|shader| shader.report.chosen.clone()).map(|mut tiles| {
        (tiles.fusion, tiles.lanes, tiles.chunks) = (given.fusion, given.lanes, given.chunks);
        tiles
    })
}

/// The factors by which `-O3` has coarsened the last dispatch.
fn chosen_factors(output: &Output, request: &Request) -> Option<[u32; 3]> {
    let after = output.shaders.last()?.kernel.as_ref()?;
    let work = match after.launch {
        Launch::Forall { tile, .. } => tile,
        Launch::Groups | Launch::Program { .. } => request.module.kernel.workgroup,
    };
    Some([0, 1, 2].map(|axis| work[axis] / after.workgroup[axis]))
}

fn ratio(a: Duration, b: Duration) -> f64 {
    a.div_duration_f64(b.max(Duration::from_nanos(1)))
}
