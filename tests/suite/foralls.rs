//! What a kernel's iterations and invocations share, from the command line and on a driver.

use kerneline::ir::interpret::{Binding, Data};
use kerneline::runtime::{Api, Order};
use kerneline::{Language, Limit, Options, Source};

use crate::desk::Desk;
use crate::support;

#[test]
fn updates_are_right_whichever_iterations_meet() {
    let desk = Desk::with(&[
        ("dot.kir", "kernel dot(a: f32[n], s: mut f32[]) { forall i in 0..n { s[] += a[i] * a[i]; } }"),
        (
            "all.kir",
            "kernel all(k: i32[n], h: mut i32[2], p: mut i32[2], f: mut f32[2], v: mut vec2<f32>[2]) {
                forall i in 0..2 { h[i] = 0; p[i] = 1; f[i] = 1024.0; v[i] = vec2(0.0); }
                forall i in 0..n { h[k[i]] -= 1; p[k[i]] *= -3; f[k[i]] /= 2.0; v[k[i]] += vec2(1.0, 2.0); }
            }",
        ),
    ]);
    desk.save("ones.npy", &[100_000], Order::C, &vec![1.0; 100_000]);
    assert_eq!(desk.succeeds("run dot.kir --arg a=ones.npy").out, "s[] = 100000\n");
    for level in ["-O0", "-O3"] {
        let out = desk.succeeds(&format!("run {level} all.kir --arg k=0,1,1,0,1")).out;
        assert_eq!(out, "h[2] = -2 -3\np[2] = 9 -27\nf[2] = 256 128\nv[2, 2] = 2 4 3 6\n");
    }
    desk.succeeds("check all.kir --arg k=0,1,1,0,1");
    support::assert_valid_glsl(
        desk.succeeds("all.kir").out.split("// ====").last().unwrap().split_once('\n').unwrap().1,
    );
}

#[test]
fn a_race_is_an_error_with_both_places_and_the_way_out() {
    let desk = Desk::with(&[(
        "shift.kir",
        "kernel shift(u: mut f32[n]) {\nforall i in 1..n {\nlet left = u[i - 1];\nu[i] = left;\n} }",
    )]);
    for line in ["shift.kir", "run shift.kir --arg u=1,2,3,4"] {
        for words in [
            "writes `u[1]` here while another reads it",
            "shift.kir:4:1",
            "let left = u[i - 1];",
            "a second array",
        ] {
            desk.fails(line, words);
        }
    }
}

#[test]
fn a_loop_whose_counter_would_wrap_ends() {
    let source = "kernel k(c: mut i32[], hi: i32) { forall { for i in 0..hi step 1000000000 { c[] += 1; } } }";
    assert_eq!(
        Desk::with(&[("k.kir", source)]).succeeds("run k.kir --arg hi=2147483647").out,
        "c[] = 3\n"
    );
}

#[test]
fn each_dispatch_declares_only_its_own_arrays() {
    let arrays = Vec::from_iter((0..=20).map(|at| format!("x{at}: mut f32[n]"))).join(", ");
    let step = |at: usize| format!("forall i in 0..n {{ x{}[i] = x{at}[i] + x{at}[0]; }}", at + 1);
    let source =
        format!("kernel k({arrays}, idle: f32[m]) {{ {} }}", String::from_iter((0..20).map(step)));
    let desk = Desk::with(&[("k.kir", &source)]);
    assert_eq!(desk.succeeds("k.kir -o out/ --limit storage-blocks=2").err, "");
    let text = desk.read("out/k.8.comp");
    let blocks = Vec::from_iter(text.lines().filter(|line| line.contains(" buffer ")));
    assert!(
        matches!(blocks[..], [a, b] if a.contains("binding = 7") && b.contains("binding = 8")),
        "{text}"
    );
    let out = desk.succeeds("run k.kir --arg x0=1,1,1 --arg idle=5").out;
    assert!(out.contains("x2[3] = 4 4 4\n"), "{out}");
}

