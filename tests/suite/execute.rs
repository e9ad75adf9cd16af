//! `glsl-dump run`, `check`, `bench` and `tune`, as a user calls them.

use std::fs::File;

use kerneline::ir::{Scalar, Type};
use kerneline::runtime::{Api, HostArray, Npy, Order};

use crate::desk::Desk;
use crate::dispatcher::MATMUL;
use crate::support;

const PARTICLES: &str = "#version 310 es
layout(local_size_x = 2) in;
struct Particle { vec3 at; int kind; };
layout(std430, binding = 0) buffer Particles { int count; Particle items[]; } all_of;
layout(std140) uniform Step { float weights[2]; };
layout(std430, binding = 3) writeonly buffer Out { vec3 moved[]; };
uniform float scale;
void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i < all_of.count) moved[i] = all_of.items[i].at * scale + weights[all_of.items[i].kind];
}";

impl Desk {
    pub fn save(&self, name: &str, shape: &[usize], order: Order, data: &[f64]) {
        let file = File::create(self.folder.path().join(name)).unwrap();
        HostArray::new(shape, order, data).unwrap().write_npy(file).unwrap();
    }

    pub fn load(&self, name: &str) -> (Vec<usize>, Vec<f32>) {
        let npy = Npy::read(File::open(self.folder.path().join(name)).unwrap()).unwrap();
        assert!(npy.holds(Scalar::F32));
        (npy.shape().into(), npy.to_array(Type::F32).unwrap().to_vec().unwrap())
    }
}

