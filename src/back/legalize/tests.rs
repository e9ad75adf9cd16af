//! Legalizing changes no result, and leaves nothing that the target lacks.

use kerneline_ir::interpret::{self, Check};
use kerneline_ir::{AtomicOp, Inst, InstKind, Kernel, Op, Region, Scalar, Terminator};
use kerneline_testgen::{Case, Flavor, bytes_of_seed};

use super::{Capabilities, legalize};

/// The exits that one structured branch can't make.
fn long_exits(kernel: &Kernel, region: Region, open: &mut Vec<Inst>) -> usize {
    let is_loop = |&inst: &Inst| matches!(kernel[inst].kind, InstKind::Loop(_));
    let mut count = match kernel[region].end {
        Terminator::Exit(label, _) => {
            usize::from(open.last() != Some(&label) && open.iter().copied().rfind(is_loop) != Some(label))
        }
        _ => 0,
    };
    for &inst in &kernel[region].insts {
        let is_label = !matches!(kernel[inst].kind, InstKind::If { .. });
        open.extend(is_label.then_some(inst));
        count += kernel[inst].kind.regions().map(|it| long_exits(kernel, it, open)).sum::<usize>();
        open.pop_if(|_| is_label);
    }
    count
}

/// The long exits and the signed remainders.
fn lacking(kernel: &Kernel) -> [usize; 2] {
    let is_remainder = |&inst: &Inst| {
        matches!(kernel[inst].kind, InstKind::Op { op: Op::Rem, .. })
            && kernel[kernel[inst].results[0]].ty.scalar == Scalar::I32
    };
    [long_exits(kernel, kernel.body, &mut Vec::new()), kernel.walk(kernel.body).filter(is_remainder).count()]
}

#[test]
fn generated_kernels_keep_their_results_and_lose_only_what_the_target_lacks() {
    let has_atomic = |_: AtomicOp, _: Scalar| true;
    let [poor, rich] = [false, true]
        .map(|has| Capabilities { has_atomic: &has_atomic, long_exits: has, glsl_operations: has });
    let mut seen = [0; 2];
    for seed in 0..150 {
        let case = Case::new(&bytes_of_seed(seed), Flavor::Any);
        let before = lacking(&case.kernel);
        if before == [0; 2] {
            continue;
        }
        seen = [0, 1].map(|kind| seen[kind] + before[kind]);
        assert_eq!(lacking(&legalize(&case.kernel, &rich)), before);
        let legal = legalize(&case.kernel, &poor);
        assert_eq!(lacking(&legal), [0; 2], "{case}");
        if let Err(cause) = interpret::compare(&case.kernel, &legal, &case.data, &Check::default()) {
            panic!("{cause}\n{case}");
        }
    }
    assert!(seen.iter().all(|&count| count > 10), "{seen:?}");
}
