//! Values that are settled as a shader is read.

use kerneline::{Options, Source};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use super::wgsl::shader;
use super::{assert_gives, assert_refused, setting, with_input};
use crate::support::made_by;

#[test]
fn an_abstract_integer_keeps_its_sign_in_any_shift() {
    let declarations = "const far = 100; override wide = 64u; const lost = -5 >> far;
        fn shifted(far: u32) -> i32 { return -8 >> far; }";
    let body = "
        o[0] = -8 >> 64;
        o[1] = lost;
        o[2] = (vec2(-8, 8) >> vec2<u32>(4000000000u, 1)).x + (vec2(-8, 8) >> vec2(far, 1)).y;
        o[3] = array<vec2<i32>, 1>(vec2(-8 >> (far >> 0), 8 >> far))[0].x;
        o[4] = -8 >> (far - 98);
        o[5] = shifted(u32(a[0]));
        { let far = u32(a[0]); o[6] = -8 >> far; }
        for (var far = u32(a[0]); far < 66; far++) { o[7] = -8 >> far; }
        o[8] = (-8 >> far) + (a[0] >> (wide - 60));";
    let expected = [-1, -1, 3, -1, -2, -4, -4, -4, 3];
    assert_gives(&shader(declarations, body), &Options::default(), with_input(&[65]), &expected);
    assert_refused(&shader("", "o[0] = -8i >> 64;"), &Options::default(), "32");
    assert_refused(
        &shader("", "let min = 1; o[0] = -8 >> 64;"),
        &Options::default(),
        "hides `min`",
    );
}

/// The JSON's list, and the warnings.
fn frozen(source: &Source, set: &[(&str, &str)]) -> (Value, String) {
    let output = kerneline::compile(source, &setting(set)).unwrap();
    let mut document: Value = serde_json::from_str(&output.to_json()).unwrap();
    let warnings = output.warnings.iter().map(|warning| &*warning.diagnostic().message).collect();
    (document["frozen_constants"].take(), warnings)
}

#[test]
fn overrides_at_their_defaults_are_reported() {
    let declarations =
        "@id(7) override gain = 0.5; override n = 3; override same = n; override twice = 2 * same;
        override zero = i32(); override idle = 1;";
    let source = shader(declarations, "o[0] = i32(gain) + twice + zero;");
    let (list, warning) = frozen(&source, &[("n", "4")]);
    let expected = json!([
        {"name": "gain", "id": 7, "type": "float", "value": 0.5},
        {"name": "same", "type": "int", "value": 4},
        {"name": "twice", "type": "int", "value": 8},
        {"name": "zero", "type": "int", "value": 0},
    ]);
    assert_eq!(list, expected);
    assert!(warning.ends_with("`gain` = 0.5, `same` = 4, `twice` = 8, `zero` = 0"), "{warning}");
    let all = [("7", "1"), ("twice", "1"), ("zero", "1"), ("n", "1"), ("same", "1")];
    assert_eq!(frozen(&source, &all), (Value::Null, String::new()));
}

#[test]
fn specialization_constants_at_their_defaults_are_reported() {
    let text = "#version 450
        layout(local_size_x_id = 0, local_size_y_id = 1) in;
        layout(constant_id = 1) const uint ROWS = 1;
        layout(constant_id = 2) const bool RELU = false;
        layout(binding = 0) buffer O { uint o[]; };
        void main() { o[0] = RELU ? ROWS : 0; }";
    let Some(source) = made_by("glslangValidator -V", text.as_bytes()) else { return };
    let set = [("ROWS", "4")];
    let (list, warning) = frozen(&source, &set);
    let expected = json!([
        {"id": 0, "type": "uint", "value": 1},
        {"name": "RELU", "id": 2, "type": "bool", "value": false},
    ]);
    assert_eq!(list, expected);
    assert!(warning.ends_with("id 0 = 1, `RELU` = false"), "{warning}");
    assert!(super::glsl(&source, &setting(&set)).contains("local_size_y = 4"));
}
