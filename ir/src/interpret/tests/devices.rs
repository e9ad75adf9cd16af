//! What `Expected` lets a device get away with, and what not.

use super::read;
use crate::interpret::{Binding, Data, Expected};

/// The words of `y` that count as the same, as open and as wrong, if a device gave `actual`.
fn judge(body: &str, x: [f32; 4], actual: [f32; 4]) -> [usize; 3] {
    let kernels = [read(&format!(
        "kernel k(x: f32[4], y: mut f32[4], count: mut i32[]) {{ forall i in 0..4 {{ {body} }} }}"
    ))];
    let mut data = Data::default();
    data.bind(Binding::Storage(0), x.map(f32::to_bits));
    data.bind(Binding::Storage(1), [0; 4]).bind(Binding::Storage(2), [0]);
    let expected = Expected::sampled(&kernels, &data, 1 << 20);
    assert!(expected.is_complete());
    let agreement = expected.judge(&Binding::Storage(1), &actual.map(f32::to_bits));
    [agreement.same, agreement.open, agreement.wrong]
}

#[test]
fn rounding_explains_only_errors_of_its_size() {
    let pi = std::f32::consts::PI;
    assert_eq!(judge("y[i] = sin(x[i]);", [pi; 4], [-8.742278e-8, 0.0, 1e-4, 0.01]), [1, 2, 1]);
    let cancels = "y[i] = x[i] * x[i] - 1e6;";
    assert_eq!(judge(cancels, [1000.001; 4], [1.9375, 1.953, 2.5, 0.0]), [1, 1, 2]);
    assert_eq!(judge(cancels, [1000.0; 4], [0.0, 0.0, 0.0, 0.01]), [3, 0, 1]);
}

#[test]
fn a_decision_is_open_only_where_rounding_could_turn_it() {
    for body in [
        "y[i] = floor(x[i] / 3.0);",
        "y[i] = f32(i32(x[i] / 3.0));",
        "y[i] = 1.0; if x[i] / 3.0 >= 2.0 { y[i] = 2.0; }",
        "var r = 1.0; if x[i] / 3.0 >= 2.0 { r = 2.0; } y[i] = r;",
    ] {
        assert_eq!(judge(body, [6.0, 6.0, 7.0, 7.0], [2.0, 1.0, 2.0, 1.0]), [2, 1, 1], "{body}");
    }
    let stays_out = "y[i] = 1.0; if x[i] / 3.0 > 2.0 { y[i] = 2.0; }";
    assert_eq!(judge(stays_out, [6.0, 6.0, 5.0, 5.0], [2.0, 1.0, 2.0, 1.0]), [2, 1, 1]);
}

#[test]
fn mediump_may_round_but_not_overflow() {
    let body = "y[i] = mediump(x[i] * x[i]);";
    let actual = [1.209, 1.3, 90_000.0, f32::INFINITY];
    assert_eq!(judge(body, [1.1, 1.1, 300.0, 300.0], actual), [1, 1, 2]);
}

#[test]
fn atomics_may_land_in_any_order() {
    let (sum, x) = ("atomic_add(y[0], x[i]);", [1e8, 1.0, -1e8, 1.0]);
    assert_eq!(judge(sum, x, [2.0, 0.0, 0.0, 0.0]), [0, 1, 0]);
    assert_eq!(judge(sum, x, [1000.0, 0.0, 0.0, 1.0]), [0, 0, 2]);
    let append = "y[atomic_add(count[], 1)] = x[i];";
    assert_eq!(judge(append, [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 4.0, 3.0]), [2, 2, 0]);
}

#[test]
fn a_sample_knows_what_its_workgroups_store() {
    let kernels = [read(
        "kernel k(y: mut i32[n], total: mut i32[]) { forall i in 0..n { y[i] = i; atomic_add(total[], 1); } }",
    )];
    let (mut data, y, n) = (Data::default(), Binding::Storage(0), 100_000);
    data.set("n", n as i32).fill(&kernels[0], 0);
    let expected = Expected::sampled(&kernels, &data, 20_000);
    let knows = expected.knows(&y);
    assert!(!expected.is_complete() && knows(0) && knows(n - 1));
    assert!(!expected.knows(&Binding::Storage(1))(0));
    let known = (0..n).filter(|&word| knows(word)).count();
    assert!((1000..10_000).contains(&known), "{known}");
    assert_eq!(expected.judge(&y, &Vec::from_iter(0..n as u32)).same, known);
    assert_eq!(expected.judge(&y, &Vec::from_iter(1..=n as u32)).wrong, known);
}
