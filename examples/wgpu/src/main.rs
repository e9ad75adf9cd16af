//! Sums the rows of a matrix with the shader that `build.rs` has optimized. The host's code is what it
//! would be for the shader as written.

use wgpu::BufferUsages;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

const ROW_SUMS: &str = include_str!(concat!(env!("OUT_DIR"), "/row_sums.wgsl"));
const ROWS: u32 = 4;
const WIDTH: u32 = 100;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::default();
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;

    let source = wgpu::ShaderSource::Wgsl(ROW_SUMS.into());
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &module,
        entry_point: Some("row_sums"),
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[("width", WIDTH.into())],
            ..Default::default()
        },
        cache: None,
    });

    let buffer = |numbers: &[f32], usage| {
        let contents = bytemuck::cast_slice(numbers);
        device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    };
    let matrix =
        buffer(&Vec::from_iter((0..ROWS * WIDTH).map(|at| at as f32)), BufferUsages::STORAGE);
    let sums = buffer(&[0.0; ROWS as usize], BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let results = buffer(&[0.0; ROWS as usize], BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[
            wgpu::BindGroupEntry { binding: 0, resource: matrix.as_entire_binding() },
            wgpu::BindGroupEntry { binding: 1, resource: sums.as_entire_binding() },
        ],
    });

    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &bindings, &[]);
    pass.dispatch_workgroups(ROWS.div_ceil(64), 1, 1);
    drop(pass);
    encoder.copy_buffer_to_buffer(&sums, 0, &results, 0, None);
    queue.submit([encoder.finish()]);

    results.map_async(wgpu::MapMode::Read, .., |_| ());
    device.poll(wgpu::PollType::wait_indefinitely())?;
    println!("{:?}", bytemuck::cast_slice::<u8, f32>(&results.get_mapped_range(..)?));
    Ok(())
}
