//! What the readers and the writer all know of GLSL: its versions, and its names for the IR's
//! types and operations. Each name stands in one table, which is read in both directions.

mod builtins;
pub(crate) mod spirv;
mod types;
mod vulkan;
#[cfg(feature = "naga")]
pub(crate) mod wgsl;

pub(crate) use builtins::*;
pub(crate) use types::*;
pub use types::{format_name, image_format};
pub(crate) use vulkan::*;

/// A memory and the members that lead to a value in it, whatever the indices between them.
pub(crate) type Field = (kerneline_ir::Memory, Vec<usize>);

/// Words, each with its meaning.
type Table<T> = &'static [(&'static str, T)];

pub(crate) fn meaning<T: Copy>(table: Table<T>, word: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == word).map(|entry| entry.1)
}

/// The first word that has a meaning, if GLSL has one.
pub(crate) fn spelling<T: PartialEq>(table: Table<T>, meaning: T) -> Option<&'static str> {
    table.iter().find(|entry| entry.1 == meaning).map(|entry| entry.0)
}

/// A version of GLSL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    /// As after `#version`, such as 310.
    pub number: u16,
    /// Whether it is GLSL ES.
    pub es: bool,
}

impl Version {
    /// GLSL ES 3.10.
    pub const ES310: Self = Self { number: 310, es: true };
    /// GLSL ES 3.20.
    pub const ES320: Self = Self { number: 320, es: true };
    /// Desktop GLSL 4.30.
    pub const GL430: Self = Self { number: 430, es: false };
    /// Desktop GLSL 4.50.
    pub const GL450: Self = Self { number: 450, es: false };

    /// The target for a source that has no version of its own.
    pub(crate) const DEFAULT: Self = Self::ES310;
}

/// A version of Vulkan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Vulkan {
    /// Vulkan 1.1, with SPIR-V 1.3.
    #[default]
    V1_1,
    /// Vulkan 1.2, with SPIR-V 1.5.
    V1_2,
    /// Vulkan 1.3, with SPIR-V 1.6.
    V1_3,
}

/// An extension that a shader enables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Extension {
    /// Such as `GL_EXT_gpu_shader5`.
    pub name: String,
    /// Whether the shader says `require`, and not `enable` or `warn`.
    pub required: bool,
}

/// What the GLSL back end needs to know of the input, beyond its IR.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dialect {
    /// The input's own version, if it was GLSL.
    pub version: Option<Version>,
    /// The extensions that the input enabled, in order.
    pub extensions: Vec<Extension>,
    /// A leading licence comment, with its comment marks.
    pub licence: Option<String>,
    /// Whether the input was written for Vulkan, so that a host knows its sets and bindings as they are.
    pub is_vulkan: bool,
    /// The input's `#pragma` lines that choose how it becomes SPIR-V, such as `use_vulkan_memory_model`.
    pub pragmas: Vec<String>,
    /// The name of the entry point, if the input's language lets it have any.
    pub entry: Option<String>,
    /// What the input declares, if it was SPIR-V.
    pub spirv: Option<spirv::Header>,
    /// The module around the entry point, if that was read as WGSL to be written as WGSL.
    #[cfg(feature = "naga")]
    pub wgsl: Option<wgsl::Origin>,
    /// The small types that the input computes with, and doesn't only load, store and convert.
    pub computes: Widths,
}
