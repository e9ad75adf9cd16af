//! Opened `if`s and blocks, and the flags that say who is in them.

use kerneline_ir::{Inst, InstKind, Op, Place, Precision, Region, Terminator, Type, Value};

use super::Emitter;

/// A region that all invocations go through.
pub(super) struct Scope {
    /// Whether the source would have this invocation here.
    flag: Place,
    /// The block or loop, if it is the body of one.
    label: Option<Inst>,
}

/// The results of an opened construct.
#[derive(Clone)]
pub(super) struct Outcome {
    places: Vec<Place>,
    /// Whether some invocations may have theirs already.
    is_given: bool,
}

impl Emitter<'_, '_> {
    pub(super) fn whole(&mut self, body: Region) {
        let all = self.b.constant(true);
        self.scoped(all, None, |this| this.sequence(&this.b.kernel[body].insts.clone()));
    }

    pub(super) fn is_active(&mut self) -> Value {
        self.b.load(&self.scopes[self.scopes.len() - 1].flag)
    }

    fn scoped(&mut self, active: Value, label: Option<Inst>, emit: impl FnOnce(&mut Self)) {
        let flag = self.b.local("is_active", Type::BOOL, Precision::High);
        self.b.store(&flag, active);
        self.scopes.push(Scope { flag, label });
        emit(self);
        self.scopes.pop();
    }

    /// Emits instructions of an opened region, and the stages between them.
    pub(super) fn sequence(&mut self, insts: &[Inst]) {
        let mut pending = 0;
        for (at, &inst) in insts.iter().enumerate() {
            if let Some(&stage) = self.stages.get(&(inst, false)) {
                self.guarded(&insts[std::mem::replace(&mut pending, at)..at]);
                self.fill(stage, &mut self.point(inst));
            }
            if self.opened.contains(&inst) || self.only_leaves(inst) {
                self.guarded(&insts[std::mem::replace(&mut pending, at + 1)..at]);
                self.open(inst);
            }
        }
        self.guarded(&insts[pending..]);
    }

    /// Whether it is an `if` such as an early return, which becomes mere arithmetic on flags.
    fn only_leaves(&self, inst: Inst) -> bool {
        let (kernel, kind) = (&*self.b.kernel, &self.b.kernel[inst].kind);
        matches!(kind, InstKind::If { .. })
            && kind.regions().all(|arm| kernel[arm].insts.is_empty())
            && !kind.regions().all(|arm| kernel.yields(arm))
    }

    fn open(&mut self, inst: Inst) {
        let data = self.b.kernel[inst].clone();
        self.b.span = data.span;
        let variable = |&result: &Value| {
            let zero = self.zero_like(result);
            self.variable(result, zero)
        };
        let places: Vec<Place> = data.results.iter().map(variable).collect();
        self.outcomes.insert(inst, Outcome { places: places.clone(), is_given: false });
        let active = self.is_active();
        match data.kind {
            InstKind::If { then, otherwise }
                if self.opened.contains(&inst) && self.facts.is_ready(data.args[0], inst) =>
            {
                let condition = self.common(data.args[0], &mut self.point(inst));
                self.b.begin_if(condition);
                self.arm(inst, then);
                self.b.begin_else();
                self.outcomes.entry(inst).and_modify(|outcome| outcome.is_given = false);
                self.arm(inst, otherwise);
                self.b.end();
            }
            InstKind::If { then, otherwise } => {
                let holds = self.map.get(data.args[0]);
                for (arm, condition) in [(then, holds), (otherwise, self.b.op(Op::Not, &[holds]))] {
                    let data = self.b.kernel[arm].clone();
                    if data.insts.is_empty() && self.ends_innermost(&data.end) {
                        self.leave(&data.end, Some(condition));
                        continue;
                    }
                    let active = self.b.op(Op::And, &[active, condition]);
                    self.scoped(active, None, |this| this.arm(inst, arm));
                }
            }
            InstKind::Block(body) => self.scoped(active, Some(inst), |this| this.arm(inst, body)),
            InstKind::Loop(body) => {
                self.scoped(active, Some(inst), |this| this.open_loop(inst, body))
            }
            _ => unreachable!("only constructs are opened"),
        }
        self.bind(&data.results, &places);
    }

    /// Whether a terminator only clears the innermost flag, so that idle invocations may take it too.
    fn ends_innermost(&self, end: &Terminator) -> bool {
        match (end, &self.scopes[..]) {
            (Terminator::Exit(label, values), [.., scope]) => {
                values.is_empty() && scope.label == Some(*label)
            }
            (end, scopes) => *end == Terminator::Return && scopes.len() == 1,
        }
    }

    fn arm(&mut self, owner: Inst, region: Region) {
        let data = self.b.kernel[region].clone();
        self.sequence(&data.insts);
        match &data.end {
            Terminator::Yield(values) => self.conclude(owner, values),
            end => self.leave_if_active(end),
        }
    }

    /// Gives results to the invocations that get to the end of a construct.
    pub(super) fn conclude(&mut self, inst: Inst, values: &[Value]) {
        // What idle invocations are given first is replaced later, or never used.
        let only = self.outcomes[&inst].is_given.then(|| self.is_active());
        self.give(inst, values, only);
    }

    fn give(&mut self, inst: Inst, values: &[Value], only: Option<Value>) {
        let outcome = self.outcomes.get_mut(&inst).expect("it was opened");
        outcome.is_given = true;
        let (places, only) = (outcome.places.clone(), only.filter(|_| !values.is_empty()));
        only.into_iter().for_each(|condition| self.b.begin_if(condition));
        self.store_all(&places, values);
        only.into_iter().for_each(|_| self.b.end());
    }

    pub(super) fn leave_if_active(&mut self, end: &Terminator) {
        let active = self.is_active();
        self.leave(end, Some(active));
    }

    /// If a terminator leaves opened regions, makes the invocation idle in them and returns true.
    /// `only` says whether it takes the terminator, where idle invocations get here too.
    pub(super) fn leave(&mut self, end: &Terminator, only: Option<Value>) -> bool {
        let outermost = match end {
            Terminator::Return => 0,
            Terminator::Exit(label, values) => {
                let Some(at) = self.scopes.iter().rposition(|scope| scope.label == Some(*label))
                else {
                    return false;
                };
                self.give(*label, values, only);
                at
            }
            Terminator::Yield(_) | Terminator::Unreachable => return false,
        };
        let stays = only.map(|leaves| self.b.op(Op::Not, &[leaves]));
        for Scope { flag, .. } in &self.scopes[outermost..] {
            let active =
                stays.map(|stays| [self.b.load(flag), stays]).map(|both| self.b.op(Op::And, &both));
            let active = active.unwrap_or_else(|| self.b.constant(false));
            self.b.store(flag, active);
        }
        true
    }
}
