//! Statements, and the scopes of their bodies.

use super::Lowerer;
use crate::text::ast::{ExprKind, Stmt, StmtKind};
use crate::text::{Result, fail};
use crate::{Diagnostic, Terminator};

impl Lowerer<'_> {
    /// Lowers statements in a scope of their own.
    pub(super) fn body(&mut self, body: &[Stmt]) -> Result {
        let mark = self.scope.mark();
        body.iter().try_for_each(|stmt| self.stmt(stmt))?;
        self.scope.rewind(mark);
        Ok(())
    }

    pub(super) fn stmt(&mut self, stmt: &Stmt) -> Result {
        if self.host.is_current { self.host_stmt(stmt) } else { self.plain_stmt(stmt) }
    }

    pub(super) fn plain_stmt(&mut self, Stmt { kind, span }: &Stmt) -> Result {
        let span = *span;
        self.descend(span, |this| match kind {
            StmtKind::Let(variable) => this.declare_let(variable),
            StmtKind::Var(variable) => this.declare_var(variable),
            StmtKind::Const(variable) => this.declare_const(variable),
            StmtKind::Memory(space, variable) => this.declare_memory(space, variable),
            StmtKind::Assign { target, op, value } => this.assign(target, *op, value),
            _ if let Some((_, call)) = this.items.callee(kind) => {
                Err(super::callee::misplaced_call(&call.name))
            }
            StmtKind::Expr(expr) => match &expr.kind {
                ExprKind::Call(call) => this.call(call, expr.span).map(drop),
                _ => this.operand(expr).and_then(|_| fail(expr.span, "this value is never used")),
            },
            StmtKind::Nested(results, construct) => this.construct(results, construct, span),
            StmtKind::Break(label, values) => this.break_out(label.as_ref(), values, span),
            StmtKind::Continue(label) => this.next_iteration(label.as_ref(), span),
            StmtKind::Yield(values) => this.yield_values(values, span),
            StmtKind::Return(value) => this.return_value(value.as_ref(), span),
            StmtKind::Unreachable => {
                this.b.terminate(Terminator::Unreachable);
                Ok(())
            }
            StmtKind::Forall(..) => {
                let error = Diagnostic::error(
                    span,
                    "`forall` can't stand in another `forall`, or in a function",
                );
                Err(error.help("one `forall` takes several ranges: `forall i in 0..m, j in 0..n`"))
            }
        })
    }
}
