//! Checks a rewrite against its original: the same bits in the end, and no new address on the way.

mod addresses;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use self::addresses::Addresses;
use super::machine::Grid;
use super::objects::written_buffers;
use super::race::Moment;
use super::shadow::{Mark, Shadow, Shadows};
use super::subset::Subset;
use super::watch::BLAME;
use super::{Access, AccessKind, Coverage, Data, Object, Options, Probe, Run, Stretch, Traffic};
use crate::{Diagnostic, InstKind, Kernel, Launch, Span};

/// The most accesses in one trace. The workgroups beyond it are compared as a whole dispatch.
const TRACE_LIMIT: usize = 1 << 19;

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
    /// Whether a kernel with atomics may differ as far as another order of those explains.
    pub any_order: bool,
    /// Whether any kernel may differ as far as other rounding explains.
    pub any_rounding: bool,
    /// If the original would take more steps than this, only a sample of the workgroups runs: patches
    /// at the corners of each dispatch, along its edges and inside.
    ///
    /// Where both forms run the same workgroups, all words are compared, and those that atomics
    /// update hold the sample's part of their totals. Otherwise the words are compared that both
    /// samples have finished. All workgroups run if those would lack an output or a total.
    pub sample_above: Option<u64>,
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
    /// The scope that applied, or the widest of several.
    pub scope: Scope,
    /// The words that differ only as [`Check::any_order`] or [`Check::any_rounding`] allows.
    pub open_words: usize,
    /// The original's [`Run::warnings`].
    pub warnings: Vec<Diagnostic>,
    /// How many of the original's workgroups ran.
    pub coverage: Coverage,
    pub(super) shadows: Shadows,
    pub(super) subset: Subset,
}

