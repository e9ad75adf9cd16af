//! Turns small `if`s into selects, and joins `if`s that test the same thing.

use kerneline_ir::{
    Cursor, Inst, InstKind, Kernel, Op, Region, Substitution, Terminator, ValueDef,
};

use super::Simplifier;
use super::guards::{join_returns, returns_if};
use crate::analysis::effects::is_pure;

/// The most instructions, and results, of an `if` that become selects.
const MAX_SPECULATED: usize = 8;
const MAX_SELECTS: usize = 4;

/// The most operands of one `&&` or `||` that become nested `if`s.
const MAX_THREADED: usize = 16;

impl Simplifier<'_> {
    /// Appends an `if` whose arms are already simple.
    pub(super) fn branch(&mut self, inst: Inst, cursor: &mut Cursor) {
        if let Some((Op::Not, &[inner])) = self.kernel.as_op(self.kernel[inst].args[0]) {
            let negation = std::mem::replace(&mut self.kernel[inst].args[0], inner);
            let [otherwise, then] = arms(self.kernel, inst);
            self.kernel[inst].kind = InstKind::If { then: otherwise, otherwise: then };
            let is_spent = |last: &mut Inst| {
                self.kernel[*last].results[..] == [negation] && self.uses[negation] == 1
            };
            if cursor.before.pop_if(is_spent).is_none() {
                self.uses[inner] += 1;
            }
        }
        self.settle_yielded_condition(inst);
        if is_small_and_pure(self.kernel, inst) {
            return self.select(inst, cursor);
        }
        self.bring_together(inst, cursor);
        self.append_branch(inst, cursor, MAX_THREADED);
    }

    /// An arm that yields the condition itself knows it. SPIR-V spells `&&` and `||` in that way.
    fn settle_yielded_condition(&mut self, inst: Inst) {
        let condition = self.kernel[inst].args[0];
        for (arm, truth) in arms(self.kernel, inst).into_iter().zip([false, true]) {
            let Terminator::Yield(mut values) = self.kernel[arm].end.clone() else { continue };
            for value in values.iter_mut().filter(|value| **value == condition) {
                *value = self.kernel.constant(truth);
                self.uses[condition] -= 1;
            }
            self.kernel[arm].end = Terminator::Yield(values);
        }
    }

    /// If an `if` can be joined with an earlier one, moves the little that lies between them up.
    fn bring_together(&mut self, inst: Inst, cursor: &mut Cursor) {
        let kernel = &*self.kernel;
        let between = cursor
            .before
            .iter()
            .rev()
            .take(MAX_SPECULATED)
            .take_while(|&&other| is_cheap(kernel, other))
            .count();
        let Some(at) = cursor.before.len().checked_sub(between + 1) else { return };
        let earlier = &kernel[cursor.before[at]];
        let is_independent =
            |&other: &Inst| kernel[other].args.iter().all(|arg| !earlier.results.contains(arg));
        if returns_if(kernel, cursor.before[at]).is_some() && returns_if(kernel, inst).is_some() {
            let earlier = cursor.before.remove(at);
            let either = join_returns(self.kernel, earlier, inst, cursor);
            self.uses[either] = 1;
        } else if matches!(earlier.kind, InstKind::If { .. })
            && earlier.args == kernel[inst].args
            && cursor.before[at + 1..].iter().all(is_independent)
        {
            cursor.before[at..].rotate_left(1);
        }
    }

    fn append_branch(&mut self, inst: Inst, cursor: &mut Cursor, depth: usize) {
        let earlier = cursor
            .before
            .last()
            .copied()
            .filter(|&last| matches!(self.kernel[last].kind, InstKind::If { .. }));
        match earlier.filter(|&earlier| {
            arms(self.kernel, earlier).iter().all(|&arm| self.kernel.yields(arm))
        }) {
            Some(earlier) if self.kernel[earlier].args == self.kernel[inst].args => {
                self.merge(earlier, inst)
            }
            Some(earlier) if depth > 0 && self.thread(earlier, inst, depth - 1) => {
                cursor.before.pop();
                self.append_branch(earlier, cursor, depth - 1);
            }
            _ => {
                cursor.insert(inst);
                // After an arm that leaves, the other one needs no nesting.
                let [a, b] = arms(self.kernel, inst);
                let rest = if self.kernel.yields(a) { a } else { b };
                if self.kernel[inst].results.is_empty()
                    && self.kernel.yields(a) != self.kernel.yields(b)
                {
                    cursor.inline(self.kernel, rest);
                }
            }
        }
    }

    fn select(&mut self, inst: Inst, cursor: &mut Cursor) {
        let kernel = &mut *self.kernel;
        let [otherwise, then] = arms(kernel, inst);
        let (condition, span) = (kernel[inst].args[0], kernel[inst].span);
        cursor.inline(kernel, then);
        cursor.inline(kernel, otherwise);
        for (at, result) in kernel[inst].results.clone().into_iter().enumerate() {
            let operands =
                [condition, kernel[then].end.values()[at], kernel[otherwise].end.values()[at]];
            let select = kernel.make_inst(InstKind::op(Op::Select), &operands, span);
            kernel[select].results.push(result);
            kernel[result].def = ValueDef::Result(select);
            self.uses[condition] += 1;
            cursor.insert(select);
        }
    }

    /// Moves the arms of `later` to the ends of those of `earlier`, which has the same condition.
    fn merge(&mut self, earlier: Inst, later: Inst) {
        let kernel = &mut *self.kernel;
        for (first, second) in arms(kernel, earlier).into_iter().zip(arms(kernel, later)) {
            // Inside an arm, each result of `earlier` is what that arm yields.
            let mut renamed = Substitution::default();
            renamed.insert_all(&kernel[earlier].results, kernel[first].end.values());
            kernel.substitute(second, &renamed);
            for (&result, &value) in kernel[earlier].results.iter().zip(kernel[first].end.values())
            {
                self.uses[value] += self.uses[result];
            }
            let mut cursor = Cursor::at_end(kernel, first);
            cursor.inline(kernel, second);
            cursor.finish(kernel);
            kernel[first].end = match kernel[second].end.clone() {
                Terminator::Yield(values) => Terminator::Yield(
                    kernel[first].end.values().iter().copied().chain(values).collect(),
                ),
                end => end,
            };
        }
        for result in kernel[later].results.clone() {
            kernel[result].def = ValueDef::Result(earlier);
            kernel[earlier].results.push(result);
        }
    }

    /// Jump threading: turns `if (a || b) exit` into `if (a) exit; else if (b) exit`, so that what `b` loads serves
    /// the code after it. `earlier` is the `if` that computes the condition of `later`.
    fn thread(&mut self, earlier: Inst, later: Inst, depth: usize) -> bool {
        let kernel = &mut *self.kernel;
        let condition = kernel[later].args[0];
        if kernel[earlier].results[..] != [condition] || self.uses[condition] != 1 {
            return false;
        }
        let [a, b] = arms(kernel, earlier);
        let shortcut = [(a, b), (b, a)].into_iter().find_map(|(decided, open)| {
            let truth = kernel.as_constant(kernel[decided].end.values()[0])?.as_bool()?;
            let taken = arms(kernel, later)[usize::from(truth)];
            kernel[taken].insts.is_empty().then_some((decided, open, taken))
        });
        let Some((decided, open, taken)) = shortcut else { return false };
        kernel[decided].end = kernel[taken].end.clone();
        kernel[decided].end.values().iter().for_each(|&value| self.uses[value] += 1);
        if let Terminator::Exit(label, _) = kernel[decided].end {
            *self.exits.entry(label).or_default() += 1;
        }
        kernel[later].args[0] = kernel[open].end.values()[0];
        kernel[earlier].results = kernel.renew_results(later, earlier);
        kernel[open].end = Terminator::Yield(kernel[later].results.clone());
        let mut cursor = Cursor::at_end(kernel, open);
        self.append_branch(later, &mut cursor, depth);
        cursor.finish(self.kernel);
        true
    }
}

