//! Takes out of the text what is standard WGSL and unknown to naga 31.

use super::declarations::Declaration;
use super::nesting::{Token, closing};
use super::patch::Edit;
use super::scopes::{Named, resolve};

/// The language features that we read though naga doesn't know their names.
const FEATURES: [&str; 3] = ["subgroup_id", "subgroups", "unrestricted_pointer_parameters"];

/// These take a lane of either sign, and naga only a `u32`.
const TAKE_LANES: [&str; 3] = ["subgroupShuffle", "subgroupBroadcast", "quadBroadcast"];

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
    let is_meant = |word| word == "subgroupElect" || TAKE_LANES.contains(&word);
    if !tokens.iter().any(|token| is_meant(token.1)) {
        return edits;
    }
    let (names, _) = resolve(tokens, None);
    for at in (1..tokens.len()).filter(|&at| {
        is_meant(tokens[at].1) && names[at] == Named::Nothing && tokens[at - 1].1 != "fn"
    }) {
        let call = &tokens[at + 1..];
        let Some(close) = closing(call).filter(|_| call[0].1 == "(") else { continue };
        if tokens[at].1 == "subgroupElect" {
            edits
                .push((tokens[at].0..call[close].0 + 1, "(subgroupExclusiveAdd(1u) == 0u)".into()));
            continue;
        }
        let mut depth = 0;
        let comma = call[..close].iter().find(|token| {
            depth +=
                i32::from(matches!(token.1, "(" | "[")) - i32::from(matches!(token.1, ")" | "]"));
            depth == 1 && token.1 == ","
        });
        if let Some(&(comma, _)) = comma {
            edits.extend([
                (comma..comma + 1, ", u32(".into()),
                (call[close].0..call[close].0 + 1, "))".into()),
            ]);
        }
    }
    edits
}
