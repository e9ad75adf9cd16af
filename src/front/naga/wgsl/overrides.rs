//! Turns the overrides that an entry point uses into constants, in the text.
//!
//! naga can put values into a module itself, but then loses track of where expressions are
//! computed, and refuses code as plain as `let size = vec2(width, 8); size.x + size.y`.

use kerneline_ir::{Constant, Diagnostic, Scalar};
use naga::{Expression, Module, Override};
use rustc_hash::FxHashMap;

use super::declarations::{Declaration, unreached};
use super::interface::value_type;
use super::nesting::Token;
use super::patch::Edit;
use super::span;
use crate::Frozen;
use crate::front::lower::{Result, located, unsupported};
use crate::front::naga::lower;
use crate::input::known;

/// The value that `set` gives each override, by its name.
/// Adds the names of `set` that it takes to `taken`.
pub(super) fn given(
    module: &Module,
    set: &[(String, String)],
    taken: &mut Vec<String>,
) -> Result<FxHashMap<String, Constant>> {
    let mut values = FxHashMap::default();
    for (handle, declared) in module.overrides.iter() {
        let Some(own) = &declared.name else { continue };
        let (id, at) =
            (declared.id.map(|id| id.to_string()), span(module.overrides.get_span(handle)));
        for (name, text) in set.iter().filter(|(name, _)| name == own || id.as_ref() == Some(name))
        {
            let ty = value_type(&module.types[declared.ty].inner).map_err(located(at))?;
            let value = known::parse(name, text, ty).map_err(|it| Diagnostic::error(at, it))?;
            values.insert(own.clone(), value);
            taken.push(name.clone());
        }
    }
    Ok(values)
}

/// Makes constants of the overrides that have a value, and leaves the others.
pub(super) fn given_edits(values: &FxHashMap<String, Constant>, tokens: &[Token]) -> Vec<Edit> {
    let to_constant = |declaration: Declaration| {
        let ((_, name), _) = declaration.name()?;
        let value = values.get(name)?;
        let text = format!("const {name}: {} = {}", value.ty(), literal(value));
        Some((declaration.start()..declaration.last(), text))
    };
    Declaration::all(tokens).into_iter().filter_map(to_constant).collect()
}

/// The edits for all overrides of `module`, which holds only what its entry point uses.
pub(super) fn edits(
    module: &Module,
    values: &FxHashMap<String, Constant>,
    tokens: &[Token],
) -> Result<Vec<Edit>> {
    let mut heads = FxHashMap::default();
    for (handle, declared) in module.overrides.iter() {
        let Some(name) = &declared.name else { continue };
        let at = span(module.overrides.get_span(handle));
        if declared.init.is_none() && !values.contains_key(name) {
            return Err(Frozen::lacks_value(name, at));
        }
        let ty = value_type(&module.types[declared.ty].inner).map_err(located(at))?;
        heads.insert(name.as_str(), format!("const {name}: {ty} = "));
    }
    let to_constant = |declaration: &Declaration| {
        let ((_, name), rest) = declaration.name()?;
        // The attributes go too, since a constant can't have them.
        let (head, start) = (heads.get(name)?, declaration.start());
        Some(match values.get(name) {
            Some(value) => (start..declaration.last(), format!("{head}{}", literal(value))),
            None => (start..rest.iter().find(|token| token.1 == "=")?.0 + 1, head.clone()),
        })
    };
    let all = Declaration::all(tokens);
    // These values need not suit the code of other entry points.
    let unused = unreached(&all, &module.entry_points[0].name);
    let removals = unused.iter().map(|it| (it.start()..it.last() + 1, String::new()));
    Ok(all.iter().filter_map(to_constant).chain(removals).collect())
}

/// The overrides of `module` that have no entry in `values`. `folded` has made constants of them.
pub(super) fn frozen(
    module: &Module,
    values: &FxHashMap<String, Constant>,
    folded: &Module,
) -> Result<Vec<Frozen>> {
    let constants: FxHashMap<_, _> =
        folded.constants.iter().map(|(_, it)| (&it.name, it)).collect();
    // naga makes nameless overrides of lengths such as `2 * size`.
    let is_open = |it: &&Override| it.name.as_ref().is_some_and(|name| !values.contains_key(name));
    let describe = |declared: &Override| {
        let init = constants.get(&declared.name).map(|it| &folded.global_expressions[it.init]);
        let value = match init {
            Some(&Expression::Literal(literal)) => lower::constant(literal)?,
            Some(&Expression::ZeroValue(ty)) => {
                Constant::zero(value_type(&folded.types[ty].inner)?)
            }
            _ => return unsupported("an override whose default is no constant"),
        };
        Ok(Frozen { name: declared.name.clone(), id: declared.id.map(u32::from), value })
    };
    module.overrides.iter().map(|(_, it)| it).filter(is_open).map(describe).collect()
}

/// An abstract number, which the declaration's type takes exactly.
pub(super) fn literal(value: &Constant) -> String {
    match value.ty().scalar {
        Scalar::Bool => (value.int(0) != 0).to_string(),
        Scalar::Float(_) => format!("{:e}", value.float(0)),
        _ => value.wide(0).to_string(),
    }
}
