//! Optimizes the crate's shader.

fn main() -> Result<(), kerneline::Error> {
    let mut options = kerneline::Options::default();
    options.no_alias = true;
    kerneline::build::shader("shaders/row_sums.comp", &options)?;
    Ok(())
}
