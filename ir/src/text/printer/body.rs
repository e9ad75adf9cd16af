//! Regions as statements.

use super::expr::Mode;
use super::inlining::implied_precision;
use super::names::is_reserved;
use super::{Printer, commas};
use crate::text::with_stack;
use crate::text::words::{self, spelling};
use crate::{Inst, InstKind, Precision, Region, Terminator, Value};

impl Printer<'_> {
    /// Gives a label to each block and loop that an exit must name: all but the innermost loop.
    pub(super) fn choose_labels(&mut self) {
        let kernel = self.kernel;
        let mut named = rustc_hash::FxHashSet::default();
        let mut pending = vec![(kernel.body, None)];
        while let Some((region, innermost)) = pending.pop() {
            if let Terminator::Exit(label, _) = kernel[region].end
                && innermost != Some(label)
            {
                named.insert(label);
            }
            for &inst in &kernel[region].insts {
                let is_loop = matches!(kernel[inst].kind, InstKind::Loop(_));
                let innermost = if is_loop { Some(inst) } else { innermost };
                pending.extend(kernel[inst].kind.regions().map(|inner| (inner, innermost)));
            }
        }
        for (index, inst) in
            kernel.walk(kernel.body).filter(|inst| named.contains(inst)).enumerate()
        {
            let stem =
                if matches!(kernel[inst].kind, InstKind::Loop(_)) { "loop" } else { "block" };
            self.names.labels.insert(inst, format!("'{stem}{}", index + 1));
        }
    }

    /// The statements of a region, one level further in.
    pub(super) fn region(&mut self, region: Region) {
        let data = &self.kernel[region];
        self.indent += 1;
        for &inst in &data.insts {
            if !self.inlining.inlined.contains(inst) {
                with_stack(|| self.stmt(inst));
            }
        }
        let values = self.list(data.end.values(), Mode::default());
        let words = match &data.end {
            Terminator::Yield(values) if values.is_empty() => vec![],
            Terminator::Yield(_) => vec!["yield", &values],
            Terminator::Exit(label, _) => {
                vec!["break", self.names.labels.get(label).map_or("", |label| label), &values]
            }
            Terminator::Return => vec!["return"],
            Terminator::Unreachable => vec!["unreachable"],
        };
        let end = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if !end.is_empty() {
            self.line(&format!("{end};"));
        }
        self.indent -= 1;
    }

    /// Names a value, and returns its declaration.
    fn define(&mut self, value: Value, typed: bool, implied: Precision) -> String {
        let kernel = self.kernel;
        let data = &kernel[value];
        let uniform = kernel.definition(value).and_then(|inst| match kernel[inst].kind {
            InstKind::Load(memory) if kernel[inst].args.is_empty() => Some(&*kernel[memory].name),
            _ => None,
        });
        let mut text =
            self.names.pool.claim(data.name.as_deref().or(uniform).unwrap_or(""), is_reserved);
        self.names.values[value].clone_from(&text);
        if typed {
            text += &format!(": {}", data.ty);
        }
        if data.precision != implied {
            text += &format!(" @{}", spelling(words::PRECISIONS, &data.precision));
        }
        text
    }

    fn stmt(&mut self, inst: Inst) {
        let kernel = self.kernel;
        let data = &kernel[inst];
        let is_nested = data.kind.regions().next().is_some();
        let implied = implied_precision(self.kernel, inst);
        let is_unused_atomic =
            matches!(data.kind, InstKind::Atomic(..)) && self.inlining.uses[data.results[0]] == 0;
        // A loop's parameters come first, so that they get the plain names.
        let params = data.kind.regions().flat_map(|body| &kernel[body].params).zip(&data.args);
        let params = commas(params.map(|(&param, &first)| {
            let first = self.value(first, Mode::default()).0;
            let link = if let InstKind::Forall(_) = data.kind { "in 0.." } else { "= " };
            format!("{} {link}{first}", self.define(param, false, Precision::High))
        }));
        let mut head = String::new();
        if !data.results.is_empty() && !is_unused_atomic {
            head = format!(
                "let {} = ",
                commas(data.results.iter().map(|&result| self.define(result, is_nested, implied)))
            );
        }
        if let Some(label) = self.names.labels.get(&inst) {
            head += &format!("{label}: ");
        }
        match data.kind {
            InstKind::If { then, otherwise } => self.branches(&head, data.args[0], then, otherwise),
            InstKind::Block(body) => self.open(&format!("{head}{{"), body),
            InstKind::Loop(body) => {
                let params = if params.is_empty() { params } else { format!("({params}) ") };
                self.open(&format!("{head}loop {params}{{"), body);
            }
            InstKind::Forall(body) => {
                self.open(
                    &format!("forall {params}{}{{", if params.is_empty() { "" } else { " " }),
                    body,
                );
            }
            _ => return self.line(&format!("{head}{};", self.expr(inst, Mode::default()).0)),
        }
        self.line(if data.results.is_empty() { "}" } else { "};" });
    }

    fn open(&mut self, head: &str, region: Region) {
        self.line(head);
        self.region(region);
    }

    fn branches(&mut self, head: &str, condition: Value, then: Region, otherwise: Region) {
        let condition = self.value(condition, Mode::default()).0;
        let [no_then, no_else] = [then, otherwise].map(|arm| {
            self.kernel[arm].insts.is_empty() && self.kernel[arm].end == Terminator::default()
        });
        if no_then && !no_else {
            return self.open(&format!("{head}unless {condition} {{"), otherwise);
        }
        self.open(&format!("{head}if {condition} {{"), then);
        if !no_else {
            self.open("} else {", otherwise);
        }
    }
}
