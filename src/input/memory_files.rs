//! Files that a caller holds in memory, such as an engine's assets.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// Files for `#include` and `import`. Each counts as if it were on the disk, and hides one that is.
///
/// ```
/// use kerneline::{Language, Options, Source};
///
/// let mut options = Options::default();
/// options.memory_files.insert("lib/half.kir", "fn half(x: f32) -> f32 { return x / 2.0; }".as_bytes());
/// let text = r#"import "../lib/half.kir"; kernel k(x: mut f32[]) { forall { x[] = half(x[]); } }"#;
/// let output = kerneline::compile(&Source::new("app/k.kir", Language::Kir, text), &options)?;
/// assert_eq!(output.includes.len(), 1);
/// # Ok::<(), kerneline::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryFiles(BTreeMap<PathBuf, Arc<[u8]>>);

impl MemoryFiles {
    /// Adds a file, or replaces the one at that path.
    pub fn insert(&mut self, path: impl AsRef<Path>, bytes: impl Into<Arc<[u8]>>) {
        self.0.insert(normalize(path.as_ref()), bytes.into());
    }

    /// The contents of a file. `a/./b`, `a/b` and `a/c/../b` are one path.
    pub fn get(&self, path: impl AsRef<Path>) -> Option<&[u8]> {
        self.0.get(&normalize(path.as_ref())).map(|bytes| &**bytes)
    }

    /// The one spelling of a file's path, if the file is here.
    pub(crate) fn canonical(&self, path: &Path) -> Option<PathBuf> {
        Some(normalize(path)).filter(|path| self.0.contains_key(path))
    }
}

/// Resolves `.` and `..` by the text alone, since memory has no links.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            _ => normal.push(component),
        }
    }
    normal
}
