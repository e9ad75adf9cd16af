//! Hands errors to the package, which picks the exception and finds the Python line.

use kerneline::ir::{Sources, Span};
use kerneline::runtime::Error;
use pyo3::prelude::*;

/// A span as `file:line:column`, and the text of its line.
pub type Place = Option<(String, String)>;

pub fn place(sources: &Sources, span: Span) -> Place {
    let start = sources.locate(span)?;
    let line = sources.files()[span.file as usize].text.lines().nth(start.line - 1)?;
    Some((start.to_string(), line.into()))
}

pub fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let (kind, message) = match &error {
        Error::Compile(cause) => ("compile", Some(cause.message())),
        Error::Launch(cause) => ("launch", Some(cause.message())),
        Error::Argument(_) | Error::Limit(_) => ("argument", None),
        Error::OutOfMemory => ("memory", None),
        _ => ("other", None),
    };
    let mut parts = Vec::new();
    if let Some(message) = message {
        let (cause, sources) = (message.diagnostic(), message.sources());
        parts.push((&cause.message, place(sources, cause.span)));
        parts.extend(cause.notes.iter().map(|(span, note)| (note, place(sources, *span))));
    }
    Python::attach(|py| {
        let package = py.import("kerneline._errors");
        let details = (kind, error.to_string(), parts);
        let made = package.and_then(|package| package.call_method1("from_native", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}
