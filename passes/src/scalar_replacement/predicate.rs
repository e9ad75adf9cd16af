//! The exact condition under which a stretch of code makes some access, if it is known beforehand.
//!
//! The walk runs backward, and carries the answer for the code that follows. It takes every loop to
//! end, as a valid program's must.

use std::ops::Range;

use cranelift_entity::EntitySet;
use kerneline_ir::{Builder, Inst, InstKind, Kernel, Op, Region, Terminator, Value};
use rustc_hash::FxHashMap;

use crate::analysis::loops::TestedLoop;
use crate::analysis::pressure::Pressure;
use crate::analysis::ready::{Ahead, Readiness};

/// A condition that takes longer to find costs more than it saves.
const MAX_STEPS: usize = 400;

/// A truth value, or a choice between two conditions. Equal ones are identical.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Predicate {
    Known(bool),
    Choice(usize),
}

pub(super) const NEVER: Predicate = Predicate::Known(false);

/// A `bool`, and when it is meant.
type Test = (Value, When);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum When {
    /// It is the same throughout the stretch.
    Always,
    FirstIteration(Inst),
    /// Only for a counted loop's own test, which then tells whether that iteration is made.
    SecondIteration(Inst),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Choice {
    test: Test,
    /// For false and for true.
    arms: [Predicate; 2],
}

/// Owns the choices.
#[derive(Default)]
pub(super) struct Predicates {
    choices: Vec<Choice>,
    interned: FxHashMap<Choice, usize>,
}

/// What all questions about one kernel share.
pub(super) struct Facts<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) pressure: &'a Pressure,
    pub(super) ready: &'a Readiness,
    /// The instructions that control may leave without reaching the next one.
    pub(super) escaping: &'a EntitySet<Inst>,
}

impl Predicates {
    fn top(&self, predicate: Predicate) -> Option<Choice> {
        match predicate {
            Predicate::Known(_) => None,
            Predicate::Choice(index) => Some(self.choices[index]),
        }
    }

    fn intern(&mut self, choice: Choice) -> Predicate {
        if choice.arms[0] == choice.arms[1] {
            return choice.arms[0];
        }
        Predicate::Choice(*self.interned.entry(choice).or_insert_with(|| {
            self.choices.push(choice);
            self.choices.len() - 1
        }))
    }

    /// When the first of `events` that runs in `stretch` is one marked true. They are in text order.
    pub(super) fn first_event(
        &mut self,
        facts: &Facts,
        stretch: &[Inst],
        events: &[(Inst, bool)],
    ) -> Option<Predicate> {
        let start = facts.pressure.place(stretch[0]).start;
        // The ordered form is the shorter one, unless many tests make it explode.
        [true, false].into_iter().find_map(|is_ordered| {
            let (after_label, steps_left) = (Vec::new(), MAX_STEPS);
            Question { facts, predicates: self, events, start, after_label, steps_left, is_ordered }
                .sequence(stretch, Some(NEVER))
        })
    }

    /// Emits a condition that was found for the stretch at `ahead`.
    pub(super) fn emit(
        &self,
        b: &mut Builder,
        ready: &Readiness,
        ahead: &mut Ahead,
        predicate: Predicate,
    ) -> Value {
        self.emit_once(b, ready, ahead, predicate, &mut FxHashMap::default())
    }

    fn emit_once(
        &self,
        b: &mut Builder,
        ready: &Readiness,
        ahead: &mut Ahead,
        predicate: Predicate,
        emitted: &mut FxHashMap<usize, Value>,
    ) -> Value {
        let index = match predicate {
            Predicate::Known(truth) => return b.constant(truth),
            Predicate::Choice(index) => index,
        };
        if let Some(&value) = emitted.get(&index) {
            return value;
        }
        let Choice { test: (condition, when), arms } = self.choices[index];
        let [otherwise, then] = arms.map(|arm| self.emit_once(b, ready, ahead, arm, emitted));
        let condition = match when {
            When::Always => ready.compute(b, ahead, condition),
            When::FirstIteration(entered) => ready.compute_on_entry(b, ahead, condition, entered),
            When::SecondIteration(entered) => {
                let counter = TestedLoop::of(b.kernel, entered)
                    .and_then(|tested| tested.counter(b.kernel))
                    .expect("the loop is as it was planned for");
                let [start, step, bound] = [counter.start, counter.step, counter.bound]
                    .map(|value| ready.compute(b, ahead, value));
                let second = b.op(counter.update, &[start, step]);
                b.op(counter.comparison, &[second, bound])
            }
        };
        let value = b.op(Op::Select, &[condition, then, otherwise]);
        emitted.insert(index, value);
        value
    }
}

