//! `glsl-dump check`: what must fail, and the right kernels that must not.

use kerneline::ir::interpret::{self, Binding, Check, Data};
use kerneline::ir::text;
use kerneline::runtime::{Api, Order};

use crate::desk::Desk;
use crate::support;

/// A shader of 64 invocations a group, in which `t` is the invocation's own number.
fn shader(declarations: &str, body: &str) -> String {
    format!(
        "#version 430\nlayout(local_size_x = 64) in;\n{declarations}
        void main() {{ uint t = gl_GlobalInvocationID.x; {body} }}"
    )
}

fn is_llvmpipe() -> bool {
    support::device(Api::Es).is_some_and(|device| device.info().renderer.contains("llvmpipe"))
}

#[test]
fn the_device_is_held_against_the_interpreter() {
    let sum =
        "kernel sum(x: f32[n], total: mut f32[]) { forall { for i in 0..n { total[] += x[i]; } } }";
    let squares = "#version 310 es
precision mediump float;
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer B { highp float x[]; };
void main() { float s = 0.0; for (int i = 0; i < x.length(); i++) { float v = x[i]; s += v * v; } x[0] = s; }";
    let desk = Desk::with(&[("sum.kir", sum), ("squares.comp", squares)]);
    desk.save("x.npy", &[100_000], Order::C, &vec![1.0; 100_000]);
    // Its loops stop after 65,535 iterations, and its `mediump` has 16 bits.
    if is_llvmpipe() {
        desk.fails("check sum.kir --arg x=x.npy", "the device disagrees with the interpreter");
        for command in ["check", "tune --budget 0", "bench --budget 0"] {
            desk.fails(
                &format!("{command} squares.comp --arg x=300,300,300"),
                "is inf, and should be 270000",
            );
        }
    }
    desk.succeeds("check squares.comp --arg x=1.1,2.3,3.7,0.01");
}

#[test]
fn right_kernels_pass_whatever_the_rounding_and_the_order() {
    let kernel = |body: &str| {
        format!(
            "kernel k(x: f32[n], y: mut f32[n], count: mut i32[]) {{ forall {{ count[] = 0; }} forall i in 0..n {{ {body} }} }}"
        )
    };
    for body in [
        "atomic_add(y[i % 3], x[i] / 3.0);",
        "y[i] = sin(x[i] * 3.1415927) + exp(x[i]) - cosh(x[i]) - sinh(x[i]);",
        "y[i] = fract(sin(x[i] * 12.9898) * 43758.547);",
        "y[i] = asin(x[i] / 5.0) + log(x[i]);",
        "if x[i] > 0.0 { y[atomic_add(count[], 1)] = x[i]; }",
    ] {
        let desk = Desk::with(&[("k.kir", &kernel(body))]);
        for flags in ["-O2", "--coarsen 4", "--fast-math"] {
            desk.succeeds(&format!("check k.kir --arg n=1500 {flags}"));
        }
    }
}

#[test]
fn something_must_be_stored() {
    let count = "kernel count(x: mut i32[1], n: i32) { forall i in 0..n { atomic_add(x[0], 1); } }";
    let rare = shader(
        "layout(std140, binding = 0) uniform P { uvec2 size; };
         layout(rgba8, binding = 0) writeonly uniform image2D picture;",
        "if (t < size.x && size.y > 5u) imageStore(picture, ivec2(t, 0), vec4(1.0));",
    );
    let inward = shader("shared uint s[64];", "s[t] = t;");
    let desk = Desk::with(&[("count.kir", count), ("rare.comp", &rare), ("inward.comp", &inward)]);
    desk.fails("check count.kir --arg n=0", "nothing was stored");
    desk.succeeds("check count.kir --arg n=3");
    desk.fails("check inward.comp", "nothing was stored");
    desk.fails("check rare.comp --arg size=0,9", "nothing was stored");
    for seed in 0..4 {
        assert!(
            !desk.succeeds(&format!("check -O3 rare.comp --seed {seed}")).out.contains("stores 0")
        );
    }
}

#[test]
fn a_barrier_alone_orders_no_buffer() {
    let exchange = |qualifier: &str, fence: &str| {
        let block = format!(
            "layout(std430, binding = 0) {qualifier} buffer B {{ uint a[64]; uint o[64]; }};"
        );
        let text = shader(&block, &format!("a[t] = t; {fence} barrier(); o[t] = a[63u - t];"));
        Desk::with(&[("k.comp", &text)]).call("check k.comp")
    };
    for qualifier in ["", "coherent"] {
        let outcome = exchange(qualifier, "");
        assert!(outcome.code == 1 && outcome.err.contains("race: "), "{outcome:?}");
        assert!(!outcome.err.contains("data"), "{outcome:?}");
        let outcome = exchange(qualifier, "memoryBarrierBuffer();");
        assert_eq!((outcome.code, outcome.err.contains("warning")), (0, qualifier.is_empty()));
    }
}

