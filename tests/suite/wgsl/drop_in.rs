//! WGSL in and out: all that a host relies on stays.

use kerneline::{Gpu, Level, Limit};

use super::{BUFFERS, assert_agrees, compiled, options, shader, valid, wgsl};

/// Each line but the last four is one that naga's own printer would change.
const MODULE: &str = "// A licence.
enable subgroups;
diagnostic(off, derivative_uniformity);
struct Cell { @size(32) x1: f32, @align(64) count: atomic<u32> } // padded
@id(7) override size2 = 8u;
override twice = 2 * size2;
override gain: f32;
@group(2) @binding(5) var<storage, read_write> cells0: array<Cell>;
@group(1) @binding(0) var<storage, read_write> only_read: array<f32>;
var<workgroup> tile: array<f32, twice + 1>;
fn shade(x: f32) -> f32 { return x * gain; }
@vertex fn vs_1() -> @builtin(position) vec4f { return vec4f(shade(1)); }
@fragment fn fs_1() -> @location(0) vec4f { return vec4f(1); }
fn inlined(x: f32) -> f32 { return shade(x); }
var<private> state = 1.0;
@compute @workgroup_size(size2, 2) fn step1(@builtin(local_invocation_index) t: u32) { tile[t] = inlined(only_read[t]) + state; workgroupBarrier(); cells0[t].x1 = tile[twice]; }
@compute @workgroup_size(4) fn step2() { atomicStore(&cells0[0].count, subgroupAdd(atomicLoad(&cells0[1].count))); }
";

