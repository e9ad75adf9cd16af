//! Where results go: the names of output files, and atomic writes that never replace an input.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf, is_separator};

use kerneline::{Error, Output};
use tempfile::NamedTempFile;

use crate::console;
use crate::flags::is_standard_stream;

#[derive(PartialEq)]
pub enum Destination {
    Stdout,
    File(PathBuf),
}

/// The files that one call reads and writes.
#[derive(Default)]
pub struct Files {
    read: BTreeSet<PathBuf>,
    written: BTreeSet<PathBuf>,
}

impl Files {
    pub fn add_inputs<'p>(&mut self, paths: impl IntoIterator<Item = &'p PathBuf>) {
        let files = paths.into_iter().filter(|path| !is_standard_stream(path));
        self.read.extend(files.filter_map(|path| path.canonicalize().ok()));
    }

    /// Fails if a result at `path` would replace an input.
    pub fn check(&self, path: &Path) -> Result<(), String> {
        match !is_device(path) && self.read.contains(&identity(path)) {
            true => Err(format!("`{}` is an input, and would be overwritten", path.display())),
            false => Ok(()),
        }
    }

    /// Takes `path` for a result, unless it is an input or has been taken.
    pub fn claim(&mut self, path: &Path) -> Result<(), Error> {
        self.check(path).map_err(Error::new)?;
        match is_device(path) || self.written.insert(identity(path)) {
            true => Ok(()),
            false => {
                Err(Error::new(format!("two results would be written to `{}`", path.display())))
            }
        }
    }
}

/// One spelling for all paths to a file, even if it doesn't exist yet.
fn identity(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        match part {
            Component::ParentDir => _ = resolved.pop(),
            _ => resolved.push(part),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}

/// The destination of each input, or why the arguments give none.
pub fn plan(
    inputs: &[PathBuf],
    output: Option<&Path>,
    extension: &str,
    files: &Files,
) -> Result<Vec<Destination>, String> {
    if inputs.iter().filter(|input| is_standard_stream(input)).count() > 1 {
        return Err("standard input can be read only once".into());
    }
    let Some(output) = output.filter(|output| !is_standard_stream(output)) else {
        return Ok(inputs.iter().map(|_| Destination::Stdout).collect());
    };
    if inputs.len() == 1 && !output.is_dir() && !output.to_string_lossy().ends_with(is_separator) {
        return files.check(output).map(|()| vec![Destination::File(output.into())]);
    }
    if output.exists() && !output.is_dir() {
        return Err(format!("several inputs need a folder, and `{}` is a file", output.display()));
    }
    let mut taken = BTreeMap::new();
    let place = |input: &PathBuf| {
        let stem =
            input.file_stem().filter(|_| !is_standard_stream(input)).unwrap_or("stdin".as_ref());
        let path = output.join(stem).with_added_extension(extension);
        files.check(&path)?;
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

/// Writes one text to `path`, or one for each shader to numbered files.
/// No file changes until all are ready. Returns their paths.
pub fn write_all(
    path: &Path,
    output: &Output,
    texts: &[String],
    files: &mut Files,
) -> Result<Vec<PathBuf>, Error> {
    let paths = match texts.len() {
        count if count == 1 || is_device(path) => vec![path.to_owned(); count],
        _ => output.paths(path),
    };
    // The numbered files of one input may have the name of another's, which no plan can foresee.
    paths.iter().try_for_each(|path| files.claim(path))?;
    let staged = paths.iter().zip(texts).map(|(path, text)| Staged::new(path, text.as_bytes()));
    staged.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(Staged::commit)?;
    Ok(paths)
}

/// Replaces a file in one step, so that no reader ever sees a part of it. `-` is standard output.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    if is_standard_stream(path) {
        return console::print(bytes);
    }
    Staged::new(path, bytes)?.commit()
}

/// Whether a path is something like `/dev/null` or a pipe, which must be written and not replaced.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// New contents that lie beside their file, ready to take its place.
struct Staged {
    /// Where symbolic links lead, so that they stay links.
    path: PathBuf,
    /// `None` for a device, which has its bytes already.
    temporary: Option<NamedTempFile>,
}

impl Staged {
    fn new(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let temporary = if is_device(path) {
            fs::write(path, bytes).map(|()| None)
        } else {
            Self::fill(&real, bytes).map(Some)
        };
        Ok(Self { path: real, temporary: temporary.map_err(|cause| unwritable(path, &cause))? })
    }

    fn fill(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
        let folder = path.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(folder)?;
        // `create_new` gives the usual permissions, where the default would be private.
        let mut file =
            tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        file.write_all(bytes)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(file)
    }

    fn commit(self) -> Result<(), Error> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        temporary
            .persist(&self.path)
            .map(drop)
            .map_err(|cause| unwritable(&self.path, &cause.error))
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("can't write `{}`: {cause}", path.display()))
}
