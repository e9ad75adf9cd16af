//! Turns structured control flow into regions, and inlines calls.
//!
//! Each construct is read from its header up to its merge block. A branch to the end of the
//! innermost selection just ends the region, and one to any other merge block or to a continue
//! target is an exit. Every other block has one predecessor, and is read in its place. A phi is a
//! variable that each edge assigns.

use kerneline_ir::{Constant, Hint, Label, MAX_NESTING, Op as Ir, Terminator, Type, Value};
use rspirv::dr::Operand;
use rspirv::spirv::{LoopControl, Op, SelectionControl, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Instruction;
use super::functions::{Block, Function};
use super::{Reader, malformed};
use crate::front::lower::{Item, Pointer, Result, excessive};

/// The state of one inlined call.
struct Frame<'m> {
    function: &'m Function<'m>,
    /// The block or loop that a branch to each label leaves.
    exits: FxHashMap<Word, Label>,
    read: FxHashSet<Word>,
    /// The merge blocks and continue targets that some branch has led to.
    reached: FxHashSet<Word>,
    phis: FxHashMap<Word, Pointer>,
    /// The block that a return leaves, and the variable for its value. The entry point has neither.
    caller: Option<(Label, Option<Pointer>)>,
}

impl<'m> Frame<'m> {
    fn new(function: &'m Function<'m>, caller: Option<(Label, Option<Pointer>)>) -> Self {
        let (exits, read, reached, phis) = Default::default();
        Self { function, exits, read, reached, phis, caller }
    }

    fn block(&self, label: Word) -> Result<&'m Block<'m>> {
        self.function
            .blocks
            .get(&label)
            .map_or_else(|| malformed(format!("%{label} is no block")), Ok)
    }
}

