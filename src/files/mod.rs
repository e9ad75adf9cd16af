//! Writes results to files, for the command and for build scripts, so that nothing is lost.

mod changes;
mod format;
mod set;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

pub use changes::Changes;
pub use format::Format;
pub use set::Set;
pub(crate) use set::paths;

use crate::Error;

/// The files that one call reads and writes.
#[derive(Default)]
pub struct Files {
    read: BTreeSet<PathBuf>,
    written: BTreeSet<PathBuf>,
}

impl Files {
    /// Keeps results off these files. `-` stands for the file that standard input may come from.
    pub fn add_inputs(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        for path in paths {
            let path = path.as_ref();
            let path = if path.as_os_str() == "-" { Path::new("/dev/stdin") } else { path };
            self.read.extend(path.canonicalize());
        }
    }

    /// Fails if a result at `path` would replace an input, or if the name promises another format.
    pub fn check(&self, path: &Path, format: Format) -> Result<(), String> {
        if !is_device(path) && self.read.contains(&identity(path)) {
            return Err(format!("`{}` is an input, and would be overwritten", path.display()));
        }
        format.check_name(path)
    }

    /// Takes `path` for a result, if it passes the [check](Self::check) and has not been taken.
    pub fn claim(&mut self, path: &Path, format: Format) -> Result<(), Error> {
        self.check(path, format).map_err(Error::new)?;
        match is_device(path) || self.written.insert(identity(path)) {
            true => Ok(()),
            false => {
                Err(Error::new(format!("two results would be written to `{}`", path.display())))
            }
        }
    }

    fn uses(&self, path: &Path) -> bool {
        let path = identity(path);
        self.read.contains(&path) || self.written.contains(&path)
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

/// Whether a path is something like `/dev/null` or a pipe, which must be written and not replaced.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
