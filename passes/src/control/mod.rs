//! Simplifies control flow, so that more code is on every path and later passes see plain shapes.
//!
//! Inlined calls, `continue` and short-circuit operators leave blocks and `if`s that say little.
//! This pass leaves dead code behind.

mod blocks;
mod branches;
mod guards;

use cranelift_entity::SecondaryMap;
pub(crate) use guards::join_guards;
use kerneline_ir::{Inst, InstKind, Kernel, Region, Substitution, Terminator, Value};
use rustc_hash::FxHashMap;

use crate::analysis::effects::yields;
use crate::analysis::uses;

pub(crate) fn simplify_control(kernel: &mut Kernel) {
    let uses = uses::count(kernel);
    let body = kernel.body;
    Simplifier { kernel, uses, renamed: Substitution::default(), exits: FxHashMap::default() }
        .region(body);
}

struct Simplifier<'k> {
    kernel: &'k mut Kernel,
    /// An upper bound on how often each value is used.
    uses: SecondaryMap<Value, u32>,
    renamed: Substitution,
    /// How many exits lead to each block or loop, of those seen so far.
    exits: FxHashMap<Inst, usize>,
}

impl Simplifier<'_> {
    fn region(&mut self, region: Region) {
        let mut out = Vec::new();
        for inst in std::mem::take(&mut self.kernel[region].insts) {
            self.renamed.apply(&mut self.kernel[inst].args);
            if let Some(end) = self.inst(inst, &mut out) {
                // What follows never runs, and its exits were never counted.
                (self.kernel[region].insts, self.kernel[region].end) = (out, end);
                return;
            }
        }
        let end = self.renamed.terminator(&self.kernel[region].end);
        if let Terminator::Exit(label, _) = end {
            *self.exits.entry(label).or_default() += 1;
        }
        (self.kernel[region].insts, self.kernel[region].end) = (out, end);
    }

    /// Appends what an instruction becomes. Returns a terminator if the enclosing region ends here.
    fn inst(&mut self, inst: Inst, out: &mut Vec<Inst>) -> Option<Terminator> {
        match self.kernel[inst].kind {
            InstKind::If { then, otherwise } => {
                self.region(then);
                self.region(otherwise);
                let completes = yields(self.kernel, then) || yields(self.kernel, otherwise);
                self.branch(inst, out);
                (!completes).then_some(Terminator::Unreachable)
            }
            InstKind::Block(body) => self.block(inst, body, out),
            InstKind::Loop(body) => self.repeat(inst, body, out),
            _ => {
                out.push(inst);
                None
            }
        }
    }

    fn rename(&mut self, old: &[Value], new: &[Value]) {
        for (&old, &new) in old.iter().zip(new) {
            self.renamed.insert(old, new);
            self.uses[new] += self.uses[old];
        }
    }
}
