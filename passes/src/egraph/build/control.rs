//! The walk through `if`s, blocks and loops: what is known inside them, and what after.

use kerneline_ir::{Cursor, Inst, InstKind, Op, Region, Terminator, Value};

use super::Walk;
use crate::analysis::effects::is_barrier;
use crate::analysis::loops::{Counter, TestedLoop};
use crate::analysis::range::Range;
use crate::egraph::import::Import;
use crate::egraph::node::{Kind, Node};
use crate::egraph::versions::Write;

impl Walk<'_, '_> {
    pub(super) fn region(&mut self, region: Region) {
        let end = self.sequence(region);
        end.values().iter().for_each(|&value| _ = self.class(value));
        self.kernel[region].end = end;
    }

    /// Leaves in a region what stays of it, and returns how that ends.
    fn sequence(&mut self, region: Region) -> Terminator {
        let mut cursor = Cursor::new(self.kernel, region);
        while let Some(inst) = cursor.take_next() {
            self.renamed.apply(&mut self.kernel[inst].args);
            match self.kernel[inst].kind {
                InstKind::If { then, otherwise } => {
                    if let Some(end) = self.branch(inst, [otherwise, then], &mut cursor) {
                        cursor.terminate(self.kernel, end.clone());
                        return end;
                    }
                }
                InstKind::Block(body) | InstKind::Loop(body) => {
                    self.labelled(inst, body);
                    cursor.insert(inst);
                }
                _ => cursor.before.extend(self.simple(inst).then_some(inst)),
            }
        }
        cursor.finish(self.kernel);
        self.renamed.terminator(&self.kernel[region].end)
    }

    /// `arms` are for false and true. Returns a terminator if the enclosing region ends here.
    fn branch(&mut self, inst: Inst, arms: [Region; 2], cursor: &mut Cursor) -> Option<Terminator> {
        let condition = self.operands(inst)[0];
        if let Some(truth) = self.guards.truth(&self.classes.graph, condition) {
            return self.splice(inst, arms[usize::from(truth)], cursor);
        }
        cursor.insert(inst);
        // After an arm that exits, the other one goes on outside the `if`, where its loads serve more code.
        if let Some(exits_if) =
            [true, false].into_iter().find(|&truth| !self.kernel.yields(arms[usize::from(truth)]))
        {
            let writes = self.arm(arms[usize::from(exits_if)], condition, exits_if);
            self.escaping.extend(writes);
            self.guards.assume(&self.classes.graph, condition, !exits_if);
            let rest = arms[usize::from(!exits_if)];
            let end = self.splice(inst, rest, cursor);
            self.kernel[rest].end = Terminator::default();
            self.kernel[inst].results.clear();
            return end;
        }
        let mut writes = self.arm(arms[1], condition, true);
        writes.extend(self.arm(arms[0], condition, false));
        self.versions.record_possible(writes);
        for (at, result) in self.kernel[inst].results.clone().into_iter().enumerate() {
            let yielded = arms.map(|arm| {
                self.kernel[arm].end.values().get(at).copied().filter(|_| self.kernel.yields(arm))
            });
            // The result may come to stand for the class, so it must not hold less of it.
            let fits = |value: Value| self.kernel[value].precision <= self.kernel[result].precision;
            let keeps_value = yielded[0] == yielded[1] || yielded.into_iter().flatten().all(fits);
            match yielded.map(|value| value.map(|value| self.class(value))) {
                [Some(a), Some(b)] if a == b && keeps_value => self.classes.of[result] = Some(a),
                _ => self.define_opaque(result),
            }
        }
        None
    }

    /// Visits an arm, and returns its writes.
    fn arm(&mut self, arm: Region, condition: egg::Id, truth: bool) -> Vec<Write> {
        let mark = self.versions.mark();
        self.guards.enter();
        self.guards.assume(&self.classes.graph, condition, truth);
        self.region(arm);
        self.guards.leave();
        self.versions.take_since(mark)
    }

