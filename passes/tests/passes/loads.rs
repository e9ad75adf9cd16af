//! Load elimination, invalidation and forwarding.

use kerneline_passes::Level;

use crate::support::{Outcome, case, holds};

/// At `-O1` the e-graph works alone.
#[track_caller]
fn alone(body: &str) -> Outcome {
    case(body).at(Level::O2);
    case(body).at(Level::O1)
}

#[test]
fn equal_addresses_are_loaded_once() {
    alone("out[0] = a[k]; out[1] = a[k];").loads("a", 1).says("reuses the value");
    alone("out[0] = a[2 * (k + n)] + a[n + k + k + n] + a[u32(k + n) << 1u];").loads("a", 1);
    alone("out[0] = a[k] + a[k + 2147483647 + 2147483647 + 2];").loads("a", 1);
    alone("out[0] = a[k] + a[k + 1] + a[n];").keeps("a").says("first access");
}

#[test]
fn reuse_reaches_into_branches_and_loops() {
    alone("out[0] = a[k]; if n > 0 { out[1] = a[k]; }").loads("a", 1);
    alone("out[0] = a[k]; for j in 0..n { c[j] = a[k]; }").loads("a", 1);
    alone("if n > 0 { out[1] = a[k]; } out[0] = a[k];").keeps("a").says("not every path");
}

#[test]
fn a_write_elsewhere_leaves_a_load_valid() {
    alone("out[0] = b[k]; b[k + 1] = 9; b[k + 2] = 9; out[1] = b[k];").loads("b", 1);
    alone("out[0] = b[2 * k]; b[2 * n + 1] = 9; out[1] = b[2 * k];").loads("b", 1);
    alone("out[0] = b[k & 7]; b[(n & 7) + 8] = 9; out[1] = b[k & 7];").loads("b", 1);
    alone("out[0] = b[3 * (k & 7)]; b[3 * (n & 7) + 1] = 9; out[1] = b[3 * (k & 7)];")
        .loads("b", 1);
    alone("out[0] = grid[k, n]; grid[k + 1, 0] = 9; out[1] = grid[k, n];").loads("grid", 1);
    alone("out[0] = b[(k << 2) >> 2]; b[((k << 2) + 4) >> 2] = 9; out[1] = b[(k << 2) >> 2];")
        .loads("b", 1);
    alone("out[0] = b[0]; for j in 0..n { b[1] = j; c[j] = b[0]; } out[1] = b[0];").loads("b", 1);
}

#[test]
fn a_write_that_may_overlap_invalidates() {
    alone("out[0] = b[k]; b[n] = 9; out[1] = b[k];").keeps("b").says("may be overwritten");
    alone("out[0] = b[k]; b[n] = 9; b[k + 1] = 8; b[k + 2] = 7; out[1] = b[k];").keeps("b");
    alone("b[k] = 9; b[n] = 8; b[k + 1] = 7; out[1] = b[k];").keeps("b");
    alone("out[0] = b[k]; atomic_add(b[k], 1); out[1] = b[k];").keeps("b");
    alone("out[0] = b[(k * 2) >> 2]; b[(k * 2 + 2) >> 2] = 9; out[1] = b[(k * 2) >> 2];")
        .keeps("b");
    alone("out[0] = b[(k * 4) >> 2]; b[(k * 4 + 4) >> 1] = 9; out[1] = b[(k * 4) >> 2];")
        .keeps("b");
}

#[test]
fn an_odd_stride_can_wrap_onto_any_element() {
    alone("let i = k * -1431655765; out[0] = b[3 * i]; b[3 * n + 1] = 9; out[1] = b[3 * i];")
        .keeps("b");
    alone("out[0] = b[3 * k]; b[3 * n + 1] = 9; out[1] = b[3 * k];").keeps("b");
}

#[test]
fn indices_that_are_a_whole_turn_apart_are_equal() {
    for sign in ["1", "-1"] {
        let body =
            format!("out[0] = b[0]; b[((k & 3) + 1) * {sign} * 1073741824] = 9; out[1] = b[0];");
        case(&body).with(|case| case.inputs = vec![[0, 3]]).at(Level::O1).keeps("b");
    }
}

#[test]
fn writes_on_any_path_or_back_edge_invalidate() {
    alone("out[0] = b[k]; if n > 0 { b[k] = 9; } out[1] = b[k];").keeps("b");
    alone("out[0] = b[k]; for j in 0..n { c[j] = b[k]; b[k] = j; }").keeps("b");
    alone("for j in 0..n { c[j] = b[j]; b[j + 1] = 9; }").keeps("b");
    alone("out[0] = b[k]; for j in 0..n { if j == 2 { b[k] = 9; break; } } out[1] = b[k];")
        .keeps("b");
    alone(
        "out[0] = b[k]; 'o: for i in 0..n { for j in 0..n { if j == 2 { b[k] = 9; break 'o;
        } } } out[1] = b[k];",
    )
    .keeps("b");
}

