//! A launch gives the right result or fails: indices, sizes, and the limits of llvmpipe.

use kerneline::ir::interpret::{Binding, Data};
use kerneline::runtime::{Api, Device, Dispatch, Error, Kernel, Pipeline};
use kerneline::{Gpu, Language, Level, Limit, Options, Source, args};

use crate::dispatcher::{MATMUL, with_options};
use crate::{caches, support};

const GATHER: &str = "kernel g(x: f32[n], idx: i32[m], y: mut f32[m]) {
    forall i in 0..m { y[i] = x[idx[i]]; }
}";

/// A shader of one invocation, whose buffer `o` is on binding 0.
fn shader(device: &Device, code: &str, change: fn(&mut Options)) -> Result<Pipeline, Error> {
    let text = format!(
        "#version 430\nlayout(local_size_x = 1) in;
        layout(std430, binding = 0) buffer O {{ int o[]; }};\n{code}"
    );
    let mut options = Options::default();
    change(&mut options);
    let module = kerneline::read(&Source::new("test.comp", Language::Glsl, text), &options)?;
    device.compile(&module, &options)
}

fn run(pipeline: &Pipeline, o: &[i32]) -> Result<Vec<i32>, Error> {
    let mut data = Data::default();
    data.bind(Binding::Storage(0), o.iter().map(|&word| word as u32));
    data.bind(Binding::Storage(1), []);
    pipeline.run(&mut data)?;
    Ok(data.words(&Binding::Storage(0)).unwrap().iter().map(|&word| word as i32).collect())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &[&str]) {
    let error = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|words| error.contains(words)), "{error}");
}

fn gather(device: &Device, kernel: &Kernel, indices: [i32; 4]) -> Result<Vec<f32>, Error> {
    let (x, idx) = (device.array(&[3], &[1.0_f32, 2.0, 3.0])?, device.array(&[4], &indices)?);
    let y = device.zeros::<f32>(&[4])?;
    kernel.launch(args![x, idx, y]).unwrap();
    y.to_vec()
}

#[test]
fn an_index_out_of_range_is_named_under_every_schedule() {
    let Some(device) = support::device(Api::Es) else { return };
    let changes: [fn(&mut Options); 5] = [
        |options| options.level = Level::O0,
        |_| (),
        |options| options.schedule.coarsening = "4x1".parse().ok(),
        |options| options.schedule.prefetches.extend("idx".parse()),
        |options| options.limits = vec![(Limit::StorageBlocks, 3)],
    ];
    for change in changes {
        let kernel = with_options(&device, GATHER, change);
        let cause = "index 7 of `x` is out of range: its length is 3";
        assert_fails(gather(&device, &kernel, [0, 7, 1, 2]), &[cause, "test.kir:2:"]);
        assert_fails(gather(&device, &kernel, [0, 1, -1, 2]), &["index -1 of `x`"]);
        assert_eq!(gather(&device, &kernel, [2, 1, 0, 2]).unwrap(), [3.0, 2.0, 1.0, 3.0]);
    }
}

#[test]
fn a_kernel_from_the_disk_cache_names_the_same_place() {
    let folder = tempfile::tempdir().unwrap();
    for restored in 0..2 {
        let Some(device) = support::open(&caches::cached_in(folder.path())) else { return };
        let outcome = gather(&device, &device.kernel(GATHER).unwrap(), [0, 3, 0, 0]);
        assert_fails(outcome, &["index 3 of `x`", "<kernel>:2:"]);
        assert_eq!(device.counters().glsl_from_disk, restored);
    }
}

#[test]
fn each_axis_is_checked_and_a_failed_store_changes_nothing() {
    let Some(device) = support::device(Api::Es) else { return };
    let text =
        "kernel k(a: mut i32[h, w], at: i32) { forall { a[0, 0] = 5; } forall { a[0, at] = 1; } }";
    let a = device.zeros::<i32>(&[2, 2]).unwrap();
    device.kernel(text).unwrap().launch(args![a, 2]).unwrap();
    assert_fails(device.finish(), &["index 2 of `a` is out of range: axis 1 has length 2"]);
    assert_eq!(a.to_vec::<i32>().unwrap(), [5, 0, 0, 0]);
}

