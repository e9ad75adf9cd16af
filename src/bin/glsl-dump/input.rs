//! Reads the source that an argument names.

use std::path::Path;

use kerneline::flags::CompileFlags;
use kerneline::{Error, Source};

/// Reads a file, or standard input for `-`.
pub fn source(path: &Path, flags: &CompileFlags) -> Result<Source, Error> {
    match (flags.language(path), is_standard_stream(path)) {
        (Ok(language), true) => Source::from_reader("<stdin>", language, std::io::stdin()),
        (Ok(language), false) => Source::open_as(path, language),
        (Err(_), true) => crate::bad_usage("standard input needs --from to tell its language"),
        (Err(_), false) if path.is_dir() => {
            Err(Error::new(format!("`{}` is a folder: name the files in it", path.display())))
        }
        (Err(error), false) => Err(error),
    }
}

/// Whether a path is the `-` that stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}
