//! A dispatch whose buffers are in the device's own memory, for several modules to run on.

use std::ffi::CString;
use std::time::Duration;

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Memory};

use super::driver::Buffer;
use super::{Bound, Dispatch, Driver};

const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

/// A [`Dispatch`] on a device. Its modules must be valid, and stay in bounds.
pub struct Workload<'a> {
    driver: &'a Driver,
    dispatch: &'a Dispatch,
    buffers: Vec<Buffer>,
    /// What the host writes and reads in their place. It is as long as the longest.
    staging: Buffer,
    mapped: *mut u32,
    set_layout: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    pool: vk::DescriptorPool,
    sets: Vec<vk::DescriptorSet>,
    pipelines: Vec<vk::Pipeline>,
}

impl<'a> Workload<'a> {
    /// Makes a pipeline of each module's only entry point, and uploads the buffers.
    ///
    /// # Errors
    /// What the driver reports, as for all methods.
    pub fn new(driver: &'a Driver, dispatch: &'a Dispatch, modules: &[&[u32]]) -> VkResult<Self> {
        let device = &driver.device;
        let kind = |bound: &Bound| match bound.is_uniform {
            true => vk::DescriptorType::UNIFORM_BUFFER,
            false => vk::DescriptorType::STORAGE_BUFFER,
        };
        let bindings = Vec::from_iter(dispatch.bindings.iter().map(|bound| {
            let binding = vk::DescriptorSetLayoutBinding::default().binding(bound.binding);
            binding.descriptor_type(kind(bound)).descriptor_count(1).stage_flags(STAGE)
        }));
        let sizes = [vk::DescriptorType::UNIFORM_BUFFER, vk::DescriptorType::STORAGE_BUFFER]
            .map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: bindings.len() as u32 + 1 });
        let ranges = [vk::PushConstantRange { stage_flags: STAGE, offset: 0, size: 128 }];
        let lengths = dispatch.buffers.iter().map(Vec::len);
        let buffers = lengths.clone().map(|words| driver.buffer(words, Memory::DEVICE_LOCAL));
        let buffers = buffers.collect::<VkResult<Vec<_>>>()?;
        let (longest, visible) =
            (lengths.max().unwrap_or(0), Memory::HOST_VISIBLE | Memory::HOST_COHERENT);
        let staging = driver
            .buffer(longest, visible | Memory::HOST_CACHED)
            .or_else(|_| driver.buffer(longest, visible))?;
        // SAFETY: each call gets the valid handles and structures that the specification asks for.
        let mut workload = unsafe {
            let mapped =
                device.map_memory(staging.memory, 0, vk::WHOLE_SIZE, Default::default())?;
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
            let layout =
                device.create_pipeline_layout(&info.push_constant_ranges(&ranges), None)?;
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool);
            let sets = device.allocate_descriptor_sets(&info.set_layouts(&set_layouts))?;
            for bound in &dispatch.bindings {
                let buffer = buffers[bound.buffer].handle;
                let whole = [vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE }];
                let write = vk::WriteDescriptorSet::default().dst_set(sets[0]);
                let write = write.dst_binding(bound.binding).descriptor_type(kind(bound));
                device.update_descriptor_sets(&[write.buffer_info(&whole)], &[]);
            }
            let (mapped, [set_layout], pipelines) = (mapped.cast(), set_layouts, Vec::new());
            Self {
                driver,
                dispatch,
                buffers,
                staging,
                mapped,
                set_layout,
                layout,
                pool,
                sets,
                pipelines,
            }
        };
        modules.iter().try_for_each(|module| workload.add_pipeline(module))?;
        (0..dispatch.buffers.len()).try_for_each(|buffer| workload.reset(buffer))?;
        Ok(workload)
    }

    fn add_pipeline(&mut self, module: &[u32]) -> VkResult<()> {
        let (device, constants) = (&self.driver.device, &self.dispatch.constants);
        let entries = Vec::from_iter((0..).zip(constants).map(|(at, &(constant_id, _))| {
            vk::SpecializationMapEntry { constant_id, offset: 4 * at, size: 4 }
        }));
        let entry = &rspirv::dr::load_words(module).expect("it is valid").entry_points[0];
        let name = CString::new(entry.operands[2].unwrap_literal_string()).expect("it has no zero");
        let values = bytes(constants.iter().map(|&(_, bits)| bits));
        let specialization = vk::SpecializationInfo::default().map_entries(&entries).data(&values);
        // SAFETY: as in `new`.
        unsafe {
            let info = vk::ShaderModuleCreateInfo::default().code(module);
            let module = device.create_shader_module(&info, None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(STAGE).module(module);
            let stage = stage.name(&name).specialization_info(&specialization);
            let info = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout)];
            let pipelines = device.create_compute_pipelines(vk::PipelineCache::null(), &info, None);
            device.destroy_shader_module(module, None);
            self.pipelines.extend(pipelines.map_err(|(_, error)| error)?);
        }
        Ok(())
    }

    /// Runs a module `repeats` times in a row, and returns the mean time.
    pub fn time(&self, module: usize, repeats: u32) -> VkResult<Duration> {
        let (device, point) = (&self.driver.device, vk::PipelineBindPoint::COMPUTE);
        let ([x, y, z], pushed) =
            (self.dispatch.groups, bytes(self.dispatch.push_constants.iter().copied()));
        // SAFETY: as in `new`.
        let time = unsafe {
            self.driver.submit(|commands| {
                device.cmd_bind_pipeline(commands, point, self.pipelines[module]);
                device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &self.sets, &[]);
                if !pushed.is_empty() {
                    device.cmd_push_constants(commands, self.layout, STAGE, 0, &pushed);
                }
                for _ in 0..repeats {
                    device.cmd_dispatch(commands, x, y, z);
                    self.driver.barrier(commands);
                }
            })
        };
        Ok(time? / repeats)
    }

    /// Gives a buffer its first contents again.
    pub fn reset(&self, buffer: usize) -> VkResult<()> {
        let words = &self.dispatch.buffers[buffer];
        // SAFETY: the staging buffer is long enough, and the device is not using it.
        unsafe { self.mapped.copy_from(words.as_ptr(), words.len()) };
        self.copy(self.staging, self.buffers[buffer], words.len())
    }

    /// What a buffer holds now.
    pub fn read(&self, buffer: usize) -> VkResult<Vec<u32>> {
        let length = self.dispatch.buffers[buffer].len();
        self.copy(self.buffers[buffer], self.staging, length)?;
        // SAFETY: as in `reset`.
        Ok(unsafe { std::slice::from_raw_parts(self.mapped, length) }.to_vec())
    }

    fn copy(&self, from: Buffer, to: Buffer, words: usize) -> VkResult<()> {
        if words == 0 {
            return Ok(());
        }
        let all = [vk::BufferCopy::default().size(4 * words as u64)];
        // SAFETY: both have so many words.
        unsafe {
            self.driver.submit(|commands| {
                self.driver.device.cmd_copy_buffer(commands, from.handle, to.handle, &all);
                self.driver.barrier(commands);
            })
        }
        .map(drop)
    }
}

impl Drop for Workload<'_> {
    fn drop(&mut self) {
        let device = &self.driver.device;
        // SAFETY: these are its own, and each submission was waited for.
        unsafe {
            self.pipelines.iter().for_each(|&it| device.destroy_pipeline(it, None));
            device.destroy_descriptor_pool(self.pool, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_descriptor_set_layout(self.set_layout, None);
            for buffer in self.buffers.iter().chain([&self.staging]) {
                device.destroy_buffer(buffer.handle, None);
                device.free_memory(buffer.memory, None);
            }
        }
    }
}

fn bytes(words: impl Iterator<Item = u32>) -> Vec<u8> {
    words.flat_map(u32::to_ne_bytes).collect()
}
