//! Rewrites that see through the building and taking apart of vectors and matrices.

use egg::Id;
use kerneline_ir::{Op, Precision, Type};

use super::graph::Graph;
use super::node::{Ids, Kind, Mode, Node};

impl Graph {
    /// One lane of a vector, or one column of a matrix.
    pub(super) fn part(&mut self, whole: Id, index: i64) -> Id {
        let index = self.number(Type::I32, index);
        self.exact(Op::Extract, &[whole, index])
    }

    /// A class that equals the operation, if its operands' structure gives one.
    pub(super) fn rewrite_lanes(&mut self, op: Op, mode: Mode, operands: &[Id]) -> Option<Id> {
        match (op, operands) {
            (Op::Extract, &[whole, index]) => self.extract(whole, self.valid_index(whole, index)?),
            (Op::Insert, &[whole, index, part]) => {
                let (ty, at) = (self.ty(whole), self.valid_index(whole, index)?);
                let is_taken_apart =
                    |(op, _): (Op, &[Id])| matches!(op, Op::Construct(_) | Op::Splat(_));
                if self.facts(whole).constant.is_none() && !self.ops(whole).any(is_taken_apart) {
                    return None;
                }
                let parts: Ids = (0..ty.parts()?.1.into())
                    .map(|i| if i == at { part } else { self.part(whole, i) })
                    .collect();
                self.op(Op::Construct(ty), mode, &parts)
            }
            (Op::Construct(ty), _) => {
                let (_, &[whole, _]) = self.ops(operands[0]).find(|&(op, _)| op == Op::Extract)?
                else {
                    return None;
                };
                let is_in_place = |(at, &part): (i64, &Id)| {
                    self.ops(part).any(|(op, from)| {
                        op == Op::Extract
                            && self.find(from[0]) == self.find(whole)
                            && self.valid_index(whole, from[1]) == Some(at)
                    })
                };
                (self.ty(whole) == ty && (0..).zip(operands).all(is_in_place)).then_some(whole)
            }
            _ => None,
        }
    }

    fn valid_index(&self, whole: Id, index: Id) -> Option<i64> {
        let (_, count) = self.ty(whole).parts()?;
        self.facts(index)
            .constant
            .as_ref()?
            .as_int()
            .filter(|index| (0..count.into()).contains(index))
    }

    fn extract(&mut self, whole: Id, at: i64) -> Option<Id> {
        let is_discrete = |class: Id| !self.ty(class).scalar.is_float();
        let sees_through = |&(op, operands): &(Op, &[Id])| match op {
            Op::Construct(_) => true,
            Op::Splat(ty) => ty.is_vector(),
            Op::Insert => self.valid_index(whole, operands[1]).is_some(),
            // Index arithmetic on vectors must become scalar to have a polynomial.
            _ => {
                op.is_lanewise() && is_discrete(whole) && operands.iter().copied().all(is_discrete)
            }
        };
        // The lanes of a narrow `insert` may have lost bits, and must not stand for the old ones.
        let is_narrow = |node: &Node| matches!(node.kind, Kind::Op(Op::Insert, mode) if mode.precision < Precision::High);
        let found = self
            .nodes(whole)
            .filter(|node| !is_narrow(node))
            .filter_map(Node::as_op)
            .find(sees_through);
        let (op, operands) = found.map(|(op, operands)| (op, Ids::from(operands)))?;
        match op {
            Op::Construct(_) => Some(operands[at as usize]),
            Op::Splat(_) => Some(operands[0]),
            Op::Insert if self.valid_index(whole, operands[1]) == Some(at) => Some(operands[2]),
            Op::Insert => Some(self.part(operands[0], at)),
            _ => {
                let lanes: Ids = operands
                    .iter()
                    .map(|&x| if self.ty(x).is_scalar() { x } else { self.part(x, at) })
                    .collect();
                self.op(op, Mode::default(), &lanes)
            }
        }
    }
}
