//! How a host works out the number of workgroups to dispatch.

use crate::{Constant, Memory, Op};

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
}

/// An `i32` that a host can compute from a kernel's uniforms.
#[derive(Clone, Debug, PartialEq)]
pub enum Count {
    /// A number.
    Fixed(i32),
    /// The value of an `i32` uniform.
    Uniform(Memory),
    /// An operation on two `i32`s that gives one.
    Binary(Op, Box<[Count; 2]>),
}

impl Count {
    /// The value, given that of each uniform.
    pub fn evaluate(&self, uniform: &impl Fn(Memory) -> i32) -> i32 {
        match self {
            Self::Fixed(number) => *number,
            Self::Uniform(memory) => uniform(*memory),
            Self::Binary(op, operands) => {
                let [a, b] =
                    operands.each_ref().map(|operand| Constant::from(operand.evaluate(uniform)));
                op.evaluate(&[&a, &b]).map_or(0, |result| result.int(0) as i32)
            }
        }
    }
}
