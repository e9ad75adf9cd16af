//! Loads and arithmetic that are the same in every iteration.

use kerneline_ir::{InstKind, Op};

use crate::support::holds;

#[test]
fn invariant_loads_leave_the_loop() {
    holds("for j in 0..n { c[j] = a[k]; }").loads("a", 1).says("same in every iteration");
    holds("for j in 0..n { c[j] = a[a[k]]; }").loads("a", 2);
    holds("for i in 0..n { for j in 0..k { grid[i, j] = a[0] + b[i]; } }")
        .loads("a", 1)
        .loads("b", 5);
    holds("for j in 0..n { b[2 * j + 1] = b[2 * k]; }").loads("b", 1);
    holds("var j = 0; while j < a[k] + 2 { c[j] = 1; j += 1; }").loads("a", 1);
}

#[test]
fn a_load_that_no_iteration_makes_is_not_made() {
    holds("for j in 5..n { c[j] = a[k + 1000]; }").loads("a", 0);
    holds("for j in 0..n { if a[j] > 9 { c[j] = b[k + 1000]; } }").loads("b", 0);
    holds("for j in 0..n { if a[j] < 9 { break; } c[j] = b[k + 1000]; }").loads("b", 0);
}

#[test]
fn a_load_that_a_iteration_may_change_stays() {
    holds("for j in 0..n { b[j] = b[k] + 1; }").keeps("b");
    holds("for j in 0..n { c[j] = b[k]; atomic_add(b[k], 1); }").keeps("b");
    holds("for j in 0..n { c[j] = b[k]; barrier; b[k + 1] = j; }").keeps("b");
}

#[test]
fn invariant_arithmetic_leaves_the_loop() {
    let kernel = &holds("for j in 0..n { c[j] = k * n + j; }").kernel;
    assert!(
        kernel[kernel.body].insts.iter().any(|&inst| kernel[inst].kind == InstKind::op(Op::Mul))
    );
}
