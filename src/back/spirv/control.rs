//! Turns regions into blocks, branches and phis.
//!
//! An `if` is a selection and a loop is a loop with an empty continue block. A block is a switch
//! that has only a default, since a `break` may leave that. Each exit goes one level by now.

use kerneline_ir::{Hint, Inst, InstKind, Region, Terminator, Value};
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{LoopControl, Op, SelectionControl, Word};

use super::section::ids;
use super::{Result, Writer};

/// A block that several branches may lead to, with the values that each hands to it.
pub(super) struct Join {
    block: Word,
    edges: Vec<(Word, Vec<Word>)>,
}

impl Writer<'_> {
    /// Starts a block, which instructions then go to.
    pub(super) fn begin(&mut self, label: Word) {
        let label = Some(Instruction::new(Op::Label, None, Some(label), Vec::new()));
        self.blocks.push(dr::Block { label, instructions: Vec::new() });
    }

    fn join(&mut self) -> Join {
        Join { block: self.globals.id(), edges: Vec::new() }
    }

    /// An edge from the current block.
    fn edge(&mut self, values: &[Value]) -> (Word, Vec<Word>) {
        let block = self.blocks.last().and_then(dr::Block::label_id).expect("a block is open");
        (block, self.all(values))
    }

    fn branch(&mut self, to: &mut Join, values: &[Value]) {
        to.edges.push(self.edge(values));
        self.effect(Op::Branch, ids(&[to.block]));
    }

    /// Writes a region, whose yield leads to `next`. The body's returns.
    pub(super) fn region(&mut self, region: Region, next: Option<&mut Join>) -> Result {
        let kernel = self.kernel;
        for &inst in &kernel[region].insts {
            self.span = kernel[inst].span;
            let completes = match kernel[inst].kind {
                InstKind::If { then, otherwise } => self.selection(inst, [then, otherwise])?,
                InstKind::Block(body) => self.block(inst, body)?,
                InstKind::Loop(body) => self.repetition(inst, body)?,
                _ => self.instruction(inst).map(|()| true)?,
            };
            if !completes {
                self.effect(Op::Unreachable, Vec::new());
                return Ok(());
            }
        }
        match (&kernel[region].end, next) {
            (Terminator::Yield(values), Some(next)) => self.branch(next, values),
            (Terminator::Exit(label, values), _) => {
                let merge = self.exit(*label, values);
                self.effect(Op::Branch, ids(&[merge]));
            }
            (Terminator::Yield(_) | Terminator::Return, _) => self.effect(Op::Return, Vec::new()),
            (Terminator::Unreachable, _) => self.effect(Op::Unreachable, Vec::new()),
        }
        Ok(())
    }

    /// Notes an edge from the current block to the end of a block or a loop, and returns that end.
    fn exit(&mut self, label: Inst, values: &[Value]) -> Word {
        let edge = self.edge(values);
        let merge = self.merges.get_mut(&label).expect("an exit is inside its construct");
        merge.edges.push(edge);
        merge.block
    }

    /// Starts the block behind a construct, and tells whether anything leads there.
    fn merge(&mut self, inst: Inst, join: &Join) -> bool {
        self.begin(join.block);
        for (at, &result) in self.kernel[inst].results.iter().enumerate() {
            self.ids[result] = match &join.edges[..] {
                [] => 0,
                [(_, only)] => only[at],
                _ => {
                    let id = self.globals.id();
                    let phi = self.phi(id, result, join, at);
                    self.push(phi);
                    id
                }
            };
        }
        !join.edges.is_empty()
    }

    fn phi(&mut self, id: Word, value: Value, join: &Join, at: usize) -> Instruction {
        let sources = join.edges.iter().flat_map(|(block, values)| [values[at], *block]);
        let ty = self.computed_type(self.kernel[value].ty);
        self.relax(id, value);
        Instruction::new(Op::Phi, Some(ty), Some(id), sources.map(Operand::IdRef).collect())
    }

    fn selection(&mut self, inst: Inst, arms: [Region; 2]) -> Result<bool> {
        let (kernel, mut merge) = (self.kernel, self.join());
        let condition = self.value(kernel[inst].args[0]);
        let ends = arms.map(|arm| kernel[arm].insts.is_empty().then(|| &kernel[arm].end));
        // One arm that only yields needs no block. Two would be one edge, which no phi tells apart.
        let idle = ends.iter().rposition(|end| matches!(end, Some(Terminator::Yield(_))));
        let mut targets = [merge.block; 2];
        if let Some(idle) = idle {
            merge.edges.push(self.edge(kernel[arms[idle]].end.values()));
            // A loop's test is no construct of its own.
            if let Some(Terminator::Exit(label, values)) = ends[1 - idle]
                && matches!(kernel[*label].kind, InstKind::Loop(_))
            {
                targets[1 - idle] = self.exit(*label, values);
                self.effect(Op::BranchConditional, ids(&[condition, targets[0], targets[1]]));
                return Ok(self.merge(inst, &merge));
            }
        }
        let busy = (0..2).filter(|&arm| Some(arm) != idle);
        busy.clone().for_each(|arm| targets[arm] = self.globals.id());
        let control = match kernel.hint(inst) {
            Some(Hint::Flatten) => SelectionControl::FLATTEN,
            Some(Hint::DontFlatten) => SelectionControl::DONT_FLATTEN,
            _ => SelectionControl::NONE,
        };
        self.effect(Op::SelectionMerge, vec![Operand::IdRef(merge.block), control.into()]);
        self.effect(Op::BranchConditional, ids(&[condition, targets[0], targets[1]]));
        for arm in busy {
            self.begin(targets[arm]);
            self.region(arms[arm], Some(&mut merge))?;
        }
        Ok(self.merge(inst, &merge))
    }

    fn block(&mut self, inst: Inst, body: Region) -> Result<bool> {
        let (mut yields, start, selector) =
            (self.join(), self.globals.id(), self.globals.number(0));
        let merge = Operand::IdRef(yields.block);
        self.effect(Op::SelectionMerge, vec![merge, SelectionControl::NONE.into()]);
        self.effect(Op::Switch, ids(&[selector, start]));
        self.merges.insert(inst, Join { block: yields.block, edges: Vec::new() });
        self.begin(start);
        self.region(body, Some(&mut yields))?;
        yields.edges.extend(self.merges.remove(&inst).into_iter().flat_map(|exits| exits.edges));
        Ok(self.merge(inst, &yields))
    }

    fn repetition(&mut self, inst: Inst, body: Region) -> Result<bool> {
        let kernel = self.kernel;
        let (mut header, mut latch, merge) = (self.join(), self.join(), self.join());
        let (start, position) = (self.globals.id(), self.blocks.len());
        self.branch(&mut header, &kernel[inst].args);
        self.begin(header.block);
        kernel[body].params.iter().for_each(|&param| self.ids[param] = self.globals.id());
        let control = match kernel.hint(inst) {
            Some(Hint::Unroll) => LoopControl::UNROLL,
            Some(Hint::DontUnroll) => LoopControl::DONT_UNROLL,
            _ => LoopControl::NONE,
        };
        self.effect(
            Op::LoopMerge,
            [ids(&[merge.block, latch.block]), vec![control.into()]].concat(),
        );
        self.effect(Op::Branch, ids(&[start]));
        self.merges.insert(inst, merge);
        self.begin(start);
        self.region(body, Some(&mut latch))?;

        // A loop has a back edge even if nothing reaches it.
        let next = latch.edges.pop().unwrap_or_else(|| header.edges[0].clone()).1;
        header.edges.push((latch.block, next));
        self.begin(latch.block);
        self.effect(Op::Branch, ids(&[header.block]));
        let params = kernel[body].params.iter().enumerate();
        let phis = Vec::from_iter(params.map(|(at, &it)| self.phi(self.ids[it], it, &header, at)));
        self.blocks[position].instructions.splice(..0, phis);
        let merge = self.merges.remove(&inst).expect("it was inserted above");
        Ok(self.merge(inst, &merge))
    }
}
