//! The text of `--explain` and `--stats`.

use kerneline::ir::{Location, Sources};
use kerneline::{Counts, Remark, Report, Verdict};

/// One line for each decision, in the form that editors jump to.
pub fn remarks(report: &Report, sources: &Sources) -> String {
    let mut text = String::new();
    for remark in &report.remarks {
        let place = sources.locate(remark.span).map_or(String::new(), |place| format!("{place}: "));
        let reason = reason(remark, sources, |cause| cause.to_string());
        text += &format!("{place}{}: {reason}\n", verdict(remark.verdict));
        if let Some(advice) = &remark.advice {
            text += &format!("    help: {advice}\n");
        }
    }
    text + &totals(report)
}

/// The words for a kind of decision.
pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::LoadRemoved => "load removed",
        Verdict::LoadMoved => "load moved",
        Verdict::LoadShared => "load shared",
        Verdict::LoadKept => "load kept",
        Verdict::StoreRemoved => "store removed",
        _ => "note",
    }
}

/// A remark's reason, completed by the place of its cause.
pub fn reason(remark: &Remark, sources: &Sources, spell: impl Fn(Location) -> String) -> String {
    match sources.locate(remark.cause) {
        Some(cause) => format!("{} {}", remark.reason, spell(cause)),
        None => remark.reason.clone(),
    }
}

/// The line that sums a report up: what runs for each output where that is known, and else what
/// stands in the code.
pub fn totals(report: &Report) -> String {
    let Some([before, after]) = report.per_output else {
        let (before, after) = (report.before, report.after());
        return format!(
            "in the code, loads: {} -> {}, stores: {} -> {}\n",
            before.loads, after.loads, before.stores, after.stores
        );
    };
    let (loads, texels) = (change(before.loads, after.loads), change(before.texels, after.texels));
    let reads = match before.texels {
        0.0 => format!("loads: {loads}"),
        _ if loads == texels => format!("texel fetches: {texels}"),
        _ => format!("loads: {loads}, of which texel fetches: {texels}"),
    };
    format!("for each output, {reads}, stores: {}\n", change(before.stores, after.stores))
}

/// Such as `50 -> 7.25 (about 1/7)`.
fn change(before: f64, after: f64) -> String {
    let (shown, times) = ((after * 100.0).round() / 100.0, before / after);
    let fraction = match times.round() {
        whole if after == 0.0 || times < 2.0 || (whole - times).abs() > times / 8.0 => {
            String::new()
        }
        whole if whole == times => format!(" (1/{whole})"),
        whole => format!(" (about 1/{whole})"),
    };
    format!("{before} -> {shown}{fraction}")
}

/// A table with a row for each pass.
pub fn stats(title: &str, report: &Report) -> String {
    let width = report.passes.iter().map(|pass| pass.name.len()).fold("input".len(), usize::max);
    let row = |name: &str, counts: Counts| {
        format!("  {name:width$} {:7} {:7}", counts.loads, counts.stores)
    };
    let mut text =
        format!("{title}\n  {:width$} {:>7} {:>7} {:>9}\n", "pass", "loads", "stores", "ms");
    text += &format!("{}\n", row("input", report.before));
    for pass in &report.passes {
        text += &format!("{} {:9.3}\n", row(pass.name, pass.after), pass.time.as_secs_f64() * 1e3);
    }
    text
}
