//! Makes a failing case small, by editing the bytes that it was generated from.
//!
//! Every string of bytes is a valid case, so no edit can bring in a race or an index out of bounds.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::{Case, Finding, Flavor, bytes_of_seed};

/// The most cases that one shrink tries.
const ATTEMPTS: usize = 6000;

/// Each attempt on a kernel that never ends takes the interpreter's whole patience.
const PATIENCE: Duration = Duration::from_secs(15);

/// Checks a property on the case of a seed.
///
/// # Errors
/// The finding on a shrunk case, with the seed and that case in its details.
pub fn check_seed<T>(
    seed: u64,
    flavor: Flavor,
    property: impl Fn(&Case) -> Result<T, Finding>,
) -> Result<T, Finding> {
    let bytes = bytes_of_seed(seed);
    Finding::catch(|| property(&Case::new(&bytes, flavor))).map_err(|first| {
        let Finding { kind, details } = shrink(&bytes, flavor, property).unwrap_or(first);
        Finding::new(kind, format_args!("seed {seed}: {details}"))
    })
}

/// If the case of `bytes` fails: a finding of the same kind, with a small case in its details.
pub fn shrink<T>(
    bytes: &[u8],
    flavor: Flavor,
    property: impl Fn(&Case) -> Result<T, Finding>,
) -> Option<Finding> {
    let start = Instant::now();
    let attempt = |bytes: &[u8]| {
        (start.elapsed() < PATIENCE).then_some(())?;
        let case = Finding::catch(|| Ok(Case::new(bytes, flavor))).ok()?;
        let finding = Finding::catch(|| property(&case)).err()?;
        let used = case.spans.last().map_or(0, |all| all.end);
        Some(Failing { bytes: bytes[..used].to_vec(), case, finding })
    };
    let mut shrinker = Shrinker { best: attempt(bytes)?, attempt, attempts: 0 };
    while shrinker.sweep() {}
    let Failing { case, finding, .. } = shrinker.best;
    let case = Finding::catch(|| Ok(case.to_string())).unwrap_or_else(|panic| panic.to_string());
    Some(Finding::new(finding.kind, format_args!("{}\n// The case:\n{case}", finding.details)))
}

struct Failing {
    bytes: Vec<u8>,
    case: Case,
    finding: Finding,
}

impl Failing {
    /// What shrinking lowers.
    fn size(&self) -> (usize, usize, &[u8]) {
        let kernel = &self.case.kernel;
        (kernel.walk(kernel.body).count(), self.bytes.len(), &self.bytes)
    }
}

struct Shrinker<F> {
    best: Failing,
    attempt: F,
    attempts: usize,
}

impl<F: Fn(&[u8]) -> Option<Failing>> Shrinker<F> {
    /// Keeps the bytes with `new` in place of a range, if they give a smaller failure of the kind.
    fn replace(&mut self, range: Range<usize>, new: &[u8]) -> bool {
        let old = &self.best.bytes;
        if self.attempts == ATTEMPTS || old.get(range.clone()).is_none_or(|old| old == new) {
            return false;
        }
        self.attempts += 1;
        let smaller = (self.attempt)(&[&old[..range.start], new, &old[range.end..]].concat())
            .filter(|new| {
                new.finding.kind == self.best.finding.kind && new.size() < self.best.size()
            });
        smaller.map(|smaller| self.best = smaller).is_some()
    }

    /// The `rank`th longest span, and those inside it.
    fn span(&self, rank: usize) -> Option<(Range<usize>, Vec<Range<usize>>)> {
        let mut spans = self.best.case.spans.clone();
        spans.sort_by_key(|span| (std::cmp::Reverse(span.len()), span.start));
        spans.dedup();
        let span = spans.get(rank)?.clone();
        spans.retain(|inner| span.start <= inner.start && inner.end <= span.end && *inner != span);
        Some((span, spans))
    }

    /// Tries each edit once, and tells whether any helped.
    fn sweep(&mut self) -> bool {
        let (before, mut rank) = (self.best.bytes.clone(), 1);
        while let Some((span, inner)) = self.span(rank) {
            let bytes = self.best.bytes.clone();
            // Drop it, end the kernel with it, make it plain, or put one of its parts in its place.
            let helped = self.replace(span.clone(), &[])
                || self.replace(span.end..bytes.len(), &[])
                || (1..=3).any(|zeros| self.replace(span.clone(), &[0; 3][..zeros]))
                || inner.into_iter().take(4).any(|part| self.replace(span.clone(), &bytes[part]));
            rank += usize::from(!helped);
        }
        for at in 0..self.best.bytes.len() {
            _ = self.replace(at..at + 1, &[0]) || self.replace(at..at + 1, &[1]);
        }
        self.best.bytes != before
    }
}

#[cfg(test)]
mod tests {
    use kerneline_ir::InstKind;

    use super::*;

    fn has_no_atomic_in_a_loop(Case { kernel, .. }: &Case) -> Result<(), Finding> {
        let loops = kernel.walk(kernel.body).filter_map(|inst| match kernel[inst].kind {
            InstKind::Loop(body) => Some(body),
            _ => None,
        });
        let mut inside = loops.flat_map(|body| kernel.walk(body));
        assert!(!inside.any(|inst| matches!(kernel[inst].kind, InstKind::Atomic(..))), "found one");
        Ok(())
    }

    #[test]
    fn a_panic_on_a_large_kernel_becomes_a_finding_on_a_small_one() {
        let lines = |seed| Case::new(&bytes_of_seed(seed), Flavor::Any).to_string().lines().count();
        let mut large = (0..).filter(|&seed| lines(seed) > 120);
        let finding =
            large.find_map(|seed| check_seed(seed, Flavor::Any, has_no_atomic_in_a_loop).err());
        let Finding { kind, details } = finding.unwrap();
        assert!(kind.starts_with("a panic at testgen"), "{kind}");
        assert!(details.contains("found one") && details.contains("atomic_"), "{details}");
        assert!(details.lines().count() < 50, "{details}");
    }
}
