//! Splits an address into a fixed formula, and the linear sums that go into its slots.
//!
//! ```text
//! src[clamp(y + 1, 0, h - 1) * w + x]     pattern  src[clamp(#1, #2, #3) * w + #0]
//!                                         slots    #0 = x, #1 = y + 1, #2 = 0, #3 = h - 1
//! ```
//!
//! A tile is a box in the slots, not in memory. Each cell holds the element that the pattern gives for
//! it, so clamped, mirrored and wrapped edges need no thought, and nor do strides that only the launch
//! tells.

use kerneline_ir::{
    DataType, Inst, InstKind, Kernel, Memory, Op, Order, Precision, Scalar, Space, Type, Value,
};
use rustc_hash::FxHashMap;

use super::atom::{Atom, Monomial, Polynomial};
use super::facts::KernelFacts;
use super::index::{Indices, Obstacle};
use super::texels::lanes;
use crate::analysis::effects::is_texel_read;

const MAX_NODES: usize = 128;

/// A guess at a length or a stride that only the launch tells.
const UNKNOWN_LENGTH: u128 = 1024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// A slot's sum, and earlier nodes times common factors.
    Sum {
        slot: usize,
        scalar: Scalar,
        calls: Vec<(Polynomial, usize)>,
    },
    Call {
        op: Op,
        precision: Precision,
        operands: Vec<usize>,
    },
    /// A lane of a common value that is no integer.
    Common(Value, u8),
}

/// One index of an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// A member, a lane or a binding.
    Fixed(i32),
    /// A lane of a texel read's constant operand, which may have to stay constant.
    Constant(Value),
    Node(usize),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    /// A load, or an operation on a texture.
    pub(super) kind: InstKind,
    /// Each after those that it refers to.
    pub(super) nodes: Vec<Node>,
    pub(super) address: Vec<Step>,
    /// For each slot, roughly the elements between two of its values.
    spacings: Vec<u128>,
}

impl Pattern {
    /// The pattern of a load, and what its slots hold.
    pub(super) fn of(
        kernel: &Kernel,
        facts: &KernelFacts,
        indices: &mut Indices,
        load: Inst,
        memory: Memory,
    ) -> Result<(Self, Polynomial), Obstacle> {
        let (nodes, address, spacings, slots, calls) = Default::default();
        let kind = kernel[load].kind.clone();
        let mut splitter =
            Splitter { pattern: Self { kind, nodes, address, spacings }, slots, calls };
        if is_texel_read(kernel, load) {
            for (operand, lane) in lanes(kernel, load) {
                let step = if kernel.as_constant(operand).is_some() {
                    Step::Constant(operand)
                } else {
                    let (scalar, sum) =
                        (kernel[operand].ty.scalar, indices.read(kernel, facts, (operand, lane))?);
                    Step::Node(splitter.operand(indices, scalar, &sum, spacing(lane.into(), 1))?)
                };
                splitter.pattern.address.push(step);
            }
            return Ok((splitter.pattern, splitter.slots));
        }
        let (data, args) = (&kernel[memory], &kernel[load].args);
        let is_fortran =
            matches!(&data.space, Space::Ndarray(shape) if shape.order == Order::Fortran);
        let mut ty = Some(data.ty.clone());
        for (level, &index) in args.iter().enumerate() {
            let is_array =
                matches!(ty, Some(DataType::Array(..))) && level >= data.binding_levels();
            let step = match kernel.as_int(index) {
                Some(number) if !is_array => Step::Fixed(number as i32),
                _ => {
                    let inner_levels = if is_fortran { level } else { args.len() - 1 - level };
                    let sum = indices.read(kernel, facts, (index, 0))?;
                    Step::Node(splitter.operand(
                        indices,
                        Scalar::I32,
                        &sum,
                        spacing(inner_levels, 1),
                    )?)
                }
            };
            splitter.pattern.address.push(step);
            ty = ty.and_then(|ty| ty.step(kernel.as_int(index)));
        }
        Ok((splitter.pattern, splitter.slots))
    }

