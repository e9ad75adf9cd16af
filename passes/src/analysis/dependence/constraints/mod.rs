//! Indices and conditions, as constraints on the true integers of two instances.
//!
//! The e-graph gives each integer as a polynomial modulo 2^32. Here it is read as if nothing wrapped,
//! which the memory model asks of sums of indices, counters and `i32` parameters. Nothing is claimed of
//! arithmetic that may wrap on purpose: that on data, on unsigned values, or with large factors.

mod conditions;
mod operations;

use egg::Id;
use kerneline_ir::{
    DataType, Extent, Input, Inst, InstKind, Kernel, Memory, Op, Region, Space, Type, Value,
    ValueDef,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::{Condition, Paths};
use super::{Instances, Question, body};
use crate::analysis::loops::TestedLoop;
use crate::analysis::omega::Formula;
use crate::analysis::polynomial::Polynomial;
use crate::analysis::range::Range;
use crate::egraph::{Definition, Numbering};

/// The largest factor in an index, and in what is compared or divided.
pub(super) const MAX_STRIDE: i64 = 1 << 24;
const MAX_SCALE: i64 = 1 << 8;
/// The largest constant term or divisor. Sums of a few still fit a coefficient.
const MAX_CONSTANT: i64 = 1 << 29;

/// The atoms and conditions that one question looks into.
const MAX_STEPS: u32 = 96;

/// One of the two instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Side {
    First,
    Second,
}

impl Side {
    pub(super) const BOTH: [Self; 2] = [Self::First, Self::Second];
}

/// An unknown. It has no side if it is the same in both instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Variable {
    Class(Id, Option<Side>),
    /// The instance's place along an axis.
    Position(usize, Side),
    Group(u8),
    /// How many iterations a loop has made.
    Iteration(Inst, Option<Side>),
    /// A quotient, a minimum or the like, which constraints of its own define.
    Helper(u32, Option<Side>),
}

impl Variable {
    pub(super) fn is_common(self) -> bool {
        matches!(
            self,
            Self::Class(_, None)
                | Self::Group(_)
                | Self::Iteration(_, None)
                | Self::Helper(_, None)
        )
    }
}

pub(super) type Term = Polynomial<Variable>;
type Claim = Formula<Variable>;

pub(super) fn is_modest<A: Copy + Ord>(polynomial: &Polynomial<A>, factor: i64) -> bool {
    polynomial.terms().all(|(monomial, c)| {
        i64::from(c).abs() <= if monomial.is_empty() { MAX_CONSTANT } else { factor }
    })
}

pub(super) fn is_linear(term: &Term) -> bool {
    term.terms().all(|(monomial, _)| monomial.len() < 2)
}

pub(super) struct Constraints<'a> {
    pub(super) formulas: Vec<Claim>,
    kernel: &'a Kernel,
    numbering: &'a mut Numbering,
    paths: &'a Paths,
    instances: Instances,
    question: &'a Question<'a>,
    terms: FxHashMap<(Id, Option<Side>), Term>,
    common: FxHashMap<Id, bool>,
    /// The unknowns that are not negative.
    naturals: FxHashSet<Variable>,
    /// The unknowns that may wrap in a sum, each with its type.
    wild: FxHashMap<Variable, Type>,
    /// The divisor that each quotient came from.
    divisors: FxHashMap<Variable, i64>,
    helpers: u32,
    steps: u32,
    /// The classes of which nothing was claimed, and whether an index is among them.
    unexplained: Vec<Id>,
    is_vague: bool,
}

impl<'a> Constraints<'a> {
    pub(super) fn new(
        kernel: &'a Kernel,
        numbering: &'a mut Numbering,
        paths: &'a Paths,
        instances: Instances,
        question: &'a Question<'a>,
    ) -> Self {
        let (formulas, terms, common, naturals, wild, divisors, unexplained) = Default::default();
        let (helpers, steps, is_vague) = (0, MAX_STEPS, false);
        let mut this = Self {
            formulas,
            kernel,
            numbering,
            paths,
            instances,
            question,
            terms,
            common,
            naturals,
            wild,
            divisors,
            helpers,
            steps,
            unexplained,
            is_vague,
        };
        let counts: Vec<Term> = match instances {
            Instances::Iterations(forall) => {
                kernel[forall].args.iter().map(|&count| this.count(count)).collect()
            }
            Instances::Invocations => kernel
                .largest_workgroup()
                .map(|size| Term::constant(size.min(1 << 20).into()))
                .into(),
        };
        for (axis, count) in counts.iter().enumerate() {
            for position in Side::BOTH.map(|side| Variable::Position(axis, side)) {
                this.naturals.insert(position);
                this.formulas.push(Formula::within(&position.into(), count));
            }
        }
        this
    }

