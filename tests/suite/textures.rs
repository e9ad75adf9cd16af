//! Images and samplers on a device, against values that are worked out here.

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::ir::{Encoding, Filter, ImageFormat, Sampler, Wrap};
use kerneline::runtime::glow::{self, HasContext};
use kerneline::runtime::{Api, Arg, Device, Dispatch, Pipeline, TextureShape};
use kerneline::{Language, Options, Source, args};

use crate::support;

fn format(name: &str) -> ImageFormat {
    ImageFormat::named(name).unwrap()
}

fn compile(device: &Device, text: &str) -> Pipeline {
    let text = format!("#version 310 es\nlayout(local_size_x = 1) in;\n{text}");
    let options = Options::default();
    let module = kerneline::read(&Source::new("k.comp", Language::Glsl, text), &options).unwrap();
    device.compile(&module, &options).unwrap()
}

fn dispatch(pipeline: &Pipeline, groups: [u32; 3]) -> Dispatch {
    Dispatch::new(pipeline.programs().next().unwrap(), groups)
}

#[test]
fn every_format_comes_back_as_it_went() {
    let Some(device) = support::device(Api::Es) else { return };
    let is_norm16 = |it: &ImageFormat| {
        it.bits[0] == 16 && matches!(it.encoding, Encoding::Unorm | Encoding::Snorm)
    };
    for format in ImageFormat::all().filter(|it| device.info().has_norm16 || !is_norm16(it)) {
        // Rows of three texels are not aligned. No such byte makes a NaN or a subnormal.
        let length = 6 * format.bits.map(usize::from).iter().sum::<usize>() / 8;
        let bytes = Vec::from_iter((0..length).map(|at| [0x12, 0x2d, 0xb3, 0x49, 0x9a][at % 5]));
        let texture = device.texture::<u8>(TextureShape::d2(3, 2), format, &bytes).unwrap();
        assert_eq!(texture.read::<u8>().unwrap(), bytes, "{format}");
    }
}

#[test]
fn a_texture_larger_than_one_strip_is_read_whole() {
    let Some(device) = support::device(Api::Desktop) else { return };
    let texels = Vec::from_iter(0..131 * 67 * 30_u32);
    let texture =
        device.texture(TextureShape::d3(131, 67, 30), format("r32uint"), &texels).unwrap();
    assert!(texture.read::<u32>().unwrap() == texels);
}

#[test]
fn one_texture_is_sampled_in_two_ways_at_once() {
    let Some(device) = support::device(Api::Es) else { return };
    let pipeline = compile(
        &device,
        "layout(binding = 1) uniform highp sampler2D ways[2];
         layout(std430, binding = 0) buffer B { vec2 seen[]; };
         void main() {
             vec2 at = vec2(0.375 + 0.5 * float(gl_GlobalInvocationID.x), 0.5);
             seen[gl_GlobalInvocationID.x] = vec2(texture(ways[0], at).r, texture(ways[1], at).r);
         }",
    );
    let ramp = device.texture(TextureShape::d2(2, 1), format("r8unorm"), &[0_u8, 255]).unwrap();
    let (seen, repeated) =
        (device.buffer(&[0_f32; 6]).unwrap(), Sampler::new(Filter::Nearest, Wrap::Repeat));
    let bound = dispatch(&pipeline, [3, 1, 1]).storage(0, &seen).texture(1, &ramp);
    bound.texture(2, &ramp.with_sampler(repeated)).run().unwrap();
    for (seen, right) in
        seen.read::<f32>().unwrap().into_iter().zip([0.25, 0.0, 1.0, 1.0, 1.0, 0.0])
    {
        assert!((seen - right).abs() < 0.005, "{seen} for {right}");
    }
}

const LAYERS_TO_VOLUME: &str = "
    layout(binding = 0) uniform highp isampler2DArray layers;
    layout(rgba16i, binding = 2) writeonly uniform highp iimage3D volume;
    void main() {
        ivec3 at = ivec3(gl_GlobalInvocationID);
        imageStore(volume, at.zyx, texelFetch(layers, at, 0).rgrg * ivec4(1, 1, 100, 100));
    }";

#[test]
fn a_pipeline_binds_the_layers_and_volumes_of_its_data() {
    let Some(device) = support::device(Api::Es) else { return };
    let (mut data, mut layers) = (Data::default(), interpret::Texture::new([2, 1, 3, 1]));
    (data.groups, layers.format) = ([2, 1, 3], Some(format("rg8sint")));
    let texel = |at: i32| [at, -at, 0, 1].map(i32::cast_unsigned);
    data.bind_texture(Binding::Texture(0), layers, (0..6).flat_map(texel));
    let pipeline = compile(&device, LAYERS_TO_VOLUME);
    let missing = pipeline.run(&mut data).unwrap_err().to_string();
    assert_eq!(missing, "no texture is bound to image unit 2, which `volume` uses");
    data.bind_texture(Binding::Image(2), [3, 1, 2, 1], [0; 24]);
    pipeline.run(&mut data).unwrap();
    let right = [0, 2, 4, 1, 3, 5].map(|at| [at, -at, 100 * at, -100 * at].map(i32::cast_unsigned));
    assert_eq!(data.words(&Binding::Image(2)).unwrap(), right.as_flattened());
    data.groups = [2, 1, 4];
    let outside = pipeline.run(&mut data).unwrap_err().to_string();
    assert!(
        outside.contains("an access at z = 3 is outside `layers`, whose depth is 3"),
        "{outside}"
    );
}

