//! Finds and reads the files that a source includes or imports.

use std::path::{Path, PathBuf};

use kerneline_ir::{Diagnostic, Sources, Span};

use super::glsl::limits;
use crate::Options;
use crate::input::decode;

/// Looks in the directory `beside`, and then in those of the options. `how` the file is named goes into the error.
pub(super) fn find(
    how: &str,
    name: &str,
    beside: Option<&Path>,
    options: &Options,
    span: Span,
) -> Result<PathBuf, Diagnostic> {
    let directories = beside.into_iter().chain(options.include_dirs.iter().map(PathBuf::as_path));
    let portable = name.replace('\\', "/");
    directories.map(|directory| directory.join(&portable)).find(|path| path.is_file()).ok_or_else(
        || {
            Diagnostic::error(span, format!("can't find the {how} file `{name}`"))
                .help("`-I DIR` adds a directory to search")
        },
    )
}

/// What tells that two paths name one file.
pub(super) fn canonical(path: &Path, span: Span) -> Result<PathBuf, Diagnostic> {
    path.canonicalize().map_err(|cause| unreadable(path, &cause, span))
}

/// Adds a file to the sources, and returns its number.
pub(super) fn load(path: &Path, sources: &mut Sources, span: Span) -> Result<u32, Diagnostic> {
    let unreadable = |cause| unreadable(path, &cause, span);
    let size = usize::try_from(path.metadata().map_err(unreadable)?.len()).unwrap_or(usize::MAX);
    let earlier: usize = sources.files().iter().map(|file| file.text.len()).sum();
    limits::SOURCE_BYTES.check(size.saturating_add(earlier), span)?;
    let bytes = std::fs::read(path).map_err(unreadable)?;
    Ok(sources.add(path.display().to_string(), decode::text(&bytes)))
}

fn unreadable(path: &Path, cause: &std::io::Error, span: Span) -> Diagnostic {
    Diagnostic::error(span, format!("can't read `{}`: {cause}", path.display()))
}