#[test]
fn a_schedule_that_checks_stand_in_the_way_of_still_gives_the_result() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "kernel k(x: i32[n], y: mut i32[m]) {
        prefetch x;
        forall i in 0..m { y[i] = x[i] + x[i + 1] + x[i + 2]; }
    }";
    let (kernel, x) = (device.kernel(text).unwrap(), device.array(&[4], &[1, 2, 4, 8]).unwrap());
    let sums = |count| {
        let y = device.zeros::<i32>(&[count])?;
        kernel.launch(args![x, y]).and_then(|()| y.to_vec::<i32>())
    };
    assert_eq!(sums(2).unwrap(), [7, 14]);
    assert_fails(sums(3), &["index 4 of `x`"]);
}

#[test]
fn every_kind_of_array_is_checked() {
    let Some(device) = support::device(Api::Desktop) else { return };
    let cases = [
        ("shared int s[4]; void main() { s[o[0]] = 7; barrier(); o[1] = s[2]; }", "`s`"),
        ("void main() { o[o[0]] = 0; o[1] = 7; }", "`o`"),
        ("void main() { atomicAdd(o[o[0]], 1); o[1] = 7; }", "`o`"),
        ("void main() { int a[3]; a[o[0]] = 7; o[1] = a[o[0]]; }", "`a`"),
        ("const int t[3] = int[3](5, 6, 7); void main() { o[1] = t[o[0]]; }", "`t`"),
        ("uniform int u[3] = int[3](5, 6, 7); void main() { o[1] = u[o[0]]; }", "`u`"),
        ("void main() { ivec3 v = ivec3(o[0], 0, 7); o[1] = v[o[0]]; }", "`v`"),
        ("void main() { mat3 m = mat3(o[2]); m[o[0]].x = 7.0; o[1] = int(m[2].x); }", "`m`"),
        ("void main() { int k = o[0]; while (o[k] != 9) k += 2; o[1] = 7; }", "`o`"),
    ];
    for (code, name) in cases {
        let pipeline = shader(&device, code, |_| ()).unwrap();
        assert_eq!(run(&pipeline, &[2, 0, 9]).unwrap()[1], 7, "{code}");
        let cause = format!("index 400000000 of {name}");
        assert_fails(run(&pipeline, &[400_000_000, 0, 9]), &[&cause, "test.comp:4:"]);
    }
}

#[test]
fn a_dispatch_is_checked_too_and_gets_the_defaults_of_uniforms() {
    let Some(device) = support::device(Api::Es) else { return };
    let code = "uniform int at = 1; void main() { if (o[0] == 1) return; o[at] = 7; }";
    let (pipeline, o) = (shader(&device, code, |_| ()).unwrap(), device.buffer(&[0, 0]).unwrap());
    let dispatch = Dispatch::new(pipeline.programs().next().unwrap(), [1; 3]).storage(0, &o);
    dispatch.clone().uniform("at", 2).run().unwrap();
    assert_fails(o.read::<i32>(), &["index 2 of `o`"]);
    dispatch.run().unwrap();
    assert_eq!(o.read::<i32>().unwrap(), [0, 7]);
}

