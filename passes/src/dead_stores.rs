//! Dead-store elimination: removes stores that nothing can read.
//!
//! ```text
//! c[i] = 0;  x = a[j];  c[i] = x;    =>    x = a[j];  c[i] = x;        if a[j] is not c[i]
//! ```
//!
//! A store is dead if every path overwrites it before a read that may overlap it, a barrier or an exit.
//! Another invocation could see it only by a race. Stores to local and shared arrays that are never
//! loaded are dead too.

use std::collections::VecDeque;

use cranelift_entity::EntitySet;
use kerneline_ir::{Inst, InstKind, Kernel, Memory, Region, Space, Span};
use rustc_hash::FxHashSet;

use crate::analysis::effects::is_barrier;
use crate::context::Context;
use crate::egraph::{Address, Overlap};
use crate::overlaps::Overlaps;

/// The most later stores that the backward walk keeps in mind.
const MAX_PENDING: usize = 32;

/// Stores that are certain to come before any read of their addresses.
type Pending = VecDeque<(Address, Span)>;

pub(crate) fn remove_dead_stores(kernel: &mut Kernel, context: &mut Context) {
    let reads =
        kernel.walk(kernel.body).filter(|&inst| !matches!(kernel[inst].kind, InstKind::Store(_)));
    let read = reads.filter_map(|inst| kernel[inst].kind.memory()).collect();
    let (overlaps, body) = (Overlaps::new(kernel, context), kernel.body);
    let mut walk = Walk { kernel, context, overlaps, read, dead: EntitySet::new() };
    walk.region(body, Pending::new());
    let dead = walk.dead;
    kernel.retain(body, &|_, inst| !dead.contains(inst));
}

struct Walk<'a, 's> {
    kernel: &'a Kernel,
    context: &'a mut Context<'s>,
    overlaps: Overlaps,
    read: FxHashSet<Memory>,
    dead: EntitySet<Inst>,
}

impl Walk<'_, '_> {
    /// Given what is pending once a region yields, returns what is pending before it.
    fn region(&mut self, region: Region, mut pending: Pending) -> Pending {
        // An exit skips the stores that follow the region.
        if !self.kernel.yields(region) {
            pending.clear();
        }
        for &inst in self.kernel[region].insts.iter().rev() {
            if !self.stays(inst, &mut pending) {
                self.dead.insert(inst);
            }
        }
        pending
    }

    fn stays(&mut self, inst: Inst, pending: &mut Pending) -> bool {
        match self.kernel[inst].kind {
            InstKind::If { then, otherwise } => {
                let other = self.region(otherwise, pending.clone());
                *pending = self.region(then, std::mem::take(pending));
                // A store is certain to come only if both arms lead to it.
                pending.retain(|(address, _)| other.iter().any(|(same, _)| same == address));
            }
            InstKind::Block(body) => *pending = self.region(body, std::mem::take(pending)),
            InstKind::Loop(body) => {
                // The next iteration may read anything first.
                pending.clear();
                self.region(body, Pending::new());
            }
            InstKind::Store(memory) if !self.kernel[memory].is_volatile() => {
                return self.store_stays(inst, memory, pending);
            }
            ref kind if kind.memory().is_some() || is_barrier(self.kernel, inst) => {
                pending.retain(|(address, _)| {
                    self.overlaps.relate(self.kernel, inst, address) == Overlap::None
                });
            }
            _ => {}
        }
        true
    }

    fn store_stays(&mut self, inst: Inst, memory: Memory, pending: &mut Pending) -> bool {
        if matches!(self.kernel[memory].space, Space::Local | Space::Shared)
            && !self.read.contains(&memory)
        {
            self.context.journal.store_removed(
                self.kernel,
                inst,
                "nothing reads this array",
                Span::NONE,
            );
            return false;
        }
        let address = self.overlaps.address(self.kernel, inst);
        if let Some(&(_, later)) = pending.iter().find(|(later, _)| later.contains(&address)) {
            self.context.journal.store_removed(
                self.kernel,
                inst,
                "nothing reads it before it is overwritten at",
                later,
            );
            return false;
        }
        if pending.len() == MAX_PENDING {
            pending.pop_front();
        }
        pending.push_back((address, self.kernel[inst].span));
        true
    }
}
