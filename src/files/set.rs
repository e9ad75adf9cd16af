//! The files of one result. A kernel with several dispatches has one for each.
//!
//! A host runs every file of a set, so one that is left from an earlier, longer set is a wrong
//! result. Each numbered file has a mark, which tells it from a user's file of that name.

use std::path::{Path, PathBuf};

use kerneline_ir::{Diagnostic, Span};
use rspirv::binary::Assemble;
use rspirv::dr;
use rspirv::spirv::{MAGIC_NUMBER, Op};

use super::{Changes, Files, Format, is_device};
use crate::{Error, Message};

const MARK: &str = "// Written by Kerneline, as dispatch";

/// A result that is ready to replace the one before it.
pub struct Set {
    /// Its files, in launch order.
    pub paths: Vec<PathBuf>,
    /// What writes them, and removes those that the result no longer has.
    pub changes: Changes,
    /// One for each file that looks like a part of it, but is not known to be ours.
    pub warnings: Vec<Message>,
}

/// `path` itself for one file, and `out.1.comp`, `out.2.comp` and so on for several.
pub(crate) fn paths(path: &Path, count: usize) -> Vec<PathBuf> {
    match count {
        1 => vec![path.to_owned()],
        _ => (1..=count).map(|number| numbered(path, number)).collect(),
    }
}

fn numbered(path: &Path, number: usize) -> PathBuf {
    let extension = path.extension().unwrap_or_default();
    path.with_extension(number.to_string()).with_added_extension(extension)
}

impl Files {
    /// Claims and prepares a file for each shader, or other text.
    pub fn stage(&mut self, path: &Path, format: Format, texts: &[Vec<u8>]) -> Result<Set, Error> {
        let count = texts.len();
        let paths = if is_device(path) { vec![path.to_owned(); count] } else { paths(path, count) };
        // The numbered files of one input may have the name of another's, which no plan can foresee.
        paths.iter().try_for_each(|path| self.claim(path, format))?;
        let mut changes = Changes::default();
        for ((number, path), text) in (1..).zip(&paths).zip(texts) {
            match count {
                1 => changes.write(path, text)?,
                _ => changes
                    .write(path, &marked(text, format, &format!("{MARK} {number} of {count}.")))?,
            }
        }
        let mut warnings = Vec::new();
        for (path, is_ours) in leftovers(path, count) {
            match is_ours {
                _ if self.uses(&path) => {}
                true => changes.remove(&path)?,
                false => {
                    let cause = format!("`{}` is no part of the new result", path.display());
                    let warning = Diagnostic::warning(Span::NONE, cause)
                        .help("it stays, since Kerneline may not have written it");
                    warnings.push(Message::new(warning, Default::default()));
                }
            }
        }
        Ok(Set { paths, changes, warnings })
    }
}

/// A text ends in its mark. A module has it among its remarks on the source.
fn marked(contents: &[u8], format: Format, mark: &str) -> Vec<u8> {
    if format != Format::SpirV {
        return [contents, mark.as_bytes(), b"\n"].concat();
    }
    let mut module = dr::load_bytes(contents).expect("only our own modules come in sets");
    module.debug_string_source.push(dr::Instruction::new(
        Op::SourceExtension,
        None,
        None,
        vec![mark.into()],
    ));
    module.assemble().into_iter().flat_map(u32::to_le_bytes).collect()
}

/// The files that a host could take for parts of a set of `count`, and whether we wrote each as one.
fn leftovers(path: &Path, count: usize) -> Vec<(PathBuf, bool)> {
    let read = |path: &Path| {
        let bytes = path.is_file().then(|| std::fs::read(path).unwrap_or_default())?;
        let text = String::from_utf8_lossy(&bytes);
        // Of a module, only the mark is text.
        let remark = text.find(MARK).and_then(|start| text[start..].split('\0').next());
        let is_module = bytes.starts_with(&MAGIC_NUMBER.to_le_bytes());
        Some(if is_module { remark.unwrap_or("") } else { &text }.to_owned())
    };
    let mut found = Vec::new();
    // A result of one dispatch would have replaced this file, whoever wrote it.
    if let Some(text) = read(path).filter(|_| count > 1) {
        found.push((path.to_owned(), states_launch(&text)));
    }
    // The marks tell how far the old set went, even if some of its files are gone.
    let mut last = count;
    for number in 1.. {
        let path = numbered(path, number);
        let Some(text) = read(&path) else {
            if number > last {
                break;
            }
            continue;
        };
        let old_count = marked_count(&text, number);
        last = last.max(old_count.map_or(0, usize::from));
        let is_left = match count {
            1 => old_count.is_some() || states_launch(&text),
            _ => number > count,
        };
        found.extend(is_left.then_some((path, old_count.is_some())));
    }
    found
}

/// The size of the set, if the text ends in the mark of that dispatch.
fn marked_count(text: &str, number: usize) -> Option<u16> {
    let rest = text.lines().next_back()?.strip_prefix(&format!("{MARK} {number} of "))?;
    rest.strip_suffix('.')?.parse().ok()
}

/// Whether a text has the line that the header of every `forall`'s shader has.
fn states_launch(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("// Dispatch (") && line.ends_with(") groups."))
}
