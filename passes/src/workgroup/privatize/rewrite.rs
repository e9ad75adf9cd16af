//! Sends updates to their accumulators and copies, and applies those at the end of the kernel.

use kerneline_ir::{
    Barrier, Builder, Kernel, Op, Place, Scalar, Span, Substitution, Value, promote_locals,
};
use rustc_hash::FxHashMap;

use super::updates::Update;
use super::{Form, Plan, name_of, width};
use crate::analysis::range::Range;
use crate::control::enclose_returns;
use crate::program::{Accumulator, Arithmetic, MAX_REPLICAS, SharedCopy, unless_idle};

/// A plan, with the variables that it needs.
struct Private {
    plan: Plan,
    accumulator: Option<Accumulator>,
    copy: Option<SharedCopy>,
    /// The elements that are copied, and how often.
    shape: [Value; 2],
}

pub(super) fn rewrite(kernel: &mut Kernel, plans: Vec<Plan>) {
    let (body, needs_fence) = (kernel.body, plans.iter().any(|plan| plan.needs_fence));
    let has_copies = plans.iter().any(|plan| plan.words > 0);
    let mut b = Builder::new(kernel);
    let all = Vec::from_iter(plans.into_iter().map(|plan| Private::begin(&mut b, plan)));
    if has_copies {
        b.barrier(Barrier::Workgroup);
    }
    let prologue = b.detach();

    let mut b = Builder::new(kernel);
    all.iter().for_each(|private| private.hand_in(&mut b));
    b.span = Span::NONE;
    if has_copies {
        if needs_fence {
            b.barrier(Barrier::GroupMemory);
        }
        b.barrier(Barrier::Workgroup);
    }
    all.iter().for_each(|private| private.merge(&mut b));
    let epilogue = b.detach();

    let owners = FxHashMap::from_iter(all.iter().flat_map(|private| {
        private.plan.updates.iter().map(move |update| (update.inst, (private, update)))
    }));
    kernel.rewrite(|b, inst| match owners.get(&inst) {
        Some((private, update)) => private.update(b, update),
        None => b.append(inst),
    });
    enclose_returns(kernel, body);
    // Where every path has returned before, the end is now reached after all.
    kernel[body].end = Default::default();
    kernel[body].insts = [prologue, kernel[body].insts.clone(), epilogue].concat();
    promote_locals(kernel);
}

impl Private {
    fn begin(b: &mut Builder, plan: Plan) -> Self {
        let Update { inst, place, op, ty, .. } = &plan.updates[0];
        b.span = b.kernel[*inst].span;
        let name = name_of(b.kernel, place).trim_matches('_').to_owned();
        let fixed = |length: u32| [length, plan.words / length, plan.words];
        let [length, replicas, slots] = match &plan.form {
            Form::Total { .. } => fixed(1).map(|it| b.int(it)),
            Form::Array { footprint } => {
                fixed(footprint.iter().map(width).product()).map(|it| b.int(it))
            }
            Form::OpenArray { footprint, level, spread } => {
                let address = footprint[..*level].iter().map(|it| b.int(it.low as u32)).collect();
                let length = b.size(&Place { memory: place.memory, address });
                let [room, spread, none, one, most] =
                    [plan.words, *spread, 0, 1, MAX_REPLICAS].map(|it| b.int(it));
                let fits = b.op(Op::Le, &[length, room]);
                let length = b.op(Op::Select, &[fits, length, none]);
                let divisor = b.op(Op::Max, &[length, one]);
                let [replicas, _] = b.div_rem(spread, divisor);
                let replicas = b.op(Op::Clamp, &[replicas, one, most]);
                [length, replicas, b.op(Op::Mul, &[length, replicas])]
            }
        };
        let copy = (plan.words > 0).then(|| SharedCopy::new(b.kernel, &name, *op, *ty, plan.words));
        copy.iter().for_each(|copy| copy.clear(b, slots));
        let accumulator = matches!(plan.form, Form::Total { .. })
            .then(|| Accumulator::new(b.kernel, &format!("{name}_own"), *op, *ty));
        accumulator.iter().for_each(|accumulator| accumulator.reset(b));
        Self { plan, accumulator, copy, shape: [length, replicas] }
    }

    fn update(&self, b: &mut Builder, update: &Update) {
        let operand = update.operand(b);
        let (Form::Array { footprint } | Form::OpenArray { footprint, .. }, Some(copy)) =
            (&self.plan.form, &self.copy)
        else {
            return self.accumulator.iter().for_each(|it| it.add(b, update.op, operand));
        };
        // An index that is out of bounds stays the buffer's concern: a robust context forgives it there.
        let (mut position, mut is_copied) = (b.int(0), b.constant(true));
        for (level, (&index, range)) in update.place.address.iter().zip(footprint).enumerate() {
            let (index, low) = (b.op(Op::Convert(Scalar::I32), &[index]), b.int(range.low as u32));
            let (offset, bound) = (b.op(Op::Sub, &[index, low]), self.bound(b, level, range));
            let unsigned = [offset, bound].map(|it| b.op(Op::Convert(Scalar::U32), &[it]));
            let is_within = b.op(Op::Lt, &unsigned);
            is_copied = b.op(Op::And, &[is_copied, is_within]);
            let first = b.op(Op::Mul, &[position, bound]);
            position = b.op(Op::Add, &[first, offset]);
        }
        b.begin_if(is_copied);
        copy.update(b, position, self.shape[1], operand);
        b.begin_else();
        b.append(update.inst);
        b.end();
    }

    /// How many values of an index the copy has room for.
    fn bound(&self, b: &mut Builder, level: usize, range: &Range) -> Value {
        match self.plan.form {
            Form::OpenArray { level: open, .. } if open == level => self.shape[0],
            _ => b.int(width(range)),
        }
    }

    /// Passes an invocation's total on, to the copy if there is one.
    fn hand_in(&self, b: &mut Builder) {
        let Some(accumulator) = &self.accumulator else { return };
        b.span = b.kernel[self.plan.updates[0].inst].span;
        let (total, first) = (b.load(&accumulator.variable), b.int(0));
        unless_idle(b, accumulator.op, total, |b| match &self.copy {
            Some(copy) => copy.update(b, first, self.shape[1], total),
            None => self.apply(b, first, total),
        });
    }

    fn merge(&self, b: &mut Builder) {
        b.span = b.kernel[self.plan.updates[0].inst].span;
        if let Some(copy) = &self.copy {
            copy.merge(b, self.shape, |b, position, total| self.apply(b, position, total));
        }
    }

    /// Updates the buffer. Some invocation of the workgroup has come to that address, so it is in bounds.
    fn apply(&self, b: &mut Builder, mut position: Value, total: Value) {
        let update = &self.plan.updates[0];
        let mut place = update.place.clone();
        match &self.plan.form {
            Form::Total { recipe } => {
                let mut map = Substitution::default();
                b.repeat(recipe, &mut map);
                map.apply(&mut place.address);
            }
            Form::Array { footprint } | Form::OpenArray { footprint, .. } => {
                let outermost = footprint.iter().position(|range| width(range) > 1);
                for (level, range) in footprint.iter().enumerate().rev() {
                    place.address[level] = b.int(range.low as u32);
                    if width(range) > 1 {
                        let mut offset = position;
                        if Some(level) != outermost {
                            let bound = self.bound(b, level, range);
                            [position, offset] = b.div_rem(position, bound);
                        }
                        place.address[level] = b.op(Op::Add, &[place.address[level], offset]);
                    }
                }
            }
        }
        update.apply(b, &place, total);
    }
}
