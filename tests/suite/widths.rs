//! Numbers of 8, 16 and 64 bits on GL, which holds them in words: in arrays, in uniforms and in files.

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::ir::{Scalar, Type};
use kerneline::runtime::{Api, HostArray, Npy, Order, f16};
use kerneline::{Language, Level, Limit, Options, Source, args};

use crate::support;

const SCALE: &str = "kernel scale<T>(by: T, x: T[n], y: mut T[n]) {
    forall i in 0..n { y[i] = x[i] * by + y[i]; }
}";

#[test]
fn a_launch_takes_arrays_and_values_of_every_width() {
    let Some(device) = support::device(Api::Es) else { return };
    let scale = device.kernel(SCALE).unwrap();
    macro_rules! check {
        ($by:expr, $x:expr, $y:expr, $expected:expr) => {
            let [x, y] = [$x, $y].map(|data| device.array(&[3], &data).unwrap());
            scale.launch(args![$by, x, y]).unwrap();
            assert_eq!(y.download().unwrap(), HostArray::new(&[3], Order::C, &$expected).unwrap());
        };
    }
    check!(3_u8, [1_u8, 100, 7], [1, 1, 255], [4_u8, 45, 20]);
    check!(-2, [1_i16, 20_000, -7], [0, 1, 2], [-2_i16, 25_537, 16]);
    check!(
        (1_i64 << 40) + 1,
        [1_i64, -3, 0],
        [-1, 0, i64::MIN],
        [1 << 40, -(3 << 40) - 3, i64::MIN]
    );
    let halves = |all: [f32; 3]| all.map(f16::from_f32);
    check!(0.5, halves([1.0, 3.0, 2.0]), halves([0.0, 1.0, 2048.0]), halves([0.5, 2.5, 2048.0]));
    let bytes = device.zeros::<u8>(&[3]).unwrap();
    assert!(scale.launch(args![256, bytes, bytes]).unwrap_err().to_string().contains("can't hold"));
}

#[test]
fn an_index_of_a_packed_array_wraps_in_its_own_width() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "kernel turn(x: u8[m], y: mut u8[n]) { forall i in 0..n { y[i] = x[i32(u8(i) + 254u8)]; } }";
    let x = device.array(&[260], &Vec::from_iter((0..260).map(|at| (at / 2) as u8))).unwrap();
    let y = device.zeros::<u8>(&[4]).unwrap();
    device.kernel(text).unwrap().launch(args![x, y]).unwrap();
    assert_eq!(
        y.download().unwrap(),
        HostArray::new(&[4], Order::C, &[127_u8, 127, 0, 0]).unwrap()
    );
}

#[test]
fn a_store_leaves_the_other_bytes_of_its_word() {
    let Some(device) = support::device(Api::Es) else { return };
    let all = device.array(&[1001], &[9_u8; 1001]).unwrap();
    let ones = device.array(&[333], &[1_u8; 333]).unwrap();
    let every_third = all.slice(0, 2..).unwrap().step_by(0, 3).unwrap();
    device.kernel(SCALE).unwrap().launch(args![5, ones, every_third]).unwrap();
    all.slice(0, 1..2).unwrap().assign(&HostArray::new(&[1], Order::C, &[0_u8]).unwrap()).unwrap();
    let expected = (0..1001).map(|at| if at % 3 == 2 { 14 } else { 9 * u8::from(at != 1) });
    assert_eq!(all.to_vec::<u8>().unwrap(), Vec::from_iter(expected));
}

#[test]
fn small_arrays_share_a_block_when_there_are_too_many() {
    let Some(device) = support::device(Api::Es) else { return };
    let mut options = Options::default();
    (options.limits, options.no_bounds_checks) = (vec![(Limit::StorageBlocks, 1)], true);
    let source = Source::new("scale.kir", Language::Kir, SCALE);
    let scale = kerneline::runtime::Kernel::new(&device, &source, &options).unwrap();
    let [x, y] = [[1_u16, 2, 3, 4], [10, 20, 30, 40]].map(|it| device.array(&[4], &it).unwrap());
    scale.launch(args![2, x.slice(0, 1..).unwrap(), y.slice(0, ..3).unwrap()]).unwrap();
    assert_eq!(y.to_vec::<u16>().unwrap(), [14, 26, 38, 40]);
}

