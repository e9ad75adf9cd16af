//! The ways that a generated kernel can take through the passes, the writers and the readers.

use super::Writer::{self, Glsl, SpirV, Wgsl};
use super::{
    differential, glsl_keeps_results, glsl_read_again, interpret_written, print_and_read,
    written_agrees,
};
use crate::Flavor::{self, Any, Portable, Sized};
use crate::{Case, Finding};

/// A property that needs no driver, with the kernels that it is for.
pub struct Route {
    /// The languages that the kernel goes through, in order.
    pub name: &'static str,
    /// Its kernels.
    pub flavor: Flavor,
    /// Takes the route, and compares the results in the interpreter.
    pub check: fn(&Case) -> Result<(), Finding>,
}

/// Every route. Each reader and each writer is on several.
pub const ROUTES: &[Route] = &[
    route("passes", Any, |case| differential(case).map(drop)),
    route("passes, sized", Sized, |case| differential(case).map(drop)),
    route("kir", Any, print_and_read),
    route("kir, sized", Sized, print_and_read),
    route("glsl", Any, glsl_read_again),
    route("glsl, sized", Sized, glsl_keeps_results),
    route("vulkan glsl, spirv", Portable, |case| through(case, &[Glsl, SpirV])),
    route("vulkan glsl, sized", Sized, |case| through(case, &[Glsl])),
    route("spirv, vulkan glsl", Portable, |case| through(case, &[SpirV, Glsl])),
    route("spirv, spirv, sized", Sized, |case| through(case, &[SpirV, SpirV])),
    route("wgsl", Portable, |case| through(case, &[Wgsl])),
    route("wgsl, sized", Sized, |case| through(case, &[Wgsl])),
    route("wgsl, wgsl", Portable, |case| through(case, &[Wgsl, Wgsl])),
    route("wgsl, spirv", Portable, |case| through(case, &[Wgsl, SpirV])),
];

const fn route(
    name: &'static str,
    flavor: Flavor,
    check: fn(&Case) -> Result<(), Finding>,
) -> Route {
    Route { name, flavor, check }
}

fn through(case: &Case, writers: &[Writer]) -> Result<(), Finding> {
    written_agrees(case, writers, interpret_written).map(drop)
}
