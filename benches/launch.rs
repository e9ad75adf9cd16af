//! The cost of a cached launch, beside the same GL calls made by hand: `cargo bench --bench launch`.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use kerneline::args;
use kerneline::runtime::glow::{self, HasContext};
use kerneline::runtime::{Device, DeviceOptions, NdArray, Result, Specialized};

const LAUNCHES: u32 = 200;
const TURNS: usize = 301;
const LENGTH: usize = 64;

/// The added statements are in a branch that is never taken, so that the device has little more to do.
fn kernel(statements: usize) -> String {
    let more: String = (1..statements).map(|k| format!("y[i] = y[i] * x[i] + {k}.5;")).collect();
    format!(
        "kernel saxpy(a: f32, x: f32[n], y: mut f32[n]) {{
            forall i in 0..n {{ y[i] += a * x[i]; if a < 0.0 {{ {more} }} }}
        }}"
    )
}

/// What a careful application would call to launch the same program.
fn by_hand<'a>(
    gl: &'a glow::Context,
    held: &Specialized,
    [x, y]: [&'a NdArray; 2],
) -> impl Fn() -> Result<()> + use<'a> {
    let program = held.pipeline().programs().next().expect("one dispatch").raw();
    // SAFETY, here and below: the device's context is the only one, so it is current.
    let [a, n] = ["a", "n"].map(|name| unsafe { gl.get_uniform_location(program, name) });
    move || {
        unsafe {
            gl.bind_buffer_base(glow::SHADER_STORAGE_BUFFER, 0, Some(x.buffer().raw()));
            gl.bind_buffer_base(glow::SHADER_STORAGE_BUFFER, 1, Some(y.buffer().raw()));
            gl.use_program(Some(program));
            gl.uniform_1_f32(a.as_ref(), 0.5);
            gl.uniform_1_i32(n.as_ref(), LENGTH as i32);
            gl.dispatch_compute(1, 1, 1);
            gl.memory_barrier(glow::ALL_BARRIER_BITS);
        }
        Ok(())
    }
}

/// The host's time for one launch. The wait for the device is left out, since it would hide ours.
fn sample(device: &Device, launch: &dyn Fn() -> Result<()>) -> Result<Duration> {
    device.finish()?;
    let start = Instant::now();
    (0..LAUNCHES).try_for_each(|_| launch())?;
    Ok(start.elapsed() / LAUNCHES)
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

fn main() -> Result<()> {
    let mut options = DeviceOptions::default();
    options.cache_dir = None;
    let device = Device::open(&options)?;
    let (x, y) = (device.zeros::<f32>(&[LENGTH])?, device.zeros::<f32>(&[LENGTH])?);
    // A headless device asks EGL at each launch whether its context is current, and this one need not.
    // SAFETY: that context stays current, and outlives this device.
    let hosted = unsafe { Device::from_glow(device.glow()?.clone(), &options) }?;
    let (guest_x, guest_y) = (hosted.zeros::<f32>(&[LENGTH])?, hosted.zeros::<f32>(&[LENGTH])?);
    let (no_x, no_y) = (x.slice(0, ..0)?, y.slice(0, ..0)?);
    println!("{}, {}\n", device.info().renderer, device.info().driver);
    println!(
        "| Statements | Launched by | Median time | Over raw glow | Allocations in {LAUNCHES} |"
    );
    println!("|---:|---|---:|---:|---:|");
    for statements in [1, 100] {
        let text = kernel(statements);
        let (kernel, guest) = (device.kernel(&text)?, hosted.kernel(&text)?);
        let held = kernel.specialize(args![0.5, x, y])?;
        let ways: [(&str, &dyn Fn() -> Result<()>); 5] = [
            ("raw glow calls", &by_hand(device.glow()?, &held, [&x, &y])),
            ("`Kernel::launch`", &|| kernel.launch(args![0.5, x, y])),
            ("`Specialized::launch`", &|| held.launch(args![0.5, x, y])),
            ("`Kernel::launch`, application's context", &|| {
                guest.launch(args![0.5, guest_x, guest_y])
            }),
            // All of the dispatcher's own work, with none of the driver's dispatch to hide behind.
            ("`Kernel::launch`, empty arrays", &|| kernel.launch(args![0.5, no_x, no_y])),
        ];
        // The ways take turns, and each turn gives a ratio of its own, so that drift cancels.
        let turn =
            |_| ways.iter().map(|(_, launch)| Ok(sample(&device, launch)?.as_secs_f64())).collect();
        let turns: Vec<Vec<f64>> = (0..TURNS).map(turn).collect::<Result<_>>()?;
        for (way, (name, launch)) in ways.iter().enumerate() {
            let micros = 1e6 * median(turns.iter().map(|times| times[way]).collect());
            let ratio = median(turns.iter().map(|times| times[way] / times[0]).collect());
            let counted = allocation_counter::measure(|| {
                (0..LAUNCHES).for_each(|_| launch().expect("it launched before"))
            });
            println!(
                "| {statements} | {name} | {micros:.2} µs | {ratio:.2}x | {} |",
                counted.count_total
            );
        }
    }
    Ok(())
}
