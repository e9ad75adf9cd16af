//! Launching kernels: what arguments specialize, and what is refused.

use kerneline::ir::{Type, dsl};
use kerneline::runtime::{Api, AsArg, Device, Dispatch, Error, HostArray, Kernel, NdArray, Order};
use kerneline::{Gpu, Language, Level, Limit, Options, Source, args};

use crate::support;

pub const MATMUL: &str = "
kernel matmul(a: f32[m, k], b: f32[k, n], c: mut f32[m, n]) {
    forall i in 0..m, j in 0..n {
        c[i, j] = 0.0;
        for p in 0..k { c[i, j] += a[i, p] * b[p, j]; }
    }
}";

const AXPY: &str = "
kernel axpy<T>(a: T, x: T[n], y: mut T[n]) {
    forall i in 0..n { y[i] += a * x[i]; }
}";

const IDS: &str = "
kernel ids(out: mut i32[h, w]) {
    out[global_id.y, global_id.x] = i32(group_id.x) * 100 + i32(group_size.x) * 10 + i32(group_count.y);
}";

pub fn with_options(device: &Device, text: &str, change: impl FnOnce(&mut Options)) -> Kernel {
    let mut options = Options::default();
    change(&mut options);
    Kernel::new(device, &Source::new("test.kir", Language::Kir, text), &options).unwrap()
}

/// Small whole numbers, so that every sum is exact.
pub fn counting(device: &Device, shape: &[usize], order: Order) -> NdArray {
    let data: Vec<f32> = (0..shape.iter().product()).map(|i: usize| (i * 7 % 11) as f32).collect();
    device.upload(&HostArray::new(shape, order, &data).unwrap()).unwrap()
}

pub fn product(a: &NdArray, b: &NdArray) -> Vec<f32> {
    let (&[m, k], &[_, n]) = (a.shape(), b.shape()) else { panic!("not matrices") };
    let (a, b) = (a.to_vec::<f32>().unwrap(), b.to_vec::<f32>().unwrap());
    (0..m * n).map(|at| (0..k).map(|p| a[at / n * k + p] * b[p * n + at % n]).sum()).collect()
}

#[track_caller]
fn assert_refused(outcome: Result<(), Error>, expected: &str) {
    assert_eq!(outcome.unwrap_err().to_string(), expected);
}

#[test]
fn every_layout_gives_the_product() {
    let Some(device) = support::device(Api::Es) else { return };
    let layouts = |rows: usize, columns: usize| {
        let wide = counting(&device, &[rows + 2, 2 * columns], Order::C);
        [
            counting(&device, &[rows, columns], Order::C),
            counting(&device, &[rows, columns], Order::Fortran),
            counting(&device, &[rows + 1, columns], Order::C).slice(0, 1..).unwrap(),
            wide.slice(0, 2..).unwrap().step_by(1, -2).unwrap(),
        ]
    };
    for level in [Level::O2, Level::O3] {
        let matmul = with_options(&device, MATMUL, |options| {
            options.level = level;
            options.schedule.coarsening = (level == Level::O3).then(|| "4x2".parse().unwrap());
        });
        let (a, b, c) = (layouts(19, 5), layouts(5, 21), layouts(19, 21));
        for turn in 0..4 {
            let (a, b, c) = (&a[turn], &b[turn * 3 % 4], &c[(turn + 1) % 4]);
            matmul.launch(args![a, b, c]).unwrap();
            assert_eq!(c.to_vec::<f32>().unwrap(), product(a, b), "{level:?}, turn {turn}");
        }
    }
    assert_eq!(device.counters().specializations, 8);
}

#[test]
fn arrays_decide_element_types_and_values_convert() {
    let Some(device) = support::device(Api::Desktop) else { return };
    let axpy = device.kernel(AXPY).unwrap();
    let ints = [[1, -2], [10, 20]].map(|data| device.array(&[2], &data).unwrap());
    let doubles = [[1.0, 2.0], [0.0, 0.0]].map(|data| device.array::<f64>(&[2], &data).unwrap());
    let vectors = [[1.0_f32, 2.0, 3.0]; 2].map(|data| device.array(&[1], &[data]).unwrap());
    axpy.launch(args![3_u32, ints[0], ints[1]]).unwrap();
    axpy.launch(args![0.1, doubles[0], doubles[1]]).unwrap();
    axpy.launch(args![[1, 2, 3], vectors[0], vectors[1]]).unwrap();
    assert_eq!(ints[1].to_vec::<i32>().unwrap(), [13, 14]);
    assert_eq!(doubles[1].to_vec::<f64>().unwrap(), [0.1, 0.2]);
    assert_eq!(vectors[1].to_vec::<[f32; 3]>().unwrap(), [[2.0, 6.0, 12.0]]);
    assert_refused(
        axpy.launch(args![0.5, ints[0], ints[1]]),
        "`a` is of type i32, which can't hold the f64 [0.5]",
    );
    assert_refused(
        axpy.launch(args![1, ints[0], doubles[1]]),
        "`y` holds i32 (`T` comes from x), but was given the array f64[2]",
    );
}

