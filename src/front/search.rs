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
    let exists = |path: &PathBuf| options.memory_files.get(path).is_some() || path.is_file();
    directories.map(|directory| directory.join(&portable)).find(exists).ok_or_else(|| {
        Diagnostic::error(span, format!("can't find the {how} file `{name}`"))
            .help("`-I DIR` adds a directory to search")
    })
}

/// What tells that two paths name one file.
pub(super) fn canonical(path: &Path, options: &Options, span: Span) -> Result<PathBuf, Diagnostic> {
    let on_disk = || path.canonicalize().map_err(|cause| unreadable(path, &cause, span));
    options.memory_files.canonical(path).map_or_else(on_disk, Ok)
}

/// Adds a file to the sources, and returns its number.
pub(super) fn load(
    path: &Path,
    sources: &mut Sources,
    options: &Options,
    span: Span,
) -> Result<u32, Diagnostic> {
    let unreadable = |cause| unreadable(path, &cause, span);
    let earlier: usize = sources.files().iter().map(|file| file.text.len()).sum();
    let admit = |size: usize| limits::SOURCE_BYTES.check(size.saturating_add(earlier), span);
    let text = if let Some(bytes) = options.memory_files.get(path) {
        admit(bytes.len())?;
        decode::text(bytes)
    } else {
        admit(usize::try_from(path.metadata().map_err(unreadable)?.len()).unwrap_or(usize::MAX))?;
        decode::text(&std::fs::read(path).map_err(unreadable)?)
    };
    Ok(sources.add(path.display().to_string(), text))
}

fn unreadable(path: &Path, cause: &std::io::Error, span: Span) -> Diagnostic {
    Diagnostic::error(span, format!("can't read `{}`: {cause}", path.display()))
}
