//! Checks the passes on a range of generated kernels, and prints each failure shrunk.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use clap::Parser;
use kerneline_passes::Level;
use kerneline_testgen::properties::{self, Outcome};
use kerneline_testgen::{Case, Finding, Flavor, bytes_of_seed, check_seed, every_setting};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Generate halves, and integers of 8, 16 and 64 bits.
    #[arg(long)]
    sized: bool,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 3)]
    failures: u64,
    /// How many kernels to check at a time.
    #[arg(short = 'j', long, default_value = "1")]
    threads: NonZeroUsize,
    /// Print each case.
    #[arg(long)]
    show: bool,
    /// Also count the passes' remarks and refusals by their reason.
    #[arg(long)]
    reasons: bool,
}

impl Arguments {
    fn flavor(&self) -> Flavor {
        if self.sized { Flavor::Sized } else { Flavor::Any }
    }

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
struct Census {
    counts: BTreeMap<String, u64>,
    /// For each pass, how often it changed the number of accesses, and its time.
    passes: BTreeMap<&'static str, (u64, Duration)>,
}

impl Census {
    fn add(&mut self, what: impl Into<String>, count: u64) {
        *self.counts.entry(what.into()).or_default() += count;
    }

    /// Counts a sentence without its names and numbers.
    fn add_reason(&mut self, heading: &str, reason: &str) {
        let words: Vec<_> = reason.split('`').step_by(2).collect();
        self.add(format!("{heading}: {}", words.join("_").replace(char::is_numeric, "")), 1);
    }

    fn print(&self) {
        self.counts.iter().for_each(|(what, count)| eprintln!("{count:>12}  {what}"));
        for (name, (changes, time)) in &self.passes {
            eprintln!(
                "{changes:>12}  changes to the number of accesses by `{name}`, in {time:.1?}"
            );
        }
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
            let (changes, time) = self.passes.entry(pass.name).or_default();
            *changes += u64::from(std::mem::replace(&mut counts, pass.after) != pass.after);
            *time += pass.time;
        }
        for remark in report.remarks.iter().filter(|_| reasons) {
            self.add_reason(&format!("{:?}", remark.verdict), &remark.reason);
        }
    }
}

fn main() -> ExitCode {
    let (arguments, start) = (Arguments::parse(), Instant::now());
    let (census, taken, failures) =
        (Mutex::new(Census::default()), AtomicU64::new(0), AtomicU64::new(0));
    let work = || {
        while failures.load(Relaxed) < arguments.failures {
            let Ok(index) =
                taken.try_update(Relaxed, Relaxed, |n| (n < arguments.count).then_some(n + 1))
            else {
                break;
            };
            let seed = arguments.from.wrapping_add(index);
            if arguments.show {
                println!("// seed {seed}\n{}", Case::new(&bytes_of_seed(seed), arguments.flavor()));
            }
            match check_seed(seed, arguments.flavor(), |case| arguments.check(case)) {
                Ok(outcomes) => {
                    let mut census = census.lock().unwrap();
                    outcomes.iter().for_each(|outcome| census.record(outcome, arguments.reasons));
                }
                Err(finding) => {
                    println!("{finding}\n");
                    failures.fetch_add(1, Relaxed);
                }
            }
        }
    };
    std::thread::scope(|scope| (0..arguments.threads.get()).for_each(|_| _ = scope.spawn(work)));
    census.into_inner().unwrap().print();
    let (checked, failures) = (taken.into_inner(), failures.into_inner());
    eprintln!("{checked} kernels, {failures} failures, {:.1?}", start.elapsed());
    ExitCode::from(u8::from(failures > 0))
}
