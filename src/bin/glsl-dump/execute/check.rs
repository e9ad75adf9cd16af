//! `glsl-dump check`: holds the optimized form against the original in the interpreter, and both
//! on the device against that.

use std::collections::BTreeSet;

use clap::Args;
use kerneline::ir::interpret::{self, Binding, Comparison, Data, Expected};
use kerneline::ir::{Backing, Diagnostic, InstKind, Kernel, Severity, Span};
use kerneline::runtime::{self, Device, Reference};

use super::argument::Argument;
use super::{Job, JobFlags, Result};
use crate::console::{self, Console};

pub const EXAMPLES: &str = "\
Examples:
  glsl-dump check -O3 matmul.kir                          on made-up data
  glsl-dump check blur.comp --arg shape=37,53 --arg src=photo.npy --groups 4,3

What no --arg gives is made up. The exit code is 1 if a check fails.";

/// How often data is made up anew while the kernel stores nothing, if it has at most so many words.
const ATTEMPTS: u64 = 64;
const SMALL: usize = 1 << 20;

/// The steps of the interpreter above which it runs a sample of a filter's workgroups.
const FILTER_STEPS: u64 = 1 << 26;

const MADE_UP: &str =
    "some of the data was made up: --arg gives your own, or more of it, as in NAME=random:4096";

#[derive(Args)]
pub struct Check {
    /// Chooses the made-up data
    #[arg(long, value_name = "N", default_value = "0", help_heading = "Data")]
    seed: u64,
    /// The relative error allowed between the two forms in the interpreter [default: 0, or rounding with --fast-math]
    #[arg(long, value_name = "X", value_parser = tolerance, help_heading = "Data")]
    tolerance: Option<f32>,
    /// Interpret every workgroup of a filter, and not a sample, however large its pictures are
    #[arg(long, help_heading = "Data")]
    all_groups: bool,
    /// The invocations in a subgroup of the interpreter [default: the device's, or else 32]
    #[arg(long, value_name = "N", value_parser = subgroup_size, help_heading = "Device")]
    subgroup_size: Option<u32>,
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
        // The interpreter must see the form that this device gets.
        job.options.gpu = job.options.gpu.or(device.as_ref().map(|device| device.info().gpu));
        let output = job.compile()?;
        let optimized = output.shaders.iter().filter_map(|shader| shader.kernel.clone()).collect();
        let forms = [job.module.dispatches()?, optimized];
        let own_size = device.as_ref().and_then(|device| device.info().subgroup_size);
        let size = self.subgroup_size.or(own_size).unwrap_or(Data::default().subgroup_size);
        let (data, mut seen, is_made_up) =
            self.in_the_interpreter(&job, &forms, arguments, size)?;
        job.warn(std::mem::take(&mut seen.warnings));
        match Expected::compared(&forms[0], &data, seen.clone()).overflow() {
            // The user's own data may never get so large.
            Some(overflow) if is_made_up => {
                job.warn(vec![overflow.with_severity(Severity::Warning).help(MADE_UP)])
            }
            Some(overflow) => return Err(job.error(overflow)),
            None => {}
        }
        let has_subgroups = has(&forms[0], |_, kind| matches!(kind, InstKind::Device(_)));
        if has_subgroups {
            console::print(format!("interpreter: subgroups have {size} invocations\n").as_bytes())?;
        }
        if !seen.coverage.is_whole() {
            console::print(sample_line(&seen).as_bytes())?;
        }
        let [before, after] = [&seen.before, &seen.after].map(|traffic| {
            let mut total = traffic.total();
            total.loads -= job.exposed.iter().map(|name| traffic.of(name).loads).sum::<u64>();
            total
        });
        let words = written_words(&forms[0], &data);
        let atomics = match (before.atomics, after.atomics) {
            (0, 0) => String::new(),
            (before, after) => format!(", atomics {before} -> {after}"),
        };
        let line = format!(
            "interpreter: same results{}, no race, no access out of bounds (loads {} -> {}, stores {} -> {}{atomics})\n",
            but_for(seen.open_words, words),
            before.loads,
            after.loads,
            before.stores,
            after.stores
        );
        console::print(line.as_bytes())?;
        warn_if_mostly_open(&job, seen.open_words, words);
        let other_size = own_size.filter(|&own| has_subgroups && own != size);
        let mismatch =
            other_size.map(|own| format!("the device's subgroups have {own} invocations"));
        match (device, job.unbindable().or(mismatch)) {
            (Some(device), None) => on_the_device(&job, &device, &data, seen, words),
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

    /// Compares the two forms on the first data that makes the kernel store, and returns that too,
    /// with whether some of it was made up.
    fn in_the_interpreter(
        &self,
        job: &Job,
        forms: &[Vec<Kernel>; 2],
        mut arguments: Vec<Argument>,
        subgroup_size: u32,
    ) -> Result<(Data, Comparison, bool)> {
        // Large arguments get one attempt, so that they can be freed before the interpreter runs.
        let is_small = arguments.iter().map(|it| it.numbers.count()).sum::<usize>() <= SMALL;
        let mut is_made_up = false;
        for attempt in 0..if is_small { ATTEMPTS } else { 1 } {
            let mut inputs =
                job.inputs(&arguments, "small", Some(self.seed.wrapping_add(attempt)))?;
            (inputs.data.subgroup_size, is_made_up) = (subgroup_size, inputs.has_made_up());
            arguments.retain(|_| is_small);
            if attempt == 0 {
                job.tell(&inputs);
            }
            let seen = self.compare(job, forms, &inputs.data, is_made_up)?;
            if seen.has_stored() {
                return Ok((inputs.data, seen, is_made_up));
            }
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
        is_made_up: bool,
    ) -> Result<Comparison> {
        let mut check = job.module.demands(&job.options);
        if let Some(tolerance) = self.tolerance {
            (check.tolerance, check.any_rounding) = (tolerance, false);
        }
        // Only a workgroup that seems not to end is given up on.
        (check.options.steps, check.options.group_steps) = (u64::MAX, data.patience());
        let is_filter = has(original, |kernel, kind| {
            kind.memory().is_some_and(|memory| kernel[memory].backing() == Some(Backing::Texture))
        });
        check.sample_above = (is_filter && !self.all_groups).then_some(FILTER_STEPS);
        let mut outcome = interpret::compare_all(original, optimized, data, &check);
        // The few workgroups that store may all lie outside the sample.
        if outcome.as_ref().is_ok_and(|seen| !seen.coverage.is_whole() && !seen.has_stored()) {
            check.sample_above = None;
            outcome = interpret::compare_all(original, optimized, data, &check);
        }
        outcome.map_err(|failure| {
            let may_be_the_data = is_made_up && failure.blames_data();
            let mut diagnostic = failure.diagnostic;
            diagnostic.message = match diagnostic.severity {
                Severity::Unsupported => format!("this can't be checked: {diagnostic}"),
                _ => format!("{}: {diagnostic}", failure.kind),
            };
            job.error(if may_be_the_data { diagnostic.help(MADE_UP) } else { diagnostic })
        })
    }
}

fn tolerance(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|&x: &f32| x >= 0.0).ok_or("expected a number that is not negative")
}

fn subgroup_size(text: &str) -> Result<u32, &'static str> {
    let fits = |size: &u32| size.is_power_of_two() && *size <= 128;
    text.parse().ok().filter(fits).ok_or("expected a power of two, at most 128")
}

