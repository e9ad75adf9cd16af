//! Where results go: standard output, or the files that the arguments name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf, is_separator};

use kerneline::Error;
use kerneline::files::Changes;
pub use kerneline::files::{Files, Format};

use crate::console;
use crate::input::is_standard_stream;

#[derive(PartialEq)]
pub enum Destination {
    Stdout,
    File(PathBuf),
}

/// The destination of each input, or why the arguments give none.
pub fn plan(
    inputs: &[PathBuf],
    output: Option<&Path>,
    format: Format,
    files: &Files,
) -> Result<Vec<Destination>, String> {
    if inputs.iter().filter(|input| is_standard_stream(input)).count() > 1 {
        return Err("standard input can be read only once".into());
    }
    let Some(output) = output.filter(|output| !is_standard_stream(output)) else {
        return Ok(inputs.iter().map(|_| Destination::Stdout).collect());
    };
    if inputs.len() == 1 && !output.is_dir() && !output.to_string_lossy().ends_with(is_separator) {
        return files.check(output, format).map(|()| vec![Destination::File(output.into())]);
    }
    if output.exists() && !output.is_dir() {
        return Err(format!("several inputs need a folder, and `{}` is a file", output.display()));
    }
    let mut taken = BTreeMap::new();
    let place = |input: &PathBuf| {
        let stem =
            input.file_stem().filter(|_| !is_standard_stream(input)).unwrap_or("stdin".as_ref());
        let path = output.join(stem).with_added_extension(format.extension());
        files.check(&path, format)?;
        match taken.insert(path.clone(), input.clone()) {
            Some(other) => Err(format!(
                "`{}` and `{}` would both be written to `{}`",
                other.display(),
                input.display(),
                path.display()
            )),
            None => Ok(Destination::File(path)),
        }
    };
    inputs.iter().map(place).collect()
}

/// Replaces a file in one step, so that no reader ever sees a part of it. `-` is standard output.
#[cfg(feature = "runtime")]
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let mut changes = Changes::default();
    stage(&mut changes, path, bytes)?;
    changes.commit()
}

/// Adds a file to `changes`. `-` is standard output, which gets its bytes at once.
pub fn stage(changes: &mut Changes, path: &Path, bytes: &[u8]) -> Result<(), Error> {
    if is_standard_stream(path) { console::print(bytes) } else { changes.write(path, bytes) }
}
