//! Thread coarsening: lets one invocation do the work of several, so that they can share their loads.
//!
//! ```text
//! for p in 0..k {                      for p in 0..k {
//!     s += a[i, p] * b[p, j];    =>        s0 += a[2 * i, p] * b[p, j];
//! }                                        s1 += a[2 * i + 1, p] * b[p, j];
//!                                      }
//! ```
//!
//! The workgroup shrinks and the group count stays. Each original invocation becomes a *copy* of the
//! code, with the ids that it had. The copies are interleaved, and write in lockstep, which is one of
//! the orders that a GPU could have chosen. Their equal reads then merge.
//!
//! Where copies may part, as at the edge of an image, there are several ways to go on: see [`Edges`].
//! A filter may also get a path of its own for [the interior](interior).

mod branches;
mod cost;
mod group;
mod ids;
mod interior;
mod lanes;
mod launch;
mod order;
mod straight;
mod tails;
mod unroll_and_jam;

pub(crate) use ids::Ids;
use kerneline_ir::{
    Barrier, Builder, Diagnostic, Inst, InstKind, Kernel, Memory, Space, Span, Terminator,
};

pub(crate) use self::cost::work_of;
use self::interior::Interior;
use self::unroll_and_jam::{Jammed, run_together};
use crate::analysis::traffic::Path;
use crate::analysis::uniformity::Uniformity;
use crate::context::Context;
use crate::control::{enclose_returns, simplify_control};
use crate::dead_code::remove_dead_code;
use crate::egraph::{self, Clamps};
use crate::journal::Journal;
use crate::overlaps::Overlaps;
use crate::{Coarsening, Level};

/// What happens where only some copies take a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edges {
    /// They stay in lockstep, and each access is guarded by those that it serves.
    Masked,
    /// While nothing is written yet, the invocation gives up and runs its copies one after another
    /// in a loop. Loads on the fast path have no guards, so those of neighbours can merge.
    Retried,
    /// The invocation runs its copies in that loop from the start. This suits the edges of an interior.
    OneByOne,
}

/// How to coarsen a kernel.
#[derive(Clone, Copy)]
struct Plan {
    coarsening: Coarsening,
    edges: Edges,
    /// If a path for the interior comes first, what happens at the branches that remain in it.
    interior: Option<Edges>,
}

/// What reports must know of a coarsened kernel.
#[derive(Clone, Copy)]
pub(crate) struct Coarsened {
    pub(crate) coarsening: Coarsening,
    /// The path that most invocations take.
    pub(crate) path: Path,
}

/// Who decides on the factors.
#[derive(Clone, Copy)]
pub(crate) enum Request {
    None,
    Given(Coarsening),
    CostModel,
}

/// Settles what is asked, and gives a `forall` the workgroup that it has before coarsening.
///
/// # Errors
/// The schedule doesn't fit the kernel's workgroup or the device's limits.
pub(crate) fn prepare(kernel: &mut Kernel, context: &mut Context) -> Result<Request, Diagnostic> {
    let (settings, written) = (context.settings, kernel.workgroup);
    let mut request = match settings.schedule.coarsening {
        Some(given) if given.factors != [1; 3] => Request::Given(given),
        None if settings.level >= Level::O3 => Request::CostModel,
        _ => Request::None,
    };
    if !matches!(request, Request::None) {
        let mut trial = kernel.clone();
        replace_returns(&mut trial);
        if let Some((span, reason)) = obstacle(&trial) {
            context.journal.note(span, || format!("the kernel is not coarsened: {reason}"));
            request = Request::None;
        }
    }
    let factors = if let Request::Given(given) = request { given.factors } else { [1; 3] };
    launch::size_forall(kernel, settings.schedule.workgroup.unwrap_or(written), factors);
    let factors = launch::check_factors(kernel, written, factors, &settings.limits)?;
    Ok(match request {
        Request::Given(_) if factors == [1; 3] => Request::None,
        Request::Given(given) => Request::Given(Coarsening { factors, ..given }),
        _ => request,
    })
}

/// Returns what was done, if anything. `finish` runs the later passes on a trial.
///
/// # Errors
/// The result is nested too deeply, or a prefetch has put an obstacle in the way of given factors.
pub(crate) fn coarsen(
    kernel: &mut Kernel,
    context: &mut Context,
    request: Request,
    finish: impl Fn(&mut Kernel),
) -> Result<Option<Coarsened>, Diagnostic> {
    if matches!(request, Request::None) {
        return Ok(None);
    }
    // A kernel that stays as it is keeps its vectors.
    let mut scalarized = kernel.clone();
    if lanes::scalarize_coordinates(&mut scalarized) {
        simplify(&mut scalarized, context);
        remove_dead_code(&mut scalarized);
    }
    let model = cost::Model::new(&scalarized, context, &finish);
    let plan = if let Request::Given(given) = request {
        model.plan(given)?
    } else {
        let Some(plan) = model.choose() else {
            let reason = "no way to do so saves enough work within the registers that it may take";
            context.journal.note(Span::NONE, || format!("the kernel is not coarsened: {reason}"));
            return Ok(None);
        };
        let workgroup = scalarized.workgroup;
        launch::size_forall(&mut scalarized, workgroup, plan.coarsening.factors);
        plan
    };
    *kernel = scalarized;
    let Jammed { may_retry, sharing } = rewrite(kernel, context, plan)?;
    for (span, [reads, wanted]) in sharing {
        context.journal.shared(span, reads, wanted);
    }
    if plan.interior.is_some() {
        let note = "away from the edges, a path without clamps and tests of bounds runs";
        context.journal.note(Span::NONE, || note.into());
    }
    let ([x, y, z], [width, height, depth]) = (plan.coarsening.factors, kernel.workgroup);
    context.journal.note(Span::NONE, || format!("each invocation does the work of {x} by {y} by {z}, in a workgroup of {width} by {height} by {depth}"));
    let path = if may_retry || plan.interior.is_some() { Path::Fast } else { Path::Longest };
    Ok(Some(Coarsened { coarsening: plan.coarsening, path }))
}