#[test]
fn iterations_may_meet_in_an_update() {
    let text = "kernel k(x: i64[n], sum: mut i64[], counts: mut u8[3], most: mut f16[]) {
        forall i in 0..n { sum[] += x[i]; counts[i % 3] += 1; most[] = max(most[], f16(i)); }
    }";
    for api in [Api::Es, Api::Desktop] {
        let Some(device) = support::device(api) else { return };
        let x = Vec::from_iter((0..1000).map(|i| (i - 400) * 0x9e37_79b9_i64));
        let (sum, counts, most) =
            (device.zeros::<i64>(&[]), device.zeros::<u8>(&[3]), device.zeros::<f16>(&[]));
        let [sum, counts, most] = [sum, counts, most].map(Result::unwrap);
        let kernel = device.kernel(text).unwrap();
        kernel.launch(args![device.array(&[1000], &x).unwrap(), sum, counts, most]).unwrap();
        assert_eq!(sum.to_vec::<i64>().unwrap(), [x.iter().sum::<i64>()]);
        assert_eq!(counts.to_vec::<u8>().unwrap(), [78, 77, 77]);
        assert_eq!(most.to_vec::<f16>().unwrap(), [f16::from_f32(999.0)]);
    }
    let least = Source::new("k.kir", Language::Kir, text.replace("+= x[i]", "= min(sum[], x[i])"));
    let error = kerneline::compile(&least, &Options::default()).unwrap_err();
    assert!(error.to_string().contains("no atomic for `i64`"), "{error}");
}

fn for_es(body: &str, level: Level) -> String {
    let text =
        format!("kernel k(x: f16[n, 4], y: mut f16[n, 4]) {{ forall i in 0..n {{ {body} }} }}");
    let mut options = Options::default();
    options.level = level;
    let output = kerneline::compile(&Source::new("k.kir", Language::Kir, text), &options);
    output.unwrap_or_else(|error| panic!("{error}")).shaders.remove(0).glsl
}

#[test]
fn adjacent_halves_are_one_access_and_a_lone_one_is_atomic() {
    let pair = for_es("y[i, 0] = x[i, 1]; y[i, 1] = x[i, 0];", Level::O2);
    assert!(!pair.contains("atomic"), "{pair}");
    assert_eq!(
        ["x[", "y["].map(|it| pair.split_once("main").unwrap().1.matches(it).count()),
        [1, 1]
    );
    let apart = for_es("y[i, 1] = x[i, 1]; y[i, 2] = x[i, 0];", Level::O2);
    assert_eq!(apart.matches("atomicAnd").count(), 2, "{apart}");
    support::assert_all_valid_glsl([&*pair, &apart]);
}

#[test]
fn long_integers_divide_and_convert_on_es_as_in_rust() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "kernel k(x: i64[n], whole: mut i64[n, n, 5], real: mut f32[n, 2]) {
        forall i in 0..n, j in 0..n {
            let pair = vec2(x[i], x[j]) / x[j];
            whole[i, j, 0] = pair.x * pair.y;
            whole[i, j, 1] = x[i] % x[j];
            whole[i, j, 2] = i64(u64(x[i]) / u64(x[j]));
            whole[i, j, 3] = i64(f32(x[i] >> (j + 1)));
            whole[i, j, 4] = abs(x[i]) * sign(x[j]);
        }
        forall i in 0..n { real[i, 0] = f32(x[i]); real[i, 1] = f32(u64(x[i])); }
    }";
    let x =
        [1, -7, 1 << 32, (1 << 40) + (1 << 16) + 1, -(1 << 40) - (1 << 16), i64::MAX, -i64::MAX];
    let (whole, real) =
        (device.zeros::<i64>(&[7, 7, 5]).unwrap(), device.zeros::<f32>(&[7, 2]).unwrap());
    device
        .kernel(text)
        .unwrap()
        .launch(args![device.array(&[7], &x).unwrap(), whole, real])
        .unwrap();
    let of_pair = |a: i64, (b, j): (i64, u32)| {
        [a / b, a % b, (a as u64 / b as u64) as i64, (a >> j) as f32 as i64, a.abs() * b.signum()]
    };
    let expected = x.iter().flat_map(|&a| x.into_iter().zip(1..).flat_map(move |b| of_pair(a, b)));
    assert_eq!(whole.to_vec::<i64>().unwrap(), Vec::from_iter(expected));
    assert_eq!(real.to_vec::<f32>().unwrap(), x.map(|it| [it as f32, it as u64 as f32]).concat());
}

