//! WGSL as output. Each text is read again, so naga must accept it, and is then run in the interpreter.
//! `tests/wgpu` runs such texts on a device.

#[cfg(feature = "cli")]
mod command;
mod drop_in;
mod uniformity;
mod written;

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::{Language, Level, Options, Output, Source};
use kerneline_testgen::host::{launch, same_words};
use kerneline_testgen::properties::interpret_written;

const BUFFERS: &str = "
@group(0) @binding(0) var<storage, read_write> o: array<i32>;
@group(0) @binding(1) var<storage> a: array<i32>;
";

fn options(level: Level) -> Options {
    let mut options = Options::default();
    (options.wgsl, options.strict, options.level) = (true, true, level);
    options
}

fn wgsl(text: &str) -> Source {
    Source::new("test.wgsl", Language::Wgsl, text)
}

fn glsl(text: &str) -> Source {
    Source::new("test.comp", Language::Glsl, format!("#version 450\n{text}"))
}

/// A module with [`BUFFERS`], whose invocations have the index `t`.
fn shader(size: u32, declarations: &str, body: &str) -> Source {
    let head = format!(
        "@compute @workgroup_size({size}) fn main(@builtin(local_invocation_index) t: u32)"
    );
    wgsl(&format!("{BUFFERS}{declarations}\n{head} {{ {body} }}"))
}

#[track_caller]
fn compiled(source: &Source, options: &Options) -> Output {
    kerneline::compile(source, options).unwrap_or_else(|error| panic!("{error}"))
}

/// The text for a source, which naga has accepted.
#[track_caller]
fn valid(source: &Source, options: &Options) -> String {
    let text = compiled(source, options).shaders.remove(0).wgsl;
    if let Err(error) = kerneline::compile(&wgsl(&text), &self::options(Level::O0)) {
        panic!("{error}\n{text}");
    }
    text
}

#[track_caller]
fn assert_refused(source: &Source, cause: &str, line: u32) {
    let error = kerneline::compile(source, &options(Level::O2)).unwrap_err().to_string();
    assert!(
        error.contains(cause) && error.contains(&format!("{}:{line}:", source.name)),
        "{error}"
    );
}

/// Fails unless the output leaves what the source does. Returns its text.
#[track_caller]
fn assert_agrees_at(level: Level, source: &Source, data: &Data) -> String {
    let original = kerneline::read(source, &Options::default()).unwrap_or_else(|it| panic!("{it}"));
    let (shaders, mut expected) = (compiled(source, &options(level)).shaders, data.clone());
    interpret::run_all(&original.dispatches().unwrap(), &mut expected, &Default::default())
        .unwrap();
    let found = launch(&shaders, &original.kernel, data, interpret_written);
    let outcome = found.and_then(|found| same_words(&expected, &found, 1e-5));
    outcome.unwrap_or_else(|cause| panic!("{}: {cause}\n{}", source.name, shaders[0].wgsl));
    shaders[0].wgsl.clone()
}

/// The same at `-O0` and `-O2`, with 64 words on binding 0 and `input` on binding 1.
#[track_caller]
fn assert_agrees(source: &Source, input: &[i32]) -> String {
    let mut data = Data::default();
    data.bind(Binding::Storage(0), 1..=64)
        .bind(Binding::Storage(1), input.iter().map(|&it| it as u32));
    assert_agrees_at(Level::O0, source, &data);
    assert_agrees_at(Level::O2, source, &data)
}
