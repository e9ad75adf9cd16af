//! Lowers naga's module to IR, and inlines every call.

mod builtin;
mod expression;
mod interface;
mod math;
mod operator;
mod origin;
mod statement;
mod subgroup;
mod texture_builtins;

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use kerneline_ir::{Diagnostic, Kernel, Label, Span};
use naga::{Expression, GlobalVariable, Handle};
use rustc_hash::FxHashMap;

use super::{Program, Result, wgsl};
use crate::front::lower::{
    DataShape, Item, Level, Lowering, Ordered, Pointer, Rules, Sampling, located,
};
use crate::{Module, Options};
pub(super) use expression::constant;
pub(super) use origin::override_memory;

/// The state of one inlined call.
struct Frame<'p> {
    /// `None` for the module's constants.
    function: Option<&'p naga::Function>,
    expressions: &'p naga::Arena<Expression>,
    items: FxHashMap<Handle<Expression>, Item>,
    arguments: Vec<Item>,
    locals: Vec<Pointer>,
    break_to: Option<Label>,
    continue_to: Option<Label>,
    /// The block that `return` leaves, if it comes early. The entry point needs none.
    return_to: Option<(Label, Option<Pointer>)>,
}

impl<'p> Frame<'p> {
    fn new(function: Option<&'p naga::Function>, module: &'p naga::Module) -> Self {
        Self {
            function,
            expressions: function.map_or(&module.global_expressions, |it| &it.expressions),
            items: FxHashMap::default(),
            arguments: Vec::new(),
            locals: Vec::new(),
            break_to: None,
            continue_to: None,
            return_to: None,
        }
    }
}

pub(super) struct Lowerer<'p, 'k> {
    lowering: Lowering<'k>,
    program: &'p Program<'p>,
    frame: Frame<'p>,
    /// What each of the module's global expressions gives.
    constants: Vec<Result<Item>>,
    globals: FxHashMap<Handle<GlobalVariable>, Pointer>,
    /// What the barriers so far have ordered.
    ordered: Ordered,
    /// The calls and blocks around the current statement.
    depth: usize,
}

impl<'k> Deref for Lowerer<'_, 'k> {
    type Target = Lowering<'k>;

    fn deref(&self) -> &Lowering<'k> {
        &self.lowering
    }
}

impl DerefMut for Lowerer<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.lowering
    }
}

/// The module with its warnings. `constants` are the names of [`Options::set`] that have been taken.
pub(super) fn module(
    program: &Program,
    options: &Options,
    constants: Vec<String>,
) -> Result<(Module, Vec<Diagnostic>)> {
    let entry = &program.module.entry_points[0];
    let mut kernel = Kernel::new(&entry.name);
    kernel.workgroup = entry.workgroup_size;
    let (stays_wgsl, strays) = (program.outline.is_some(), !options.no_bounds_checks);
    kernel.strays = strays && stays_wgsl;
    let rules =
        Rules { stays_wgsl, confines_indices: strays && !stays_wgsl, ..Rules::new(options) };
    let mut lowerer = Lowerer {
        lowering: Lowering::new(&mut kernel, rules),
        program,
        frame: Frame::new(None, program.module),
        constants: Vec::new(),
        globals: FxHashMap::default(),
        ordered: Ordered::default(),
        depth: 0,
    };
    lowerer.declare_overrides()?;
    lowerer.check_workgroup()?;
    lowerer.evaluate_constants();
    lowerer.declare_variables()?;
    lowerer.entry_point(&entry.function)?;
    lowerer.publish_ordered_writes();
    let origin = program.outline.as_ref().map(|outline| lowerer.origin(outline));
    lowerer.lowering.finish()?;
    check_uniformity(&mut kernel)?;
    let mut module = Module { constants, frozen: program.frozen.clone(), ..Module::new(kernel) };
    module.dialect.wgsl = origin;
    // WebGPU has no halves that are only stored.
    module.dialect.computes.f16 = true;
    let (module, mut warnings) = rules.conclude(module, &program.resources, options)?;
    warnings.extend(interface::grown_blocks(program).filter(|_| !rules.is_for_vulkan));
    Ok((module, warnings))
}

/// naga doesn't check where barriers stand.
fn check_uniformity(kernel: &mut Kernel) -> Result {
    // To WGSL an id varies even along an axis of one invocation.
    let size = std::mem::replace(&mut kernel.workgroup, [2; 3]);
    let verdict = kerneline_passes::barrier_controls(kernel);
    kernel.workgroup = size;
    verdict.map(drop).map_err(|barrier| {
        let cause =
            "only some invocations of a workgroup may reach this barrier, which WGSL forbids";
        // This is a little stricter than WGSL for local arrays, so the entry point may pass through.
        Diagnostic::unsupported(kernel[barrier].span, cause)
            .help("guard the work, and keep the barrier outside the guard and before any `return`")
    })
}

impl Lowerer<'_, '_> {
    fn shape(&self, ty: Handle<naga::Type>) -> Result<Rc<DataShape>> {
        self.program.shapes[ty.index()].clone()
    }

    /// Lowers what stands at `span`, so that instructions and errors have that place.
    fn at<T>(&mut self, span: naga::Span, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.emit.span;
        let own = wgsl::span(span);
        self.emit.span = if own == Span::NONE { outer } else { own };
        let result = lower(self).map_err(located(self.emit.span));
        self.emit.span = outer;
        result
    }
}
