//! Blocks that state one binding, and that the passes could not merge.

use std::borrow::Cow;

use kerneline_ir::{Barrier, Kernel};

use super::{find, replace};
use crate::back::legalize::changed_views;

/// Mesa takes two blocks to be apart even if they are `coherent`, and reuses a load through one after
/// a store through the other. A memory barrier ends that, unless the block is `readonly`.
/// An invocation keeps to either an ndarray or its vector view, so those need none.
pub(super) fn order_writes(kernel: &mut Cow<Kernel>) {
    let mut views = changed_views(kernel);
    for view in Vec::from_iter(views.iter()) {
        if kernel.has_two_views(view) {
            views.remove(view);
        } else {
            kernel.to_mut()[view].allow_writes();
        }
    }
    if views.is_empty() {
        return;
    }
    let writes = find(kernel, |inst| kernel[inst].kind.written().filter(|&it| views.contains(it)));
    replace(kernel, writes, |b, inst, _| {
        b.append(inst);
        b.barrier(Barrier::GroupMemory);
    });
}
