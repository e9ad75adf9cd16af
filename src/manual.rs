//! Makes doctests of the Rust examples in the manual.

#[doc = include_str!("../docs/building.md")]
struct Building;

#[doc = include_str!("../docs/kir.md")]
struct Kir;

#[cfg(feature = "runtime")]
#[doc = include_str!("../docs/runtime.md")]
struct Runtime;

#[cfg(feature = "runtime")]
#[doc = include_str!("../docs/tuning.md")]
struct Tuning;

#[doc = include_str!("../docs/prefetch.md")]
struct Prefetch;
