//! Loop-invariant code motion (LICM): moves loads and arithmetic that are the same in every iteration
//! out of their loop.
//!
//! Arithmetic can't fault. A load is invariant if its address is, and no write in the loop may overlap it.
//! A load moves only if the loop would have made it, or it is proven in bounds and nothing writes
//! it. So where a loop may make no iteration, the loads go under a copy of its first test:
//!
//! ```text
//! for (j = 0; j < n; j++)          if (0 < n) {
//!     sum += a[i] * b[j];     =>       x = a[i];
//!                                      for (j = 0; j < n; j++) sum += x * b[j];
//!                                  }
//! ```

use kerneline_ir::{Cursor, Inst, InstKind, Kernel, Region, Substitution, Terminator, Value};
use rustc_hash::FxHashSet;

use crate::analysis::bounds::Lengths;
use crate::analysis::effects::{is_pure, plain_read};
use crate::analysis::loops::TestedLoop;
use crate::analysis::pressure::{Pressure, weight};
use crate::context::Context;
use crate::overlaps::{Overlaps, Writes};

/// Returns whether a load moved.
pub(crate) fn hoist_invariants(kernel: &mut Kernel, context: &mut Context) -> bool {
    let (overlaps, pressure) = (Overlaps::new(kernel, context), Pressure::of(kernel));
    let body = kernel.body;
    let mut licm = Licm {
        kernel,
        context,
        overlaps,
        pressure,
        lengths: Lengths::default(),
        moved_load: false,
    };
    licm.region(body);
    licm.moved_load
}

struct Licm<'a, 's> {
    kernel: &'a mut Kernel,
    context: &'a mut Context<'s>,
    overlaps: Overlaps,
    pressure: Pressure,
    lengths: Lengths,
    moved_load: bool,
}

/// When an instruction of a loop is certain to run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Certainty {
    OnEntry,
    AfterFirstTest,
    Never,
}

/// What is known of one loop.
struct LoopFacts {
    inst: Inst,
    /// The test that can be copied to guard the loop.
    test: Option<TestedLoop>,
    writes: Writes,
    /// The values that may differ between iterations.
    varying: FxHashSet<Value>,
    /// The instructions that could move, in order.
    invariant: Vec<(Inst, Certainty)>,
}

impl Licm<'_, '_> {
    fn region(&mut self, region: Region) {
        self.lengths.enter();
        let mut cursor = Cursor::new(self.kernel, region);
        while let Some(inst) = cursor.take_next() {
            // Inner loops go first, so that what leaves one can leave the next too.
            self.kernel[inst].kind.regions().for_each(|inner| self.region(inner));
            self.lengths.learn(self.kernel, inst);
            match self.kernel[inst].kind {
                InstKind::Loop(body) => self.hoist(inst, body, &mut cursor),
                _ => cursor.insert(inst),
            }
        }
        cursor.finish(self.kernel);
        self.lengths.leave();
    }

    fn hoist(&mut self, inst: Inst, body: Region, cursor: &mut Cursor) {
        let mut facts = LoopFacts {
            inst,
            test: TestedLoop::of(self.kernel, inst),
            writes: self.overlaps.writes(self.kernel, &[inst]),
            varying: FxHashSet::default(),
            invariant: Vec::new(),
        };
        self.lengths.enter();
        self.classify(body, Certainty::OnEntry, &mut facts);
        self.lengths.leave();
        let moving = self.choose(&facts, body);
        self.kernel.retain(body, &|_, inner| !moving.contains(&inner));
        let (mut guarded, mut needs_guard) = (Vec::new(), false);
        for &(moved, certainty) in
            facts.invariant.iter().filter(|(moved, _)| moving.contains(moved))
        {
            if !is_pure(self.kernel, moved) {
                let reason = "it is the same in every iteration, and now comes before the loop at";
                self.context.journal.moved(self.kernel, moved, reason, self.kernel[inst].span);
                needs_guard |= certainty == Certainty::AfterFirstTest;
                self.moved_load = true;
            }
            // What follows a guarded load may use it, so it goes under the guard too.
            if needs_guard { guarded.push(moved) } else { cursor.insert(moved) }
        }
        match TestedLoop::of(self.kernel, inst).filter(|_| needs_guard) {
            Some(test) => guard(self.kernel, &test, guarded, cursor),
            None => cursor.insert(inst),
        }
    }

