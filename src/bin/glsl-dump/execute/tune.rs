//! `glsl-dump tune`: searches for the fastest schedule, and saves it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use kerneline::Options;
use kerneline::runtime::Workload;

use super::{Job, JobFlags, Result, milliseconds, progress_bar, seconds};
use crate::console::{self, Console};
use crate::destination;

pub const EXAMPLES: &str = "\
Examples:
  glsl-dump tune --no-alias blur.comp --size gpu -o blur.schedule
  glsl-dump tune --no-alias blur.comp --arg src=photo.png -o blur.schedule
  glsl-dump tune matmul.kir --arg m=2048 --arg k=2048 --arg n=2048 --budget 30 -o matmul.schedule
  glsl-dump matmul.kir --schedule matmul.schedule         later, with no GPU

What no --arg gives is made up. A choice that a flag states, such as --coarsen or --lanes, stays fixed.";

#[derive(Args)]
pub struct Tune {
    /// Save the winner, for --schedule
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The time after which no candidate starts
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    budget: Duration,
    #[command(flatten)]
    job: JobFlags,
}

impl Tune {
    pub fn run(&self, console: &Console) -> Result {
        let (mut job, arguments) = Job::new(&self.job, console)?;
        job.claim(self.output.as_deref().map(|path| (path, destination::Format::Schedule)))?;
        let device = job.device()?;
        let data = job.timing_data(arguments, &device)?;
        let timed = job.timing_options(&device, &data)?;
        let (bar, start) = (progress_bar("tuning"), Instant::now());
        bar.tick();
        let tuning = device.tune(&job.module, &timed, &data, self.budget, |trial| {
            bar.set_position((1e3 * start.elapsed().div_duration_f64(self.budget)) as u64);
            bar.set_message(trial.to_string());
        })?;
        let times = Workload::new(&device, &data)?.race(
            &[&job.original(&device, &timed, &data)?, &tuning.pipeline],
            3,
            Duration::ZERO,
            |_| (),
        )?;
        bar.finish_and_clear();
        let original = tuning.time.mul_f64(times[0].div_duration_f64(times[1]));

        let renderer = &device.info().renderer;
        let row = |time: Duration, name: &str| {
            format!("{:>14}{:>9.2}x  {name}\n", milliseconds(time), original.div_duration_f64(time))
        };
        let mut table = format!(
            "{renderer}\n{:>14}{:>10}  schedule\n{}",
            "time",
            "speed-up",
            row(original, "the original")
        );
        for trial in &tuning.trials {
            table += &match &trial.outcome {
                Ok(time) => row(*time, &trial.to_string()),
                Err(why) => {
                    format!("{:>24}  {}: {}\n", "rejected", trial, why.lines().next().unwrap_or(""))
                }
            };
        }
        let gain = tuning.untuned.div_duration_f64(tuning.time);
        let over_original = original.div_duration_f64(tuning.time);
        table += &format!(
            "winner: {} ({over_original:.2}x over the original, {gain:.2}x over these flags untuned)\n",
            tuning.trials[0]
        );
        console::print(table.as_bytes())?;
        if over_original < 1.0 {
            console.note("on this data and this device, no schedule beat the original");
        }
        if !tuning.is_interpreted {
            console.note("the interpreter ran only a part: for the rest, the candidates were held against -O0");
        }
        if tuning.trials.len() <= 2 && start.elapsed() > self.budget {
            console.note(
                "the budget ran out before other schedules were tried: give a larger --budget",
            );
        } else if tuning.too_long > 0 {
            console.note(&format!(
                "a larger --budget would leave time to compile {} more",
                tuning.too_long
            ));
        }
        let Some(path) = &self.output else { return Ok(()) };
        note_unsaved_flags(&job.options, console);
        let text = format!("# Tuned on {}\n{}", renderer.escape_debug(), tuning.best);
        destination::write_atomically(path, text.as_bytes())
    }
}

/// Without these a build takes the schedule all the same, and loses what was measured.
fn note_unsaved_flags(options: &Options, console: &Console) {
    let flags = [
        ("--no-alias", options.no_alias),
        ("--fast-math", options.fast_math),
        ("--set", !options.set.is_empty()),
        ("-D", !options.defines.is_empty()),
    ];
    let given = Vec::from_iter(flags.iter().filter(|it| it.1).map(|it| it.0)).join(" and ");
    if !given.is_empty() {
        console.note(&format!("a schedule doesn't record {given}, so give the build the same"));
    }
}
