//! Works around NVIDIA's compiler, which propagates copies of shared memory across barriers.
//!
//! ```text
//! float top = part[0];                 float top = gl_NumWorkGroups.x != 0u ? part[0] : 0.0;
//! barrier();                           barrier();
//! for (...) sum += exp(x[j] - top);    for (...) sum += exp(x[j] - top);
//! part[t] = sum;                       part[t] = sum;
//! ```
//!
//! Driver 580 takes a shared element at a constant address for an ordinary variable. It replaces
//! `top` by `part[0]` up to the invocation's own next store to the array, and no barrier or memory
//! barrier stops it: its assembly has a second `LDS` inside the loop. By then a faster invocation
//! has overwritten the element. A select is no copy, so a value that outlives a barrier goes through
//! one, on a condition that always holds.

use std::borrow::Cow;

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Constant, Inst, InstKind, Kernel, Op, Place, Region, Space, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{is_running, replace};

/// A value that may stand for more loads has them all protected.
const MAX_ORIGINS: usize = 16;

pub(super) fn protect(kernel: &mut Cow<Kernel>) {
    let is_shared = |inst: Inst| {
        kernel[inst].kind.memory().is_some_and(|memory| kernel[memory].space == Space::Shared)
    };
    if !kernel.walk(kernel.body).any(is_shared) || !has_barrier(kernel, kernel.body) {
        return;
    }
    let (origins, varies, exposed) = Default::default();
    let mut finder = Finder { kernel, barriers: 0, origins, varies, exposed };
    finder.region(kernel.body);
    let exposed = finder.exposed.iter().collect();
    replace(kernel, exposed, |b, inst| {
        let memory = b.kernel[inst].kind.memory().expect("it is a load");
        let place = Place { memory, address: b.kernel[inst].args.clone() };
        let (is_running, loaded) = (is_running(b), b.load(&place));
        let zero = b.constant(Constant::zero(b.ty(loaded)));
        b.redefine(inst, InstKind::op(Op::Select), &[is_running, loaded, zero]);
    });
}

fn has_barrier(kernel: &Kernel, region: Region) -> bool {
    kernel.walk(region).any(|inst| matches!(kernel[inst].kind, InstKind::Barrier(_)))
}

struct Finder<'k> {
    kernel: &'k Kernel,
    /// The barriers so far in the text. A loop that has one counts at its start too.
    barriers: u32,
    /// The loads that each value may be a copy of, with the barriers before them.
    origins: FxHashMap<Value, SmallVec<[(Inst, u32); 1]>>,
    /// The values that no unrolling makes constant.
    varies: SecondaryMap<Value, bool>,
    exposed: EntitySet<Inst>,
}

impl Finder<'_> {
    fn region(&mut self, region: Region) {
        let kernel = self.kernel;
        for &inst in &kernel[region].insts {
            let data = &kernel[inst];
            let origins: SmallVec<[(Inst, u32); 1]> = data
                .args
                .iter()
                .filter_map(|arg| self.origins.get(arg))
                .flatten()
                .copied()
                .collect();
            let operands =
                data.args.iter().filter(|&&arg| kernel.as_constant(arg).is_none()).count();
            let space = data.kind.memory().map(|memory| &kernel[memory].space);
            // Variables of the shader carry a copy further than this walk follows it.
            let escapes = matches!(data.kind, InstKind::Loop(_))
                || space == Some(&Space::Local)
                || origins.len() > MAX_ORIGINS;
            self.exposed.extend(
                origins
                    .iter()
                    .filter(|origin| escapes || origin.1 != self.barriers)
                    .map(|origin| origin.0),
            );
            let varies = data.args.iter().any(|&arg| self.varies[arg]);
            match data.kind {
                InstKind::Barrier(_) => self.barriers += 1,
                InstKind::Loop(body) => self.barriers += u32::from(has_barrier(kernel, body)),
                InstKind::Load(_) if space == Some(&Space::Shared) && !varies => {
                    self.origins.insert(data.results[0], [(inst, self.barriers)].into());
                }
                // Beside constants alone, an operation may fold away, as `0.0 + x` does.
                InstKind::Op { op, .. }
                    if !escapes
                        && !origins.is_empty()
                        && (operands == 1
                            || matches!(op, Op::Construct(_) | Op::Insert | Op::Extract)) =>
                {
                    self.origins.insert(data.results[0], origins);
                }
                _ => {}
            }
            let is_input = matches!(data.kind, InstKind::Input(_) | InstKind::Atomic(..))
                || space.is_some_and(|space| {
                    !matches!(space, Space::Local | Space::Table | Space::Shared)
                });
            if let (&[result], None) = (&data.results[..], data.kind.regions().next()) {
                self.varies[result] = varies || is_input;
            }
            data.kind.regions().for_each(|inner| self.region(inner));
        }
        let handed_on =
            kernel[region].end.values().iter().filter_map(|value| self.origins.get(value));
        self.exposed.extend(handed_on.flatten().map(|origin| origin.0));
    }
}
