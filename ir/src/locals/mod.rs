//! Turns local variables into SSA values, as far as their indices allow.

mod split;
mod ssa;

use crate::Kernel;

/// Replaces local memories by values. Only arrays that are indexed dynamically remain, and none of
/// them holds a struct. Returns whether an array or a struct was split into its parts.
///
/// Front ends and passes alike write mutable state as local memories, and then call this.
pub fn promote_locals(kernel: &mut Kernel) -> bool {
    let has_split = split::split_aggregates(kernel);
    ssa::construct(kernel, usize::MAX);
    has_split
}

/// Promotes, unless branches and exits would hand on more than `most` values in all.
/// That number can be the square of the kernel's size.
pub(crate) fn promote_within(kernel: &mut Kernel, most: usize) -> bool {
    split::split_aggregates(kernel);
    ssa::construct(kernel, most)
}
