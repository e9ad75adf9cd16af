//! Finds the accesses of a rewrite to addresses that its original didn't touch.

use std::fmt;

use super::{Check, Scope, Side, same_words_written, tile};
use crate::interpret::shadow::Mark;
use crate::interpret::{Access, AccessKind, Object, Stretch};
use crate::{Diagnostic, Span};

/// Compares two traces, one unit of the scope at a time.
pub(super) struct Addresses<'a> {
    before: &'a Side<'a>,
    after: &'a Side<'a>,
    pub(super) scope: Scope,
    no_new_loads: bool,
    /// For each object of the rewrite, its number in the original.
    counterparts: Vec<Option<usize>>,
    /// For each word of the original's objects, the last unit that accessed it and that wrote it.
    marks: Vec<Vec<[u32; 2]>>,
    /// The current unit, from 1.
    unit: u32,
}

impl<'a> Addresses<'a> {
    pub(super) fn new(before: &'a Side, after: &'a Side, check: &Check) -> Self {
        let (old, new) = (&before.run.trace.objects, &after.run.trace.objects);
        let counterparts: Vec<_> =
            new.iter().map(|object| old.iter().position(|other| other == object)).collect();
        let retiled =
            tile(before.kernel).zip(tile(after.kernel)).is_some_and(|(old, new)| old != new);
        let gains_shared =
            new.iter().any(|object| matches!(object, Object::Shared(..)) && !old.contains(object));
        let regrouped = before.kernel.workgroup != after.kernel.workgroup || gains_shared;
        let scope = match check.scope {
            _ if retiled => Scope::Dispatch,
            Some(scope) => scope,
            None if before.run.groups != after.run.groups => Scope::Dispatch,
            None if regrouped => Scope::Workgroup,
            None => Scope::Invocation,
        };
        let marks = vec![Vec::new(); old.len()];
        Self {
            before,
            after,
            scope,
            no_new_loads: check.no_new_loads,
            counterparts,
            marks,
            unit: 0,
        }
    }

    pub(super) fn check(mut self) -> Result<(), Diagnostic> {
        let (before, after) = (self.before, self.after);
        let (old, new) = (&before.run.trace.stretches, &after.run.trace.stretches);
        let is_partial = before.run.trace.is_partial || after.run.trace.is_partial;
        if is_partial {
            same_words_written(before, after, |mark| mark.has(Mark::LATELY))?;
        }
        if self.scope == Scope::Dispatch {
            return if is_partial { Ok(()) } else { self.unit(old, new) };
        }
        unchanged("the group count", before.run.groups, after.run.groups)?;
        if self.scope == Scope::Invocation {
            unchanged("the workgroup size", before.kernel.workgroup, after.kernel.workgroup)?;
        }
        let same_group = |a: &Stretch, b: &Stretch| a.group == b.group;
        for (old, new) in old.chunk_by(same_group).zip(new.chunk_by(same_group)) {
            self.group(old, new)?;
        }
        Ok(())
    }

    fn group(&mut self, old: &[Stretch], new: &[Stretch]) -> Result<(), Diagnostic> {
        let [old_barriers, new_barriers] = [old, new].map(|group| group[group.len() - 1].epoch);
        if self.scope == Scope::Invocation {
            unchanged("the number of barriers passed", old_barriers, new_barriers)?;
        }
        let by_invocation = self.scope == Scope::Invocation;
        let same_unit = |a: &Stretch, b: &Stretch| {
            !by_invocation && (a.epoch == b.epoch || old_barriers != new_barriers)
        };
        old.chunk_by(same_unit)
            .zip(new.chunk_by(same_unit))
            .try_for_each(|(old, new)| self.unit(old, new))
    }

    fn unit(&mut self, old: &[Stretch], new: &[Stretch]) -> Result<(), Diagnostic> {
        let (before, after) = (self.before, self.after);
        self.unit += 1;
        for access in old.iter().flat_map(|stretch| before.accesses(stretch)) {
            let (marks, word) = (&mut self.marks[access.object as usize], access.word as usize);
            if marks.len() <= word {
                marks.resize(word + 1, [0; 2]);
            }
            marks[word][0] = self.unit;
            marks[word][usize::from(access.kind != AccessKind::Load)] = self.unit;
        }
        for stretch in new {
            if let Some(access) = after.accesses(stretch).iter().find(|access| self.is_new(access))
            {
                let (what, epoch) = (after.describe(stretch, access), stretch.epoch);
                let place =
                    after.word_name(&after.run.trace.objects[access.object as usize], access.word);
                let message = format!("{what} at a new address, {place}, after {epoch} barriers");
                return Err(Diagnostic::error(after.kernel[access.inst].span, message));
            }
        }
        Ok(())
    }

    fn is_new(&self, access: &Access) -> bool {
        let writes = access.kind != AccessKind::Load;
        let Some(object) = self.counterparts[access.object as usize] else {
            return match self.after.run.trace.objects[access.object as usize] {
                Object::Shared(..) => self.scope == Scope::Invocation,
                Object::Buffer(_) => writes || self.no_new_loads,
            };
        };
        let mark = self.marks[object].get(access.word as usize);
        (writes || self.no_new_loads)
            && mark.is_none_or(|mark| mark[usize::from(writes)] != self.unit)
    }
}

fn unchanged<T: PartialEq + fmt::Debug>(what: &str, old: T, new: T) -> Result<(), Diagnostic> {
    if old == new {
        return Ok(());
    }
    Err(Diagnostic::error(Span::NONE, format!("{what} changed from {old:?} to {new:?}")))
}
