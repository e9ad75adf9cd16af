//! The depfile: what each output depends on, for build systems.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kerneline::Error;

/// Rules in the syntax that Make, Ninja and CMake all read.
#[derive(Default)]
pub struct Depfile {
    rules: String,
    /// Each gets an empty rule, without which Make would stop once the file is deleted.
    includes: BTreeSet<String>,
}

impl Depfile {
    /// Adds a rule, unless one of its paths has no spelling.
    pub fn add<'p>(
        &mut self,
        outputs: &[PathBuf],
        inputs: impl Iterator<Item = &'p PathBuf>,
        includes: &[PathBuf],
    ) -> Result<(), Error> {
        let (outputs, includes) = (words(outputs)?, words(includes)?);
        let inputs = [words(inputs)?, includes.clone()].concat();
        self.rules += &format!("{}: {}\n", outputs.join(" "), inputs.join(" "));
        self.includes.extend(includes);
        Ok(())
    }

    pub fn text(&self) -> String {
        self.includes.iter().fold(self.rules.clone(), |text, include| text + include + ":\n")
    }
}

fn words<'p>(paths: impl IntoIterator<Item = &'p PathBuf>) -> Result<Vec<String>, Error> {
    paths.into_iter().map(|path| escape(path)).collect()
}

/// A path as one word of a rule.
fn escape(path: &Path) -> Result<String, Error> {
    let refuse = |what: &str| {
        Error::new(format!("a depfile has no way to spell the path {path:?}, for its {what}"))
    };
    let text = path.to_str().ok_or_else(|| refuse("bytes that are not UTF-8"))?;
    if let Some(part) = unspellable(text) {
        return Err(refuse(&format!("{part:?}")));
    }
    let mut word = String::new();
    for c in text.chars() {
        match c {
            '$' => word.push('$'),
            ':' if cfg!(windows) => {}
            ' ' | '#' | ':' => word.push('\\'),
            _ => {}
        }
        word.push(c);
    }
    Ok(word)
}

/// A part of a path that Make or Ninja misreads, whatever the escape.
fn unspellable(path: &str) -> Option<&str> {
    // Ninja ends a word at the first ones. To Make, the others are patterns and operators.
    let is_special = |c: char| c.is_control() || "\"&'*<>?^`|%;=".contains(c);
    let between = |open: char, close: char| {
        let rest = &path[path.find(open)?..];
        Some(&rest[..=rest.find(close)?])
    };
    (path.matches(is_special).next())
        // Each reads a backslash before an escape in its own way.
        .or_else(|| ["\\ ", "\\#", "\\:", "\\$"].into_iter().find(|pair| path.contains(pair)))
        .or_else(|| ["\\", ":", " "].into_iter().find(|end| path.ends_with(end)))
        // To Make, these are a home folder, a wildcard and a member of an archive.
        .or_else(|| path.trim_start_matches("./").starts_with('~').then_some("~"))
        .or_else(|| between('[', ']'))
        .or_else(|| between('(', ')').filter(|_| path.ends_with(')')))
}
