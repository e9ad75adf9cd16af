//! Straight code that only reads and computes. It writes nothing, so the copies' instructions may
//! come in any [order](super::order) that defines each value before its use.

use indexmap::IndexSet;
use kerneline_ir::{Inst, InstKind, Space, Values};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::group::{Group, Position, project};
use super::order::{Step, skew};
use super::tails::SharedReads;
use super::unroll_and_jam::Lockstep;
use crate::analysis::effects::{is_pure, is_texel_access, plain_read};
use crate::analysis::uniformity::Axes;
use crate::egraph::Read;

/// The copies of some straight code, made and not yet placed.
#[derive(Default)]
struct Instances {
    /// In lockstep.
    all: Vec<Inst>,
    /// By the original, and the copy's place along its axes. Those that need no read are left out:
    /// they come when they are first used.
    steps: FxHashMap<(Inst, Position), Step<Inst>>,
    reads: IndexSet<Read, FxBuildHasher>,
    /// Whether some texel is wanted by several original instructions. Loads from buffers alone stay in
    /// lockstep, where their latencies overlap.
    is_skewed: bool,
    /// For each read under a mask, its number among the shared ones and the first copy's operands.
    stand_ins: FxHashMap<Inst, (usize, Values)>,
}

impl Lockstep<'_, '_> {
    /// Whether an instruction can be part of straight code, in which no copy needs a branch for it.
    pub(super) fn is_straight(&self, inst: Inst, group: &Group) -> bool {
        let kernel = &*self.b.kernel;
        match plain_read(kernel, inst) {
            _ if is_pure(kernel, inst) => !matches!(kernel[inst].kind, InstKind::Input(_)),
            Some(memory) => kernel[memory].space != Space::Local && group.has_live_first(),
            None => false,
        }
    }

    /// Emits straight code for all copies.
    pub(super) fn straight(&mut self, insts: &[Inst], group: &Group, shared: &mut SharedReads) {
        shared.forget(|memory| self.overlaps.aliases.may_change(memory));
        let mut made = self.instances(insts, group, shared);
        let mut order = Vec::new();
        if made.is_skewed {
            let steps_of = |copy| {
                let step = |&inst| made.steps.get(&(inst, project(copy, self.axes(inst))));
                insts.iter().filter_map(step).copied().collect()
            };
            let copies = Vec::from_iter(group.distinct(Axes::matching(|_| true)).map(steps_of));
            order = skew(&copies, made.reads.len());
        }
        let mut unplaced: FxHashSet<Inst> = made.all.iter().copied().collect();
        let mut pending: Vec<Inst> = order.iter().chain(&made.all).rev().copied().collect();
        while let Some(&inst) = pending.last() {
            let stand_in = made.stand_ins.get(&inst).into_iter().flat_map(|(_, args)| args);
            let needed = self.b.kernel[inst].args.iter().chain(stand_in);
            let mut definitions = needed.filter_map(|&value| self.b.kernel.definition(value));
            if let Some(earlier) = definitions.find(|it| unplaced.contains(it)) {
                pending.push(earlier);
                continue;
            }
            pending.pop();
            if unplaced.remove(&inst) {
                self.b.span = self.b.kernel[inst].span;
                if let Some((number, stand_in)) = made.stand_ins.remove(&inst) {
                    shared.redirect(self.b, number, inst, &stand_in);
                }
                self.b.append(inst);
            }
        }
    }

    /// The read whose operands, as the first copy has them, a read takes where no copy needs it.
    /// One serves all texels, so that the others' coordinates need not wait.
    fn stand_in_for(&self, read: Inst, insts: &[Inst]) -> Inst {
        let kernel = &*self.b.kernel;
        // An operand that is constant may have to be, and the choice of a texture must stay uniform.
        let levels = kernel[read].kind.memory().map_or(0, |memory| kernel[memory].binding_levels());
        let constants = |inst: Inst| kernel[inst].args.iter().map(|&arg| kernel.as_constant(arg));
        let is_alike = |&other: &Inst| {
            kernel[other].kind == kernel[read].kind
                && kernel[other].args[..levels] == kernel[read].args[..levels]
                && constants(other).eq(constants(read))
        };
        let candidates = if is_texel_access(kernel, read) { insts } else { &[] };
        candidates.iter().copied().find(is_alike).unwrap_or(read)
    }

    fn instances(&mut self, insts: &[Inst], group: &Group, shared: &mut SharedReads) -> Instances {
        let (mut made, mut readers) = (Instances::default(), Vec::new());
        let mut from_reads = FxHashSet::default();
        for &inst in insts {
            let (kernel, data) = (&*self.b.kernel, self.b.kernel[inst].clone());
            let (axes, reads) = (self.axes(inst), !is_pure(kernel, inst));
            // What lies at a constant address is an argument, which the driver keeps at hand.
            let is_step = data.args.iter().any(|&arg| {
                from_reads.contains(&arg) || (reads && kernel.as_constant(arg).is_none())
            });
            // Other loads are left to the e-graph, which merges them within the register budget.
            let is_texel = is_texel_access(kernel, inst);
            let merges = reads && (group.is_masked() || is_texel);
            from_reads.extend(is_step.then_some(data.results[0]));
            let (known, mut distinct) = (made.reads.len(), 0);
            for copy in group.distinct(axes) {
                let mut new = self.instance(inst, copy);
                let read = (merges || (reads && is_step))
                    .then(|| self.overlaps.numbering.read(self.b.kernel, new))
                    .flatten();
                let own = new;
                if let Some(read) = read.as_ref().filter(|_| merges) {
                    let number;
                    (number, new) = shared.share(read, own, copy, axes);
                    self.set(data.results[0], copy, self.b.kernel[new].results[0]);
                    if new == own && group.is_masked() && copy != group.first {
                        let model = self.b.kernel[self.stand_in_for(inst, insts)].args.iter();
                        let first = model.map(|&arg| self.get(arg, group.first));
                        made.stand_ins.insert(new, (number, first.collect()));
                    }
                }
                made.all.extend((new == own).then_some(new));
                distinct += usize::from(new == own);
                if is_step {
                    let read = read.map(|read| made.reads.insert_full(read).0);
                    readers.resize(made.reads.len(), inst);
                    made.is_skewed |= is_texel && read.is_some_and(|read| readers[read] != inst);
                    made.steps.insert((inst, project(copy, axes)), Step { inst: new, read });
                }
            }
            if reads {
                let [left, wanted] = self.jammed.sharing.entry(data.span).or_default();
                *left += if is_step { distinct.min(made.reads.len() - known) } else { distinct };
                *wanted += group.distinct(Axes::matching(|_| true)).count();
            }
        }
        made
    }
}