#[test]
fn a_write_in_one_arm_hides_nothing_from_the_other() {
    alone("b[k] = 8; if n < 2 { b[k] = 9; } else { b[k + 1] = 7; out[0] = b[k]; }").loads("b", 0);
    alone("b[k + 1] = 7; if n < 2 { b[k] = 9; } else { out[0] = b[k]; }").keeps("b");
    alone("out[0] = b[k]; if n < 2 { b[k] = 9; return; } out[1] = b[k];").loads("b", 1);
}

#[test]
fn long_runs_of_writes_are_looked_past_within_a_limit() {
    let stores = |count, index: &str| -> String {
        (1..=count).map(|i| format!("b[{i} + {index}] = {i};")).collect()
    };
    let around = |middle: String| alone(&format!("out[0] = b[0]; {middle} out[1] = b[0];"));
    around(stores(60, "0")).loads("b", 1);
    around(format!("if n > 0 {{ {} }}", stores(48, "0"))).loads("b", 1);
    around(format!("if n > 0 {{ {} }}", stores(49, "0"))).keeps("b");
    around(stores(47, "(k & 3)")).loads("b", 1);
}

#[test]
fn a_search_that_gives_up_takes_the_writes_to_overlap() {
    let stores: String = (1..=50).map(|i| format!("b[{i} + (k & 3)] = {i};")).collect();
    alone(&format!("out[0] = b[0]; b[0] = 9; {stores} out[1] = b[0];")).loads("b", 2);
    alone(&format!("out[0] = b[0]; if n > 0 {{ b[0] = 9; {stores} }} out[1] = b[0];")).keeps("b");
    alone(&format!("out[0] = b[0]; if n > 0 {{ {stores} }} out[1] = b[0];")).keeps("b");
    alone(&format!("out[0] = b[0]; 'all: {{ b[60] = 1; if n > 0 {{ b[0] = 9; {stores} }} if k > 1 {{ break 'all; }} b[61] = 1; }} out[1] = b[0];")).keeps("b");
}

#[test]
fn stored_values_are_forwarded() {
    alone("b[k] = n; out[0] = b[k];").loads("b", 0).says("takes the value stored");
    alone("b[k] = n; b[k + 1] = 1; c[0] = 2; out[0] = b[k];").loads("b", 0);
    alone("b[k] = 1; b[k] = n; b[k + 1] = 1; out[0] = b[k];").loads("b", 0);
    alone("if n > 2 { b[k] = n; } out[0] = b[k];").keeps("b");
}

#[test]
fn lanes_and_members_are_told_apart() {
    alone("v[k] = vec4(n, k, 2, 3); out[0] = v[k].y + v[k][k];").loads("v", 0);
    alone("v[k] = v[k + 1]; out[0] = v[k + 1].y;").loads("v", 1);
    alone("out[0] = v[k].x; v[n].y = 9; out[1] = v[k].x;").loads("v", 1);
    alone("v[k] = vec4(n); v[k].y = 9; let w = v[k]; out[0] = w.x + w.y;").loads("v", 1);
    alone("out[0] = v[0].w; v[0][k] = 9; out[1] = v[0].w;").keeps("v");
    alone(
        "buffer d: Pairs @binding(9); out[0] = d.all[k].x; d.all[n].y = 9; d.count = 9;
        out[1] = d.all[k].x;",
    )
    .loads("d", 1);
}

#[test]
fn barriers_let_other_invocations_write() {
    alone("out[0] = b[k]; b[k + 1] = 1; barrier; out[1] = b[k];")
        .keeps("b")
        .says("before the barrier");
    alone("b[k] = 1; for j in 0..n { c[j] = b[k]; barrier; }").keeps("b");
    alone("out[0] = a[k]; barrier; out[1] = a[k];").loads("a", 1);
    alone("barrier; b[k] = 1; out[1] = b[k];").loads("b", 0);
}

#[test]
fn volatile_and_coherent_accesses_stay() {
    for demand in ["@volatile", "@coherent"] {
        holds(&format!(
            "buffer d: Words @binding(9) {demand}; d.at[0] = 1; d.at[0] = 1; let unused = d.at[0];
            for j in 0..n {{ d.at[1] += d.at[2]; }}"
        ))
        .keeps("d")
        .says("volatile or coherent");
    }
}

#[test]
fn the_size_of_an_array_is_its_extent() {
    holds("out[0] = size(a); out[1] = size(grid); out[2] = size(p);").stores("out", 3);
}
