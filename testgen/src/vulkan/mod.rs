//! Runs SPIR-V on a Vulkan driver, with none of the compiler's knowledge of it.

#![allow(unsafe_code, reason = "Vulkan is a C interface")]

mod driver;
mod workload;

use ash::prelude::VkResult;
use kerneline_ir::interpret::{Binding, Data};
use kerneline_ir::{Kernel, Space};

pub use self::driver::Driver;
pub use self::workload::Workload;
use crate::host::uniforms;

/// What a dispatch binds to one binding of set 0.
pub struct Bound {
    /// Its number.
    pub binding: u32,
    /// Whether it is a uniform buffer, and not a storage buffer.
    pub is_uniform: bool,
    /// The position of the buffer among the dispatch's.
    pub buffer: usize,
}

/// All that a host gives a module.
#[derive(Default)]
pub struct Dispatch {
    /// The workgroups along x, y and z.
    pub groups: [u32; 3],
    /// Where the buffers go.
    pub bindings: Vec<Bound>,
    /// Their first contents.
    pub buffers: Vec<Vec<u32>>,
    /// For each buffer that is one of the interpreter's data: a binding that shows it there.
    pub origins: Vec<(usize, Binding)>,
    /// At most 32 words.
    pub push_constants: Vec<u32>,
    /// The ids of specialization constants, each with its bits.
    pub constants: Vec<(u32, u32)>,
}

impl Dispatch {
    /// The data of `original`, as a kernel for Vulkan takes it that was made from that.
    ///
    /// # Panics
    /// If the data binds a part of a buffer, or lacks a size.
    pub fn of(kernel: &Kernel, original: &Kernel, data: &Data) -> Self {
        let groups = data.group_count(kernel).expect("the data has all sizes");
        let (mut dispatch, mut numbers) = (Self { groups, ..Self::default() }, Vec::new());
        for memory in kernel.memories.values() {
            let own = original.memories.values().find(|it| it.name == memory.name);
            let fresh = dispatch.buffers.len();
            let buffer = match (own.and_then(Binding::of), &memory.space) {
                (None, Space::PushConstant(_)) => {
                    dispatch.push_constants = uniforms(memory, data);
                    continue;
                }
                (None, Space::UniformBlock(_)) => {
                    dispatch.buffers.push(uniforms(memory, data));
                    fresh
                }
                (Some(binding), _)
                    if let Some((_, number, start)) =
                        data.bindings().find(|it| *it.0 == binding) =>
                {
                    assert_eq!(start, 0, "{binding} is no whole buffer");
                    if !numbers.contains(&number) {
                        numbers.push(number);
                        dispatch.buffers.push(data.words(&binding).unwrap_or(&[]).to_vec());
                        dispatch.origins.push((fresh, binding));
                    }
                    let mut known = numbers.iter().zip(&dispatch.origins);
                    known.find(|it| *it.0 == number).map_or(fresh, |(_, origin)| origin.0)
                }
                _ => continue,
            };
            let binding = memory.binding.expect("Vulkan demands one");
            let is_uniform = matches!(memory.space, Space::UniformBlock(_));
            if dispatch.bindings.iter().all(|it| it.binding != binding) {
                dispatch.bindings.push(Bound { binding, is_uniform, buffer });
            }
        }
        dispatch
    }

    /// Runs a valid module once, and returns what it leaves in each buffer.
    ///
    /// # Errors
    /// What the driver reports.
    pub fn run(&self, driver: &Driver, module: &[u32]) -> VkResult<Vec<Vec<u32>>> {
        let workload = Workload::new(driver, self, &[module])?;
        workload.time(0, 1)?;
        (0..self.buffers.len()).map(|buffer| workload.read(buffer)).collect()
    }
}
