//! What the compiler hands back.

mod json;
pub(crate) mod limits;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kerneline_ir::{Kernel, Memory, Script, Sources};
use kerneline_passes::Report;

use crate::back::glsl::Names;
use crate::{Frozen, Message, Version};

/// The outcome of [`compile`](crate::compile).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// One shader for each dispatch, in launch order unless there is a [script](Self::script). Only
    /// a `.kir` kernel gives more than one, and a WGSL module that stays WGSL: one for each compute
    /// entry point, all with the same text.
    pub shaders: Vec<Shader>,
    /// What the user should know, such as why a shader was passed through.
    pub warnings: Vec<Message>,
    /// The files that the source includes.
    pub includes: Vec<PathBuf>,
    /// The specialization constants and overrides that have their defaults compiled in.
    pub frozen: Vec<Frozen>,
    /// The text that spans refer to.
    pub sources: Arc<Sources>,
    /// Whether the shaders are the entry points of one module.
    pub(crate) is_one_file: bool,
}

impl Output {
    /// How a host runs the shaders of a program with loops or branches. `None` if each runs once, in order.
    pub fn script(&self) -> Option<&Script> {
        Some(&self.shaders.first()?.kernel.as_ref()?.cue.as_ref()?.script)
    }

    /// The shaders that need a file each.
    pub fn files(&self) -> &[Shader] {
        if self.is_one_file { &self.shaders[..1] } else { &self.shaders }
    }

    /// A name for each of the [files](Self::files): `path` itself for one, and `out.1.comp`, `out.2.comp` and so on
    /// for several.
    pub fn paths(&self, path: &Path) -> Vec<PathBuf> {
        crate::files::paths(path, self.files().len())
    }
}

/// One compute shader.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shader {
    /// The text to hand to a driver. Empty if [SPIR-V](crate::Options::spirv) or WGSL was asked for.
    pub glsl: String,
    /// The module to hand to Vulkan, if that was asked for. Otherwise empty.
    pub spirv: Vec<u32>,
    /// The module to hand to WebGPU, if [that](crate::Options::wgsl) was asked for. Otherwise empty.
    pub wgsl: String,
    /// The version of GLSL.
    pub version: Version,
    /// The optimized IR, which tells the bindings and the launch. `None` if the shader was passed
    /// through unchanged.
    pub kernel: Option<Kernel>,
    /// What the passes did.
    pub report: Report,
    pub(crate) names: Names,
}

impl Shader {
    /// The GLSL or the WGSL, whichever was written.
    pub fn text(&self) -> &str {
        if self.wgsl.is_empty() { &self.glsl } else { &self.wgsl }
    }

    /// The contents of its file: the module in little-endian words, or else the text.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.spirv.iter().flat_map(|word| word.to_le_bytes()).chain(self.text().bytes()).collect()
    }

    /// The name that the text gives a uniform, image, sampler, ndarray or block instance.
    ///
    /// It is the memory's own, unless GLSL forbids that. A block without an instance has none.
    pub fn name_of(&self, memory: Memory) -> Option<&str> {
        self.names.variable(memory)
    }
}
