//! Where results go: the names of output files, atomic writes, and the depfile.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf, is_separator};

use kerneline::{Error, Output};
use tempfile::NamedTempFile;

use crate::flags::is_standard_stream;

#[derive(PartialEq)]
pub enum Destination {
    Stdout,
    File(PathBuf),
}

/// The destination of each input, or why the arguments give none.
pub fn plan(
    inputs: &[PathBuf],
    output: Option<&Path>,
    extension: &str,
) -> Result<Vec<Destination>, String> {
    if inputs.iter().filter(|input| is_standard_stream(input)).count() > 1 {
        return Err("standard input can be read only once".into());
    }
    let Some(output) = output.filter(|output| !is_standard_stream(output)) else {
        return Ok(inputs.iter().map(|_| Destination::Stdout).collect());
    };
    if inputs.len() == 1 && !output.is_dir() && !output.to_string_lossy().ends_with(is_separator) {
        return Ok(vec![Destination::File(output.into())]);
    }
    if output.exists() && !output.is_dir() {
        return Err(format!("several inputs need a folder, and `{}` is a file", output.display()));
    }
    let originals: Vec<_> = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
    let mut taken = BTreeMap::new();
    let place = |input: &PathBuf| {
        let stem =
            input.file_stem().filter(|_| !is_standard_stream(input)).unwrap_or("stdin".as_ref());
        let path = output.join(stem).with_added_extension(extension);
        if path.canonicalize().is_ok_and(|path| originals.contains(&path)) {
            return Err(format!("`{}` is an input, and would be overwritten", path.display()));
        }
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
/// No file changes until all are ready. Returns their paths, and adds them to `taken`.
pub fn write_all(
    path: &Path,
    output: &Output,
    texts: &[String],
    taken: &mut BTreeSet<PathBuf>,
) -> Result<Vec<PathBuf>, Error> {
    let paths = match texts.len() {
        count if count == 1 || is_device(path) => vec![path.to_owned(); count],
        _ => output.paths(path),
    };
    // The numbered files of one input may have the name of another's, which no plan can foresee.
    if let Some(path) = paths.iter().find(|&path| taken.contains(path)) {
        return Err(Error::new(format!("two inputs would be written to `{}`", path.display())));
    }
    taken.extend(paths.iter().cloned());
    let staged = paths.iter().zip(texts).map(|(path, text)| Staged::new(path, text.as_bytes()));
    staged.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(Staged::commit)?;
    Ok(paths)
}

/// Replaces a file in one step, so that no reader ever sees a part of it.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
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

/// Rules in the syntax that Make, Ninja and CMake all read.
#[derive(Default)]
pub struct Depfile {
    rules: Vec<(Vec<PathBuf>, Vec<PathBuf>)>,
}

impl Depfile {
    pub fn add<'p>(&mut self, outputs: Vec<PathBuf>, inputs: impl Iterator<Item = &'p PathBuf>) {
        if !outputs.is_empty() {
            self.rules.push((outputs, inputs.cloned().collect()));
        }
    }

    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let words = |paths: &[PathBuf]| {
            paths
                .iter()
                .map(|path| escape(path))
                .collect::<Result<Vec<_>, _>>()
                .map(|words| words.join(" "))
        };
        let mut text = String::new();
        for (outputs, inputs) in &self.rules {
            text += &format!("{}: {}\n", words(outputs)?, words(inputs)?);
        }
        write_atomically(path, text.as_bytes())
    }
}

/// A path as one word of a rule.
fn escape(path: &Path) -> Result<String, Error> {
    let has_spelling = |text: &&str| !text.contains(|c: char| c.is_control() || ";=|".contains(c));
    let text = path
        .to_str()
        .filter(has_spelling)
        .ok_or_else(|| Error::new(format!("a depfile has no way to spell the path {path:?}")))?;
    let mut word = String::new();
    for c in text.chars() {
        match c {
            '$' => word.push('$'),
            ':' if cfg!(windows) => {}
            ' ' | '#' | ':' => {
                // Backslashes count as themselves, except before a character that needs one.
                let backslashes = word.len() - word.trim_end_matches('\\').len();
                word.extend(std::iter::repeat_n('\\', backslashes + 1));
            }
            _ => {}
        }
        word.push(c);
    }
    Ok(word)
}
