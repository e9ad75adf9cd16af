//! The GLSL front end: reads a compute shader into a kernel.
//!
//! The preprocessor makes one list of tokens. The parser walks it once and hands each construct to
//! the checker, which builds a typed tree. Lowering turns that into IR, and inlines every call.

mod check;
mod drivers;
mod extensions;
mod lexer;
mod licence;
pub(super) mod limits;
mod literal;
mod lower;
mod operator;
mod parse;
mod preprocess;
mod stage;
mod token;
mod tree;
mod ty;
mod verbatim;

use kerneline_ir::{Diagnostic, Severity, Sources, Span};

use crate::dialect::Widths;
use crate::{Dialect, Module, Options, Vulkan};
use preprocess::Preprocessor;
use stage::ONLY_COMPUTE;
pub(crate) use verbatim::{Verbatim, verbatim};

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Reads the compute shader that is the first of `sources`. Included files join those.
/// The module comes with its warnings.
///
/// The error is the first mistake, or [`Severity::Unsupported`] for what may be valid but can't be modelled.
pub(crate) fn read(sources: &mut Sources, options: &Options) -> Result<(Module, Vec<Diagnostic>)> {
    let licence = licence::find(&sources.files()[0].text);
    let path = sources.files()[0].name.clone();
    let mut preprocessor = Preprocessor::new(sources, 0, options)?;
    let tokens = preprocessor.run().map_err(|error| excuse_by_guess(error, &preprocessor))?;
    if options.vulkan.is_none()
        && stage::is_for_vulkan(&tokens, &preprocessor.names, &preprocessor.language)
    {
        if preprocessor.names.all().any(|(_, name)| name == "VULKAN") {
            return read(sources, &Options { vulkan: Some(Vulkan::default()), ..options.clone() });
        }
        preprocessor.language.is_vulkan = true;
    }
    let Preprocessor { names, language, .. } = &preprocessor;
    if language.offers("GL_EXT_shader_64bit_indexing") {
        return Err(Diagnostic::unsupported(Span::NONE, "indices of 64 bits are not modelled"));
    }
    let mut warnings = Vec::from_iter(stage::require_compute(&tokens, names, language, &path)?);
    let includes = drivers::require_same_code(&mut preprocessor, &tokens, options)?;
    let mut checked = parse::translation_unit(&tokens, &preprocessor.names, &preprocessor.language)
        .map_err(|error| excuse_by_extension(error, &preprocessor))?;
    warnings.append(&mut checked.warnings);
    warnings.extend(licence.as_deref().and_then(licence::damage));
    // The kernel takes over the memory of the tokens.
    let language = preprocessor.into_language();
    drop(tokens);
    let kernel = lower::kernel(checked)?;
    let computes = Widths::matching(|scalar| language.computes_with(scalar));
    let extensions::Language { version, extensions, is_vulkan, pragmas } = language;
    let dialect = Dialect {
        version: Some(version),
        extensions,
        licence,
        is_vulkan,
        pragmas,
        computes,
        ..Dialect::default()
    };
    Ok((Module { includes, dialect, ..Module::new(kernel) }, warnings))
}

/// What looks like a mistake may be what an unfamiliar extension adds to the language.
fn excuse_by_extension(error: Diagnostic, preprocessor: &Preprocessor) -> Diagnostic {
    match preprocessor.language.unfamiliar_extension() {
        Some(name) if error.severity == Severity::Error => error
            .with_severity(Severity::Unsupported)
            .help(format!("`{name}` may allow this, and is not modelled")),
        _ => error,
    }
}

/// What looks like a mistake may lie in a group that no driver would have chosen.
fn excuse_by_guess(error: Diagnostic, preprocessor: &Preprocessor) -> Diagnostic {
    match preprocessor.guesses.last() {
        Some(&guess) if error.severity == Severity::Error => {
            drivers::dependence(guess, preprocessor)
                .note(error.span, format!("without it: {error}"))
        }
        _ => error,
    }
}