#[test]
fn constants_specialize_and_defaults_fill_in() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "kernel fill(out: mut i32[n], const k: i32 = 2, bias: i32 = 100) {
        forall i in 0..n { out[i] = i * k + bias; }
    }";
    let (fill, out) = (device.kernel(text).unwrap(), device.zeros::<i32>(&[2]).unwrap());
    let second = |args: &[_]| fill.launch(args).and_then(|()| out.to_vec::<i32>()).unwrap()[1];
    assert_eq!(
        [second(args![out, 3, 10]), second(args![out, 3, 20]), second(args![out, 4, 20])],
        [13, 23, 24]
    );
    assert_eq!(device.counters().compilations, 2);
    assert_eq!([second(args![out, 3]), second(args![out])], [103, 102]);
}

#[test]
fn one_array_given_twice_gets_a_variant_of_its_own() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "kernel twice(x: i32[n], y: mut i32[n]) {
        forall i in 0..n { y[i] = x[i] + 1; y[i] += x[i]; }
    }";
    let twice = with_options(&device, text, |options| options.no_alias = true);
    let [x, y] = [(); 2].map(|()| device.array(&[4], &[10, 20, 30, 40]).unwrap());
    twice.launch(args![x, y]).unwrap();
    assert_eq!(y.to_vec::<i32>().unwrap(), [21, 41, 61, 81]);
    twice.launch(args![x, x]).unwrap();
    assert_eq!(x.to_vec::<i32>().unwrap(), [22, 42, 62, 82]);
    assert_eq!(device.counters().compilations, 2);

    let (front, back) = (y.slice(0, ..2).unwrap(), y.slice(0, 2..).unwrap());
    twice.launch(args![front, back]).unwrap();
    assert_eq!(y.to_vec::<i32>().unwrap(), [21, 41, 43, 83]);
    let (even, odd) = (y.step_by(0, 2).unwrap(), y.slice(0, 1..).unwrap().step_by(0, 2).unwrap());
    twice.launch(args![even, odd]).unwrap();
    assert_eq!(y.to_vec::<i32>().unwrap(), [21, 43, 43, 87]);
}

#[test]
fn an_array_is_prefetched_only_where_nothing_written_overlaps_it() {
    let Some(device) = support::device(Api::Es) else { return };
    let plain = "kernel add(x: i32[n], y: mut i32[n]) { forall i in 0..n { y[i] += x[i]; } }";
    let by_directive = device.kernel(&plain.replace("forall", "prefetch x; forall")).unwrap();
    let by_option =
        with_options(&device, plain, |options| options.schedule.prefetches.extend("x".parse()));
    for add in [by_directive, by_option] {
        let [x, y] = [(); 2].map(|()| device.array(&[2], &[1, 2]).unwrap());
        for (read, is_staged) in [(&x, true), (&y, false)] {
            let variant = add.specialize(args![read, y]).unwrap();
            assert_eq!(variant.pipeline().glsl().any(|glsl| glsl.contains("x_tile")), is_staged);
            variant.launch(args![read, y]).unwrap();
        }
        assert_eq!(y.to_vec::<i32>().unwrap(), [4, 8]);
    }
}

