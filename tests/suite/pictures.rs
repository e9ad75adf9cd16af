//! The command on PNG and JPEG files, against values that are worked out here.

use image::{ColorType, DynamicImage, ImageFormat};
use kerneline::runtime::{Api, Order};

use crate::desk::Desk;
use crate::support;

const PALETTE: &[u8] = include_bytes!("../pictures/palette.png");
/// Black and then white along its 16 by 8 pixels, and to be turned clockwise.
const TURNED: &[u8] = include_bytes!("../pictures/turned.jpg");

impl Desk {
    pub fn save_png(&self, name: &str, [width, height]: [u32; 2], color: ColorType, bytes: &[u8]) {
        let path = self.folder.path().join(name);
        image::save_buffer_with_format(path, bytes, width, height, color, ImageFormat::Png)
            .unwrap();
    }

    pub fn picture(&self, name: &str) -> DynamicImage {
        image::open(self.folder.path().join(name)).unwrap()
    }
}

/// A shader that runs `body` for each texel `at` of `dst`, which has this format.
fn filter(inputs: &str, format: &str, body: &str) -> String {
    format!(
        "#version 310 es
layout(local_size_x = 4, local_size_y = 2) in;
precision highp sampler2D; precision highp sampler3D; precision highp image2D;
{inputs}
layout({format}, binding = 1) writeonly uniform image2D dst;
void main() {{
    ivec2 at = ivec2(gl_GlobalInvocationID.xy), size = imageSize(dst);
    if (any(greaterThanEqual(at, size))) return;
    {body}
}}"
    )
}

/// One that stores an expression of the sampler `src`, which leaves its binding to the host.
fn map(format: &str, expression: &str) -> String {
    filter("uniform sampler2D src;", format, &format!("imageStore(dst, at, {expression});"))
}

const FETCH: &str = "texelFetch(src, at, 0)";

#[test]
fn all_four_commands_take_a_picture_alone() {
    let body = "ivec2 below = ivec2(at.x, min(at.y + 1, size.y - 1));
        imageStore(dst, at, mix(imageLoad(src, at), imageLoad(src, below), share));";
    let inputs = "//! size small w=9 h=5\n//! uniform share 0.25
//! image 0 rgba8 w h random\n//! image 1 rgba8 w h zero\n//! groups up(w,4) up(h,2) 1
uniform float share; layout(rgba8, binding = 0) readonly uniform image2D src;";
    let desk = Desk::with(&[("blur.comp", &filter(inputs, "rgba8", body))]);
    let pixel = |x: u32, y: u32| [40 * x, 100 * y, 4 * x * y, 255].map(|it| it as u8);
    let pixels = (0..3).flat_map(|y| (0..7).flat_map(move |x| pixel(x, y).into_iter().take(3)));
    desk.save_png("in.png", [7, 3], ColorType::Rgb8, &Vec::from_iter(pixels));
    let notes = desk.succeeds("run blur.comp --arg src=in.png --out dst=out.png").err;
    assert!(notes.contains("`dst` is 7 by 3") && notes.contains("2,2,1 workgroups"), "{notes}");
    let blurred = desk.picture("out.png").into_rgba8();
    assert_eq!(blurred.dimensions(), (7, 3));
    for (x, y, found) in blurred.enumerate_pixels() {
        let [here, below] = [y, 2.min(y + 1)].map(|y| pixel(x, y).map(u32::from));
        assert_eq!(found.0.map(u32::from), [0, 1, 2, 3].map(|at| (3 * here[at] + below[at]) / 4));
    }
    desk.succeeds("run blur.comp --out dst=lines.png --interpret");
    assert_eq!(desk.picture("lines.png").into_rgba8().dimensions(), (9, 5));
    desk.fails("run blur.comp --size small --arg src=in.png --interpret", "expect 9 by 5");
    desk.fails("run blur.comp --arg src=in.png --out dst=in.png --interpret", "is an input");
    desk.fails("run blur.comp --arg src=in.png --out dst=out.jpg --interpret", "end it in .png");
    if support::device(Api::Es).is_some() {
        let checked = desk.succeeds("check blur.comp --arg src=in.png").out;
        assert!(checked.contains("stores 21 -> 21"), "{checked}");
        assert!(checked.contains("same results as the interpreter"), "{checked}");
        assert!(
            desk.succeeds("bench blur.comp --arg src=in.png --budget 0").out.contains("optimized")
        );
        assert!(desk.succeeds("tune blur.comp --arg src=in.png --budget 0").out.contains("winner"));
    }
}

