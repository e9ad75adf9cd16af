//! Times the forms of a kernel and checks their results, for the tuner, the command and the benchmarks.

mod feedback;
mod judge;
mod reference;

use std::time::{Duration, Instant};

use kerneline_ir::interpret::Data;

use self::feedback::steers_itself;
pub use self::judge::{Judge, Verdict};
pub use self::reference::Reference;
use super::{Device, Pipeline, Result, Workload, status};
use crate::{Module, Options};

/// One sample of a [`race`] repeats a run for this long, so that the clock's cost vanishes.
const SAMPLE: Duration = Duration::from_millis(10);
const MAX_REPEATS: u32 = 200;

impl Device {
    /// The options for the code that other hosts get, which has no index checks. The form that
    /// `options` asks for runs first, on a copy of `data`, to show that this data needs none. The
    /// checks stay in a kernel whose results may decide the indices of its next run.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile), and if that run fails.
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

impl Workload<'_> {
    /// Runs `repeats` times in a row, and returns the mean time.
    ///
    /// # Errors
    /// As for [`run`](Self::run), and what the driver reports.
    pub fn time(&self, pipeline: &Pipeline, repeats: u32) -> Result<Duration> {
        self.prepare(pipeline)?;
        let gl = pipeline.device.context.enter()?;
        // By `finish` and the clock, since some drivers' timer queries report nonsense.
        gl.finish()?;
        let start = Instant::now();
        (0..repeats).try_for_each(|_| pipeline.launch(self, self.data.groups))?;
        gl.finish()?;
        let time = start.elapsed() / repeats.max(1);
        status::read_all(*gl).map(|()| time)
    }

    /// The best time of each pipeline. They take turns, so that drift falls on all alike, for at
    /// least `turns` turns each and at least `duration`. `progress` hears the fraction that is done.
    ///
    /// # Errors
    /// As for [`time`](Self::time).
    pub fn race(
        &self,
        pipelines: &[&Pipeline],
        turns: u32,
        duration: Duration,
        progress: impl FnMut(f64),
    ) -> Result<Vec<Duration>> {
        let time = |form: usize, repeats| self.time(pipelines[form], repeats);
        race(pipelines.len(), time, turns, duration, progress)
    }
}

/// As [`Workload::race`], for any `count` forms. `time` gives the mean time of so many runs of one.
///
/// # Errors
/// Those of `time`.
pub fn race<E>(
    count: usize,
    time: impl Fn(usize, u32) -> Result<Duration, E>,
    turns: u32,
    duration: Duration,
    mut progress: impl FnMut(f64),
) -> Result<Vec<Duration>, E> {
    let (start, mut best) = (Instant::now(), vec![Duration::MAX; count]);
    for turn in 1_u32.. {
        for (form, best) in best.iter_mut().enumerate() {
            let once = time(form, 1)?;
            let repeats = (SAMPLE.div_duration_f64(once) as u32).min(MAX_REPEATS);
            *best = if repeats > 1 { time(form, repeats)? } else { once }.min(*best);
        }
        let done =
            (f64::from(turn) / f64::from(turns)).min(start.elapsed().div_duration_f64(duration));
        progress(done.min(1.0));
        if done >= 1.0 {
            break;
        }
    }
    Ok(best)
}
