//! The GLSL writer: translation between targets, hostile names, and very long shaders.

use kerneline::ir::{Kernel, text};
use kerneline::{Language, Level, Module, Options, Source, Version};

use crate::shader_file::read_again;
use crate::support::{assert_all_valid_glsl, assert_valid_glsl};

fn options(target: Version) -> Options {
    let mut options = Options::default();
    (options.level, options.target, options.strict) = (Level::O0, Some(target), true);
    options
}

/// A shader with the buffers `f` and `u`, written for another target.
fn translate(version: &str, globals: &str, body: &str, target: Version) -> Result<String, String> {
    let text = format!(
        "#version {version}\n{globals}\nlayout(local_size_x = 1) in;
         layout(std430, binding = 0) buffer F {{ float f[]; }};
         layout(std430, binding = 1) buffer U {{ uint u[]; }};
         void main() {{ {body} }}"
    );
    let output =
        kerneline::compile(&Source::new("in.comp", Language::Glsl, text), &options(target));
    output.map(|mut output| output.shaders.remove(0).glsl).map_err(|error| error.to_string())
}

fn write(kernel: Kernel) -> String {
    Module::new(kernel).compile(&options(Version::ES310)).unwrap().shaders.remove(0).glsl
}

#[test]
fn what_es_lacks_is_named() {
    let cases = [
        ("", "f[0] = float(double(f[1]) * 0.1lf);", "doubles"),
        ("uniform float gain = 2.0;", "f[0] = gain;", "initializers of uniforms"),
        ("uniform sampler1D line;", "f[0] = texelFetch(line, 0, 0).x;", "1D textures"),
        ("uniform sampler2DRect r;", "f[0] = texelFetch(r, ivec2(0)).x;", "rectangle textures"),
        ("uniform sampler2D s;", "u[0] = uint(textureQueryLevels(s));", "`textureQueryLevels`"),
        ("layout(rg16f, binding = 0) readonly uniform image2D p;", "", "image format `rg16f`"),
        ("layout(binding = 0) writeonly uniform image2D p;", "", "images without a format"),
        (
            "layout(rgba8, binding = 0) uniform image2D p;",
            "imageStore(p, ivec2(0), imageLoad(p, ivec2(1)));",
            "images that are neither",
        ),
        ("buffer Loose { float g; };", "g = 1.0;", "way to bind `Loose`"),
        (
            "layout(std140) uniform P { layout(offset = 32) float g; };",
            "f[0] = g;",
            "stated offsets",
        ),
        ("layout(binding = 2) buffer G { float x; } g[2];", "g[u[0]].x = 1.0;", "variable indices"),
    ];
    for (globals, body, lack) in cases {
        translate("450", globals, body, Version::GL450).unwrap();
        let error = translate("450", globals, body, Version::ES320).unwrap_err();
        assert!(error.contains(&format!("GLSL ES 3.20 has no {lack}")), "{error}");
        assert!(error.contains("in.comp:"), "{error}");
    }
}

#[test]
fn an_extension_is_asked_for_only_where_it_is_needed() {
    let image = "layout(r32ui, binding = 0) uniform highp uimage2D p;";
    let cases = [
        ("", "precise float x = f[0] * f[1] + f[2]; f[3] = x;", "GL_EXT_gpu_shader5"),
        (image, "imageAtomicAdd(p, ivec2(0), 1u);", "GL_OES_shader_image_atomic"),
        ("uniform highp samplerBuffer s;", "f[0] = texelFetch(s, 0).x;", "GL_EXT_texture_buffer"),
    ];
    let mut shaders = Vec::new();
    for (globals, body, extension) in cases {
        for target in [Version::ES310, Version::ES320, Version::GL430] {
            let glsl = translate("320 es", globals, body, target).unwrap();
            assert_eq!(glsl.contains("#extension"), target == Version::ES310, "{glsl}");
            assert_eq!(glsl.contains(extension), target == Version::ES310, "{glsl}");
            shaders.push(glsl);
        }
    }
    assert_all_valid_glsl(shaders.iter().map(String::as_str));
}

#[test]
fn what_a_target_can_say_otherwise_is_translated() {
    let mix = "u[0] = mix(uvec2(u[1]), uvec2(u[2]), lessThan(vec2(f[0], f[1]), vec2(0))).y;";
    let offset = "layout(std140, binding = 0) uniform P { layout(offset = 0) float g; };";
    let image = "layout(rgba8, binding = 0) uniform image2D p;";
    let cases = [
        ("450", "", "f[0] = fma(f[1], f[2], f[3]);", Version::ES310, "f[0] = f[1] * f[2] + f[3];"),
        ("450", "", "f[0] = u[0] + 1;", Version::ES310, "f[0] = float(u[0] + 1u);"),
        ("450", offset, "f[0] = g;", Version::ES310, "uniform P { float g; };"),
        (
            "450",
            image,
            "imageStore(p, ivec2(0), vec4(1));",
            Version::ES310,
            "writeonly uniform highp image2D p;",
        ),
        (
            "450",
            "uniform float step;",
            "f[0] = step;",
            Version::ES310,
            "`step` is called step_1 here",
        ),
        ("310 es", "", mix, Version::GL430, " ? "),
        ("310 es", "", mix, Version::GL450, "mix("),
    ];
    let shaders = cases.map(|(version, globals, body, target, expected)| {
        let glsl = translate(version, globals, body, target).unwrap();
        assert!(glsl.contains(expected), "{glsl}");
        glsl
    });
    assert_all_valid_glsl(shaders.iter().map(String::as_str));
}

