//! Grows a coral pattern by reaction and diffusion, and saves it as a picture.
//!
//! `cargo run --example reaction [OUT.png [STEPS]]`

use std::error::Error;

use kerneline::args;
use kerneline::runtime::Device;

const SIDE: usize = 256;
const FEED: f32 = 0.055;
const KILL: f32 = 0.062;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().unwrap_or_else(|| "reaction.png".into());
    let steps: u32 = arguments.next().map_or(Ok(4000), |steps| steps.parse())?;

    let device = Device::new()?;
    let react = device.kernel(include_str!("reaction.kir"))?;
    let mut now = device.array(&[SIDE, SIDE], &Vec::from_iter((0..SIDE * SIDE).map(start)))?;
    let mut next = device.zeros::<[f32; 2]>(&[SIDE, SIDE])?;
    for _ in 0..steps {
        react.launch(args![now, next, FEED, KILL])?;
        std::mem::swap(&mut now, &mut next);
    }

    let pixels = Vec::from_iter(now.to_vec::<[f32; 2]>()?.into_iter().flat_map(colour));
    image::save_buffer(&path, &pixels, SIDE as u32, SIDE as u32, image::ColorType::Rgb8)?;

    let done = device.counters();
    println!(
        "{path}: {} launches and {} compilations on {}",
        done.launches,
        done.compilations,
        device.info().renderer
    );
    Ok(())
}

/// The first chemical everywhere, and a few scattered drops of the second.
fn start(cell: usize) -> [f32; 2] {
    let patch = cell / SIDE / 8 * SIDE + cell % SIDE / 8;
    if patch * patch % 61 == 3 { [0.5, 0.25] } else { [1.0, 0.0] }
}

fn colour([_, second]: [f32; 2]) -> [u8; 3] {
    let amount = (3.0 * second).min(1.0);
    [(8.0, 255.0), (40.0, 150.0), (70.0, 110.0)]
        .map(|(sea, coral)| (sea + (coral - sea) * amount) as u8)
}
