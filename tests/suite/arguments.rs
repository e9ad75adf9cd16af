//! The data of `glsl-dump run`: nothing is guessed, narrowed or lost in silence.

use std::fs::{self, File};

use kerneline::ir::Scalar;
use kerneline::runtime::{Api, Npy, Order};

use crate::desk::Desk;
use crate::support;

const DOUBLE: &str =
    "kernel k(x: f32[n], y: mut f32[n]) { forall i in 0..n { y[i] = 2.0 * x[i]; } }";

impl Desk {
    /// Saves an array of one of NumPy's types, such as `<u2`.
    pub fn save_as(&self, name: &str, dtype: &str, shape: &str, bytes: &[u8]) {
        let header =
            format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape})}}\n");
        self.write(
            name,
            [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), bytes].concat(),
        );
    }
}

/// A shader of one invocation.
fn shader(declarations: &str, body: &str) -> String {
    format!("#version 430\nlayout(local_size_x = 1) in;\n{declarations}\nvoid main() {{ {body} }}")
}

#[test]
fn an_array_that_is_read_before_it_is_written_must_be_given() {
    let scale = DOUBLE.replace("= 2.0 *", "*=");
    let block = "layout(std430, binding = 0) buffer B { float x[2]; float y[2]; };";
    let desk = Desk::with(&[
        ("scale.kir", &scale),
        ("add.kir", &DOUBLE.replace("= 2.0 *", "+=")),
        ("right.comp", &shader(block, "y[1] = 3.0; y[int(x[0])] *= x[1];")),
        ("wrong.comp", &shader(block, "y[0] = 3.0; y[int(x[0])] *= x[1];")),
    ]);
    desk.fails("run scale.kir --arg x=1,2,3", "`y` is read and not given");
    desk.fails("run scale.kir --arg x=1,2,3", "scale.kir:1:");
    assert_eq!(desk.succeeds("run scale.kir --arg x=1,2 --arg y=3,4").out, "y[2] = 3 8\n");
    assert_eq!(desk.succeeds("run add.kir --arg x=1,2").out, "y[2] = 1 2\n");
    assert_eq!(desk.succeeds("run right.comp --arg x=1,2").out, "y[2] = 0 6\n");
    desk.fails("run wrong.comp --arg x=1,2", "loads `y[1]` before anything has written it");
}

#[test]
fn a_type_parameter_follows_the_widest_float() {
    let text = "kernel k<T>(a: T[n], b: T[n], o: mut T[n]) { forall i in 0..n { o[i] = sqrt(a[i] * b[i]); } }";
    let desk = Desk::with(&[("root.kir", text)]);
    desk.save_as("a.npy", "<f4", "1,", &1_f32.to_le_bytes());
    desk.save("b.npy", &[1], Order::C, &[2.0]);
    desk.succeeds("run root.kir --arg a=a.npy --arg b=b.npy --out o=o.npy");
    let root = Npy::read(File::open(desk.folder.path().join("o.npy")).unwrap()).unwrap();
    assert!(root.holds(Scalar::F64));
    assert!((root.numbers(0).next().unwrap() - 2_f64.sqrt()).abs() < 1e-15);
    let narrowed = desk.succeeds("run root.kir --arg a=a.npy --arg b=b.npy --set T=f32");
    assert!(narrowed.err.contains("`b` is converted from float64 to f32"));
    desk.save_as("odd.npy", "<i4", "1,", &16_777_217_i32.to_le_bytes());
    desk.fails("run root.kir --arg a=odd.npy --arg b=a.npy", "16777217, which doesn't fit in f32");
}

