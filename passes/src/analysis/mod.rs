//! Questions about a kernel that several passes ask. Nothing here changes one.

pub(crate) mod alias;
pub(crate) mod bounds;
pub(crate) mod dependence;
pub(crate) mod effects;
pub(crate) mod loops;
mod max_tree;
pub(crate) mod omega;
pub(crate) mod polynomial;
pub(crate) mod pressure;
pub(crate) mod range;
pub(crate) mod ready;
pub(crate) mod stride;
pub(crate) mod traffic;
pub(crate) mod uniformity;
pub(crate) mod variance;
