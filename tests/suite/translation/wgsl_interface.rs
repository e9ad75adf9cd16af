//! What a host sees of a WGSL shader: entry points, overrides, bindings, layouts and textures.

use kerneline::ir::interpret::{Binding, Data};
use kerneline::{Options, Rebinding, Version};

use super::wgsl::{BUFFERS, shader, source};
use super::{TEXTURE, assert_gives, assert_refused, bits, glsl, setting, with_input};
use crate::support;

#[test]
fn one_of_several_entry_points_must_be_chosen() {
    let entry = |name, code| format!("@compute @workgroup_size(1) fn {name}() {{ {code} }}");
    let source = source(&format!(
        "{BUFFERS} {} {}",
        entry("fill", "o[0] = 1;"),
        entry("copy", "o[0] = a[0];")
    ));
    let mut options = Options::default();
    assert_refused(&source, &options, "give --entry one of `fill`, `copy`");
    options.entry = Some("main".into());
    assert_refused(&source, &options, "no compute entry point named `main`");
    options.entry = Some("fill".into());
    assert!(!assert_gives(&source, &options, Data::default(), &[1]).contains("binding = 1"));
}

#[test]
fn overrides_are_set_by_name_or_id() {
    let source = source(&format!(
        "{BUFFERS}
        override size: u32;
        @id(7) override scale = 1.5;
        override twice = scale * 2;
        var<workgroup> cells: array<i32, size * 2>;
        @compute @workgroup_size(size) fn main(@builtin(local_invocation_index) i: u32) {{
            var first = twice;
            o[i] = cells[i + size] + i32(first);
        }}"
    ));
    assert_gives(&source, &setting(&[("size", "2")]), Data::default(), &[3, 3]);
    assert_gives(&source, &setting(&[("size", "1"), ("7", "4")]), Data::default(), &[8]);
    assert!(glsl(&source, &setting(&[("size", "1"), ("scale", "21")])).contains("42"));
    assert_refused(&source, &setting(&[]), "--set size=VALUE");
    assert_refused(&source, &setting(&[("size", "-1")]), "`-1` is no `u32`");
    assert_refused(&source, &setting(&[("size", "0")]), "error");
    assert_refused(&source, &setting(&[("size", "1"), ("sise", "1")]), "can't set `sise`");
}

#[test]
fn overrides_go_wherever_constants_do() {
    let declarations = "
        @id(1) override a: f32 = vec2(vec2f()).x + 1; override on = false; override least = 0;
        override unused: u32; override also_unused = unused + 1; override ค่า = 5;
        override idle = 64 / least; var<workgroup> halo: array<f32, least>;
        @compute @workgroup_size(1) fn other() { halo[0] = f32(1 / least); }";
    let body = "
        let pair = vec2f(a, 7); var mixed = mix(vec2f(a), vec2f(3), 0.5);
        o[0] = i32(pair.x + pair.y); o[1] = i32(mixed.y); o[2] = select(ค่า, least, on);";
    let source = source(&format!(
        "@group(0) @binding(0) var<storage, read_write> o: array<i32>; {declarations}
        @compute @workgroup_size(1) fn main() {{ {body} }}"
    ));
    let values = [("a", "-1"), ("on", "true"), ("least", "-2147483648")];
    for (mut options, expected) in [(setting(&[]), [8, 2, 5]), (setting(&values), [6, 1, i32::MIN])]
    {
        options.entry = Some("main".into());
        assert_gives(&source, &options, Data::default(), &expected);
    }
}

#[test]
fn later_groups_follow_all_of_the_earlier_ones() {
    let declarations = "
        @group(0) @binding(4) var<uniform> unused: i32;
        @group(2) @binding(1) var<storage> far: i32;";
    let source = shader(declarations, "o[0] = a[0] + far;");
    assert!(
        glsl(&source, &Options::default()).contains("binding = 6) restrict readonly buffer far")
    );
    let bound = |group, binding, to| {
        let mut options = Options::default();
        options.bindings = vec![Rebinding { group, binding, to }];
        options
    };
    assert!(glsl(&source, &bound(2, 1, 3)).contains("binding = 3) restrict readonly buffer far"));
    assert_refused(&source, &bound(2, 1, 1), "0:1 and 2:1 would share GL's binding 1");
    let warnings = kerneline::compile(&source, &bound(1, 1, 3)).unwrap().warnings;
    assert!(warnings[0].to_string().contains("no resource at 1:1"));
}

/// Each word holds its own position, as a float.
fn counting(binding: Binding) -> Data {
    with_input(&[1]).bind(binding, (0..64_u8).map(|word| f32::from(word).to_bits())).clone()
}

#[test]
fn stated_sizes_and_alignments_become_padding() {
    let declarations = "
        struct Item { @size(12) x: f32, @align(32) y: vec2f }
        struct All { first: f32, @align(32) items: array<Item> }
        @group(0) @binding(2) var<storage> all: All;";
    let body = "let item = all.items[a[0]]; o[0] = i32(item.x); o[1] = i32(item.y.y); o[2] = i32(arrayLength(&all.items));";
    let text = assert_gives(
        &shader(declarations, body),
        &Options::default(),
        counting(Binding::Storage(2)),
        &[24, 33, 3],
    );
    assert!(text.contains("padding"), "{text}");
}

