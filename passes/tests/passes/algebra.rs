//! Index arithmetic from ranges and guards.

use kerneline_ir::{Op, Type};

use crate::support::{Outcome, holds};

const DIVISIONS: &[Op] = &[Op::Div, Op::Rem, Op::Mod];
const CLAMPS: &[Op] = &[Op::Min, Op::Max, Op::Clamp];

fn division_types(outcome: &Outcome) -> Vec<Type> {
    let kernel = &outcome.kernel;
    let results = kernel.walk(kernel.body).flat_map(|inst| kernel[inst].results.iter().copied());
    let divides = |&value: &_| kernel.as_op(value).is_some_and(|(op, _)| DIVISIONS.contains(&op));
    results.filter(divides).map(|value| kernel[value].ty).collect()
}

#[test]
fn constants_fold_and_terms_cancel() {
    holds("out[0] = (k + 3) * (n + 1) - k * n - 3 * n - k;").ops(&[Op::Add, Op::Sub, Op::Mul], 0);
    holds("out[0] = (k * 4 + 1) & 3;").ops(&[Op::And], 0);
}

#[test]
fn shifts_add_up_below_the_width() {
    holds("out[0] = (k >> 2) >> 3;").ops(&[Op::Shr], 1);
    holds("out[0] = (k >> 20) >> 12;").ops(&[Op::Shr], 2);
}

#[test]
fn redundant_divisions_go() {
    holds("for j in 0..n { c[j % n] = j / n; }").ops(DIVISIONS, 0);
    holds("if k >= 0 && k < n { out[0] = k % n; }").ops(DIVISIONS, 0);
    holds("out[0] = (k & 7) % 9;").ops(DIVISIONS, 0);
    holds("for j in 0..n { c[(j + 1) % n] = j; }").ops(DIVISIONS, 1);
    holds("if k - 2 < n && n > 0 { out[0] = (k - 2) % n; }").ops(DIVISIONS, 1);
}

#[test]
fn powers_of_two_become_shifts_unless_the_dividend_may_be_negative() {
    holds("for j in 0..n { c[j / 4] = j % 4; }").ops(DIVISIONS, 0);
    holds("out[0] = (k - 3) / 4; out[1] = (k - 3) % 2;").ops(DIVISIONS, 2);
}

#[test]
fn division_is_unsigned_where_that_is_proven() {
    assert_eq!(division_types(&holds("for j in 0..n { c[j] = j / len; }")), [Type::U32]);
    assert_eq!(division_types(&holds("for j in 0..n { c[j] = (j - k) / len; }")), [Type::I32]);
    assert_eq!(division_types(&holds("for j in 0..n { c[j] = j / (k - 9); }")), [Type::I32]);
}

#[test]
fn one_division_serves_quotient_and_remainder() {
    holds("for j in 0..n { b[j / len] = j % len; }").ops(DIVISIONS, 1);
    holds("out[0] = (k - 9) % len; out[1] = (k - 9) / len;").ops(DIVISIONS, 1);
    holds("out[0] = k / len * len + k % len;").ops(DIVISIONS, 0);
}

#[test]
fn redundant_clamps_go() {
    holds("for j in 0..n { c[clamp(j, 0, n - 1)] = max(j, 0) + min(j, n); }").ops(CLAMPS, 0);
    holds("for j in 0..n { c[clamp(j - 1, 0, n - 1)] = j; }").ops(&[Op::Max], 1).ops(CLAMPS, 1);
    holds("for j in 0..n { c[clamp(j + 1, 0, n - 1)] = j; }").ops(&[Op::Min], 1).ops(CLAMPS, 1);
    holds("out[clamp(k - 1, 0, n)] = 1;").ops(CLAMPS, 1);
}

#[test]
fn redundant_bounds_tests_go() {
    holds("for j in 0..n { if j >= 0 && j < n { c[j] = 1; } }").ifs(1);
    holds("if k < n { if k + 1 <= n { c[k] = 1; } }").ifs(1);
    holds("if k >= n { return; } c[0] = 1; if k < n { c[1] = 1; }").ifs(1);
    holds("for j in 0..n { if j + 1 < n { c[j] = 1; } }").ifs(2);
}

#[test]
fn sums_that_may_wrap_prove_nothing() {
    holds("let x = 2147483647 - k; if x + 1 > x { c[0] = 1; }").ifs(1);
    holds("let x = u32(k); if x < 9u { if x - 1u < 9u { c[0] = 1; } }").ifs(2);
}

#[test]
fn a_counter_that_may_wrap_has_no_range() {
    holds(
        "let end = 2147483647 - k; var j = 2147483640; while j < end { if j < 0 { c[0] = 1;
        break; } j += 16; }",
    )
    .stores("c", 1);
    holds("var j = u32(n); while j >= 0u { if j > 9u { c[0] = 1; break; } j -= 1u; }")
        .stores("c", 1);
}
