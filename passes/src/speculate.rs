//! Loads a kernel's arguments ahead of its guards, where that is proven harmless.
//!
//! Drivers make one load serve a whole workgroup only outside branches, and guards that load nothing
//! become one test. An argument is at a constant address in a buffer that nothing writes.

use kerneline_ir::{Inst, Kernel, Region};
use rustc_hash::FxHashMap;

use crate::analysis::alias::Aliases;
use crate::analysis::bounds::Lengths;
use crate::analysis::effects::{is_within_type, plain_read};
use crate::analysis::pressure::{Pressure, weight};
use crate::context::Context;

/// Returns whether a load moved.
pub(crate) fn load_arguments_early(kernel: &mut Kernel, context: &mut Context) -> bool {
    let (aliases, pressure) = (context.aliases(kernel), Pressure::of(kernel));
    let (body, lengths, moved) = (kernel.body, Lengths::default(), FxHashMap::default());
    let mut walk = Walk { kernel, context, aliases, pressure, lengths, moved, last_branch: 0 };
    walk.region(body);
    let Some(mut moved) = Some(walk.moved).filter(|moved| !moved.is_empty()) else { return false };
    for region in kernel.walk_regions(body).collect::<Vec<_>>() {
        let mut insts = moved.remove(&None).unwrap_or_default();
        for &inst in &kernel[region].insts {
            insts.push(inst);
            insts.extend(moved.remove(&Some(inst)).into_iter().flatten());
        }
        kernel[region].insts = insts;
    }
    true
}

struct Walk<'a, 's> {
    kernel: &'a mut Kernel,
    context: &'a mut Context<'s>,
    aliases: Aliases,
    pressure: Pressure,
    lengths: Lengths,
    /// The loads that go after each access which proves them in bounds, or to the very start.
    moved: FxHashMap<Option<Inst>, Vec<Inst>>,
    /// The position of the last `if`, block or loop that the walk has come to.
    last_branch: u32,
}

impl Walk<'_, '_> {
    fn region(&mut self, region: Region) {
        self.lengths.enter();
        let mut insts = std::mem::take(&mut self.kernel[region].insts);
        insts.retain(|&inst| {
            for inner in self.kernel[inst].kind.regions() {
                self.last_branch = self.last_branch.max(self.pressure.place(inst).start);
                self.region(inner);
            }
            let stays = self.try_to_move(inst).is_none();
            if stays {
                self.lengths.learn(self.kernel, inst);
            }
            stays
        });
        self.kernel[region].insts = insts;
        self.lengths.leave();
    }

    fn try_to_move(&mut self, inst: Inst) -> Option<()> {
        let kernel = &*self.kernel;
        let memory = plain_read(kernel, inst)
            .filter(|&memory| kernel[memory].is_storage() && !self.aliases.may_change(memory))?;
        self.lengths.covers(kernel, inst).then_some(())?;
        let proof = self
            .lengths
            .get(memory)
            .map(|(_, access)| access)
            .filter(|_| !is_within_type(kernel, inst));
        let from = proof.map_or(0, |access| self.pressure.place(access).end);
        let (registers, budget) =
            (weight(kernel, kernel[inst].results[0]), self.context.profile.arithmetic_registers);
        (from <= self.last_branch
            && self.last_branch > 0
            && self.pressure.reserve(from..self.pressure.place(inst).start, registers, budget))
        .then(|| {
            self.moved.entry(proof).or_default().push(inst);
        })
    }
}
