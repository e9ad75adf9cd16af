//! Opened loops: all invocations make all iterations, and a swept loop makes them tile by tile.

use kerneline_ir::{
    AtomicOp, Barrier, Constant, Input, Inst, Kernel, Op, Place, Region, Scalar, Terminator, Value,
};

use super::Emitter;
use crate::prefetch::facts::{Counted, KernelFacts};
use crate::prefetch::storage::Stage;

/// Whether a workgroup with nobody in a loop must find that out, and skip it.
///
/// The guard that they all fail may be all that keeps a bound such as `n - 1u` from being huge. A
/// bound that the host gives as it is can be trusted.
pub(super) fn needs_vote(kernel: &Kernel, facts: &KernelFacts, inst: Inst) -> bool {
    let Some(counted) = facts.counted.get(&inst) else { return false };
    let is_constant = |&value: &Value| kernel.as_constant(value).is_some();
    let is_read = |inst: Inst| {
        kernel[inst].kind.memory().is_some() && kernel[inst].args.iter().all(is_constant)
    };
    let is_given = |mut value: Value| {
        while let Some((Op::Convert(_) | Op::Extract, &[whole, ..])) = kernel.as_op(value) {
            value = whole;
        }
        is_constant(&value) || kernel.definition(value).is_some_and(is_read)
    };
    let counter = counted.counter;
    let is_trusted = matches!(counter.comparison, Op::Lt | Op::Gt)
        && is_given(counter.start)
        && is_given(counter.bound);
    !(is_trusted || counted.iterations.is_some() || facts.uniformity.control(inst).is_empty())
}

/// A counted loop while it is emitted.
struct Opened {
    counted: Counted,
    /// The parameters other than the counter, with their variables and their next values.
    params: Vec<Value>,
    places: Vec<Place>,
    next: Vec<Value>,
    /// The instructions before and after the test.
    head: Vec<Inst>,
    rest: Vec<Inst>,
}

impl Emitter<'_, '_> {
    pub(super) fn open_loop(&mut self, inst: Inst, body: Region) {
        self.is_storage_in_use = true;
        let (data, first) =
            (self.b.kernel[body].clone(), self.map.get_all(&self.b.kernel[inst].args));
        let counted = self.facts.counted.get(&inst).copied();
        let carried = (0..first.len())
            .filter(|&at| counted.is_none_or(|counted| counted.counter.param != data.params[at]));
        let params: Vec<Value> = carried.clone().map(|at| data.params[at]).collect();
        let places: Vec<Place> =
            carried.clone().map(|at| self.variable(data.params[at], first[at])).collect();
        if let Some(counted) = counted {
            let next = carried.map(|at| data.end.values()[at]).collect();
            let (head, rest) = (
                data.insts[..counted.tested.test_at].to_vec(),
                data.insts[counted.tested.test_at + 1..].to_vec(),
            );
            return self.counted_loop(inst, &Opened { counted, params, places, next, head, rest });
        }
        // All invocations leave such a loop together.
        let label = self.b.begin_loop();
        self.bind(&params, &places);
        self.sequence(&data.insts);
        match &data.end {
            Terminator::Yield(next) => self.store_all(&places, next),
            end => self.leave_if_active(end),
        }
        let active = self.is_active();
        self.b.exit_unless(active, label);
        self.b.end();
    }

    fn counted_loop(&mut self, inst: Inst, opened: &Opened) {
        let (counted, stage) = (&opened.counted, self.stages.get(&(inst, true)).copied());
        let mut point = self.point(inst);
        let [start, bound] = [counted.counter.start, counted.counter.bound]
            .map(|value| self.common(value, &mut point));
        stage.into_iter().for_each(|stage| self.prepare(stage, &mut point));
        let counter = self.variable(counted.counter.param, start);
        let is_entered = match self.voted.contains(&inst) {
            true => Some(self.vote()),
            false => self.facts.uniformity.control(inst).is_empty().then(|| self.is_active()),
        };
        is_entered.into_iter().for_each(|condition| self.b.begin_if(condition));
        let label = self.b.begin_loop();
        let index = self.b.load(&counter);
        let more = self.b.op(counted.counter.comparison, &[index, bound]);
        self.b.exit_unless(more, label);
        self.map.insert(counted.counter.param, index);
        let iterations = match stage {
            Some(stage) => {
                self.fill(stage, &mut point);
                self.tile_iterations(inst, opened, stage, [index, bound])
            }
            None => {
                self.iteration(opened, true);
                self.b.constant(1)
            }
        };
        let next = self.advance(counted, index, iterations);
        self.b.store(&counter, next);
        if self.facts.is_in_step(inst) && self.is_left_early(opened) {
            let active = self.is_active();
            self.b.exit_unless(active, label);
        }
        self.b.end();
        is_entered.into_iter().for_each(|_| self.b.end());
        // The last test, for the values that it hands out.
        self.bind(&[counted.counter.param], &[counter]);
        self.bind(&opened.params, &opened.places);
        self.sequence(&opened.head);
        let results = self.b.kernel[counted.tested.leaving].end.clone();
        self.conclude(inst, results.values());
    }

