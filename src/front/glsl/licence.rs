//! Finds the licence comment at the head of a file.

use kerneline_ir::{Diagnostic, Span};

/// The last is what a Latin-1 `©` is read as, before a year.
const MARKS: [&str; 7] =
    ["copyright", "licence", "license", "spdx-", "public domain", "©", "\u{fffd} 20"];

/// The comments above `#version`, or else those right below it, if they read like a licence.
pub(super) fn find(text: &str) -> Option<String> {
    let (above, rest) = leading_comments(text);
    let version_line = rest.split_once('\n').filter(|(line, _)| !line.contains("/*"));
    let below = version_line.map_or("", |(_, rest)| leading_comments(rest).0);
    [above, below].into_iter().find(|comments| is_licence(comments)).map(str::to_owned)
}

/// A warning if the licence has bytes that the output can't keep.
pub(super) fn damage(licence: &str) -> Option<Diagnostic> {
    let cause = "the licence comment has bytes that are not UTF-8, and gets `\u{fffd}` for them";
    let warning = Diagnostic::warning(Span::NONE, cause).help("save the file as UTF-8");
    licence.contains(char::REPLACEMENT_CHARACTER).then_some(warning)
}

fn is_licence(comments: &str) -> bool {
    let lower = comments.to_lowercase();
    MARKS.iter().any(|mark| lower.contains(mark))
}

/// The comments that `text` starts with, and the rest.
fn leading_comments(text: &str) -> (&str, &str) {
    let mut rest = text.trim_start();
    loop {
        let after = match rest.split_at_checked(2) {
            // A comment that a backslash continues would swallow whatever is printed after it.
            Some(("//", inside)) => {
                inside.split_once('\n').filter(|(line, _)| !line.trim_end().ends_with('\\'))
            }
            Some(("/*", inside)) => inside.split_once("*/"),
            _ => None,
        };
        match after {
            Some((_, after)) => rest = after.trim_start(),
            None => return (text[..text.len() - rest.len()].trim(), rest),
        }
    }
}
