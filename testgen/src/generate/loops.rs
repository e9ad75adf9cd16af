//! Loops, with any bounds, counters and exits.

use kerneline_ir::{Constant, Input, Op, Precision, Scalar, Type, Value};

use super::Generator;
use super::index::{Length, Ranged};

/// The longest constant range of a loop.
const MAX_ITERATIONS: i32 = 8;

/// What ends a loop.
#[derive(Clone, Copy)]
enum Bound {
    /// This length.
    Length(Length),
    /// A value that is computed before the loop, and is at most 3.
    Value(Value),
    /// An expression below 4 that is computed anew in each iteration, and that the body may change.
    Changing,
}

#[derive(Clone, Copy)]
pub(super) struct Range {
    start: i32,
    bound: Bound,
    /// Negative to go down from the bound.
    pub(super) step: i32,
    /// What is known if there is an iteration at all.
    inside: Option<Ranged>,
}

impl Range {
    pub(super) fn upward(start: i32, length: Length) -> Self {
        Self { start, bound: Bound::Length(length), step: 1, inside: None }
    }

    fn end(self) -> Length {
        match self.bound {
            Bound::Length(length) => length,
            Bound::Value(_) | Bound::Changing => Length::fixed(3),
        }
    }
}

/// How a loop's test and step are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Plain,
    /// `i <= n - 1`
    Inclusive,
    /// `n > i`
    Mirrored,
    /// `i != n`
    Unequal,
    /// `i *= 2` or `i >>= 1`, which skips most of the range.
    Geometric,
}

#[derive(Clone, Copy)]
struct Counter {
    range: Range,
    form: Form,
    scalar: Scalar,
    /// What it holds beyond the number of the range.
    base: Option<Value>,
}

impl Generator<'_, '_> {
    /// A range that is the same for all invocations.
    fn uniform_range(&mut self) -> Range {
        let (start, step) =
            (self.choices.pick(&[0, 0, 0, 1, -1]), self.choices.pick(&[1, 1, 1, 1, 2, -1]));
        let (bound, inside) = match self.choices.below(6) {
            0 | 1 => (Bound::Length(Length::fixed(self.choices.pick(&[2, 3, 1, 4, 0]))), None),
            2 => {
                let (iterations, far) = self.load_hazard();
                (Bound::Value(iterations), Some(far).filter(|_| start >= 0))
            }
            _ => {
                let length = self.some_length();
                let plus = length.plus.min(MAX_ITERATIONS) - i32::from(self.choices.percent(20));
                (Bound::Length(Length { plus, ..length }), None)
            }
        };
        Range { start, bound, step, inside }
    }

    pub(super) fn range(&mut self) -> Range {
        let range = self.uniform_range();
        match self.choices.below(8) {
            6 => Range { bound: Bound::Value(self.bound(Bound::Changing)), inside: None, ..range },
            7 => Range { bound: Bound::Changing, inside: None, ..range },
            _ => range,
        }
    }

    fn bound(&mut self, bound: Bound) -> Value {
        match bound {
            Bound::Length(length) => self.length(length),
            Bound::Value(value) => value,
            Bound::Changing => {
                let wild = self.int(1);
                self.with(Op::And, wild, 3)
            }
        }
    }

    /// Chooses how to write a range.
    fn counter(&mut self, range: Range) -> Counter {
        let is_upward = range.step > 0 && range.start >= 0;
        let is_unsigned =
            self.choices.percent(15) && is_upward && !matches!(range.bound, Bound::Value(_));
        let meets_end = range.step == 1
            && matches!(range.bound, Bound::Length(end) if end.least() >= range.start);
        let form = match self.choices.below(12) {
            7 if !is_unsigned => Form::Inclusive,
            8 => Form::Mirrored,
            9 if meets_end => Form::Unequal,
            10 | 11 if range.start == 1 => Form::Geometric,
            _ => Form::Plain,
        };
        let base = match self.choices.below(12) {
            _ if form == Form::Geometric => None,
            9 | 10 => Some(self.cell[0]),
            11 if form == Form::Unequal => Some(self.number(i32::MAX - 1)),
            11 => Some(self.number(i32::MAX - 64)),
            _ => None,
        };
        Counter { range, form, base, scalar: if is_unsigned { Scalar::U32 } else { Scalar::I32 } }
    }

    /// What the counter holds for a number of the range.
    fn counter_at(&mut self, counter: Counter, number: Value) -> Value {
        let shifted = counter.base.map_or(number, |base| self.binary(Op::Add, base, number));
        match self.b.kernel.as_int(shifted) {
            Some(known) => self.b.constant(Constant::splat(counter.scalar.into(), known)),
            None => self.convert(shifted, counter.scalar),
        }
    }

    /// The first number of a range, or the last one, which is less if the range is empty.
    fn edge(&mut self, range: Range, last: bool) -> Value {
        if !last {
            return self.number(range.start);
        }
        let end = self.bound(range.bound);
        self.plus(end, -1)
    }

    fn has_more(&mut self, counter: Counter, count: Value) -> Value {
        let Counter { range, form, .. } = counter;
        let (op, limit) = match form {
            _ if range.step < 0 => (Op::Ge, self.edge(range, false)),
            Form::Inclusive => (Op::Le, self.edge(range, true)),
            Form::Unequal => (Op::Ne, self.bound(range.bound)),
            _ => (Op::Lt, self.bound(range.bound)),
        };
        let limit = self.counter_at(counter, limit);
        match (form, op) {
            (Form::Mirrored, Op::Lt) => self.binary(Op::Gt, limit, count),
            _ => self.binary(op, count, limit),
        }
    }

