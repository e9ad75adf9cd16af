//! WGSL and SPIR-V input. Each shader writes the `i32`s of binding 0, and most read those of 1.

mod constants;
mod long;
mod shared;
mod spirv;
mod spirv_assembly;
mod wgsl;
mod wgsl_interface;
mod wgsl_standard;

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::{Level, Options, Source};

use crate::shader_file::read_again;
use crate::support;

const OUT: Binding = Binding::Storage(0);
/// The runtime binds no textures, so a shader that has this one is only interpreted.
const TEXTURE: Binding = Binding::Texture(2);

fn words(numbers: &[i32]) -> impl Iterator<Item = u32> + '_ {
    numbers.iter().map(|&number| number as u32)
}

fn bits(number: f32) -> i32 {
    number.to_bits() as i32
}

fn with_input(numbers: &[i32]) -> Data {
    Data::default().bind(Binding::Storage(1), words(numbers)).clone()
}

fn setting(pairs: &[(&str, &str)]) -> Options {
    let mut options = Options::default();
    options.set = pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    options
}

#[track_caller]
fn glsl(source: &Source, options: &Options) -> String {
    kerneline::compile(source, options).unwrap().shaders.remove(0).glsl
}

#[track_caller]
fn assert_refused(source: &Source, options: &Options, cause: &str) {
    let error = kerneline::compile(source, options).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

/// Checks the GLSL, optimized or not, in an interpreter that spoils what GLSL leaves open, and
/// then on a driver. Returns the optimized text.
#[track_caller]
fn assert_gives(source: &Source, options: &Options, mut data: Data, expected: &[i32]) -> String {
    data.bind(OUT, vec![0xdead; expected.len()]);
    let results =
        |data: &Data| Vec::from_iter(data.words(&OUT).unwrap().iter().map(|&it| it as i32));
    let (mut options, mut strict) = (options.clone(), interpret::Options::default());
    strict.spoil_open_results = true;
    let mut shaders = Vec::new();
    for level in [Level::O0, Level::O2] {
        options.level = level;
        let shader = kerneline::compile(source, &options).unwrap().shaders.remove(0);
        let mut data = data.clone();
        let run = interpret::run(&read_again(&shader.glsl).unwrap(), &mut data, &strict);
        assert_eq!(run.map(|_| results(&data)), Ok(expected.into()), "{}", shader.glsl);
        shaders.push(shader);
    }
    let optimized = &shaders[1];
    support::assert_valid_glsl(&optimized.glsl);
    #[cfg(feature = "runtime")]
    if data.words(&TEXTURE).is_none()
        && let Some(device) = support::device(kerneline::runtime::Api::Es)
    {
        let found = support::run_shader(&device, optimized, &data).unwrap();
        assert_eq!(results(&found), expected, "on the driver:\n{}", optimized.glsl);
    }
    optimized.glsl.clone()
}
