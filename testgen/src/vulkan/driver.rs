//! A Vulkan device, its memory and its queue.

use std::error::Error;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ash::prelude::VkResult;
use ash::vk;

/// A device with all the features of Vulkan 1.3 that it has, but for checks of bounds.
pub struct Driver {
    /// What the driver calls the device.
    pub name: String,
    /// The PCI vendor, or Khronos's number for one that has none.
    pub vendor: u32,
    /// Whether it runs on the processor.
    pub is_software: bool,
    _library: ash::Entry,
    pub(super) device: ash::Device,
    queue: Mutex<vk::Queue>,
    family: u32,
    memory_types: Vec<vk::MemoryType>,
}

/// A buffer that has all of its memory.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub handle: vk::Buffer,
    pub memory: vk::DeviceMemory,
}

impl Driver {
    /// Opens a device whose name contains `part`, and a discrete GPU if there is a choice.
    ///
    /// # Errors
    /// There is none with Vulkan 1.3.
    pub fn open(part: &str) -> Result<Self, Box<dyn Error>> {
        // SAFETY: each call gets the valid handles and structures that the specification asks for.
        unsafe {
            let library = ash::Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = library.create_instance(&info, None)?;
            let describe = |physical| {
                let about = instance.get_physical_device_properties(physical);
                let name = about.device_name_as_c_str().unwrap_or_default().to_string_lossy();
                (physical, name.into_owned(), about)
            };
            let all = instance.enumerate_physical_devices()?.into_iter().map(describe);
            let (physical, name, about) = all
                .filter(|(_, name, about)| {
                    about.api_version >= vk::API_VERSION_1_3 && name.contains(part)
                })
                .min_by_key(|(.., about)| match about.device_type {
                    vk::PhysicalDeviceType::DISCRETE_GPU => 0,
                    vk::PhysicalDeviceType::CPU => 2,
                    _ => 1,
                })
                .ok_or("no such device has Vulkan 1.3")?;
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
            features.features.robust_buffer_access = vk::FALSE;
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0])];
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .push_next(&mut features);
            let device = instance.create_device(physical, &info, None)?;
            let memory = instance.get_physical_device_memory_properties(physical);
            Ok(Self {
                name,
                vendor: about.vendor_id,
                is_software: about.device_type == vk::PhysicalDeviceType::CPU,
                _library: library,
                queue: Mutex::new(device.get_device_queue(family, 0)),
                device,
                family,
                memory_types: memory.memory_types_as_slice().to_vec(),
            })
        }
    }

    /// A buffer in the first memory that has the properties. Drivers list the fastest first.
    pub(super) fn buffer(&self, words: usize, wanted: vk::MemoryPropertyFlags) -> VkResult<Buffer> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::STORAGE_BUFFER
            | Usage::UNIFORM_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size((4 * words as u64).max(1)).usage(usage);
        // SAFETY: as in `open`.
        unsafe {
            let handle = self.device.create_buffer(&info, None)?;
            let needs = self.device.get_buffer_memory_requirements(handle);
            let fits = |&(at, ty): &(u32, &vk::MemoryType)| {
                needs.memory_type_bits >> at & 1 == 1 && ty.property_flags.contains(wanted)
            };
            let found = (0..).zip(&self.memory_types).find(fits);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(found.ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)?.0);
            let memory = self.device.allocate_memory(&info, None)?;
            self.device.bind_buffer_memory(handle, memory, 0)?;
            Ok(Buffer { handle, memory })
        }
    }

    /// Runs what `record` asks for, and returns how long that took.
    ///
    /// # Safety
    /// It must record valid commands.
    pub(super) unsafe fn submit(
        &self,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> VkResult<Duration> {
        let (device, queue) = (&self.device, self.queue.lock().expect("no submission panics"));
        // SAFETY: as in `open`.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.family);
            let pool = device.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool);
            let commands = device.allocate_command_buffers(&info.command_buffer_count(1))?;
            device.begin_command_buffer(commands[0], &Default::default())?;
            record(commands[0]);
            device.end_command_buffer(commands[0])?;
            let (batch, start) =
                ([vk::SubmitInfo::default().command_buffers(&commands)], Instant::now());
            device.queue_submit(*queue, &batch, vk::Fence::null())?;
            device.queue_wait_idle(*queue)?;
            let time = start.elapsed();
            device.destroy_command_pool(pool, None);
            Ok(time)
        }
    }

    /// Has all later commands, and the host, see what the earlier ones wrote.
    ///
    /// # Safety
    /// `commands` is being recorded.
    pub(super) unsafe fn barrier(&self, commands: vk::CommandBuffer) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let barrier = [vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE)];
        let from = Stage::COMPUTE_SHADER | Stage::TRANSFER;
        let (to, flags) = (from | Stage::HOST, Default::default());
        // SAFETY: by this function's contract.
        unsafe { self.device.cmd_pipeline_barrier(commands, from, to, flags, &barrier, &[], &[]) };
    }
}
