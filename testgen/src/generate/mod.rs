//! Builds a kernel that is valid, ends, stays in bounds and has no race, all by construction.
//!
//! An invocation works on one cell of a *domain* of up to three axes. It writes only where an
//! array's *owned* axes have its own coordinates, and every other index comes with a proof of its
//! range. The optimizer sees none of this, only loads and stores that may overlap.

mod arrays;
mod buffers;
mod expression;
mod idioms;
mod index;
mod loops;
mod place;
mod statement;
mod widths;

use kerneline_ir::interpret::Data;
use kerneline_ir::{
    Builder, Count, Input, Kernel, Label, Launch, Op, Place, Precision, Scalar, Span, Terminator,
    Value,
};

use crate::Flavor;
use crate::choices::Choices;
use arrays::{Array, Extent};
use index::{Length, Ranged};
use place::Element;

/// The name of the block that holds the extents, if one does.
pub(crate) const SHAPE: &str = "shape";

/// How invocations map to the cells of the domain.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mapping {
    /// The dispatch is the domain.
    Exact,
    /// The same, with barriers, so that no invocation may leave early.
    Synchronized,
    /// The dispatch may be larger, and a guard skips the rest.
    Guarded,
    /// The same, with ndarrays, and with a group count that follows from the extents.
    Forall,
    /// A loop along x strides over the cells, and division recovers their coordinates.
    Strided,
}

/// What the code being built may refer to.
#[derive(Clone, Default)]
struct Scope {
    values: Vec<Value>,
    ranged: Vec<Ranged>,
    /// Elements that were accessed before.
    elements: Vec<Element>,
    /// Blocks and loops that may be left.
    labels: Vec<Label>,
    /// Whether some of the workgroup may be elsewhere.
    divergent: bool,
    depth: usize,
    loops: usize,
}

/// What one kernel is made of. Plain kernels let passes fire that any oddity would stop, and a
/// kernel with only a few kinds of statement has them meet more often.
#[derive(Clone, Copy)]
struct Style {
    /// The most levels of an expression.
    depth: usize,
    /// The chance in percent that an index is written in a roundabout way.
    detours: usize,
    /// A bit for each kind of statement that is left out.
    omitted: u16,
}

struct Generator<'a, 'c> {
    b: Builder<'a>,
    choices: &'a mut Choices<'c>,
    flavor: Flavor,
    mapping: Mapping,
    style: Style,
    data: Data,
    numbers: fastrand::Rng,
    /// The domain's, from x on, then [`Self::sweep`].
    extents: Vec<Extent>,
    /// The invocation's cell, from x on.
    cell: Vec<Value>,
    arrays: Vec<Array>,
    variables: Vec<Place>,
    scope: Scope,
    /// Whether, until the next barrier, exchanged arrays are read by all and written by none.
    published: bool,
    /// A uniform that may be zero, and one that is a valid index only if it is not.
    hazard: Option<[Place; 2]>,
    next_binding: u32,
    /// The statements left.
    fuel: usize,
}

pub(crate) fn generate(choices: &mut Choices, flavor: Flavor) -> (Kernel, Data) {
    let mut kernel = Kernel::new("generated");
    let mapping = choices.weighted(&[
        (3, Mapping::Exact),
        (2, Mapping::Synchronized),
        (3, Mapping::Guarded),
        (3, Mapping::Forall),
        (1, Mapping::Strided),
    ]);
    let mut generator = Generator {
        b: Builder::new(&mut kernel),
        numbers: fastrand::Rng::with_seed(choices.byte().into()),
        fuel: choices.weighted(&[(1, 32), (3, 12), (12, 5), (16, 3), (32, 2)]),
        style: Style {
            depth: choices.weighted(&[(1, 3), (4, 2), (11, 1)]),
            detours: choices.pick(&[12, 4, 0, 0]),
            omitted: u16::from_le_bytes([choices.byte(), choices.byte()]),
        },
        choices,
        flavor,
        mapping,
        data: Data::default(),
        extents: Vec::new(),
        cell: Vec::new(),
        arrays: Vec::new(),
        variables: Vec::new(),
        scope: Scope::default(),
        published: false,
        hazard: None,
        next_binding: 0,
    };
    generator.launch();
    generator.domain();
    let Generator { mut b, data, choices, .. } = generator;
    // No pass may add a read of these.
    for memory in b.kernel.memories.values_mut().filter(|memory| memory.is_storage()) {
        memory.qualifiers.writeonly = !memory.qualifiers.readonly && choices.percent(50);
    }
    b.allow_reads();
    b.finish().expect("the generator builds valid kernels");
    // The passes tell loads apart by their places in the source.
    for (inst, start) in kernel.insts.values_mut().zip(0..) {
        inst.span = Span { file: 0, start, end: start + 1 };
    }
    (kernel, data)
}