/// `None` where the answer is not known before the stretch.
type Answer = Option<Predicate>;

struct Question<'a> {
    facts: &'a Facts<'a>,
    predicates: &'a mut Predicates,
    events: &'a [(Inst, bool)],
    /// The position where the stretch starts.
    start: u32,
    /// The answer for the code after each block and loop around the walk.
    after_label: Vec<(Inst, Answer)>,
    steps_left: usize,
    is_ordered: bool,
}

impl<'a> Question<'a> {
    fn sequence(&mut self, insts: &[Inst], after: Answer) -> Answer {
        // Most instructions neither hold an event nor escape, and pass the answer on.
        let Facts { pressure, escaping, .. } = *self.facts;
        let mut events = self.events;
        insts.iter().rfold(after, |after, &inst| {
            let place = pressure.place(inst);
            let position = |&(event, _): &(Inst, bool)| pressure.place(event).start;
            if events.last().is_some_and(|last| position(last) >= place.end) {
                events = &events[..events.partition_point(|it| position(it) < place.end)];
            }
            let has_event = events.last().is_some_and(|last| position(last) >= place.start);
            if has_event || escaping.contains(inst) { self.inst(inst, after) } else { after }
        })
    }

    fn region(&mut self, region: Region, after_yield: Answer) -> Answer {
        let after = self.after_end(region, after_yield);
        self.sequence(&self.facts.kernel[region].insts, after)
    }

    fn after_end(&self, region: Region, after_yield: Answer) -> Answer {
        match self.facts.kernel[region].end {
            Terminator::Yield(_) => after_yield,
            Terminator::Exit(label, _) => self
                .after_label
                .iter()
                .rfind(|(open, _)| *open == label)
                .map_or(Some(NEVER), |&(_, after)| after),
            Terminator::Return | Terminator::Unreachable => Some(NEVER),
        }
    }

    fn inst(&mut self, inst: Inst, after: Answer) -> Answer {
        let Facts { kernel, pressure, .. } = *self.facts;
        match kernel[inst].kind {
            InstKind::If { then, otherwise } => {
                let arms = [otherwise, then].map(|arm| self.region(arm, after));
                self.choice(kernel[inst].args[0], When::Always, arms)
            }
            InstKind::Block(body) | InstKind::Loop(body) => {
                self.after_label.push((inst, after));
                let answer = match TestedLoop::of(kernel, inst) {
                    Some(tested) => self.tested_loop(&tested, after),
                    None => self.region(body, after),
                };
                self.after_label.pop();
                answer
            }
            _ => self.events_in(pressure.place(inst)).first().map(|it| Predicate::Known(it.1)),
        }
    }