#[test]
fn arguments_that_do_not_suit_are_named() {
    let (Some(device), Some(other)) = (support::device(Api::Es), support::device(Api::Es)) else {
        return;
    };
    let matmul = device.kernel(MATMUL).unwrap();
    let [a, b, c] = [[2, 3], [4, 5], [2, 5]].map(|shape| counting(&device, &shape, Order::C));
    assert_refused(
        matmul.launch(args![a, b, c]),
        "`k` is 3 in `a` (axis 1 of [2, 3]), but 4 in `b` (axis 0 of [4, 5])",
    );
    assert_refused(matmul.launch(args![a, b]), "`matmul` lacks an argument for `c`");
    assert_refused(matmul.launch(args![a, b, c, 1]), "`matmul` takes 3 arguments, not 4");
    assert_refused(
        matmul.launch(args![a, 1, c]),
        "`b` is an array, but was given a value of type i32",
    );
    assert_refused(
        matmul.launch(args![a, b.at(0, 0).unwrap(), c]),
        "`b` has 2 axes, but was given the array f32[5]",
    );
    assert_refused(
        matmul.launch(args![a, counting(&other, &[3, 5], Order::C), c]),
        "`b` belongs to another device",
    );
    assert_eq!(device.counters().launches, 0);
}

#[test]
fn a_specialized_kernel_refuses_what_its_code_does_not_suit() {
    let Some(device) = support::device(Api::Es) else { return };
    let [x, y] = [(); 2].map(|()| device.array(&[2], &[1.0_f32, 2.0]).unwrap());
    let held = device.kernel(AXPY).unwrap().specialize(args![1.0, x, y]).unwrap();
    held.launch(args![2, x, y]).unwrap();
    assert_eq!(y.to_vec::<f32>().unwrap(), [3.0, 6.0]);
    let ints = device.zeros::<i32>(&[2]).unwrap();
    assert_refused(
        held.launch(args![1.0, ints, y]),
        "`x` was specialized for f32 in 1 axes, and not the array i32[2]",
    );
    assert_refused(
        held.launch(args![1.0, x.step_by(0, -1).unwrap(), y]),
        "`x` was specialized for C order",
    );
    assert_refused(
        held.launch(args![1.0, y, y]),
        "`x` was specialized for another overlap among the arrays",
    );
    assert_eq!(device.counters().compilations, 1);
}

#[test]
fn vectors_serve_every_size_and_leave_views_alone() {
    let Some(device) = support::device(Api::Es) else { return };
    // The two overlap, so they share a block, and the bindings after them move.
    let source = "kernel two(p: f32[n], q: mut f32[n], x: f32[n], y: mut f32[n]) {
        forall i in 0..n { y[i] += 2.0 * x[i]; q[i] = p[i] + 1.0; }
    }";
    let two = with_options(&device, source, |options| {
        (options.gpu, options.schedule.coarsening) =
            (Some(Gpu::Nvidia), Some("4x1".parse().unwrap()));
    });
    for (n, skipped) in (0..=9).chain(510..=517).flat_map(|n| [(n, 0), (n, 1)]) {
        let fresh = |length: usize| counting(&device, &[length], Order::C);
        let (q, y) = (fresh(n), fresh(n));
        let x = fresh(n + skipped).slice(0, skipped..).unwrap();
        let [old, xs] = [&y, &x].map(|array| array.to_vec::<f32>().unwrap());
        let specialized = two.specialize(args![q, q, x, y]).unwrap();
        specialized.launch(args![q, q, x, y]).unwrap();
        let glsl: String = specialized.pipeline().glsl().collect();
        assert!(glsl.contains("y_vec4["), "{glsl}");
        assert!(n == 0 || glsl.contains("x_vec4[") == (skipped == 0), "{glsl}");
        let sums: Vec<f32> = old.iter().zip(xs).map(|(y, x)| y + 2.0 * x).collect();
        assert_eq!(y.to_vec::<f32>().unwrap(), sums, "at {n}");
        assert_eq!(q.to_vec::<f32>().unwrap(), Vec::from_iter(old.iter().map(|p| p + 1.0)));
    }
}

