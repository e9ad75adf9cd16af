//! Writes regions as `if`, `loop` and `switch`, and their parameters and results as variables.
//!
//! A block is a `switch` with only a default, or else a loop's body up to its `continuing`. `break`
//! leaves one construct, so a longer exit sets a flag that is tested behind each. The flag and the
//! results are assigned at that exit alone, so they are as uniform to WGSL as the exit is.

use std::collections::BTreeMap;

use kerneline_ir::{Inst, InstKind, Region, Terminator, Type, Value};
use naga::{Block, Statement, SwitchCase, SwitchValue};

use super::{Expr, Result, Writer};

/// WGSL allows 127 levels, and Tint counts a statement and its braces apart.
const MAX_DEPTH: u32 = 120;

/// The label that an exit leaves, or `None` for a return.
type Target = Option<Inst>;

#[derive(Default)]
pub(super) struct Flow {
    /// The loops and switches around the current instruction.
    open: Vec<Construct>,
    flags: BTreeMap<Target, Expr>,
    depth: u32,
}

struct Construct {
    label: Inst,
    is_loop: bool,
    /// The block that `continue` leaves.
    continued: Option<Inst>,
    /// The exits that stop at its end, on their way further out.
    passing: Vec<Target>,
    is_left: bool,
}

impl Writer<'_> {
    pub(super) fn body(&mut self) -> Result<Block> {
        let kernel = self.kernel;
        self.nested(0, |this| {
            this.load_overrides();
            this.insts(&kernel[kernel.body].insts)
        })
    }

    fn nested(&mut self, levels: u32, fill: impl FnOnce(&mut Self) -> Result) -> Result<Block> {
        self.flow.depth += levels;
        if self.flow.depth > MAX_DEPTH {
            return self.lacks("control flow that is nested this deep");
        }
        let outer = std::mem::take(&mut self.block);
        fill(self)?;
        self.flow.depth -= levels;
        Ok(std::mem::replace(&mut self.block, outer))
    }

    /// What `fill` pushes, which is no more than a few simple statements.
    pub(super) fn statements(&mut self, fill: impl FnOnce(&mut Self)) -> Block {
        let outer = std::mem::take(&mut self.block);
        fill(self);
        std::mem::replace(&mut self.block, outer)
    }

    pub(super) fn when(&mut self, condition: Expr, fill: impl FnOnce(&mut Self)) {
        let accept = self.statements(fill);
        self.push(Statement::If { condition, accept, reject: Block::new() });
    }

    fn insts(&mut self, insts: &[Inst]) -> Result {
        for &inst in insts {
            self.spans.push(self.kernel[inst].span);
            match self.kernel[inst].kind {
                InstKind::If { then, otherwise } => self.branch(inst, [then, otherwise])?,
                InstKind::Block(body) => self.switch(inst, body)?,
                InstKind::Loop(body) => self.repeat(inst, body)?,
                _ => {
                    self.instruction(inst)?;
                    continue;
                }
            }
            self.receive(&self.kernel[inst].results);
        }
        Ok(())
    }

    /// A region that yields to `joins`.
    fn region(&mut self, region: Region, joins: &[Value]) -> Result {
        let kernel = self.kernel;
        self.insts(&kernel[region].insts)?;
        self.end(region, joins);
        Ok(())
    }

    fn end(&mut self, region: Region, joins: &[Value]) {
        let kernel = self.kernel;
        match &kernel[region].end {
            Terminator::Yield(values) => self.hand_on(values, joins),
            Terminator::Exit(label, values) => {
                self.hand_on(values, &kernel[*label].results);
                self.leave(Some(*label), false);
            }
            Terminator::Return => self.leave(None, false),
            Terminator::Unreachable => {}
        }
    }

    fn variable_of(&mut self, join: Value) -> Expr {
        let data = &self.kernel[join];
        let variable = self.joins[join]
            .unwrap_or_else(|| self.local(data.name.as_deref().unwrap_or("v"), data.ty));
        *self.joins[join].insert(variable)
    }

    /// Each value has been read by now, so the order of the stores doesn't matter.
    fn hand_on(&mut self, values: &[Value], joins: &[Value]) {
        for (&value, &join) in values.iter().zip(joins) {
            if value != join && self.uses[join] > 0 {
                let (pointer, value) = (self.variable_of(join), self.value(value));
                self.push(Statement::Store { pointer, value });
            }
        }
    }

    fn receive(&mut self, joins: &[Value]) {
        for &join in joins {
            if self.uses[join] > 0 {
                let variable = self.variable_of(join);
                self.values[join] = Some(self.read(variable));
            }
        }
    }

    fn branch(&mut self, inst: Inst, arms: [Region; 2]) -> Result {
        let data = &self.kernel[inst];
        let mut condition = self.value(data.args[0]);
        let mut accept = self.nested(2, |this| this.region(arms[0], &data.results))?;
        let mut reject = self.nested(2, |this| this.region(arms[1], &data.results))?;
        if accept.is_empty() {
            condition = self.negation(data.args[0], condition);
            std::mem::swap(&mut accept, &mut reject);
        }
        self.push(Statement::If { condition, accept, reject });
        Ok(())
    }

    fn switch(&mut self, label: Inst, body: Region) -> Result {
        self.construct(label, None, |this| {
            let body = this.nested(3, |this| this.region(body, &this.kernel[label].results))?;
            let cases = vec![SwitchCase { value: SwitchValue::Default, body, fall_through: false }];
            Ok(Statement::Switch { selector: this.constant(&0.into()), cases })
        })
    }

    fn repeat(&mut self, label: Inst, region: Region) -> Result {
        let (kernel, params) = (self.kernel, &self.kernel[region].params);
        self.hand_on(&kernel[label].args, params);
        let (insts, continued) = (&kernel[region].insts, self.continued(region));
        self.construct(label, continued.map(|(at, _)| insts[at]), |this| {
            let mut continuing = Block::new();
            let mut body = this.nested(2, |this| {
                this.receive(params);
                let Some((at, inner)) = continued else { return this.region(region, params) };
                let results = &kernel[insts[at]].results;
                this.insts(&insts[..at])?;
                let rest = this.nested(0, |this| this.region(inner, results))?;
                this.reset(insts[at]);
                this.block.extend_block(rest);
                continuing = this.nested(2, |this| {
                    this.receive(results);
                    this.insts(&insts[at + 1..])?;
                    this.end(region, params);
                    Ok(())
                })?;
                Ok(())
            })?;
            // WGSL refuses a loop that has no way out.
            if this.flow.open.last().is_some_and(|it| !it.is_left) {
                let never = this.constant(&false.into());
                let exit =
                    this.statements(|this| this.when(never, |this| this.push(Statement::Break)));
                body.splice(..0, exit);
            }
            Ok(Statement::Loop { body, continuing, break_if: None })
        })
    }

    /// The position and the region of a block that only straight code follows in a loop. With barriers
    /// there is none, since to WGSL a `continue` of some invocations makes the whole loop diverge.
    fn continued(&self, body: Region) -> Option<(usize, Region)> {
        let (kernel, insts) = (self.kernel, &self.kernel[body].insts);
        let at = insts.iter().rposition(|&inst| kernel[inst].kind.regions().next().is_some())?;
        let InstKind::Block(inner) = kernel[insts[at]].kind else { return None };
        (self.barriers.is_empty() && kernel.yields(body)).then_some((at, inner))
    }

    fn construct(
        &mut self,
        label: Inst,
        continued: Option<Inst>,
        make: impl FnOnce(&mut Self) -> Result<Statement>,
    ) -> Result {
        let is_loop = matches!(self.kernel[label].kind, InstKind::Loop(_));
        self.flow.open.push(Construct {
            label,
            is_loop,
            continued,
            passing: Vec::new(),
            is_left: false,
        });
        let statement = make(self)?;
        let passing = self.flow.open.pop().expect("it was pushed above").passing;
        self.reset(label);
        self.push(statement);
        for target in passing {
            let is_set = self.read(self.flow.flags[&target]);
            self.when(is_set, |this| this.leave(target, true));
        }
        Ok(())
    }

    /// Clears a label's flag, if it has one.
    fn reset(&mut self, label: Inst) {
        if let Some(&pointer) = self.flow.flags.get(&Some(label)) {
            let value = self.constant(&false.into());
            self.push(Statement::Store { pointer, value });
        }
    }

    fn leave(&mut self, target: Target, is_flagged: bool) {
        let innermost_loop = self.flow.open.iter().rfind(|it| it.is_loop);
        if target.is_some() && innermost_loop.is_some_and(|it| it.continued == target) {
            return self.push(Statement::Continue);
        }
        // To WGSL, invocations don't meet again behind a construct that holds a `return`.
        let may_return = target.is_none() && self.barriers.is_empty();
        let Some(innermost) = self.flow.open.last_mut().filter(|_| !may_return) else {
            return self.push(Statement::Return { value: None });
        };
        innermost.is_left = true;
        if target != Some(innermost.label) {
            if !innermost.passing.contains(&target) {
                innermost.passing.push(target);
            }
            if !is_flagged {
                let known = self.flow.flags.get(&target).copied();
                let pointer = known.unwrap_or_else(|| self.local("done", Type::BOOL));
                self.flow.flags.insert(target, pointer);
                let value = self.constant(&true.into());
                self.push(Statement::Store { pointer, value });
            }
        }
        self.push(Statement::Break);
    }
}
