//! The readers of the input languages.

mod fit_to_gl;
mod frozen;
pub(crate) mod glsl;
pub(crate) mod kir;
mod lower;
mod module;
#[cfg(feature = "naga")]
pub(crate) mod naga;
mod overrides;
mod search;
pub(crate) mod spirv;

use std::sync::Arc;

use kerneline_ir::{Diagnostic, Sources, Span};

pub use self::frozen::Frozen;
pub use self::module::Module;
use crate::input::{decode, unreadable};
use crate::{Error, Language, Message, Options, Source};

/// The stack that the compiler runs on. Only the pages that a shader's nesting touches cost anything.
pub(crate) const STACK_BYTES: usize = 256 << 20;

/// Reads a source into IR, and leaves that as it was written.
///
/// # Errors
/// The source is wrong, or uses what the IR can't model.
pub fn read(source: &Source, options: &Options) -> Result<Module, Error> {
    decode::check_size(&source.bytes).map_err(|cause| unreadable(&source.name, &cause))?;
    let mut sources = Sources::default();
    let module = stacker::grow(STACK_BYTES, || read_into(&mut sources, source, options));
    with_sources(module, Arc::new(sources), options)
}

/// A WGSL module that is to be written as WGSL again.
#[cfg(feature = "naga")]
pub(crate) struct EntryPoints {
    pub outline: Arc<crate::dialect::wgsl::Outline>,
    pub sources: Arc<Sources>,
    /// The compute entry points to optimize.
    pub modules: Vec<Result<Module, Error>>,
}

#[cfg(feature = "naga")]
pub(crate) fn read_entry_points(source: &Source, options: &Options) -> Result<EntryPoints, Error> {
    decode::check_size(&source.bytes).map_err(|cause| unreadable(&source.name, &cause))?;
    let mut sources = Sources::default();
    sources.add(&source.name, decode::text(&source.bytes));
    let (sources, read) = (Arc::new(sources), self::naga::wgsl::read_all);
    let (outline, all) = stacker::grow(STACK_BYTES, || read(&sources.files()[0].text, options))
        .map_err(|cause| Error::at(decode::explain(cause, &sources), Arc::clone(&sources)))?;
    let modules =
        all.into_iter().map(|it| with_sources(it, Arc::clone(&sources), options)).collect();
    Ok(EntryPoints { outline, sources, modules })
}

fn with_sources(
    module: Result<(Module, Vec<Diagnostic>), Diagnostic>,
    sources: Arc<Sources>,
    options: &Options,
) -> Result<Module, Error> {
    match module {
        Ok((module, warnings)) => {
            let message = |warning| Message::new(warning, Arc::clone(&sources));
            let warnings = warnings.into_iter().map(message).collect();
            Ok(Module { warnings, sources, read_with: Some(options.clone()), ..module })
        }
        Err(cause) => Err(Error::at(decode::explain(cause, &sources), sources)),
    }
}

/// Adds the text that the reader sees to `sources`, as file 0. The module comes with its warnings.
fn read_into(
    sources: &mut Sources,
    source: &Source,
    options: &Options,
) -> Result<(Module, Vec<Diagnostic>), Diagnostic> {
    let is_binary = source.language == Language::SpirV;
    sources.add(&source.name, if is_binary { String::new() } else { decode::text(&source.bytes) });
    let (mut module, mut warnings) = match source.language {
        Language::Glsl => glsl::read(sources, options),
        Language::Kir => Ok((kir::read(sources, options)?, Vec::new())),
        #[cfg(feature = "naga")]
        Language::Wgsl => self::naga::wgsl::read(&sources.files()[0].text, options),
        Language::SpirV => spirv::read(&source.bytes, sources, options),
        #[cfg(not(feature = "naga"))]
        Language::Wgsl => Err(needs_naga()),
    }?;
    warnings.extend(fit(&mut module, options)?);
    Ok((module, warnings))
}

#[cfg(not(feature = "naga"))]
pub(crate) fn needs_naga() -> Diagnostic {
    Diagnostic::error(Span::NONE, "WGSL needs the feature `naga`, which this build lacks")
}

/// Compiles in the overrides that `options` sets, and for GL replaces all that only Vulkan has.
///
/// The warning names the overrides that were frozen at their defaults.
pub(crate) fn fit(
    module: &mut Module,
    options: &Options,
) -> Result<Option<Diagnostic>, Diagnostic> {
    let (is_for_gl, earlier) = (module.vulkan(options).is_none(), module.frozen.len());
    overrides::fix(module, options, is_for_gl)?;
    if is_for_gl {
        fit_to_gl::fit_to_gl(module, options)?;
    }
    Ok(Frozen::warning(&module.frozen[earlier..]))
}

/// The index of the name that [`Options::entry`] gives, or of the only one.
/// `kind` is what the language calls the things that have these names.
fn choose_entry(kind: &str, names: &[&str], options: &Options) -> Result<usize, Diagnostic> {
    let cause = match (&options.entry, names) {
        (_, []) => return Err(Diagnostic::error(Span::NONE, format!("there is no {kind}"))),
        (None, [_]) => return Ok(0),
        (None, _) => format!("there is more than one {kind}"),
        (Some(wanted), _) => match names.iter().position(|name| name == wanted) {
            Some(index) => return Ok(index),
            None => format!("there is no {kind} named `{wanted}`"),
        },
    };
    let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    Err(Diagnostic::error(Span::NONE, format!("{cause}: give --entry one of {}", names.join(", "))))
}
