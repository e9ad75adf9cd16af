//! The ids that each copy had when it was an invocation of its own.

use kerneline_ir::{Builder, Input, Op, Value};

use super::group::Position;
use crate::Coarsening;

#[derive(Clone)]
pub(crate) struct Ids {
    /// The workgroup as it was.
    sizes: [u32; 3],
    coarsening: Coarsening,
    /// The position of the only copy, where a loop goes through them.
    current: Option<[Value; 3]>,
}

impl Ids {
    pub(crate) fn new(sizes: [u32; 3], coarsening: Coarsening) -> Self {
        Self { sizes, coarsening, current: None }
    }

    /// The workgroup as it will be.
    pub(super) fn workgroup(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.sizes[axis] / self.coarsening.factors[axis])
    }

    /// The number of copies along each axis.
    pub(crate) fn copies(&self) -> [u32; 3] {
        if self.current.is_some() { [1; 3] } else { self.coarsening.factors }
    }

    /// Emits a loop over the copies, whose body has the ids of one.
    pub(crate) fn for_each_copy(&self, b: &mut Builder, body: impl FnOnce(&mut Builder, &Self)) {
        let factors = self.coarsening.factors;
        let bounds = [0, factors.iter().product()].map(|bound: u32| b.constant(bound));
        b.for_range("copy", bounds[0], bounds[1], |b, mut rest| {
            let current = factors.map(|factor| {
                let factor = b.constant(factor);
                let position = b.op(Op::Mod, &[rest, factor]);
                rest = b.op(Op::Div, &[rest, factor]);
                position
            });
            body(b, &Self { current: Some(current), ..self.clone() });
        });
    }

    pub(crate) fn input(&self, b: &mut Builder, input: Input, copy: Position) -> Value {
        match input {
            Input::LocalId(axis) | Input::GlobalId(axis)
                if self.coarsening.factors[usize::from(axis)] > 1 =>
            {
                self.along(b, input, axis, copy)
            }
            Input::LocalIndex => (0..3).rfold(b.constant(0_u32), |outer, axis| {
                let id = self.input(b, Input::LocalId(axis), copy);
                multiply_add(b, outer, self.sizes[usize::from(axis)], id)
            }),
            _ => b.input(input),
        }
    }

    /// A local or a global id along an axis that has several copies.
    fn along(&self, b: &mut Builder, input: Input, axis: u8, copy: Position) -> Value {
        let at = usize::from(axis);
        let position = self.current.map_or_else(|| b.constant(copy[at]), |current| current[at]);
        if !self.coarsening.strided[at] {
            let id = b.input(input);
            return multiply_add(b, id, self.coarsening.factors[at], position);
        }
        let mut first = b.input(Input::LocalId(axis));
        if input == Input::GlobalId(axis) {
            let group = b.input(Input::GroupId(axis));
            first = multiply_add(b, group, self.sizes[at], first);
        }
        multiply_add(b, position, self.workgroup()[at], first)
    }
}

fn multiply_add(b: &mut Builder, value: Value, factor: u32, addend: Value) -> Value {
    let factor = b.constant(factor);
    let product = b.op(Op::Mul, &[value, factor]);
    b.op(Op::Add, &[product, addend])
}