impl<'m> Reader<'m, '_> {
    pub(super) fn entry_point(&mut self, id: Word) -> Result {
        let function = self.functions.get(id)?;
        self.calls.push(id);
        self.go(&mut Frame::new(function, None), function.first, None)
    }

    pub(super) fn call(&mut self, call: &Instruction) -> Result<Option<Item>> {
        let (id, function) = (call.id(0), self.functions.get(call.id(0))?);
        if self.calls.contains(&id) {
            return malformed("a function calls itself");
        }
        if call.ids(1).count() != function.parameters.len() || call.ty() != function.header.ty() {
            return malformed("a call doesn't fit its function");
        }
        for (parameter, argument) in function.parameters.iter().zip(call.ids(1)) {
            self.define(parameter, self.item(argument)?)?;
        }
        let name = self.notes.of(id).name.and_then(|name| name.split('(').next());
        let shape = (call.ty() != self.void).then(|| self.shape(call.ty())).transpose()?;
        let result =
            shape.map(|shape| self.lower.local(name.unwrap_or("result"), shape)).transpose()?;
        let mut frame = Frame::new(function, Some((self.lower.emit.begin_block(), result.clone())));
        self.calls.push(id);
        self.go(&mut frame, function.first, None)?;
        self.calls.pop();
        self.lower.emit.end();
        self.lower.emit.span = call.span;
        result.map(|result| self.lower.load(&result)).transpose()
    }

    /// Reads all that runs from the start of a block on, until the region ends. It ends without an
    /// exit only at `follow`.
    fn go(&mut self, frame: &mut Frame<'m>, start: Word, follow: Option<Word>) -> Result {
        self.depth += 1;
        // A loop opens two regions.
        if 2 * self.depth > MAX_NESTING {
            return excessive(format!(
                "calls and blocks are nested more than {} levels deep",
                MAX_NESTING / 2
            ));
        }
        let mut next = Some(start);
        while let Some(label) = next {
            let exit = frame.exits.get(&label).filter(|_| next != follow);
            if next == follow || exit.is_some() {
                exit.into_iter().for_each(|&exit| self.lower.emit.exit(exit));
                frame.reached.insert(label);
                break;
            }
            if !frame.read.insert(label) {
                return malformed(format!("the branches to %{label} are not structured"));
            }
            let block = frame.block(label)?;
            next = match block.merge {
                Some(merge) if merge.op() == Op::LoopMerge => self.repetition(frame, block, merge),
                _ => self.block(frame, block, follow),
            }
            .map_err(|error| block.end.blame(error))?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Goes along an edge, and on from there.
    fn branch(
        &mut self,
        frame: &mut Frame<'m>,
        from: &Block,
        to: Word,
        follow: Option<Word>,
    ) -> Result {
        self.assign_phis(frame, from, to)?;
        self.go(frame, to, follow)
    }

    fn assign_phis(&mut self, frame: &mut Frame<'m>, from: &Block, to: Word) -> Result {
        frame.block(to)?.phis.iter().try_for_each(|phi| {
            let mut assign = || {
                self.lower.spend(phi.operands.len() as u32 / 16)?;
                let at = (0..phi.operands.len()).step_by(2).find(|at| phi.id(at + 1) == from.label);
                let Some(at) = at else {
                    return malformed(format!("it has no value for %{}", from.label));
                };
                let (variable, item) = (self.phi(frame, phi)?, self.item(phi.id(at))?);
                self.lower.store(&variable, &item)
            };
            assign().map_err(|error| phi.blame(error))
        })
    }

    fn phi(&mut self, frame: &mut Frame<'m>, phi: &Instruction) -> Result<Pointer> {
        if let Some(variable) = frame.phis.get(&phi.result()) {
            return Ok(variable.clone());
        }
        let name = self.notes.of(phi.result()).name.unwrap_or("value");
        let variable = self.lower.local(name, self.shape(phi.ty())?)?;
        frame.phis.insert(phi.result(), variable.clone());
        Ok(variable)
    }

    /// Reads a block, with the selection that it heads. Returns the block that the region goes on with.
    fn block(
        &mut self,
        frame: &mut Frame<'m>,
        block: &Block,
        follow: Option<Word>,
    ) -> Result<Option<Word>> {
        for phi in &block.phis {
            let mut load = || {
                let variable = self.phi(frame, phi)?;
                let item = self.lower.load(&variable)?;
                self.define(phi, item)
            };
            load().map_err(|error| phi.blame(error))?;
        }
        block.body.iter().try_for_each(|instruction| self.read(instruction))?;
        self.lower.spend(1)?;
        self.lower.emit.span = block.end.span;
        let selection = block.merge.filter(|merge| merge.op() == Op::SelectionMerge);
        let next = match (block.end.op(), selection) {
            (Op::Branch, _) => block.end.id(0),
            (Op::BranchConditional, Some(merge)) => {
                self.choice(frame, block, Some(merge.id(0)), hint(merge))?;
                return Ok(self.behind(frame, merge.id(0)));
            }
            (Op::BranchConditional, None) => match self.conditional_exit(frame, block, follow)? {
                Some(next) => next,
                None => return self.choice(frame, block, follow, None).map(|()| None),
            },
            (Op::Switch, Some(merge)) => {
                self.switch(frame, block, merge.id(0))?;
                return Ok(self.behind(frame, merge.id(0)));
            }
            (Op::Return | Op::ReturnValue, _) => {
                return self.leave(frame, block.end).map(|()| None);
            }
            (Op::Unreachable, _) => {
                self.lower.emit.terminate(Terminator::Unreachable);
                return Ok(None);
            }
            _ => return malformed("no block of a compute shader may end so"),
        };
        self.assign_phis(frame, block, next).map(|()| Some(next))
    }

    /// A merge block or a continue target, if anything leads there. If not, the region ends here.
    fn behind(&mut self, frame: &mut Frame<'m>, label: Word) -> Option<Word> {
        if !frame.reached.contains(&label) {
            self.lower.emit.terminate(Terminator::Unreachable);
            return None;
        }
        Some(label)
    }

    /// Starts an `if` on an instruction's first operand.
    pub(super) fn begin_if(&mut self, instruction: &Instruction) -> Result {
        let condition = self.value(instruction.id(0))?;
        if self.lower.emit.ty(condition) != Type::BOOL {
            return malformed("a condition is no `bool`");
        }
        self.lower.emit.begin_if(condition);
        Ok(())
    }

    fn choice(
        &mut self,
        frame: &mut Frame<'m>,
        block: &Block,
        follow: Option<Word>,
        hint: Option<Hint>,
    ) -> Result {
        let (then, otherwise) = (block.end.id(1), block.end.id(2));
        if then == otherwise {
            return self.branch(frame, block, then, follow);
        }
        self.begin_if(block.end)?;
        hint.into_iter().for_each(|hint| self.lower.emit.hint(hint));
        self.branch(frame, block, then, follow)?;
        self.lower.emit.begin_else();
        self.branch(frame, block, otherwise, follow)?;
        self.lower.emit.end();
        Ok(())
    }

    /// If one way of a branch is an exit, reads that and returns the other.
    fn conditional_exit(
        &mut self,
        frame: &mut Frame<'m>,
        block: &Block,
        follow: Option<Word>,
    ) -> Result<Option<Word>> {
        let ways = [block.end.id(1), block.end.id(2)];
        let is_exit = |&way: &Word| frame.exits.contains_key(&way) && Some(way) != follow;
        let Some(leaving) = ways.iter().position(is_exit) else { return Ok(None) };
        self.begin_if(block.end)?;
        if leaving == 1 {
            self.lower.emit.begin_else();
        }
        self.branch(frame, block, ways[leaving], follow)?;
        self.lower.emit.end();
        Ok(Some(ways[1 - leaving]))
    }

    fn repetition(
        &mut self,
        frame: &mut Frame<'m>,
        header: &Block,
        merge: &Instruction,
    ) -> Result<Option<Word>> {
        let (end, step) = (merge.id(0), merge.id(1));
        self.lower.emit.span = merge.span;
        frame.exits.insert(end, self.lower.emit.begin_loop());
        hint(merge).into_iter().for_each(|hint| self.lower.emit.hint(hint));
        frame.exits.insert(step, self.lower.emit.begin_block());
        if let Some(next) = self.block(frame, header, Some(step))? {
            self.go(frame, next, Some(step))?;
        }
        self.lower.emit.end();
        frame.exits.remove(&step);
        if let Some(step) = self.behind(frame, step) {
            self.go(frame, step, Some(header.label))?;
        }
        self.lower.emit.end();
        frame.exits.remove(&end);
        Ok(self.behind(frame, end))
    }

    /// Tests for each case in turn. One that another falls into stands behind a block of its own.
    fn switch(&mut self, frame: &mut Frame<'m>, header: &Block, end: Word) -> Result {
        let (selector, default) = (self.value(header.end.id(0))?, header.end.id(1));
        let (ty, targets) = (self.lower.emit.ty(selector), header.successors());
        if !ty.is_scalar() || !ty.scalar.is_int() {
            return malformed("a selector is no integer");
        }
        let is_own = |label: &&Word| **label != end && !frame.exits.contains_key(label);
        let mut joined =
            Vec::from_iter(targets.iter().filter(is_own).map(|it| &frame.function.blocks[it]));
        joined.retain(|block| block.predecessors > 1 + u32::from(is_loop(block)));
        joined.sort_by_key(|block| block.postorder);
        let outer = frame.exits.insert(end, self.lower.emit.begin_block());
        for block in &joined {
            frame.exits.insert(block.label, self.lower.emit.begin_block());
        }
        let mut tests = FxHashMap::<Word, Value>::default();
        for (number, target) in
            header.end.numbers().zip(header.end.ids(2)).filter(|it| it.1 != default)
        {
            let emit = &mut self.lower.emit;
            let number = emit.constant(Constant::from_bits(ty, [number]));
            let is_it = emit.op(Ir::Eq, &[selector, number]);
            tests
                .entry(target)
                .and_modify(|any| *any = emit.op(Ir::Or, &[*any, is_it]))
                .or_insert(is_it);
        }
        for &target in &targets[1..] {
            self.lower.emit.begin_if(tests[&target]);
            self.branch(frame, header, target, None)?;
            self.lower.emit.end();
        }
        self.branch(frame, header, default, None)?;
        for block in joined.iter().rev() {
            self.lower.emit.end();
            frame.exits.remove(&block.label);
            self.go(frame, block.label, None)?;
        }
        self.lower.emit.end();
        frame.exits.remove(&end);
        frame.exits.extend(outer.map(|label| (end, label)));
        Ok(())
    }

    fn leave(&mut self, frame: &Frame, end: &Instruction) -> Result {
        match (&frame.caller, end.op()) {
            (None, Op::Return) if self.depth == 1 => {}
            (None, Op::Return) => self.lower.emit.terminate(Terminator::Return),
            (Some((label, None)), Op::Return) => self.lower.emit.exit(*label),
            (Some((label, Some(result))), Op::ReturnValue) => {
                self.lower.store(result, &self.item(end.id(0))?)?;
                self.lower.emit.exit(*label);
            }
            _ => return malformed("a return doesn't fit its function"),
        }
        Ok(())
    }
}

fn is_loop(block: &Block) -> bool {
    block.merge.is_some_and(|merge| merge.op() == Op::LoopMerge)
}

fn hint(merge: &Instruction) -> Option<Hint> {
    merge.operands.iter().find_map(|operand| match *operand {
        Operand::LoopControl(it) if it.contains(LoopControl::UNROLL) => Some(Hint::Unroll),
        Operand::LoopControl(it) if it.contains(LoopControl::DONT_UNROLL) => Some(Hint::DontUnroll),
        Operand::SelectionControl(SelectionControl::FLATTEN) => Some(Hint::Flatten),
        Operand::SelectionControl(SelectionControl::DONT_FLATTEN) => Some(Hint::DontFlatten),
        _ => None,
    })
}
