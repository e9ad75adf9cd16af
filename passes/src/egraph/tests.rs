//! Checks all that the graph claims of random expressions against their values: forms, ranges,
//! rewrites of lanes, and which addresses are apart.

use egg::Id;
use fastrand::Rng;
use kerneline_ir::{Constant, Kernel, Op, Scalar, Type, Value, text};
use rustc_hash::FxHashMap;

use super::address::Overlap;
use super::form::Form;
use super::graph::Graph;
use super::node::{Kind, Mode, Node};
use crate::analysis::range::Range;

const PAIR: Type = Type::vector(Scalar::I32, 2);
const FLOATS: Type = Type::vector(Scalar::F32, 2);

/// The operations that the graph looks into, which are chosen more often than the rest.
const FAVOURITES: &[Op] = &[
    Op::Add,
    Op::Sub,
    Op::Mul,
    Op::Neg,
    Op::Not,
    Op::Shl,
    Op::Shr,
    Op::And,
    Op::Or,
    Op::Xor,
    Op::Convert(Scalar::I32),
    Op::Convert(Scalar::U32),
    Op::Bitcast(Scalar::I32),
    Op::Bitcast(Scalar::F32),
    Op::Extract,
    Op::Insert,
    Op::Splat(PAIR),
    Op::Construct(PAIR),
    Op::Construct(FLOATS),
];

/// A small number, one beside a power of two, or any. As bits, they include NaN and infinity.
pub(crate) fn number(rng: &mut Rng) -> i64 {
    let bits = match rng.u8(..8) {
        0..3 => rng.i32(-4..9) as u32,
        3..5 => (1_u32 << rng.u8(..32)).wrapping_add_signed(rng.i32(-1..=1)),
        5 => [0x8000_0000, 0x7fff_ffff, 0x7f80_0000, 0xff80_0000, 0x7fc0_0000][rng.usize(..5)],
        _ => rng.u32(..),
    };
    (bits as i32).into()
}

fn value(rng: &mut Rng, ty: Type) -> Constant {
    Constant::from_bits(ty, std::iter::repeat_with(|| u64::from(number(rng) as u32)))
}

/// A graph, with one choice of values for its variables.
struct Trial {
    rng: Rng,
    kernel: Kernel,
    graph: Graph,
    /// What the operations as written give.
    values: Vec<(Id, Constant)>,
}

impl Trial {
    fn new(kernel: &Kernel, seed: u64) -> Self {
        let (rng, graph) = (Rng::with_seed(seed), Graph::new(kernel, false));
        Self { rng, kernel: kernel.clone(), graph, values: Vec::new() }
    }

    /// A variable, perhaps with a range around its value.
    fn variable(&mut self, ty: Type) -> (Id, Constant) {
        let (value, mut range) = (value(&mut self.rng, ty), Range::all(ty));
        if let Some(exact) = value.as_int().filter(|_| self.rng.bool()) {
            let [below, above] = [(); 2].map(|()| number(&mut self.rng).abs());
            range = range.meet(Range::new(exact - below, exact + above));
        }
        let name = Value::from_u32(self.values.len() as u32);
        let class = self.graph.add_within(Node::leaf(Kind::Opaque(name, ty)), range);
        self.note(class, value)
    }

    fn constant(&mut self, value: Constant) -> (Id, Constant) {
        let class = self.graph.constant(value.clone());
        self.note(class, value)
    }

    fn note(&mut self, class: Id, value: Constant) -> (Id, Constant) {
        self.values.push((class, value.clone()));
        (class, value)
    }

    /// `None` if it is ill typed, or its result is open or not exact.
    fn op(&mut self, op: Op, operands: &[(Id, Constant)]) -> Option<(Id, Constant)> {
        let (classes, values): (Vec<Id>, Vec<&Constant>) =
            operands.iter().map(|(class, value)| (*class, value)).unzip();
        op.result_type(&values.iter().map(|value| value.ty()).collect::<Vec<_>>())?;
        let value = op.fold(&values)?;
        let class = self.graph.op(op, Mode::default(), &classes)?;
        Some(self.note(class, value))
    }

