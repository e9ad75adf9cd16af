//! Loops that count to their end, and the reductions that they carry in their parameters.

use kerneline_ir::{
    Builder, Insertions, Inst, InstKind, Kernel, Op, Place, ProgramPoint, Region, Substitution,
    Terminator, Type, Value,
};
use rustc_hash::FxHashSet;

use super::accumulate::{Accumulator, accumulate_updates, combiner};
use crate::analysis::loops::TestedLoop;
use crate::slices::slice;

/// A loop over `start..bound` that always runs to its end.
#[derive(Clone)]
pub(super) struct CountedLoop {
    pub(super) inst: Inst,
    pub(super) body: Region,
    pub(super) counter: Value,
    pub(super) start: Value,
    pub(super) bound: Value,
    test: Inst,
}

impl CountedLoop {
    pub(super) fn of(kernel: &Kernel, inst: Inst) -> Option<Self> {
        let tested = TestedLoop::of(kernel, inst)?;
        let (counter, body) = (tested.counter(kernel)?, tested.body);
        let leaves = |region: Region| matches!(kernel[region].end, Terminator::Exit(label, _) if label == inst);
        let is_plain = (counter.comparison, counter.stride(kernel), kernel[counter.param].ty)
            == (Op::Lt, Some(1), Type::I32)
            && slice(kernel, body, &[], &[counter.bound]).is_some_and(|recipe| recipe.is_empty())
            && !kernel.may_escape(inst)
            && kernel.walk_regions(body).filter(|&region| leaves(region)).count() == 1;
        let test = kernel[body].insts[tested.test_at];
        is_plain.then_some(Self {
            inst,
            body,
            counter: counter.param,
            start: counter.start,
            bound: counter.bound,
            test,
        })
    }

    /// The instructions of one iteration.
    pub(super) fn iteration(&self, kernel: &Kernel) -> Vec<Inst> {
        kernel[self.body].insts.iter().copied().filter(|&inst| inst != self.test).collect()
    }

    /// For each parameter but the counter, its position and the operation that it reduces by.
    /// `None` if one is no reduction, or if anything uses the last counter.
    pub(super) fn reductions(&self, kernel: &Kernel) -> Option<Vec<(usize, Op)>> {
        let (params, results) = (&kernel[self.body].params, &kernel[self.inst].results);
        let exit = kernel[self.test]
            .kind
            .regions()
            .find(|&arm| matches!(kernel[arm].end, Terminator::Exit(..)))?;
        (kernel[exit].end.values() == &params[..]).then_some(())?;
        let mut found = Vec::new();
        for (at, &param) in params.iter().enumerate() {
            if param != self.counter {
                found.push((at, self.reduction(kernel, at)?));
            } else if kernel.use_counts()[results[at]] > 0 {
                return None;
            }
        }
        Some(found)
    }

    /// The operation by which alone a parameter gets to its next value, on every path.
    fn reduction(&self, kernel: &Kernel, at: usize) -> Option<Op> {
        let param = kernel[self.body].params[at];
        // Each value that is handed on, with the parameter or the result that receives it.
        let mut flows = Vec::<(Value, Value)>::new();
        let (mut chain, mut by) = (FxHashSet::from_iter([param]), None);
        let mut open = vec![(self.inst, self.body)];
        open.extend(
            kernel
                .walk(self.body)
                .flat_map(|inst| kernel[inst].kind.regions().map(move |region| (inst, region))),
        );
        for &(owner, region) in &open {
            let is_loop = matches!(kernel[owner].kind, InstKind::Loop(_));
            let targets: &[Value] = match kernel[region].end {
                Terminator::Exit(label, _) if label == self.inst => &[],
                Terminator::Exit(label, _) => &kernel[label].results,
                _ if is_loop => &kernel[region].params,
                _ => &kernel[owner].results,
            };
            flows.extend(kernel[region].end.values().iter().copied().zip(targets.iter().copied()));
            if is_loop && owner != self.inst {
                flows.extend(
                    kernel[owner].args.iter().copied().zip(kernel[region].params.iter().copied()),
                );
            }
        }
        let mut pending = vec![param];
        while let Some(value) = pending.pop() {
            let received = flows.iter().filter(|flow| flow.0 == value).map(|flow| flow.1);
            let users = kernel.walk(self.body).filter(|&inst| {
                kernel[inst].args.contains(&value)
                    && !matches!(kernel[inst].kind, InstKind::Loop(_))
            });
            let mut next = Vec::from_iter(received);
            for user in users {
                let InstKind::Op { op, precise: false } = kernel[user].kind else { return None };
                let (args, result) = (&kernel[user].args, kernel[user].results[0]);
                let own = match op {
                    Op::Select if args[0] != value => None,
                    Op::Fma if args[2] == value => Some(combiner(Op::Add, kernel[param].ty)?),
                    Op::Sub if args[1] == value => return None,
                    _ => Some(combiner(op, kernel[param].ty)?),
                };
                (own.is_none() || *by.get_or_insert(own) == own).then_some(())?;
                next.push(result);
            }
            pending.extend(next.into_iter().filter(|&value| chain.insert(value)));
        }
        // The chain must enter each operation once, and each choice on all sides.
        let is_whole = |inst: Inst| {
            let inside = kernel[inst].args.iter().filter(|arg| chain.contains(arg)).count();
            match kernel[inst].kind {
                InstKind::Op { op: Op::Select, .. } => inside != 1,
                InstKind::Op { .. } => inside < 2,
                _ => true,
            }
        };
        let is_closed = flows.iter().all(|(from, to)| chain.contains(from) == chain.contains(to))
            && kernel[self.body]
                .params
                .iter()
                .all(|other| *other == param || !chain.contains(other));
        by.flatten().filter(|_| is_closed && kernel.walk(self.body).all(is_whole))
    }