    pub(super) fn differ_along(&mut self, axis: usize) {
        let [a, b] = Side::BOTH.map(|side| Variable::Position(axis, side).into());
        self.formulas.push(Formula::different(&a, &b));
    }

    /// The indices of an access, which are in bounds.
    pub(super) fn address(&mut self, access: Inst, side: Side) -> Vec<Term> {
        let kernel = self.kernel;
        let data = &kernel[kernel[access].kind.memory().expect("an access has a memory")];
        let (mut ty, mut indices) = (Some(&data.ty), Vec::new());
        for (level, class) in self.numbering.indices(kernel, access).into_iter().enumerate() {
            let index = self.term(class, side).filter(|index| is_modest(index, MAX_STRIDE));
            let index = index.filter(|_| !(self.is_wary() && may_wrap(self.numbering, class)));
            let index = index.unwrap_or_else(|| self.unknown(class, side));
            // A bound on a product says nothing to a linear solver, and one on a value that may wrap is untrue.
            let is_plain =
                is_linear(&index) && index.atoms().all(|atom| !self.wild.contains_key(&atom));
            let length = match (data.shape(), ty) {
                _ if !is_plain => None,
                (_, Some(&DataType::Array(_, Some(length)))) => {
                    Some(Term::constant(length.min(1 << 30).into()))
                }
                (Some(ndarray), _) if !ndarray.flat => match ndarray.extents.get(level) {
                    Some(&Extent::Fixed(length)) => {
                        Some(Term::constant(length.min(1 << 30).into()))
                    }
                    Some(&Extent::Named(uniform)) => Some(self.uniform(uniform)),
                    _ => None,
                },
                _ => None,
            };
            self.formulas.extend(length.map(|length| Formula::within(&index, &length)));
            ty = if let Some(DataType::Array(element, _)) = ty { Some(element) } else { None };
            indices.push(index);
        }
        self.is_vague |= !self.unexplained.is_empty();
        indices
    }

    /// Claims that an instance gets to an access.
    pub(super) fn reach(&mut self, access: Inst, side: Side) {
        for condition in self.paths.to(access) {
            if !self.step() {
                break;
            }
            let claim = match condition {
                Condition::Is(value, truth) => self.value_is(value, truth, side),
                Condition::Completed(inst) => self.completes(inst, side),
            };
            self.formulas.push(claim);
        }
    }

    /// Whether nothing was left out but conditions that some data makes true together.
    pub(super) fn is_exact(&mut self) -> bool {
        let mut seen = FxHashMap::<Memory, (Id, Option<Vec<Id>>)>::default();
        for class in std::mem::take(&mut self.unexplained) {
            let sources = self.sources(class);
            let has_own_data = sources.iter().any(|(_, own_address)| own_address.is_some());
            self.is_vague |= !has_own_data && !self.is_common(class);
            for (memory, own_address) in sources {
                // Two conditions on one thing may exclude each other, as in `a[i] > 0 && a[i - 1] <= 0`.
                let (first, address) =
                    seen.entry(memory).or_insert_with(|| (class, own_address.clone()));
                self.is_vague |=
                    *first != class && (own_address.is_none() || *address != own_address);
            }
        }
        !self.is_vague
    }

    /// The memories that a class is computed from, with the address where that is the instance's own.
    fn sources(&mut self, class: Id) -> Vec<(Memory, Option<Vec<Id>>)> {
        let (kernel, mut sources) = (self.kernel, Vec::new());
        for leaf in self.leaves(class) {
            match leaf {
                Definition::Read(kind, _) => {
                    sources.extend(kind.memory().map(|memory| (memory, None)))
                }
                Definition::Opaque(value) => {
                    match kernel.definition(value).map(|inst| (inst, &kernel[inst].kind)) {
                        Some((load, &InstKind::Load(memory))) => {
                            let address = kernel[load]
                                .args
                                .iter()
                                .map(|&index| self.numbering.class(kernel, index));
                            sources.push((
                                memory,
                                Some(address.collect())
                                    .filter(|_| (self.question.is_own_data)(load)),
                            ));
                        }
                        Some(_) => self.is_vague = true,
                        None => {}
                    }
                }
                _ => {}
            }
        }
        sources
    }

    fn leaves(&self, class: Id) -> Vec<Definition> {
        let (mut pending, mut seen, mut leaves) = (vec![class], FxHashSet::default(), Vec::new());
        while let Some(class) = pending.pop() {
            match self.numbering.definition(class) {
                Definition::Op(_, operands) => {
                    pending.extend(operands.into_iter().filter(|&it| seen.insert(it)))
                }
                leaf => leaves.push(leaf),
            }
        }
        leaves
    }

