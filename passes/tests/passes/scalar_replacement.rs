//! Elements that stay in a register across loops and branches.

use crate::support::{case, holds};

#[test]
fn an_accumulator_is_loaded_and_stored_once() {
    holds("for j in 0..n { b[k] += a[j]; }")
        .loads("b", 1)
        .stores("b", 1)
        .says("in a register through the loop");
    holds("b[k] = 0; for j in 0..n { b[k] += a[j]; }").loads("b", 0).stores("b", 1);
    holds("for j in 0..n { b[k] = a[j]; }").loads("b", 0).stores("b", 1);
    holds("for j in 0..n { b[k] += a[j]; b[k + 1] *= a[j]; }").loads("b", 2).stores("b", 2);
}

#[test]
fn nested_loops_are_promoted_as_far_as_the_address_allows() {
    holds("for i in 0..n { for j in 0..k { b[0] += a[i + j]; } }").loads("b", 1).stores("b", 1);
    holds("for i in 0..n { for j in 0..k { b[i] += a[j]; } }").loads("b", 5).stores("b", 5);
    holds("for i in 0..n { for j in 0..i { b[0] += a[j]; } }").loads("b", 1).stores("b", 1);
}

#[test]
fn every_way_out_stores_the_element() {
    for exit in ["break", "continue", "return"] {
        holds(&format!(
            "for j in 0..n {{ b[0] += a[j]; if j == k {{ {exit}; }} b[0] += 1; }} c[0] = 1;"
        ))
        .loads("b", 1)
        .stores("b", 1);
        holds(&format!("for j in 0..n {{ if j == k {{ {exit}; }} b[0] += a[j]; }} c[0] = 1;"))
            .loads("b", 1)
            .stores("b", 1);
    }
    holds(
        "'o: for i in 0..n { for j in 0..n { b[0] += a[j]; if i + j == k + 3 { break 'o; } }
        }",
    )
    .loads("b", 1)
    .stores("b", 1);
}

#[test]
fn an_element_that_no_iteration_touches_is_left_alone() {
    holds("for j in 5..n { b[k + 1000] += a[j]; }").loads("b", 0).stores("b", 0);
    holds("for j in 0..n { if a[j] < 9 { break; } b[k + 1000] += 1; }")
        .loads("b", 0)
        .stores("b", 0);
    holds("for j in 0..n { if a[j] > 9 { b[k + 1000] += 1; } }").loads("b", 0).stores("b", 0);
    holds("for j in 0..n { c[j] = b[k]; if a[j] > 9 { b[k] = j; } }").loads("b", 1).stores("b", 0);
}

#[test]
fn conditional_updates_are_promoted() {
    holds("for j in 0..n { if k > 0 { b[0] += a[j]; } }").loads("b", 1).stores("b", 1);
    holds("for j in 0..n { if a[j] < 9 { b[k] += a[j]; } }").loads("b", 1).stores("b", 1);
    holds("for j in 0..n { if j + 9 > b[k] { b[k] = j + 9; } }").loads("b", 1).stores("b", 1);
}

#[test]
fn lanes_and_members_are_promoted() {
    holds("for j in 0..n { v[k] += vec4(a[j]); }").loads("v", 1).stores("v", 1);
    holds("for j in 0..n { v[k].x += a[j]; v[k].z -= j; }").loads("v", 2).stores("v", 2);
    holds("for j in 0..n { let w = v[k]; v[k].x = w.x + w.y; }").stores("v", 1);
    holds("buffer d: Pairs @binding(9); for j in 0..n { d.all[k].x += a[j]; d.all[j].y = j; }")
        .loads("d", 1)
        .stores("d", 6);
    holds("for j in 0..n { v[k][j % 4] += 1; }").keeps("v");
}

#[test]
fn stores_that_another_load_may_see_stay() {
    holds("for j in 0..n { b[k] += 1; c[j] = b[j]; }").loads("b", 6).stores("b", 5);
    holds("for j in 0..n { p[1] += 1; c[j] = q[0]; }").loads("p", 1).stores("p", 5);
}

#[test]
fn an_element_that_another_access_may_change_stays_in_memory() {
    holds("for j in 0..n { b[k] += 1; b[j] = j; }").keeps("b");
    holds("for j in 0..n { b[k] += 1; atomic_add(b[k], 1); }").keeps("b");
    holds("for j in 0..n { b[k] += 1; barrier; }").keeps("b");
}

#[test]
fn shared_memory_is_not_loaded_before_it_is_written() {
    holds("shared s: i32[8]; for j in 0..n + 1 { if a[j] < 9 { s[k] = j; } } out[0] = s[k];")
        .stores("s", 1);
    holds(
        "shared s: i32[8]; s[k] = 1; barrier; for j in 0..n { s[k] += a[j]; } barrier;
        out[0] = s[k];",
    )
    .loads("s", 2)
    .stores("s", 2);
}

#[test]
fn known_values_merge_at_joins() {
    holds("if n > 2 { b[k] = a[0]; } else { b[k] = a[1]; } out[0] = b[k];")
        .loads("b", 0)
        .says("across the branches");
    holds("out[0] = b[k]; if a[0] < 9 { b[k] = 9; } out[1] = b[k];").loads("b", 1).stores("b", 1);
}

#[test]
fn loads_that_are_redundant_on_some_paths_go() {
    holds("if a[0] < 9 { out[0] = b[k]; } out[1] = b[k];").loads("b", 1);
    holds("if n > 2 { out[0] = b[k]; } c[0] = 1; if k > 2 { out[1] = b[k]; }").loads("b", 1);
    holds("if a[0] > 9 { out[0] = b[1000]; } if a[1] > 9 { out[1] = b[1000]; }").loads("b", 0);
}

#[test]
fn a_loop_that_skips_one_iteration_needs_no_flag() {
    for body in
        ["if j != k { b[n] += a[j] * c[n]; }", "if k == j { continue; } b[n] += a[j] * c[n];"]
    {
        let mut skipping = case(&format!("for j in 0..n {{ {body} }}"));
        skipping.inputs = vec![[0, 0], [1, 0], [1, 1], [2, 0], [2, 1], [5, 3]];
        skipping.holds().loads("b", 1).loads("c", 1).stores("b", 1);
    }
    // The second iteration never comes, so nothing may be loaded for it.
    let mut leaving =
        case("for j in 0..n { if j != k { out[0] += c[n]; } if a[j] < 9 { break; } }");
    leaving.inputs = vec![[5, 0]];
    leaving.holds().loads("c", 0).loads("out", 0);
}

#[test]
fn lanes_under_a_condition_on_data_are_loaded_with_their_vector() {
    holds("for j in 0..n { if a[j] < 9 { let old = v[k]; v[k].x = old.y + j; v[k].z = old.x; } }")
        .loads("v", 1)
        .stores("v", 2);
    holds(
        "for j in 0..n { if a[j] > 3 { v[k].x = j; } if a[j] < 5 { let all = v[k]; b[j] = all.x + all.y; } }",
    );
}

#[test]
fn taps_under_many_guards_share_one_element() {
    let tap =
        "if n + y >= 0 && n + y < k + 4 && k + x >= 0 && k + x < n + 2 { b[k] += a[x + y + 4]; }";
    holds(&format!("for y in -2..3 {{ for x in -2..3 {{ {tap} }} }}")).loads("b", 1).stores("b", 1);
}
