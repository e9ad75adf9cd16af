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

/// A condition of more tests costs more than it saves.
const MAX_TESTS: usize = 32;

/// A truth value, or a choice between two conditions. Equal ones are identical.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Predicate {
    Known(bool),
    Choice(usize),
}

pub(super) const NEVER: Predicate = Predicate::Known(false);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Choice {
    condition: Value,
    /// The loop in whose first round the condition is meant.
    on_entry_of: Option<Inst>,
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
    /// When the first of `events` that runs in `stretch` is one marked true. They are in text order.
    pub(super) fn first_event(
        &mut self,
        facts: &Facts,
        stretch: &[Inst],
        events: &[(Inst, bool)],
    ) -> Option<Predicate> {
        let start = facts.pressure.place(stretch[0]).start;
        Question { facts, predicates: self, events, start, after_label: Vec::new(), tests: 0 }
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
        let Choice { condition, on_entry_of, arms } = self.choices[index];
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
    tests: usize,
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
        let arms = [arms[0]?, arms[1]?];
        if arms[0] == arms[1] {
            return Some(arms[0]);
        }
        let is_ready = match on_entry_of {
            Some(entered) => self.facts.ready.is_ready_on_entry(
                self.facts.kernel,
                condition,
                entered,
                self.start,
            ),
            None => self.facts.ready.is_ready(condition, self.start),
        };
        self.tests += 1;
        (is_ready && self.tests <= MAX_TESTS).then(|| {
            let Predicates { choices, interned } = &mut *self.predicates;
            Predicate::Choice(
                *interned.entry(Choice { condition, on_entry_of, arms }).or_insert_with_key(
                    |&choice| {
                        choices.push(choice);
                        choices.len() - 1
                    },
                ),
            )
        })
    }
}