#[test]
fn many_invocations_may_store_one_value() {
    let text = shader("layout(std430, binding = 0) buffer B { uint changed; };", "changed = 1u;");
    let desk = Desk::with(&[("same.comp", &text), ("own.comp", &text.replace("1u", "t"))]);
    desk.succeeds("check same.comp --groups 3");
    desk.fails("check own.comp", "race: ");
}

#[test]
fn the_driver_must_take_the_source() {
    let text = shader(
        "layout(std430) buffer O { uint o[]; };\nshared QUALIFIER uint s[64];",
        "s[t] = t; barrier(); o[t] = s[63u - t];",
    );
    let desk = Desk::with(&[("k.comp", &text)]);
    desk.succeeds("check k.comp -DQUALIFIER=highp");
    if is_llvmpipe() {
        desk.fails("check k.comp -DQUALIFIER=volatile", "refuses this source");
    }
}

#[test]
fn the_data_is_blamed_only_for_what_it_decides() {
    let blames = |body: &str| {
        let text =
            format!("kernel k(at: i32[n], y: mut i32[n]) {{ forall i in 0..n {{ {body} }} }}");
        let outcome = Desk::with(&[("k.kir", &text)]).call("check k.kir --arg at=0,0,7");
        assert_eq!(outcome.code, 1, "{body}");
        outcome.err.contains("data")
    };
    assert!(blames("y[i] = at[at[i]];") && blames("y[at[i] % 2] = i;"));
    assert!(!blames("y[i] = at[n - i];") && !blames("y[i] = 1; foreign(\"subgroupBarrier\");"));
}

#[test]
fn doubles_call_for_desktop_gl() {
    let text = "kernel k(x: mut f64[n]) { forall i in 0..n { x[i] = sqrt(abs(x[i])) / 3.0; } }";
    let checked = Desk::with(&[("k.kir", text)]).succeeds("check k.kir").out;
    let places = 1 + usize::from(support::device(Api::Desktop).is_some());
    assert_eq!(checked.matches("same results").count(), places, "{checked}");
}

/// By how many bytes a peak grows for each byte of data, which has so many words.
fn growth(peak: impl Fn(usize) -> u64, [small, large]: [usize; 2]) -> f64 {
    (peak(large) as f64 - peak(small) as f64) / (4 * (large - small)) as f64
}

const NEGATE: &str = "kernel k(x: mut mat4x4<f32>[n]) { forall i in 0..n { x[i] = -x[i]; } }";

#[test]
fn a_comparison_takes_a_few_times_the_memory_of_its_data() {
    let kernel = text::read(NEGATE).unwrap();
    let peak = |words: usize| {
        let mut data = Data::default();
        data.set("n", words as i32 / 16).bind(Binding::Storage(0), vec![0; words]);
        let compare =
            || _ = interpret::compare(&kernel, &kernel, &data, &Check::default()).unwrap();
        allocation_counter::measure(compare).bytes_max
    };
    let growth = growth(peak, [600_000, 1_000_000]);
    assert!((1.0..8.0).contains(&growth), "{growth}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_takes_less_than_three_times_the_memory_of_its_data() {
    use std::io::Read;

    let desk = Desk::with(&[("k.kir", NEGATE)]);
    let peak = |words: usize| {
        desk.save_as("x.npy", "<f4", &format!("{}, 4, 4", words / 16), &vec![1; 4 * words]);
        let mut command = desk.command("run k.kir --arg x=x.npy --out x=-");
        command.env("MESA_SHADER_CACHE_DISABLE", "true").stdout(std::process::Stdio::piped());
        // Huge pages, and freed ones that wait for reuse, would move the peak by more than the data do.
        command.envs([("MIMALLOC_ALLOW_THP", "0"), ("MIMALLOC_PURGE_DELAY", "0")]);
        // It stays alive, with all of its work done, until its output has been read.
        let mut child = command.spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        assert!(child.wait_with_output().unwrap().status.success());
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        1024 * line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    };
    let growth = growth(peak, [2_000_000, 6_000_000]);
    assert!((1.0..3.0).contains(&growth), "{growth}");
}

#[test]
fn timing_keeps_the_index_checks_where_a_later_run_needs_them() {
    let block = "layout(std430, binding = 0) buffer B { uint at[64]; };\nshared uint s[64];";
    let drifts = shader(block, "s[at[t]] = t; barrier(); at[t] = s[t] + 400000000u;");
    let steady = shader(block, "s[63u - t] = at[t]; barrier(); at[t] = s[t] + 400000000u;");
    let desk = Desk::with(&[("drifts.comp", &drifts), ("steady.comp", &steady)]);
    desk.save("at.npy", &[64], Order::C, &Vec::from_iter((0..64).map(f64::from)));
    if support::device(Api::Desktop).is_some() {
        for command in ["bench", "tune"] {
            let line = |file: &str| format!("{command} {file}.comp --arg at=at.npy --budget 0");
            desk.fails(&line("drifts"), "index 4000000");
            assert!(!desk.succeeds(&line("steady")).err.contains("index checks"));
        }
    }
}

#[test]
fn the_interpreter_sees_the_form_that_the_device_gets() {
    let source = "kernel k(x: f32[n], y: mut f32[n]) { forall i in 0..n { for j in 0..n { y[i] += x[j]; } } }";
    let desk = Desk::with(&[("k.kir", source)]);
    let counts = |flags: &str| {
        let out = desk.succeeds(&format!("check k.kir -O3 --arg n=64{flags}")).out;
        out.lines().find(|line| line.contains("loads")).unwrap().to_owned()
    };
    if is_llvmpipe() {
        assert_eq!(counts(""), counts(" --gpu llvmpipe"));
        assert_ne!(counts(""), counts(" --gpu generic"));
    }
}

#[test]
fn the_test_for_the_interior_loads_nothing_that_another_binding_may_race_for() {
    let source = "#version 430
layout(local_size_x = 16, local_size_y = 16) in;
layout(std430, binding = 0) buffer Sizes { int w; int h; };
layout(std430, binding = 2) buffer Out { float dst[]; };
layout(binding = 0) uniform sampler2D src;
uniform int mode;
//! buffer 2 f32 2048 zero
//! buffer 0 same 2
//! texture 0 r8 32 32 random
//! uniform mode 0
//! groups 2 2 1
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    dst[at.y * 32 + at.x] = 1.0;
    if (mode == 0) return;
    float sum = 0.0;
    int right = w - 1, top = h - 1;
    for (int j = -2; j <= 2; j++) for (int i = -2; i <= 2; i++)
        sum += texelFetch(src, ivec2(clamp(at.x + i, 0, right), clamp(at.y + j, 0, top)), 0).x;
    dst[1024 + at.y * 32 + at.x] = sum;
}";
    Desk::with(&[("box.comp", source)]).succeeds("check box.comp -O3 --gpu nvidia --interpret");
}

