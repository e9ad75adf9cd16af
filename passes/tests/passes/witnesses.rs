//! Overlap that the absence of races rules out, and overlap that it doesn't.

use kerneline_ir::interpret::Binding;
use kerneline_ir::text;
use kerneline_passes::{Coarsening, Level, optimize};

use crate::support::{Case, Outcome};

const A: Binding = Binding::Storage(0);
const C: Binding = Binding::Storage(2);

/// One workgroup of 4 by 4, on buffers that may overlap. The last run has `n` = 5 and `k` = 3.
fn source(body: &str) -> String {
    format!(
        "kernel test(
            a: i32[len] @overlaps, b: i32[len] @overlaps, c: mut i32[len] @overlaps, n: i32, k: i32
        ) workgroup(4, 4) {{
            let x = i32(global_id.x); let y = i32(global_id.y); let own = 4 * y + x;
            {body}
        }}"
    )
}

fn case(body: &str) -> Case {
    Case::of(&source(body))
}

/// Checks a kernel with `a[0]` on `c[at]`, for some `n` and `k` that leave it without a race.
fn in_place(body: &str, at: usize, inputs: &[[i32; 2]]) -> Outcome {
    case(body).binding(A, C, at).with(|case| case.inputs = inputs.into()).holds()
}

const PRODUCT: &str = "if x >= n || y >= n { return; }
    for p in 0..k { c[own] += a[4 * y + p] * b[4 * p + x]; }";

#[test]
fn a_product_keeps_its_sum_in_a_register() {
    case(PRODUCT).holds().loads("c", 16).stores("c", 16).says("has a fast version");
}

#[test]
fn a_lone_invocation_may_work_in_place() {
    in_place(PRODUCT, 0, &[[1, 3]]).keeps("a").stores("c", 3);
}

#[test]
fn copies_share_their_loads_and_keep_the_general_version() {
    let coarsen = |case: &mut Case| {
        case.settings.level = Level::O3;
        case.settings.schedule.coarsening =
            Some(Coarsening { factors: [2, 2, 1], strided: [true, false, false] });
    };
    case(PRODUCT).with(coarsen).holds().loads("a", 24).loads("b", 24).stores("c", 16);
    case(PRODUCT).with(coarsen).binding(A, C, 0).with(|it| it.inputs = vec![[1, 3]]).holds();
}

#[test]
fn what_all_load_needs_no_guard() {
    case("for p in 0..k { c[own] += a[p] + b[0]; }")
        .holds()
        .loops(1)
        .stores("c", 16)
        .loads("b", 16);
}

#[test]
fn a_witness_that_may_return_early_proves_nothing() {
    // Only the first invocation gets past either test.
    for test in ["own > 0", "own + b[own] > b[0] + b[own] - b[0]", "own % 16 != 0"] {
        let body = format!("if {test} {{ return; }} for p in 0..k {{ c[own] += a[0] + 1; }}");
        in_place(&body, 0, &[[5, 3]]).stores("c", 3);
    }
}

#[test]
fn an_element_that_one_invocation_loads_has_no_witness() {
    in_place("for p in 0..k { c[own] += a[own] + 1; }", 0, &[[5, 3]]).keeps("a").stores("c", 48);
}

#[test]
fn neighbours_witness_a_window() {
    // The invocations at the ends of each row take the general version.
    let fixed = case("for p in 0..6 { c[own] += a[16 * y + x + p]; }").holds();
    fixed.stores("c", 8 + 8 * 6);
    let sliding = "for p in 0..k { c[own] += a[16 * y + x + p] + 1; }";
    case(sliding).holds().stores("c", 8 + 8 * 3);
    // At the start of the first window there is no neighbour.
    in_place("if y == 0 { for p in 0..k { c[8 * x] += a[x + p] + 1; } }", 0, &[[5, 3]]);
}

#[test]
fn taps_under_tests_of_bounds_have_witnesses() {
    let body = "for dy in -1..2 { for dx in -1..2 {
        if y + dy < 0 || y + dy >= n || x + dx < 0 || x + dx >= n { continue; }
        c[own] += b[0] * a[8 * (y + dy) + x + dx];
    } }";
    let outcome = case(body).holds();
    let [before, after] = [&outcome.run.before, &outcome.run.after].map(|it| it.of("c").stores);
    assert!(after * 3 < before * 2, "{after} of {before} stores are left");
}

