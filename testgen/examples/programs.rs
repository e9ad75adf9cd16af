//! Checks `-O3` on a range of generated programs, and counts what it decided.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Parser;
use kerneline_passes::Verdict;
use kerneline_testgen::{Program, bytes_of_seed};

/// Runs generated programs of several steps in the interpreter, as written and after -O3.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to check.
    #[arg(default_value_t = 1000)]
    count: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Generate chains of image filters.
    #[arg(long)]
    filters: bool,
}

fn main() -> ExitCode {
    let Arguments { count, from, filters } = Arguments::parse();
    let generate = if filters { Program::of_filters } else { Program::new };
    let (mut reasons, mut failures) = (BTreeMap::<String, u64>::new(), 0);
    for seed in from..from + count {
        match generate(&bytes_of_seed(seed)).check() {
            Ok(reports) => {
                for remark in reports
                    .iter()
                    .flat_map(|report| &report.remarks)
                    .filter(|it| it.verdict == Verdict::Note)
                {
                    let words = Vec::from_iter(remark.reason.split('`').step_by(2)).join("_");
                    *reasons.entry(words.replace(char::is_numeric, "")).or_default() += 1;
                }
            }
            Err(failure) => {
                println!("// seed {seed}: {failure}\n");
                failures += 1;
            }
        }
    }
    reasons.iter().for_each(|(reason, count)| eprintln!("{count:>9}  {reason}"));
    eprintln!("{count} programs, {failures} failures");
    ExitCode::from(u8::from(failures > 0))
}
