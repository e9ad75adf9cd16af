//! The JSON for hosts and editors. A change to a kept sample that breaks a reader needs a new version.

use kerneline::{Language, Level, Options, Source};
use serde_json::Value;

use crate::support::assert_snapshot;

/// Whether `new` has every field of `old`, with the same kind of value.
fn keeps_fields(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps_fields(old, new)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.iter().all(|old| new.iter().any(|new| keeps_fields(old, new)))
        }
        _ => std::mem::discriminant(old) == std::mem::discriminant(new),
    }
}

/// Checks a document against its snapshot, and against the sample of its format, which is never renewed.
fn assert_document(name: &str, text: &str) {
    assert_snapshot("json", name, text);
    let new: Value = serde_json::from_str(text).unwrap();
    let (root, format) = (env!("CARGO_MANIFEST_DIR"), &new["format"]);
    let path = format!("{root}/tests/formats/v{format}.{name}.json");
    let old: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(old["format"], new["format"]);
    assert!(keeps_fields(&old, &new), "a field of format {format} is gone or has another type");
}

fn describe(name: &str, language: Language, text: &str) -> String {
    let mut options = Options::default();
    options.level = Level::O0;
    kerneline::compile(&Source::new(name, language, text), &options).unwrap().to_json()
}

#[test]
fn a_kernel_of_two_dispatches() {
    let text = "
        kernel rows(a: f32[m, 3] @fortran, out: mut vec3<f32>[m], half: f32 = 0.5) {
            forall i in 0..m { out[i] = vec3(a[i, 0], a[i, 1], half); }
            forall i in 1..m - 1 { out[i].x = a[i, 2] * half; }
        }";
    assert_document("kernel", &describe("rows.kir", Language::Kir, text));
}

const LOOP: &str = "kernel halve(x: mut f32[n], limit: i32 = 8) {
    for k in 0..limit {
        if x[0] < 1.0 { break; }
        forall i in k..n { x[i] = x[i] / 2.0; }
    }
}";

#[test]
fn a_program_with_a_loop() {
    assert_document("program", &describe("halve.kir", Language::Kir, LOOP));
}

#[test]
fn a_shader_with_every_kind_of_resource() {
    let text = "#version 450
        layout(local_size_x = 8, local_size_y = 2) in;
        struct Light { vec3 colour; float power[2]; };
        layout(std140, binding = 1) uniform Scene { layout(row_major) mat2x3 view; Light sun; } scene;
        layout(std430, binding = 2) restrict buffer Lights { uint count; Light lights[]; };
        layout(std430, binding = 2) buffer IdleView { uint words[]; };
        uniform Loose { float x; } loose[2];
        layout(location = 3) uniform ivec2 origin = ivec2(1);
        layout(rgba8, binding = 4) writeonly uniform image2D target;
        layout(binding = 5) uniform sampler2D layers[3];
        layout(binding = 6, offset = 8) uniform atomic_uint hits;
        shared vec3 tile[16];
        void main() {
            tile[gl_LocalInvocationIndex] = lights[atomicCounterIncrement(hits)].colour;
            imageStore(target, origin, texelFetch(layers[1], origin, 0) * scene.sun.power[1]);
        }";
    assert_document("shader", &describe("lights.comp", Language::Glsl, text));
}

#[test]
fn a_vector_view_is_part_of_its_array() {
    let text = "kernel copy(x: f32[n], y: mut f32[n]) { forall i in 0..n { y[i] = x[i]; } }";
    let mut options = Options::default();
    options.level = Level::O3;
    let output =
        kerneline::compile(&Source::new("copy.kir", Language::Kir, text), &options).unwrap();
    let document: Value = serde_json::from_str(&output.to_json()).unwrap();
    let buffers = document["shaders"][0]["storage_buffers"].as_array().unwrap();
    let views = buffers.iter().map(|buffer| buffer["ndarray"]["vector_view"].as_str().unwrap());
    assert_eq!(Vec::from_iter(views), ["x_vec4_buffer", "y_vec4_buffer"]);
    assert_snapshot("written", "vectors", &output.shaders[0].glsl);
}

#[test]
fn a_path_stays_text() {
    let path = "a \"b\"\\\n\u{1}ü.kir";
    let json =
        describe(path, Language::Kir, "kernel k(x: mut f32[1]) workgroup(1) { x[0] = 1.0; }");
    let document: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(document["source"], path);
}

#[test]
fn a_message_with_a_note() {
    let source = Source::new("twice.kir", Language::Kir, "kernel k(x: f32[n], n: i32) {}");
    let error = kerneline::compile(&source, &Options::default()).unwrap_err();
    assert_document("message", &error.message().to_json());
}