    /// Sorts a region's instructions into varying and invariant ones.
    fn classify(&mut self, region: Region, mut certainty: Certainty, facts: &mut LoopFacts) {
        facts.varying.extend(&self.kernel[region].params);
        for at in 0..self.kernel[region].insts.len() {
            let inst = self.kernel[region].insts[at];
            if self.kernel[inst].args.iter().all(|arg| !facts.varying.contains(arg))
                && self.can_move(inst, certainty, facts)
            {
                facts.invariant.push((inst, certainty));
                continue;
            }
            facts.varying.extend(&self.kernel[inst].results);
            let inside = if matches!(self.kernel[inst].kind, InstKind::Block(_)) {
                certainty
            } else {
                Certainty::Never
            };
            self.kernel[inst].kind.regions().for_each(|inner| self.classify(inner, inside, facts));
            if facts.test.is_some_and(|test| test.body == region && test.test_at == at) {
                certainty = Certainty::AfterFirstTest;
            } else if certainty != Certainty::Never && self.kernel.may_escape(inst) {
                certainty = Certainty::Never;
            } else if certainty == Certainty::OnEntry && !is_pure(self.kernel, inst) {
                // A guard would have to repeat it.
                facts.test = None;
            }
        }
    }

    fn can_move(&mut self, inst: Inst, certainty: Certainty, facts: &LoopFacts) -> bool {
        if is_pure(self.kernel, inst) {
            return true;
        }
        let Some(memory) = plain_read(self.kernel, inst) else { return false };
        // A load that the loop might not make must neither leave its buffer nor race with a write.
        let is_harmless =
            || !self.overlaps.aliases.may_race(memory) && self.lengths.covers(self.kernel, inst);
        if (certainty == Certainty::Never && !is_harmless())
            || self.overlaps.may_overwrite(self.kernel, &facts.writes, inst)
        {
            return false;
        }
        if !self.reserve(facts.inst, inst, self.context.profile.registers) {
            self.context.journal.over_budget(self.kernel, inst, self.kernel[facts.inst].span);
            return false;
        }
        self.lengths.learn(self.kernel, inst);
        true
    }

    fn reserve(&mut self, around: Inst, inst: Inst, budget: u32) -> bool {
        let registers = weight(self.kernel, self.kernel[inst].results[0]);
        self.pressure.reserve(self.pressure.place(around), registers, budget)
    }

    /// All the invariant loads, the arithmetic that there are registers for, and what those need.
    fn choose(&mut self, facts: &LoopFacts, body: Region) -> FxHashSet<Inst> {
        let invariant: FxHashSet<Inst> = facts.invariant.iter().map(|&(inst, _)| inst).collect();
        let mut used_inside = FxHashSet::<Value>::default();
        for region in self.kernel.walk_regions(body) {
            let staying = self.kernel[region].insts.iter().filter(|inst| !invariant.contains(inst));
            used_inside.extend(
                staying
                    .flat_map(|&inst| &self.kernel[inst].args)
                    .chain(self.kernel[region].end.values()),
            );
        }
        let mut moving = FxHashSet::default();
        for &(inst, _) in &facts.invariant {
            let is_wanted = used_inside.contains(&self.kernel[inst].results[0]);
            if !is_pure(self.kernel, inst)
                || (is_wanted
                    && self.reserve(facts.inst, inst, self.context.profile.arithmetic_registers))
            {
                moving.insert(inst);
            }
        }
        // Backwards, so that the operands of operands are reached.
        for &(inst, _) in facts.invariant.iter().rev() {
            if moving.contains(&inst) {
                moving.extend(
                    self.kernel[inst]
                        .args
                        .iter()
                        .filter_map(|&arg| self.kernel.definition(arg))
                        .filter(|def| invariant.contains(def)),
                );
            }
        }
        moving
    }
}

/// Appends `if (first test) { hoisted; loop }`.
fn guard(kernel: &mut Kernel, test: &TestedLoop, mut hoisted: Vec<Inst>, cursor: &mut Cursor) {
    let mut first_iteration = Substitution::default();
    first_iteration.insert_all(&kernel[test.body].params, &kernel[test.inst].args);
    for at in 0..test.test_at {
        cursor.insert(kernel.copy_inst(kernel[test.body].insts[at], &mut first_iteration));
    }
    let (entered, skipped) = (kernel.make_region(), kernel.make_region());
    let (then, otherwise) = if test.stays_if { (entered, skipped) } else { (skipped, entered) };
    let guard = kernel.make_inst(
        InstKind::If { then, otherwise },
        &[first_iteration.get(test.condition)],
        kernel[test.inst].span,
    );
    kernel[guard].results = kernel.renew_results(test.inst, guard);
    hoisted.push(test.inst);
    kernel[entered].insts = hoisted;
    kernel[entered].end = Terminator::Yield(kernel[test.inst].results.clone());
    // A loop that makes no iteration gives what its first test would have left with.
    kernel[skipped].end =
        Terminator::Yield(first_iteration.get_all(kernel[test.leaving].end.values()));
    cursor.insert(guard);
}