    /// Goes on with an arm's instructions as if they stood in place of their `if`.
    fn splice(&mut self, inst: Inst, arm: Region, cursor: &mut Cursor) -> Option<Terminator> {
        let end = self.sequence(arm);
        cursor.inline(self.kernel, arm);
        match end {
            Terminator::Yield(values) => {
                self.renamed.insert_all(&self.kernel[inst].results, &values);
                None
            }
            end => Some(end),
        }
    }

    fn labelled(&mut self, inst: Inst, body: Region) {
        let (mark, escaping_before) = (self.versions.mark(), self.escaping.len());
        self.guards.enter();
        if let InstKind::Loop(_) = self.kernel[inst].kind {
            self.loop_head(inst, body);
        }
        let inside = self.versions.mark();
        self.region(body);
        self.guards.leave();
        let mut writes = self.versions.take_since(inside);
        writes.extend(self.escaping.drain(escaping_before..));
        self.versions.take_since(mark);
        self.versions.record_possible(writes);
        self.kernel[inst].results.clone().into_iter().for_each(|result| self.define_opaque(result));
    }

    /// Defines the parameters, and records what earlier iterations may have written.
    fn loop_head(&mut self, inst: Inst, body: Region) {
        self.operands(inst);
        self.loops_seen += 1;
        let iteration = self.loops_seen;
        let mut earlier = Import::default();
        if let Some(counter) =
            TestedLoop::of(self.kernel, inst).and_then(|tested| tested.counter(self.kernel))
            && let Some((range, rises)) = self.counter_range(&counter)
        {
            let (param, start) = (counter.param, self.class(counter.start));
            let (graph, ty) = (&mut self.classes.graph, self.kernel[param].ty);
            earlier.classes.insert(
                param,
                graph.add_within(Node::leaf(Kind::OtherIteration(param, iteration, ty)), range),
            );
            let now = graph.add_within(Node::leaf(Kind::Opaque(param, ty)), range);
            let (less, greater) = if rises { (start, now) } else { (now, start) };
            self.guards.assume_at_most(graph, less, greater, 0);
        }
        let (kernel, classes, renamed) = (&*self.kernel, &mut self.classes, &self.renamed);
        let known = |value: Value| classes.of[renamed.get(value)];
        let leaf = |value: Value| Kind::OtherIteration(value, iteration, kernel[value].ty);
        let mut writes = Vec::new();
        for inst in kernel.walk(body) {
            let family = kernel[inst].kind.written().map(|memory| self.aliases.family(memory));
            if family.is_some() || is_barrier(kernel, inst) {
                let address = earlier.address(&mut classes.graph, kernel, inst, &known, &leaf);
                writes.push(Write { inst, family, address, stored: None });
            }
        }
        self.versions.record_possible(writes);
        self.kernel[body].params.clone().into_iter().for_each(|param| self.define_opaque(param));
    }

    /// The values of a counter that never wraps, and whether it rises.
    fn counter_range(&mut self, counter: &Counter) -> Option<(Range, bool)> {
        let all = Range::all(self.kernel[counter.param].ty);
        let mut range_of = |value: Value| {
            let value = self.renamed.get(value);
            let is_known =
                self.classes.of[value].is_some() || self.kernel.as_constant(value).is_some();
            is_known
                .then(|| self.class(value))
                .map_or(all, |class| self.guards.range(&self.classes.graph, class))
        };
        let (start, bound) = (range_of(counter.start), range_of(counter.bound));
        let stride = counter.stride(self.kernel)?;
        let farthest = match counter.comparison {
            Op::Lt if stride > 0 => start.high.max(bound.high - 1 + stride),
            Op::Le if stride > 0 => start.high.max(bound.high + stride),
            Op::Gt if stride < 0 => start.low.min(bound.low + 1 + stride),
            Op::Ge if stride < 0 => start.low.min(bound.low + stride),
            _ => return None,
        };
        Some((start.hull(Range::exactly(farthest)), stride > 0))
            .filter(|&(range, _)| all.contains(range))
    }
}
