//! The WGSL writer. A kernel is [legalized](super::legalize) and lowered to naga's IR, which naga
//! validates and prints.
//!
//! naga's printer loses much that a host relies on: `@size` and `@align`, overrides in a workgroup's
//! size, diagnostic filters, and any name that ends in a digit. So a kernel that came from WGSL gives
//! only its function, which a [`Draft`] puts among the source's own declarations.

mod access;
mod barriers;
mod control;
mod declarations;
mod draft;
mod expressions;
mod names;
mod nesting;
mod operations;
mod overrides;
mod prepare;
mod subgroups;
mod textures;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, Memory, Span, Value};
use naga::back::wgsl::{WriterFlags, write_string};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{Block, EntryPoint, Expression, Handle, ShaderStage};

pub(crate) use self::draft::Draft;
use self::names::Names;
use super::{glsl, spirv::declared_memories};
use crate::Dialect;
use crate::dialect::{Field, wgsl::Origin};

type Result<T = ()> = std::result::Result<T, Diagnostic>;
type Expr = Handle<Expression>;

/// A kernel as text.
pub(crate) struct Wgsl {
    /// A whole module, or else the declarations that take the place of the source's entry point.
    pub text: String,
    /// The workgroup memory, as WebGPU counts it.
    pub shared_bytes: u32,
    /// The names that it declares at module scope.
    names: Vec<String>,
}

/// Writes a verified kernel whose ndarrays are flat. It came from the module of `draft`, or else it
/// [fits WebGPU](super::legalize::fit_to_webgpu).
///
/// # Errors
/// The first thing in the kernel that WGSL lacks.
pub(crate) fn write(kernel: &Kernel, dialect: &Dialect, draft: Option<&Draft>) -> Result<Wgsl> {
    let origin = dialect.wgsl.as_ref();
    let header = if origin.is_none() { header(kernel, dialect) } else { String::new() };
    let mut kernel = prepare::prepare(kernel, origin)?;
    let barriers = barriers::plan(&mut kernel)?;
    let mut writer = Writer::new(&kernel, origin, barriers, Names::new(draft));
    let entry = writer.names.entry_point(dialect.entry.as_deref().unwrap_or("main"))?;
    writer.declare_all()?;
    let body = writer.body()?;
    writer.function.body = body;
    let size = writer.workgroup_size()?;
    let printed = writer.print(entry)?;
    let (shared_bytes, uses_subgroups) = (writer.shared_bytes(), writer.uses_subgroups);
    let resources = writer.resources();
    let (text, names) =
        writer.names.finish(&printed, &names::Heading { size, uses_subgroups, resources })?;
    let enable = if uses_subgroups && origin.is_none() { "enable subgroups;\n" } else { "" };
    Ok(Wgsl { text: format!("{header}{enable}{text}"), shared_bytes, names })
}

/// The source's licence, and how to launch the kernel.
fn header(kernel: &Kernel, dialect: &Dialect) -> String {
    let declared = declared_memories(kernel);
    let notes = glsl::launch_notes(kernel, &declared, &glsl::Names::unchanged(kernel, &declared));
    // WGSL's block comments nest, and it has more line breaks than GLSL.
    let licence = dialect.licence.iter().flat_map(|text| text.lines());
    let lines = licence
        .map(|line| line.trim_start_matches("//").trim_start())
        .chain(notes.iter().map(String::as_str));
    let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    lines
        .map(|line| format!("// {}", line.replace(breaks, " ")).trim_end().to_owned() + "\n")
        .collect()
}

fn lacks<T>(span: Span, what: impl std::fmt::Display) -> Result<T> {
    Err(Diagnostic::unsupported(span, format!("{what} can't be written as WGSL")))
}