    /// Makes the loop work on accumulators, which the caller must reset before it. Their totals are
    /// applied just after it. `reductions` and `updates` are what it has, and may regroup.
    pub(super) fn privatize(
        &self,
        kernel: &mut Kernel,
        reductions: &[(usize, Op)],
        updates: &[(Inst, Op)],
    ) -> Vec<Accumulator> {
        let (mut accumulators, finish) = accumulate_updates(kernel, self.body, &[], updates);
        let (mut code, mut renamed, span) =
            (Insertions::default(), Substitution::default(), kernel[self.inst].span);
        for &(at, op) in reductions.iter().rev() {
            let param = &kernel[kernel[self.body].params[at]];
            let (name, ty) = (param.name.clone().unwrap_or("total".into()), param.ty);
            let accumulator = Accumulator::new(kernel, &name, op, ty);
            let variable = &accumulator.variable;
            let [first, result] = self.carry_in(kernel, at, variable, &mut code, &mut renamed);
            let combined = code.build(kernel, ProgramPoint::After(self.inst), span, |b| {
                let total = b.load(variable);
                b.op(op, &[first, total])
            });
            renamed.insert(result, combined);
            accumulators.push(accumulator);
        }
        finish.into_iter().for_each(|inst| code.insert(ProgramPoint::After(self.inst), inst));
        code.apply(kernel);
        kernel.substitute(kernel.body, &renamed);
        accumulators
    }

    /// Makes variables of some parameters, which each invocation then carries through its own iterations.
    pub(super) fn demote<const N: usize>(
        &self,
        kernel: &mut Kernel,
        positions: [usize; N],
    ) -> [Place; N] {
        let (mut code, mut renamed, span) =
            (Insertions::default(), Substitution::default(), kernel[self.inst].span);
        let variables = positions.map(|at| kernel[self.body].params[at]).map(|param| {
            let at =
                kernel[self.body].params.iter().position(|&it| it == param).expect("it is one");
            let param = kernel[param].clone();
            let variable = Builder::new(kernel).local(
                param.name.as_deref().unwrap_or(""),
                param.ty,
                param.precision,
            );
            let [first, result] = self.carry_in(kernel, at, &variable, &mut code, &mut renamed);
            code.build(kernel, ProgramPoint::Before(self.inst), span, |b| {
                b.store(&variable, first)
            });
            let last =
                code.build(kernel, ProgramPoint::After(self.inst), span, |b| b.load(&variable));
            renamed.insert(result, last);
            variable
        });
        code.apply(kernel);
        kernel.substitute(kernel.body, &renamed);
        variables
    }

    /// Has the iterations keep a parameter in a variable. Returns its first value, and the result that it gave.
    fn carry_in(
        &self,
        kernel: &mut Kernel,
        at: usize,
        variable: &Place,
        code: &mut Insertions,
        renamed: &mut Substitution,
    ) -> [Value; 2] {
        let (param, span) = (kernel[self.body].params.remove(at), kernel[self.inst].span);
        let ends = Vec::from_iter(kernel[self.test].kind.regions().chain([self.body]));
        let handed_on = ends.into_iter().filter_map(|region| {
            Some(kernel[region].end.values_mut().filter(|it| !it.is_empty())?.remove(at))
        });
        let next = handed_on.last().expect("the body yields");
        let current =
            code.build(kernel, ProgramPoint::Start(self.body), span, |b| b.load(variable));
        renamed.insert(param, current);
        code.build(kernel, ProgramPoint::End(self.body), span, |b| b.store(variable, next));
        [kernel[self.inst].args.remove(at), kernel[self.inst].results.remove(at)]
    }
}
