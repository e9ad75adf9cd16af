//! Expressions.

use kerneline_ir::{Constant, Op, Scalar, Type, Value, Values};
use naga::{Expression, Handle, Literal, RelationalFunction, UnaryOperator};

use super::{Item, Lowerer};
use crate::front::naga::{Result, invalid, unsupported, wgsl};

impl Lowerer<'_, '_> {
    /// An error counts only once its constant is used.
    pub(super) fn evaluate_constants(&mut self) {
        for (handle, _) in self.program.module.global_expressions.iter() {
            let item = self.evaluate(handle);
            self.constants.push(item);
        }
    }

    /// Computes an expression at the point where naga says that it runs.
    pub(super) fn emit_expression(&mut self, handle: Handle<Expression>) -> Result {
        let item = self.evaluate(handle)?;
        self.define(handle, item);
        Ok(())
    }

    pub(super) fn define(&mut self, handle: Handle<Expression>, item: Item) {
        let name = self.frame.function.and_then(|function| function.named_expressions.get(&handle));
        self.suggest_name(&item, name.map(String::as_str));
        self.frame.items.insert(handle, item);
    }

    pub(super) fn suggest_name(&mut self, item: &Item, name: Option<&str>) {
        if let (&Item::Value(value), Some(name)) = (item, name)
            && self.emit.kernel.as_constant(value).is_none()
        {
            self.emit.kernel[value].name.get_or_insert_with(|| name.into());
        }
    }

    /// What an operand gave.
    pub(super) fn item(&mut self, handle: Handle<Expression>) -> Result<Item> {
        match (self.frame.function, self.frame.items.get(&handle)) {
            (None, _) => self.constants[handle.index()].clone(),
            (_, Some(item)) => Ok(item.clone()),
            _ if self.frame.expressions[handle].needs_pre_emit() => self.evaluate(handle),
            _ => invalid("a value is used before its definition"),
        }
    }

