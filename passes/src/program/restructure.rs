//! Decides whether a step is mapped as a reduction or by rows, and brings it into that form.

use kerneline_ir::{
    Builder, Count, Insertions, Inst, InstKind, Kernel, Memory, Op, ProgramPoint, Region, Span,
    Substitution, Value, ValueDef,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accumulate::{Accumulator, accumulate_updates, regroupable_updates};
use super::counted::CountedLoop;
use super::emit::{Arithmetic, apply, at_least, tiles as tiles_of};
use super::machine::{Machine, Partials};
use super::nests::{raise_loop, restate_updates, sink_range, trip_count};
use super::privatize::Histogram;
use super::races::private_updates;
use super::reduce::{Axis, Reduction};
use super::rows::{Rows, SharedLoop, has_local_array, row_length};
use super::step::Step;
use super::{Notes, Refusal, tiles};
use crate::analysis::alias::Aliases;
use crate::analysis::loops::defined_in;
use crate::analysis::stride::Stride;
use crate::analysis::variance::Variance;
use crate::checks::{Failure, carried_failure};
use crate::slices::{operands, slice};

/// A loop is split over workgroups only if it is this long, and the iterations too few to fill a device.
const LONG_LOOP: i32 = 256;
const MANY_ITERATIONS: i32 = 1 << 16;

/// What takes a step's place: dispatches of their own, and then perhaps a step for the plain mapping.
pub(super) struct Restructured {
    pub(super) dispatches: Vec<Kernel>,
    pub(super) plain: Option<Step>,
}

pub(super) struct Restructurer<'a> {
    pub(super) machine: &'a Machine,
    pub(super) partials: &'a mut Partials,
    pub(super) notes: &'a mut Notes,
    pub(super) fast_math: bool,
}

/// A step, and those of its atomics whose order the source fixes.
#[derive(Clone)]
struct Draft {
    step: Step,
    ordered: FxHashSet<Inst>,
}

impl Draft {
    fn new(mut step: Step) -> Option<Self> {
        let restated = restate_updates(&mut step);
        let mut ordered = private_updates(&step.kernel, step.forall).ok()?;
        ordered.extend(restated);
        Some(Self { step, ordered })
    }

    /// The updates that iterations contend for, and that may be regrouped.
    fn contended(&self) -> Vec<(Inst, Op)> {
        let mut updates = regroupable_updates(&self.step, self.step.body);
        updates.retain(|(update, _)| !self.ordered.contains(update));
        updates
    }

    /// Makes plain accesses of the atomics that need none, unless another one has no atomic form.
    fn lower_updates(&mut self) -> Option<()> {
        let kernel = &mut self.step.kernel;
        self.ordered.extend(private_updates(kernel, self.step.forall).ok()?);
        let is_stuck = |inst: Inst| {
            matches!(kernel[inst].kind, InstKind::Atomic(..))
                && !self.ordered.contains(&inst)
                && !kernel.has_atomic_form(inst)
        };
        let is_stuck = kernel.walk(kernel.body).any(is_stuck);
        (!is_stuck).then(|| kernel.lower_updates(|inst| self.ordered.contains(&inst)))
    }
}

