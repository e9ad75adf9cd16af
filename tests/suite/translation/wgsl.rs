//! What WGSL's code means, above all where GLSL leaves a result open.

use kerneline::{Language, Options, Source};

use super::{assert_gives, assert_refused, bits, glsl, with_input};
use crate::support;

pub const BUFFERS: &str = "
    @group(0) @binding(0) var<storage, read_write> o: array<i32>;
    @group(0) @binding(1) var<storage> a: array<i32>;";

pub fn source(text: &str) -> Source {
    Source::new("test.wgsl", Language::Wgsl, text)
}

/// A shader of one invocation.
pub fn shader(declarations: &str, body: &str) -> Source {
    source(&format!("{BUFFERS} {declarations} @compute @workgroup_size(1) fn main() {{ {body} }}"))
}

/// Checks expressions of the inputs, each with its value.
#[track_caller]
fn assert_values(input: &[i32], cases: &[(&str, i32)]) {
    let stores = cases.iter().enumerate().map(|(at, (code, _))| format!("o[{at}] = i32({code});"));
    let source =
        shader("fn f(i: i32) -> f32 { return bitcast<f32>(a[i]); }", &stores.collect::<String>());
    let expected: Vec<_> = cases.iter().map(|&(_, value)| value).collect();
    assert_gives(&source, &Options::default(), with_input(input), &expected);
}

#[test]
fn division_and_shifts_always_have_a_result() {
    assert_values(
        &[-7, 2, 0, i32::MIN, -1, 33],
        &[
            ("a[0] / a[1]", -3),
            ("a[0] % a[1]", -1),
            ("7 % -a[1]", 1),
            ("a[0] % 4", -3),
            ("a[0] / a[2]", -7),
            ("a[0] % a[2]", 0),
            ("a[3] / a[4]", i32::MIN),
            ("a[3] % a[4]", 0),
            ("a[3] / -1", i32::MIN),
            ("u32(a[1]) / u32(a[2])", 2),
            ("u32(a[1]) % u32(a[2])", 0),
            ("(vec2(a[0], a[3]) / vec2(a[2], a[1])).y", i32::MIN / 2),
            ("(a[0] % vec2(a[1], a[2])).x", -1),
            ("a[1] << u32(a[5])", 4),
            ("a[0] >> u32(a[5])", -4),
            ("u32(a[4]) >> u32(a[4])", 1),
            ("f32(a[0]) % 2.0", -1),
        ],
    );
}

#[test]
fn floats_convert_to_the_nearest_integer_that_fits() {
    assert_values(
        &[bits(1e20), bits(-1e20), bits(-2.7), bits(2.5)],
        &[
            ("f(0)", 2_147_483_520),
            ("f(1)", i32::MIN),
            ("f(2)", -2),
            ("u32(f(0))", -256),
            ("u32(f(2))", 0),
            ("vec2u(vec2(f(1), f(3))).y", 2),
            ("round(f(3))", 2),
            ("bool(f(2))", 1),
        ],
    );
}

#[test]
fn functions_on_bits() {
    assert_values(
        &[0, -2, 0x0180_7f04, 40, 300],
        &[
            ("countLeadingZeros(a[0])", 32),
            ("countLeadingZeros(a[1])", 0),
            ("countLeadingZeros(a[3])", 26),
            ("countTrailingZeros(a[0])", 32),
            ("countTrailingZeros(a[3])", 3),
            ("countOneBits(u32(a[1]))", 31),
            ("firstLeadingBit(a[1])", 0),
            ("firstLeadingBit(u32(a[1]))", 31),
            ("firstTrailingBit(u32(a[0]))", -1),
            ("extractBits(a[1], 28u, u32(a[3]))", -1),
            ("extractBits(u32(a[1]), 28u, u32(a[3]))", 15),
            ("extractBits(a[1], u32(a[3]), 4u)", 0),
            ("insertBits(a[0], -1, 30u, u32(a[3]))", -1 << 30),
            ("unpack4xI8(u32(a[2])).z", -128),
            ("unpack4xU8(u32(a[2])).z", 128),
            ("pack4xI8(vec4(a[1], a[4], 0, 1))", 0x0100_2cfe),
            ("pack4xI8Clamp(vec4(a[1], a[4], 0, 1))", 0x0100_7ffe),
            ("pack4xU8Clamp(vec4u(u32(a[4])))", -1),
            ("dot4I8Packed(u32(a[2]), 0x01010101u)", 4),
            ("dot4U8Packed(u32(a[2]), 0x01010101u)", 260),
        ],
    );
}