    fn grow(&mut self, size: usize) {
        for ty in [Type::I32, Type::I32, Type::U32, Type::F32, PAIR, FLOATS] {
            self.variable(ty);
        }
        for small in [0, 1, 2, 4] {
            self.constant(small.into());
        }
        for ty in [Type::I32, Type::U32] {
            let any = value(&mut self.rng, ty);
            self.constant(any);
        }
        while self.values.len() < size {
            let ops = if self.rng.u8(..3) == 0 { Op::PLAIN } else { FAVOURITES };
            let (op, count) = (ops[self.rng.usize(..ops.len())], self.rng.usize(1..=3));
            let operands: Vec<_> = (0..count)
                .map(|_| self.values[self.rng.usize(..self.values.len())].clone())
                .collect();
            self.op(op, &operands);
        }
    }

    /// `a * x + b * y + c`, for constants of any size.
    fn linear(&mut self, variables: &[(Id, Constant)]) -> (Id, Constant) {
        let offset = value(&mut self.rng, Type::I32);
        variables.iter().fold(self.constant(offset), |sum, variable| {
            let factor = value(&mut self.rng, Type::I32);
            let operands = [variable.clone(), self.constant(factor)];
            let term = self.op(Op::Mul, &operands).unwrap();
            self.op(Op::Add, &[sum, term]).unwrap()
        })
    }

    /// The value of each class, on which all of its nodes agree.
    fn evaluate(&mut self) -> FxHashMap<Id, Constant> {
        self.graph.egraph.rebuild();
        let (graph, mut known) = (&self.graph, FxHashMap::<Id, Constant>::default());
        let mut found = self.values.clone();
        loop {
            let before = known.len();
            for (class, value) in found.drain(..) {
                let held = known.entry(graph.find(class)).or_insert_with(|| value.clone());
                assert_eq!(*held, value, "in {:?}", graph.egraph[class].nodes);
            }
            if known.len() == before {
                return known;
            }
            for class in graph.egraph.classes() {
                let of_op = |node: &Node| {
                    let (op, operands) = node.as_op()?;
                    let operands = operands.iter().map(|&operand| known.get(&graph.find(operand)));
                    op.fold(&operands.collect::<Option<Vec<_>>>()?)
                };
                let values = class.nodes.iter().filter_map(of_op);
                let constant = graph.facts(class.id).constant.as_deref().cloned();
                found.extend(values.chain(constant).map(|value| (class.id, value)));
            }
        }
    }

    fn polynomial(&self, form: Form, known: &FxHashMap<Id, Constant>) -> Option<u32> {
        let times = |product: u32, &atom: &Id| {
            Some(product.wrapping_mul(known.get(&self.graph.find(atom))?.int(0) as u32))
        };
        self.graph.forms().variable(form).terms().try_fold(form.offset, |sum, term| {
            Some(sum.wrapping_add(term.0.iter().try_fold(term.1 as u32, times)?))
        })
    }

    /// Checks the claim about two indices, and returns it.
    fn overlap(&mut self, a: &(Id, Constant), b: &(Id, Constant)) -> Overlap {
        let memory = self.kernel.memories.keys().next().unwrap();
        let [x, y] = [a, b].map(|index| self.graph.address(&self.kernel, memory, &[index.0]));
        let (claim, are_equal) = (self.graph.overlap(&x, &y), a.1.bits() == b.1.bits());
        let is_false = claim == if are_equal { Overlap::None } else { Overlap::Nested };
        assert!(!is_false, "{claim:?} for {a:?} and {b:?}");
        assert!(!x.is_parallel_to(&y) || (x == y) == are_equal, "{a:?} and {b:?} aren't parallel");
        claim
    }

