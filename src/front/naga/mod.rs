//! The WGSL front end. naga parses and validates the text, and its module is lowered to IR.

mod lower;
pub(crate) mod wgsl;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use naga::{Expression, GlobalVariable, Handle};

use super::fit_to_gl::Resource;
use super::lower::{DataShape, Result, Variable, invalid, unsupported};
use crate::Frozen;
use crate::dialect::wgsl::Outline;

/// One entry point, ready to be lowered.
struct Program<'p> {
    /// It has one entry point. Without an `outline`, it has no overrides.
    module: &'p naga::Module,
    /// What each of the module's types holds, by its index.
    shapes: Vec<Result<Rc<DataShape>>>,
    /// The variables that the entry point uses, in declaration order.
    globals: Vec<Global>,
    /// The bindings of every resource in the file, whichever entry point uses it.
    resources: Vec<Resource>,
    frozen: Vec<Frozen>,
    /// The text around the entry point, if it is to be written as WGSL again.
    outline: Option<Arc<Outline>>,
}

/// A variable at module scope.
struct Global {
    handle: Handle<GlobalVariable>,
    variable: Variable,
    /// In the module's global expressions.
    initializer: Option<Handle<Expression>>,
}

/// The last net under naga: the reader turns away each input that is known to make it panic.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| invalid("naga failed on this module"))
}