#[test]
fn proved_indices_and_the_option_leave_the_shader_as_it_ships() {
    let Some(device) = support::device(Api::Es) else { return };
    let stencil = "kernel k(u: f32[h, w], v: mut f32[h, w]) {
        forall i in 0..h, j in 1..w - 1 { v[i, j] = u[max(i - 1, 0), j - 1] + u[min(i + 1, h - 1), j + 1]; }
    }";
    for (text, no_bounds_checks) in [(stencil, false), (GATHER, true)] {
        let mut options = Options::default();
        (options.target, options.no_bounds_checks) = (Some(device.info().glsl), no_bounds_checks);
        let module = kerneline::read(&Source::new("k.kir", Language::Kir, text), &options).unwrap();
        options.gpu = Some(device.info().gpu);
        let pipeline = device.compile(&module, &options).unwrap();
        assert_eq!(
            pipeline.glsl().next().unwrap(),
            module.compile(&options).unwrap().shaders[0].glsl
        );
    }
    let [a, b, c] = [(); 3].map(|()| device.zeros::<f32>(&[2, 2]).unwrap());
    let matmul = device.kernel(MATMUL).unwrap().specialize(args![a, b, c]).unwrap();
    assert!(!matmul.pipeline().glsl().any(|glsl| glsl.contains("failed")));
}

#[test]
fn timing_takes_the_code_without_checks_once_that_with_them_has_passed() {
    let Some(device) = support::device(Api::Es) else { return };
    let options = Options::default();
    let module = kerneline::read(&Source::new("g.kir", Language::Kir, GATHER), &options).unwrap();
    let data = |index: u32| {
        let mut data = Data::default();
        data.set("n", 3).set("m", 1).bind(Binding::Storage(1), [index]).fill(&module.kernel, 0);
        data
    };
    let timed = device
        .compile(&module, &device.timing_options(&module, &options, &data(2)).unwrap())
        .unwrap();
    assert!(!timed.glsl().any(|glsl| glsl.contains("KernelineStatus")));
    assert_fails(device.timing_options(&module, &options, &data(3)), &["index 3 of `x`"]);
    let tune = |index| device.tune(&module, &options, &data(index), Default::default(), |_| ());
    assert_fails(tune(3), &["index 3 of `x`"]);
    assert_fails(tune(2).unwrap().pipeline.run(&mut data(3)), &["index 3 of `x`"]);
}

#[test]
fn a_checked_launch_allocates_nothing() {
    let Some(device) = support::device(Api::Es) else { return };
    let [x, y] = [(); 2].map(|()| device.zeros::<f32>(&[4]).unwrap());
    let (kernel, idx) = (device.kernel(GATHER).unwrap(), device.zeros::<i32>(&[4]).unwrap());
    let launch = || kernel.launch(args![x, idx, y]).unwrap();
    launch();
    device.finish().unwrap();
    assert_eq!(allocation_counter::measure(|| (0..3).for_each(|_| launch())).count_total, 0);
}

#[test]
fn an_empty_buffer_has_length_0() {
    let Some(device) = support::device(Api::Desktop) else { return };
    let code = "layout(std430, binding = 1) buffer B { float a[]; };
        void main() { if (o[0] == 1) a[0] = 1.0; o[0] = a.length(); }";
    let pipeline = shader(&device, code, |_| ()).unwrap();
    assert_eq!(run(&pipeline, &[9]).unwrap(), [0]);
    assert_fails(run(&pipeline, &[1]), &["index 0 of `a` is out of range: its length is 0"]);
}

#[test]
fn buffers_that_are_too_small_and_sizes_that_are_too_large_are_refused() {
    let Some(device) = support::device(Api::Es) else { return };
    let code = "layout(std430, binding = 1) buffer B { vec3 v[2]; }; void main() { v[1].z = 1.0; }";
    let (pipeline, small) =
        (shader(&device, code, |_| ()).unwrap(), device.buffer(&[0; 6]).unwrap());
    assert_fails(run(&pipeline, &[0]), &["`B` needs 28 bytes, but its buffer has 0"]);
    let dispatch = Dispatch::new(pipeline.programs().next().unwrap(), [1; 3]).storage(1, &small);
    assert_fails(dispatch.run(), &["`B` needs 28 bytes, but its buffer has 24"]);

    let source = Source::new(
        "k.kir",
        Language::Kir,
        "kernel k(a: mut i32[h, w]) workgroup(4) { a[0, 0] = 1; }",
    );
    let options = Options::default();
    let pipeline = device.compile(&kerneline::read(&source, &options).unwrap(), &options).unwrap();
    let launch = |h: i32, groups: u32| {
        let mut data = Data::default();
        data.bind(Binding::Storage(0), [0; 6]).set("h", h).set("w", 3).groups[0] = groups;
        pipeline.run(&mut data)
    };
    launch(2, 1).unwrap();
    assert_fails(launch(3, 1), &["`a` needs 36 bytes, but its buffer has 24"]);
    assert_fails(launch(-1, 1), &["`a` can't have the extent -1"]);
    assert_fails(launch(2, u32::MAX), &["more than 2^31 invocations"]);

    let code = "shared int s[1073741825]; void main() { s[o[0]] = 1; barrier(); o[0] = s[o[1]]; }";
    assert_fails(shader(&device, code, |_| ()), &["4294967300 bytes of shared memory"]);
}

