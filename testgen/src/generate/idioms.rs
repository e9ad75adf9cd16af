//! The reductions, recurrences, windows and stencils that optimizers look for, with noise in them.

use kerneline_ir::{DataType, Input, MemoryData, Op, Place, Precision, Scalar, Space, Type, Value};

use super::Generator;
use super::arrays::{Array, Axis, Role};
use super::index::{Length, Ranged};
use super::loops::Range;
use super::place::Element;

impl Generator<'_, '_> {
    /// `c[i] += a[..] * b[..]` in a loop, perhaps under a condition and beside other statements.
    pub(super) fn reduction(&mut self) {
        let total = self.own_element();
        let scalar = self.arrays[total.array].scalar;
        if self.choices.percent(35) {
            let first = self.expression(scalar, 0);
            self.store(&total, None, first);
        }
        let range =
            if self.choices.percent(50) { self.range() } else { Range::upward(0, self.sweep()) };
        let can_leave = self.choices.percent(25);
        self.counted(range, can_leave, |this, index| {
            this.scope.divergent = true;
            this.repeat(2, 20, Self::statement);
            let condition = this.choices.percent(45).then(|| this.varying_condition(index));
            condition.inspect(|&condition| this.b.begin_if(condition));
            this.nested(|this| {
                let term = this.product(scalar);
                this.store(&total, Some(Op::Add), term);
            });
            condition.inspect(|_| this.b.end());
            this.repeat(2, 20, Self::statement);
        });
    }

    /// A long loop over a short input, which is the same for all invocations, as an average exposure is.
    pub(super) fn summary(&mut self) {
        self.declare_buffer(vec![Axis::free(Length::fixed(4))], Role::Read, Scalar::I32);
        let (array, sum) = (self.arrays.len() - 1, self.b.local("sum", Type::I32, Precision::High));
        let [start, end] = [0, 64].map(|bound| self.number(bound));
        self.b.store(&sum, start);
        self.b.kernel[self.arrays[array].place.memory].qualifiers.restrict = true;
        let place = self.place(&Element { array, indices: vec![start], is_foreign: false });
        let (place, _) = self.descend(place, true);
        self.b.for_range("i", start, end, |b, i| {
            let (one, loaded) = (b.constant(1), b.load(&place));
            let mut value = match b.ty(loaded) {
                Type::I32 => loaded,
                _ => b.op(Op::Convert(Scalar::I32), &[loaded]),
            };
            let divisor = b.op(Op::Add, &[i, one]);
            for op in [Op::Div, Op::Xor, Op::Div] {
                let mask = b.constant(0xffff);
                value = b.op(Op::And, &[value, mask]);
                value = b.op(op, &[value, divisor]);
            }
            let old = b.load(&sum);
            let new = b.op(Op::Add, &[old, value]);
            b.store(&sum, new);
        });
        let sum = self.b.load(&sum);
        self.accumulate(sum);
    }

    /// `s[t + 1] = s[t] + 1` between barriers, as in a scan. An invocation's own stores provably
    /// miss what it loads, so that only the barriers tell that it changes.
    pub(super) fn relay(&mut self) {
        let length = self.b.kernel.workgroup.iter().product::<u32>() + 1;
        let ty = DataType::from(Type::I32).array(Some(length));
        let name = format!("relay{}", self.b.kernel.memories.len());
        let line =
            Place::from(self.b.kernel.memories.push(MemoryData::new(name, ty, Space::Shared)));
        let (own, zero) = (self.id(Input::LocalIndex), self.number(0));
        let (next, is_first) = (self.plus(own, 1), self.binary(Op::Eq, own, zero));
        self.b.store(&line.at(next), self.cell[0]);
        self.b.when(is_first, |b| b.store(&line.at(zero), zero));
        let step = |this: &mut Self| {
            this.barrier();
            let value = this.b.load(&line.at(own));
            this.barrier();
            let more = this.plus(value, 1);
            this.b.store(&line.at(next), more);
            this.accumulate(value);
        };
        if self.choices.percent(50) {
            step(self);
            step(self);
        } else {
            self.counted(Range::upward(0, self.sweep()), false, |this, _| step(this));
        }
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
        self.multiply(a, b)
    }

    /// The product, unless a driver might round that in its own way.
    fn multiply(&mut self, a: Value, b: Value) -> Value {
        let rounds = self.b.ty(a).scalar.is_float() && self.flavor.is_portable();
        self.binary(if rounds { Op::Max } else { Op::Mul }, a, b)
    }

    /// A loop over new inputs whose elements neighbours share, as in a matrix product or a filter.
    pub(super) fn sweep_inputs(&mut self) {
        let total = self.own_element();
        let scalar = self.arrays[total.array].scalar;
        let length =
            self.choices.pick(&[self.sweep(), self.sweep(), Length::fixed(3), Length::fixed(5)]);
        let mut range = Range::upward(self.choices.pick(&[0, 0, 0, 1]), length);
        range.step = self.choices.pick(&[1, 1, 1, 1, -1, 2]);
        let can_leave = self.choices.percent(25);
        self.counted(range, can_leave, |this, index| {
            this.scope.divergent = true;
            this.repeat(1, 20, Self::statement);
            let counter = Ranged { value: index, low: 0, end: length };
            let [a, b] = [(); 2].map(|()| this.unit(|this| this.shared_element(counter, scalar)));
            this.repeat(1, if can_leave { 70 } else { 10 }, Self::statement);
            let term = this.multiply(a, b);
            this.store(&total, Some(Op::Add), term);
        });
    }

