//! Moves what follows an `if` into its one arm that goes on.
//!
//! ```text
//! if c { if t > 1 { return; } f(); return; }    =>    if c { if t > 1 { return; } f(); return; }
//! barrier;                                            else { barrier; }
//! ```
//!
//! The passes prefer the first form. WGSL's uniformity analysis doesn't see there that all who enter
//! the arm leave, so it takes the barrier to depend on `t`. Only the other arm leads to the moved
//! code, so the same invocations run it.

use kerneline_ir::{Barrier, Inst, InstKind, Kernel, Region, Substitution, Terminator, ValueDef};

/// Each move nests the code deeper, which WGSL limits and the analyses recurse over.
const MAX_MOVES: usize = 48;

/// Does so where a barrier follows an arm that has several ways out.
pub(super) fn nest_continuations(kernel: &mut Kernel) {
    let mut moves = 0;
    for region in Vec::from_iter(kernel.walk_regions(kernel.body)) {
        let waits = |inst: Inst| kernel[inst].kind == InstKind::Barrier(Barrier::Workgroup);
        let last = kernel[region].insts.iter().rposition(|&it| kernel.walk_insts(&[it]).any(waits));
        for at in (0..last.unwrap_or(0)).rev() {
            let arm = continuing_arm(kernel, kernel[region].insts[at]);
            if let Some(arm) = arm.filter(|_| moves < MAX_MOVES) {
                nest(kernel, region, at, arm);
                moves += 1;
            }
        }
    }
}

/// Moves the rest of `region` into an arm of the `if` at position `at`.
fn nest(kernel: &mut Kernel, region: Region, at: usize, arm: Region) {
    let (branch, mut renamed) = (kernel[region].insts[at], Substitution::default());
    let results = std::mem::take(&mut kernel[branch].results);
    renamed.insert_all(&results, kernel[arm].end.values());
    let rest = kernel[region].insts.split_off(at + 1);
    kernel[arm].insts.extend(rest);
    // What the region hands on is now computed in the arm.
    let mut end = kernel[region].end.clone();
    kernel[arm].end = Terminator::Yield(end.values().into());
    kernel.substitute(arm, &renamed);
    for value in end.values_mut().into_iter().flatten() {
        *value = kernel.make_value_like(*value, ValueDef::Result(branch));
        kernel[branch].results.push(*value);
    }
    kernel[region].end = end;
}

fn continuing_arm(kernel: &Kernel, inst: Inst) -> Option<Region> {
    let InstKind::If { then, otherwise } = kernel[inst].kind else { return None };
    let (arm, leaving) = if kernel.yields(then) { (then, otherwise) } else { (otherwise, then) };
    let leaves_early = || kernel[leaving].insts.iter().any(|&it| kernel.may_escape(it));
    (kernel.yields(arm) && !kernel.yields(leaving) && leaves_early()).then_some(arm)
}
