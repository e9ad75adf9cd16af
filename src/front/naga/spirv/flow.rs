//! Checks that naga's statements run the blocks of the source in the order that its branches give.

use naga::{Block, Expression, Literal, Statement, SwitchCase, SwitchValue};
use rustc_hash::FxHashMap;
use spirv::Word;

use super::intrinsics::Intrinsic;
use super::{Intrinsics, id_in};
use crate::front::naga::{Result, unsupported};

/// What runs next. A block is known by its position in its function.
#[derive(Clone, PartialEq)]
pub(super) enum Flow {
    Goto(u32),
    Branch(u32, u32),
    /// The block of each number, in their order, and the default's if that can be reached.
    Switch(Vec<(u32, u32)>, Option<u32>),
    Return,
    /// In the source: never reached. In naga's statements: nothing that a branch could say.
    Anywhere,
}

/// How each block of a function ends.
pub(super) type Graph = Vec<Flow>;

pub(super) fn check(
    module: &naga::Module,
    graphs: &FxHashMap<Word, Graph>,
    intrinsics: &Intrinsics,
) -> Result {
    for (_, function) in module.functions.iter() {
        let Some(graph) = graphs.get(&id_in(&function.name)) else { continue };
        let mut walk = Walk { module, function, graph, intrinsics, agrees: true };
        let nowhere = Targets { on_break: &Flow::Anywhere, on_continue: &Flow::Anywhere };
        if walk.block(&function.body, Flow::Anywhere, nowhere) != Flow::Goto(0) || !walk.agrees {
            return unsupported("this control flow").map_err(|error| {
                error.help(
                    "naga misreads some branches, such as one out of a loop from inside a `switch`",
                )
            });
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Targets<'t> {
    on_break: &'t Flow,
    on_continue: &'t Flow,
}

struct Walk<'w> {
    module: &'w naga::Module,
    function: &'w naga::Function,
    graph: &'w Graph,
    intrinsics: &'w Intrinsics,
    agrees: bool,
}

impl Walk<'_> {
    /// Walks backward from what follows some statements, and returns what they do first.
    fn block(&mut self, block: &Block, after: Flow, targets: Targets) -> Flow {
        block.iter().rfold(after, |next, statement| self.statement(statement, next, targets))
    }

    fn statement(&mut self, statement: &Statement, next: Flow, targets: Targets) -> Flow {
        match statement {
            Statement::Break => targets.on_break.clone(),
            Statement::Continue => targets.on_continue.clone(),
            Statement::Return { .. } => Flow::Return,
            Statement::If { accept, reject, .. } => {
                match (self.block(accept, next.clone(), targets), self.block(reject, next, targets))
                {
                    (Flow::Goto(yes), Flow::Goto(no)) => Flow::Branch(yes, no),
                    _ => Flow::Anywhere,
                }
            }
            Statement::Switch { cases, .. } => self.switch(cases, &next, targets),
            Statement::Loop { body, continuing, break_if } => {
                let head =
                    body.iter().find_map(|it| self.mark(it)).map_or(Flow::Anywhere, Flow::Goto);
                let inside = Targets { on_break: &next, on_continue: &Flow::Anywhere };
                let step = self.block(continuing, head, inside);
                self.agrees &= break_if.is_none();
                self.block(body, step.clone(), Targets { on_continue: &step, ..inside })
            }
            _ => {
                let Some(position) = self.mark(statement) else { return next };
                self.agrees &= match (&self.graph[position as usize], &next) {
                    (Flow::Anywhere, _) => true,
                    (Flow::Switch(stated, None), Flow::Switch(found, _)) => stated == found,
                    (stated, found) => stated == found,
                };
                Flow::Goto(position)
            }
        }
    }

    fn switch(&mut self, cases: &[SwitchCase], after: &Flow, outer: Targets) -> Flow {
        let (mut numbered, mut default, mut next) = (Vec::new(), None, after.clone());
        for case in cases.iter().rev() {
            let end = if case.fall_through { next } else { after.clone() };
            next = self.block(&case.body, end, Targets { on_break: after, ..outer });
            match (case.value, &next) {
                (SwitchValue::I32(number), &Flow::Goto(block)) => {
                    numbered.push((number as u32, block))
                }
                (SwitchValue::Default, &Flow::Goto(block)) => default = Some(block),
                _ => {}
            }
        }
        numbered.sort_unstable();
        Flow::Switch(numbered, default)
    }

    /// The position of the block that a statement marks the start of.
    fn mark(&self, statement: &Statement) -> Option<u32> {
        let Statement::Call { function, arguments, .. } = statement else { return None };
        if self.intrinsics.stand_in_is(&self.module.functions[*function])
            && let Expression::Constant(constant) = self.function.expressions[*arguments.first()?]
            && let Expression::Literal(Literal::I32(index)) =
                self.module.global_expressions[self.module.constants[constant].init]
            && let Some(&Intrinsic::Mark(position)) = self.intrinsics.get(index.into())
        {
            return Some(position);
        }
        None
    }
}
