//! The interpreter's results as a reference for a device's.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::objects::written_buffers;
use super::sequence::Sequence;
use super::shadow::{Mark, Shadows, float_at};
use super::{Binding, Comparison, Data, Options, Probe};
use crate::{Kernel, Scalar};

/// The relative errors that pass without a look at how the float came about.
const CLOSE_F32: f64 = 2e-4;
const CLOSE_F64: f64 = 1e-12;

/// What dispatches in a row leave in their buffers, and how far a right device may stray from it.
#[derive(Debug)]
pub struct Expected {
    kernels: Vec<Kernel>,
    start: Data,
    /// The steps after which no workgroup started.
    sample: Option<u64>,
    outcome: Outcome,
    /// They take another run, which only a difference calls for.
    bounds: OnceCell<Shadows>,
}

#[derive(Debug)]
struct Outcome {
    results: Data,
    shadows: Shadows,
    /// The buffers that a dispatch writes of which only some workgroups ran.
    partial: BTreeSet<usize>,
    /// Those that a dispatch writes which didn't run.
    unknown: BTreeSet<usize>,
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
        let Comparison { results, shadows, .. } = comparison;
        let (partial, unknown, bounds) = Default::default();
        let outcome = Outcome { results, shadows, partial, unknown };
        Self { kernels: kernels.to_vec(), start: data.clone(), sample: None, outcome, bounds }
    }

    /// Interprets for about so many steps. The dispatch in which they run out gets a scattered
    /// sample of its workgroups. Nothing is known of later ones, or of one that can't run.
    pub fn sampled(kernels: &[Kernel], data: &Data, steps: u64) -> Self {
        let outcome = Outcome::of(kernels, data, Some(steps), false);
        Self {
            kernels: kernels.to_vec(),
            start: data.clone(),
            sample: Some(steps),
            outcome,
            bounds: OnceCell::new(),
        }
    }

    /// Whether every word is known.
    pub fn is_complete(&self) -> bool {
        self.outcome.partial.is_empty() && self.outcome.unknown.is_empty()
    }

    /// Tells which words of a binding are known. In a sample, those are the ones that it stored to:
    /// without a race, no other workgroup does.
    pub fn knows(&self, binding: &Binding) -> impl Fn(usize) -> bool + use<'_> {
        let Outcome { results, shadows, partial, unknown } = &self.outcome;
        let view = results.views.get(binding).filter(|view| !unknown.contains(&view.buffer));
        let sampled = view.filter(|view| partial.contains(&view.buffer));
        let shadow = sampled.and_then(|view| Some((shadows.get(&view.buffer)?, view.start)));
        move |word| match shadow.map(|(shadow, start)| shadow.mark(start + word)) {
            Some(mark) => mark.has(Mark::LATELY) && !mark.has(Mark::UPDATED),
            None => view.is_some() && sampled.is_none(),
        }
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
                    None => (words[word] as i32).to_string(),
                };
                agreement.first_wrong.get_or_insert_with(|| (word, show(actual), show(expected)));
            }
        }
        agreement
    }

    fn bounds(&self) -> &Shadows {
        self.bounds
            .get_or_init(|| Outcome::of(&self.kernels, &self.start, self.sample, true).shadows)
    }
}

impl Outcome {
    fn of(kernels: &[Kernel], data: &Data, sample: Option<u64>, finds_bounds: bool) -> Self {
        let mut probe = Probe { sample, finds_bounds, ..Probe::default() };
        let group_steps = sample.unwrap_or(u64::MAX);
        let options =
            Options { steps: u64::MAX, group_steps, find_races: false, ..Options::default() };
        let (mut results, mut partial) = (data.clone(), BTreeSet::new());
        let mut sequence = Sequence::new(kernels, &options);
        // The dispatches that may still have to run. Under a script, any may.
        let mut left = kernels;
        while let Ok(next) = sequence.next(&mut results) {
            let Some(next) = next else {
                left = &[];
                break;
            };
            let Ok(run) = probe.run(&kernels[next], &mut results, &options) else { break };
            left = if sequence.is_straight() { &kernels[next + 1..] } else { kernels };
            probe.sample = probe.sample.map(|steps| steps.saturating_sub(run.steps));
            if probe.is_cut_short {
                partial = written_buffers(&kernels[next], data);
                break;
            }
        }
        let unknown = left.iter().flat_map(|kernel| written_buffers(kernel, data)).collect();
        Self { results, shadows: probe.shadows, partial, unknown }
    }
}
