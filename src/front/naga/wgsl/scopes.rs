//! Tells constants from variables in WGSL's tokens, by the language's scopes.

use rustc_hash::FxHashMap;

use super::declarations::Declaration;
use super::nesting::Token;

/// What a token names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Named {
    /// Nothing that the module declares: it is predeclared, a member, or no name.
    Nothing,
    /// A constant, an override or a type.
    Constant,
    /// A `var`, a `let`, a parameter or a function.
    Variable,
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
pub(super) fn resolve(tokens: &[Token], watched: &str) -> (Vec<Named>, Vec<bool>) {
    let mut scopes = Scopes::default();
    for declaration in Declaration::all(tokens) {
        declared(declaration).into_iter().for_each(|it| scopes.declare(it));
    }
    // A local name counts from the end of its declaration, and a parameter in the body.
    let mut pending = Vec::new();
    let step = |(at, &(_, token)): (usize, &Token<'_>)| {
        let previous = tokens[at.saturating_sub(1)].1;
        let found = (
            if previous == "." { Named::Nothing } else { scopes.meaning(token) },
            scopes.meaning(watched) != Named::Nothing,
        );
        match token {
            "fn" | "for" => scopes.open.push((Vec::new(), true)),
            ":" if matches!(scopes.open[..], [(_, true)]) => {
                pending.push((previous, Named::Variable))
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
    Some((declaration.name()?.0, if varies { Named::Variable } else { Named::Constant }))
}