    fn events_in(&self, positions: Range<u32>) -> &'a [(Inst, bool)] {
        let before = |position| {
            self.events
                .partition_point(|&(event, _)| self.facts.pressure.place(event).start < position)
        };
        &self.events[before(positions.start)..before(positions.end)]
    }

    /// An answer that is known before the stretch is the same for every iteration. So an iteration that goes
    /// on to the next counts as leaving the loop, and only the first test matters.
    fn tested_loop(&mut self, tested: &TestedLoop, after: Answer) -> Answer {
        let insts = &self.facts.kernel[tested.body].insts;
        let entered = self
            .sequence(&insts[tested.test_at + 1..], self.after_end(tested.body, after))
            .or_else(|| self.all_iterations_but_one(tested, after));
        let arms = if tested.stays_if { [after, entered] } else { [entered, after] };
        let after_head = self.choice(tested.condition, When::FirstIteration(tested.inst), arms);
        self.sequence(&insts[..tested.test_at], after_head)
    }

    /// The answer for a loop that has been entered, and whose events all lie under `if (j != i)`,
    /// as in a sum over all other particles. One of its first two iterations passes that test.
    fn all_iterations_but_one(&mut self, tested: &TestedLoop, after: Answer) -> Answer {
        let Facts { kernel, pressure, ready, escaping } = *self.facts;
        let (counter, iteration) =
            (tested.counter(kernel)?, &kernel[tested.body].insts[tested.test_at + 1..]);
        let events = self.events_in(pressure.place(tested.inst)).len();
        let branch =
            *iteration.iter().find(|&&inst| !self.events_in(pressure.place(inst)).is_empty())?;
        let InstKind::If { then, otherwise } = kernel[branch].kind else { return None };
        let condition = kernel[branch].args[0];
        let (op @ (Op::Eq | Op::Ne), &[a, b]) = kernel.as_op(condition)? else { return None };
        let (usual, skipped) =
            (if op == Op::Ne { then } else { otherwise }, if a == counter.param { b } else { a });
        let (first, last) = (*kernel[usual].insts.first()?, *kernel[usual].insts.last()?);
        let fits = [a, b].contains(&counter.param)
            && counter.stride(kernel)? != 0
            && !counter.saturates
            && [skipped, counter.start, counter.bound]
                .iter()
                .all(|&value| ready.is_ready(value, self.start))
            && !iteration.iter().any(|&inst| escaping.contains(inst))
            && self.events_in(pressure.place(first).start..pressure.place(last).end).len()
                == events;
        let passed = fits.then(|| self.region(usual, after))?;
        let later =
            self.test((tested.condition, When::SecondIteration(tested.inst)), [after?, passed?]);
        let arms = if op == Op::Ne { [later, passed] } else { [passed, later] };
        self.choice(condition, When::FirstIteration(tested.inst), arms)
    }

    fn choice(&mut self, condition: Value, when: When, arms: [Answer; 2]) -> Answer {
        let (kernel, arms) = (self.facts.kernel, [arms[0]?, arms[1]?]);
        if arms[0] == arms[1] {
            return Some(arms[0]);
        }
        let is_ready = match when {
            When::Always => self.facts.ready.is_ready(condition, self.start),
            When::FirstIteration(entered) | When::SecondIteration(entered) => {
                self.facts.ready.is_ready_on_entry(kernel, condition, entered, self.start)
            }
        };
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| is_ready)?;
        let [otherwise, then] = arms.map(Some);
        let definition = kernel.as_op(condition).filter(|_| self.is_ordered);
        let mut part = |part, arms| self.choice(part, when, arms);
        match definition {
            Some((Op::Not, &[inner])) => part(inner, [then, otherwise]),
            Some((Op::And, &[a, b])) => {
                part(b, [otherwise, then]).and_then(|rest| part(a, [otherwise, Some(rest)]))
            }
            Some((Op::Or, &[a, b])) => {
                part(b, [otherwise, then]).and_then(|rest| part(a, [Some(rest), then]))
            }
            _ => self.test((condition, when), arms),
        }
    }

    /// A choice by one test. The ordered form makes each test once, so that equal conditions are identical.
    fn test(&mut self, test: Test, arms: [Predicate; 2]) -> Answer {
        self.steps_left = self.steps_left.checked_sub(1)?;
        let tops = arms.map(|arm| self.predicates.top(arm).filter(|_| self.is_ordered));
        let first = tops.iter().flatten().fold(test, |first, top| first.min(top.test));
        let given = |arm: usize, truth: usize| {
            tops[arm].filter(|top| top.test == first).map_or(arms[arm], |top| top.arms[truth])
        };
        let arms = match first == test {
            true => [given(0, 0), given(1, 1)],
            false => [
                self.test(test, [given(0, 0), given(1, 0)])?,
                self.test(test, [given(0, 1), given(1, 1)])?,
            ],
        };
        Some(self.predicates.intern(Choice { test: first, arms }))
    }
}
