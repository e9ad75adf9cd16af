//! Branches, blocks and loops, and the statements that leave them.

use std::sync::Arc;

use super::Lowerer;
use super::function::Return;
use super::operand::Operand;
use super::place::plural;
use super::scope::not_found;
use super::types::{stated_precision, stated_type};
use crate::text::ast::{
    Construct, Expr, LoopHead, Name, Range, Stmt, StmtKind, Variable, any_stmt,
};
use crate::text::{Result, fail};
use crate::{
    Constant, Diagnostic, Extent, Inst, InstKind, Op, Place, Precision, Span, Terminator, Type,
    Value, Values,
};

/// How many operations of a loop's bound are looked into.
const BOUNDS_DEPTH: u32 = 3;

/// What the statements of one kernel or function can leave.
#[derive(Default)]
pub(super) struct Frame {
    /// The open blocks and loops, outermost first.
    exits: Vec<Exit>,
    /// The values whose types a `yield` must match. `None` where there is nothing to yield to.
    yields: Option<Values>,
    /// `None` in a kernel.
    pub returns: Option<Return>,
}

impl Frame {
    pub fn of_function(returns: Return) -> Self {
        Self { returns: Some(returns), ..Self::default() }
    }
}

struct Exit {
    label: Option<Arc<str>>,
    inst: Inst,
    is_loop: bool,
    /// The block around a loop's body, which `continue` leaves.
    iteration: Option<Inst>,
}

/// What a loop does before and after its body.
enum Induction {
    /// `limit` is the last counter to which the step can be added, unless none can get past that.
    Counted {
        counter: Place,
        end: Value,
        step: Value,
        descends: bool,
        limit: Option<Value>,
        /// All ones if the step turns out negative. The counter then holds the index's complement, which rises.
        mirror: Option<Value>,
    },
    Other,
}

/// Whether the end of a body is never reached.
pub(super) fn diverges(body: &[Stmt]) -> bool {
    let breaks = |body: &[Stmt]| any_stmt(body, &|kind| matches!(kind, StmtKind::Break(..)));
    body.iter().rev().any(|stmt| match &stmt.kind {
        StmtKind::Break(..)
        | StmtKind::Continue(_)
        | StmtKind::Return(_)
        | StmtKind::Unreachable => true,
        StmtKind::Nested(_, construct) => match &**construct {
            Construct::If { then, otherwise, .. } => diverges(then) && diverges(otherwise),
            Construct::Block { body, .. } => diverges(body) && !breaks(body),
            Construct::Loop { head, body, .. } => {
                matches!(head, LoopHead::Plain(_)) && !breaks(body)
            }
        },
        _ => false,
    })
}

