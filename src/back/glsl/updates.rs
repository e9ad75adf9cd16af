//! Finds the stores that print as `a[i] += x`, where the index is used once and not twice.

use rustc_hash::FxHashSet;

use super::placement::Uses;
use super::tree::{Form, Graph, Node, Placement, Stmt};

/// Settles the load and the operation of each such store, before anything else is placed.
pub(super) fn fuse(graph: &mut Graph, uses: &mut Uses, stmts: &[Stmt]) {
    // What was evaluated since the last write.
    let mut fresh = FxHashSet::default();
    for stmt in stmts {
        match *stmt {
            Stmt::Let(node) if graph[node].placement != Placement::Effect => {
                fresh.insert(node);
                continue;
            }
            Stmt::Assign { target, value } => {
                let is_free = |node: Node| {
                    let is_open = graph[node].placement == Placement::Open && !graph[node].precise;
                    is_open && uses[node] == 1 && fresh.contains(&node)
                };
                if let Some(load) = own_load(graph, target, value)
                    && is_free(load)
                    && is_free(value)
                {
                    graph[load].operands.iter().for_each(|&index| uses[index] -= 1);
                    graph[load].placement = Placement::InPlace;
                    graph[value].placement = Placement::InPlace;
                }
            }
            _ => stmt.lists().for_each(|inner| fuse(graph, uses, inner)),
        }
        fresh = FxHashSet::default();
    }
}

/// The `a[i]` in the value of `a[i] = a[i] op x`.
fn own_load(graph: &Graph, target: Node, value: Node) -> Option<Node> {
    let target = &graph[target];
    graph
        .updated(&graph[value], |operand| {
            graph[operand].form == target.form && graph[operand].operands == target.operands
        })
        .filter(|_| matches!(target.form, Form::Path(..)))
        .map(|(_, own, _)| own)
}
