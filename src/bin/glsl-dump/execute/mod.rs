//! The subcommands that execute a kernel, and the setting up that they share.

mod argument;
mod bench;
mod check;
mod driver;
mod footprint;
mod inputs;
mod numbers;
mod picture;
mod results;
mod run;
mod slot;
mod texels;
mod tune;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use kerneline::flags::CompileFlags;
use kerneline::ir::interpret::{Binding, Data};
use kerneline::ir::{
    Block, DataType, Diagnostic, Kernel, Launch, Layout, MemoryData, Packing, Scalar, Space,
};
use kerneline::runtime::{self, Device};
use kerneline::{Error, Language, Module, Options, Output, Schedule, Source, Version};

use self::argument::Argument;
use self::inputs::{Inputs, TextureFlags};
use crate::console::Console;
use crate::destination::{Files, Format};
use crate::values;

type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Subcommand)]
pub enum Execute {
    /// Run a kernel on pictures, .npy files and numbers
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
    /// Give an array, image, block member, uniform or extent: a .npy, PNG or JPEG file, numbers such as 1,2.5, zeros:64x64 or random:64x64
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = values::assignment, help_heading = "Data")]
    args: Vec<(String, String)>,
    /// The workgroups to dispatch, for a kernel without `forall` [default: those that cover the images, or 1,1,1]
    #[arg(long, value_name = "X,Y,Z", value_parser = Schedule::parse_workgroup, help_heading = "Data")]
    groups: Option<[u32; 3]>,
    /// Take the data from the file's `//!` launch lines, at this size [default: if there is no --arg]
    #[arg(long, value_name = "NAME", help_heading = "Data")]
    size: Option<String>,
    #[command(flatten)]
    textures: TextureFlags,
    /// The device: its position, or a part of its name [default: the first GPU]
    #[arg(long, value_name = "NAME", help_heading = "Device")]
    device: Option<String>,
    #[command(flatten)]
    compile: CompileFlags,
}

/// A kernel that has been read.
struct Job<'a> {
    flags: &'a JobFlags,
    console: &'a Console,
    language: Language,
    module: Module,
    options: Options,
    /// The files that the arguments come from, with the arguments' names.
    files: Vec<(String, PathBuf)>,
    /// No data, but how the device lays out the blocks that leave it the choice.
    layouts: Data,
    /// The uniform structs that have become blocks.
    exposed: Vec<String>,
    /// Whether the module has the bindings and the layouts of the source's own text.
    has_own_interface: bool,
    /// Whether the source is GLSL that a GL driver takes.
    is_for_gl: bool,
}

impl<'a> Job<'a> {
    /// The arguments come apart from it, since they may be large and are soon done with.
    fn new(flags: &'a JobFlags, console: &'a Console) -> Result<(Self, Vec<Argument>)> {
        let source: Source = crate::input::source(&flags.file, &flags.compile)?;
        let mut options = flags.compile.options()?;
        if options.wgsl || options.vulkan.is_some() {
            return Err(Error::new(
                "kernels run on GL here: leave out this --target, and give the build's other flags",
            ));
        }
        let mut arguments = flags.args.iter().map(Argument::read).collect::<Result<Vec<_>>>()?;
        let files = arguments.iter().filter(|argument| argument.numbers.file().is_some());
        let files = files.map(|it| (it.name.clone(), PathBuf::from(&it.text))).collect();
        let types = match source.language {
            Language::Kir => argument::specialize(&source, &mut arguments, &mut options),
            _ => Default::default(),
        };
        let mut read = kerneline::read(&source, &options);
        let is_vulkan_glsl = read.as_ref().is_ok_and(Module::is_vulkan_glsl);
        if is_vulkan_glsl {
            options.target = options.target.or(Some(Version::ES310));
            read = kerneline::read(&source, &options);
        }
        let mut module = read.inspect_err(|_| {
            for name in types.keys().filter(|&name| types[name] == Scalar::F64) {
                console.note(&format!(
                    "`{name}` is f64, as its data is: --set {name}=f32 would round that"
                ));
            }
        })?;
        let mut frozen = module.frozen.iter().filter_map(|it| it.name.as_ref());
        if let Some(name) = frozen.find(|&name| arguments.iter().any(|it| it.name == *name)) {
            return Err(Error::new(format!("`{name}` is compiled in, so give it with --set")));
        }
        module.warnings.iter().for_each(|warning| console.message(warning));
        let exposed = expose_members(&mut module.kernel, &arguments);
        let has_own_interface = !assign_bindings(&mut module.kernel);
        if flags.groups.is_some() && module.kernel.launch != Launch::Groups {
            return Err(Error::new("a `forall` works out its groups, so --groups doesn't apply"));
        }
        let (language, layouts) = (source.language, Data::default());
        let is_for_gl = language == Language::Glsl && !is_vulkan_glsl;
        Ok((
            Self {
                flags,
                console,
                language,
                module,
                options,
                files,
                layouts,
                exposed,
                has_own_interface,
                is_for_gl,
            },
            arguments,
        ))
    }