    /// A variable's initializer, which is a constant expression that no statement emits.
    pub(super) fn initializer(&mut self, handle: Handle<Expression>) -> Result<Item> {
        if let Some(item) = self.frame.items.get(&handle) {
            return Ok(item.clone());
        }
        // Beyond vectors, only expressions of overrides have operands here.
        let operands = match self.frame.expressions[handle] {
            Expression::Compose { ref components, .. } => components.clone(),
            Expression::Splat { value: only, .. }
            | Expression::Swizzle { vector: only, .. }
            | Expression::AccessIndex { base: only, .. }
            | Expression::Relational { argument: only, .. }
            | Expression::Unary { expr: only, .. }
            | Expression::As { expr: only, .. }
            | Expression::Bitcast { expr: only, .. } => vec![only],
            Expression::Access { base: left, index: right }
            | Expression::Binary { left, right, .. } => vec![left, right],
            Expression::Select { condition, accept, reject } => vec![condition, accept, reject],
            Expression::Math { arg, arg1, arg2, arg3, .. } => {
                [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect()
            }
            _ => Vec::new(),
        };
        for operand in operands {
            let item = self.initializer(operand)?;
            self.frame.items.insert(operand, item);
        }
        self.evaluate(handle)
    }

    pub(super) fn value(&mut self, handle: Handle<Expression>) -> Result<Value> {
        self.item(handle)?.value()
    }

    pub(super) fn optional(&mut self, handle: Option<Handle<Expression>>) -> Result<Option<Value>> {
        handle.map(|handle| self.value(handle)).transpose()
    }

    fn evaluate(&mut self, handle: Handle<Expression>) -> Result<Item> {
        let expressions = self.frame.expressions;
        self.at(expressions.get_span(handle), |this| {
            this.spend(1)?;
            this.any_expression(&expressions[handle])
        })
    }

    fn any_expression(&mut self, expression: &Expression) -> Result<Item> {
        let missing = || invalid("a variable or an argument is not declared");
        match *expression {
            Expression::Constant(constant) => {
                self.constants[self.program.module.constants[constant].init.index()].clone()
            }
            Expression::Override(handle) => self.load_override(handle),
            Expression::ZeroValue(ty) => Ok(self.lowering.zero(self.shape(ty)?)),
            Expression::Compose { ty, ref components } => {
                let parts =
                    components.iter().map(|&part| self.item(part)).collect::<Result<_>>()?;
                self.lowering.compose(self.shape(ty)?, parts)
            }
            Expression::Access { base, index } => {
                let (base, index) = (self.item(base)?, self.value(index)?);
                self.element(&base, index)
            }
            Expression::AccessIndex { base, index } => {
                let base = self.item(base)?;
                self.part(&base, index)
            }
            Expression::FunctionArgument(index) => {
                self.frame.arguments.get(index as usize).cloned().map_or_else(missing, Ok)
            }
            Expression::GlobalVariable(global) => {
                self.globals.get(&global).cloned().map(Item::Pointer).map_or_else(missing, Ok)
            }
            Expression::LocalVariable(local) => {
                let pointer = self.frame.locals.get(local.index());
                pointer.cloned().map(Item::Pointer).map_or_else(missing, Ok)
            }
            Expression::Load { pointer } => {
                let pointer = self.item(pointer)?;
                self.load(pointer.pointer()?)
            }
            Expression::Select { condition, accept, reject } => {
                let condition = self.value(condition)?;
                let (accept, reject) = (self.item(accept)?, self.item(reject)?);
                self.select(condition, &accept, &reject)
            }
            Expression::Math { fun, arg, arg1, arg2, arg3 } => {
                let args = [Some(arg), arg1, arg2, arg3].into_iter().flatten();
                let args: Values = args.map(|arg| self.value(arg)).collect::<Result<_>>()?;
                self.math(fun, &args)
            }
            _ => self.value_expression(expression).map(Item::Value),
        }
    }

    fn value_expression(&mut self, expression: &Expression) -> Result<Value> {
        Ok(match *expression {
            Expression::Literal(literal) => self.emit.constant(constant(literal)?),
            Expression::Splat { size, value } => {
                let value = self.value(value)?;
                let ty = Type::vector(self.emit.ty(value).scalar, size.into());
                self.emit.op(Op::Splat(ty), &[value])
            }
            Expression::Swizzle { size, vector, pattern } => {
                let vector = self.value(vector)?;
                let lanes = pattern[..size as usize].iter();
                let all = 0..self.emit.ty(vector).rows;
                if lanes.clone().map(|&lane| lane as u8).eq(all) {
                    return Ok(vector);
                }
                let lanes: Values =
                    lanes.map(|&lane| self.emit.extract(vector, lane as u32)).collect();
                self.emit.vector(&lanes)
            }
            Expression::Unary { op, expr } => {
                let operand = self.value(expr)?;
                self.emit
                    .op(if op == UnaryOperator::Negate { Op::Neg } else { Op::Not }, &[operand])
            }
            Expression::Binary { op, left, right } => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                self.binary(op, left, right)
            }
            Expression::Relational { fun, argument } => {
                let argument = self.value(argument)?;
                match fun {
                    RelationalFunction::IsNan => self.emit.op(Op::IsNan, &[argument]),
                    RelationalFunction::IsInf => self.emit.op(Op::IsInf, &[argument]),
                    _ if self.emit.ty(argument).is_scalar() => argument,
                    RelationalFunction::All => self.emit.op(Op::All, &[argument]),
                    RelationalFunction::Any => self.emit.op(Op::Any, &[argument]),
                }
            }
            Expression::As { expr, target } => {
                let value = self.value(expr)?;
                self.conversion(value, wgsl::scalar(target)?)
            }
            Expression::Bitcast { expr, ty } => {
                let Some(ty) = self.shape(ty)?.as_value() else { return unsupported("this cast") };
                let value = self.value(expr)?;
                self.emit.reinterpret(value, ty)
            }
            Expression::ArrayLength(array) => {
                let array = self.item(array)?;
                self.array_length(array.pointer()?)?
            }
            Expression::ImageSample { .. }
            | Expression::ImageLoad { .. }
            | Expression::ImageQuery { .. } => self.texture_expression(expression)?,
            Expression::Derivative { .. } => {
                return unsupported("a derivative in a compute shader");
            }
            _ => return unsupported("this expression"),
        })
    }

    fn select(&mut self, condition: Value, accept: &Item, reject: &Item) -> Result<Item> {
        let shape = match accept {
            &Item::Value(accept) => {
                return Ok(Item::Value(
                    self.emit.op(Op::Select, &[condition, accept, reject.value()?]),
                ));
            }
            Item::Pointer(_) => return unsupported("a choice between pointers"),
            Item::Parts(shape, _) | Item::Zero(shape) => shape,
            Item::Stored(pointer) => &pointer.shape,
        };
        let chosen = self.local("chosen", shape.clone())?;
        self.emit.begin_if(condition);
        self.store(&chosen, accept)?;
        self.emit.begin_else();
        self.store(&chosen, reject)?;
        self.emit.end();
        Ok(Item::Stored(chosen))
    }
}

pub(in crate::front::naga) fn constant(literal: Literal) -> Result<Constant> {
    match literal {
        Literal::Bool(truth) => Ok(truth.into()),
        Literal::I32(number) => Ok(number.into()),
        Literal::U32(number) => Ok(number.into()),
        Literal::F16(number) => {
            Ok(Constant::from_bits(Scalar::F16.into(), [number.to_bits().into()]))
        }
        Literal::F32(number) => Ok(number.into()),
        Literal::F64(number) => Ok(number.into()),
        other => wgsl::scalar(other.scalar()).and_then(|_| unsupported("this literal")),
    }
}
