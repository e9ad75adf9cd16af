//! Lowers naga's module to IR, and inlines every call.

mod builtin;
mod data;
mod expression;
mod interface;
mod math;
mod operator;
mod pointer;
mod statement;
mod subgroup;
mod texture;
mod texture_builtins;

use std::rc::Rc;

use kerneline_ir::{Diagnostic, Kernel, Label, Memory, Span, Value};
use naga::{Expression, GlobalVariable, Handle};
use rustc_hash::FxHashMap;

use super::emitter::Emitter;
use super::shape::DataShape;
use super::{Program, Result, invalid, wgsl};
use crate::front::fit_to_gl::{number_bindings, unmatched};
use crate::{Frozen, Module, Options};
pub(super) use expression::constant;
pub(super) use pointer::Pointer;
pub(super) use statement::Ordered;
pub(super) use texture::{Level, Sampling};

/// The most steps that lowering takes. It bounds what inlining and copying can make of a small file.
const MAX_STEPS: u64 = 2_000_000;

/// What an expression gives.
#[derive(Clone)]
pub(super) enum Item {
    Value(Value),
    /// Also a texture or a sampler.
    Pointer(Pointer),
    /// An array or a struct, part by part.
    Parts(Rc<DataShape>, Rc<[Item]>),
    /// An array or a struct in memory that no longer changes.
    Stored(Pointer),
    /// An array or a struct of zeros.
    Zero(Rc<DataShape>),
}

impl Item {
    pub fn value(&self) -> Result<Value> {
        match self {
            Self::Value(value) => Ok(*value),
            _ => invalid("an operand is no scalar, vector or matrix"),
        }
    }

    pub fn pointer(&self) -> Result<&Pointer> {
        match self {
            Self::Pointer(pointer) => Ok(pointer),
            _ => invalid("an operand is no pointer"),
        }
    }
}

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
    pub emit: Emitter<'k>,
    program: &'p Program<'p>,
    frame: Frame<'p>,
    /// What each of the module's global expressions gives.
    constants: Vec<Result<Item>>,
    globals: FxHashMap<Handle<GlobalVariable>, Pointer>,
    /// The tables made so far, by the parts that they hold. Keeping those keeps their address.
    tables: FxHashMap<*const Item, (Rc<[Item]>, Pointer)>,
    /// How each texture has been read so far.
    texture_uses: FxHashMap<Memory, texture::Use>,
    /// What the barriers so far have ordered.
    ordered: Ordered,
    steps: u64,
    /// The calls and blocks around the current statement.
    depth: usize,
}

/// The module with its warnings. `constants` are the names of [`Options::set`] that have been taken.
pub(super) fn module(
    program: &Program,
    options: &Options,
    constants: Vec<String>,
) -> Result<(Module, Vec<Diagnostic>)> {
    let entry = &program.module.entry_points[0];
    let mut kernel = Kernel::new(&entry.name);
    kernel.workgroup = program.workgroup;
    let invocations = program.workgroup.into_iter().try_fold(1_u32, u32::checked_mul);
    if invocations.is_none_or(|count| count == 0 || i32::try_from(count).is_err()) {
        return invalid(format!("no workgroup has the size {:?}", program.workgroup));
    }
    let mut lowerer = Lowerer {
        emit: Emitter::new(&mut kernel, program.rules.precise),
        program,
        frame: Frame::new(None, program.module),
        constants: Vec::new(),
        globals: FxHashMap::default(),
        tables: FxHashMap::default(),
        texture_uses: FxHashMap::default(),
        ordered: Ordered::default(),
        steps: 0,
        depth: 0,
    };
    lowerer.evaluate_constants();
    lowerer.declare_variables()?;
    lowerer.entry_point(&entry.function)?;
    lowerer.publish_ordered_writes();
    let Lowerer { mut emit, .. } = lowerer;
    emit.builder.allow_reads();
    emit.builder.finish()?;
    number_bindings(&mut kernel, &program.resources, &options.bindings)?;
    let module = Module { constants, frozen: program.frozen.clone(), ..Module::new(kernel) };
    let mut warnings = unmatched(&program.resources, &options.bindings);
    warnings.extend(Frozen::warning(&module.frozen));
    Ok((module, warnings))
}

impl Lowerer<'_, '_> {
    fn spend(&mut self, steps: u32) -> Result {
        self.steps += u64::from(steps);
        if self.steps > MAX_STEPS {
            return invalid(format!(
                "with its calls inlined, the shader has more than {MAX_STEPS} operations"
            ));
        }
        Ok(())
    }

    fn shape(&self, ty: Handle<naga::Type>) -> Result<Rc<DataShape>> {
        self.program.shapes[ty.index()].clone()
    }

    /// Lowers what stands at `span`, so that instructions and errors have that place.
    fn at<T>(&mut self, span: naga::Span, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.emit.span;
        let own = if self.program.rules.is_wgsl { wgsl::span(span) } else { Span::NONE };
        self.emit.span = if own == Span::NONE { outer } else { own };
        let result = lower(self).map_err(super::located(self.emit.span));
        self.emit.span = outer;
        result
    }
}
