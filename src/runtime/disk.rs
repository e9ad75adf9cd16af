//! The cache on disk: a file for each entry, named by its key.
//!
//! An entry is a line with the format's version and a checksum of key and content, then the content.
//! It is written under another name and renamed, so processes need no locks. No failure here is an
//! error: it only costs a recompile.

use std::cell::Cell;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::SystemTime;

const EXTENSION: &str = "kerneline";
/// The version grows when an entry's layout changes, or a field of an artifact goes or changes its meaning.
const FORMAT: &str = "kerneline-cache 1";

/// A hash of all that an entry's content depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key(blake3::Hash);

impl Key {
    pub(super) fn of(parts: &[&str]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        Self(hasher.finalize())
    }

    /// The key of something derived from this one's content.
    pub(super) fn and(self, part: &str) -> Self {
        Self::of(&[&self.0.to_hex(), part])
    }

    fn header(self, content: &[u8]) -> String {
        format!("{FORMAT} {}\n", blake3::keyed_hash(self.0.as_bytes(), content))
    }

    /// What an entry holds, if it is whole, of this format and for this key.
    fn content_of(self, entry: &[u8]) -> Option<&[u8]> {
        let (header, content) = entry.split_at(entry.iter().position(|&byte| byte == b'\n')? + 1);
        (header == self.header(content).as_bytes()).then_some(content)
    }
}

/// Our version, and the binary's size and age: a build from a checkout changes under one version.
static BUILD: LazyLock<String> = LazyLock::new(|| {
    let binary = own_binary().map_or_else(std::env::current_exe, Ok).and_then(fs::metadata).ok();
    let stamp = binary.map(|file| (file.len(), file.modified().ok()));
    format!("{} {stamp:?}", env!("CARGO_PKG_VERSION"))
});

/// The file that holds this code. Under a host such as Python, that is not the executable.
fn own_binary() -> Option<PathBuf> {
    let here = own_binary as fn() -> _ as usize;
    fs::read_to_string("/proc/self/maps").ok()?.lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
        (start?..end?).contains(&here).then_some(line[line.find('/')?..].into())
    })
}

/// Where `KERNELINE_CACHE_DIR` says, or else in the user's cache folder. An empty value means nowhere.
pub(super) fn default_folder() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|p| p.is_absolute());
    match std::env::var_os("KERNELINE_CACHE_DIR") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => (absolute("XDG_CACHE_HOME").or_else(|| absolute("LOCALAPPDATA")))
            .or_else(|| Some(absolute("HOME")?.join(".cache")))
            .map(|folder| folder.join("kerneline")),
    }
}

pub(super) struct DiskCache {
    folder: PathBuf,
    max_bytes: u64,
    /// The driver and the build, which are part of every key.
    scope: String,
    /// The bytes that may be written before the folder is measured again.
    allowance: Cell<u64>,
}

impl DiskCache {
    pub(super) fn new(folder: PathBuf, max_bytes: u64, driver: &str) -> Self {
        Self { folder, max_bytes, scope: format!("{driver} {}", *BUILD), allowance: Cell::new(0) }
    }

    fn path(&self, key: Key) -> PathBuf {
        self.folder.join(format!("{}.{EXTENSION}", key.and(&self.scope).0.to_hex()))
    }

    pub(super) fn get(&self, key: Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        let content = key.content_of(&fs::read(&path).ok()?)?.to_vec();
        // Eviction goes by this time.
        let _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(content)
    }

    pub(super) fn put(&self, key: Key, content: &[u8]) {
        let bytes = (key.header(content).len() + content.len()) as u64;
        // Measuring after every entry would take quadratic time.
        let _ = self.write(key, content).and_then(|()| {
            let left = self.allowance.get().checked_sub(bytes);
            self.allowance.set(left.unwrap_or(self.max_bytes / 8));
            if left.is_some() { Ok(()) } else { self.trim() }
        });
    }

    fn write(&self, key: Key, content: &[u8]) -> std::io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        // With the entries' extension, what a crash leaves behind is evicted in its turn.
        let suffix = format!(".{EXTENSION}");
        let mut file = tempfile::Builder::new().suffix(&suffix).tempfile_in(&self.folder)?;
        file.write_all(key.header(content).as_bytes())?;
        file.write_all(content)?;
        file.persist(self.path(key))?;
        Ok(())
    }

    /// Deletes the entries that were used least recently, until the allowance fits beside the rest.
    /// Other files stay.
    fn trim(&self) -> std::io::Result<()> {
        let mut entries: Vec<(SystemTime, u64, PathBuf)> = fs::read_dir(&self.folder)?
            .filter_map(|entry| {
                let path = entry.ok()?.path();
                let file = (path.extension()? == EXTENSION).then(|| path.metadata().ok())??;
                Some((file.modified().ok()?, file.len(), path))
            })
            .collect();
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, path) in entries {
            if total <= self.max_bytes - self.allowance.get() {
                break;
            }
            // Another process may have been first.
            let _ = fs::remove_file(path);
            total -= bytes;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::artifact::Artifact;

    const SAMPLE: &str = include_str!("../../tests/formats/v1.kerneline");

    #[test]
    fn the_kept_entry_holds_a_plan_that_is_written_the_same_today() {
        let content = Key::of(&["sample"]).content_of(SAMPLE.as_bytes()).unwrap();
        let artifact: Artifact = serde_json::from_slice(content).unwrap();
        assert_eq!(serde_json::to_vec(&artifact).unwrap(), content);
    }

    #[test]
    fn an_entry_of_another_version_or_key_is_a_miss() {
        let newer = SAMPLE.replacen(FORMAT, "kerneline-cache 2", 1);
        assert_eq!(Key::of(&["sample"]).content_of(newer.as_bytes()), None);
        assert_eq!(Key::of(&["other"]).content_of(SAMPLE.as_bytes()), None);
    }
}
