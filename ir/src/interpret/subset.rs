//! Which workgroups run, where running all of them would take too long.
//!
//! Without a race, no workgroup depends on another of its dispatch. So a word that a workgroup of
//! the subset stores is what the whole dispatch leaves there. Every other word of a buffer that the
//! dispatch may write is unknown afterwards, and that includes each word that an atomic updates.
//! A workgroup of a later dispatch that reads an unknown word is given up, and its words are unknown too.

use std::collections::BTreeSet;

use super::{Data, Options, Probe};
use crate::Kernel;

/// The patches along each axis of a dispatch. The first and the last lie at its edges.
const PATCHES: u32 = 4;

/// A dispatch of at most so many workgroups runs whole, since later ones may need all of a small table.
const FEW_GROUPS: u32 = PATCHES.pow(3);

/// A sample takes this part of the steps that a whole run may, since its error bounds take longer.
const SAMPLED: f64 = 0.25;

/// Some of the workgroups of each dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Subset {
    #[default]
    All,
    /// In a scattered order, until so many steps have run.
    Scattered { steps: u64 },
    /// About this share of them, in patches at the corners, along the edges and inside. Dispatches
    /// over one picture have their patches in the same places, whatever their workgroups' sizes.
    Patches { share: f64 },
}

impl Subset {
    /// All workgroups if they take at most about so many steps, and otherwise patches.
    pub(super) fn within(steps: u64, kernels: &[Kernel], data: &Data, options: &Options) -> Self {
        // The host might be steered by a word that is unknown.
        if kernels.iter().any(|kernel| kernel.cue.is_some()) {
            return Self::All;
        }
        let (mut data, options) = (data.clone(), Options { find_races: false, ..options.clone() });
        let estimates = kernels.iter().map(|kernel| {
            let mut pilot = Probe { subset: Self::Patches { share: 0.0 }, ..Probe::default() };
            let run = pilot.run(kernel, &mut data, &options).ok()?;
            Some(run.steps as f64 * run.coverage.of as f64 / run.coverage.ran.max(1) as f64)
        });
        match estimates.sum::<Option<f64>>() {
            Some(all) if all > steps as f64 => {
                Self::Patches { share: SAMPLED * steps as f64 / all }
            }
            _ => Self::All,
        }
    }

    /// The indices of the workgroups of a dispatch that has `count` of them, in the order of running.
    pub(super) fn groups(self, grid: [u32; 3], count: u32) -> Box<dyn Iterator<Item = u32>> {
        match self {
            Self::Scattered { .. } => Box::new(scattered(count)),
            Self::Patches { share } if count > FEW_GROUPS => {
                let axes = grid.iter().filter(|&&length| length > PATCHES).count();
                let along = |length| patches(length, libm::pow(share, 1.0 / axes as f64));
                let indices = grid.iter().rfold(vec![0], |outer: Vec<u32>, &length| {
                    let inner = along(length);
                    outer
                        .iter()
                        .flat_map(|at| inner.iter().map(move |it| at * length + it))
                        .collect()
                });
                Box::new(indices.into_iter())
            }
            Self::All | Self::Patches { .. } => Box::new(0..count),
        }
    }

    /// Whether no workgroup starts after so many steps.
    pub(super) fn ends_after(self, done: u64) -> bool {
        matches!(self, Self::Scattered { steps } if done >= steps)
    }
}

/// How much of some dispatches has run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// The workgroups that ran to their end.
    pub ran: u64,
    /// All workgroups.
    pub of: u64,
}

impl Coverage {
    /// Whether every workgroup ran.
    pub fn is_whole(self) -> bool {
        self.ran == self.of
    }

    pub(super) fn add(&mut self, other: Self) {
        (self.ran, self.of) = (self.ran + other.ran, self.of + other.of);
    }
}

/// The positions on one axis that lie in a patch, if those make up `share` of it.
fn patches(length: u32, share: f64) -> BTreeSet<u32> {
    let (width, scale) = (share / f64::from(PATCHES), f64::from(length));
    let patch = |number: u32| {
        let start = (1.0 - width) * f64::from(number) / f64::from(PATCHES - 1);
        let first = ((start * scale) as u32).min(length - 1);
        first..(((start + width) * scale).ceil() as u32).clamp(first + 1, length)
    };
    (0..PATCHES).flat_map(patch).collect()
}

/// Each index once, spread evenly from the start. The last and the first lead, where guards matter.
fn scattered(count: u32) -> impl Iterator<Item = u32> {
    let count = u64::from(count);
    let is_coprime = |&stride: &u64| {
        let (mut a, mut b) = (stride, count);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a == 1
    };
    let stride = (1..=count * 618 / 1000).rev().find(is_coprime).unwrap_or(1);
    (0..count).map(move |turn| match (stride, turn * stride % count) {
        (1, group) => group as u32,
        (_, 0) => (count - 1) as u32,
        (_, turn) => ((turn + count - 1 - stride) % (count - 1)) as u32,
    })
}