impl Restructurer<'_> {
    pub(super) fn restructure(&mut self, step: Step) -> Restructured {
        let plain = |step| Restructured { dispatches: Vec::new(), plain: Some(step) };
        let is_modelled = |inst: Inst| match &step.kernel[inst].kind {
            InstKind::Op { .. } => true,
            kind if kind.written().is_some_and(|it| step.kernel[it].texels.is_some()) => false,
            kind => {
                kind.regions().next().is_some()
                    || kind.memory().is_some_and(|memory| !step.kernel[memory].is_volatile())
            }
        };
        let Some(mut draft) =
            Draft::new(step.clone()).filter(|_| step.kernel.walk(step.body).all(is_modelled))
        else {
            return plain(step);
        };
        while raise_loop(&mut draft.step, |update| !draft.ordered.contains(&update)).is_some() {}
        if let Some(contraction) = self.sink_contraction(&draft) {
            return plain(contraction);
        }
        let span = step.kernel[step.forall].span;
        if tiles::contraction(&draft.step).is_none() {
            if let Some(split) = self.split_loop(draft.clone(), &step) {
                self.notes.push((span, "its loop is split over workgroups, and a second dispatch adds up their results".into()));
                return split;
            }
            match self.by_rows(draft.clone()) {
                Ok(Some(dispatches)) => {
                    let lanes = self.machine.teams.last().map_or(1, |team| team.0);
                    self.notes
                        .push((span, format!("up to {lanes} invocations share each long row")));
                    return Restructured { dispatches, plain: None };
                }
                Ok(None) => {}
                Err(Refusal(place, cause)) => {
                    self.notes.push((place, format!("invocations share no row: {cause}")))
                }
            }
        }
        self.by_updates(draft)
            .map_or_else(|| plain(step), |dispatches| Restructured { dispatches, plain: None })
    }

    /// A product that is written with three ranges gets the usual form.
    fn sink_contraction(&mut self, draft: &Draft) -> Option<Step> {
        let (step, &[(update, _)]) = (&draft.step, &draft.contended()[..]) else { return None };
        let (indices, kept) = (step.indices(), kept_axes(step, update)?);
        let [reduced] = Vec::from_iter((0..indices.len()).filter(|axis| !kept.contains(axis)))[..]
        else {
            return None;
        };
        let [.., y, x] = kept[..] else { return None };
        tiles::contracted_arrays(step, step.body, indices[reduced], [indices[x], indices[y]])?;
        let mut draft = draft.clone();
        draft.lower_updates()?;
        let mut step = draft.step;
        sink_range(&mut step, reduced);
        self.notes.push((
            step.kernel[step.forall].span,
            "one invocation makes all the updates of an element, in a loop".into(),
        ));
        Some(step)
    }

    /// Privatizes a loop's reductions, if it carries nothing else.
    fn privatize(
        &self,
        draft: &mut Draft,
        counted: &CountedLoop,
    ) -> Result<Vec<Accumulator>, Refusal> {
        let kernel = &draft.step.kernel;
        let span = kernel[counted.inst].span;
        let reductions = counted
            .reductions(kernel)
            .ok_or(Refusal(span, "an iteration of this loop needs the one before it"))?;
        let mut updates = regroupable_updates(&draft.step, counted.body);
        updates.retain(|&(update, _)| {
            slice(kernel, counted.body, &[], kernel.address(update)).is_some()
        });
        let ordered = updates
            .iter()
            .filter(|(update, _)| draft.ordered.contains(update))
            .map(|&(update, _)| kernel[update].results[0]);
        let mut totals =
            ordered.chain(reductions.iter().map(|&(at, _)| kernel[counted.body].params[at]));
        if !self.fast_math && totals.any(|total| kernel[total].ty.scalar.is_float()) {
            return Err(Refusal(
                span,
                "this loop's floats would be combined in another order, which needs --fast-math",
            ));
        }
        Ok(counted.privatize(&mut draft.step.kernel, &reductions, &updates))
    }

    /// The outermost loops that walk a row. Any other long loop must stand around one of them.
    fn share_loops(
        &self,
        draft: &mut Draft,
        region: Region,
        shared: &mut FxHashMap<Inst, SharedLoop>,
    ) -> Result<(), Refusal> {
        for inst in draft.step.kernel[region].insts.clone() {
            let step = &draft.step;
            let is_long = step.long_loops(region).any(|long| long == inst);
            let walks = |counted: &CountedLoop| {
                let along = step.strides(counted.counter);
                is_long
                    && step.accesses(counted.body).any(|access| along.of(access) == Stride::Near)
            };
            let mut refusal =
                Refusal(step.kernel[inst].span, "every invocation would repeat this loop");
            if let Some(counted) = CountedLoop::of(&step.kernel, inst).filter(walks) {
                // Each lane reports the checks that fail in its own iterations.
                let failure = carried_failure(&step.kernel, counted.body);
                // Only demoting changes the draft before a refusal.
                let original = failure.map(|_| draft.clone());
                let failure = failure.map(|at| Failure(counted.demote(&mut draft.step.kernel, at)));
                match self.privatize(draft, &counted) {
                    Ok(accumulators) => {
                        shared.insert(inst, SharedLoop { accumulators, failure });
                        continue;
                    }
                    Err(cause) => refusal = cause,
                }
                if let Some(original) = original {
                    *draft = original;
                }
            }
            let before = shared.len();
            draft.step.kernel[inst]
                .kind
                .regions()
                .try_for_each(|inner| self.share_loops(draft, inner, shared))?;
            if is_long && shared.len() == before {
                return Err(refusal);
            }
        }
        Ok(())
    }

    fn by_rows(&mut self, mut draft: Draft) -> Result<Option<Vec<Kernel>>, Refusal> {
        let Some(length) = row_length(&draft.step).filter(|_| !self.machine.teams.is_empty())
        else {
            return Ok(None);
        };
        if let Some(access) = has_local_array(&draft.step.kernel) {
            return Err(Refusal(
                draft.step.kernel[access].span,
                "each invocation would need all of this array",
            ));
        }
        let (body, mut loops) = (draft.step.body, FxHashMap::default());
        self.share_loops(&mut draft, body, &mut loops)?;
        let Ok(private) = private_updates(&draft.step.kernel, draft.step.forall) else {
            return Ok(None);
        };
        draft.ordered.extend(private);
        let mut totals = draft.contended();
        totals.retain(|&(update, _)| {
            slice(&draft.step.kernel, body, &[], draft.step.kernel.address(update)).is_some()
        });
        let (accumulators, finish) = accumulate_updates(&mut draft.step.kernel, body, &[], &totals);
        let Some(()) = draft.lower_updates() else { return Ok(None) };
        let rows = Some(Rows::new(&draft.step, length, loops, &accumulators)?);
        let iteration = draft.step.kernel[body].insts.clone();
        Ok(Reduction { iteration, accumulators, finish, rows, ..Reduction::of(draft.step) }
            .dispatches(self.machine, self.partials))
    }

    /// Accumulates the updates that the most iterations contend for, and privatizes the others' arrays.
    fn by_updates(&mut self, mut draft: Draft) -> Option<Vec<Kernel>> {
        let (contended, body, indices) = (draft.contended(), draft.step.body, draft.step.indices());
        let axes =
            Vec::from_iter(contended.iter().map(|&(update, _)| kept_axes(&draft.step, update)));
        let kept = axes
            .iter()
            .flatten()
            .filter(|kept| kept.len() < indices.len())
            .min_by_key(|kept| kept.len())
            .cloned()
            .unwrap_or_default();
        let fixed = Vec::from_iter(kept.iter().map(|&axis| indices[axis]));
        let (totals, others): (Vec<_>, Vec<_>) =
            contended.iter().zip(&axes).partition(|(_, axes)| axes.as_ref() == Some(&kept));
        let totals = Vec::from_iter(totals.into_iter().map(|(&total, _)| total));
        // The last update of a double is a plain one, so each element must have one workgroup.
        let kernel = &mut draft.step.kernel;
        let is_own = |update: Inst| {
            let (memory, address) = (kernel[update].kind.memory(), kernel.address(update));
            fixed.iter().all(|index| address.contains(index))
                && totals.iter().all(|&(other, _)| {
                    kernel[other].kind.memory() != memory || kernel.address(other) == address
                })
        };
        totals
            .iter()
            .all(|&(update, _)| kernel.has_atomic_form(update) || is_own(update))
            .then_some(())?;
        let mut notes = Vec::from_iter(totals.iter().map(|&(update, _)| {
            (
                kernel[update].span,
                "this update is summed up in registers, and then in the workgroup".to_owned(),
            )
        }));
        let (accumulators, finish) = accumulate_updates(kernel, body, &fixed, &totals);

        let mut arrays = std::collections::BTreeMap::<Memory, (Op, Vec<Inst>)>::new();
        for (&(update, op), _) in
            others.into_iter().filter(|_| kept.is_empty() && self.machine.mapping.privatizes)
        {
            arrays.entry(kernel[update].kind.memory()?).or_insert((op, Vec::new())).1.push(update);
        }
        // Half of the shared memory leaves room for the totals, and for other workgroups.
        let capacity =
            (self.machine.limits.shared_bytes.min(32 << 10) / 8) / arrays.len().max(1) as u32;
        let histograms = Vec::from_iter(arrays.into_iter().filter_map(|(array, (op, updates))| {
            let histogram = Histogram::new(kernel, array, op, &updates, capacity)?;
            notes.push((
                kernel[updates[0]].span,
                format!(
                    "each workgroup updates a copy of `{}` in shared memory",
                    kernel[array].name
                ),
            ));
            Some(histogram)
        }));
        if accumulators.is_empty() && histograms.is_empty() {
            return None;
        }
        draft.lower_updates()?;
        let iteration = draft.step.kernel[body].insts.clone();
        let all = Reduction::of(draft.step);
        let is_kept_fastest = all.reduced.first().is_some_and(|axis| fixed.contains(&axis.index));
        let (kept, reduced) =
            all.reduced.iter().cloned().partition(|axis| fixed.contains(&axis.index));
        let reduction = Reduction {
            kept,
            reduced,
            is_kept_fastest,
            iteration,
            accumulators,
            finish,
            histograms,
            ..all
        };
        reduction.dispatches(self.machine, self.partials).inspect(|_| self.notes.extend(notes))
    }

    /// Spreads the one long loop of a step that may have too few iterations: a sum of everything, or
    /// of columns. The plain form stays for the sizes at which it is better.
    fn split_loop(&mut self, mut draft: Draft, original: &Step) -> Option<Restructured> {
        let step = &draft.step;
        let (body, indices) = (step.body, step.indices());
        let inst =
            step.long_loops(body).next().filter(|inst| step.kernel[body].insts.contains(inst))?;
        let counted = CountedLoop::of(&step.kernel, inst)?;
        let (count, along) = (trip_count(step, &counted)?, step.strides(counted.counter));
        let across = step.axes_by_speed().first().map(|&axis| step.strides(indices[axis]));
        let walks_column = |access| {
            across.as_ref().is_some_and(|across| {
                (along.of(access), across.of(access)) == (Stride::Far, Stride::Near)
            })
        };
        let is_only = step
            .long_loops(body)
            .all(|other| step.kernel.walk_insts(&[inst]).any(|inner| inner == other));
        let pays = indices.is_empty()
            || (!self.machine.teams.is_empty() && step.accesses(counted.body).any(walks_column));
        (is_only && pays && has_local_array(&step.kernel).is_none()).then_some(())?;

        let accumulators = self.privatize(&mut draft, &counted).ok().filter(|it| !it.is_empty())?;
        draft.lower_updates()?;
        let (aliases, kernel) = (Aliases::of(&draft.step.kernel, false), &draft.step.kernel);
        draft.step.accesses(counted.body).all(|access| matches!(kernel[access].kind, InstKind::Load(memory) if !aliases.may_change(memory))).then_some(())?;
        let inside = counted.iteration(kernel);
        let defined = defined_in(kernel, counted.body);
        let inputs = Vec::from_iter(operands(kernel, inst).filter(|it| !defined.contains(it)));
        let mut iteration = slice(kernel, body, &indices, &inputs)?;
        let finish =
            Vec::from_iter(kernel[body].insts.iter().copied().filter(|&other| other != inst));

        let mut b = Builder::new(&mut draft.step.kernel);
        let (position, mut map) = (
            b.kernel.make_value_like(counted.counter, ValueDef::Param(body)),
            Substitution::default(),
        );
        map.insert(counted.counter, b.op(Op::Add, &[position, counted.start]));
        b.repeat(&inside, &mut map);
        iteration.extend(b.detach());

        let all = Reduction::of(draft.step);
        let (mut kept, mut plain) = (all.reduced.clone(), None);
        if let Some(first) = kept.first() {
            // The plain form is switched off through its first range.
            (kept.len() <= 2 && !original.indices().is_empty()).then_some(())?;
            let size = kept.iter().fold(1.into(), |size, axis| {
                apply(
                    Op::Mul,
                    size,
                    apply(Op::Min, tiles_of(&axis.count, 1), MANY_ITERATIONS >> (kept.len() - 1)),
                )
            });

            let is_split = apply(
                Op::Mul,
                at_least(&count, LONG_LOOP),
                apply(Op::Sub, 1, at_least(&size, MANY_ITERATIONS / 2)),
            );
            kept[0].count = apply(Op::Mul, first.count.clone(), is_split.clone());
            plain = Some(gated(original.clone(), &apply(Op::Sub, 1, is_split)));
        }
        let (reduced, is_kept_fastest) = (vec![Axis::new(position, count)], !kept.is_empty());
        let reduction = Reduction {
            kept,
            reduced,
            is_kept_fastest,
            iteration,
            accumulators,
            finish,
            is_finish_additive: false,
            ..all
        };
        Some(Restructured { dispatches: reduction.dispatches(self.machine, self.partials)?, plain })
    }
}

/// A step that has no iterations where `runs` is 0.
fn gated(mut step: Step, runs: &Count) -> Step {
    let (count, mut code) = (apply(Op::Mul, step.count(0), runs.clone()), Insertions::default());
    let count: Value =
        code.build(&mut step.kernel, ProgramPoint::Before(step.forall), Span::NONE, |b| {
            b.formula(&count)
        });
    step.kernel[step.forall].args[0] = count;
    code.apply(&mut step.kernel);
    step
}

/// The axes that an update's address depends on, if it can be computed again from those.
fn kept_axes(step: &Step, update: Inst) -> Option<Vec<usize>> {
    let (kernel, indices) = (&step.kernel, step.indices());
    let variance = Variance::of(kernel, step.forall, &Aliases::of(kernel, false));
    let address = kernel.address(update);
    let kept = Vec::from_iter(
        (0..indices.len())
            .filter(|&axis| address.iter().any(|&index| variance.value(index).contains(axis))),
    );
    slice(kernel, step.body, &indices, address).map(|_| kept)
}
