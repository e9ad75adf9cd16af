//! Versioning for the interior of a picture, where no clamp and no test of bounds has any effect.
//!
//! ```text
//! if x >= w { return; }                     if x - 1 >= 0 && x + 1 <= w - 1 && x < w {
//! s = src[max(x - 1, 0)]              =>        s = src[x - 1] + src[x + 1]; ...
//!   + src[min(x + 1, w - 1)]; ...           } else { the code as it was }
//! ```
//!
//! An operation is dropped only together with a test under which it gives just that result, and the
//! interior runs only if all copies pass all tests. So a wrong guess at what holds there costs time alone.

use std::collections::BTreeMap;

use cranelift_entity::EntitySet;
use egg::Id;
use indexmap::IndexMap;
use kerneline_ir::{
    Builder, Input, Inst, InstKind, Kernel, Op, Region, Span, Substitution, Type, Value,
};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::group::{Group, Position, combine};
use super::ids::Ids;
use crate::analysis::alias::Aliases;
use crate::analysis::effects::{is_pure, is_within_type, plain_read};
use crate::analysis::loops::{mirrored, negated};
use crate::analysis::uniformity::{Axes, Uniformity};
use crate::context::Context;
use crate::egraph::{Definition, Numbering};

/// A constant bound up to this is taken for a picture's first edge, and any other bound for its last.
const MAX_MARGIN: i64 = 64;

/// The most tests of a plain guard, which masks or a fast path serve as well: one for each axis.
const GUARD_TESTS: usize = 3;

/// A second body for a kernel, and when it may run.
pub(super) struct Interior {
    pub(super) body: Region,
    tests: Vec<Test>,
    /// The instructions of the kernel that may run at its start, in their order.
    early: Vec<Inst>,
    /// What each dropped operation of the kernel gives in the interior.
    dropped: Substitution,
}

/// `coordinate <comparison> bound`, of values that can be computed at the kernel's start.
#[derive(Clone, Copy)]
struct Test {
    coordinate: Value,
    comparison: Op,
    bound: Value,
}

impl Test {
    fn is_from_below(self) -> bool {
        matches!(self.comparison, Op::Gt | Op::Ge)
    }
}

/// The tests of coordinates that differ by constants alone.
#[derive(Default)]
struct Row {
    /// By that constant.
    coordinates: BTreeMap<i64, Value>,
    /// For each comparison and class of bounds, the constant that comes nearest, and the bound.
    bounds: IndexMap<(Op, Id), (i64, Value), FxBuildHasher>,
}

impl Interior {
    /// The interior of a kernel without returns, if that drops more than a plain guard.
    pub(super) fn of(kernel: &mut Kernel, context: &Context) -> Option<Self> {
        let truths = [false, true].map(|truth| kernel.constant(truth));
        let constants = Constants { zero: kernel.constant(0_i32), truths };
        let mut search = Search {
            aliases: context.aliases(kernel),
            uniformity: Uniformity::of(kernel),
            numbering: Numbering::new(kernel),
            is_early: EntitySet::new(),
            tests: Vec::new(),
        };
        // The search edits a scratch kernel, so that a clamp of a clamp sees the plain coordinate.
        let (mut scratch, mut dropped) = (kernel.clone(), Substitution::default());
        let (mut early, mut results) = (Vec::new(), Vec::new());
        for inst in kernel.walk(kernel.body) {
            dropped.apply(&mut scratch[inst].args);
            if search.can_run_early(&scratch, inst) {
                let result = scratch[inst].results[0];
                search.is_early.insert(result);
                match search.inside(&scratch, inst, &constants) {
                    Some(plain) => {
                        dropped.insert(result, plain);
                        results.push(result);
                    }
                    None => early.push(inst),
                }
            }
        }
        let drops_clamp = results.iter().any(|&result| kernel[result].ty.is_index());
        if !drops_clamp && search.tests.len() <= GUARD_TESTS {
            return None;
        }
        let block = kernel.make_inst(InstKind::Block(kernel.body), &[], Span::NONE);
        let mut copies = Substitution::default();
        let copy = kernel.copy_inst(block, &mut copies);
        let body = kernel[copy].kind.regions().next()?;
        let mut plain = Substitution::default();
        for result in results {
            plain.insert(copies.get(result), copies.get(dropped.get(result)));
        }
        kernel.substitute(body, &plain);
        Some(Self { body, tests: search.tests, early, dropped })
    }

    /// Emits the condition under which all copies are inside.
    pub(super) fn holds(&self, b: &mut Builder, ids: &Ids) -> Value {
        let mut numbering = Numbering::new(b.kernel);
        let mut rows = IndexMap::<_, Row, FxBuildHasher>::default();
        for copy in Group::whole(ids.copies()).distinct(Axes::matching(|_| true)) {
            let values = self.compute(b, ids, copy);
            for test in &self.tests {
                let [coordinate, bound] = [test.coordinate, test.bound].map(|it| values.get(it));
                let class = numbering.class(b.kernel, coordinate);
                let sum = numbering.polynomial(class).expect("a coordinate is an integer");
                let offset = sum.coefficient(&[]);
                let row = rows.entry((sum.offset(-offset), b.ty(coordinate))).or_default();
                row.coordinates.entry(offset).or_insert(coordinate);
                let key = (test.comparison, numbering.class(b.kernel, bound));
                let (outermost, _) = row.bounds.entry(key).or_insert((offset, bound));
                *outermost = if test.is_from_below() {
                    offset.min(*outermost)
                } else {
                    offset.max(*outermost)
                };
            }
        }
        let mut all = Vec::new();
        for Row { coordinates, bounds } in rows.values() {
            for (&(comparison, _), (outermost, bound)) in bounds {
                all.push(b.op(comparison, &[coordinates[outermost], *bound]));
            }
            // The outermost coordinate speaks for the others if nothing wraps between them.
            let mut ends = coordinates.values();
            if let (Some(&first), Some(&last)) = (ends.next(), ends.next_back()) {
                all.push(b.op(Op::Lt, &[first, last]));
            }
        }
        combine(b, Op::And, all).expect("an interior has a test")
    }

