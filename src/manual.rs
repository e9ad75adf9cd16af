//! Makes doctests of the Rust examples in the manual.

#[doc = include_str!("../docs/building.md")]
struct Building;

#[doc = include_str!("../docs/kir.md")]
struct Kir;