    fn step(&mut self) -> bool {
        self.steps = self.steps.saturating_sub(1);
        self.is_vague |= self.steps == 0;
        self.steps > 0
    }

    /// `None` for a class that is the same in both instances.
    fn side(&mut self, class: Id, side: Side) -> Option<Side> {
        (!self.is_common(class)).then_some(side)
    }

    fn is_common(&mut self, class: Id) -> bool {
        if let Some(&known) = self.common.get(&class) {
            return known;
        }
        let is_common = match self.numbering.definition(class) {
            Definition::Constant(_) => true,
            Definition::Input(input) => matches!(input, Input::GroupId(_) | Input::GroupCount(_)),
            Definition::Op(_, operands) | Definition::Read(_, operands) => {
                operands.iter().all(|&it| self.is_common(it))
            }
            Definition::Opaque(value) => (self.question.agree)(value),
        };
        self.common.insert(class, is_common);
        is_common
    }

    fn helper(&mut self, side: Option<Side>) -> Variable {
        self.helpers += 1;
        Variable::Helper(self.helpers, side)
    }

    fn natural(&mut self, variable: Variable) -> Term {
        if self.naturals.insert(variable) {
            self.formulas.push(Formula::NotNegative(variable.into()));
        }
        variable.into()
    }

    /// A class as an unknown, of which only the range is claimed.
    fn variable(&mut self, class: Id, side: Side) -> Term {
        let (ty, range) = (self.numbering.ty(class), self.numbering.range(class));
        let variable = Variable::Class(class, self.side(class, side));
        if !ty.is_index() {
            return variable.into();
        } else if range.high.abs() <= MAX_CONSTANT {
            self.formulas.push(Formula::at_most(&variable.into(), &Term::constant(range.high)));
        } else if ty == Type::U32 && self.is_wary() {
            // Read as signed, it may be negative.
            self.wild.insert(variable, ty);
            return variable.into();
        }
        if range.low >= 0 { self.natural(variable) } else { variable.into() }
    }

    /// Whether a wrong "never" would break a valid program. Invocations that race are not one.
    fn is_wary(&self) -> bool {
        matches!(self.instances, Instances::Iterations(_))
    }

    fn unknown(&mut self, class: Id, side: Side) -> Term {
        self.unexplained.push(class);
        let (term, range) = (self.variable(class, side), self.numbering.range(class));
        if self.is_wary() && range.high.max(-range.low) > MAX_SCALE {
            self.wild.extend(term.atoms().map(|variable| (variable, self.numbering.ty(class))));
        }
        term
    }

    fn uniform(&mut self, memory: Memory) -> Term {
        let class = self.numbering.uniform(memory);
        self.atom(class, Side::First)
    }

    fn count(&mut self, count: Value) -> Term {
        let class = self.numbering.class(self.kernel, count);
        let count = self.term(class, Side::First).filter(|count| is_modest(count, MAX_STRIDE));
        // The constant is too large to work with, and any large one will do.
        count.unwrap_or_else(|| match self.numbering.range(class).only() {
            Some(_) => self.helper(None).into(),
            None => self.unknown(class, Side::First),
        })
    }

    /// A scalar integer, modulo 2^32.
    fn term(&mut self, class: Id, side: Side) -> Option<Term> {
        Some(self.numbering.polynomial(class)?.substitute(|atom| self.atom(atom, side)))
    }

    fn value(&mut self, value: Value, side: Side) -> Option<Term> {
        let class = self.numbering.class(self.kernel, value);
        self.term(class, side)
    }

    /// A scalar integer as the number that its type makes of it.
    fn number(&mut self, class: Id, side: Side, factor: i64) -> Option<Term> {
        let (term, ty) = (
            self.term(class, side).filter(|term| is_modest(term, factor))?,
            self.numbering.ty(class),
        );
        let is_tame = |atom: Variable| {
            self.wild
                .get(&atom)
                .is_none_or(|&own| (own, ty) == (Type::I32, Type::I32) && term == atom.into())
        };
        (term.atoms().all(is_tame) && (ty == Type::I32 || self.is_natural(&term))).then_some(term)
    }

    fn is_natural(&self, term: &Term) -> bool {
        term.terms().all(|(_, coefficient)| coefficient > 0)
            && term.atoms().all(|atom| self.naturals.contains(&atom))
    }

    fn atom(&mut self, class: Id, side: Side) -> Term {
        let key = (class, self.side(class, side));
        if let Some(term) = self.terms.get(&key) {
            return term.clone();
        }
        let term = self.step().then(|| self.explain(class, side)).flatten();
        let term = term.unwrap_or_else(|| self.unknown(class, side));
        self.terms.insert(key, term.clone());
        term
    }

