//! The depfile: what each output depends on, for build systems.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kerneline::Error;

/// Rules in the syntax that Make, Ninja and CMake all read.
#[derive(Default)]
pub struct Depfile {
    rules: Vec<(Vec<PathBuf>, Vec<PathBuf>)>,
    /// Each gets an empty rule, without which Make would stop once the file is deleted.
    includes: BTreeSet<PathBuf>,
}

impl Depfile {
    pub fn add(&mut self, outputs: Vec<PathBuf>, inputs: Vec<PathBuf>, includes: &[PathBuf]) {
        self.rules.push((outputs, [&inputs[..], includes].concat()));
        self.includes.extend(includes.iter().cloned());
    }

    pub fn text(&self) -> Result<String, Error> {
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
        for include in &self.includes {
            text += &format!("{}:\n", escape(include)?);
        }
        Ok(text)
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
