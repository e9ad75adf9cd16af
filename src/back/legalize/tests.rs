//! Legalizing changes no result, and leaves nothing that the target lacks.

use std::borrow::Cow;

use kerneline_ir::interpret::{self, Binding, Check, Data};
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
        .map(|has| Capabilities { has_atomic: &has_atomic, long_exits: has, glsl_operations: has, total_division: has });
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

/// What `o[0] = code` gives for `x` and `y` where open results are spoiled, and whether legalizing changed it.
fn divided(code: &str, [x, y]: [i32; 2], total_division: bool) -> (i32, bool) {
    let text = format!("kernel k(o: mut i32[1], x: i32, y: i32) workgroup(1) {{ o[0] = {code}; }}");
    let kernel = kerneline_ir::text::read(&text).unwrap();
    let has_atomic = |_: AtomicOp, _: Scalar| true;
    let target = Capabilities {
        has_atomic: &has_atomic,
        long_exits: true,
        glsl_operations: true,
        total_division,
    };
    let legal = legalize(&kernel, &target);
    let (mut data, mut options) = (Data::default(), interpret::Options::default());
    options.spoil_open_results = true;
    data.set("x", x).set("y", y).bind(Binding::Storage(0), [0_u32]);
    interpret::run(&legal, &mut data, &options).unwrap();
    (data.words(&Binding::Storage(0)).unwrap()[0] as i32, matches!(legal, Cow::Owned(_)))
}

#[test]
fn a_division_has_a_quotient_where_the_target_demands_one() {
    let edges = [i32::MIN, -7, -2, -1, 0, 1, 2, 7, i32::MAX];
    for (x, y) in edges.into_iter().flat_map(|x| edges.map(|y| (x, y))) {
        let divisor = if y == 0 { 1 } else { y };
        for (code, expected) in [
            ("x / y", x.wrapping_div(divisor)),
            ("x % y", x.wrapping_rem(divisor)),
            ("(vec2(7, x) / vec2(2, y)).y", x.wrapping_div(divisor)),
            ("i32(u32(x) / u32(y))", (x as u32 / divisor as u32) as i32),
            ("i32(u32(x) % u32(y))", (x as u32 % divisor as u32) as i32),
        ] {
            assert_eq!(divided(code, [x, y], false), (expected, true), "{code} of {x} and {y}");
        }
    }
    assert_eq!(divided("x / -1", [i32::MIN, 0], true), (i32::MIN, true));
    assert_eq!(divided("x % -1", [i32::MIN, 0], true), (0, true));
}

#[test]
fn a_division_that_is_harmless_stays() {
    assert_eq!(divided("x / y", [7, 2], true), (3, false));
    for code in ["x / 2", "-x / -2", "x / max(y, 1)", "i32(f32(x) / f32(y))"] {
        assert_eq!(divided(code, [7, 2], false), (3, false), "{code}");
    }
    let as_in_wgsl = "x / select((y == 0) | ((x == -2147483648) & (y == -1)), 1, y)";
    assert_eq!(divided(as_in_wgsl, [i32::MIN, -1], false), (i32::MIN, false));
    assert_eq!(divided("x / select(y == 0, 1, y)", [i32::MIN, -1], false), (i32::MIN, true));
}