#[test]
fn a_check_that_says_little_tells_so() {
    let compact = shader(
        "layout(std430, binding = 0) buffer B { uint next; uint x[]; };",
        "x[atomicAdd(next, 1u)] = t;",
    );
    let tiny = "#version 310 es
layout(local_size_x = 4) in;
layout(std430, binding = 0) buffer B { highp float x[]; };
void main() { mediump float v = x[gl_LocalInvocationIndex], s = v * v; x[gl_LocalInvocationIndex] = s / (s + s); }";
    let desk = Desk::with(&[("compact.comp", &compact), ("tiny.comp", tiny)]);
    let told = desk.succeeds("check --interpret compact.comp --arg next=0").err;
    assert!(told.contains("a single workgroup") && !told.contains("says little"), "{told}");
    if is_llvmpipe() {
        let outcome = desk.succeeds("check tiny.comp --arg x=1e-5,2e-5,3e-5,1");
        assert!(outcome.out.contains("but for 3 of 4 words"), "{}", outcome.out);
        assert!(outcome.err.contains("says little"), "{}", outcome.err);
    }
}

#[test]
fn a_specialization_constant_is_no_argument() {
    let declarations = "layout(constant_id = 0) const uint TAPS = 3u;
        layout(std430, binding = 0) buffer B { uint x[]; };";
    let desk =
        Desk::with(&[("k.comp", &shader(declarations, "x[t] = TAPS;").replace("430\n", "450\n"))]);
    desk.fails("check --interpret k.comp --arg TAPS=12", "give it with --set");
    desk.succeeds("check --interpret k.comp --set TAPS=12");
}

#[test]
fn a_step_may_run_its_iterations_in_other_invocations() {
    let transposition = "kernel k(a: f32[m, n], c: mut f32[n, m]) {
        forall i in 0..m, j in 0..n { c[j, i] = a[i, j]; }
    }";
    let desk = Desk::with(&[("k.kir", transposition)]);
    desk.succeeds("check k.kir -O3 --gpu mali --interpret --arg m=5 --arg n=7");
}

#[test]
fn random_data_has_the_length_that_is_given_and_push_constants_are_no_loads() {
    let sum = "#version 450\nlayout(local_size_x = 1) in;
        layout(push_constant) uniform Push { int n; } push;
        layout(binding = 0) readonly buffer A { int a[]; }; layout(binding = 1) writeonly buffer O { int o; };
        void main() { int s = 0; for (int i = 0; i < push.n; i++) s += a[i]; o = s; }";
    let desk = Desk::with(&[("sum.comp", sum)]);
    let short = desk.call("check sum.comp --interpret --arg n=1000");
    assert!(short.code == 1 && short.err.contains("NAME=random:4096"), "{short:?}");
    for count in ["n=1000", "push=1000"] {
        let whole =
            desk.call(&format!("check sum.comp --interpret --arg {count} --arg a=random:1000"));
        assert!(whole.out.contains("loads 1000 -> 1000"), "{whole:?}");
    }
    let printed = desk.call("run sum.comp --interpret --arg n=1000 --arg a=random:1000").out;
    let total: i32 =
        printed.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).last().unwrap();
    assert!((3000..4000).contains(&total), "{printed}");
}
