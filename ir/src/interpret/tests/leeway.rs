//! What a comparison leaves out or excuses, and what it must not: samples, atomics and 16 bits.

use crate::interpret::{Binding, Check, Comparison, Data, Expected, Failure, compare_all};
use crate::{Kernel, text};

fn program(source: &str) -> Kernel {
    text::parse(source, 0).unwrap()[0].lower(&Default::default()).unwrap()
}

fn dispatches(source: &str) -> Vec<Kernel> {
    program(source).dispatches().into_owned()
}

/// Compares two programs on 48 by 40 texels.
fn compared([old, new]: [(&str, &str); 2], check: &Check) -> Result<Comparison, Failure> {
    let source = |(workgroup, steps): (&str, &str)| {
        format!(
            "kernel k(src: sampler<f32, d2>[h, w], dst: mut image<f32, d2, rgba32float>[h, w], bins: mut i32[8])
             workgroup({workgroup}) {{ {} }}",
            steps.replace("each", "forall y in 0..h, x in 0..w")
        )
    };
    let mut data = Data::default();
    data.set("h", 40).set("w", 48).fill(&program(&source(old)), 0);
    compare_all(&dispatches(&source(old)), &dispatches(&source(new)), &data, check)
}

fn sampling() -> Check {
    Check { sample_above: Some(30_000), ..Check::default() }
}

#[test]
fn a_sample_has_the_corners_the_edges_and_its_part_of_each_total() {
    let filter =
        |extra: &str| format!("each {{ dst[y, x] = src[y, x]; bins[x % 8] += 1; {extra} }}");
    let against =
        |extra: &str| compared([("2, 2", &filter("")), ("2, 2", &filter(extra))], &sampling());
    let coverage = against("").unwrap().coverage;
    assert!((16..240).contains(&coverage.ran) && coverage.of == 480, "{coverage:?}");
    for place in [
        "x + y == 0",
        "x == 47 && y == 0",
        "x == 0 && y == 39",
        "x + y == 86",
        "x == 47 && y == 13",
    ] {
        assert!(against(&format!("if {place} {{ dst[y, x] = vec4(2.0); }}")).is_err(), "{place}");
    }
    assert!(against("if x + y == 86 { bins[0] += 1; }").is_err());
}

#[test]
fn a_sample_of_a_chain_compares_what_both_forms_have_finished() {
    let chain = "var t: image<f32, d2, rgba32float>[h, w]; each { t[y, x] = src[y, x] * 2.0; }
        each { dst[y, x] = t[y, min(x + 1, w - 1)]; }";
    let fused = |last: &str| format!("each {{ dst[y, x] = src[y, min(x + 1, {last})] * 2.0; }}");
    let seen = compared([("2, 2", chain), ("3, 1", &fused("w - 1"))], &sampling()).unwrap();
    assert!(!seen.coverage.is_whole());
    assert!(compared([("2, 2", chain), ("3, 1", &fused("w - 2"))], &sampling()).is_err());
    // No sample of other workgroups has the same totals, and none of a first step serves this second.
    let far = "var t: image<f32, d2, r32float>[h, w]; each { t[y, x] = src[y, x]; } each { dst[y, x] = t[20, 24]; }";
    for steps in ["each { bins[x % 8] += 1; }", far] {
        assert!(
            compared([("2, 2", steps), ("3, 1", steps)], &sampling()).unwrap().coverage.is_whole()
        );
    }
}

#[test]
fn the_order_of_atomics_excuses_only_what_depends_on_it() {
    let check = Check { any_order: true, ..Check::default() };
    let holds = |old: &str, new: &str| {
        let [old, new] = [old, new].map(|body| format!("forall y in 0..2, x in 0..8 {{ {body} }}"));
        compared([("2, 2", &old), ("2, 2", &new)], &check).is_ok()
    };
    // Rounding might pick another bin on a device, but not in the interpreter.
    for update in ["add", "sub", "min", "max", "and", "or", "xor"] {
        let count = |by| format!("atomic_{update}(bins[i32(f32(x * 3) / 3.0)], {by} - y);");
        assert!(!holds(&count(-5), &count(90)), "{update}");
    }
    let third = |factor| format!("bins[0] += 1; dst[y, x] = src[y, x] {factor};");
    assert!(!holds(&third("/ 3.0"), &third("* 0.33333")));
    let ticket = |more| format!("dst[y, x] = vec4(f32(atomic_add(bins[0], 1) + {more}));");
    assert!(holds(&ticket(0), &ticket(1)));
}

#[test]
fn a_list_in_any_order_leaves_the_counts_beside_it_exact() {
    let kernels = dispatches(
        "struct List { count: i32, items: i32[4], total: i32 }
        kernel k() workgroup(4) {
            buffer b: List @binding(0) @std430;
            b.items[atomic_add(b.count, 1)] = i32(local_index);
            atomic_add(b.total, 2);
        }",
    );
    let mut data = Data::default();
    data.bind(Binding::Storage(0), [0; 6]);
    let expected = Expected::sampled(&kernels, &data, 1000);
    let wrong = |words: [u32; 6]| expected.judge(&Binding::Storage(0), &words).wrong;
    assert_eq!([wrong([4, 3, 2, 1, 0, 8]), wrong([3, 0, 1, 2, 3, 6])], [0, 2]);
}

#[test]
fn an_overflow_of_16_bits_is_an_error_where_it_changes_a_result() {
    let overflow = |value: &str, x: f32| {
        let kernels = dispatches(&format!(
            "kernel k(y: mut f32[], x: f32) {{ forall {{ y[] = {value}; }} }}"
        ));
        let mut data = Data::default();
        data.set("x", x).fill(&kernels[0], 0);
        Expected::sampled(&kernels, &data, 1000).overflow().map(|error| error.message)
    };
    let message = overflow("mediump(x * x)", 300.0).unwrap();
    assert!(
        message.contains("has 90000 here") && message.ends_with("is inf, and should be 90000"),
        "{message}"
    );
    assert!(overflow("1e5 / mediump(x * x)", 300.0).is_some());
    assert!(overflow("f32(mediump(i32(x) * 200))", 300.0).is_some());
    for (value, x) in
        [("mediump(x * x)", 200.1), ("x * x", 300.0), ("min(mediump(x * x), 1.0)", 300.0)]
    {
        assert_eq!(overflow(value, x), None, "{value}");
    }
}