impl Lowerer<'_> {
    /// Opens a region with `begin`, and returns its instruction.
    pub(super) fn open<T>(
        &mut self,
        span: Span,
        begin: impl FnOnce(&mut crate::Builder) -> T,
    ) -> Inst {
        let inst = self.b.kernel.insts.next_key();
        begin(self.at(span));
        inst
    }

    pub(super) fn construct(
        &mut self,
        names: &[Variable],
        construct: &Construct,
        span: Span,
    ) -> Result {
        let mark = self.scope.mark();
        let results = match construct {
            Construct::If { condition, then, otherwise } => {
                let condition = self.steering_value(condition, Type::BOOL)?;
                let inst = self.open(span, |b| b.begin_if(condition));
                let results = self.add_results(inst, names)?;
                self.yielding(then, Some(&results), span)?;
                self.b.begin_else();
                self.yielding(otherwise, Some(&results), span)?;
                results
            }
            Construct::Block { label, body } => {
                let inst = self.open(span, |b| b.begin_block());
                let results = self.add_results(inst, names)?;
                let label = label.as_ref().map(|label| label.text.clone());
                self.frame.exits.push(Exit { label, inst, is_loop: false, iteration: None });
                self.yielding(body, Some(&results), span)?;
                self.frame.exits.pop();
                results
            }
            Construct::Loop { label, head, body } => {
                self.repeat(names, label.as_ref(), head, body, span)?
            }
        };
        self.b.end();
        self.scope.rewind(mark);
        for (result, value) in names.iter().zip(results) {
            self.host.define(value);
            self.bind_value(&result.name, value);
        }
        Ok(())
    }

    fn add_results(&mut self, inst: Inst, names: &[Variable]) -> Result<Values> {
        let add = |name: &Variable| {
            let ty = self.value_type(stated_type(name)?)?;
            Ok(self.b.kernel.add_result(inst, ty, stated_precision(name)?.unwrap_or_default()))
        };
        names.iter().map(add).collect()
    }

    /// Lowers a region's body, which must hand on values like `models` if it ends.
    fn yielding(&mut self, body: &[Stmt], models: Option<&Values>, span: Span) -> Result {
        let outer = std::mem::replace(&mut self.frame.yields, models.cloned());
        self.body(body)?;
        self.frame.yields = outer;
        let yields = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Yield(_));
        match models.map_or(0, Values::len) {
            0 => {}
            _ if body.iter().rev().any(yields) => {}
            _ if diverges(body) => self.b.terminate(Terminator::Unreachable),
            count => {
                let values = plural(count, "value", "values");
                return fail(span, format!("each way through this must `yield` {values}"));
            }
        }
        Ok(())
    }

    /// Lowers a loop and leaves its region open.
    fn repeat(
        &mut self,
        names: &[Variable],
        label: Option<&Name>,
        head: &LoopHead,
        body: &[Stmt],
        span: Span,
    ) -> Result<Values> {
        let (mut induction, mut carried) = (Induction::Other, &[][..]);
        match head {
            LoopHead::Plain(params) => carried = params,
            _ if !names.is_empty() => return fail(span, "`for` and `while` have no results"),
            LoopHead::For { range, step } => {
                induction = self.start_counting(range, step.as_ref())?
            }
            LoopHead::While(_) => {}
        }
        let first: Result<Values> = carried.iter().map(|param| self.initial_value(param)).collect();
        let first = first?;
        let inst = self.open(span, |b| b.begin_loop());
        let results = self.add_results(inst, names)?;
        let params = self.add_params(inst, carried, first)?;
        let index = self.test(inst, head, &induction, span)?;

        let continues =
            params.is_empty() && any_stmt(body, &|kind| matches!(kind, StmtKind::Continue(_)));
        let iteration = continues.then(|| self.open(span, |b| b.begin_block()));
        let label = label.map(|label| label.text.clone());
        self.frame.exits.push(Exit { label, inst, is_loop: true, iteration });
        self.yielding(body, Some(&params).filter(|params| !params.is_empty()), span)?;
        self.frame.exits.pop();
        if continues {
            self.b.end();
        }
        if let (Induction::Counted { counter, step, descends, limit, .. }, Some(mut index)) =
            (induction, index)
        {
            // A counter that wrapped would pass the test again. The end of its type never does.
            if let Some(limit) = limit {
                index = self.at(span).op(if descends { Op::Max } else { Op::Min }, &[index, limit]);
            }
            let next = self.at(span).op(Op::Add, &[index, step]);
            self.b.store(&counter, next);
        }
        Ok(results)
    }

    fn add_params(&mut self, inst: Inst, params: &[Variable], first: Values) -> Result<Values> {
        let mut values = Values::new();
        for region in self.b.kernel[inst].kind.regions() {
            for (param, &first) in params.iter().zip(&first) {
                let (ty, precision) =
                    (self.b.ty(first), stated_precision(param)?.unwrap_or_default());
                let value = self.b.kernel.add_param(region, ty, precision);
                self.host.define(value);
                self.bind_value(&param.name, value);
                values.push(value);
            }
        }
        self.b.kernel[inst].args = first;
        Ok(values)
    }

    /// Evaluates the bounds and the step of a `for`, once.
    fn start_counting(&mut self, range: &Range, step: Option<&Expr>) -> Result<Induction> {
        let mut bound = |bound: &Expr| match self.host.is_current {
            true => Ok((Operand::Value(self.steering_value(bound, Type::I32)?), bound.span)),
            false => self.arg(bound),
        };
        let bounds = [bound(&range.start)?, bound(&range.end)?];
        let typed = bounds.iter().find(|bound| matches!(bound.0, Operand::Value(_)));
        let (model, model_span) = *typed.unwrap_or(&bounds[0]);
        let ty = self.type_of(model);
        if !ty.is_index() {
            return fail(
                model_span,
                format!("a range must be of `i32` or `u32`, but this is `{ty}`"),
            );
        }
        let (mut start, mut end) = (self.coerce(bounds[0], ty)?, self.coerce(bounds[1], ty)?);
        let mut amount = match step {
            Some(step) => self.steering_value(step, ty)?,
            None => self.b.constant(Constant::splat(ty, 1)),
        };
        let known = self.known(amount).and_then(Constant::as_int);
        if let (Some(step), Some(0)) = (step, known) {
            return fail(step.span, "with a step of 0 the loop never ends");
        }
        let may_descend = ty == Type::I32
            && known.is_none()
            && self.bounds(amount, BOUNDS_DEPTH).is_none_or(|[low, _]| low < 0);
        let mirror = may_descend.then(|| {
            let (b, sign_bit) = (self.at(range.name.span), Constant::from(31));
            let sign_bit = b.constant(sign_bit);
            let mirror = b.op(Op::Shr, &[amount, sign_bit]);
            [start, end] = [start, end].map(|bound| b.op(Op::Xor, &[bound, mirror]));
            let flipped = b.op(Op::Xor, &[amount, mirror]);
            amount = b.op(Op::Sub, &[flipped, mirror]);
            mirror
        });
        let counter = self.at(range.name.span).local(range.name.shown(), ty, Precision::High);
        self.b.store(&counter, start);
        let descends = known.is_some_and(|step| step < 0);
        let last: i64 = match ty {
            Type::U32 => u32::MAX.into(),
            _ if descends => i32::MIN.into(),
            _ => i32::MAX.into(),
        };
        let has_room = |step: i64| {
            let bounds = self.bounds(end, BOUNDS_DEPTH);
            step.abs() == 1
                || bounds.is_some_and(|bounds| {
                    bounds.iter().all(|end| (last - end).abs() >= step.abs() - 1)
                })
        };
        let limit = match known {
            Some(step) if has_room(step) => None,
            Some(step) => Some(self.b.constant(Constant::splat(ty, last - step))),
            None => {
                let last = self.b.constant(Constant::splat(ty, last));
                Some(self.b.op(Op::Sub, &[last, amount]))
            }
        };
        Ok(Induction::Counted { counter, end, step: amount, descends, limit, mirror })
    }

    /// The least and the greatest value of a constant or an extent, give or take a constant.
    fn bounds(&self, value: Value, depth: u32) -> Option<[i64; 2]> {
        let kernel = &*self.b.kernel;
        if let Some(number) = self.known(value).and_then(Constant::as_int) {
            return Some([number; 2]);
        }
        let inst = &kernel[kernel.definition(value).filter(|_| kernel[value].ty == Type::I32)?];
        let operand = |at: usize| self.bounds(inst.args[at], depth.checked_sub(1)?);
        let [low, high] = match inst.kind {
            InstKind::Size(_) => [0, Extent::MAX.into()],
            InstKind::Load(memory) if kernel.is_extent(memory) => [0, Extent::MAX.into()],
            InstKind::Op { op: op @ (Op::Add | Op::Sub), .. } => {
                let ([a, b], [c, d]) = (operand(0)?, operand(1)?);
                if op == Op::Add { [a + c, b + d] } else { [a - d, b - c] }
            }
            _ => return None,
        };
        (i32::try_from(low).is_ok() && i32::try_from(high).is_ok()).then_some([low, high])
    }

    /// Emits the test at the top of a loop, and returns the index of a counted one.
    fn test(
        &mut self,
        inst: Inst,
        head: &LoopHead,
        induction: &Induction,
        span: Span,
    ) -> Result<Option<Value>> {
        let (more, index) = match (head, induction) {
            (LoopHead::While(condition), _) => (self.steering_value(condition, Type::BOOL)?, None),
            (
                LoopHead::For { range, .. },
                Induction::Counted { counter, end, descends, mirror, .. },
            ) => {
                let index = self.at(range.name.span).load(counter);
                self.host.define(index);
                let seen = mirror.map_or(index, |mirror| self.b.op(Op::Xor, &[index, mirror]));
                self.bind_value(&range.name, seen);
                (self.b.op(if *descends { Op::Gt } else { Op::Lt }, &[index, *end]), Some(index))
            }
            _ => return Ok(None),
        };
        self.at(span).begin_if(more);
        self.b.begin_else();
        self.b.terminate(Terminator::Exit(inst, Values::new()));
        self.b.end();
        Ok(index)
    }

    /// What a `break` or `continue` refers to: its label, or else the innermost loop.
    fn exit_for(&self, word: &str, label: Option<&Name>, span: Span) -> Result<&Exit> {
        let mut exits = self.frame.exits.iter().rev();
        let Some(label) = label else {
            let outside = || Diagnostic::error(span, format!("`{word}` is outside any loop"));
            return exits.find(|exit| exit.is_loop).ok_or_else(outside);
        };
        let known = exits.clone().filter_map(|exit| exit.label.as_deref());
        (exits.find(|exit| exit.label.as_ref() == Some(&label.text)))
            .ok_or_else(|| not_found("label", &label.text, label.span, known))
    }

    pub(super) fn break_out(
        &mut self,
        label: Option<&Name>,
        values: &[Expr],
        span: Span,
    ) -> Result {
        let inst = self.exit_for("break", label, span)?.inst;
        let values = self.values_like(values, &self.b.kernel[inst].results.clone(), span)?;
        self.b.terminate(Terminator::Exit(inst, values));
        Ok(())
    }

    pub(super) fn next_iteration(&mut self, label: Option<&Name>, span: Span) -> Result {
        let Some(iteration) = self.exit_for("continue", label, span)?.iteration else {
            return fail(span, "`continue` needs a loop without parameters");
        };
        self.b.terminate(Terminator::Exit(iteration, Values::new()));
        Ok(())
    }

    pub(super) fn yield_values(&mut self, values: &[Expr], span: Span) -> Result {
        let Some(models) = self.frame.yields.clone().filter(|models| !models.is_empty()) else {
            return fail(
                span,
                "`yield` must stand directly in a body that has results or parameters",
            );
        };
        let values = self.values_like(values, &models, span)?;
        self.b.terminate(Terminator::Yield(values));
        Ok(())
    }

    fn values_like(&mut self, exprs: &[Expr], models: &[Value], span: Span) -> Result<Values> {
        if exprs.len() != models.len() {
            let wanted = plural(models.len(), "value", "values");
            return fail(span, format!("expected {wanted}, found {}", exprs.len()));
        }
        exprs
            .iter()
            .zip(models)
            .map(|(expr, &model)| match self.b.ty(model) {
                Type::I32 => self.steering_value(expr, Type::I32),
                ty => self.value_of(expr, ty),
            })
            .collect()
    }
}