struct Writer<'k> {
    kernel: &'k Kernel,
    origin: Option<&'k Origin>,
    barriers: barriers::Plan,
    names: Names,
    module: naga::Module,
    function: naga::Function,
    /// The statements so far of the innermost block.
    block: Block,
    /// What is declared as `atomic`.
    atomics: BTreeSet<Field>,
    variables: BTreeMap<Memory, declarations::Variable>,
    structs: types::Structs,
    /// The expression of each value. That of a loop's parameter or a region's result loads its variable.
    values: SecondaryMap<Value, Option<Expr>>,
    joins: SecondaryMap<Value, Option<Expr>>,
    /// The values that get a `let`, though the source has no name for them.
    held: EntitySet<Value>,
    uses: SecondaryMap<Value, u32>,
    flow: control::Flow,
    uses_subgroups: bool,
    /// The source's place for each of naga's spans, which count these. The last is the current one.
    spans: Vec<Span>,
}

impl<'k> Writer<'k> {
    fn new(
        kernel: &'k Kernel,
        origin: Option<&'k Origin>,
        barriers: barriers::Plan,
        names: Names,
    ) -> Self {
        let (module, function, block, variables, structs, values, joins, flow) = Default::default();
        Self {
            kernel,
            origin,
            barriers,
            names,
            module,
            function,
            block,
            atomics: access::atomic_fields(kernel, origin),
            variables,
            structs,
            values,
            joins,
            held: expressions::held_values(kernel),
            uses: kernel.use_counts(),
            flow,
            uses_subgroups: false,
            spans: vec![Span::NONE],
        }
    }

    fn lacks<T>(&self, what: impl std::fmt::Display) -> Result<T> {
        lacks(self.spans[self.spans.len() - 1], what)
    }

    /// naga takes a span at 0 for none.
    fn span(&self) -> naga::Span {
        naga::Span::new(self.spans.len() as u32 - 1, self.spans.len() as u32)
    }

    /// Any instruction that has no regions.
    fn instruction(&mut self, inst: Inst) -> Result {
        let data = &self.kernel[inst];
        let result = match data.kind {
            InstKind::Op { precise: true, .. } => return self.lacks("`precise` arithmetic"),
            InstKind::Op { op, .. } => Some(self.operation(inst, op)?),
            InstKind::Input(input) => Some(self.input(input)),
            InstKind::Load(memory) => Some(self.load(inst, memory)?),
            InstKind::Store(memory) => self.store(inst, memory).map(|()| None)?,
            InstKind::Atomic(memory, op) => self.atomic(inst, memory, op)?,
            InstKind::Size(memory) => Some(self.size(inst, memory)?),
            InstKind::Sample(memory, op) => Some(self.sample(inst, memory, op)?),
            InstKind::Barrier(_) => {
                self.barrier(inst);
                None
            }
            InstKind::Device(ref op) => Some(self.subgroup_operation(inst, op)?),
            InstKind::If { .. } | InstKind::Block(_) | InstKind::Loop(_) | InstKind::Forall(_) => {
                return self.lacks("a `forall`");
            }
        };
        data.results.iter().zip(result).for_each(|(&value, expr)| self.define(value, expr));
        Ok(())
    }

    fn print(&mut self, name: String) -> Result<String> {
        self.module.entry_points.push(EntryPoint {
            name,
            stage: ShaderStage::Compute,
            early_depth_test: None,
            workgroup_size: [1; 3],
            workgroup_size_overrides: None,
            function: std::mem::take(&mut self.function),
            mesh_info: None,
            task_payload: None,
            incoming_ray_payload: None,
        });
        // The source's declarations have been validated, and these only stand in for them.
        let mut flags = ValidationFlags::all();
        flags.set(ValidationFlags::STRUCT_LAYOUTS, self.origin.is_none());
        let info =
            Validator::new(flags, Capabilities::all()).validate(&self.module).or_else(|error| {
                let at = error.spans().filter_map(|(span, _)| span.to_range()).last();
                let mut cause: &dyn std::error::Error = error.as_inner();
                while let Some(inner) = cause.source() {
                    cause = inner;
                }
                let span = at.map_or(Span::NONE, |at| self.spans[at.start]);
                lacks(span, "this").map_err(|error| error.help(format!("naga says: {cause}")))
            })?;
        write_string(&self.module, &info, WriterFlags::empty()).or_else(|cause| self.lacks(cause))
    }
}
