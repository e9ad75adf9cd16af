//! Calls of what the language provides: operations, constructors, atomics and barriers.

use std::sync::Arc;

use super::Lowerer;
use super::callee::misplaced_call;
use super::operand::{Arg, Operand};
use super::place::{describe, plural};
use super::scope::not_found;
use crate::text::ast::{Call, Expr, ExprKind, Name, Number};
use crate::text::words::{self, meaning};
use crate::text::{Result, fail};
use crate::{
    AtomicOp, Constant, DataType, DeviceOp, Diagnostic, Foreign, InstKind, Op, Precision, Space,
    Span, Type, Value, Values,
};

pub(super) fn check_arity(call: &Call, wanted: usize, span: Span) -> Result {
    if call.args.len() == wanted {
        return Ok(());
    }
    let wanted = plural(wanted, "argument", "arguments");
    fail(span, format!("`{}` takes {wanted}, but is given {}", call.name, call.args.len()))
}

fn only_arg(call: &Call, span: Span) -> Result<&Expr> {
    check_arity(call, 1, span).map(|()| &call.args[0])
}

/// The quoted name that a call's arguments start with, and the other arguments.
fn split_name(call: &Call, span: Span) -> Result<(&str, &[Expr])> {
    match call.args.split_first() {
        Some((Expr { kind: ExprKind::Text(name), .. }, rest)) => Ok((name, rest)),
        _ => fail(span, format!("`{}` takes a quoted name first", call.name)),
    }
}