fn has(kernels: &[Kernel], is_wanted: impl Fn(&Kernel, &InstKind) -> bool) -> bool {
    kernels.iter().any(|it| it.walk(it.body).any(|inst| is_wanted(it, &it[inst].kind)))
}

fn sample_line(seen: &Comparison) -> String {
    let (ran, all) = (seen.coverage.ran, seen.coverage.of);
    let totals =
        if seen.before.total().atomics > 0 { ", and their part of each total" } else { "" };
    format!(
        "interpreter: a sample of {ran} of {all} workgroups, at the corners, along the edges and inside{totals} (--all-groups runs all)\n"
    )
}

/// The size of all that some dispatches may write.
fn written_words(kernels: &[Kernel], data: &Data) -> usize {
    let mut bindings = BTreeSet::new();
    for kernel in kernels {
        bindings.extend(kernel.interface().written().filter_map(|it| Binding::of(&kernel[it])));
    }
    bindings.iter().filter_map(|binding| data.words(binding)).map(<[u32]>::len).sum()
}

fn but_for(open: usize, all: usize) -> String {
    match open {
        0 => String::new(),
        _ => format!(
            " but for {open} of {all} words that rounding, the order of atomics or GLSL leaves open"
        ),
    }
}

fn warn_if_mostly_open(job: &Job, open: usize, all: usize) {
    if 2 * open > all {
        let cause = "most words differ in ways that GLSL allows, so this check says little of them";
        let advice = "look for a NaN, for the order of atomics, or for a `mediump` number too small for 16 bits";
        job.warn(vec![Diagnostic::warning(Span::NONE, cause).help(advice)]);
    }
}

fn on_the_device(
    job: &Job,
    device: &Device,
    data: &Data,
    seen: Comparison,
    words: usize,
) -> Result {
    let mut reference = Reference::compared(device, &job.module, data, seen)?;
    let (renderer, mut open) = (&device.info().renderer, 0);
    let mut unchecked = job.options.clone();
    unchecked.no_bounds_checks = true;
    // The first is what `run` launches. Its index checks show that the others are safe.
    let mut forms = vec![
        ("optimized form", device.compile_for(&job.module, &job.options, data)?),
        ("original", job.original(device, &unchecked, data)?),
    ];
    if forms[0].1.checks_indices() {
        forms.push((
            "optimized form without index checks",
            device.compile_for(&job.module, &unchecked, data)?,
        ));
    }
    let disagreement = |name: &str, difference: String| {
        runtime::Error::Disagreement(format!("with the {name} on {renderer}, {difference}"))
    };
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
            return Err(disagreement(name, difference).into());
        }
        open = open.max(verdict.open);
    }
    let mut rest = "";
    if !reference.is_interpreted() {
        reference.complete(&forms.remove(1).1)?;
        for (name, form) in &forms {
            if let Some(difference) = reference.difference(form)? {
                return Err(disagreement(name, difference + ", as the original has it").into());
            }
        }
        rest = ", and outside the sample both forms agree";
    }
    let but = but_for(open, words);
    console::print(format!("{renderer}: same results as the interpreter{but}{rest}\n").as_bytes())?;
    warn_if_mostly_open(job, open, words);
    Ok(())
}
