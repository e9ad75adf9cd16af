//! Turns blocks and exits into what GLSL has: `if`, `for`, `break`, `continue` and `return`.
//!
//! Every exit heads for a *goal*: the point after some statement. Constructs that end together
//! share one, so most exits either fall through to theirs or are a plain jump. An exit that must skip
//! statements takes them into the other arm of its `if`. Only what is left after that sets a flag.
//!
//! A block never becomes a loop of one iteration: llvmpipe limits the iterations of all loops together.

use kerneline_ir::{Inst, Type};
use rustc_hash::FxHashMap;

use super::operator::Operator;
use super::tree::{Condition, For, Form, Graph, Node, NodeData, Placement, Stmt};

/// Deeper than this, skipped statements are guarded by a flag, which nests no further.
const MAX_DEPTH: usize = 48;

/// The most assignments in the header of a `for`.
const MAX_STEPS: usize = 3;

/// Goals are numbered as they open, so of two open ones, the greater is nearer.
type Goal = usize;

const END_OF_MAIN: Goal = 0;

pub(super) fn structure(graph: &mut Graph, body: Vec<Stmt>) -> Vec<Stmt> {
    let mut structurer = Structurer { graph, labels: FxHashMap::default(), flags: vec![None] };
    structurer.list(body, Context { end: END_OF_MAIN, innermost: None, depth: 0 }).stmts
}

#[derive(Clone, Copy)]
struct Context {
    /// Where the current list falls through to.
    end: Goal,
    innermost: Option<LoopGoals>,
    depth: usize,
}

#[derive(Clone, Copy)]
struct LoopGoals {
    after: Goal,
    next_iteration: Goal,
}

/// How an exit gets to a goal that it doesn't fall through to.
enum Route {
    Jump(Stmt),
    /// It leaves the innermost loop, and goes on from there.
    Outward,
    /// It skips statements.
    Skip,
}

impl Context {
    fn route(self, goal: Goal) -> Route {
        match self.innermost {
            _ if goal == END_OF_MAIN && self.innermost.is_none_or(|l| l.after != goal) => {
                Route::Jump(Stmt::Return)
            }
            Some(goals) if goal == goals.after => Route::Jump(Stmt::Break),
            Some(goals) if goal == goals.next_iteration => Route::Jump(Stmt::Continue),
            Some(goals) if goal < goals.next_iteration => Route::Outward,
            _ => Route::Skip,
        }
    }
}

/// Finished statements.
#[derive(Default)]
struct Piece {
    stmts: Vec<Stmt>,
    /// The goals whose flags may be set when control falls out of the statements.
    skipping: Vec<Goal>,
    /// The goals whose flags may be set when they break out of the innermost loop.
    outward: Vec<Goal>,
}

impl Piece {
    /// Takes over the other's unfinished exits, and returns its statements.
    fn absorb(&mut self, other: Self) -> Vec<Stmt> {
        for (own, more) in
            [(&mut self.skipping, other.skipping), (&mut self.outward, other.outward)]
        {
            own.extend(more);
            own.sort_unstable();
            own.dedup();
        }
        other.stmts
    }
}

struct Structurer<'a> {
    graph: &'a mut Graph,
    labels: FxHashMap<Inst, Goal>,
    /// For each goal, the variable that says that control is on its way there, if one is needed.
    flags: Vec<Option<Node>>,
}

