//! SPIR-V as output. Every module must pass spirv-val, and most are run on a Vulkan driver.

#[cfg(feature = "cli")]
mod command;
mod drop_in;
mod glsl;
mod written;

use std::process::Command;
use std::sync::OnceLock;

use kerneline::ir::Kernel;
use kerneline::ir::interpret::Data;
use kerneline::{Level, Options, Shader, Source};
use kerneline_testgen::vulkan::{Dispatch, Driver};
use rspirv::binary::Disassemble;

use crate::support;

fn options(level: Level) -> Options {
    let mut options = Options::default();
    (options.spirv, options.strict, options.level) = (true, true, level);
    options
}

/// The module for a source, which spirv-val has accepted.
#[track_caller]
fn valid(source: &Source, options: &Options) -> Shader {
    let output = kerneline::compile(source, options);
    let shader = output.unwrap_or_else(|error| panic!("{error}")).shaders.remove(0);
    assert_eq!(validate(&shader), Ok(()), "{}", listing(&shader));
    shader
}

fn validate(shader: &Shader) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, shader.to_bytes()).unwrap();
    let environment = match shader.spirv[1] >> 8 & 0xff {
        0 => "vulkan1.0",
        1..=3 => "vulkan1.1",
        4 | 5 => "vulkan1.2",
        _ => "vulkan1.3",
    };
    let mut command = Command::new("spirv-val");
    match command
        .args(["--scalar-block-layout", "--target-env", environment])
        .arg(file.path())
        .output()
    {
        Ok(output) if !output.status.success() => {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(_) => {}
        Err(_) => support::skip("spirv-val is not installed"),
    }
    Ok(())
}

fn listing(shader: &Shader) -> String {
    rspirv::dr::load_words(&shader.spirv).unwrap().disassemble()
}

/// The driver that all tests share, or `None` after a skip. It is lavapipe if that is installed.
fn driver() -> Option<&'static Driver> {
    static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();
    let open = || Driver::open("llvmpipe").or_else(|_| Driver::open(""));
    let opened = DRIVER.get_or_init(|| open().map_err(|it| it.to_string()));
    opened.as_ref().map_err(|why| support::skip(&format!("no Vulkan driver: {why}"))).ok()
}

/// Runs a module with the interface of `shader` on the data of the kernel that it was made from.
/// `None` after a skip.
fn run(spirv: &[u32], shader: &Shader, original: &Kernel, data: &Data) -> Option<Data> {
    let dispatch = Dispatch::of(shader.kernel.as_ref().unwrap(), original, data);
    let (results, mut data) = (dispatch.run(driver()?, spirv).unwrap(), data.clone());
    for (buffer, binding) in &dispatch.origins {
        data.words_mut(binding).unwrap().copy_from_slice(&results[*buffer]);
    }
    Some(data)
}
