//! Takes out of the text what is standard WGSL and unknown to naga 31.

use super::declarations::Declaration;
use super::nesting::Token;
use super::patch::Edit;
use super::scopes::{Named, resolve};

/// The language features that we read though naga doesn't know their names.
const FEATURES: [&str; 3] = ["subgroup_id", "subgroups", "unrestricted_pointer_parameters"];

pub(super) fn edits(tokens: &[Token]) -> Vec<Edit> {
    let mut edits = Vec::new();
    for directive in Declaration::all(tokens) {
        let [(_, keyword @ ("enable" | "requires")), list @ .., (_, ";")] = directive.0 else {
            continue;
        };
        let words = list.iter().map(|token| token.1).filter(|&word| word != ",");
        if words.clone().any(|word| FEATURES.contains(&word)) {
            let others = words.filter(|word| !FEATURES.contains(word));
            let text = String::from_iter(others.map(|word| format!("{keyword} {word};")));
            edits.push((directive.start()..directive.last() + 1, text));
        }
    }
    if tokens.iter().any(|token| token.1 == "subgroupElect") {
        let (names, _) = resolve(tokens, None);
        for (at, call) in tokens.windows(3).enumerate() {
            if let [(start, "subgroupElect"), (_, "("), (end, ")")] = *call
                && names[at] == Named::Nothing
                && tokens[at.saturating_sub(1)].1 != "fn"
            {
                edits.push((start..end + 1, "(subgroupExclusiveAdd(1u) == 0u)".into()));
            }
        }
    }
    edits
}
