//! Decides which expressions are written where they are used, and which get a variable.
//!
//! An expression that is used once goes to its use, unless that would move work into a loop, move
//! a load past a write or a return or into another region, make a statement too long, or keep
//! several values in registers through a run of loads. Unused ones go away.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{DataType, Kernel};

use super::operator::Binding;
use super::tree::{Form, Graph, Node, NodeData, Nodes, Placement, Step, Stmt};
use super::updates;

/// The most characters in an expression, roughly. It bounds the depth too.
const MAX_WIDTH: usize = 88;

/// The most loads that an expression may pass, if its operands must wait for it meanwhile.
const MAX_PASSED_LOADS: u32 = 3;

/// A texel takes more registers than most loads, so it counts as several.
const LOADS_PER_TEXEL: u32 = 2;

/// How often each expression is used.
pub(super) type Uses = SecondaryMap<Node, u32>;

pub(super) fn place(kernel: &Kernel, graph: &mut Graph, body: &mut Vec<Stmt>) -> Uses {
    let mut uses = count_uses(graph, body);
    updates::fuse(graph, &mut uses, body);
    share(graph, &mut uses);
    limit_widths(kernel, graph, &uses);
    keep_with_loads(graph);
    let (points, last_uses) = (SecondaryMap::new(), SecondaryMap::with_default(u32::MAX));
    Sinker { graph, uses: &uses, points, last_uses, lists: 0, writes: 0, loads: 0 }.list(body, 0);
    uses
}

/// Counts the uses that an effect or a branch depends on.
fn count_uses(graph: &Graph, body: &[Stmt]) -> Uses {
    let (mut uses, mut pending, mut sources) = (Uses::new(), Vec::new(), SecondaryMap::new());
    // A join has all its sources by the end of its statement, which is counted while it is in the cache.
    for stmt in body {
        find_roots(graph, stmt, &mut pending, &mut sources);
        while let Some(node) = pending.pop() {
            uses[node] += 1;
            if uses[node] == 1 && graph[node].placement != Placement::Effect {
                pending.extend(graph[node].operands.iter().chain(&sources[node]));
            }
        }
    }
    uses
}

fn find_roots(
    graph: &Graph,
    stmt: &Stmt,
    roots: &mut Vec<Node>,
    sources: &mut SecondaryMap<Node, Nodes>,
) {
    match stmt {
        // A copy counts only once its join is used, so a cycle of unused joins stays dead.
        Stmt::Copy(copies) => copies.iter().for_each(|&(join, from)| sources[join].push(from)),
        Stmt::Let(node) if graph[*node].placement != Placement::Effect => {}
        _ => roots.extend(graph.inputs(stmt)),
    }
    stmt.lists().flatten().for_each(|inner| find_roots(graph, inner, roots, sources));
}

/// Settles the expressions with several uses.
fn share(graph: &mut Graph, uses: &mut Uses) {
    for (node, data) in graph.nodes.iter_mut().rev() {
        let keeps_name = data.name.is_some() && !matches!(data.form, Form::Path(..));
        data.placement = match (data.placement, uses[node] > 1) {
            (Placement::Free, true) if !keeps_name => Placement::InPlace,
            (Placement::Free | Placement::Open, true) => Placement::Variable,
            (placement, _) => placement,
        };
        // It is written out at each use, so its operands now have several uses too.
        if data.placement == Placement::InPlace && uses[node] > 1 {
            data.operands.iter().for_each(|&operand| uses[operand] += 1);
        }
    }
}

/// A guess at the characters that an expression adds to those of its operands.
pub(super) fn own_width(kernel: &Kernel, data: &NodeData) -> usize {
    match &data.form {
        Form::Literal(constant) if constant.ty().scalar.is_float() => 4 * constant.ty().lanes(),
        Form::Literal(constant) => 2 * constant.ty().lanes(),
        Form::Builtin(name) | Form::Call(name) => name.len() + 2 * data.operands.len(),
        Form::Path(memory, steps) => {
            let member = match (&kernel[*memory].ty, steps.first()) {
                (DataType::Struct(block), Some(&Step::Member(at))) => block.members[at].name.len(),
                _ => 0,
            };
            kernel[*memory].name.len().max(member) + 2 * steps.len()
        }
        Form::Swizzle(lanes) => 1 + lanes.len(),
        _ => 2 * data.operands.len(),
    }
}

/// The length of a variable's name, or a guess where the source gave none.
fn name_width(data: &NodeData) -> usize {
    let guess = if let Form::Path(..) = data.form { "array_value" } else { "t10" };
    data.name.as_deref().unwrap_or(guess).len()
}

/// Gives variables to the longest operands of an expression that would be too long.
fn limit_widths(kernel: &Kernel, graph: &mut Graph, uses: &Uses) {
    let mut widths = SecondaryMap::<Node, usize>::new();
    for node in graph
        .nodes
        .keys()
        .filter(|&node| uses[node] > 0 || node_is_kept(graph, node))
        .collect::<Vec<_>>()
    {
        loop {
            let shown = |operand: &Node| match graph[*operand].placement {
                Placement::Open | Placement::Free | Placement::InPlace => widths[*operand],
                _ => name_width(&graph[*operand]),
            };
            let data = &graph[node];
            let width = own_width(kernel, data) + data.operands.iter().map(shown).sum::<usize>();
            let can_leave = |operand: &&Node| {
                graph[**operand].placement.is_open() && widths[**operand] > MAX_WIDTH / 8
            };
            match data.operands.iter().filter(can_leave).max_by_key(|operand| shown(operand)) {
                Some(&longest) if width > MAX_WIDTH => {
                    graph[longest].placement = Placement::Variable
                }
                _ => break widths[node] = width,
            }
        }
    }
}

