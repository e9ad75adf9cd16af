//! Standard WGSL that naga alone would refuse, and what it would wrongly accept.

use kerneline::ir::interpret::{self, Binding};
use kerneline::{Options, Version};

use super::wgsl::{BUFFERS, shader, source};
use super::{OUT, assert_gives, assert_refused, bits, glsl, with_input};

#[test]
fn constants_may_be_bitcast() {
    let declarations = "
        const ONE = bitcast<f32>(0x3f800000u);
        const LOWEST = bitcast<f32>(0xff7fffff);
        alias Pair = vec2u;
        const BITS = bitcast<Pair>(vec2(ONE, bitcast<f32>(-2 * (1i << 29))));
        var<private> row: array<i32, bitcast<u32>(3i)>;";
    let body = "const own = BITS.y; const mine = bitcast<i32>(own); row[2] = 7;
        o[0] = bitcast<i32>(ONE); o[1] = bitcast<i32>(LOWEST); o[2] = mine; o[3] = row[a[0]];";
    let expected = [bits(1.0), bits(f32::MIN), bits(-2.0), 7];
    assert_gives(&shader(declarations, body), &Options::default(), with_input(&[9]), &expected);
    assert_refused(
        &shader("const NAN = bitcast<f32>(0x7fc00000u);", ""),
        &Options::default(),
        "bitcast",
    );
    assert_refused(&shader(declarations, "o[0] = 1.5;"), &Options::default(), "test.wgsl:8:");
}

#[test]
fn a_let_is_no_constant() {
    let body = "let z = 0; let far: u32 = 33; let same = z;
        o[0] = a[0] / z; o[1] = a[0] % same; o[2] = a[0] << far; o[3] = vec2(4, 5)[far];";
    assert_gives(&shader("", body), &Options::default(), with_input(&[7]), &[7, 0, 14, 5]);
    for wrong in ["const z = 0; let y = 1; o[0] = a[0] / z;", "let z = 0; z = 1; o[0] = a[0] / z;"]
    {
        assert!(kerneline::read(&shader("", wrong), &Options::default()).is_err(), "{wrong}");
    }
}

#[test]
fn functions_take_pointers_into_every_address_space() {
    let declarations = "var<workgroup> w: array<i32, 2>;
        fn count(p: ptr<storage, array<i32>>) -> i32 { return i32(arrayLength(p)); }
        fn add(k: i32, p: ptr<storage, i32, read_write>, q: ptr<function, i32>) { *p = k + *q; }
        fn twice(p: ptr<storage, i32, read_write>) { var v = *p; if v > 0 { add(v, p, &v); } }
        fn put(p: ptr<workgroup, array<i32, 2>>) { p[1] = 7; }";
    let body = "o[0] = count(&a); twice(&o[0]); put(&w); o[1] = w[1];";
    let text = format!(
        "requires unrestricted_pointer_parameters; {BUFFERS} {declarations} @compute @workgroup_size(1) fn main() {{ {body} }}"
    );
    assert_gives(&source(&text), &Options::default(), with_input(&[0; 3]), &[6, 7]);
    for wrong in [
        "fn f(p: ptr<storage, i32>) { *p = 1; }",
        "fn f(p: ptr<storage, f32>) {} fn g() { f(&a[0]); }",
    ] {
        assert!(kerneline::read(&shader(wrong, ""), &Options::default()).is_err(), "{wrong}");
    }
}

#[test]
fn subgroups_and_halves_are_enabled_as_the_standard_says() {
    let text = format!(
        "enable subgroups, f16; {BUFFERS}
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) t: u32, @builtin(subgroup_size) size: u32) {{
            for (var n = size; n > 8; n /= 2) {{ workgroupBarrier(); }}
            let sum = subgroupAdd(f16(a[t]) * 0.5h);
            if subgroupElect() {{ o[0] = i32(sum); o[1] = bitcast<i32>(vec2(sum, 1h)); o[2] = i32(u32(-sum)); }}
        }}"
    );
    let (kernel, mut data) = (
        kerneline::read(&source(&text), &Options::default()).unwrap().kernel,
        with_input(&[1, 2, 3, 4]),
    );
    interpret::run(&kernel, data.bind(OUT, [9; 3]), &Default::default()).unwrap();
    assert_eq!(data.words(&Binding::Storage(0)).unwrap(), [5, 0x3c00_4500, 0]);
    let mut options = Options::default();
    options.target = Some(Version::GL450);
    assert!(glsl(&source(&text), &options).contains("subgroupAdd"));
}

#[test]
fn a_barrier_must_be_uniform_even_in_a_workgroup_of_one() {
    let text = "@compute @workgroup_size(1) fn main(@builtin(local_invocation_index) t: u32) {
        if t == 0u { workgroupBarrier(); } }";
    assert_refused(&source(text), &Options::default(), "test.wgsl:2:22");
}

#[test]
fn a_small_uniform_buffer_gives_a_warning_with_the_size_that_gl_needs() {
    let warnings = |ty| {
        let source = shader(&format!("@group(0) @binding(2) var<uniform> u: {ty};"), "_ = &u;");
        let output = kerneline::compile(&source, &Options::default()).unwrap();
        String::from_iter(output.warnings.iter().map(ToString::to_string))
    };
    assert!(warnings("f32").contains("needs 16 bytes in GL, and has 4"));
    assert!(warnings("mat3x2f").contains("needs 32 bytes in GL, and has 24"));
    assert_eq!(warnings("vec4f"), "");
}
