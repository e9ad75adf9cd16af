//! Reads a `.kir` file: picks its kernel, and gives it its types and constants.

use kerneline_ir::Diagnostic;
use kerneline_ir::text::{self, Definition, Specialization};

use super::choose_entry;
use crate::dialect::{TEXTURE_FUNCTIONS, image_format, meaning};
use crate::{Module, Options};

/// Reads the text of file 0.
pub(crate) fn read(text: &str, options: &Options) -> Result<Module, Diagnostic> {
    let definition = choose(text, options)?;
    let (specialization, constants) = specialize(&definition, options)?;
    Ok(Module { constants, ..Module::new(definition.lower(&specialization)?) })
}

/// The kernels of file 0, which may quote GLSL's names for formats and texture functions.
pub fn parse(text: &str) -> Result<Vec<Definition>, Diagnostic> {
    let texture_op = |name: &str| meaning(TEXTURE_FUNCTIONS, name);
    text::parse_with(text, 0, text::Glossary { format: image_format, texture_op })
}

/// The kernel that `options` names.
pub(crate) fn choose(text: &str, options: &Options) -> Result<Definition, Diagnostic> {
    let definitions = parse(text)?;
    let names: Vec<_> = definitions.iter().map(|kernel| kernel.signature().name.as_str()).collect();
    Ok(definitions[choose_entry("kernel", &names, options)?].clone())
}

/// What `options` chooses, and the names of the types and constants that it sets.
pub(crate) fn specialize(
    definition: &Definition,
    options: &Options,
) -> Result<(Specialization, Vec<String>), Diagnostic> {
    let mut specialization = Specialization::default();
    let mut constants = Vec::new();
    for (name, value) in &options.set {
        if specialization.set(definition.signature(), name, value)? {
            constants.push(name.clone());
        }
    }
    Ok((specialization, constants))
}
