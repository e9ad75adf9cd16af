//! Checks a rewrite against its original: the same bits in the end, and no new address on the way.

use std::fmt;

use super::machine::Grid;
use super::race::Moment;
use super::{Access, AccessKind, Data, Object, Options, Run, Stretch, Traffic, run};
use crate::{Diagnostic, Kernel, Launch, Span};

/// Whose accesses may be exchanged among each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Scope {
    /// Nobody's: each invocation keeps to its own addresses between each two barriers.
    Invocation,
    /// Those of a workgroup, which may also gain shared memories. If it gains or loses barriers,
    /// its epochs count as one.
    Workgroup,
    /// Everybody's.
    Dispatch,
}

/// What [`compare`] demands.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Check {
    /// How both kernels run.
    pub options: Options,
    /// `None` means the invocation, or the workgroup if its size or its shared memories changed.
    /// Two `forall`s with different tiles are always compared as whole dispatches.
    pub scope: Option<Scope>,
    /// Whether a load from a new address fails even if it is in bounds.
    pub no_new_loads: bool,
    /// The relative error allowed between two words that both read as normal `f32`s.
    pub tolerance: f32,
}

/// What [`compare`] saw of a rewrite that holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The accesses of the original.
    pub before: Traffic,
    /// The accesses of the rewrite.
    pub after: Traffic,
    /// The data that the original left.
    pub results: Data,
    /// The scope that applied.
    pub scope: Scope,
}

/// Why [`compare`] failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}: {diagnostic}")]
#[non_exhaustive]
pub struct Failure {
    /// Which check it was.
    pub kind: FailureKind,
    /// What happened, and where.
    pub diagnostic: Diagnostic,
}

/// The kind of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The original doesn't run on this data, so nothing is known of the rewrite.
    Original,
    /// The rewrite doesn't run.
    Rewrite,
    /// The rewrite leaves other bits.
    Results,
    /// The rewrite accesses a new address, or changes the workgroup beyond the scope.
    Accesses,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Original => "the original fails",
            Self::Rewrite => "the rewrite fails",
            Self::Results => "the results differ",
            Self::Accesses => "the accesses differ",
        })
    }
}

impl FailureKind {
    fn with(self) -> impl Fn(Diagnostic) -> Failure {
        move |diagnostic| Failure { kind: self, diagnostic }
    }
}

/// One kernel, after its run.
struct Side<'k> {
    kernel: &'k Kernel,
    data: Data,
    run: Run,
}

/// Runs two kernels on copies of the same data, and checks that `after` can stand in for `before`.
///
/// It must run without a fault, leave the same bits, and store to no new address.
///
/// # Errors
/// The first fault, differing word or new address.
pub fn compare(
    before: &Kernel,
    after: &Kernel,
    data: &Data,
    check: &Check,
) -> Result<Comparison, Failure> {
    let options = Options { trace: true, ..check.options.clone() };
    let side = |kernel| {
        let mut data = data.clone();
        run(kernel, &mut data, &options).map(|run| Side { kernel, data, run })
    };
    let before = side(before).map_err(FailureKind::Original.with())?;
    let after = side(after).map_err(FailureKind::Rewrite.with())?;
    same_results(&before, &after, check.tolerance).map_err(FailureKind::Results.with())?;
    let scope =
        Addresses::new(&before, &after, check).check().map_err(FailureKind::Accesses.with())?;
    Ok(Comparison {
        before: before.run.traffic,
        after: after.run.traffic,
        results: before.data,
        scope,
    })
}

fn is_close(a: u32, b: u32, tolerance: f32) -> bool {
    let (x, y) = (f32::from_bits(a), f32::from_bits(b));
    a == b || (x.is_normal() && y.is_normal() && (x - y).abs() <= tolerance * x.abs().max(y.abs()))
}

fn same_results(before: &Side, after: &Side, tolerance: f32) -> Result<(), Diagnostic> {
    let buffers = before.data.buffers.iter().zip(&after.data.buffers).enumerate();
    let difference =
        buffers.filter(|(_, (old, new))| old != new).find_map(|(buffer, (old, new))| {
            let word =
                old.iter().zip(new).position(|(&old, &new)| !is_close(old, new, tolerance))?;
            Some((buffer, word, old[word], new[word]))
        });
    let Some((buffer, word, old, new)) = difference else { return Ok(()) };
    let show = |bits: u32| match f32::from_bits(bits) {
        x if x.is_subnormal() || x.is_nan() || bits == 0 => (bits as i32).to_string(),
        x => format!("{x:?} ({bits:#010x})"),
    };
    let place = before.word_name(buffer as u32, word as u32);
    let message = format!("{place} is {}, and should be {}", show(new), show(old));
    let mut difference = Diagnostic::error(Span::NONE, message);
    for (side, name) in [(after, "rewrite"), (before, "original")] {
        if let Some((span, store)) = side.last_store(buffer as u32, word as u32) {
            difference.span = if difference.span == Span::NONE { span } else { difference.span };
            difference = difference.note(span, format!("in the {name}, {store} last"));
        }
    }
    Err(difference)
}

