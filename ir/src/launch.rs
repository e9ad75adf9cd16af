//! How a host works out the number of workgroups to dispatch.

use std::convert::Infallible;

use crate::{Constant, Extent, Kernel, Memory, Op, Type, Value};

/// The most operations in a count.
const MAX_TERMS: usize = 1000;

/// Who chooses the group count.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Launch {
    /// The host does, so neither the count nor the work of one group may change.
    #[default]
    Groups,
    /// The kernel is a `forall`, or states its launch. Each axis gets `counts / tile` groups, rounded up.
    Forall {
        /// The iterations along x, y and z. None if one is negative.
        counts: [Count; 3],
        /// The iterations that one group makes along x, y and z.
        tile: [u32; 3],
        /// Whether invocations beyond the counts do nothing, so that the tile is free to change.
        is_guarded: bool,
    },
    /// The kernel is a program, whose [`forall`s](crate::InstKind::Forall) are not yet mapped to dispatches.
    /// Loops and branches around them are the host's, and compute with [formulas](Count). Nothing
    /// beside them touches a buffer, but for loads of temporaries that are one `i32`.
    Program {
        /// Whether the source states the workgroup that each dispatch gets.
        states_workgroup: bool,
    },
}

impl Launch {
    /// The workgroups that make so many iterations, if each makes `tile`.
    #[inline]
    pub fn groups(iterations: [i32; 3], tile: [u32; 3]) -> [u32; 3] {
        [0, 1, 2].map(|axis| iterations[axis].max(0).unsigned_abs().div_ceil(tile[axis].max(1)))
    }
}

/// A formula: an `i32` that a host can compute from a kernel's uniforms, which it knows as `U`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Count<U = Memory> {
    /// A number.
    Fixed(i32),
    /// The value of an `i32` uniform.
    Uniform(U),
    /// An operation on two `i32`s that gives one. In a [script](crate::Script), a comparison gives 0 or 1.
    Binary(Op, Box<[Self; 2]>),
}

impl From<Extent> for Count {
    fn from(extent: Extent) -> Self {
        match extent {
            Extent::Fixed(length) => Self::Fixed(length as i32),
            Extent::Named(uniform) => Self::Uniform(uniform),
            Extent::Formula(formula) => formula,
        }
    }
}

impl Count {
    /// The formula for a value, if that is made of `i32` uniforms, constants and operations on two `i32`s.
    pub fn of(kernel: &Kernel, value: Value) -> Option<Self> {
        Self::over(kernel, value, &mut |value| kernel.parameter(value))
            .filter(|_| kernel[value].ty == Type::I32)
    }
}

impl<U: Copy> Count<U> {
    /// The formula for an `i32` or a `bool`, over the values that `known` has a name for.
    pub(crate) fn over(
        kernel: &Kernel,
        value: Value,
        known: &mut dyn FnMut(Value) -> Option<U>,
    ) -> Option<Self> {
        Self::within(kernel, value, known, &mut { MAX_TERMS })
    }

    fn within(
        kernel: &Kernel,
        value: Value,
        known: &mut dyn FnMut(Value) -> Option<U>,
        budget: &mut usize,
    ) -> Option<Self> {
        let ty = kernel[value].ty;
        *budget = budget.checked_sub(1).filter(|_| ty == Type::I32 || ty == Type::BOOL)?;
        if let Some(name) = known(value).filter(|_| ty == Type::I32) {
            return Some(Self::Uniform(name));
        }
        let mut part =
            |value| crate::text::with_stack(|| Self::within(kernel, value, known, budget));
        let formula = kernel.as_op(value).and_then(|operation| {
            let (op, operands) = match operation {
                (Op::Neg, &[a]) => (Op::Sub, [Self::Fixed(0), part(a)?]),
                (Op::Not, &[a]) if ty == Type::BOOL => (Op::Eq, [part(a)?, Self::Fixed(0)]),
                (op, &[a, b]) => (op, [part(a)?, part(b)?]),
                _ => return None,
            };
            Some(Self::Binary(op, Box::new(operands)))
        });
        formula.or_else(|| Some(Self::Fixed(computed(kernel, value, budget)?.int(0) as i32)))
    }

