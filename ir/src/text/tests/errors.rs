//! Each mistake is reported at its place, with its cause.

use super::instantiate;
use crate::text::{Specialization, parse};

/// The place is between `«` and `»`. The cause is sought in the message and in its notes.
#[track_caller]
pub(super) fn refuses(marked: &str, cause: &str) {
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
    refuses(r#"kernel k() { image p: image<f32, d2, «rcba8unorm»>; }"#, "an image format");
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
    refuses("kernel k(a: f32[«n» + 1]) {}", "no argument gives `n`");
    refuses("kernel k<«T»>(a: T[n]) {}", "needs a type");
}

#[test]
fn accesses_that_a_qualifier_forbids() {
    let ndarray =
        |body| format!("kernel k(w: mut i32[n] @writeonly) {{ forall i in 0..n {{ {body} }} }}");
    refuses(&ndarray("w[i] = «w[0]»;"), "`w`: it is write-only");
    assert!(instantiate(&ndarray("atomic_add(w[i], 1);")).is_ok());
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
fn parameters_whose_numbers_collide() {
    refuses("kernel k(o: mut f32[n] @binding(1), «a»: f32[n]) {}", "`o` has binding 1 too");
    refuses("kernel k(a: f32 @location(1), «b»: f32 @location(1)) {}", "`a` has location 1 too");
    refuses("kernel k(«a»: f32 @binding(2)) {}", "have a binding");
    assert!(instantiate("kernel k(o: mut f32[n] @binding(1), a: f32[n] @binding(0)) {}").is_ok());
}

#[test]
fn memories_that_glsl_could_not_declare() {
    // Each case has a `|wrong|right|` part, and the right form must be accepted.
    for (members, declaration, cause) in [
        ("x: f32", "shared «s»: f32[|0|1|];", "no elements"),
        ("x: f32", "shared «s»: f32[2] |@binding(1)||;", "have a binding"),
        ("x: f32", "uniform u: f32[2] @location(0); uniform «s»: f32 @location(|1|2|);", "too"),
        ("x: f32", "buffer «s»: B[2, |_|2|];", "length open"),
        ("x: f32", "buffer «s»: |f32|B|;", "takes a struct"),
        ("x: f32", "image «s»: |sampler|image|<f32, d2>;", "takes an image"),
        ("x: f32", "texture «s»: |image|sampler|<f32, d2>;", "takes a sampler"),
        ("x: u32", "counter «s»: |B|u32| @binding(0);", "takes `u32`"),
        ("x: f32", "counter «s»: u32 ||@binding(0)|;", "needs a binding"),
        ("x: f32", "counter «s»: u32 @binding(0) @offset(|3|4|);", "multiple of 4"),
        ("x: f32[|_|2|], y: f32[_]", "buffer «s»: B;", "length open"),
        ("x: f32[|2, _|_, 2|]", "buffer «s»: B;", "length open"),
        ("x: f32[|_|2|]", "uniform_block «s»: B;", "length open"),
        ("||x: f32|", "buffer «s»: B;", "no members"),
        (r#"x: f32, y: f32 @name("|x|z|")"#, "buffer «s»: B;", "two members"),
        ("x: f32 @offset(|2|4|)", "buffer «s»: B @std430;", "misaligned"),
        ("x: f32[2], y: f32 @offset(|4|8|)", "buffer «s»: B @std430;", "overlaps"),
        ("x: f32 @align(|3|8|)", "buffer «s»: B @std430;", "power of 2"),
        ("x: f32 @offset(4)", "buffer «s»: B |@packed|@std140|;", "need std140"),
        ("x: f32", r#"image «s»: image<f32, d2, |r32uint|r32float|>;"#, "another type"),
        ("x: f32", "texture «s»: sampler<f32, |d3|d2|, arrayed>;", "no layers"),
        ("x: f32", "texture «s»: sampler<f32, |d1|d2|, multisampled>;", "several samples"),
        ("x: f32", "texture «s»: sampler<|i32|f32|, d2, shadow>;", "no depths"),
        ("x: |sampler<f32, d2>|f32|", "buffer «s»: B;", "a part of other data"),
    ] {
        let text = format!("struct B {{ {members} }} kernel k() workgroup(1) {{ {declaration} }}");
        let [before, wrong, right, after] = Vec::from_iter(text.split('|'))[..] else {
            panic!("{text}")
        };
        let with = |part| format!("{before}{part}{after}");
        refuses(&with(wrong), cause);
        instantiate(&with(right).replace(['«', '»'], "")).expect(&text);
    }
}

#[test]
fn an_atomic_on_an_image_needs_a_format_of_one_word() {
    let with = |format| {
        format!(
            r#"kernel k() workgroup(1) {{
                image p: image<i32, d2, {format}>; «atomic_add(p[vec2(0, 0)], 1)»;
            }}"#
        )
    };
    refuses(&with("rgba8sint"), "one word");
    instantiate(&with("r32sint").replace(['«', '»'], "")).unwrap();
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
    refuses("kernel k(a: i32[n]) { var t: i32[«a[0]»]; forall {} }", "the host can't work out");
    refuses("kernel k() { loop { forall { «break;» } } }", "outside any loop");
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
