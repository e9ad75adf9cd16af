//! SPIR-V as output. Every module must pass spirv-val, and most are run on a Vulkan driver.

#[cfg(feature = "cli")]
mod command;
mod driver;
mod drop_in;
mod written;

use std::process::Command;

use kerneline::ir::interpret::{Binding, Data};
use kerneline::ir::{Kernel, Space};
use kerneline::{Level, Options, Shader, Source};
use kerneline_testgen::host::uniforms;
use rspirv::binary::Disassemble;

use self::driver::{Bound, Dispatch, driver};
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

/// Runs a module with the interface of `shader` on the data of the kernel that it was made from.
/// `None` after a skip.
fn run(spirv: &[u32], shader: &Shader, original: &Kernel, data: &Data) -> Option<Data> {
    let (kernel, mut data) = (shader.kernel.as_ref().unwrap(), data.clone());
    let mut dispatch =
        Dispatch { groups: data.group_count(kernel).unwrap(), ..Dispatch::default() };
    // For each of the dispatch's buffers: its number in the data, and a binding that shows it.
    let mut origins: Vec<Option<(usize, Binding)>> = Vec::new();
    for memory in kernel.memories.values() {
        let is_uniform = matches!(memory.space, Space::UniformBlock(_));
        let own = original.memories.values().find(|it| it.name == memory.name);
        let buffer = match (own.and_then(Binding::of), &memory.space) {
            (None, Space::PushConstant(_)) => {
                dispatch.push_constants = uniforms(memory, &data);
                continue;
            }
            (None, Space::UniformBlock(_)) => {
                dispatch.buffers.push(uniforms(memory, &data));
                origins.push(None);
                origins.len() - 1
            }
            (Some(binding), _)
                if let Some((_, number, start)) = data.bindings().find(|it| *it.0 == binding) =>
            {
                assert_eq!(start, 0, "{binding} is no whole buffer");
                origins
                    .iter()
                    .position(|it| it.as_ref().is_some_and(|it| it.0 == number))
                    .unwrap_or_else(|| {
                        dispatch.buffers.push(data.words(&binding).unwrap().to_vec());
                        origins.push(Some((number, binding)));
                        origins.len() - 1
                    })
            }
            _ => continue,
        };
        let binding = memory.binding.unwrap();
        if dispatch.bindings.iter().all(|it| it.binding != binding) {
            dispatch.bindings.push(Bound { binding, is_uniform, buffer });
        }
    }
    driver()?.run(spirv, &mut dispatch);
    for (origin, words) in origins.into_iter().zip(dispatch.buffers) {
        origin.into_iter().for_each(|(_, it)| data.words_mut(&it).unwrap().copy_from_slice(&words));
    }
    Some(data)
}
