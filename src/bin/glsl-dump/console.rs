//! The standard streams: results on one, and messages for people or tools on the other.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use clap::{Args, ColorChoice, ValueEnum};
use kerneline::{Error, Message};

/// How messages look.
#[derive(Args)]
#[command(next_help_heading = "Messages")]
pub struct ConsoleFlags {
    /// The form of errors and warnings
    #[arg(long, global = true, value_name = "FORMAT", default_value = "human")]
    message_format: Format,
    /// When to use colour; `auto` needs a terminal, and NO_COLOR unset
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Human,
    Json,
}

/// Writes to standard error. If that fails there is nobody left to tell.
pub struct Console {
    format: Format,
    color: ColorChoice,
}

impl Console {
    pub fn new(flags: &ConsoleFlags) -> Self {
        Self { format: flags.message_format, color: flags.color }
    }

    /// Whether text for a stream should be coloured.
    pub fn colors(&self, stream: &impl IsTerminal) -> bool {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        match self.color {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => {
                stream.is_terminal()
                    && variable("NO_COLOR").is_empty()
                    && variable("TERM") != "dumb"
            }
        }
    }

    /// Shows an error or a warning.
    pub fn message(&self, message: &Message) {
        match self.format {
            Format::Human => self.text(&message.render(self.colors(&io::stderr()))),
            Format::Json => self.text(&(message.to_json() + "\n")),
        }
    }

    /// Tells of a decision that was made for the user.
    #[cfg(feature = "runtime")]
    pub fn note(&self, text: &str) {
        use kerneline::ir::{Diagnostic, Severity, Span};
        let note = Diagnostic::warning(Span::NONE, text).with_severity(Severity::Note);
        self.message(&Message::new(note, Default::default()));
    }

    /// Shows lines that the user has asked for.
    pub fn text(&self, text: &str) {
        io::stderr().write_all(text.as_bytes()).ok();
    }

    /// Shows the error, if there is one, and gives the exit code.
    pub fn finish(&self, outcome: Result<(), Error>) -> ExitCode {
        match outcome {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                self.message(error.message());
                ExitCode::FAILURE
            }
        }
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(bytes: &[u8]) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::new(format!("can't write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}
