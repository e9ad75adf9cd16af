//! Gives resources their bindings in GL, which has no groups.

use std::collections::BTreeMap;

use kerneline_ir::{Diagnostic, Span};
use naga::ResourceBinding;

use super::{Resource, Result};
use crate::Rebinding;

/// The kinds of binding point that GL numbers apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Point {
    Storage,
    Uniform,
    Image,
    Texture,
    Counter,
}

pub(super) struct Bindings<'o> {
    stated: &'o [Rebinding],
    /// The GL number of each group's binding 0.
    bases: BTreeMap<u32, u32>,
    /// For the first GL binding of each resource so far, one past its last, and whose it is.
    taken: BTreeMap<(Point, u32), (u32, ResourceBinding)>,
}

impl<'o> Bindings<'o> {
    /// `resources` are those of the whole file, so that all its entry points agree.
    pub fn new(resources: &[Resource], stated: &'o [Rebinding]) -> Self {
        let mut bases = BTreeMap::<u32, u32>::new();
        for resource in resources {
            let size = bases.entry(resource.group).or_default();
            *size = resource.bindings.end.max(*size);
        }
        let mut next = 0_u32;
        for base in bases.values_mut() {
            (*base, next) = (next, next.saturating_add(*base));
        }
        Self { stated, bases, taken: BTreeMap::new() }
    }

    /// The first of `count` bindings. Variables that share one in the source share it in GL.
    pub fn assign(&mut self, source: ResourceBinding, point: Point, count: u32) -> Result<u32> {
        let ResourceBinding { group, binding } = source;
        let stated = self.stated.iter().rfind(|it| (it.group, it.binding) == (group, binding));
        let default =
            || self.bases.get(&group).map_or(binding, |base| base.saturating_add(binding));
        let first = stated.map_or_else(default, |stated| stated.to);
        let end = first.saturating_add(count);
        let refuse = |cause: String| {
            let advice = format!("give it another with --bind {group}:{binding}=N");
            Err(Diagnostic::error(Span::NONE, cause).help(advice))
        };
        if i32::try_from(end).is_err() {
            return refuse(format!("GL has no binding {first}"));
        }
        if let Some((&(_, start), &(other_end, other))) =
            self.taken.range((point, 0)..(point, end)).next_back()
            && other_end > first
            && other != source
        {
            let (shared, ResourceBinding { group: set, binding: number }) =
                (start.max(first), other);
            return refuse(format!(
                "{set}:{number} and {group}:{binding} would share GL's binding {shared}"
            ));
        }
        let claim = self.taken.entry((point, first)).or_insert((end, source));
        claim.0 = claim.0.max(end);
        Ok(first)
    }
}

/// A warning for each stated binding that no resource has.
pub(super) fn unmatched(resources: &[Resource], stated: &[Rebinding]) -> Vec<Diagnostic> {
    let warn = |&Rebinding { group, binding, .. }: &Rebinding| {
        let exists = resources.iter().any(|it| (it.group, it.bindings.start) == (group, binding));
        let cause = format!("--bind has no effect: there is no resource at {group}:{binding}");
        (!exists).then(|| Diagnostic::warning(Span::NONE, cause))
    };
    stated.iter().filter_map(warn).collect()
}