impl Side<'_> {
    fn word_name(&self, object: u32, word: u32) -> String {
        match &self.run.trace.objects[object as usize] {
            Object::Shared(name, _) => format!("word {word} of `{name}`"),
            &Object::Buffer(buffer) => {
                let views = self.data.bindings().filter(|view| view.1 == buffer);
                let first = views.min_by_key(|view| view.2);
                format!(
                    "word {word} of {}",
                    first.map_or("a buffer".into(), |view| view.0.to_string())
                )
            }
        }
    }

    /// Who does what to which memory, in words.
    fn describe(&self, stretch: &Stretch, access: &Access) -> String {
        let grid = Grid { workgroup: self.kernel.workgroup, groups: self.run.groups };
        let who =
            grid.name(Moment { group: stretch.group, epoch: stretch.epoch, local: stretch.local });
        let memory = self.kernel[access.inst].kind.memory();
        let name = memory.map_or("", |memory| &self.kernel[memory].name);
        format!("{who} {} `{name}`", access.kind.verb())
    }

    fn accesses(&self, stretch: &Stretch) -> &[Access] {
        &self.run.trace.accesses[stretch.accesses.clone()]
    }

    fn last_store(&self, object: u32, word: u32) -> Option<(Span, String)> {
        self.run.trace.stretches.iter().rev().find_map(|stretch| {
            let store = self.accesses(stretch).iter().rfind(|access| {
                (access.object, access.word) == (object, word) && access.kind != AccessKind::Load
            })?;
            Some((self.kernel[store.inst].span, self.describe(stretch, store)))
        })
    }

    fn tile(&self) -> Option<[u32; 3]> {
        match self.kernel.launch {
            Launch::Forall { tile, .. } => Some(tile),
            Launch::Groups => None,
        }
    }
}

/// Compares two traces, one unit of the scope at a time.
struct Addresses<'a> {
    before: &'a Side<'a>,
    after: &'a Side<'a>,
    scope: Scope,
    no_new_loads: bool,
    /// For each object of the rewrite, its number in the original.
    counterparts: Vec<Option<usize>>,
    /// For each word of the original's objects, the last unit that accessed it and that wrote it.
    marks: Vec<Vec<[u32; 2]>>,
    /// The current unit, from 1.
    unit: u32,
}

impl<'a> Addresses<'a> {
    fn new(before: &'a Side, after: &'a Side, check: &Check) -> Self {
        let (old, new) = (&before.run.trace.objects, &after.run.trace.objects);
        let counterparts: Vec<_> =
            new.iter().map(|object| old.iter().position(|other| other == object)).collect();
        let retiled = before.tile().zip(after.tile()).is_some_and(|(old, new)| old != new);
        let regrouped =
            before.kernel.workgroup != after.kernel.workgroup || counterparts.contains(&None);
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

    fn check(mut self) -> Result<Scope, Diagnostic> {
        let (before, after) = (self.before, self.after);
        let (old, new) = (&before.run.trace.stretches, &after.run.trace.stretches);
        if self.scope == Scope::Dispatch {
            return self.unit(old, new).map(|()| self.scope);
        }
        unchanged("the group count", before.run.groups, after.run.groups)?;
        if self.scope == Scope::Invocation {
            unchanged("the workgroup size", before.kernel.workgroup, after.kernel.workgroup)?;
        }
        let same_group = |a: &Stretch, b: &Stretch| a.group == b.group;
        for (old, new) in old.chunk_by(same_group).zip(new.chunk_by(same_group)) {
            self.group(old, new)?;
        }
        Ok(self.scope)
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
                let place = after.word_name(access.object, access.word);
                let message = format!("{what} at a new address, {place}, after {epoch} barriers");
                return Err(Diagnostic::error(after.kernel[access.inst].span, message));
            }
        }
        Ok(())
    }

    fn is_new(&self, access: &Access) -> bool {
        let writes = access.kind != AccessKind::Load;
        let Some(object) = self.counterparts[access.object as usize] else {
            return self.scope == Scope::Invocation;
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
