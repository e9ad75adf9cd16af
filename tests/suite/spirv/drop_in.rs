//! SPIR-V in and out: what replaces a module has its interface, and gives its results.

use kerneline::ir::Severity;
use kerneline::{Language, Level, Options, Source};
use kerneline_testgen::vulkan::{Bound, Dispatch};

use super::{driver, listing, options, valid};
use crate::support::made_by;

const VULKAN: &str = "--target-env vulkan1.2";

/// glslang's module for a shader that has `int o[]` on binding 0.
fn compiled(flags: &str, declarations: &str, body: &str) -> Option<Source> {
    let text = format!(
        "#version 450\n{declarations}\nlayout(binding = 0) buffer O {{ int o[]; }};\nvoid main() {{\n{body}\n}}"
    );
    made_by(&format!("glslangValidator {flags}"), text.as_bytes())
}

/// Checks what becomes of `input` with these specialization constants, and returns the listing.
#[track_caller]
fn assert_gives(
    source: &Source,
    constants: &[(u32, u32)],
    input: &[i32],
    expected: &[i32],
) -> String {
    let shader = valid(source, &options(Level::O2));
    let dispatch = Dispatch {
        groups: [1; 3],
        bindings: vec![Bound { binding: 0, is_uniform: false, buffer: 0 }],
        buffers: vec![input.iter().map(|&it| it as u32).collect()],
        push_constants: (0..32).collect(),
        constants: constants.into(),
        ..Dispatch::default()
    };
    if let Some(driver) = driver() {
        let results = dispatch.run(driver, &shader.spirv).unwrap();
        let found = Vec::from_iter(results[0].iter().map(|&it| it as i32));
        assert_eq!(found, expected, "{}", listing(&shader));
    }
    listing(&shader)
}

#[track_caller]
fn assert_has(listing: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(listing.contains(part), "no `{part}` in\n{listing}"));
}

#[test]
fn returns_from_a_switch_in_a_loop_survive_spirv_opt() {
    let run = "layout(binding = 0) buffer P { int code[]; };
        int run() {
            int acc = 0;
            for (int pc = 0; pc < 5; pc++) {
                for (int k = 0; k < code[pc]; k++) if (k == 8) return -2;
                switch (code[pc]) { case 0: return acc; case 1: acc += 1; break; case 2: acc *= 2; default: continue; }
                acc += 10;
            }
            return -1;
        }";
    let Some(plain) = compiled("-V", run, "o[5] = run();") else { return };
    for source in made_by("spirv-opt -O", &plain.bytes).iter().chain([&plain]) {
        assert_gives(source, &[], &[1, 2, 1, 0, 9, 0], &[1, 2, 1, 0, 9, 33]);
        assert_gives(source, &[], &[1, 9, 1, 0, 9, 0], &[1, 9, 1, 0, 9, -2]);
    }
}

const SPECIALIZED: &str = "
    layout(local_size_x_id = 0) in;
    layout(constant_id = 1) const int count = 2;
    layout(constant_id = 2) const bool flip = false;
    layout(constant_id = 7) const float unused = 0.5;
    const int length = flip ? count * 3 : count + int(gl_WorkGroupSize.xy.x);
    shared int cells[length];";

#[test]
fn specialization_constants_stay_open_unless_they_are_set() {
    let body = "int own[count], copy[count];
        for (int i = 0; i < count; i++) own[i] = i * 10;
        for (int i = 0; i < count; i++) copy[i] = own[i];
        uint t = gl_LocalInvocationIndex;
        cells[t] = int(t); barrier();
        o[t] = cells.length() + cells[gl_WorkGroupSize.x - 1u - t] * 100 + copy[count - 1] * 100;";
    let Some(source) = compiled(VULKAN, SPECIALIZED, body) else { return };
    let text = assert_gives(&source, &[], &[0; 3], &[1003, 0, 0]);
    assert_has(&text, &["SpecId 0", "SpecId 1", "SpecId 2", "SpecId 7", "\"unused\""]);
    assert_gives(&source, &[(0, 3), (1, 4)], &[0; 3], &[3207, 3107, 3007]);
    assert_gives(&source, &[(0, 2), (2, 1)], &[0; 3], &[1106, 1006, 0]);
    let mut set = options(Level::O2);
    set.set = vec![("count".into(), "5".into()), ("0".into(), "2".into())];
    let text = listing(&valid(&source, &set));
    assert_has(&text, &["LocalSize 2 1 1", "SpecId 2"]);
    assert!(!text.contains("SpecId 1") && !text.contains("SpecId 0"), "{text}");
}

#[test]
fn a_workgroup_size_by_ids_stays_that() {
    let flags = "--target-env vulkan1.3 -V";
    let Some(source) = compiled(flags, SPECIALIZED, "o[0] = int(gl_WorkGroupSize.x);") else {
        return;
    };
    // rspirv's own loader doesn't take this instruction, so there is no listing.
    let words = valid(&source, &options(Level::O2)).spirv;
    let has = |op: rspirv::spirv::Op| words.contains(&(6 << 16 | op as u32));
    assert!(has(rspirv::spirv::Op::ExecutionModeId) && !has(rspirv::spirv::Op::ExecutionMode));
}