#[test]
fn an_unsuitable_texture_is_refused() {
    let Some(device) = support::device(Api::Es) else { return };
    let pipeline = compile(&device, LAYERS_TO_VOLUME);
    let blank = |shape, name| device.blank_texture(shape, format(name));
    let (layers, volume) = (TextureShape::d2_array(1, 1, 1), TextureShape::d3(1, 1, 1));
    let refusal = |bound: Dispatch| bound.run().unwrap_err().to_string();
    let empty = || dispatch(&pipeline, [1; 3]);
    assert_eq!(
        refusal(empty().texture(0, &blank(volume, "r8sint").unwrap())),
        "`layers` takes a 2DArray texture, but was given a 3D one"
    );
    assert_eq!(
        refusal(empty().texture(0, &blank(layers, "r8uint").unwrap())),
        "`layers` holds i32, but was given a texture of r8uint"
    );
    assert_eq!(
        refusal(empty().image(2, &blank(volume, "rgba8sint").unwrap())),
        "`volume` has the format rgba16sint, but was given a texture of rgba8sint"
    );
    let failure = |width| blank(TextureShape::d2(width, 1), "r8unorm").unwrap_err().to_string();
    assert!(
        failure(0).contains("can't be empty") && failure(1 << 30).contains("over the device's")
    );
    let short = device.texture(volume, format("rgba8unorm"), &[0_u8; 3]).unwrap_err();
    assert_eq!(short.to_string(), "1 by 1 by 1 texels of rgba8unorm take 4 bytes, not 3");
}

/// Each step reads what other invocations of the step before have written.
const CHAIN: &str = "
    kernel chain(src: sampler<i32, d2>[h, w], dst: mut image<i32, d2, rgba16sint>[w, h], shift: i32) {
        var mirrored: image<i32, d2, r32sint>[h, w];
        forall y in 0..h, x in 0..w { mirrored[y, w - 1 - x] = src[y, x]; }
        forall y in 0..h, x in 0..w { dst[x, y] = vec4(mirrored[y, x + shift].x + 100 * mirrored[0, 0].x); }
    }";

#[test]
fn a_program_keeps_its_temporary_images_on_the_device() {
    let (folder, mut options) = (tempfile::tempdir().unwrap(), support::device_options(Api::Es));
    options.cache_dir = Some(folder.path().into());
    for from_disk in [0, 1] {
        let Some(device) = support::open(&options) else { return };
        let chain = device.kernel(CHAIN).unwrap();
        for (width, right) in [(2, &[202, 204, 201, 203][..]), (3, &[303, 306, 302, 305, 301, 304])]
        {
            let texels = Vec::from_iter(1..=2 * width as i8);
            let src =
                device.texture(TextureShape::d2(width, 2), format("r8sint"), &texels).unwrap();
            let dst =
                device.blank_texture(TextureShape::d2(2, width), format("rgba16sint")).unwrap();
            chain.launch(args![src, dst, 0]).unwrap();
            assert_eq!(
                Vec::from_iter(dst.read::<[i16; 4]>().unwrap().iter().map(|it| it[0])),
                right
            );
        }
        assert_eq!(device.counters().glsl_from_disk, from_disk);
    }
}

#[test]
fn a_launch_checks_its_textures() {
    let Some(device) = support::device(Api::Es) else { return };
    let chain = device.kernel(CHAIN).unwrap();
    let blank = |shape| device.blank_texture(shape, format("rgba16sint")).unwrap();
    let [wide, tall] = [TextureShape::d2(3, 2), TextureShape::d2(2, 3)].map(blank);
    let refusal =
        |args: &[Arg]| chain.launch(args).and_then(|()| device.finish()).unwrap_err().to_string();
    let (other, volume) = (blank(wide.shape()), blank(TextureShape::d3(2, 3, 1)));
    assert_eq!(
        refusal(args![wide, other, 0]),
        "`w` is 3 in `src` (3 by 2), but 2 in `dst` (3 by 2)"
    );
    assert!(refusal(args![wide, wide, 0]).contains("no other argument may be the same texture"));
    assert_eq!(
        refusal(args![wide, volume, 0]),
        "`dst` is a 2D texture, but was given a 3D texture"
    );
    assert!(
        refusal(args![wide, tall, 1]).contains("x = 3 is outside `mirrored`, whose width is 3")
    );
}

#[test]
fn tuning_on_first_use_leaves_the_images_as_they_were() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = "kernel k(a: mut image<u32, d2, r32uint>[h, w]) { forall y in 0..h, x in 0..w { a[y, x] = a[y, x] * 2; } }";
    let double = device.kernel(text).unwrap().tune_on_first_use(std::time::Duration::ZERO);
    let image = device.texture(TextureShape::d2(2, 1), format("r32uint"), &[3, 4]).unwrap();
    double.launch(args![image]).unwrap();
    assert_eq!((image.read::<u32>().unwrap(), device.counters().tunings), (vec![6, 8], 1));
}

#[test]
#[allow(unsafe_code)]
fn an_upload_neither_follows_nor_changes_the_applications_unpack_state() {
    let Some(device) = support::device(Api::Es) else { return };
    let gl = device.glow().unwrap();
    // SAFETY: the context is current.
    unsafe { gl.pixel_store_i32(glow::UNPACK_ROW_LENGTH, 1) };
    let texture = device.texture(TextureShape::d2(2, 2), format("r32sint"), &[1, 2, 3, 4]).unwrap();
    assert_eq!(texture.read::<i32>().unwrap(), [1, 2, 3, 4]);
    // SAFETY: it still is.
    let state = [glow::UNPACK_ROW_LENGTH, glow::SAMPLER_BINDING]
        .map(|it| unsafe { gl.get_parameter_i32(it) });
    assert_eq!(state, [1, 0]);
}