#[test]
fn a_dispatch_beyond_the_limits_is_reported() {
    let source = "kernel k(a: f32[n], b: mut f32[n]) workgroup(256) { shared s: f32[8192]; s[local_index] = a[0]; barrier; b[0] = s[1]; }";
    let desk = Desk::with(&[("k.kir", source)]);
    let warning = desk.succeeds("k.kir --limit storage-blocks=1").err;
    for words in [
        "`invocations` is 256, and the limit is 128",
        "--limit shared-bytes=32768",
        "`storage-blocks` is 2",
    ] {
        assert!(warning.contains(words), "{warning}");
    }
    assert_eq!(desk.succeeds("k.kir --target gl450").err, "");
    for vulkan in ["k.kir -o k.spv", "k.kir --target vulkan1.3 -o k.comp", "k.comp"] {
        let warning = desk.succeeds(vulkan).err;
        assert!(warning.contains("is 256, and the limit is 128"), "{vulkan}: {warning}");
        assert!(warning.contains("is 32768, and the limit is 16384"), "{vulkan}: {warning}");
    }
}

#[test]
fn invocations_in_lockstep_see_each_others_stores() {
    let source = "#version 430
        layout(local_size_x = 4) in;
        layout(std430, binding = 0) buffer O { uint o[]; };
        shared uint s[8];
        void main() {
            uint t = gl_LocalInvocationID.x; s[t] = o[t]; s[t + 4u] = 0u; barrier();
            s[t] += s[t + 2u]; s[t] += s[t + 1u];
            if (t == 0u) o[0] = s[0];
        }";
    if support::device(Api::Desktop).is_some() {
        let desk = Desk::with(&[("k.comp", source)]);
        for level in ["-O0", "-O2", "-O3 --gpu llvmpipe"] {
            assert_eq!(
                desk.succeeds(&format!("run {level} k.comp --arg o=1,1,1,1 --groups 1")).out,
                "o[4] = 4 1 1 1\n"
            );
        }
    }
}

#[test]
fn a_shared_value_that_outlives_a_barrier_is_no_plain_copy() {
    for (body, selects) in [
        ("let top = s[0]; barrier; y[t] = top; s[t] = 0.0;", 1),
        ("let top = 0.0 - s[0]; for j in 0..n { y[t] += top; barrier; } s[t] = 0.0;", 1),
        ("y[t] = s[0]; barrier; s[t] = 0.0;", 0),
        ("let next = s[63 - t]; barrier; y[t] = next; s[t] = 0.0;", 0),
    ] {
        let source = format!(
            "kernel k(y: mut f32[n]) workgroup(64) {{ shared s: f32[64]; let t = i32(local_id.x); s[t] = y[t]; barrier; {body} }}"
        );
        let desk = Desk::with(&[("k.kir", &source)]);
        let glsl = desk.succeeds("k.kir").out;
        assert_eq!(glsl.matches("gl_NumWorkGroups.x != 0u").count(), selects, "{glsl}");
        desk.succeeds("check k.kir --arg n=64");
    }
}

#[test]
fn a_module_refuses_reading_options_that_come_too_late() {
    use kerneline::{Language, Options, Source};

    let text = "kernel k<T = f32>(x: mut T[n]) { forall i in 0..n { x[i] += x[i]; } }";
    let with_type = |ty: &str| {
        let mut options = Options::default();
        options.set.push(("T".into(), ty.into()));
        options
    };
    let module =
        kerneline::read(&Source::new("k.kir", Language::Kir, text), &with_type("i32")).unwrap();
    for options in [with_type("i32"), Options::default()] {
        assert!(module.clone().compile(&options).unwrap().shaders[0].glsl.contains("int x[]"));
    }
    let mut other_entry = Options::default();
    other_entry.entry = Some("other".into());
    for (options, field) in [(with_type("u32"), "Options::set"), (other_entry, "Options::entry")] {
        assert!(module.clone().compile(&options).unwrap_err().to_string().contains(field));
    }
}

#[test]
fn a_prefetch_goes_to_the_steps_that_read_its_array() {
    use kerneline::{Language, Options, Source};

    let text = "kernel k(a: f32[n], unused: f32[n], b: mut f32[n], c: mut f32[n]) {
        forall i in 1..n { b[i] = a[i - 1] + a[i]; }
        forall i in 1..n { prefetch a; c[i] = a[i - 1] * a[i]; }
    }";
    let mut options = Options::default();
    options.schedule.prefetches.extend("unused".parse());
    let output = kerneline::compile(&Source::new("k.kir", Language::Kir, text), &options).unwrap();
    let stages = Vec::from_iter(output.shaders.iter().map(|it| it.glsl.contains("shared ")));
    assert_eq!(stages, [false, true]);
    let warnings = Vec::from_iter(output.warnings.iter().map(|it| &it.diagnostic().message));
    assert_eq!(warnings, ["`unused` is never read, so nothing is prefetched"]);
}

