//! A box of copies that run an instruction together, and which of them are live.

use std::collections::BTreeMap;
use std::rc::Rc;

use kerneline_ir::{Builder, Op, Value};

use crate::analysis::uniformity::Axes;

/// A copy, by its place along x, y and z.
pub(super) type Position = [u32; 3];

/// What all copies have in common that agree along some axes.
pub(super) fn project(copy: Position, axes: Axes) -> Position {
    [0, 1, 2].map(|axis| if axes.contains(axis) { copy[axis] } else { 0 })
}

/// Code for a group runs only if at least one of its copies is live.
#[derive(Clone)]
pub(super) struct Group {
    pub(super) first: Position,
    sizes: [u32; 3],
    /// A copy is live if all say so. No two share an axis, so each holds of at least one copy
    /// whatever the others say, and an access that serves a whole row needs no guard for it.
    masks: Vec<Rc<Mask>>,
}

/// A condition, for each combination of places along the axes that it varies with.
pub(super) struct Mask {
    pub(super) axes: Axes,
    pub(super) live: BTreeMap<Position, Value>,
    /// Whether it holds of a copy only if it holds of those before it.
    pub(super) cuts_tail: bool,
}

impl Mask {
    fn of(&self, copy: Position) -> Value {
        self.live[&project(copy, self.axes)]
    }
}

impl Group {
    pub(super) fn whole(sizes: [u32; 3]) -> Self {
        Self { first: [0; 3], sizes, masks: Vec::new() }
    }

    /// Those of some axes along which it has several copies.
    pub(super) fn spread(&self, axes: Axes) -> Axes {
        Axes::matching(|axis| axes.contains(axis) && self.sizes[axis] > 1)
    }

    /// One copy for each combination of places along some axes, with x varying fastest.
    pub(super) fn distinct(&self, axes: Axes) -> impl Iterator<Item = Position> + use<> {
        let (first, [nx, ny, nz]) = (
            self.first,
            [0, 1, 2].map(|axis| if axes.contains(axis) { self.sizes[axis] } else { 1 }),
        );
        (0..nx * ny * nz)
            .map(move |n| [first[0] + n % nx, first[1] + n / nx % ny, first[2] + n / (nx * ny)])
    }

    /// The copies that agree with one along some axes, and whether any of them is live.
    pub(super) fn slice(
        &self,
        b: &mut Builder,
        copy: Position,
        axes: Axes,
    ) -> (Self, Option<Value>) {
        let sizes = [0, 1, 2].map(|axis| if axes.contains(axis) { 1 } else { self.sizes[axis] });
        let mut slice = Self { first: copy, sizes, masks: self.masks.clone() };
        let guard = slice.any_live(b, self.spread(axes));
        (slice, guard)
    }

    /// The copies for which all conditions hold too, and whether any of them is live.
    pub(super) fn narrowed(&self, b: &mut Builder, conditions: Vec<Mask>) -> (Self, Option<Value>) {
        let (mut group, mut changed, mut common) = (self.clone(), Axes::default(), Vec::new());
        for new in conditions.into_iter().map(Rc::new) {
            if new.axes.is_empty() {
                common.push(new.of(self.first));
                continue;
            }
            let mut parts: Vec<_> =
                group.masks.extract_if(.., |mask| self.spread(mask.axes).meets(new.axes)).collect();
            parts.push(new);
            let axes =
                self.spread(parts.iter().fold(Axes::default(), |axes, part| axes | part.axes));
            let live = self.distinct(axes).filter_map(|copy| {
                Some((
                    project(copy, axes),
                    combine(b, Op::And, parts.iter().map(|part| part.of(copy)))?,
                ))
            });
            let cuts_tail = parts.iter().all(|part| part.cuts_tail);
            group.masks.push(Rc::new(Mask { axes, live: live.collect(), cuts_tail }));
            changed = changed | axes;
        }
        common.extend(group.any_live(b, changed));
        (group, combine(b, Op::And, common))
    }

    /// Whether the masks along some axes leave a copy. It drops those that then say nothing more.
    fn any_live(&mut self, b: &mut Builder, axes: Axes) -> Option<Value> {
        let concerned = self.masks.iter().filter(|mask| mask.axes.meets(axes));
        let any = |mask: &Rc<Mask>| {
            let deciding =
                self.distinct(mask.axes).take(if mask.cuts_tail { 1 } else { usize::MAX });
            combine(b, Op::Or, deciding.map(|copy| mask.of(copy)))
        };
        let each: Vec<Value> = concerned.filter_map(any).collect();
        let masks = std::mem::take(&mut self.masks);
        self.masks = masks.into_iter().filter(|mask| !self.spread(mask.axes).is_empty()).collect();
        combine(b, Op::And, each)
    }

    /// Whether it has all copies, and all are live.
    pub(super) fn is_whole(&self, sizes: [u32; 3]) -> bool {
        self.sizes == sizes && !self.is_masked()
    }

    /// Whether its first copy is live for certain.
    pub(super) fn has_live_first(&self) -> bool {
        self.masks.iter().all(|mask| mask.cuts_tail)
    }

    pub(super) fn is_masked(&self) -> bool {
        !self.masks.is_empty()
    }
}

pub(super) fn combine(
    b: &mut Builder,
    op: Op,
    values: impl IntoIterator<Item = Value>,
) -> Option<Value> {
    values.into_iter().reduce(|all, value| b.op(op, &[all, value]))
}
