//! Speculation: loads a kernel's arguments ahead of its guards.
//!
//! ```text
//! if x >= shape[1] { return; }          w = shape[1];  h = shape[0];
//! if y >= shape[0] { return; }    =>    if x >= w { return; }  if y >= h { return; }
//! ```
//!
//! An argument is at a constant address in a buffer that nothing writes, so it is the same anywhere.
//! It moves up only as far as it is proven in bounds: to the start if the buffer's type holds it, and
//! else to just after a dominating access that reaches as far.
//!
//! Drivers make one load serve a whole workgroup only outside branches, and guards that load nothing
//! become one test.

use cranelift_entity::EntitySet;
use kerneline_ir::{Insertions, Inst, Kernel, ProgramPoint, Region};

use crate::analysis::alias::Aliases;
use crate::analysis::bounds::Lengths;
use crate::analysis::effects::{is_within_type, plain_read};
use crate::analysis::pressure::{Pressure, weight};
use crate::context::Context;

/// Returns whether a load moved.
pub(crate) fn load_arguments_early(kernel: &mut Kernel, context: &mut Context) -> bool {
    let (aliases, pressure) = (context.aliases(kernel), Pressure::of(kernel));
    let (lengths, moved, insertions) = Default::default();
    let mut walk =
        Walk { kernel, context, aliases, pressure, lengths, moved, insertions, last_branch: 0 };
    walk.region(kernel.body);
    let Walk { moved, insertions, .. } = walk;
    kernel.retain(kernel.body, &|_, inst| !moved.contains(inst));
    insertions.apply(kernel)
}

struct Walk<'a, 's> {
    kernel: &'a Kernel,
    context: &'a mut Context<'s>,
    aliases: Aliases,
    pressure: Pressure,
    lengths: Lengths,
    moved: EntitySet<Inst>,
    insertions: Insertions,
    /// The position of the last `if`, block or loop that the walk has come to.
    last_branch: u32,
}

impl Walk<'_, '_> {
    fn region(&mut self, region: Region) {
        self.lengths.enter();
        for &inst in &self.kernel[region].insts {
            for inner in self.kernel[inst].kind.regions() {
                self.last_branch = self.last_branch.max(self.pressure.place(inst).start);
                self.region(inner);
            }
            if self.try_to_move(inst).is_none() {
                self.lengths.learn(self.kernel, inst);
            }
        }
        self.lengths.leave();
    }

    fn try_to_move(&mut self, inst: Inst) -> Option<()> {
        let kernel = self.kernel;
        let memory = plain_read(kernel, inst)
            .filter(|&memory| kernel[memory].is_storage() && !self.aliases.may_race(memory))?;
        self.lengths.covers(kernel, inst).then_some(())?;
        let proof = self
            .lengths
            .get(memory)
            .map(|(_, access)| access)
            .filter(|_| !is_within_type(kernel, inst));
        let from = proof.map_or(0, |access| self.pressure.place(access).end);
        let (registers, budget) =
            (weight(kernel, kernel[inst].results[0]), self.context.profile.arithmetic_registers);
        // Moving pays only if the load passes a branch.
        (from <= self.last_branch
            && self.last_branch > 0
            && self.pressure.reserve(from..self.pressure.place(inst).start, registers, budget))
        .then(|| {
            self.moved.insert(inst);
            self.insertions
                .insert(proof.map_or(ProgramPoint::Start(kernel.body), ProgramPoint::After), inst);
        })
    }
}