#[test]
fn small_integers_in_a_normalized_image_are_normalized() {
    let halve = |format: &str| {
        let images = format!(
            "layout({format}, binding = 0) uniform image2D a; layout(rgba32f, binding = 1) uniform image2D b;"
        );
        shader(&images, "imageStore(b, ivec2(0), imageLoad(a, ivec2(0)) * 0.5);")
    };
    let words = [0_u16, 257, 32896, 65535].map(u16::to_le_bytes).concat();
    let unorm = [0.0, 0.5 / 255.0, 64.0 / 255.0, 0.5];
    for (format, dtype, bytes, right) in [
        ("rgba8", "|u1", &[0, 1, 128, 255][..], unorm),
        ("rgba16", "<u2", &words, unorm),
        ("rgba8_snorm", "|i1", &[0, 127, 129, 128], [0.0, 0.5, -0.5, -0.5]),
        ("rgba32f", "|u1", &[0, 1, 128, 255], [0.0, 0.5, 64.0, 127.5]),
    ] {
        let desk = Desk::with(&[("halve.comp", &halve(format))]);
        desk.save_as("a.npy", dtype, "1, 1, 4", bytes);
        desk.succeeds("run halve.comp --arg a=a.npy --arg b=zeros:1x1 --out b=b.npy");
        let found = desk.load("b.npy").1;
        assert!((0..4).all(|at| (found[at] - right[at]).abs() < 1e-7), "{format}: {found:?}");
    }
    let desk = Desk::with(&[("halve.comp", &halve("rgba8"))]);
    desk.save("a.npy", &[1, 1], Order::C, &[128.0]);
    desk.fails("run halve.comp --arg a=a.npy --arg b=zeros:1x1", "outside the format's range");
}

#[test]
fn blocks_without_a_stated_layout_are_filled_as_the_driver_lays_them_out() {
    let plain = shader("layout(binding = 0) buffer B { float a[]; };", "a[1] = a[0] + 10.0;");
    let nested = shader(
        "struct S { float f; vec2 g[2]; };
         layout(binding = 0) uniform U { float w[3]; mat2 m; S s[2]; } u;
         layout(packed, binding = 0) buffer B { float unused; S t[2]; float a[]; };",
        "a[1] = u.w[2]; a[2] = u.m[1][0]; a[3] = u.s[1].g[1].y + t[1].f;",
    );
    let desk = Desk::with(&[("plain.comp", &plain), ("nested.comp", &nested)]);
    let given =
        "--arg w=1,2,3 --arg m=4,5,6,7 --arg s=0,0,0,0,0,0,0,0,0,8 --arg t=0,0,0,0,0,10,0,0,0,0";
    for (line, right) in [("plain.comp", "1 11 3 4"), (&format!("nested.comp {given}"), "1 3 6 18")]
    {
        let line = format!("{line} --arg a=1,2,3,4 --groups 1");
        for way in ["", " --interpret"] {
            assert_eq!(desk.succeeds(&format!("run {line}{way}")).out, format!("a[4] = {right}\n"));
        }
        let checked = desk.succeeds(&format!("check {line}")).out;
        assert!(
            support::device(Api::Desktop).is_none() || checked.ends_with("as the interpreter\n")
        );
    }
}

#[test]
fn no_output_replaces_an_input_or_takes_another_format_s_name() {
    let schedule = include_str!("../formats/v1.schedule");
    let desk = Desk::with(&[("double.kir", DOUBLE), ("best.schedule", schedule)]);
    desk.save("a.npy", &[2], Order::C, &[1.0, 2.0]);
    let before = fs::read(desk.folder.path().join("a.npy")).unwrap();
    for line in [
        "run double.kir --arg x=a.npy --arg y=a.npy --out y=./a.npy",
        "tune double.kir --arg y=a.npy -o a.npy",
        "tune double.kir --schedule best.schedule -o best.schedule",
    ] {
        desk.fails(line, "is an input");
    }
    assert_eq!(fs::read(desk.folder.path().join("a.npy")).unwrap(), before);
    desk.fails("run double.kir --arg x=a.npy --out y=x.png", "promises a picture");
    assert!(!desk.folder.path().join("x.png").exists());
}

#[test]
fn an_archive_is_named_as_one() {
    let desk = Desk::with(&[("double.kir", DOUBLE), ("x.npz", "PK\x03\x04 and so on")]);
    desk.fails("run double.kir --arg x=x.npz", "it is an .npz archive");
}
