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
//! code, with the ids that it had. The copies run in lockstep, instruction by instruction, which is
//! one of the orders that a GPU could have chosen. The e-graph then merges their equal loads.
//!
//! Where copies may part, as at the edge of an image, there are two ways to go on: see [`Edges`].

mod branches;
mod cost;
mod group;
mod ids;
mod launch;
mod tails;
mod unroll_and_jam;

pub(crate) use ids::Ids;
use kerneline_ir::{
    Barrier, Builder, Diagnostic, Inst, InstKind, Kernel, Memory, Space, Span, Terminator,
};

pub(crate) use self::cost::work_of;
use crate::analysis::uniformity::Uniformity;
use crate::context::Context;
use crate::control::{enclose_returns, simplify_control};
use crate::dead_code::remove_dead_code;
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

/// Returns the coarsening that it made, if any. `finish` runs the later passes on a trial.
///
/// # Errors
/// The result is nested too deeply, or a prefetch has put an obstacle in the way of given factors.
pub(crate) fn coarsen(
    kernel: &mut Kernel,
    context: &mut Context,
    request: Request,
    finish: impl Fn(&mut Kernel),
) -> Result<Option<Coarsening>, Diagnostic> {
    let (coarsening, edges) = match request {
        Request::None => return Ok(None),
        Request::Given(given) => (given, cost::best_edges(kernel, context, given, &finish)?.1),
        Request::CostModel => {
            let Some(choice) = cost::choose(kernel, context, &finish) else {
                let reason =
                    "no way to do so saves enough work within the registers that it may take";
                context
                    .journal
                    .note(Span::NONE, || format!("the kernel is not coarsened: {reason}"));
                return Ok(None);
            };
            launch::size_forall(kernel, kernel.workgroup, choice.0.factors);
            choice
        }
    };
    rewrite(kernel, context, coarsening, edges)?;
    let ([x, y, z], [width, height, depth]) = (coarsening.factors, kernel.workgroup);
    context.journal.note(Span::NONE, || format!("each invocation does the work of {x} by {y} by {z}, in a workgroup of {width} by {height} by {depth}"));
    Ok(Some(coarsening))
}

/// Something in a kernel without returns that would not be the same in copies.
fn obstacle(kernel: &Kernel) -> Option<(Span, &'static str)> {
    let uniformity = Uniformity::of(kernel);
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

/// Returns whether the kernel ends in a loop that retries.
fn rewrite(
    kernel: &mut Kernel,
    context: &Context,
    coarsening: Coarsening,
    edges: Edges,
) -> Result<bool, Diagnostic> {
    replace_returns(kernel);
    // Prefetching has run since `prepare` looked, and its flags can hide that all reach a barrier.
    if let Some((span, reason)) = obstacle(kernel) {
        return Err(Diagnostic::error(span, format!("can't coarsen: {reason}")));
    }
    let (uniformity, body) = (Uniformity::of(kernel), kernel.body);
    let ids = Ids::new(kernel.workgroup, coarsening);
    let waits = waits(kernel, &kernel[body].insts);
    kernel.workgroup = ids.workgroup();
    let mut overlaps = Overlaps::new(kernel, context);
    let mut b = Builder::new(kernel);
    let label = b.begin_block();
    let retry = (edges == Edges::Retried && !waits).then_some(label);
    let may_retry =
        unroll_and_jam::run_together(&mut b, &uniformity, &mut overlaps, body, &ids, retry);
    if may_retry {
        b.terminate(Terminator::Return);
    }
    b.end();
    if may_retry {
        ids.for_each_copy(&mut b, |b, one| {
            _ = unroll_and_jam::run_together(b, &uniformity, &mut overlaps, body, one, None)
        });
    }
    b.finish().map(|()| may_retry)
}

/// A copy that returns must not end the others, so its return becomes an exit, and mostly an `if`.
fn replace_returns(kernel: &mut Kernel) {
    enclose_returns(kernel, kernel.body);
    simplify_control(kernel);
    remove_dead_code(kernel);
}