#[test]
fn infinite_defaults_and_tables_are_valid() {
    let table = "const float far[2] = float[2](1.0 / 0.0, 1e-40);";
    let defaults = "uniform vec2 ends = vec2(-1.0 / 0.0, 1.0); uniform double end = 1.0lf / 0.0lf;";
    let desktop = translate("450", defaults, "f[0] = ends.x + float(end);", Version::GL450);
    let es = translate("310 es", table, "f[0] = far[u[0]];", Version::ES310);
    let shaders = [desktop.unwrap(), es.unwrap()];
    assert!(shaders[0].contains("vec2((-1.0 / 0.0), 1.0)"), "{}", shaders[0]);
    assert_all_valid_glsl(shaders.iter().map(String::as_str));
}

#[test]
fn any_name_gives_valid_text() {
    let kernel = text::read(
        "kernel k(x: mut f32[n], gain: f32) { forall i in 0..n { let y = x[i] + gain; x[i] = y * y; } }",
    );
    let long = "x".repeat(2000);
    let names = [
        "",
        "_",
        "9",
        "größe",
        "长度",
        "a\n#error b",
        "*/ \\",
        "GL_ES",
        "__LINE__",
        "sample",
        &long,
    ];
    let shaders = names.map(|name| {
        let mut kernel = kernel.clone().unwrap();
        kernel.name = name.into();
        kernel.memories.values_mut().for_each(|memory| memory.name = name.into());
        kernel.values.values_mut().for_each(|value| value.name = Some(name.into()));
        write(kernel)
    });
    for glsl in &shaders {
        assert!(glsl.is_ascii() && !glsl.contains("\n#error") && !glsl.contains("\\\n"), "{glsl}");
        assert_eq!(
            read_again(glsl).unwrap().memories.values().filter(|it| it.is_constant()).count(),
            2
        );
    }
    assert_all_valid_glsl(shaders.iter().map(String::as_str));
}

#[test]
fn a_licence_stays_and_swallows_nothing() {
    let text = "// Copyright 2024 The Authors\n/* SPDX-License-Identifier: MIT */\n#version 310 es
                layout(local_size_x = 2) in; void main() {}";
    let output =
        kerneline::compile(&Source::new("in.comp", Language::Glsl, text), &options(Version::ES310));
    let glsl = &output.unwrap().shaders[0].glsl;
    assert!(glsl.starts_with("#version 310 es\n// Copyright 2024 The Authors\n/* SPDX"), "{glsl}");
    assert_valid_glsl(glsl);
}

#[test]
fn only_chains_of_logic_are_regrouped() {
    let body = "uint a = u[0]; float x = f[0];
        if (a == 1u || (a == 3u || (a == 5u && (x > 0.0 && x < 1.0)))) f[1] = x + (x + 2.0);";
    let glsl = translate("310 es", "", body, Version::ES310).unwrap();
    assert!(glsl.contains("a == 1u || a == 3u || (a == 5u && x > 0.0 && x < 1.0)"), "{glsl}");
    assert!(glsl.contains("x + (x + 2.0)"), "{glsl}");
}

#[test]
fn mediump_arithmetic_on_highp_data_stays_mediump() {
    let body = "mediump float x = f[0], mask = u[0] > 0u ? 1.0 : 0.0, y = f[1];
        mediump float sum = x * x + x * mask;
        if (u[1] > 0u) f[2] = y * y;
        f[3] = sum * y;
        f[4] *= f[5];";
    let glsl = translate("310 es", "", body, Version::ES310).unwrap();
    for line in ["mediump float x = f[0];", "mediump float mask = ", "f[4] *= f[5];"] {
        assert_eq!(glsl.matches(line).count(), 1, "{glsl}");
    }
    assert_valid_glsl(&glsl);
    assert!(!translate("310 es", "", body, Version::GL450).unwrap().contains("mediump"));
}

/// The greatest depth of braces, and that of parentheses.
fn depths(glsl: &str) -> [i32; 2] {
    [('{', '}'), ('(', ')')].map(|(open, close)| {
        let depths = glsl.chars().scan(0, |depth, c| {
            *depth += i32::from(c == open) - i32::from(c == close);
            Some(*depth)
        });
        depths.max().unwrap()
    })
}

