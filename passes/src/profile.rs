//! What the cost models know of each family of GPUs. Costs count arithmetic instructions.

use crate::{Coarsening, Gpu};

/// The numbers that steer the passes for one family of GPUs.
pub(crate) struct Profile {
    /// The registers that held values may fill. Beyond them a driver would spill.
    pub(crate) registers: u32,
    /// The registers that hoisted arithmetic may fill. It saves less than a load, so it gets fewer.
    pub(crate) arithmetic_registers: u32,
    /// The registers that a coarsened kernel may fill before too few invocations run at a time.
    pub(crate) coarse_registers: u32,
    /// Likewise for a tile of a filter, whose registers are counted lane by lane.
    pub(crate) tile_registers: u32,
    /// So many registers make the same work take twice as long, as fewer invocations hide its loads.
    pub(crate) halving_registers: u64,
    /// A smaller workgroup leaves lanes idle.
    pub(crate) least_invocations: u32,
    /// The invocations that run together, if they must all come from one row of the workgroup.
    pub(crate) row_lanes: u32,
    /// The ways to coarsen that suit its memory system, from the smallest to the largest.
    pub(crate) coarsenings: &'static [Coarsening],
    /// Likewise for a kernel that reads texels. A texture's cache serves adjacent copies along any axis.
    pub(crate) tiles: &'static [Coarsening],
    /// The most copies along x in a kernel with a long loop. A dispatch with one axis is often small.
    pub(crate) looping_copies: u32,
    /// Coarsening must leave at most so many hundredths of the work.
    pub(crate) worthwhile: u64,
    /// Likewise a fast path, beside masks: its code stands twice, and its edges are slow.
    pub(crate) worth_retrying: u64,
    /// Whether a branch that no invocation takes costs nothing, so that an interior path can pay.
    pub(crate) skips_branches: bool,
    pub(crate) access_cost: u64,
    /// That of fetching, sampling or storing a texel.
    pub(crate) texel_cost: u64,
    /// That of a load from one address by the whole workgroup.
    pub(crate) uniform_load_cost: u64,
    /// That of an access for which neighbouring invocations need different cache lines.
    pub(crate) scattered_cost: u64,
    /// That of starting an invocation.
    pub(crate) start_cost: u64,
    /// Whether shared memory has banks, so that the layout of a tile matters.
    pub(crate) has_banks: bool,
    /// Whether a shader's matrix product or all-pairs loop is staged in shared memory unasked.
    pub(crate) stages_unasked: bool,
    /// Whether an access to a vector costs less than four to scalars.
    pub(crate) has_vectors: bool,
    /// The registers that a grid-stride loop should load at a time. 0 if few invocations fill the device.
    pub(crate) stride_registers: u32,
    pub(crate) mapping: Mapping,
}

/// How the steps of a program are best spread over a family's invocations. Sizes are powers of two.
pub(crate) struct Mapping {
    /// The invocations of a workgroup that reduces.
    pub(crate) workgroup: u32,
    /// The neighbouring invocations whose accesses are served together.
    pub(crate) width: u32,
    /// The iterations that an invocation makes side by side, so that their loads overlap.
    pub(crate) copies: u32,
    /// The workgroups that fill the device.
    pub(crate) groups: u32,
    /// Likewise for a reduction that also stores, and so needs more of them to hide its latency.
    pub(crate) storing_groups: u32,
    /// The most workgroups in one dispatch.
    pub(crate) max_groups: u32,
    /// The sizes of the teams that share a row, each with the least length that it takes.
    pub(crate) teams: &'static [(u32, i32)],
    /// Whether atomics on shared memory are cheaper than those on buffers.
    pub(crate) privatizes: bool,
    /// Schedules to try, the best first.
    pub(crate) contractions: &'static [Tiling],
    pub(crate) transpositions: &'static [Tiling],
    /// One for each number of ranges, from 1.
    pub(crate) streams: &'static [Tiling],
}

/// A schedule without the names of the arrays that it stages.
pub(crate) struct Tiling {
    pub(crate) workgroup: [u32; 3],
    /// `None` leaves it to the cost model.
    pub(crate) coarsening: Option<Coarsening>,
    /// The iterations of a loop that one tile serves.
    pub(crate) depth: Option<u32>,
}

const fn tiling([x, y]: [u32; 2], coarsening: Coarsening, depth: Option<u32>) -> Tiling {
    Tiling { workgroup: [x, y, 1], coarsening: Some(coarsening), depth }
}

/// Shared memory is ordinary memory here, so it serves only to end a reduction.
const WITHOUT_SHARED_MEMORY: Mapping = Mapping {
    workgroup: 64,
    width: 16,
    copies: 2,
    groups: 256,
    storing_groups: 256,
    max_groups: 65_535,
    teams: &[],
    privatizes: false,
    contractions: &[],
    transpositions: &[],
    streams: &[],
};

const PHONE: Mapping = Mapping {
    workgroup: 128,
    width: 32,
    teams: &[(32, 64), (128, 1024)],
    privatizes: true,
    ..WITHOUT_SHARED_MEMORY
};

/// Neighbouring invocations keep neighbouring addresses, which a GPU loads together.
const fn coalesced(x: u32, y: u32, z: u32) -> Coarsening {
    Coarsening { factors: [x, y, z], strided: [x > 1, false, false] }
}

const fn adjacent(x: u32, y: u32, z: u32) -> Coarsening {
    Coarsening { factors: [x, y, z], strided: [false; 3] }
}

