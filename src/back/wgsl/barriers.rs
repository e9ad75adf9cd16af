//! Makes WGSL's barriers of the IR's, in places that its uniformity analysis accepts.
//!
//! That analysis takes every load of writable memory for one that differs between invocations. Where
//! such a load decides who reaches a barrier, it must go through `workgroupUniformLoad`:
//!
//! ```text
//! n = counts[0];                     n = counts[0];  if local_index == 0 { copy = n; }
//! for i in 0..n { barrier; }   =>    for i in 0..workgroupUniformLoad(&copy) { barrier; }
//! ```
//!
//! All invocations make that load together, from one address. Without a race they get one value.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntitySet;
use kerneline_ir::{
    Barrier, Diagnostic, Input, Inst, InstKind, Kernel, MemoryData, Op, Space, Substitution,
};
use kerneline_passes::barrier_controls;
use naga::{Barrier as Flags, Statement};

use super::nesting::nest_continuations;
use super::{Result, Writer, lacks};
use crate::back::legalize::ends_in_lane;

#[derive(Default)]
pub(super) struct Plan {
    /// What each barrier waits for. A fence has no entry.
    flags: BTreeMap<Inst, Flags>,
    /// The loads that stand for a barrier before them and one after them.
    pub uniform_loads: EntitySet<Inst>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.flags.is_empty()
    }
}

pub(super) fn plan(kernel: &mut Kernel) -> Result<Plan> {
    let mut plan = Plan { uniform_loads: make_uniform(kernel)?, ..Plan::default() };
    let written = kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.written());
    let shared = written.fold(Flags::empty(), |all, memory| all | flag_of(&kernel[memory]));
    for region in kernel.walk_regions(kernel.body) {
        let insts = &kernel[region].insts;
        for (at, &inst) in insts.iter().enumerate() {
            let InstKind::Barrier(barrier) = kernel[inst].kind else { continue };
            let flags = match barrier {
                Barrier::Workgroup | Barrier::Shared => Flags::WORK_GROUP,
                Barrier::Buffer | Barrier::Counter => Flags::STORAGE,
                Barrier::Image => Flags::TEXTURE,
                Barrier::Memory | Barrier::GroupMemory => Flags::all(),
            } & shared;
            // A fence orders only accesses that others may see at any time.
            let stops = |&&other: &&Inst| {
                let kind = &kernel[other].kind;
                matches!(kind, InstKind::Barrier(Barrier::Workgroup) | InstKind::Atomic(..))
                    || kind.regions().next().is_some()
                    || kind.memory().is_some_and(|memory| kernel[memory].is_volatile())
            };
            let nearest = [insts[at..].iter().find(stops), insts[..at].iter().rfind(stops)];
            let waits =
                |&&other: &&Inst| kernel[other].kind == InstKind::Barrier(Barrier::Workgroup);
            match nearest.into_iter().flatten().find(waits) {
                Some(&host) => *plan.flags.entry(host).or_insert(Flags::empty()) |= flags,
                None if flags.is_empty() => {}
                None => {
                    return lacks(
                        kernel[inst].span,
                        "a memory barrier without a `barrier()` beside it",
                    );
                }
            }
        }
        // Invocations may wait for each other though they share nothing, as before an atomic.
        for inst in insts {
            plan.flags
                .get_mut(inst)
                .filter(|it| it.is_empty())
                .into_iter()
                .for_each(|it| *it = Flags::WORK_GROUP);
        }
        let effects = Vec::from_iter(
            insts.iter().filter(|&&inst| !matches!(kernel[inst].kind, InstKind::Op { .. })),
        );
        for pair in effects.windows(2) {
            for (load, barrier) in [(pair[0], pair[1]), (pair[1], pair[0])] {
                let flags =
                    plan.flags.get_mut(barrier).filter(|_| plan.uniform_loads.contains(*load));
                flags.into_iter().for_each(|flags| flags.remove(Flags::WORK_GROUP));
            }
        }
    }
    Ok(plan)
}

