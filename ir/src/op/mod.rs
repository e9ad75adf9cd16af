//! Pure operations. Each is described once, in `table.rs`, for every part that needs to know it.

mod arithmetic;
mod geometry;
mod prepared;
mod signature;
mod table;

use smallvec::SmallVec;

use crate::{Constant, Scalar, Type};
pub(crate) use prepared::{Prepared, Register, Registers};
use signature::Signature;
pub use table::Op;

/// How an operation computes its result.
#[derive(Clone, Copy)]
enum Evaluation {
    /// Lane by lane, on integers widened by their own signedness, or on `bool`s as 0 and 1.
    Int(fn(&[i128]) -> i128),
    /// Likewise, with a count that is less than the width.
    Shift(fn(i128, u32) -> i128),
    /// Lane by lane, in double precision. Rounding once more is harmless for `+ - * /` and roots.
    Float(fn(&[f64]) -> f64),
    /// One of the above, by the first operand's type.
    Number(fn(&[i128]) -> i128, fn(&[f64]) -> f64),
    /// On whole operands, given the result's type.
    Whole(fn(&[&Constant], Type) -> Constant),
}

/// Whether every driver gives what [`Op::evaluate`] gives.
#[derive(Clone, Copy)]
enum Folding {
    /// It only moves bits.
    Always,
    /// It does, for ordinary numbers.
    Exact,
    /// It does, for ordinary numbers and where this holds of the operands in every lane, and of the result's scalar.
    Where(Condition),
    /// It does, for integer operands, and for floats that the result's type can hold.
    Fitting,
    /// It does for integers where this holds of the operands in every lane, and never for floats.
    IntsWhere(Condition),
    /// Its rounding is the driver's own.
    Never,
}

type Condition = fn(&[f64], Scalar) -> bool;

struct Description {
    name: &'static str,
    signature: Signature,
    folding: Folding,
    evaluation: Evaluation,
}

impl Op {
    /// The name in the text form.
    pub fn name(self) -> &'static str {
        self.description().name
    }

    /// The type of the result, or `None` if it can't take such operands.
    pub fn result_type(self, operands: &[Type]) -> Option<Type> {
        self.description().signature.apply(operands).filter(|ty| ty.is_well_formed())
    }

    /// Whether each lane of the result depends on that lane of the operands alone.
    pub fn is_lanewise(self) -> bool {
        self.description().signature.is_lanewise()
    }

    /// The result, or `None` if it can't take such operands.
    ///
    /// Operations never fault. Where GLSL leaves a result open, as for a division by zero, this
    /// picks one, and no pass may rely on which. The bits are the same on every machine.
    pub fn evaluate(self, operands: &[&Constant]) -> Option<Constant> {
        let types: SmallVec<[Type; 4]> = operands.iter().map(|operand| operand.ty()).collect();
        let ty = self.result_type(&types)?;
        let ints = |f: &dyn Fn(&[i128]) -> i128| {
            Constant::from_bits(
                ty,
                (0..ty.lanes()).map(|at| f(&lane(operands, at, Constant::wide)) as u64),
            )
        };
        let floats = |f: fn(&[f64]) -> f64| {
            Constant::from_floats(
                ty,
                (0..ty.lanes()).map(|at| f(&lane(operands, at, Constant::float))),
            )
        };
        Some(match self.description().evaluation {
            Evaluation::Number(_, float) if types[0].scalar.is_float() => floats(float),
            Evaluation::Int(int) | Evaluation::Number(int, _) => ints(&int),
            Evaluation::Shift(shift) => ints(&|x| shift(x[0], x[1] as u32 % ty.scalar.bits())),
            Evaluation::Float(float) => floats(float),
            Evaluation::Whole(whole) => whole(operands, ty),
        })
    }

    /// Whether GLSL leaves the result open for these operands, as for a shift by 32.
    pub(crate) fn is_open(self, operands: &[&Constant], result: &Constant) -> bool {
        let is_int = result.ty().scalar.is_int();
        match self.description().folding {
            Folding::Fitting if operands[0].ty().scalar.is_float() => {
                !is_truncation(operands[0], result)
            }
            Folding::Where(defined) | Folding::IntsWhere(defined)
                if is_int || matches!(self, Self::Clamp | Self::Round) =>
            {
                (0..result.ty().lanes())
                    .any(|at| !defined(&lane(operands, at, Constant::float), result.ty().scalar))
            }
            _ => false,
        }
    }

    /// The result, if it is what every driver would compute.
    pub fn fold(self, operands: &[&Constant]) -> Option<Constant> {
        let result = self.evaluate(operands)?;
        let ordinary =
            || is_ordinary(&result) && operands.iter().all(|operand| is_ordinary(operand));
        let folds = match self.description().folding {
            Folding::Always => true,
            Folding::Exact => ordinary(),
            Folding::IntsWhere(_) if result.ty().scalar.is_float() => false,
            Folding::Fitting if !operands[0].ty().scalar.is_float() => true,
            Folding::Fitting => is_truncation(operands[0], &result),
            Folding::Where(defined) | Folding::IntsWhere(defined) => {
                ordinary()
                    && (0..result.ty().lanes())
                        .all(|at| defined(&lane(operands, at, Constant::float), result.ty().scalar))
            }
            Folding::Never => false,
        };
        folds.then_some(result)
    }
}

/// One lane of each operand. An operand with fewer lanes repeats its last.
fn lane<T>(operands: &[&Constant], at: usize, read: fn(&Constant, usize) -> T) -> SmallVec<[T; 4]> {
    operands.iter().map(|operand| read(operand, at.min(operand.ty().lanes() - 1))).collect()
}

/// Whether each integer is the whole part of its float.
fn is_truncation(floats: &Constant, ints: &Constant) -> bool {
    floats.floats().enumerate().all(|(at, x)| x.is_finite() && x as i128 == ints.wide(at))
}

/// Drivers may flush subnormals, and need not produce NaNs or infinities.
fn is_ordinary(constant: &Constant) -> bool {
    let is_normal = |x: f64| match constant.ty().scalar {
        Scalar::F16 => half::f16::from_f64_const(x).is_normal(),
        Scalar::F32 => (x as f32).is_normal(),
        _ => x.is_normal(),
    };
    constant.floats().all(|x| x == 0.0 || is_normal(x))
}
