//! The interpreter's results as a reference for a device's.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::objects::{bindings, written_buffers};
use super::sequence::Sequence;
use super::shadow::{Mark, Shadows, float_at};
use super::subset::Subset;
use super::{Binding, Comparison, Data, Options, Probe};
use crate::{Diagnostic, Kernel, Precision, Scalar};

/// The relative errors that pass without a look at how the float came about.
const CLOSE_F32: f64 = 2e-4;
const CLOSE_F64: f64 = 1e-12;

/// What dispatches in a row leave in their buffers, and how far a right device may stray from it.
#[derive(Debug)]
pub struct Expected {
    kernels: Vec<Kernel>,
    start: Data,
    /// The workgroups that ran.
    subset: Subset,
    outcome: Outcome,
    /// They take another run, which only a difference calls for.
    bounds: OnceCell<Shadows>,
}

#[derive(Debug)]
struct Outcome {
    results: Data,
    shadows: Shadows,
    /// The buffers that a dispatch writes which didn't run.
    unknown: BTreeSet<usize>,
    /// Why it didn't.
    fault: Option<Diagnostic>,
}

/// How a device's words compare with the [`Expected`] ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Agreement {
    /// The written words that are equal, or floats within 2 parts in 10,000 (doubles: in 10^12).
    pub same: usize,
    /// The words that differ more, but no more than rounding, the order of atomics or a result
    /// that GLSL leaves open can explain.
    pub open: usize,
    /// The words that differ beyond that.
    pub wrong: usize,
    /// The position of the first of those, with the device's value and the right one.
    pub first_wrong: Option<(usize, String, String)>,
}

impl Expected {
    /// What the original `kernels` of a comparison left, which started from `data`.
    pub fn compared(kernels: &[Kernel], data: &Data, comparison: Comparison) -> Self {
        let Comparison { results, shadows, subset, .. } = comparison;
        let outcome = Outcome { results, shadows, unknown: BTreeSet::new(), fault: None };
        let (kernels, start) = (kernels.to_vec(), data.clone());
        Self { kernels, start, subset, outcome, bounds: OnceCell::new() }
    }

    /// Interprets for about so many steps. The dispatch in which they run out gets a scattered
    /// sample of its workgroups. Nothing is known of later ones, or of one that can't run.
    pub fn sampled(kernels: &[Kernel], data: &Data, steps: u64) -> Self {
        let subset = Subset::Scattered { steps };
        let outcome = Outcome::of(kernels, data, &mut Probe { subset, ..Probe::default() }, false);
        let (kernels, start) = (kernels.to_vec(), data.clone());
        Self { kernels, start, subset, outcome, bounds: OnceCell::new() }
    }

    /// Whether every word is known.
    pub fn is_complete(&self) -> bool {
        let Outcome { shadows, unknown, .. } = &self.outcome;
        unknown.is_empty() && shadows.values().all(|shadow| shadow.is_set.is_none())
    }

