//! The flags that steer the compiler, for the command and for callers that get their options as text.
//!
//! ```
//! use kerneline::flags::CompileFlags;
//!
//! let options = CompileFlags::parse(["-O3", "--gpu", "mali", "-DRADIUS=2"])?.options()?;
//! assert_eq!(options.gpu, Some(kerneline::Gpu::Mali));
//! assert!(CompileFlags::parse(["--gpu", "abacus"]).is_err());
//! # Ok::<(), kerneline::Error>(())
//! ```

#[doc(hidden)]
pub mod values;

use std::path::{Path, PathBuf};

use clap::error::ContextKind;
use clap::{Args, Command, FromArgMatches};

use self::values::{LANGUAGES, TARGETS, Target, one_of};
use crate::{
    Coarsening, Error, Gpu, Language, Level, Limit, MemoryFiles, Options, Prefetch, Rebinding,
    SavedSchedule, Schedule,
};

/// The flags of `glsl-dump` that describe the input, the optimization and the device.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct CompileFlags {
    /// The input's language, where its extension doesn't tell
    #[arg(long, value_name = "LANGUAGE", value_parser = one_of(LANGUAGES), help_heading = "Input")]
    from: Option<Language>,
    /// Define a GLSL macro, as 1 if no value is given
    #[arg(short = 'D', value_name = "NAME[=VALUE]", value_parser = values::define, help_heading = "Input")]
    defines: Vec<(String, String)>,
    /// Take a GLSL macro as not defined, such as that of an extension that the driver lacks
    #[arg(short = 'U', value_name = "NAME", value_parser = values::macro_name, help_heading = "Input")]
    undefines: Vec<String>,
    /// Look for #include files in a folder
    #[arg(short = 'I', value_name = "DIR", help_heading = "Input")]
    include_dirs: Vec<PathBuf>,
    /// The entry point or kernel, where the file has several
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    entry: Option<String>,
    /// Specialize on a uniform, extent, constant, type parameter or override
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::assignment, help_heading = "Input")]
    set: Vec<(String, String)>,
    /// Give a WGSL or SPIR-V resource binding N; by default group 0 keeps its numbers and later groups follow
    #[arg(long, value_name = "SET:BINDING=N", value_parser = values::rebinding, help_heading = "Input")]
    bind: Vec<Rebinding>,
    /// Fail on a shader that can't be modelled, instead of passing it through unchanged
    #[arg(long, help_heading = "Input")]
    strict: bool,

    /// How much to do
    ///
    /// 0: read and print. 1: load elimination, forwarding and algebra. 2: also loops, joins and
    /// dead stores. 3: also reuse between invocations, which may change the workgroup size, and
    /// between the steps of a .kir kernel, which may change its dispatches.
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2", value_parser = one_of(Level::NAMED), help_heading = "Optimization")]
    level: Level,
    /// Promise that different bindings never overlap
    #[arg(long, help_heading = "Optimization")]
    no_alias: bool,
    /// Allow float rewrites that change rounding
    #[arg(long, help_heading = "Optimization")]
    fast_math: bool,
    /// Promise that no WGSL index is out of bounds, and leave out the clamps
    #[arg(long, help_heading = "Optimization")]
    no_bounds_checks: bool,
    /// Stage an array in shared memory, TILE iterations at a time of the loop whose counter is LOOP
    #[arg(long, value_name = "NAME[:LOOP[:TILE]]", help_heading = "Optimization")]
    prefetch: Vec<Prefetch>,
    /// Let one invocation do the work of several; `s` after a factor strides that axis, as in 4sx2
    #[arg(long, value_name = "XxY[xZ]", help_heading = "Optimization")]
    coarsen: Option<Coarsening>,
    /// The workgroup size of a `forall` kernel, after coarsening
    #[arg(long, value_name = "XxY[xZ]", value_parser = Schedule::parse_workgroup, help_heading = "Optimization")]
    workgroup: Option<[u32; 3]>,
    /// Whether -O3 fuses a kernel's steps [default: on]
    #[arg(long, value_name = "on|off", value_parser = one_of(&[("on", true), ("off", false)]), help_heading = "Optimization")]
    fusion: Option<bool>,
    /// The invocations that share a row or a reduction at -O3; with 1, none share a row
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Optimization")]
    lanes: Option<u32>,
    /// The most workgroups that share one reduction at -O3
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Optimization")]
    chunks: Option<u32>,
    /// Take the level, the cost model and the choices that `glsl-dump tune` has saved
    #[arg(long, value_name = "FILE", conflicts_with_all = ["level", "gpu"], help_heading = "Optimization")]
    schedule: Option<PathBuf>,

    /// What to write for [default: a GLSL input's own version and API, otherwise es310]
    #[arg(long, value_parser = one_of(TARGETS), help_heading = "Device")]
    target: Option<Target>,
    /// The cost model and workarounds [default: generic, or that of the device that runs the kernel]
    #[arg(long, value_parser = one_of(Gpu::NAMED), help_heading = "Device")]
    gpu: Option<Gpu>,
    /// A limit other than the target's guaranteed minimum
    ///
    /// The names are invocations, workgroup-x, workgroup-y, workgroup-z, shared-bytes and
    /// storage-blocks. Limits bind only what the optimizer adds.
    #[arg(long, value_name = "NAME=N", value_parser = values::limit, help_heading = "Device")]
    limit: Vec<(Limit, u32)>,
}

