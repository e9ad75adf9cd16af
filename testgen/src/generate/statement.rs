//! Statements other than loops: stores, branches, exits, atomics and barriers.

use kerneline_ir::{AtomicOp, Barrier, Op, Place, Precision, Scalar, Space, Terminator, Value};

use super::arrays::Role;
use super::place::Element;
use super::{Generator, Mapping};

const MAX_DEPTH: usize = 5;
const MAX_LOOPS: usize = 3;

impl Generator<'_, '_> {
    pub(super) fn statement(&mut self) {
        let Some(fuel) = self.fuel.checked_sub(1) else { return };
        self.fuel = fuel;
        let nests = usize::from(self.scope.depth < MAX_DEPTH);
        let loops = nests * usize::from(self.scope.loops < MAX_LOOPS);
        let in_step = usize::from(self.mapping == Mapping::Synchronized && !self.scope.divergent);
        let can_leave = self.mapping != Mapping::Synchronized || !self.scope.labels.is_empty();
        let exits = usize::from(can_leave) * (1 + 2 * self.scope.labels.len().min(2));
        let mut kinds = [
            (5, Self::plain_store as fn(&mut Self)),
            (8, Self::update),
            (5, Self::assignment),
            (2, Self::definition),
            (2, Self::atomic),
            (2, Self::stencil),
            (exits, Self::exit),
            (5 * nests, Self::branch),
            (2 * nests, Self::join),
            (nests, Self::labelled_block),
            (6 * loops, Self::any_loop),
            (3 * loops, Self::reduction),
            (3 * loops, Self::chain),
            (2 * loops, Self::window),
            (3 * loops, Self::sweep_inputs),
            (nests, Self::election),
            (10 * in_step, Self::barrier),
            (4 * in_step * loops, Self::in_step),
            (usize::from(self.scope.loops == 0), Self::summary),
            (1, Self::histogram),
            (loops, Self::search),
            (2 * in_step * loops, Self::relay),
        ];
        for (bit, kind) in kinds.iter_mut().skip(1).enumerate() {
            kind.0 *= usize::from(self.style.omitted >> (bit % 16) & 1 == 0);
        }
        self.choices.weighted(&kinds)(self);
    }

    /// The statements of a region that some of the workgroup may skip.
    pub(super) fn body(&mut self) {
        self.scope.divergent = true;
        // An empty region would only be removed.
        if self.fuel == 0 {
            return self.unit(Self::update);
        }
        self.unit(Self::statement);
        self.repeat(3, 50, Self::statement);
    }

    fn store_to(&mut self, element: &Element, op: Option<Op>) {
        let value = self.expression(self.arrays[element.array].scalar, 3);
        self.store(element, op, value);
    }

    fn plain_store(&mut self) {
        let element = self.own_element();
        self.store_to(&element, None);
    }

    pub(super) fn update(&mut self) {
        let (element, op) = (self.own_element(), self.choices.pick(&[Op::Add, Op::Add, Op::Sub]));
        self.store_to(&element, Some(op));
    }

    /// Adds a value to an element of the invocation's own.
    pub(super) fn accumulate(&mut self, value: Value) {
        let element = self.own_element();
        self.store(&element, Some(Op::Add), value);
    }

    pub(super) fn assign(&mut self, variable: &Place) {
        let (ty, precision) = self.b.data_at(variable);
        let scalar = ty.as_value().expect("variables are scalars").scalar;
        let value = match precision {
            Precision::High => self.expression(scalar, 2),
            _ => self.small(scalar, 1),
        };
        self.b.store(variable, value);
    }

    fn assignment(&mut self) {
        match self.choices.recent(self.variables.clone()) {
            Some(variable) => self.assign(&variable),
            None => self.definition(),
        }
    }

    fn definition(&mut self) {
        let value = self.any_expression(2);
        self.scope.values.push(value);
    }

    fn branch(&mut self) {
        let (condition, known) = self.guard();
        self.b.begin_if(condition);
        self.nested(|this| {
            this.scope.ranged.extend(known);
            this.body();
        });
        if self.choices.percent(40) {
            self.b.begin_else();
            self.nested(Self::body);
        }
        self.b.end();
    }

    /// Each arm stores to, loads or ignores one element, which is then read.
    fn join(&mut self) {
        let (element, condition) = (self.own_element(), self.condition(1));
        let arm = |this: &mut Self| match this.choices.below(5) {
            3 => {
                let value = this.load(&element);
                this.accumulate(value);
            }
            4 => {}
            _ => this.store_to(&element, None),
        };
        self.b.begin_if(condition);
        self.nested(arm);
        self.b.begin_else();
        self.nested(arm);
        self.b.end();
        let value = self.load(&element);
        self.accumulate(value);
    }

    fn labelled_block(&mut self) {
        let label = self.b.begin_block();
        self.nested(|this| {
            this.scope.labels.push(label);
            this.body();
            this.exit();
            this.body();
        });
        self.b.end();
    }

