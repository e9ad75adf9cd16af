//! The workgroup before coarsening, and the factors that it can take.

use kerneline_ir::{Diagnostic, Input, InstKind, Kernel, Launch, Space, Span};

use crate::Limits;

/// The most invocations that one may stand for.
const MAX_COPIES: u64 = 256;

const AXES: [&str; 3] = ["x", "y", "z"];

/// For each axis, whether the kernel works with a workgroup of any size along it.
pub(super) fn free_axes(kernel: &Kernel) -> [bool; 3] {
    let mut free = [false; 3];
    if !matches!(kernel.launch, Launch::Forall { tile, is_guarded: true, .. } if tile == kernel.workgroup)
    {
        return free;
    }
    for inst in kernel.walk(kernel.body) {
        match &kernel[inst].kind {
            // A `forall` tests each id that it reads.
            &InstKind::Input(Input::GlobalId(axis)) => free[usize::from(axis)] = true,
            InstKind::Input(_) | InstKind::Barrier(_) | InstKind::Device(_) => return [false; 3],
            kind if kind.memory().is_some_and(|memory| kernel[memory].space == Space::Shared) => {
                return [false; 3];
            }
            _ => {}
        }
    }
    free
}

/// Gives a `forall` the workgroup that `factors` turn into `workgroup`, along the axes that it has.
pub(super) fn size_forall(kernel: &mut Kernel, workgroup: [u32; 3], factors: [u32; 3]) {
    let free = free_axes(kernel);
    if let Launch::Forall { tile, .. } = &mut kernel.launch {
        for axis in (0..3).filter(|&axis| free[axis]) {
            kernel.workgroup[axis] = workgroup[axis].saturating_mul(factors[axis]);
            tile[axis] = kernel.workgroup[axis];
        }
    }
}

/// The factors that apply to a kernel, which are 1 along axes that it doesn't have.
///
/// # Errors
/// They don't divide its workgroup, or leave one that has grown past `limits`.
pub(super) fn check_factors(
    kernel: &Kernel,
    written: [u32; 3],
    factors: [u32; 3],
    limits: &Limits,
) -> Result<[u32; 3], Diagnostic> {
    let fail = |message: String| Err(Diagnostic::error(Span::NONE, message));
    let factors = [0, 1, 2].map(|axis| if kernel.workgroup[axis] == 1 { 1 } else { factors[axis] });
    let count = |sizes: [u32; 3]| {
        sizes.iter().fold(1_u64, |count, &size| count.saturating_mul(size.into()))
    };
    if !(1..=MAX_COPIES).contains(&count(factors)) {
        return fail(format!(
            "one invocation can do the work of 1 to {MAX_COPIES}, and not of {}",
            count(factors)
        ));
    }
    for (axis, name) in AXES.into_iter().enumerate() {
        let (size, factor) = (kernel.workgroup[axis], factors[axis]);
        if !size.is_multiple_of(factor) {
            return fail(format!(
                "can't coarsen by {factor} along {name}: that doesn't divide the workgroup's {size}"
            ));
        }
        let most = limits.workgroup[axis].max(written[axis]);
        if !(1..=most).contains(&(size / factor)) {
            return fail(format!(
                "a workgroup has from 1 to {most} invocations along {name}, and not {}",
                size / factor
            ));
        }
    }
    let (invocations, most) =
        (count(kernel.workgroup) / count(factors), count(written).max(limits.invocations.into()));
    if invocations > most {
        return fail(format!(
            "a workgroup of {invocations} invocations exceeds the limit of {most}"
        ));
    }
    Ok(factors)
}
