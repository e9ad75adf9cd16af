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
    AtomicOp, Barrier, Builder, Count, DataType, Input, Inst, InstKind, Kernel, Memory, MemoryData,
    Op, Place, Scalar, Space, Type, Value,
};

use super::accumulate::{Accumulator, combine_into, identity, unless_idle};
use super::emit::{Arithmetic, apply};

pub(crate) const MAX_REPLICAS: u32 = 32;

/// A copy in shared memory, in which the replicas of each element lie side by side. A barrier must
/// follow clearing it, and precede merging it.
pub(crate) struct SharedCopy {
    slots: Place,
    op: Op,
    ty: Type,
}

impl SharedCopy {
    pub(crate) fn new(kernel: &mut Kernel, name: &str, op: Op, ty: Type, room: u32) -> Self {
        let array = DataType::from(ty).array(Some(room));
        let data = MemoryData::new(format!("{name}_copy"), array, Space::Shared);
        Self { slots: kernel.memories.push(data).into(), op, ty }
    }

    pub(crate) fn clear(&self, b: &mut Builder, slots: Value) {
        let identity = b.constant(identity(self.op, self.ty));
        share_out(b, slots, |b, slot| b.store(&self.slots.at(slot), identity));
    }

    /// Combines an operand into the invocation's replica of an element.
    pub(crate) fn update(&self, b: &mut Builder, position: Value, replicas: Value, operand: Value) {
        let local = local_index(b);
        let ([_, replica], first) =
            (b.div_rem(local, replicas), b.op(Op::Mul, &[position, replicas]));
        let slot = b.op(Op::Add, &[first, replica]);
        combine_into(b, self.op, &self.slots.at(slot), operand);
    }

    /// Calls `apply` with the position and the total of each element that is no longer the identity.
    pub(crate) fn merge(
        &self,
        b: &mut Builder,
        [length, replicas]: [Value; 2],
        apply: impl FnOnce(&mut Builder, Value, Value),
    ) {
        share_out(b, length, |b, position| {
            let total = Accumulator::new(b.kernel, "total", self.op, self.ty);
            total.reset(b);
            let (zero, first) = (b.int(0), b.op(Op::Mul, &[position, replicas]));
            let add = |b: &mut Builder, replica: Value| {
                let slot = b.op(Op::Add, &[first, replica]);
                let operand = b.load(&self.slots.at(slot));
                total.add(b, self.op, operand);
            };
            match b.kernel.as_int(replicas) {
                Some(count) => (0..count as u32).for_each(|replica| {
                    let replica = b.int(replica);
                    add(b, replica);
                }),
                None => b.for_range("replica", zero, replicas, add),
            }
            let total = b.load(&total.variable);
            unless_idle(b, self.op, total, |b| apply(b, position, total));
        });
    }
}

fn local_index(b: &mut Builder) -> Value {
    b.id(if b.kernel.workgroup[1..] == [1, 1] { Input::LocalId(0) } else { Input::LocalIndex })
}

fn share_out(b: &mut Builder, count: Value, body: impl FnOnce(&mut Builder, Value)) {
    let (local, size) = (local_index(b), b.kernel.workgroup.iter().product::<u32>());
    if b.kernel.as_int(count).is_some_and(|count| count <= size.into()) {
        let has_one = b.op(Op::Lt, &[local, count]);
        return b.when(has_one, |b| body(b, local));
    }
    let range = [local, count, b.int(size)];
    b.strided("element", range, body);
}

/// The copy of an ndarray in a step of a program.
pub(super) struct Histogram {
    array: Memory,
    copy: SharedCopy,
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
            MAX_REPLICAS as i32,
        );
        let room = if let Count::Fixed(room) = apply(Op::Mul, length.clone(), replicas.clone()) {
            room as u32
        } else {
            capacity
        };
        let name = kernel[array].name.clone();
        let copy = SharedCopy::new(kernel, &name, op, ty, room);
        let histogram = Self { array, copy, extents, length, replicas };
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
                let mut operand = b.kernel[inst].args[histogram.extents.len()];
                if atomic == AtomicOp::Sub {
                    operand = b.op(Op::Neg, &[operand]);
                }
                let replicas = b.formula(&histogram.replicas);
                histogram.copy.update(b, position, replicas, operand);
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
        self.copy.ty.scalar.is_float()
    }

    fn position(&self, b: &mut Builder, update: Inst) -> Value {
        let indices = b.kernel.address(update).to_vec();
        indices.into_iter().zip(&self.extents).fold(b.int(0), |outer, (index, extent)| {
            let (index, extent) = (b.op(Op::Convert(Scalar::I32), &[index]), b.formula(extent));
            let first = b.op(Op::Mul, &[outer, extent]);
            b.op(Op::Add, &[first, index])
        })
    }

    pub(super) fn clear(&self, b: &mut Builder) {
        let slots = b.formula(&apply(Op::Mul, self.length.clone(), self.replicas.clone()));
        self.copy.clear(b, slots);
        b.barrier(Barrier::Workgroup);
    }

    pub(super) fn merge(&self, b: &mut Builder) {
        b.barrier(Barrier::Workgroup);
        let shape = [&self.length, &self.replicas].map(|count| b.formula(count));
        self.copy.merge(b, shape, |b, position, total| {
            let (mut place, mut rest) = (Place::from(self.array), position);
            for extent in self.extents.iter().skip(1).rev() {
                let extent = b.formula(extent);
                let [outer, index] = b.div_rem(rest, extent);
                place.address.insert(0, index);
                rest = outer;
            }
            place.address.insert_many(0, self.extents.first().map(|_| rest));
            combine_into(b, self.copy.op, &place, total);
        });
    }
}
