//! The kernels as written, after spirv-opt and after Kerneline, side by side: `cargo bench --bench kernels`.

mod chart;
mod mobile;
mod peer;
mod table;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use kerneline::runtime::{Api, Device, DeviceOptions, Pipeline, Reference, Workload};
use kerneline::{Gpu, Level, Module, Options, Source};

use table::{Row, Table};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const COLUMNS: [&str; 4] = ["spirv-opt", "-O2", "-O3", "Tuned"];
const TURNS: u32 = 7;

/// Times shaders that have launch lines, after checking each form's results against the original's.
#[derive(Parser)]
struct Flags {
    /// Only the kernels whose names contain one of these
    names: Vec<String>,
    /// The folder of the .comp files
    #[arg(long, value_name = "DIR", default_value = "benches/kernels")]
    kernels: PathBuf,
    /// The size in their launch lines [default: cpu on a software driver, otherwise gpu]
    #[arg(long)]
    size: Option<String>,
    /// The cost model [default: the device's]
    #[arg(long, value_parser = gpu)]
    gpu: Option<Gpu>,
    /// The device: its position, or a part of its name
    #[arg(long)]
    device: Option<String>,
    /// Use desktop GL, not OpenGL ES
    #[arg(long)]
    desktop: bool,
    /// Promise neither Kerneline nor spirv-opt that buffers are distinct
    #[arg(long)]
    may_alias: bool,
    /// The time to tune each kernel for; 0 leaves tuning out
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    tune: u16,
    /// The least time to measure each kernel for
    #[arg(long, value_name = "SECONDS", default_value = "2")]
    measure: u16,
    /// Take spirv-opt's outputs from a folder, in place of running its tools
    #[arg(long, value_name = "DIR")]
    round_trips: Option<PathBuf>,
    /// Only write spirv-opt's outputs to a folder, for a machine without its tools
    #[arg(long, value_name = "DIR", conflicts_with = "round_trips")]
    save_round_trips: Option<PathBuf>,
    /// Draw the speed-ups as an SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// In place of timing, count with the Adreno and Mali compilers that benches/mobile/setup.sh has put in a folder
    #[arg(long, value_name = "DIR")]
    mobile: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn gpu(name: &str) -> std::result::Result<Gpu, &'static str> {
    let found = Gpu::NAMED.iter().find(|&&(known, _)| known == name);
    found.map(|&(_, gpu)| gpu).ok_or("there is no such cost model")
}

/// One kernel of the benchmark.
struct Case {
    name: String,
    text: String,
    module: Module,
}

impl Case {
    fn open(path: &Path) -> Result<Self> {
        let source = Source::open(path)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self {
            name,
            text: source.text(),
            module: kerneline::read(&source, &Options::default())?,
        })
    }
}

impl Flags {
    fn cases(&self) -> Result<Vec<Case>> {
        let entries = fs::read_dir(&self.kernels)
            .map_err(|cause| format!("{}: {cause}", self.kernels.display()))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.retain(|path| {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let is_named =
                self.names.is_empty() || self.names.iter().any(|name| stem.contains(name));
            is_named && path.extension().is_some_and(|extension| extension == "comp")
        });
        paths.sort();
        if paths.is_empty() {
            return Err("no kernel matches".into());
        }
        paths.iter().map(|path| Case::open(path)).collect()
    }

    fn options(&self, level: Level, gpu: Gpu) -> Options {
        let mut options = Options::default();
        (options.level, options.gpu, options.no_alias) = (level, Some(gpu), !self.may_alias);
        options
    }

    /// `None` where the tools are missing.
    fn round_trip(&self, case: &Case) -> Result<Option<String>> {
        let Some(folder) = &self.round_trips else {
            return peer::round_trip(case, !self.may_alias);
        };
        let path = folder.join(self.round_trip_name(case));
        Ok(Some(fs::read_to_string(&path).map_err(|cause| format!("{}: {cause}", path.display()))?))
    }

