//! Has the invocations of a shader's workgroup cooperate through shared memory, within its one dispatch.
//!
//! - [`privatize`] gathers contended atomic updates, and applies them once for each workgroup.
//! - [`uniform`] has one invocation do the work that is the same for all.
//!
//! Both add barriers only at the top level of the kernel, which every invocation passes. They run
//! after coarsening, so that they see the workgroup and the work that it has left.

mod privatize;
mod uniform;

use kerneline_ir::{Kernel, Launch};
pub(crate) use privatize::privatize_updates;
pub(crate) use uniform::share_uniform_work;

use crate::context::Context;
use crate::program::shared_bytes;

/// The invocations of a workgroup, unless the kernel is a `forall`, whose mapping has decided all this.
fn invocations(kernel: &Kernel) -> Option<u32> {
    let is_forall = matches!(kernel.launch, Launch::Forall { is_guarded: true, .. });
    Some(kernel.workgroup.into_iter().fold(1, u32::saturating_mul)).filter(|_| !is_forall)
}

/// The words of shared memory that a pass may take. Half of what is free leaves room for other workgroups.
fn spare_words(kernel: &Kernel, context: &Context) -> u32 {
    let limit = u64::from(context.settings.limits.shared_bytes.min(32 << 10));
    (limit.saturating_sub(shared_bytes(kernel)) / 8) as u32
}
