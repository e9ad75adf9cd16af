//! Programs of images: which filters fuse, and that a forwarded texel keeps its rounding.

use kerneline_ir::interpret::{self, Check, Data};
use kerneline_ir::{ImageFormat, Kernel, Space, text};
use kerneline_passes::{Coarsening, Level, Limits, Settings, dispatches, optimize_program};

const EACH: &str = "forall y in 0..h, x in 0..w";

fn program(steps: &str) -> Kernel {
    let source = format!(
        "kernel test(
            src: sampler<f32, d2>[h, w], dst: mut image<f32, d2, rgba32float>[h, w],
            seen: mut image<f32, d2, rgba8unorm>[h, w], one: mut image<f32, d2, r32float>[h, w],
            count: mut i32[]
        ) {{ {} }}",
        steps.replace("each", EACH)
    );
    text::parse(&source, 0).unwrap()[0].lower(&Default::default()).unwrap()
}

/// The names of the images of each dispatch at `-O3`, whose results must be those of the steps as written.
#[track_caller]
fn images(steps: &str) -> Vec<String> {
    let (program, mut settings) = (program(steps), Settings::default());
    settings.level = Level::O3;
    settings.schedule.coarsening = Some(Coarsening { factors: [1; 3], strided: [false; 3] });
    let optimized = optimize_program(program.clone(), &settings).unwrap();
    let kernels = Vec::from_iter(optimized.into_iter().map(|(kernel, _)| kernel));
    let (written, data) = (dispatches(&program, &Limits::ES).unwrap(), Data::sample(&program, 1));
    if let Err(failure) = interpret::compare_all(&written, &kernels, &data, &Check::default()) {
        panic!("{failure}, in {steps}");
    }
    let names = |kernel: &Kernel| {
        let images = kernel.memories.values().filter(|data| data.space == Space::Image);
        Vec::from_iter(images.map(|data| &*data.name)).join(" ")
    };
    kernels.iter().map(names).collect()
}

#[test]
fn a_forwarded_texel_is_rounded_as_its_format_would() {
    let names = "rgba8unorm rgba8snorm rg16unorm rgb10a2unorm rgba16float r16float r32float rgba8uint rg16sint";
    for name in names.split(' ') {
        let scalar = ImageFormat::named(name).unwrap().scalar();
        let value = match name.contains("int") {
            true => format!("{scalar}(i32(src[y, x] * 1e5) - 40000)"),
            false => "src[y, x] * 2.7 - 1.3".to_owned(),
        };
        let steps = format!(
            "var t: image<{scalar}, d2, {name}>[h, w];
             each {{ t[y, x] = {value}; }} each {{ dst[y, x] = f32(t[y, x]); }}"
        );
        assert_eq!(images(&steps), ["dst"], "{name}");
    }
}

#[test]
fn pointwise_filters_fuse_and_others_stay_apart() {
    let first = "each { seen[y, x] = src[y, x] * 0.9; }";
    for (rest, expected) in [
        ("each { dst[y, x] = seen[vec2(x, y)] * 2.0; }", &["dst seen"][..]),
        ("forall x in 0..w, y in 0..h { dst[y, x] = seen[y, x]; }", &["dst seen"]),
        ("each { dst[y, x] = seen[y, x] + seen[y, max(x - 1, 0)]; }", &["seen", "dst seen"]),
        ("each { dst[y, x] = seen[h - 1 - y, x]; }", &["seen", "dst seen"]),
        ("each { count[] += i32(seen[y, x].r > 0.5); }", &["seen", "seen"]),
    ] {
        let mut found = images(&format!("{first} {rest}"));
        found.retain(|names| !names.is_empty());
        assert_eq!(found, expected, "{rest}");
    }
}

#[test]
fn only_an_image_of_one_word_is_both_read_and_written() {
    for (image, dispatches) in [("seen", 2), ("one", 1)] {
        let (load, store) = (
            format!("each {{ dst[y, x] = {image}[y, x]; }}"),
            format!("each {{ if x > 2 {{ {image}[y, x] = src[y, x]; }} }}"),
        );
        assert_eq!(images(&format!("{store} {load}")).len(), dispatches, "{image}");
        assert_eq!(images(&format!("{load} {store}")).len(), dispatches, "{image}");
    }
}

#[test]
fn no_fused_step_has_more_images_than_a_device_must_allow() {
    let chain = |read: &str| {
        let stage = |at: usize| {
            let from =
                if at == 0 { "src[y, x]".to_owned() } else { format!("t{}[{read}]", at - 1) };
            format!("each {{ t{at}[y, x] = {from} * 0.9; }}")
        };
        let declare = |at| format!("var t{at}: image<f32, d2, rgba16float>[h, w];");
        let steps = String::from_iter((0..6).map(declare).chain((0..6).map(stage)));
        images(&format!("{steps} each {{ dst[y, x] = t5[{read}]; }}"))
    };
    assert_eq!(chain("y, x"), ["dst"]);
    assert!(chain("y, w - 1 - x").iter().all(|names| names.split(' ').count() <= 4));
}

#[test]
fn iterations_that_meet_at_a_texel_are_an_error() {
    let error = |steps| dispatches(&program(steps), &Limits::ES).err().map(|error| error.message);
    let race = error("each { one[y, x] = one[y, max(x - 1, 0)]; }").unwrap();
    assert!(
        race.starts_with("one iteration writes `one[0, 0]` here while another reads"),
        "{race}"
    );
    assert!(error("each { dst[y, x / 2] = src[y, x]; }").is_some());
    assert_eq!(error("each { dst[y, x / 2] = src[y, x / 2]; }"), None);
    assert_eq!(error("each { one[y, x] = one[y, x] * 2.0; }"), None);
}
