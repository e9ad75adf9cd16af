//! Reads WGSL: has naga parse and validate it, and picks the entry point and the overrides' values.

mod declarations;
mod expansion;
mod interface;
mod nesting;
mod overrides;
mod patch;
mod scopes;
mod shifts;
mod split;
mod vectors;

use kerneline_ir::{Diagnostic, Span};
use naga::compact::{KeepUnused, compact};
use naga::valid::{Capabilities, ValidationError, ValidationFlags, Validator};
use naga::{ShaderStage, WithSpan};

pub(super) use self::interface::scalar;
use self::interface::{resources, shapes, variables};
use self::patch::Patched;
use super::{Program, Resource, Result, guarded, lower};
use crate::front::choose_entry;
use crate::{Frozen, Module, Options};

/// Reads the text of file 0. The module comes with its warnings.
pub(crate) fn read(text: &str, options: &Options) -> Result<(Module, Vec<Diagnostic>)> {
    let tokens = Vec::from_iter(nesting::tokens(text));
    nesting::check(&tokens)?;
    expansion::check(&tokens)?;
    let (mut edits, mut constants) = (vectors::edits(&tokens), Vec::new());
    edits.extend(shifts::edits(text, &tokens)?);
    let mut patched = Patched::new(text, &edits);
    let mut translate = || {
        let mut module = parse(&mut patched)?;
        let resources = resources(&module);
        let values = overrides::given(&module, &options.set, &mut constants)?;
        keep_entry_point(&mut module, options)?;
        let mut frozen = Vec::new();
        if !module.overrides.is_empty() {
            edits.extend(overrides::edits(&module, &values, &tokens)?);
            patched = Patched::new(text, &edits);
            let with_overrides = std::mem::replace(&mut module, parse(&mut patched)?);
            frozen = overrides::frozen(&with_overrides, &values, &module)?;
            keep_entry_point(&mut module, options)?;
        }
        lower_module(&module, resources, frozen, options, std::mem::take(&mut constants))
    };
    let (mut module, warnings) = translate().map_err(|error| patched.restore(error))?;
    patched.restore_module(&mut module);
    Ok((module, warnings.into_iter().map(|warning| patched.restore(warning)).collect()))
}

fn lower_module(
    module: &naga::Module,
    resources: Vec<Resource>,
    frozen: Vec<Frozen>,
    options: &Options,
    constants: Vec<String>,
) -> Result<(Module, Vec<Diagnostic>)> {
    let shapes = shapes(module);
    let program =
        Program { module, globals: variables(module, &shapes)?, shapes, resources, frozen };
    lower::module(&program, options, constants)
}

/// A module that is valid. Long functions are split first, and `patched` then has that text.
fn parse(patched: &mut Patched) -> Result<naga::Module> {
    if patched.text.len() <= 2 * split::PART {
        return parse_as_is(patched);
    }
    let tokens = Vec::from_iter(nesting::tokens(&patched.text));
    let whole = nesting::check_parts(&tokens);
    let edits = guarded(|| Ok(split::edits(&patched.text, &tokens)))?;
    if let Some(edits) = edits.filter(|edits| !edits.is_empty()) {
        let split = patched.then(&edits);
        let parts = nesting::check_parts(&Vec::from_iter(nesting::tokens(&split.text)));
        let module = parts.and_then(|()| parse_as_is(&split));
        // A failure may be the split's own, as where a pointer into a buffer becomes an argument.
        if module.is_ok() || whole.is_err() {
            *patched = split;
            return module;
        }
    }
    whole.and_then(|()| parse_as_is(patched))
}

fn parse_as_is(patched: &Patched) -> Result<naga::Module> {
    guarded(|| {
        let module = naga::front::wgsl::parse_str(&patched.text).map_err(|error| {
            let diagnostic = labelled(error.message().into(), error.labels());
            vectors::explain(error.notes().fold(diagnostic, Diagnostic::help), patched)
        })?;
        Validator::new(ValidationFlags::all(), Capabilities::all())
            .validate(&module)
            .map_err(|error| invalid_module(&error))?;
        Ok(module)
    })
}

pub(super) fn span(span: naga::Span) -> Span {
    let range = span.to_range();
    range.map_or(Span::NONE, |it| Span { file: 0, start: it.start as u32, end: it.end as u32 })
}

/// An error at the first of naga's labels.
fn labelled<'l>(
    message: String,
    labels: impl Iterator<Item = (naga::Span, &'l str)>,
) -> Diagnostic {
    let mut labels = labels.map(|(at, label)| (span(at), label)).peekable();
    let error = Diagnostic::error(labels.peek().map_or(Span::NONE, |&(at, _)| at), message);
    labels.fold(
        error,
        |error, (at, label)| {
            if error.message.contains(label) { error } else { error.note(at, label) }
        },
    )
}

/// naga lists places and causes from the outside in, and the innermost tell most.
fn invalid_module(error: &WithSpan<ValidationError>) -> Diagnostic {
    let place = error.spans().last().map_or(Span::NONE, |&(at, _)| span(at));
    Diagnostic::error(place, root_cause(error.as_inner()))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Leaves the chosen entry point, and what that uses.
fn keep_entry_point(module: &mut naga::Module, options: &Options) -> Result {
    module.entry_points.retain(|entry| entry.stage == ShaderStage::Compute);
    let names = Vec::from_iter(module.entry_points.iter().map(|entry| entry.name.as_str()));
    let chosen = choose_entry("compute entry point", &names, options)?;
    module.entry_points = vec![module.entry_points.swap_remove(chosen)];
    guarded(|| {
        compact(module, KeepUnused::No);
        Ok(())
    })
}
