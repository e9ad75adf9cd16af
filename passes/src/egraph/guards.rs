//! What the conditions around an instruction say about integers and truth values.
//!
//! Bounds are between true integers, not residues: `i + 1` counts as one more than `i` only where
//! ranges rule out wrapping.

use egg::Id;
use kerneline_ir::{Constant, Op, Type};
use smallvec::SmallVec;

use super::facts::has_range;
use super::graph::Graph;
use super::node::Ids;
use crate::analysis::loops::negated;
use crate::analysis::range::Range;
use crate::scoped::ScopedMap;

/// How far a question looks into the operands of a class.
const SEARCH_DEPTH: u32 = 3;

/// How far an assumption looks into `&&`, `||` and `!`.
const ASSUME_DEPTH: u32 = 12;

#[derive(Default)]
pub(super) struct Guards {
    ranges: ScopedMap<Id, Range>,
    /// For `(a, b)`, the most that `a - b` can be.
    differences: ScopedMap<(Id, Id), i64>,
}

impl Guards {
    pub(super) fn enter(&mut self) {
        self.ranges.enter();
        self.differences.enter();
    }

    pub(super) fn leave(&mut self) {
        self.ranges.leave();
        self.differences.leave();
    }

    /// Records the value of a condition, until the current scope ends.
    pub(super) fn assume(&mut self, graph: &Graph, condition: Id, truth: bool) {
        self.assume_within(graph, condition, truth, ASSUME_DEPTH);
    }

