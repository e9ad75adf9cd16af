//! Reads an index as a polynomial that is linear in local ids, counters and calls.
//!
//! The e-graph's [`Numbering`] does the algebra, and gives a polynomial in values. This file says what
//! each of those values means to a workgroup. A *call* is an operation that is no polynomial of its
//! operands, such as a `clamp` or a `%`.

use kerneline_ir::{
    Input, Inst, InstData, InstKind, Kernel, Op, Precision, Scalar, Type, Value, ValueDef, Values,
};
use rustc_hash::FxHashMap;

use super::atom::{Atom, Polynomial};
use super::edges::away_from_edges;
use super::facts::KernelFacts;
use crate::egraph::Numbering;

const MAX_DEPTH: u32 = 64;

/// The most terms of a reading, and the most factors of one term.
const MAX_TERMS: usize = 64;
const MAX_DEGREE: usize = 8;

/// Why the elements that a read reaches can't be told beforehand.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    /// The index comes from this load, atomic or foreign call.
    Data(Inst),
    /// The index comes from this loop or block, in a way that is not a count.
    Flow(Inst),
    /// The index is too long a formula.
    Length,
}

type Reading = Result<Polynomial, Obstacle>;

/// An operation on scalars. Polynomials have 32 bits, so an operand that is no `i32` or `u32` is a single atom.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub(super) op: Op,
    pub(super) precision: Precision,
    pub(super) operands: Vec<(Scalar, Polynomial)>,
}

/// The readings so far, which later requests share.
pub(super) struct Indices {
    numbering: Numbering,
    pub(super) calls: Vec<Call>,
    /// Whether indices are [guessed](super::edges), and not read exactly.
    is_guessing: bool,
    numbers: FxHashMap<Call, usize>,
    loads: FxHashMap<(InstKind, Values), Value>,
    readings: FxHashMap<(Value, u8), Reading>,
}

impl Indices {
    pub(super) fn new(kernel: &Kernel, is_guessing: bool) -> Self {
        let (calls, numbers, loads, readings) = Default::default();
        Self { numbering: Numbering::new(kernel), calls, is_guessing, numbers, loads, readings }
    }

    /// The atom for a call. Equal calls have the same one.
    fn atom(&mut self, call: Call) -> Polynomial {
        let number = self.numbers.entry(call).or_insert_with_key(|call| {
            self.calls.push(call.clone());
            self.calls.len() - 1
        });
        Atom::Call(*number).into()
    }

    pub(super) fn read(
        &mut self,
        kernel: &Kernel,
        facts: &KernelFacts,
        (index, lane): (Value, u8),
    ) -> Reading {
        Reader { kernel, facts, indices: self, depth: 0 }.lane(index, lane)
    }
}

struct Reader<'a> {
    kernel: &'a Kernel,
    facts: &'a KernelFacts,
    indices: &'a mut Indices,
    depth: u32,
}

pub(super) fn may_move(polynomial: &Polynomial) -> bool {
    polynomial.atoms().any(Atom::may_move)
}

