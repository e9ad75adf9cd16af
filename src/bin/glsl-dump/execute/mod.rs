//! The subcommands that execute a kernel, and the setting up that they share.

mod bench;
mod check;
mod inputs;
mod numbers;
mod run;
mod slot;
mod tune;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use kerneline::ir::interpret::Data;
use kerneline::ir::{Diagnostic, Kernel, Launch, Scalar, Space};
use kerneline::runtime::{self, Api, Device, DeviceOptions, Pipeline};
use kerneline::{Error, Language, Level, Module, Options, Output, Schedule, Source};

use self::inputs::{Argument, Inputs};
use crate::console::Console;
use crate::destination::{Files, Format};
use crate::flags::CompileFlags;
use crate::values;

type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Subcommand)]
pub enum Execute {
    /// Run a kernel on .npy files and numbers
    #[command(after_help = run::EXAMPLES)]
    Run(run::Run),
    /// Check the optimized form against the original, for results, races and bounds
    #[command(after_help = check::EXAMPLES)]
    Check(check::Check),
    /// Time the original and the optimized form side by side
    #[command(after_help = bench::EXAMPLES)]
    Bench(bench::Bench),
    /// Find the fastest schedule on this device, and save it for --schedule
    #[command(after_help = tune::EXAMPLES)]
    Tune(tune::Tune),
}

impl Execute {
    pub fn run(&self, console: &Console) -> Result {
        match self {
            Self::Run(command) => command.run(console),
            Self::Check(command) => command.run(console),
            Self::Bench(command) => command.run(console),
            Self::Tune(command) => command.run(console),
        }
    }
}

#[derive(Args)]
struct JobFlags {
    /// .kir, .comp, .glsl, .cs, .wgsl or .spv
    file: PathBuf,
    /// Give an array, block member, uniform or extent: FILE.npy, numbers such as 1,2.5, or zeros:64x64
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = values::assignment, help_heading = "Data")]
    args: Vec<(String, String)>,
    /// The workgroups to dispatch, for a kernel without `forall` [default: 1,1,1]
    #[arg(long, value_name = "X,Y,Z", value_parser = Schedule::parse_workgroup, help_heading = "Data")]
    groups: Option<[u32; 3]>,
    /// Take the data from the file's `//!` launch lines, at this size [default: if there is no --arg]
    #[arg(long, value_name = "NAME", help_heading = "Data")]
    size: Option<String>,
    /// The device: its position, or a part of its name [default: the first GPU]
    #[arg(long, value_name = "NAME", help_heading = "Device")]
    device: Option<String>,
    #[command(flatten)]
    compile: CompileFlags,
}

/// A kernel that has been read, with its arguments.
struct Job<'a> {
    flags: &'a JobFlags,
    console: &'a Console,
    language: Language,
    module: Module,
    options: Options,
    arguments: Vec<Argument>,
    /// Whether a driver can take the source's own text.
    is_plain_glsl: bool,
}

impl<'a> Job<'a> {
    fn new(flags: &'a JobFlags, console: &'a Console) -> Result<Self> {
        let source: Source = flags.compile.source(&flags.file)?;
        let mut options = flags.compile.options()?;
        let mut arguments = flags.args.iter().map(Argument::read).collect::<Result<Vec<_>>>()?;
        if source.language == Language::Kir {
            inputs::specialize(&source, &mut arguments, &mut options);
        }
        let mut module = kerneline::read(&source, &options)?;
        module.warnings.iter().for_each(|warning| console.message(warning));
        let mut is_plain_glsl = source.language == Language::Glsl
            && options.defines.is_empty()
            && options.undefines.is_empty()
            && module.includes.is_empty();
        for kernel in &mut module.kernels {
            is_plain_glsl &= !assign_bindings(kernel);
            if flags.groups.is_some() && kernel.launch != Launch::Groups {
                return Err(Error::new(
                    "a `forall` works out its groups, so --groups doesn't apply",
                ));
            }
        }
        Ok(Self {
            flags,
            console,
            language: source.language,
            module,
            options,
            arguments,
            is_plain_glsl,
        })
    }