#[test]
fn offsets_and_strides_stay() {
    let pushed = "#extension GL_EXT_scalar_block_layout : require
        struct S { int a; ivec3 v; };
        layout(push_constant, scalar) uniform Push { layout(offset = 64) int k; S s[2]; bool yes; } push;";
    let body = "S s = push.s[o[0]]; o[0] = push.k; o[1] = s.v.z; o[2] = int(push.yes);";
    let Some(source) = compiled(VULKAN, pushed, body) else { return };
    let text = assert_gives(&source, &[], &[1, 0, 0], &[16, 24, 1]);
    assert_has(&text, &["Offset 64", "Offset 68", "ArrayStride 16", "\"Push\"", "\"push\""]);
}

#[test]
fn sets_names_decorations_and_the_version_stay() {
    let declarations = "
        layout(set = 3, binding = 9) restrict readonly buffer Idle { layout(row_major) mat2x3 m; };
        layout(set = 1, binding = 0) buffer Mixed { coherent int c; writeonly int w; mediump float r; } mixed;";
    let body = "precise float sum = mixed.r * mixed.r + 1.0; mixed.w = int(sum) + mixed.c;
        [[dont_unroll]] for (int i = 0; i < o[0]; i++) atomicAdd(o[1], i);";
    let declarations = format!("#extension GL_EXT_control_flow_attributes : require{declarations}");
    let Some(source) = compiled("-V -e blur --source-entrypoint main", &declarations, body) else {
        return;
    };
    let shader = valid(&source, &options(Level::O2));
    assert_eq!(shader.to_bytes()[..8], source.bytes[..8]);
    let parts = [
        "\"blur\"",
        "DescriptorSet 3",
        "Binding 9",
        "RowMajor",
        "Restrict",
        "NonWritable",
        "BufferBlock",
    ];
    assert_has(&listing(&shader), &parts);
    assert_has(
        &listing(&shader),
        &["0 Coherent", "1 NonReadable", "2 RelaxedPrecision", "NoContraction", "DontUnroll"],
    );
}

#[test]
fn subgroups_count_their_ballots() {
    let declarations = "#extension GL_KHR_shader_subgroup_ballot : require
        #extension GL_KHR_shader_subgroup_clustered : require
        layout(local_size_x = 4) in;";
    let body = "uint t = gl_LocalInvocationID.x; int v = o[t]; uvec4 mask = subgroupBallot(v > 0);
        o[t] = int(subgroupBallotBitCount(mask) * 10u + subgroupBallotExclusiveBitCount(mask)) + subgroupBroadcast(v, uint(o[4])) * 100;";
    let Some(source) = compiled(VULKAN, declarations, body) else { return };
    assert_gives(&source, &[], &[1, 0, 5, 2, 2], &[530, 531, 531, 532, 2]);
    let mut gl = Options::default();
    gl.target = Some(kerneline::Version::GL450);
    assert_has(
        &kerneline::compile(&source, &gl).unwrap().shaders[0].glsl,
        &["subgroupBallotBitCount"],
    );
}

#[test]
fn the_memory_model_stays_and_makes_only_shared_accesses_coherent() {
    let declarations = "#extension GL_KHR_memory_scope_semantics : require
        #pragma use_vulkan_memory_model
        layout(local_size_x = 2) in;
        shared int cells[2];";
    let body = "uint t = gl_LocalInvocationID.x; cells[t] = o[t] + o[t]; barrier(); o[t] = cells[1u - t];
        atomicAdd(cells[t], 1, gl_ScopeWorkgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);";
    let Some(source) = compiled(VULKAN, declarations, body) else { return };
    let text = assert_gives(&source, &[], &[1, 2], &[4, 2]);
    assert_has(&text, &["Logical Vulkan"]);
    assert_eq!(text.matches("NonPrivatePointer").count(), 2, "{text}");
    let for_gl = kerneline::compile(&source, &Options::default()).unwrap().shaders.remove(0);
    assert!(
        !for_gl.glsl.contains("volatile") && for_gl.report.after().loads == 2,
        "{}",
        for_gl.glsl
    );
}

#[test]
fn references_separate_samplers_and_nonuniform_indices_go_through() {
    let declarations = "#extension GL_EXT_buffer_reference : require
        #extension GL_EXT_nonuniform_qualifier : require
        layout(buffer_reference) buffer Node;
        layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; int value; float rest[]; };
        layout(push_constant) uniform Push { Node first; } push;
        layout(binding = 1) uniform texture2D pictures[];
        layout(binding = 2) uniform sampler linear;
        layout(binding = 3) uniform sampler nearest;";
    let body = "Node node = push.first;
        for (int i = 0; i < o[0]; i++) node = node.next;
        node.rest[node.value] = textureLod(sampler2D(pictures[nonuniformEXT(o[1])], linear), vec2(0.5), 0.0).x
            - textureLod(sampler2D(pictures[0], nearest), vec2(0.5), 0.0).x;";
    let Some(source) = compiled(VULKAN, declarations, body) else { return };
    let text = listing(&valid(&source, &options(Level::O2)));
    assert_has(
        &text,
        &["PhysicalStorageBuffer64", "Aligned", "NonUniform", "\"linear\"", "\"nearest\""],
    );
}

