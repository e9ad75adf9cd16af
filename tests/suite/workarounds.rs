//! The GLSL writer avoids what drivers get wrong, and nothing else. Each output is read again
//! and compared in the interpreter, and runs on this machine's driver.

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::{Language, Level, Options, Source};

use crate::shader_file::read_again;
use crate::support;

/// The text at `-O0` of a shader with the buffers `o` and `a`, whose elements are of these types.
#[track_caller]
fn written([o, a]: [&str; 2], body: &str) -> String {
    let text = format!(
        "#version 430\n#extension GL_ARB_gpu_shader_int64 : require
        layout(local_size_x = 4) in;
        uniform int k;
        layout(std430, row_major, binding = 0) buffer O {{ {o} o[]; }};
        layout(std430, binding = 1) buffer A {{ {a} a[]; }};
        void main() {{ int g = int(gl_LocalInvocationID.x); {body} }}"
    );
    let (source, mut options) = (Source::new("k.comp", Language::Glsl, &*text), Options::default());
    (options.level, options.strict) = (Level::O0, true);
    let shader = kerneline::compile(&source, &options).unwrap().shaders.remove(0);
    let (original, mut data) = (read_again(&text).unwrap(), Data::default());
    let word = |at: u16| if o == "mat2" { f32::from(at).to_bits() } else { u32::MAX };
    data.bind(Binding::Storage(0), (0..32).map(word)).bind(Binding::Storage(1), 10..50).set("k", 1);
    let rewrite = read_again(&shader.glsl).unwrap();
    if let Err(failure) = interpret::compare(&original, &rewrite, &data, &Default::default()) {
        panic!("{failure}\n{}", shader.glsl);
    }
    #[cfg(feature = "runtime")]
    if let Some(device) = support::device(kerneline::runtime::Api::Desktop) {
        let found = support::run_shader(&device, &shader, &data).unwrap();
        interpret::run(&original, &mut data, &Default::default()).unwrap();
        assert_eq!(support::same_words(&data, &found, 0.0), Ok(()), "{}", shader.glsl);
    }
    shader.glsl
}

const INTS: [&str; 2] = ["int"; 2];

fn hides(types: [&str; 2], body: &str) -> usize {
    written(types, body).matches("gl_NumWorkGroups.x").count()
}

#[test]
fn a_loop_with_constant_bounds_does_not_seem_to_pass_the_end_of_a_buffer() {
    let sum = |bounds: &str| format!("for (int i = {bounds}; i++) o[g] += a[i];");
    assert_eq!(hides(INTS, &(sum("0; i < 5") + "o[g] += a[1];")), 1);
    assert_eq!(hides(INTS, &sum("1; i < 2")), 1);
    let lanes = "for (int i = 0; i < 3; i++) o[g] += a[i].z; o[g] += a[1].x;";
    assert_eq!(hides(["int", "ivec4"], lanes), 1);
    for (bounds, other) in
        [("0; i < 5", "0"), ("0; i < 5", "g"), ("0; i < k", "1"), ("g; i < 5", "1")]
    {
        assert_eq!(hides(INTS, &format!("{} o[g] += a[{other}];", sum(bounds))), 0, "{bounds}");
    }
}

#[test]
fn a_buffer_that_is_only_measured_keeps_an_access() {
    assert_eq!(hides(INTS, "o[g] = a.length();"), 1);
    assert_eq!(hides(["int", "mat2"], "o[g] = a.length();"), 1);
    assert_eq!(hides(["int", "writeonly int"], "o[g] = a.length();"), 1);
    assert_eq!(hides(["int", "readonly int"], "o[g] = a.length();"), 1);
    assert_eq!(hides(INTS, "o[g] = a.length() + a[g] + o.length();"), 0);
}

#[test]
fn a_row_major_matrix_is_accessed_in_parts() {
    let glsl = written(["mat2", "int"], "o[g][1] = vec2(g, 9.0);");
    assert!(glsl.contains("o[g][1].x = ") && glsl.contains("o[g][1].y = "), "{glsl}");
    for body in ["o[g][k] = vec2(g, 9.0);", "o[g][k].y = 9.0;"] {
        let glsl = written(["mat2", "int"], body);
        assert!(glsl.contains("o[g][0].y = ") && !glsl.contains("[k]"), "{glsl}");
    }
    let glsl = written(["mat2", "int"], "o[g] = k > 0 ? o[g + 4] : mat2(0.0);");
    assert!(glsl.contains("[0], o[") || glsl.contains("mat2(o["), "{glsl}");
    assert!(written(["int", "mat2"], "a[g][k] = vec2(g, 9.0);").contains("a[g][k] = "));
}

