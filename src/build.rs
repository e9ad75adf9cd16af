//! Optimizes shaders from a Cargo build script.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), kerneline::Error> {
//!     kerneline::build::shader("shaders/blur.wgsl", &kerneline::Options::default())?;
//!     Ok(())
//! }
//! ```
//!
//! The crate then has the text as `include_str!(concat!(env!("OUT_DIR"), "/blur.comp"))`.

use std::path::{Path, PathBuf};

use crate::files::{Files, Format};
use crate::{Error, Options, Output, Shader, Source, compile};

/// Compiles a file to `NAME.comp` in `OUT_DIR`, where `NAME` is the file's stem. With
/// [`Options::spirv`], that is `NAME.spv`, and with [`Options::wgsl`] it is `NAME.wgsl`.
///
/// # Errors
/// As for [`shader_named`].
pub fn shader(path: impl AsRef<Path>, options: &Options) -> Result<Output, Error> {
    let path = path.as_ref();
    let stem = Path::new(path.file_stem().unwrap_or_default());
    let format = asked_format(options).unwrap_or(Format::Glsl);
    shader_named(path, stem.with_added_extension(format.extension()), options)
}

/// Compiles a file to `name` in `OUT_DIR`, or to [numbered files](Output::paths) if it has several
/// dispatches. Cargo shows the warnings, and runs the script again once the file or one that it
/// includes has changed. A name that ends in `.spv` asks for SPIR-V, and one in `.wgsl` for WGSL.
///
/// # Errors
/// The file can't be compiled, the result can't be written, or this is no build script. Also if
/// `name` promises another format, or would replace an input.
pub fn shader_named(
    path: impl AsRef<Path>,
    name: impl AsRef<Path>,
    options: &Options,
) -> Result<Output, Error> {
    let folder = std::env::var_os("OUT_DIR").map(PathBuf::from);
    let folder = folder.ok_or_else(|| Error::new("OUT_DIR is not set: call this from build.rs"))?;
    watch(path.as_ref())?;
    let format = asked_format(options).unwrap_or_else(|| Format::of_shader(name.as_ref()));
    let (spirv, wgsl) = (format == Format::SpirV, options.wgsl || format == Format::Wgsl);
    let options = Options { spirv, wgsl, ..options.clone() };
    let output = compile(&Source::open(&path)?, &options)?;
    output.includes.iter().try_for_each(|include| watch(include))?;
    let mut files = Files::default();
    files.add_inputs(output.includes.iter().map(PathBuf::as_path).chain([path.as_ref()]));
    let texts = Vec::from_iter(output.files().iter().map(Shader::to_bytes));
    let set = files.stage(&folder.join(name), format, &texts)?;
    for warning in output.warnings.iter().chain(&set.warnings) {
        warning.to_string().lines().for_each(|line| println!("cargo::warning={line}"));
    }
    set.changes.commit()?;
    Ok(output)
}

fn asked_format(options: &Options) -> Option<Format> {
    options.spirv.then_some(Format::SpirV).or(options.wgsl.then_some(Format::Wgsl))
}

fn watch(path: &Path) -> Result<(), Error> {
    // Cargo would take what follows a line break for another directive.
    let text = path.to_str().filter(|text| !text.contains(['\n', '\r']));
    let text = text.ok_or_else(|| Error::new(format!("Cargo can't watch the path {path:?}")))?;
    println!("cargo::rerun-if-changed={text}");
    Ok(())
}