    /// Fails if one of `outputs` would replace a source or another of them.
    fn claim<'p>(&self, outputs: impl IntoIterator<Item = &'p Path>, format: Format) -> Result {
        let mut files = Files::default();
        files.add_inputs(self.module.includes.iter().chain([&self.flags.file]));
        outputs.into_iter().try_for_each(|path| files.claim(path, format))
    }

    fn error(&self, cause: Diagnostic) -> Error {
        Error::at(cause, self.module.sources.clone())
    }

    /// Opens OpenGL ES, unless the target, the source or its doubles call for desktop GL.
    fn device(&self) -> runtime::Result<Device> {
        let has_doubles =
            |kernel: &Kernel| kernel.values.values().any(|value| value.ty.scalar == Scalar::F64);
        let is_es = match self.options.target.or(self.module.version()) {
            Some(version) => version.es,
            None => !self.module.kernels.iter().any(has_doubles),
        };
        let mut options = DeviceOptions::default();
        options.api = if is_es { Api::Es } else { Api::Desktop };
        options.device.clone_from(&self.flags.device);
        Device::open(&options)
    }

    /// The device, or `None` after a note on why only the interpreter can run the kernel.
    fn device_if_any(&self) -> Result<Option<Device>> {
        let mut memories = self.module.kernels.iter().flat_map(|kernel| kernel.memories.values());
        let unbindable = memories.find(|data| {
            matches!(data.space, Space::Image | Space::Texture | Space::Counter { .. })
        });
        let why = match unbindable {
            Some(data) => format!("`{}` is no buffer", data.name),
            None => match self.device() {
                Err(missing @ runtime::Error::NoDriver(_)) => missing.to_string(),
                opened => return Ok(Some(opened?)),
            },
        };
        self.console.note(&format!("using the interpreter alone, because of this: {why}"));
        Ok(None)
    }

    /// What the launch lines and the arguments give. `made_up` is the seed for the rest, if any.
    fn inputs(&self, default_size: &str, made_up: Option<u64>) -> Result<Inputs<'_>> {
        let mut data = match self.launch_lines() {
            Some(text) => kerneline::read_launch_lines(
                text,
                self.flags.size.as_deref().unwrap_or(default_size),
            )?,
            None if self.flags.size.is_some() => {
                return Err(Error::new("--size needs `//!` launch lines, and the file has none"));
            }
            None => Data::default(),
        };
        data.groups = self.flags.groups.unwrap_or(data.groups);
        let mut inputs = Inputs::new(&self.module.kernels, data);
        inputs.give(&self.options.set, &self.arguments, made_up, self.console)?;
        Ok(inputs)
    }

    fn launch_lines(&self) -> Option<&str> {
        let text =
            &self.module.sources.files().first().filter(|_| self.language != Language::SpirV)?.text;
        let has_some = text.lines().any(|line| {
            ["//! groups ", "//! buffer "].iter().any(|start| line.trim_start().starts_with(start))
        });
        (has_some && (self.flags.size.is_some() || self.flags.args.is_empty())).then_some(text)
    }

    /// Data for timing: the size `cpu` or `gpu` of the launch lines, as suits the device.
    fn timing_data(&self, device: &Device) -> Result<Data> {
        if self.launch_lines().is_none()
            && self.flags.args.is_empty()
            && self.flags.groups.is_none()
        {
            self.console.note("the made-up data is tiny: give real sizes with --arg and --groups");
        }
        Ok(self.inputs(if device.info().is_software() { "cpu" } else { "gpu" }, Some(0))?.data)
    }

    /// Optimizes for the target, and shows the warnings that reading has not given already.
    fn compile(&self) -> Result<Output> {
        let output = self.module.clone().compile(&self.options)?;
        let new = output.warnings.iter().skip(self.module.warnings.len());
        new.for_each(|warning| self.console.message(warning));
        Ok(output)
    }

    /// The optimized form on the device, after the optimizer's warnings.
    fn optimized(&self, device: &Device) -> Result<Pipeline> {
        let pipeline = device.compile(&self.module, &self.options)?;
        // Pipelines are cached without warnings. An error here is a limit that the device lacks.
        self.compile().ok();
        Ok(pipeline)
    }

    /// The source's own text where the driver takes that, and otherwise its translation at `-O0`.
    fn original(&self, device: &Device) -> Result<Pipeline> {
        let text = || &self.module.sources.files()[0].text;
        if self.is_plain_glsl
            && let Ok(pipeline) = Pipeline::from_glsl(device, text(), &self.module.kernels[0])
        {
            return Ok(pipeline);
        }
        let mut options = self.options.clone();
        (options.level, options.schedule) = (Level::O0, Schedule::default());
        options.no_bounds_checks = true;
        Ok(device.compile(&self.module, &options)?)
    }
}

/// Gives free bindings to the blocks that leave theirs to the host, and says whether there were any.
fn assign_bindings(kernel: &mut Kernel) -> bool {
    let blocks = kernel
        .memories
        .iter()
        .filter(|(_, data)| matches!(data.space, Space::Buffer(_) | Space::UniformBlock(_)));
    let unbound =
        Vec::from_iter(blocks.filter(|(_, data)| data.binding.is_none()).map(|(memory, _)| memory));
    for &memory in &unbound {
        let is_storage = kernel[memory].is_storage();
        let alike = kernel.memories.values().filter(|other| other.is_storage() == is_storage);
        kernel[memory].binding =
            Some(alike.filter_map(|other| Some(other.bindings()?.end)).max().unwrap_or(0));
    }
    !unbound.is_empty()
}

/// A bar of a thousand steps, which shows on a terminal only.
fn progress_bar(title: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {percent:>3}% {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    ProgressBar::new(1000)
        .with_style(style)
        .with_prefix(title)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

/// A positive number of seconds.
fn seconds(text: &str) -> Result<Duration, String> {
    let duration = text
        .trim_end_matches('s')
        .parse()
        .ok()
        .filter(|&seconds| seconds <= 1e6)
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| format!("`{text}` is no number of seconds"))
}

fn milliseconds(time: Duration) -> String {
    format!("{:.3} ms", 1e3 * time.as_secs_f64())
}
