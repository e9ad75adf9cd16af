//! Random numbers, as a pure function of a seed and a counter: Philox-2x32 with 10 rounds, from
//! Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).

use std::f32::consts::TAU;

use super::Lowerer;
use super::operand::Operand;
use crate::text::ast::{Call, Expr, Number};
use crate::text::words::Distribution;
use crate::text::{Result, fail};
use crate::{Builder, Constant, Op, Scalar, Span, Type, Value};

const ROUNDS: usize = 10;
const MULTIPLIER: u32 = 0xd256_d193;
const KEY_INCREMENT: u32 = 0x9e37_79b9;

impl Lowerer<'_> {
    pub(super) fn random(
        &mut self,
        distribution: Distribution,
        call: &Call,
        span: Span,
    ) -> Result<Value> {
        if !(2..=3).contains(&call.args.len()) {
            return fail(
                span,
                format!("`{0}` takes a seed and one or two counters: `{0}(seed, i)`", call.name),
            );
        }
        let mut words = [self.b.constant(0_u32); 3];
        for (word, arg) in words.iter_mut().zip(&call.args) {
            *word = self.word(arg)?;
        }
        let b = self.at(span);
        let [first, second] = philox(b, words);
        Ok(match distribution {
            Distribution::Bits => first,
            Distribution::Uniform => uniform(b, first),
            Distribution::Normal => normal(b, first, second),
        })
    }

    /// The bits of an integer of either sign.
    fn word(&mut self, expr: &Expr) -> Result<Value> {
        let arg = self.arg(expr)?;
        if let Operand::Number(Number::Int(0..)) = arg.0 {
            return self.coerce(arg, Type::U32);
        }
        let value = self.settle(arg)?;
        match self.b.ty(value) {
            Type::U32 => Ok(value),
            Type::I32 => Ok(self.at(expr.span).op(Op::Convert(Scalar::U32), &[value])),
            ty => fail(
                expr.span,
                format!("a seed or a counter is `i32` or `u32`, but this is `{ty}`"),
            ),
        }
    }
}

fn with(b: &mut Builder, op: Op, value: Value, constant: impl Into<Constant>) -> Value {
    let constant = b.constant(constant);
    b.op(op, &[value, constant])
}

fn philox(b: &mut Builder, [mut key, mut left, mut right]: [Value; 3]) -> [Value; 2] {
    for round in 0..ROUNDS {
        if round > 0 {
            key = with(b, Op::Add, key, KEY_INCREMENT);
        }
        let [high, low] = [Op::MulHigh, Op::Mul].map(|op| with(b, op, left, MULTIPLIER));
        let keyed = b.op(Op::Xor, &[high, key]);
        (left, right) = (b.op(Op::Xor, &[keyed, right]), low);
    }
    [left, right]
}

/// A multiple of 2^-24 below 1. Nothing is rounded, so every device gives the same.
fn uniform(b: &mut Builder, bits: Value) -> Value {
    let top = with(b, Op::Shr, bits, 32 - f32::MANTISSA_DIGITS);
    let whole = b.op(Op::Convert(Scalar::F32), &[top]);
    with(b, Op::Mul, whole, f32::EPSILON / 2.0)
}

/// The Box-Muller transform.
fn normal(b: &mut Builder, first: Value, second: Value) -> Value {
    let (one, below_one) = (b.constant(1.0_f32), uniform(b, first));
    let positive = b.op(Op::Sub, &[one, below_one]);
    let logarithm = b.op(Op::Log, &[positive]);
    let square = with(b, Op::Mul, logarithm, -2.0_f32);
    // A device's logarithm may have the wrong sign near 1.
    let square = with(b, Op::Max, square, 0.0_f32);
    let radius = b.op(Op::Sqrt, &[square]);
    // Cosines are most accurate from -pi to pi.
    let turn = uniform(b, second);
    let centered = with(b, Op::Sub, turn, 0.5_f32);
    let angle = with(b, Op::Mul, centered, TAU);
    let cosine = b.op(Op::Cos, &[angle]);
    b.op(Op::Mul, &[radius, cosine])
}