    /// An index plus the constant that makes it equal to another, for these values.
    fn shifted_onto(&mut self, index: &(Id, Constant), other: &Constant) -> (Id, Constant) {
        let gap = self.constant(Constant::splat(index.1.ty(), other.int(0) - index.1.int(0)));
        self.op(Op::Add, &[index.clone(), gap]).unwrap()
    }
}

fn trials(count: u64) -> impl Iterator<Item = Trial> {
    let kernel = text::read("kernel test(a: i32[4]) workgroup(1) {}").unwrap();
    (0..count).map(move |seed| Trial::new(&kernel, seed))
}

#[test]
fn nodes_forms_and_ranges_agree_with_values() {
    let mut sums = 0;
    for mut trial in trials(300) {
        trial.grow(60);
        let known = trial.evaluate();
        for (&class, value) in known.iter().filter(|(_, value)| value.ty().is_index()) {
            let (facts, number) = (trial.graph.facts(class), value.int(0));
            let (nodes, form) = (&trial.graph.egraph[class].nodes, facts.form.unwrap());
            assert!(facts.range.contains(Range::exactly(number)), "{number} for {nodes:?}");
            let by_form = trial.polynomial(form, &known);
            assert!(by_form.is_none_or(|bits| bits == number as u32), "{number} for {nodes:?}");
            sums += usize::from(trial.graph.forms().variable(form).terms().len() > 1);
        }
    }
    assert!(sums > 100, "only {sums} forms had several terms");
}

#[test]
fn any_two_indices_that_meet_are_never_said_to_be_apart() {
    for mut trial in trials(60) {
        trial.grow(60);
        let mut indices = trial.values.clone();
        indices.retain(|(_, value)| value.ty().is_index());
        for pair in indices.windows(2) {
            trial.overlap(&pair[0], &pair[1]);
            let meeting = trial.shifted_onto(&pair[0], &pair[1].1);
            trial.overlap(&meeting, &pair[1]);
        }
    }
}

#[test]
fn strided_indices_are_apart_only_if_they_never_meet() {
    let mut apart = 0;
    for mut trial in trials(1500) {
        let variables = [Type::I32; 3].map(|ty| trial.variable(ty));
        let terms = trial.rng.usize(1..=2);
        let (a, b) = (trial.linear(&variables[..terms]), trial.linear(&variables[terms..]));
        apart += usize::from(trial.overlap(&a, &b) == Overlap::None);
        let meeting = trial.shifted_onto(&a, &b.1);
        trial.overlap(&meeting, &b);
        // As byte offsets, whose low bits a shift may or may not lose.
        let [x, y] = [a, b].map(|index| {
            let [up, down] = [(); 2].map(|()| trial.rng.i32(0..3));
            let [up, down] = [up, down].map(|count| trial.constant(count.into()));
            let scaled = trial.op(Op::Shl, &[index, up]).unwrap();
            let next =
                trial.shifted_onto(&scaled, &Constant::splat(Type::I32, scaled.1.int(0) + 1));
            [scaled, next].map(|bytes| trial.op(Op::Shr, &[bytes, down.clone()]).unwrap())
        });
        trial.overlap(&x[0], &x[1]);
        trial.overlap(&x[0], &y[0]);
    }
    assert!(apart > 50, "only {apart} pairs were apart");
}

#[test]
fn a_union_hands_the_narrower_range_on_to_parents() {
    let mut graph = Graph::new(&Kernel::new("test"), false);
    let [wide, narrow] = [(0, 100), (1, 3)].map(|(value, high)| {
        let leaf = Node::leaf(Kind::Opaque(Value::from_u32(value), Type::I32));
        graph.add_within(leaf, Range::new(0, high))
    });
    let one = graph.number(Type::I32, 1);
    let next = graph.exact(Op::Add, &[wide, one]);
    graph.equate(wide, narrow);
    graph.close();
    assert_eq!(graph.facts(next).range, Range::new(1, 4));
}
