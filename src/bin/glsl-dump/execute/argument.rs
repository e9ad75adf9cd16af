//! The `--arg` flags, and what they decide before a kernel is read.

use std::collections::BTreeMap;

use kerneline::ir::Scalar;
use kerneline::ir::text::{Element, ParamKind};
use kerneline::{Error, Options, Source};

use super::Result;
use super::numbers::Numbers;

/// One `--arg`.
pub struct Argument {
    pub name: String,
    pub text: String,
    pub numbers: Numbers,
}

impl Argument {
    pub fn read((name, text): &(String, String)) -> Result<Self> {
        let numbers = Numbers::read(name, text).map_err(|cause| refusal(name, cause))?;
        Ok(Self { name: name.clone(), text: text.clone(), numbers })
    }
}

pub fn refusal(name: &str, cause: String) -> Error {
    Error::new(format!("can't give `{name}`: {cause}"))
}

/// Moves a `.kir` kernel's `const` arguments into the options, and lets files choose its open
/// types: each becomes the widest float among its files, or else their integer. Returns the choices.
pub fn specialize(
    source: &Source,
    arguments: &mut Vec<Argument>,
    options: &mut Options,
) -> BTreeMap<String, Scalar> {
    let mut chosen = BTreeMap::new();
    // The reader reports what is wrong with the text.
    let Ok((definition, _)) = kerneline::kir_definition(source, options) else { return chosen };
    let signature = definition.signature();
    arguments.retain(|argument| match signature.param(&argument.name).map(|param| &param.kind) {
        Some(ParamKind::Const { .. }) => {
            options.set.push((argument.name.clone(), argument.text.clone()));
            false
        }
        Some(ParamKind::Array(array)) => {
            if let (Element::Generic { param, .. }, Some(file)) =
                (array.element, argument.numbers.file())
            {
                let own = if file.holds(Scalar::F64) { Scalar::F64 } else { file.nearest_scalar() };
                let so_far = chosen.entry(signature.types[param].name.clone()).or_insert(own);
                *so_far = if own.is_float() { own.max(*so_far) } else { *so_far };
            }
            true
        }
        _ => true,
    });
    chosen.retain(|name, _| options.set.iter().all(|(set, _)| set != name));
    options.set.extend(chosen.iter().map(|(name, scalar)| (name.clone(), scalar.to_string())));
    chosen
}
