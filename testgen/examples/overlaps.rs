//! Checks the passes on launches whose buffers lie over each other.

use std::process::ExitCode;

use clap::Parser;
use kerneline_testgen::Overlapping;

/// Runs generated kernels in the interpreter before and after the passes, with an input bound over
/// an output wherever that makes no race.
#[derive(Parser)]
struct Arguments {
    /// How many such launches to check.
    #[arg(default_value_t = 1000)]
    launches: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
}

fn main() -> ExitCode {
    let (Arguments { launches, from }, mut seen) = (Arguments::parse(), Overlapping::default());
    while seen.launches < launches {
        if let Err(finding) = seen.check(from + seen.kernels) {
            println!("{finding}");
            return ExitCode::FAILURE;
        }
    }
    eprintln!(
        "{} launches of {} kernels agree; {} of them are of the {} kernels with two versions",
        seen.launches, seen.kernels, seen.versioned_launches, seen.versioned
    );
    ExitCode::SUCCESS
}
