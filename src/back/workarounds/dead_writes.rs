//! Keeps a store that only an atomic reads.
//!
//! ```text
//! a[i] = 1;  x = atomicAdd(a[i], 5);  a[i] = 2;    =>    a[i] = 1;  groupMemoryBarrier();  x = ...
//! ```
//!
//! Mesa 22.3 drops a store that is overwritten with no load or barrier in between, and takes an
//! atomic for neither.

use std::borrow::Cow;
use std::hash::BuildHasher;

use kerneline_ir::{Barrier, Inst, InstKind, Kernel, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::members::{Member, member};
use super::{Matches, replace};

/// How many operations deep two addresses are compared.
const MAX_DEPTH: u32 = 4;

pub(super) fn fence_atomics(kernel: &mut Cow<Kernel>) {
    if !kernel.walk(kernel.body).any(|inst| matches!(kernel[inst].kind, InstKind::Atomic(..))) {
        return;
    }
    let (uses, mut fenced) = (kernel.use_counts(), Matches::default());
    // Since the last barrier: the atomics whose results count, and how many came before each store.
    let (mut atomics, mut stores) =
        (FxHashMap::<Member, Vec<Inst>>::default(), FxHashMap::default());
    for inst in kernel.walk(kernel.body) {
        match (&kernel[inst].kind, member(kernel, inst)) {
            (InstKind::Barrier(_), _) => (atomics, stores) = Default::default(),
            (InstKind::Atomic(..), Some(member)) if uses[kernel[inst].results[0]] > 0 => {
                atomics.entry(member).or_default().push(inst);
            }
            (InstKind::Store(memory), Some(member)) => {
                let all = atomics.entry(member).or_default();
                let before = stores
                    .insert((memory, digest(kernel, kernel.address(inst), MAX_DEPTH)), all.len());
                fenced.extend(before.and_then(|before| Some((*all.get(before)?, ()))));
            }
            _ => {}
        }
    }
    replace(kernel, fenced, |b, inst, ()| {
        b.barrier(Barrier::GroupMemory);
        b.append(inst);
    });
}

/// A hash that values share if they are computed alike, since at `-O0` no pass has merged them.
fn digest(kernel: &Kernel, values: &[Value], depth: u32) -> u64 {
    values.iter().fold(0, |hash, &value| match kernel.definition(value).map(|inst| &kernel[inst]) {
        Some(data) if data.kind.regions().next().is_none() => {
            let operands = depth.checked_sub(1).map(|depth| digest(kernel, &data.args, depth));
            FxBuildHasher.hash_one((hash, &data.kind, operands))
        }
        _ => FxBuildHasher.hash_one((hash, value)),
    })
}
