//! Prints the shader that `build.rs` has optimized. An application would hand it to its driver.

const ROW_SUMS: &str = include_str!(concat!(env!("OUT_DIR"), "/row_sums.comp"));

fn main() {
    print!("{ROW_SUMS}");
}
