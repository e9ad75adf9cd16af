//! Holds a device's results against the interpreter's, whichever API has given them.
//!
//! Where interpreting everything would take too long, a sample of the workgroups is interpreted.
//! The original form on the device must agree with that, and then stands for the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use kerneline_ir::interpret::{Binding, Comparison, Data, Expected};
use kerneline_ir::{DataType, Scalar};

use crate::Module;
use crate::runtime::{Error, Result};

/// The error allowed between two forms on a device, relative to the float itself.
const RELATIVE: f64 = 2e-4;
const RELATIVE_F16: f64 = 4e-3;
/// The error allowed besides, relative to the median of its buffer, for sums that cancel.
const OF_MEDIAN: f64 = 1e-5;
/// About what the interpreter runs in a second. Counting steps keeps a sample the same in each run.
const STEPS_A_SECOND: f64 = 5e7;
const MIN_STEPS: u64 = 1 << 22;

/// What one run has left in each of the [outputs](Judge::outputs).
pub type Results = BTreeMap<Binding, Vec<u32>>;

/// The right results of a kernel.
#[derive(Debug)]
pub struct Judge<'a> {
    data: &'a Data,
    interpreted: Expected,
    outputs: BTreeMap<Binding, Output>,
    /// Whether a right form must never be called wrong, even if a wrong one may then pass.
    is_lenient: bool,
}

/// How one form's results compare with a [`Judge`]'s.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The written words that are as the interpreter left them, or nearly.
    pub same: usize,
    /// Those that differ no more than rounding or the order of atomics can explain.
    pub open: usize,
    /// The first that differs more, in words.
    pub difference: Option<String>,
}

#[derive(Debug)]
struct Output {
    name: String,
    /// The widest float that the binding holds anywhere.
    float: Option<Scalar>,
    /// What the original form left on the device, if that is needed.
    words: Vec<u32>,
    slack: f64,
}

impl<'a> Judge<'a> {
    /// Interprets `module` for about so long, or without a `time` not at all. `laid_out` is `data`
    /// with the layouts and the subgroups of the device.
    ///
    /// # Errors
    /// As for [`Module::dispatches`].
    pub fn sampled(
        module: &Module,
        data: &'a Data,
        laid_out: &Data,
        time: Option<Duration>,
    ) -> Result<Self> {
        let steps = time.map_or(0, |it| MIN_STEPS.max((it.as_secs_f64() * STEPS_A_SECOND) as u64));
        let interpreted = Expected::sampled(&module.dispatches()?, laid_out, steps);
        Ok(Self { data, interpreted, outputs: outputs(module, data), is_lenient: false })
    }

    pub(super) fn compared(
        module: &Module,
        data: &'a Data,
        comparison: Comparison,
    ) -> Result<Self> {
        let interpreted = Expected::compared(&module.dispatches()?, data, comparison);
        Ok(Self { data, interpreted, outputs: outputs(module, data), is_lenient: true })
    }

    /// The storage buffers and images that the kernel writes.
    pub fn outputs(&self) -> impl Iterator<Item = Binding> {
        self.outputs.keys().cloned()
    }

    pub(super) fn is_interpreted(&self) -> bool {
        self.interpreted.is_complete()
    }

    /// Lets the original form's results stand for the words that the interpreter has not given.
    ///
    /// # Errors
    /// If they disagree on the others.
    pub fn complete(&mut self, mut results: Results) -> Result<()> {
        if let Some(difference) = self.against_interpreter(&results).difference {
            return Err(Error::Disagreement(difference));
        }
        for (binding, output) in &mut self.outputs {
            output.set(results.remove(binding).unwrap_or_default());
        }
        Ok(())
    }

    /// Describes the first place where the results of a rewrite are wrong, if any.
    pub fn difference(&self, results: &Results) -> Option<String> {
        let verdict = self.against_interpreter(results);
        // If the interpreter leaves every word open, only the original form can tell a wrong one.
        let is_vacuous = verdict.same == 0 && verdict.open > 0;
        verdict.difference.or_else(|| {
            results.iter().find_map(|(binding, words)| {
                let knows = self.interpreted.knows(binding);
                let (output, data) = (&self.outputs[binding], self.data);
                let beyond = |bound: f64| {
                    let wanted = |word| (is_vacuous && !self.is_lenient) || !knows(word);
                    output.difference(words, wanted, bound, |at| data.word_name(binding, at))
                };
                // Two forms may round a texel to different steps of its format, as far as the sample shows.
                let is_bounded = self.is_lenient || data.texture(binding).is_some();
                let strict = beyond(0.0)?;
                match is_bounded.then(|| self.interpreted.widest_bound(binding)) {
                    None => Some(strict),
                    Some(f64::INFINITY) => None,
                    Some(bound) => beyond(2.0 * bound),
                }
            })
        })
    }

