//! Whole programs at `-O3`: what is fused, reduced, shared and tiled, and what must not be.

use kerneline_ir::interpret::{self, Check, Data};
use kerneline_ir::{Kernel, Space, text};
use kerneline_passes::{Gpu, Level, Limits, Settings, dispatches, optimize_program};

/// The extents `m` and `n` of each run: empty, shorter than a team, and longer than a tile.
const SIZES: [[i32; 2]; 5] = [[0, 3], [3, 0], [2, 5], [5, 41], [300, 2]];

struct Outcome {
    kernels: Vec<Kernel>,
    remarks: String,
}

fn optimized(steps: &str, change: impl FnOnce(&mut Settings)) -> Outcome {
    let source = format!(
        "kernel test(
            a: i32[m, n], b: i32[n, m], w: f32[m, n], x: mut i32[m, n], y: mut i32[m, n], z: mut i32[n, m],
            r: mut i32[m], c: mut i32[n], s: mut i32[], f: mut f32[m], h: mut i32[8], p: mut i32[m, m],
            v: mut vec2<f32>[]
        ) {{ {steps} }}"
    );
    let program = text::parse(&source, 0).unwrap()[0].lower(&Default::default()).unwrap();
    let mut settings = Settings::default();
    (settings.level, settings.gpu, settings.explain) = (Level::O3, Gpu::Nvidia, true);
    (settings.limits.invocations, settings.limits.storage_blocks, settings.schedule.chunks) =
        (32, 8, Some(3));
    change(&mut settings);
    let (kernels, reports): (Vec<_>, Vec<_>) =
        optimize_program(program.clone(), &settings).unwrap().into_iter().unzip();
    let written = dispatches(&program, &Limits::ES).unwrap();
    for [m, n] in SIZES.into_iter().filter(|size| size[0] < 100 || !steps.contains("p[")) {
        let mut data = Data::default();
        data.set("m", m).set("n", n).fill(&program, 1);
        if let Err(failure) = interpret::compare_all(&written, &kernels, &data, &Check::default()) {
            panic!("{failure}, for {m} by {n}, in {steps}");
        }
    }
    let remarks = reports.iter().flat_map(|report| &report.remarks);
    Outcome { kernels, remarks: remarks.map(|remark| format!("{}\n", remark.reason)).collect() }
}

impl Outcome {
    #[track_caller]
    fn is(&self, dispatches: usize, words: &str) -> &Self {
        assert!(self.remarks.contains(words), "no `{words}` in {}", self.remarks);
        assert_eq!(self.kernels.len(), dispatches, "{}", self.remarks);
        self
    }

    fn shares_memory(&self) -> bool {
        let shares = |kernel: &Kernel| {
            kernel.walk(kernel.body).any(|inst| {
                kernel[inst].kind.memory().is_some_and(|it| kernel[it].space == Space::Shared)
            })
        };
        self.kernels.iter().any(shares)
    }
}

fn holds(steps: &str) -> Outcome {
    optimized(steps, |_| ())
}

const FILL: &str = "forall i in 0..m, j in 0..n { x[i, j] = a[i, j] + 1; }";

#[test]
fn steps_are_fused_where_each_iteration_keeps_to_its_own_elements() {
    for (dispatches, rest) in [
        (1, "forall i in 0..m, j in 0..n { y[i, j] = x[i, j] * 2; }"),
        (1, "forall j in 0..n, i in 0..m { y[i, j] = x[i, j] * 2; }"),
        (
            1,
            "forall i in 0..m, j in 0..n { if a[i, j] > 3 { return; } x[i, j] += 1; } forall i in 0..m, j in 0..n { x[i, j] *= 3; }",
        ),
        (2, "forall j in 0..n { c[j] = 0; } forall i in 0..m, j in 0..n { y[i, j] = x[i, j]; }"),
    ] {
        holds(&format!("{FILL} {rest}"))
            .is(dispatches, "is fused with an earlier one")
            .is(dispatches, "takes the value stored");
    }
}

