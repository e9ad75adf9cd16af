//! Binds a kernel's data for shaders whose interface differs from it, as one for Vulkan or WebGPU does.

use kerneline::Shader;
use kerneline_ir::interpret::{self, Binding, Data, Expected, for_each_value, write_lane};
use kerneline_ir::{Count, DataType, Kernel, Layout, Memory, MemoryData, Sampling, Space};

/// The uniform under which [`launch`] gives the values of a shader's push constants, in order.
pub const PUSH_CONSTANTS: &str = "push constants";

/// Has `run` run each shader in turn, on the data of the kernel that they were made from.
/// It gets those under the shader's own bindings, with the uniforms in their buffer.
///
/// # Errors
/// Those of `run`, or the data lack something.
pub fn launch(
    shaders: &[Shader],
    original: &Kernel,
    data: &Data,
    mut run: impl FnMut(&Shader, &mut Data) -> Result<(), String>,
) -> Result<Data, String> {
    let mut data = data.clone();
    for shader in shaders {
        let kernel = shader.kernel.as_ref().ok_or("the shader was passed through")?;
        let (mut own, mut homes) = (Data::default(), Vec::new());
        own.groups = data.group_count(kernel).map_err(|cause| cause.to_string())?;
        for resource in kernel.interface().resources {
            let memory = &kernel[resource.memory];
            if let (Space::PushConstant(_), DataType::Struct(block)) = (&memory.space, &memory.ty) {
                let values = block.members.iter().filter_map(|member| data.uniform(&member.name));
                own.set_all(PUSH_CONSTANTS, values.flatten().cloned());
            }
            // A dispatch doesn't declare the arrays that it leaves alone.
            if memory.shape().is_some() && shader.name_of(resource.memory).is_none() {
                continue;
            }
            let Some(binding) =
                Binding::of(memory).filter(|_| memory.sampling != Sampling::Sampler)
            else {
                continue;
            };
            let home = match original.memories.values().find(|it| it.name == memory.name) {
                _ if memory.is_temporary() => Binding::Named(memory.name.clone()),
                Some(given) if let Some(home) = Binding::of(given) => home,
                _ => {
                    own.bind(binding, uniforms(memory, &data));
                    continue;
                }
            };
            if let (None, Some(geometry)) = (data.words(&home), &resource.geometry) {
                let number = |uniform: Memory| {
                    data.uniform(&kernel[uniform].name).map_or(0, |it| it[0].int(0) as i32)
                };
                let length = geometry.span(|count: &Count| count.evaluate(&number)).end as u64;
                let words = length * Layout::of(memory).array_stride(memory.ty.peel_arrays().0) / 4;
                data.bind(home.clone(), vec![0xdead_beef; words.max(1) as usize]);
            }
            let Some(words) = data.words(&home) else { continue };
            own.bind_texture(
                binding.clone(),
                data.texture(&home).unwrap_or_default(),
                words.iter().copied(),
            );
            homes.extend((memory.space != Space::Texture).then_some((binding, home)));
        }
        run(shader, &mut own)?;
        for (binding, home) in homes {
            data.words_mut(&home)
                .into_iter()
                .zip(own.words(&binding))
                .for_each(|(to, from)| to.copy_from_slice(from));
        }
    }
    Ok(data)
}

/// The contents of the block that a kernel's plain uniforms have become.
pub fn uniforms(block: &MemoryData, data: &Data) -> Vec<u32> {
    let (DataType::Struct(fields), layout) = (&block.ty, Layout::of(block)) else {
        return Vec::new();
    };
    let mut words = vec![0; layout.size(&block.ty).div_ceil(16) as usize * 4];
    for (member, offset) in fields.members.iter().zip(layout.offsets(fields)) {
        let mut values = data.uniform(&member.name).unwrap_or_default().iter();
        for_each_value(&member.ty, layout, offset as usize, &mut |ty, bytes| {
            let lanes = values.next().map_or(&[][..], |value| value.bits());
            bytes
                .zip(lanes)
                .for_each(|(byte, &bits)| write_lane(&mut words, byte, ty.scalar, bits));
        });
    }
    words
}

/// Compares all buffers. Words that read as normal floats may differ by a relative `tolerance`.
///
/// # Errors
/// The first word that differs.
pub fn same_words(expected: &Data, found: &Data, tolerance: f32) -> Result<(), String> {
    close_words(expected, found, tolerance, 0.0)
}

/// Compares a driver's results with the interpreter's. They must be equal, unless the interpreter
/// finds that a float has grown too large to be exact: then they must lie within its error bounds.
///
/// # Errors
/// The first word that differs.
pub fn judge_driver(kernel: &Kernel, data: &Data, found: &Data) -> Result<(), String> {
    let mut results = data.clone();
    interpret::run(kernel, &mut results, &Default::default()).map_err(|it| it.to_string())?;
    let Err(difference) = same_words(&results, found, 0.0) else { return Ok(()) };
    let expected = Expected::sampled(std::slice::from_ref(kernel), data, u64::MAX);
    let is_explained = |binding| {
        let words = found.words(binding).unwrap_or_default();
        results.words(binding) == Some(words)
            || (expected.widest_bound(binding) > 0.0 && expected.judge(binding, words).wrong == 0)
    };
    data.bindings().all(|(binding, ..)| is_explained(binding)).then_some(()).ok_or(difference)
}

/// As [`same_words`], but the tolerance is relative to at least `scale`, which suits results that cancel.
///
/// # Errors
/// The first word that differs.
pub fn close_words(
    expected: &Data,
    found: &Data,
    tolerance: f32,
    scale: f32,
) -> Result<(), String> {
    let differ = |&(_, (&a, &b)): &(usize, (&u32, &u32))| {
        let (x, y) = (f32::from_bits(a), f32::from_bits(b));
        let is_close = x.is_normal() && (x - y).abs() <= tolerance * x.abs().max(scale);
        // A driver needn't keep the sign of a zero.
        a != b && (a | b) != 1 << 31 && !is_close
    };
    expected.bindings().try_for_each(|(binding, ..)| {
        let [a, b] = [expected, found].map(|data| data.words(binding).unwrap_or_default());
        match a.iter().zip(b).enumerate().find(differ) {
            Some((at, (a, b))) => Err(format!("word {at} of {binding} is {b:#x}, not {a:#x}")),
            None => Ok(()),
        }
    })
}
