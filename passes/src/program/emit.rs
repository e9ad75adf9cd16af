//! Small pieces of code that the mappings of a step have in common.

use kerneline_ir::{
    Barrier, Builder, Count, DataType, Input, Inst, MemoryData, Op, Place, Scalar, Space,
    Substitution, Value,
};

use super::accumulate::Accumulator;

/// `i32` arithmetic for index code.
pub(crate) trait Arithmetic {
    fn int(&mut self, number: u32) -> Value;
    /// `a * factor + offset`.
    fn scaled(&mut self, a: Value, factor: u32, offset: Value) -> Value;
    /// The quotient and the remainder of numbers that are not negative.
    fn div_rem(&mut self, a: Value, b: Value) -> [Value; 2];
    fn id(&mut self, input: Input) -> Value;
    /// Appends a copy of some instructions.
    fn repeat(&mut self, insts: &[Inst], map: &mut Substitution);
}

impl Arithmetic for Builder<'_> {
    fn int(&mut self, number: u32) -> Value {
        self.constant(number as i32)
    }

    fn scaled(&mut self, a: Value, factor: u32, offset: Value) -> Value {
        let factor = self.int(factor);
        let product = self.op(Op::Mul, &[a, factor]);
        self.op(Op::Add, &[product, offset])
    }

    fn div_rem(&mut self, a: Value, b: Value) -> [Value; 2] {
        // Unsigned division is much cheaper on phones.
        let operands = [a, b].map(|value| self.op(Op::Convert(Scalar::U32), &[value]));
        [Op::Div, Op::Mod].map(|op| {
            let unsigned = self.op(op, &operands);
            self.op(Op::Convert(Scalar::I32), &[unsigned])
        })
    }

    fn id(&mut self, input: Input) -> Value {
        let id = self.input(input);
        self.op(Op::Convert(Scalar::I32), &[id])
    }

    fn repeat(&mut self, insts: &[Inst], map: &mut Substitution) {
        for &inst in insts {
            let copy = self.kernel.copy_inst(inst, map);
            self.append(copy);
        }
    }
}

/// `a op b` for the host, with constants folded.
pub(super) fn apply(op: Op, a: impl Into<Count>, b: impl Into<Count>) -> Count {
    match (op, a.into(), b.into()) {
        (Op::Mul | Op::Div, a, Count::Fixed(1))
        | (Op::Mul, Count::Fixed(1), a)
        | (Op::Add, a, Count::Fixed(0)) => a,
        (_, a @ Count::Fixed(_), b @ Count::Fixed(_)) => {
            Count::Fixed(Count::Binary(op, Box::new([a, b])).evaluate(&|_| 0))
        }
        (_, a, b) => Count::Binary(op, Box::new([a, b])),
    }
}

/// The tiles of a size that cover a count, which may be negative or close to the end of its type.
pub(super) fn tiles(count: &Count, size: impl Into<Count>) -> Count {
    let size = size.into();
    if size == Count::Fixed(1) {
        return apply(Op::Max, count.clone(), 0);
    }
    let last = apply(Op::Div, apply(Op::Sub, apply(Op::Max, count.clone(), 1), 1), size);
    apply(Op::Add, last, at_least(count, 1))
}

/// 1 if a count reaches a bound, and otherwise 0.
pub(super) fn at_least(count: &Count, bound: i32) -> Count {
    let excess = apply(Op::Add, apply(Op::Max, count.clone(), bound - 1), 1 - bound);
    apply(Op::Min, excess, 1)
}

/// The invocations of a workgroup that share a result. There are `size` of them, `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct Team {
    pub(super) size: u32,
    pub(super) stride: u32,
}

impl Team {
    /// The invocation's place in its team, and its team's among those of the workgroup.
    pub(super) fn position(self, b: &mut Builder) -> [Value; 2] {
        let (local, size, stride) = (b.id(Input::LocalId(0)), b.int(self.size), b.int(self.stride));
        // Spelled without divisions where it can be, so that analyses see what is uniform.
        let [above, below] =
            if self.stride == 1 { [local, b.int(0)] } else { b.div_rem(local, stride) };
        let fills = self.size * self.stride == b.kernel.workgroup[0];
        let [outer, lane] = if fills { [b.int(0), above] } else { b.div_rem(above, size) };
        [lane, b.scaled(outer, self.stride, below)]
    }

    /// Gives every member the total of the team's accumulators. The whole workgroup must get here.
    /// With a `source`, the members get that team's total instead.
    ///
    /// It is a tree of two levels, each with a shared array of its own. So no barrier need follow:
    /// before anyone can write a level again, all have passed the barrier after its reads.
    pub(super) fn combine(
        self,
        b: &mut Builder,
        accumulators: &[Accumulator],
        source: Option<Value>,
    ) {
        if self.size == 1 || accumulators.is_empty() {
            return;
        }
        let width = 1 << (self.size.ilog2() / 2);
        let (group, local) = (b.kernel.workgroup[0], b.id(Input::LocalId(0)));
        let [lane, team] = self.position(b);
        let levels = Vec::from_iter(accumulators.iter().map(|accumulator| {
            let lengths = [("values", group), ("partials", group / self.size * width)];
            lengths.map(|(word, length)| {
                let name = format!("{}_{word}", b.kernel[accumulator.variable.memory].name);
                let data = MemoryData::new(
                    name,
                    DataType::from(accumulator.ty).array(Some(length)),
                    Space::Shared,
                );
                Place::from(b.kernel.memories.push(data))
            })
        }));
        for (accumulator, [values, _]) in accumulators.iter().zip(&levels) {
            let own = b.load(&accumulator.variable);
            b.store(&values.at(local), own);
        }
        b.barrier(Barrier::Workgroup);
        let bound = b.int(width);
        let is_gathering = b.op(Op::Lt, &[lane, bound]);
        b.when(is_gathering, |b| {
            for (accumulator, [values, partials]) in accumulators.iter().zip(&levels) {
                let total =
                    fold(b, accumulator.op, values, local, self.size / width, width * self.stride);
                let slot = b.scaled(team, width, lane);
                b.store(&partials.at(slot), total);
            }
        });
        b.barrier(Barrier::Workgroup);
        for (accumulator, [_, partials]) in accumulators.iter().zip(&levels) {
            let zero = b.int(0);
            let first = b.scaled(source.unwrap_or(team), width, zero);
            let total = fold(b, accumulator.op, partials, first, width, 1);
            b.store(&accumulator.variable, total);
        }
    }
}

/// Combines `count` elements, pairwise so that a float sum loses little.
fn fold(b: &mut Builder, op: Op, array: &Place, first: Value, count: u32, stride: u32) -> Value {
    if count == 1 {
        return b.load(&array.at(first));
    }
    let half = b.int(count / 2 * stride);
    let middle = b.op(Op::Add, &[first, half]);
    let halves = [first, middle].map(|start| fold(b, op, array, start, count / 2, stride));
    b.op(op, &halves)
}