#[test]
fn explicit_ranges_are_checked() {
    let Some(device) = support::device(Api::Es) else { return };
    let (ids, out) = (device.kernel(IDS).unwrap(), device.zeros::<i32>(&[2, 4]).unwrap());
    let launch =
        |global: &[usize], local: &[usize]| ids.launch_over(global, Some(local), args![out]);
    launch(&[4, 2], &[2, 1]).unwrap();
    assert_eq!(out.to_vec::<i32>().unwrap(), [22, 22, 122, 122, 22, 22, 122, 122]);
    launch(&[4, 2], &[4, 2]).unwrap();
    assert_eq!(out.to_vec::<i32>().unwrap(), [41; 8]);
    let held = ids.specialize_over(&[4, 2], Some(&[1, 2]), args![out]).unwrap();
    held.launch_over(&[4, 2], Some(&[1, 2]), args![out]).unwrap();
    assert_eq!(out.to_vec::<i32>().unwrap()[..4], [11, 111, 211, 311]);

    assert_refused(
        launch(&[4, 2], &[2]),
        "the global range [4, 2] and the local range [2] differ in rank",
    );
    assert_refused(
        launch(&[4, 2], &[3, 1]),
        "along x, the global range 4 is no multiple of the local range 3",
    );
    assert_refused(launch(&[4, 2], &[0, 1]), "the local range [0, 1] is empty");
    assert_refused(
        launch(&[1; 4], &[1; 4]),
        "a range has from 1 to 3 axes, and [1, 1, 1, 1] has 4",
    );
    assert!(matches!(launch(&[128, 128], &[128, 128]), Err(Error::Limit(_))));
    assert_refused(
        ids.launch(args![out]),
        "`ids` has no `forall`, so it needs a range: use `launch_over`",
    );
    let stated = device.kernel(&IDS.replace("w])", "w]) workgroup(2, 2)")).unwrap();
    stated.launch_over(&[4, 2], None, args![out]).unwrap();
    assert_eq!(out.to_vec::<i32>().unwrap()[3], 121);
    assert_refused(
        stated.launch_over(&[4], Some(&[4]), args![out]),
        "the local range is [4, 1, 1], but the kernel's workgroup is [2, 2, 1]",
    );
}

#[test]
fn empty_arrays_launch() {
    let Some(device) = support::device(Api::Es) else { return };
    let matmul = device.kernel(MATMUL).unwrap();
    for [m, k, n] in [[0, 3, 2], [2, 0, 2], [2, 3, 0]] {
        let [a, b, c] = [[m, k], [k, n], [m, n]].map(|shape| counting(&device, &shape, Order::C));
        matmul.launch(args![a, b, c]).unwrap();
        assert_eq!(c.to_vec::<f32>().unwrap(), vec![0.0; m * n]);
    }
}

#[test]
fn more_groups_than_the_device_takes_run_in_pieces() {
    let Some(device) = support::device(Api::Es) else { return };
    let height = device.info().max_groups[1] as usize + 3;
    let (ids, out) = (device.kernel(IDS).unwrap(), device.zeros::<i32>(&[height, 2]).unwrap());
    ids.launch_over(&[2, height], Some(&[2, 1]), args![out]).unwrap();
    assert_eq!(out.to_vec::<i32>().unwrap(), vec![20 + height as i32; 2 * height]);

    let text = "kernel rows(out: mut i32[h, w]) workgroup(2, 1) { forall y in 0..h, x in 0..w { out[y, x] = 2 * y + x; } }";
    device.kernel(text).unwrap().launch(args![out]).unwrap();
    assert_eq!(out.to_vec::<i32>().unwrap(), Vec::from_iter(0..2 * height as i32));
}

#[test]
fn each_dispatch_and_launch_sees_the_one_before() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "kernel rotate(x: mut i32[n], spare: mut i32[n]) {
        forall i in 0..n { spare[i] = x[(i + 1) % n]; }
        forall i in 0..n { x[i] = spare[i]; }
    }";
    let rotate = device.kernel(text).unwrap();
    let [x, spare] = [(); 2].map(|()| device.array(&[1000], &Vec::from_iter(0..1000)).unwrap());
    (0..7).for_each(|_| rotate.launch(args![x, spare]).unwrap());
    assert_eq!(x.to_vec::<i32>().unwrap(), Vec::from_iter((7..1000).chain(0..7)));
}