/// Makes an expression stay with the loads that it could hold, each of which would otherwise need a
/// variable of its own.
fn keep_with_loads(graph: &mut Graph) {
    for node in graph.nodes.keys() {
        let holds_load = |&operand: &Node| {
            let data = &graph[operand];
            data.reads_memory && !matches!(data.placement, Placement::Variable | Placement::Effect)
        };
        graph[node].reads_memory |= graph[node].operands.iter().any(holds_load);
    }
}

fn node_is_kept(graph: &Graph, node: Node) -> bool {
    graph[node].placement == Placement::Effect
}

/// Where an expression would be evaluated, if it were written in place.
#[derive(Clone, Copy, Default)]
struct ProgramPoint {
    list: u32,
    /// The body of the innermost loop.
    repeated: u32,
    /// The number of writes and returns that follow in the text.
    writes: u32,
    /// Likewise, of the variables that are loaded.
    loads: u32,
    /// Whether it is part of what a `precise` variable is given.
    precise: bool,
}

/// Walks backward, so that each use is placed before what it uses.
struct Sinker<'a> {
    graph: &'a mut Graph,
    uses: &'a Uses,
    points: SecondaryMap<Node, ProgramPoint>,
    /// The `loads` of the point that comes last in the text, among those known so far.
    last_uses: SecondaryMap<Node, u32>,
    lists: u32,
    writes: u32,
    loads: u32,
}

impl Sinker<'_> {
    fn list(&mut self, stmts: &mut Vec<Stmt>, repeated: u32) {
        self.lists += 1;
        let list = self.lists;
        // `retain_mut` goes forward only.
        stmts.reverse();
        stmts.retain_mut(|stmt| {
            let inner = if let Stmt::Loop(..) = stmt { self.lists + 1 } else { repeated };
            stmt.lists_mut().rev().for_each(|body| self.list(body, inner));
            self.stmt(stmt, list, repeated)
        });
        stmts.reverse();
    }

    /// Returns whether the statement stays.
    fn stmt(&mut self, stmt: &mut Stmt, list: u32, repeated: u32) -> bool {
        match stmt {
            Stmt::Copy(copies) => copies.retain(|&(join, _)| self.uses[join] > 0),
            Stmt::Joins(joins) => joins.retain(|join| self.uses[*join] > 0),
            Stmt::Assign { .. } | Stmt::Return => self.writes += 1,
            Stmt::Let(node) if node_is_kept(self.graph, *node) => self.writes += 1,
            Stmt::Let(node) if self.uses[*node] == 0 => return false,
            _ => {}
        }
        let mut point =
            ProgramPoint { list, repeated, writes: self.writes, loads: self.loads, precise: false };
        let mut stays = true;
        if let Stmt::Let(node) = *stmt {
            if self.graph[node].placement.is_open() {
                let to = self.points[node];
                let moves = can_move(&self.graph[node], point, to) && !self.crowds(node, point, to);
                self.graph[node].placement =
                    if moves { Placement::InPlace } else { Placement::Variable };
            }
            let data = &self.graph[node];
            if data.placement == Placement::InPlace {
                (point, stays) = (self.points[node], false);
            }
            point.precise = data.precise;
            self.loads +=
                u32::from(stays && data.reads_memory && matches!(data.form, Form::Path(..)));
            self.loads += u32::from(data.is_texel) * LOADS_PER_TEXEL;
        }
        match *stmt {
            Stmt::Let(node) if matches!(self.graph[node].form, Form::Choice) => {
                self.use_operands(node, point)
            }
            _ => self.graph.inputs(stmt).into_iter().for_each(|input| self.use_at(input, point)),
        }
        stays
    }

    /// Whether moving an expression past many loads would keep more variables alive than its own.
    fn crowds(&self, node: Node, from: ProgramPoint, to: ProgramPoint) -> bool {
        if from.loads <= to.loads + MAX_PASSED_LOADS {
            return false;
        }
        let (mut pending, mut kept) = (self.graph[node].operands.clone(), None);
        while let Some(operand) = pending.pop() {
            let data = &self.graph[operand];
            if data.placement.is_open() || data.placement == Placement::InPlace {
                pending.extend(data.operands.iter().copied());
            } else if self.last_uses[operand] > to.loads && *kept.get_or_insert(operand) != operand
            {
                return true;
            }
        }
        false
    }

    fn use_at(&mut self, node: Node, point: ProgramPoint) {
        self.points[node] = point;
        self.last_uses[node] = self.last_uses[node].min(point.loads);
        if self.graph[node].placement == Placement::InPlace {
            self.use_operands(node, ProgramPoint { precise: false, ..point });
        }
    }

    fn use_operands(&mut self, node: Node, point: ProgramPoint) {
        let may_skip = match self.graph[node].form {
            Form::Binary(operator) => operator.binding == Binding::Logic,
            ref form => matches!(form, Form::Choice),
        };
        for (at, operand) in self.graph[node].operands.clone().into_iter().enumerate() {
            // A load in an operand that may be skipped would cost a branch.
            self.use_at(
                operand,
                if may_skip && at > 0 { ProgramPoint { list: 0, ..point } } else { point },
            );
        }
    }
}

fn can_move(data: &NodeData, from: ProgramPoint, to: ProgramPoint) -> bool {
    let is_free = data.placement == Placement::Free;
    let same_state = (from.list, from.writes) == (to.list, to.writes);
    // A driver may fuse what is not part of a `precise` assignment, so `precise` work stays in one.
    (is_free || from.repeated == to.repeated)
        && (same_state || !data.reads_memory)
        && (to.precise || !data.precise)
}
