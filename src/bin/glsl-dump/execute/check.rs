//! `glsl-dump check`: holds the optimized form against the original, in the interpreter and on the device.

use clap::Args;
use kerneline::Error;
use kerneline::ir::interpret::{self, Data, FailureKind};
use kerneline::ir::{Diagnostic, Kernel};
use kerneline::runtime::{Device, Reference};

use super::{Job, JobFlags, Result};
use crate::console::{self, Console};

pub const EXAMPLES: &str = "\
Examples:
  glsl-dump check -O3 matmul.kir                          on made-up data
  glsl-dump check blur.comp --arg shape=37,53 --arg src=photo.npy --groups 4,3

What no --arg gives is made up. The exit code is 1 if a check fails.";

/// What `--fast-math` may change in a float, relative to itself.
const FAST_MATH_TOLERANCE: f32 = 1e-3;

#[derive(Args)]
pub struct Check {
    /// Chooses the made-up data
    #[arg(long, value_name = "N", default_value = "0", help_heading = "Data")]
    seed: u64,
    /// The relative error allowed in a float [default: 0, or 0.001 with --fast-math]
    #[arg(long, value_name = "X", value_parser = tolerance, help_heading = "Data")]
    tolerance: Option<f32>,
    /// Check in the interpreter alone
    #[arg(long, help_heading = "Device")]
    interpret: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl Check {
    pub fn run(&self, console: &Console) -> Result {
        let job = Job::new(&self.job, console)?;
        let data = job.inputs("small", Some(self.seed))?.data;
        self.in_the_interpreter(&job, data.clone())?;
        match if self.interpret { None } else { job.device_if_any()? } {
            Some(device) => on_the_device(&job, &device, &data),
            None => Ok(()),
        }
    }

    fn in_the_interpreter(&self, job: &Job, mut data: Data) -> Result {
        let output = job.compile()?;
        let mut check = interpret::Check::default();
        check.tolerance =
            self.tolerance.unwrap_or(if job.options.fast_math { FAST_MATH_TOLERANCE } else { 0.0 });
        let optimized = output.shaders.iter().filter_map(|shader| shader.kernel.as_ref());
        let (mut loads, mut stores, mut atomics) = ([0; 2], [0; 2], 0);
        for (before, after) in job.module.kernels.iter().zip(optimized) {
            let seen = compare(before, after, &data, &check).map_err(|cause| job.error(cause))?;
            for (side, tally) in [seen.before.total(), seen.after.total()].into_iter().enumerate() {
                loads[side] += tally.loads;
                stores[side] += tally.stores;
            }
            atomics += seen.before.total().atomics;
            data = seen.results;
        }
        if stores[0] + loads[0] + atomics == 0 {
            job.console
                .note("the kernel touches no memory on this data, so the check shows little");
        }
        let counts =
            format!("loads {} -> {}, stores {} -> {}", loads[0], loads[1], stores[0], stores[1]);
        console::print(
            format!("interpreter: same results, no race, no access out of bounds ({counts})\n")
                .as_bytes(),
        )
    }
}

fn tolerance(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|&x: &f32| x >= 0.0).ok_or("expected a number that is not negative")
}

fn compare(
    before: &Kernel,
    after: &Kernel,
    data: &Data,
    check: &interpret::Check,
) -> Result<interpret::Comparison, Diagnostic> {
    interpret::compare(before, after, data, check).map_err(|failure| {
        let mut diagnostic = failure.diagnostic;
        diagnostic.message = format!("{}: {}", failure.kind, diagnostic.message);
        match failure.kind {
            FailureKind::Original => {
                diagnostic.help("if the data is to blame, give other data with --arg and --groups")
            }
            FailureKind::Results => {
                diagnostic.help("float atomics that land in another order need --tolerance")
            }
            _ => diagnostic,
        }
    })
}

fn on_the_device(job: &Job, device: &Device, data: &Data) -> Result {
    let reference = Reference::new(&job.module, &job.original(device)?, data)?;
    let renderer = &device.info().renderer;
    match reference.difference(&device.compile(&job.module, &job.options)?)? {
        Some(difference) => {
            Err(Error::new(format!("the results differ on {renderer}: {difference}")))
        }
        None => console::print(format!("{renderer}: same results\n").as_bytes()),
    }
}