#[test]
fn steps_stay_apart_where_iterations_meet() {
    for (dispatches, rest, cause) in [
        (
            2,
            "forall i in 0..m, j in 0..n { y[i, j] = x[i, max(j - 1, 0)]; }",
            "may touch this element of `x`",
        ),
        (
            2,
            "forall i in 0..m, j in 0..n { y[i, j] = x[i, a[i, j] % n]; }",
            "may touch this element of `x`",
        ),
        (2, "forall i in 0..m, j in 1..n { y[i, j] = x[i, j]; }", "their ranges differ"),
        (
            3,
            "forall i in 0..m { r[i] = 0; for j in 0..min(n, 1) { r[i] = x[i, j]; } } forall i in 0..m, j in 0..n { x[i, j] -= r[i]; }",
            "their ranges differ",
        ),
        (
            2,
            "forall i in 0..m, j in 0..n { s[] += x[i, j]; } forall i in 0..m, j in 0..n { y[i, j] = s[]; }",
            "element of `s`",
        ),
    ] {
        holds(&format!("{FILL} {rest}")).is(dispatches, cause);
    }
    let copy = format!("{FILL} forall i in 0..m, j in 0..n {{ y[i, j] = x[i, j]; }}");
    optimized(&copy, |settings| settings.limits.storage_blocks = 2)
        .is(2, "too many storage blocks");
    optimized(&copy, |settings| settings.schedule.fusion = Some(false)).is(2, "");
    optimized(&copy, |settings| settings.level = Level::O2).is(2, "");
}

#[test]
fn contended_updates_are_summed_up_first() {
    for (dispatches, step) in [
        (1, "forall i in 0..m, j in 0..n { s[] += a[i, j]; }"),
        (1, "forall i in 0..m { for j in 0..n { if a[i, j] > 2 { atomic_max(c[j], i); } } }"),
        (1, "forall i in 0..m, j in 0..n { r[i] -= a[i, j]; x[i, j] = 1; }"),
        (1, "forall i in 0..m, j in 0..n + 2 { if j < n { c[j] ^= a[i, j]; } }"),
        (2, "forall i in 0..m, j in 0..n { f[i] += w[i, j]; }"),
        (2, "forall i in 0..m, j in 0..n { v[] += vec2(w[i, j], 1.0); s[] *= a[i, j] | 1; }"),
    ] {
        for gpu in [Gpu::Nvidia, Gpu::Mali, Gpu::Llvmpipe] {
            optimized(step, |settings| (settings.gpu, settings.schedule.lanes) = (gpu, Some(1)))
                .is(dispatches, "summed up in registers");
        }
    }
    // With no block to spare, the workgroups end in atomics.
    let sum = "forall i in 0..m, j in 0..n { f[i] += w[i, j]; }";
    optimized(sum, |settings| settings.limits.storage_blocks = 2).is(1, "summed up in registers");
}

#[test]
fn updates_that_something_observes_stay_as_they_are() {
    for step in [
        "forall i in 0..m, j in 0..n { x[i, j] = 0 * atomic_add(s[], a[i, j]); }",
        "forall i in 0..m, j in 0..n { s[] += 0; atomic_max(s[], a[i, j]); }",
        "forall i in 0..m, j in 0..n { x[i, j] += a[i, j]; }",
    ] {
        assert!(!holds(step).shares_memory(), "{step}");
    }
}

#[test]
fn a_small_target_gets_a_copy_in_each_workgroup() {
    let count = "forall i in 0..m, j in 0..n { h[a[i, j]] += 1; }";
    holds(count).is(1, "a copy of `h`");
    assert!(!optimized(count, |settings| settings.gpu = Gpu::Mali).shares_memory());
    assert!(!optimized(count, |settings| settings.limits.shared_bytes = 32).shares_memory());
    // Only the first 16 elements fit.
    let scatter = "forall i in 0..m, j in 0..n { atomic_min(x[a[i, j] % m, j], i); }";
    optimized(scatter, |settings| settings.limits.shared_bytes = 128).is(1, "a copy of `x`");
}

