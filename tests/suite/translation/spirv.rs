//! SPIR-V as glslang writes it, and as spirv-opt leaves it.

use kerneline::ir::interpret::{Binding, Data};
use kerneline::{Language, Level, Options, Source};

use super::{TEXTURE, assert_gives, assert_refused, glsl, setting, with_input, words};
use crate::support::{self, made_by};

fn compiled(flags: &str, declarations: &str, body: &str) -> Option<Source> {
    let text = format!(
        "#version 450
        {declarations}
        layout(std430, binding = 0) buffer O {{ int o[]; }};
        layout(std430, binding = 1) readonly buffer A {{ int a[]; }};
        void main() {{ {body} }}"
    );
    made_by(&format!("glslangValidator {flags}"), text.as_bytes())
}

/// Checks glslang's module, and the one with phis that spirv-opt makes of it.
#[track_caller]
fn assert_both_give(declarations: &str, body: &str, data: &Data, expected: &[i32]) {
    let plain = compiled("-V", declarations, body);
    let optimized = plain.as_ref().and_then(|plain| made_by("spirv-opt -O", &plain.bytes));
    for source in plain.iter().chain(&optimized) {
        assert_gives(source, &Options::default(), data.clone(), expected);
    }
}

#[test]
fn a_switch_falls_through_from_and_into_its_default() {
    let body = "
        for (int i = 0; i < 7; i++) {
            int sum = 0;
            switch (i * a[0]) {
                case 4: sum += 1;
                case 5: default: sum += 10;
                case 1: sum += 100; if (i == 1) break;
                case 0: sum += 1000; break;
                case 2: o[i] = -1; continue;
            }
            switch (uint(i)) { case 3u: sum++; default: sum *= 2; }
            o[i] = sum;
        }";
    assert_both_give("", body, &with_input(&[1]), &[2000, 200, -1, 2222, 2222, 2220, 2220]);
}

#[test]
fn loops_keep_their_values_through_phis() {
    let declarations = "int find(int n) { for (int i = 0; ; i++) { if (i * i >= n) return i; } }";
    let body = "
        int x = 1, y = 2, n = 0;
        do { int t = x; x = y; y = t; if (++n == 1) continue; x += 10; } while (n < a[0] && x < 100);
        o[0] = x; o[1] = y; o[2] = find(a[1]);";
    assert_both_give(declarations, body, &with_input(&[3, 50]), &[12, 11, 8]);
}

#[test]
fn functions_with_two_results_and_atomics_on_lanes_are_read() {
    let body = "
        uint carry, high, low; int exponent; float whole;
        o[0] = int(uaddCarry(uint(a[0]), 3u, carry) * 10u + carry);
        umulExtended(uint(a[0]), 6u, high, low); o[1] = int(high);
        o[2] = int(modf(float(a[1]) / 4.0, whole) * 4.0 + whole * 10.0);
        frexp(float(a[1]), exponent); o[3] = exponent;
        o[4] = bitCount(uint(a[0])) + findMSB(uint(a[0]));
        cell.y = a[1]; o[5] = atomicMin(cell.y, a[0]); o[6] = atomicCompSwap(cell.y, -1, 4) + cell.y;";
    assert_both_give("shared ivec2 cell;", body, &with_input(&[-1, 7]), &[21, 5, 13, 3, 63, 7, 3]);
}

#[test]
fn specialization_constants_are_set_by_name_or_id() {
    let declarations = "
        layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const int count = 2;
        layout(constant_id = 2) const bool flip = false;
        const int length = flip ? count * 3 : count - int(gl_WorkGroupSize.x / 4u);
        shared int cells[length];";
    let Some(source) = compiled("-V", declarations, "o[gl_LocalInvocationIndex] = cells.length();")
    else {
        return;
    };
    assert_gives(&source, &setting(&[]), Data::default(), &[2]);
    assert_gives(
        &source,
        &setting(&[("0", "2"), ("count", "5"), ("2", "true")]),
        Data::default(),
        &[15, 15],
    );
    assert_refused(&source, &setting(&[("count", "-1")]), "an array has -1 elements");
}

#[test]
fn qualifiers_survive() {
    let declarations = "
        layout(binding = 2) volatile buffer V { int v; };
        layout(binding = 3) buffer C { int plain; coherent int c; };
        layout(binding = 4) restrict buffer R { mediump float r; };";
    let body = "precise float sum = r * r + r; r = sum; o[0] = v + v; o[1] = c + c;";
    let Some(source) = compiled("-V", declarations, body) else { return };
    let text = glsl(&source, &Options::default());
    for word in ["volatile", "coherent", "restrict", "precise"] {
        assert!(text.contains(word), "{word}: {text}");
    }
    let shader = kerneline::compile(&source, &Options::default()).unwrap().shaders.remove(0);
    assert_eq!(shader.report.after().loads, 5, "{text}");
}

#[test]
fn blocks_keep_their_layout() {
    let mut data = with_input(&[1]);
    data.bind(Binding::Storage(2), (0..64_u8).map(|word| f32::from(word).to_bits()));
    let body = "o[0] = int(b.m[a[0]][2]); b.m[0] = vec3(70, 80, 90); o[1] = int(b.m[0].y + b.m[1].x); o[2] = int(b.v[a[0]].z);";
    for (layout, expected) in [
        ("std140, row_major", [13, 85, 22]),
        ("std430, row_major", [7, 83, 14]),
        ("scalar, row_major", [6, 82, 12]),
        ("scalar", [6, 84, 12]),
    ] {
        let declarations = format!(
            "#extension GL_EXT_scalar_block_layout : require
            layout({layout}, binding = 2) buffer B {{ float first; mat2x3 m; vec3 v[]; }} b;"
        );
        let Some(source) = compiled("-V", &declarations, body) else { return };
        assert_gives(&source, &Options::default(), data.clone(), &expected);
    }
}