fn matmul_desk() -> Desk {
    let fortran = MATMUL.replace("[m, k]", "[m, k] @fortran").replace("[m, n]", "[m, n] @fortran");
    let desk = Desk::with(&[("matmul.kir", MATMUL), ("fortran.kir", &fortran)]);
    desk.save("a.npy", &[2, 3], Order::Fortran, &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    desk.save("b.npy", &[3, 3], Order::C, &[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 10.0, 0.0, 1.0]);
    desk
}

#[test]
fn run_converts_files_and_allocates_outputs_with_a_driver_or_without() {
    let mut desk = matmul_desk();
    for (file, has_driver) in [("matmul", true), ("fortran", true), ("matmul", false)] {
        desk.has_driver = has_driver;
        let said =
            desk.succeeds(&format!("run {file}.kir --arg a=a.npy --arg b=b.npy --out c=c.npy")).err;
        assert_eq!(desk.load("c.npy"), (vec![2, 3], vec![31.0, 2.0, 3.0, 64.0, 5.0, 6.0]));
        assert!(said.contains("`a` is converted from float64 to f32"), "{said}");
        assert!(has_driver || said.contains("no GL driver"), "{said}");
    }
}

#[test]
fn run_names_what_is_wrong_and_leaves_the_output_file() {
    let desk = matmul_desk();
    desk.save("huge.npy", &[1, 3], Order::C, &[1.0, 1e300, 3.0]);
    let run = |args: &str| format!("run matmul.kir {args} --out c=old.npy");
    desk.write("old.npy", "as it was");
    desk.fails(
        &run("--arg a=a.npy --arg b=a.npy"),
        "`k` is 3 in `a` (axis 1 of [2, 3]), but 2 in `b`",
    );
    desk.fails(&run("--arg a=a.npy"), "`b` needs a value");
    desk.fails(
        &run("--arg a=huge.npy --arg b=b.npy"),
        "`a`: 1e300, at position 1, doesn't fit in f32",
    );
    desk.fails(&run("--arg a=1,2 --arg b=b.npy"), "must have 2 axes");
    desk.fails(&run("--arg z=1"), "the kernel has no `z`");
    desk.fails(&run("--arg a=matmul.kir"), "`matmul.kir`");
    desk.fails(&run("--arg a=a.npy --arg b=b.npy --set k=4"), "`k` is 4 as given, but 3 in `a`");
    assert_eq!(desk.read("old.npy"), "as it was");
}

#[test]
fn run_takes_a_kernel_s_types_from_files_and_its_constants_from_arguments() {
    let text =
        "kernel scale<T>(x: mut T[n], const factor: T) { forall i in 0..n { x[i] *= factor; } }";
    let desk = Desk::with(&[("scale.kir", text)]);
    desk.save("x.npy", &[2], Order::C, &[0.5, 2.0]);
    assert_eq!(desk.succeeds("run scale.kir --arg x=x.npy --arg factor=3").out, "x[2] = 1.5 6\n");
    assert_eq!(
        desk.succeeds("run scale.kir --set T=i32 --arg x=4,5 --arg factor=-1").out,
        "x[2] = -4 -5\n"
    );
}

#[test]
fn run_lays_out_the_members_of_blocks() {
    let desk = Desk::with(&[("move.comp", PARTICLES)]);
    let given = "run move.comp --arg count=3 --arg all_of.items=1,2,3,0,4,5,6,1,7,8,9,0 --arg weights=100,200 --arg scale=2 --groups 2";
    for way in ["", " --interpret"] {
        let printed = desk.succeeds(&format!("{given} --arg moved=zeros:3x3{way}")).out;
        assert_eq!(printed, "moved[3, 3] = 102 104 106 208 210 212 114 116 118\n");
    }
    desk.fails(given, "the size of `moved` is unknown");
    desk.fails(&given.replace("count=3", "count=0.5"), "doesn't fit in i32");
    desk.fails(&given.replace(",9,0", ",9"), "4 numbers for each element");
}

#[test]
fn run_updates_an_image_in_place() {
    let text = "#version 310 es
layout(local_size_x = 2) in;
layout(r32f, binding = 0) uniform highp image2D picture;
void main() { ivec2 at = ivec2(gl_GlobalInvocationID.xy); imageStore(picture, at, imageLoad(picture, at) * 2.0); }";
    let desk = Desk::with(&[("double.comp", text)]);
    desk.save("in.npy", &[1, 2], Order::C, &[1.0, 2.0]);
    desk.succeeds("run double.comp --arg picture=in.npy --out picture=out.npy");
    let (shape, texels) = desk.load("out.npy");
    assert_eq!((shape, texels[0], texels[4]), (vec![1, 2, 4], 2.0, 4.0));
}

#[test]
fn check_passes_a_sound_kernel_and_places_a_fault() {
    let racy = "kernel k(x: mut f32[n]) {\n    forall i in 0..n { x[i * i % 4] = x[i]; }\n}";
    let beyond = racy.replace("x[i * i % 4] = x[i]", "x[i + 1] = 1.0");
    let desk = Desk::with(&[("matmul.kir", MATMUL), ("racy.kir", racy), ("beyond.kir", &beyond)]);
    assert!(
        desk.succeeds("check -O3 matmul.kir --arg m=17")
            .out
            .starts_with("interpreter: same results")
    );
    desk.fails("check matmul.kir --arg m=-1", "`m`: an extent can't be negative");
    desk.fails("check matmul.kir --arg m=2000000000", "is too large to make up");
    desk.fails("check racy.kir", "race");
    desk.fails("check beyond.kir", "out of bounds");
    desk.fails("check beyond.kir", "beyond.kir:2:");
}

#[test]
fn bench_and_tune_take_launch_lines_and_a_later_build_takes_the_schedule() {
    let mut desk = Desk::with(&[("saxpy.comp", include_str!("../../benches/kernels/saxpy.comp"))]);
    if support::device(Api::Es).is_some() {
        let timed = desk.succeeds("bench saxpy.comp --size small --budget 0").out;
        assert!(timed.contains("\noriginal ") && timed.contains("\noptimized "), "{timed}");
        let tuned =
            desk.succeeds("tune saxpy.comp --size small --no-alias --budget 0.3 -o best.schedule");
        assert!(tuned.err.contains("doesn't record --no-alias,"), "{}", tuned.err);
        let table = tuned.out;
        assert!(table.contains("\nwinner: -O") && !table.contains("rejected"), "{table}");
        desk.has_driver = false;
        support::assert_valid_glsl(
            &desk.succeeds("saxpy.comp --no-alias --schedule best.schedule").out,
        );
        desk.fails("bench saxpy.comp", "no GL driver");
    }
    desk.fails("check saxpy.comp --size huge", "only: small, cpu, gpu");
    desk.fails("saxpy.comp --schedule saxpy.comp", "a schedule starts with");
}

#[test]
fn a_vulkan_shader_s_user_is_told_what_differs_from_the_build() {
    let desk = Desk::with(&[("k.comp", include_str!("../shaders/vulkan/specialized.comp"))]);
    desk.fails("check k.comp --target vulkan1.1", "leave out this --target");
    let far = "check k.comp --arg m=1 --arg n=1 --arg k=100000 --arg alpha=1";
    desk.fails(far, "some of the data was made up");
    let own = desk.call(&format!("{far} --arg a=1 --arg b=1 --arg c=1")).err;
    assert!(own.contains("out of bounds") && !own.contains("made up"), "{own}");
    if support::device(Api::Es).is_some() {
        let bench = "bench k.comp --arg m=1 --arg n=1 --arg k=2 --budget 0";
        let notes = |flags: &str| desk.succeeds(&format!("{bench}{flags}")).err;
        assert!(notes("").contains("is other code"));
        assert!(!notes(" --set 0=1 --set 1=1 --set 2=false --set 3=4").contains("is other code"));
    }
}

#[test]
fn the_optimizer_s_warnings_show_once() {
    let desk = matmul_desk();
    if support::device(Api::Es).is_none() {
        return;
    }
    for command in ["run", "check", "bench --budget 0"] {
        let line = format!("{command} matmul.kir --arg a=zeros:2x3 --arg b=zeros:3x2 --prefetch a");
        let warnings =
            |level| desk.succeeds(&format!("{line} {level}")).err.matches("warning").count();
        assert_eq!((warnings("-O0"), warnings("-O2")), (1, 0), "{command}");
    }
}

#[test]
#[cfg(feature = "naga")]
fn run_and_check_take_wgsl() {
    let text = "struct Step { size: u32, factor: f32 }
@group(0) @binding(0) var<storage, read_write> values: array<f32>;
@group(1) @binding(0) var<uniform> params: Step;
@compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < params.size { values[id.x] *= params.factor; }
}";
    let desk = Desk::with(&[("scale.wgsl", text)]);
    let given = "scale.wgsl --arg values=1,2,3 --arg params.size=2 --arg factor=0.5";
    assert_eq!(desk.succeeds(&format!("run {given}")).out, "values[3] = 0.5 1 3\n");
    desk.succeeds(&format!("check {given}"));
}

#[test]
fn an_argument_must_agree_with_what_is_compiled_in() {
    let text = "kernel add(x: mut i32[n], by: i32) { forall i in 0..n { x[i] += by; } }";
    let desk = Desk::with(&[("add.kir", text)]);
    let line = "run add.kir --interpret --arg x=1,2 --set by=4";
    desk.fails(&format!("{line} --arg by=1"), "can't give `by`: --set has fixed it at 4");
    assert_eq!(desk.succeeds(&format!("{line} --arg by=4")).out, "x[2] = 5 6\n");
}

#[test]
fn check_sets_a_double_uniform() {
    let text = "#version 450
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer O { float o[]; };
uniform double b;
void main() { o[0] = float(b); }";
    if support::device(Api::Desktop).is_some() {
        let checked =
            Desk::with(&[("double.comp", text)]).succeeds("check double.comp --arg b=2.5");
        assert_eq!(checked.out.matches("same results").count(), 2, "{}", checked.out);
    }
}