#[test]
fn each_kind_of_picture_reads_as_a_viewer_shows_it() {
    let desk = Desk::with(&[("copy.comp", &map("rgba32f", FETCH))]);
    let deep = [1_u16, 65534].map(u16::to_ne_bytes).concat();
    desk.save_png("grey.png", [2, 1], ColorType::L8, &[3, 200]);
    desk.save_png("veiled.png", [2, 1], ColorType::La8, &[3, 4, 200, 255]);
    desk.save_png("deep.png", [2, 1], ColorType::L16, &deep);
    desk.write("palette.png", PALETTE);
    desk.write("really-a-jpeg.png", TURNED);
    let copy = |name: &str| {
        desk.succeeds(&format!("run copy.comp --arg src={name} --out dst=out.png --interpret"));
        desk.picture("out.png").into_rgba16()
    };
    let widened = |bytes: [u16; 8]| bytes.map(|byte| 257 * byte);
    assert_eq!(*copy("grey.png"), widened([3, 3, 3, 255, 200, 200, 200, 255]));
    assert_eq!(*copy("veiled.png"), widened([3, 3, 3, 4, 200, 200, 200, 255]));
    assert_eq!(*copy("palette.png"), widened([200, 100, 50, 255, 10, 20, 30, 0]));
    assert_eq!(*copy("deep.png"), [1, 1, 1, 65535, 65534, 65534, 65534, 65535]);
    let upright = copy("really-a-jpeg.png");
    assert_eq!(upright.dimensions(), (8, 16));
    assert!(upright[(7, 0)][0] < 1000 && upright[(0, 15)][0] > 64000);
}

#[test]
fn sizes_follow_from_where_the_kernel_reads_and_writes() {
    let planes =
        "layout(binding = 0) uniform sampler2D luma; layout(binding = 1) uniform sampler2D chroma;";
    let merge = "imageStore(dst, at, vec4(texelFetch(luma, at, 0).r, texelFetch(chroma, at / 2, 0).rg, 1.0));";
    let scatter = "imageStore(dst, at * size.x % 5, texelFetch(src, at * size.y % 3, 0));";
    let desk = Desk::with(&[
        ("merge.comp", &filter(planes, "rgba8", merge)),
        ("halve.comp", &map("rgba8", "texelFetch(src, 2 * at + 1, 0)")),
        ("flip.comp", &map("rgba8", "texelFetch(src, at.yx, 0)")),
        ("scatter.comp", &filter("uniform sampler2D src;", "rgba8", scatter)),
    ]);
    desk.save_png("y.png", [11, 4], ColorType::L8, &Vec::from_iter(0..44));
    desk.save_png("uv.png", [6, 2], ColorType::La8, &Vec::from_iter(100..124));
    let run = |line: &str| {
        desk.succeeds(&format!("run {line} --out dst=out.png --interpret"));
        desk.picture("out.png").into_rgba8()
    };
    let merged = run("merge.comp --arg luma=y.png --arg chroma=uv.png");
    assert_eq!((merged.dimensions(), merged[(10, 3)].0), ((11, 4), [43, 122, 123, 255]));
    let halved = run("halve.comp --arg src=y.png");
    assert_eq!((halved.dimensions(), halved[(4, 1)][0]), ((5, 2), 42));
    let flipped = run("flip.comp --arg src=y.png");
    assert_eq!((flipped.dimensions(), flipped[(2, 10)][0]), ((4, 11), 32));
    desk.fails(
        "run merge.comp --arg luma=y.png --arg chroma=y.png --interpret",
        "`chroma` (`y.png`) is 11 by 4, but 6 by 2 would suit `luma`",
    );
    for how in ["", " --interpret"] {
        let line = format!("run flip.comp --arg src=uv.png --arg dst=zeros:6x3{how}");
        desk.fails(&line, "`src` is `uv.png`");
    }
    desk.fails("run scatter.comp --arg src=y.png --interpret", "give --groups");
}