fn flag_of(data: &MemoryData) -> Flags {
    match data.space {
        Space::Shared => Flags::WORK_GROUP,
        Space::Image => Flags::TEXTURE,
        _ if data.is_storage() => Flags::STORAGE,
        _ => Flags::empty(),
    }
}

/// Returns the loads that must be written as `workgroupUniformLoad`.
fn make_uniform(kernel: &mut Kernel) -> Result<EntitySet<Inst>> {
    // Nesting is a last resort, since WGSL limits its depth.
    let controls = barrier_controls(kernel).or_else(|_| {
        nest_continuations(kernel);
        barrier_controls(kernel)
    });
    let controls = controls.or_else(|barrier| {
        lacks(kernel[barrier].span, "a barrier that only some invocations may reach").map_err(
            |error: Diagnostic| {
                error
                    .help(
                        "by WGSL's rules, that is any barrier after a jump whose condition varies",
                    )
                    .help("guard the work, and keep the barrier outside the guard")
            },
        )
    })?;
    let (controls, mut loads) = (BTreeSet::from_iter(controls), EntitySet::new());
    let (mut copies, mut results) = (BTreeMap::new(), Substitution::default());
    kernel.rewrite(|b, inst| {
        if !controls.contains(&inst) {
            return b.append(inst);
        }
        let result = b.kernel[inst].results[0];
        match b.kernel[inst].kind {
            // These are uniform only along an axis of one invocation.
            InstKind::Input(Input::GlobalId(axis)) => {
                b.redefine(inst, InstKind::Input(Input::GroupId(axis)), &[])
            }
            InstKind::Input(Input::LocalId(_) | Input::LocalIndex) => {
                results.insert(result, b.constant(0_u32))
            }
            // WGSL has no pointer to a lane of a vector.
            InstKind::Load(memory)
                if b.kernel[memory].space == Space::Shared
                    && !ends_in_lane(b.kernel, memory, b.kernel.address(inst)) =>
            {
                loads.insert(inst);
                b.append(inst);
            }
            ref kind if may_vary(b.kernel, kind) => {
                let ty = b.ty(result);
                let declare =
                    || b.kernel.memories.push(MemoryData::new("agreed", ty, Space::Shared));
                let copy = *copies.entry(ty).or_insert_with(declare);
                let load = b.kernel.make_inst(InstKind::Load(copy), &[], b.span);
                b.kernel[load].results = b.kernel.renew_results(inst, load);
                b.append(inst);
                let (own, first) =
                    (b.kernel[inst].results[0], [b.input(Input::LocalIndex), b.constant(0_u32)]);
                let is_first = b.op(Op::Eq, &first);
                b.when(is_first, |b| b.store(&copy.into(), own));
                b.append(load);
                loads.insert(load);
            }
            _ => b.append(inst),
        }
    });
    kernel.substitute(kernel.body, &results);
    Ok(loads)
}

/// Whether WGSL takes the result for varying, whatever the operands. Atomics and subgroup operations
/// decide on a barrier only in a workgroup of one.
fn may_vary(kernel: &Kernel, kind: &InstKind) -> bool {
    use kerneline_ir::DeviceOp::{SubgroupCount, SubgroupSize};
    match *kind {
        InstKind::Load(memory) => {
            !flag_of(&kernel[memory]).is_empty() && !kernel[memory].qualifiers.readonly
        }
        InstKind::Atomic(..) => true,
        InstKind::Device(ref op) => !matches!(op, SubgroupCount | SubgroupSize),
        _ => false,
    }
}

impl Writer<'_> {
    pub(super) fn barrier(&mut self, inst: Inst) {
        if let Some(&flags) = self.barriers.flags.get(&inst).filter(|flags| !flags.is_empty()) {
            self.push(Statement::ControlBarrier(flags));
        }
    }
}