#[test]
fn a_uniform_that_std140_can_not_express_is_read_as_words() {
    let declarations = "
        struct Params { k: f32, m: mat3x2f, tail: vec3f }
        @group(0) @binding(2) var<uniform> params: Params;";
    let body = "let all = params; o[0] = i32(all.m[2].y); o[1] = i32(params.m[a[0]][a[0]]); o[2] = i32(params.tail.z);";
    let data = counting(Binding::UniformBlock(2));
    let text = assert_gives(&shader(declarations, body), &Options::default(), data, &[7, 5, 10]);
    assert!(text.contains("uvec4 params_words[3]"), "{text}");
}

#[test]
fn texel_loads_stay_inside_the_texture() {
    let body = "
        o[0] = i32(textureLoad(map, vec2(a[0], -a[0]), 0).x);
        o[1] = i32(textureDimensions(map).y);";
    let mut data = with_input(&[50]);
    let texels = (0..6_u8).flat_map(|texel| [bits(texel.into()) as u32; 4]);
    data.bind_texture(TEXTURE, [3, 2, 1, 1], texels);
    assert_gives(
        &shader("@group(0) @binding(2) var map: texture_2d<f32>;", body),
        &Options::default(),
        data,
        &[2, 2],
    );
}

#[test]
fn levels_and_samples_stay_among_those_that_exist() {
    let source = shader(
        "@group(0) @binding(2) var map: texture_2d<f32>;",
        "o[0] = i32(textureLoad(map, vec2(0), a[0]).x + textureLoad(map, vec2(0), -a[0]).x);",
    );
    let mut data = with_input(&[50]);
    data.bind_texture(TEXTURE, [1; 4], [bits(3.0) as u32; 4]);
    assert_gives(&source, &Options::default(), data, &[6]);

    let body =
        "o[0] = i32(textureLoad(flat, vec2(0), a[0]).x + textureLoad(samples, vec2(0), a[0]).x);";
    let mut options = Options::default();
    options.target = Some(Version::GL450);
    let text = glsl(&shader(TEXTURES, body), &options);
    assert!(text.contains("textureQueryLevels(") && text.contains("textureSamples("), "{text}");
    support::assert_valid_glsl(&text);
}

const TEXTURES: &str = "
    @group(1) @binding(0) var linear: sampler;
    @group(1) @binding(1) var nearest: sampler;
    @group(1) @binding(2) var less: sampler_comparison;
    @group(1) @binding(3) var flat: texture_2d<f32>;
    @group(1) @binding(4) var layers: texture_2d_array<u32>;
    @group(1) @binding(5) var sky: texture_cube<f32>;
    @group(1) @binding(6) var depth: texture_depth_2d;
    @group(1) @binding(7) var shadows: texture_depth_2d_array;
    @group(1) @binding(8) var samples: texture_multisampled_2d<f32>;
    @group(1) @binding(9) var picture: texture_storage_2d_array<rgba8snorm, write>;
    @group(1) @binding(10) var counts: texture_storage_2d<r32uint, read_write>;
    fn blur(t: texture_2d<f32>, s: sampler, at: vec2f) -> vec4f { return textureSampleLevel(t, s, at, 1, vec2(1, -1)); }";

#[test]
fn every_kind_of_texture_access_gives_valid_glsl() {
    let body = "
        let at = vec2f(f32(a[0]));
        var sum = blur(flat, linear, at) + textureSampleGrad(flat, linear, at, at, at);
        sum += textureSampleBaseClampToEdge(flat, linear, at) + textureGather(2, flat, linear, at, vec2(1, 0));
        sum += vec4f(textureLoad(layers, vec2u(at), 1, 0u) + textureGather(1, layers, nearest, at, 2));
        sum += textureSampleLevel(sky, linear, at.xyy, 0) + textureLoad(samples, vec2i(at), 1);
        sum += textureSampleLevel(depth, nearest, at, 1) + textureLoad(depth, vec2i(at), 0);
        sum += textureSampleCompareLevel(shadows, less, at, 1, 0.5) + textureGatherCompare(shadows, less, at, 1, 0.5);
        sum += textureSampleCompareLevel(shadows, less, at, 1, 0.5, vec2(1, 1));
        textureStore(picture, textureDimensions(sky, 1), textureNumLayers(layers), sum);
        textureStore(counts, vec2(a[1]), textureLoad(counts, vec2(a[0])));";
    for target in [None, Some(Version::GL430)] {
        let mut options = Options::default();
        options.target = target;
        support::assert_valid_glsl(&glsl(&shader(TEXTURES, body), &options));
    }
}

#[test]
fn a_texture_takes_a_unit_for_each_of_its_samplers_in_gl() {
    let both = "o[0] = i32((blur(flat, linear, vec2f()) + blur(flat, nearest, vec2f())).x);";
    let text = glsl(&shader(TEXTURES, both), &Options::default());
    assert_eq!(text.matches("sampler2D ").count(), 2, "{text}");
    support::assert_valid_glsl(&text);
    let refused = |body, cause| assert_refused(&shader(TEXTURES, body), &Options::default(), cause);
    refused(
        "o[0] = i32(textureLoad(depth, vec2i(), 0) + textureSampleCompareLevel(depth, less, vec2f(), 0));",
        "with and without a depth comparison",
    );
}
