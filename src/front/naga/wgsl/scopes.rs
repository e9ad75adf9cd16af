//! Tells constants from variables in WGSL's tokens, by the language's scopes.

use rustc_hash::FxHashMap;

use super::declarations::Declaration;
use super::nesting::Token;

/// What a token names, with the offset of that name in its declaration.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Named {
    /// Nothing that the module declares: it is predeclared, a member, being declared, or no name.
    Nothing,
    /// A constant, an override or a type.
    Constant(usize),
    /// A `var`, a `let`, a parameter or a function.
    Variable(usize),
}

impl Named {
    pub(super) fn declaration(self) -> Option<usize> {
        match self {
            Self::Nothing => None,
            Self::Constant(offset) | Self::Variable(offset) => Some(offset),
        }
    }
}

#[derive(Default)]
struct Scopes<'t> {
    /// Every declaration of each name that is in scope, the innermost last.
    meanings: FxHashMap<&'t str, Vec<Named>>,
    /// The names that each open scope declares, and whether it is the head of a `for` or a function.
    open: Vec<(Vec<&'t str>, bool)>,
}

impl<'t> Scopes<'t> {
    fn declare(&mut self, (name, meaning): (&'t str, Named)) {
        self.meanings.entry(name).or_default().push(meaning);
        self.open.last_mut().into_iter().for_each(|(names, _)| names.push(name));
    }

    fn close(&mut self) {
        for name in self.open.pop().unwrap_or_default().0 {
            self.meanings.entry(name).or_default().pop();
        }
    }

    fn meaning(&self, name: &str) -> Named {
        self.meanings.get(name).and_then(|all| all.last().copied()).unwrap_or(Named::Nothing)
    }
}

/// What each token names, and whether a declaration hides the predeclared name `watched` there.
pub(super) fn resolve(tokens: &[Token], watched: Option<&str>) -> (Vec<Named>, Vec<bool>) {
    let mut scopes = Scopes::default();
    for declaration in Declaration::all(tokens) {
        declared(declaration).into_iter().for_each(|it| scopes.declare(it));
    }
    // A local name counts from the end of its declaration, and a parameter in the body.
    let mut pending: Vec<(&str, Named)> = Vec::new();
    let step = |(at, &(offset, token)): (usize, &Token<'_>)| {
        let (previous_offset, previous) = tokens[at.saturating_sub(1)];
        let is_declared = pending.last().is_some_and(|it| it.1.declaration() == Some(offset));
        let found = (
            if previous == "." || is_declared { Named::Nothing } else { scopes.meaning(token) },
            watched.is_some_and(|name| scopes.meaning(name) != Named::Nothing),
        );
        match token {
            "fn" | "for" => scopes.open.push((Vec::new(), true)),
            ":" if matches!(scopes.open[..], [(_, true)]) => {
                pending.push((previous, Named::Variable(previous_offset)))
            }
            "let" | "var" | "const" if !scopes.open.is_empty() => {
                pending.extend(declared(Declaration(&tokens[at..tokens.len().min(at + 8)])));
            }
            ";" | "{" => {
                pending.drain(..).for_each(|it| scopes.declare(it));
                scopes.open.extend((token == "{").then(Default::default));
            }
            "}" => {
                scopes.close();
                if matches!(scopes.open.last(), Some((_, true))) {
                    scopes.close();
                }
            }
            _ => {}
        }
        found
    };
    tokens.iter().enumerate().map(step).unzip()
}

fn declared(declaration: Declaration<'_>) -> Option<(&str, Named)> {
    let varies = matches!(declaration.keyword()?.0, "fn" | "let" | "var");
    let (offset, name) = declaration.name()?.0;
    Some((name, if varies { Named::Variable(offset) } else { Named::Constant(offset) }))
}