#[test]
fn a_constant_array_is_indexed_where_it_is() {
    let Some(source) =
        compiled("-V", "const int primes[] = int[](2, 3, 5, 7);", "o[0] = primes[o[0]];")
    else {
        return;
    };
    assert_eq!(assert_gives(&source, &[], &[2], &[5]).matches("OpStore").count(), 1);
    let changed = "int primes[] = int[](2, 3, 5, 7); primes[o[1]] = 4; o[0] = primes[o[0]];";
    assert_gives(&compiled("-V", "", changed).unwrap(), &[], &[2, 2], &[4, 2]);
}

#[test]
fn what_the_ir_lacks_is_passed_through_with_a_warning() {
    let blocks = "#extension GL_EXT_shared_memory_block : require\nshared A { int a; }; shared B { int b; };";
    let Some(overlapping) = compiled(VULKAN, blocks, "a = 1; b = 2; o[0] = a;") else { return };
    let vertex = made_by("glslangValidator -V -S vert", b"#version 450\nvoid main() {}").unwrap();
    for (source, cause) in [(overlapping, "workgroup blocks"), (vertex, "another stage")] {
        let mut options = options(Level::O2);
        assert!(kerneline::compile(&source, &options).unwrap_err().to_string().contains(cause));
        options.strict = false;
        let output = kerneline::compile(&source, &options).unwrap();
        assert_eq!(output.shaders[0].to_bytes(), source.bytes);
        assert!(output.warnings[0].to_string().contains(cause));
        options.set.push(("0".into(), "1".into()));
        assert!(kerneline::compile(&source, &options).is_err());
    }
}

#[test]
fn an_invalid_module_is_refused_by_its_instruction() {
    let Some(mut source) = compiled("-V", "", "o[0] = o[1] * o[2];") else { return };
    let (multiply, of_floats) = ([132, 0, 5, 0], 133);
    let at = source.bytes.chunks(4).position(|word| word == multiply).unwrap();
    source.bytes[4 * at] = of_floats;
    let mut options = options(Level::O2);
    options.strict = false;
    let error = kerneline::compile(&source, &options).unwrap_err();
    assert_eq!(error.message().diagnostic().severity, Severity::Error);
    assert_has(&error.to_string(), &["not valid", "can't be `i32`", "= OpFMul %"]);
}

#[test]
fn remarks_have_a_place_with_or_without_debug_information() {
    let mut options = options(Level::O2);
    options.explain = true;
    for (flags, place) in [("-V -g", "o[0] = o[1] + o[1];"), ("-V", "= OpLoad")] {
        let Some(source) = compiled(flags, "", "o[0] = o[1] + o[1];") else { return };
        let output =
            kerneline::compile(&Source::new("m.spv", Language::SpirV, source.bytes), &options)
                .unwrap();
        let mut remarks = output.shaders[0].report.remarks.iter();
        assert!(
            remarks.any(|it| output.sources.text(it.span).is_some_and(|text| text.contains(place))),
            "{flags}"
        );
    }
}

#[test]
fn a_type_that_is_only_converted_has_a_capability() {
    let types = "#extension GL_EXT_shader_explicit_arithmetic_types : require";
    let body = "o[0] = int(float(float16_t(float(o[0])))); o[1] = int(int8_t(o[1]));";
    let Some(source) = compiled(VULKAN, types, body) else { return };
    assert_gives(&source, &[], &[3, 257], &[3, 1]);
}

#[test]
fn an_array_of_open_length_stands_for_no_other_view() {
    let views = "layout(constant_id = 0) const int N = 1;
        layout(binding = 0) buffer W { int w[N]; };
        layout(binding = 0) buffer V { ivec2 v[]; };";
    let Some(source) = compiled(VULKAN, views, "v[1] = ivec2(w[0]);") else { return };
    let text = assert_gives(&source, &[], &[7, 0, 0, 0], &[7, 0, 7, 7]);
    assert_eq!(text.matches("OpStore").count(), 1, "{text}");
}

#[test]
fn an_older_target_gets_no_newer_form() {
    let declarations = "#extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x_id = 1) in;
        layout(constant_id = 0) const uint16_t S = uint16_t(3);
        shared int first[uint(S)], second[int(S)];";
    let body = "first[o[0]] = 1; second[o[1]] = 2; barrier(); o[0] = first[0] + second[0];";
    let Some(source) = compiled("--target-env vulkan1.3 -V", declarations, body) else { return };
    let mut older = options(Level::O2);
    older.vulkan = Some(kerneline::Vulkan::V1_1);
    assert_has(&listing(&valid(&source, &older)), &["LocalSize 1 1 1", "WorkgroupSize"]);
}