impl Structurer<'_> {
    fn new_goal(&mut self) -> Goal {
        self.flags.push(None);
        self.flags.len() - 1
    }

    fn flag(&mut self, goal: Goal) -> Node {
        *self.flags[goal].get_or_insert_with(|| {
            let flag = NodeData::new(Form::Scratch, &[], Type::BOOL);
            self.graph.held(NodeData { name: Some("done".into()), ..flag })
        })
    }

    fn set_flag(&mut self, goal: Goal, truth: bool) -> Stmt {
        Stmt::Assign { target: self.flag(goal), value: self.graph.literal(truth.into()) }
    }

    /// What must precede the statement that a goal follows.
    fn reset(&mut self, goal: Goal) -> Option<Stmt> {
        self.flags[goal].map(|_| self.set_flag(goal, false))
    }

    fn list(&mut self, mut stmts: Vec<Stmt>, context: Context) -> Piece {
        stmts.reverse();
        self.reversed(stmts, context)
    }

    /// Structures a list that has its first statement last.
    fn reversed(&mut self, mut rest: Vec<Stmt>, context: Context) -> Piece {
        let mut whole = Piece::default();
        while !rest.is_empty() {
            let mut run = Piece::default();
            while run.skipping.is_empty()
                && let Some(stmt) = rest.pop()
            {
                self.stmt(stmt, &mut rest, context, &mut run);
            }
            let guard = self.any_flag(&whole.skipping);
            let stmts = whole.absorb(run);
            match guard {
                Some(skips) => whole.stmts.extend(branch(!skips, stmts, Vec::new())),
                None => whole.stmts = stmts,
            }
        }
        whole
    }

    /// `a || b || ...`, as a balanced tree.
    fn any_flag(&mut self, goals: &[Goal]) -> Option<Condition> {
        if goals.len() <= 1 {
            return goals.first().map(|&goal| self.flag(goal).into());
        }
        let (left, right) = goals.split_at(goals.len().div_ceil(2));
        let operands = [self.any_flag(left)?.node, self.any_flag(right)?.node];
        let either = NodeData::new(Form::Binary(Operator::OR), &operands, Type::BOOL);
        Some(self.graph.nodes.push(either.placed(Placement::InPlace)).into())
    }

    fn stmt(&mut self, stmt: Stmt, rest: &mut Vec<Stmt>, context: Context, out: &mut Piece) {
        match stmt {
            Stmt::Return => self.exit(END_OF_MAIN, rest, context, out),
            Stmt::Exit(label) => self.exit(self.labels[&label], rest, context, out),
            Stmt::If { condition, then, otherwise } => {
                self.branch(condition, [then, otherwise], rest, context, out);
            }
            Stmt::Block(label, body) => self.construct(rest, context, out, |this, inner, _| {
                this.labels.insert(label, inner.end);
                this.list(body, inner)
            }),
            Stmt::Loop(label, body) => self.construct(rest, context, out, |this, inner, before| {
                this.labels.insert(label, inner.end);
                this.repeat(label, body, inner, before)
            }),
            _ => out.stmts.push(stmt),
        }
    }

    fn exit(&mut self, goal: Goal, rest: &mut Vec<Stmt>, context: Context, out: &mut Piece) {
        rest.clear();
        if goal != context.end {
            if !matches!(context.route(goal), Route::Jump(_)) {
                out.stmts.push(self.set_flag(goal, true));
            }
            let jump = head_for(goal, context, out);
            out.stmts.extend(jump);
        }
    }

    /// Emits what `build` makes of a construct, given its context and the statements before it.
    fn construct(
        &mut self,
        rest: &[Stmt],
        context: Context,
        out: &mut Piece,
        build: impl FnOnce(&mut Self, Context, &mut Vec<Stmt>) -> Piece,
    ) {
        // A construct that only an exit follows ends where that exit leads, if it falls through there.
        let is_last = match rest {
            [] => true,
            [only] => self.goal(only) == Some(context.end),
            _ => false,
        };
        let end = if is_last { context.end } else { self.new_goal() };
        let mut piece = build(self, Context { end, ..context }, &mut out.stmts);
        if !is_last {
            piece.skipping.retain(|&goal| goal != end);
            out.stmts.extend(self.reset(end));
        }
        let stmts = out.absorb(piece);
        out.stmts.extend(stmts);
    }

    fn goal(&self, stmt: &Stmt) -> Option<Goal> {
        match stmt {
            Stmt::Return => Some(END_OF_MAIN),
            Stmt::Exit(label) => self.labels.get(label).copied(),
            _ => None,
        }
    }

    /// Where a list always exits to; the nearest place, if there are several.
    fn final_goal(&self, stmts: &[Stmt]) -> Option<Goal> {
        match stmts.last()? {
            Stmt::If { then, otherwise, .. } => {
                Some(self.final_goal(then)?.max(self.final_goal(otherwise)?))
            }
            last => self.goal(last),
        }
    }

    fn branch(
        &mut self,
        condition: Condition,
        mut arms: [Vec<Stmt>; 2],
        rest: &mut Vec<Stmt>,
        context: Context,
        out: &mut Piece,
    ) {
        let goals = arms.each_ref().map(|arm| self.final_goal(arm));
        let is_last = rest.is_empty();
        let jumps = goals.map(|goal| {
            goal.is_some_and(|goal| {
                !(matches!(context.route(goal), Route::Skip) || (is_last && goal == context.end))
            })
        });
        arms.iter_mut().for_each(|arm| arm.reverse());
        // What an arm jumps away from needs no `else`.
        let leaving = (0..2).filter(|&arm| jumps[arm]).min_by_key(|&arm| arms[arm].len());
        if let Some(leaving) = leaving {
            if goals[1 - leaving].is_some() {
                rest.clear();
            }
            rest.append(&mut arms[1 - leaving]);
        } else if let Some(skipping) = goals.iter().position(Option::is_some)
            && context.depth < MAX_DEPTH
        {
            let staying = &mut arms[1 - skipping];
            if goals[1 - skipping].is_none() {
                rest.append(staying);
                std::mem::swap(rest, staying);
            }
            rest.clear();
        }
        self.construct(rest, context, out, |this, inner, _| {
            let mut piece = Piece::default();
            let inner = Context { depth: inner.depth + 1, ..inner };
            let [then, otherwise] = arms.map(|arm| piece.absorb(this.reversed(arm, inner)));
            piece.stmts.extend(branch(condition, then, otherwise));
            piece
        });
    }

    fn repeat(
        &mut self,
        label: Inst,
        mut body: Vec<Stmt>,
        context: Context,
        before: &mut Vec<Stmt>,
    ) -> Piece {
        let mut steps = body.split_off(body.len() - self.count_steps(&body));
        let goals = LoopGoals { after: context.end, next_iteration: self.new_goal() };
        let inner =
            Context { end: goals.next_iteration, innermost: Some(goals), depth: context.depth + 1 };
        let Piece { stmts: mut body, outward, .. } = self.list(body, inner);
        let condition = match body.first() {
            Some(Stmt::If { condition, then, otherwise })
                if matches!((&then[..], &otherwise[..]), ([Stmt::Break], [])) =>
            {
                Some(!*condition)
            }
            _ => None,
        };
        body.splice(..usize::from(condition.is_some()), self.reset(goals.next_iteration));
        if body.is_empty() {
            body.append(&mut steps);
        }
        let counter = steps.last().and_then(|step| self.graph.written(step));
        let start = before.pop_if(|stmt| {
            let is_plain = !matches!(*stmt, Stmt::Let(node) if self.graph[node].is_insert());
            counter.is_some() && self.graph.written(stmt) == counter && is_plain
        });
        let mut piece = Piece::default();
        let hint = self.graph.loop_hints.get(&label).copied();
        piece.stmts.push(Stmt::For(Box::new(For { hint, start, condition, steps, body })));
        for goal in outward {
            let jump = head_for(goal, context, &mut piece).into_iter().collect();
            piece.stmts.extend(branch(self.flag(goal).into(), jump, Vec::new()));
        }
        piece
    }

    /// How many of a loop's last statements go in its header.
    fn count_steps(&self, body: &[Stmt]) -> usize {
        let target = |stmt: &Stmt| match *stmt {
            Stmt::Assign { target, .. } => {
                Some(&self.graph[target]).filter(|to| to.variable.is_some())
            }
            _ => None,
        };
        let trailing = body.iter().rev().map_while(target).count();
        // With all of them in the header, an exit from the block before them is a `continue`.
        let follow_block = matches!(body[..body.len() - trailing].last(), Some(Stmt::Block(..)));
        if follow_block && trailing <= MAX_STEPS {
            return trailing;
        }
        body.last().and_then(target).is_some_and(|last| last.is_counter).into()
    }
}

/// The jump toward a goal whose flag is set, if it needs one.
fn head_for(goal: Goal, context: Context, piece: &mut Piece) -> Option<Stmt> {
    match context.route(goal) {
        Route::Jump(jump) => Some(jump),
        Route::Outward => {
            piece.absorb(Piece { outward: vec![goal], ..Piece::default() });
            Some(Stmt::Break)
        }
        Route::Skip => {
            piece.absorb(Piece { skipping: vec![goal], ..Piece::default() });
            None
        }
    }
}

/// An `if` whose first arm isn't empty, unless there is nothing to do.
fn branch(condition: Condition, then: Vec<Stmt>, otherwise: Vec<Stmt>) -> Option<Stmt> {
    match (then.is_empty(), otherwise.is_empty()) {
        (true, true) => None,
        (true, false) => Some(Stmt::If { condition: !condition, then: otherwise, otherwise: then }),
        _ => Some(Stmt::If { condition, then, otherwise }),
    }
}
