//! Writes the pure operations, and builds those that WGSL lacks from others.

use kerneline_ir::{Constant, Inst, Op, Scalar, Type, Value};
use naga::{
    BinaryOperator as Binary, Expression, MathFunction as Math, PredeclaredType,
    RelationalFunction, Statement, SwizzleComponent, UnaryOperator,
};

use super::types::{scalar, vector_size};
use super::{Expr, Result, Writer};
use crate::dialect::wgsl::FUNCTIONS;

fn operator(op: Op, scalar: Scalar) -> Option<Binary> {
    Some(match op {
        Op::Add => Binary::Add,
        Op::Sub => Binary::Subtract,
        Op::Mul | Op::MatMul => Binary::Multiply,
        Op::Div => Binary::Divide,
        Op::Rem => Binary::Modulo,
        Op::Mod if scalar.is_int() => Binary::Modulo,
        Op::And => Binary::And,
        Op::Or => Binary::InclusiveOr,
        Op::Xor if scalar == Scalar::Bool => Binary::NotEqual,
        Op::Xor => Binary::ExclusiveOr,
        Op::Eq => Binary::Equal,
        Op::Ne => Binary::NotEqual,
        Op::Lt => Binary::Less,
        Op::Le => Binary::LessEqual,
        Op::Gt => Binary::Greater,
        Op::Ge => Binary::GreaterEqual,
        _ => return None,
    })
}

/// The operand to make opaque, if constants would make an error of an operation.
fn hazard(op: Op, scalar: Scalar, known: &[Option<&Constant>]) -> Option<usize> {
    let any = |constant: &Constant, test: &dyn Fn(f64) -> bool| constant.floats().any(test);
    let is_ordered = |low: &Constant, high: &Constant| {
        low.floats().zip(high.floats()).all(|(low, high)| low < high)
    };
    match (op, known) {
        (Op::Div | Op::Rem | Op::Mod, [_, Some(divisor)]) if any(divisor, &|x| x == 0.0) => Some(1),
        (Op::Shl | Op::Shr, [_, Some(count)]) if any(count, &|x| !(0.0..32.0).contains(&x)) => {
            Some(1)
        }
        (Op::Clamp, [_, Some(low), Some(high)]) if !is_ordered(low, high) => Some(1),
        (Op::Smoothstep, [Some(low), Some(high), _]) if !is_ordered(low, high) => Some(0),
        (Op::Ldexp, [_, Some(exponent)])
            if any(exponent, &|x| x > if scalar.is_small() { 15.0 } else { 127.0 }) =>
        {
            Some(1)
        }
        (Op::ExtractBits | Op::InsertBits, [.., Some(offset), Some(count)])
            if offset.int(0).min(count.int(0)) < 0 || offset.int(0) + count.int(0) > 32 =>
        {
            Some(known.len() - 1)
        }
        _ => known.iter().all(Option::is_some).then_some(0),
    }
}

