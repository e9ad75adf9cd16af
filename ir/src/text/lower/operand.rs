//! Typing: numbers take the type that their use asks for, and scalars widen to vectors.

use smallvec::SmallVec;

use super::Lowerer;
use crate::text::ast::{Expr, Number};
use crate::text::words::{self, Infix};
use crate::text::{Result, fail};
use crate::{Constant, Diagnostic, InstKind, Op, Scalar, Span, Type, Value, Values};

/// What an expression gives.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Number(Number),
    Value(Value),
}

/// An operand, and the text that gave it.
pub(super) type Arg = (Operand, Span);

type Types = SmallVec<[Type; 4]>;

/// The operands that must agree in type. The others are counts, conditions or indices.
fn peers(op: Op, count: usize) -> std::ops::Range<usize> {
    match op {
        Op::Shl | Op::Shr | Op::Ldexp | Op::ExtractBits | Op::Extract => 0..count.min(1),
        Op::InsertBits => 0..count.min(2),
        Op::Select => count.min(1)..count,
        Op::Insert => count.min(2)..count,
        _ => 0..count,
    }
}

pub(super) fn mismatch(span: Span, expected: Type, found: Type) -> Diagnostic {
    let error = Diagnostic::error(span, format!("expected `{expected}`, found `{found}`"));
    if expected.with_scalar(found.scalar) == found && expected.scalar != Scalar::Bool {
        return error.help(format!("convert it with `{}(...)`", expected.scalar));
    }
    error
}

