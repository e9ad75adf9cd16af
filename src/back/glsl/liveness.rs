//! Tells whether a value is still needed at a point, without keeping a set for each point.
//!
//! Statements are numbered in text order. From any point, control runs to the end of its list and
//! then resumes after some enclosing construct, so a query looks for a use in each such stretch.

use cranelift_entity::SecondaryMap;
use kerneline_ir::Inst;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::tree::{Graph, Node, Stmt};

/// A place between or at statements.
#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    /// The index of its list.
    list: usize,
    pub position: u32,
}

#[derive(Default)]
struct List {
    end: u32,
    /// The innermost construct after which control can resume from here.
    resumes: Option<usize>,
}

#[derive(Default)]
pub(super) struct Liveness {
    /// Each value that a statement or a join defines, in text order.
    pub definitions: Vec<(Node, Point)>,
    /// The positions of each value's uses, in order.
    uses: SecondaryMap<Node, SmallVec<[u32; 4]>>,
    lists: Vec<List>,
    /// The point after each `if`, block and loop. Inner ones come later.
    constructs: Vec<Point>,
}

impl Liveness {
    pub fn of(graph: &Graph, body: &[Stmt]) -> Self {
        let mut walk = LivenessWalk {
            graph,
            found: Self::default(),
            position: 0,
            open: Vec::new(),
            labels: FxHashMap::default(),
            loops: Vec::new(),
            loop_depths: SecondaryMap::new(),
        };
        walk.list(body, None, false);
        walk.found
    }

    /// Whether what was defined at `definition` is in scope at a later point.
    pub fn reaches(&self, definition: Point, later: Point) -> bool {
        later.position <= self.lists[definition.list].end
    }

    /// Whether the statement at a point uses the value.
    pub fn is_used_at(&self, node: Node, point: Point) -> bool {
        self.uses[node].binary_search(&point.position).is_ok()
    }

    /// Whether a use may follow the point.
    pub fn is_live_after(&self, node: Node, mut point: Point) -> bool {
        let uses = &self.uses[node];
        while let Some(&next) = uses.get(uses.partition_point(|&at| at <= point.position)) {
            let list = &self.lists[point.list];
            match list.resumes {
                _ if next <= list.end => return true,
                Some(construct) => point = self.constructs[construct],
                None => break,
            }
        }
        false
    }
}

struct LivenessWalk<'a> {
    graph: &'a Graph,
    found: Liveness,
    position: u32,
    /// The lists around the current statement, each with the construct that it belongs to.
    open: Vec<(usize, Option<usize>)>,
    labels: FxHashMap<Inst, usize>,
    /// For each open loop, the values from outside it that the next iteration needs again.
    loops: Vec<Vec<Node>>,
    /// The number of loops around each definition.
    loop_depths: SecondaryMap<Node, usize>,
}

impl LivenessWalk<'_> {
    fn advance(&mut self, list: usize) -> Point {
        self.position += 1;
        Point { list, position: self.position }
    }

    fn list(&mut self, stmts: &[Stmt], construct: Option<usize>, repeats: bool) {
        let list = self.found.lists.len();
        let falls_out = !repeats && !matches!(stmts.last(), Some(Stmt::Exit(_) | Stmt::Return));
        self.found.lists.push(List { end: 0, resumes: construct.filter(|_| falls_out) });
        self.open.push((list, construct));
        self.loops.extend(repeats.then(Vec::new));
        stmts.iter().for_each(|stmt| self.stmt(stmt, list));
        let end = self.advance(list).position;
        for node in self.loops.pop_if(|_| repeats).unwrap_or_default() {
            if self.found.uses[node].last() != Some(&end) {
                self.note_use(node, end);
            }
        }
        self.found.lists[list].end = end;
        self.open.pop();
    }

    fn stmt(&mut self, stmt: &Stmt, list: usize) {
        let (point, graph) = (self.advance(list), self.graph);
        for input in graph.inputs(stmt) {
            graph.for_each_read(input, &mut |node| self.note_use(node, point.position));
        }
        match stmt {
            Stmt::Let(node) => self.define(*node, point),
            Stmt::Joins(joins) => joins.iter().for_each(|&join| self.define(join, point)),
            Stmt::Exit(label) => self.exit(self.labels[label]),
            Stmt::If { .. } | Stmt::Block(..) | Stmt::Loop(..) => {
                let construct = self.found.constructs.len();
                self.found.constructs.push(point);
                if let Stmt::Block(label, _) | Stmt::Loop(label, _) = stmt {
                    self.labels.insert(*label, construct);
                }
                for inner in stmt.lists() {
                    self.list(inner, Some(construct), matches!(stmt, Stmt::Loop(..)));
                }
                self.found.constructs[construct] = self.advance(list);
            }
            _ => {}
        }
    }

    fn note_use(&mut self, node: Node, position: u32) {
        self.found.uses[node].push(position);
        if self.loop_depths[node] < self.loops.len() {
            self.loops.last_mut().into_iter().for_each(|needed_again| needed_again.push(node));
        }
    }

    fn define(&mut self, node: Node, point: Point) {
        self.loop_depths[node] = self.loops.len();
        self.found.definitions.push((node, point));
    }

    fn exit(&mut self, target: usize) {
        for &(list, _) in self.open.iter().rev().take_while(|open| open.1 >= Some(target)) {
            let resumes = &mut self.found.lists[list].resumes;
            *resumes = Some(target).max(*resumes);
        }
    }
}
