//! The syntax tree of a kernel while it is written.
//!
//! Each operation becomes a `let` of its own, so loads stay in the order of the calls and no
//! expression is deep. A span counts the calls, and leads back to the line of Rust.

use std::panic::Location;
use std::sync::Arc;

use super::{Value, Writer};
use crate::text::ast::{
    BaseType, Call, Expr, ExprKind, KernelItem, Name, Parameter, Stmt, StmtKind, TypeExpr, Variable,
};
use crate::text::{Definition, Prefetch, Specialization};
use crate::{Diagnostic, Span, Type};

pub(super) struct Draft {
    kernel: KernelItem,
    /// The bodies that are open inside the kernel's own, outermost first.
    bodies: Vec<Vec<Stmt>>,
    /// What each [`Value`] stands for.
    pub(super) exprs: Vec<Expr>,
    callers: Vec<&'static Location<'static>>,
    names: usize,
}

impl Draft {
    pub(super) fn new(name: &str) -> Self {
        let (generics, params, clauses, body, prefetches) = Default::default();
        let name = Self::public_name(name, Span::NONE);
        let kernel = KernelItem { name, generics, params, clauses, body, prefetches };
        Self { kernel, bodies: Vec::new(), exprs: Vec::new(), callers: Vec::new(), names: 0 }
    }

    /// A name that a host sees.
    pub(super) fn public_name(text: &str, span: Span) -> Name {
        Name { text: text.into(), span }
    }

    pub(super) fn open(&mut self) {
        self.bodies.push(Vec::new());
    }

    pub(super) fn close(&mut self) -> Vec<Stmt> {
        self.bodies.pop().unwrap_or_default()
    }

    pub(super) fn prefetch(&mut self, prefetch: Prefetch) {
        let is_forall = |stmt: &&Stmt| matches!(stmt.kind, StmtKind::Forall(..));
        let earlier = self.kernel.body.iter().filter(is_forall);
        let dispatch = (!self.bodies.is_empty()).then(|| earlier.count());
        self.kernel.prefetches.push(Prefetch { dispatch, ..prefetch });
    }

    pub(super) fn finish(self) -> Result<Definition, Diagnostic> {
        let checked = Definition::new(Arc::default(), self.kernel).and_then(|definition| {
            definition.instantiate(&Specialization::default()).map(|_| definition)
        });
        // A span around several calls ends with the one that joined them.
        checked.map_err(|error| match self.callers.get(error.span.end.wrapping_sub(1) as usize) {
            Some(caller) => error.help(format!("it was built at {caller}")),
            None => error,
        })
    }
}

fn type_expr(ty: Type, axes: Option<Vec<Option<Expr>>>, span: Span) -> TypeExpr {
    let scalar = Draft::public_name(&ty.scalar.to_string(), span);
    let base = match ty {
        _ if ty.is_scalar() => BaseType::Named(scalar),
        Type { columns, rows, .. } => BaseType::Shaped { columns, rows, scalar },
    };
    TypeExpr { base, axes, span }
}

impl<'k> Writer<'k> {
    /// A span for the user's current call.
    #[track_caller]
    pub(super) fn here(self) -> Span {
        let callers = &mut self.draft.borrow_mut().callers;
        callers.push(Location::caller());
        Span { start: callers.len() as u32 - 1, end: callers.len() as u32, ..Span::NONE }
    }

    /// A name that hides no other.
    pub(super) fn private_name(self, text: &str, span: Span) -> Name {
        let names = &mut self.draft.borrow_mut().names;
        *names += 1;
        Name { text: format!("{text}{}{names}", Name::SUFFIX).into(), span }
    }

    /// A handle to an expression, which is evaluated wherever it is used.
    pub(super) fn keep(self, kind: ExprKind, span: Span) -> Value<'k> {
        let exprs = &mut self.draft.borrow_mut().exprs;
        exprs.push(Expr { kind, span });
        Value { writer: self, index: exprs.len() - 1 }
    }

    pub(super) fn named(self, name: &Name) -> Value<'k> {
        self.keep(ExprKind::Name(name.clone()), name.span)
    }

    pub(super) fn push(self, kind: StmtKind, span: Span) {
        let Draft { kernel, bodies, .. } = &mut *self.draft.borrow_mut();
        bodies.last_mut().unwrap_or(&mut kernel.body).push(Stmt { kind, span });
    }

    /// Evaluates an expression here, in a `let` or a `var`.
    #[track_caller]
    pub(super) fn declare(
        self,
        name: &str,
        value: Expr,
        kind: fn(Box<Variable>) -> StmtKind,
    ) -> Value<'k> {
        let span = self.here();
        let name = self.private_name(name, span);
        let result = self.named(&name);
        let variable = Variable { name, ty: None, attributes: Vec::new(), value: Some(value) };
        self.push(kind(Box::new(variable)), span);
        result
    }

    #[track_caller]
    pub(super) fn compute(self, kind: ExprKind) -> Value<'k> {
        self.declare("", Expr { kind, span: self.here() }, StmtKind::Let)
    }

    #[track_caller]
    pub(super) fn call(self, function: &str, ty: Option<Type>, args: &[Value]) -> Value<'k> {
        let span = self.here();
        let (name, ty) = (Draft::public_name(function, span), ty.map(|t| type_expr(t, None, span)));
        let args = args.iter().map(|arg| arg.expr_at(span)).collect();
        self.compute(ExprKind::Call(Box::new(Call { name, ty, args })))
    }

    #[track_caller]
    pub(super) fn parameter(
        self,
        name: &str,
        element: Type,
        shape: Option<&[Value]>,
        mutable: bool,
    ) -> Value<'k> {
        let span = self.here();
        let axes = shape.map(|shape| shape.iter().map(|axis| Some(axis.expr_at(span))).collect());
        let (name, ty) = (Draft::public_name(name, span), type_expr(element, axes, span));
        let value = self.named(&name);
        let param =
            Parameter { name, is_const: false, mutable, ty, attributes: Vec::new(), default: None };
        self.draft.borrow_mut().kernel.params.push(param);
        value
    }
}