#[test]
fn long_code_becomes_neither_deep_nor_wide() {
    let repeats = [
        "t += a[1];",
        "t = -t - 1.0;",
        "t = t * 0.5 + 1.0;",
        "if t > 1.0 { break 'early; } t += 1.0;",
        "if t > 1.0 { if t > 2.0 { break 'early; } a[0] = t; }",
    ];
    let shaders = repeats.map(|repeat| {
        let body = repeat.repeat(1000);
        let kernel = format!(
            "kernel k(a: mut f32[n]) workgroup(1) {{ var t = a[0]; 'early: {{ {body} }} a[2] = t; }}"
        );
        write(text::read(&kernel).unwrap())
    });
    for glsl in &shaders {
        let [braces, parentheses] = depths(glsl);
        assert!(braces <= 64 && parentheses <= 32, "{braces} and {parentheses} deep");
        assert!(glsl.lines().all(|line| line.len() <= 120) && glsl.len() < 1 << 20);
        read_again(glsl).unwrap();
    }
    assert_all_valid_glsl(shaders.iter().map(String::as_str));
}

#[test]
fn a_sum_waits_for_many_loads_only_if_that_takes_no_more_registers() {
    let loads = "float c = f[2], d = f[3], e = f[4], g = f[5];";
    let is_in_place = |between: &str, rest: &str| {
        let body = format!(
            "float a = f[0], b = f[1]; float sum = a * a + b * b; {between} f[9] = 0.0; f[8] = sum * ({rest});"
        );
        !translate("310 es", "", &body, Version::ES310).unwrap().contains("float sum =")
    };
    assert!(!is_in_place(loads, "c + d + e + g"));
    assert!(is_in_place(loads, "c + d + e + g + a + b"));
    assert!(is_in_place("float c = f[2];", "c"));
}

/// The GLSL of a `.kir` text, and the number of its warnings.
fn from_kir(text: &str, set: &[(&str, &str)]) -> (String, usize) {
    let mut options = kerneline::Options::default();
    options.set = set.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let source = kerneline::Source::new("test.kir", kerneline::Language::Kir, text);
    let mut output = kerneline::compile(&source, &options).unwrap();
    (output.shaders.remove(0).glsl, output.warnings.len())
}

#[test]
fn sets_push_constants_and_overrides_become_what_gl_has() {
    use kerneline::ir::interpret::{self, Binding, Data};

    let text = "struct A { x: i32 } struct B { y: i32 }
        kernel k() workgroup(1) {
            buffer a: A @binding(0);
            buffer b: B @set(1) @binding(0);
            push_constant bias: i32;
            override gain: i32 @id(3) = 7;
            a.x = 1;
            b.y = b.y * gain + bias;
        }";
    let (second, mut data) = (Binding::InSet { set: 1, binding: 0 }, Data::default());
    data.bind(Binding::Storage(0), [0]).bind(second.clone(), [2]).set("bias", 100);
    interpret::run(&kerneline::ir::text::read(text).unwrap(), &mut data, &Default::default())
        .unwrap();
    assert_eq!(data.words(&second), Some(&[114][..]));

    let (glsl, warnings) = from_kir(text, &[]);
    assert!(glsl.contains("binding = 1") && glsl.contains("* 7 + bias"), "{glsl}");
    assert_eq!(warnings, 1);
    for name in ["gain", "3"] {
        let (glsl, warnings) = from_kir(text, &[(name, "9")]);
        assert!(glsl.contains("* 9 + bias") && warnings == 0, "{glsl}");
    }
}

#[test]
fn glsl_names_in_quotes_mean_what_the_own_words_do() {
    let kernel = |format: &str, fetch: &str| {
        let text = format!(
            "kernel k() workgroup(1) {{
                texture photo: sampler<f32, d2> @binding(0);
                image picture: image<f32, d2, {format}> @binding(0);
                picture[vec2(0)] = subgroup_add({fetch}photo, vec2(0), 0));
            }}"
        );
        from_kir(&text, &[]).0
    };
    let glsl = kernel("rgba8unorm", "texture_fetch(");
    assert_eq!(glsl, kernel(r#""rgba8""#, r#"sample_with<vec4<f32>>("texelFetch", "#));
    for part in ["rgba8,", "texelFetch(photo", "subgroupAdd(", "_subgroup_arithmetic : require"] {
        assert!(glsl.contains(part), "{glsl}");
    }
}

#[test]
fn a_load_stays_out_of_the_arms_of_a_choice() {
    let body = "float x = f[0]; float y = f[1]; x = mix(x, x + y, x < 0.5); f[2] = x; f[3] = x;";
    let glsl = translate("310 es", "", body, Version::ES310).unwrap();
    let choice = glsl.lines().find(|line| line.contains('?')).unwrap();
    assert!(!choice.contains("f["), "{glsl}");
}
