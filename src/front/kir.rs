//! Reads a `.kir` file: picks its kernel, and gives it its types and constants.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kerneline_ir::text::{self, Definition, Specialization};
use kerneline_ir::{Diagnostic, Sources, Span};

use super::{choose_entry, search};
use crate::dialect::{TEXTURE_FUNCTIONS, image_format, meaning};
use crate::{Error, Module, Options, Source};

/// Reads file 0, and adds the files that it imports.
pub(crate) fn read(sources: &mut Sources, options: &Options) -> Result<Module, Diagnostic> {
    let (definition, includes) = choose(sources, options)?;
    let (specialization, constants) = specialize(&definition, options)?;
    Ok(Module { constants, includes, ..Module::new(definition.lower(&specialization)?) })
}

/// The kernel of a `.kir` source that [`read`](crate::read) would take, and the texts that its places are in.
///
/// # Errors
/// A mistake in the syntax or in a signature, or no one kernel is the entry.
pub fn definition(source: &Source, options: &Options) -> Result<(Definition, Arc<Sources>), Error> {
    with_sources(source, |sources| Ok(choose(sources, options)?.0))
}

/// Every kernel of a `.kir` source, and the texts that their places are in.
///
/// # Errors
/// A mistake in the syntax or in a signature.
pub fn definitions(
    source: &Source,
    options: &Options,
) -> Result<(Vec<Definition>, Arc<Sources>), Error> {
    with_sources(source, |sources| Ok(parse(sources, options)?.0))
}

fn with_sources<T>(
    source: &Source,
    read: impl FnOnce(&mut Sources) -> Result<T, Diagnostic>,
) -> Result<(T, Arc<Sources>), Error> {
    let mut sources = Sources::default();
    sources.add(&source.name, source.text());
    match (read(&mut sources), Arc::new(sources)) {
        (Ok(found), sources) => Ok((found, sources)),
        (Err(cause), sources) => Err(Error::at(cause, sources)),
    }
}

/// The kernels of file 0, and the imported files.
fn parse(
    sources: &mut Sources,
    options: &Options,
) -> Result<(Vec<Definition>, Vec<PathBuf>), Diagnostic> {
    let main = &sources.files()[0];
    let (text, mut includes) = (main.text.clone(), Vec::new());
    let mut seen =
        BTreeSet::from_iter(search::canonical(Path::new(&main.name), options, Span::NONE));
    let mut import = |name: &str, span: Span| {
        let importing = Path::new(&sources.files()[span.file as usize].name);
        let path = search::find("imported", name, importing.parent(), options, span)?;
        if !seen.insert(search::canonical(&path, options, span)?) {
            return Ok(None);
        }
        let file = search::load(&path, sources, options, span)?;
        includes.push(path);
        Ok(Some((file, sources.files()[file as usize].text.clone())))
    };
    // A text may quote GLSL's names for formats and texture functions.
    let texture_op = |name: &str| meaning(TEXTURE_FUNCTIONS, name);
    let glossary = text::Glossary { format: image_format, texture_op };
    Ok((text::parse_importing(&text, 0, glossary, &mut import)?, includes))
}

/// The kernel that `options` names, or else the one that no other calls, and the imported files.
fn choose(
    sources: &mut Sources,
    options: &Options,
) -> Result<(Definition, Vec<PathBuf>), Diagnostic> {
    let (mut definitions, includes) = parse(sources, options)?;
    if options.entry.is_none() && !definitions.iter().all(Definition::is_called) {
        definitions.retain(|definition| !definition.is_called());
    }
    let names: Vec<_> = definitions.iter().map(|kernel| kernel.signature().name.as_str()).collect();
    Ok((definitions[choose_entry("kernel", &names, options)?].clone(), includes))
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