#[test]
fn declarations_and_other_stages_stay_as_they_are() {
    let (text, lines) = (valid(&wgsl(MODULE), &options(Level::O3)), Vec::from_iter(MODULE.lines()));
    let (kept, gone) = lines.split_at(lines.len() - 4);
    assert!(text.starts_with(&kept.join("\n")), "{text}");
    assert!(gone.iter().all(|line| !text.contains(line)), "{text}");
    for part in [
        "@workgroup_size(size2, 2)\nfn step1(",
        "fn step2(",
        "].x1 = ",
        "atomicLoad(",
        "atomicStore(",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    let output = compiled(&wgsl(MODULE), &options(Level::O2));
    assert_eq!((output.shaders.len(), output.files().len(), output.frozen.len()), (2, 1, 0));
}

#[test]
fn a_chosen_entry_point_is_the_only_one_that_changes() {
    let mut options = options(Level::O2);
    options.entry = Some("step2".into());
    let (before, last) = MODULE.trim_end().rsplit_once('\n').unwrap();
    let text = valid(&wgsl(MODULE), &options);
    assert!(text.starts_with(before) && !text.contains(last), "{text}");
    let module = kerneline::read(&wgsl(MODULE), &options).unwrap();
    assert_eq!(module.clone().compile(&options).unwrap().shaders[0].wgsl, text);
    // It was read without the zeroing and the clamps that GL needs.
    options.wgsl = false;
    assert!(module.compile(&options).is_err());
}

#[test]
fn an_override_that_is_set_becomes_a_constant_for_every_stage() {
    let mut options = options(Level::O2);
    options.set = vec![("7".into(), "16".into())];
    let text = valid(&wgsl(MODULE), &options);
    for part in
        ["const size2: u32 = 16;", "override twice = 2 * size2;", "@workgroup_size(16, 2, 1)"]
    {
        assert!(text.contains(part), "{part}: {text}");
    }
    options.set = vec![("other".into(), "1".into())];
    assert!(kerneline::compile(&wgsl(MODULE), &options).is_err());
}

#[test]
fn an_automatic_layout_keeps_its_bindings_and_gains_none() {
    let declarations = "
        @group(1) @binding(0) var picture: texture_2d<f32>;
        @group(1) @binding(1) var<uniform> named: f32;
        @group(1) @binding(2) var<uniform> hidden: f32;
        fn peek() -> f32 { return textureLoad(picture, vec2(0), 0).x; }";
    let body = "let hidden = peek(); _ = named; if false && a[0] > 0 { o[0] = i32(hidden); }";
    let text = valid(&shader(1, declarations, body), &options(Level::O2));
    assert!(
        text.ends_with("{\n    _ = &o;\n    _ = &a;\n    _ = picture;\n    _ = &named;\n}\n"),
        "{text}"
    );
}

#[test]
fn nothing_is_added_that_webgpu_does_itself() {
    let body = "w[a[0]] = a[a[1]] / a[2] + (a[3] << u32(a[0])) + i32(f32(a[1]) * 1e9) + i32(u32(a[1]) / u32(a[2]));
        o[a[3]] = w[a[1]];";
    let text = assert_agrees(&shader(1, "var<workgroup> w: array<i32, 4>;", body), &[35, 9, 0, 77]);
    for guard in ["min(", "max(", "clamp(", "select(", "arrayLength", "31", "Barrier"] {
        assert!(!text.contains(guard), "{guard}: {text}");
    }
    let own = assert_agrees(
        &shader(1, "", "o[min(a[0], 3)] = a[1] / max(a[2], 1) + (a[1] << (u32(a[0]) & 15));"),
        &[35, 9, -3],
    );
    assert!(["min(", "max(", "& 15"].iter().all(|guard| own.contains(guard)), "{own}");
}

#[test]
fn an_index_that_may_be_out_of_bounds_may_reach_any_element() {
    let reloads = |declarations, body: &str, index| {
        let body = format!("let i = a[0]; {body}");
        assert_agrees(&shader(1, declarations, &body), &[index]).matches("[i]").count() > 1
    };
    let shared = "var<workgroup> w: array<i32, 4>;";
    assert!(reloads(shared, "w[i] = 1; w[i + 1] = 2; o[0] = w[i];", 3));
    assert!(reloads("", "o[i] = 1; o[i + 1] = 2; o[0] = o[i];", 63));
    assert!(reloads("", "var v: array<i32, 4>; v[i] = 1; v[i + 1] = 2; o[0] = v[i];", 3));
    assert_agrees(
        &shader(1, "", "for (var k = 0; k < a[1]; k++) { o[a[0]] += 1; o[a[0] + 1] *= 2; }"),
        &[63, 5],
    );
    assert_agrees(
        &shader(
            1,
            "",
            "var v: array<i32, 2>; for (var k = 0; k < 3; k++) { v[k] = k; } o[0] = v[1];",
        ),
        &[0],
    );
    // These are in bounds, or the same.
    assert!(!reloads("", "o[i] = 1; o[0] = o[i];", 70));
    let text = assert_agrees(
        &shader(
            3,
            shared,
            "w[t] = 1; workgroupBarrier(); var v: array<i32, 4>; v[t] = w[0]; v[t + 1] = 2; o[t] = v[t];",
        ),
        &[0],
    );
    assert!(!text.contains("var v"), "{text}");
}

#[test]
fn constants_that_come_together_make_no_error() {
    let declarations = "fn z() -> i32 { return 0; } fn big() -> f32 { return 3e38; }
        const table = array(1, 2, 3);";
    let body = "var v = vec2(a[0], 1);
        o[0] = a[0] / z() + a[0] % z() + v[z() + 2] + table[z() + 5] + table[z()];
        o[1] = bitcast<i32>(big() * big()) + bitcast<i32>(bitcast<f32>(z() + 0x7f7fffff));
        o[2] = i32(sqrt(-big()) > 0) + i32(log(f32(z())) < 0) + i32(smoothstep(big(), big(), f32(a[0])) > 2);
        o[3] = clamp(a[0], z() + 2, 1) + extractBits(a[0], u32(z()) + 30, 5) + i32(ldexp(f32(a[0]), z() + 200) > 0);
        o[z() - 1] = 7;";
    assert_agrees(&shader(1, declarations, body), &[5]);
}

#[test]
fn a_compare_and_swap_is_repeated_until_it_has_a_reason_to_fail() {
    let body = "let r = atomicCompareExchangeWeak(&w, a[0], 5); o[0] = i32(r.exchanged); o[1] = atomicLoad(&w);";
    for expected in [0, 1] {
        let text = assert_agrees(&shader(1, "var<workgroup> w: atomic<i32>;", body), &[expected]);
        assert!(text.contains("loop {") && text.contains(".exchanged"), "{text}");
    }
}

#[test]
fn every_way_to_read_a_texture_is_valid() {
    let declarations = "
        @group(1) @binding(0) var plane: texture_2d<f32>;
        @group(1) @binding(1) var layers: texture_2d_array<f32>;
        @group(1) @binding(2) var depths: texture_depth_2d;
        @group(1) @binding(3) var sky: texture_depth_cube_array;
        @group(1) @binding(4) var samples: texture_multisampled_2d<u32>;
        @group(1) @binding(5) var volume: texture_storage_3d<r32float, read_write>;
        @group(1) @binding(6) var sheets: texture_storage_2d_array<rgba8unorm, write>;
        @group(1) @binding(7) var smooth_: sampler;
        @group(1) @binding(8) var less: sampler_comparison;";
    let body = "let i = vec3(a[0], a[1], a[2]); let p = vec3f(i);
        let sum = textureSampleLevel(plane, smooth_, p.xy, p.z, vec2(1, -1))
            + textureSampleGrad(layers, smooth_, p.xy, i.z, p.xy, p.yz) + textureSampleBaseClampToEdge(plane, smooth_, p.xy)
            + textureGather(2, layers, smooth_, vec2(0.5), 1) + textureGather(depths, smooth_, p.xy)
            + textureGatherCompare(depths, less, p.xy, p.z, vec2(1)) + textureSampleLevel(depths, smooth_, p.xy, 1)
            + textureSampleCompareLevel(sky, less, p, i.x, p.z) + textureSampleCompareLevel(depths, less, p.xy, 0.5)
            + textureLoad(depths, i.xy, i.z) + vec4f(textureLoad(samples, i.xy, i.z)) + textureLoad(volume, i)
            + f32(textureNumLayers(layers) + textureNumLevels(sky) + textureNumSamples(samples) + textureDimensions(sheets).x);
        textureStore(volume, i, sum); textureBarrier(); textureStore(sheets, i.xy, 2, textureLoad(volume, i));";
    for level in [Level::O0, Level::O2] {
        assert!(
            valid(&shader(1, declarations, body), &options(level)).contains("textureBarrier()")
        );
    }
}

#[test]
fn an_entry_point_that_cannot_be_written_stays_and_the_others_change() {
    let stays =
        "@compute @workgroup_size(1) fn video() { o[0] = i32(textureDimensions(frame).x); }";
    let hides = "@compute @workgroup_size(1) fn hides() { var x = 1; if a[0] > 0 { x = a[0]; } o[0] = x + select; }";
    let declarations = format!(
        "@group(1) @binding(0) var frame: texture_external;\nconst select = 1;\n{stays}\n{hides}"
    );
    let (source, mut options) =
        (shader(1, &declarations, "o[1] = 5; o[1] = 6;"), options(Level::O2));
    assert!(
        kerneline::compile(&source, &options).unwrap_err().to_string().contains("texture_external")
    );
    options.strict = false;
    let output = compiled(&source, &options);
    let text = &output.shaders[0].wgsl;
    assert!(text.contains(stays) && text.contains(hides) && !text.contains("= 5"), "{text}");
    assert_eq!(output.warnings.len(), 2);
    let other_stage = format!("{BUFFERS}@fragment fn main() {{}}\n");
    assert_eq!(valid(&wgsl(&other_stage), &options), other_stage);
}

#[test]
fn only_a_stated_limit_raises_those_of_webgpu() {
    let source =
        kerneline::Source::open(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/programs/dense.kir"))
            .unwrap();
    let mut options = options(Level::O3);
    options.gpu = Some(Gpu::Nvidia);
    assert!(compiled(&source, &options).warnings.is_empty());
    let large = shader(512, "var<workgroup> w: array<i32, 8>;", "o[t] = w[t];");
    assert!(compiled(&large, &options).warnings[0].to_string().contains("the limit is 256"));
    options.limits = vec![(Limit::Invocations, 512), (Limit::WorkgroupX, 512)];
    assert!(compiled(&large, &options).warnings.is_empty());
}

#[test]
fn comments_after_the_last_entry_point_stay() {
    let text = format!("{}\n// SPDX-License-Identifier: MIT\n", shader(1, "", "o[0] = 1;").text());
    assert!(valid(&wgsl(&text), &options(Level::O2)).ends_with("Identifier: MIT\n"));
}

#[test]
fn valid_code_that_naga_would_refuse_goes_through() {
    let search = "fn first(x: i32) -> i32 { var i = 0; loop { if a[i] == x { return i; } i++; } }";
    assert_agrees(&shader(1, search, "o[0] = first(7);"), &[5, 6, 7]);
    let body = "var z = 0; let v = vec2(a[0], 9) / vec2(z, a[1]); o[t] = v[t];";
    assert_agrees(&shader(2, "", body), &[5, 3]);
    let lanes = shader(4, "", "o[t] = subgroupShuffle(a[t], a[0]) + subgroupBroadcast(a[t], 1);");
    valid(&wgsl(&format!("enable subgroups;{}", lanes.text())), &options(Level::O2));
    let unfinished = shader(1, "fn f() -> i32 { loop { break; } }", "o[0] = f();");
    assert!(kerneline::compile(&unfinished, &options(Level::O2)).is_err());
}
