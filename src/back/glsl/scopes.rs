//! Finds where to declare each variable: in the innermost scope that has all its uses.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::tree::{For, Graph, Node, Stmt, Variable};

/// The variables to declare at each statement, which is known by its address.
pub(super) struct Declarations(FxHashMap<*const Stmt, SmallVec<[Variable; 2]>>);

impl Declarations {
    pub fn of(graph: &Graph, body: &[Stmt]) -> Self {
        let mut finder = Finder { graph, scopes: Vec::new(), homes: SecondaryMap::new() };
        finder.list(body, None);
        let mut declarations = FxHashMap::<_, SmallVec<_>>::default();
        for (variable, home) in finder.homes.iter() {
            if let Some(home) = home {
                declarations.entry(std::ptr::from_ref(home.stmt)).or_default().push(variable);
            }
        }
        Self(declarations)
    }

    /// In ascending order.
    pub fn at(&self, stmt: &Stmt) -> &[Variable] {
        self.0.get(&std::ptr::from_ref(stmt)).map_or(&[], |variables| variables)
    }
}

/// A statement, with the index of the scope that it stands in.
#[derive(Clone, Copy)]
struct Home<'a> {
    scope: usize,
    stmt: &'a Stmt,
}

struct Scope<'a> {
    /// The statement that it is part of.
    parent: Option<Home<'a>>,
    is_open: bool,
}

struct Finder<'a> {
    graph: &'a Graph,
    scopes: Vec<Scope<'a>>,
    homes: SecondaryMap<Variable, Option<Home<'a>>>,
}

impl<'a> Finder<'a> {
    fn scope(&mut self, parent: Option<Home<'a>>, fill: impl FnOnce(&mut Self, usize)) {
        let scope = self.scopes.len();
        self.scopes.push(Scope { parent, is_open: true });
        fill(self, scope);
        self.scopes[scope].is_open = false;
    }

    fn list(&mut self, stmts: &'a [Stmt], parent: Option<Home<'a>>) {
        self.scope(parent, |this, scope| {
            stmts.iter().for_each(|stmt| this.stmt(stmt, Home { scope, stmt }));
        });
    }

    fn stmt(&mut self, stmt: &'a Stmt, here: Home<'a>) {
        self.graph.inputs(stmt).into_iter().for_each(|input| self.read(input, here));
        self.mention(self.graph.written(stmt), here);
        stmt.lists().for_each(|inner| self.list(inner, Some(here)));
        if let Stmt::For(repeat) = stmt {
            let For { start, condition, steps, body, .. } = &**repeat;
            self.scope(Some(here), |this, scope| {
                start.iter().for_each(|stmt| this.stmt(stmt, Home { scope, stmt }));
                condition.iter().for_each(|condition| this.read(condition.node, here));
                this.list(body, Some(here));
                steps.iter().for_each(|step| this.stmt(step, here));
            });
        }
    }

    fn read(&mut self, node: Node, here: Home<'a>) {
        let graph = self.graph;
        graph.for_each_read(node, &mut |read| self.mention(graph[read].variable, here));
    }

    fn mention(&mut self, variable: Option<Variable>, here: Home<'a>) {
        let Some(variable) = variable else { return };
        let home = self.homes[variable].get_or_insert(here);
        while let Scope { parent: Some(parent), is_open: false } = self.scopes[home.scope] {
            *home = parent;
        }
    }
}
