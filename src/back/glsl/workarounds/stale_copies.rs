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

use std::borrow::Cow;

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{
    AtomicOp, Constant, Inst, InstKind, Kernel, Memory, Op, Place, Region, Space, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::unrolling::{Known, when_known};
use super::{find, is_running, replace};

/// A value that may stand for more loads has them all protected.
const MAX_ORIGINS: usize = 16;

pub(super) fn protect(kernel: &mut Cow<Kernel>) {
    let is_shared = |inst: Inst| {
        kernel[inst].kind.memory().is_some_and(|memory| kernel[memory].space == Space::Shared)
    };
    let waits = kernel.walk(kernel.body).any(is_shared) && has_barrier(kernel, kernel.body);
    let mut scattered = EntitySet::new();
    scattered.extend(kernel.walk(kernel.body).filter_map(|inst| scatters(kernel, inst)));
    let mut fixed = find(
        kernel,
        |inst| matches!(kernel[inst].kind, InstKind::Load(memory) if scattered.contains(memory)),
    );
    if !fixed.is_empty() {
        let known = when_known(kernel);
        // The load before a compare-and-swap is only a guess, which the swap checks.
        let swapped = swapped_elements(kernel);
        fixed.retain(|&load| {
            let address = kernel.address(load);
            address.iter().all(|&index| known[index] != Known::Varying)
                && !swapped.contains(&(kernel[load].kind.memory(), address))
        });
    }
    if !waits && fixed.is_empty() {
        return;
    }
    let (stores, origins, varies, exposed) = Default::default();
    let fixed = fixed.into_iter().collect();
    let mut finder = Finder { kernel, waits, fixed, barriers: 0, stores, origins, varies, exposed };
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

/// The buffer that an instruction writes at an address that is no constant.
fn scatters(kernel: &Kernel, inst: Inst) -> Option<Memory> {
    let memory = kernel[inst].kind.written().filter(|&memory| kernel[memory].is_storage())?;
    kernel.address(inst).iter().any(|&index| kernel.as_constant(index).is_none()).then_some(memory)
}

fn swapped_elements(kernel: &Kernel) -> FxHashSet<(Option<Memory>, &[Value])> {
    kernel
        .walk(kernel.body)
        .filter(|&inst| matches!(kernel[inst].kind, InstKind::Atomic(_, AtomicOp::CompareExchange)))
        .map(|swap| (kernel[swap].kind.memory(), kernel.address(swap)))
        .collect()
}

fn has_barrier(kernel: &Kernel, region: Region) -> bool {
    kernel.walk(region).any(|inst| matches!(kernel[inst].kind, InstKind::Barrier(_)))
}

struct Finder<'k> {
    kernel: &'k Kernel,
    /// Whether the kernel has shared memory and a barrier.
    waits: bool,
    /// The loads from buffers at addresses that may become constant, and that a store may change.
    fixed: FxHashSet<Inst>,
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
        match self.kernel[load].kind {
            InstKind::Load(memory) if self.fixed.contains(&load) => self.stores[memory],
            _ => self.barriers,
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
            for inner in kernel.walk_insts(&[inst]) {
                scatters(kernel, inner).into_iter().for_each(|memory| self.stores[memory] += 1);
                if !matches!(data.kind, InstKind::Loop(_)) {
                    break;
                }
            }
            let varies = data.args.iter().any(|&arg| self.varies[arg]);
            match data.kind {
                InstKind::Barrier(_) => self.barriers += 1,
                InstKind::Loop(body) => self.barriers += u32::from(has_barrier(kernel, body)),
                InstKind::Load(_)
                    if (self.waits && space == Some(&Space::Shared) && !varies)
                        || self.fixed.contains(&inst) =>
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