/// Something in a kernel without returns that would not be the same in copies.
fn obstacle(kernel: &Kernel) -> Option<(Span, &'static str)> {
    let uniformity = Uniformity::in_lockstep(kernel);
    // Inner instructions come first, as their reasons are the more exact.
    kernel.walk(kernel.body).collect::<Vec<_>>().into_iter().rev().find_map(|inst| {
        let is_coherent = |memory: Memory| {
            kernel[memory].is_volatile() && !matches!(kernel[memory].space, Space::Counter { .. })
        };
        let reason = match &kernel[inst].kind {
            InstKind::Device(_) => "this operation may depend on which invocations run together",
            InstKind::Barrier(Barrier::Workgroup) if !uniformity.control(inst).is_empty() => {
                "only some invocations may reach this barrier"
            }
            // Copies that may leave a block apart run it one after another.
            InstKind::Block(_)
                if !uniformity.branching(inst).is_empty() && waits(kernel, &[inst]) =>
            {
                "only some invocations may leave early after a barrier"
            }
            kind if kind.memory().is_some_and(is_coherent) => {
                "invocations may wait for each other through this volatile or coherent memory"
            }
            _ => return None,
        };
        Some((kernel[inst].span, reason))
    })
}

fn waits(kernel: &Kernel, insts: &[Inst]) -> bool {
    kernel.walk_insts(insts).any(|inst| kernel[inst].kind == InstKind::Barrier(Barrier::Workgroup))
}

/// Returns what became of the copies on the first path, and whether the kernel ends in a loop over them.
fn rewrite(kernel: &mut Kernel, context: &Context, plan: Plan) -> Result<Jammed, Diagnostic> {
    replace_returns(kernel);
    // Prefetching has run since `prepare` looked, and its flags can hide that all reach a barrier.
    if let Some((span, reason)) = obstacle(kernel) {
        return Err(Diagnostic::error(span, format!("can't coarsen: {reason}")));
    }
    let (uniformity, body) = (Uniformity::in_lockstep(kernel), kernel.body);
    let interior = plan.interior.and_then(|_| Interior::of(kernel, context));
    let interior = interior.map(|interior| {
        kernel.body = interior.body;
        simplify(kernel, context);
        let uniformity = Uniformity::in_lockstep(kernel);
        kernel.body = body;
        (interior, uniformity)
    });
    let ids = Ids::new(kernel.workgroup, plan.coarsening);
    let waits = waits(kernel, &kernel[body].insts);
    kernel.workgroup = ids.workgroup();
    let mut overlaps = Overlaps::new(kernel, context);
    let mut b = Builder::new(kernel);
    let mut first_path = None;
    if let Some((interior, uniformity)) = &interior {
        let is_inside = interior.holds(&mut b, &ids);
        let label = b.begin_block();
        b.exit_unless(is_inside, label);
        let retry = (plan.interior == Some(Edges::Retried)).then_some(label);
        first_path =
            Some(run_together(&mut b, uniformity, &mut overlaps, interior.body, &ids, retry));
        b.terminate(Terminator::Return);
        b.end();
    }
    let mut may_retry = plan.edges == Edges::OneByOne;
    if !may_retry {
        let label = b.begin_block();
        let retry = (plan.edges == Edges::Retried && !waits).then_some(label);
        let jammed = run_together(&mut b, &uniformity, &mut overlaps, body, &ids, retry);
        may_retry = jammed.may_retry;
        first_path.get_or_insert(jammed);
        if may_retry {
            b.terminate(Terminator::Return);
        }
        b.end();
    }
    if may_retry {
        ids.for_each_copy(&mut b, |b, one| {
            _ = run_together(b, &uniformity, &mut overlaps, body, one, None)
        });
    }
    b.finish().map(|()| Jammed { may_retry, ..first_path.unwrap_or_default() })
}

/// Folds what a step of this pass has left. Dead code stays, so that all handles remain valid.
fn simplify(kernel: &mut Kernel, context: &Context) {
    egraph::rewrite(kernel, &mut Context::new(context.settings, Journal::default()), Clamps::Keep);
    simplify_control(kernel);
}

/// A copy that returns must not end the others, so its return becomes an exit, and mostly an `if`.
fn replace_returns(kernel: &mut Kernel) {
    enclose_returns(kernel, kernel.body);
    simplify_control(kernel);
    remove_dead_code(kernel);
}
