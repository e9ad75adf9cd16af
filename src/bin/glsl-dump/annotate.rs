//! The before-and-after view: the source, with each load marked by what became of it.

use std::collections::BTreeMap;

use clap::builder::styling::{AnsiColor, Style};
use kerneline::ir::{SourceFile, Sources};
use kerneline::{Output, Remark, Verdict};

use crate::explain;

/// Marks further right than this, as in generated code, state their column instead.
const MAX_INDENT: usize = 200;
const TAB: &str = "    ";

/// The remarks on one file, by line.
type Marks<'r> = BTreeMap<usize, Vec<&'r Remark>>;

/// The main file, each included file that has a remark, and the totals.
pub fn view(output: &Output, color: bool) -> String {
    let mut view = View { sources: &output.sources, color, text: String::new() };
    let mut marks: BTreeMap<u32, Marks> = BTreeMap::new();
    let mut placeless = Vec::new();
    for report in output.shaders.iter().map(|shader| &shader.report) {
        for remark in &report.remarks {
            match output.sources.locate(remark.span) {
                Some(at) => marks
                    .entry(remark.span.file)
                    .or_default()
                    .entry(at.line)
                    .or_default()
                    .push(remark),
                None => placeless.push(remark),
            }
        }
    }
    marks.entry(0).or_default();
    for (&index, marks) in &marks {
        if let Some(file) = output.sources.files().get(index as usize) {
            view.file(file, marks);
        }
    }
    placeless.into_iter().for_each(|remark| view.verdict("", "", remark));
    for (number, shader) in (1..).zip(&output.shaders) {
        if output.shaders.len() > 1 {
            view.text += &format!("dispatch {number}: ");
        }
        view.text += &explain::totals(&shader.report);
    }
    view.text
}

struct View<'s> {
    sources: &'s Sources,
    color: bool,
    text: String,
}

impl View<'_> {
    fn file(&mut self, file: &SourceFile, marks: &Marks) {
        let digits = file.line_starts().len().to_string().len();
        self.text += &format!("{}\n", printable(&file.name));
        for ((number, line), &start) in (1..).zip(file.text.lines()).zip(file.line_starts()) {
            self.text += format!("{number:digits$} | {}", printable(line)).trim_end();
            self.text.push('\n');
            for remark in marks.get(&number).into_iter().flatten() {
                let (before, rest) =
                    line.split_at(line.len().min((remark.span.start - start) as usize));
                let gutter = format!("{:digits$} | ", "");
                if before.len() > MAX_INDENT {
                    self.verdict(&gutter, &format!("byte {}: ", before.len() + 1), remark);
                    continue;
                }
                let marked =
                    rest.get(..(remark.span.end - remark.span.start) as usize).unwrap_or(rest);
                let width = |text: &str| printable(text).chars().count();
                let underline = "^".repeat(width(marked).clamp(1, MAX_INDENT)) + " ";
                self.verdict(&(gutter + &" ".repeat(width(before))), &underline, remark);
            }
        }
        self.text.push('\n');
    }

    fn verdict(&mut self, indent: &str, pointer: &str, remark: &Remark) {
        let style = match remark.verdict {
            _ if !self.color => Style::new(),
            Verdict::LoadRemoved | Verdict::StoreRemoved => AnsiColor::Green.on_default().bold(),
            Verdict::LoadMoved => AnsiColor::Cyan.on_default().bold(),
            Verdict::LoadKept => AnsiColor::Yellow.on_default().bold(),
            _ => Style::new().bold(),
        };
        let reason = explain::reason(remark, self.sources, |cause| {
            if remark.cause.file == remark.span.file {
                format!("line {}", cause.line)
            } else {
                cause.to_string()
            }
        });
        let verdict = explain::verdict(remark.verdict);
        self.text +=
            &format!("{indent}{style}{pointer}{verdict}{style:#}: {}\n", printable(&reason));
        if let Some(advice) = &remark.advice {
            self.text += &format!("{indent}{:1$}help: {advice}\n", "", pointer.len());
        }
    }
}

/// Text that takes one cell for each character, and can't steer the terminal.
fn printable(text: &str) -> String {
    text.replace('\t', TAB).replace(char::is_control, "?")
}