impl Comparison {
    /// Whether the original has written anything that the host can see.
    pub fn has_stored(&self) -> bool {
        self.shadows.values().flat_map(|shadow| &shadow.marks).any(|mark| mark.is_written())
    }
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

impl Failure {
    /// Whether the original fails in a way that other data might avoid.
    pub fn blames_data(&self) -> bool {
        let mut notes = self.diagnostic.notes.iter();
        self.kind == FailureKind::Original && notes.any(|note| note.1.starts_with(BLAME))
    }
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

type Buffers = BTreeMap<usize, Arc<Vec<u32>>>;

/// One kernel, after its run.
struct Side<'k> {
    kernel: &'k Kernel,
    data: &'k Data,
    /// What it left in the buffers that either side writes.
    buffers: Buffers,
    shadows: &'k Shadows,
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
    compare_all(&before.dispatches(), &after.dispatches(), data, check)
}

/// As [`compare`], for dispatches in a row.
///
/// If the two lists pair up, so that each pair writes the same bindings, each pair is compared on
/// what the last original left. Otherwise only what each list leaves in the parameters counts.
///
/// # Errors
/// As for [`compare`].
pub fn compare_all(
    before: &[Kernel],
    after: &[Kernel],
    data: &Data,
    check: &Check,
) -> Result<Comparison, Failure> {
    let start = |subset| Comparison {
        before: Traffic::default(),
        after: Traffic::default(),
        results: data.clone(),
        scope: Scope::Invocation,
        open_words: 0,
        warnings: Vec::new(),
        coverage: Coverage::default(),
        shadows: Shadows::default(),
        subset,
    };
    let has_temporary = |kernel: &Kernel| kernel.memories.values().any(|it| it.is_temporary());
    let same_writes = |(old, new)| written_buffers(old, data) == written_buffers(new, data);
    // Where invocations have come to share iterations, their accesses don't pair up.
    let is_guarded =
        |kernel: &Kernel| matches!(kernel.launch, Launch::Forall { is_guarded: true, .. });
    let pair_up = before.len() == after.len()
        && !before.iter().chain(after).any(|kernel| has_temporary(kernel) || kernel.cue.is_some())
        && before.iter().zip(after).all(|(old, new)| is_guarded(old) == is_guarded(new))
        && (before.len() == 1 || before.iter().zip(after).all(same_writes));
    let grid = |kernel: &Kernel| (tile(kernel), data.group_count(kernel).ok());
    let same_groups =
        matches!((before, after), ([old], [new]) if pair_up && grid(old) == grid(new));
    let subset = match check.sample_above {
        Some(steps) if same_groups || !before.iter().chain(after).any(has_atomics) => {
            Subset::within(steps, before, data, &check.options)
        }
        _ => Subset::All,
    };
    if subset != Subset::All && !same_groups {
        let mut seen = start(subset);
        if seen.programs(before, after, check)? {
            return Ok(seen);
        }
    }
    let mut seen = start(if same_groups { subset } else { Subset::All });
    if pair_up {
        before.iter().zip(after).try_for_each(|(old, new)| seen.dispatch(old, new, check))?;
    } else {
        seen.programs(before, after, check)?;
    }
    Ok(seen)
}

/// How far other rounding, or another order of atomics, may move each word that `kernels` write.
/// Nothing may move unless `check` allows that.
fn bounds_of(kernels: &[Kernel], data: &Data, check: &Check, subset: Subset) -> Shadows {
    let allows_rounding = check.any_rounding;
    let mut probe = Probe { finds_bounds: true, allows_rounding, subset, ..Probe::default() };
    let (options, mut data) =
        (Options { find_races: false, ..check.options.clone() }, data.clone());
    let is_known = (check.any_rounding || (check.any_order && kernels.iter().any(has_atomics)))
        && Run::of_all(kernels, &mut data, &options, |it, data| probe.run(it, data, &options))
            .is_ok();
    if is_known { probe.shadows } else { Shadows::default() }
}

fn has_atomics(kernel: &Kernel) -> bool {
    kernel.walk(kernel.body).any(|inst| matches!(kernel[inst].kind, InstKind::Atomic(..)))
}

impl Comparison {
    /// Runs each list to its end. Steps may have been fused or split, so no trace is compared.
    /// Returns whether some of each output was compared, which a sample may not achieve.
    fn programs(
        &mut self,
        before: &[Kernel],
        after: &[Kernel],
        check: &Check,
    ) -> Result<bool, Failure> {
        let (start, subset) = (&self.results, self.subset);
        // Temporaries are not bound yet, so these are parameters.
        let written = before.iter().chain(after).flat_map(|kernel| written_buffers(kernel, start));
        let written = BTreeSet::from_iter(written);
        let run_all = |kernels: &[Kernel]| {
            let (mut data, mut probe) = (start.clone(), Probe { subset, ..Probe::default() });
            let options = &check.options;
            let mut all =
                Run::of_all(kernels, &mut data, options, |it, data| probe.run(it, data, options))?;
            all.trace.is_partial = true;
            probe.shadows.retain(|buffer, _| written.contains(buffer));
            let buffers = written.iter().map(|&at| (at, data.buffers[at].clone())).collect();
            Ok((all, buffers, probe.shadows))
        };
        let (run, buffers, shadows) = run_all(before).map_err(FailureKind::Original.with())?;
        let kernel = &Kernel::new("");
        let old = Side { kernel, data: start, buffers, shadows: &shadows, run };
        let (run, buffers, marks) = run_all(after).map_err(FailureKind::Rewrite.with())?;
        let new = Side { kernel, data: start, buffers, shadows: &marks, run };

        let bounds = LazyCell::new(|| bounds_of(before, start, check, subset));
        let both_know = |buffer, word| {
            [&shadows, &marks].iter().all(|side| side.get(&buffer).is_none_or(|it| it.knows(word)))
        };
        let is_lacking = |(&buffer, words): (&usize, &Arc<Vec<u32>>)| {
            !(0..words.len()).any(|word| both_know(buffer, word))
        };
        if subset != Subset::All && old.buffers.iter().any(is_lacking) {
            return Ok(false);
        }
        self.open_words = same_results(&old, &new, check.tolerance, both_know, || &bounds)
            .map_err(FailureKind::Results.with())?;
        if subset == Subset::All
            && let Err(difference) = same_words_written(&old, &new, Mark::is_written)
            && !(check.any_order && bounds.values().any(Shadow::has_open_words))
        {
            return Err(FailureKind::Accesses.with()(difference));
        }
        let (Side { buffers, run, .. }, after) = (old, new.run.traffic);
        (self.before, self.after, self.warnings) = (run.traffic, after, run.warnings);
        buffers.into_iter().for_each(|(at, words)| self.results.buffers[at] = words);
        (self.scope, self.shadows) = (Scope::Dispatch, shadows);
        self.coverage = run.coverage;
        Ok(true)
    }

