//! Chains of filters in `.kir`, through the command.

use image::ColorType;
use kerneline::runtime::{Api, Dispatch, TextureShape};
use kerneline::{Language, Options, Source};

use crate::desk::Desk;
use crate::support;

const SHARPEN: &str = include_str!("../../examples/sharpen.kir");

const SHIFT: &str = "
kernel shift(src: sampler<f32, d2>[h, w], dst: mut image<f32, d2, rgba8unorm>[h, w], from: i32, to: i32) {
    forall y in 0..h, x in 0..w - 1 { dst[y, x + to] = src[y, x + from]; }
}";

/// Five by three pixels of grey, with a step after the second column, and a curve that inverts.
fn desk() -> Desk {
    let desk = Desk::with(&[("sharpen.kir", SHARPEN), ("shift.kir", SHIFT)]);
    let row = [80, 80, 160, 160, 160].map(|grey| [grey; 3]);
    desk.save_png("in.png", [5, 3], ColorType::Rgb8, &row.as_flattened().repeat(3));
    desk.save_png("curve.png", [2, 1], ColorType::Rgb8, &[255, 255, 255, 0, 0, 0]);
    desk
}

#[test]
fn a_chain_gives_the_same_picture_fused_and_as_written() {
    let (desk, data) = (desk(), "sharpen.kir --arg photo=in.png --arg curve=curve.png");
    for flags in ["-O3", "-O0", "-O3 --interpret"] {
        desk.succeeds(&format!("run {flags} {data} --out dst=out.png"));
        let picture = desk.picture("out.png").into_rgba8();
        assert_eq!(picture.dimensions(), (5, 3));
        // Beside the step the blur is 20 off, and the mask moves 30 the other way.
        for (x, sharp) in (0..).zip([80_u8, 50, 190, 160, 160]) {
            let red = picture.get_pixel(x, 1)[0];
            assert!(red.abs_diff(255 - sharp) <= 1, "{flags}: {red} in column {x}");
        }
    }
    desk.succeeds(&format!("check -O3 {data}"));
    let glsl = desk.succeeds("-O3 --strict sharpen.kir").out;
    assert!(glsl.contains("dispatch 2 of 2") && !glsl.contains("image2D soft"), "{glsl}");
}

#[test]
fn indices_and_sizes_are_checked() {
    let (desk, run) = (desk(), "run shift.kir --arg src=in.png");
    desk.succeeds(&format!("{run} --arg from=1 --arg to=1"));
    desk.fails(&format!("{run} --arg from=2 --arg to=0"), "`src");
    desk.fails(&format!("{run} --arg from=0 --arg to=-1"), "`dst");
    desk.fails(&format!("{run} --arg dst=curve.png"), "`h` is 3 in `src`");
}

#[test]
fn a_texture_of_another_size_is_refused() {
    let Some(device) = support::device(Api::Es) else { return };
    let (source, options) = (Source::new("k.kir", Language::Kir, SHIFT), Options::default());
    let pipeline = device.compile(&kerneline::read(&source, &options).unwrap(), &options).unwrap();
    let format = kerneline::ir::ImageFormat::named("rgba8unorm").unwrap();
    let small = device.blank_texture(TextureShape::d2(4, 3), format).unwrap();
    let dispatch = Dispatch::new(pipeline.programs().next().unwrap(), [1; 3]);
    let error = dispatch.uniform("h", 3).uniform("w", 5).texture(0, &small).run().unwrap_err();
    assert!(error.to_string().contains("`src` must be 5 by 3, but was given a texture of 4 by 3"));
}

#[test]
fn check_states_the_size_of_its_subgroups() {
    // Only subgroups of at most four keep the index in bounds.
    let kernel = "kernel k(y: mut u32[4]) workgroup(8) { atomic_add(y[subgroup_index()], 1); }";
    let desk = Desk::with(&[("k.kir", kernel)]);
    let said = desk.succeeds("check --interpret --subgroup-size 4 k.kir").out;
    assert!(said.contains("subgroups have 4 invocations"), "{said}");
    desk.fails("check --interpret k.kir", "out of bounds");
}