#[test]
fn invocations_share_a_row() {
    for (dispatches, body) in [
        (1, "var t = 0; for j in 0..n { t += a[i, j]; } for j in 0..n { x[i, j] = a[i, j] - t; }"),
        (1, "r[i] = 1; for j in 1..n { r[i] = r[i] + a[i, j]; }"),
        (
            1,
            "let k = r[i]; r[i] = 0; for j in 0..n { x[i, j] = k; } for j in 2..n { x[i, j] *= j; }",
        ),
        (
            1,
            "if i % 2 == 0 { return; } var t = 9; for j in 0..n { if a[i, j] > 0 { t = min(t, a[i, j]); } } r[i] = t;",
        ),
        (
            1,
            "var t = 99; for j in 0..n { t = min(t, j + (a[i, j] & 0)); } if n > 0 { r[i] = b[t, i]; }",
        ),
        (1, "for k in 0..m { var t = 0; for j in 0..n { t += a[i, j] * k; } p[i, k] = t; }"),
        (2, "var t = 0.0; for j in 0..n { t += w[i, j]; } v[].x += t;"),
    ] {
        for lanes in [None, Some(4)] {
            let step = format!("forall i in 0..m {{ {body} }}");
            optimized(&step, |settings| {
                (settings.fast_math, settings.schedule.lanes) = (true, lanes)
            })
            .is(dispatches, "share each long row");
        }
    }
}

#[test]
fn a_row_that_must_be_walked_in_order_is_not_shared() {
    for (body, cause) in [
        ("var t = 0.0; for j in 0..n { t += w[i, j]; } f[i] = t;", "needs --fast-math"),
        ("f[i] = 0.0; for j in 0..n { f[i] += w[i, j]; }", "needs --fast-math"),
        ("var t = 0; for j in 0..n { t += a[i, j]; x[i, j] = t; }", "needs the one before it"),
        ("var t = 0; for j in 0..n { t = 2 * t + a[i, j]; } r[i] = t;", "needs the one before it"),
        (
            "var t = 0; for j in 0..n { if a[i, j] == 3 { t = 0; } t += 1; } r[i] = t;",
            "needs the one before it",
        ),
        ("for j in 1..n { x[i, j] = x[i, j - 1] + a[i, j]; }", "that another wrote"),
        (
            "for j in 0..n { x[i, j] = a[i, j]; } if n > 0 { r[i] = x[i, n - 1]; }",
            "that another wrote",
        ),
        ("for j in 0..n { h[i / 8 % 8] *= 3; h[i / 8 % 8] += a[i, j]; }", "that another wrote"),
        (
            "for j in 0..n { x[i / 2, j] += a[i, j]; } if n > 1 { x[i / 2, 1] *= 2; }",
            "that another wrote",
        ),
        ("var k: i32[8]; for j in 0..n { k[a[i, j]] += 1; } r[i] = k[i % 8];", "all of this array"),
    ] {
        assert!(!holds(&format!("forall i in 0..m {{ {body} }}")).is(1, cause).shares_memory());
    }
    let sums = "forall i in 0..m { for j in 0..n { r[i] += a[i, j]; } }";
    for gpu in [Gpu::Mali, Gpu::Llvmpipe] {
        assert!(
            !optimized(sums, |settings| settings.gpu = gpu)
                .is(1, "a walk along rows")
                .shares_memory()
        );
    }
}

#[test]
fn a_long_loop_with_few_iterations_around_it_is_split() {
    holds("forall { s[] = 7; for j in 1..n { for i in 0..m { s[] += a[i, j]; } } s[] *= 2; }")
        .is(2, "split over workgroups");
    holds("forall j in 0..n { var t = j; for i in 0..m { t += a[i, j]; } c[j] = t / 2; }")
        .is(3, "split over workgroups");
    holds(
        "forall { for j in 0..n { var t = 0; for i in 0..m { t += a[i, j]; } } } forall { s[] = 1; }",
    );
    // The loop reads what the iteration has stored before it.
    let outcome = holds("forall { s[] = 7; var t = 0; for j in 0..n { t += s[] * j; } s[] = t; }");
    assert!(!outcome.remarks.contains("split"));
}

#[test]
fn products_and_transposes_get_tiles() {
    let roomy = |settings: &mut Settings| settings.limits = Limits::DESKTOP;
    for (step, words) in [
        (
            "forall i in 0..m, k in 0..m { for j in 0..n { p[i, k] += a[i, j] * b[j, k]; } }",
            "is a contraction",
        ),
        (
            "forall i in 0..m, k in 0..m, j in 0..n { p[i, k] += a[i, j] * a[k, j]; }",
            "is a contraction",
        ),
        ("forall i in 0..m, j in 0..n { z[j, i] = a[i, j]; }", "is a transposition"),
    ] {
        assert!(optimized(step, roomy).is(1, words).shares_memory());
        assert!(!optimized(step, |settings| settings.gpu = Gpu::Mali).shares_memory());
    }
    assert!(!optimized(FILL, roomy).is(1, "is a stream").shares_memory());
}
