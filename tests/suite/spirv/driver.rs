//! Runs SPIR-V on a Vulkan driver, with none of the compiler's knowledge of it.

#![allow(unsafe_code, reason = "Vulkan is a C interface")]

use std::sync::{Mutex, OnceLock};

use ash::prelude::VkResult;
use ash::vk;

use crate::support;

/// What a dispatch binds to one binding of set 0.
pub struct Bound {
    pub binding: u32,
    pub is_uniform: bool,
    /// Its position among the dispatch's.
    pub buffer: usize,
}

#[derive(Default)]
pub struct Dispatch {
    pub groups: [u32; 3],
    pub bindings: Vec<Bound>,
    pub buffers: Vec<Vec<u32>>,
    pub push_constants: Vec<u32>,
    /// The ids of specialization constants, each with its bits.
    pub constants: Vec<(u32, u32)>,
}

/// A device with all the features of Vulkan 1.3 that it has.
pub struct Driver {
    _library: ash::Entry,
    device: ash::Device,
    queue: Mutex<vk::Queue>,
    family: u32,
    memory_types: Vec<vk::MemoryType>,
}

/// The driver that all tests share, or `None` after a skip. It is lavapipe if that is installed.
pub fn driver() -> Option<&'static Driver> {
    static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();
    // SAFETY: each call gets the valid handles and structures that the specification asks for.
    let opened = DRIVER.get_or_init(|| unsafe { Driver::open() }.map_err(|it| it.to_string()));
    opened.as_ref().map_err(|why| support::skip(&format!("no Vulkan driver: {why}"))).ok()
}