#[test]
fn loose_uniforms_and_push_constants_become_uniforms() {
    let Some(loose) =
        compiled("-G", "layout(location = 3) uniform int scale = 2;", "o[0] = scale;")
    else {
        return;
    };
    let mut desktop = Options::default();
    desktop.target = Some(kerneline::Version::GL430);
    assert!(glsl(&loose, &desktop).contains("layout(location = 3) uniform int scale = 2;"));
    let pushed =
        compiled("-V", "layout(push_constant) uniform Push { int n; } push;", "o[0] = push.n;")
            .unwrap();
    assert!(glsl(&pushed, &Options::default()).contains("uniform Push push;"));
}

#[test]
fn textures_are_read_with_their_sampler_or_apart_from_it() {
    let declarations = "
        layout(binding = 2) uniform isampler2D map;
        layout(binding = 3) uniform texture2DArray layers;
        layout(binding = 4) uniform sampler linear;
        layout(binding = 5) uniform sampler2DShadow shadow;
        layout(binding = 6, r32i) uniform iimage2D counts;";
    let fetch = "o[0] = texelFetchOffset(map, ivec2(a[0], 0), 0, ivec2(1, 1)).x + textureSize(map, 0).x * 10;";
    let mut data = with_input(&[1]);
    data.bind_texture(TEXTURE, [3, 2, 1, 1], words(&[0, 1, 2, 3, 4, 5]).flat_map(|it| [it; 4]));
    assert_both_give(declarations, fetch, &data, &[35]);
    let others = "
        vec3 at = vec3(a[0]);
        vec4 sum = textureLod(sampler2DArray(layers, linear), at, 1.0) + textureLod(shadow, at, 0.0);
        sum += textureGatherOffset(shadow, at.xy, 0.5, ivec2(1));
        imageStore(counts, imageSize(counts) - 1, ivec4(sum) + imageAtomicAdd(counts, ivec2(0), 1));";
    if let Some(source) = compiled("-V", declarations, others) {
        support::assert_valid_glsl(&glsl(&source, &Options::default()));
    }
}

#[test]
fn debug_information_byte_order_and_version_change_nothing() {
    let build = |flags| compiled(flags, "", "for (int i = 0; i < a[0]; i++) o[i] = i;");
    let Some(plain) = build("-V") else { return };
    let mut swapped = plain.clone();
    swapped.bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    for source in [
        swapped,
        build("-V -g").unwrap(),
        build("-V -gVS").unwrap(),
        build("--target-env vulkan1.3").unwrap(),
    ] {
        assert_eq!(glsl(&source, &Options::default()), glsl(&plain, &Options::default()));
    }
}

#[test]
fn other_files_are_told_apart() {
    let refused = |bytes: &[u8], cause| {
        assert_refused(&Source::new("x.spv", Language::SpirV, bytes), &Options::default(), cause);
    };
    refused(b"", "magic number");
    refused(b"; SPIR-V\nOpCapability Shader\n", "spirv-as");
    refused(&[3, 2, 0x23, 7, 0], "cut short");
}

#[test]
fn a_module_is_called_cut_short_wherever_it_ends() {
    let helper = "int twice(int x) { return 2 * x; }";
    let Some(mut source) = compiled("-V", helper, "o[0] = twice(a[0]);") else { return };
    while source.bytes.len() > 4 {
        source.bytes.pop();
        assert_refused(&source, &Options::default(), "it is cut short");
    }
}

#[test]
fn damaged_modules_make_nothing_panic() {
    let declarations = "
        layout(binding = 2, r32f) uniform image2D picture;
        layout(binding = 3) uniform U { mat2 m[2]; };
        shared int cell;
        int twice(inout ivec2 v) { v.x *= 2; return v.y; }";
    let body = "
        ivec2 v = ivec2(a[0], 1);
        for (int i = 0; i < a[1] && v.x > 0; i++) switch (i) { default: twice(v); case 1: atomicAdd(cell, v[i]); }
        barrier();
        imageStore(picture, v, vec4(max(m[v.y] * vec2(v), 0.0), 0, 0));";
    let Some(whole) = compiled("-V -g0", declarations, body) else { return };
    let mut options = Options::default();
    options.level = Level::O0;
    let mut accepted = 0;
    for at in (20..whole.bytes.len()).step_by(4) {
        let mut source = whole.clone();
        let low = &mut source.bytes[at];
        *low = [low.wrapping_add(1), low.wrapping_sub(1), 0][at / 4 % 3];
        options.spirv = at / 4 % 2 == 0;
        options.strict = true;
        accepted += usize::from(kerneline::compile(&source, &options).is_ok());
    }
    assert!((1..whole.bytes.len() / 8).contains(&accepted), "{accepted}");
}

#[test]
fn a_block_that_is_read_loses_its_writeonly() {
    let declarations = "layout(std430, binding = 2) writeonly buffer W { int w; };";
    for (body, stays) in [("w = 1;", true), ("o[0] = abs(w);", false), ("atomicAdd(w, 1);", false)]
    {
        let Some(source) = compiled("-V", declarations, body) else { return };
        assert_eq!(glsl(&source, &Options::default()).contains("writeonly"), stays, "{body}");
    }
}

#[test]
fn members_of_one_name_are_told_apart() {
    let declarations = "layout(std430, binding = 2) buffer P { int first; int other; };";
    let Some(mut source) = compiled("-V", declarations, "first = other;") else { return };
    let at = source.bytes.windows(5).position(|name| name == b"other").unwrap();
    source.bytes[at..][..5].copy_from_slice(b"first");
    assert!(glsl(&source, &Options::default()).contains("first = first1;"));
}
