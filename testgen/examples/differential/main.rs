//! The long runs of the generators. Each compares the compiler's results with the interpreter's.

mod census;
mod kernels;
mod mutants;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use census::Census;
use clap::{Args, Parser, Subcommand};
use kerneline_passes::Verdict;
use kerneline_testgen::properties::ROUTES;
use kerneline_testgen::{Finding, Overlapping, Program, bytes_of_seed, check_seed};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs generated kernels in the interpreter before and after the passes. Each seed gives a kernel
/// and a mix of level, profile, coarsening, prefetch and other settings.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    seeds: Seeds,
    #[command(flatten)]
    kernels: kernels::Flags,
}

#[derive(Subcommand)]
enum Other {
    /// Sends kernels through the writers and back in through the readers, on each route in turn
    Routes(Seeds),
    /// Binds an input of each kernel over an output, wherever that makes no race
    Overlaps(Seeds),
    /// Runs programs of several steps as written and after -O3
    Programs(Seeds),
    /// The same with chains of image filters
    Filters(Seeds),
    /// Changes real shaders in ways that keep their meaning. The seeds take the files in turn
    Mutants {
        #[command(flatten)]
        seeds: Seeds,
        /// Shaders in any language. The data come from their `//!` lines, or are made up
        #[arg(last = true, required = true)]
        files: Vec<std::path::PathBuf>,
    },
}

#[derive(Args)]
struct Seeds {
    /// How many seeds to check
    #[arg(default_value_t = 1000)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this many failures
    #[arg(long, default_value_t = 3)]
    failures: u64,
    /// How many seeds to check at a time
    #[arg(short = 'j', long, default_value = "1")]
    threads: NonZeroUsize,
}

impl Seeds {
    fn check(&self, check: impl Fn(u64, &mut Census) -> Result<(), Finding> + Sync) -> ExitCode {
        let (start, all) = (Instant::now(), Mutex::new(Census::default()));
        let (taken, failures) = (AtomicU64::new(0), AtomicU64::new(0));
        let next = |n| (n < self.count && failures.load(Relaxed) < self.failures).then_some(n + 1);
        let work = || {
            let mut census = Census::default();
            while let Ok(index) = taken.try_update(Relaxed, Relaxed, next) {
                let seed = self.from.wrapping_add(index);
                if let Err(finding) = Finding::catch(|| check(seed, &mut census)) {
                    println!("// seed {seed}: {finding}\n");
                    failures.fetch_add(1, Relaxed);
                }
            }
            all.lock().unwrap().merge(census);
        };
        std::thread::scope(|scope| (0..self.threads.get()).for_each(|_| _ = scope.spawn(work)));
        all.into_inner().unwrap().print();
        let (checked, failures) = (taken.into_inner(), failures.into_inner());
        eprintln!("{checked} seeds, {failures} failures, {:.1?}", start.elapsed());
        ExitCode::from(u8::from(failures > 0))
    }
}

fn route(seed: u64, census: &mut Census) -> Result<(), Finding> {
    let route = &ROUTES[seed as usize % ROUTES.len()];
    census.add(route.name, 1);
    let checked = check_seed(seed, route.flavor, route.check);
    checked.map_err(|finding| Finding::new(route.name, finding))
}

fn overlaps(seed: u64, census: &mut Census) -> Result<(), Finding> {
    let mut seen = Overlapping::default();
    seen.check(seed)?;
    census.add("launches", seen.launches);
    census.add("kernels with two versions", seen.versioned);
    census.add("launches of those", seen.versioned_launches);
    Ok(())
}

fn program(program: Program, census: &mut Census) -> Result<(), Finding> {
    let reports = program.check().map_err(|cause| Finding::new("the program fails", cause))?;
    let remarks = reports.iter().flat_map(|report| &report.remarks);
    for remark in remarks.filter(|remark| remark.verdict == Verdict::Note) {
        census.add_reason("Note", &remark.reason);
    }
    Ok(())
}

fn main() -> ExitCode {
    let Arguments { other, seeds, kernels } = Arguments::parse();
    match other {
        None => seeds.check(|seed, census| kernels.check(seed, census)),
        Some(Other::Routes(seeds)) => seeds.check(route),
        Some(Other::Overlaps(seeds)) => seeds.check(overlaps),
        Some(Other::Programs(seeds)) => {
            seeds.check(|seed, census| program(Program::new(&bytes_of_seed(seed)), census))
        }
        Some(Other::Filters(seeds)) => {
            seeds.check(|seed, census| program(Program::of_filters(&bytes_of_seed(seed)), census))
        }
        Some(Other::Mutants { seeds, files }) => {
            let shaders = mutants::open_all(&files);
            seeds.check(|seed, census| shaders[seed as usize % shaders.len()].check(seed, census))
        }
    }
}
