//! Errors and warnings together with the text that they speak of, for people and for tools.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use codespan_reporting::diagnostic::{self as codespan, Label};
use codespan_reporting::files::{self, Files};
use codespan_reporting::term::termcolor::{Buffer, ColorSpec, WriteColor};
use codespan_reporting::term::{self, Chars, Config};
use kerneline_ir::{Diagnostic, Severity, SourceFile, Sources, Span};
use serde_json::json;

/// The JSON's version. It grows when a field goes or changes its meaning.
const JSON_FORMAT: u32 = 1;

/// Longer lines, as generators write them, are not quoted whole.
const MAX_QUOTED_LINE: usize = 400;
/// The characters quoted from a line that is too long.
const EXCERPT: usize = 60;

/// An error or a warning. It prints with its place, its source line and its cause.
#[derive(Clone)]
pub struct Message {
    diagnostic: Box<Diagnostic>,
    sources: Arc<Sources>,
}

impl Message {
    /// Joins a diagnostic to the text that its spans refer to.
    pub fn new(diagnostic: Diagnostic, sources: Arc<Sources>) -> Self {
        Self { diagnostic: Box::new(diagnostic), sources }
    }

    /// The cause and its spans.
    pub fn diagnostic(&self) -> &Diagnostic {
        &self.diagnostic
    }

    /// The text that the spans refer to.
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    pub(crate) fn shared_sources(&self) -> Arc<Sources> {
        Arc::clone(&self.sources)
    }

    /// The name of the input, even where the message has no place in it.
    fn input(&self) -> Option<&str> {
        self.sources.files().first().map(|file| file.name.as_str())
    }

    /// The lines that people read, with or without a terminal's colours.
    pub fn render(&self, color: bool) -> String {
        let config = Config { chars: Chars::ascii(), ..Config::default() };
        let mut out = Harmless(if color { Buffer::ansi() } else { Buffer::no_color() });
        let files = Quotable(&self.sources);
        match term::emit_to_write_style(&mut out, &config, &files, &self.layout()) {
            Ok(()) => format!("{}\n", String::from_utf8_lossy(out.0.as_slice()).trim_end()),
            Err(_) => format!("{}: {}\n", self.severity_name(), self.diagnostic.message),
        }
    }

    /// One line of JSON, for editors and build tools.
    pub fn to_json(&self) -> String {
        let Diagnostic { message, span, notes, .. } = &*self.diagnostic;
        let place = |span: Span| {
            let start = self.sources.locate(span)?;
            let end = self.sources.locate(Span { start: span.end, ..span }).unwrap_or(start);
            Some(json!({
                "file": start.file, "line": start.line, "column": start.column,
                "end_line": end.line, "end_column": end.column,
            }))
        };
        let notes =
            notes.iter().map(|(span, note)| json!({"message": note, "place": place(*span)}));
        let object = json!({
            "format": JSON_FORMAT, "severity": self.severity_name(), "message": message,
            "input": self.input(), "place": place(*span),
            "notes": notes.collect::<Vec<_>>(), "rendered": self.render(false),
        });
        object.to_string()
    }