fn npy<T: kerneline::runtime::Element>(data: &[T]) -> Vec<u8> {
    let mut file = Vec::new();
    HostArray::new(&[data.len()], Order::C, data).unwrap().write_npy(&mut file).unwrap();
    file
}

#[test]
fn files_keep_every_bit() {
    let convert = |file: Vec<u8>, to: Type| Npy::read(&file[..]).unwrap().to_array(to);
    let odd = [[1_u8, 2, 3], [4, 5, 255]];
    assert_eq!(
        convert(npy(&odd), Type::vector(Scalar::U8, 3)).unwrap().words(),
        [0x03_0201, 0xff_0504]
    );
    let signed = convert(npy(&[u64::MAX >> 1]), Scalar::I64.into()).unwrap();
    assert_eq!(signed.to_vec::<i64>().unwrap(), [i64::MAX]);
    assert!(convert(npy(&[u64::MAX]), Scalar::I64.into()).is_err());
    assert!(convert(npy(&[70_000.0_f32]), Scalar::F16.into()).is_err());
}

#[cfg(feature = "cli")]
#[test]
fn the_command_runs_and_checks_them() {
    let mut desk = crate::desk::Desk::with(&[("scale.kir", SCALE)]);
    desk.write("x.npy", npy(&[(1_u64 << 60) + 1, 2]));
    for has_driver in [true, false] {
        desk.has_driver = has_driver;
        desk.succeeds("run scale.kir --set T=u64 --arg by=3 --arg x=x.npy --arg y=0,9007199254740993 --out y=y.npy");
        let saved = std::fs::read(desk.folder.path().join("y.npy")).unwrap();
        assert_eq!(saved, npy(&[(3_u64 << 60) + 3, (1 << 53) + 7]));
    }
    desk.has_driver = true;
    desk.succeeds("check scale.kir --set T=f16 -O3");
}

#[cfg(feature = "cli")]
#[test]
fn the_command_gives_no_element_for_the_rest_of_a_word() {
    let desk = crate::desk::Desk::with(&[("scale.kir", SCALE)]);
    let run = desk.succeeds("run scale.kir --set T=u8 --arg by=2 --arg x=1,2,3 --arg y=0,0,1");
    assert_eq!(run.out, "y[3] = 2 4 7\n");
}

#[cfg(feature = "cli")]
#[test]
fn shaders_for_vulkan_run_on_gl() {
    let shader = |declarations: &str, body: &str| {
        format!(
            "#version 450
            #extension GL_EXT_shader_explicit_arithmetic_types : require
            #extension GL_EXT_shader_subgroup_extended_types_int8 : require
            #extension GL_KHR_shader_subgroup_arithmetic : require
            layout(push_constant) uniform Push {{ int m, n; }} pc;
            layout(set = 1, binding = 0) buffer O {{ int64_t o[]; }};
            {declarations} void main() {{ uint t = gl_LocalInvocationIndex; {body} }}"
        )
    };
    let long = "o[0] = o[0] * 4294967295l >> int64_t(pc.m); o[1] = pc.n;";
    let long = shader("layout(local_size_x = 1) in;", long)
        .replace("#extension GL_KHR", "//")
        .replace("#extension GL_EXT_shader_sub", "//");
    let scan = shader("layout(local_size_x = 2) in;", "o[t] = subgroupExclusiveMin(int8_t(o[t]));");
    let desk = crate::desk::Desk::with(&[("long.comp", &long), ("scan.comp", &scan)]);
    for target in ["", " --target gl450"] {
        let arguments = format!("long.comp --arg o=127,0 --arg pc.m=1 --arg n=5{target}");
        assert_eq!(desk.succeeds(&format!("run {arguments}")).out, "o[2] = 272730423232 5\n");
        desk.succeeds(&format!("check {arguments}"));
    }
    desk.succeeds("scan.comp --target es320 -o words.comp");
    let run = desk.succeeds("run words.comp --interpret --arg O=5,0,6,0");
    assert!(run.out.ends_with("= 127 0 5 0\n"), "{}", run.out);
}

