//! Makes each constant vector a flat list of lanes, which naga 31's constant evaluator takes it for.
//!
//! It counts a zero vector inside a constructor as one lane, so that `vec4(vec3f(), 1).y` is 1, and
//! its `select` does the same with any inner vector. It has folded both before we see the module.
//!
//! So a zero vector becomes a conversion of a splat, and a constructor with inner vectors
//! gets the swizzle of all lanes, which flattens it. That swizzle fails on a zero vector
//! from elsewhere, such as `mat2x2f()[0]`: an error in place of a wrong result.

use kerneline_ir::Diagnostic;
use rustc_hash::FxHashMap;

use super::nesting::Token;
use super::patch::{Edit, Patched};

pub(super) fn edits(tokens: &[Token]) -> Vec<Edit> {
    let types = Types::of(tokens);
    let (mut edits, mut open, mut named) = (Vec::new(), Vec::<Option<Constructor>>::new(), None);
    for (at, &(offset, token)) in tokens.iter().enumerate() {
        match (token, open.last_mut()) {
            ("(", _) => open.push(named.take().filter(|it: &Constructor| it.bracket == at)),
            (",", Some(Some(call))) => call.commas += 1,
            // The commas of a type's arguments would count as the constructor's.
            ("<", Some(Some(call))) => call.has_angles = true,
            (")", _) => {
                let Some(call) = open.pop().flatten() else { continue };
                let arguments = call.commas + usize::from(tokens[at - 1].1 != ",");
                let splat = format!("vec{}", call.lanes);
                if at == call.bracket + 1 && !types.0.contains_key(splat.as_str()) {
                    edits.push((offset..offset + 1, splat + "(0))"));
                } else if arguments > 1 && (arguments < call.lanes || call.has_angles) {
                    edits.push((offset..offset + 1, format!(").{}", &"xyzw"[..call.lanes])));
                }
            }
            _ => named = types.constructor_at(tokens, at).or(named),
        }
    }
    edits
}

/// Says what it means if one of our swizzles has failed.
pub(super) fn explain(error: Diagnostic, patched: &Patched) -> Diagnostic {
    if !(error.message.contains("component not present") && patched.ends_with_edit(error.span)) {
        return error;
    }
    let cause = "a constant vector with a zero value among its parts can't be translated to GLSL";
    Diagnostic::unsupported(error.span, cause).help("write the zeros out, or hold them in a `var`")
}

/// A call that makes a vector.
struct Constructor {
    lanes: usize,
    /// The position of the `(`.
    bracket: usize,
    commas: usize,
    has_angles: bool,
}

/// The types and functions that a module declares, each with its lanes if it is a vector.
struct Types<'t>(FxHashMap<&'t str, Option<usize>>);

impl<'t> Types<'t> {
    fn of(tokens: &[Token<'t>]) -> Self {
        let (mut types, mut aliases) = (Self(FxHashMap::default()), FxHashMap::default());
        for words in tokens.windows(4) {
            match (words[0].1, words[1].1) {
                ("struct" | "fn", name) => _ = types.0.insert(name, None),
                ("alias", name) => _ = aliases.insert(name, words[3].1),
                _ => {}
            }
        }
        for start in Vec::from_iter(aliases.keys().copied()) {
            let (mut chain, mut name) = (Vec::new(), start);
            while let Some(meant) = aliases.remove(name) {
                chain.push(std::mem::replace(&mut name, meant));
            }
            let lanes = types.lanes(name);
            types.0.extend(chain.into_iter().map(|alias| (alias, lanes)));
        }
        types
    }

    fn lanes(&self, name: &str) -> Option<usize> {
        let built_in = || match name.strip_prefix("vec")?.as_bytes() {
            [digit @ b'2'..=b'4'] | [digit @ b'2'..=b'4', b'f' | b'h' | b'i' | b'u'] => {
                Some(usize::from(digit - b'0'))
            }
            _ => None,
        };
        self.0.get(name).copied().unwrap_or_else(built_in)
    }

    fn constructor_at(&self, tokens: &[Token], name: usize) -> Option<Constructor> {
        let lanes = self.lanes(tokens[name].1)?;
        let bracket = match tokens[name + 1..] {
            [(_, "("), ..] => name + 1,
            [(_, "<"), _, (_, ">"), (_, "("), ..] => name + 4,
            [(_, "<"), _, (_, ","), (_, ">"), (_, "("), ..] => name + 5,
            _ => return None,
        };
        Some(Constructor { lanes, bracket, commas: 0, has_angles: false })
    }
}
