//! The `if`s whose condition may differ between copies.

use crate::analysis::loops::negated;
use kerneline_ir::{Input, Inst, InstKind, Kernel, Op, Region, Scalar, Value};

use super::group::{Group, Mask, Position, combine, project};
use super::unroll_and_jam::Lockstep;
use crate::analysis::effects::{is_pure, plain_read};

/// How far a condition is looked into.
const MAX_DEPTH: u32 = 10;

impl Lockstep<'_, '_> {
    /// Emits an `if` in the way that lets the copies share most.
    pub(super) fn branch(&mut self, inst: Inst, group: &Group) {
        let data = self.b.kernel[inst].clone();
        let InstKind::If { then, otherwise } = data.kind else {
            unreachable!("only an `if` branches")
        };
        let (condition, arms) = (data.args[0], [otherwise, then]);
        let axes = group.spread(self.uniformity.value(condition));
        if !axes.is_empty() {
            if let Some((label, truth)) = self
                .retry
                .filter(|_| group.is_whole(self.ids.copies()))
                .zip(self.likely_truth(condition, arms))
            {
                let each: Vec<Value> =
                    group.distinct(axes).map(|copy| self.test(condition, truth, copy)).collect();
                let all = combine(self.b, Op::And, each).expect("a group has a copy");
                self.b.exit_unless(all, label);
                self.jammed.may_retry = true;
                return self.region(arms[usize::from(truth)], group, &data.results);
            }
            let is_shared = |inner: Inst| match self.b.kernel[inner].kind {
                InstKind::Loop(_) => !axes.lies_within(self.uniformity.branching(inner)),
                _ => is_costly_read(self.b.kernel, inner) && !axes.lies_within(self.axes(inner)),
            };
            // Of several loads, a neighbour may want some.
            let reads = self
                .b
                .kernel
                .walk_insts(&[inst])
                .filter(|&inner| is_costly_read(self.b.kernel, inner))
                .count();
            let is_tail = |truth| {
                self.parts(condition, truth)
                    .iter()
                    .all(|&(part, truth)| self.cuts_tail(part, truth))
            };
            if (reads > 1 && (is_tail(true) || is_tail(false)))
                || self.b.kernel.walk_insts(&[inst]).any(is_shared)
            {
                return [true, false].into_iter().for_each(|truth| {
                    self.masked(condition, truth, arms[usize::from(truth)], group, &data.results)
                });
            }
        }
        self.in_slices(group, axes, |this, slice| {
            this.b.begin_if(this.get(condition, slice.first));
            this.region(then, slice, &data.results);
            this.b.begin_else();
            this.region(otherwise, slice, &data.results);
            this.b.end();
        });
    }

    /// Whether a condition has a given value for a copy.
    fn test(&mut self, condition: Value, truth: bool, copy: Position) -> Value {
        let value = self.get(condition, copy);
        if truth { value } else { self.b.op(Op::Not, &[value]) }
    }

    fn parts(&self, condition: Value, truth: bool) -> Vec<(Value, bool)> {
        let mut parts = Vec::new();
        conjuncts(self.b.kernel, condition, truth, MAX_DEPTH, &mut parts);
        parts
    }

    fn masked(
        &mut self,
        condition: Value,
        truth: bool,
        arm: Region,
        group: &Group,
        results: &[Value],
    ) {
        let parts = self.parts(condition, truth);
        let mask = |(part, truth)| {
            let axes = group.spread(self.uniformity.value(part));
            let live = group
                .distinct(axes)
                .map(|copy| (project(copy, axes), self.test(part, truth, copy)))
                .collect();
            Mask { axes, live, cuts_tail: self.cuts_tail(part, truth) }
        };
        let conditions = parts.into_iter().map(mask).collect();
        let (narrowed, guard) = group.narrowed(self.b, conditions);
        let is_empty = self.b.kernel[arm].insts.is_empty();
        self.guarded(guard.filter(|_| !is_empty), |this| {
            this.masked_arm(arm, &narrowed, results, |this, copy| this.test(condition, truth, copy))
        });
    }