    pub(super) fn has_calls(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node, Node::Call { .. }))
    }

    /// The common values that the formula itself uses.
    pub(super) fn commons(&self) -> impl Iterator<Item = Atom> + '_ {
        self.nodes.iter().flat_map(|node| match node {
            Node::Sum { calls, .. } => calls.iter().flat_map(|call| call.0.atoms()).collect(),
            Node::Call { .. } => Vec::new(),
            &Node::Common(value, lane) => vec![Atom::Common(value, lane)],
        })
    }

    /// Roughly the elements that a change to the slots moves the address by.
    pub(super) fn distance(&self, change: &Polynomial) -> u128 {
        let along = |(slot, spacing): (usize, &u128)| {
            spacing.saturating_mul(magnitude(&change.factor_of(Atom::Slot(slot))))
        };
        self.spacings.iter().enumerate().map(along).max().unwrap_or(0)
    }
}

fn spacing(unknowns: usize, times: i64) -> u128 {
    UNKNOWN_LENGTH.saturating_pow(unknowns as u32).saturating_mul(times.unsigned_abs().into())
}

fn magnitude(factor: &Polynomial) -> u128 {
    factor.leading().map_or(0, |(monomial, coefficient)| spacing(monomial.len(), coefficient))
}

struct Splitter {
    pattern: Pattern,
    slots: Polynomial,
    /// The node of each call.
    calls: FxHashMap<usize, usize>,
}

fn call_in(monomial: &Monomial) -> Option<usize> {
    monomial.iter().find_map(|atom| if let Atom::Call(call) = atom { Some(*call) } else { None })
}

impl Splitter {
    fn push(&mut self, node: Node) -> usize {
        self.pattern.nodes.push(node);
        self.pattern.nodes.len() - 1
    }

    fn operand(
        &mut self,
        indices: &Indices,
        scalar: Scalar,
        sum: &Polynomial,
        spacing: u128,
    ) -> Result<usize, Obstacle> {
        let is_sum = Type::from(scalar).is_index();
        match sum.atoms().next() {
            Some(Atom::Common(value, lane)) if !is_sum => {
                return Ok(self.push(Node::Common(value, lane)));
            }
            Some(Atom::Call(call)) if !is_sum => return self.call(indices, call, spacing),
            _ => {}
        }
        let slot = self.pattern.spacings.len();
        self.pattern.spacings.push(spacing);
        let linear =
            sum.terms().filter(|term| call_in(term.0).is_none()).map(|(m, c)| (m.clone(), c));
        self.slots = self.slots.plus(1, &Polynomial::sum(linear).times(&Atom::Slot(slot).into()));
        // Ordered by their factors, which the neighbours in a stencil have in common.
        let found = sum.terms().filter_map(|term| call_in(term.0));
        let mut calls: Vec<_> = found.map(|call| (sum.factor_of(Atom::Call(call)), call)).collect();
        calls.sort();
        calls.dedup();
        for (factor, call) in &mut calls {
            *call = self.call(indices, *call, spacing.saturating_mul(magnitude(factor)))?;
        }
        Ok(self.push(Node::Sum { slot, scalar, calls }))
    }

    fn call(&mut self, indices: &Indices, number: usize, spacing: u128) -> Result<usize, Obstacle> {
        if let Some(&node) = self.calls.get(&number) {
            return Ok(node);
        } else if self.pattern.nodes.len() + self.pattern.spacings.len() > MAX_NODES {
            return Err(Obstacle::Length);
        }
        let call = &indices.calls[number];
        let operands =
            call.operands.iter().map(|(scalar, sum)| self.operand(indices, *scalar, sum, spacing));
        let operands = operands.collect::<Result<_, _>>()?;
        let node = self.push(Node::Call { op: call.op, precision: call.precision, operands });
        self.calls.insert(number, node);
        Ok(node)
    }
}