    /// Visits each uniform that it reads.
    pub fn for_each_uniform(&mut self, visit: &mut impl FnMut(&mut U)) {
        match self {
            Self::Fixed(_) => {}
            Self::Uniform(uniform) => visit(uniform),
            Self::Binary(_, operands) => {
                operands.iter_mut().for_each(|it| it.for_each_uniform(visit))
            }
        }
    }

    /// The value as a number of iterations, which must not wrap.
    ///
    /// # Errors
    /// The message for a number that no `i32` holds.
    #[inline]
    pub fn iterations(&self, uniform: &impl Fn(U) -> i32) -> Result<i32, String> {
        self.exact(uniform).map(|exact| exact.max(0) as i32).map_err(|excess| {
            format!("a `forall`'s range spans {excess} iterations, and the limit is 2^31 - 1")
        })
    }

    /// The value, if the outermost arithmetic stays below 2^31, and otherwise the first that doesn't.
    #[inline]
    fn exact(&self, uniform: &impl Fn(U) -> i32) -> Result<i64, i64> {
        let (combine, operands): (fn(i64, i64) -> i64, _) = match self {
            Self::Binary(Op::Add, operands) => (i64::saturating_add, operands),
            Self::Binary(Op::Sub, operands) => (i64::saturating_sub, operands),
            Self::Binary(Op::Mul, operands) => (i64::saturating_mul, operands),
            Self::Binary(Op::Div, operands) => (|a, b| a.checked_div(b).unwrap_or(0), operands),
            Self::Binary(Op::Min, operands) => (i64::min, operands),
            Self::Binary(Op::Max, operands) => (i64::max, operands),
            _ => return Ok(self.evaluate(uniform).into()),
        };
        let exact = combine(operands[0].exact(uniform)?, operands[1].exact(uniform)?);
        if exact > i32::MAX.into() { Err(exact) } else { Ok(exact) }
    }

    /// The same formula, for a host that knows the uniforms otherwise.
    pub fn map<V>(&self, rename: &impl Fn(U) -> V) -> Count<V> {
        match self {
            Self::Fixed(number) => Count::Fixed(*number),
            Self::Uniform(uniform) => Count::Uniform(rename(*uniform)),
            Self::Binary(op, operands) => {
                Count::Binary(*op, Box::new(operands.each_ref().map(|it| it.map(rename))))
            }
        }
    }

    /// The value, given that of each uniform.
    #[inline]
    pub fn evaluate(&self, uniform: &impl Fn(U) -> i32) -> i32 {
        let Ok(value) = self.try_evaluate(&|it| Ok::<_, Infallible>(uniform(it)));
        value
    }

    /// As [`evaluate`](Self::evaluate), where a uniform may lack a value.
    ///
    /// # Errors
    /// The first that `uniform` gives.
    #[inline]
    pub fn try_evaluate<E>(&self, uniform: &impl Fn(U) -> Result<i32, E>) -> Result<i32, E> {
        match self {
            Self::Fixed(number) => Ok(*number),
            Self::Uniform(it) => uniform(*it),
            Self::Binary(op, operands) => {
                let [a, b] =
                    operands.each_ref().map(|it| it.try_evaluate(uniform).map(Constant::from));
                Ok(op.evaluate(&[&a?, &b?]).map_or(0, |result| result.int(0) as i32))
            }
        }
    }
}

/// The value of an expression of constants alone.
fn computed(kernel: &Kernel, value: Value, budget: &mut usize) -> Option<Constant> {
    if let Some(constant) = kernel.as_constant(value) {
        return Some(constant.clone());
    }
    *budget = budget.checked_sub(1)?;
    let (op, args) = kernel.as_op(value)?;
    let operand = |&arg: &Value| crate::text::with_stack(|| computed(kernel, arg, budget));
    let operands: Vec<Constant> = args.iter().map(operand).collect::<Option<_>>()?;
    op.evaluate(&Vec::from_iter(&operands))
}

impl From<i32> for Count {
    fn from(number: i32) -> Self {
        Self::Fixed(number)
    }
}
