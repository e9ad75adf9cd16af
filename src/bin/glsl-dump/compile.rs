//! The main job: compiles each file, and delivers its result.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use kerneline::{Error, Options, Output, Shader, ir};
use rayon::prelude::*;

use crate::console::{self, Console};
use crate::destination::{self, Depfile, Destination};
use crate::flags::{CompileFlags, is_standard_stream};
use crate::{annotate, bad_usage, explain};

#[derive(Args)]
pub struct Compile {
    /// .kir, .comp, .glsl, .cs, .wgsl or .spv; `-` with --from for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write to a file, or into a folder if there are several inputs or OUT ends in `/`
    #[arg(short, long, value_name = "OUT", help_heading = "Output")]
    output: Option<PathBuf>,
    /// What to write
    #[arg(long, value_name = "WHAT", default_value = "glsl", help_heading = "Output")]
    emit: Emit,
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
    /// The optimized IR, which reads back as a .kir file
    Kir,
    /// Bindings, uniforms, workgroup size, how to launch, and statistics
    Json,
    /// The source, with each load marked as removed or kept
    Annotated,
}

impl Emit {
    fn extension(self) -> &'static str {
        match self {
            Self::Glsl => "comp",
            Self::Kir => "kir",
            Self::Json => "json",
            Self::Annotated => "txt",
        }
    }
}

impl Compile {
    pub fn run(&self, console: &Console) -> ExitCode {
        let is_misplaced = |file: &&PathBuf| crate::is_subcommand(file) && !file.exists();
        if let Some(word) = self.files.iter().find(is_misplaced) {
            bad_usage(format!("`{}` must come first, before all flags and files", word.display()));
        }
        let destinations =
            destination::plan(&self.files, self.output.as_deref(), self.emit.extension())
                .unwrap_or_else(|cause| bad_usage(cause));
        let options = match self.options() {
            Ok(options) => options,
            Err(error) => return console.finish(Err(error)),
        };
        let (mut depfile, mut taken) = (Depfile::default(), BTreeSet::new());
        let mut code = ExitCode::SUCCESS;
        for ((file, destination), output) in
            self.files.iter().zip(destinations).zip(self.compile_all(&options))
        {
            let outcome = output.and_then(|output| {
                self.tell(&output, console);
                let written = self.deliver(file, &output, &destination, &mut taken, console)?;
                let input = Some(file).filter(|file| !is_standard_stream(file));
                depfile.add(
                    written,
                    input.into_iter().chain(&output.includes).chain(self.flags.files()),
                );
                Ok(())
            });
            if console.finish(outcome) != ExitCode::SUCCESS {
                code = ExitCode::FAILURE;
            }
        }
        match &self.depfile {
            Some(path) if code == ExitCode::SUCCESS => console.finish(depfile.write(path)),
            _ => code,
        }
    }

    fn compile_all(&self, options: &Options) -> Vec<Result<Output, Error>> {
        let compile = |file: &PathBuf| kerneline::compile(&self.flags.source(file)?, options);
        match &self.files[..] {
            // Starting the threads would take longer than most shaders do.
            [file] => vec![compile(file)],
            files => files.par_iter().map(compile).collect(),
        }
    }

    fn options(&self) -> Result<Options, Error> {
        let mut options = self.flags.options()?;
        options.explain = self.explain || self.emit == Emit::Annotated;
        // A shader that is passed through has no IR and no remarks to show.
        options.strict |= matches!(self.emit, Emit::Kir | Emit::Annotated);
        Ok(options)
    }

    /// Shows all that goes to standard error.
    fn tell(&self, output: &Output, console: &Console) {
        output.warnings.iter().for_each(|warning| console.message(warning));
        for (index, shader) in
            output.shaders.iter().enumerate().filter(|(_, shader)| shader.kernel.is_some())
        {
            if self.explain {
                console.text(&explain::remarks(&shader.report, &output.sources));
            }
            if self.stats {
                let file = output.sources.files().first().map_or("", |file| &file.name);
                console.text(&explain::stats(
                    &title(file, index, output.shaders.len()),
                    &shader.report,
                ));
            }
        }
    }

    /// Returns the files that it wrote.
    fn deliver(
        &self,
        file: &Path,
        output: &Output,
        destination: &Destination,
        taken: &mut BTreeSet<PathBuf>,
        console: &Console,
    ) -> Result<Vec<PathBuf>, Error> {
        let color = *destination == Destination::Stdout && console.colors(&std::io::stdout());
        let texts = self.render(output, color);
        if let Destination::File(path) = destination {
            return destination::write_all(path, output, &texts, taken);
        }
        let needs_titles = (self.files.len() > 1 || texts.len() > 1)
            && matches!(self.emit, Emit::Glsl | Emit::Kir);
        for (index, text) in texts.iter().enumerate() {
            if needs_titles {
                let title = title(&file.display().to_string(), index, texts.len());
                console::print(format!("// ==== {} ====\n", title.escape_debug()).as_bytes())?;
            }
            console::print(text.as_bytes())?;
        }
        Ok(Vec::new())
    }

    /// The contents of each output file.
    fn render(&self, output: &Output, color: bool) -> Vec<String> {
        let each = |text: fn(&Shader) -> String| output.shaders.iter().map(text).collect();
        match self.emit {
            Emit::Glsl => each(|shader| shader.glsl.clone()),
            Emit::Kir => each(|shader| shader.kernel.iter().map(ir::text::print).collect()),
            Emit::Json => vec![output.to_json()],
            Emit::Annotated => vec![annotate::view(output, color)],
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
