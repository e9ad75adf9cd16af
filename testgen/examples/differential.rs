//! Checks the passes on a range of generated kernels, and prints each failure shrunk.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use kerneline_passes::Level;
use kerneline_testgen::properties::{self, Outcome};
use kerneline_testgen::{Case, Finding, Flavor, bytes_of_seed, check_seed, every_setting};

/// Runs generated kernels in the interpreter before and after the passes. Each seed gives a kernel
/// and a mix of level, profile, coarsening, prefetch and other settings.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to check.
    #[arg(default_value_t = 1000)]
    count: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Optimize at this level, with no forced schedule below 3.
    #[arg(short = 'O', value_parser = clap::value_parser!(u8).range(0..=3))]
    level: Option<u8>,
    /// Check each kernel at every level and profile, with each kind of coarsening and prefetch.
    #[arg(long, conflicts_with = "level")]
    all: bool,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 3)]
    failures: usize,
    /// Print each case.
    #[arg(long)]
    show: bool,
    /// Also count the passes' remarks and refusals by their reason.
    #[arg(long)]
    reasons: bool,
}

impl Arguments {
    fn variants(&self, case: &Case) -> Vec<Case> {
        let mut all = if self.all { every_setting(case) } else { vec![case.clone()] };
        for Case { settings, .. } in &mut all {
            settings.explain |= self.reasons;
            if let Some(level) = self.level {
                settings.level = [Level::O0, Level::O1, Level::O2, Level::O3][usize::from(level)];
                if level < 3 {
                    settings.schedule = Default::default();
                }
            }
        }
        all
    }

    fn check(&self, case: &Case) -> Result<Vec<Outcome>, Finding> {
        let check = |variant: Case| {
            Finding::catch(|| properties::differential(&variant)).map_err(|mut finding| {
                if variant.settings != case.settings {
                    finding.details +=
                        &format!("\n// In place of the settings below: {}", variant.flags());
                }
                finding
            })
        };
        self.variants(case).into_iter().map(check).collect()
    }
}

/// How often each thing happened, which shows whether the kernels make every pass fire.
#[derive(Default)]
struct Census(BTreeMap<String, u64>);

impl Census {
    fn add(&mut self, what: impl Into<String>, count: u64) {
        *self.0.entry(what.into()).or_default() += count;
    }

    /// Counts a sentence without its names and numbers.
    fn add_reason(&mut self, heading: &str, reason: &str) {
        let words: Vec<_> = reason.split('`').step_by(2).collect();
        self.add(format!("{heading}: {}", words.join("_").replace(char::is_numeric, "")), 1);
    }

    fn record(&mut self, outcome: &Outcome, reasons: bool) {
        let (report, comparison) = match outcome {
            Outcome::Optimized { report, comparison, .. } => (report, comparison),
            Outcome::Refused(refusal) if reasons => {
                return self.add_reason("refused", &refusal.message);
            }
            Outcome::Refused(_) => return self.add("refused schedules", 1),
        };
        self.add(format!("checks by {:?}", comparison.scope).to_lowercase(), 1);
        for (when, traffic) in [("before", &comparison.before), ("after", &comparison.after)] {
            self.add(format!("loads run {when}"), traffic.total().loads);
            self.add(format!("stores run {when}"), traffic.total().stores);
        }
        let mut counts = report.before;
        for pass in &report.passes {
            let changed = std::mem::replace(&mut counts, pass.after) != pass.after;
            self.add(format!("pass `{}` changed the accesses", pass.name), changed.into());
            self.add(
                format!("pass `{}` took microseconds", pass.name),
                pass.time.as_micros() as u64,
            );
        }
        for remark in report.remarks.iter().filter(|_| reasons) {
            self.add_reason(&format!("{:?}", remark.verdict), &remark.reason);
        }
    }
}

fn main() -> ExitCode {
    let (arguments, start) = (Arguments::parse(), Instant::now());
    let (mut census, mut checked, mut failures) = (Census::default(), 0_u64, 0);
    for seed in arguments.from..arguments.from.saturating_add(arguments.count) {
        if arguments.show {
            println!("// seed {seed}\n{}", Case::new(&bytes_of_seed(seed), Flavor::Any));
        }
        checked += 1;
        match check_seed(seed, Flavor::Any, |case| arguments.check(case)) {
            Ok(outcomes) => outcomes.iter().for_each(|one| census.record(one, arguments.reasons)),
            Err(finding) => {
                println!("{finding}\n");
                failures += 1;
                if failures >= arguments.failures {
                    break;
                }
            }
        }
    }
    census.0.iter().for_each(|(what, count)| eprintln!("{count:>12}  {what}"));
    eprintln!("{checked} kernels, {failures} failures, {:.1?}", start.elapsed());
    ExitCode::from(u8::from(failures > 0))
}
