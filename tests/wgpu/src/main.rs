//! Checks Kerneline's WGSL on a device against the interpreter, and times it. See `docs/testing.md`.

mod device;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::ir::{Count, Kernel, Memory, Scalar};
use kerneline::{Gpu, Level, Options, Shader, Source};
use kerneline_testgen::host::{close_words, launch, same_words};
use kerneline_testgen::{Case, Flavor, bytes_of_seed, properties};

use self::device::Device;

type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const USAGE: &str =
    "usage: kerneline-wgpu check FILE... | generated START END [FOLDER] | time FILE...";

/// A driver may fuse and regroup floats, and so may `-O3` in a sum.
const TOLERANCE: f32 = 1e-3;

fn options(level: Level) -> Options {
    let mut options = Options::default();
    (options.wgsl, options.strict, options.level, options.gpu) =
        (true, true, level, Some(Gpu::Llvmpipe));
    options
}

fn on(device: &Device) -> impl FnMut(&Shader, &mut Data) -> Result<(), String> {
    |shader, data| device.run(&shader.wgsl, data).map_err(|cause| cause.to_string())
}

/// The data of a shader's `//!` lines. A program has only its sizes, in a `//:` line.
fn data_of(text: &str, kernel: &Kernel) -> Result<Data> {
    let Some(sizes) = text.lines().find_map(|line| line.strip_prefix("//: size small ")) else {
        return Ok(kerneline::read_launch_lines(text, "small")?);
    };
    let mut data = Data::default();
    for (name, number) in sizes.split(' ').filter_map(|pair| pair.split_once('=')) {
        data.set(name, number.parse::<i32>()?);
    }
    for resource in kernel.interface().resources {
        let memory = &kernel[resource.memory];
        let Some((binding, geometry)) = Binding::of(memory).zip(resource.geometry) else {
            data.uniform(&memory.name).is_none().then(|| data.set(&memory.name, 0.5_f32));
            continue;
        };
        let number = |uniform: Memory| {
            data.uniform(&kernel[uniform].name).map_or(0, |it| it[0].int(0) as i32)
        };
        let length = geometry.span(|count: &Count| count.evaluate(&number)).end as u32;
        let is_float = memory.ty.holds(&|scalar| scalar == Scalar::F32);
        let word = |at: u32| match (at * 37 + resource.memory.as_u32() * 11) % 61 {
            number if is_float => (number as f32 / 64.0).to_bits(),
            number => number,
        };
        data.bind(binding, (0..length).map(word));
    }
    Ok(data)
}

fn check(device: &Device, path: &str) -> Result {
    let source = Source::open(path)?;
    let original = kerneline::read(&source, &Options::default())?;
    let data = data_of(&source.text(), &original.kernel)?;
    if data
        .bindings()
        .any(|(own, buffer, _)| data.bindings().any(|it| it.1 == buffer && it.0 != own))
    {
        println!("{path}: left out, since WebGPU forbids its overlapping bindings");
        return Ok(());
    }
    let mut expected = data.clone();
    interpret::run_all(&original.dispatches()?, &mut expected, &Default::default())?;
    for level in [Level::O0, Level::O2, Level::O3] {
        let output = kerneline::compile(&source, &options(level))?;
        let found = launch(&output.shaders, &original.kernel, &data, on(device))?;
        let scale = if original.kernel.is_program() { 1e-3 } else { 0.0 };
        close_words(&expected, &found, TOLERANCE, scale)
            .map_err(|cause| format!("-{level:?}: {cause}"))?;
    }
    Ok(())
}

/// Every other kernel goes through the compiler once more, from WGSL to WGSL.
fn generated(device: &Device, seed: u64, folder: Option<&&str>) -> Result<bool> {
    let case = Case::new(&bytes_of_seed(seed), Flavor::Portable);
    let writers = &[properties::Writer::Wgsl; 2][..=seed as usize % 2];
    let shader = properties::written_agrees(&case, writers, on(device));
    let text = shader.map_err(|it| it.to_string())?.map(|shader| shader.wgsl);
    if let Some((folder, text)) = folder.zip(text.as_ref()) {
        std::fs::write(Path::new(folder).join(format!("{seed}.wgsl")), text)?;
    }
    Ok(text.is_some())
}

/// The speed-ups of `-O2` and `-O3`: the median ratios of turns that all three forms take.
fn speed_ups(device: &Device, path: &str) -> Result<[f64; 2]> {
    let source = Source::open(path)?;
    let (written, data) = (source.text(), kerneline::read_launch_lines(&source.text(), "cpu")?);
    let mut expected = data.clone();
    device.run(&written, &mut expected)?;
    let mut forms = vec![device.prepare(&written, &data)?];
    for level in [Level::O2, Level::O3] {
        let (text, mut found) =
            (kerneline::compile(&source, &options(level))?.shaders.remove(0).wgsl, data.clone());
        device.run(&text, &mut found)?;
        same_words(&expected, &found, TOLERANCE)?;
        forms.push(device.prepare(&text, &data)?);
    }
    forms.iter().try_for_each(|form| device.time(form, 1).map(drop))?;
    let times =
        Duration::from_millis(20).div_duration_f64(device.time(&forms[0], 1)?).ceil() as u32;
    let (start, mut turns) = (Instant::now(), Vec::new());
    while turns.len() < 5 || start.elapsed() < Duration::from_secs(2) {
        turns.push(forms.iter().map(|form| device.time(form, times)).collect::<Result<Vec<_>>>()?);
    }
    Ok([1, 2].map(|form| {
        let mut ratios =
            Vec::from_iter(turns.iter().map(|turn| turn[0].div_duration_f64(turn[form])));
        ratios.sort_by(f64::total_cmp);
        ratios[ratios.len() / 2]
    }))
}

/// Whether all went well.
fn run(arguments: &[&str]) -> Result<bool> {
    let (device, mut failures) = (Device::open()?, 0);
    println!("{}", device.name);
    let mut fail = |name: &dyn std::fmt::Display, cause| {
        println!("{name}: FAILED: {cause}");
        failures += 1;
    };
    match *arguments {
        ["check", ref paths @ ..] => {
            paths
                .iter()
                .for_each(|path| check(&device, path).unwrap_or_else(|cause| fail(path, cause)));
            println!("{failures} of {} files failed", paths.len());
        }
        ["generated", start, end, ref folder @ ..] => {
            let mut agreed = 0;
            for seed in start.parse()?..end.parse()? {
                match generated(&device, seed, folder.first()) {
                    Ok(has_run) => agreed += u32::from(has_run),
                    Err(cause) => fail(&seed, cause),
                }
            }
            println!("{agreed} kernels agree, and {failures} failed");
        }
        ["time", ref paths @ ..] => {
            let mut logarithms = [0.0; 2];
            for path in paths {
                let [second, third] =
                    speed_ups(&device, path).map_err(|cause| format!("{path}: {cause}"))?;
                println!("{path}: -O2 {second:.2}, -O3 {third:.2}");
                logarithms = [logarithms[0] + second.ln(), logarithms[1] + third.ln()];
            }
            let [second, third] = logarithms.map(|sum| (sum / paths.len() as f64).exp());
            println!("geometric mean: -O2 {second:.2}, -O3 {third:.2}");
        }
        _ => return Err(USAGE.into()),
    }
    Ok(failures == 0)
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match run(&Vec::from_iter(arguments.iter().map(String::as_str)))
        .inspect_err(|it| eprintln!("error: {it}"))
    {
        Ok(true) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}
