//! Control-flow simplification: if-conversion, jump threading, and the removal of needless blocks.
//!
//! ```text
//! b: { if c { exit b; } s; }          =>    if c {} else { s; }
//! x = if c { p + 1 } else { q }       =>    x = select(c, p + 1, q)
//! if c { s; }  if c { t; }            =>    if c { s; t; }
//! ```
//!
//! Every path keeps its effects in their order. Only pure operations come to run on more paths.
//!
//! Inlined calls, `continue` and short-circuit operators leave blocks and `if`s that say little. Without
//! them more code dominates what follows it. This pass leaves dead code behind.

mod blocks;
mod branches;
mod guards;

use cranelift_entity::SecondaryMap;
pub(crate) use guards::join_guards;
use kerneline_ir::{
    Cursor, Inst, InstKind, Kernel, Region, Span, Substitution, Terminator, Value, Values,
};
use rustc_hash::FxHashMap;

pub(crate) fn simplify_control(kernel: &mut Kernel) {
    let uses = kernel.use_counts();
    let body = kernel.body;
    Simplifier { kernel, uses, renamed: Substitution::default(), exits: FxHashMap::default() }
        .region(body);
}

/// Turns the returns in `body`, which is the kernel's or a `forall`'s, into exits from a block at its
/// end, so that other code can follow. What precedes the first return stays outside the block.
pub(crate) fn enclose_returns(kernel: &mut Kernel, body: Region) {
    let returns = |kernel: &Kernel, region: Region| kernel[region].end == Terminator::Return;
    if !kernel.walk_regions(body).any(|region| returns(kernel, region)) {
        return;
    }
    let outside = kernel[body].insts.iter().take_while(|&&inst| !kernel.may_escape(inst)).count();
    let inner = kernel.make_region();
    let block = kernel.make_inst(InstKind::Block(inner), &[], Span::NONE);
    kernel[inner].insts = kernel[body].insts.splice(outside.., [block]).collect();
    kernel[inner].end = std::mem::take(&mut kernel[body].end);
    for region in Vec::from_iter(kernel.walk_regions(inner).filter(|&it| returns(kernel, it))) {
        kernel[region].end = Terminator::Exit(block, Values::new());
    }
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
        let mut cursor = Cursor::new(self.kernel, region);
        while let Some(inst) = cursor.take_next() {
            self.renamed.apply(&mut self.kernel[inst].args);
            if let Some(end) = self.inst(inst, &mut cursor) {
                // What follows never runs, and its exits were never counted.
                return cursor.terminate(self.kernel, end);
            }
        }
        let end = self.renamed.terminator(&self.kernel[region].end);
        if let Terminator::Exit(label, _) = end {
            *self.exits.entry(label).or_default() += 1;
        }
        cursor.terminate(self.kernel, end);
    }

    /// Appends what an instruction becomes. Returns a terminator if the enclosing region ends here.
    fn inst(&mut self, inst: Inst, cursor: &mut Cursor) -> Option<Terminator> {
        match self.kernel[inst].kind {
            InstKind::If { then, otherwise } => {
                self.region(then);
                self.region(otherwise);
                let completes = self.kernel.yields(then) || self.kernel.yields(otherwise);
                self.branch(inst, cursor);
                (!completes).then_some(Terminator::Unreachable)
            }
            InstKind::Block(body) => self.block(inst, body, cursor),
            InstKind::Loop(body) => self.repeat(inst, body, cursor),
            _ => {
                cursor.insert(inst);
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
