//! Moves the boundary between a `forall`'s ranges and the loops inside it.
//!
//! ```text
//! forall i { for j in 0..n { total[] += x[i, j]; } }      forall i, j { total[] += x[i, j]; }
//! forall i, j, p { c[i, j] += a[i, p] * b[p, j]; }        forall i, j { for p { c[i, j] += ...; } }
//! ```
//!
//! Iterations may always run one after another. They may run in any order if all that they write is
//! updates that may be regrouped.

use kerneline_ir::{
    Builder, Count, Insertions, Inst, InstKind, Op, Precision, ProgramPoint, Substitution, Type,
    Value,
};

use super::accumulate::regroupable_updates;
use super::counted::CountedLoop;
use super::emit::{Arithmetic, apply};
use super::step::Step;
use crate::analysis::alias::Aliases;
use crate::analysis::effects::is_removable;

/// How often a loop runs, if the host can tell.
pub(super) fn trip_count(step: &Step, counted: &CountedLoop) -> Option<Count> {
    let [bound, start] = [counted.bound, counted.start].map(|value| Count::of(&step.kernel, value));
    Some(match (bound?, start?) {
        (bound, Count::Fixed(0)) => bound,
        (bound, start) => apply(Op::Sub, apply(Op::Max, bound, start.clone()), start),
    })
}

/// Makes a range of the loop that is the whole iteration. `may_regroup` says which updates allow it.
pub(super) fn raise_loop(step: &mut Step, may_regroup: impl Fn(Inst) -> bool) -> Option<()> {
    let (&last, before) = step.kernel[step.body].insts.split_last()?;
    let counted = CountedLoop::of(&step.kernel, last)
        .filter(|it| it.reductions(&step.kernel) == Some(Vec::new()))?;
    let (count, updates) = (trip_count(step, &counted)?, regroupable_updates(step, step.body));
    let is_free = |inst: Inst| {
        step.kernel[inst].kind.written().is_none()
            || (may_regroup(inst) && updates.iter().any(|it| it.0 == inst))
    };
    (before.iter().all(|&inst| is_removable(&step.kernel, inst))
        && step.kernel.walk(counted.body).all(is_free))
    .then_some(())?;

    let (kernel, mut code, mut renamed) =
        (&mut step.kernel, Insertions::default(), Substitution::default());
    let (position, span) =
        (kernel.add_param(step.body, Type::I32, Precision::High), kernel[last].span);
    let count = code.build(kernel, ProgramPoint::Before(step.forall), span, |b| b.formula(&count));
    kernel[step.forall].args.push(count);
    let index = code.build(kernel, ProgramPoint::End(step.body), span, |b| {
        b.op(Op::Add, &[position, counted.start])
    });
    kernel[index].name = kernel[counted.counter].name.clone();
    counted
        .iteration(kernel)
        .into_iter()
        .for_each(|inst| code.insert(ProgramPoint::End(step.body), inst));
    kernel[step.body].insts.pop();
    code.apply(kernel);
    renamed.insert(counted.counter, index);
    kernel.substitute(step.body, &renamed);
    Some(())
}

/// Makes a loop of a range.
pub(super) fn sink_range(step: &mut Step, axis: usize) {
    let kernel = &mut step.kernel;
    let (index, count) =
        (kernel[step.body].params.remove(axis), kernel[step.forall].args.remove(axis));
    let (iteration, name) = (kernel[step.body].insts.clone(), kernel[index].name.clone());
    let mut b = Builder::new(kernel);
    b.span = b.kernel[step.forall].span;
    let zero = b.int(0);
    b.for_range(name.as_deref().unwrap_or("p"), zero, count, |b, counter: Value| {
        let mut map = Substitution::default();
        map.insert(index, counter);
        b.repeat(&iteration, &mut map);
    });
    kernel[step.body].insts = b.detach();
    kerneline_ir::promote_locals(kernel);
}

/// Spells `a[k] = a[k] + x` in a loop as an update, which is how reductions are found. Returns those.
pub(super) fn restate_updates(step: &mut Step) -> Vec<Inst> {
    let (kernel, mut found) = (&step.kernel, Vec::new());
    let mut numbering = crate::egraph::Numbering::new(kernel);
    let aliases = Aliases::of(kernel, false);
    let regions = step.long_loops(step.body).flat_map(|inst| kernel[inst].kind.regions());
    for region in regions {
        for &store in &kernel[region].insts {
            let (InstKind::Store(memory), Some(&new)) =
                (&kernel[store].kind, kernel[store].args.last())
            else {
                continue;
            };
            let may_meet = |&other: &Inst| {
                let family = kernel[other].kind.memory().map(|it| aliases.family(it));
                other != store && family == Some(aliases.family(*memory))
            };
            let others = Vec::from_iter(step.accesses(region).filter(may_meet));
            let (&[load], Some(operation)) = (&others[..], kernel.definition(new)) else {
                continue;
            };
            let (InstKind::Op { op, precise: false }, &[a, b]) =
                (kernel[operation].kind.clone(), &kernel[operation].args[..])
            else {
                continue;
            };
            let uses = |value: Value| {
                let handed_on = kernel.walk_regions(region).flat_map(|it| kernel[it].end.values());
                kernel
                    .walk(region)
                    .flat_map(|inst| &kernel[inst].args)
                    .chain(handed_on)
                    .filter(|&&arg| arg == value)
                    .count()
            };
            if let (InstKind::Load(_), &[old], Some(atomic)) = (
                &kernel[load].kind,
                &kernel[load].results[..],
                kerneline_ir::AtomicOp::applying(op),
            ) && (a == old || (b == old && op != Op::Sub))
                && super::accumulate::combiner(op, kernel[old].ty).is_some()
                && (uses(old), uses(new)) == (1, 1)
                && numbering.address(kernel, load) == numbering.address(kernel, store)
            {
                found.push((
                    store,
                    [load, operation],
                    InstKind::Atomic(*memory, atomic),
                    if a == old { b } else { a },
                ));
            }
        }
    }
    for (store, replaced, kind, operand) in found.iter().cloned() {
        let kernel = &mut step.kernel;
        kernel.retain(step.body, &|_, inst| !replaced.contains(&inst));
        kernel[store].kind = kind;
        kernel[store].args.last_mut().into_iter().for_each(|stored| *stored = operand);
        kernel.add_result(store, kernel[operand].ty, Precision::High);
    }
    found.into_iter().map(|it| it.0).collect()
}