/// The arms of an `if`, for false and for true.
pub(super) fn arms(kernel: &Kernel, inst: Inst) -> [Region; 2] {
    match kernel[inst].kind {
        InstKind::If { then, otherwise } => [otherwise, then],
        _ => unreachable!("only an `if` has arms"),
    }
}

fn is_small_and_pure(kernel: &Kernel, inst: Inst) -> bool {
    let arms = arms(kernel, inst);
    kernel[inst].results.len() <= MAX_SELECTS
        && kernel[inst]
            .results
            .iter()
            .all(|&result| !kernel[result].ty.is_matrix() && !kernel[result].ty.scalar.is_opaque())
        && arms.iter().map(|&arm| kernel[arm].insts.len()).sum::<usize>() <= MAX_SPECULATED
        && arms.iter().all(|&arm| {
            kernel.yields(arm) && kernel[arm].insts.iter().all(|&inner| is_cheap(kernel, inner))
        })
}

/// Whether an instruction is pure, and takes about one step for each lane.
pub(super) fn is_cheap(kernel: &Kernel, inst: Inst) -> bool {
    use Op::*;
    match kernel[inst].kind {
        InstKind::Op { .. } if kernel[kernel[inst].results[0]].ty.is_matrix() => false,
        InstKind::Op { op, .. } => match op {
            Extract => kernel.as_constant(kernel[inst].args[1]).is_some(),
            Add | Sub | Mul | Neg | Abs | Min | Max | Clamp | And | Or | Xor | Not | Shl | Shr => {
                true
            }
            Eq | Ne | Lt | Le | Gt | Ge | Select | Any | All => true,
            Convert(_) | Bitcast(_) | Splat(_) | Construct(_) => true,
            _ => false,
        },
        _ => is_pure(kernel, inst),
    }
}
