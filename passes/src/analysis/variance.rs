//! Which of a `forall`'s indices each value depends on.

use std::ops::BitOr;

use kerneline_ir::{Inst, InstKind, Kernel, Region, Value};
use rustc_hash::FxHashMap;

use super::alias::Aliases;
use super::effects::plain_read;

/// A set of axes. Iterations that agree along them compute the same value, wherever they do.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Indices(u64);

impl Indices {
    /// For what changes from one iteration of an inner loop to the next.
    const ITERATION: Self = Self(1 << 63);
    /// For what the indices don't decide, such as a load of what the `forall` writes.
    const UNSTABLE: Self = Self(u64::MAX);

    /// Axes beyond the bits share the last one.
    fn only(axis: usize) -> Self {
        Self(1 << axis.min(62))
    }

    pub(crate) fn contains(self, axis: usize) -> bool {
        self.0 & Self::only(axis).0 != 0
    }

    pub(crate) fn iterates(self) -> bool {
        self.0 & Self::ITERATION.0 != 0
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl BitOr for Indices {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

pub(crate) struct Variance(FxHashMap<Value, Indices>);

impl Variance {
    pub(crate) fn of(kernel: &Kernel, forall: Inst, aliases: &Aliases) -> Self {
        let mut variance = Self(FxHashMap::default());
        for body in kernel[forall].kind.regions() {
            variance.0.extend(kernel[body].params.iter().copied().zip((0..).map(Indices::only)));
            variance.region(kernel, body, aliases);
        }
        variance
    }

    /// What is computed before the `forall` depends on no index.
    pub(crate) fn value(&self, value: Value) -> Indices {
        self.0.get(&value).copied().unwrap_or_default()
    }

    fn all(&self, values: &[Value]) -> Indices {
        values.iter().fold(Indices::default(), |all, &value| all | self.value(value))
    }

    /// What all the values that go into a construct depend on. Those inside it have no entry yet.
    fn inputs(&self, kernel: &Kernel, construct: Inst, aliases: &Aliases) -> Indices {
        let of = |inst: Inst| {
            let data = &kernel[inst];
            let is_stable = match data.kind.memory() {
                Some(_) if data.results.is_empty() => true,
                Some(memory) => plain_read(kernel, inst).is_some() && !aliases.may_change(memory),
                None => {
                    matches!(data.kind, InstKind::Op { .. }) || data.kind.regions().next().is_some()
                }
            };
            let handed_on = data.kind.regions().map(|region| self.all(kernel[region].end.values()));
            handed_on.fold(
                if is_stable { self.all(&data.args) } else { Indices::UNSTABLE },
                Indices::bitor,
            )
        };
        kernel.walk_insts(&[construct]).map(of).fold(Indices::default(), Indices::bitor)
    }

    fn region(&mut self, kernel: &Kernel, region: Region, aliases: &Aliases) {
        for &inst in &kernel[region].insts {
            let data = &kernel[inst];
            // A loop computes the same from the same inputs.
            let is_labelled = matches!(data.kind, InstKind::Loop(_) | InstKind::Block(_));
            let inputs =
                if is_labelled { self.inputs(kernel, inst, aliases) } else { Indices::default() };
            for inner in data.kind.regions() {
                self.0.extend(
                    kernel[inner].params.iter().map(|&param| (param, inputs | Indices::ITERATION)),
                );
                self.region(kernel, inner, aliases);
            }
            let indices = match data.kind {
                InstKind::Op { .. } | InstKind::Size(_) => self.all(&data.args),
                _ if is_labelled => inputs,
                InstKind::If { .. } => {
                    let arms = data.kind.regions().filter(|&arm| kernel.yields(arm));
                    arms.fold(self.all(&data.args), |all, arm| {
                        all | self.all(kernel[arm].end.values())
                    })
                }
                _ if plain_read(kernel, inst).is_some_and(|memory| !aliases.may_change(memory)) => {
                    self.all(&data.args)
                }
                _ => Indices::UNSTABLE,
            };
            self.0.extend(data.results.iter().map(|&result| (result, indices)));
        }
    }
}