impl Lowerer<'_> {
    /// The type that an operand has where nothing asks for another.
    pub(super) fn type_of(&self, operand: Operand) -> Type {
        match operand {
            Operand::Number(number) => number.natural().into(),
            Operand::Value(value) => self.b.ty(value),
        }
    }

    /// An operand as a value of a given type.
    pub(super) fn coerce(&mut self, (operand, span): Arg, ty: Type) -> Result<Value> {
        match operand {
            Operand::Number(number) if number.suits(ty.scalar) => {
                let bits = number.typed(ty.scalar, span)?.bits()[0];
                Ok(self.b.constant(Constant::from_bits(ty, std::iter::repeat(bits))))
            }
            Operand::Value(value) if self.b.ty(value) == ty => Ok(value),
            _ => Err(mismatch(span, ty, self.type_of(operand))),
        }
    }

    pub(super) fn settle(&mut self, arg: Arg) -> Result<Value> {
        self.coerce(arg, self.type_of(arg.0))
    }

    pub(super) fn arg(&mut self, expr: &Expr) -> Result<Arg> {
        Ok((self.operand(expr)?, expr.span))
    }

    pub(super) fn args(&mut self, exprs: &[Expr]) -> Result<SmallVec<[Arg; 4]>> {
        exprs.iter().map(|expr| self.arg(expr)).collect()
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Result<Value> {
        let arg = self.arg(expr)?;
        self.settle(arg)
    }

    pub(super) fn values(&mut self, exprs: &[Expr]) -> Result<Values> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub(super) fn value_of(&mut self, expr: &Expr, ty: Type) -> Result<Value> {
        let arg = self.arg(expr)?;
        self.coerce(arg, ty)
    }

    /// The constant that a value is, or is computed to be.
    pub(super) fn known(&self, value: Value) -> Option<&Constant> {
        self.b.kernel.as_constant(value).or_else(|| self.known.get(&value))
    }

    /// The constant that an expression must be.
    pub(super) fn constant(&mut self, expr: &Expr, ty: Option<Type>) -> Result<Constant> {
        let value = self.aside(|this| match ty {
            Some(ty) => this.value_of(expr, ty),
            None => this.value(expr),
        })?;
        let unknown = || Diagnostic::error(expr.span, "this must be known when compiling");
        self.known(value).cloned().ok_or_else(unknown)
    }

    /// A constant integer of at least `least`.
    pub(super) fn count(&mut self, expr: &Expr, least: u32) -> Result<u32> {
        let number = self.constant(expr, None)?.as_int();
        match number.and_then(|number| u32::try_from(number).ok()) {
            Some(number) if number >= least => Ok(number),
            _ => fail(expr.span, format!("expected a whole number of at least {least}")),
        }
    }

    /// Emits an operation on operands that it takes.
    pub(super) fn emit(&mut self, op: Op, args: &[Value], span: Span) -> Value {
        let (precision, precise) = (self.precision, self.precise);
        let value = self.at(span).op_at(precision, op, args);
        if precise && let Some(inst) = self.b.kernel.definition(value) {
            self.b.kernel[inst].kind = InstKind::Op { op, precise };
        }
        let constants: Option<SmallVec<[_; 4]>> = args.iter().map(|&arg| self.known(arg)).collect();
        // Floats are evaluated as the interpreter does. An integer result must be defined.
        let result = constants.and_then(|args| match self.b.ty(value).scalar.is_float() {
            true => op.evaluate(&args),
            false => op.fold(&args),
        });
        self.known.extend(result.map(|constant| (value, constant)));
        value
    }

    /// Emits an operation, with its operands as they are or else adapted to each other.
    pub(super) fn apply(&mut self, op: Op, args: &[Arg], span: Span) -> Result<Value> {
        let types = self.operand_types(op, args, span)?;
        let values: Result<Values> =
            args.iter().zip(types).map(|(&arg, ty)| self.widen(arg, ty)).collect();
        Ok(self.emit(op, &values?, span))
    }

    /// The types at which an operation takes these operands.
    pub(super) fn operand_types(&self, op: Op, args: &[Arg], span: Span) -> Result<Types> {
        let natural: Types = args.iter().map(|arg| self.type_of(arg.0)).collect();
        let fits = |types: &Types| op.result_type(types).is_some();
        Some(natural.clone())
            .filter(fits)
            .or_else(|| Some(self.adapted(op, args, None)).filter(fits))
            .or_else(|| Some(self.adapted(op, args, Some(Scalar::F32))).filter(fits))
            .ok_or_else(|| refusal(op, &natural, span))
    }

    /// The operands' types once numbers have the scalar of their peers, and scalars their shape.
    fn adapted(&self, op: Op, args: &[Arg], fallback: Option<Scalar>) -> Types {
        let mut types: Types = args.iter().map(|arg| self.type_of(arg.0)).collect();
        let peers = peers(op, args.len());
        let is_value = |at: &usize| matches!(args[*at].0, Operand::Value(_));
        let model =
            peers.clone().find(is_value).or((op == Op::Insert && args.len() > 1).then_some(0));
        let scalar = model.map(|at| types[at].scalar).or(fallback);
        for at in peers {
            if let (Operand::Number(number), Some(scalar)) = (args[at].0, scalar)
                && number.suits(scalar)
            {
                types[at] = scalar.into();
            }
        }
        if let Some(&shape) = types.iter().find(|ty| !ty.is_scalar()).filter(|_| op.is_lanewise()) {
            let widening = types.iter_mut().skip(usize::from(op == Op::Select));
            widening.filter(|ty| ty.is_scalar()).for_each(|ty| *ty = shape.with_scalar(ty.scalar));
        }
        types
    }

    /// As [`Self::coerce`], but a scalar may fill every lane.
    pub(super) fn widen(&mut self, arg: Arg, ty: Type) -> Result<Value> {
        match arg.0 {
            Operand::Value(value) if !ty.is_scalar() && self.b.ty(value) == ty.scalar.into() => {
                Ok(match self.b.kernel.as_constant(value).map(|constant| constant.bits()[0]) {
                    Some(bits) => self.b.constant(Constant::from_bits(ty, std::iter::repeat(bits))),
                    None => self.emit(Op::Splat(ty), &[value], arg.1),
                })
            }
            _ => self.coerce(arg, ty),
        }
    }
}

fn refusal(op: Op, types: &[Type], span: Span) -> Diagnostic {
    let name =
        Infix::eager(op).map_or(op.name(), |infix| words::spelling(words::OPERATORS, &infix));
    let shown: Vec<_> = types.iter().map(|ty| format!("`{ty}`")).collect();
    let operands = match shown.split_last() {
        None => "no operands".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    };
    let error = Diagnostic::error(span, format!("`{name}` can't take {operands}"));
    let alike = types.iter().rev().find(|&&ty| op.result_type(&vec![ty; types.len()]).is_some());
    match alike {
        Some(ty) if types.iter().any(|other| other.scalar != ty.scalar) => {
            let target = types.iter().map(|ty| ty.scalar).max().unwrap_or(ty.scalar);
            error.help(format!("nothing is converted implicitly: write `{target}(...)`"))
        }
        _ => error,
    }
}
