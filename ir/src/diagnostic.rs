//! Places in source text, and messages about them.

use std::fmt;

/// A range of bytes in one of the [`Sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// The index of the file.
    pub file: u32,
    /// The first byte.
    pub start: u32,
    /// One past the last byte.
    pub end: u32,
}

impl Span {
    /// No place: for what has no source text.
    pub const NONE: Self = Self { file: u32::MAX, start: 0, end: 0 };

    /// The smallest span around both, or `self` if they lie in different files.
    pub fn to(self, other: Self) -> Self {
        if self.file != other.file {
            return self;
        }
        Self { file: self.file, start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// The text of one input or included file.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// The path, or another name to show.
    pub name: String,
    /// The decoded text.
    pub text: String,
    line_starts: Vec<u32>,
}

impl SourceFile {
    /// The offset of each line.
    pub fn line_starts(&self) -> &[u32] {
        &self.line_starts
    }
}

/// The files that spans refer to.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<SourceFile>,
}

impl Sources {
    /// Adds a file, and returns its index for [`Span::file`].
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> u32 {
        let text = text.into();
        let line_starts = std::iter::once(0)
            .chain(text.match_indices('\n').map(|(at, _)| at as u32 + 1))
            .collect();
        self.files.push(SourceFile { name: name.into(), text, line_starts });
        self.files.len() as u32 - 1
    }

    /// Every file, in the order of their indices.
    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    /// The text that a span covers.
    pub fn text(&self, span: Span) -> Option<&str> {
        self.files.get(span.file as usize)?.text.get(span.start as usize..span.end as usize)
    }

    /// Where a span starts.
    pub fn locate(&self, span: Span) -> Option<Location<'_>> {
        let file = self.files.get(span.file as usize)?;
        let line = file.line_starts.partition_point(|&start| start <= span.start);
        let before = file.text.get(file.line_starts[line - 1] as usize..span.start as usize)?;
        Some(Location { file: &file.name, line, column: before.chars().count() + 1 })
    }
}

/// A place as people count it. It prints as `file:line:column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The file's name.
    pub file: &'a str,
    /// From 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// How bad a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The input is wrong, or a request can't be met.
    Error,
    /// The input may well be valid, but uses something that the IR can't model.
    Unsupported,
    /// The work goes on.
    Warning,
    /// A decision that was made for the user.
    Note,
}

/// A message about a place in the input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Diagnostic {
    /// How bad it is.
    pub severity: Severity,
    /// The cause, in lower case and without a full stop.
    pub message: String,
    /// The place.
    pub span: Span,
    /// Further remarks, each about another place or about [`Span::NONE`].
    pub notes: Vec<(Span, String)>,
}

impl Diagnostic {
    /// An error.
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), span, notes: Vec::new() }
    }

    /// A construct that the IR can't model.
    pub fn unsupported(span: Span, message: impl Into<String>) -> Self {
        Self::error(span, message).with_severity(Severity::Unsupported)
    }

    /// A warning.
    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self::error(span, message).with_severity(Severity::Warning)
    }

    /// The same message, taken more or less seriously.
    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// Adds a remark about another place.
    pub fn note(mut self, span: Span, message: impl Into<String>) -> Self {
        self.notes.push((span, message.into()));
        self
    }

    /// Adds advice.
    pub fn help(self, message: impl Into<String>) -> Self {
        self.note(Span::NONE, message)
    }
}
