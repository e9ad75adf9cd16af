//! Subgroup operations, in a workgroup of six invocations and subgroups of four.

use super::read;
use crate::interpret::{Binding, Check, Data, Expected, Options, compare, run};
use crate::{Diagnostic, Kernel};

const OUT: Binding = Binding::Storage(0);

fn case(body: &str) -> (Kernel, Data) {
    let kernel = read(&format!(
        "kernel k(out: mut i32[6]) workgroup(6) {{
            shared s: i32[6];
            let l = i32(local_index);
            var r = -1;
            {body}
            out[l] = r;
        }}"
    ));
    let mut data = Data::sample(&kernel, 0);
    data.subgroup_size = 4;
    (kernel, data)
}

fn results(body: &str) -> Result<Vec<i32>, Diagnostic> {
    let (kernel, mut data) = case(body);
    run(&kernel, &mut data, &Options::default())?;
    Ok(data.words(&OUT).unwrap().iter().map(|&word| word as i32).collect())
}

#[test]
fn each_operation_asks_its_own_subgroup() {
    for (value, wanted) in [
        ("subgroup_add(l)", [6, 6, 6, 6, 9, 9]),
        ("subgroup_inclusive_mul(l + 1)", [1, 2, 6, 24, 5, 30]),
        ("subgroup_exclusive_min(9 - l)", [i32::MAX, 9, 8, 7, i32::MAX, 5]),
        ("subgroup_clustered_max(l, 2)", [1, 1, 3, 3, 5, 5]),
        (
            "i32(subgroup_size() * 100 + subgroup_count() * 10 + subgroup_id())",
            [420, 420, 420, 420, 421, 421],
        ),
        ("i32(subgroup_ballot(l % 2 == 1).x)", [10, 10, 10, 10, 2, 2]),
        ("i32(ballot_exclusive_count(subgroup_ballot(l != 1)))", [0, 1, 1, 2, 0, 1]),
        ("i32(subgroup_mask_gt().x)", [14, 12, 8, 0, 14, 12]),
        ("i32(subgroup_all(l < 5)) + 2 * i32(subgroup_elect())", [3, 1, 1, 1, 2, 0]),
        ("subgroup_shuffle_xor(l, 1)", [1, 0, 3, 2, 5, 4]),
        ("subgroup_clustered_rotate(l, 3, 2)", [1, 0, 3, 2, 5, 4]),
        ("subgroup_broadcast(l, 1)", [1, 1, 1, 1, 5, 5]),
    ] {
        assert_eq!(results(&format!("r = {value};")).unwrap(), wanted, "{value}");
    }
}

#[test]
fn only_the_invocations_that_get_there_take_part() {
    for (body, wanted) in [
        (
            "if l % 2 == 0 { r = subgroup_add(1); } else { r = subgroup_add(l); }",
            [2, 4, 2, 4, 1, 5],
        ),
        ("if l == 0 { r = subgroup_add(7); } r += subgroup_add(1);", [11, 3, 3, 3, 1, 1]),
        ("for i in 0..l { r += subgroup_add(1); }", [-1, 2, 4, 5, 7, 8]),
        ("for i in 0..2 { if i == l % 2 { r = subgroup_add(l); } }", [2, 4, 2, 4, 4, 5]),
        ("s[l] = subgroup_add(l); barrier; r = subgroup_max(s[5 - l]);", [9, 9, 9, 9, 6, 6]),
    ] {
        assert_eq!(results(body).unwrap(), wanted, "{body}");
    }
}

#[test]
fn a_barrier_of_the_subgroup_orders_only_its_own_accesses() {
    let exchange = |between, other| results(&format!("s[l] = l; {between} r = s[{other}];"));
    assert_eq!(exchange("subgroup_barrier();", "l ^ 1").unwrap(), [1, 0, 3, 2, 5, 4]);
    for (between, other) in [("r = subgroup_add(1);", "l ^ 1"), ("subgroup_barrier();", "l % 4")] {
        assert!(exchange(between, other).unwrap_err().message.starts_with("race"), "{between}");
    }
}

#[test]
fn a_value_from_an_inactive_invocation_may_be_anything() {
    let (kernel, data) = case("r = subgroup_shuffle_down(l, 1);");
    let agreement = Expected::sampled(&[kernel], &data, 1000).judge(&OUT, &[1, 2, 9, 9, 5, 9]);
    assert_eq!([agreement.same, agreement.open, agreement.wrong], [3, 2, 1]);
}

#[test]
fn each_invocation_keeps_its_own_trace() {
    let [(plain, data), (asks, _)] = ["s[l] = 0;", "s[l] = subgroup_add(l);"].map(case);
    compare(&plain, &asks, &data, &Check::default()).unwrap();
    let (moved, _) = case("s[l ^ 1] = subgroup_add(l);");
    assert!(compare(&asks, &moved, &data, &Check::default()).is_err());
}
