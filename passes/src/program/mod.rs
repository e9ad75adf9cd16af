//! From a program to the dispatches that the kernel passes work on.

mod races;

use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, usual_workgroup};

use crate::Limits;

/// A dispatch for each step of a program, as written. Any other kernel is its own one dispatch.
///
/// # Errors
/// The iterations of a `forall` race, or need an atomic that no GPU has.
pub fn dispatches(program: &Kernel, limits: &Limits) -> Result<Vec<Kernel>, Diagnostic> {
    let mut steps = program.steps();
    steps.iter_mut().try_for_each(|step| map(step, limits))?;
    Ok(steps)
}

/// Turns a program of one step into a dispatch.
pub(crate) fn map(step: &mut Kernel, limits: &Limits) -> Result<(), Diagnostic> {
    let private = match Vec::from_iter(step.foralls())[..] {
        [] => return Ok(()),
        [forall] => races::private_updates(step, forall)?,
        [_, second, ..] => {
            return Err(Diagnostic::error(
                step[second].span,
                "each step must be optimized on its own",
            ));
        }
    };
    let lacks_atomic = |&inst: &Inst| {
        matches!(step[inst].kind, InstKind::Atomic(..))
            && !private.contains(&inst)
            && !step.has_atomic_form(inst)
    };
    if let Some(update) = step.walk(step.body).find(lacks_atomic) {
        let ty = step[step[update].results[0]].ty;
        let message = format!(
            "other iterations may update this element too, and there is no atomic for `{ty}`"
        );
        return Err(Diagnostic::error(step[update].span, message).help(
            "if each has an element of its own, write `a[k] = a[k] + x`; otherwise use a `for` inside `forall { ... }`",
        ));
    }
    step.map_forall(
        |ranges| fitted(usual_workgroup(ranges), limits),
        |inst| private.contains(&inst),
    );
    Ok(())
}

/// Halves a workgroup's longest side until it is within the limits.
fn fitted(workgroup: [u32; 3], limits: &Limits) -> [u32; 3] {
    let mut sizes =
        [0, 1, 2].map(|axis| 1 << workgroup[axis].min(limits.workgroup[axis]).max(1).ilog2());
    while sizes.iter().product::<u32>() > limits.invocations.max(1) {
        sizes.iter_mut().max().into_iter().for_each(|longest| *longest /= 2);
    }
    sizes
}
