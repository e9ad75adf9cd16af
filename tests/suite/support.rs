//! What tests need from outside Rust: drivers, glslang and SPIRV-Tools.
//!
//! Where one is missing its tests pass, and say that they were skipped.
//! With `KERNELINE_REQUIRE_TOOLS=1` they fail.

use std::io::Write;
use std::process::{Command, Stdio};

#[cfg(feature = "runtime")]
use kerneline::runtime::{Api, Device, DeviceOptions, Error};
use kerneline::{Shader, Source, ir::interpret::Data};
pub use kerneline_testgen::host::same_words;

/// Says that the running test lacks something, or fails it if tools are required.
pub fn skip(why: &str) {
    let required = std::env::var_os("KERNELINE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    assert!(!required, "{why}, and KERNELINE_REQUIRE_TOOLS is set");
    thread_local!(static SAID: std::cell::RefCell<Vec<String>> = Default::default());
    if !SAID.with_borrow(|said| said.iter().any(|earlier| earlier == why)) {
        SAID.with_borrow_mut(|said| said.push(why.into()));
        // The harness captures `eprintln!`, but not the stream itself.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        std::io::stderr().write_all(format!("SKIPPED in {test}: {why}\n").as_bytes()).unwrap();
    }
}

/// Options for a device without a disk cache.
#[cfg(feature = "runtime")]
pub fn device_options(api: Api) -> DeviceOptions {
    let mut options = DeviceOptions::default();
    (options.api, options.cache_dir) = (api, None);
    options
}

/// A device, or `None` after a skip.
#[cfg(feature = "runtime")]
pub fn open(options: &DeviceOptions) -> Option<Device> {
    match Device::open(options) {
        Err(missing @ Error::NoDriver(_)) => {
            skip(&missing.to_string());
            None
        }
        opened => Some(opened.unwrap()),
    }
}

/// A device without a disk cache, or `None` after a skip.
#[cfg(feature = "runtime")]
pub fn device(api: Api) -> Option<Device> {
    open(&device_options(api))
}

/// Fails unless glslangValidator accepts a compute shader. Skips where it is not installed.
#[track_caller]
pub fn assert_valid_glsl(glsl: &str) {
    let validator = Command::new("glslangValidator")
        .args(["--stdin", "-S", "comp"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    let Ok(mut validator) = validator else { return skip("glslangValidator is not installed") };
    validator.stdin.take().unwrap().write_all(glsl.as_bytes()).unwrap();
    let output = validator.wait_with_output().unwrap();
    assert!(output.status.success(), "{}\n{glsl}", String::from_utf8_lossy(&output.stdout));
}

/// Fails unless glslangValidator accepts each shader. One run spares it most of its work.
pub fn assert_all_valid_glsl<'a>(shaders: impl IntoIterator<Item = &'a str>) {
    let (folder, shaders) = (tempfile::tempdir().unwrap(), Vec::from_iter(shaders));
    let save = |(index, glsl)| {
        let path = folder.path().join(format!("{index}.comp"));
        std::fs::write(&path, glsl).unwrap();
        path
    };
    let files = shaders.iter().enumerate().map(save);
    if !Command::new("glslangValidator").args(files).output().is_ok_and(|it| it.status.success()) {
        shaders.into_iter().for_each(assert_valid_glsl);
    }
}

/// What a tool makes of a file, which it finds as `in.comp` and writes as `out.spv`.
pub fn made_by(line: &str, input: &[u8]) -> Option<Source> {
    let (folder, words) = (tempfile::tempdir().unwrap(), Vec::from_iter(line.split(' ')));
    std::fs::write(folder.path().join("in.comp"), input).unwrap();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).args(["in.comp", "-o", "out.spv"]).current_dir(&folder);
    let Ok(output) = command.output() else {
        skip(&format!("{} is not installed", words[0]));
        return None;
    };
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
    Some(Source::open(folder.path().join("out.spv")).unwrap())
}

/// Compares a text with the one kept as `snapshots/FOLDER/NAME.snap`.
pub fn assert_snapshot(folder: &str, name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(format!("../../snapshots/{folder}"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// A kernel's data as its text needs them: with a group count, and uniforms under their GL names.
pub fn data_for(shader: &Shader, data: &Data) -> Data {
    let (kernel, mut adapted) = (shader.kernel.as_ref().unwrap(), data.clone());
    adapted.groups = data.group_count(kernel).unwrap();
    for (memory, declared) in kernel.memories.iter() {
        let given = data.uniforms().find(|(name, _)| *name == declared.name);
        if let Some((name, (_, values))) = shader.name_of(memory).zip(given) {
            adapted.set_all(name, values.to_vec());
        }
    }
    adapted
}

/// Runs a shader on a copy of its kernel's data.
#[cfg(feature = "runtime")]
pub fn run_shader(device: &Device, shader: &Shader, data: &Data) -> Result<Data, Error> {
    let mut data = data_for(shader, data);
    run_glsl(device, &shader.glsl, &mut data)?;
    Ok(data)
}

/// Runs GLSL as it is, with none of the compiler's knowledge of it.
#[cfg(feature = "runtime")]
pub fn run_glsl(device: &Device, glsl: &str, data: &mut Data) -> Result<(), Error> {
    use kerneline::ir::interpret::Binding;

    let mut dispatch = kerneline::runtime::Dispatch::new(&device.link(glsl)?, data.groups);
    let mut buffers = std::collections::BTreeMap::new();
    for (binding, number, start) in data.bindings() {
        let new = (binding.clone(), device.buffer(data.words(binding).unwrap())?);
        let (_, buffer) = buffers.entry(number).or_insert(new);
        dispatch = match (binding, start) {
            (&Binding::Storage(at), 0) => dispatch.storage(at, buffer),
            (&Binding::UniformBlock(at), 0) => dispatch.block(at, buffer),
            _ => return Err(Error::Argument(format!("{binding} is no whole buffer"))),
        };
    }
    for (name, values) in data.uniforms() {
        for (index, value) in values.iter().enumerate() {
            let name = if index == 0 { name.into() } else { format!("{name}[{index}]") };
            dispatch = dispatch.uniform(&name, value.clone());
        }
    }
    dispatch.run()?;
    for (binding, buffer) in buffers.values() {
        data.words_mut(binding).unwrap().copy_from_slice(&buffer.read()?);
    }
    Ok(())
}

/// The seeds that `KERNELINE_SEEDS=START..END` asks for, or else the usual ones.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    std::env::var("KERNELINE_SEEDS").map_or(usual, |range| {
        let (start, end) = range.split_once("..").expect("KERNELINE_SEEDS is START..END");
        start.parse().unwrap()..end.parse().unwrap()
    })
}
