//! Takes a module's text apart into its declarations, for a writer that replaces only some of them.

use rustc_hash::FxHashMap;

use super::declarations::Declaration;
use super::nesting::{Token, tokens};
use super::scopes::{Named, resolve};
use crate::dialect::wgsl::{self, Kind, Outline};

pub(super) fn of(text: &str) -> Outline {
    let tokens = Vec::from_iter(tokens(text));
    let (all, (names, _)) = (Declaration::all(&tokens), resolve(&tokens, None));
    let by_offset: FxHashMap<usize, usize> =
        all.iter().enumerate().filter_map(|(at, it)| Some((it.name()?.0.0, at))).collect();
    let (mut declarations, mut first_token, mut done) = (Vec::new(), 0, 0);
    for (at, &declaration) in all.iter().enumerate() {
        let (start, last) = (declaration.start(), declaration.last() + 1);
        let gap = &text[last..all.get(at + 1).map_or(text.len(), |next| next.start())];
        let end =
            last + gap.find('\n').filter(|&at| !gap[..at].contains("/*")).map_or(0, |at| at + 1);
        let own = &names[first_token..][..declaration.0.len()];
        let body = &own[declaration.body().unwrap_or(own.len())..];
        let variables = body.iter().filter(|it| matches!(it, Named::Variable(_)));
        declarations.push(wgsl::Declaration {
            lead: text[done..start].into(),
            text: text[start..end].into(),
            name: declaration.name().map_or("", |((_, name), _)| name).into(),
            kind: kind(text, declaration),
            uses: variables.filter_map(|it| by_offset.get(&it.declaration()?)).copied().collect(),
        });
        (first_token, done) = (first_token + own.len(), end);
    }
    Outline { declarations, trail: text[done..].into() }
}

fn kind(text: &str, declaration: Declaration) -> Kind {
    let Some((keyword, rest)) = declaration.keyword() else { return Kind::Other };
    let attributes = &declaration.0[..declaration.0.len() - rest.len()];
    let attribute = |name| attributes.windows(2).position(|it| it[0].1 == "@" && it[1].1 == name);
    let is_stage =
        ["vertex", "fragment", "task", "mesh", "ray_generation", "any_hit", "closest_hit", "miss"]
            .into_iter()
            .any(|stage| attribute(stage).is_some());
    match (keyword, rest) {
        ("fn", _) if is_stage => Kind::Other,
        ("fn", _) => attribute("workgroup_size").map_or(Kind::Helper, |at| {
            Kind::Compute(arguments(text, &attributes[at + 2..]).into())
        }),
        ("var", [(_, "<"), (_, "private"), ..]) => Kind::Helper,
        ("var", [(_, "<"), (_, "storage" | "uniform" | "immediate"), ..]) => Kind::Buffer,
        ("var", _) if attribute("binding").is_some() => Kind::Handle,
        _ => Kind::Other,
    }
}

/// The text between the bracket that `tokens` start with and its partner.
fn arguments<'t>(text: &'t str, tokens: &[Token]) -> &'t str {
    super::nesting::closing(tokens).map_or("", |end| &text[tokens[0].0 + 1..tokens[end].0])
}
