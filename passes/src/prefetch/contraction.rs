//! Stages the arrays of a matrix product in a shader, without a request.
//!
//! Its loop has one load that a row of the workgroup shares, and one that a column shares. Coarsening
//! alone leaves it bound by those loads.

use kerneline_ir::{Inst, InstKind, Kernel};

use super::{Counters, prefetch};
use crate::Prefetch;
use crate::analysis::loops::may_be_long;
use crate::analysis::uniformity::{Axes, Uniformity};
use crate::context::Context;

/// Fewer invocations along an axis share too little.
const MIN_SIDE: u32 = 8;

/// Stages both arrays in full or nothing, and returns whether it did.
pub(crate) fn stage_contraction(kernel: &mut Kernel, context: &mut Context) -> bool {
    let requests = contracted_arrays(kernel);
    if requests.is_empty() {
        return false;
    }
    let (mut staged, mut trial) = (kernel.clone(), context.clone());
    let outcome = prefetch(&mut staged, &mut trial, &requests, &Counters::new(), None);
    let is_whole = outcome.is_ok_and(|warnings| warnings.is_empty());
    if is_whole {
        (*kernel, *context) = (staged, trial);
    }
    is_whole
}

/// The requests for a kernel whose only long loop is such a one, and else none.
fn contracted_arrays(kernel: &Kernel) -> Vec<Prefetch> {
    let mut loops = kernel.walk(kernel.body).filter(|&inst| may_be_long(kernel, inst));
    let (Some(only), None) = (loops.next(), loops.next()) else { return Vec::new() };
    let accesses = Vec::from_iter(
        kernel.walk_insts(&[only]).filter(|&inst| kernel[inst].kind.memory().is_some()),
    );
    let uniformity = Uniformity::of(kernel);
    let loads_along = |axis: usize| {
        let is_meant = |&inst: &Inst| {
            matches!(kernel[inst].kind, InstKind::Load(memory) if kernel[memory].is_storage())
                && uniformity.value(kernel[inst].results[0]) == Axes::matching(|it| it == axis)
        };
        accesses.iter().any(is_meant) && kernel.workgroup[axis] >= MIN_SIDE
    };
    if accesses.len() != 2 || !loads_along(0) || !loads_along(1) {
        return Vec::new();
    }
    let memories = accesses.iter().filter_map(|&inst| kernel[inst].kind.memory());
    memories.map(|memory| Prefetch::new(&kernel[memory].name)).collect()
}