/// Those of up to four texels come first.
const TILES: &[Coarsening] = &[
    adjacent(1, 2, 1),
    adjacent(2, 1, 1),
    adjacent(1, 1, 2),
    adjacent(1, 4, 1),
    adjacent(2, 2, 1),
    adjacent(4, 1, 1),
    adjacent(2, 4, 1),
    adjacent(1, 8, 1),
    adjacent(8, 1, 1),
];

const MALI: Profile = Profile {
    registers: 56,
    arithmetic_registers: 24,
    coarse_registers: 28,
    tile_registers: 32,
    halving_registers: 200,
    least_invocations: 32,
    row_lanes: 1,
    coarsenings: &[
        coalesced(1, 2, 1),
        coalesced(2, 1, 1),
        coalesced(1, 1, 2),
        coalesced(1, 4, 1),
        coalesced(2, 2, 1),
    ],
    tiles: TILES.split_at(6).0,
    looping_copies: u32::MAX,
    worthwhile: 85,
    worth_retrying: 70,
    skips_branches: true,
    access_cost: 8,
    texel_cost: 24,
    uniform_load_cost: 6,
    scattered_cost: 16,
    start_cost: 0,
    has_banks: false,
    stages_unasked: false,
    has_vectors: true,
    stride_registers: 0,
    mapping: WITHOUT_SHARED_MEMORY,
};

const GENERIC: Profile = Profile { least_invocations: 64, worthwhile: 75, mapping: PHONE, ..MALI };

const ADRENO: Profile = Profile {
    registers: 96,
    arithmetic_registers: 32,
    coarse_registers: 48,
    tile_registers: 48,
    least_invocations: 64,
    has_banks: true,
    mapping: Mapping {
        contractions: &[tiling([16, 8], coalesced(2, 2, 1), Some(8))],
        transpositions: &[tiling([32, 4], coalesced(1, 4, 1), None)],
        ..PHONE
    },
    ..MALI
};

const NVIDIA: Profile = Profile {
    registers: 160,
    arithmetic_registers: 48,
    coarse_registers: 96,
    tile_registers: 96,
    halving_registers: 200,
    least_invocations: 32,
    row_lanes: 1,
    coarsenings: &[
        coalesced(1, 2, 1),
        coalesced(2, 1, 1),
        coalesced(1, 1, 2),
        coalesced(1, 4, 1),
        coalesced(2, 2, 1),
        coalesced(4, 1, 1),
        coalesced(2, 4, 1),
        coalesced(1, 8, 1),
    ],
    // Tiles with several copies along both axes measured slower than a column of as many.
    tiles: &[
        adjacent(1, 2, 1),
        adjacent(2, 1, 1),
        adjacent(1, 1, 2),
        adjacent(1, 4, 1),
        adjacent(4, 1, 1),
        adjacent(1, 8, 1),
    ],
    looping_copies: 2,
    worthwhile: 90,
    worth_retrying: 96,
    skips_branches: true,
    access_cost: 8,
    texel_cost: 40,
    uniform_load_cost: 4,
    scattered_cost: 48,
    start_cost: 0,
    has_banks: true,
    stages_unasked: true,
    has_vectors: true,
    stride_registers: 20,
    mapping: Mapping {
        workgroup: 256,
        width: 32,
        copies: 8,
        groups: 2048,
        storing_groups: 8192,
        max_groups: 1 << 20,
        teams: &[(32, 32), (64, 512), (256, 2048)],
        privatizes: true,
        contractions: &[
            tiling([32, 32], coalesced(4, 8, 1), Some(16)),
            tiling([16, 16], coalesced(4, 4, 1), Some(8)),
        ],
        transpositions: &[tiling([32, 8], coalesced(1, 4, 1), None)],
        streams: &[
            tiling([256, 1], coalesced(4, 1, 1), None),
            tiling([64, 4], coalesced(1, 4, 1), None),
        ],
    },
};

const LLVMPIPE: Profile = Profile {
    registers: 256,
    arithmetic_registers: 64,
    coarse_registers: 256,
    tile_registers: 256,
    halving_registers: 1000,
    least_invocations: 8,
    row_lanes: 8,
    coarsenings: &[
        adjacent(1, 2, 1),
        adjacent(2, 1, 1),
        adjacent(1, 1, 2),
        adjacent(1, 4, 1),
        adjacent(2, 2, 1),
        adjacent(4, 1, 1),
        adjacent(2, 4, 1),
        adjacent(1, 8, 1),
        adjacent(8, 1, 1),
        adjacent(4, 4, 1),
        adjacent(2, 8, 1),
        adjacent(16, 1, 1),
    ],
    tiles: TILES,
    looping_copies: u32::MAX,
    worthwhile: 90,
    worth_retrying: 96,
    skips_branches: false,
    access_cost: 30,
    texel_cost: 60,
    uniform_load_cost: 8,
    scattered_cost: 30,
    start_cost: 20,
    has_banks: false,
    stages_unasked: false,
    has_vectors: false,
    stride_registers: 0,
    mapping: Mapping { workgroup: 16, width: 8, copies: 4, groups: 256, ..WITHOUT_SHARED_MEMORY },
};

impl Profile {
    pub(crate) fn of(gpu: Gpu) -> &'static Self {
        match gpu {
            Gpu::Generic => &GENERIC,
            Gpu::Mali => &MALI,
            Gpu::Adreno => &ADRENO,
            Gpu::Nvidia => &NVIDIA,
            Gpu::Llvmpipe => &LLVMPIPE,
        }
    }
}