impl CompileFlags {
    /// Reads the words of a command line, without a program's name or any input.
    ///
    /// # Errors
    /// A flag is unknown, or its value is wrong.
    pub fn parse<'w>(words: impl IntoIterator<Item = &'w str>) -> Result<Self, Error> {
        let command = Command::new("kerneline").no_binary_name(true).disable_help_flag(true);
        let matches =
            Self::augment_args(command).args_override_self(true).try_get_matches_from(words);
        matches.and_then(|matches| Self::from_arg_matches(&matches)).map_err(|mut error| {
            error.remove(ContextKind::Usage);
            Error::new(error.to_string().trim_start_matches("error: ").trim_end())
        })
    }

    /// What the flags ask of the compiler.
    ///
    /// # Errors
    /// The file of `--schedule` can't be read, or is wrong.
    pub fn options(&self) -> Result<Options, Error> {
        self.options_with(MemoryFiles::default())
    }

    /// As [`options`](Self::options), with [`Options::memory_files`], where `--schedule` looks too.
    ///
    /// # Errors
    /// The file of `--schedule` can't be read, or is wrong.
    pub fn options_with(&self, memory_files: MemoryFiles) -> Result<Options, Error> {
        let flags = self.clone();
        let mut schedule = Schedule::default();
        schedule.prefetches = flags.prefetch;
        schedule.coarsening = flags.coarsen;
        schedule.workgroup = flags.workgroup;
        schedule.fusion = flags.fusion;
        schedule.lanes = flags.lanes;
        schedule.chunks = flags.chunks;
        let mut options = Options {
            defines: flags.defines,
            undefines: flags.undefines,
            include_dirs: flags.include_dirs,
            memory_files,
            entry: flags.entry,
            set: flags.set,
            bindings: flags.bind,
            strict: flags.strict,
            level: flags.level,
            no_alias: flags.no_alias,
            fast_math: flags.fast_math,
            no_bounds_checks: flags.no_bounds_checks,
            schedule,
            gpu: flags.gpu,
            limits: flags.limit,
            ..Options::default()
        };
        match flags.target {
            Some(Target::Gl(version)) => options.target = Some(version),
            Some(Target::Vulkan(version)) => options.vulkan = Some(version),
            Some(Target::WebGpu) => options.wgsl = true,
            None => {}
        }
        if let Some(path) = &self.schedule {
            let saved = match options.memory_files.get(path) {
                Some(bytes) => SavedSchedule::read(&path.display().to_string(), bytes),
                None => SavedSchedule::open(path),
            };
            saved?.apply(&mut options);
        }
        Ok(options)
    }

    /// Whether the target is `wgsl`.
    pub fn is_for_webgpu(&self) -> bool {
        matches!(self.target, Some(Target::WebGpu))
    }

    /// The files besides the source and its includes that the output depends on.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.schedule.iter()
    }

    /// The language of an input: that of `--from`, or else of its extension.
    ///
    /// # Errors
    /// Neither tells.
    pub fn language(&self, path: &Path) -> Result<Language, Error> {
        self.from.or_else(|| Language::of_path(path)).ok_or_else(|| {
            Error::new(format!(
                "can't tell the language of `{}`: give --from, or one of the extensions {}",
                path.display(),
                Language::EXTENSIONS
            ))
        })
    }
}
