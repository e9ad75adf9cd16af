//! Long and deep texts, on a small stack: they work, or are refused.

use super::{data, instantiate, run};

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

fn kernel(body: &str) -> String {
    format!("kernel k(out: mut i32[1], x: i32) {{ {body} }}")
}

fn computes(text: String, expected: u32) {
    on_small_stack(move || {
        assert_eq!(run(&instantiate(&text).unwrap(), &data(&[&[0]], &[("x", 1)]), 0), [expected]);
    });
}

fn is_refused(text: String, cause: &'static str) {
    on_small_stack(move || {
        let error = instantiate(&text).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    });
}

fn nest(open: &str, inner: &str, close: &str, depth: usize) -> String {
    format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn a_sum_of_100_000_terms() {
    computes(kernel(&format!("out[0] = x{};", " + 1".repeat(99_999))), 100_000);
}

#[test]
fn deep_nesting_below_the_limit() {
    computes(kernel(&format!("out[0] = {};", nest("1 + (", "x", ")", 500))), 501);
    computes(kernel(&nest("if x > 0 {", "out[0] = 7;", "}", 990)), 7);
    computes(kernel(&format!("{} {{ out[0] = 7; }}", "if x == 0 {} else ".repeat(990))), 7);
    let count = nest("loop {", "v += 1;", "break; }", 300);
    computes(kernel(&format!("var v = 0; {count} out[0] = v;")), 1);
}

#[test]
fn nesting_past_the_limit() {
    let deep = 100_000;
    for body in [
        format!("out[0] = {};", nest("(", "x", ")", deep)),
        format!("out[0] = {};", nest("- ", "x", "", deep)),
        format!("out[0] = {};", nest("abs(", "x", ")", deep)),
        format!("out[0] = {};", nest("", "x", ".x", deep)),
        format!("var a: i32[1] = {};", nest("[", "x", "]", deep)),
        nest("{", "", "}", deep),
        nest("if x == 0 {} else ", "{}", "", deep),
        nest("if x > 0 {", "", "}", 1100),
    ] {
        is_refused(kernel(&body), "levels deep");
    }
}

/// Functions of which each has `body`, with `next` for the one after it.
fn calls(count: usize, body: &str) -> String {
    let function =
        |at| format!("fn f{at}() {{ {} }}", body.replace("next", &format!("f{}", at + 1)));
    let functions: String = (0..count).map(function).collect();
    format!("{functions} fn f{count}() {{}} {}", kernel("f0();"))
}

#[test]
fn growth_through_inlining() {
    is_refused(calls(60, "next(); next();"), "expands to more than");
    is_refused(calls(5000, "next();"), "levels deep");
    is_refused(calls(1500, "if true { next(); }"), "levels deep");
}

#[test]
fn growth_through_types() {
    let structs: String =
        (1..40).map(|at| format!("struct S{at} {{ a: S{0}, b: S{0} }}", at - 1)).collect();
    is_refused(format!("struct S0 {{ x: i32 }} {structs} {}", kernel("")), "parts");
    is_refused(kernel("var a: i32[100000, 100000];"), "a `var` holds");
}
