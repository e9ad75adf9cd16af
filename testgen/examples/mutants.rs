//! Checks the passes on mutants of real shaders.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use kerneline::{Options, Source, read_launch_lines};
use kerneline_ir::Kernel;
use kerneline_ir::interpret::{self, Data};
use kerneline_testgen::{Case, Finding, bytes_of_seed, properties};

/// Changes each shader's shape in ways that keep its meaning, and runs it in the interpreter before
/// and after the passes. The data come from its `//!` lines, or are made up.
#[derive(Parser)]
struct Arguments {
    /// Shaders in any language. One that has a fault on its data is skipped.
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// How many mutants of each.
    #[arg(long, default_value_t = 20)]
    each: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
}

/// Longer runs would crowd out the other shaders.
const STEPS: u64 = 3_000_000;

fn open(path: &Path) -> Result<(Kernel, Data), Box<dyn Error>> {
    let source = Source::open(path)?;
    let kernel = kerneline::read(&source, &Options::default())?.dispatches()?.remove(0);
    let (mut data, mut limits) =
        (read_launch_lines(&source.text(), "small")?, interpret::Options::default());
    (limits.steps, limits.spoil_open_results) = (STEPS, true);
    interpret::run(&kernel, &mut data.fill(&kernel, 1).clone(), &limits)?;
    Ok((kernel, data))
}

fn check(kernel: &Kernel, data: &Data, seed: u64) -> Result<(), Finding> {
    let case = Finding::catch(|| Case::mutant(kernel, data, &bytes_of_seed(seed)))?;
    let checked = Finding::catch(|| properties::differential(&case));
    checked.map(drop).map_err(|it| Finding::new(it.kind, format_args!("{}\n{case}", it.details)))
}

fn main() -> ExitCode {
    let (Arguments { files, each, from }, mut shaders, mut failures) = (Arguments::parse(), 0, 0);
    for path in &files {
        let Ok((kernel, data)) = open(path) else { continue };
        shaders += 1;
        let mut seeds = from..from + each;
        if let Some((seed, finding)) =
            seeds.find_map(|seed| Some((seed, check(&kernel, &data, seed).err()?)))
        {
            println!("// {}, seed {seed}: {finding}\n", path.display());
            failures += 1;
        }
    }
    eprintln!("{each} mutants each of {shaders} of {} shaders, {failures} failures", files.len());
    ExitCode::from(u8::from(failures > 0 || shaders == 0))
}
