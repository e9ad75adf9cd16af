//! What the passes tell of their work.

use std::time::Duration;

use kerneline_ir::{Diagnostic, InstKind, Kernel, Region, Space, Span};

/// The outcome of [`optimize`](crate::optimize).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The tiles that `-O3` chose for this dispatch, as the schedule that states them.
    pub chosen: Option<crate::Schedule>,
    /// The accesses before the first pass.
    pub before: Counts,
    /// The accesses for each output, before and after, if the code alone tells both.
    pub per_output: Option<[PerOutput; 2]>,
    /// Each pass that ran, in order.
    pub passes: Vec<PassStats>,
    /// A verdict on each load of the source, and the other decisions, in source order.
    pub remarks: Vec<Remark>,
    /// What looks wrong in the kernel itself.
    pub warnings: Vec<Diagnostic>,
    /// What a promise or a flag would gain.
    pub notes: Vec<Diagnostic>,
}

impl Report {
    /// The accesses after the last pass.
    pub fn after(&self) -> Counts {
        self.passes.last().map_or(self.before, |pass| pass.after)
    }
}

/// Static counts of the accesses to buffers, images, textures and shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Loads and texture reads.
    pub loads: usize,
    /// Stores.
    pub stores: usize,
}

impl Counts {
    /// Counts a kernel's accesses.
    pub fn of(kernel: &Kernel) -> Self {
        let mut counts = Self::default();
        counts.add(kernel, kernel.body);
        counts
    }

    // This runs after every pass, and plain recursion is faster than `walk`.
    fn add(&mut self, kernel: &Kernel, region: Region) {
        for &inst in &kernel[region].insts {
            match kernel[inst].kind {
                InstKind::Load(memory) | InstKind::Sample(memory, _) => {
                    self.loads += usize::from(is_traffic(&kernel[memory].space))
                }
                InstKind::Store(memory) => {
                    self.stores += usize::from(is_traffic(&kernel[memory].space))
                }
                InstKind::Op { .. } => {}
                ref kind => kind.regions().for_each(|inner| self.add(kernel, inner)),
            }
        }
    }
}

/// The accesses that run for one *output*: one invocation of the source, or one iteration of a `forall`.
///
/// They are those of the longest path through the code. Where coarsening has made a path for the
/// interior or a fast path, they are those of that path, divided by the outputs that it serves.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PerOutput {
    /// Loads and texture reads.
    pub loads: f64,
    /// Those of the loads that read an image or a texture.
    pub texels: f64,
    /// Stores.
    pub stores: f64,
}

impl PerOutput {
    /// Combines each count with its like.
    pub(crate) fn zip(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            loads: combine(self.loads, other.loads),
            texels: combine(self.texels, other.texels),
            stores: combine(self.stores, other.stores),
        }
    }
}

/// Whether an access leaves the invocation's registers.
pub(crate) fn is_traffic(space: &Space) -> bool {
    !matches!(
        space,
        Space::Local
            | Space::Table
            | Space::Uniform
            | Space::PushConstant(_)
            | Space::Override { .. }
    )
}

/// What one pass did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PassStats {
    /// The pass.
    pub name: &'static str,
    /// The accesses that it left.
    pub after: Counts,
    /// How long it took. Nothing else depends on this.
    pub time: Duration,
}

/// One decision, for people to read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The access, loop or kernel concerned.
    pub span: Span,
    /// The kind of decision.
    pub verdict: Verdict,
    /// Why, in lower case and without a full stop.
    pub reason: String,
    /// The other access that the reason speaks of, or [`Span::NONE`]. The reason ends where its place would follow.
    pub cause: Span,
    /// What the user could do about it.
    pub advice: Option<String>,
}

/// The kind of a [`Remark`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// A load is gone.
    LoadRemoved,
    /// A load runs less often, in another place.
    LoadMoved,
    /// A load stays.
    LoadKept,
    /// A store is gone, or runs less often.
    StoreRemoved,
    /// A decision about a loop, a declaration or the whole kernel.
    Note,
    /// A load serves several invocations of the source at once.
    LoadShared,
}
