//! The exact condition under which a stretch of code makes some access, if it is known beforehand.
//!
//! The walk runs backward, and carries the answer for the code that follows. It takes every loop to
//! end, as a valid program's must.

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

/// A `bool`, with the loop in whose first round it is meant.
type Test = (Value, Option<Inst>);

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
        Question {
            facts,
            predicates: self,
            events,
            start,
            after_label: Vec::new(),
            steps_left: MAX_STEPS,
        }
        .sequence(stretch, Some(NEVER))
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
        let Choice { test: (condition, on_entry_of), arms } = self.choices[index];
        let [otherwise, then] = arms.map(|arm| self.emit_once(b, ready, ahead, arm, emitted));
        let condition = match on_entry_of {
            Some(entered) => ready.compute_on_entry(b, ahead, condition, entered),
            None => ready.compute(b, ahead, condition),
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
}

impl Question<'_> {
    fn sequence(&mut self, insts: &[Inst], after: Answer) -> Answer {
        insts.iter().rfold(after, |after, &inst| self.inst(inst, after))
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
        let Facts { kernel, pressure, escaping, .. } = *self.facts;
        let place = pressure.place(inst);
        let next =
            self.events.partition_point(|&(event, _)| pressure.place(event).start < place.start);
        let event =
            self.events.get(next).filter(|&&(event, _)| pressure.place(event).start < place.end);
        if event.is_none() && !escaping.contains(inst) {
            return after;
        }
        match kernel[inst].kind {
            InstKind::If { then, otherwise } => {
                let arms = [otherwise, then].map(|arm| self.region(arm, after));
                self.choice(kernel[inst].args[0], None, arms)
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
            _ => event.map(|&(_, outcome)| Predicate::Known(outcome)),
        }
    }

    /// An answer that is known before the stretch is the same for every round. So a round that goes
    /// on to the next counts as leaving the loop, and only the first test matters.
    fn tested_loop(&mut self, tested: &TestedLoop, after: Answer) -> Answer {
        let insts = &self.facts.kernel[tested.body].insts;
        let entered =
            self.sequence(&insts[tested.test_at + 1..], self.after_end(tested.body, after));
        let arms = if tested.stays_if { [after, entered] } else { [entered, after] };
        let after_head = self.choice(tested.condition, Some(tested.inst), arms);
        self.sequence(&insts[..tested.test_at], after_head)
    }

    fn choice(&mut self, condition: Value, on_entry_of: Option<Inst>, arms: [Answer; 2]) -> Answer {
        let (kernel, arms) = (self.facts.kernel, [arms[0]?, arms[1]?]);
        if arms[0] == arms[1] {
            return Some(arms[0]);
        }
        let is_ready = match on_entry_of {
            Some(entered) => {
                self.facts.ready.is_ready_on_entry(kernel, condition, entered, self.start)
            }
            None => self.facts.ready.is_ready(condition, self.start),
        };
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| is_ready)?;
        let [otherwise, then] = arms.map(Some);
        let mut part = |part, arms| self.choice(part, on_entry_of, arms);
        match kernel.as_op(condition) {
            Some((Op::Not, &[inner])) => part(inner, [then, otherwise]),
            Some((Op::And, &[a, b])) => {
                part(b, [otherwise, then]).and_then(|rest| part(a, [otherwise, Some(rest)]))
            }
            Some((Op::Or, &[a, b])) => {
                part(b, [otherwise, then]).and_then(|rest| part(a, [Some(rest), then]))
            }
            _ => self.ordered((condition, on_entry_of), arms),
        }
    }

    /// A choice that makes each test once and in order, so that equal conditions are identical.
    fn ordered(&mut self, test: Test, arms: [Predicate; 2]) -> Answer {
        self.steps_left = self.steps_left.checked_sub(1)?;
        let tops = arms.map(|arm| self.predicates.top(arm));
        let first = tops.iter().flatten().fold(test, |first, top| first.min(top.test));
        let given = |arm: usize, truth: usize| {
            tops[arm].filter(|top| top.test == first).map_or(arms[arm], |top| top.arms[truth])
        };
        let arms = match first == test {
            true => [given(0, 0), given(1, 1)],
            false => [
                self.ordered(test, [given(0, 0), given(1, 0)])?,
                self.ordered(test, [given(0, 1), given(1, 1)])?,
            ],
        };
        Some(self.predicates.intern(Choice { test: first, arms }))
    }
}
