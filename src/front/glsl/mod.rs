//! The GLSL front end: reads a compute shader into a kernel.
//!
//! The preprocessor makes one list of tokens. The parser walks it once and hands each construct to
//! the checker, which builds a typed tree. Lowering turns that into IR, and inlines every call.

mod check;
mod extensions;
mod lexer;
mod licence;
mod limits;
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

use crate::{Dialect, Module, Options};
use preprocess::Preprocessor;
use stage::ONLY_COMPUTE;
use token::Token;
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
    let Preprocessor { names, language, guesses, .. } = &preprocessor;
    let mut warnings = Vec::from_iter(stage::require_compute(&tokens, names, language, &path)?);
    warnings.extend(guesses.iter().map(|&guess| warn_of_guess(guess, &preprocessor)));
    let kernel = parse::translation_unit(&tokens, names, language)
        .map_err(|error| excuse_by_extension(error, &preprocessor))
        .and_then(|mut checked| {
            warnings.append(&mut checked.warnings);
            lower::kernel(checked)
        })
        .map_err(|error| excuse_by_guess(error, &preprocessor))?;
    let includes = preprocessor.included_paths();
    let extensions::Language { version, extensions } = preprocessor.language;
    let dialect = Dialect { version: Some(version), extensions, licence };
    Ok((Module { includes, dialect, ..Module::new(vec![kernel]) }, warnings))
}

/// What looks like a mistake may be what an unfamiliar extension adds to the language.
fn excuse_by_extension(error: Diagnostic, preprocessor: &Preprocessor) -> Diagnostic {
    match preprocessor.language.unfamiliar_extension() {
        Some(name) => {
            excuse(error, Span::NONE, format!("`{name}` may allow this, and is not modelled"))
        }
        None => error,
    }
}

/// What looks like a mistake may lie in a group that no driver would have chosen.
fn excuse_by_guess(error: Diagnostic, preprocessor: &Preprocessor) -> Diagnostic {
    match preprocessor.guesses.last() {
        Some(&guess) => excuse(error, guess.span, warn_of_guess(guess, preprocessor).message),
        None => error,
    }
}

fn excuse(error: Diagnostic, span: Span, reason: String) -> Diagnostic {
    match error.severity {
        Severity::Error => error.with_severity(Severity::Unsupported).note(span, reason),
        _ => error,
    }
}

fn warn_of_guess(guess: Token, preprocessor: &Preprocessor) -> Diagnostic {
    let name = &preprocessor.names[guess.symbol];
    Diagnostic::warning(
        guess.span,
        format!("`{name}` depends on the driver, and is taken as undefined"),
    )
    .help(format!("`-D {name}` chooses the code for drivers that have it"))
}