    /// Tells which words of a binding are known. In a sample, those are the ones that it stored to:
    /// without a race, no other workgroup does.
    pub fn knows(&self, binding: &Binding) -> impl Fn(usize) -> bool + use<'_> {
        let Outcome { results, shadows, unknown, .. } = &self.outcome;
        let view = results.views.get(binding).filter(|view| !unknown.contains(&view.buffer));
        let known = view.map(|view| (shadows.get(&view.buffer), view.start));
        move |word| known.is_some_and(|(it, start)| it.is_none_or(|it| it.knows(start + word)))
    }

    /// Runs again with `mediump` and `lowp` in 16 bits. If a value overflows there, and a result is
    /// then further off than rounding explains, this is an error at the first overflow.
    pub fn overflow(&self) -> Option<Diagnostic> {
        let mut values = self.kernels.iter().flat_map(|kernel| kernel.values.values());
        values.find(|value| value.precision != Precision::High)?;
        let mut probe = Probe { subset: self.subset, ..Probe::default() };
        let narrow = Outcome::of(&self.kernels, &self.start, &mut probe, true);
        let mut overflows = probe.overflows.into_iter();
        let mut error = overflows.next()?;
        let wrong_word = |kernel: &Kernel| {
            kernel.interface().written().map(|memory| &kernel[memory]).find_map(|memory| {
                bindings(memory).find_map(|binding| {
                    let words = narrow.results.words(&binding)?;
                    let (word, new, old) = self.judge(&binding, words).first_wrong?;
                    let (word, name) = (self.start.word_name(&binding, word), &memory.name);
                    Some(format!("{word} of `{name}` is {new}, and should be {old}"))
                })
            })
        };
        let effect = match &narrow.fault {
            Some(fault) => fault.message.clone(),
            None => self.kernels.iter().find_map(wrong_word)?,
        };
        error.message += &format!(": then {effect}");
        error.notes.extend(overflows.map(|later| (later.span, later.message)));
        Some(error.help("most phones compute `mediump` and `lowp` in 16 bits: make this `highp`"))
    }

    /// Compares the known words of a binding, which sees a whole buffer, with a device's.
    pub fn judge(&self, binding: &Binding, actual: &[u32]) -> Agreement {
        let mut agreement = Agreement::default();
        let Some(view) = self.start.views.get(binding) else { return agreement };
        let (expected, knows) = (&self.outcome.results.buffers[view.buffer], self.knows(binding));
        let shadow = self.outcome.shadows.get(&view.buffer);
        for word in (0..expected.len().min(actual.len())).filter(|&word| knows(word)) {
            let mark = shadow.map_or(Mark::default(), |shadow| shadow.mark(word));
            let is_close = |scalar: Scalar| {
                let [old, new] = [expected, actual].map(|words| float_at(scalar, words, word));
                let relative = if scalar == Scalar::F64 { CLOSE_F64 } else { CLOSE_F32 };
                let slack = relative * old.abs() + f64::from(f32::MIN_POSITIVE);
                (old.is_nan() && new.is_nan()) || (old.is_finite() && (old - new).abs() <= slack)
            };
            if expected[word] == actual[word] || mark.float().is_some_and(is_close) {
                agreement.same += usize::from(mark.is_written());
            } else if self
                .bounds()
                .get(&view.buffer)
                .is_some_and(|it| it.allows(word, expected, actual))
            {
                agreement.open += 1;
            } else {
                agreement.wrong += 1;
                let show = |words: &[u32]| match mark.float() {
                    Some(Scalar::F64) => float_at(Scalar::F64, words, word).to_string(),
                    Some(_) => f32::from_bits(words[word]).to_string(),
                    None if mark.has(Mark::F16) => {
                        let half =
                            |shift: u32| Scalar::F16.float((words[word] >> shift).into()) as f32;
                        format!("({}, {})", half(0), half(16))
                    }
                    None => (words[word] as i32).to_string(),
                };
                agreement.first_wrong.get_or_insert_with(|| (word, show(actual), show(expected)));
            }
        }
        agreement
    }

    /// The farthest that a device may stray from any interpreted word of a binding. Of a sample, that
    /// is a guide to the other words. It is infinite if some word may be anything.
    pub fn widest_bound(&self, binding: &Binding) -> f64 {
        let shadow = self.start.views.get(binding).and_then(|view| self.bounds().get(&view.buffer));
        shadow.iter().flat_map(|it| &it.radii).fold(0.0, |widest, &it| f64::from(it).max(widest))
    }

    fn bounds(&self) -> &Shadows {
        self.bounds.get_or_init(|| {
            let mut probe = Probe { subset: self.subset, finds_bounds: true, ..Probe::default() };
            Outcome::of(&self.kernels, &self.start, &mut probe, false).shadows
        })
    }
}

impl Outcome {
    fn of(kernels: &[Kernel], data: &Data, probe: &mut Probe, narrow_precision: bool) -> Self {
        let group_steps = match probe.subset {
            Subset::Scattered { steps } => steps,
            // In 16 bits, a counter may never reach its bound.
            _ if narrow_precision => data.patience(),
            _ => u64::MAX,
        };
        let (steps, find_races) = (u64::MAX, false);
        let options =
            Options { steps, group_steps, find_races, narrow_precision, ..Options::default() };
        let (mut results, mut sequence) = (data.clone(), Sequence::new(kernels, &options));
        // The dispatches that may still have to run. Under a script, any may.
        let mut left = kernels;
        let mut run_all = || {
            while let Some(next) = sequence.next(&mut results)? {
                let run = probe.run(&kernels[next], &mut results, &options)?;
                left = if sequence.is_straight() { &kernels[next + 1..] } else { kernels };
                if let Subset::Scattered { steps } = &mut probe.subset {
                    *steps = steps.saturating_sub(run.steps);
                    if !run.coverage.is_whole() {
                        return Ok(());
                    }
                }
            }
            left = &[];
            Ok::<_, Diagnostic>(())
        };
        let fault = run_all().err();
        let unknown = left.iter().flat_map(|kernel| written_buffers(kernel, data)).collect();
        Self { results, shadows: std::mem::take(&mut probe.shadows), unknown, fault }
    }
}
