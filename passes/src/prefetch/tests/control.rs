//! Barriers stand where all invocations arrive, whatever the control flow around the reads.

use kerneline_ir::{Inst, InstKind};

use super::{MATMUL, holds, holds_with, summing, with_body};
use crate::{Coarsening, Gpu, Settings};

#[test]
fn an_early_return_becomes_a_guard() {
    for guard in [
        "if x >= w || y >= h { return; }",
        "if x >= w { return; } if y >= h { return; }",
        "if x < w { if y >= h { return; } out[y, x] = 1; } else { return; }",
        "if group_id.x == 1 { return; } unless x < w && y < h { return; }",
        "if x >= w || y >= h { return; } for q in 0..keys[x] { if keys[q] == 7 { out[y, x] = q; return; } }",
    ] {
        holds(&with_body(&format!("{guard} for p in 0..k {{ out[y, x] += a[p + y]; }}")), "a::4");
    }
}

#[test]
fn invocations_that_have_returned_still_know_the_bounds() {
    for before in [
        "let end = keys[k]; if x < w { if y >= h { return; } } else { return; }",
        "var end = k; if k > 3 { if x >= w || y >= h { return; } end = keys[k]; }",
    ] {
        let sum = "for p in 0..end { if x < w && y < h { out[y, x] += a[p]; } }";
        holds(&with_body(&format!("{before} {sum}")), "a::4");
    }
}

#[test]
fn every_kind_of_counter() {
    for range in [
        "0..k",
        "3..k",
        "1..k step 3",
        "k..0 step -1",
        "k..-1 step -4",
        "0u..u32(k) step 2",
        "0..k / 2",
        "0..40",
        "0..42",
    ] {
        holds(&summing(&format!("for p in {range} {{ s = 3 * s + a[p]; }}")), "a::4");
    }
    for (test, step) in [("p <= k", 1), ("p != k", 1), ("k >= p", 2), ("p < keys[0]", 1)] {
        holds(
            &summing(&format!(
                "var p = 0; while {test} {{ s = 3 * s + a[p]; p += {step}; }} s += p;"
            )),
            "a::4",
        );
    }
}

#[test]
fn invocations_may_leave_a_swept_loop_at_different_iterations() {
    for exit in [
        "break;",
        "continue;",
        "return;",
        "out[y, x] = p; return;",
        "break 'outer;",
        "continue 'outer;",
    ] {
        for condition in ["a[p] == x", "p == 5 + q"] {
            let body = format!(
                "'outer: for q in 0..h {{ for p in 0..k {{ if {condition} {{ {exit} }} s = 3 * s + a[p + q]; }} s += 1; }}"
            );
            holds(&summing(&body), "a::4");
        }
    }
}

#[test]
fn a_function_may_return_from_a_swept_loop() {
    let find = "fn find(a: i32[_], k: i32, x: i32) -> i32 { for p in 0..k { if a[p] == x { return p; } } return -1; }";
    holds(&format!("{find} {}", summing("s = find(a, k, x) * 100 + find(a, k, y);")), "a::4");
}

#[test]
fn both_arms_of_a_branch_may_hold_stages() {
    for condition in ["keys[x] > 3", "k > 3", "keys[0] > keys[1]"] {
        let arms = "{ for p in 0..k { s += a[p]; } } else { s = keys[y]; for p in 0..k { s -= a[2 * p]; } }";
        holds(&summing(&format!("s = keys[x + 1]; if {condition} {arms} s *= 2;")), "a::4");
    }
}

#[test]
fn swept_loops_may_nest() {
    holds(
        &summing("for c in 0..w { s += keys[c]; for p in 0..k { s = 3 * s + a[c + p]; } }"),
        "keys::2 a::4",
    );
    holds(
        &summing("for c in 0..w { for p in 0..c { s = 3 * s + a[p] * keys[c]; } }"),
        "a::4 keys::2",
    );
}

#[test]
fn a_tile_that_a_loop_does_not_change_is_filled_before_it() {
    let staged = holds(&summing("for q in 0..keys[x] { s += a[x] * a[x + 1] + q; }"), "a");
    assert_eq!(staged.barriers(), 1);
}

#[test]
fn the_kernel_may_have_barriers_and_uniform_loops_of_its_own() {
    let body = "shared ring: i32[8]; var s = 0; var span = k;
        while span > 0 {
            ring[local_index] = s;
            barrier;
            s += ring[7 - local_index];
            barrier;
            for p in 0..span { s += a[p + span + x]; }
            span /= 3;
        }
        if x < w && y < h { out[y, x] = s; }";
    holds(&with_body(body), "a::4");
}

#[test]
fn a_workgroup_with_nobody_in_a_loop_skips_a_bound_that_its_guard_protects() {
    holds(&summing("for p in 0u..u32(w) - 1 { s += a[p]; }"), "a");
    holds(&summing("if keys[x] < k { for p in 0..keys[k] / k { s += a[p]; } }"), "a");
}

#[test]
fn idle_invocations_load_nothing_out_of_bounds() {
    holds(&summing("for p in 0..keys[w - 1] { s += a[p]; }"), "a");
}

#[test]
fn iterations_that_only_read_tiles_have_no_guard() {
    let guards = |asked| {
        let kernel = holds(MATMUL, asked).kernel;
        let is_guard = |&inst: &Inst| {
            matches!(kernel[inst].kind, InstKind::If { then, otherwise }
            if kernel[otherwise].insts.is_empty() && kernel.walk(then).any(|inner| matches!(kernel[inner].kind, InstKind::Loop(_))))
        };
        kernel.walk(kernel.body).filter(is_guard).count()
    };
    assert_eq!([guards("a b"), guards("a")], [0, 1]);
}

#[test]
fn it_composes_with_coarsening() {
    let stencil = summing("for i in 0..3 { for j in 0..3 { s = 3 * s + grid[y + i, x + j]; } }");
    for (factors, strided) in
        [([2, 2, 1], false), ([2, 2, 1], true), ([4, 1, 1], false), ([1, 2, 1], true)]
    {
        let mut settings = Settings { gpu: Gpu::Nvidia, ..Settings::default() };
        settings.schedule.coarsening = Some(Coarsening { factors, strided: [strided; 3] });
        holds_with(MATMUL, "a::4 b", &settings);
        holds_with(&stencil, "grid", &settings);
    }
}
