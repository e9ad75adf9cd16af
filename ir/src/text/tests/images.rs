//! Images and samplers with extents.

use super::errors::refuses;
use super::{instantiate, read_back};
use crate::interpret::{self, Binding, Data, Options};
use crate::text::parse;

#[test]
fn a_program_reads_and_writes_texels_in_c_order() {
    let definitions = parse(
        "fn last_in_row(a: sampler<i32, d2>[_, n], y: i32) -> i32 { return a[y, n - 1].g; }
        kernel flip(a: image<i32, d2, rgba8sint>[m, n], b: mut image<i32, d2, rgba32sint>[n, m]) {
            forall y in 0..m, x in 0..n { b[x, y] = a[vec2(x, y)]; }
        }
        kernel k(src: sampler<i32, d2>[h, w], dst: mut image<i32, d2, rgba32sint>[w, h] @binding(2)) {
            var t: image<i32, d2, rgba8sint>[h, w] = vec4(-1);
            forall y in 0..h, x in 1..w { t[y, x] = src[y, x] * 25 + last_in_row(src, y); }
            flip(t, dst);
        }"
, 0).unwrap();
    let entry = definitions.iter().find(|it| it.signature().name == "k").unwrap();
    let mut data = Data::default();
    data.set("h", 2).set("w", 3);
    data.bind_texture(Binding::Texture(0), [3, 2, 1, 1], (0..6).flat_map(|texel| [texel; 4]));
    data.bind_texture(Binding::Image(2), [2, 3, 1, 1], [0; 24]);
    for kernel in entry.instantiate(&Default::default()).unwrap() {
        interpret::run(&read_back(&kernel), &mut data, &Options::default()).unwrap();
    }
    let reds = data.words(&Binding::Image(2)).unwrap().iter().step_by(4).map(|&word| word as i32);
    assert_eq!(Vec::from_iter(reds), [-1, -1, 27, 105, 52, 127]);
}

#[test]
fn an_index_beyond_the_extents_is_a_fault() {
    let text =
        "kernel k(a: mut image<f32, d2, r32float>[h, w]) { forall { a[0, w] = vec4(1.0); } }";
    let kernel = &instantiate(text).unwrap()[0];
    let fault = interpret::run(kernel, &mut Data::sample(kernel, 0), &Options::default());
    assert!(fault.unwrap_err().message.ends_with("there is no such texel"));
}

#[test]
fn mistakes() {
    refuses("kernel k(a: «sampler<f32, d2>») {}", "takes 2 extents");
    refuses("kernel k(a: «image<f32, d2>[h, w]») {}", "needs a format");
    refuses("kernel k(a: mut «sampler<f32, d2>[h, w]») {}", "can't be written");
    refuses("kernel k(a: «sampler<f32, cube>[f, h, w]») {}", "only a plain");
    let head = "fn f(s: sampler<f32, d3>) {} kernel k(a: sampler<f32, d2>[h, w], \
        b: mut image<f32, d2, r32float>[h, w], c: image<f32, d2, r32float>[h, w])";
    for (body, cause) in [
        ("«a[0, 0]» = vec4(0.0);", "only a whole texel"),
        ("«b[0, 0].r» = 0.0;", "only a whole texel"),
        ("«c[0, 0]» = vec4(0.0);", "read-only"),
        ("«b[0, 0] += 1.0»;", "atomically"),
        ("let t = «a[0, 0, 0]»;", "takes 2 indices"),
        ("let t = «texture_sample_level(a, vec2(0.5))»;", "takes `vec2<f32>`, `f32`"),
        ("let t = «texture_sample(b, vec2(0.5))»;", "takes a sampler first"),
        ("f(«a»);", "another type"),
    ] {
        refuses(&format!("{head} {{ forall {{ {body} }} }}"), cause);
    }
}