    fn assume_within(&mut self, graph: &Graph, condition: Id, truth: bool, depth: u32) {
        let (condition, known) = (graph.find(condition), Range::exactly(truth.into()));
        if depth == 0 || self.ranges.get(condition).is_some() {
            return;
        }
        self.ranges.insert(condition, known);
        for (op, operands) in graph.ops(condition) {
            match (op, operands) {
                (Op::Not, &[inner]) => self.assume_within(graph, inner, !truth, depth - 1),
                (Op::And | Op::Or, _) if truth == (op == Op::And) => {
                    operands
                        .iter()
                        .for_each(|&part| self.assume_within(graph, part, truth, depth - 1));
                }
                (_, &[a, b]) if graph.ty(a).is_index() => {
                    match if truth { Some(op) } else { negated(op) } {
                        Some(Op::Lt) => self.assume_at_most(graph, a, b, -1),
                        Some(Op::Le) => self.assume_at_most(graph, a, b, 0),
                        Some(Op::Gt) => self.assume_at_most(graph, b, a, -1),
                        Some(Op::Ge) => self.assume_at_most(graph, b, a, 0),
                        Some(Op::Eq) => [(a, b), (b, a)]
                            .into_iter()
                            .for_each(|(a, b)| self.assume_at_most(graph, a, b, 0)),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
    }

    /// Records that `a - b <= most`.
    pub(super) fn assume_at_most(&mut self, graph: &Graph, a: Id, b: Id, most: i64) {
        let (of_a, of_b) = (self.range(graph, a), self.range(graph, b));
        self.narrow(graph, a, Range::new(of_a.low, of_b.high + most));
        self.narrow(graph, b, Range::new(of_a.low - most, of_b.high));
        for (pair, slack) in self.pairs(graph, a, b) {
            if self.differences.get(pair).is_none_or(|known| most - slack < known) {
                self.differences.insert(pair, most - slack);
            }
        }
    }

    fn narrow(&mut self, graph: &Graph, class: Id, range: Range) {
        let range = self.range(graph, class).meet(range);
        self.ranges.insert(graph.find(class), range);
        if let Some((base, offset)) = self.split(graph, class) {
            self.ranges.insert(base, self.range(graph, base).meet(range.shifted(-offset)));
        }
    }

    pub(super) fn range(&self, graph: &Graph, class: Id) -> Range {
        self.range_within(graph, class, SEARCH_DEPTH)
    }

    fn range_within(&self, graph: &Graph, class: Id, depth: u32) -> Range {
        let facts = graph.facts(class);
        let mut range =
            self.ranges.get(graph.find(class)).map_or(facts.range, |known| facts.range.meet(known));
        if depth == 0 || range.only().is_some() {
            return range;
        }
        for (op, operands) in graph
            .ops(class)
            .filter(|(_, operands)| operands.iter().all(|&x| has_range(graph.ty(x))))
            .take(2)
        {
            let operands: SmallVec<[Range; 3]> =
                operands.iter().map(|&x| self.range_within(graph, x, depth - 1)).collect();
            range = range.meet(Range::of(op, &operands, facts.ty));
        }
        range
    }

    /// The value of a `bool`, if it is known.
    pub(super) fn truth(&self, graph: &Graph, class: Id) -> Option<bool> {
        (graph.ty(class) == Type::BOOL)
            .then(|| self.range_within(graph, class, 1).only())?
            .map(|number| number != 0)
    }

    /// Whether a comparison of two scalar integers is known to hold.
    pub(super) fn proves(&self, graph: &Graph, comparison: Op, a: Id, b: Id) -> bool {
        let at_most = |a, b, most| self.at_most(graph, a, b, most, 2);
        graph.ty(a).is_index()
            && match comparison {
                Op::Lt => at_most(a, b, -1),
                Op::Le => at_most(a, b, 0),
                Op::Gt => at_most(b, a, -1),
                Op::Ge => at_most(b, a, 0),
                Op::Eq => at_most(a, b, 0) && at_most(b, a, 0),
                Op::Ne => at_most(a, b, -1) || at_most(b, a, -1),
                _ => false,
            }
    }

    /// Whether `a - b <= most` is known.
    fn at_most(&self, graph: &Graph, a: Id, b: Id, most: i64, depth: u32) -> bool {
        let is_recorded = |&(pair, slack): &((Id, Id), i64)| {
            let known = if pair.0 == pair.1 { Some(0) } else { self.differences.get(pair) };
            known.is_some_and(|known| known + slack <= most)
        };
        if self.range(graph, a).high - self.range(graph, b).low <= most
            || self.pairs(graph, a, b).iter().any(is_recorded)
        {
            return true;
        }
        let below = |x: Id, most: i64| self.at_most(graph, x, b, most, depth - 1);
        depth > 0
            && graph.ops(a).any(|(op, operands)| match (op, operands) {
                (Op::Min, &[x, y]) => below(x, most) || below(y, most),
                (Op::Max, &[x, y]) => below(x, most) && below(y, most),
                (Op::Clamp, &[_, low, high]) => below(low, most) && below(high, most),
                (Op::Rem | Op::Mod, &[x, n]) => {
                    self.range(graph, x).low >= 0
                        && self.range(graph, n).low > 0
                        && below(n, most + 1)
                }
                _ => false,
            })
    }

    /// The pairs of classes whose difference, plus the number beside them, is `a - b`.
    fn pairs(&self, graph: &Graph, a: Id, b: Id) -> SmallVec<[((Id, Id), i64); 4]> {
        let views = |class: Id| {
            [Some((graph.find(class), 0)), self.split(graph, class)].into_iter().flatten()
        };
        let views_of_b = views(b);
        views(a)
            .flat_map(|(a, more)| views_of_b.clone().map(move |(b, less)| ((a, b), more - less)))
            .collect()
    }

    /// A class as another plus a constant, where the sum is known not to wrap.
    fn split(&self, graph: &Graph, class: Id) -> Option<(Id, i64)> {
        let (base, offset) = graph.without_offset(class).filter(|&(_, offset)| offset != 0)?;
        let all = Range::all(graph.ty(class));
        let is_exact = all.contains(self.range(graph, base).shifted(offset))
            || all.contains(self.range(graph, class).shifted(-offset));
        is_exact.then_some((base, offset))
    }

    /// Replaces each truth value that is known by a constant.
    pub(super) fn settle(&self, graph: &mut Graph, operands: &mut Ids) {
        for operand in operands {
            if let Some(truth) = self.truth(graph, *operand) {
                *operand = graph.constant(Constant::from(truth));
            }
        }
    }
}