    /// Loads from a new input, each of whose axes moves with the counter, the cell or both.
    fn shared_element(&mut self, counter: Ranged, scalar: Scalar) -> Value {
        let (mut axes, mut indices) = (Vec::new(), Vec::new());
        for _ in 0..self.choices.pick(&[2, 2, 1]) {
            let axis = self.choices.below(self.rank());
            let (own, extent) = (self.cell[axis], Length::named(axis));
            let (index, length) = match self.choices.below(7) {
                0 | 1 => (own, extent),
                2 | 3 => (counter.value, counter.end),
                4 | 5 if counter.end.extent.is_none() => (
                    self.binary(Op::Add, own, counter.value),
                    Length { plus: counter.end.plus - 1, ..extent },
                ),
                _ => {
                    let (sum, back) =
                        (self.binary(Op::Add, own, counter.value), self.choices.between(-2, 0));
                    let wild = self.plus(sum, back);
                    (self.confine(wild, extent), extent)
                }
            };
            axes.push(Axis::free(length));
            indices.push(index);
        }
        self.declare_buffer(axes, Role::Read, scalar);
        let element = Element { array: self.arrays.len() - 1, indices, is_foreign: false };
        let value = self.load(&element);
        self.scope.elements.push(element);
        value
    }

    /// A condition that is likely to differ between the iterations of a loop.
    fn varying_condition(&mut self, index: Value) -> Value {
        if self.choices.percent(40) {
            return self.condition(1);
        }
        let other = self.int(1);
        let sum = self.binary(Op::Add, index, other);
        let bits = self.with(Op::And, sum, 3);
        self.with(Op::Eq, bits, 0)
    }

    /// Builds a loop along an axis of an element. `body` gets the elements at `j - 1` and `j`.
    fn along(&mut self, element: Element, body: impl FnOnce(&mut Self, [Element; 2])) {
        let axes = &self.arrays[element.array].axes;
        let Some(axis) = axes.iter().rposition(Axis::is_free) else { return self.reduction() };
        let mut range = Range::upward(1, axes[axis].length);
        range.step = self.choices.pick(&[1, 1, 1, -1, 2]);
        let can_leave = self.choices.percent(25);
        self.counted(range, can_leave, |this, index| {
            this.scope.divergent = true;
            let mut pair = [element.clone(), element];
            (pair[0].indices[axis], pair[1].indices[axis]) = (this.plus(index, -1), index);
            if this.choices.percent(if range.step < 0 { 80 } else { 15 }) {
                pair.reverse();
            }
            this.scope.elements.extend(pair.clone());
            this.repeat(1, 25, Self::statement);
            body(this, pair);
            this.repeat(1, 35, Self::statement);
        });
    }

    /// `a[j] = a[j - 1] + ..` or the reverse, in either direction.
    pub(super) fn chain(&mut self) {
        let element = self.element(0, |array| {
            array.role == Role::Written && array.axes.iter().any(Axis::is_free)
        });
        let Some(element) = element else { return self.window() };
        self.along(element, |this, [from, to]| {
            let value = this.load(&from);
            let (value, op) =
                (this.with(Op::Add, value, 1), this.choices.pick(&[Some(Op::Add), None]));
            this.store(&to, op, value);
        });
    }

    /// Reads two neighbours in each iteration, one of which the iteration before has read.
    pub(super) fn window(&mut self) {
        let element =
            self.element(0, |array| array.is_readable() && array.axes.iter().any(Axis::is_free));
        let Some(element) = element else { return self.reduction() };
        self.along(element, |this, pair| {
            let [behind, ahead] = pair.map(|element| this.load(&element));
            let difference = this.binary(Op::Sub, ahead, behind);
            this.accumulate(difference);
        });
    }

    /// Sums an input's elements around one of them, as far as its edges allow.
    pub(super) fn stencil(&mut self) {
        let is_input =
            |array: &Array| array.role == Role::Read && array.axes.iter().all(Axis::is_free);
        let Some(centre) = self.element(0, is_input) else { return self.update() };
        let lengths: Vec<Length> =
            self.arrays[centre.array].axes.iter().map(|axis| axis.length).collect();
        let mut sum = self.load(&centre);
        for _ in 0..self.choices.between(1, 5) {
            let mut neighbour = centre.clone();
            for (index, &length) in neighbour.indices.iter_mut().zip(&lengths) {
                let offset = self.choices.between(-1, 1);
                if offset != 0 {
                    let moved = self.plus(*index, offset);
                    *index = self.confine(moved, length);
                }
            }
            let value = self.load(&neighbour);
            sum = self.binary(Op::Add, sum, value);
        }
        self.accumulate(sum);
    }
}
