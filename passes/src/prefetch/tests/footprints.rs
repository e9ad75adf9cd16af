//! The tiles for each kind of index are right, and no larger than they must be.

use super::{MATMUL, holds, summing};

/// Checks the cells of a workgroup of 4 by 2.
#[track_caller]
fn takes(cells: u32, asked: &str, body: &str) {
    assert_eq!(holds(&summing(body), asked).cells(), cells, "{body}");
}

#[test]
fn a_matrix_product_loads_each_element_once_for_a_workgroup() {
    let staged = holds(MATMUL, "a b");
    assert_eq!(staged.cells(), 2 * 16 + 16 * 4);
    // 5 by 17 times 17 by 9, in 3 by 3 workgroups.
    assert_eq!(["a", "b"].map(|name| staged.run.after.of(name).loads), [5 * 17 * 3, 17 * 9 * 3]);
    holds(
        &MATMUL.replace("[m, k]", "[m, k] @fortran").replace("[k, n]", "[k, n] @strides @offset"),
        "a b",
    );
}

#[test]
fn an_index_keeps_the_width_of_its_steps() {
    for index in [
        "min(i64(x), 4294967296i64)",
        "(i64(x) << 33i64) >> 33i64",
        "(u64(x) * 4294967297u64) / 4294967297u64",
        "(u8(x) + 250u8) % 100u8",
    ] {
        takes(4, "a", &format!("s = a[i32({index})];"));
    }
}

#[test]
fn a_stencil_has_a_halo() {
    takes(6, "a", "s = a[x] + a[x + 2] + a[x + 1];");
    takes(
        4 * 6,
        "grid",
        "s = grid[y + 1, x] + grid[y, x + 1] + grid[y + 2, x + 1] + grid[y + 1, x + 2];",
    );
    takes(4 * 8, "grid", "for i in 0..3 { for j in -2..3 { s += grid[y + i, x + j + 2] * j; } }");
}

#[test]
fn flat_indices_have_rows_of_any_length() {
    for width in ["w", "(w + 2)", "12"] {
        let at = |dy: i32, dx: i32| format!("a[(y + {dy}) * {width} + x + {dx}]");
        takes(
            4 * 6,
            "a",
            &format!("s = {} + {} - {} + {};", at(1, 1), at(0, 2), at(2, 0), at(0, 0)),
        );
    }
    takes(2 * 16, "a", "for p in 0..k { s += a[y * k + p] * x; }");
    takes(3 * 16, "a", "for p in 0..k { s += a[p] * a[k + p] + a[2 * k + p]; }");
}

#[test]
fn edges_may_be_clamped_wrapped_or_mirrored() {
    let edges = [
        "clamp(@, 0, w - 1)",
        "min(max(@, 0), w - 1)",
        "(@ + w) % w",
        "(@) & 15",
        "abs(@)",
        "select(@ < 0, -(@), @)",
    ];
    for edge in edges {
        let [row, column] = ["y + i", "x + j"].map(|index| edge.replace('@', index));
        takes(
            4 * 6,
            "a",
            &format!(
                "for i in -1..2 {{ for j in -1..2 {{ s = 3 * s + a[({row}) * 3 + ({column})]; }} }}"
            ),
        );
    }
    takes(6, "a", "for j in -1..2 { var at = x + j; if at < 0 { at = -at; } s = 3 * s + a[at]; }");
}

#[test]
fn neighbours_that_each_treat_the_edge_in_their_own_way_share_a_tile() {
    for [before, after] in [
        ["max(@ - 1, 0)", "min(@ + 1, w - 1)"],
        ["select(@ > 0, @ - 1, @)", "select(@ == w - 1, 0, @ + 1)"],
        ["(@ + w - 1) % w", "(@ + 1) % w"],
        ["(@ + 15) % 16", "(@ + 1) % 16"],
    ] {
        let [[up, down], [left, right]] =
            ["y", "x"].map(|id| [before, after].map(|at| at.replace('@', id)));
        let around = format!(
            "grid[{up}, x] + 9 * grid[{down}, x] + 99 * grid[y, {left}] - grid[y, {right}]"
        );
        takes(4 * 6, "grid", &format!("s = {around} * grid[y, x];"));
    }
    takes(
        6 * 16,
        "a",
        "let r = w / 2; for p in 0..k { s += a[p * r + max(x - 1, 0)] * a[p * r + x] + a[p * r + x + 1]; }",
    );
}

