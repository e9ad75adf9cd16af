//! The barriers and atomics of `GL_KHR_memory_scope_semantics`, whose last arguments are constants.

use kerneline_ir::{DeviceAccess, DeviceOp, Diagnostic, Ordering, Scope, Span};
use smallvec::smallvec;

use crate::dialect::{ATOMICS, meaning};
use crate::front::glsl::Result;
use crate::front::glsl::check::{Checker, Name};
use crate::front::glsl::tree::{Expr, ExprKind, Intrinsic};
use crate::front::glsl::ty::Ty;

impl Checker<'_> {
    /// A call of one of those, if it is one.
    pub(in crate::front::glsl::check) fn scoped_call(
        &mut self,
        name: Name,
        arguments: &[Expr],
        span: Span,
    ) -> Result<Option<Expr>> {
        let verb =
            name.text.strip_prefix("atomic").or_else(|| name.text.strip_prefix("imageAtomic"));
        let barrier =
            |execution, ordering| Intrinsic::Device(DeviceOp::Barrier { execution, ordering });
        let (intrinsic, operands, ty) = match (name.text, arguments) {
            ("controlBarrier", &[execution, scope, storage, semantics]) => (
                barrier(Some(self.scope(execution)?), self.ordering(scope, &[storage, semantics])?),
                smallvec![],
                Ty::Void,
            ),
            ("memoryBarrier", &[scope, storage, semantics]) => {
                (barrier(None, self.ordering(scope, &[storage, semantics])?), smallvec![], Ty::Void)
            }
            ("atomicLoad", &[place, scope, storage, semantics]) => {
                let access = DeviceAccess::AtomicLoad(self.ordering(scope, &[storage, semantics])?);
                (Intrinsic::Access(access), smallvec![place], self.atomic_type(place)?)
            }
            ("atomicStore", &[place, value, scope, storage, semantics]) => {
                let access =
                    DeviceAccess::AtomicStore(self.ordering(scope, &[storage, semantics])?);
                self.target(place)?;
                (
                    Intrinsic::Access(access),
                    smallvec![place, self.coerce(value, &self.atomic_type(place)?)?],
                    Ty::Void,
                )
            }
            _ if let Some(op) = verb.and_then(|verb| meaning(ATOMICS, verb))
                && arguments.len() >= 3 * op.operands() + 2 =>
            {
                // A swap has a second pair of masks for when it fails, which the first includes.
                let (plain, constants) =
                    arguments.split_at(arguments.len() - 1 - 2 * op.operands());
                let ordering = self.ordering(constants[0], &constants[1..3])?;
                let call = self.call(name, plain.into(), span)?;
                (
                    Intrinsic::Access(DeviceAccess::Atomic(op, ordering)),
                    self[call].kind.operands().into(),
                    self.ty(call).clone(),
                )
            }
            _ => return Ok(None),
        };
        Ok(Some(self.add(ExprKind::Intrinsic(intrinsic, operands), ty, span)))
    }

    fn atomic_type(&self, place: Expr) -> Result<Ty> {
        let memory = self.program.root(place).and_then(|root| self.program.variables[root].memory);
        match self.ty(place) {
            Ty::Value(ty) if ty.is_scalar() && memory.is_some() => Ok((*ty).into()),
            _ => self.fault(place, "an atomic needs a scalar in a `buffer` or `shared` variable"),
        }
    }

    fn scope(&self, expr: Expr) -> Result<Scope> {
        let scope = Scope::numbered(self.count(expr, 0, "a scope")?);
        scope.ok_or_else(|| Diagnostic::unsupported(self[expr].span, "this scope is not modelled"))
    }

    fn ordering(&self, scope: Expr, masks: &[Expr]) -> Result<Ordering> {
        let add = |all: u16, &mask: &Expr| {
            self.count(mask, 0, "a mask of semantics").map(|bits| all | bits as u16)
        };
        Ok(Ordering { scope: self.scope(scope)?, semantics: masks.iter().try_fold(0, add)? })
    }
}
