//! The `glsl-dump` command: its arguments, subcommands and exit codes.

mod annotate;
mod compile;
mod console;
mod depfile;
mod destination;
#[cfg(feature = "runtime")]
mod execute;
mod explain;
mod input;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
#[cfg(feature = "runtime")]
use kerneline::flags::values;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use console::{Console, ConsoleFlags};

// It takes huge pages, which spares a long shader thousands of page faults. The Python package has no
// `cli` feature, and keeps its host's allocator.
#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  glsl-dump blur.comp                      print the optimized shader
  glsl-dump --no-alias blur.comp           remove more, if no two bindings share a buffer
  glsl-dump --emit annotated blur.comp     see which loads went, and why the others stay
  glsl-dump --target gl450 matmul.kir      turn a kernel into desktop GLSL
  glsl-dump sim.wgsl -o fast.wgsl          optimize a module for WebGPU
  glsl-dump --entry step --set size=64 sim.wgsl
  glsl-dump shaders/*.comp -o out/ --depfile out/shaders.d

The result goes to standard output, and all else to standard error.
Exit codes: 0 for success, 1 for bad input or a failed check, 2 for bad usage.";

/// Makes compute shaders faster by removing memory traffic that drivers leave in.
///
/// Reads GLSL, WGSL, SPIR-V or a .kir kernel, and writes GLSL, SPIR-V or WGSL with the same results and bindings.
#[derive(Parser)]
#[command(name = "glsl-dump", version, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(arg_required_else_help = true, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    compile: compile::Compile,
    #[command(flatten)]
    console: ConsoleFlags,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(feature = "runtime")]
    #[command(flatten)]
    Execute(Box<execute::Execute>),
    /// Print a script that completes arguments in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    run(std::env::args_os().collect())
}

/// Runs a command line. The Python package builds this file as a library, and enters here.
pub fn run(arguments: Vec<std::ffi::OsString>) -> ExitCode {
    let log: Option<Targets> = std::env::var("RUST_LOG").ok().and_then(|text| text.parse().ok());
    tracing_subscriber::registry()
        .with(log.unwrap_or_default())
        .with(fmt::layer().with_writer(std::io::stderr))
        .init();
    let cli = Cli::parse_from(arguments);
    let console = Console::new(&cli.console);
    match cli.command {
        None => cli.compile.run(&console),
        #[cfg(feature = "runtime")]
        Some(Command::Execute(command)) => console.finish(command.run(&console)),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "glsl-dump", &mut script);
            console.finish(console::print(&script))
        }
    }
}

fn is_subcommand(word: &Path) -> bool {
    word.to_str().is_some_and(Command::has_subcommand)
}

/// Ends the process as for any other mistake in the arguments.
fn bad_usage(cause: impl std::fmt::Display) -> ! {
    Cli::command().error(clap::error::ErrorKind::ArgumentConflict, cause).exit()
}