impl Lowerer<'_> {
    pub(super) fn call(&mut self, call: &Call, span: Span) -> Result<Option<Operand>> {
        let name = &*call.name.text;
        if let Some(function) = self.items.functions.get(name) {
            return Ok(self.inline(function, call, span)?.map(Operand::Value));
        }
        let ty = call.ty.as_ref().map(|ty| self.value_type(ty)).transpose()?;
        if let Some(barrier) = meaning(words::BARRIERS, name) {
            check_arity(call, 0, span)?;
            self.require_workgroup(name, span)?;
            self.at(span).barrier(barrier);
            return Ok(None);
        } else if let Some((is_call, orders_memory)) = meaning(words::FOREIGN, name) {
            let (name, args) = split_name(call, span)?;
            let foreign = Arc::new(Foreign { name: name.to_owned(), is_call, orders_memory });
            let args = self.values(args)?;
            let inst = self.at(span).effect(InstKind::Device(DeviceOp::Foreign(foreign)), &args);
            let result = ty.map(|ty| self.b.kernel.add_result(inst, ty, Precision::High));
            return Ok(result.map(Operand::Value));
        } else if let Some(op) = words::DEVICE_OPS.get(name) {
            return Ok(self.device_call(op, call, span)?.map(Operand::Value));
        }
        self.computing_call(call, ty, span).map(|value| Some(Operand::Value(value)))
    }

    fn computing_call(&mut self, call: &Call, ty: Option<Type>, span: Span) -> Result<Value> {
        let name = &*call.name.text;
        let untyped =
            || Diagnostic::error(span, format!("`{name}` needs a type: `{name}<f32>(...)`"));
        let op = match meaning(words::TYPED_OPS, name) {
            Some(typed) => Some(typed(ty.ok_or_else(untyped)?)),
            None => Op::PLAIN.iter().copied().find(|op| op.name() == name),
        };
        if let Some(op) = op {
            let args = self.args(&call.args)?;
            self.apply(op, &args, span)
        } else if let Some(op) = meaning(words::ATOMICS, name) {
            self.atomic(op, call, span)
        } else if let Some(shape) = words::shape(name) {
            self.construct_value(shape, ty, call, span)
        } else if let Some(precision) = meaning(words::PRECISIONS, name) {
            self.in_mode(precision, self.precise, only_arg(call, span)?)
        } else if let Some(DataType::Value(ty)) = self.named_type(&call.name) {
            let arg = self.arg(only_arg(call, span)?)?;
            self.cast(arg, ty, span)
        } else if let Some(distribution) = meaning(words::RANDOM, name) {
            self.random(distribution, call, span)
        } else {
            match name {
                "precise" => self.in_mode(self.precision, true, only_arg(call, span)?),
                "size" => self.size(only_arg(call, span)?, span),
                "from_bits" => self.bit_pattern(ty.ok_or_else(untyped)?, only_arg(call, span)?),
                "sample_with" => {
                    let (name, args) = split_name(call, span)?;
                    match (self.items.glossary.texture_op)(name) {
                        Some(op) => self.sample(op, args, span),
                        None => fail(span, format!("there is no texture function `{name}`")),
                    }
                }
                _ if let Some(&op) = words::TEXTURE_OPS.get(name) => {
                    self.sample(op, &call.args, span)
                }
                _ => Err(self.unknown_function(&call.name)),
            }
        }
    }

    fn unknown_function(&self, name: &Name) -> Diagnostic {
        if self.items.kernels.contains_key(&name.text) {
            return misplaced_call(name);
        }
        let known = (self.items.functions.keys().map(|name| &**name))
            .chain(self.items.kernels.keys().map(|name| &**name))
            .chain(words::RANDOM.iter().map(|entry| entry.0))
            .chain(Op::PLAIN.iter().map(|op| op.name()))
            .chain(words::ATOMICS.iter().map(|entry| entry.0))
            .chain(words::BARRIERS.iter().map(|entry| entry.0))
            .chain(words::TEXTURE_OPS.keys().chain(words::DEVICE_OPS.keys()).map(|name| &**name));
        not_found("function", &name.text, name.span, known)
    }

    fn in_mode(&mut self, precision: Precision, precise: bool, expr: &Expr) -> Result<Value> {
        let outer = (self.precision, self.precise);
        (self.precision, self.precise) = (precision, precise);
        let value = self.value(expr);
        (self.precision, self.precise) = outer;
        value
    }

    /// Converts each lane to the scalar of `ty`. If that is a vector, a scalar fills it.
    fn cast(&mut self, arg: Arg, ty: Type, span: Span) -> Result<Value> {
        if matches!(arg.0, Operand::Number(number) if number.suits(ty.scalar)) {
            return self.coerce(arg, ty);
        }
        let mut value = self.settle(arg)?;
        if self.b.ty(value).scalar != ty.scalar {
            value = self.apply(Op::Convert(ty.scalar), &[(Operand::Value(value), arg.1)], span)?;
        }
        if ty.is_scalar() { Ok(value) } else { self.widen((Operand::Value(value), arg.1), ty) }
    }

    /// `vecN(...)` or `matCxR(...)`. Constant arguments give a constant.
    fn construct_value(
        &mut self,
        shape: (u8, u8),
        scalar: Option<Type>,
        call: &Call,
        span: Span,
    ) -> Result<Value> {
        let args = self.args(&call.args)?;
        let of_values = args.iter().find(|arg| matches!(arg.0, Operand::Value(_)));
        let inferred = of_values.map(|arg| self.type_of(arg.0));
        let inferred = inferred.or_else(|| args.iter().map(|arg| self.type_of(arg.0)).max());
        let ty =
            super::types::shaped(shape, scalar.or(inferred).unwrap_or(Type::F32).scalar, span)?;
        if let [only] = *args {
            return self.cast(only, ty, span);
        }
        let (part, count) = ty.parts().unwrap_or((ty, 1));
        let mut parts = Values::new();
        for arg in args {
            let given = self.type_of(arg.0);
            if ty.is_vector() && given.is_vector() {
                let vector = self.coerce(arg, given.with_scalar(ty.scalar))?;
                parts.extend(self.extract(vector, &[0, 1, 2, 3][..given.lanes()], arg.1));
            } else {
                parts.push(self.coerce(arg, part)?);
            }
        }
        if parts.len() != usize::from(count) {
            return fail(span, format!("`{ty}` has {count} parts, but is given {}", parts.len()));
        }
        let constants: Option<Vec<_>> =
            parts.iter().map(|&p| self.b.kernel.as_constant(p)).collect();
        Ok(match constants.and_then(|parts| Op::Construct(ty).evaluate(&parts)) {
            Some(constant) => self.b.constant(constant),
            None => self.emit(Op::Construct(ty), &parts, span),
        })
    }

    fn bit_pattern(&mut self, ty: Type, bits: &Expr) -> Result<Value> {
        match bits.kind {
            ExprKind::Number(Number::Int(bits)) if bits >> (8 * ty.scalar.bytes()) == 0 => {
                Ok(self.b.constant(Constant::from_bits(ty, std::iter::repeat(bits as u64))))
            }
            _ => fail(bits.span, format!("expected the bits of one `{}`, as a number", ty.scalar)),
        }
    }

    fn atomic(&mut self, op: AtomicOp, call: &Call, span: Span) -> Result<Value> {
        check_arity(call, 1 + op.operands(), span)?;
        let (target, target_span) = (self.target(&call.args[0])?, call.args[0].span);
        target.check_writable(target_span)?;
        let mut ty = self.held_type(&target, target_span)?;
        match self.b.kernel[target.place.memory].space {
            Space::Image => ty = ty.scalar.into(),
            Space::Local => {
                return fail(target_span, "a variable has no atomics: no other invocation sees it");
            }
            _ => {}
        }
        if !(op.takes(ty) && (self.in_forall || ty.is_scalar())) {
            return fail(target_span, format!("`{}` can't update `{ty}`", call.name));
        }
        let operands: Result<Values> =
            call.args[1..].iter().map(|arg| self.value_of(arg, ty)).collect();
        let operands = operands?;
        Ok(self.at(span).atomic(op, &target.place, &operands))
    }

    fn size(&mut self, array: &Expr, span: Span) -> Result<Value> {
        let target = self.target(array)?;
        match self.b.data_at(&target.place).0 {
            DataType::Array(_, None) | DataType::Image(_) => Ok(self.at(span).size(&target.place)),
            DataType::Array(_, Some(length)) => Ok(self.b.constant(length as i32)),
            ty => fail(array.span, format!("{} has no size", describe(&ty))),
        }
    }

    fn device_call(&mut self, op: &DeviceOp, call: &Call, span: Span) -> Result<Option<Value>> {
        let args = self.args(&call.args)?;
        let generic = args.first().map_or(Type::U32, |arg| self.type_of(arg.0));
        let Some((operands, result)) = op.instance(generic) else {
            return fail(span, format!("`{op}` can't take `{generic}`"));
        };
        check_arity(call, operands.len(), span)?;
        let args = args.into_iter().zip(operands).map(|(arg, ty)| self.coerce(arg, ty));
        let args: Values = args.collect::<Result<_>>()?;
        let inst = self.at(span).effect(InstKind::Device(op.clone()), &args);
        Ok(result.map(|ty| self.b.kernel.add_result(inst, ty, Precision::High)))
    }
}
