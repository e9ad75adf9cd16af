//! Caps the counts of constant right shifts, since naga 31 folds `-8 >> 64` to 0 and not to -1.
//!
//! Only an abstract integer may be shifted by a constant 32 or more, and 63 leaves just its sign, as
//! any greater count does. For other types 63 is as much an error as the count that it stands for.
//! A count that is no constant is taken modulo 32, so it must stay as it is.

use kerneline_ir::{Diagnostic, Span};

use super::nesting::Token;
use super::patch::Edit;
use super::scopes::{Named, resolve};
use crate::front::naga::Result;

/// What has been seen inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// Whether the brackets are those of a type's arguments.
    is_template: bool,
    /// Whether anything in them is computed at run time.
    varies: bool,
    /// The same for the current operand alone.
    operand_varies: bool,
    /// The first token of the count of a shift whose operands are constant so far.
    count: Option<usize>,
}

pub(super) fn edits(text: &str, tokens: &[Token]) -> Result<Vec<Edit>> {
    let is_shift = |at: usize| matches!(tokens[at..], [(a, ">"), (b, ">"), ..] if a + 1 == b);
    if !(0..tokens.len()).any(is_shift) {
        return Ok(Vec::new());
    }
    let (names, hides_min) = resolve(tokens, Some("min"));
    let (mut edits, mut outer, mut level) = (Vec::new(), Vec::new(), Level::default());
    let mut at = 0;
    while let Some(&(_, token)) = tokens.get(at) {
        let opens_template = token == "<"
            && at > 0
            && names[at - 1] == Named::Nothing
            && is_generic(tokens[at - 1].1);
        if ",;:)]{}<>=&|^!@".contains(token)
            && !opens_template
            && let Some(first) = level.count.take()
        {
            edits.extend(cap(text, &tokens[first..at], hides_min[at])?);
        }
        match token {
            _ if opens_template || matches!(token, "(" | "[") => {
                let inner = Level { is_template: opens_template, ..Level::default() };
                outer.push(std::mem::replace(&mut level, inner));
            }
            _ if matches!(token, ")" | "]") || (token == ">" && level.is_template) => {
                if std::mem::replace(&mut level, outer.pop().unwrap_or_default()).varies {
                    level.vary();
                }
            }
            ">" if is_shift(at) => {
                level.count = (!level.operand_varies).then_some(at + 2);
                at += 1;
            }
            // These take constants, and give none.
            _ if token.starts_with("subgroup") && names[at] == Named::Nothing => level.vary(),
            _ if matches!(names[at], Named::Variable(_)) => level.vary(),
            _ if token == "."
                || token.starts_with(|c: char| !c.is_ascii_punctuation() || c == '_') => {}
            _ => level.operand_varies = false,
        }
        at += 1;
    }
    Ok(edits)
}

impl Level {
    fn vary(&mut self) {
        (self.varies, self.operand_varies, self.count) = (true, true, None);
    }
}

/// Whether a predeclared name takes arguments in angle brackets.
fn is_generic(name: &str) -> bool {
    matches!(name, "array" | "atomic" | "binding_array" | "bitcast" | "ptr" | "var")
        || ["vec", "mat", "texture_"].iter().any(|start| name.starts_with(start))
}

fn cap(text: &str, count: &[Token], hides_min: bool) -> Result<Vec<Edit>> {
    let is_small = |word: &str| word.trim_end_matches('u').parse::<u8>().is_ok_and(|it| it < 64);
    let (start, end) = match *count {
        [] => return Ok(Vec::new()),
        [(_, word)] if is_small(word) => return Ok(Vec::new()),
        [(start, _), ..] => (start, count[count.len() - 1].0 + count[count.len() - 1].1.len()),
    };
    if hides_min {
        let span = Span { file: 0, start: start as u32, end: end as u32 };
        let cause = "a constant shift can't be translated where a declaration hides `min`";
        return Err(Diagnostic::unsupported(span, cause).help("give that declaration another name"));
    }
    // The copy only gives 63 the count's number of lanes.
    let tail = format!(", ({}) * 0 + 63)", &text[start..end]);
    Ok(vec![(start..start, "min(".into()), (end..end, tail)])
}