    pub(super) fn against_interpreter(&self, results: &Results) -> Verdict {
        let mut verdict = Verdict::default();
        for (binding, words) in results {
            let agreement = self.interpreted.judge(binding, words);
            verdict.same += agreement.same;
            verdict.open += agreement.open;
            let output = &self.outputs[binding];
            let describe = |(at, new, old)| {
                let word = self.data.word_name(binding, at);
                output.describe(&word, [new, old], agreement.wrong, words.len())
            };
            verdict.difference = verdict.difference.or(agreement.first_wrong.map(describe));
        }
        verdict
    }
}

fn outputs(module: &Module, data: &Data) -> BTreeMap<Binding, Output> {
    let mut outputs = BTreeMap::new();
    let kernel = &module.kernel;
    for memory in kernel.interface().written().map(|memory| &kernel[memory]) {
        let elements = 0..memory.bindings().map_or(0, |all| all.len() as u32);
        let bindings = elements.map_while(|at| Binding::of_element(memory, at));
        for binding in bindings.take_while(|binding| data.words(binding).is_some()) {
            let output = outputs.entry(binding).or_insert_with(|| Output {
                name: memory.name.clone(),
                float: None,
                words: Vec::new(),
                slack: 0.0,
            });
            output.float = output.float.max(widest_float(&memory.ty, 0));
        }
    }
    outputs
}

impl Output {
    fn set(&mut self, words: Vec<u32>) {
        let sample = (0..words.len()).step_by(1 + words.len() / 4096);
        let mut sizes: Vec<f64> =
            sample.filter_map(|at| Some(self.floats_at(&words, at)?[0].abs())).collect();
        sizes.sort_by(f64::total_cmp);
        let median = sizes.get(sizes.len() / 2).copied().filter(|median| median.is_finite());
        (self.words, self.slack) =
            (words, OF_MEDIAN / RELATIVE * self.relative() * median.unwrap_or(0.0));
    }

    fn relative(&self) -> f64 {
        if self.float == Some(Scalar::F16) { RELATIVE_F16 } else { RELATIVE }
    }

    /// The two halves in a word, or else its [float](Self::float_at) twice.
    fn floats_at(&self, words: &[u32], at: usize) -> Option<[f64; 2]> {
        let half = |shift: u32| half::f16::from_bits((words[at] >> shift) as u16).to_f64();
        match self.float? {
            Scalar::F16 => Some([half(0), half(16)]),
            _ => self.float_at(words, at).map(|float| [float; 2]),
        }
    }

    /// The float that a word is part of, unless it looks more like a small integer.
    fn float_at(&self, words: &[u32], at: usize) -> Option<f64> {
        match self.float? {
            Scalar::F64 => {
                let &[low, high] = words.get(at & !1..)?.first_chunk()?;
                Some(f64::from_bits(u64::from(high) << 32 | u64::from(low)))
                    .filter(|x| !x.is_subnormal())
            }
            _ => {
                let is_small = |word: u32| word != 0 && (word as i32).unsigned_abs() < 1 << 23;
                (!is_small(words[at])).then(|| f32::from_bits(words[at]).into())
            }
        }
    }

    /// The first of the `wanted` words that is not as the original form left it, give or take `bound`.
    fn difference(
        &self,
        words: &[u32],
        wanted: impl Fn(usize) -> bool,
        bound: f64,
        name: impl Fn(usize) -> String,
    ) -> Option<String> {
        let is_close = |(old, new): (f64, f64)| {
            old == new
                || (old.is_nan() && new.is_nan())
                || (old.is_finite()
                    && (old - new).abs() <= bound + self.slack + self.relative() * old.abs())
        };
        let floats = |at| {
            let (old, new) = self.floats_at(&self.words, at).zip(self.floats_at(words, at))?;
            let lane = usize::from(is_close((old[0], new[0])));
            Some((old[lane], new[lane]))
        };
        let mut differing = (0..self.words.len()).filter(|&at| {
            words[at] != self.words[at] && wanted(at) && !floats(at).is_some_and(is_close)
        });
        let at = differing.next()?;
        let (old, new) = match floats(at) {
            Some((old, new)) if self.float == Some(Scalar::F64) => {
                (old.to_string(), new.to_string())
            }
            Some((old, new)) => ((old as f32).to_string(), (new as f32).to_string()),
            None => ((self.words[at] as i32).to_string(), (words[at] as i32).to_string()),
        };
        Some(self.describe(&name(at), [new, old], 1 + differing.count(), words.len()))
    }

    fn describe(&self, word: &str, [new, old]: [String; 2], count: usize, length: usize) -> String {
        let name = &self.name;
        format!("{word} of `{name}` is {new}, and should be {old} ({count} of {length} differ)")
    }
}

/// Gives up, and so demands equal bits, where structs nest so deep that looking would take long.
fn widest_float(ty: &DataType, depth: u32) -> Option<Scalar> {
    match ty.peel_arrays().0 {
        DataType::Value(ty) => Some(ty.scalar).filter(|scalar| scalar.is_float()),
        DataType::Image(ty) => Some(ty.scalar).filter(|scalar| scalar.is_float()),
        DataType::Struct(fields) if depth < 6 => {
            fields.members.iter().filter_map(|member| widest_float(&member.ty, depth + 1)).max()
        }
        _ => None,
    }
}
