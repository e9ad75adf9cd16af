//! The cost of 200 prefetches in one kernel of 100 einsums: `cargo bench --bench prefetch`.
//!
//! With `-- --loopy PYTHON`, an interpreter that has Loopy, `prefetch_loopy.py` runs beside it.

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use clap::Parser;
use kerneline::ir::{Kernel, Space, text};
use kerneline::runtime::{AsArg, Device, DeviceOptions, NdArray};
use kerneline::{Module, Options, Prefetch, Prefetcher, Settings};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const EINSUMS: usize = 100;

/// The calls that the table shows, from 1.
const SHOWN_CALLS: [usize; 8] = [1, 2, 10, 20, 50, 100, 199, 200];

#[derive(Parser)]
struct Flags {
    /// A Python interpreter that has Loopy.
    #[arg(long, value_name = "PYTHON")]
    loopy: Option<String>,
    /// The seconds after which Loopy starts no further call.
    #[arg(long, default_value_t = 120)]
    budget: u32,
    /// The measurements that each median is of.
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// The einsums to run on the driver. llvmpipe takes minutes to compile 100.
    #[arg(long, default_value_t = EINSUMS)]
    run: usize,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// `out[e, i] = sum_j d[i, j] * u[e, j]`, so many times, each on arrays of its own.
fn fused(einsums: usize, directives: &str) -> String {
    let params =
        (0..einsums).map(|k| format!("d{k}: f32[p, p], u{k}: f32[n, p], out{k}: mut f32[n, p],"));
    let einsum = |k| {
        format!(
            "var sum = 0.0; for j in 0..p {{ sum += d{k}[i, j] * u{k}[e, j]; }} out{k}[e, i] = sum;\n"
        )
    };
    let (params, body): (String, String) = (params.collect(), (0..einsums).map(einsum).collect());
    format!("kernel fused({params}) {{ {directives} forall e in 0..n, i in 0..p {{ {body} }} }}")
}

fn requests(einsums: usize) -> Vec<Prefetch> {
    let arrays = (0..einsums).flat_map(|k| [format!("d{k}"), format!("u{k}")]);
    arrays.map(Prefetch::new).collect()
}

fn timed<T>(seconds: &mut Vec<f64>, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let outcome = work();
    seconds.push(start.elapsed().as_secs_f64());
    outcome
}

/// The seconds of the analysis, of each call, of the rewrite, and last of a whole compilation.
fn sample(original: &Kernel, requests: &[Prefetch]) -> Result<Vec<f64>> {
    let (mut kernel, settings) = (original.clone(), Settings::default());
    let mut seconds = Vec::with_capacity(requests.len() + 3);
    let mut prefetcher = timed(&mut seconds, || Prefetcher::new(&mut kernel, &settings));
    for request in requests {
        timed(&mut seconds, || prefetcher.add_prefetch(request))?;
    }
    timed(&mut seconds, || prefetcher.apply())?;
    let (module, mut options) = (Module::new(original.clone()), Options::default());
    options.schedule.prefetches = requests.to_vec();
    timed(&mut seconds, || module.compile(&options))?;
    Ok(seconds)
}

/// The medians of [`sample`].
fn measure(einsums: usize, repeats: u32) -> Result<Vec<f64>> {
    let (kernel, requests) = (text::read(&fused(einsums, ""))?, requests(einsums));
    let samples: Vec<_> =
        (0..repeats).map(|_| sample(&kernel, &requests)).collect::<Result<_>>()?;
    let median = |step: usize| {
        let mut seconds: Vec<f64> = samples.iter().map(|sample| sample[step]).collect();
        seconds.sort_by(f64::total_cmp);
        seconds[seconds.len() / 2]
    };
    Ok((0..samples[0].len()).map(median).collect())
}

/// The seconds of each call that Loopy gets to.
fn loopy(python: &str, budget: u32) -> Result<Vec<f64>> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/prefetch_loopy.py");
    let output =
        Command::new(python).args([script, &EINSUMS.to_string(), &budget.to_string()]).output();
    let output = output.map_err(|cause| format!("can't run `{python}`: {cause}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    String::from_utf8(output.stdout)?.lines().map(|line| Ok(line.parse()?)).collect()
}

fn print_calls(ours: &[f64], theirs: &[f64]) {
    println!(
        "| Call | Kerneline | Over the first | Loopy | Over the first |\n|---:|---:|---:|---:|---:|"
    );
    for call in (1..=ours.len()).filter(|call| SHOWN_CALLS.contains(call) || *call == theirs.len())
    {
        let peer =
            theirs.get(call - 1).map(|time| format!("{time:.2} s | {:.1}x", time / theirs[0]));
        let (time, peer) = (ours[call - 1], peer.unwrap_or_else(|| " | ".to_owned()));
        println!("| {call} | {:.1} µs | {:.2}x | {peer} |", 1e6 * time, time / ours[0]);
    }
}

fn print_growth(repeats: u32) -> Result {
    println!(
        "\n| Einsums | Analysis | All calls | Rewrite | Together | Growth | Whole compilation | Growth |"
    );
    println!("|---:|---:|---:|---:|---:|---:|---:|---:|");
    let mut before: Option<[f64; 2]> = None;
    for einsums in [EINSUMS / 10, EINSUMS, EINSUMS * 10] {
        let millis: Vec<f64> =
            measure(einsums, repeats)?.iter().map(|seconds| 1e3 * seconds).collect();
        let [analysis, ref calls @ .., rewrite, whole] = millis[..] else { unreachable!() };
        let calls: f64 = calls.iter().sum();
        let now = [analysis + calls + rewrite, whole];
        let [together, whole] = [0, 1].map(|at| {
            let growth =
                before.map_or(String::new(), |before| format!("{:.1}x", now[at] / before[at]));
            format!("{:.1} ms | {growth}", now[at])
        });
        println!(
            "| {einsums} | {analysis:.2} ms | {calls:.2} ms | {rewrite:.2} ms | {together} | {whole} |"
        );
        before = Some(now);
    }
    Ok(())
}

/// Runs the prefetched kernel at a ragged size, on small whole numbers so that sums are exact.
fn check_on_driver(einsums: usize) -> Result {
    let mut options = DeviceOptions::default();
    options.cache_dir = None;
    let (device, n, p) = (Device::open(&options)?, 11, 19);
    let numbers = |seed: usize, rows: usize| {
        (0..rows * p).map(|at| ((at * at + 7 * seed) % 11) as f32).collect::<Vec<_>>()
    };
    let mut arrays: Vec<NdArray> = Vec::new();
    for k in 0..einsums {
        arrays.extend([
            device.array(&[p, p], &numbers(k, p))?,
            device.array(&[n, p], &numbers(k + 1, n))?,
        ]);
        arrays.push(device.zeros::<f32>(&[n, p])?);
    }
    let directives: String =
        requests(einsums).iter().map(|request| format!("prefetch {};", request.array)).collect();
    device
        .kernel(&fused(einsums, &directives))?
        .launch(&Vec::from_iter(arrays.iter().map(AsArg::as_arg)))?;
    for k in 0..einsums {
        let (d, u) = (numbers(k, p), numbers(k + 1, n));
        let element =
            |at: usize| (0..p).map(|j| d[at % p * p + j] * u[at / p * p + j]).sum::<f32>();
        if !arrays[3 * k + 2].to_vec::<f32>()?.into_iter().eq((0..n * p).map(element)) {
            return Err(format!("`out{k}` is wrong").into());
        }
    }
    println!("All {einsums} outputs are right on {}.", device.info().renderer);
    Ok(())
}

fn print_shared_memory() -> Result {
    let (mut kernel, settings) = (text::read(&fused(EINSUMS, ""))?, Settings::default());
    let mut prefetcher = Prefetcher::new(&mut kernel, &settings);
    requests(EINSUMS).iter().try_for_each(|request| prefetcher.add_prefetch(request))?;
    prefetcher.apply()?;
    let shared = kernel.memories.values().filter(|memory| memory.space == Space::Shared);
    let cells: u32 = shared.filter_map(|memory| memory.ty.length()).sum();
    println!("\nThe {} tiles take {} bytes of shared memory.", 2 * EINSUMS, 4 * cells);
    Ok(())
}

fn main() -> Result {
    let flags = Flags::parse();
    let ours = measure(EINSUMS, flags.repeats)?;
    let theirs = flags.loopy.map(|python| loopy(&python, flags.budget)).transpose()?;
    print_calls(&ours[1..=2 * EINSUMS], &theirs.unwrap_or_default());
    print_growth(flags.repeats)?;
    print_shared_memory()?;
    check_on_driver(flags.run)
}