/// Gives the right result, or else names llvmpipe's limit.
#[track_caller]
fn assert_right_or_limited<T: PartialEq + std::fmt::Debug>(outcome: Result<T, Error>, right: T) {
    match outcome {
        Ok(result) => assert_eq!(result, right),
        failure => assert_fails(failure, &["llvmpipe", "65,535"]),
    }
}

#[test]
fn long_loops_are_right_or_fail() {
    let Some(device) = support::device(Api::Es) else { return };
    let sum = |body: &str, shape: [usize; 2], no_bounds_checks: bool| {
        let text = format!("kernel sum(x: f32[m, n], total: mut f32[]) {{ {body} }}");
        let x = device.array(&shape, &vec![1.0_f32; shape[0] * shape[1]])?;
        let total = device.zeros::<f32>(&[])?;
        let kernel = with_options(&device, &text, |it| it.no_bounds_checks = no_bounds_checks);
        kernel.launch(args![x, total]).and_then(|()| Ok(total.to_vec::<f32>()?[0]))
    };
    let serial = "forall { for i in 0..m { for j in 0..n { total[] += x[i, j]; } } }";
    let rows = "forall i in 0..m { for j in 0..n { atomic_add(total[], x[i, j]); } }";
    let each = "forall i in 0..m, j in 0..n { atomic_add(total[], x[i, j]); }";
    for is_unchecked in [false, true] {
        assert_right_or_limited(sum(serial, [1, 100_000], is_unchecked), 100_000.0);
        assert_right_or_limited(sum(serial, [300, 300], is_unchecked), 90_000.0);
        assert_right_or_limited(sum(rows, [8, 10_000], is_unchecked), 80_000.0);
        assert_eq!(sum(serial, [1, 65_000], is_unchecked).unwrap(), 65_000.0);
        assert_eq!(sum(each, [1, 100_000], is_unchecked).unwrap(), 100_000.0);
    }
    for n in 65_528..65_538 {
        assert_right_or_limited(sum(serial, [1, n], false), n as f32);
    }

    let text = "kernel count(len: i32[n], y: mut i32[n]) {
        forall i in 0..n { var s = 0; for j in 0..len[i] { s += (j & 1) + 1; } y[i] = s; }
    }";
    let count = with_options(&device, text, |it| it.schedule.coarsening = "4x1".parse().ok());
    let [len, y] = [(); 2].map(|()| device.array(&[128], &[20_000; 128]).unwrap());
    count.launch(args![len, y]).unwrap();
    assert_right_or_limited(y.to_vec::<i32>(), vec![30_000; 128]);

    let code = "void main() {
        for (int k = 0; ; k++) { barrier(); if (k == o[0]) { o[1] = k; return; } }
    }";
    let pipeline = shader(&device, code, |_| ()).unwrap();
    assert_eq!(run(&pipeline, &[900, 0]).unwrap(), [900, 900]);
    assert_right_or_limited(run(&pipeline, &[90_000, 0]), vec![90_000, 90_000]);
}

