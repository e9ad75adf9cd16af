//! Whether each invocation would keep to one block of an array.
//!
//! Drivers reorder accesses through two blocks on one binding. That is harmless where nothing is
//! written, and between a `forall`'s invocations, which share no element but through atomics.

use kerneline_ir::{Inst, InstKind, Kernel, Memory, Region, Terminator};
use rustc_hash::FxHashSet;

use super::quads::Quad;
use crate::analysis::effects::is_barrier;

/// The blocks that an invocation may have used, as bits.
type Used = u8;
const SCALARS: Used = 1;
const VECTORS: Used = 2;
const BOTH: Used = SCALARS | VECTORS;

/// Whether an array is safe from reordering once these quads are vectors.
pub(super) fn keep_views_apart(kernel: &Kernel, array: Memory, quads: &[Quad]) -> bool {
    let vectors = quads.iter().flatten().copied().collect();
    let mut paths = Paths { kernel, array, vectors, at_exits: 0, is_mixed: false };
    paths.region(kernel.body, 0);
    !paths.is_mixed
        || kernel.walk(kernel.body).all(|inst| kernel[inst].kind.written() != Some(array))
}

struct Paths<'k> {
    kernel: &'k Kernel,
    array: Memory,
    vectors: FxHashSet<Inst>,
    /// What was used at any exit so far.
    at_exits: Used,
    is_mixed: bool,
}

impl Paths<'_> {
    /// What may have been used when a region yields.
    fn region(&mut self, region: Region, mut used: Used) -> Used {
        let kernel = self.kernel;
        for &inst in &kernel[region].insts {
            used = match kernel[inst].kind {
                InstKind::If { then, otherwise } => {
                    self.region(then, used) | self.region(otherwise, used)
                }
                InstKind::Block(body) => self.region(body, used) | self.at_exits,
                InstKind::Loop(body) => {
                    let used = kernel.walk(body).fold(used, |used, inner| used | self.uses(inner));
                    self.at_exits |= used;
                    used
                }
                _ => used | self.uses(inst),
            };
            self.is_mixed |= used == BOTH;
        }
        match kernel[region].end {
            Terminator::Yield(_) => return used,
            Terminator::Exit(..) => self.at_exits |= used,
            Terminator::Return | Terminator::Unreachable => {}
        }
        0
    }

    fn uses(&self, inst: Inst) -> Used {
        match &self.kernel[inst].kind {
            // These let an invocation see what another did, perhaps through the other block.
            _ if is_barrier(self.kernel, inst) => BOTH,
            kind if kind.memory() != Some(self.array) => 0,
            InstKind::Atomic(..) => BOTH,
            _ if self.vectors.contains(&inst) => VECTORS,
            _ => SCALARS,
        }
    }
}