impl Reader<'_> {
    /// A scalar stands for each lane.
    fn lane(&mut self, value: Value, lane: u8) -> Reading {
        let lane = lane.min(self.kernel[value].ty.rows - 1);
        if let Some(known) = self.indices.readings.get(&(value, lane)) {
            return known.clone();
        }
        self.depth += 1;
        let reading =
            if self.depth > MAX_DEPTH { Err(Obstacle::Length) } else { self.expand(value, lane) };
        self.depth -= 1;
        let is_common =
            self.facts.common_after(value).is_some() && !self.kernel[value].ty.is_matrix();
        let is_fixed_call = |atom: Atom| match atom {
            Atom::Call(call) => {
                !self.indices.calls[call].operands.iter().any(|operand| may_move(&operand.1))
            }
            _ => false,
        };
        // What the whole workgroup agrees on is computed as written, however intricate it is.
        let reading = match reading {
            Ok(polynomial) if !is_common || !polynomial.atoms().any(is_fixed_call) => {
                Ok(polynomial)
            }
            Err(obstacle) if !is_common => Err(obstacle),
            _ => Ok(Atom::Common(self.first_alike(value), lane).into()),
        };
        self.indices.readings.insert((value, lane), reading.clone());
        reading
    }

    /// One value for all loads of a shape, in case no pass has merged them.
    fn first_alike(&mut self, value: Value) -> Value {
        let load = self.kernel.definition(value).map(|inst| &self.kernel[inst]);
        match load.filter(|_| self.facts.common_after(value) == Some(0)) {
            Some(InstData { kind, args, .. }) if kind.memory().is_some() => {
                *self.indices.loads.entry((kind.clone(), args.clone())).or_insert(value)
            }
            _ => value,
        }
    }

    fn expand(&mut self, value: Value, lane: u8) -> Reading {
        let kernel = self.kernel;
        if kernel[value].ty.is_matrix() {
            return Err(Obstacle::Length);
        }
        let sum = self.indices.numbering.expansion(kernel, value, lane);
        if sum == (value, lane).into() {
            return self.leaf(value, lane);
        }
        sum.terms().try_fold(Polynomial::default(), |sum, (atoms, coefficient)| {
            let product =
                atoms.iter().try_fold(Polynomial::constant(1), |product, &(value, lane)| {
                    let factor = self.lane(value, lane)?;
                    within_limits(self.times(product, factor))
                })?;
            within_limits(sum.plus(coefficient.into(), &product))
        })
    }

    /// A product of two things that move is not linear, so it is a call.
    fn times(&mut self, x: Polynomial, y: Polynomial) -> Polynomial {
        if !may_move(&x) || !may_move(&y) {
            return x.times(&y);
        }
        let operands = vec![(Scalar::I32, x), (Scalar::I32, y)];
        self.indices.atom(Call { op: Op::Mul, precision: Precision::High, operands })
    }

    /// What a value means that is no polynomial of other values.
    fn leaf(&mut self, value: Value, lane: u8) -> Reading {
        let kernel = self.kernel;
        let inst = match &kernel[value].def {
            ValueDef::Constant(_) => return Ok(Atom::Common(value, lane).into()),
            &ValueDef::Param(body) => {
                let inst = self.facts.owners[body].expect("a region with parameters is a loop's");
                return self.induction(inst, value).ok_or(Obstacle::Flow(inst));
            }
            &ValueDef::Result(inst) => inst,
        };
        match kernel[inst].kind {
            InstKind::Input(input) => self.input(input).ok_or(Obstacle::Data(inst)),
            InstKind::Op { op, .. } => self.call(op, &kernel[inst].args, value, lane),
            InstKind::If { then, otherwise } if self.is_choice(inst) => {
                let at = kernel[inst].results.iter().take_while(|&&result| result != value).count();
                let [yes, no] = [then, otherwise].map(|arm| kernel[arm].end.values()[at]);
                self.call(Op::Select, &[kernel[inst].args[0], yes, no], value, lane)
            }
            InstKind::If { .. } | InstKind::Block(_) | InstKind::Loop(_) => {
                Err(Obstacle::Flow(inst))
            }
            _ => Err(Obstacle::Data(inst)),
        }
    }

    /// Whether an `if` picks one of two values, and no common value in it is bound to its arm.
    fn is_choice(&self, inst: Inst) -> bool {
        let (kernel, facts) = (self.kernel, self.facts);
        let arms = kernel[inst].kind.regions();
        let mut inside =
            arms.clone().flat_map(|arm| kernel.walk(arm)).flat_map(|inner| &kernel[inner].results);
        arms.clone().all(|arm| kernel.yields(arm))
            && inside
                .all(|&value| facts.common_after(value).is_none() || facts.is_ready(value, inst))
    }

    fn input(&self, input: Input) -> Option<Polynomial> {
        let size = |axis: u8| i64::from(self.kernel.workgroup[usize::from(axis)]);
        let local = |axis: u8| Polynomial::from(Atom::Local(axis)).scaled((size(axis) > 1).into());
        Some(match input {
            Input::GlobalId(axis) => local(axis).plus(size(axis), &Atom::Group(axis).into()),
            Input::LocalId(axis) => local(axis),
            Input::LocalIndex => local(0).plus(size(0), &local(1).plus(size(1), &local(2))),
            Input::GroupId(axis) => Atom::Group(axis).into(),
            Input::GroupCount(_) => return None,
        })
    }

    /// A loop's counter, or another parameter that each iteration moves by the same amount.
    fn induction(&mut self, inst: Inst, param: Value) -> Option<Polynomial> {
        let (kernel, counted) = (self.kernel, self.facts.counted.get(&inst)?);
        let counter = Polynomial::from(Atom::Counter(inst));
        if param == counted.counter.param {
            return Some(counter);
        }
        let body = &kernel[counted.tested.body];
        let at = body.params.iter().position(|&other| other == param)?;
        let (sign, step) = match kernel.as_op(body.end.values()[at])? {
            (Op::Add, &[own, step] | &[step, own]) if own == param => (1, step),
            (Op::Sub, &[own, step]) if own == param => (-1, step),
            _ => return None,
        };
        let is_regular = kernel[param].ty.is_index()
            && counted.stride.abs() == 1
            && self.facts.is_ready(step, inst);
        let step = self.lane(is_regular.then_some(step)?, 0).ok().filter(|step| !may_move(step))?;
        let iterations = counter.plus(-1, &self.lane(counted.counter.start, 0).ok()?);
        Some(
            self.lane(kernel[inst].args[at], 0)
                .ok()?
                .plus(sign * counted.stride, &iterations.times(&step)),
        )
    }

    fn call(&mut self, op: Op, args: &[Value], result: Value, lane: u8) -> Reading {
        let kernel = self.kernel;
        let is_scalar = |&value: &Value| kernel[value].ty.is_scalar();
        if !op.is_lanewise() && !args.iter().chain([&result]).all(is_scalar) {
            return Err(Obstacle::Length);
        }
        let operands = args.iter().map(|&arg| Ok((kernel[arg].ty.scalar, self.lane(arg, lane)?)));
        let call = Call {
            op,
            precision: kernel[result].precision,
            operands: operands.collect::<Result<_, _>>()?,
        };
        let is_sum = Type::from(kernel[result].ty.scalar).is_index();
        let may_guess = self.indices.is_guessing && is_sum;
        let guess = may_guess.then(|| away_from_edges(&call)).flatten();
        Ok(guess.unwrap_or_else(|| self.indices.atom(call)))
    }
}

fn within_limits(sum: Polynomial) -> Reading {
    let is_small = sum.terms().len() <= MAX_TERMS && sum.degree() <= MAX_DEGREE;
    if is_small { Ok(sum) } else { Err(Obstacle::Length) }
}