#[test]
fn a_kernels_extents_come_from_its_picture() {
    let text = "kernel k(a: sampler<f32, d2>[h, w], b: sampler<f32, d2>[h, w], dst: mut image<f32, d2, rgba8unorm>[h, w / 2]) {
        var sum: image<f32, d2, rgba16float>[h, w];
        forall y in 0..h, x in 0..w { sum[y, x] = a[y, x] + b[y, x]; }
        forall y in 0..h, x in 0..w / 2 { dst[y, x] = (sum[y, 2 * x] + sum[y, 2 * x + 1]) / 4.0; }
    }";
    let desk = Desk::with(&[("mean.kir", text)]);
    desk.save_png("in.png", [4, 1], ColorType::L8, &[10, 20, 100, 200]);
    desk.write("small.png", PALETTE);
    desk.succeeds("run mean.kir --arg a=in.png --arg b=in.png --out dst=out.png");
    assert_eq!(*desk.picture("out.png").into_rgba8(), [15, 15, 15, 255, 150, 150, 150, 255]);
    desk.fails(
        "run mean.kir --arg a=in.png --arg b=small.png --interpret",
        "`small.png`: `w` is 4",
    );
}

#[test]
fn the_flags_choose_the_sampler_and_the_transfer_function() {
    let Some(_) = support::device(Api::Es) else { return };
    let shifted = "textureLod(src, (vec2(at) + vec2(0.75, 0.5)) / vec2(size), 0.0)";
    let desk = Desk::with(&[("shift.comp", &map("rgba8", shifted))]);
    desk.save_png("in.png", [2, 1], ColorType::L8, &[0, 200]);
    let reds = |flags: &str| {
        desk.succeeds(&format!("run shift.comp --arg src=in.png --out dst=out.png{flags}"));
        Vec::from_iter(desk.picture("out.png").into_rgba8().pixels().map(|pixel| pixel[0]))
    };
    assert_eq!(reds(""), [50, 200]);
    assert_eq!(reds(" --sampler src=repeat"), [50, 150]);
    assert_eq!(reds(" --sampler src=nearest"), [0, 200]);
    // 200 is 0.578 in linear light, and a quarter of that is 106 in sRGB.
    assert_eq!(reds(" --srgb src --srgb dst"), [106, 200]);
    desk.fails("run shift.comp --arg src=in.png --sampler dst=nearest --interpret", "no sampler");
}

#[test]
fn nothing_is_lost_in_silence() {
    let load = "imageStore(dst, at, 2.0 * imageLoad(src, at));";
    let red = filter("layout(r32f, binding = 0) readonly uniform image2D src;", "r32f", load);
    let desk = Desk::with(&[("double.comp", &red)]);
    desk.save_png("colour.png", [1, 1], ColorType::Rgb8, &[1, 2, 3]);
    desk.save_png("grey.png", [2, 1], ColorType::Rgb8, &[1, 1, 1, 204, 204, 204]);
    let run = "run double.comp --interpret --out dst=out.png --arg src=";
    desk.fails(&format!("{run}colour.png"), "`colour.png`: r32f would drop some of its channels");
    desk.fails(&format!("{run}grey.png"), "the texel (1, 0) holds 1.6");
    assert!(!desk.folder.path().join("out.png").exists());
    desk.succeeds(&format!("{run}grey.png --clip"));
    assert_eq!(**desk.picture("out.png").as_luma16().unwrap(), [514, 65535]);
}

#[test]
fn a_wrong_or_damaged_file_is_named() {
    let lookup = "imageStore(dst, at, texelFetch(src, ivec3(at, 0), 0));";
    let desk = Desk::with(&[
        ("copy.comp", &map("rgba8", FETCH)),
        ("table.comp", &filter("uniform sampler3D src;", "rgba8", lookup)),
    ]);
    let mut flipped = PALETTE.to_vec();
    flipped[PALETTE.len() - 20] ^= 1;
    for (name, bytes, cause) in [
        ("short.png", &PALETTE[..PALETTE.len() - 20], "expected a whole PNG picture"),
        ("flipped.png", &flipped, "expected a whole PNG picture"),
        ("short.jpg", &TURNED[..TURNED.len() - 4], "expected a whole JPEG picture"),
        ("empty.png", b"", "expected a PNG, a JPEG or a .npy file"),
        ("a.gif", b"GIF89a", "it is a picture in GIF"),
        ("film.png", include_bytes!("../pictures/animated.png"), "it is an animation"),
    ] {
        desk.write(name, bytes);
        desk.fails(
            &format!("run copy.comp --interpret --arg src={name}"),
            &format!("`{name}`: {cause}"),
        );
    }
    desk.write("plane.png", PALETTE);
    desk.fails(
        "run table.comp --interpret --arg src=plane.png",
        "`plane.png`: it is one picture of 2 by 1: expected a .npy file of shape [depth, height",
    );
    desk.save("row.npy", &[2], Order::C, &[0.0, 1.0]);
    desk.fails("run copy.comp --interpret --arg src=row.npy", "`row.npy`: its shape is [2]");
}