#[test]
fn a_sweep_witnesses_an_element_within_its_range() {
    let body = |range| {
        format!(
            "if x >= n {{ return; }}
            for p in {range} {{
                if p != x {{ c[15 - own] += a[8 * y + p] - a[8 * y + x] + 1; }}
            }}"
        )
    };
    case(&body("0..n")).holds().stores("c", 16);
    in_place(&body("1..n"), 15, &[[5, 3], [2, 0]]);
}

/// Code that seems to have a witness for an element of `a`, which the invocation `x` of the first
/// row alone loads. `SUM` adds to the element that is bound there.
#[test]
fn near_misses_are_no_witnesses() {
    for (x, element, n, k, body) in [
        // Tests that each stop one invocation leave no second.
        (0, 0, 2, 3, "if x >= n { return; } for p in 0..k { if x != 1 { SUM a[0]; } }"),
        (0, 0, 4, 3, "for p in 0..k { if x != 1 && x != 2 && x != 3 { SUM a[0]; } }"),
        // The load that all would make is not made.
        (0, 0, 4, 3, "if k > 5 { SUM a[0]; } for p in 0..k { if x % 4 == 0 { SUM a[0]; } }"),
        (1, 1, 4, 0, "for q in 0..k { SUM a[x + 1]; } for p in 0..n { SUM a[x]; }"),
        // The windows don't slide.
        (1, 1, 4, 1, "for p in 0..k { SUM a[x + p]; SUM a[x + p]; }"),
        (1, 5, 4, 3, "var d = 0; for q in 0..x { d += 3; } for p in 0..k { SUM a[d + x + p]; }"),
        (1, 9, 4, 3, "var d = 0; for p in 0..k { SUM a[d + x + p]; d += 7; }"),
        // The sweeps miss the element.
        (3, 3, 3, 0, "for p in 0..n { SUM a[p] + a[x]; }"),
        (3, 3, 4, 1, "for p in 0..n { SUM a[p] + a[x]; if p == k { break; } }"),
        (3, 3, 4, 1, "for p in 0..n { SUM a[p] + a[x]; if p == k { return; } }"),
        (3, 3, 4, 2, "for p in 0..n { if p < k { SUM a[p]; } SUM a[x]; }"),
        (3, 11, 4, 0, "var d = 0; for p in 0..n { SUM a[d + p] + a[d + x]; d += 8; }"),
    ] {
        let body = body.replace("SUM", "c[at] += 1 +");
        let at = format!("let at = select(x == {x}, 16 + {element}, x);");
        in_place(&format!("if y != 0 {{ return; }} {at} {body}"), 16, &[[n, k]]);
    }
}

#[test]
fn an_element_that_nobody_loads_is_not_constant() {
    let body = "for p in 0..k { c[own] += 1; if p > n { c[own] += a[0]; } }";
    let case = Case::of(&source(body).replace("a: i32[len]", "a: i32[8]"));
    case.binding(A, C, 0).with(|case| case.inputs = vec![[5, 3]]).holds().loads("a", 0);
}

#[test]
fn barriers_and_atomics_may_order_a_store_between_the_loads() {
    let body = "c[own + 1] = a[0]; fence; barrier; if own == 0 { c[0] += 1; } fence; barrier;
        c[own + 17] = a[0];";
    in_place(body, 0, &[[5, 3]]).keeps("a");
    let body = "let turn = atomic_add(c[40], 1); for p in 0..k { c[own] += a[0] + turn; }";
    case(body).holds().keeps("a");
}

#[test]
fn a_note_names_what_a_promise_would_free() {
    let notes = |body: &str, no_alias| {
        let (mut kernel, mut settings) = (text::read(&source(body)).unwrap(), case(body).settings);
        settings.no_alias = no_alias;
        let report = optimize(&mut kernel, &settings).unwrap();
        Vec::from_iter(report.notes.into_iter().map(|note| note.message))
    };
    let kept = "for p in 0..k { c[own] += a[16 * p + own]; }";
    assert_eq!(notes(kept, false).len(), 1);
    assert!(notes(kept, false)[0].contains("overlap `c`: if they never do, declare it `restrict`"));
    for (body, no_alias) in [
        (kept, true),
        (PRODUCT, false),
        ("for p in 0..k { c[own] += c[16 * p + own] + a[16 * p + own]; }", false),
        ("for p in 0..k { c[16 * p + own] = a[16 * p + own]; }", false),
    ] {
        assert!(notes(body, no_alias).is_empty(), "{body}");
    }
}
