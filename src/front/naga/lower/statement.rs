//! Statements and calls.

use kerneline_ir::{AtomicOp, Barrier, MAX_NESTING, Op, Terminator, Value};
use naga::{AtomicFunction, Block, Expression, Handle, Statement, SwitchCase, SwitchValue};

use super::{Frame, Item, Lowerer, Ordered, Pointer};
use crate::front::lower::Kind;
use crate::front::naga::{Result, invalid, unsupported};

impl<'p> Lowerer<'p, '_> {
    pub(super) fn block(&mut self, block: &'p Block) -> Result {
        self.statements(block.span_iter())
    }

    fn statements(
        &mut self,
        mut list: impl Iterator<Item = (&'p Statement, &'p naga::Span)>,
    ) -> Result {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return invalid(format!(
                "calls and blocks are nested more than {MAX_NESTING} levels deep"
            ));
        }
        list.try_for_each(|(statement, &span)| self.at(span, |this| this.statement(statement)))?;
        self.depth -= 1;
        Ok(())
    }

    fn statement(&mut self, statement: &'p Statement) -> Result {
        self.spend(1)?;
        match *statement {
            Statement::Emit(ref range) => {
                range.clone().try_for_each(|it| self.emit_expression(it))?
            }
            Statement::Block(ref block) => self.block(block)?,
            Statement::If { condition, ref accept, ref reject } => {
                let condition = self.value(condition)?;
                self.emit.begin_if(condition);
                self.block(accept)?;
                self.emit.begin_else();
                self.block(reject)?;
                self.emit.end();
            }
            Statement::Switch { selector, ref cases } => {
                let selector = self.value(selector)?;
                self.switch(selector, cases)?;
            }
            Statement::Loop { ref body, ref continuing, break_if } => {
                self.repeat(body, continuing, break_if)?;
            }
            Statement::Break | Statement::Continue => {
                let Frame { break_to, continue_to, .. } = self.frame;
                match if matches!(statement, Statement::Break) { break_to } else { continue_to } {
                    Some(label) => self.emit.exit(label),
                    None => return invalid("a branch leaves a loop that it is not in"),
                }
            }
            Statement::Return { value } => self.leave(value)?,
            Statement::Call { function, ref arguments, result } => {
                let arguments = arguments.iter().map(|&it| self.item(it)).collect::<Result<_>>()?;
                if let Some((result, item)) = result.zip(self.call(function, arguments)?) {
                    self.define(result, item);
                }
            }
            _ => self.access(statement)?,
        }
        Ok(())
    }

    fn access(&mut self, statement: &Statement) -> Result {
        match *statement {
            Statement::Store { pointer, value } => {
                let (pointer, item) = (self.item(pointer)?, self.item(value)?);
                let pointer = pointer.pointer()?;
                match pointer.shape.kind {
                    Kind::Atomic(_) => {
                        self.atomic(AtomicOp::Exchange, pointer, &[item.value()?]).map(drop)
                    }
                    _ => self.store(pointer, &item),
                }
            }
            Statement::Atomic { pointer, fun, value, result } => {
                let pointer = self.item(pointer)?;
                let old = self.atomic_function(fun, pointer.pointer()?, value)?;
                result.map_or(Ok(()), |result| self.define_atomic_result(result, fun, old))
            }
            Statement::ControlBarrier(flags) => {
                if flags == naga::Barrier::SUB_GROUP {
                    self.subgroup_barrier();
                } else {
                    let buffers = flags.contains(naga::Barrier::STORAGE);
                    let images = flags.contains(naga::Barrier::TEXTURE);
                    self.ordered.buffers |= buffers;
                    self.ordered.images |= images;
                    self.order(Ordered { buffers, images, ..Ordered::default() });
                    self.emit.barrier(Barrier::Workgroup);
                }
                Ok(())
            }
            Statement::WorkGroupUniformLoad { pointer, result } => {
                let pointer = self.item(pointer)?;
                self.emit.barrier(Barrier::Workgroup);
                // Between the barriers nothing writes, so an atomic needs no more than a load.
                let item = match pointer.pointer()? {
                    atomic if let Kind::Atomic(ty) = atomic.shape.kind => {
                        Item::Value(self.load_value(atomic, ty)?)
                    }
                    other => self.load(other)?,
                };
                self.emit.barrier(Barrier::Workgroup);
                self.define(result, item);
                Ok(())
            }
            Statement::ImageStore { .. } | Statement::ImageAtomic { .. } => {
                self.texture_statement(statement)
            }
            Statement::DebugPrintf { .. } => unsupported("`debugPrintf`"),
            _ => self.subgroup_statement(statement),
        }
    }

    pub(super) fn atomic_function(
        &mut self,
        function: AtomicFunction,
        pointer: &Pointer,
        operand: Handle<Expression>,
    ) -> Result<Value> {
        let mut operand = self.value(operand)?;
        let op = match function {
            AtomicFunction::Add => AtomicOp::Add,
            AtomicFunction::Subtract => {
                operand = self.emit.op(Op::Neg, &[operand]);
                AtomicOp::Add
            }
            AtomicFunction::And => AtomicOp::And,
            AtomicFunction::ExclusiveOr => AtomicOp::Xor,
            AtomicFunction::InclusiveOr => AtomicOp::Or,
            AtomicFunction::Min => AtomicOp::Min,
            AtomicFunction::Max => AtomicOp::Max,
            AtomicFunction::Exchange { compare: None } => AtomicOp::Exchange,
            AtomicFunction::Exchange { compare: Some(expected) } => {
                let expected = self.value(expected)?;
                return self.atomic(AtomicOp::CompareExchange, pointer, &[expected, operand]);
            }
        };
        self.atomic(op, pointer, &[operand])
    }

    fn define_atomic_result(
        &mut self,
        result: Handle<Expression>,
        function: AtomicFunction,
        old: Value,
    ) -> Result {
        let item = match (function, &self.frame.expressions[result]) {
            (
                AtomicFunction::Exchange { compare: Some(expected) },
                &Expression::AtomicResult { ty, .. },
            ) => {
                let expected = self.value(expected)?;
                let exchanged = self.emit.op(Op::Eq, &[old, expected]);
                self.lowering
                    .compose(self.shape(ty)?, vec![Item::Value(old), Item::Value(exchanged)])?
            }
            _ => Item::Value(old),
        };
        self.define(result, item);
        Ok(())
    }

    fn repeat(
        &mut self,
        body: &'p Block,
        continuing: &'p Block,
        break_if: Option<Handle<Expression>>,
    ) -> Result {
        let outer = (self.frame.break_to, self.frame.continue_to);
        let whole = self.emit.begin_loop();
        (self.frame.break_to, self.frame.continue_to) = (Some(whole), None);
        // The continuing part may use what stands before the first `continue`, so that stays in scope.
        let first = body.iter().position(continues).unwrap_or(body.len());
        self.statements(body.span_iter().take(first))?;
        if first < body.len() {
            self.frame.continue_to = Some(self.emit.begin_block());
            self.statements(body.span_iter().skip(first))?;
            self.emit.end();
        }
        self.frame.continue_to = None;
        self.block(continuing)?;
        if let Some(condition) = self.optional(break_if)? {
            self.emit.when(condition, |emit| emit.exit(whole));
        }
        self.emit.end();
        (self.frame.break_to, self.frame.continue_to) = outer;
        Ok(())
    }

    /// An `if` for each body, side by side in a block, so that many cases don't nest deeply.
    fn switch(&mut self, selector: Value, cases: &'p [SwitchCase]) -> Result {
        let whole = self.emit.begin_block();
        let outer = self.frame.break_to.replace(whole);
        // Cases that fall through to each other stay together, and the default's go last.
        let mut runs: Vec<_> = cases.split_inclusive(|case| !case.fall_through).collect();
        runs.sort_by_key(|run| run.iter().any(|case| case.value == SwitchValue::Default));
        for run in runs {
            let is_plain_default = run.iter().any(|case| case.value == SwitchValue::Default)
                && run[..run.len() - 1].iter().all(|case| case.body.is_empty());
            if is_plain_default {
                self.block(&run[run.len() - 1].body)?;
                break;
            }
            let mut entered = None;
            for (index, case) in run.iter().enumerate() {
                let matches = self.matches(selector, case.value)?;
                let condition = entered.map_or(matches, |it| self.emit.op(Op::Or, &[it, matches]));
                entered = Some(condition);
                let is_last = index + 1 == run.len();
                if is_last || !case.body.is_empty() {
                    self.emit.begin_if(condition);
                    self.block(&case.body)?;
                    if is_last {
                        self.emit.exit(whole);
                    }
                    self.emit.end();
                }
            }
        }
        self.emit.end();
        self.frame.break_to = outer;
        Ok(())
    }

    fn matches(&mut self, selector: Value, value: SwitchValue) -> Result<Value> {
        self.spend(1)?;
        Ok(match value {
            SwitchValue::I32(number) => self.emit.with(Op::Eq, selector, number.into()),
            SwitchValue::U32(number) => self.emit.with(Op::Eq, selector, number.into()),
            // Only SPIR-V falls through from a body, and there no case follows the default.
            SwitchValue::Default => self.emit.constant(true),
        })
    }

    /// Starts a function's frame, and returns the caller's.
    pub(super) fn enter(
        &mut self,
        function: &'p naga::Function,
        arguments: Vec<Item>,
    ) -> Result<Frame<'p>> {
        let frame = Frame { arguments, ..Frame::new(Some(function), self.program.module) };
        let caller = std::mem::replace(&mut self.frame, frame);
        for (handle, variable) in function.local_variables.iter() {
            self.at(function.local_variables.get_span(handle), |this| {
                let shape = this.shape(variable.ty)?;
                let local =
                    this.local(variable.name.as_deref().unwrap_or("value"), shape.clone())?;
                let stated = variable.init.map(|it| this.initializer(it)).transpose()?;
                let item = stated.unwrap_or_else(|| this.zero(shape));
                this.store(&local, &item)?;
                this.frame.locals.push(local);
                Ok(())
            })?;
        }
        Ok(caller)
    }

    fn call(
        &mut self,
        callee: Handle<naga::Function>,
        arguments: Vec<Item>,
    ) -> Result<Option<Item>> {
        let function = &self.program.module.functions[callee];
        let caller = self.enter(function, arguments)?;
        let (early, last) = match function.body.split_last() {
            Some((Statement::Return { value }, early)) => (early, *value),
            _ => (&function.body[..], None),
        };
        let result = if early.iter().any(returns) {
            let result = function.result.as_ref().map(|result| {
                self.lowering
                    .local(function.name.as_deref().unwrap_or("result"), self.shape(result.ty)?)
            });
            let result = result.transpose()?;
            self.frame.return_to = Some((self.emit.begin_block(), result.clone()));
            self.block(&function.body)?;
            self.emit.end();
            result.map(|result| self.load(&result)).transpose()?
        } else {
            self.statements(function.body.span_iter().take(early.len()))?;
            match (last, &function.result) {
                (Some(value), _) => Some(self.item(value)?),
                // The function never returns.
                (None, Some(result)) => Some(self.lowering.zero(self.shape(result.ty)?)),
                (None, None) => None,
            }
        };
        self.frame = caller;
        Ok(result)
    }

    fn leave(&mut self, value: Option<Handle<Expression>>) -> Result {
        let Some((label, result)) = self.frame.return_to.clone() else {
            self.emit.terminate(Terminator::Return);
            return Ok(());
        };
        if let Some((result, value)) = result.zip(value) {
            let item = self.item(value)?;
            self.store(&result, &item)?;
        }
        self.emit.exit(label);
        Ok(())
    }
}

/// Whether a statement holds a `continue` of the loop around it.
fn continues(statement: &Statement) -> bool {
    match statement {
        Statement::Continue => true,
        Statement::Loop { .. } => false,
        _ => holds(statement, continues),
    }
}

fn returns(statement: &Statement) -> bool {
    matches!(statement, Statement::Return { .. }) || holds(statement, returns)
}

/// Whether one of the statements directly inside a statement passes a test.
fn holds(statement: &Statement, test: fn(&Statement) -> bool) -> bool {
    match statement {
        Statement::Block(block) => block.iter().any(test),
        Statement::If { accept: first, reject: second, .. }
        | Statement::Loop { body: first, continuing: second, .. } => {
            first.iter().chain(second).any(test)
        }
        Statement::Switch { cases, .. } => cases.iter().flat_map(|case| &case.body).any(test),
        _ => false,
    }
}
