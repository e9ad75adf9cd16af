//! Copies the code between stages, under the flag as far as idle invocations could do harm in it.

use kerneline_ir::{Inst, InstKind, Terminator, Value, ValueDef, Values};

use super::Emitter;
use crate::analysis::effects::{is_pure, is_within_type};

impl Emitter<'_, '_> {
    /// Whether an invocation may run it on any operands: it ends, and only computes and reads in bounds.
    pub(super) fn is_harmless(&self, inst: Inst) -> bool {
        let kernel = &*self.b.kernel;
        let is_harmless = |inst: Inst| match &kernel[inst].kind {
            kind if kind.regions().any(|region| kernel[region].end == Terminator::Unreachable) => {
                false
            }
            InstKind::If { .. } | InstKind::Block(_) => true,
            InstKind::Loop(_) => {
                self.facts.counted.get(&inst).is_some_and(|counted| counted.iterations.is_some())
            }
            _ => {
                is_pure(kernel, inst)
                    || self.reads.get(&inst).is_some_and(|read| read.guess.is_none())
                    || self.facts.is_steady_load(kernel, inst) && is_within_type(kernel, inst)
            }
        };
        kernel.walk_insts(&[inst]).all(is_harmless) && !kernel.may_escape(inst)
    }

    /// Emits instructions that hold no stage.
    pub(super) fn guarded(&mut self, insts: &[Inst]) {
        let start = insts.iter().position(|&inst| !self.is_harmless(inst)).unwrap_or(insts.len());
        let end = insts[start..]
            .iter()
            .rposition(|&inst| !self.is_harmless(inst))
            .map_or(start, |last| start + last + 1);
        self.copy_all(&insts[..start], None);
        // One who leaves gets zeros for all that its guard computes, so common values need their own.
        let is_first_to_leave = |inst: Inst| {
            self.facts.uniformity.control(inst).is_empty() && self.b.kernel.may_escape(inst)
        };
        let parts: Vec<_> =
            insts[start..end].chunk_by(|_, &next| !is_first_to_leave(next)).collect();
        parts.into_iter().for_each(|part| self.if_active(part));
        self.copy_all(&insts[end..], None);
    }

    /// Idle invocations get zeros for the results.
    fn if_active(&mut self, insts: &[Inst]) {
        let (kernel, facts) = (&*self.b.kernel, self.facts);
        let end = facts.positions[insts[insts.len() - 1]].end;
        let is_wanted =
            |value: &Value| facts.last_uses[*value] > end || facts.common_after(*value).is_some();
        let results: Values =
            insts.iter().flat_map(|&inst| kernel[inst].results.clone()).filter(is_wanted).collect();
        let escapes = insts.iter().any(|&inst| kernel.may_escape(inst));
        let zeros: Values = results.iter().map(|&result| self.zero_like(result)).collect();
        let active = self.is_active();
        let guard = self.b.kernel.insts.next_key();
        self.b.begin_if(active);
        if escapes {
            let block = self.b.kernel.insts.next_key();
            self.b.begin_block();
            self.copy_all(insts, Some(&Terminator::Exit(block, zeros.clone())));
            self.b.terminate(Terminator::Yield(self.map.get_all(&results)));
            self.end_with(block, &results);
        } else {
            self.copy_all(insts, None);
        }
        self.b.terminate(Terminator::Yield(self.map.get_all(&results)));
        self.b.begin_else();
        self.b.terminate(Terminator::Yield(zeros));
        self.end_with(guard, &results);
    }

    /// Ends a construct, and gives it results that stand for values of the source.
    fn end_with(&mut self, inst: Inst, results: &[Value]) {
        self.b.end();
        self.b.kernel[inst].results = self.redefine(results, &ValueDef::Result(inst));
    }

    fn redefine(&mut self, values: &[Value], def: &ValueDef) -> Values {
        let new: Values =
            values.iter().map(|&value| self.b.kernel.make_value_like(value, def.clone())).collect();
        self.map.insert_all(values, &new);
        new
    }

    /// Copies instructions, with their reads redirected. One who leaves an opened region takes `way_out`.
    pub(super) fn copy_all(&mut self, insts: &[Inst], way_out: Option<&Terminator>) {
        for &inst in insts {
            self.b.span = self.b.kernel[inst].span;
            if let Some(&read) = self.reads.get(&inst) {
                self.read_tile(inst, read);
            } else if self.b.kernel[inst].kind.regions().next().is_some() {
                self.copy_construct(inst, way_out);
            } else {
                let copy = self.b.kernel.copy_inst(inst, &mut self.map);
                self.b.append(copy);
            }
        }
    }

    fn copy_construct(&mut self, inst: Inst, way_out: Option<&Terminator>) {
        let (data, copy) = (self.b.kernel[inst].clone(), self.b.kernel.insts.next_key());
        match data.kind {
            InstKind::If { .. } => self.b.begin_if(data.args[0]),
            InstKind::Block(_) => _ = self.b.begin_block(),
            _ => _ = self.b.begin_loop(),
        }
        self.b.kernel[copy].args = self.map.get_all(&data.args);
        self.map.relabel(inst, copy);
        for (at, (old, new)) in
            data.kind.regions().zip(self.b.kernel[copy].kind.regions()).enumerate()
        {
            if at > 0 {
                self.b.begin_else();
            }
            let old = self.b.kernel[old].clone();
            self.b.kernel[new].params = self.redefine(&old.params, &ValueDef::Param(new));
            self.copy_all(&old.insts, way_out);
            let way_out = way_out.filter(|_| self.leave(&old.end, None));
            self.b.terminate(way_out.cloned().unwrap_or_else(|| self.map.terminator(&old.end)));
        }
        self.end_with(copy, &data.results);
    }
}
