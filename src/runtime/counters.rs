//! Counts of the work that the caches did and saved.

/// What a [`Device`](super::Device) has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Launches of kernels.
    pub launches: u64,
    /// Specializations that a kernel object lacked, and so had to find or make.
    pub specializations: u64,
    /// Runs of the optimizer, each on one specialization.
    pub compilations: u64,
    /// Specializations whose GLSL came from disk.
    pub glsl_from_disk: u64,
    /// Programs that the driver compiled and linked from GLSL.
    pub links: u64,
    /// Programs that came from a binary on disk.
    pub binaries_from_disk: u64,
    /// Requests for a program that the device had already.
    pub program_hits: u64,
    /// Programs that were dropped to keep the cache within its bound.
    pub program_evictions: u64,
    /// Searches for the best schedule.
    pub tunings: u64,
}