#[test]
fn indices_may_be_lanes_of_vectors() {
    let at = "let at = clamp(vec2<i32>(global_id.xy) + vec2(j, i), vec2(0), vec2(w, h) - 1);";
    takes(
        4 * 6,
        "grid",
        &format!("for i in -1..2 {{ for j in -1..2 {{ {at} s = 3 * s + grid[at.y, at.x]; }} }}"),
    );
}

#[test]
fn a_sliding_window_is_one_run_of_cells() {
    takes(4 + 15, "a", "for p in 0..k { s += a[x + p] * p; }");
    takes(4 + 15, "a", "for p in 0..k { s += a[x - p + 20] * p; }");
    takes(2 * 3 + 3, "a", "for j in 0..3 { s += a[2 * x + j] * j; }");
}

#[test]
fn every_spelling_of_a_polynomial_has_the_same_tile() {
    for odd in ["2 * p + 1", "(2 * p) | 1", "(p << 1) ^ 1", "!(-2 * p - 2)", "max(p, p) + p + 1"] {
        takes(3 + 16, "a", &format!("for p in 0..k {{ s += a[2 * x + ({odd})] * p; }}"));
    }
}

#[test]
fn an_index_may_multiply_what_moves() {
    takes(4 * 3, "a", "for j in 0..3 { s = 3 * s + a[(x + 1) * (j + 2)]; }");
}

#[test]
fn gaps_take_no_cells() {
    takes(3 * 16, "a", "for p in 0..k { s += a[3 * p + 2] * a[3 * p] - a[3 * p + 1]; }");
    takes(16, "a", "for p in 0..k { s += a[7 * p]; }");
    takes(5 + 5, "a", "s = a[x] + a[x + 100] + a[x + 1] * a[x + 101];");
}

#[test]
fn an_index_may_be_a_variable_that_each_iteration_moves() {
    takes(16 * 4, "a", "var at = x; for p in 0..k { s += a[at] * p; at += w / 2; }");
    takes(16 * 4, "a", "var at = x + 100; for p in k..0 step -1 { s += a[at] * p; at -= 5; }");
}

#[test]
fn an_index_may_depend_on_data_that_the_workgroup_shares() {
    takes(16, "a", "for p in 0..k { s += a[keys[group_id.x] + p]; }");
    takes(4, "grid", "for p in 0..k { s += grid[keys[p], x] * p; }");
    takes(
        16,
        "a",
        "var first = 1; if k > 3 { first = keys[k]; } for p in 0..k { s += a[first + p]; }",
    );
}

#[test]
fn a_read_that_nobody_shares_stays_beside_those_that_gain() {
    takes(16, "a", "for p in 0..k { s += a[p] - a[y * w + x]; }");
    takes(2 * 4, "grid", "s = grid[x, y];");
}

#[test]
fn members_and_lanes_have_tiles_of_their_own_types() {
    let source = "struct Body { at: vec3<f32>, kind: u32 } struct Bodies { count: u32, all: Body[32] }
        kernel pull(out: mut f32[n], k: i32) workgroup(4) launch(n) {
            buffer bodies: Bodies @binding(1) @restrict;
            if i32(global_id.x) >= n { return; }
            for p in 0..k { out[global_id.x] += dot(bodies.all[p].at, vec3(1.0)) + bodies.all[p].at.y * f32(bodies.all[p].kind); }
        }";
    for name in ["all", "bodies", "bodies.all", "Bodies"] {
        assert_eq!(holds(source, name).cells(), 3 * 16);
    }
}

#[test]
fn the_request_picks_the_loop_and_its_tile() {
    let body = "for c in 0..k { for j in 0..3 { s = 3 * s + a[3 * c + j]; } }";
    takes(3 * 16, "a", body);
    takes(3 * 5, "a::5", body);
    takes(2, "a:j:2", body);
    takes(3, "a:c:1", body);
    takes(4, "a:p:4", "for p in 0..k { s += a[p]; } for q in 0..k { s += a[2 * q]; }");
}
