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
//! after `v = a[0]; a[k] = x;`, a use of `v` reads `a[0]` again.
//!
//! The first guess of a compare-and-swap loop is no exception. It may be stale, but the swap and the
//! test of its result must see the same guess.

use std::borrow::Cow;

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Inst, InstKind, Kernel, Op, Region, Space, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::members::{Member, member, scatters};
use super::unrolling::{Known, when_known};
use super::{Matches, find, hide_loaded_value, replace};

/// A value that may stand for more loads has them all protected.
const MAX_ORIGINS: usize = 16;

pub(super) fn protect(kernel: &mut Cow<Kernel>) {
    let is_shared = |inst: Inst| {
        kernel[inst].kind.memory().is_some_and(|memory| kernel[memory].space == Space::Shared)
    };
    let waits = kernel.walk(kernel.body).any(is_shared) && has_barrier(kernel, kernel.body);
    let scattered = kernel.walk(kernel.body).filter_map(|inst| scatters(kernel, inst));
    let scattered = FxHashSet::from_iter(scattered.filter(|it| kernel[it.0].is_storage()));
    let mut fixed = find(kernel, |inst| match kernel[inst].kind {
        InstKind::Load(_) => member(kernel, inst).filter(|it| scattered.contains(it)),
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
    let (stores, origins, varies, exposed) = Default::default();
    let mut finder = Finder { kernel, waits, fixed, barriers: 0, stores, origins, varies, exposed };
    finder.region(kernel.body);
    let loads = finder.exposed.iter().map(|load| (load, ())).collect();
    replace(kernel, loads, |b, load, ()| hide_loaded_value(b, load));
}

fn has_barrier(kernel: &Kernel, region: Region) -> bool {
    kernel.walk(region).any(|inst| matches!(kernel[inst].kind, InstKind::Barrier(_)))
}

struct Finder<'k> {
    kernel: &'k Kernel,
    /// Whether the kernel has shared memory and a barrier.
    waits: bool,
    /// The loads from buffers at addresses that may become constant, and that a store may change.
    fixed: Matches<Member>,
    /// The barriers so far in the text. A loop that has one counts at its start too.
    barriers: u32,
    /// The same for the stores that [scatter](scatters) to each buffer.
    stores: FxHashMap<Member, u32>,
    /// The loads that each value may be a copy of, each with its [epoch](Self::epoch) as it ran.
    origins: FxHashMap<Value, SmallVec<[(Inst, u32); 1]>>,
    /// The values that no unrolling makes constant.
    varies: SecondaryMap<Value, bool>,
    exposed: EntitySet<Inst>,
}

impl Finder<'_> {
    /// How often so far a load's element may have changed behind the driver's back.
    fn epoch(&self, load: Inst) -> u32 {
        let stores = |member| self.stores.get(member).copied().unwrap_or(0);
        self.fixed.get(&load).map_or(self.barriers, stores)
    }

    fn count_store(&mut self, inst: Inst) {
        if let Some(member) = scatters(self.kernel, inst) {
            *self.stores.entry(member).or_default() += 1;
        }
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
            self.count_store(inst);
            let varies = data.args.iter().any(|&arg| self.varies[arg]);
            match data.kind {
                InstKind::Barrier(_) => self.barriers += 1,
                InstKind::Loop(body) => {
                    self.barriers += u32::from(has_barrier(kernel, body));
                    kernel.walk(body).for_each(|inner| self.count_store(inner));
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
