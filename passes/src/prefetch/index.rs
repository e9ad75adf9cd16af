//! Reads an index as a polynomial that is linear in local ids, counters and calls.
//!
//! A *call* is any other operation on such polynomials, such as a `clamp` or a `%`.

use kerneline_ir::{
    Input, Inst, InstData, InstKind, Kernel, Memory, Op, Precision, Scalar, Value, ValueDef, Values,
};
use rustc_hash::FxHashMap;

use super::atom::{Atom, Polynomial};
use super::edges::away_from_edges;
use super::facts::KernelFacts;
use crate::analysis::effects::yields;

const MAX_DEPTH: u32 = 64;

/// A sum with more terms, or a product with more factors, is a call.
const MAX_TERMS: usize = 24;
const MAX_DEGREE: usize = 6;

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

/// An operation on scalars. An operand that is no integer is a single atom.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub(super) op: Op,
    pub(super) precision: Precision,
    pub(super) operands: Vec<(Scalar, Polynomial)>,
}

/// The readings so far, which later requests share.
#[derive(Default)]
pub(super) struct Indices {
    pub(super) calls: Vec<Call>,
    /// Whether indices are [guessed](super::edges), and not read exactly.
    is_guessing: bool,
    numbers: FxHashMap<Call, usize>,
    loads: FxHashMap<(Memory, Values), Value>,
    readings: FxHashMap<(Value, u8), Reading>,
}

impl Indices {
    pub(super) fn guessing() -> Self {
        Self { is_guessing: true, ..Self::default() }
    }

    pub(super) fn read(&mut self, kernel: &Kernel, facts: &KernelFacts, index: Value) -> Reading {
        Reader { kernel, facts, indices: self, depth: 0 }.lane(index, 0)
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
            Some(InstData { kind: InstKind::Load(memory), args, .. }) => {
                *self.indices.loads.entry((*memory, args.clone())).or_insert(value)
            }
            _ => value,
        }
    }

    fn expand(&mut self, value: Value, lane: u8) -> Reading {
        let kernel = self.kernel;
        let inst = match &kernel[value].def {
            _ if kernel[value].ty.is_matrix() => return Err(Obstacle::Length),
            ValueDef::Constant(constant) if constant.ty().scalar.is_int() => {
                return Ok(Polynomial::constant(constant.int(lane.into())));
            }
            ValueDef::Constant(_) => return Ok(Atom::Common(value, lane).into()),
            &ValueDef::Param(body) => {
                let inst = self.facts.owners[body].expect("a region with parameters is a loop's");
                return self.induction(inst, value).ok_or(Obstacle::Flow(inst));
            }
            &ValueDef::Result(inst) => inst,
        };
        match kernel[inst].kind {
            InstKind::Input(input) => self.input(input).ok_or(Obstacle::Data(inst)),
            InstKind::Op { op, .. } => self.operation(op, &kernel[inst].args, value, lane),
            InstKind::If { then, otherwise } if self.is_choice(inst) => {
                let at = kernel[inst].results.iter().take_while(|&&result| result != value).count();
                let [yes, no] = [then, otherwise].map(|arm| kernel[arm].end.values()[at]);
                self.operation(Op::Select, &[kernel[inst].args[0], yes, no], value, lane)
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
        arms.clone().all(|arm| yields(kernel, arm))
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

    fn operation(&mut self, op: Op, args: &[Value], result: Value, lane: u8) -> Reading {
        let kernel = self.kernel;
        let lane_at = |index: Value| kernel.as_int(index).and_then(|at| u8::try_from(at).ok());
        match (op, args) {
            (Op::Splat(_), &[scalar]) => return self.lane(scalar, 0),
            (Op::Construct(_), _) => return self.lane(args[usize::from(lane)], 0),
            (Op::Extract, &[whole, index])
                if kernel[whole].ty.is_vector()
                    && let Some(at) = lane_at(index) =>
            {
                return self.lane(whole, at);
            }
            (Op::Insert, &[whole, index, part]) if let Some(at) = lane_at(index) => {
                return self.lane(if at == lane { part } else { whole }, lane);
            }
            _ if op.is_lanewise() => {}
            _ if args.iter().chain([&result]).all(|&value| kernel[value].ty.is_scalar()) => {}
            _ => return Err(Obstacle::Length),
        }
        let operands = args.iter().map(|&arg| Ok((kernel[arg].ty.scalar, self.lane(arg, lane)?)));
        let call = Call {
            op,
            precision: kernel[result].precision,
            operands: operands.collect::<Result<_, _>>()?,
        };
        let guess = || self.indices.is_guessing.then(|| away_from_edges(&call)).flatten();
        let linear = kernel[result]
            .ty
            .scalar
            .is_int()
            .then(|| call.as_polynomial().or_else(guess))
            .flatten();
        Ok(linear.unwrap_or_else(|| {
            let Indices { calls, numbers, .. } = &mut *self.indices;
            let number = numbers.entry(call).or_insert_with_key(|call| {
                calls.push(call.clone());
                calls.len() - 1
            });
            Atom::Call(*number).into()
        }))
    }
}

impl Call {
    fn as_polynomial(&self) -> Option<Polynomial> {
        let polynomial = match (self.op, &self.operands[..]) {
            (Op::Convert(_) | Op::Bitcast(_), [(from, x)]) if from.is_int() => x.clone(),
            (Op::Neg, [(_, x)]) => x.scaled(-1),
            (Op::Add, [(_, x), (_, y)]) => x.plus(1, y),
            (Op::Sub, [(_, x), (_, y)]) => x.plus(-1, y),
            (Op::Mul, [(_, x), (_, y)]) if !may_move(x) || !may_move(y) => x.times(y),
            (Op::Shl, [(_, x), (_, count)]) if count.atoms().next().is_none() => {
                let count = u32::try_from(count.leading().map_or(0, |term| term.1)).ok()?;
                x.scaled(1_u32.checked_shl(count)?.into())
            }
            _ => return None,
        };
        let degree = polynomial.leading().map_or(0, |term| term.0.len());
        (polynomial.terms().len() <= MAX_TERMS && degree <= MAX_DEGREE).then_some(polynomial)
    }
}
