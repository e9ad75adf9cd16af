//! The GLSL writer avoids what drivers get wrong, and nothing else. Each output is read again
//! and compared in the interpreter, and runs on this machine's driver.

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::{Language, Level, Options, Source};

use crate::shader_file::read_again;
use crate::support;

/// The text at `-O0` of a shader with the buffers `o` and `a`, whose elements are of these types, and `named`.
#[track_caller]
fn written(types: [&str; 2], body: &str) -> String {
    written_after("", types, body)
}

#[track_caller]
fn written_after(declarations: &str, [o, a]: [&str; 2], body: &str) -> String {
    let text = format!(
        "#version 430\n#extension GL_ARB_gpu_shader_int64 : require
        layout(local_size_x = 4) in;
        uniform int k;
        layout(std430, row_major, binding = 0) buffer O {{ {o} o[]; }};
        layout(std430, binding = 1) buffer A {{ {a} a[]; }};
        layout(std430, binding = 2) buffer Named {{ int at[]; }} named;
        {declarations}
        void main() {{ int g = int(gl_LocalInvocationID.x); {body} }}"
    );
    let (source, mut options) = (Source::new("k.comp", Language::Glsl, &*text), Options::default());
    (options.level, options.strict) = (Level::O0, true);
    let shader = kerneline::compile(&source, &options).unwrap().shaders.remove(0);
    let (original, mut data) = (read_again(&text).unwrap(), Data::default());
    let word = |at: u16| if o == "mat2" { f32::from(at).to_bits() } else { u32::MAX };
    data.bind(Binding::Storage(0), (0..32).map(word)).bind(Binding::Storage(1), 10..50).set("k", 1);
    data.bind(Binding::Storage(2), 0..4);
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
fn a_buffer_that_is_measured_keeps_an_access() {
    assert_eq!(hides(INTS, "o[g] = a.length();"), 1);
    assert_eq!(hides(["int", "mat2"], "o[g] = a.length();"), 1);
    assert_eq!(hides(["int", "writeonly int"], "o[g] = a.length();"), 1);
    assert_eq!(hides(["int", "readonly int"], "o[g] = a.length();"), 1);
    assert_eq!(hides(INTS, "int unused = named.at[a[g] & 3]; o[g] = a.length();"), 1);
    assert_eq!(hides(INTS, "o[g] = a.length(); for (int i = 0; i < 0; i++) o[g] += a[g];"), 1);
    assert_eq!(hides(INTS, "int t[2]; t[k] = a[g]; t[k] += 1; o[g] = a.length();"), 1);
    assert_eq!(hides(INTS, "int t[2]; o[g] = t.length() + a[g];"), 0);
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
    for index in ["a[g] > 11 ? 1 : g", "int(a[g] > 11 && g < 3)", "0 + (a[g] > 11 ? 1 : g)"] {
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
    ] {
        assert_eq!(alone(harmless), 0, "{harmless}");
    }
}

#[test]
fn a_constant_element_of_a_struct_is_read_again_after_a_store() {
    let alone = |body: &str| {
        let declarations = "struct S { int at[2]; }; shared S s;
            layout(std430, binding = 2) buffer Parts { int count; S all[]; };";
        let declarations = if body.contains("named") { "" } else { declarations };
        let glsl = written_after(declarations, INTS, &format!("if (g == 0) {{ {body} }}"));
        glsl.matches("gl_NumWorkGroups.x").count()
    };
    assert_eq!(alone("named.at[k + 1] += named.at[2]; named.at[2] += 45;"), 2);
    assert_eq!(alone("o[0] = all[0].at[1]; all[g].at[1] = 6; o[1] = all[0].at[1];"), 2);
    assert_eq!(alone("s.at[k] = 3; atomicAdd(s.at[1], 5); o[0] = s.at[1];"), 1);
    for harmless in [
        "a[k + 1] += a[2]; a[2] += 45;",
        "named.at[1] += named.at[2]; named.at[2] += 45;",
        "int v = count; all[g].at[k] = 6; o[0] = v;",
    ] {
        assert_eq!(alone(harmless), 0, "{harmless}");
    }
}

#[test]
fn a_store_to_the_first_element_does_not_seem_to_fill_its_array() {
    let alone = |body: &str| hides(INTS, &format!("if (g == 0) {{ {body} }}"));
    assert_eq!(alone("named.at[k] = 5; named.at[0] = 9;"), 1);
    assert_eq!(alone("named.at[k] = 5; named.at[2] = 9;"), 0);
    assert_eq!(alone("named.at[1] = 5; named.at[0] = 9;"), 0);
    assert_eq!(alone("a[k] = 5; a[0] = 9;"), 0);
}

#[test]
fn a_store_that_only_an_atomic_reads_stays() {
    let barriers = |body: &str| written(INTS, body).matches("groupMemoryBarrier").count();
    for body in [
        "a[g] = 1; o[g] = atomicAdd(a[g], 5); a[uint(g)] = 2;",
        "a[g] = 1; memoryBarrierShared(); o[g] = atomicCompSwap(a[g], 1, 5); a[g] = 2;",
        "int t = 0; for (int i = 0; i < 2; i++) { a[g] = i + 1; t += atomicAdd(a[g], 5); } o[g] = t;",
    ] {
        assert_eq!(barriers(body), 1, "{body}");
    }
    for body in [
        "a[g] = 1; atomicAdd(a[g], 5); a[g] = 2;",
        "a[g] = 1; a[g] = atomicAdd(o[g], 5);",
        "a[g] = 1; for (int v = 0, w; (w = atomicCompSwap(a[g], v, v + 3)) != v;) v = w; a[g] += 2;",
    ] {
        assert_eq!(barriers(body), 0, "{body}");
    }
}

#[test]
fn a_count_of_bits_keeps_its_sign() {
    for function in ["bitCount", "findLSB", "findMSB"] {
        let least = |operand| written(INTS, &format!("o[g] = max({function}({operand}), -3);"));
        assert!(least("uint(g)").contains(&format!("int(uint({function}(")));
        assert!(!least("g").contains("uint("));
    }
}

#[test]
fn a_negative_update_of_a_computed_lane_is_hidden() {
    let update = |lane, by| hides(["ivec4", "int"], &format!("atomicAdd(o[g][{lane}], {by});"));
    assert_eq!([update("k", "-1"), update("k", "1 - 3")], [1, 1]);
    assert_eq!([update("1", "-1"), update("k", "1"), update("k", "-k")], [0, 0, 0]);
}

#[test]
fn a_matrix_is_rebuilt_around_a_new_column() {
    let is_rebuilt = |change: &str| {
        !written(["int", "mat2"], &format!("mat2 m = mat2(0.0); {change} a[g] = m;"))
            .contains("] = vec2")
    };
    assert!(is_rebuilt("if (g > 1) m[1] = vec2(g);"));
    assert!(is_rebuilt("for (int i = 0; i < 2; i++) if (g > i) m[i] = vec2(g + i);"));
    assert!(!is_rebuilt("m[k] = vec2(g);"));
}

#[test]
fn a_bound_that_crosses_a_saturation_is_hidden() {
    let bounded = |call: &str| hides(INTS, &format!("float x = float(g - 2); o[g] = int({call});"));
    for call in ["max(2.0, min(1.0, x))", "min(max(x, 0.0), -1.0)", "clamp(min(x, 1.0), 2.0, 3.0)"]
    {
        assert_eq!(bounded(call), 1, "{call}");
    }
    assert_eq!(bounded("max(2.0, min(float(3 & 1), x))"), 1);
    for call in ["max(min(x, 1.0), -2.0)", "min(max(x, 0.0), 9.0)", "clamp(min(x, 1.0), 0.0, 3.0)"]
    {
        assert_eq!(bounded(call), 0, "{call}");
    }
}

#[test]
fn a_rounded_number_is_not_compared_with_a_plain_zero() {
    let tested = |test: &str| {
        hides(INTS, &format!("float x = float(g - 1) * 0.75; if (!({test})) o[g] = 1;"))
    };
    assert_eq!([tested("floor(x) > 0.0"), tested("0.0 <= ceil(x)")], [1, 1]);
    assert_eq!([tested("floor(x) > 1.0"), tested("trunc(x) > 0.0"), tested("x > 0.0")], [0; 3]);
}

#[test]
fn the_operand_of_an_atomic_has_no_branch() {
    let glsl = written(
        INTS,
        "if (g == 0) { atomicXor(named.at[1], named.at[1]); atomicXor(named.at[1], named.at[1]); }",
    );
    assert_eq!(glsl.matches("atomicXor(named.at[1], t").count(), 2, "{glsl}");
    assert!(written(INTS, "atomicAdd(o[g], k + 1);").contains("], k + 1)"));
}

#[test]
fn no_unsigned_number_is_tested_for_its_sign() {
    let is_folded =
        |test: &str| !written(INTS, &format!("o[g] = {test} ? 1 : 2;")).contains("uint(");
    assert!(is_folded("0u - uint(g) < 0u") && is_folded("0u <= uint(g)"));
    assert!(!is_folded("uint(g) > 0u") && !is_folded("uint(g) < 1u"));
}

#[test]
fn a_vector_whose_first_lane_is_unused_is_scaled_by_lanes() {
    let is_apart = |code: &str| {
        let vectors = "vec2 u = vec2(a[g]), v = vec2(a[g + 4]), t = u;";
        written(["int", "ivec2"], &format!("{vectors} {code};")).contains("u.y")
    };
    for code in [
        "o[g] = int((u * 2.0 + v * 2.0).y)",
        "o[g] = int(((u + u) - (v + v)).y)",
        "o[g] = int((u + vec2(u.x, u.y)).y)",
        "o[g] = int((log(u) + log(v)).y)",
        "float c = 2.0; o[g] = int(max(u * c + v * c, v).y)",
        "if (k > 0) t = u * 2.0 + v * 2.0; o[g] = int(t.y)",
        "for (int i = 0; i < 2; i++) t += u * float(i); o[g] = int(t.y)",
    ] {
        assert!(is_apart(code), "{code}");
    }
    for code in [
        "t = u * 2.0 + v * 2.0; o[g] = int(t.x * t.y)",
        "a[g] = ivec2(u * 2.0 + v * 2.0)",
        "o[g] = int((u * 2.0 + v * 2.0)[k])",
        "o[g] = int((u * float(k) + v * vec2(2.0, 3.0)).y)",
        "for (int i = 0; i < k; i++) t += u * 2.0; o[g] = int(length(t))",
    ] {
        assert!(!is_apart(code), "{code}");
    }
    let matrix = "mat2 m = mat2(a[0], a[1], a[2], a[3]); o[g] = int((m * 2.0 + m * 2.0)[1].y);";
    assert!(!written(INTS, matrix).contains("m * 2.0"));
}

#[test]
fn the_high_word_of_a_product_hides_a_factor_that_may_be_one() {
    let product = |call: &str| {
        hides(INTS, &format!("int h, l; uint uh = 0u, ul; h = 0; {call}; o[g] = h + int(uh);"))
    };
    assert_eq!(product("imulExtended(g - 2, 1, h, l)"), 1);
    assert_eq!(product("umulExtended(0xFFFFFFFFu, uint(g), uh, ul)"), 1);
    assert_eq!(product("int one = 1; umulExtended(uint(one), uint(g), uh, ul)"), 1);
    assert_eq!(product("imulExtended(g - 2, 3, h, l)"), 0);
    assert_eq!(product("imulExtended(g - 2, k, h, l)"), 0);
}

#[test]
fn constant_bounds_of_64_bits_are_hidden() {
    let bounded =
        |call: &str| hides(INTS, &format!("int64_t x = int64_t(g - 2); o[g] = int({call});"));
    assert_eq!(bounded("clamp(x, -1l, 1l)"), 2);
    assert_eq!(bounded("min(max(x, -1l), 1l)"), 2);
    assert_eq!(bounded("min(x, int64_t(k))"), 0);
    assert_eq!(bounded("clamp(g, 1, 2)"), 0);
}

#[test]
fn a_widened_int_is_compared_with_a_constant_as_two_words() {
    let is_packed = |test: &str| {
        written(INTS, &format!("o[g] = int(int64_t(g - 2) {test});")).contains(">> 31")
    };
    assert!(is_packed("> 0l") && is_packed("<= -1l"));
    assert!(!is_packed("== 0l") && !is_packed("< int64_t(k)"));
}

#[test]
fn a_constant_element_is_read_after_an_atomic_on_it() {
    let alone = |body: &str| hides(INTS, &format!("if (g == 0) {{ {body} }}"));
    assert_eq!(alone("atomicAdd(named.at[0], 5); o[0] = named.at[0];"), 1);
    assert_eq!(alone("atomicAdd(a[k], 5); o[0] = a[k];"), 0);
    assert_eq!(alone("atomicAdd(o[1], 5); o[0] = a[0];"), 0);
}

#[test]
fn an_index_hides_a_constant_that_no_float_holds() {
    for (index, hidden) in [
        ("g + (k * -16777221) + 16777221", 1),
        ("(g - k * 5592407 + 5592407) * 3", 1),
        ("g + 2147483000 - 2147483000", 1),
        ("g + (k * -16777216) + 16777216", 0),
        ("(g + 2147483000) & 7", 0),
    ] {
        assert_eq!(hides(INTS, &format!("o[g] = a[{index}];")), hidden, "{index}");
    }
    let counted =
        "for (int i = 2147483000; i < 2147483000 + k; i++) o[g] += a[i - k * 2147483000];";
    assert_eq!(hides(INTS, counted), 1);
}

#[test]
fn a_counter_is_hidden_after_its_loop_too() {
    let after = |bound| format!("int i; for (i = 1; i < {bound}; i++) o[g] += 1; o[g] += a[i];");
    assert_eq!(hides(INTS, &after("2")), 1);
    assert_eq!(hides(INTS, &after("k")), 0);
}

#[test]
fn a_constant_index_stays_in_range_where_it_never_runs() {
    let glsl = |index: &str| {
        let table = "const int t[3] = int[3](7, 8, 9);";
        written(INTS, &format!("{table} int i = {index}; o[g] = 1; if (k > 5) o[g] = t[i];"))
    };
    assert!(["3", "-1", "2; i += 2"].into_iter().all(|index| glsl(index).contains("t[0]")));
    assert!(glsl(&format!("0{}", "; i += 1".repeat(20))).contains("t[0]"));
    assert!(glsl("2").contains("t[2]"));
    for index in ["-2", "(false ? g : -3) + 1"] {
        let body = format!("int i = {index}; if (k > 5) o[g] = a[i];");
        assert!(written(INTS, &body).contains("a[0]"), "{index}");
    }
    assert!(written(INTS, "uint i = ~1u; if (k > 5) o[g] = a[i];").contains("a[0]"));
    let lane = "int i = 2; if (k > 5) o[g][0].y = o[g][1][i];";
    assert!(written(["mat2", "int"], lane).contains("o[g][1].x"));
}

#[test]
fn a_constant_lane_of_a_value_stays_in_range() {
    let glsl = |lane| {
        let change = "ivec2 v = ivec2(g, k); v[i] = 7; o[g] = v.x + (v + g)[i];";
        written(INTS, &format!("int i = {lane}; if (k > 5) {{ {change} }}"))
    };
    assert!(!glsl(513).contains("513") && glsl(513).contains("v.x = 7"), "{}", glsl(513));
    assert!(glsl(1).contains("v.y = 7"), "{}", glsl(1));
}

#[test]
fn an_index_stays_in_range_in_each_copy_of_a_loop() {
    let guards = |loops: &str, index: &str| {
        let add = format!("{{ int i = {index}; if (i >= 0 && i < 3) o[g] += t[i]; }}");
        let body = format!("int t[3] = int[3](g, k, 9); o[g] = 0; for {loops} {add}");
        written(INTS, &body).matches("< 3u").count()
    };
    let triangle = "(int l = 0; l < 3; l++) for (int j = l; j < 3; j++)";
    assert_eq!(guards("(int j = 0; j < 3; j++)", "j - 1"), 1);
    assert_eq!(guards("(int j = 0; j < 3; j++)", "j + 1"), 1);
    assert_eq!(guards("(int j = 1; j != 2; j++)", "j + j - 3"), 1);
    assert_eq!(guards(triangle, "j + l"), 1);
    assert_eq!(guards(triangle, "j - l"), 0);
    assert_eq!(guards("(int j = 0; j < 3; j++)", "2 - j"), 0);
    assert_eq!(guards("(int j = 0; j < 3; j++)", "j - g"), 0);
    assert_eq!(guards("(int j = 0; j < k; j++)", "j - 1"), 0);
}

#[test]
fn the_magnitude_of_the_least_int_is_negative() {
    let has_abs = |result: &str| {
        let body = format!("int t = abs(g << 31); o[g] = {result};");
        written(INTS, &body).contains("abs(")
    };
    for tested in ["t < 0 ? 0 : t", "int(0 <= t)", "sign(t)", "int(t + g * 2 < 0)"] {
        assert!(!has_abs(tested), "{tested}");
    }
    for other in ["t", "int(t < 5)", "int(t < k)", "int(t > 0)", "int(abs(float(g)) < 0.0)"] {
        assert!(has_abs(other), "{other}");
    }
    let joined = "int t = 0; if (g > 0) { o[g + 8] = 1; t = abs(g << 31); } o[g] = int(t < 0);";
    assert!(!written(INTS, joined).contains("abs("));
}

#[test]
fn a_complement_is_a_subtraction_where_its_operand_is_tested_for_equality() {
    let subtracts = |test: &str, value: &str| {
        written(INTS, &format!("ivec2 v = ivec2(a[g], g) - 10; if ({test}) o[g] = {value} & 3;"))
            .contains("-1 - ")
    };
    for (test, value) in [
        ("g == 0", "~g"),
        ("1 != g", "(g ^ -1)"),
        ("uint(g) == 1u", "~g"),
        ("a[g] == 11", "~a[g]"),
        ("v == ivec2(0, -10)", "~v.x"),
    ] {
        assert!(subtracts(test, value), "{test}: {value}");
    }
    for (test, value) in
        [("g == k", "~g"), ("g < 1", "~g"), ("g == 0", "~k"), ("g == 0", "(g ^ 5)")]
    {
        assert!(!subtracts(test, value), "{test}: {value}");
    }
}

#[test]
fn a_counter_beside_a_large_constant_is_hidden_from_a_test_for_equality() {
    let sum = |start: &str, test: &str| {
        let header = format!("uint i = {start}u; i {test} uint({start} + 4 * k); i++");
        let body = format!("for ({header}) o[g] += a[clamp(g + int(i) - {start}, 0, 9)];");
        written(INTS, &body).matches("gl_WorkGroupID.y").count()
    };
    assert_eq!([sum("2147483646", "!="), sum("2147483646", "<"), sum("7", "!=")], [1, 0, 0]);
}

#[test]
fn a_coordinate_outside_an_image_stays() {
    let text =
        "#version 430\nlayout(local_size_x = 1) in; layout(r32i, binding = 0) uniform iimage1D row;
        void main() { imageStore(row, -1, imageLoad(row, -2)); }";
    let source = Source::new("k.comp", Language::Glsl, text);
    let glsl = kerneline::compile(&source, &Options::default()).unwrap().shaders.remove(0).glsl;
    assert!(glsl.contains("imageStore(row, -1, imageLoad(row, -2))"), "{glsl}");
}

#[test]
fn a_signed_byte_is_shifted_out_before_it_becomes_unsigned() {
    let is_kept = |expression: &str| {
        written(INTS, &format!("o[g] = int({expression});")).contains("bitfieldExtract")
    };
    assert!(!is_kept("uint(bitfieldExtract(o[g], 8, 8)) % uint(a[g])"));
    assert!(!is_kept("uint(bitfieldExtract(o[g] - 1, 0, 16)) / uint(a[g])"));
    assert!(!is_kept("uvec2(ivec2(bitfieldExtract(o[g], 0, 8), k)).x % uint(a[g])"));
    assert!(!is_kept("uint(bitfieldExtract(ivec2(o[g], k), 0, 8).x) % uint(a[g])"));
    assert!(is_kept("uint(bitfieldExtract(o[g], 8, 5)) % uint(a[g])"));
    assert!(is_kept("bitfieldExtract(o[g], 8, 8) / a[g]"));
}

#[test]
fn a_magnitude_is_taken_after_the_high_word_is_dropped() {
    let long = ["i64vec3", "int"];
    let narrowed = "o[g] = i64vec3(ivec3(o[g]) + ivec3(0, abs(int(o[g].y)), 0));";
    assert_eq!(hides(long, &format!("o[g].y -= int64_t(k) << 32; {narrowed}")), 1);
    assert_eq!(hides(long, "o[g] += int64_t(abs(-a[g]));"), 0);
}

#[test]
fn a_shared_array_of_wide_vectors_holds_their_lanes() {
    let reversed = |ty: &str, lane: &str| {
        let body = format!("s[g] = {ty}(a[g]); barrier(); {ty} v = s[3 - g]; o[g] = int(v{lane});");
        written_after(&format!("shared {ty} s[4];"), INTS, &body)
    };
    assert!(reversed("dvec4", ".w").contains("double s[4][4]"));
    assert!(reversed("u64vec4", ".z").contains("uint64_t s[4][4]"));
    assert!(reversed("dmat2x4", "[1].z").contains("double s[4][2][4]"));
    assert!(reversed("dvec2", ".y").contains("dvec2 s[4]"));
}

#[test]
fn a_half_keeps_its_rounding() {
    let word = "uint w = packHalf2x16(vec2(4096 + a[g], 0.0));";
    let stored = |half: &str| format!("{word} o[g] = int(unpackHalf2x16({half}).x) + int(w);");
    assert_eq!(hides(INTS, &stored("w")), 1);
    assert_eq!(hides(INTS, &stored("(w << 16u | 7u) >> 16u")), 1);
    assert_eq!(hides(INTS, &stored("uint(a[g] << 10) >> (w & 1u)")), 0);
}

/// The text of a shader that stores the low word of a double, which shows its last bit.
fn low_word(setup: &str, double: &str) -> String {
    written(INTS, &format!("{setup} o[g] = int(unpackDouble2x32({double}).x);"))
}

#[test]
fn a_double_keeps_its_last_bit() {
    assert!(!low_word("", "double(k) * 3.68lf").contains("3.68"));
    assert!(!low_word("dvec2 v = double(k) * dvec2(0.5, 0.1lf);", "v[g & 1]").contains("0.1lf"));
    let carried = "double x = 0.1lf; for (int i = 0; i < g; i++) x += x;";
    assert!(!low_word(carried, "x").contains("0.1lf"));
    assert!(low_word("", "double(k) * 3.625lf").contains("3.625lf"));
}

#[test]
fn a_table_of_doubles_holds_their_words() {
    let scalars = "const double t[3] = double[](0.1lf, 3.68lf, 1e-300lf);";
    assert!(low_word(scalars, "t[g % 3]").contains("const uvec2 t[3] "));
    let vectors = "const dvec2 t[2] = dvec2[](dvec2(0.1lf, 0.7lf), dvec2(3.68lf, 1.0));";
    assert!(low_word(vectors, "t[g & 1][g >> 1]").contains("const uvec2 t[2][2] "));
    let matrices = "const dmat2 t[2] = dmat2[](dmat2(0.1lf), dmat2(0.7lf, 1.1lf, 3.68lf, 1.0));";
    let whole = format!("{matrices} dmat2 m = t[g & 1];");
    assert!(low_word(&whole, "m[k][g >> 1]").contains("const uvec2 t[2][2][2] "));
    let floats = "const float t[2] = float[](0.1, 0.7);";
    assert!(low_word(floats, "double(t[g & 1])").contains("const float t[2] "));
}

#[test]
fn a_local_array_of_doubles_holds_their_words() {
    let known = "double t[3]; t[0] = 0.1lf; t[1] = 3.68lf; t[2] = 0.7lf;";
    assert!(low_word(known, "t[g % 3]").contains("uvec2 t[3];"));
    let filled = |ty: &str, lane: &str| {
        let fill = format!("for (int i = 0; i < 4; i++) t[(i + k) & 3] = {ty}(a[i] * 0.1lf);");
        low_word(&format!("{ty} t[4]; {fill} {ty} v = t[3 - g];"), &format!("double(v{lane})"))
    };
    assert!(filled("dvec4", ".w").contains("uvec2 t[4][4];"));
    assert!(filled("u64vec3", ".z").contains("uvec2 t[4][3];"));
    assert!(filled("dmat3", "[2].z").contains("uvec2 t[4][3][3];"));
    assert!(filled("vec2", ".y").contains(" vec2 t[4];"));
    let mixed = "struct S { int n; double x; }; S t[2]; t[k] = S(g, 0.1lf); t[0] = S(2, 0.7lf);";
    assert!(low_word(mixed, "t[g & 1].x * t[0].n").contains("packDouble2x32(t"));
}

#[test]
fn a_table_of_long_integers_holds_their_words() {
    let table = "const int64_t t[2] = int64_t[](123456789012345l, -7l);";
    let high_word = format!("{table} o[g] = int(t[g & 1] >> 32);");
    assert!(written(INTS, &high_word).contains("const uvec2 t[2] "));
}

#[test]
fn a_computed_column_of_doubles_is_read_as_words() {
    let matrix = "dmat2 m = dmat2(a[0], a[1], a[2], a[3]) * 0.1lf;";
    assert!(low_word(matrix, "m[g & 1].x").contains("[2][2];"));
    assert!(low_word(&format!("{matrix} m[g & 1] = dvec2(0.7lf);"), "m[1].y").contains("[2][2];"));
    assert!(!low_word(matrix, "m[1][g & 1]").contains("[2][2];"));
}

#[test]
fn what_a_swap_expects_is_read_once() {
    let retry = |word: &str| {
        format!("for (int v = {word}, w; (w = atomicCompSwap({word}, v, v + 3)) != v;) v = w;")
    };
    assert_eq!(hides(INTS, &retry("a[0]")), 1);
    assert_eq!(hides(INTS, &retry("a[k]")), 0);
    let once = "if (g == 0) { int v = a[0]; a[k - 1] = 7; o[0] = atomicCompSwap(a[1], v, 5) + v; }";
    assert_eq!(hides(INTS, once), 1);
    let body = format!("s[g] = a[g]; barrier(); {} barrier(); o[g] = s[g];", retry("s[0]"));
    assert_eq!(written_after("shared int s[4];", INTS, &body).matches("gl_NumWork").count(), 1);
}

#[test]
fn a_loop_that_neighbours_leave_apart_keeps_what_it_has_computed() {
    let last = |step: &str, test: &str, result: &str| {
        let body = format!(
            "int i = 0, x = 0; ivec2 v = ivec2(g), w; do {{ {step} }} while (++i < {test}); o[g] = {result};"
        );
        written(INTS, &body).matches("gl_WorkGroupID").count()
    };
    assert_eq!(last("x = a[i];", "g", "x"), 1);
    assert_eq!(last("x = v.x * v.y; v += 1;", "g", "x"), 1);
    assert_eq!(last("w = v; v += 1;", "g", "w.y"), 1);
    // All leave together; the result is a scalar parameter; it is unused; there are two ways out.
    assert_eq!(last("x = a[i];", "k + 2", "x"), 0);
    assert_eq!(last("x = i;", "g", "x"), 0);
    assert_eq!(last("x = a[i];", "g", "g"), 0);
    assert_eq!(last("if (a[i] > 11) break; x = a[i];", "g", "x"), 0);
    let find = "int find(int g) { for (int i = 0; i < 9; i++) if (a[i] > 10 + g) return 3 * i; return -1; }";
    assert!(!written_after(find, INTS, "o[g] = find(g);").contains("gl_WorkGroupID"));
    let sum = "ivec2 v = ivec2(g); for (int i = 0; i < g; i++) v += a[i]; o[g] = v.x;";
    assert!(!written(INTS, sum).contains("gl_WorkGroupID"));
}

#[test]
fn views_that_stay_apart_get_a_barrier_after_each_write() {
    let barriers = |body: &str| {
        let views = "layout(std430, binding = 2) buffer Pairs { ivec2 pairs[]; };
            layout(std430, binding = 2) readonly buffer Triples { ivec3 triples[]; };";
        written_after(views, INTS, &format!("if (g == 0) {{ {body} }}"))
            .matches("MemoryBarrier")
            .count()
    };
    let (first, again) = ("o[0] = triples[0].z;", "o[1] = triples[0].z;");
    assert_eq!(barriers(&format!("{first} pairs[1] = ivec2(7); {again}")), 1);
    assert_eq!(barriers(&format!("{first} o[2] = pairs[1].x; {again}")), 0);
    assert_eq!(barriers("o[0] = pairs[0].x; pairs[1] = ivec2(7);"), 0);
    let in_loop =
        format!("for (int i = 0; i < k + 2; i++) {{ pairs[1].x += triples[0].z; }} {again}");
    assert_eq!(barriers(&in_loop), 1);
}