#[test]
fn functions_on_numbers() {
    assert_values(
        &[3, 5, bits(0.25), bits(-6.5), bits(2049.0)],
        &[
            ("clamp(4, a[1], a[0])", 3),
            ("dot(vec2(a[0], a[1]), vec2(2, -1))", 1),
            ("abs(u32(a[0]))", 3),
            ("smoothstep(f(2) * 4, 0.0, f(2)) * 32", 27),
            ("saturate(f(3))", 0),
            ("fma(f(2), 8.0, f(3))", -4),
            ("mix(vec2(0.0), vec2(8.0), f(2)).y", 2),
            ("modf(f(3)).fract * 2", -1),
            ("modf(f(3)).whole", -6),
            ("frexp(f(3)).exp", 3),
            ("ldexp(f(2), a[1])", 8),
            ("quantizeToF16(f(4) + 1.0)", 2050),
            ("(mat2x2(1, 2, 3, f(2)) * vec2(4.0, 4.0)).y", 9),
            ("(vec2(4.0, 4.0) * mat2x2(1, 2, 3, f(2))).y", 13),
            ("(mat2x2(1, 2, 3, f(2)) * 4.0)[1].y", 1),
            ("select(vec2(1), vec2(2), vec2(a[0], a[1]) > vec2(4)).y", 2),
        ],
    );
}

#[test]
fn indices_stay_in_their_array_unless_promised() {
    let body = "
        var local = array(1, 2, 3);
        const table = array(4, 5, 6);
        let far = a[0];
        local[far] = 9;
        o[0] = local[2]; o[1] = table[-far]; o[2] = vec2(7, 8)[far]; o[3] = a[far]; o[far] = a[-far];";
    let source = shader("", body);
    let text =
        assert_gives(&source, &Options::default(), with_input(&[1000, 11]), &[9, 6, 8, 11, 11]);
    let mut promise = Options::default();
    promise.no_bounds_checks = true;
    // The lane keeps a clamp, since the passes may move it.
    let clamps = |text: &str| text.matches("min(").count();
    assert!(clamps(&text) > 1 && clamps(&glsl(&source, &promise)) == 1);
}

#[test]
fn variables_start_as_zero_each_time() {
    let declarations = "
        struct Pair { x: i32, many: array<i32, 100> }
        var<private> own: Pair;
        fn count() -> i32 { var n: i32; n++; return n; }";
    let body = "
        for (var i = 0; i < a[0]; i++) {
            var fresh: Pair;
            var one = array(1, 1);
            fresh.many[i] += 1; fresh.x += 1; one[0] += 1;
            own.many[7] += fresh.x + fresh.many[0] + one[0] + count();
        }
        o[0] = own.many[7]; o[1] = own.many[a[0]];";
    assert_gives(&shader(declarations, body), &Options::default(), with_input(&[3]), &[13, 0]);
}

#[test]
fn the_workgroup_zeroes_its_memory_together() {
    let text = format!(
        "{BUFFERS}
        struct Mixed {{ few: array<vec2i, 3>, sum: atomic<i32>, grid: array<array<i32, 5>, 7> }}
        var<workgroup> mixed: Mixed;
        var<workgroup> each: array<i32, 8>;
        @compute @workgroup_size(4, 2) fn main(@builtin(local_invocation_index) i: u32) {{
            atomicAdd(&mixed.sum, mixed.few[i % 3].y + mixed.grid[6][i % 5] + each[7 - i] + 1);
            workgroupBarrier();
            if i == 0 {{ each[0] = atomicLoad(&mixed.sum); }}
            o[i] = workgroupUniformLoad(&each[0]);
        }}"
    );
    assert_gives(&source(&text), &Options::default(), with_input(&[0]), &[8; 8]);
}

#[test]
fn control_flow_and_calls() {
    let declarations = "
        fn pick(n: i32) -> i32 {
            switch n { case 1, 2: { return 10; } case 3, default: { if n > 5 { break; } return 20; } case 4: {} }
            return 30;
        }
        fn bump(p: ptr<function, array<i32, 2>>, i: i32) -> bool { (*p)[i]++; return true; }
        fn swapped(pair: array<i32, 2>) -> array<i32, 2> {
            if pair[0] < 0 { return pair; }
            return array(pair[1], pair[0]);
        }";
    let body = "
        var i = 0;
        loop {
            let step = a[0];
            switch i { case 0: { continue; } default: {} }
            o[i - 1] = pick(i);
            continuing { i += step; break if i > 6; }
        }
        var pair = array(1, 5);
        let before = pair;
        if a[0] == 1 || bump(&pair, 1) { bump(&pair, 0); }
        pair = swapped(pair);
        o[6] = before[0] * 100 + pair[0] * 10 + pair[a[0]];";
    let expected = [10, 10, 20, 30, 20, 30, 152];
    assert_gives(&shader(declarations, body), &Options::default(), with_input(&[1]), &expected);
}

