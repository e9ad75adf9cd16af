//! Keeps a store that only an atomic reads.
//!
//! ```text
//! a[i] = 1;  x = atomicAdd(a[i], 5);  a[i] = 2;    =>    a[i] = 1;  groupMemoryBarrier();  x = ...
//! ```
//!
//! Mesa 22.3 drops a store to a buffer that is overwritten with no load or barrier in between, and
//! takes an atomic for neither. It unrolls loops and merges addresses first, so any store counts here.

use std::borrow::Cow;
use std::cell::LazyCell;

use cranelift_entity::EntitySet;
use kerneline_ir::{AtomicOp, Barrier, InstKind, Kernel};
use rustc_hash::FxHashSet;

use super::members::member;
use super::{find, replace};

pub(super) fn fence_atomics(kernel: &mut Cow<Kernel>) {
    let facts = LazyCell::new(|| {
        let (mut stored, mut repeated) = (FxHashSet::default(), EntitySet::new());
        for inst in kernel.walk(kernel.body) {
            match kernel[inst].kind {
                InstKind::Store(_) => stored.extend(member(kernel, inst)),
                InstKind::Loop(body) if !repeated.contains(inst) => {
                    repeated.extend(kernel.walk(body))
                }
                _ => {}
            }
        }
        (stored, repeated, kernel.use_counts())
    });
    let atomics = find(kernel, |inst| {
        let InstKind::Atomic(memory, op) = kernel[inst].kind else { return None };
        let (stored, repeated, uses) = &*facts;
        // A loop of retries ends a basic block, and Mesa looks no further.
        let retries = op == AtomicOp::CompareExchange && repeated.contains(inst);
        let is_read = kernel[memory].is_storage() && uses[kernel[inst].results[0]] > 0;
        (is_read && !retries && stored.contains(&member(kernel, inst)?)).then_some(())
    });
    drop(facts);
    replace(kernel, atomics, |b, inst, ()| {
        b.barrier(Barrier::GroupMemory);
        b.append(inst);
    });
}
