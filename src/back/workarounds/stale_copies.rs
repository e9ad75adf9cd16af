//! Works around NVIDIA's compiler, which propagates copies of memory across barriers and stores.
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
//!
//! A buffer's element at a constant address fares alike, where a store at another kind of index may change it:
//! after `v = a[0]; a[k] = x;`, a use of `v` reads `a[0]` again. And an atomic whose result is unused
//! is taken for no write at all: after `atomicAdd(a.at[0], 1)`, a copy of `a.at[0]` has the old value.
//!
//! The first guess of a compare-and-swap loop is no exception. It may be stale, but the swap and the
//! test of its result must see the same guess.

use std::borrow::Cow;

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Inst, InstKind, Kernel, Memory, Op, Place, Region, Space, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::unrolling::{Known, when_known};
use super::{Matches, find, hiding, replace};

/// A value that may stand for more loads has them all protected.
const MAX_ORIGINS: usize = 16;

pub(super) fn protect(kernel: &mut Cow<Kernel>) {
    let is_shared = |inst: Inst| {
        kernel[inst].kind.memory().is_some_and(|memory| kernel[memory].space == Space::Shared)
    };
    let waits = kernel.walk(kernel.body).any(is_shared) && has_barrier(kernel, kernel.body);
    let (mut scattered, mut updated) = (EntitySet::new(), EntitySet::new());
    for inst in kernel.walk(kernel.body) {
        scattered.extend(scatters(kernel, inst));
        if let InstKind::Atomic(memory, _) = kernel[inst].kind {
            updated.extend(kernel[memory].is_storage().then_some(memory));
        }
    }
    let mut fixed = find(kernel, |inst| match kernel[inst].kind {
        InstKind::Load(it) if scattered.contains(it) || updated.contains(it) => Some(it),
        _ => None,
    });
    if !waits && fixed.is_empty() {
        return;
    }
    if !fixed.is_empty() {
        let known = when_known(kernel);
        fixed.retain(|&load, _| {
            kernel.address(load).iter().all(|&index| known[index] != Known::Varying)
        });
    }
    let mut exposed = EntitySet::new();
    exposed.extend(fixed.keys().copied().filter(|load| updated.contains(fixed[load])));
    let (stores, origins, varies) = Default::default();
    let mut finder = Finder { kernel, waits, fixed, barriers: 0, stores, origins, varies, exposed };
    finder.region(kernel.body);
    let loads =
        find(kernel, |inst| kernel[inst].kind.memory().filter(|_| finder.exposed.contains(inst)));
    replace(kernel, loads, |b, inst, memory| {
        let loaded = b.load(&Place { memory, address: b.kernel[inst].args.clone() });
        let operands = hiding(b, loaded);
        b.redefine(inst, InstKind::op(Op::Select), &operands);
    });
}

/// The buffer that an instruction writes at an address that is no constant.
fn scatters(kernel: &Kernel, inst: Inst) -> Option<Memory> {
    let memory = kernel[inst].kind.written().filter(|&memory| kernel[memory].is_storage())?;
    kernel.address(inst).iter().any(|&index| kernel.as_constant(index).is_none()).then_some(memory)
}

fn has_barrier(kernel: &Kernel, region: Region) -> bool {
    kernel.walk(region).any(|inst| matches!(kernel[inst].kind, InstKind::Barrier(_)))
}

struct Finder<'k> {
    kernel: &'k Kernel,
    /// Whether the kernel has shared memory and a barrier.
    waits: bool,
    /// The loads from buffers at addresses that may become constant, and that a store may change.
    fixed: Matches<Memory>,
    /// The barriers so far in the text. A loop that has one counts at its start too.
    barriers: u32,
    /// The same for the stores that [scatter](scatters) to each buffer.
    stores: SecondaryMap<Memory, u32>,
    /// The loads that each value may be a copy of, each with its [epoch](Self::epoch) as it ran.
    origins: FxHashMap<Value, SmallVec<[(Inst, u32); 1]>>,
    /// The values that no unrolling makes constant.
    varies: SecondaryMap<Value, bool>,
    exposed: EntitySet<Inst>,
}

impl Finder<'_> {
    /// How often so far a load's element may have changed behind the driver's back.
    fn epoch(&self, load: Inst) -> u32 {
        self.fixed.get(&load).map_or(self.barriers, |&memory| self.stores[memory])
    }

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
            for &(load, epoch) in &origins {
                if escapes || epoch != self.epoch(load) {
                    self.exposed.insert(load);
                }
            }
            scatters(kernel, inst).into_iter().for_each(|memory| self.stores[memory] += 1);
            let varies = data.args.iter().any(|&arg| self.varies[arg]);
            match data.kind {
                InstKind::Barrier(_) => self.barriers += 1,
                InstKind::Loop(body) => {
                    self.barriers += u32::from(has_barrier(kernel, body));
                    for memory in kernel.walk(body).filter_map(|inner| scatters(kernel, inner)) {
                        self.stores[memory] += 1;
                    }
                }
                InstKind::Load(_)
                    if (self.waits && space == Some(&Space::Shared) && !varies)
                        || self.fixed.contains_key(&inst) =>
                {
                    self.origins.insert(data.results[0], [(inst, self.epoch(inst))].into());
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