#[test]
fn atomics_give_the_old_value() {
    let body = "
        atomicStore(&cell, 5u);
        o[0] = i32(atomicSub(&cell, u32(a[0])));
        let missed = atomicCompareExchangeWeak(&cell, 5u, 8u);
        let hit = atomicCompareExchangeWeak(&cell, 3u, 9u);
        o[1] = i32(missed.exchanged); o[2] = i32(hit.exchanged); o[3] = i32(hit.old_value + atomicLoad(&cell));";
    let source = shader("var<workgroup> cell: atomic<u32>;", body);
    assert_gives(&source, &Options::default(), with_input(&[2]), &[5, 0, 1, 12]);
}

#[test]
fn a_storage_barrier_makes_written_buffers_coherent() {
    let text =
        |barrier| glsl(&shader("", &format!("o[0] = a[0]; {barrier}();")), &Options::default());
    assert_eq!(text("storageBarrier").matches("coherent").count(), 1);
    assert!(text("storageBarrier").contains("memoryBarrierBuffer()"));
    assert!(!text("workgroupBarrier").contains("coherent"));
}

#[test]
fn subgroup_operations_ask_for_their_extensions() {
    let text = format!("{BUFFERS} @compute @workgroup_size(8) fn main(@builtin(subgroup_size) n: u32) {{
        o[n] = subgroupExclusiveAdd(a[0]) + subgroupShuffleXor(a[1], 1u) + i32(subgroupBallot(subgroupAny(n > 1)).x);
    }}");
    let text = glsl(&source(&text), &Options::default());
    for extension in ["basic", "arithmetic", "shuffle", "ballot", "vote"] {
        assert!(text.contains(&format!("GL_KHR_shader_subgroup_{extension} ")), "{text}");
    }
}

#[test]
fn names_that_glsl_forbids_are_changed() {
    let declarations =
        "struct vec { input: i32, gl_x: i32, größe: i32 } var<workgroup> sample: vec;";
    let body = "let float = a[0]; sample = vec(float, float, float); workgroupBarrier(); o[0] = sample.größe;";
    support::assert_valid_glsl(&glsl(&shader(declarations, body), &Options::default()));
}

#[test]
fn mistakes_are_shown_at_their_place() {
    let refused = |text: &str, cause| assert_refused(&source(text), &Options::default(), cause);
    refused("@compute @workgroup_size(1)\nfn main() { let x = y; }", "test.wgsl:2:21");
    refused("@compute @workgroup_size(1)\nfn main() { let x = 1i + 1.0f; }", "test.wgsl:2:21");
    refused(
        "var<private> x: i64;\n@compute @workgroup_size(1) fn main() { x = 1li; }",
        "a 64-bit integer",
    );
    refused("@fragment fn main() {}", "there is no compute entry point");
}

#[test]
fn long_chains_are_read_or_refused_without_overflow() {
    let sum =
        |terms: usize| shader("", &format!("let x = a[0]; o[0] = x{};", " + x".repeat(terms)));
    assert!(glsl(&sum(1900), &Options::default()).contains("main"));
    let refused = |source: Source, cause| assert_refused(&source, &Options::default(), cause);
    refused(sum(100_000), "more than 2000 operators");
    refused(
        shader("", &format!("if a[0] == 0 {{}}{}", " else if true {}".repeat(5000))),
        "more than 2000",
    );
    refused(
        shader("", &format!("o[0] = {}1{};", "(".repeat(1000), ")".repeat(1000))),
        "recursion limit",
    );
    let doubling = (1..40).map(|n| format!("fn f{n}() {{ f{0}(); f{0}(); }}", n - 1));
    refused(shader(&format!("fn f0() {{}} {}", doubling.collect::<String>()), "f39();"), "inlined");
}

