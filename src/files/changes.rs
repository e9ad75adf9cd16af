//! Changes to several files, of which all are made or none.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

use super::is_device;
use crate::Error;

/// New contents that lie beside their files, ready to take their place. Dropping it changes nothing.
#[derive(Default)]
#[must_use]
pub struct Changes(Vec<Change>);

/// A file's old and new contents. `None` stands for no file.
struct Change {
    path: PathBuf,
    old: Option<TempPath>,
    new: Option<TempPath>,
}

impl Changes {
    /// Prepares to replace a file in one step. A device gets its bytes at once.
    pub fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let staged = if is_device(path) {
            fs::write(path, bytes)
        } else {
            // Symbolic links stay links.
            let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            fill(&real, bytes).and_then(|new| self.push(real, Some(new)))
        };
        staged.map_err(|cause| unwritable(path, &cause))
    }

    pub(super) fn remove(&mut self, path: &Path) -> Result<(), Error> {
        self.push(path.to_owned(), None).map_err(|cause| unwritable(path, &cause))
    }

    fn push(&mut self, path: PathBuf, new: Option<TempPath>) -> io::Result<()> {
        let old = path.exists().then(|| back_up(&path)).transpose()?;
        self.0.push(Change { path, old, new });
        Ok(())
    }

    /// Adds changes that are to follow these.
    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Makes the changes. If one fails, those before it are undone.
    pub fn commit(self) -> Result<(), Error> {
        let mut done = Vec::new();
        for Change { path, old, new } in self.0 {
            if let Err(cause) = replace(&path, new) {
                // The first failure is the one to report.
                done.into_iter()
                    .rev()
                    .for_each(|(path, old): (PathBuf, _)| _ = replace(&path, old));
                return Err(unwritable(&path, &cause));
            }
            done.push((path, old));
        }
        Ok(())
    }
}

fn replace(path: &Path, contents: Option<TempPath>) -> io::Result<()> {
    match contents {
        Some(contents) => contents.persist(path).map_err(|cause| cause.error),
        None => fs::remove_file(path),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn fill(path: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    fs::create_dir_all(folder_of(path))?;
    // `create_new` gives the usual permissions, where the default would be private.
    let mut file = Builder::new().make_in(folder_of(path), |path| fs::File::create_new(path))?;
    file.write_all(bytes)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    Ok(file.into_temp_path())
}

/// A second link keeps the time that build systems go by. Some file systems have no links.
fn back_up(path: &Path) -> io::Result<TempPath> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    match Builder::new().make_in(folder_of(path), |backup| fs::hard_link(path, backup)) {
        Ok(link) => Ok(link.into_temp_path()),
        Err(_) => fill(path, &fs::read(path)?),
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("can't write `{}`: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_failure_undoes_the_changes_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let [replaced, removed, added, blocked] =
            ["a", "b", "c", "d"].map(|name| folder.path().join(name));
        for path in [&replaced, &removed] {
            fs::write(path, "old").unwrap();
        }
        let mut changes = Changes::default();
        changes.remove(&removed).unwrap();
        for path in [&replaced, &added, &blocked] {
            changes.write(path, b"new").unwrap();
        }
        fs::create_dir(&blocked).unwrap();
        assert!(changes.commit().is_err());
        assert_eq!([replaced, removed].map(|path| fs::read(path).unwrap()), [b"old"; 2]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 3);
    }
}