    fn explain(&mut self, class: Id, side: Side) -> Option<Term> {
        let kernel = self.kernel;
        match self.numbering.definition(class) {
            Definition::Constant(constant) => Some(Term::constant(constant.as_int()?)),
            Definition::Input(input) => self.input(input, side),
            Definition::Op(op, operands) => self.operation(class, op, &operands, side),
            Definition::Read(InstKind::Load(memory), _) if kernel.is_extent(memory) => {
                Some(self.natural(Variable::Class(class, None)))
            }
            Definition::Read(InstKind::Load(memory), _) if kernel[memory].is_set_by_value() => {
                Some(self.variable(class, side))
            }
            Definition::Read(InstKind::Size(memory), address) => match &kernel[memory].space {
                Space::Ndarray(ndarray) => match *ndarray.extents.get(address.len())? {
                    Extent::Named(uniform) => Some(self.uniform(uniform)),
                    Extent::Fixed(length) => Some(Term::constant(length.into())),
                    Extent::Formula(_) => Some(self.natural(Variable::Class(class, None))),
                },
                _ => Some(self.natural(Variable::Class(class, None))),
            },
            Definition::Read(..) => None,
            Definition::Opaque(value) => match kernel[value].def {
                ValueDef::Param(region) => self.parameter(class, value, region, side),
                _ => {
                    let (condition, arms) = self.choice(value)?;
                    self.select(class, condition, arms, side)
                }
            },
        }
    }

    fn input(&mut self, input: Input, side: Side) -> Option<Term> {
        let size = |axis: u8| i64::from(self.kernel.workgroup[usize::from(axis)]);
        let local = |axis: u8| Term::from(Variable::Position(axis.into(), side));
        Some(match input {
            Input::LocalId(axis) => local(axis),
            Input::LocalIndex if self.kernel.largest_workgroup()[1..] == [1; 2] => local(0),
            Input::LocalIndex | Input::GlobalId(_) if self.kernel.has_open_workgroup() => {
                return None;
            }
            Input::LocalIndex => local(0).plus(size(0), &local(1).plus(size(1), &local(2))),
            Input::GroupId(axis) => self.natural(Variable::Group(axis)),
            Input::GlobalId(axis) => {
                local(axis).plus(size(axis), &self.natural(Variable::Group(axis)))
            }
            Input::GroupCount(_) => return None,
        })
    }

    /// An index of the `forall`, or a counter: its start, plus its step for each iteration so far.
    fn parameter(&mut self, class: Id, param: Value, region: Region, side: Side) -> Option<Term> {
        let kernel = self.kernel;
        if region == body(kernel, self.instances) {
            return Some(
                Variable::Position(
                    kernel[region].params.iter().position(|&index| index == param)?,
                    side,
                )
                .into(),
            );
        }
        let tested = TestedLoop::of(kernel, *self.paths.owners.get(&region)?)?;
        let counter = tested.counter(kernel).filter(|counter| counter.param == param)?;
        let sign =
            [(Op::Add, 1), (Op::Sub, -1)].into_iter().find(|pair| pair.0 == counter.update)?.1;
        let step = self.numbering.class(kernel, counter.step);
        let is_invariant = self.leaves(step).iter().all(|leaf| match *leaf {
            Definition::Opaque(value) => self.paths.is_outside(kernel, value, tested.inst),
            _ => true,
        });
        let (start, step) =
            (self.value(counter.start, side)?, self.term(step, side).filter(|_| is_invariant)?);
        let side = self.side(class, side);
        let iteration = Variable::Iteration(tested.inst, side);
        Some(start.plus(sign, &step.times(&self.natural(iteration))))
    }
}

/// Whether unsigned arithmetic may give an index twice, though its polynomial doesn't. An odd factor
/// loses no bit, and a factor of 2 only one that no iteration has.
pub(super) fn may_wrap(numbering: &Numbering, index: Id) -> bool {
    let loses_bits = |sum: Polynomial<Id>| {
        sum.terms().any(|(atoms, factor)| !atoms.is_empty() && factor % 4 == 0)
    };
    let (mut pending, mut seen) = (vec![index], FxHashSet::default());
    while let Some(class) = pending.pop() {
        if numbering.ty(class) == Type::U32
            && numbering.range(class) == Range::all(Type::U32)
            && numbering.polynomial(class).is_some_and(loses_bits)
        {
            return true;
        }
        use Op::{Add, Bitcast, Convert, Mul, Neg, Shl, Sub};
        if let Definition::Op(Add | Sub | Mul | Shl | Neg | Convert(_) | Bitcast(_), operands) =
            numbering.definition(class)
        {
            pending.extend(operands.into_iter().filter(|&operand| seen.insert(operand)));
        }
    }
    false
}
