//! Short constant loops, and the local arrays that they index.

use crate::support::holds;

#[test]
fn short_constant_loops_are_unrolled() {
    holds("for j in 0..4 { c[j] = a[j / 2]; }")
        .loops(0)
        .loads("a", 2)
        .says("it makes 4 iterations");
    holds("for j in 6..0 step -2 { c[j] = j; }").loops(0);
    holds("var j = 1; while j < 32 { c[j] = j; j *= 2; }").loops(0);
    holds("for i in 0..3 { for j in 0..3 { grid[i, j] = a[i + j]; } }").loops(0).loads("a", 5);
    holds("for j in 0..4 { if j == k { break; } if j == n { continue; } c[j] = j; }").loops(0);
}

#[test]
fn long_and_unknown_loops_stay() {
    holds("for j in 0..60 { c[j] = j; }").loops(1);
    holds("for j in 0..n { c[j] = j; }").loops(1);
    holds("for i in 0..4 { for j in 0..n { grid[i, j] = j; } }").loops(2);
    holds(&format!("var x = k; for j in 0..30 {{ {} }} out[0] = x;", "x ^= x * j + 1;".repeat(20)))
        .loops(1);
}

#[test]
fn local_arrays_with_constant_indices_become_values() {
    holds("var t: i32[4]; for j in 0..4 { t[j] = a[j + k]; } for j in 0..4 { c[j] = t[3 - j]; }")
        .local_accesses(0);
    holds(
        "var t: i32[2]; for j in 0..n { for i in 0..2 { t[i] += a[i + j]; } }
        out[0] = t[0] * t[1];",
    )
    .local_accesses(0);
    holds("var t: Pair; t.x = k; if n > 2 { t.y = a[0]; } out[0] = t.x + t.y;").local_accesses(0);
    holds("var t: i32[2]; t[n & 1] = 9; out[0] = t[k & 1];").local_accesses(4);
    holds("table t: i32[2] = [3, 5]; for j in 0..2 { c[j] = t[j]; }").loads("t", 0);
}
