//! WGSL's declarations at module scope, as runs of tokens.

use rustc_hash::FxHashMap;

use super::nesting::Token;

/// A declaration, a directive or a statement, from its first attribute to its `;` or `}`.
#[derive(Clone, Copy)]
pub(super) struct Declaration<'t>(pub &'t [Token<'t>]);

impl<'t> Declaration<'t> {
    /// Splits a module, or the statements in a pair of braces.
    pub(super) fn all(tokens: &'t [Token<'t>]) -> Vec<Self> {
        let (mut all, mut start, mut depth) = (Vec::new(), 0, 0);
        for (at, &(_, token)) in tokens.iter().enumerate() {
            depth += i32::from(matches!(token, "{" | "(")) - i32::from(matches!(token, "}" | ")"));
            let is_last = depth == 0 && matches!(token, ";" | "}");
            if tokens.get(at + 1).is_none_or(|next| is_last && next.1 != "else") {
                all.push(Self(&tokens[std::mem::replace(&mut start, at + 1)..=at]));
            }
        }
        all
    }

    /// The position of a function's opening brace.
    pub(super) fn body(self) -> Option<usize> {
        self.0
            .iter()
            .position(|token| token.1 == "{")
            .filter(|_| matches!(self.keyword(), Some(("fn", _))))
    }

    /// The word that tells its kind, and the tokens after it.
    pub(super) fn keyword(self) -> Option<(&'t str, &'t [Token<'t>])> {
        let declares =
            |word| matches!(word, "alias" | "const" | "fn" | "let" | "override" | "struct" | "var");
        let at = self.0.iter().position(|token| declares(token.1))?;
        Some((self.0[at].1, &self.0[at + 1..]))
    }

    /// The name, and the tokens after it. A directive or an assertion has none.
    pub(super) fn name(self) -> Option<(Token<'t>, &'t [Token<'t>])> {
        let mut rest = self.keyword()?.1;
        if rest.first()?.1 == "<" {
            rest = &rest[rest.iter().position(|token| token.1 == ">")? + 1..];
        }
        rest.split_first().map(|(&name, after)| (name, after))
    }

    pub(super) fn start(self) -> usize {
        self.0[0].0
    }

    /// The offset of the `;` or `}`.
    pub(super) fn last(self) -> usize {
        self.0[self.0.len() - 1].0
    }
}

/// The declarations that no chain of names leads to, from `entry` or from one without a name.
pub(super) fn unreached<'t>(all: &[Declaration<'t>], entry: &str) -> Vec<Declaration<'t>> {
    let (mut unseen, mut pending) = (FxHashMap::default(), Vec::new());
    for &declaration in all {
        match declaration.name() {
            Some(((_, name), _)) if name != entry => _ = unseen.insert(name, declaration),
            _ => pending.push(declaration),
        }
    }
    while let Some(declaration) = pending.pop() {
        pending.extend(declaration.0.iter().filter_map(|token| unseen.remove(token.1)));
    }
    unseen.into_values().collect()
}
