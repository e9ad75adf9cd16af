//! How a host works out the number of workgroups to dispatch.

use std::convert::Infallible;

use crate::{Constant, Extent, InstKind, Kernel, Memory, Op, Space, Type, Value};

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
    /// The kernel is a program, whose [`forall`s](InstKind::Forall) are not yet mapped to dispatches.
    /// They stand directly in its body, and nothing beside them touches a buffer.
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
#[derive(Clone, Debug, PartialEq)]
pub enum Count<U = Memory> {
    /// A number.
    Fixed(i32),
    /// The value of an `i32` uniform.
    Uniform(U),
    /// An operation on two `i32`s that gives one.
    Binary(Op, Box<[Self; 2]>),
}

impl From<Extent> for Count {
    fn from(extent: Extent) -> Self {
        match extent {
            Extent::Fixed(length) => Self::Fixed(length as i32),
            Extent::Named(uniform) => Self::Uniform(uniform),
        }
    }
}

impl Count {
    /// The formula for a value, if that is made of `i32` uniforms, constants and operations on two `i32`s.
    pub fn of(kernel: &Kernel, value: Value) -> Option<Self> {
        Self::within(kernel, value, &mut { MAX_TERMS })
    }

    fn within(kernel: &Kernel, value: Value, budget: &mut usize) -> Option<Self> {
        *budget = budget.checked_sub(1).filter(|_| kernel[value].ty == Type::I32)?;
        let mut part = |value| crate::text::with_stack(|| Self::within(kernel, value, budget));
        let inst = kernel.definition(value).map(|inst| &kernel[inst]);
        let formula = inst.and_then(|inst| match (&inst.kind, &inst.args[..]) {
            (&InstKind::Load(memory), []) if kernel[memory].space == Space::Uniform => {
                Some(Self::Uniform(memory))
            }
            (InstKind::Op { op: Op::Neg, .. }, &[a]) => {
                Some(Self::Binary(Op::Sub, Box::new([Self::Fixed(0), part(a)?])))
            }
            (InstKind::Op { op, .. }, &[a, b]) => {
                Some(Self::Binary(*op, Box::new([part(a)?, part(b)?])))
            }
            _ => None,
        });
        formula.or_else(|| Some(Self::Fixed(computed(kernel, value, budget)?.as_int()? as i32)))
    }
}

impl<U: Copy> Count<U> {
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
