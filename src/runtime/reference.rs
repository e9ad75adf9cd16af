//! Checks that a rewrite leaves the original's results on a device, as far as a driver's rounding allows.

use std::collections::BTreeMap;

use kerneline_ir::interpret::Data;
use kerneline_ir::{DataType, Scalar};

use super::{Pipeline, Result, Workload};
use crate::Module;

/// The error allowed in a float, relative to itself. Drivers fuse operations as they please.
const RELATIVE: f64 = 2e-4;
/// The error allowed besides, relative to the median of its buffer, for sums that cancel.
const OF_MEDIAN: f64 = 1e-5;

/// The results of a kernel's original form, for others to be held against.
#[derive(Debug)]
pub struct Reference<'a> {
    workload: Workload<'a>,
    /// By storage binding.
    expected: BTreeMap<u32, Expected>,
}

#[derive(Debug)]
struct Expected {
    name: String,
    /// The widest float that the binding holds anywhere.
    float: Option<Scalar>,
    words: Vec<u32>,
    slack: f64,
}

impl<'a> Reference<'a> {
    /// Runs `original`, a form of `module`, on a copy of `data`.
    ///
    /// # Errors
    /// As for [`Workload::new`] and [`Workload::run`].
    pub fn new(module: &Module, original: &Pipeline, data: &'a Data) -> Result<Self> {
        let workload = Workload::upload(&original.device, data)?;
        let parts = original.plan.attachments.iter().flat_map(|attachment| &attachment.parts);
        let written = parts.filter(|part| part.written).flat_map(|part| part.sources.clone());
        let results = workload.results(original, written)?.into_iter();
        let expected =
            results.map(|(binding, words)| (binding, Expected::new(module, binding, words)));
        Ok(Self { workload, expected: expected.collect() })
    }

    /// Runs a rewrite, and describes the first place where its results differ, if any.
    /// Integers must be equal, and floats within 2 parts in 10,000.
    ///
    /// # Errors
    /// As for [`Workload::run`].
    pub fn difference(&self, rewrite: &Pipeline) -> Result<Option<String>> {
        let results = self.workload.results(rewrite, self.expected.keys().copied())?;
        Ok(results
            .iter()
            .find_map(|(binding, words)| self.expected.get(binding)?.difference(words)))
    }
}

impl Expected {
    fn new(module: &Module, binding: u32, words: Vec<u32>) -> Self {
        let views =
            module.kernels.iter().flat_map(|kernel| kernel.memories.values()).filter(|memory| {
                memory.is_storage() && memory.bindings().is_some_and(|all| all.contains(&binding))
            });
        let name = views.clone().next().map_or(String::new(), |memory| memory.name.clone());
        let float = views.filter_map(|memory| widest_float(&memory.ty, 0)).max();
        let mut expected = Self { name, float, words, slack: 0.0 };
        let sample = (0..expected.words.len()).step_by(1 + expected.words.len() / 4096);
        let mut sizes: Vec<f64> =
            sample.filter_map(|at| Some(expected.float_at(&expected.words, at)?.abs())).collect();
        sizes.sort_by(f64::total_cmp);
        let median = sizes.get(sizes.len() / 2).copied().filter(|median| median.is_finite());
        expected.slack = OF_MEDIAN * median.unwrap_or(0.0);
        expected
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

    fn difference(&self, words: &[u32]) -> Option<String> {
        let floats = |at| self.float_at(&self.words, at).zip(self.float_at(words, at));
        let is_close = |(old, new): (f64, f64)| {
            old == new
                || (old.is_nan() && new.is_nan())
                || (old.is_finite() && (old - new).abs() <= self.slack + RELATIVE * old.abs())
        };
        let mut differing = (0..words.len())
            .filter(|&at| words[at] != self.words[at] && !floats(at).is_some_and(is_close));
        let at = differing.next()?;
        let (old, new) = match floats(at) {
            Some((old, new)) if self.float == Some(Scalar::F64) => {
                (old.to_string(), new.to_string())
            }
            Some((old, new)) => ((old as f32).to_string(), (new as f32).to_string()),
            None => ((self.words[at] as i32).to_string(), (words[at] as i32).to_string()),
        };
        let (name, count) = (&self.name, 1 + differing.count());
        Some(format!(
            "word {at} of `{name}` is {new}, and should be {old} ({count} of {} differ)",
            words.len()
        ))
    }
}

/// Gives up, and so demands equal bits, where structs nest so deep that looking would take long.
fn widest_float(ty: &DataType, depth: u32) -> Option<Scalar> {
    match ty.peel_arrays().0 {
        DataType::Value(ty) => Some(ty.scalar).filter(|scalar| scalar.is_float()),
        DataType::Struct(fields) if depth < 6 => {
            fields.members.iter().filter_map(|member| widest_float(&member.ty, depth + 1)).max()
        }
        _ => None,
    }
}
