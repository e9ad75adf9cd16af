//! Chooses the axes and the schedule of a step that keeps one iteration to an invocation.
//!
//! | Step | Sign | Schedule |
//! |---|---|---|
//! | Contraction | A loop has a load that is the same along x, and one that is the same along y | Both are staged, and each invocation holds a block of results |
//! | Transposition | A load is contiguous along y, and scattered along x | It is staged in a square |
//! | Walk along rows | It has one range, and a loop over contiguous memory | No coarsening |
//! | Any other | | The profile's workgroup for streams |

use std::collections::BTreeSet;

use kerneline_ir::{Inst, InstKind, Order, Region, Space, Value};

use super::counted::CountedLoop;
use super::machine::Machine;
use super::rows::row_length;
use super::step::Step;
use crate::analysis::alias::Aliases;
use crate::analysis::stride::Stride;
use crate::profile::Tiling;
use crate::{Coarsening, Prefetch, Schedule};

/// The arrays that a region loads along `index`, if some are shared along one of two axes and the
/// others along the other.
pub(super) fn contracted_arrays(
    step: &Step,
    region: Region,
    index: Value,
    axes: [Value; 2],
) -> Option<BTreeSet<String>> {
    let (along, across) = (step.strides(index), axes.map(|axis| step.strides(axis)));
    let moves = |access: Inst| across.each_ref().map(|it| it.of(access) != Stride::None);
    let loads =
        Vec::from_iter(steady_loads(step, region).filter(|&load| along.of(load) != Stride::None));
    let has = |wanted| loads.iter().any(|&load| moves(load) == wanted);
    let shared = loads.iter().filter(|&&load| moves(load)[0] != moves(load)[1]);
    (has([true, false]) && has([false, true]))
        .then(|| shared.filter_map(|&load| name(step, load)).collect())
}

fn steady_loads(step: &Step, region: Region) -> impl Iterator<Item = Inst> {
    let aliases = Aliases::of(&step.kernel, false);
    step.accesses(region).filter(move |&access| matches!(step.kernel[access].kind, InstKind::Load(memory) if !aliases.may_change(memory)))
}

fn name(step: &Step, load: Inst) -> Option<String> {
    Some(step.kernel[step.kernel[load].kind.memory()?].name.clone())
}

/// The indices that will run along x and y.
fn plane(step: &Step) -> Option<[Value; 2]> {
    let (axes, indices) = (step.axes_by_speed(), step.indices());
    Some([indices[*axes.first()?], indices[*axes.get(1)?]])
}

pub(super) fn contraction(step: &Step) -> Option<BTreeSet<String>> {
    let axes = plane(step)?;
    let mut loops =
        step.long_loops(step.body).filter_map(|inst| CountedLoop::of(&step.kernel, inst));
    loops.find_map(|counted| contracted_arrays(step, counted.body, counted.counter, axes))
}

/// Orders the ranges so that mapping gives x to the first of `axes`, y to the second, and so on.
fn interchange(step: &mut Step, axes: &[usize]) {
    let (indices, counts) = (step.indices(), step.kernel[step.forall].args.clone());
    step.kernel[step.body].params = axes.iter().rev().map(|&axis| indices[axis]).collect();
    step.kernel[step.forall].args = axes.iter().rev().map(|&axis| counts[axis]).collect();
}

/// Schedules to try, the best first, each with what it is for.
pub(super) fn schedules(step: &mut Step, machine: &Machine) -> Vec<(Schedule, &'static str)> {
    let is_fortran = |data: &kerneline_ir::MemoryData| matches!(&data.space, Space::Ndarray(shape) if shape.order == Order::Fortran);
    // Mapping has a rule of its own for those.
    if step.kernel.memories.values().any(is_fortran) {
        return Vec::new();
    }
    let mut axes = step.axes_by_speed();
    let mut transposed = BTreeSet::new();
    if let [x, others @ ..] = &mut axes[..] {
        let across = step.strides(step.indices()[*x]);
        let found = others.iter().position(|&axis| {
            let along = step.strides(step.indices()[axis]);
            let loads = steady_loads(step, step.body)
                .filter(|&load| (across.of(load), along.of(load)) == (Stride::Far, Stride::Near));
            transposed = loads.filter_map(|load| name(step, load)).collect();
            !transposed.is_empty()
        });
        found.into_iter().for_each(|at| others[..=at].rotate_right(1));
    }
    let has_loops = step.long_loops(step.body).next().is_some();
    if !has_loops || contraction(step).is_some() {
        interchange(step, &axes);
    }
    let (tilings, arrays, purpose) = match contraction(step) {
        Some(arrays) => (machine.mapping.contractions, arrays, "a contraction"),
        // Rows are few beside their elements, so coarsening would leave too few workgroups.
        None if axes.len() == 1 && row_length(step).is_some() => {
            let coarsening = Some(Coarsening { factors: [1; 3], strided: [false; 3] });
            return vec![(Schedule { coarsening, ..Schedule::default() }, "a walk along rows")];
        }
        None if has_loops => return Vec::new(),
        None if !transposed.is_empty() => {
            (machine.mapping.transpositions, transposed, "a transposition")
        }
        None => (
            machine.mapping.streams.get(axes.len().wrapping_sub(1)..axes.len()).unwrap_or_default(),
            BTreeSet::new(),
            "a stream",
        ),
    };
    let schedule = |&Tiling { workgroup, coarsening, depth }: &Tiling| {
        let prefetches =
            arrays.iter().map(|array| Prefetch { tile: depth, ..Prefetch::new(array) }).collect();
        (
            Schedule { workgroup: Some(workgroup), coarsening, prefetches, ..Schedule::default() },
            purpose,
        )
    };
    tilings.iter().map(schedule).collect()
}
