//! The `glsl-dump` command.

fn main() {}
