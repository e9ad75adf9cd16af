//! Runs WGSL through wgpu, with an automatic layout and none of the compiler's knowledge of it.

use std::time::{Duration, Instant};

use kerneline::ir::interpret::{Binding, Data};
use wgpu::BufferUsages;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

use crate::Result;

/// A device with WebGPU's default limits, but for the storage buffers: a generated kernel may have more.
pub struct Device {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pub name: String,
}

/// A pipeline with its buffers.
pub struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    buffers: Vec<(Binding, wgpu::Buffer)>,
    groups: [u32; 3],
}

impl Device {
    pub fn open() -> Result<Self> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(descriptor);
        let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
        let required_features = adapter.features() & wgpu::Features::SHADER_F16;
        let mut required_limits = wgpu::Limits::default();
        required_limits.max_storage_buffers_per_shader_stage =
            adapter.limits().max_storage_buffers_per_shader_stage;
        let wishes =
            wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&wishes))?;
        let info = adapter.get_info();
        Ok(Self { device, queue, name: format!("{}, {}", info.name, info.driver_info) })
    }

    /// Binds all buffers of `data` in group 0, so the layout must have each of them.
    pub fn prepare(&self, wgsl: &str, data: &Data) -> Result<Dispatch> {
        let (device, source) = (&self.device, wgpu::ShaderSource::Wgsl(wgsl.into()));
        let scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
        let module =
            device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let upload = |(binding, ..): (&Binding, usize, usize)| {
            // WebGPU binds no empty buffer.
            let words = data.words(binding).filter(|words| !words.is_empty()).unwrap_or(&[0; 4]);
            let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC;
            let contents = bytemuck::cast_slice(words);
            (
                binding.clone(),
                device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage }),
            )
        };
        let buffers = Vec::from_iter(data.bindings().map(upload));
        let entries = buffers.iter().map(|(binding, buffer)| match *binding {
            Binding::Storage(binding) | Binding::UniformBlock(binding) => {
                Ok(wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
            }
            _ => Err(format!("{binding} is no buffer of group 0")),
        });
        let (layout, entries) =
            (&pipeline.get_bind_group_layout(0), &entries.collect::<Result<Vec<_>, _>>()?);
        let bindings =
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
        pollster::block_on(scope.pop()).map_or(Ok(()), |error| Err(error.to_string()))?;
        Ok(Dispatch { pipeline, bindings, buffers, groups: data.groups })
    }

    /// Runs a dispatch so many times, and waits.
    pub fn time(&self, dispatch: &Dispatch, times: u32) -> Result<Duration> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let (mut pass, [x, y, z]) =
            (encoder.begin_compute_pass(&Default::default()), dispatch.groups);
        pass.set_pipeline(&dispatch.pipeline);
        pass.set_bind_group(0, &dispatch.bindings, &[]);
        (0..times).for_each(|_| pass.dispatch_workgroups(x, y, z));
        drop(pass);
        let (commands, start) = (encoder.finish(), Instant::now());
        self.queue.submit([commands]);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(start.elapsed())
    }

    /// Runs a module's only entry point once, and leaves its results in `data`.
    pub fn run(&self, wgsl: &str, data: &mut Data) -> Result {
        let dispatch = self.prepare(wgsl, data)?;
        self.time(&dispatch, 1)?;
        for (binding, buffer) in &dispatch.buffers {
            let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
            let shape = wgpu::BufferDescriptor {
                label: None,
                size: buffer.size(),
                usage,
                mapped_at_creation: false,
            };
            let (copy, mut encoder) = (
                self.device.create_buffer(&shape),
                self.device.create_command_encoder(&Default::default()),
            );
            encoder.copy_buffer_to_buffer(buffer, 0, &copy, 0, None);
            self.queue.submit([encoder.finish()]);
            copy.map_async(wgpu::MapMode::Read, .., |_| ());
            self.device.poll(wgpu::PollType::wait_indefinitely())?;
            let words = data.words_mut(binding).unwrap_or_default();
            words
                .copy_from_slice(&bytemuck::cast_slice(&copy.get_mapped_range(..)?)[..words.len()]);
        }
        Ok(())
    }
}
