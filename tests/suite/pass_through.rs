//! GLSL that can't be modelled goes out as it came in.

use kerneline::{Language, Options, Source, Version};

use crate::support;

pub const UNMODELLED: &str = "// A licence.
#version 430
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer B { float b; };
void main() { b = gl_DepthRange.near; }
";

fn source(text: &str) -> Source {
    Source::new("depth.comp", Language::Glsl, text)
}

#[test]
fn the_text_is_unchanged_and_a_warning_names_the_construct() {
    let output = kerneline::compile(&source(UNMODELLED), &Options::default()).unwrap();
    assert_eq!(output.shaders[0].glsl, UNMODELLED);
    assert!(output.shaders[0].kernel.is_none());
    let warning = output.warnings[0].to_string();
    assert!(warning.starts_with("warning: passed through unchanged: `gl_DepthRange`"), "{warning}");
    assert!(warning.contains("depth.comp:5:19"), "{warning}");
}

#[test]
fn nothing_is_passed_through_if_strict_or_wrong_or_for_another_target() {
    let [mut strict, mut own, mut other, mut set] = <[Options; 4]>::default();
    set.set.push(("n".into(), "1".into()));
    strict.strict = true;
    own.target = Some(Version::GL430);
    other.target = Some(Version::ES310);
    let compiles = |text: &str, options| kerneline::compile(&source(text), options).is_ok();
    assert!(compiles(UNMODELLED, &own) && !compiles(UNMODELLED, &set));
    assert!(!compiles(UNMODELLED, &strict) && !compiles(UNMODELLED, &other));
    assert!(!compiles(&UNMODELLED.replace("gl_DepthRange", "missing"), &own));
}

#[test]
fn includes_and_macros_are_written_in() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        (
            "outer.glsl",
            "#include \"inner.glsl\" // once\n  # include <inner.glsl>\nconst float y = x;",
        ),
        ("inner.glsl", "#pragma once\nconst float x = SCALE;"),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let mut options = Options::default();
    options.include_dirs = vec![folder.path().into()];
    options.defines = vec![("SCALE".into(), "2.0".into())];
    let head = "430\n#extension GL_GOOGLE_include_directive : require\n#include <outer.glsl>\n";
    let text = UNMODELLED.replacen("430\n", head, 1).replace(".near", ".near * y");
    let output = kerneline::compile(&source(&text), &options).unwrap();
    let glsl = &output.shaders[0].glsl;
    assert!(
        glsl.contains("#version 430\n#define SCALE 2.0\n") && !glsl.contains("include"),
        "{glsl}"
    );
    assert_eq!((glsl.matches("float x").count(), output.includes.len()), (1, 2));
    // glslang knows `gl_DepthRange` only in other stages.
    support::assert_valid_glsl(&glsl.replace("gl_DepthRange.near", "1.0"));
}

#[test]
fn each_driver_finds_its_own_include_and_no_macro_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["fast", "slow"] {
        std::fs::write(folder.path().join(name), format!("float {name};")).unwrap();
    }
    let mut options = Options::default();
    options.include_dirs = vec![folder.path().into()];
    options.defines = vec![("GL_NV_b".into(), "1".into())];
    let head = "430\n#ifdef GL_NV_a\n#include <fast>\n#else\n#include <slow>\n#endif\n";
    let text = UNMODELLED.replacen("430\n", head, 1);
    let output = kerneline::compile(&source(&text), &options).unwrap();
    let expected = text.replace("#include <", "float ").replace(">\n", ";\n\n");
    assert_eq!((&output.shaders[0].glsl, output.includes.len()), (&expected, 2));
}

#[test]
fn a_name_that_a_host_looks_up_is_never_changed_in_silence() {
    let shader = |uniform: &str, value: &str| {
        source(&format!(
            "#version 430\nlayout(local_size_x = 8) in; layout(std430, binding = 0) buffer B {{ int b[]; }};
            uniform int {uniform}; void main() {{ int i = int(gl_GlobalInvocationID.x); b[i] = {value}; }}"
        ))
    };
    let mut options = Options::default();
    // These functions are in no text that is printed.
    for (name, value) in [
        ("equal", "equal + int(ivec2(i) == ivec2(b[i], 1))"),
        ("uintBitsToFloat", "uintBitsToFloat"),
    ] {
        let output = kerneline::compile(&shader(name, value), &options).unwrap();
        assert!(output.warnings.is_empty(), "{:?}", output.warnings);
        assert!(output.shaders[0].glsl.contains(&format!("uniform int {name};")));
    }
    let namesakes = shader("n; layout(std140, binding = 0) uniform B { int u; }", "u");
    let output = kerneline::compile(&namesakes, &options).unwrap();
    assert!(output.warnings.is_empty() && output.shaders[0].glsl.contains("uniform B {"));
    // `clamp` narrows to `min`.
    let clashing = shader("min", "clamp(i, 0, b[i]) + min");
    let output = kerneline::compile(&clashing, &options).unwrap();
    assert_eq!(output.shaders[0].glsl, clashing.text());
    assert!(output.warnings[0].to_string().contains("needs the name `min`"));

    options.target = Some(Version::ES310);
    let output = kerneline::compile(&clashing, &options).unwrap();
    assert!(output.warnings[0].to_string().contains("`min` can't keep its name"));
    support::assert_valid_glsl(&output.shaders[0].glsl);
}