    /// Leaves unless a guard holds, which the code after it can rely on.
    fn exit(&mut self) {
        let (stays, known) = self.guard();
        let returns = self.choices.percent(15) && self.mapping != Mapping::Synchronized;
        let label = self.choices.recent(self.scope.labels.clone()).filter(|_| !returns);
        let leaves = self.b.op(Op::Not, &[stays]);
        self.b.begin_if(leaves);
        if self.choices.percent(25) {
            self.nested(Self::body);
        }
        match label {
            Some(label) => self.b.exit(label),
            None => self.b.terminate(Terminator::Return),
        }
        self.b.end();
        self.scope.ranged.extend(known);
    }

    /// One invocation has an array to itself, which the others would race on if they so much as read it.
    fn election(&mut self) {
        let cell = self.cell.clone();
        let cells = cell[1..].iter().fold(cell[0], |all, &at| self.binary(Op::Or, all, at));
        let is_first = self.with(Op::Eq, cells, 0);
        self.b.begin_if(is_first);
        self.nested(|this| {
            this.declare_private();
            let own = this.arrays.len() - 1;
            let index = this.index(this.arrays[own].axes[0].length, 0);
            this.scope.elements.push(Element {
                array: own,
                indices: vec![index],
                is_foreign: false,
            });
            this.body();
            this.arrays.truncate(own);
        });
        self.b.end();
    }

    fn histogram(&mut self) {
        self.declare_accumulator();
        let (array, key) = (self.arrays.len() - 1, self.loaded(Scalar::I32, 0));
        let key = self.cast(key, Scalar::I32);
        let bin = self.confine(key, self.arrays[array].axes[0].length);
        self.contend(&Element { array, indices: vec![bin], is_foreign: false });
        self.repeat(2, 50, Self::atomic);
    }

    fn atomic(&mut self) {
        match self.element(1, |array| matches!(array.role, Role::Accumulated(_))) {
            Some(element) => self.contend(&element),
            None => self.own_atomic(),
        }
    }

    fn contend(&mut self, element: &Element) {
        let array = &self.arrays[element.array];
        let (scalar, Role::Accumulated(op)) = (array.scalar, array.role) else { return };
        let operand =
            if scalar.is_float() { self.small(scalar, 2) } else { self.expression(scalar, 2) };
        let place = self.place(element);
        let held = self.b.data_at(&place).0.as_value().map_or(scalar, |ty| ty.scalar);
        let operand = self.convert(operand, held);
        if op == AtomicOp::Add && held.is_int() && held.is_word() && self.choices.percent(40) {
            self.add_by_swapping(&place, operand);
        } else {
            self.b.atomic(op, &place, &[operand]);
        }
    }

    fn add_by_swapping(&mut self, place: &Place, operand: Value) {
        let label = self.b.begin_loop();
        let old = self.b.load(place);
        let new = self.binary(Op::Add, old, operand);
        let seen = self.b.atomic(AtomicOp::CompareExchange, place, &[old, new]);
        let failed = self.binary(Op::Ne, seen, old);
        self.b.exit_unless(failed, label);
        self.b.end();
    }

    /// Nobody else touches the element, so any operation will do, and its result can be used.
    fn own_atomic(&mut self) {
        use AtomicOp::{Add, CompareExchange, Exchange, Max, Xor};
        let element = self.own_element();
        let array = &self.arrays[element.array];
        let scalar = array.scalar;
        let is_resized = self.b.kernel[array.place.memory].ty.holds(&|it| !it.is_word());
        if scalar == Scalar::F32
            || is_resized
            || matches!(self.b.kernel[array.place.memory].space, Space::Local | Space::Image)
        {
            return self.store_to(&element, Some(Op::Add));
        }
        let op = self.choices.pick(&[Add, Exchange, CompareExchange, Max, Xor]);
        let operands: Vec<_> = (0..op.operands()).map(|_| self.expression(scalar, 1)).collect();
        let place = self.place(&element);
        let (place, _) = self.descend(place, true);
        let old = self.b.atomic(op, &place, &operands);
        self.scope.values.push(old);
    }

    pub(super) fn barrier(&mut self) {
        if self.choices.percent(30) {
            self.b.barrier(self.choices.pick(&[Barrier::Shared, Barrier::Memory, Barrier::Buffer]));
        }
        // A barrier alone orders only shared memory.
        let mut exchanged = self.arrays.iter().filter(|array| array.role == Role::Exchanged);
        if exchanged.any(|array| self.b.kernel[array.place.memory].is_storage()) {
            self.b.barrier(Barrier::Buffer);
        }
        self.b.barrier(Barrier::Workgroup);
        self.published = !self.published;
        if self.choices.percent(70) {
            let element = self.element(1, |array| array.role == Role::Exchanged);
            let value = self.load(&element.expect("a kernel with barriers exchanges an array"));
            self.accumulate(value);
        }
    }
}
