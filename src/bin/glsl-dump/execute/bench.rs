//! `glsl-dump bench`: times the original and the optimized form in turns.

use std::time::Duration;

use clap::Args;
use kerneline::runtime::{Error, Reference, Workload};

use super::{Job, JobFlags, Result, milliseconds, progress_bar, seconds};
use crate::console::{self, Console};

pub const EXAMPLES: &str = "\
Examples:
  glsl-dump bench -O3 matmul.kir --arg m=512 --arg k=512 --arg n=512
  glsl-dump bench -O3 --no-alias blur.comp --arg src=photo.png
  glsl-dump bench --no-alias blur.comp --size gpu         with the file's launch lines

What no --arg gives is made up. The results are compared first.";

const TURNS: u32 = 5;

#[derive(Args)]
pub struct Bench {
    /// The least time to measure for
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    budget: Duration,
    #[command(flatten)]
    job: JobFlags,
}

impl Bench {
    pub fn run(&self, console: &Console) -> Result {
        let (mut job, arguments) = Job::new(&self.job, console)?;
        let device = job.device()?;
        let data = job.timing_data(arguments, &device)?;
        let bar = progress_bar("timing");
        bar.tick();
        let options = job.timing_options(&device, &data)?;
        let original = job.original(&device, &options, &data)?;
        let optimized = device.compile_for(&job.module, &options, &data)?;
        if let Some(difference) =
            Reference::new(&job.module, &original, &data)?.difference(&optimized)?
        {
            return Err(Error::Results(difference).into());
        }
        let progress = |done: f64| bar.set_position((1e3 * done) as u64);
        let times = Workload::new(&device, &data)?.race(
            &[&original, &optimized],
            TURNS,
            self.budget,
            progress,
        )?;
        bar.finish_and_clear();
        let mut table = format!("{}\n", device.info().renderer);
        for (name, &time) in ["original", "optimized"].into_iter().zip(&times) {
            table += &format!(
                "{name:<10}{:>14}{:>8.2}x\n",
                milliseconds(time),
                times[0].div_duration_f64(time)
            );
        }
        console::print(table.as_bytes())
    }
}
