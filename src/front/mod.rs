//! The readers of the input languages.

pub(crate) mod glsl;
pub(crate) mod kir;
#[cfg(feature = "naga")]
pub(crate) mod naga;

use kerneline_ir::{Diagnostic, Span};

use crate::Options;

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