    fn round_trip_name(&self, case: &Case) -> String {
        format!("{}{}.comp", case.name, if self.may_alias { ".may-alias" } else { "" })
    }

    fn measure(&self, device: &Device, case: &Case, size: &str, gpu: Gpu) -> Result<Row> {
        let data = kerneline::read_launch_lines(&case.text, size)?;
        // Every form is plain text under the original's bindings and group count, as an application has it.
        let link = |glsl: &str| Pipeline::from_glsl(device, glsl, &case.module.kernel);
        let optimized = |options: &Options| -> Result<Pipeline> {
            Ok(link(&case.module.clone().compile(options)?.shaders[0].glsl)?)
        };
        let original = link(&case.text)?;
        let mut options = self.options(Level::O2, gpu);
        let mut forms = vec![self.round_trip(case)?.map(|glsl| link(&glsl)).transpose()?];
        forms.extend([
            Some(optimized(&options)?),
            Some(optimized(&self.options(Level::O3, gpu))?),
            None,
        ]);
        let mut schedule = String::new();
        if self.tune > 0 {
            let tuning = device.tune(
                &case.module,
                &options,
                &data,
                Duration::from_secs(self.tune.into()),
                |_| (),
            )?;
            tuning.best.apply(&mut options);
            schedule = tuning.trials[0].to_string();
            forms[3] = Some(optimized(&options)?);
        }

        let reference = Reference::new(&case.module, &original, &data)?;
        for (column, form) in COLUMNS.iter().zip(&forms) {
            if let Some(form) = form
                && let Some(difference) = reference.difference(form)?
            {
                return Err(format!("{column} gives wrong results: {difference}").into());
            }
        }
        let runners = Vec::from_iter(std::iter::once(&original).chain(forms.iter().flatten()));
        let times = Workload::new(device, &data)?.race(
            &runners,
            TURNS,
            Duration::from_secs(self.measure.into()),
            |_| (),
        )?;
        let mut speed_ups = times[1..].iter().map(|&time| times[0].div_duration_f64(time));
        let speed_ups =
            std::array::from_fn(|column| forms[column].as_ref().and_then(|_| speed_ups.next()));
        Ok(Row { name: case.name.clone(), original: Some(times[0]), speed_ups, schedule })
    }

    fn time(&self, cases: &[Case]) -> Result {
        let mut options = DeviceOptions::default();
        (options.device, options.cache_dir) = (self.device.clone(), None);
        options.api = if self.desktop { Api::Desktop } else { Api::Es };
        let device = Device::open(&options)?;
        let info = device.info();
        let size = self.size.as_deref().unwrap_or(if info.is_software() { "cpu" } else { "gpu" });
        let gpu = self.gpu.unwrap_or(info.gpu);
        let promise = if self.may_alias { "" } else { " --no-alias" };
        let profile = format!("{gpu:?}").to_lowercase();
        println!("{}, {}; size `{size}`; `--gpu {profile}{promise}`\n", info.renderer, info.driver);
        let mut table = Table::start();
        for case in cases {
            table.push(
                self.measure(&device, case, size, gpu)
                    .map_err(|cause| format!("{}: {cause}", case.name))?,
            );
        }
        let rows = table.finish();
        match &self.chart {
            Some(path) => Ok(fs::write(path, chart::draw(&info.renderer, &rows))?),
            None => Ok(()),
        }
    }

    fn run(&self) -> Result {
        let cases = self.cases()?;
        if let Some(folder) = &self.save_round_trips {
            fs::create_dir_all(folder)?;
            return cases.iter().try_for_each(|case| {
                let glsl = self.round_trip(case)?.ok_or("there is nothing to save")?;
                Ok(fs::write(folder.join(self.round_trip_name(case)), glsl)?)
            });
        }
        match &self.mobile {
            Some(compilers) => mobile::count(self, &cases, compilers),
            None => self.time(&cases),
        }
    }
}

fn main() -> ExitCode {
    let outcome = Flags::parse().run().inspect_err(|cause| eprintln!("error: {cause}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
