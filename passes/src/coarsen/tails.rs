//! Reads that several copies share, also under masks that only cut off a tail of them, as `x < width` does.
//!
//! The first copy is then live. So a read needs no branch: where it serves no live copy, it reads
//! something that the first copy reads. And one read can serve all copies that want its address.

use kerneline_ir::{
    Builder, Cursor, Inst, InstKind, Kernel, Memory, Op, Place, Precision, Region, Span, Type,
    Value,
};
use rustc_hash::FxHashMap;

use super::group::{Group, Position, combine};
use crate::analysis::uniformity::Axes;
use crate::egraph::Read;

/// The reads of one region.
#[derive(Default)]
pub(super) struct SharedReads {
    reads: Vec<SharedRead>,
    numbers: FxHashMap<Memory, FxHashMap<Read, usize>>,
}

struct SharedRead {
    inst: Inst,
    /// The slices that want it, each by its first copy and its axes.
    users: Vec<(Position, Axes)>,
    /// A block before the read, which will tell a flag whether any of the users is live.
    guard: Option<(Region, Place)>,
}

impl SharedReads {
    /// The number and the instruction of the read that serves a slice: an earlier one, or else `own`.
    pub(super) fn share(
        &mut self,
        read: &Read,
        own: Inst,
        copy: Position,
        axes: Axes,
    ) -> (usize, Inst) {
        let numbers = self.numbers.entry(read.address.memory).or_default();
        let number = *numbers.entry(read.clone()).or_insert(self.reads.len());
        if number == self.reads.len() {
            self.reads.push(SharedRead { inst: own, users: Vec::new(), guard: None });
        }
        self.reads[number].users.push((copy, axes));
        (number, self.reads[number].inst)
    }

    /// Keeps the reads so far from serving later ones, for the memories that may have changed.
    pub(super) fn forget(&mut self, may_have_changed: impl Fn(Memory) -> bool) {
        self.numbers.retain(|&memory, _| !may_have_changed(memory));
    }

    /// Makes a read take the operands `stand_in` where none of its users is live.
    pub(super) fn redirect(
        &mut self,
        b: &mut Builder,
        number: usize,
        read: Inst,
        stand_in: &[Value],
    ) {
        let (flag, block) = (b.local("", Type::BOOL, Precision::High), b.kernel.make_region());
        let unset = b.constant(false);
        b.store(&flag, unset);
        b.effect(InstKind::Block(block), &[]);
        let is_wanted = b.load(&flag);
        for (at, &other) in stand_in.iter().enumerate() {
            let own = b.kernel[read].args[at];
            if own != other {
                b.kernel[read].args[at] = b.op(Op::Select, &[is_wanted, own, other]);
            }
        }
        self.reads[number].guard = Some((block, flag));
    }

    /// Fills in the guards, once all users are known.
    pub(super) fn settle(self, kernel: &mut Kernel, group: &Group) {
        for SharedRead { users, guard, .. } in self.reads {
            let Some((block, flag)) = guard else { continue };
            let mut cursor = Cursor::new(kernel, block);
            cursor.build(kernel, Span::NONE, |b| {
                // A later slice is live only if an earlier one is.
                let follows = |later: Position, earlier: Position| {
                    later != earlier && (0..3).all(|axis| earlier[axis] <= later[axis])
                };
                let earliest = users
                    .iter()
                    .filter(|(copy, _)| !users.iter().any(|(other, _)| follows(*copy, *other)));
                let guards: Option<Vec<Value>> = earliest
                    .map(|&(copy, axes)| {
                        group.slice(b, copy, axes).1.filter(|_| copy != group.first)
                    })
                    .collect();
                let is_wanted = guards
                    .and_then(|guards| combine(b, Op::Or, guards))
                    .unwrap_or_else(|| b.constant(true));
                b.store(&flag, is_wanted);
            });
            cursor.finish(kernel);
        }
    }
}
