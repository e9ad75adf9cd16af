//! The main job: compiles each file, and delivers its result.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use kerneline::files::{Changes, Set};
use kerneline::flags::CompileFlags;
use kerneline::{Error, Options, Output, Shader, ir};
use rayon::prelude::*;

use crate::console::{self, Console};
use crate::depfile::Depfile;
use crate::destination::{self, Destination, Files, Format};
use crate::input::{self, is_standard_stream};
use crate::{annotate, bad_usage, explain};

#[derive(Args)]
pub struct Compile {
    /// .kir, .comp, .glsl, .cs, .wgsl or .spv; `-` with --from for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write to a file, or into a folder if there are several inputs or OUT ends in `/`
    #[arg(short, long, value_name = "OUT", help_heading = "Output")]
    output: Option<PathBuf>,
    /// What to write [default: spv or wgsl if OUT ends so, wgsl for that target, otherwise glsl]
    #[arg(long, value_name = "WHAT", help_heading = "Output")]
    emit: Option<Emit>,
    /// Write what each output depends on, for Make and Ninja
    #[arg(long, value_name = "FILE", requires = "output", help_heading = "Output")]
    depfile: Option<PathBuf>,
    /// Say of each load why it was removed, or which write keeps it
    #[arg(long, help_heading = "Output")]
    explain: bool,
    /// Show the loads, stores and time of each pass
    #[arg(long, help_heading = "Output")]
    stats: bool,
    #[command(flatten)]
    flags: CompileFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// The optimized shader
    Glsl,
    /// The same as a SPIR-V binary, for Vulkan
    Spv,
    /// The same as WGSL, for WebGPU
    Wgsl,
    /// The optimized IR, which reads back as a .kir file
    Kir,
    /// Bindings, uniforms, workgroup size, how to launch, and statistics
    Json,
    /// The source, with each load marked as removed or kept
    Annotated,
}

impl Emit {
    /// A shader that is passed through has no IR and no remarks to show.
    fn needs_ir(self) -> bool {
        matches!(self, Self::Kir | Self::Annotated)
    }

    fn format(self) -> Format {
        match self {
            Self::Glsl => Format::Glsl,
            Self::Spv => Format::SpirV,
            Self::Wgsl => Format::Wgsl,
            Self::Kir => Format::Kir,
            Self::Json => Format::Json,
            Self::Annotated => Format::Text,
        }
    }
}

impl Compile {
    fn emit(&self) -> Emit {
        self.emit.unwrap_or(match self.output.as_deref().map(Format::of_shader) {
            Some(Format::SpirV) => Emit::Spv,
            Some(Format::Wgsl) => Emit::Wgsl,
            _ if self.flags.is_for_webgpu() => Emit::Wgsl,
            _ => Emit::Glsl,
        })
    }

    pub fn run(&self, console: &Console) -> ExitCode {
        let is_misplaced = |file: &&PathBuf| crate::is_subcommand(file) && !file.exists();
        if let Some(word) = self.files.iter().find(is_misplaced) {
            bad_usage(format!("`{}` must come first, before all flags and files", word.display()));
        }
        if self.emit() == Emit::Glsl && self.flags.is_for_webgpu() {
            bad_usage("`--emit glsl` needs a target other than wgsl");
        }
        let mut files = Files::default();
        files.add_inputs(self.files.iter().chain(self.flags.files()));
        let (output, format) = (self.output.as_deref(), self.emit().format());
        let destinations = destination::plan(&self.files, output, format, &files)
            .unwrap_or_else(|cause| bad_usage(cause));
        if self.depfile.is_some() && destinations.contains(&Destination::Stdout) {
            bad_usage("--depfile needs -o to name a file or a folder");
        }
        self.deliver_all(&destinations, files, console)
            .unwrap_or_else(|error| console.finish(Err(error)))
    }

    /// Shows the error of each file that fails, and goes on with the rest.
    fn deliver_all(
        &self,
        destinations: &[Destination],
        mut files: Files,
        console: &Console,
    ) -> Result<ExitCode, Error> {
        let outputs = self.compile_all(&self.options()?);
        for output in &outputs {
            match output {
                Ok(output) => files.add_inputs(&output.includes),
                Err(error) => {
                    files.add_inputs(error.message().sources().files().iter().map(|it| &it.name));
                }
            }
        }
        self.depfile.iter().try_for_each(|path| files.claim(path, Format::Depfile))?;
        let (mut depfile, mut changes) = (Depfile::default(), Changes::default());
        let mut code = ExitCode::SUCCESS;
        for ((file, destination), output) in self.files.iter().zip(destinations).zip(outputs) {
            let outcome = output.and_then(|output| {
                self.tell(&output, console);
                let Destination::File(path) = destination else {
                    return self.print(file, &output, console);
                };
                let set = self.stage(&output, path, &mut files, console)?;
                if self.depfile.is_some() {
                    let input = Some(file).filter(|file| !is_standard_stream(file));
                    let inputs = input.into_iter().chain(self.flags.files());
                    depfile.add(&set.paths, inputs, &output.includes)?;
                }
                changes.append(set.changes);
                Ok(())
            });
            if console.finish(outcome) != ExitCode::SUCCESS {
                code = ExitCode::FAILURE;
            }
        }
        if let Some(path) = self.depfile.as_ref().filter(|_| code == ExitCode::SUCCESS) {
            destination::stage(&mut changes, path, depfile.text().as_bytes())?;
        }
        changes.commit()?;
        Ok(code)
    }