#[test]
fn constants_and_types_that_expand_too_far_are_refused() {
    let chain = |length, link: &str| -> Vec<String> {
        let line =
            |n: usize| link.replace("NEW", &format!("c{}", n + 1)).replace("OLD", &format!("c{n}"));
        (0..length).map(line).collect()
    };
    let mut aliases = chain(49_000, "alias NEW = array<OLD, 1>;");
    aliases.reverse();
    let doubling = chain(80, "const NEW = array(OLD, OLD);");
    let backward: String = doubling.iter().rev().cloned().collect();
    for source in [
        shader(&format!("const c0 = 1; {}", doubling.concat()), ""),
        shader(&format!("{backward} const c0 = 1;"), ""),
        shader("const c0 = 1;", &doubling.concat()),
        shader(
            "const c0 = array(1);",
            &chain(80, "const NEW = array(array(OLD[0], OLD[0]));").concat(),
        ),
        shader(&(aliases.concat() + "alias c0 = i32;"), ""),
        shader(&format!("const c0 = 1; {}", doubling[..16].concat()), &"_ = c16;".repeat(100)),
    ] {
        assert_refused(&source, &Options::default(), "constants and types expand");
    }
    // Numbers don't grow, also where they come from a table.
    let table = format!("const table = array({}); const c0 = table[7];", "1i,".repeat(1000));
    let sums = chain(2000, "const NEW = OLD + OLD - c0;").concat();
    assert_gives(
        &shader(&(table + &sums), "o[0] = c2000;"),
        &Options::default(),
        with_input(&[0]),
        &[1],
    );
}

#[test]
fn an_inner_vector_fills_all_its_lanes_of_a_constant() {
    let declarations = "
        alias Pair = Two; alias Two = vec2<i32>;
        const black = vec4(vec3f(), 1); const none = vec2 ( ); const Z0 = 3; struct P { select: u32 }
        override k = 5;";
    let body = "
        o[0] = i32(black.g); o[1] = i32(black.w); o[2] = vec4(Pair(), k, 6).y;
        o[3] = vec4(none, Z0, 6)[2]; o[4] = i32(vec3(vec2<bool>(), true).y);
        o[5] = select(vec4(vec2i(), 5, 6), vec4(9), vec4(false)).z;
        var held = mat2x2f(); o[6] = i32(vec3(held[0], 8).z);
        const v = vec3(vec2(4, 5), 6,); const picked = select(vec3(0), v, v != vec3(5));
        o[7] = picked.y; o[8] = picked.z;
        o[9] = select(vec3(1, 2, 3), vec3(4, vec2(5, 6)), vec3(false, vec2(k > 0, false))).z;
        o[10] = select(vec3(1), vec3(array<vec2i, 1>(vec2(2, 3))[0], 4), vec3(true, false, true)).y;";
    let expected = [0, 1, 0, 3, 0, 5, 8, 0, 6, 3, 1];
    assert_gives(&shader(declarations, body), &Options::default(), with_input(&[0]), &expected);

    let refused = |declarations, body, cause| {
        assert_refused(&shader(declarations, body), &Options::default(), cause);
    };
    refused("", "o[0] = vec3((array<vec2i, 2>()[0]), 1).y;", "a zero value among its parts");
    refused(
        "const v = s.v; const s = S(); struct S { v: vec2i }",
        "o[0] = vec3(v, 1).y;",
        "a zero value among its parts",
    );
    refused("", "o[0] = vec2<nothing>().x;", "test.wgsl:3");
    refused("", "_ = vec3(vec2i(), 1);\n_ = vec3(vec2i(), 1); o[0] = missing;", "test.wgsl:4:30");
}

#[test]
fn members_get_names_that_glsl_takes() {
    let declarations = "
        struct R { @size(16) x: i32, padding4: i32, length: i32 }
        @group(0) @binding(2) var<storage> r: R;";
    let source = shader(declarations, "o[0] = r.x + r.padding4 + r.length;");
    support::assert_valid_glsl(&glsl(&source, &Options::default()));
}

#[test]
fn functions_are_limited_in_number_and_length_and_conditions_count_one_by_one() {
    let branch = |n| format!(" else if a[0] == {n} && a[0] >= 0 {{ o[0] = {n}; }}");
    let chain = format!("if a[0] < 0 {{}}{}", String::from_iter((0..700).map(branch)));
    assert!(glsl(&shader("", &chain), &Options::default()).contains("699"));
    let functions = String::from_iter((0..9000).map(|n| format!("fn f{n}() {{}}")));
    assert_refused(&shader(&functions, ""), &Options::default(), "more than 8192 functions");
    let long = shader("", &"o[0] = 1;".repeat(160_000));
    assert_refused(&long, &Options::default(), "more than 1048576 tokens in this function");
    let nested = shader("", &format!("loop {{ {} }}", "o[0] = 1;".repeat(40_000)));
    assert_refused(&nested, &Options::default(), "more than 262144 tokens in this part");
}
