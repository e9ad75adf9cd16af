//! Leaves SSA form: gives values their variables, and turns copies into assignments.
//!
//! Values that are copied into each other form a *web*, such as all states of one accumulator. Each
//! takes the web's variable if the value that it held last is no longer needed, and then its copy
//! disappears. In SSA form, no earlier holder can be needed if the last one in scope isn't.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::liveness::{Liveness, Point};
use super::placement::Uses;
use super::tree::{Form, Graph, Node, NodeData, Placement, Stmt, Variable};

pub(super) fn assign(graph: &mut Graph, body: &mut Vec<Stmt>, uses: &Uses) {
    let liveness = Liveness::of(graph, body);
    let mut webs = Webs::default();
    webs.gather(graph, body);
    let mut preferred = SecondaryMap::<Node, Option<Variable>>::new();
    let mut holders = SecondaryMap::<Variable, Vec<(Node, Point)>>::new();
    for &(node, point) in liveness.definitions.iter().filter(|(node, _)| uses[*node] > 0) {
        let web = webs.find(node);
        let vacant = preferred[web].filter(|&variable| {
            let holders = &mut holders[variable];
            // Definitions come in dominance order, so a holder that is out of scope never returns.
            while holders.pop_if(|holder| !liveness.reaches(holder.1, point)).is_some() {}
            holders
                .last()
                .is_none_or(|&holder| can_replace(graph, &liveness, holder, (node, point)))
        });
        let variable =
            vacant.unwrap_or_else(|| graph.variables.push(graph[node].fitting_variable()));
        if preferred[web].is_none() || graph[node].form == Form::Join {
            preferred[web] = Some(variable);
        }
        if graph.variables[variable].name.is_none() {
            graph.variables[variable].name = graph[node].name.clone();
        }
        holders[variable].push((node, point));
        graph[node].variable = Some(variable);
    }
    resolve_copies(graph, body);
}

fn can_replace(graph: &Graph, liveness: &Liveness, old: (Node, Point), new: (Node, Point)) -> bool {
    let data = &graph[new.0];
    // An insertion overwrites its variable before it reads the part and the index.
    let is_read_late =
        data.is_insert() && data.operands[0] != old.0 && liveness.is_used_at(old.0, new.1);
    // Joins of one statement are assigned at once, so two of them never share a variable.
    old.1.position != new.1.position && !is_read_late && !liveness.is_live_after(old.0, new.1)
}

/// Disjoint sets of values.
#[derive(Default)]
struct Webs {
    parents: SecondaryMap<Node, Option<Node>>,
    /// The name that a web has from a member other than its root.
    names: FxHashMap<Node, Arc<str>>,
}

impl Webs {
    fn find(&mut self, mut node: Node) -> Node {
        while let Some(parent) = self.parents[node] {
            // Path splitting keeps later searches short.
            self.parents[node] = self.parents[parent].or(Some(parent));
            node = parent;
        }
        node
    }

    fn gather(&mut self, graph: &Graph, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Copy(copies) => copies.iter().for_each(|&(a, b)| self.unite(graph, a, b)),
                &Stmt::Let(node) if graph[node].is_insert() => {
                    self.unite(graph, node, graph[node].operands[0]);
                }
                // As in `x += y`.
                &Stmt::Let(node) if graph[node].name.is_some() => {
                    let mut unite_namesake = |read: Node| {
                        if graph[read].name == graph[node].name {
                            self.unite(graph, node, read);
                        }
                    };
                    let operands = graph[node].operands.iter();
                    operands.for_each(|&operand| graph.for_each_read(operand, &mut unite_namesake));
                }
                _ => stmt.lists().for_each(|inner| self.gather(graph, inner)),
            }
        }
    }

    /// Joins two webs, unless their variables would be declared or named differently.
    fn unite(&mut self, graph: &Graph, a: Node, b: Node) {
        let kind = |data: &NodeData| (data.ty, data.precision.unwrap_or_default(), data.precise);
        let is_held = graph[b].placement != Placement::InPlace && graph[b].form != Form::Scratch;
        let (a, b) = (self.find(a), self.find(b));
        let [first, second] = [a, b].map(|web| self.names.get(&web).or(graph[web].name.as_ref()));
        let same_name = first.is_none() || second.is_none() || first == second;
        if a != b && is_held && same_name && kind(&graph[a]) == kind(&graph[b]) {
            self.names.extend(first.or(second).cloned().map(|name| (b, name)));
            self.parents[a] = Some(b);
        }
    }
}

fn resolve_copies(graph: &mut Graph, stmts: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(stmts) {
        stmt.lists_mut().for_each(|inner| resolve_copies(graph, inner));
        match stmt {
            Stmt::Copy(mut copies) => {
                copies.retain(|&(join, source)| graph[join].variable != graph[source].variable);
                // A loop's step stays last, for the header of a `for`.
                let step = copies.pop_if(|&mut (join, source)| is_own_step(graph, join, source));
                sequence(graph, copies, stmts);
                stmts.extend(step.map(|(target, value)| Stmt::Assign { target, value }));
            }
            Stmt::Joins(_) => {}
            _ => stmts.push(stmt),
        }
    }
}

/// Whether a copy gives a counter a value that reads no other variable.
fn is_own_step(graph: &Graph, counter: Node, source: Node) -> bool {
    let mut is_own = graph[counter].is_counter;
    graph.for_each_read(source, &mut |read| is_own &= read == counter);
    is_own
}

/// Orders copies that happen at once, so that none overwrites what a later one reads.
fn sequence(graph: &mut Graph, mut copies: Vec<(Node, Node)>, out: &mut Vec<Stmt>) {
    let writers: FxHashMap<_, _> =
        copies.iter().enumerate().map(|(at, &(join, _))| (graph[join].variable, at)).collect();
    // The copies that must wait for each copy, and the number that each waits for.
    let (mut held_up, mut waits) = (vec![Vec::new(); copies.len()], vec![0; copies.len()]);
    for (at, &(_, source)) in copies.iter().enumerate() {
        graph.for_each_read(source, &mut |read| {
            if let Some(&writer) = writers.get(&graph[read].variable).filter(|&&other| other != at)
            {
                held_up[at].push(writer);
                waits[writer] += 1;
            }
        });
    }
    let mut ready: BinaryHeap<_> =
        (0..copies.len()).filter(|&at| waits[at] == 0).map(Reverse).collect();
    let mut unsaved: Vec<usize> = (0..copies.len()).collect();
    unsaved.sort_by_key(|&at| Reverse(held_up[at].len()));
    let mut unsaved = unsaved.into_iter();
    loop {
        let at = if let Some(Reverse(at)) = ready.pop() {
            out.push(Stmt::Assign { target: copies[at].0, value: copies[at].1 });
            at
        } else if let Some(at) = unsaved.find(|&at| !held_up[at].is_empty()) {
            // The rest wait for each other, so one's value is set aside.
            let (join, source) = copies[at];
            let saved =
                NodeData::new(Form::Same, &[source], graph[join].ty).at(graph[join].precision);
            copies[at].1 = graph.held(saved);
            out.push(Stmt::Let(copies[at].1));
            at
        } else {
            return;
        };
        for writer in std::mem::take(&mut held_up[at]) {
            waits[writer] -= 1;
            ready.extend((waits[writer] == 0).then_some(Reverse(writer)));
        }
    }
}
