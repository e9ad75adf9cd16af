//! Checks a syntax tree and turns it into IR, in one walk.

mod assign;
mod builtin;
mod callee;
mod control;
mod declare;
mod expr;
mod extremum;
mod function;
mod kernel;
mod operand;
mod params;
mod place;
mod program;
mod random;
mod scope;
mod signature;
mod stmt;
mod stride;
mod texture;
mod types;

use std::sync::Arc;

use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;

use super::ast::{Expr, Items, TypeExpr};
use super::{Element, Result, fail, with_stack};
use crate::{
    Builder, Constant, Inst, Kernel, Memory, Precision, Span, Struct, Type, Value, verify,
};
use control::Frame;
pub(super) use kernel::lower_kernel;
use scope::Scope;
pub(super) use signature::signature;

/// Bounds the recursion through statements, expressions and inlined calls together.
const MAX_DEPTH: usize = 4000;

/// The most statements and expressions that inlining and `forall`s may repeat, in one kernel.
const MAX_REPEATED: usize = 2_000_000;

struct Lowerer<'a> {
    b: Builder<'a>,
    items: &'a Items,
    scope: Scope,
    /// The kernel's body, or the function that is being inlined.
    frame: Frame,
    /// The functions that are being inlined, outermost first.
    callers: Vec<&'a super::ast::Name>,
    /// What `mediump(...)` and its like around the current expression ask for.
    precision: Precision,
    precise: bool,
    in_forall: bool,
    host: program::Host,
    /// The results of operations on constants. The operations stay, for the optimizer to fold.
    known: FxHashMap<Value, Constant>,
    /// Instructions that only served to find a constant or a launch count.
    scratch: EntitySet<Inst>,
    /// The memories that `local` declared.
    kept_locals: Vec<Memory>,
    /// The words that the text has for each struct's members, which `@name` may set apart from their names.
    member_words: FxHashMap<*const Struct, Vec<Arc<str>>>,
    depth: usize,
    /// The work done on text that may be lowered more than once.
    repeated: usize,
}

/// The type that a text in no file names.
pub(super) fn lone_type(ty: &TypeExpr) -> Result<Type> {
    Lowerer::new(&mut Kernel::new(""), &Items::default())?.value_type(ty)
}

/// The constant that a text in no file stands for.
pub(super) fn lone_value(value: &Expr, ty: Element) -> Result<Constant> {
    Lowerer::new(&mut Kernel::new(""), &Items::default())?.element_constant(value, ty)
}

impl<'a> Lowerer<'a> {
    /// Starts with the file's constants and structs in scope.
    fn new(kernel: &'a mut Kernel, items: &'a Items) -> Result<Self> {
        let mut this = Self {
            b: Builder::new(kernel),
            items,
            scope: Scope::default(),
            frame: Frame::default(),
            callers: Vec::new(),
            precision: Precision::High,
            precise: false,
            in_forall: false,
            host: program::Host::default(),
            known: FxHashMap::default(),
            scratch: EntitySet::new(),
            kept_locals: Vec::new(),
            member_words: FxHashMap::default(),
            depth: 0,
            repeated: 0,
        };
        items.consts.iter().try_for_each(|constant| this.declare_const(constant))?;
        items.structs.iter().try_for_each(|item| this.declare_struct(item))?;
        this.scope.end_globals();
        Ok(this)
    }

    /// Goes one level down the tree.
    fn descend<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.repeated += usize::from(!self.callers.is_empty());
        self.check_size(span)?;
        if self.depth >= MAX_DEPTH {
            return fail(span, format!("this is nested more than {MAX_DEPTH} levels deep"));
        }
        self.depth += 1;
        let result = with_stack(|| work(self));
        self.depth -= 1;
        result
    }

    fn check_size(&self, span: Span) -> Result {
        if self.repeated > MAX_REPEATED {
            return fail(
                span,
                format!("the kernel expands to more than {MAX_REPEATED} operations"),
            );
        }
        Ok(())
    }

    /// The builder, set to emit at a place in the source.
    fn at(&mut self, span: Span) -> &mut Builder<'a> {
        self.b.span = span;
        &mut self.b
    }

    /// Runs `work` for its answer alone: the instructions that it emits are dropped at the end.
    fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let first = self.b.kernel.insts.len();
        let result = work(self);
        self.scratch.extend((first..self.b.kernel.insts.len()).map(Inst::new));
        result
    }

    /// Ends the kernel's body, and returns the memories that [`restore_locals`] must see.
    fn finish(self) -> Result<Vec<Memory>> {
        for region in self.b.kernel.regions.values_mut() {
            region.insts.retain(|&inst| !self.scratch.contains(inst));
        }
        // The builder turns every local memory into values, so hide those that are to stay.
        for &memory in &self.kept_locals {
            self.b.kernel[memory].space = crate::Space::Shared;
        }
        self.b.finish().map(|()| self.kept_locals)
    }
}

fn restore_locals(kernel: &mut Kernel, locals: &[Memory]) {
    for &memory in locals {
        kernel[memory].space = crate::Space::Local;
    }
    debug_assert_eq!(verify(kernel), Ok(()));
}
