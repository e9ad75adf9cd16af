//! Backward slices: the instructions that some values are computed from.

use kerneline_ir::{Inst, InstKind, Kernel, Region, Value};
use rustc_hash::FxHashSet;

use crate::analysis::alias::Aliases;
use crate::analysis::effects::plain_read;

/// The values that an instruction and all inside it use, each as often as they do.
pub(crate) fn operands(kernel: &Kernel, inst: Inst) -> impl Iterator<Item = Value> {
    let regions = kernel[inst].kind.regions().flat_map(|region| kernel.walk_regions(region));
    let inner = regions.flat_map(|region| {
        let args = kernel[region].insts.iter().flat_map(|&inst| &kernel[inst].args);
        args.chain(kernel[region].end.values())
    });
    kernel[inst].args.iter().chain(inner).copied()
}

/// One step of a backward slice: whether an instruction is in it. Its operands are then needed too.
pub(crate) fn extends_slice(
    kernel: &Kernel,
    inst: Inst,
    is_root: bool,
    needed: &mut FxHashSet<Value>,
) -> bool {
    let is_needed = is_root || kernel[inst].results.iter().any(|result| needed.contains(result));
    if is_needed {
        needed.extend(operands(kernel, inst));
    }
    is_needed
}

/// The instructions of `scope` that compute some values, in order, unless those depend on a
/// parameter that is not `fixed`, on control flow, or on memory that the step writes.
pub(crate) fn slice(
    kernel: &Kernel,
    scope: Region,
    fixed: &[Value],
    values: &[Value],
) -> Option<Vec<Inst>> {
    let aliases = Aliases::of(kernel, false);
    let inside = Vec::from_iter(kernel.walk(scope));
    let mut needed = FxHashSet::from_iter(values.iter().copied());
    let mut found = Vec::new();
    for &inst in inside.iter().rev() {
        if extends_slice(kernel, inst, false, &mut needed) {
            let is_steady =
                plain_read(kernel, inst).is_some_and(|memory| !aliases.may_change(memory));
            (is_steady || matches!(kernel[inst].kind, InstKind::Op { .. } | InstKind::Input(_)))
                .then_some(())?;
            found.push(inst);
        }
    }
    let mut params = kernel.walk_regions(scope).flat_map(|region| &kernel[region].params);
    found.reverse();
    params.all(|param| fixed.contains(param) || !needed.contains(param)).then_some(found)
}
