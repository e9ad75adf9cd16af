//! Reads WGSL: has naga parse and validate it, and picks the entry point and the overrides' values.

mod declarations;
mod dialect;
mod expansion;
mod interface;
mod nesting;
mod outline;
mod overrides;
mod patch;
mod pointers;
mod repairs;
mod scopes;
mod shifts;
mod split;
mod vectors;

use std::sync::Arc;

use kerneline_ir::{Constant, Diagnostic, Span};
use naga::compact::{KeepUnused, compact};
use naga::valid::{Capabilities, ValidationError, ValidationFlags, Validator};
use naga::{ShaderStage, WithSpan};
use rustc_hash::FxHashMap;

use self::interface::{resources, shapes, variables};
pub(super) use self::interface::{scalar, value_type};
use self::nesting::Token;
use self::patch::{Edit, Patched};
use super::{Program, Resource, Result, guarded, lower};
use crate::dialect::wgsl::Outline;
use crate::front::choose_entry;
use crate::{Frozen, Module, Options};

/// A module with its warnings.
type Read = Result<(Module, Vec<Diagnostic>)>;

/// The most times that a refused text is repaired and parsed again.
const MAX_REPAIRS: usize = 16;

/// Reads the text of file 0.
pub(crate) fn read(text: &str, options: &Options) -> Read {
    let mut parsed = Parsed::new(text, options)?;
    if options.wgsl { parsed.open_entry_point(options) } else { parsed.closed_entry_point(options) }
}

/// Reads each compute entry point, or the one that `options` names, to be written as WGSL again.
pub(crate) fn read_all(text: &str, options: &Options) -> Result<(Arc<Outline>, Vec<Read>)> {
    let mut parsed = Parsed::new(text, options)?;
    let names = match &options.entry {
        Some(name) => vec![name.clone()],
        None => Vec::from_iter(compute_entry_points(&parsed.module).map(String::from)),
    };
    let read = |name| parsed.open_entry_point(&Options { entry: Some(name), ..options.clone() });
    let entries = names.into_iter().map(read).collect();
    Ok((parsed.outline(), entries))
}

/// A valid module, with all its entry points.
struct Parsed<'t> {
    text: &'t str,
    tokens: Vec<Token<'t>>,
    edits: Vec<Edit>,
    patched: Patched,
    module: naga::Module,
    /// The overrides that have a value, and the names of [`Options::set`] that gave those.
    values: FxHashMap<String, Constant>,
    constants: Vec<String>,
    /// The edits that the output gets too.
    lasting: Vec<Edit>,
    outline: Option<Arc<Outline>>,
}

impl<'t> Parsed<'t> {
    fn new(text: &'t str, options: &Options) -> Result<Self> {
        let tokens = Vec::from_iter(nesting::tokens(text));
        nesting::check(&tokens)?;
        expansion::check(&tokens)?;
        let edits =
            [dialect::edits(&tokens), vectors::edits(&tokens), shifts::edits(text, &tokens)?]
                .concat();
        let (module, values, constants, lasting, outline) = Default::default();
        let patched = Patched::new("", []);
        let mut this =
            Self { text, tokens, edits, patched, module, values, constants, lasting, outline };
        this.parse()?;
        this.values = overrides::given(&this.module, &options.set, &mut this.constants)
            .map_err(|error| this.patched.restore(error))?;
        if options.wgsl && !this.values.is_empty() {
            this.lasting = overrides::given_edits(&this.values, &this.tokens);
            this.edits.extend(this.lasting.iter().cloned());
            this.parse()?;
        }
        Ok(this)
    }

    /// Parses the text with the edits so far. If no repair helps, the error is that of the first attempt.
    fn parse(&mut self) -> Result {
        let (mut attempt, mut first) = (Patched::new(self.text, &self.edits), None);
        for _ in 0..MAX_REPAIRS {
            let error = match parse(&mut attempt) {
                Ok(module) => {
                    (self.module, self.patched) = (module, attempt);
                    return Ok(());
                }
                Err(error) => error,
            };
            let edits = repairs::edits(&attempt.text, &error);
            // A `bitcast` that has been worked out must hide no later error.
            if first.as_ref().is_none_or(repairs::is_bitcast) {
                first = Some(attempt.restore(error));
            }
            if edits.is_empty() {
                break;
            }
            attempt = attempt.then(&edits);
        }
        Err(first.expect("an attempt has failed"))
    }

    fn outline(&mut self) -> Arc<Outline> {
        let make = || Arc::new(outline::of(&Patched::new(self.text, &self.lasting).text));
        Arc::clone(self.outline.get_or_insert_with(make))
    }

    /// The chosen entry point, with the overrides that have no value left to the host.
    fn open_entry_point(&mut self, options: &Options) -> Read {
        let (mut module, outline) = (self.module.clone(), self.outline());
        keep_entry_point(&mut module, options)?;
        self.lower(&module, Vec::new(), Vec::new(), Some(outline), options)
    }

    /// The chosen entry point, with every override compiled in.
    fn closed_entry_point(&mut self, options: &Options) -> Read {
        let (resources, mut frozen) = (resources(&self.module), Vec::new());
        keep_entry_point(&mut self.module, options)?;
        if !self.module.overrides.is_empty() {
            let edits = overrides::edits(&self.module, &self.values, &self.tokens);
            self.edits.extend(edits.map_err(|error| self.patched.restore(error))?);
            let with_overrides = std::mem::take(&mut self.module);
            self.parse()?;
            frozen = overrides::frozen(&with_overrides, &self.values, &self.module)?;
            keep_entry_point(&mut self.module, options)?;
        }
        self.lower(&self.module, resources, frozen, None, options)
    }

    fn lower(
        &self,
        module: &naga::Module,
        resources: Vec<Resource>,
        frozen: Vec<Frozen>,
        outline: Option<Arc<Outline>>,
        options: &Options,
    ) -> Read {
        let (shapes, restore) = (shapes(module), |diagnostic| self.patched.restore(diagnostic));
        let globals = variables(module, &shapes).map_err(restore)?;
        let program = Program { module, globals, shapes, resources, frozen, outline };
        let (mut module, warnings) =
            lower::module(&program, options, self.constants.clone()).map_err(restore)?;
        self.patched.restore_module(&mut module);
        Ok((module, warnings.into_iter().map(restore).collect()))
    }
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
            .validate(&pointers::without_parameters(&module))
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

fn compute_entry_points(module: &naga::Module) -> impl Iterator<Item = &str> {
    let all = module.entry_points.iter();
    all.filter(|entry| entry.stage == ShaderStage::Compute).map(|entry| entry.name.as_str())
}

/// Leaves the chosen entry point, and what that uses.
fn keep_entry_point(module: &mut naga::Module, options: &Options) -> Result {
    module.entry_points.retain(|entry| entry.stage == ShaderStage::Compute);
    let names = Vec::from_iter(compute_entry_points(module));
    let chosen = choose_entry("compute entry point", &names, options)?;
    module.entry_points = vec![module.entry_points.swap_remove(chosen)];
    guarded(|| {
        compact(module, KeepUnused::No);
        Ok(())
    })
}