    /// Whether a condition has a given value for the ids below some bound, and for no others.
    fn cuts_tail(&self, condition: Value, truth: bool) -> bool {
        let kernel = &*self.b.kernel;
        let Some((op, &[a, b])) = kernel.as_op(condition) else { return false };
        let (id, bound) = match if truth { Some(op) } else { negated(op) } {
            Some(Op::Lt | Op::Le) => (a, b),
            Some(Op::Gt | Op::Ge) => (b, a),
            _ => return false,
        };
        let id = match kernel.as_op(id) {
            Some((Op::Convert(Scalar::I32), &[unsigned])) => unsigned,
            _ => id,
        };
        let is_id = |inst: Inst| {
            matches!(kernel[inst].kind, InstKind::Input(Input::GlobalId(_) | Input::LocalId(_)))
        };
        kernel.definition(id).is_some_and(is_id) && self.uniformity.value(bound).is_empty()
    }

    /// The value of a condition that leads to more loads, if it looks like a test of bounds.
    fn likely_truth(&self, condition: Value, arms: [Region; 2]) -> Option<bool> {
        let kernel = &*self.b.kernel;
        let [if_false, if_true] =
            arms.map(|arm| kernel.walk(arm).filter(|&inst| is_costly_read(kernel, inst)).count());
        Some(if_true > if_false)
            .filter(|&truth| if_true != if_false && self.holds_inside(condition, truth, MAX_DEPTH))
    }

    /// Whether a condition can be expected to have a value for all neighbours, away from edges.
    fn holds_inside(&self, condition: Value, truth: bool, depth: u32) -> bool {
        if self.uniformity.value(condition).is_empty() {
            return true;
        }
        let Some((op, operands)) = self.b.kernel.as_op(condition).filter(|_| depth > 0) else {
            return false;
        };
        let follow_ids = || operands.iter().all(|&operand| self.follows_ids(operand, MAX_DEPTH));
        match op {
            Op::Not => self.holds_inside(operands[0], !truth, depth - 1),
            Op::And | Op::Or | Op::All | Op::Any => {
                operands.iter().all(|&part| self.holds_inside(part, truth, depth - 1))
            }
            Op::Lt | Op::Le | Op::Gt | Op::Ge => follow_ids(),
            Op::Eq | Op::Ne => truth == (op == Op::Ne) && follow_ids(),
            _ => false,
        }
    }

    /// Whether a number changes steadily with the ids, unlike data or an id's low bits.
    fn follows_ids(&self, value: Value, depth: u32) -> bool {
        let kernel = &*self.b.kernel;
        let by_definition = |inst: Inst| match kernel[inst].kind {
            InstKind::Op { op: Op::And | Op::Or | Op::Xor, .. } => false,
            InstKind::Op { op: Op::Mod | Op::Rem, .. }
                if kernel.as_constant(kernel[inst].args[1]).is_some() =>
            {
                false
            }
            _ => {
                is_pure(kernel, inst)
                    && kernel[inst].args.iter().all(|&arg| self.follows_ids(arg, depth - 1))
            }
        };
        self.uniformity.value(value).is_empty()
            || (depth > 0 && kernel.definition(value).is_some_and(by_definition))
    }
}

fn is_costly_read(kernel: &Kernel, inst: Inst) -> bool {
    plain_read(kernel, inst).is_some() && !is_pure(kernel, inst)
}

/// Splits "`condition` is `truth`" into parts that must all hold.
fn conjuncts(
    kernel: &Kernel,
    condition: Value,
    truth: bool,
    depth: u32,
    parts: &mut Vec<(Value, bool)>,
) {
    match kernel.as_op(condition).filter(|_| depth > 0) {
        Some((Op::Not, &[inner])) => conjuncts(kernel, inner, !truth, depth - 1, parts),
        Some((op @ (Op::And | Op::Or), operands)) if truth == (op == Op::And) => {
            operands.iter().for_each(|&part| conjuncts(kernel, part, truth, depth - 1, parts));
        }
        _ => parts.push((condition, truth)),
    }
}