    fn compile_all(&self, options: &Options) -> Vec<Result<Output, Error>> {
        let compile = |file: &PathBuf| {
            kerneline::compile(&input::source(file, &self.flags)?, options)
                .map_err(|error| self.advise(error))
        };
        match &self.files[..] {
            // Starting the threads would take longer than most shaders do.
            [file] => vec![compile(file)],
            files => files.par_iter().map(compile).collect(),
        }
    }

    /// Says why a shader is not passed through, where only `--emit` forbids that.
    fn advise(&self, error: Error) -> Error {
        let cause = error.message().diagnostic();
        if cause.severity != ir::Severity::Unsupported || !self.emit().needs_ir() {
            return error;
        }
        let advice = "`--emit kir` and `--emit annotated` need a shader that can be modelled";
        Error::at(cause.clone().help(advice), error.message().sources().clone().into())
    }

    fn options(&self) -> Result<Options, Error> {
        let mut options = self.flags.options()?;
        options.explain = self.explain || self.emit() == Emit::Annotated;
        options.spirv = self.emit() == Emit::Spv;
        options.wgsl |= self.emit() == Emit::Wgsl;
        options.strict |= self.emit().needs_ir();
        Ok(options)
    }

    /// Shows all that goes to standard error.
    fn tell(&self, output: &Output, console: &Console) {
        output.warnings.iter().for_each(|warning| console.message(warning));
        for (index, shader) in
            output.shaders.iter().enumerate().filter(|(_, shader)| shader.kernel.is_some())
        {
            for note in &shader.report.notes {
                console.message(&kerneline::Message::new(note.clone(), output.sources.clone()));
            }
            let file = output.sources.files().first().map_or("", |file| &file.name);
            let title = title(file, index, output.shaders.len());
            if self.explain {
                if output.shaders.len() > 1 {
                    console.text(&format!("{title}\n"));
                }
                console.text(&explain::remarks(&shader.report, &output.sources));
            }
            if self.stats {
                console.text(&explain::stats(&title, &shader.report));
            }
        }
    }

    fn stage(
        &self,
        output: &Output,
        path: &Path,
        files: &mut Files,
        console: &Console,
    ) -> Result<Set, Error> {
        let set = files.stage(path, self.emit().format(), &self.render(output, false))?;
        set.warnings.iter().for_each(|warning| console.message(warning));
        Ok(set)
    }

    fn print(&self, file: &Path, output: &Output, console: &Console) -> Result<(), Error> {
        let texts = self.render(output, console.colors(&std::io::stdout()));
        if self.emit() == Emit::Spv && (self.files.len() > 1 || texts.len() > 1) {
            return Err(Error::new("several SPIR-V modules need a file each: give -o"));
        }
        if self.emit() == Emit::Spv && std::io::stdout().is_terminal() {
            return Err(Error::new("SPIR-V is binary, and not for a terminal: give -o"));
        }
        let needs_titles = (self.files.len() > 1 || texts.len() > 1)
            && matches!(self.emit(), Emit::Glsl | Emit::Wgsl | Emit::Kir);
        for (index, text) in texts.iter().enumerate() {
            if needs_titles {
                let title = title(&file.display().to_string(), index, texts.len());
                console::print(format!("// ==== {} ====\n", title.escape_debug()).as_bytes())?;
            }
            console::print(text)?;
        }
        Ok(())
    }

    /// The contents of each output file.
    fn render(&self, output: &Output, color: bool) -> Vec<Vec<u8>> {
        match self.emit() {
            Emit::Glsl | Emit::Spv | Emit::Wgsl => {
                output.files().iter().map(Shader::to_bytes).collect()
            }
            Emit::Kir => {
                let kernels = output.shaders.iter().flat_map(|shader| &shader.kernel);
                kernels.map(|kernel| ir::text::print(kernel).into()).collect()
            }
            Emit::Json => vec![output.to_json().into()],
            Emit::Annotated => vec![annotate::view(output, color).into()],
        }
    }
}

fn title(file: &str, index: usize, dispatches: usize) -> String {
    if dispatches == 1 {
        file.into()
    } else {
        format!("{file}, dispatch {} of {dispatches}", index + 1)
    }
}
