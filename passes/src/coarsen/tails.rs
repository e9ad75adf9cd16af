//! Loads under masks that only cut off a tail of the copies, as `x < width` does.
//!
//! The first copy is then live. So a load needs no branch: where it serves no live copy, it reads
//! what the first copy reads. And one load can serve all copies that want its address.

use kerneline_ir::{
    Cursor, Inst, InstKind, Kernel, Op, Place, Precision, Region, Space, Span, Type, Value,
    ValueDef, Values,
};
use rustc_hash::FxHashMap;

use super::group::{Group, Position, combine};
use super::unroll_and_jam::Lockstep;
use crate::analysis::effects::plain_read;
use crate::analysis::uniformity::Axes;
use crate::egraph::Address;

/// The loads of one region.
#[derive(Default)]
pub(super) struct TailLoads {
    loads: Vec<TailLoad>,
    by_address: FxHashMap<Address, usize>,
}

struct TailLoad {
    value: Value,
    /// The slices that want it, each by its first copy and its axes.
    users: Vec<(Position, Axes)>,
    /// A block before the load, which will tell a flag whether any of the users is live.
    guard: Option<(Region, Place)>,
}

impl Lockstep<'_, '_> {
    /// Emits a load for all copies, and returns true, if the masks allow it to go unguarded.
    pub(super) fn load_with_tail(
        &mut self,
        inst: Inst,
        group: &Group,
        tail: &mut TailLoads,
    ) -> bool {
        let data = self.b.kernel[inst].clone();
        let is_plain = matches!(data.kind, InstKind::Load(_)) && group.has_live_first();
        let Some(memory) = plain_read(self.b.kernel, inst)
            .filter(|&memory| is_plain && self.b.kernel[memory].space != Space::Local)
        else {
            return false;
        };
        let axes = self.axes(inst);
        let indices = |this: &Self, copy| -> Values {
            data.args.iter().map(|&index| this.get(index, copy)).collect()
        };
        for copy in group.distinct(axes) {
            let own = indices(self, copy);
            let load = self.b.kernel.make_inst(data.kind.clone(), &own, data.span);
            let address = self
                .overlaps
                .numbering
                .address(self.b.kernel, load)
                .filter(|_| !self.overlaps.aliases.may_change(memory));
            let at = address.map_or(tail.loads.len(), |address| {
                *tail.by_address.entry(address).or_insert(tail.loads.len())
            });
            if at == tail.loads.len() {
                let guard =
                    (copy != group.first).then(|| self.redirect(load, &indices(self, group.first)));
                let value = self.b.kernel.make_value_like(data.results[0], ValueDef::Result(load));
                self.b.kernel[load].results.push(value);
                self.b.append(load);
                tail.loads.push(TailLoad { value, users: Vec::new(), guard });
            }
            tail.loads[at].users.push((copy, axes));
            self.set(data.results[0], copy, tail.loads[at].value);
        }
        true
    }

    /// Makes a load read at `stand_in` unless a flag is set. Returns the block that is to set it.
    fn redirect(&mut self, load: Inst, stand_in: &[Value]) -> (Region, Place) {
        let (flag, block) =
            (self.b.local("", Type::BOOL, Precision::High), self.b.kernel.make_region());
        let unset = self.b.constant(false);
        self.b.store(&flag, unset);
        self.b.effect(InstKind::Block(block), &[]);
        let is_wanted = self.b.load(&flag);
        for (at, &other) in stand_in.iter().enumerate() {
            let own = self.b.kernel[load].args[at];
            if own != other {
                self.b.kernel[load].args[at] = self.b.op(Op::Select, &[is_wanted, own, other]);
            }
        }
        (block, flag)
    }
}

impl TailLoads {
    /// Fills in the guards, once all users are known.
    pub(super) fn settle(self, kernel: &mut Kernel, group: &Group) {
        for TailLoad { users, guard, .. } in self.loads {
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
