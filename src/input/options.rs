//! What a caller asks of the compiler.

use std::path::PathBuf;

use kerneline_passes::{Gpu, Level, Limits, Schedule, Settings};

use crate::{MemoryFiles, Version, Vulkan};

/// Everything that steers [`compile`](crate::compile). Start from the default, and set fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// The GLSL to write. The default is a GLSL input's own version, and otherwise ES 3.10.
    pub target: Option<Version>,
    /// The Vulkan to write for. Without this and `target`, Vulkan GLSL stays Vulkan GLSL, and all else is for GL.
    pub vulkan: Option<Vulkan>,
    /// Writes SPIR-V in place of GLSL. That is for Vulkan 1.1, unless `vulkan` or a SPIR-V input's own
    /// version says otherwise.
    pub spirv: bool,
    /// Writes WGSL for WebGPU, in place of GLSL. A WGSL input keeps all its entry points, and then
    /// `entry` chooses the only one to optimize.
    pub wgsl: bool,
    /// Which passes run.
    pub level: Level,
    /// The cost model. The default is [`Gpu::Generic`], and in the runtime the device's own.
    pub gpu: Option<Gpu>,
    /// Promises that different bindings never overlap.
    pub no_alias: bool,
    /// Allows float rewrites that change rounding.
    pub fast_math: bool,
    /// Names and values to compile in: uniforms, extents, constants, type parameters, overrides and
    /// specialization constants. A vector's lanes are separated by commas.
    pub set: Vec<(String, String)>,
    /// Device limits other than those that the target guarantees.
    pub limits: Vec<(Limit, u32)>,
    /// Choices that replace the cost model's.
    pub schedule: Schedule,
    /// GLSL: macros to define, each with its replacement.
    pub defines: Vec<(String, String)>,
    /// GLSL: macros that are not defined, whatever `defines` says and whatever a driver might.
    pub undefines: Vec<String>,
    /// GLSL: where `#include` looks, after the including file's own folder.
    pub include_dirs: Vec<PathBuf>,
    /// Files that `#include` and `import` find without the disk.
    pub memory_files: MemoryFiles,
    /// The entry point or kernel to compile, where the source has several.
    pub entry: Option<String>,
    /// WGSL and SPIR-V: the GL bindings of resources. Without one, group 0 keeps its numbers and
    /// later groups follow.
    pub bindings: Vec<Rebinding>,
    /// Promises that no index is out of bounds. It leaves out the runtime's index checks, and the
    /// code that confines WGSL's indices.
    pub no_bounds_checks: bool,
    /// Fills in [`Report::remarks`](crate::Report::remarks).
    pub explain: bool,
    /// Fails where the default passes a shader through unchanged.
    pub strict: bool,
}

/// Gives a resource of WGSL or SPIR-V its binding in GL, which has no groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rebinding {
    /// The group, or descriptor set.
    pub group: u32,
    /// The binding in that group.
    pub binding: u32,
    /// The binding in GL.
    pub to: u32,
}

/// A device limit. It binds what Kerneline adds, and never what a shader asks for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// Invocations in one workgroup.
    Invocations,
    /// The workgroup's size along x.
    WorkgroupX,
    /// The workgroup's size along y.
    WorkgroupY,
    /// The workgroup's size along z.
    WorkgroupZ,
    /// Bytes of shared memory.
    SharedBytes,
    /// Storage blocks in one shader.
    StorageBlocks,
}

impl Limit {
    /// Each limit, with its name.
    pub const NAMED: &[(&str, Self)] = &[
        ("invocations", Self::Invocations),
        ("workgroup-x", Self::WorkgroupX),
        ("workgroup-y", Self::WorkgroupY),
        ("workgroup-z", Self::WorkgroupZ),
        ("shared-bytes", Self::SharedBytes),
        ("storage-blocks", Self::StorageBlocks),
    ];

    pub(crate) fn within(self, limits: &mut Limits) -> &mut u32 {
        match self {
            Self::Invocations => &mut limits.invocations,
            Self::WorkgroupX => &mut limits.workgroup[0],
            Self::WorkgroupY => &mut limits.workgroup[1],
            Self::WorkgroupZ => &mut limits.workgroup[2],
            Self::SharedBytes => &mut limits.shared_bytes,
            Self::StorageBlocks => &mut limits.storage_blocks,
        }
    }
}

impl Options {
    /// The macros that are defined, each with its replacement.
    pub(crate) fn macros(&self) -> impl Iterator<Item = &(String, String)> {
        self.defines.iter().filter(|(name, _)| !self.undefines.contains(name))
    }

    /// The part that the passes get, with the target's choices filled in.
    pub(crate) fn settings(&self, target: Version) -> Settings {
        let mut settings = Settings::default();
        (settings.level, settings.gpu) = (self.level, self.gpu.unwrap_or_default());
        (settings.no_alias, settings.fast_math) = (self.no_alias, self.fast_math);
        (settings.limits, settings.schedule) = (self.limits_for(target), self.schedule.clone());
        (settings.explain, settings.single_views) = (self.explain, self.wgsl);
        settings
    }

    /// The limits that `target` guarantees, with the stated ones in their place.
    pub(crate) fn limits_for(&self, target: Version) -> Limits {
        let guaranteed = if target.es { Limits::ES } else { Limits::DESKTOP };
        let mut limits = match self.wgsl {
            // A device has more only if its host has asked for that.
            true => Limits::WEBGPU,
            false => self.gpu.and_then(Gpu::limits).unwrap_or(guaranteed),
        };
        for &(limit, value) in &self.limits {
            *limit.within(&mut limits) = value;
        }
        limits
    }
}