impl Generator<'_, '_> {
    /// Records which choices `build` makes, so that shrinking can drop them together.
    fn unit<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.choices.position();
        let built = build(self);
        self.choices.spans.push(start..self.choices.position());
        built
    }

    /// Calls `build` at most `limit` times, and goes on each time with a chance in percent.
    fn repeat(&mut self, limit: usize, chance: usize, build: impl Fn(&mut Self)) {
        for _ in 0..limit {
            if self.unit(|this| this.choices.percent(chance).then(|| build(this))).is_none() {
                break;
            }
        }
    }

    /// Builds the inside of a region, whose values end with it.
    fn nested(&mut self, build: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        self.scope.depth += 1;
        build(self);
        self.scope = outer;
    }

    fn number(&mut self, number: i32) -> Value {
        self.b.constant(number)
    }

    fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.b.op(op, &[a, b])
    }

    /// An operation whose second operand is a constant of the first one's type.
    fn with(&mut self, op: Op, value: Value, number: i32) -> Value {
        let number =
            self.b.constant(kerneline_ir::Constant::splat(self.b.ty(value), number.into()));
        self.binary(op, value, number)
    }

    fn plus(&mut self, value: Value, number: i32) -> Value {
        match number {
            0 => value,
            1.. => self.with(Op::Add, value, number),
            _ => self.with(Op::Sub, value, -number),
        }
    }

    fn convert(&mut self, value: Value, to: Scalar) -> Value {
        if self.b.ty(value).scalar == to { value } else { self.b.op(Op::Convert(to), &[value]) }
    }

    fn id(&mut self, input: Input) -> Value {
        let id = self.b.input(input);
        self.convert(id, Scalar::I32)
    }

    fn rank(&self) -> usize {
        self.extents.len() - 1
    }

    /// The extent that is no axis of the domain, such as the inner length of a matrix product.
    fn sweep(&self) -> Length {
        Length::named(self.rank())
    }

    /// Chooses the workgroup, the group count and the extents.
    fn launch(&mut self) {
        let rank = self.choices.weighted(&[(3, 1), (4, 2), (1, 3)]);
        let sizes: &[u32] = [&[1, 2, 4, 8, 3, 6][..], &[1, 2, 4, 4, 3], &[1, 2, 2]][rank - 1];
        let mut values = Vec::new();
        for axis in 0..rank {
            let (size, groups) = (self.choices.pick(sizes), self.choices.pick(&[1, 2]));
            let spare = self.choices.below(size as usize) as u32;
            let is_exact = matches!(self.mapping, Mapping::Exact | Mapping::Synchronized);
            values.push((size * groups - if is_exact { 0 } else { spare }) as i32);
            if axis == 0 || self.mapping != Mapping::Strided {
                (self.b.kernel.workgroup[axis], self.data.groups[axis]) = (size, groups);
            }
        }
        let sweep = self.choices.pick(&[1, 2, 3, 4, 5, 9]);
        self.declare_extents(["w", "h", "d"].into_iter().zip(values).chain([("k", sweep)]));
        if self.mapping == Mapping::Forall {
            let counts = std::array::from_fn(|axis| match axis < rank {
                true => Count::Uniform(self.extents[axis].place.memory),
                false => Count::Fixed(1),
            });
            self.b.kernel.launch =
                Launch::Forall { counts, tile: self.b.kernel.workgroup, is_guarded: true };
        }
    }

    /// Finds the invocation's cell, and builds the work on it.
    fn domain(&mut self) {
        if self.mapping == Mapping::Strided {
            return self.strided_domain();
        }
        self.cell = (0..self.rank() as u8).map(|axis| self.global_id(axis)).collect();
        if matches!(self.mapping, Mapping::Exact | Mapping::Synchronized) {
            return self.work();
        }
        let returns_early = self.choices.percent(60);
        let (test, join) = if returns_early { (Op::Ge, Op::Or) } else { (Op::Lt, Op::And) };
        let extents = Vec::from_iter((0..self.rank()).map(|axis| self.length(Length::named(axis))));
        let guard = self.compare_cell(test, join, &extents);
        self.b.begin_if(guard);
        if returns_early {
            self.b.terminate(Terminator::Return);
            self.b.end();
            self.work();
        } else {
            self.work();
            self.b.end();
        }
    }

    fn global_id(&mut self, axis: u8) -> Value {
        if self.mapping == Mapping::Forall || !self.choices.percent(20) {
            return self.id(Input::GlobalId(axis));
        }
        let (group, local) = (self.id(Input::GroupId(axis)), self.id(Input::LocalId(axis)));
        let first = self.with(Op::Mul, group, self.b.kernel.workgroup[usize::from(axis)] as i32);
        self.binary(Op::Add, first, local)
    }

    fn strided_domain(&mut self) {
        let (first, groups) = (self.id(Input::GlobalId(0)), self.id(Input::GroupCount(0)));
        let stride = self.with(Op::Mul, groups, self.b.kernel.workgroup[0] as i32);
        let counter = self.b.local("cell", kerneline_ir::Type::I32, Precision::High);
        self.b.store(&counter, first);
        let label = self.b.begin_loop();
        let cell = self.b.load(&counter);
        let lengths: Vec<_> =
            (0..self.rank()).map(|axis| self.length(Length::named(axis))).collect();
        let cells = lengths[1..]
            .iter()
            .fold(lengths[0], |cells, &length| self.binary(Op::Mul, cells, length));
        let more = self.binary(Op::Lt, cell, cells);
        self.b.exit_unless(more, label);
        let mut rest = cell;
        for &length in &lengths[..lengths.len() - 1] {
            let quotient = self.binary(Op::Div, rest, length);
            let whole = self.binary(Op::Mul, quotient, length);
            let remainder = self.binary(Op::Sub, rest, whole);
            self.cell.push(remainder);
            rest = quotient;
        }
        self.cell.push(rest);
        self.work();
        let next = self.binary(Op::Add, cell, stride);
        self.b.store(&counter, next);
        self.b.end();
    }

    /// Builds what an invocation does for one cell.
    fn work(&mut self) {
        for (axis, &value) in self.cell.iter().enumerate() {
            self.scope.ranged.push(Ranged { value, low: 0, end: Length::named(axis) });
            self.scope.values.push(value);
        }
        self.declare_arrays();
        self.repeat(3, 45, Self::declare_variable);
        self.unit(Self::statement);
        self.repeat(12, 92, Self::statement);
        // What no store depends on would just be removed.
        for variable in self.variables.clone() {
            let value = self.b.load(&variable);
            self.accumulate(value);
        }
    }

    fn declare_variable(&mut self) {
        let scalar = self.choices.pick(&[Scalar::I32, Scalar::F32, Scalar::U32]);
        let precision = if self.choices.percent(15) { Precision::Medium } else { Precision::High };
        let name = format!("t{}", self.variables.len());
        let variable = self.b.local(&name, kerneline_ir::Type::from(scalar), precision);
        self.assign(&variable);
        self.variables.push(variable);
    }
}
