//! Gives each workgroup its own copy of a small array that iterations contend for, as in a histogram.
//!
//! ```text
//! atomic_add(counts[k], 1)        atomic_add(copy[k], 1)        // in shared memory, from zeros
//!                                 barrier
//!                                 for each k: atomic_add(counts[k], copy[k])
//! ```
//!
//! The updates have no order, and nothing else in the step touches the array, so they may be regrouped.
//! An array of unknown length has its first elements copied, and the others are updated as before.
//! Where there is room, neighbouring invocations get different replicas, and contend even less.

use kerneline_ir::{
    Barrier, Builder, Count, DataType, Input, Inst, InstKind, Kernel, Memory, MemoryData, Op,
    Place, Precision, Scalar, Space, Type, Value,
};

use super::accumulate::{identity, update_unless_idle};
use super::emit::{Arithmetic, apply};

const MAX_REPLICAS: i32 = 32;

pub(super) struct Histogram {
    array: Memory,
    copy: Place,
    op: Op,
    ty: Type,
    extents: Vec<Count>,
    /// The elements that are copied, and how often.
    length: Count,
    replicas: Count,
}

impl Histogram {
    /// Sends the updates of an array to a copy of at most `capacity` elements, unless it is known to be longer.
    pub(super) fn new(
        kernel: &mut Kernel,
        array: Memory,
        op: Op,
        updates: &[Inst],
        capacity: u32,
    ) -> Option<Self> {
        let Space::Ndarray(shape) = &kernel[array].space else { return None };
        let ty = kernel[array]
            .ty
            .peel_arrays()
            .0
            .as_value()
            .filter(|ty| ty.is_scalar() && ty.scalar.is_word() && !shape.flat)?;
        let extents = Vec::from_iter(shape.extents.iter().cloned().map(Count::from));
        let all = extents.iter().fold(1.into(), |all, extent| apply(Op::Mul, all, extent.clone()));
        if matches!(all, Count::Fixed(all) if !(1..=capacity as i32).contains(&all)) {
            return None;
        }
        let length = apply(Op::Min, all.clone(), capacity as i32);
        let replicas = apply(
            Op::Min,
            apply(Op::Div, capacity as i32, apply(Op::Max, length.clone(), 1)),
            MAX_REPLICAS,
        );
        let room = if let Count::Fixed(room) = apply(Op::Mul, length.clone(), replicas.clone()) {
            room as u32
        } else {
            capacity
        };
        let data = MemoryData::new(
            format!("{}_copy", kernel[array].name),
            DataType::from(ty).array(Some(room)),
            Space::Shared,
        );
        let histogram = Self {
            array,
            copy: kernel.memories.push(data).into(),
            op,
            ty,
            extents,
            length,
            replicas,
        };
        kernel.rewrite(|b, inst| match b.kernel[inst].kind {
            InstKind::Atomic(_, atomic) if updates.contains(&inst) => {
                let (position, length) =
                    (histogram.position(b, inst), b.formula(&histogram.length));
                let is_copied = if all == histogram.length {
                    b.constant(true)
                } else {
                    b.op(Op::Lt, &[position, length])
                };
                b.begin_if(is_copied);
                let (local, replicas) = (b.id(Input::LocalId(0)), b.formula(&histogram.replicas));
                let ([_, replica], first) =
                    (b.div_rem(local, replicas), b.op(Op::Mul, &[position, replicas]));
                let (slot, operand) = (
                    b.op(Op::Add, &[first, replica]),
                    b.kernel[inst].args[histogram.extents.len()],
                );
                b.atomic(atomic, &histogram.copy.at(slot), &[operand]);
                b.begin_else();
                b.append(inst);
                b.end();
            }
            _ => b.append(inst),
        });
        Some(histogram)
    }

    /// Whether its updates are loops of compare-and-swap.
    pub(super) fn has_floats(&self) -> bool {
        self.ty.scalar.is_float()
    }

    fn position(&self, b: &mut Builder, update: Inst) -> Value {
        let indices = b.kernel.address(update).to_vec();
        indices.into_iter().zip(&self.extents).fold(b.int(0), |outer, (index, extent)| {
            let (index, extent) = (b.op(Op::Convert(Scalar::I32), &[index]), b.formula(extent));
            let first = b.op(Op::Mul, &[outer, extent]);
            b.op(Op::Add, &[first, index])
        })
    }

    fn shared_out(b: &mut Builder, count: &Count, body: impl FnOnce(&mut Builder, Value)) {
        let range = [b.id(Input::LocalId(0)), b.formula(count), b.int(b.kernel.workgroup[0])];
        b.strided("element", range, body);
    }

    pub(super) fn clear(&self, b: &mut Builder) {
        let identity = b.constant(identity(self.op, self.ty));
        Self::shared_out(
            b,
            &apply(Op::Mul, self.length.clone(), self.replicas.clone()),
            |b, slot| b.store(&self.copy.at(slot), identity),
        );
        b.barrier(Barrier::Workgroup);
    }

    pub(super) fn merge(&self, b: &mut Builder) {
        b.barrier(Barrier::Workgroup);
        Self::shared_out(b, &self.length, |b, position| {
            let (total, identity) = (
                b.local("total", self.ty, Precision::High),
                b.constant(identity(self.op, self.ty)),
            );
            b.store(&total, identity);
            let (zero, replicas) = (b.int(0), b.formula(&self.replicas));
            let first = b.op(Op::Mul, &[position, replicas]);
            b.for_range("replica", zero, replicas, |b, replica| {
                let slot = b.op(Op::Add, &[first, replica]);
                let operands = [b.load(&total), b.load(&self.copy.at(slot))];
                let sum = b.op(self.op, &operands);
                b.store(&total, sum);
            });
            let total = b.load(&total);
            update_unless_idle(b, self.op, total, |b| {
                let (mut place, mut rest) = (Place::from(self.array), position);
                for extent in self.extents.iter().skip(1).rev() {
                    let extent = b.formula(extent);
                    let [outer, index] = b.div_rem(rest, extent);
                    place.address.insert(0, index);
                    rest = outer;
                }
                place.address.insert_many(0, self.extents.first().map(|_| rest));
                place
            });
        });
    }
}
