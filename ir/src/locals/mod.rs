//! Turns local variables into SSA values, as far as their indices allow.

mod split;
mod ssa;

use crate::Kernel;

/// Replaces local memories by values. Only arrays that are indexed dynamically remain, and none of
/// them holds a struct.
///
/// Front ends and passes alike write mutable state as local memories, and then call this.
pub fn promote_locals(kernel: &mut Kernel) {
    split::split_aggregates(kernel);
    ssa::construct(kernel);
}