impl Writer<'_> {
    pub(super) fn operation(&mut self, inst: Inst, op: Op) -> Result<Expr> {
        let kernel = self.kernel;
        let (args, ty) = (&kernel[inst].args[..], kernel[kernel[inst].results[0]].ty);
        let first = kernel[args[0]].ty;
        if let Some(swizzle) = self.swizzle(op, args) {
            return Ok(swizzle);
        }
        let known = Vec::from_iter(args.iter().map(|&arg| kernel.as_constant(arg)));
        let hazard = hazard(op, first.scalar, &known);
        // An expansion may compute with one operand alone.
        let is_expanded = matches!(op, Op::MulHigh | Op::IntDot | Op::PackedDot | Op::OuterProduct);
        let operand = |(at, &arg)| match hazard == Some(at) || is_expanded {
            true => self.opaque(arg),
            false => self.value(arg),
        };
        let mut x = Vec::from_iter(args.iter().enumerate().map(operand));
        // naga looks for a bad divisor or count among the constant lanes of a vector too.
        if matches!(op, Op::Div | Op::Rem | Op::Mod | Op::Shl | Op::Shr)
            && let Some((Op::Construct(whole), parts)) = kernel.as_op(args[1])
            && whole.scalar.is_int()
            && parts.iter().any(|&part| kernel.as_constant(part).is_some())
        {
            x[1] = self.through_variable("lanes", x[1], whole);
        }
        if let Some(operator) = operator(op, first.scalar) {
            return Ok(self.binary(operator, x[0], x[1]));
        }
        let unary = |op| Expression::Unary { op, expr: x[0] };
        Ok(match op {
            Op::Neg if ty.scalar == Scalar::U32 => {
                let zero = self.number(ty, 0);
                self.binary(Binary::Subtract, zero, x[0])
            }
            Op::Neg => self.expr(unary(UnaryOperator::Negate)),
            Op::Not if ty.scalar == Scalar::Bool => self.expr(unary(UnaryOperator::LogicalNot)),
            Op::Not => self.expr(unary(UnaryOperator::BitwiseNot)),
            Op::Shl | Op::Shr => {
                let count = self.integer(args[1], x[1], Scalar::U32);
                self.binary(
                    if op == Op::Shl { Binary::ShiftLeft } else { Binary::ShiftRight },
                    x[0],
                    count,
                )
            }
            Op::Any | Op::All => {
                let fun =
                    if op == Op::Any { RelationalFunction::Any } else { RelationalFunction::All };
                self.expr(Expression::Relational { fun, argument: x[0] })
            }
            Op::Select => {
                self.expr(Expression::Select { condition: x[0], accept: x[1], reject: x[2] })
            }
            Op::Extract => self.element(x[0], args[1], first.parts().map(|it| it.1.into())),
            Op::Insert => {
                let whole = self.local("vector", ty);
                self.push(Statement::Store { pointer: whole, value: x[0] });
                let pointer = self.element(whole, args[1], Some(ty.rows.into()));
                self.push(Statement::Store { pointer, value: x[2] });
                self.read(whole)
            }
            Op::Convert(_) | Op::Bitcast(_) | Op::Reinterpret(_) if ty == first => x[0],
            Op::Convert(to) => self.convert(x[0], to),
            Op::Bitcast(_) | Op::Reinterpret(_) => self.bitcast(x[0], ty),
            Op::Splat(_) => {
                self.expr(Expression::Splat { size: vector_size(ty.rows), value: x[0] })
            }
            Op::Construct(_) => self.compose(ty, x),
            _ => self.function(op, args, &x, ty)?,
        })
    }

    /// A vector of another's lanes.
    fn swizzle(&mut self, op: Op, lanes: &[Value]) -> Option<Expr> {
        let kernel = self.kernel;
        let source = |&lane: &Value| match kernel.as_op(lane)? {
            (Op::Extract, &[vector, index])
                if kernel[vector].ty.is_vector() && kernel.as_constant(vector).is_none() =>
            {
                let index = u32::try_from(kernel.as_int(index)?)
                    .ok()
                    .filter(|&it| it < kernel[vector].ty.rows.into())?;
                Some((vector, SwizzleComponent::from_index(index)))
            }
            _ => None,
        };
        let sources: Vec<_> = lanes
            .iter()
            .map(source)
            .collect::<Option<_>>()
            .filter(|_| matches!(op, Op::Construct(_)))?;
        sources.iter().all(|it| it.0 == sources[0].0).then(|| {
            let pattern =
                [0, 1, 2, 3].map(|at| sources.get(at).map_or(SwizzleComponent::X, |it| it.1));
            let vector = self.value(sources[0].0);
            self.expr(Expression::Swizzle { size: vector_size(lanes.len() as u8), vector, pattern })
        })
    }

    fn function(&mut self, op: Op, args: &[Value], x: &[Expr], ty: Type) -> Result<Expr> {
        let first = self.kernel[args[0]].ty;
        Ok(match op {
            Op::Dot | Op::Normalize | Op::FaceForward | Op::Reflect | Op::Refract
                if first.is_scalar() =>
            {
                // WGSL has these only for vectors, and a second lane of zero changes nothing.
                let (pair, mut x) = (Type::vector(first.scalar, 2), x.to_vec());
                let vectors = x.len() - usize::from(op == Op::Refract);
                for operand in &mut x[..vectors] {
                    let lanes = vec![*operand, self.number(first, 0)];
                    *operand = self.compose(pair, lanes);
                }
                let result = self.call(same_function(op).unwrap_or(Math::Dot), &x);
                if op == Op::Dot { result } else { self.part(result, 0) }
            }
            Op::Mod => {
                let quotient = self.binary(Binary::Divide, x[0], x[1]);
                let whole = self.call(Math::Floor, &[quotient]);
                let multiple = self.binary(Binary::Multiply, x[1], whole);
                self.binary(Binary::Subtract, x[0], multiple)
            }
            Op::ModfFraction | Op::FrexpSignificand | Op::FrexpExponent => {
                let (size, scalar) =
                    (first.is_vector().then(|| vector_size(first.rows)), scalar(first.scalar));
                let (function, result) = match op {
                    Op::ModfFraction => (Math::Modf, PredeclaredType::ModfResult { size, scalar }),
                    _ => (Math::Frexp, PredeclaredType::FrexpResult { size, scalar }),
                };
                self.module.generate_predeclared_type(result);
                let parts = self.call(function, x);
                self.part(parts, (op == Op::FrexpExponent).into())
            }
            Op::IsNan | Op::IsInf => {
                let words = first.with_scalar(Scalar::U32);
                let single = if first.scalar == Scalar::F32 {
                    x[0]
                } else {
                    self.convert(x[0], Scalar::F32)
                };
                let (bits, mask) = (self.bitcast(single, words), self.number(words, 0x7fff_ffff));
                let (magnitude, infinity) =
                    (self.binary(Binary::And, bits, mask), self.number(words, 0x7f80_0000));
                self.binary(
                    if op == Op::IsNan { Binary::Greater } else { Binary::Equal },
                    magnitude,
                    infinity,
                )
            }
            Op::BitCount | Op::FindLsb | Op::FindMsb => {
                let function = match op {
                    Op::BitCount => Math::CountOneBits,
                    Op::FindLsb => Math::FirstTrailingBit,
                    _ => Math::FirstLeadingBit,
                };
                let count = self.call(function, x);
                if first == ty { count } else { self.convert(count, ty.scalar) }
            }
            Op::ExtractBits | Op::InsertBits => {
                let mut x = x.to_vec();
                for at in x.len() - 2..x.len() {
                    x[at] = self.integer(args[at], x[at], Scalar::U32);
                }
                self.call(
                    if op == Op::ExtractBits { Math::ExtractBits } else { Math::InsertBits },
                    &x,
                )
            }
            Op::OuterProduct => {
                let column = |at| {
                    let factor = self.part(x[1], at);
                    self.binary(Binary::Multiply, x[0], factor)
                };
                let columns = (0..ty.columns.into()).map(column).collect();
                self.compose(ty, columns)
            }
            Op::MulHigh => self.high_product(x[0], x[1], ty),
            Op::IntDot => {
                let vectors = [0, 1].map(|at| self.integer(args[at], x[at], ty.scalar));
                self.call(Math::Dot, &vectors)
            }
            Op::PackedDot => self.packed_dot(args, x, ty),
            _ => match same_function(op) {
                Some(function) => self.call(function, x),
                None => return self.lacks(format!("`{}`", op.name())),
            },
        })
    }

    /// By halves of 16 bits, of which no product or sum wraps.
    fn high_product(&mut self, a: Expr, b: Expr, ty: Type) -> Expr {
        let split = |this: &mut Self, word| {
            let (mask, half) =
                (this.number(ty, 0xffff), this.number(ty.with_scalar(Scalar::U32), 16));
            [this.binary(Binary::And, word, mask), this.binary(Binary::ShiftRight, word, half)]
        };
        let add_product = |this: &mut Self, a, b, term| {
            let product = this.binary(Binary::Multiply, a, b);
            this.binary(Binary::Add, product, term)
        };
        let ([a0, a1], [b0, b1]) = (split(self, a), split(self, b));
        // The lowest product is unsigned, whatever the type.
        let (lowest, mask) = (self.binary(Binary::Multiply, a0, b0), self.number(ty, 0xffff));
        let [_, carry] = split(self, lowest);
        let carry = self.binary(Binary::And, carry, mask);
        let middle = add_product(self, a1, b0, carry);
        let [low, high] = split(self, middle);
        let other = add_product(self, a0, b1, low);
        let ([_, carry], highest) = (split(self, other), add_product(self, a1, b1, high));
        self.binary(Binary::Add, highest, carry)
    }

    fn packed_dot(&mut self, args: &[Value], x: &[Expr], ty: Type) -> Expr {
        let signs = [0, 1].map(|at| self.kernel[args[at]].ty == Type::I32);
        let words = [0, 1].map(|at| self.integer(args[at], x[at], Scalar::U32));
        if signs[0] == signs[1] {
            return self
                .call(if signs[0] { Math::Dot4I8Packed } else { Math::Dot4U8Packed }, &words);
        }
        let vectors = [0, 1].map(|at| {
            let bytes = self
                .call(if signs[at] { Math::Unpack4xI8 } else { Math::Unpack4xU8 }, &[words[at]]);
            self.convert(bytes, ty.scalar)
        });
        self.call(Math::Dot, &vectors)
    }
}

/// The function that gives a result of the operation, also where the reverse doesn't hold.
fn same_function(op: Op) -> Option<Math> {
    Some(match op {
        Op::Abs => Math::Abs,
        Op::Clamp => Math::Clamp,
        Op::Dot => Math::Dot,
        Op::Fma => Math::Fma,
        Op::Ldexp => Math::Ldexp,
        Op::Mix => Math::Mix,
        Op::Round => Math::Round,
        Op::Smoothstep => Math::SmoothStep,
        _ => FUNCTIONS.iter().find(|row| row.1 == op)?.0,
    })
}
