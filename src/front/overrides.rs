//! Gives specialization constants and overrides the values of `--set`, or else their defaults.

use std::collections::BTreeMap;

use kerneline_ir::{Diagnostic, MemoryData, Space};

use super::{Frozen, Module};
use crate::Options;
use crate::input::known;

/// Compiles in each override that `options` gives a value. With `freezes`, the others get their defaults.
pub(super) fn fix(module: &mut Module, options: &Options, freezes: bool) -> Result<(), Diagnostic> {
    let (memories, mut values) = (&module.kernel.memories, BTreeMap::new());
    for (memory, data) in memories {
        let (&Space::Override { id }, Some(ty)) = (&data.space, data.ty.as_value()) else {
            continue;
        };
        // A host sets all constants of one id together, such as a named one and a workgroup's size.
        let is_twin = |other: &MemoryData| id.is_some() && other.space == data.space;
        let names_it = |name: &str| {
            name == data.name
                || id.is_some_and(|id| id.to_string() == name)
                || memories.values().any(|other| other.name == name && is_twin(other))
        };
        let mut given = None;
        for (name, text) in options.set.iter().filter(|(name, _)| names_it(name)) {
            given =
                Some(known::parse(name, text, ty).map_err(|it| Diagnostic::error(data.span, it))?);
            module.constants.push(name.clone());
        }
        let value = match (given, data.initial.first().cloned()) {
            (Some(value), _) => value,
            (None, _) if !freezes => continue,
            (None, Some(value)) => {
                module.frozen.push(Frozen {
                    name: Some(data.name.clone()),
                    id,
                    value: value.clone(),
                });
                value
            }
            (None, None) => return Err(Frozen::lacks_value(&data.name, data.span)),
        };
        values.insert(memory, value);
    }
    module.kernel.fix_overrides(&values)
}
