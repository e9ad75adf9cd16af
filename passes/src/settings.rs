//! What the user asks of the passes.

use kerneline_ir::Constant;

/// Everything that steers [`optimize`](crate::optimize). The compiler works it out from a user's
/// options, so only code that calls the passes itself needs one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Settings {
    /// Which passes run.
    pub level: Level,
    /// The cost model.
    pub gpu: Gpu,
    /// Promises that different bindings never overlap.
    pub no_alias: bool,
    /// Leaves the qualifiers of buffers and images as they are, unless `no_alias` promises more.
    pub keeps_interface: bool,
    /// Whether a binding can have only one variable, so that an array gets no view in vectors.
    pub single_views: bool,
    /// Allows float rewrites that change rounding.
    pub fast_math: bool,
    /// Values to compile in, each for a uniform or an extent, or for a uniform block's member as code names it.
    pub known: Vec<(String, Constant)>,
    /// The device limits that bind what the passes add.
    pub limits: Limits,
    /// Choices that replace the cost model's.
    pub schedule: Schedule,
    /// Whether to fill in [`Report::remarks`](crate::Report::remarks).
    pub explain: bool,
}

/// An optimization level. Each does all that the one before it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// Only what printing needs.
    O0,
    /// The e-graph: load elimination, store forwarding and algebra.
    O1,
    /// Loops, joins and dead stores. The launch never changes.
    #[default]
    O2,
    /// Reuse between invocations and between steps. The workgroup size may change, and so may the
    /// dispatches and temporaries of a program of `forall`s.
    O3,
}

/// The family of GPUs to optimize for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gpu {
    /// Cautious, and suited to phones.
    #[default]
    Generic,
    /// Qualcomm's Adreno.
    Adreno,
    /// Arm's Mali.
    Mali,
    /// NVIDIA's desktop and server GPUs.
    Nvidia,
    /// Mesa's software driver.
    Llvmpipe,
}

/// What a device allows. The default is what OpenGL ES 3.1 guarantees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// Invocations in one workgroup.
    pub invocations: u32,
    /// The workgroup's size along x, y and z.
    pub workgroup: [u32; 3],
    /// Bytes of shared memory.
    pub shared_bytes: u32,
    /// Storage blocks in one shader.
    pub storage_blocks: u32,
}

impl Limits {
    /// What OpenGL ES 3.1 and 3.2 guarantee.
    pub const ES: Self = Self {
        invocations: 128,
        workgroup: [128, 128, 64],
        shared_bytes: 16 << 10,
        storage_blocks: 4,
    };
    /// WebGPU's default limits.
    pub const WEBGPU: Self = Self {
        invocations: 256,
        workgroup: [256, 256, 64],
        shared_bytes: 16 << 10,
        storage_blocks: 8,
    };
    /// What OpenGL 4.3 and later guarantee.
    pub const DESKTOP: Self = Self {
        invocations: 1024,
        workgroup: [1024, 1024, 64],
        shared_bytes: 32 << 10,
        storage_blocks: 8,
    };
}

impl Gpu {
    /// What every device of the family allows, if that is more than the targets guarantee.
    pub fn limits(self) -> Option<Limits> {
        (self == Self::Nvidia).then_some(Limits { storage_blocks: 16, ..Limits::DESKTOP })
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::ES
    }
}

/// Choices that change how work is spread over invocations. They apply at every level above `O0`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Schedule {
    /// How many invocations become one. `None` leaves it to the cost model, at `O3`.
    pub coarsening: Option<Coarsening>,
    /// A `forall` kernel's workgroup size, after coarsening. Other kernels ignore it.
    pub workgroup: Option<[u32; 3]>,
    /// The arrays to stage in shared memory.
    pub prefetches: Vec<Prefetch>,
    /// At `O3`: whether steps are fused. They are unless this says no.
    pub fusion: Option<bool>,
    /// At `O3`: the invocations that share a row or a reduction. With 1, none share a row.
    pub lanes: Option<u32>,
    /// At `O3`: the most workgroups that share one reduction.
    pub chunks: Option<u32>,
}

impl Schedule {
    /// Whether it makes a choice for the dispatches that keep one iteration to an invocation.
    pub(crate) fn shapes_dispatches(&self) -> bool {
        self.coarsening.is_some() || self.workgroup.is_some() || !self.prefetches.is_empty()
    }
}

/// Which invocations' work one invocation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Coarsening {
    /// How many, along x, y and z.
    pub factors: [u32; 3],
    /// For each axis, whether they lie a new workgroup's width apart, and not next to each other.
    pub strided: [bool; 3],
}

/// A request to stage an array in shared memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Prefetch {
    /// The array's name in the source.
    pub array: String,
    /// The counter of the loop to sweep.
    pub over: Option<String>,
    /// The iterations of that loop that one tile serves.
    pub tile: Option<u32>,
}

impl Prefetch {
    /// A request that leaves the loop and the tile to the compiler.
    pub fn new(array: impl Into<String>) -> Self {
        Self { array: array.into(), over: None, tile: None }
    }
}
