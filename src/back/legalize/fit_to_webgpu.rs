//! Replaces what Vulkan has and WebGPU lacks: push constants, and samplers on their texture's binding.

use std::collections::BTreeSet;

use kerneline_ir::{
    DataType, Diagnostic, InstKind, Kernel, MemoryData, Sampling, Space, TextureOp, TextureType,
};

use super::fit_to_vulkan::{fit_to_vulkan, separate_bindings};

/// Each new uniform buffer and sampler gets the lowest binding that is free.
///
/// # Errors
/// The kernel has an atomic counter.
pub(crate) fn fit_to_webgpu(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    if let Some(data) =
        kernel.memories.values().find(|it| matches!(it.space, Space::Counter { .. }))
    {
        return Err(Diagnostic::error(data.span, "WGSL has no atomic counters")
            .help("put the counter in a `buffer` block"));
    }
    fit_to_vulkan(kernel)?;
    for data in kernel.memories.values_mut() {
        if let Space::PushConstant(block) = data.space {
            data.space = Space::UniformBlock(block);
        }
    }
    separate_samplers(kernel);
    separate_bindings(kernel);
    Ok(())
}

/// A texture that is only fetched from needs no sampler.
fn separate_samplers(kernel: &mut Kernel) {
    let filtered = |kind: &InstKind| match *kind {
        InstKind::Sample(memory, TextureOp::Filter { .. } | TextureOp::Gather(_)) => Some(memory),
        _ => None,
    };
    let insts = Vec::from_iter(kernel.walk(kernel.body));
    let sampled =
        BTreeSet::from_iter(insts.iter().filter_map(|&inst| filtered(&kernel[inst].kind)));
    for texture in kernel.memories.keys() {
        let data = &mut kernel[texture];
        let (&DataType::Sampler(TextureType { shadow, .. }), Sampling::Combined) =
            (&data.ty, data.sampling)
        else {
            continue;
        };
        data.sampling = Sampling::Texture;
        if !sampled.contains(&texture) {
            continue;
        }
        let state =
            MemoryData::new(format!("{}_sampler", data.name), data.ty.clone(), Space::Texture);
        let state =
            MemoryData { set: data.set, sampling: Sampling::Sampler, span: data.span, ..state };
        let sampler = kernel.memories.push(state);
        let pair = kernel.pair(texture, sampler, shadow);
        for &inst in &insts {
            if filtered(&kernel[inst].kind) == Some(texture) {
                kernel[inst].kind.memory_mut().into_iter().for_each(|memory| *memory = pair);
            }
        }
    }
}
