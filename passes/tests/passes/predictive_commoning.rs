//! Elements that one iteration hands to the next.

use crate::support::holds;

#[test]
fn a_iteration_takes_what_the_one_before_had() {
    holds("for j in 1..n { b[j] = b[j - 1] + a[j]; }")
        .loads("b", 1)
        .says("only the first iteration needs it");
    holds("for j in 0..n { c[j] = a[j] + a[j + 1] + a[j + 2]; }").loads("a", 7);
    holds("for j in n..0 step -1 { b[j - 1] = b[j] * 2; }").loads("b", 1);
    holds("for j in 0..n { c[j] = a[2 * j] - a[2 * j + 2]; }").loads("a", 6);
}

#[test]
fn nothing_is_carried_past_a_write_that_may_overlap() {
    holds("for j in 1..n { b[j] = b[j - 1] + 1; b[k] = 9; }").keeps("b");
    holds("for j in 1..n { b[k] = 9; b[j] = b[j - 1] + 1; }").loads("b", 4);
    holds("for j in 1..n { b[j] = b[j - 1] + 1; barrier; }").keeps("b");
}

#[test]
fn nothing_is_carried_that_a_iteration_may_skip() {
    holds("for j in 1..n { let x = b[j - 1]; c[j] = x; if a[j] > 3 { b[j] = x; } }").keeps("b");
    holds("for j in 0..n { if a[j] < 9 { break; } b[j + 1001] = b[j + 1000]; }").loads("b", 0);
    holds("for j in 0..n step 2 { c[j] = a[j] + a[j + 1]; }").keeps("a");
}
