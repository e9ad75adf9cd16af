//! Computed indices into vectors and matrices, which may have left their guards.

use kerneline_ir::Op;

use crate::support::holds;

#[test]
fn a_lane_that_may_not_exist_is_clamped() {
    let with_vector = |body: &str| holds(&format!("var w = v[0]; var x = 0; {body} c[0] = x;"));
    with_vector("if n < 4 { x = extract(w, n); }").ops(&[Op::Min], 1);
    with_vector("if n < 4 { w = insert(w, n, 7); } v[1] = w;").ops(&[Op::Min], 1);
    with_vector("for j in 4..k { x += j * extract(w, n); }").ops(&[Op::Min], 1);
    with_vector("x = extract(w, k % 4);").ops(&[Op::Min], 1);
    with_vector("x = extract(w.xyz, (k / 2) & 3);").ops(&[Op::Min], 1);
}

#[test]
fn a_lane_that_exists_is_not() {
    for index in ["2", "n & 3", "u32(n) % 4u", "(n & 1) + 2", "clamp(n, 0, 3)", "i32(n > k)"] {
        holds(&format!("c[0] = extract(v[0], {index});")).ops(&[Op::Min], 0);
    }
}

#[test]
fn a_lane_that_strays_in_the_original_is_no_difference() {
    holds("c[0] = extract(v[0], n + 9); v[1] = insert(v[0], -1 - n, 7);").ops(&[Op::Min], 2);
}