#[test]
fn a_workgroup_that_fills_no_vector_ends_its_loops() {
    let Some(device) = support::device(Api::Es) else { return };
    let code = "void main() {
        if (o[0] < 0) return;
        int k = 0;
        do { k++; barrier(); } while (k != o[0]);
        for (int j = 0; j < o[0]; j++) o[1] += k;
    }";
    assert_eq!(run(&shader(&device, code, |_| ()).unwrap(), &[5, 0]).unwrap(), [5, 25]);
}

#[test]
fn an_array_of_medium_precision_is_checked_at_its_whole_length() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "#version 310 es
        layout(local_size_x = 1) in;
        layout(std430, binding = 0) buffer O { mediump int o[]; };
        void main() { highp int at = 70000; o[at] = o[0] + 1; }";
    let options = Options::default();
    let module = kerneline::read(&Source::new("a.comp", Language::Glsl, text), &options).unwrap();
    let pipeline = device.compile(&module, &options).unwrap();
    assert_eq!(run(&pipeline, &vec![2; 70_001]).unwrap()[70_000], 3);
    assert_fails(run(&pipeline, &vec![2; 70_000]), &["its length is 70000"]);
}

#[test]
fn llvmpipe_gets_nothing_that_it_would_crash_on_or_get_wrong() {
    let is_llvmpipe = |device: &Device| device.info().gpu == Gpu::Llvmpipe;
    let Some(device) = support::device(Api::Es).filter(is_llvmpipe) else { return };
    let code = "shared int s[4]; void main() { s[o[0]] = 7; barrier(); o[1] = s[3]; }";
    let unchecked = shader(&device, code, |options| options.no_bounds_checks = true).unwrap();
    assert_eq!(run(&unchecked, &[400_000_000, 0]).unwrap()[1], 7);

    let code = "void main() { int a[1000000]; a[o[0]] = 1; o[0] = a[o[1]]; }";
    assert_fails(shader(&device, code, |_| ()), &["4000000 bytes of local arrays"]);

    for (arm, count) in ["else", "return;"].into_iter().flat_map(|arm| [(arm, 70), (arm, 100)]) {
        let (inside, after) = if arm == "else" { ("", arm) } else { (arm, "") };
        let test = |k| format!("if (key == {k}) {{ atomicAdd(o[1], {k}); {inside} }} {after} ");
        let tests: String = (1..=count).map(test).collect();
        let code = format!("void main() {{ int key = o[0]; {tests} atomicAdd(o[1], 1000); }}");
        match shader(&device, &code, |options| options.no_bounds_checks = true) {
            Err(refusal) if count > 80 => assert_fails::<()>(Err(refusal), &["nested branches"]),
            pipeline => {
                assert_eq!(run(&pipeline.unwrap(), &[count, 0]).unwrap(), [count; 2], "{arm}")
            }
        }
    }
}

#[test]
fn generated_kernels_give_the_same_results_with_checks() {
    use kerneline::ir::{interpret, verify};
    use kerneline_testgen::{Case, Flavor, bytes_of_seed};

    let mut checks = Vec::new();
    for seed in support::seeds(0..200) {
        let Case { mut kernel, mut data, settings, .. } =
            Case::new(&bytes_of_seed(seed), Flavor::Portable);
        let mut expected = data.clone();
        interpret::run(&kernel, &mut expected, &Default::default()).unwrap();
        let Some(status) = kerneline_passes::checks::check_indices(&mut kernel, &mut checks) else {
            continue;
        };
        verify(&kernel).unwrap();
        let mut optimized = kernel.clone();
        if kerneline_passes::optimize(&mut optimized, &settings).is_ok() {
            kernel = optimized;
        }
        for data in [&mut data, &mut expected] {
            data.bind(
                Binding::of(&kernel[status]).unwrap(),
                kerneline_passes::checks::CLEAR_STATUS,
            );
        }
        interpret::run(&kernel, &mut data, &Default::default())
            .unwrap_or_else(|fault| panic!("{seed}: {fault}"));
        assert_eq!(support::same_words(&expected, &data, 0.0), Ok(()), "{seed}");
    }
    assert!(checks.len() > 200);
}