    /// Emits what the tests of one copy need.
    fn compute(&self, b: &mut Builder, ids: &Ids, copy: Position) -> Substitution {
        let mut needed: FxHashSet<Value> =
            self.tests.iter().flat_map(|test| [test.coordinate, test.bound]).collect();
        let mut insts = Vec::new();
        for &inst in self.early.iter().rev() {
            if needed.contains(&b.kernel[inst].results[0]) {
                needed.extend(self.dropped.get_all(&b.kernel[inst].args));
                insts.push(inst);
            }
        }
        let mut values = Substitution::default();
        for inst in insts.into_iter().rev() {
            if let InstKind::Input(input) = b.kernel[inst].kind {
                values.insert(b.kernel[inst].results[0], ids.input(b, input, copy));
                continue;
            }
            let args = values.get_all(&self.dropped.get_all(&b.kernel[inst].args));
            let new = b.kernel.copy_inst(inst, &mut values);
            b.kernel[new].args = args;
            b.append(new);
        }
        values
    }
}

struct Search {
    aliases: Aliases,
    uniformity: Uniformity,
    numbering: Numbering,
    is_early: EntitySet<Value>,
    tests: Vec<Test>,
}

impl Search {
    /// Whether an instruction would give the same at the kernel's start, and could not fault there.
    fn can_run_early(&self, kernel: &Kernel, inst: Inst) -> bool {
        let is_argument = matches!(kernel[inst].kind, InstKind::Load(_))
            && plain_read(kernel, inst).is_some_and(|memory| !self.aliases.may_race(memory))
            && is_within_type(kernel, inst);
        let is_known =
            |&arg: &Value| self.is_early.contains(arg) || kernel.as_constant(arg).is_some();
        (is_argument || is_pure(kernel, inst)) && kernel[inst].args.iter().all(is_known)
    }

    /// What an operation gives in the interior, if it deals with an edge. Records the tests for that.
    fn inside(&mut self, kernel: &Kernel, inst: Inst, constants: &Constants) -> Option<Value> {
        let (op, args) = kernel.as_op(kernel[inst].results[0])?;
        let at = args.iter().position(|&arg| !self.uniformity.value(arg).is_empty())?;
        let coordinate = args[at];
        let others_are_uniform =
            args[at + 1..].iter().all(|&arg| self.uniformity.value(arg).is_empty());
        if !others_are_uniform || !self.is_coordinate(kernel, coordinate) {
            return None;
        }
        let mut test = |comparison, bound| self.tests.push(Test { coordinate, comparison, bound });
        match (op, args) {
            (Op::Clamp, &[_, low, high]) if at == 0 => {
                test(Op::Ge, low);
                test(Op::Le, high);
            }
            (Op::Max, _) => test(Op::Ge, args[1 - at]),
            (Op::Min, _) => test(Op::Le, args[1 - at]),
            (Op::Abs, _) if kernel[coordinate].ty == Type::I32 => test(Op::Ge, constants.zero),
            (_, &[_, _]) => {
                let (mirror, bound) = (mirrored(op)?, args[1 - at]);
                let op = if at == 0 { op } else { mirror };
                let is_above = kernel.as_int(bound).is_some_and(|bound| bound <= MAX_MARGIN);
                let (comparison, truth) = match (op, is_above) {
                    (Op::Gt | Op::Ge, true) | (Op::Lt | Op::Le, false) => (op, true),
                    (Op::Eq | Op::Ne, true) => (Op::Gt, op == Op::Ne),
                    (Op::Eq | Op::Ne, false) => (Op::Lt, op == Op::Ne),
                    _ => (negated(op)?, false),
                };
                test(comparison, bound);
                return Some(constants.truths[usize::from(truth)]);
            }
            _ => return None,
        }
        Some(coordinate)
    }

    /// Whether an integer is a polynomial of the ids, and goes across the dispatch.
    fn is_coordinate(&mut self, kernel: &Kernel, value: Value) -> bool {
        if !kernel[value].ty.is_index() {
            return false;
        }
        let class = self.numbering.class(kernel, value);
        let Some(sum) = self.numbering.polynomial(class) else { return false };
        sum.atoms().any(|atom| {
            matches!(
                self.numbering.definition(atom),
                Definition::Input(Input::GlobalId(_) | Input::GroupId(_))
            )
        })
    }
}

/// The constants that the search may need.
struct Constants {
    zero: Value,
    /// False and true.
    truths: [Value; 2],
}
