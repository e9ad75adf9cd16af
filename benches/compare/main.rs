//! The kernels as written, after spirv-opt and after Kerneline, side by side: `cargo bench --bench kernels`.

mod chart;
mod mobile;
mod peer;
mod table;
mod vulkan;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use kerneline::runtime::{Api, Device, DeviceOptions, Pipeline, Reference, Workload};
use kerneline::{Gpu, Level, Module, Options, Source};

use peer::Product;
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
    /// Use Vulkan, with glslang's SPIR-V as the input of both optimizers. Nothing is tuned
    #[arg(long, conflicts_with_all = ["desktop", "mobile"])]
    vulkan: bool,
    /// Promise neither Kerneline nor spirv-opt that buffers are distinct
    #[arg(long)]
    may_alias: bool,
    /// The time to tune each kernel for; 0 leaves tuning out
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    tune: u16,
    /// The least time to measure each kernel for
    #[arg(long, value_name = "SECONDS", default_value = "2")]
    measure: u16,
    /// Take the outputs of spirv-opt and its tools from a folder, in place of running them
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

    /// What the peer's tools make of a case, now or earlier. `None` where they are missing.
    fn by_tools(&self, case: &Case, product: Product) -> Result<Option<Vec<u8>>> {
        let Some(folder) = &self.round_trips else {
            return peer::make(case, product, !self.may_alias);
        };
        let path = folder.join(product.file_name(case, !self.may_alias));
        Ok(Some(fs::read(&path).map_err(|cause| format!("{}: {cause}", path.display()))?))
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
        let peer = self.by_tools(case, Product::RoundTrip)?.map(String::from_utf8).transpose()?;
        let mut forms = vec![peer.map(|glsl| link(&glsl)).transpose()?];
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
        Ok(Row::new(&case.name, &times, std::array::from_fn(|at| forms[at].is_some()), schedule))
    }

    fn time_on_gl(&self, cases: &[Case]) -> Result {
        let mut options = DeviceOptions::default();
        (options.device, options.cache_dir) = (self.device.clone(), None);
        options.api = if self.desktop { Api::Desktop } else { Api::Es };
        let device = Device::open(&options)?;
        let info = device.info();
        let title = format!("{}, {}", info.renderer, info.driver);
        let measure = |case: &Case, size: &str, gpu| self.measure(&device, case, size, gpu);
        self.tabulate(cases, &title, info.is_software(), info.gpu, measure)
    }

    /// Prints what `measure` gives for each case, at the size and with the cost model for a device.
    fn tabulate(
        &self,
        cases: &[Case],
        device: &str,
        is_software: bool,
        own: Gpu,
        measure: impl Fn(&Case, &str, Gpu) -> Result<Row>,
    ) -> Result {
        let size = self.size.as_deref().unwrap_or(if is_software { "cpu" } else { "gpu" });
        let gpu = self.gpu.unwrap_or(own);
        let promise = if self.may_alias { "" } else { " --no-alias" };
        let profile = format!("{gpu:?}").to_lowercase();
        println!("{device}; size `{size}`; `--gpu {profile}{promise}`\n");
        let mut table = Table::start();
        for case in cases {
            table
                .push(measure(case, size, gpu).map_err(|cause| format!("{}: {cause}", case.name))?);
        }
        let rows = table.finish();
        match &self.chart {
            Some(path) => Ok(fs::write(path, chart::draw(device, &rows))?),
            None => Ok(()),
        }
    }

    fn run(&self) -> Result {
        let cases = self.cases()?;
        if let Some(folder) = &self.save_round_trips {
            fs::create_dir_all(folder)?;
            let products: &[_] = match self.vulkan {
                true => &[Product::Module, Product::Optimized],
                false => &[Product::RoundTrip],
            };
            for (case, &product) in cases.iter().flat_map(|it| std::iter::repeat(it).zip(products))
            {
                let bytes = self.by_tools(case, product)?.ok_or("there is nothing to save")?;
                fs::write(folder.join(product.file_name(case, !self.may_alias)), bytes)?;
            }
            return Ok(());
        }
        match &self.mobile {
            Some(compilers) => mobile::count(self, &cases, compilers),
            None if self.vulkan => vulkan::time(self, &cases),
            None => self.time_on_gl(&cases),
        }
    }
}

fn main() -> ExitCode {
    let outcome = Flags::parse().run().inspect_err(|cause| eprintln!("error: {cause}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
