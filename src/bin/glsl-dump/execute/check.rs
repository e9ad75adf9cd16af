//! `glsl-dump check`: holds the optimized form against the original in the interpreter, and both
//! on the device against that.

use clap::Args;
use kerneline::ir::interpret::{self, Comparison, Data};
use kerneline::ir::{Diagnostic, Kernel, Severity, Span};
use kerneline::runtime::{self, Device, Reference};

use super::argument::Argument;
use super::{Job, JobFlags, Result};
use crate::console::{self, Console};

pub const EXAMPLES: &str = "\
Examples:
  glsl-dump check -O3 matmul.kir                          on made-up data
  glsl-dump check blur.comp --arg shape=37,53 --arg src=photo.npy --groups 4,3

What no --arg gives is made up. The exit code is 1 if a check fails.";

/// What `--fast-math` may change in a float, relative to itself.
const FAST_MATH_TOLERANCE: f32 = 1e-3;

/// How often data is made up anew while the kernel stores nothing, if it has at most so many words.
const ATTEMPTS: u64 = 64;
const SMALL: usize = 1 << 20;

#[derive(Args)]
pub struct Check {
    /// Chooses the made-up data
    #[arg(long, value_name = "N", default_value = "0", help_heading = "Data")]
    seed: u64,
    /// The relative error allowed between the two forms in the interpreter [default: 0, or rounding with --fast-math]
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
        let (mut job, arguments) = Job::new(&self.job, console)?;
        let device = if self.interpret { None } else { job.device_if_any()? };
        device.iter().try_for_each(|device| job.link_source(device))?;
        let output = job.compile()?;
        let optimized = output.shaders.iter().filter_map(|shader| shader.kernel.clone()).collect();
        let forms = [job.module.dispatches()?, optimized];
        let (data, mut seen) = self.in_the_interpreter(&job, &forms, arguments)?;
        job.warn(std::mem::take(&mut seen.warnings));
        let (before, after) = (seen.before.total(), seen.after.total());
        let atomics = match (before.atomics, after.atomics) {
            (0, 0) => String::new(),
            (before, after) => format!(", atomics {before} -> {after}"),
        };
        let line = format!(
            "interpreter: same results{}, no race, no access out of bounds (loads {} -> {}, stores {} -> {}{atomics})\n",
            but_for(seen.open_words),
            before.loads,
            after.loads,
            before.stores,
            after.stores
        );
        console::print(line.as_bytes())?;
        match (device, job.unbindable()) {
            (Some(device), None) => on_the_device(&job, &device, &data, seen),
            (Some(device), Some(why)) => {
                job.note_interpreter(&why);
                Ok(output
                    .shaders
                    .iter()
                    .try_for_each(|shader| device.link(&shader.glsl).map(drop))?)
            }
            (None, _) => Ok(()),
        }
    }

    /// Compares the two forms on the first data that makes the kernel store, and returns that too.
    fn in_the_interpreter(
        &self,
        job: &Job,
        forms: &[Vec<Kernel>; 2],
        mut arguments: Vec<Argument>,
    ) -> Result<(Data, Comparison)> {
        // Large arguments get one attempt, so that they can be freed before the interpreter runs.
        let is_small = arguments.iter().map(|it| it.numbers.count()).sum::<usize>() <= SMALL;
        let mut is_made_up = false;
        for attempt in 0..if is_small { ATTEMPTS } else { 1 } {
            let inputs = job.inputs(&arguments, "small", Some(self.seed.wrapping_add(attempt)))?;
            arguments.retain(|_| is_small);
            if attempt == 0 {
                job.tell(&inputs);
            }
            let seen = self.compare(job, forms, &inputs.data)?;
            if seen.has_stored() {
                return Ok((inputs.data, seen));
            }
            is_made_up = inputs.has_made_up();
            if !is_made_up || inputs.data.word_count() > SMALL {
                break;
            }
        }
        let data = if is_made_up { "the data that was made up" } else { "this data" };
        let cause = format!("nothing was stored on {data}, so there is nothing to compare");
        let advice = "give data that makes the kernel store, with --arg and --groups";
        Err(job.error(Diagnostic::error(Span::NONE, cause).help(advice)))
    }

    fn compare(
        &self,
        job: &Job,
        [original, optimized]: &[Vec<Kernel>; 2],
        data: &Data,
    ) -> Result<Comparison> {
        let (mut check, fast_math) = (interpret::Check::default(), job.options.fast_math);
        check.tolerance =
            self.tolerance.unwrap_or(if fast_math { FAST_MATH_TOLERANCE } else { 0.0 });
        (check.any_order, check.any_rounding) = (true, fast_math && self.tolerance.is_none());
        // Only a workgroup that seems not to end is given up on.
        (check.options.steps, check.options.group_steps) = (u64::MAX, data.patience());
        interpret::compare_all(original, optimized, data, &check).map_err(|failure| {
            let mut diagnostic = failure.diagnostic;
            diagnostic.message = match diagnostic.severity {
                Severity::Unsupported => format!("this can't be checked: {diagnostic}"),
                _ => format!("{}: {diagnostic}", failure.kind),
            };
            job.error(diagnostic)
        })
    }
}

fn tolerance(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|&x: &f32| x >= 0.0).ok_or("expected a number that is not negative")
}

fn but_for(open: usize) -> String {
    match open {
        0 => String::new(),
        _ => {
            format!(" but for {open} words that rounding, the order of atomics or GLSL leaves open")
        }
    }
}

fn on_the_device(job: &Job, device: &Device, data: &Data, seen: Comparison) -> Result {
    let reference = Reference::compared(device, &job.module, data, seen)?;
    let (renderer, mut open) = (&device.info().renderer, 0);
    let mut unchecked = job.options.clone();
    unchecked.no_bounds_checks = true;
    // The first is what `run` launches. Its index checks show that the others are safe.
    let mut forms = vec![
        ("optimized form", device.compile(&job.module, &job.options)?),
        ("original", job.original(device, &unchecked)?),
    ];
    if forms[0].1.checks_indices() {
        forms.push((
            "optimized form without index checks",
            device.compile(&job.module, &unchecked)?,
        ));
    }
    for (name, form) in &forms {
        let verdict = reference.judge(form).map_err(|error| match error {
            runtime::Error::Launch(error) => {
                let mut fault = error.message().diagnostic().clone();
                fault.message = runtime::Error::Disagreement(fault.message).to_string();
                job.error(fault)
            }
            other => other.into(),
        })?;
        if let Some(difference) = verdict.difference {
            let place = format!("with the {name} on {renderer}, {difference}");
            return Err(runtime::Error::Disagreement(place).into());
        }
        open = open.max(verdict.open);
    }
    let line = format!("{renderer}: same results as the interpreter{}\n", but_for(open));
    console::print(line.as_bytes())
}