#[test]
fn a_lane_that_a_loop_changes_is_read_at_constant_indices() {
    for lane in ["o[g][k]", "v[k]"] {
        let body = format!(
            "for (int j = 0; j < 9; j++) {{ ivec4 v = o[g]; if (j >= ({lane} & 3)) break; o[g] -= 1; }}"
        );
        let glsl = written(["ivec4", "int"], &body);
        assert!(!glsl.contains("[k]"), "{glsl}");
    }
    let glsl = written(["int", "ivec4"], "for (int j = 0; j < k; j++) o[g] += a[g][k];");
    assert!(glsl.contains("a[g][k]"), "{glsl}");
}

#[test]
fn a_negated_term_is_subtracted() {
    for index in ["g * -1 + 3", "-g + 3", "3 + -g"] {
        assert!(written(INTS, &format!("o[g] = a[{index}];")).contains("a[3 - g]"), "{index}");
    }
    assert!(written(INTS, "o[g] = int(-float(g) + 3.0);").contains("-float(g) + 3.0"));
}

#[test]
fn the_index_of_an_atomic_has_no_branch() {
    for index in ["a[g] > 11 ? 1 : g", "int(a[g] > 11 && g < 3)"] {
        let glsl = written(INTS, &format!("atomicAdd(o[{index}], 2);"));
        let line = glsl.lines().find(|line| line.contains("atomicAdd")).unwrap();
        assert!(line.contains("o[t0]"), "{glsl}");
    }
    assert!(written(INTS, "atomicAdd(o[k + 1], 2);").contains("o[k + 1]"));
}

#[test]
fn two_extensions_of_one_word_differ() {
    let both = "int t = int(o[g]); o[g] = uint64_t(t); o[g + 4] = uint64_t(uint(t));";
    assert!(written(["uint64_t", "int"], both).contains("packUint2x32(uvec2("));
    let lanes = "ivec2 t = ivec2(o[g]); o[g] = i64vec2(t); o[g + 4] = i64vec2(uvec2(t));";
    assert_eq!(written(["i64vec2", "int"], lanes).matches("Uint2x32(").count(), 2);
    assert!(!written(["uint64_t", "int"], "o[g] = uint64_t(uint(a[g]));").contains("pack"));
}

#[test]
fn a_scalar_that_is_added_to_a_constant_matrix_is_spelled_out() {
    let glsl = written(["mat2", "int"], "o[g] = mat2(0.0) + float(a[g]);");
    assert!(glsl.contains("+ mat2(vec2(t0), vec2(t0))"), "{glsl}");
    assert!(written(["mat2", "int"], "o[g] = o[g] + float(k);").contains("float(k);"));
}

#[test]
fn a_constant_element_is_not_read_again_after_a_store() {
    let alone = |body: &str| hides(INTS, &format!("if (g == 0) {{ {body} }}"));
    assert_eq!(alone("int v = a[0]; a[k - 1] = 7; o[0] = v;"), 1);
    let shift = "for (int i = 0; i < k; i++) { int v = a[0]; a[i] = a[i + 1]; o[k] += v; }";
    assert_eq!(alone(shift), 1);
    for harmless in [
        "o[0] = a[0]; a[k] = 7;",
        "int v = a[0]; a[1] = 7; o[0] = v;",
        "int v = a[k]; a[k - 1] = 7; o[0] = v;",
        "int v = a[0]; o[k] = 7; o[0] = v;",
        "a[k] = 7; for (int v = a[0], w; (w = atomicCompSwap(a[0], v, v * 3)) != v;) v = w;",
    ] {
        assert_eq!(alone(harmless), 0, "{harmless}");
    }
}

#[test]
fn the_high_word_of_a_product_with_one_needs_no_product() {
    let product = |call: &str| {
        written(INTS, &format!("int h, l; uint uh = 0u, ul; h = 0; {call}; o[g] = h + int(uh);"))
    };
    assert!(!product("imulExtended(g - 2, 1, h, l)").contains("Extended"));
    assert!(!product("umulExtended(1u, uint(g), uh, ul)").contains("Extended"));
    assert!(product("imulExtended(g - 2, 3, h, l)").contains("Extended"));
}