    fn dispatch(&mut self, before: &Kernel, after: &Kernel, check: &Check) -> Result<(), Failure> {
        let (data, subset) = (&mut self.results, self.subset);
        let written = &written_buffers(before, data) | &written_buffers(after, data);
        let start: Buffers = written.iter().map(|&at| (at, data.buffers[at].clone())).collect();
        let mut run = |kernel, probe: &mut Probe, options: &Options| {
            let run = probe.run(kernel, data, options)?;
            let left = start
                .iter()
                .map(|(&at, words)| (at, std::mem::replace(&mut data.buffers[at], words.clone())));
            Ok::<_, Diagnostic>((run, Buffers::from_iter(left)))
        };
        let options = Options { trace: true, ..check.options.clone() };
        let probe = |shadows| {
            let traces_only_writes = !check.no_new_loads;
            Probe {
                shadows,
                trace_limit: TRACE_LIMIT,
                traces_only_writes,
                subset,
                ..Probe::default()
            }
        };
        let (mut first, mut second) =
            (probe(std::mem::take(&mut self.shadows)), probe(Shadows::default()));
        let old = run(before, &mut first, &options).map_err(FailureKind::Original.with())?;
        let new = run(after, &mut second, &options).map_err(FailureKind::Rewrite.with())?;
        let data = &self.results;
        let side = |kernel, (run, buffers), shadows| Side { kernel, data, buffers, shadows, run };
        let (old, new) = (side(before, old, &first.shadows), side(after, new, &second.shadows));

        let bounds = LazyCell::new(|| bounds_of(std::slice::from_ref(before), data, check, subset));
        self.open_words += same_results(&old, &new, check.tolerance, |_, _| true, || &bounds)
            .map_err(FailureKind::Results.with())?;
        let addresses = Addresses::new(&old, &new, check);
        self.scope = self.scope.max(addresses.scope);
        // Where the order of atomics picks addresses, stores move between invocations.
        let has_strays = || bounds.values().any(Shadow::has_open_words);
        if let Err(difference) = addresses.check()
            && !(check.any_order && has_atomics(before) && has_strays())
        {
            return Err(FailureKind::Accesses.with()(difference));
        }

        self.before.merge(&old.run.traffic);
        self.after.merge(&new.run.traffic);
        let Side { buffers, run, .. } = old;
        self.warnings.extend(run.warnings);
        self.coverage.add(run.coverage);
        buffers.into_iter().for_each(|(at, words)| self.results.buffers[at] = words);
        self.shadows = first.shadows;
        Ok(())
    }
}

fn is_close(a: u32, b: u32, tolerance: f32) -> bool {
    let (x, y) = (f32::from_bits(a), f32::from_bits(b));
    a == b || (x.is_normal() && y.is_normal() && (x - y).abs() <= tolerance * x.abs().max(y.abs()))
}

/// Returns the number of words that differ only within their `bounds`.
fn same_results<'b>(
    before: &Side,
    after: &Side,
    tolerance: f32,
    is_compared: impl Fn(usize, usize) -> bool,
    bounds: impl Fn() -> &'b Shadows,
) -> Result<usize, Diagnostic> {
    let mut open = 0;
    for (&buffer, old) in &before.buffers {
        let new = &after.buffers[&buffer];
        let differing = (0..old.len()).filter(|&word| !is_close(old[word], new[word], tolerance));
        for word in differing.filter(|&word| is_compared(buffer, word)) {
            if !bounds().get(&buffer).is_some_and(|shadow| shadow.allows(word, old, new)) {
                return Err(difference(before, after, buffer, word));
            }
            open += 1;
        }
    }
    Ok(open)
}