impl Driver {
    unsafe fn open() -> Result<Self, Box<dyn std::error::Error>> {
        unsafe {
            let library = ash::Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = library.create_instance(&info, None)?;
            let describe = |it: &vk::PhysicalDevice| instance.get_physical_device_properties(*it);
            let all = instance.enumerate_physical_devices()?.into_iter();
            let physical = all
                .filter(|it| describe(it).api_version >= vk::API_VERSION_1_3)
                .max_by_key(|it| describe(it).device_type == vk::PhysicalDeviceType::CPU)
                .ok_or("no device has Vulkan 1.3")?;
            let families = instance.get_physical_device_queue_family_properties(physical);
            let computes =
                |it: &vk::QueueFamilyProperties| it.queue_flags.contains(vk::QueueFlags::COMPUTE);
            let family = families.iter().position(computes).ok_or("no queue computes")? as u32;

            let mut of_1_1 = vk::PhysicalDeviceVulkan11Features::default();
            let mut of_1_2 = vk::PhysicalDeviceVulkan12Features::default();
            let mut of_1_3 = vk::PhysicalDeviceVulkan13Features::default();
            let mut features = vk::PhysicalDeviceFeatures2::default()
                .push_next(&mut of_1_1)
                .push_next(&mut of_1_2)
                .push_next(&mut of_1_3);
            instance.get_physical_device_features2(physical, &mut features);
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0])];
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .push_next(&mut features);
            let device = instance.create_device(physical, &info, None)?;
            let queue = Mutex::new(device.get_device_queue(family, 0));
            let memory = instance.get_physical_device_memory_properties(physical);
            let memory_types = memory.memory_types_as_slice().to_vec();
            Ok(Self { _library: library, device, queue, family, memory_types })
        }
    }

    /// Runs a module's only entry point, and leaves its results in the dispatch's buffers.
    pub fn run(&self, spirv: &[u32], dispatch: &mut Dispatch) {
        // SAFETY: as in `driver`. The caller has validated the module, and stays in bounds.
        unsafe { self.try_run(spirv, dispatch) }.unwrap();
    }

    unsafe fn try_run(&self, spirv: &[u32], dispatch: &mut Dispatch) -> VkResult<()> {
        let (device, stage) = (&self.device, vk::ShaderStageFlags::COMPUTE);
        let kind = |bound: &Bound| match bound.is_uniform {
            true => vk::DescriptorType::UNIFORM_BUFFER,
            false => vk::DescriptorType::STORAGE_BUFFER,
        };
        let bindings = Vec::from_iter(dispatch.bindings.iter().map(|bound| {
            let binding = vk::DescriptorSetLayoutBinding::default().binding(bound.binding);
            binding.descriptor_type(kind(bound)).descriptor_count(1).stage_flags(stage)
        }));
        let sizes = [vk::DescriptorType::UNIFORM_BUFFER, vk::DescriptorType::STORAGE_BUFFER]
            .map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: bindings.len() as u32 + 1 });
        let ranges = [vk::PushConstantRange { stage_flags: stage, offset: 0, size: 128 }];
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
            let layout =
                device.create_pipeline_layout(&info.push_constant_ranges(&ranges), None)?;
            let pipeline = self.pipeline(spirv, layout, &dispatch.constants)?;
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool);
            let sets = device.allocate_descriptor_sets(&info.set_layouts(&set_layouts))?;
            let uploaded = dispatch.buffers.iter().map(|words| self.upload(words));
            let uploaded = uploaded.collect::<VkResult<Vec<_>>>()?;
            for bound in &dispatch.bindings {
                let (handle, ..) = uploaded[bound.buffer];
                let whole =
                    [vk::DescriptorBufferInfo { buffer: handle, offset: 0, range: vk::WHOLE_SIZE }];
                let write =
                    vk::WriteDescriptorSet::default().dst_set(sets[0]).dst_binding(bound.binding);
                device.update_descriptor_sets(
                    &[write.descriptor_type(kind(bound)).buffer_info(&whole)],
                    &[],
                );
            }
            self.submit(|commands| {
                let (point, [x, y, z]) = (vk::PipelineBindPoint::COMPUTE, dispatch.groups);
                device.cmd_bind_pipeline(commands, point, pipeline);
                device.cmd_bind_descriptor_sets(commands, point, layout, 0, &sets, &[]);
                if !dispatch.push_constants.is_empty() {
                    device.cmd_push_constants(
                        commands,
                        layout,
                        stage,
                        0,
                        &bytes(&dispatch.push_constants),
                    );
                }
                device.cmd_dispatch(commands, x, y, z);
            })?;
            for (buffer, (handle, memory, words)) in dispatch.buffers.iter_mut().zip(uploaded) {
                words.copy_to(buffer.as_mut_ptr(), buffer.len());
                device.destroy_buffer(handle, None);
                device.free_memory(memory, None);
            }
            device.destroy_descriptor_pool(pool, None);
            device.destroy_pipeline(pipeline, None);
            device.destroy_pipeline_layout(layout, None);
            device.destroy_descriptor_set_layout(set_layouts[0], None);
        }
        Ok(())
    }

    unsafe fn pipeline(
        &self,
        spirv: &[u32],
        layout: vk::PipelineLayout,
        constants: &[(u32, u32)],
    ) -> VkResult<vk::Pipeline> {
        let entries = (0..).zip(constants).map(|(at, &(constant_id, _))| {
            vk::SpecializationMapEntry { constant_id, offset: 4 * at, size: 4 }
        });
        let entry = &rspirv::dr::load_words(spirv).unwrap().entry_points[0];
        let name = std::ffi::CString::new(entry.operands[2].unwrap_literal_string()).unwrap();
        let entries = Vec::from_iter(entries);
        let values = bytes(&Vec::from_iter(constants.iter().map(|&(_, bits)| bits)));
        let specialization = vk::SpecializationInfo::default().map_entries(&entries).data(&values);
        unsafe {
            let info = vk::ShaderModuleCreateInfo::default().code(spirv);
            let module = self.device.create_shader_module(&info, None)?;
            let stage =
                vk::PipelineShaderStageCreateInfo::default().stage(vk::ShaderStageFlags::COMPUTE);
            let stage = stage.module(module).name(&name).specialization_info(&specialization);
            let info = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout)];
            let pipelines =
                self.device.create_compute_pipelines(vk::PipelineCache::null(), &info, None);
            self.device.destroy_shader_module(module, None);
            Ok(pipelines.map_err(|(_, error)| error)?[0])
        }
    }

    /// A buffer with these words, its memory, and where that is mapped.
    unsafe fn upload(&self, words: &[u32]) -> VkResult<(vk::Buffer, vk::DeviceMemory, *mut u32)> {
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::UNIFORM_BUFFER;
        let info =
            vk::BufferCreateInfo::default().size(size_of_val(words).max(1) as u64).usage(usage);
        let wanted = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        unsafe {
            let buffer = self.device.create_buffer(&info, None)?;
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let fits = |&(at, ty): &(u32, &vk::MemoryType)| {
                needs.memory_type_bits >> at & 1 == 1 && ty.property_flags.contains(wanted)
            };
            let (index, _) = (0..).zip(&self.memory_types).find(fits).expect("Vulkan promises one");
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(index);
            let memory = self.device.allocate_memory(&info, None)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            let mapped = self
                .device
                .map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?
                .cast::<u32>();
            mapped.copy_from(words.as_ptr(), words.len());
            Ok((buffer, memory, mapped))
        }
    }

    /// Runs what `record` asks for, and waits until the host can read what that wrote.
    unsafe fn submit(&self, record: impl FnOnce(vk::CommandBuffer)) -> VkResult<()> {
        let (device, queue) = (&self.device, self.queue.lock().unwrap());
        let written = vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::SHADER_WRITE);
        let (from, to) = (vk::PipelineStageFlags::COMPUTE_SHADER, vk::PipelineStageFlags::HOST);
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.family);
            let pool = device.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool);
            let commands = device.allocate_command_buffers(&info.command_buffer_count(1))?;
            device.begin_command_buffer(commands[0], &Default::default())?;
            record(commands[0]);
            let barrier = [written.dst_access_mask(vk::AccessFlags::HOST_READ)];
            device.cmd_pipeline_barrier(
                commands[0],
                from,
                to,
                Default::default(),
                &barrier,
                &[],
                &[],
            );
            device.end_command_buffer(commands[0])?;
            let batch = [vk::SubmitInfo::default().command_buffers(&commands)];
            device.queue_submit(*queue, &batch, vk::Fence::null())?;
            device.queue_wait_idle(*queue)?;
            device.destroy_command_pool(pool, None);
        }
        Ok(())
    }
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}