#[test]
fn arrays_beyond_the_storage_blocks_are_packed() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "kernel mix(a: f32[n], b: vec3<f32>[n], c: f32[n], k: i32[n], sum: mut f32[n], moved: mut vec3<f32>[n], total: mut f32[1], count: mut i32[1]) {
        forall i in 0..n {
            sum[i] += a[i] + c[i] * f32(k[i]);
            moved[i] = b[i] + b[i].z;
            atomic_add(total[0], a[i]);
            atomic_add(count[0], k[i]);
        }
    }";
    for (blocks, level) in [(4, Level::O2), (2, Level::O3)] {
        let mix = with_options(&device, text, |options| {
            (options.limits, options.level) = (vec![(Limit::StorageBlocks, blocks)], level)
        });
        let floats = device.array(&[3, 2], &[1.0_f32, 2.0, 10.0, 20.0, 100.0, 200.0]).unwrap();
        let [a, c, sum] = [0, 1, 2].map(|row| floats.at(0, row).unwrap());
        let [b, moved] =
            [(); 2].map(|()| device.array(&[2], &[[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]]).unwrap());
        let (k, total, count) = (
            device.array(&[2], &[3, 4]).unwrap(),
            device.zeros::<f32>(&[1]).unwrap(),
            device.zeros::<i32>(&[1]).unwrap(),
        );
        let args = args![a, b, c, k, sum, moved, total, count];
        mix.launch(args).unwrap();
        assert_eq!(floats.to_vec::<f32>().unwrap(), [1.0, 2.0, 10.0, 20.0, 131.0, 282.0]);
        assert_eq!(moved.to_vec::<[f32; 3]>().unwrap(), [[4.0, 5.0, 6.0], [10.0, 11.0, 12.0]]);
        assert_eq!(
            (total.to_vec::<f32>().unwrap(), count.to_vec::<i32>().unwrap()),
            (vec![3.0], vec![7])
        );
        let packed = mix.specialize(args).unwrap();
        let glsl = packed.pipeline().glsl().next().unwrap();
        // Two element types take two blocks, and the checks may take one besides.
        let checks = glsl.matches(" buffer KernelineStatus").count();
        assert_eq!(glsl.matches(" buffer ").count(), (blocks as usize).max(2 + checks));
    }
}

#[test]
fn each_step_binds_only_its_own_arrays() {
    let Some(device) = support::device(Api::Es) else { return };
    let steps = device.info().storage_bindings as usize + 4;
    let params: String = (1..=steps).map(|k| format!(", a{k}: mut i32[n]")).collect();
    let step = |k| format!("forall i in 0..n {{ a{k}[i] = a{}[i] + 1; }}", k - 1);
    let text = format!(
        "kernel chain(a0: i32[n]{params}) {{ {} }}",
        String::from_iter((1..=steps).map(step))
    );
    let mut arrays = Vec::from_iter((0..steps).map(|_| device.array(&[2], &[10, 20]).unwrap()));
    // These two overlap, and no step has both.
    arrays.push(arrays[0].clone());
    let args = Vec::from_iter(arrays.iter().map(AsArg::as_arg));
    let chain = device.kernel(&text).unwrap().specialize(&args).unwrap();
    chain.launch(&args).unwrap();
    assert!(chain.pipeline().glsl().all(|glsl| glsl.matches("_buffer {").count() == 2));
    assert_eq!(arrays[0].to_vec::<i32>().unwrap(), [10, 20].map(|first| first + steps as i32));
}

#[test]
fn a_compiled_shader_runs_under_the_application_s_bindings() {
    let Some(device) = support::device(Api::Es) else { return };
    let glsl = "#version 430
layout(local_size_x = 2) in;
layout(std430, binding = 2) buffer Data { int data[]; };
uniform int iterations;
void main() { for (int k = 0; k < iterations; k++) data[gl_GlobalInvocationID.x] += k; }";
    let module =
        kerneline::read(&Source::new("sum.comp", Language::Glsl, glsl), &Options::default())
            .unwrap();
    let data = device.buffer(&[1, 2]).unwrap();
    for _ in 0..2 {
        let pipeline = device.compile(&module, &Options::default()).unwrap();
        let dispatch = Dispatch::new(pipeline.programs().next().unwrap(), [1, 1, 1]);
        dispatch.storage(2, &data).uniform("iterations", 5).run().unwrap();
    }
    assert_eq!(data.read::<i32>().unwrap(), [21, 22]);
    assert_eq!((device.counters().compilations, device.counters().links), (1, 1));
}

#[test]
fn a_kernel_that_rust_has_built_launches() {
    let Some(device) = support::device(Api::Es) else { return };
    let definition = dsl::kernel("squares", |k| {
        let [n] = k.extents(["n"]);
        let out = k.output("out", Type::I32, [n]);
        k.forall([("i", n)], |[i]| out.at([i]).set(i * i));
    });
    let squares =
        Kernel::from_definition(&device, definition.unwrap(), &Options::default()).unwrap();
    let out = device.zeros::<i32>(&[4]).unwrap();
    squares.launch(args![out]).unwrap();
    assert_eq!(out.to_vec::<i32>().unwrap(), [0, 1, 4, 9]);
}
