//! Filtered reads and gathers, and what a device may make of them.

use super::read;
use crate::interpret::{Binding, Data, Expected, Options, Texture, run};
use crate::{ImageFormat, Kernel};

const OUT: Binding = Binding::Image(0);

/// A kernel that stores one lookup. The red of texel (x, y, z) is x + 10 y + 100 z, and each other
/// channel is 1000 more than the one before.
fn lookup(shape: &str, call: &str, sampler: &str) -> (Kernel, Data) {
    let kernel = read(&format!(
        "kernel k() workgroup(1) {{
            texture t: sampler<f32, {shape}> @binding(0);
            image out: image<f32, d2, rgba32float> @binding(0);
            out[vec2(0)] = texture_{call};
        }}"
    ));
    let mut texture = Texture::new([4, 2, if shape == "d2" { 1 } else { 2 }, 1]);
    texture.sampler = sampler.parse().unwrap();
    let red = |at: u32| at % 4 + at / 4 % 2 * 10 + at / 8 * 100;
    let words =
        (0..32 * texture.size[2]).map(|at| ((red(at / 4) + at % 4 * 1000) as f32).to_bits());
    let mut data = Data::default();
    data.bind_texture(Binding::Texture(0), texture, words).bind_texture(OUT, [1; 4], [0; 4]);
    (kernel, data)
}

fn texel(shape: &str, call: &str, sampler: &str) -> Vec<f32> {
    let (kernel, mut data) = lookup(shape, call, sampler);
    run(&kernel, &mut data, &Options::default()).unwrap();
    data.words(&OUT).unwrap().iter().map(|&word| f32::from_bits(word)).collect()
}

#[test]
fn a_sample_follows_the_filter_and_the_wrap_mode() {
    for (shape, call, sampler, red) in [
        ("d2", "sample(t, vec2(0.375, 0.25))", "linear", 1.0),
        ("d2", "sample_level(t, vec2(0.4375, 0.5), 3.0)", "linear", 6.25),
        ("d2", "sample(t, vec2(0.4375, 0.5))", "nearest", 11.0),
        ("d2", "sample(t, vec2(0.0, 0.25))", "linear,clamp", 0.0),
        ("d2", "sample(t, vec2(0.0, 0.25))", "linear,repeat", 1.5),
        ("d2", "sample(t, vec2(-0.25, 0.25))", "linear,mirror", 0.5),
        ("d2", "sample_level_offset(t, vec2(0.125, 0.25), 0.0, vec2(-1, 1))", "repeat", 13.0),
        ("d2", "sample_projective(t, vec3(0.75, 0.5, 2.0))", "linear", 1.0),
        ("d3", "sample(t, vec3(0.25, 0.5, 0.375))", "linear", 30.5),
        ("d2, arrayed", "sample(t, vec3(0.25, 0.25, 0.6))", "linear", 100.5),
        ("d2, arrayed", "sample(t, vec3(0.125, 0.25, 2.0))", "repeat", 100.0),
    ] {
        let wanted = [0.0, 1e3, 2e3, 3e3].map(|more| red + more);
        assert_eq!(texel(shape, call, sampler), wanted, "{call}, {sampler}");
    }
}

#[test]
fn a_gather_takes_one_channel_of_four_texels() {
    let four = "gather_offsets(t, vec2(0.5), vec2(0), vec2(1, 0), vec2(2, 1), vec2(-1, 0))";
    for (call, lanes) in [
        ("gather(t, vec2(0.5))", [11.0, 12.0, 2.0, 1.0]),
        ("gather_offset(t, vec2(0.5), vec2(2, 0), 1)", [1013.0, 1013.0, 1003.0, 1003.0]),
        (four, [1.0, 2.0, 13.0, 0.0]),
    ] {
        assert_eq!(texel("d2", call, "nearest"), lanes, "{call}");
    }
}

/// Whether a device may give this red, beside the interpreter's other channels.
fn allows((kernel, data): (Kernel, Data), red: f32) -> bool {
    let mut actual = data.clone();
    run(&kernel, &mut actual, &Options::default()).unwrap();
    actual.words_mut(&OUT).unwrap()[0] = red.to_bits();
    let expected = Expected::sampled(&[kernel], &data, 1000);
    expected.judge(&OUT, actual.words(&OUT).unwrap()).wrong == 0
}

#[test]
fn a_device_may_misplace_a_sample_by_a_sixteenth_of_a_texel() {
    for (at, sampler, allowed, wrong) in [
        ("0.5, 0.0", "linear", 1.56, 1.6),
        ("0.5, 0.5", "linear", 7.1, 7.3),
        ("0.5, 0.25", "nearest", 1.0, 0.0),
        ("0.375, 0.25", "nearest", 1.0, 1.01),
    ] {
        let case = || lookup("d2", &format!("sample(t, vec2({at}))"), sampler);
        assert!(allows(case(), allowed) && !allows(case(), wrong), "{at}, {sampler}");
    }
}

#[test]
fn a_store_may_round_to_either_neighbour() {
    let stores = |x: f32, red: f32| {
        let kernel = read(&format!(
            "kernel k(out: mut image<f32, d2, rgba8unorm>[1, 1]) {{ forall {{ out[0, 0] = vec4({x:?}); }} }}"
        ));
        let data = Data::sample(&kernel, 0);
        allows((kernel, data), red / 255.0)
    };
    assert!(stores(0.3, 76.0) && stores(0.3, 77.0) && !stores(0.3, 78.0) && !stores(0.3, 74.0));
    assert!(!stores(1.5, 254.0) && !stores(0.0, 1.0));
}

#[test]
fn unsigned_floats_keep_their_few_bits() {
    let format = ImageFormat::named("rg11b10ufloat").unwrap();
    let round = |channel, x: f32| f32::from_bits(format.round(channel, x.to_bits()));
    assert_eq!([round(0, 1.02), round(2, 1.02), round(0, -1.0)], [1.015625, 1.03125, 0.0]);
    assert_eq!([round(1, 1e9), round(2, 1e9), round(3, 0.5)], [65024.0, 64512.0, 1.0]);
}
