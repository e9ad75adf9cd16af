//! Loops: with any bounds and exits, and the reductions and recurrences that optimizers look for.

use kerneline_ir::{Op, Precision, Scalar, Type, Value};

use super::Generator;
use super::arrays::Role;
use super::index::{Length, Ranged};

/// The longest constant range of a loop.
const MAX_ROUNDS: i32 = 8;

/// What ends a loop.
#[derive(Clone, Copy)]
enum Bound {
    /// This length.
    Length(Length),
    /// A value that is computed before the loop, and is at most 3.
    Value(Value),
    /// An expression below 4 that is computed anew in each round, and that the body may change.
    Changing,
}

#[derive(Clone, Copy)]
struct Range {
    start: i32,
    bound: Bound,
    /// Negative to go down from the bound.
    step: i32,
    /// What is known if there is a round at all.
    inside: Option<Ranged>,
}

impl Range {
    fn upward(start: i32, length: Length) -> Self {
        Self { start, bound: Bound::Length(length), step: 1, inside: None }
    }

    fn end(self) -> Length {
        match self.bound {
            Bound::Length(length) => length,
            Bound::Value(_) | Bound::Changing => Length::fixed(3),
        }
    }
}

impl Generator<'_, '_> {
    /// A range that is the same for all invocations.
    fn uniform_range(&mut self) -> Range {
        let (start, step) =
            (self.choices.pick(&[0, 0, 0, 1, -1]), self.choices.pick(&[1, 1, 1, 1, 2, -1]));
        let (bound, inside) = match self.choices.below(6) {
            0 | 1 => (Bound::Length(Length::fixed(self.choices.pick(&[2, 3, 1, 4, 0]))), None),
            2 => {
                let (rounds, far) = self.load_hazard();
                (Bound::Value(rounds), Some(far).filter(|_| start >= 0))
            }
            _ => {
                let length = self.some_length();
                let plus = length.plus.min(MAX_ROUNDS) - i32::from(self.choices.percent(20));
                (Bound::Length(Length { plus, ..length }), None)
            }
        };
        Range { start, bound, step, inside }
    }

    fn range(&mut self) -> Range {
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

    /// Builds a loop whose body, if `can_leave`, may `break` and `continue`.
    fn counted(&mut self, range: Range, can_leave: bool, body: impl FnOnce(&mut Self, Value)) {
        let is_unsigned = self.choices.percent(15) && range.start >= 0 && range.step > 0;
        let is_unsigned = is_unsigned && !matches!(range.bound, Bound::Value(_));
        let scalar = if is_unsigned { Scalar::U32 } else { Scalar::I32 };
        let counter =
            self.b.local(["i", "j", "l"][self.scope.loops], Type::from(scalar), Precision::High);
        let first = if range.step > 0 {
            self.b.constant(kerneline_ir::Constant::splat(scalar.into(), range.start.into()))
        } else {
            let end = self.bound(range.bound);
            self.plus(end, -1)
        };
        self.b.store(&counter, first);
        let label = self.b.begin_loop();
        self.nested(|this| {
            let count = this.b.load(&counter);
            let more = if range.step > 0 {
                let end = this.bound(range.bound);
                let end = this.convert(end, scalar);
                this.binary(Op::Lt, count, end)
            } else {
                this.with(Op::Ge, count, range.start)
            };
            this.b.exit_unless(more, label);
            let value = this.convert(count, Scalar::I32);
            this.scope.ranged.extend(range.inside);
            this.scope.ranged.push(Ranged { value, low: range.start, end: range.end() });
            this.scope.values.push(value);
            this.scope.loops += 1;
            let round = can_leave.then(|| this.b.begin_block());
            this.scope.labels.extend(round.into_iter().flat_map(|round| [label, round]));
            body(this, value);
            if can_leave {
                this.b.end();
            }
            let next = this.plus(count, range.step);
            this.b.store(&counter, next);
        });
        self.b.end();
    }

    pub(super) fn any_loop(&mut self) {
        if self.choices.percent(12) {
            return self.do_while();
        }
        let (range, can_leave) = (self.range(), self.choices.percent(60));
        self.counted(range, can_leave, |this, _| this.body());
    }

    /// A loop that tests at its end, so that it has at least one round.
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

    /// A loop that the whole workgroup runs together, with barriers in it.
    pub(super) fn loop_in_step(&mut self) {
        let (range, published) = (self.uniform_range(), self.published);
        self.counted(range, false, |this, _| {
            this.repeat(2, 70, Self::statement);
            this.barrier();
            this.repeat(2, 70, Self::statement);
            if this.published != published {
                this.barrier();
            }
        });
    }

    /// `c[i] += a[..] * b[..]` in a loop, perhaps under a condition and beside other statements.
    pub(super) fn reduction(&mut self) {
        let total = self.own_element();
        let scalar = self.arrays[total.array].scalar;
        if self.choices.percent(50) {
            let first = self.expression(scalar, 0);
            self.store(&total, None, first);
        }
        let range =
            if self.choices.percent(50) { self.range() } else { Range::upward(0, self.sweep()) };
        let can_leave = self.choices.percent(25);
        self.counted(range, can_leave, |this, _| {
            this.scope.divergent = true;
            this.repeat(2, 20, Self::statement);
            let condition = this.choices.percent(30).then(|| this.condition(1));
            condition.inspect(|&condition| this.b.begin_if(condition));
            this.nested(|this| {
                let term = this.product(scalar);
                this.store(&total, Some(Op::Add), term);
            });
            condition.inspect(|_| this.b.end());
            this.repeat(2, 20, Self::statement);
        });
    }

    /// Combines two elements, of inputs if there are any.
    fn product(&mut self, scalar: Scalar) -> Value {
        let [a, b] = [(); 2].map(|()| {
            let factor = match self.element(0, |array| array.role == Role::Read) {
                Some(element) => self.load(&element),
                None => self.loaded(scalar, 0),
            };
            self.cast(factor, scalar)
        });
        let rounds = scalar.is_float() && self.flavor == crate::Flavor::Portable;
        self.binary(if rounds { Op::Max } else { Op::Mul }, a, b)
    }

    /// `a[j] = a[j - 1] + ..` or the reverse, in either direction.
    pub(super) fn chain(&mut self) {
        let element = self.own_element();
        let axes = &self.arrays[element.array].axes;
        let Some(axis) = axes.iter().position(|axis| axis.is_free()) else {
            return self.reduction();
        };
        let range = Range {
            step: self.choices.pick(&[1, 1, -1, 2]),
            ..Range::upward(1, axes[axis].length)
        };
        let can_leave = self.choices.percent(25);
        self.counted(range, can_leave, |this, index| {
            this.scope.divergent = true;
            let mut pair = [element.clone(), element];
            (pair[0].indices[axis], pair[1].indices[axis]) = (this.plus(index, -1), index);
            if this.choices.percent(30) {
                pair.reverse();
            }
            this.scope.elements.extend(pair.clone());
            this.repeat(1, 20, Self::statement);
            let (value, op) = (this.load(&pair[0]), this.choices.pick(&[Some(Op::Add), None]));
            this.store(&pair[1], op, value);
            this.repeat(1, 20, Self::statement);
        });
    }
}
