//! Optimizes the crate's shader.

fn main() -> Result<(), kerneline::Error> {
    let mut options = kerneline::Options::default();
    options.wgsl = true;
    kerneline::build::shader("shaders/row_sums.wgsl", &options)?;
    Ok(())
}
