//! What a run has seen.

use std::collections::BTreeMap;
use std::time::Duration;

use kerneline_testgen::properties::Outcome;

/// How often each thing happened, which shows whether the kernels make every pass fire.
#[derive(Default)]
pub struct Census {
    counts: BTreeMap<String, u64>,
    /// For each pass, how often it changed the number of accesses, and its time.
    passes: BTreeMap<&'static str, (u64, Duration)>,
}

impl Census {
    pub fn add(&mut self, what: impl Into<String>, count: u64) {
        *self.counts.entry(what.into()).or_default() += count;
    }

    /// Counts a sentence without its names and numbers.
    pub fn add_reason(&mut self, heading: &str, reason: &str) {
        let words: Vec<_> = reason.split('`').step_by(2).collect();
        self.add(format!("{heading}: {}", words.join("_").replace(char::is_numeric, "")), 1);
    }

    pub fn merge(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(what, count)| self.add(what, count));
        for (name, (changes, time)) in other.passes {
            let sums = self.passes.entry(name).or_default();
            *sums = (sums.0 + changes, sums.1 + time);
        }
    }

    pub fn print(&self) {
        self.counts.iter().for_each(|(what, count)| eprintln!("{count:>12}  {what}"));
        for (name, (changes, time)) in &self.passes {
            eprintln!(
                "{changes:>12}  changes to the number of accesses by `{name}`, in {time:.1?}"
            );
        }
    }

    pub fn record(&mut self, outcome: &Outcome, reasons: bool) {
        let (report, comparison) = match outcome {
            Outcome::Optimized { report, comparison, .. } => (report, comparison),
            Outcome::Refused(refusal) if reasons => {
                return self.add_reason("refused", &refusal.message);
            }
            Outcome::Refused(_) => return self.add("refused schedules", 1),
        };
        self.add(format!("checks by {:?}", comparison.scope).to_lowercase(), 1);
        for (when, traffic) in [("before", &comparison.before), ("after", &comparison.after)] {
            self.add(format!("loads run {when}"), traffic.total().loads);
            self.add(format!("stores run {when}"), traffic.total().stores);
        }
        let mut counts = report.before;
        for pass in &report.passes {
            let (changes, time) = self.passes.entry(pass.name).or_default();
            *changes += u64::from(std::mem::replace(&mut counts, pass.after) != pass.after);
            *time += pass.time;
        }
        for remark in report.remarks.iter().filter(|_| reasons) {
            self.add_reason(&format!("{:?}", remark.verdict), &remark.reason);
        }
    }
}
