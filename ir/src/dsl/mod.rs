//! Builds `forall` kernels from Rust, with operators and closures.
//!
//! The result is the [`Definition`] that the same kernel has as `.kir` text, and the rules are
//! that language's: numbers take the type that their use asks for, and nothing else converts.
//!
//! ```
//! use kerneline_ir::text::{self, Specialization};
//! use kerneline_ir::{Type, dsl};
//!
//! let matmul = dsl::kernel("matmul", |k| {
//!     let [rows, inner, columns] = k.extents(["m", "k", "n"]);
//!     let a = k.input("a", Type::F32, [rows, inner]);
//!     let b = k.input("b", Type::F32, [inner, columns]);
//!     let c = k.output("c", Type::F32, [rows, columns]);
//!     k.forall([("i", rows), ("j", columns)], |[i, j]| {
//!         let mut sum = k.var("sum", 0.0);
//!         k.for_range("p", 0, inner, |p| sum += a.at([i, p]) * b.at([p, j]));
//!         c.at([i, j]).set(sum);
//!     });
//! })?;
//!
//! let dispatches = matmul.instantiate(&Specialization::default())?;
//! let printed = text::print(&dispatches[0]);
//! assert!(printed.contains("a[i, p] * b[p, j]"));
//! # Ok::<(), kerneline_ir::Diagnostic>(())
//! ```

mod draft;
#[cfg(test)]
mod tests;
mod value;

use std::cell::RefCell;
use std::marker::PhantomData;

use crate::text::ast::{Construct, ExprKind, LoopHead, Range, Stmt, StmtKind};
use crate::text::{Definition, Prefetch};
use crate::{Diagnostic, Op, Type};
use draft::Draft;
pub use value::{Array, Operand, Place, Value};

/// Defines the kernel that `build` describes.
///
/// # Errors
/// The first mistake in it. A note gives the line of Rust that made it.
pub fn kernel(name: &str, build: impl FnOnce(Writer<'_>)) -> Result<Definition, Diagnostic> {
    let draft = RefCell::new(Draft::new(name));
    build(Writer { draft: &draft, brand: PhantomData });
    draft.into_inner().finish()
}

/// Adds parameters and statements to a kernel, in the order of the calls.
#[derive(Clone, Copy)]
pub struct Writer<'k> {
    draft: &'k RefCell<Draft>,
    /// Makes the lifetime invariant, so that no value of one kernel can be used in another.
    brand: PhantomData<fn(&'k ()) -> &'k ()>,
}

impl<'k> Writer<'k> {
    /// Names lengths of axes. Each becomes an `i32` uniform when an array first has it.
    #[track_caller]
    pub fn extents<const N: usize>(self, names: [&str; N]) -> [Value<'k>; N] {
        let span = self.here();
        names.map(|name| self.keep(ExprKind::Name(Draft::public_name(name, span)), span))
    }

    /// An array that the kernel only reads. Its shape holds extents and [numbers](Self::value).
    #[track_caller]
    pub fn input(self, name: &str, element: Type, shape: impl AsRef<[Value<'k>]>) -> Array<'k> {
        Array(self.parameter(name, element, Some(shape.as_ref()), false))
    }

    /// An array that the kernel may read and write.
    #[track_caller]
    pub fn output(self, name: &str, element: Type, shape: impl AsRef<[Value<'k>]>) -> Array<'k> {
        Array(self.parameter(name, element, Some(shape.as_ref()), true))
    }

    /// A value that is given at the launch.
    #[track_caller]
    pub fn scalar(self, name: &str, ty: Type) -> Value<'k> {
        self.parameter(name, ty, None, false)
    }

    /// A number as a value, or what a place holds now.
    #[track_caller]
    pub fn value(self, operand: impl Operand<'k>) -> Value<'k> {
        operand.into_value(self)
    }

    /// A variable, of the type of its first value.
    #[track_caller]
    pub fn var(self, name: &str, first: impl Operand<'k>) -> Place<'k> {
        let first = self.value(first).expr();
        Place(self.declare(name, first, StmtKind::Var))
    }

    /// Applies any operation.
    #[track_caller]
    pub fn op(self, op: Op, operands: &[Value<'k>]) -> Value<'k> {
        let ty = match op {
            Op::Convert(scalar) | Op::Bitcast(scalar) => Some(scalar.into()),
            Op::Splat(ty) | Op::Construct(ty) => Some(ty),
            _ => None,
        };
        self.call(op.name(), ty, operands)
    }

    /// One dispatch, which runs `body` for every combination of indices from 0 up to their ends.
    #[track_caller]
    pub fn forall<const N: usize>(
        self,
        ends: [(&str, Value<'k>); N],
        body: impl FnOnce([Value<'k>; N]),
    ) {
        let (span, zero) = (self.here(), self.value(0));
        let ranges = ends.map(|(name, end)| self.range(name, zero, end));
        let indices = ranges.each_ref().map(|range| self.named(&range.name));
        let body = self.nested(|| body(indices));
        self.push(StmtKind::Forall(ranges.into(), body), span);
    }

    /// Runs `body` for each integer from `start` up to but excluding `end`.
    #[track_caller]
    pub fn for_range(
        self,
        name: &str,
        start: impl Operand<'k>,
        end: impl Operand<'k>,
        body: impl FnOnce(Value<'k>),
    ) {
        let range = self.range(name, self.value(start), self.value(end));
        let index = self.named(&range.name);
        let (head, body) =
            (LoopHead::For { range: range.into(), step: None }, self.nested(|| body(index)));
        self.construct(Construct::Loop { label: None, head, body });
    }

    /// Runs `body` again and again, until it [breaks out](Self::break_loop).
    #[track_caller]
    pub fn repeat(self, body: impl FnOnce()) {
        let (head, body) = (LoopHead::Plain(Vec::new()), self.nested(body));
        self.construct(Construct::Loop { label: None, head, body });
    }

    /// Leaves the innermost loop.
    #[track_caller]
    pub fn break_loop(self) {
        self.push(StmtKind::Break(None, Vec::new()), self.here());
    }

    /// Runs `then` if a condition holds.
    #[track_caller]
    pub fn when(self, condition: impl Operand<'k>, then: impl FnOnce()) {
        self.branch(condition, then, || {});
    }

    /// Runs `then` if a condition holds, and `otherwise` if not.
    #[track_caller]
    pub fn branch(
        self,
        condition: impl Operand<'k>,
        then: impl FnOnce(),
        otherwise: impl FnOnce(),
    ) {
        let condition = self.value(condition).expr();
        let (then, otherwise) = (self.nested(then), self.nested(otherwise));
        self.construct(Construct::If { condition, then, otherwise });
    }

    /// Asks the optimizer to stage an array in shared memory, as the `prefetch` directive does.
    #[track_caller]
    pub fn prefetch(self, array: Array<'k>, over: Option<&str>, tile: Option<u32>) {
        let (array, over, span) = (array.name(), over.map(str::to_owned), self.here());
        self.draft.borrow_mut().prefetch(Prefetch { array, over, tile, dispatch: None, span });
    }

    #[track_caller]
    fn range(self, name: &str, start: Value, end: Value) -> Range {
        Range {
            name: self.private_name(name, self.here()),
            start: start.expr(),
            end: end.expr(),
            step: None,
        }
    }

    #[track_caller]
    fn construct(self, construct: Construct) {
        self.push(StmtKind::Nested(Vec::new(), Box::new(construct)), self.here());
    }

    fn nested(self, body: impl FnOnce()) -> Vec<Stmt> {
        self.draft.borrow_mut().open();
        body();
        self.draft.borrow_mut().close()
    }
}