    /// Builds a loop whose body, if `can_leave`, may `break` and `continue`.
    pub(super) fn counted(
        &mut self,
        range: Range,
        can_leave: bool,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let (counter, name) = (self.counter(range), ["i", "j", "l"][self.scope.loops]);
        let variable = self.b.local(name, Type::from(counter.scalar), Precision::High);
        let first = self.edge(range, range.step < 0);
        let first = self.counter_at(counter, first);
        self.b.store(&variable, first);
        let label = self.b.begin_loop();
        self.nested(|this| {
            let count = this.b.load(&variable);
            let more = this.has_more(counter, count);
            this.b.exit_unless(more, label);
            let value = this.convert(count, Scalar::I32);
            let value = counter.base.map_or(value, |base| this.binary(Op::Sub, value, base));
            this.scope.ranged.extend(range.inside);
            this.scope.ranged.push(Ranged { value, low: range.start, end: range.end() });
            this.scope.values.extend([count, value]);
            this.scope.loops += 1;
            let iteration = can_leave.then(|| this.b.begin_block());
            this.scope
                .labels
                .extend(iteration.into_iter().flat_map(|iteration| [label, iteration]));
            body(this, value);
            if can_leave {
                this.b.end();
            }
            let next = match counter.form {
                Form::Geometric if range.step > 0 => this.with(Op::Mul, count, 2),
                Form::Geometric => this.with(Op::Shr, count, 1),
                _ => this.plus(count, range.step),
            };
            this.b.store(&variable, next);
        });
        self.b.end();
        if self.choices.percent(20) {
            self.scope.values.push(self.b.load(&variable));
        }
    }

    pub(super) fn any_loop(&mut self) {
        if self.choices.percent(12) {
            return self.do_while();
        }
        let (range, can_leave) = (self.range(), self.choices.percent(60));
        self.counted(range, can_leave, |this, _| this.body());
    }

    /// A loop that tests at its end, so that it has at least one iteration.
    fn do_while(&mut self) {
        let (counter, zero) = (self.b.local("n", Type::I32, Precision::High), self.number(0));
        self.b.store(&counter, zero);
        let label = self.b.begin_loop();
        self.nested(|this| {
            let value = this.b.load(&counter);
            this.scope.ranged.push(Ranged { value, low: 0, end: Length::fixed(3) });
            this.scope.labels.push(label);
            this.scope.loops += 1;
            this.body();
            let (next, end) = (this.plus(value, 1), this.bound(Bound::Changing));
            this.b.store(&counter, next);
            let more = this.binary(Op::Lt, next, end);
            this.b.exit_unless(more, label);
        });
        self.b.end();
    }

    /// A loop that neighbours leave in different iterations, with what the last one has computed.
    pub(super) fn search(&mut self) {
        let pair = Type::vector(Scalar::I32, 2);
        let [counter, found, state] = [("n", Type::I32), ("found", Type::I32), ("state", pair)]
            .map(|(name, ty)| self.b.local(name, ty, Precision::High));
        let (zero, start) = (self.number(0), self.b.op(Op::Splat(pair), &[self.cell[0]]));
        self.b.store(&counter, zero);
        self.b.store(&state, start);
        let label = self.b.begin_loop();
        self.nested(|this| {
            let (value, old) = (this.b.load(&counter), this.b.load(&state));
            this.scope.ranged.push(Ranged { value, low: 0, end: Length::fixed(3) });
            (this.scope.loops, this.scope.divergent) = (this.scope.loops + 1, true);
            let tripled = this.with(Op::Mul, old, 3);
            let (new, next) = (this.with(Op::Add, tripled, 1), this.plus(value, 1));
            let last = match this.choices.below(4) {
                0 => this.binary(Op::Extract, old, zero),
                1 => this.binary(Op::Extract, new, zero),
                _ => this.int(2),
            };
            this.repeat(1, 30, Self::statement);
            [(&counter, next), (&found, last), (&state, new)]
                .into_iter()
                .for_each(|(place, value)| this.b.store(place, value));
            let end = this.with(Op::And, this.cell[0], 3);
            let more = this.binary(Op::Lt, next, end);
            this.b.exit_unless(more, label);
        });
        self.b.end();
        let found = self.b.load(&found);
        self.accumulate(found);
    }

    /// A loop or a branch that the whole workgroup runs together, with barriers in it.
    pub(super) fn in_step(&mut self) {
        let body = |this: &mut Self| {
            let published = this.published;
            this.repeat(2, 70, Self::statement);
            this.barrier();
            this.repeat(2, 70, Self::statement);
            if this.published != published {
                this.barrier();
            }
        };
        if !self.choices.percent(25) {
            let range = self.uniform_range();
            return self.counted(range, false, |this, _| body(this));
        }
        let uniform = match self.choices.percent(50) {
            true => self.id(Input::GroupId(0)),
            false => self.load_hazard().0,
        };
        let condition = self.with(Op::Gt, uniform, 0);
        self.b.begin_if(condition);
        self.nested(body);
        self.b.end();
    }
}
