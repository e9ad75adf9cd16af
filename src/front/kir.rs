//! Reads a `.kir` file: picks its kernel, and gives it its types and constants.

use kerneline_ir::Diagnostic;
use kerneline_ir::text::{self, Definition, Specialization};
use kerneline_passes::Prefetch;

use super::choose_entry;
use crate::{Module, Options, Version};

/// Reads the text of file 0.
pub(crate) fn read(text: &str, options: &Options) -> Result<Module, Diagnostic> {
    let definition = choose(text, options)?;
    let (specialization, constants) = specialize(&definition, options)?;
    Ok(Module { constants, ..instantiate(&definition, &specialization, options)? })
}

/// The kernel that `options` names.
pub(crate) fn choose(text: &str, options: &Options) -> Result<Definition, Diagnostic> {
    let definitions = text::parse(text, 0)?;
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

/// A kernel for each dispatch, with the `prefetch` directives that apply to it.
pub(crate) fn instantiate(
    definition: &Definition,
    specialization: &Specialization,
    options: &Options,
) -> Result<Module, Diagnostic> {
    let program = definition.lower(specialization)?;
    let limits = options.limits_for(options.target.unwrap_or(Version::DEFAULT));
    let kernels = kerneline_passes::dispatches(&program, &limits)?;
    let prefetches_of = |dispatch: usize| {
        let all = definition.prefetches().iter();
        all.filter(|directive| directive.dispatch.is_none_or(|only| only == dispatch))
            .map(|directive| {
                let mut request = Prefetch::new(&directive.array);
                (request.over, request.tile) = (directive.over.clone(), directive.tile);
                request
            })
            .collect()
    };
    let prefetches = (0..kernels.len()).map(prefetches_of).collect();
    Ok(Module {
        prefetches,
        program: Some(program).filter(|it| it.is_program()),
        ..Module::new(kernels)
    })
}
