//! Macros that only a driver knows, such as those of extensions, and whether a shader depends on them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::PathBuf;

use kerneline_ir::{Diagnostic, SourceFile, Sources};

use super::Result;
use super::preprocess::Preprocessor;
use super::token::Token;
use crate::{Extension, Options};

/// A shader that tells more kinds of driver apart is taken to depend on them.
const MAX_KINDS: usize = 64;

/// Preprocesses a file once for each kind of driver that its conditionals tell apart, those with
/// the fewest macros first. Returns whether `visit` has seen them all.
pub(super) fn for_each_kind(
    main: &SourceFile,
    options: &Options,
    mut visit: impl FnMut(&Preprocessor, Result<Vec<Token>>) -> ControlFlow<()>,
) -> bool {
    let mut pending = VecDeque::from([options.clone()]);
    for _ in 0..MAX_KINDS {
        let Some(options) = pending.pop_front() else { break };
        let mut sources = Sources::default();
        sources.add(&main.name, &main.text);
        let Ok(mut preprocessor) = Preprocessor::new(&mut sources, 0, &options) else {
            return false;
        };
        let tokens = preprocessor.run();
        if visit(&preprocessor, tokens).is_break() {
            return false;
        }
        // Every other kind agrees with this one up to some guess, and has that macro.
        let mut agreeing = options.clone();
        for guess in preprocessor.guesses.iter().take(MAX_KINDS) {
            let (name, mut other) = (preprocessor.names[guess.symbol].to_owned(), agreeing.clone());
            other.defines.push((name.clone(), "1".into()));
            pending.push_back(other);
            agreeing.undefines.push(name);
        }
    }
    pending.is_empty()
}

/// Fails unless every driver gets the `tokens` that `own` has made by guessing. Returns the files
/// that any of them includes.
///
/// Drivers may still differ in their `#extension` lines. `own` then gets all of those extensions,
/// and requires the ones that all require: `enable` is harmless where a driver lacks one.
pub(super) fn require_same_code(
    own: &mut Preprocessor,
    tokens: &[Token],
    options: &Options,
) -> Result<Vec<PathBuf>> {
    let mut includes = own.included_paths();
    let Some(&(mut culprit)) = own.guesses.last() else { return Ok(includes) };
    let mut extensions = own.language.extensions.clone();
    let is_same = for_each_kind(&own.sources().files()[0], options, |other, others| {
        let spelled = tokens.iter().map(|token| &own.names[token.symbol]);
        if !others.is_ok_and(|it| it.iter().map(|token| &other.names[token.symbol]).eq(spelled)) {
            let is_defined = |guess: &&Token| other.is_given(&own.names[guess.symbol]);
            culprit = own.guesses.iter().rfind(is_defined).copied().unwrap_or(culprit);
            return ControlFlow::Break(());
        }
        let enabled = &other.language.extensions;
        extensions.iter_mut().for_each(|known| known.required &= enabled.contains(known));
        for extension in enabled {
            if extensions.iter().all(|known| known.name != extension.name) {
                extensions.push(Extension { required: false, ..extension.clone() });
            }
        }
        for path in other.included_paths() {
            if !includes.contains(&path) {
                includes.push(path);
            }
        }
        ControlFlow::Continue(())
    });
    if !is_same {
        return Err(dependence(culprit, own));
    }
    own.language.extensions = extensions;
    Ok(includes)
}

/// Says that the code depends on a macro of the driver's, and how to settle it.
pub(super) fn dependence(guess: Token, preprocessor: &Preprocessor) -> Diagnostic {
    let name = &preprocessor.names[guess.symbol];
    Diagnostic::unsupported(
        guess.span,
        format!("the code depends on whether the driver has `{name}`"),
    )
    .help(format!("`-D {name}` compiles for drivers that have it, and `-U {name}` for the others"))
}
