//! The time and memory of whole `glsl-dump` processes: beside a round trip through glslang,
//! spirv-opt and SPIRV-Cross, and as shaders grow tenfold.
//!
//! `cargo bench --bench compile_time [-- WORD...]` runs the rows that have one of the words.

mod shaders;

use std::ffi::OsStr;
use std::fs;
use std::io::{Error, Result};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait4::Wait4;

const SIZES: [usize; 2] = [2_000, 20_000];

/// The two sides of a row take turns for this long, and at least twice.
const ROW_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    mebibytes: f64,
}

/// Runs commands one after another. Their times add up, and the largest memory counts.
fn measure(folder: &Path, commands: &[&[&OsStr]]) -> Result<Cost> {
    let (start, mut bytes) = (Instant::now(), 0);
    for words in commands {
        let fail = |cause: String| Error::other(format!("{}: {cause}", words[0].display()));
        let child = Command::new(words[0])
            .args(&words[1..])
            .current_dir(folder)
            .stdout(Stdio::null())
            .spawn();
        let ended = child.map_err(|cause| fail(cause.to_string()))?.wait4()?;
        if !ended.status.success() {
            return Err(fail(ended.status.to_string()));
        }
        bytes = bytes.max(ended.rusage.maxrss);
    }
    Ok(Cost {
        seconds: start.elapsed().as_secs_f64(),
        mebibytes: bytes as f64 / f64::from(1 << 20),
    })
}

fn kerneline(folder: &Path, name: &str) -> Result<Cost> {
    let (input, output) = (format!("{name}.comp"), format!("{name}.out.comp"));
    // Otherwise each run warns of what not every phone has.
    let [size, blocks] = ["--limit=invocations=256", "--limit=storage-blocks=20000"];
    let words = [env!("CARGO_BIN_EXE_glsl-dump"), "--strict", size, blocks, &input, "-o", &output];
    measure(folder, &[&words.map(OsStr::new)])
}

fn round_trip(folder: &Path, name: &str) -> Result<Cost> {
    let lines = [
        &format!("glslangValidator -G --aml -o in.spv {name}.comp"),
        "spirv-opt -O in.spv -o out.spv",
        "spirv-cross --es --version 310 out.spv --output out.comp",
    ];
    let commands = lines.map(|line| Vec::from_iter(line.split(' ').map(OsStr::new)));
    measure(folder, &commands.each_ref().map(Vec::as_slice))
}

/// The mean of several runs. A short run alone may fall into a quiet moment, which a long one can't.
fn mean_of(runs: usize, run: impl Fn() -> Result<Cost>) -> Result<Cost> {
    let costs = (0..runs).map(|_| run()).collect::<Result<Vec<_>>>()?;
    let seconds = costs.iter().map(|cost| cost.seconds).sum::<f64>() / runs as f64;
    Ok(Cost { seconds, ..costs[0] })
}

/// The fastest run of each side. They take turns, so that a busy machine slows both.
fn race(sides: [&dyn Fn() -> Result<Cost>; 2]) -> Result<[Cost; 2]> {
    let start = Instant::now();
    let mut best = [sides[0]()?, sides[1]()?];
    loop {
        for (best, side) in best.iter_mut().zip(sides) {
            *best = std::cmp::min_by(*best, side()?, |a, b| a.seconds.total_cmp(&b.seconds));
        }
        if start.elapsed() > ROW_TIME {
            return Ok(best);
        }
    }
}

/// The array accesses in a shader's output, in percent of those in its input. A compiler that gave
/// up on a long shader would leave more of them.
fn accesses_left(folder: &Path, name: &str) -> Result<usize> {
    let count = |extension: &str| {
        let text = fs::read_to_string(folder.join(format!("{name}.{extension}")))?;
        Ok::<_, Error>(text.matches('[').count() - text.matches("[]").count())
    };
    Ok(100 * count("out.comp")? / count("comp")?)
}

fn print_row(name: &str, [a, b]: [Cost; 2], more: &str) {
    let (time, memory) = (b.seconds / a.seconds, b.mebibytes / a.mebibytes);
    println!(
        "| {name} | {:.1} ms | {:.1} ms | {time:.1}x | {:.0} MiB | {:.0} MiB | {memory:.1}x |{more}",
        a.seconds * 1e3,
        b.seconds * 1e3,
        a.mebibytes,
        b.mebibytes
    );
}

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |row: &str| words.is_empty() || words.iter().any(|word| row.contains(word));
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path();
    let write = |name: &str, text: &str| fs::write(folder.join(format!("{name}.comp")), text);

    println!("| Shader | Kerneline | Round trip | Ratio | Kerneline | Round trip | Ratio |");
    println!("{}|", "|---".repeat(7));
    let cloth = include_str!("../kernels/cloth.comp").to_owned();
    for (name, text) in [("cloth", cloth), ("long", shaders::statements(SIZES[0]))] {
        if is_wanted(name) {
            write(name, &text)?;
            let ours = || mean_of(10, || kerneline(folder, name));
            match race([&ours, &|| round_trip(folder, name)]) {
                Ok(costs) => print_row(name, costs, ""),
                Err(cause) => eprintln!("skipped {name}: {cause}"),
            }
        }
    }

    let [few, many] = SIZES;
    println!("\n| Many | {few} | {many} | Growth | {few} | {many} | Growth | Accesses left |");
    println!("{}|", "|---".repeat(8));
    for (name, shape) in shaders::SHAPES.into_iter().filter(|(name, _)| is_wanted(name)) {
        write("few", &shape(few))?;
        write("many", &shape(many))?;
        let short = || mean_of(many / few, || kerneline(folder, "few"));
        let costs = race([&short, &|| kerneline(folder, "many")])?;
        let left = [accesses_left(folder, "few")?, accesses_left(folder, "many")?];
        print_row(name, costs, &format!(" {}%, {}% |", left[0], left[1]));
    }
    Ok(())
}