/// The check for stores to new addresses that needs no trace.
fn same_words_written(
    before: &Side,
    after: &Side,
    counts: fn(Mark) -> bool,
) -> Result<(), Diagnostic> {
    for (&buffer, words) in &after.buffers {
        let is_written =
            |side: &Side, word| side.shadows.get(&buffer).is_some_and(|it| counts(it.mark(word)));
        if let Some(word) =
            (0..words.len()).find(|&at| is_written(after, at) && !is_written(before, at))
        {
            let place = after.word_name(&Object::Buffer(buffer), word as u32);
            return Err(Diagnostic::error(
                Span::NONE,
                format!("a store to a new address, {place}"),
            ));
        }
    }
    Ok(())
}

fn difference(before: &Side, after: &Side, buffer: usize, word: usize) -> Diagnostic {
    let [old, new] = [before, after].map(|side| side.buffers[&buffer][word]);
    let show = |bits: u32| match f32::from_bits(bits) {
        x if x.is_subnormal() || x.is_nan() || bits == 0 => (bits as i32).to_string(),
        x => format!("{x:?} ({bits:#010x})"),
    };
    let place = before.word_name(&Object::Buffer(buffer), word as u32);
    let message = format!("{place} is {}, and should be {}", show(new), show(old));
    let mut difference = Diagnostic::error(Span::NONE, message);
    for (side, name) in [(after, "rewrite"), (before, "original")] {
        if let Some((span, store)) = side.last_store(buffer, word as u32) {
            difference.span = if difference.span == Span::NONE { span } else { difference.span };
            difference = difference.note(span, format!("in the {name}, {store} last"));
        }
    }
    difference
}

impl Side<'_> {
    fn word_name(&self, object: &Object, word: u32) -> String {
        match object {
            Object::Shared(name, _) => format!("word {word} of `{name}`"),
            &Object::Buffer(buffer) => {
                let views = self.data.bindings().filter(|view| view.1 == buffer);
                match views.min_by_key(|view| view.2) {
                    Some((it, ..)) => format!("{} of {it}", self.data.word_name(it, word as usize)),
                    None => format!("word {word} of a buffer"),
                }
            }
        }
    }

    /// Who does what to which memory, in words.
    fn describe(&self, stretch: &Stretch, access: &Access) -> String {
        let grid = Grid { workgroup: self.kernel.workgroup, groups: self.run.groups };
        let who = grid.name(Moment { group: stretch.group, local: stretch.local });
        let memory = self.kernel[access.inst].kind.memory();
        let name = memory.map_or("", |memory| &self.kernel[memory].name);
        format!("{who} {} `{name}`", access.kind.verb())
    }

    fn accesses(&self, stretch: &Stretch) -> &[Access] {
        &self.run.trace.accesses[stretch.accesses.clone()]
    }

    fn last_store(&self, buffer: usize, word: u32) -> Option<(Span, String)> {
        let objects = &self.run.trace.objects;
        let object = objects.iter().position(|object| *object == Object::Buffer(buffer));
        let object = object.filter(|_| !self.run.trace.is_partial)? as u32;
        self.run.trace.stretches.iter().rev().find_map(|stretch| {
            let store = self.accesses(stretch).iter().rfind(|access| {
                (access.object, access.word) == (object, word) && access.kind != AccessKind::Load
            })?;
            Some((self.kernel[store.inst].span, self.describe(stretch, store)))
        })
    }
}

fn tile(kernel: &Kernel) -> Option<[u32; 3]> {
    match kernel.launch {
        Launch::Forall { tile, .. } => Some(tile),
        Launch::Groups | Launch::Program { .. } => None,
    }
}