    fn is_left_early(&self, opened: &Opened) -> bool {
        opened.rest.iter().any(|&inst| self.b.kernel.may_escape(inst))
    }

    /// The counter, so many iterations later.
    fn advance(&mut self, counted: &Counted, index: Value, iterations: Value) -> Value {
        let ty = self.b.ty(index);
        let distance = match self.b.kernel.as_int(iterations) {
            Some(iterations) => self.b.constant(Constant::splat(ty, iterations * counted.stride)),
            None => {
                let distance = self.times(iterations, counted.stride);
                self.convert(distance, ty.scalar)
            }
        };
        self.b.op(Op::Add, &[index, distance])
    }

    /// One iteration. Unless it `is_guarded`, only active invocations get here or it is harmless.
    fn iteration(&mut self, opened: &Opened, is_guarded: bool) {
        self.bind(&opened.params, &opened.places);
        for insts in [&opened.head, &opened.rest] {
            if is_guarded { self.sequence(insts) } else { self.copy_all(insts, None) }
        }
        self.store_all(&opened.places, &opened.next);
    }

    /// Emits the iterations that one tile serves, and returns their number.
    fn tile_iterations(
        &mut self,
        inst: Inst,
        opened: &Opened,
        stage: &Stage,
        [first, bound]: [Value; 2],
    ) -> Value {
        let (counted, full) = (&opened.counted, self.b.constant(stage.iterations as i32));
        let is_ragged =
            counted.iterations.is_none_or(|iterations| iterations % stage.iterations != 0)
                && stage.iterations > 1;
        let count = if is_ragged {
            self.iterations_left(counted, [first, bound], stage.iterations)
        } else {
            full
        };
        let body = || opened.head.iter().chain(&opened.rest).copied();
        let has_stage = body()
            .any(|inst| self.opened.contains(&inst) || self.stages.contains_key(&(inst, false)));
        let is_guarded = has_stage || self.is_left_early(opened);
        let only =
            (!is_guarded && !body().all(|inst| self.is_harmless(inst))).then(|| self.is_active());
        let iterations = |this: &mut Self, count: Value| {
            this.count_up("iteration", count, |this, iteration| {
                let index = this.advance(counted, first, iteration);
                this.map.insert(counted.counter.param, index);
                this.iterations.insert(inst, iteration);
                this.iteration(opened, is_guarded);
            });
        };
        only.into_iter().for_each(|active| self.b.begin_if(active));
        // A constant count lets the iterations be unrolled. Nested stages would double at each level.
        if is_ragged && !has_stage {
            let is_full = self.b.op(Op::Eq, &[count, full]);
            self.b.begin_if(is_full);
            iterations(self, full);
            self.b.begin_else();
            iterations(self, count);
            self.b.end();
        } else {
            iterations(self, count);
        }
        only.into_iter().for_each(|_| self.b.end());
        count
    }

    /// The iterations from one that is made on, as an `i32` of at most `most`.
    fn iterations_left(
        &mut self,
        counted: &Counted,
        [index, bound]: [Value; 2],
        most: u32,
    ) -> Value {
        let distance =
            self.b.op(Op::Sub, &if counted.stride > 0 { [bound, index] } else { [index, bound] });
        let mut left = self.convert(distance, Scalar::U32);
        let mut apply = |op: Op, operand: u32| {
            let operand = self.b.constant(operand);
            left = self.b.op(op, &[left, operand]);
        };
        if counted.is_strict() && counted.stride.abs() == 1 {
            apply(Op::Min, most);
        } else {
            apply(Op::Sub, counted.is_strict().into());
            apply(Op::Div, counted.stride.unsigned_abs() as u32);
            apply(Op::Min, most - 1);
            apply(Op::Add, 1);
        }
        self.convert(left, Scalar::I32)
    }

    /// Emits a loop from 0 to below an `i32`.
    pub(super) fn count_up(
        &mut self,
        name: &str,
        count: Value,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let (counter, [zero, one]) = (
            self.b.local(name, self.b.ty(count), Default::default()),
            [0, 1].map(|n| self.b.constant(n)),
        );
        self.b.store(&counter, zero);
        let label = self.b.begin_loop();
        let index = self.b.load(&counter);
        let more = self.b.op(Op::Lt, &[index, count]);
        self.b.exit_unless(more, label);
        body(self, index);
        let next = self.b.op(Op::Add, &[index, one]);
        self.b.store(&counter, next);
        self.b.end();
    }

    /// Whether any invocation of the workgroup is active.
    fn vote(&mut self) -> Value {
        let ballot = Place::from(self.ballot.expect("a loop needs a vote"));
        let ([zero, one], active) = ([0_u32, 1].map(|n| self.b.constant(n)), self.is_active());
        let b = &mut self.b;
        let index = b.input(Input::LocalIndex);
        let is_first = b.op(Op::Eq, &[index, zero]);
        b.barrier(Barrier::Workgroup);
        b.when(is_first, |b| b.store(&ballot, zero));
        b.barrier(Barrier::Workgroup);
        b.when(active, |b| _ = b.atomic(AtomicOp::Or, &ballot, &[one]));
        b.barrier(Barrier::Workgroup);
        let votes = b.load(&ballot);
        b.op(Op::Ne, &[votes, zero])
    }
}
