//! Removes blocks and loops that `if`s and straight code can stand for.

use kerneline_ir::{Cursor, Inst, InstKind, Kernel, Region, Substitution, Terminator, ValueDef};

use super::Simplifier;

/// A block with more exits stays, since each exit becomes a level of nesting.
const MAX_NESTED_EXITS: usize = 8;

impl Simplifier<'_> {
    pub(super) fn repeat(
        &mut self,
        inst: Inst,
        body: Region,
        cursor: &mut Cursor,
    ) -> Option<Terminator> {
        let (params, starts) = (self.kernel[body].params.clone(), self.kernel[inst].args.clone());
        let Terminator::Yield(next) = self.renamed.terminator(&self.kernel[body].end) else {
            // It never makes a second iteration.
            self.rename(&params, &starts);
            self.kernel[body].params.clear();
            self.kernel[inst].args.clear();
            self.kernel[inst].kind = InstKind::Block(body);
            return self.block(inst, body, cursor);
        };
        for ((&param, &start), next) in params.iter().zip(&starts).zip(next) {
            // A parameter that every iteration hands on unchanged is its first value.
            if next == param || next == start {
                self.rename(&[param], &[start]);
            }
        }
        self.region(body);
        cursor.insert(inst);
        (!self.exits.contains_key(&inst)).then_some(Terminator::Unreachable)
    }

    pub(super) fn block(
        &mut self,
        inst: Inst,
        body: Region,
        cursor: &mut Cursor,
    ) -> Option<Terminator> {
        self.region(body);
        let exits = self.exits.get(&inst).copied().unwrap_or(0);
        let tail = Tail { label: inst };
        if exits > 0
            && (exits > MAX_NESTED_EXITS
                || !tail.holds_exits(self.kernel, &self.kernel[body].insts, false))
        {
            cursor.insert(inst);
            return None;
        }
        if exits > 0 {
            tail.turn_exits_into_yields(self.kernel, body);
        }
        cursor.inline(self.kernel, body);
        match self.kernel[body].end.clone() {
            Terminator::Yield(values) => {
                self.rename(&self.kernel[inst].results.clone(), &values);
                None
            }
            end => Some(end),
        }
    }
}

/// Turns `if (c) { a; exit } b` at the end of a block into `if (c) { a } else { b }`.
struct Tail {
    label: Inst,
}

impl Tail {
    fn ends_in_exit(&self, kernel: &Kernel, region: Region) -> bool {
        matches!(kernel[region].end, Terminator::Exit(label, _) if label == self.label)
    }

    fn has_exit(&self, kernel: &Kernel, inst: Inst) -> bool {
        let has_inside =
            |region| kernel.walk_regions(region).any(|inner| self.ends_in_exit(kernel, inner));
        kernel[inst].kind.regions().any(has_inside)
    }

    /// Whether the exits in some instructions can all become yields, with no instruction copied.
    /// `is_followed` tells whether more instructions come after these.
    fn holds_exits(&self, kernel: &Kernel, insts: &[Inst], is_followed: bool) -> bool {
        insts.iter().enumerate().filter(|&(_, &inst)| self.has_exit(kernel, inst)).all(
            |(at, &inst)| {
                let InstKind::If { then, otherwise } = kernel[inst].kind else { return false };
                let is_followed = is_followed || at + 1 < insts.len();
                let arm_holds = |arm: Region| {
                    self.holds_exits(kernel, &kernel[arm].insts, is_followed && kernel.yields(arm))
                };
                !(is_followed && kernel.yields(then) && kernel.yields(otherwise))
                    && arm_holds(then)
                    && arm_holds(otherwise)
            },
        )
    }

    fn turn_exits_into_yields(&self, kernel: &mut Kernel, region: Region) {
        if self.ends_in_exit(kernel, region) {
            kernel[region].end = Terminator::Yield(kernel[region].end.values().into());
        }
        let Some(at) = kernel[region].insts.iter().position(|&inst| self.has_exit(kernel, inst))
        else {
            return;
        };
        let branch = kernel[region].insts[at];
        let mut rest = kernel[region].insts.split_off(at + 1);
        let (joined, end) =
            (std::mem::take(&mut kernel[branch].results), kernel[region].end.clone());
        for arm in kernel[branch].kind.regions() {
            if kernel.yields(arm) {
                let mut renamed = Substitution::default();
                renamed.insert_all(&joined, kernel[arm].end.values());
                let mut cursor = Cursor::at_end(kernel, arm);
                cursor.before.append(&mut rest);
                cursor.terminate(kernel, end.clone());
                kernel.substitute(arm, &renamed);
            }
            self.turn_exits_into_yields(kernel, arm);
        }
        let models = kernel[self.label].results.clone();
        kernel[branch].results = models
            .iter()
            .map(|&model| kernel.make_value_like(model, ValueDef::Result(branch)))
            .collect();
        kernel[region].end = Terminator::Yield(kernel[branch].results.clone());
    }
}
