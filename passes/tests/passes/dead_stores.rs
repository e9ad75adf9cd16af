//! Stores that nothing reads, and stores that change nothing.

use crate::support::holds;

#[test]
fn overwritten_stores_go() {
    holds("b[k] = 1; c[0] = b[k + 1]; b[k] = 2;").stores("b", 1).says("before it is overwritten");
    holds("b[k] = 1; if n > 2 { b[k] = 2; } else { b[k] = 3; }").stores("b", 1);
    holds("v[k].x = 1; v[k] = vec4(n);").stores("v", 1);
}

#[test]
fn stores_that_may_be_read_stay() {
    holds("b[k] = 9; out[0] = b[n]; b[k] = 2;").keeps("b");
    holds("b[k] = 9; out[0] = atomic_add(b[k], 1); b[k] = 2;").keeps("b");
    holds("b[k] = 9; barrier; b[k] = 2;").keeps("b");
    holds("b[k] = 9; for j in 0..n { c[j] = b[j]; } b[k] = 2;").keeps("b");
}

#[test]
fn stores_that_may_be_the_last_stay() {
    holds("b[k] = 9; if n < 2 { return; } b[k] = 2;").keeps("b");
    holds("b[k] = 9; b[n] = 2;").keeps("b");
    holds("v[k] = vec4(n); v[k].x = 9;").keeps("v");
}

#[test]
fn stores_that_change_nothing_go() {
    holds("b[k] = b[k];").stores("b", 0).says("holds that value already");
    holds("b[k] = n; out[0] = b[n]; b[k] = n;").stores("b", 1);
    holds("let x = b[k]; b[n] = 9; b[k] = x;").stores("b", 2);
}

#[test]
fn private_arrays_that_nothing_reads_go() {
    holds("shared s: i32[8]; s[k] = 1;").stores("s", 0).says("nothing reads this array");
    holds("shared s: i32[8]; s[k] = 1; barrier; out[0] = s[k];").keeps("s");
}
