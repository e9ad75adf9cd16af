//! Long shaders are read, on a test thread's small stack, and explosive ones are refused.

use super::{read, results};

#[track_caller]
fn assert_refused(rest: &str, limit: &str) {
    let Err(error) = read("430", rest) else { panic!("no limit of {limit}") };
    let message = &error.message().diagnostic().message;
    assert!(message.contains(limit), "{message}");
}

/// Thirty levels, each of which may use the one before twice.
fn doubling(first: &str, level: impl Fn(usize, usize) -> String) -> String {
    (0..30).fold(first.to_owned(), |text, before| text + "\n" + &level(before + 1, before))
}

#[test]
fn a_sum_of_100_000_terms() {
    let rest = format!("void main() {{ int x = o[0] + 1; o[0] = x{}; }}", " + x".repeat(99_999));
    assert_eq!(results(read("430", &rest)), [100_000]);
}

#[test]
fn long_chains_are_not_nesting() {
    let arms: String = (1..2000).map(|n| format!("else if (x == {n}) o[0] = {n};")).collect();
    let cases: String = (0..2000).map(|n| format!("case {n}: o[1] = {n}; break;")).collect();
    let all = " && o[2] == 0".repeat(2000);
    let rest = format!(
        "void main() {{ int x = o[0] + 1500; if (x == 0) {{}} {arms} switch (x) {{ {cases} }} o[2] = int(x > 0{all}); }}"
    );
    assert_eq!(results(read("430", &rest)), [1500, 1500, 1]);
}

#[test]
fn nesting() {
    let sum = |depth| {
        format!("void main() {{ o[0] = {}o[0]{}; }}", "(1 + ".repeat(depth), ")".repeat(depth))
    };
    assert_eq!(results(read("430", &sum(900))), [900]);
    assert_refused(&sum(2000), "1000 levels of nesting");
    assert_refused(&format!("void main() {}", "{".repeat(2000)), "1000 levels of nesting");
    assert_refused(&format!("#if {}1", "(".repeat(2000)), "1000 levels of nesting");
    assert_refused(&format!("int a{};", "[1]".repeat(100)), "64 levels of arrays");
    let calls: String =
        (1..10_000).map(|n| format!("int f{n}() {{ return f{}(); }}", n - 1)).collect();
    assert_refused(
        &format!("int f0() {{ return 0; }} {calls} void main() {{ f9999(); }}"),
        "nesting after inlining",
    );
}

#[test]
fn growth_through_macros() {
    let macros =
        doubling("#define M0 ;", |own, before| format!("#define M{own} M{before} M{before}"));
    assert_refused(&format!("{macros}\nM30"), "tokens");
}

#[test]
fn growth_through_inlining() {
    let functions = doubling("void f0() {}", |own, before| {
        format!("void f{own}() {{ f{before}(); f{before}(); }}")
    });
    assert_refused(&format!("{functions} void main() {{ f30(); }}"), "come from inlining");
}

#[test]
fn growth_through_types() {
    let structs = doubling("struct S0 { int x; };", |own, before| {
        format!("struct S{own} {{ S{before} a, b; }};")
    });
    assert_refused(&structs, "members in a struct");
    let constants = doubling("const int c0 = 1;", |own, before| {
        format!("const int c{own}{} = {{ c{before}, c{before} }};", "[2]".repeat(own))
    });
    assert_refused(&constants, "values in a constant");
    assert_refused(
        "void main() { int a[64][64][64][64], b[64][64][64][64]; a = b; }",
        "copying aggregates",
    );
}

#[test]
fn growth_through_many_exits_of_a_loop_with_many_variables() {
    let each = |text: fn(usize) -> String| (0..3000).map(text).collect::<String>();
    let (variables, steps) =
        (each(|n| format!("int v{n};")), each(|n| format!("if (++v{n} > 0) break;")));
    assert_refused(
        &format!("void main() {{ {variables} for (;;) {{ {steps} }} }}"),
        "branches and exits hand on",
    );
}
