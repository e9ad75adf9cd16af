//! The built-in functions and variables.

mod device;
mod math;
mod memory;
mod pattern;
mod scoped;
mod texture;
mod variables;

use kerneline_ir::{AtomicOp, Diagnostic, Op, Span, Type};
use smallvec::smallvec;

use super::call::{Callee, Overload};
use super::{Checker, Name};
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Direction, Expr, ExprKind, Exprs, Intrinsic};
use crate::front::glsl::ty::Ty;

/// What a call of a built-in function becomes.
#[derive(Clone)]
pub(super) enum Builtin {
    /// Scalar arguments of a lanewise operation fill all lanes.
    Op(Op),
    /// `mix` with `bool` weights.
    Blend,
    Intrinsic(Intrinsic),
    /// An atomic on a variable, which must be in a buffer or shared.
    Atomic(AtomicOp),
    CounterIncrement,
    CounterDecrement,
    CounterSubtract,
}

impl Builtin {
    /// An overload whose parameters are all `in`.
    fn taking(self, parameters: impl IntoIterator<Item = Ty>, result: impl Into<Ty>) -> Overload {
        let parameters = parameters.into_iter().map(|ty| (ty, Direction::In)).collect();
        Overload { parameters, result: result.into(), callee: Callee::Builtin(self) }
    }
}

impl Checker<'_> {
    /// The overloads that might take such arguments, if there is a built-in function of this name.
    pub(super) fn builtin_overloads(&self, name: &str, arguments: &[Ty]) -> Option<Vec<Overload>> {
        math::overloads(name, arguments, self.language)
            .or_else(|| memory::overloads(name, arguments, self.language))
            .or_else(|| texture::overloads(name, arguments, self.language))
            .or_else(|| {
                let (extension, overloads) = device::function(name, arguments)?;
                self.language.offers(extension).then_some(overloads)
            })
    }

    pub(super) fn unknown_function(&self, name: Name) -> Diagnostic {
        match device::function(name.text, &[]) {
            Some((extension, _)) => needs_extension(name, extension),
            None => self.undeclared(name, "the function "),
        }
    }

    /// The arguments have the types of the chosen overload.
    pub(super) fn call_builtin(
        &mut self,
        builtin: Builtin,
        name: Name,
        mut arguments: Exprs,
        result: Ty,
        span: Span,
    ) -> Result<Expr> {
        if let Builtin::Op(_) = builtin {
            arguments.iter().for_each(|&argument| self.tolerate_read(argument));
        }
        let intrinsic = match builtin {
            Builtin::Op(op) => {
                if let (true, &Ty::Value(shape)) = (op.is_lanewise(), &result) {
                    for argument in &mut arguments {
                        let scalar = self.ty(*argument).as_value().unwrap_or(shape).scalar;
                        *argument = self.broadcast(*argument, shape.with_scalar(scalar));
                    }
                }
                return Ok(self.add(ExprKind::Op(op, arguments), result, span));
            }
            Builtin::Blend => {
                return Ok(self.add(
                    ExprKind::Blend([arguments[0], arguments[1], arguments[2]]),
                    result,
                    span,
                ));
            }
            Builtin::Intrinsic(intrinsic) => intrinsic,
            Builtin::Atomic(op) => {
                let variable = self.target(arguments[0])?;
                if self.program.variables[variable].memory.is_none() {
                    return self.fault(
                        arguments[0],
                        format!("`{}` needs a `buffer` or `shared` variable", name.text),
                    );
                }
                Intrinsic::Atomic(op)
            }
            Builtin::CounterIncrement => return Ok(self.count_by(arguments[0], 1, span)),
            Builtin::CounterDecrement => {
                // This one alone gives the new value.
                let operands = smallvec![
                    self.count_by(arguments[0], u32::MAX, span),
                    self.literal(1_u32, span)
                ];
                return Ok(self.add(ExprKind::Op(Op::Sub, operands), result, span));
            }
            Builtin::CounterSubtract => {
                arguments[1] = self.unary("-", arguments[1], span)?;
                Intrinsic::Atomic(AtomicOp::Add)
            }
        };
        Ok(self.add(ExprKind::Intrinsic(intrinsic, arguments), result, span))
    }

    /// The reference compiler lets a built-in function or `+=` read a `writeonly` block, so shaders rely on it.
    pub(super) fn tolerate_read(&mut self, argument: Expr) {
        let Some(memory) =
            self.program.root(argument).and_then(|root| self.program.variables[root].memory)
        else {
            return;
        };
        if std::mem::take(&mut self.kernel[memory].qualifiers.writeonly) {
            let message =
                format!("`{}` is read here, so it loses its `writeonly`", self.kernel[memory].name);
            self.warnings.push(Diagnostic::warning(self[argument].span, message));
        }
    }

    fn count_by(&mut self, counter: Expr, step: u32, span: Span) -> Expr {
        let operands = smallvec![counter, self.literal(step, span)];
        self.add(ExprKind::Intrinsic(Intrinsic::Atomic(AtomicOp::Add), operands), Type::U32, span)
    }
}

fn needs_extension(name: Name, extension: &str) -> Diagnostic {
    Diagnostic::error(name.span, format!("`{}` needs the extension `{extension}`", name.text))
        .help(format!("add `#extension {extension} : require`"))
}