    fn severity_name(&self) -> &'static str {
        match self.diagnostic.severity {
            Severity::Note => "note",
            Severity::Warning => "warning",
            _ => "error",
        }
    }

    fn layout(&self) -> codespan::Diagnostic<u32> {
        let Diagnostic { severity, message, span, notes, .. } = &*self.diagnostic;
        let mut layout = match severity {
            Severity::Warning => codespan::Diagnostic::warning(),
            Severity::Note => codespan::Diagnostic::note(),
            _ => codespan::Diagnostic::error(),
        };
        layout.message.clone_from(message);
        match (self.quotable_range(*span), self.sources.locate(*span)) {
            (Some(range), _) => layout.labels.push(Label::primary(span.file, range)),
            (None, Some(place)) => {
                layout.notes.push(format!("at {place}: {}", self.excerpt(*span)))
            }
            (None, None) => {
                let unnamed = self.input().filter(|name| !message.contains(&format!("`{name}`")));
                layout.notes.extend(unnamed.map(|name| format!("in {name}")))
            }
        }
        for (span, note) in notes {
            match (self.quotable_range(*span), self.sources.locate(*span)) {
                (Some(range), _) => {
                    layout.labels.push(Label::secondary(span.file, range).with_message(note));
                }
                (None, Some(place)) => layout.notes.push(format!("{place}: {note}")),
                (None, None) => layout.notes.push(format!("help: {note}")),
            }
        }
        layout
    }

    /// The part of a span on its first line, if that line is short enough to show.
    fn quotable_range(&self, span: Span) -> Option<Range<usize>> {
        let line = self.sources.locate(span)?.line - 1;
        let line = Quotable(&self.sources).line_range(span.file, line).ok()?;
        let length =
            self.sources.text(span).and_then(|text| text.lines().next()).map_or(0, str::len);
        (line.len() <= MAX_QUOTED_LINE).then(|| span.start as usize..span.start as usize + length)
    }

    fn excerpt(&self, span: Span) -> String {
        let rest = &self.sources.files()[span.file as usize].text[span.start as usize..];
        rest.chars().take_while(|&c| c != '\n').take(EXCERPT).collect()
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.render(false).trim_end())
    }
}

/// The same as `Display`, so that `unwrap` and `?` in `main` show something that people can read.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a source can't be compiled.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(Message);

impl Error {
    /// An error with no place in any source.
    pub fn new(cause: impl Into<String>) -> Self {
        Self::at(Diagnostic::error(Span::NONE, cause), Arc::default())
    }

    /// An error with the text that its spans refer to.
    pub fn at(diagnostic: Diagnostic, sources: Arc<Sources>) -> Self {
        Self(Message::new(diagnostic, sources))
    }

    /// The place and the cause.
    pub fn message(&self) -> &Message {
        &self.0
    }
}

/// Lets codespan look up lines in [`Sources`].
struct Quotable<'s>(&'s Sources);

impl Quotable<'_> {
    fn file(&self, id: u32) -> Result<&SourceFile, files::Error> {
        self.0.files().get(id as usize).ok_or(files::Error::FileMissing)
    }
}

impl<'a> Files<'a> for Quotable<'_> {
    type FileId = u32;
    type Name = &'a str;
    type Source = &'a str;

    fn name(&'a self, id: u32) -> Result<&'a str, files::Error> {
        Ok(&self.file(id)?.name)
    }

    fn source(&'a self, id: u32) -> Result<&'a str, files::Error> {
        Ok(&self.file(id)?.text)
    }

    fn line_index(&'a self, id: u32, byte: usize) -> Result<usize, files::Error> {
        Ok(self.file(id)?.line_starts().partition_point(|&start| start as usize <= byte) - 1)
    }

    fn line_range(&'a self, id: u32, line: usize) -> Result<Range<usize>, files::Error> {
        let file = self.file(id)?;
        let start =
            |line: usize| file.line_starts().get(line).map_or(file.text.len(), |&at| at as usize);
        Ok(start(line)..start(line + 1))
    }
}

/// Keeps control characters in quoted text from steering the terminal.
struct Harmless(Buffer);

impl Write for Harmless {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let tame = |&byte: &u8| if byte.is_ascii_control() && byte != b'\n' { b'?' } else { byte };
        self.0.write(&bytes.iter().map(tame).collect::<Vec<_>>())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl WriteColor for Harmless {
    fn supports_color(&self) -> bool {
        self.0.supports_color()
    }

    fn set_color(&mut self, spec: &ColorSpec) -> io::Result<()> {
        self.0.set_color(spec)
    }

    fn reset(&mut self) -> io::Result<()> {
        self.0.reset()
    }
}