    /// Fails if one of `outputs` would replace an input or another of them, or is misnamed.
    fn claim<'p>(&self, outputs: impl IntoIterator<Item = (&'p Path, Format)>) -> Result {
        let mut files = Files::default();
        files.add_inputs(self.module.includes.iter().chain([&self.flags.file]));
        files.add_inputs(self.files.iter().map(|file| &file.1).chain(self.flags.compile.files()));
        outputs.into_iter().try_for_each(|(path, format)| files.claim(path, format))
    }

    fn warn(&self, warnings: Vec<Diagnostic>) {
        warnings
            .into_iter()
            .for_each(|warning| self.console.message(self.error(warning).message()));
    }

    /// An error in the source. If it speaks of a texture, it also names that one's file.
    fn error(&self, mut cause: Diagnostic) -> Error {
        let textures = self.module.kernel.memories.values().filter(|it| it.space == Space::Texture);
        for name in textures.map(|texture| &texture.name) {
            if let Some((_, path)) = self.files.iter().rfind(|file| file.0 == *name)
                && cause.message.contains(&format!("`{name}`"))
            {
                cause = cause.help(format!("`{name}` is `{}`", path.display()));
            }
        }
        Error::at(cause, self.module.sources.clone())
    }

    fn failure(&self, error: runtime::Error) -> Error {
        match error {
            runtime::Error::Launch(error) => self.error(error.message().diagnostic().clone()),
            other => other.into(),
        }
    }

    /// What the launch lines and the arguments give. `made_up` is the seed for the rest, if any.
    fn inputs(
        &self,
        arguments: &[Argument],
        default_size: &str,
        made_up: Option<u64>,
    ) -> Result<Inputs<'_>> {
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
        let memories = self.module.kernel.memories.values();
        for block in memories.filter(|memory| Layout::of(memory).is_open()) {
            data.set_packing(block, self.layouts.layout(block).packing);
        }
        let has_groups = self.flags.groups.is_some() || self.launch_lines().is_some();
        let mut inputs = Inputs::new(&self.module.kernel, &self.flags.textures, data, has_groups);
        if self.launch_lines().is_none()
            && arguments.iter().any(|it| it.numbers.picture().is_some())
        {
            inputs.take_settings(self.text().unwrap_or_default(), arguments);
        }
        inputs.give(&self.options.set, arguments, made_up)?;
        Ok(inputs)
    }

    fn tell(&self, inputs: &Inputs) {
        inputs.notes.iter().for_each(|note| self.console.note(note));
    }

    fn text(&self) -> Option<&str> {
        Some(
            &self.module.sources.files().first().filter(|_| self.language != Language::SpirV)?.text,
        )
    }

    fn launch_lines(&self) -> Option<&str> {
        let text = self.text()?;
        let has_some = text.lines().any(|line| {
            ["//! groups ", "//! buffer ", "//! image ", "//! texture "]
                .iter()
                .any(|start| line.trim_start().starts_with(start))
        });
        (has_some && (self.flags.size.is_some() || self.flags.args.is_empty())).then_some(text)
    }

    /// Data for timing: the size `cpu` or `gpu` of the launch lines, as suits the device.
    fn timing_data(&self, arguments: Vec<Argument>, device: &Device) -> Result<Data> {
        if self.launch_lines().is_none()
            && self.flags.args.is_empty()
            && self.flags.groups.is_none()
        {
            self.console.note("the made-up data is tiny: give real sizes with --arg and --groups");
        }
        let size = if device.info().is_software() { "cpu" } else { "gpu" };
        Ok(self.inputs(&arguments, size, Some(0)).inspect(|inputs| self.tell(inputs))?.data)
    }

    /// Optimizes for the target, and shows the warnings that reading has not given already.
    fn compile(&self) -> Result<Output> {
        let mut options = self.options.clone();
        // Doubles need desktop GL, where the device gets them too.
        options.target =
            options.target.or(self.module.version()).or((!self.is_es()).then_some(Version::GL450));
        let output = self.module.clone().compile_to_run(&options)?;
        let new = output.warnings.iter().skip(self.module.warnings.len());
        new.for_each(|warning| self.console.message(warning));
        Ok(output)
    }
}

/// Makes a block of each uniform struct, as push constants become, of which an argument names a member.
/// Returns their names.
fn expose_members(kernel: &mut Kernel, arguments: &[Argument]) -> Vec<String> {
    let mut exposed = Vec::new();
    for data in kernel
        .memories
        .values_mut()
        .filter(|it| it.space == Space::Uniform && it.initial.is_empty())
    {
        let DataType::Struct(fields) = &data.ty else { continue };
        let is_member = |argument: &Argument| {
            let own =
                argument.name.strip_prefix(&format!("{}.", data.name)).unwrap_or(&argument.name);
            fields.members.iter().any(|member| member.name == own)
        };
        if arguments.iter().any(is_member) {
            let block = Block { packing: Packing::Std140, anonymous: false };
            (data.space, data.location) = (Space::UniformBlock(block), None);
            exposed.push(data.name.clone());
        }
    }
    exposed
}

/// Gives free bindings to the blocks, images and samplers that leave theirs to the host, and says whether there were any.
fn assign_bindings(kernel: &mut Kernel) -> bool {
    let kind = |data: &MemoryData| match data.space {
        Space::Buffer(_) | Space::Ndarray(_) => Some(Binding::Storage(0)),
        Space::UniformBlock(_) => Some(Binding::UniformBlock(0)),
        Space::Image => Some(Binding::Image(0)),
        Space::Texture => Some(Binding::Texture(0)),
        _ => None,
    };
    let is_unbound = |data: &MemoryData| data.binding.is_none() && kind(data).is_some();
    let unbound = Vec::from_iter(kernel.memories.keys().filter(|&it| is_unbound(&kernel[it])));
    for &memory in &unbound {
        let alike = kernel.memories.values().filter(|other| kind(other) == kind(&kernel[memory]));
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