#[test]
fn a_long_sum_is_accurate() {
    let source =
        "kernel dot(x: f32[n], total: mut f32[]) { forall i in 0..n { total[] += x[i] * x[i]; } }";
    let (desk, mut rng) = (Desk::with(&[("dot.kir", source)]), fastrand::Rng::with_seed(0));
    let x = Vec::from_iter((0..4_000_000).map(|_| f64::from(rng.f32())));
    desk.save("x.npy", &[x.len()], Order::C, &x);
    let exact: f64 = x.iter().map(|&x| x * x).sum();
    for gpu in
        ["llvmpipe", "mali", "nvidia"].into_iter().filter(|_| support::device(Api::Es).is_some())
    {
        let out = desk.succeeds(&format!("run -O3 --gpu {gpu} dot.kir --arg x=x.npy")).out;
        let total: f64 = out.trim().rsplit(' ').next().unwrap().parse().unwrap();
        assert!((total / exact - 1.0).abs() < 1e-5, "{total} for {exact}, on {gpu}");
    }
}

#[test]
fn an_array_of_structs_keeps_its_own_block() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "struct P { a: u32, b: u32 }
        kernel k(p: P[2], x: u32[2], y: mut u32[2]) { forall i in 0..2 { y[i] = p[i].b + x[i]; } }";
    let (mut options, mut data) = (Options::default(), Data::default());
    options.limits.push((Limit::StorageBlocks, 2));
    data.bind(Binding::Storage(0), [1, 10, 2, 20]).bind(Binding::Storage(1), [3, 4]);
    data.bind(Binding::Storage(2), [0, 0]);
    let module = kerneline::read(&Source::new("k.kir", Language::Kir, text), &options).unwrap();
    device.compile(&module, &options).unwrap().run(&mut data).unwrap();
    assert_eq!(data.words(&Binding::Storage(2)), Some(&[13, 24][..]));
}

#[test]
fn arrays_on_one_buffer_keep_the_order_of_their_accesses() {
    let text =
        "//! buffer 0 i32 1 zero\n//! buffer 1 same 0\n//! buffer 2 i32 1 zero\n//! uniform m 3
    kernel k(a: mut i32[1] @overlaps, b: mut i32[1] @overlaps, t: mut i32[], m: i32) {
        forall i in 0..1 { for j in 0..m { let old = a[i]; b[i] = 7; a[i] = old + j; } t[] += i; }
    }";
    let mixed = text.replace("b: mut i32", "b: mut f32").replace("= 7", "= 7.0");
    let narrow = text.replace("b: mut i32", "b: mut u8").replace("= 7", "= 7u8");
    let desk = Desk::with(&[("k.kir", text), ("mixed.kir", &mixed), ("narrow.kir", &narrow)]);
    for line in ["k.kir -O2", "k.kir -O3", "mixed.kir", "mixed.kir --limit storage-blocks=2"] {
        let outcome = desk.succeeds(&format!("run {line}"));
        assert!(outcome.out.starts_with("a[1] = 3\n"), "{line}: {}", outcome.out);
    }
    desk.succeeds("check k.kir -O3");
    if desk.has_driver {
        desk.fails("run narrow.kir", "arrays that overlap must have one scalar type");
    }
}

#[test]
fn the_steps_around_an_extremum_of_doubles_change_nothing_else() {
    let counted = "kernel k(x: f64[n], top: mut f64[], count: mut i32[]) {
        var seen: image<i32, d2, r32sint>[1, 1];
        forall i in 0..n { atomic_max(top[], x[i]); atomic_add(seen[0, 0], 1); }
        count[] = seen[0, 0].x;
    }";
    let fusable = "kernel k(x: f64[n], k: i32[n], y: mut f64[n], top: mut f64[4]) {
        forall i in 0..n { y[i] = x[i] * 2.0; }
        forall i in 0..n { atomic_max(top[k[i] & 3], y[i]); }
    }";
    let desk = Desk::with(&[("counted.kir", counted), ("fusable.kir", fusable)]);
    let outcome = desk.succeeds("run counted.kir --arg x=1,2,3 --arg top=0");
    assert!(outcome.out.contains("count[] = 3"), "{}", outcome.out);
    desk.succeeds("check fusable.kir -O3 --arg n=5");
}
