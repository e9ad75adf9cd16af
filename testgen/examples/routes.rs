//! Sends generated kernels through the writers and back in through the readers.

use std::process::ExitCode;

use clap::Parser;
use kerneline_testgen::check_seed;
use kerneline_testgen::properties::ROUTES;

/// Each seed gives a kernel and its settings. The seeds take the routes in turn.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to check.
    #[arg(default_value_t = 1000)]
    count: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
}

fn main() -> ExitCode {
    let (Arguments { count, from }, mut failures) = (Arguments::parse(), 0);
    for seed in from..from + count {
        let route = &ROUTES[seed as usize % ROUTES.len()];
        if let Err(finding) = check_seed(seed, route.flavor, route.check) {
            println!("// {}: {finding}\n", route.name);
            failures += 1;
        }
    }
    eprintln!("{count} kernels, {failures} failures");
    ExitCode::from(u8::from(failures > 0))
}
