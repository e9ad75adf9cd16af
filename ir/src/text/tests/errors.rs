//! Each mistake is reported at its place, with its cause.

use super::instantiate;
use crate::text::{Specialization, parse};

/// The place is between `«` and `»`. The cause is sought in the message and in its notes.
#[track_caller]
fn refuses(marked: &str, cause: &str) {
    let error = instantiate(&marked.replace(['«', '»'], "")).expect_err(marked);
    let mut found = marked.replace(['«', '»'], "");
    found.insert(error.span.end as usize, '»');
    found.insert(error.span.start as usize, '«');
    let notes = error.notes.iter().map(|note| &*note.1);
    let said = [&*error.message].into_iter().chain(notes).collect::<Vec<_>>().join("; ");
    assert_eq!(found, marked, "{said}");
    assert!(said.contains(cause), "{marked}: {said}");
}

#[track_caller]
fn refuses_body(body: &str, cause: &str) {
    let head = "kernel k(a: f32[n, n], out: mut f32[n])";
    refuses(&format!("{head} {{ forall i in 0..n {{ {body} }} }}"), cause);
}

#[test]
fn syntax() {
    refuses("«»", "no `kernel`");
    refuses(r#"kernel k() { image p: image<f32, d2, «"rcba8"»>; }"#, "an image format");
    refuses("«void» main() {}", "expected `kernel`");
    refuses("kernel k() { «/*» }", "never closed");
    refuses("kernel k() { «»", "never closed");
    refuses("kernel k() {} kernel «k»() {}", "defined twice");
    refuses_body("out[i] = 1.0«» out[i] = 2.0;", "expected `;`");
    refuses_body("out[i] = «$»;", "unexpected character");
    refuses_body("out[i] = «1.2x»;", "not a number");
    refuses_body("let «mut» x = 1;", "`var`");
    refuses_body("if 0 < i «<» n {}", "can't be chained");
    refuses_body("prefetch a tile «0»;", "positive whole number");
}

#[test]
fn names() {
    refuses_body("let total = 1.0; out[i] = «totl»;", "did you mean `total`?");
    refuses_body("out[i] = «sqtr»(2.0);", "did you mean `sqrt`?");
    refuses_body("{ let x = 1.0; } out[i] = «x»;", "unknown name `x`");
    refuses_body("loop { break «'outer»; }", "unknown label");
    refuses_body("«prefetch b»;", "unknown array `b`");
    refuses("fn f() -> i32 { return «n»; } kernel k(a: f32[n]) { f(); }", "unknown name `n`");
    refuses("kernel k(a: f32[n], «a»: f32) {}", "declared twice");
    refuses("kernel k(a: «float»[n]) {}", "unknown type");
}

#[test]
fn types() {
    refuses_body("out[i] = «i»;", "convert it with `f32(...)`");
    refuses_body("out[i] = «a[i, i] * i»;", "`*` can't take `f32` and `i32`");
    refuses_body("out[i] = «a[i]»;", "takes 2 indices");
    refuses_body("out[«1.0»] = 0.0;", "an index must be");
    refuses_body("if «i» {}", "expected `bool`");
    refuses_body("let x = «2147483648»;", "doesn't fit `i32`");
    refuses_body("let x = vec2(1, 2).«z»;", "no member `z`");
    refuses_body("let x = «vec3(1, 2)»;", "has 3 parts");
    refuses_body("atomic_and(«out[i]», 1.0);", "can't update `f32`");
    refuses_body("var x: f32[«n»];", "known when compiling");
    refuses("kernel k(a: f32[«n + 1»]) {}", "one name, or a constant");
    refuses("kernel k<«T»>(a: T[n]) {}", "needs a type");
}

#[test]
fn accesses_that_a_qualifier_forbids() {
    let ndarray =
        |body| format!("kernel k(w: mut i32[n] @writeonly) {{ forall i in 0..n {{ {body} }} }}");
    refuses(&ndarray("w[i] = «w[0]»;"), "`w`: it is write-only");
    refuses(&ndarray("«atomic_add(w[i], 1)»;"), "`w`: it is write-only");
    assert!(instantiate(&ndarray("w[i] = n;")).is_ok());
    let block = |body| {
        format!(
            "struct B {{ r: i32 @readonly, w: i32 @writeonly }}
            kernel k() workgroup(1) {{ buffer b: B @binding(0); {body} }}"
        )
    };
    refuses(&block("b.w = «b.w»;"), "it is write-only");
    refuses(&block("«b.r» = 1;"), "it is read-only");
    assert!(instantiate(&block("b.w = b.r;")).is_ok());
}

#[test]
fn assignments() {
    refuses_body("«a[i, i]» = 0.0;", "`a` is read-only");
    refuses_body("let x = 1; «x» = 2;", "`var` declares");
    refuses_body("«n» = 2;", "`n` is read-only");
    refuses_body("var v = vec2(1, 2); «v.xx» = v;", "one lane twice");
    refuses_body("«out[i] + 1.0»;", "never used");
}

#[test]
fn control_flow() {
    refuses_body("«break;»", "outside any loop");
    refuses_body("for j in 0..n step «0» {}", "never ends");
    refuses_body("«let» x: i32 = if i > 0 { yield 1; }", "must `yield` 1 value");
    refuses(
        "fn «f»(x: i32) -> i32 { if x > 0 { return 1; } } kernel k() { f(1); }",
        "without a `return`",
    );
    refuses("fn f() { «f()»; } kernel k() { f(); }", "can't be recursive");
    refuses("fn f(x: i32) {} kernel k() { «f()»; }", "takes 1 argument");
}

#[test]
fn forall() {
    refuses_body("«barrier»;", "can't be used with `forall`");
    refuses_body("let x = «local_id».x;", "can't be used with `forall`");
    refuses_body("«forall» j in 0..n {}", "several ranges");
    refuses("kernel k(a: mut i32[n]) { «a[0] = 1;» forall {} }", "inside a `forall`");
    refuses("kernel k(a: i32[n]) { «let x = a[0];» forall {} }", "inside a `forall`");
    refuses("kernel k(a: i32[n]) { forall i in «0..a[0]» {} }", "the host can't work out");
}

#[test]
fn a_choice_must_suit_its_parameter() {
    let definition = &parse("kernel k<T = f32>(const N: u32 = 1) {}", 0).unwrap()[0];
    let set = |name, value| Specialization::default().set(definition.signature(), name, value);
    assert!(set("N", "-1").unwrap_err().message.contains("doesn't fit `u32`"));
    assert!(set("T", "real").unwrap_err().message.contains("unknown type `real`"));
}

#[test]
fn no_truncated_text_panics() {
    let text = "struct S { x: vec2<f32> } const N = 2; // é
        fn f<T>(a: T[n], i: i32) -> T { return a[i % n]; }
        kernel k(a: f32[n] @fortran, out: mut f32[n]) workgroup(N) name(\"k\\\"\") {
            shared s: S[N]; 'l: for i in 0..n step N { s[0].x.y = f(a, i) * 1e-3f32; continue 'l; }
        }";
    assert!(instantiate(text).is_ok());
    assert!(text.char_indices().all(|(end, _)| instantiate(&text[..end]).is_err()));
}