#[test]
fn a_packed_block_counts_its_row_major_matrices() {
    use kerneline::ir::interpret::{self, Binding, Data};
    let text = "#version 450
        #extension GL_EXT_shader_16bit_storage : require
        layout(local_size_x = 1) in;
        layout(std430, row_major, binding = 0) buffer B { int count; uint16_t small; mat2x3 m[]; };
        void main() { count = m.length() + int(small); }";
    let mut options = Options::default();
    (options.target, options.strict) = (Some(kerneline::Version::ES310), true);
    let output =
        kerneline::compile(&Source::new("k.comp", Language::Glsl, text), &options).unwrap();
    let written = Source::new("es.comp", Language::Glsl, output.shaders[0].glsl.as_str());
    let dispatches = kerneline::read(&written, &options).unwrap().dispatches().unwrap();
    let mut data = Data::default();
    data.bind(Binding::Storage(0), [0; 2 + 4 * 6]);
    interpret::run_all(&dispatches, &mut data, &Default::default()).unwrap();
    assert_eq!(data.words(&Binding::Storage(0)).unwrap()[0], 4);
}

/// What a kernel leaves in the array after `x`, which starts as zeros, on ES and in the interpreter.
#[track_caller]
fn leaves(parameters: &str, body: &str, x: &[u32], expected: &[u32]) {
    let text = format!("kernel k({parameters}) {{ {body} }}");
    let mut data = Data::default();
    data.bind(Binding::Storage(0), x.iter().copied());
    data.bind(Binding::Storage(1), vec![0; expected.len()]);
    let module = kerneline::read(&Source::new("k.kir", Language::Kir, text), &Options::default());
    let (module, mut interpreted) = (module.unwrap(), data.clone());
    interpret::run(&module.kernel, &mut interpreted, &Default::default()).unwrap();
    assert_eq!(interpreted.words(&Binding::Storage(1)), Some(expected));
    let Some(device) = support::device(Api::Es) else { return };
    device.compile(&module, &Options::default()).unwrap().run(&mut data).unwrap();
    assert_eq!(data.words(&Binding::Storage(1)), Some(expected));
}

#[test]
fn vectors_of_long_integers_multiply_by_words_of_ones() {
    let long = "x: vec2<u64>[1], y: mut vec2<u64>[1]";
    leaves(long, "forall { y[0] = x[0] * 4294967297u64; }", &[1, 2, 3, 4], &[1, 3, 3, 7]);
    leaves(long, "forall { y[0] = x[0] * 4294967295u64; }", &[2, 0, 0, 0], &[!1, 1, 0, 0]);
}

#[test]
fn an_index_may_be_shifted_by_a_count_of_any_width() {
    let body = "forall i in 0..4 { y[i] = x[i >> 1u8] + x[i >> 2i64]; }";
    leaves("x: i32[2], y: mut i32[4]", body, &[1, 10], &[2, 2, 11, 11]);
}

#[test]
fn iterations_may_meet_in_a_bool_and_in_a_matrix() {
    let any = "forall i in 0..3 { y[0] |= x[i]; y[1] &= x[i]; }";
    leaves("x: bool[3], y: mut bool[2]", any, &[0, 1, 0], &[1, 0]);
    let [one, two, three] = [1.0_f32, 2.0, 3.0].map(f32::to_bits);
    let sum = "forall i in 0..2 { y[0][1].x += x[i]; }";
    leaves("x: f32[2], y: mut mat2x2<f32>[1]", sum, &[one, two], &[0, 0, three, 0]);
}

#[test]
fn narrow_tiles_count_as_the_words_that_hold_them() {
    let text = "kernel k(a: u8[m, k], b: u8[k, n], c: mut u8[m, n]) workgroup(16, 8) {
        forall i in 0..m, j in 0..n { var s = 0u8; for p in 0..k { s += a[i, p] * b[p, j]; } c[i, j] = s; }
    }";
    let staged = |tile: u32| {
        let mut options = Options::default();
        options.schedule.prefetches =
            ["a", "b"].map(|it| format!("{it}::{tile}").parse().unwrap()).into();
        kerneline::compile(&Source::new("k.kir", Language::Kir, text), &options)
    };
    assert!(staged(256).unwrap_err().to_string().contains("shared memory"));
    assert!(staged(16).unwrap().to_json().contains("\"shared_bytes\": 1536"));
}
