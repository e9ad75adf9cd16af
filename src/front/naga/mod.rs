//! The WGSL and SPIR-V front ends. naga parses both, and one lowering turns its module into IR.
//!
//! Each language's reader makes a [`Program`]: naga's code, with our own account of its types and
//! variables, since naga's leaves out much of what SPIR-V says about them.

mod emitter;
mod layout;
mod lower;
mod shape;
pub(crate) mod spirv;
pub(crate) mod wgsl;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use kerneline_ir::{Diagnostic, Qualifiers, Span};
use naga::{Expression, GlobalVariable, Handle, ResourceBinding};

use super::fit_to_gl::Resource;
use crate::Frozen;
use shape::DataShape;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// One entry point, ready to be lowered.
struct Program<'p> {
    /// It has one entry point, and no overrides.
    module: &'p naga::Module,
    workgroup: [u32; 3],
    /// What each of the module's types holds, by its index.
    shapes: Vec<Result<Rc<DataShape>>>,
    /// The variables that the entry point uses, in declaration order.
    variables: Vec<Variable>,
    /// The bindings of every resource in the file, whichever entry point uses it.
    resources: Vec<Resource>,
    frozen: Vec<Frozen>,
    rules: Rules,
    /// What the calls of SPIR-V's stand-in function mean.
    intrinsics: Option<&'p spirv::Intrinsics>,
}

/// Where the two languages differ.
#[derive(Clone, Copy)]
struct Rules {
    /// WGSL: variables start as zero, every operation has a result, and spans refer to text.
    is_wgsl: bool,
    /// Whether indices are confined to their array.
    confines_indices: bool,
    /// The target's version of desktop GLSL, or 0 for ES, which can't count levels and samples.
    desktop_version: u16,
    /// Whether a driver may fuse no float operation.
    precise: bool,
    /// Whether a barrier makes writes visible without a `coherent` on the variable.
    barriers_publish: bool,
}

/// A variable at module scope.
struct Variable {
    handle: Handle<GlobalVariable>,
    /// Empty for a block without an instance name.
    name: String,
    shape: Rc<DataShape>,
    class: Class,
    binding: Option<ResourceBinding>,
    location: Option<u32>,
    qualifiers: Qualifiers,
    /// In the module's global expressions.
    initializer: Option<Handle<Expression>>,
    span: Span,
}

/// What kind of variable one at module scope is.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Private,
    Workgroup,
    Storage,
    UniformBlock,
    /// A uniform outside any block, a texture or a sampler.
    Uniform,
    PushConstant,
    Counter {
        offset: u32,
    },
    BuiltIn(naga::BuiltIn),
}

fn resource_at(first: ResourceBinding, count: u32) -> Resource {
    Resource { set: first.group, bindings: first.binding..first.binding.saturating_add(count) }
}

/// Refuses what may be valid. [`Span::NONE`] becomes the place of the construct around it.
fn unsupported<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Diagnostic::unsupported(Span::NONE, format!("{what} can't be translated to GLSL")))
}

fn invalid<T>(cause: impl Into<String>) -> Result<T> {
    Err(Diagnostic::error(Span::NONE, cause))
}

/// Gives an error a place, unless it has one.
fn located(span: Span) -> impl Fn(Diagnostic) -> Diagnostic {
    move |mut error| {
        if error.span == Span::NONE {
            error.span = span;
        }
        error
    }
}

/// The last net under naga: the readers turn away each input that is known to make it panic.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| invalid("naga failed on this module"))
}
