//! Data flows one way between the modules of `src`, as `docs/architecture.md` says.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A module uses only those in earlier rows.
const ROWS: &[&[&str]] = &[
    &["dialect", "message"],
    &["files", "input", "launch_lines"],
    &["back", "flags", "front"],
    &["output"],
    &["compile"],
    &["build", "runtime"],
];

fn row(module: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&module))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// A file without its comments and unit tests.
fn code(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|&line| line != "mod tests {");
    Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn a_module_uses_only_those_in_earlier_rows() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code(&src.join("lib.rs"));
    // The module behind each name that may follow `crate::`.
    let mut homes = BTreeMap::from_iter(ROWS.concat().into_iter().map(|module| (module, module)));
    for (_, import) in root.split(';').filter_map(|item| item.split_once("use ")) {
        let module = words(import).next().unwrap();
        homes.extend(words(import).filter(|_| row(module).is_some()).map(|name| (name, module)));
    }
    let (mut count, mut faults) = (0, Vec::new());
    for path in
        files(src.clone()).iter().filter(|path| path.extension().is_some_and(|it| it == "rs"))
    {
        let name = path.strip_prefix(&src).unwrap().to_str().unwrap();
        let module = words(name).next().unwrap();
        if ["bin", "lib", "manual"].contains(&module) {
            continue;
        }
        let own = row(module).unwrap_or_else(|| panic!("`{module}` needs a row"));
        for rest in code(path).split("crate::").skip(1) {
            let most = if rest.starts_with('{') { usize::MAX } else { 1 };
            let names = words(rest.split(';').next().unwrap()).take(most);
            for &used in names.filter_map(|name| homes.get(name)).filter(|&&it| it != module) {
                count += 1;
                faults.extend((row(used) >= Some(own)).then(|| format!("{name} uses `{used}`")));
            }
        }
    }
    assert!(count > 0);
    assert!(faults.is_empty(), "{faults:#?}");
}
