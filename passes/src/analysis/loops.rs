//! Recognizes the test at the top of a loop, and its counter.

use kerneline_ir::{Constant, Inst, InstKind, Kernel, Op, Region, Terminator, Value, ValueDef};
use rustc_hash::FxHashSet;

use super::effects::is_removable;
use super::range::Range;

/// A loop that starts each iteration by deciding, without side effects, whether to make it.
#[derive(Clone, Copy)]
pub(crate) struct TestedLoop {
    pub(crate) inst: Inst,
    pub(crate) body: Region,
    /// The position in the body of the `if` that leaves.
    pub(crate) test_at: usize,
    pub(crate) condition: Value,
    /// The value of the condition that makes another iteration.
    pub(crate) stays_if: bool,
    /// The arm that leaves. It has no instructions.
    pub(crate) leaving: Region,
}

/// A loop parameter that the test compares, and that each iteration updates by one operation.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub(crate) param: Value,
    pub(crate) start: Value,
    /// An iteration is made if `param <comparison> bound`. The bound may change between iterations.
    pub(crate) comparison: Op,
    pub(crate) bound: Value,
    /// The next iteration has `param <update> step`.
    pub(crate) update: Op,
    pub(crate) step: Value,
    /// Whether the update stops at the end of the type, where the test fails, and doesn't wrap.
    pub(crate) saturates: bool,
}

impl TestedLoop {
    pub(crate) fn of(kernel: &Kernel, inst: Inst) -> Option<Self> {
        let InstKind::Loop(body) = kernel[inst].kind else { return None };
        let test_at = kernel[body].insts.iter().position(|&inst| !is_removable(kernel, inst))?;
        let test = &kernel[kernel[body].insts[test_at]];
        let InstKind::If { then, otherwise } = test.kind else { return None };
        let leaves =
            |arm: Region| matches!(kernel[arm].end, Terminator::Exit(label, _) if label == inst);
        let stays_if = leaves(otherwise);
        let (staying, leaving) = if stays_if { (then, otherwise) } else { (otherwise, then) };
        let only_tests = kernel[then].insts.is_empty() && kernel[otherwise].insts.is_empty();
        (only_tests && leaves(leaving) && kernel[staying].end == Terminator::default())
            .then_some(Self { inst, body, test_at, condition: test.args[0], stays_if, leaving })
    }

    pub(crate) fn counter(&self, kernel: &Kernel) -> Option<Counter> {
        let (op, &[left, right]) = kernel.as_op(self.condition)? else { return None };
        let op = if self.stays_if { op } else { negated(op)? };
        let params = &kernel[self.body].params;
        let Terminator::Yield(next) = &kernel[self.body].end else { return None };
        [(left, op, right), (right, mirrored(op)?, left)].into_iter().find_map(
            |(param, comparison, bound)| {
                let at = params
                    .iter()
                    .position(|&other| other == param)
                    .filter(|_| kernel[param].ty.is_index())?;
                let (update, step, saturates) = match kernel.as_op(next[at])? {
                    (update, &[counter, step]) if counter == param => (update, step, false),
                    (update @ (Op::Add | Op::Mul), &[step, counter]) if counter == param => {
                        (update, step, false)
                    }
                    (Op::Add, &[held, step])
                        if is_held_back(kernel, held, param, step, comparison) =>
                    {
                        (Op::Add, step, true)
                    }
                    _ => return None,
                };
                Some(Counter {
                    param,
                    start: kernel[self.inst].args[at],
                    comparison,
                    bound,
                    update,
                    step,
                    saturates,
                })
            },
        )
    }
}

/// Whether a loop counts up to a fixed bound, and constants don't show that it has several iterations.
pub fn may_run_once(kernel: &Kernel, inst: Inst) -> bool {
    let counter = TestedLoop::of(kernel, inst).and_then(|tested| tested.counter(kernel));
    counter.is_some_and(|it| match kernel[it.bound].def {
        ValueDef::Param(_) => false,
        _ if [it.start, it.step, it.bound].iter().any(|&x| kernel.as_constant(x).is_none()) => true,
        _ => it.iterations(kernel, 1).is_some(),
    })
}

/// A loop's counter, with its first and last value, if `constant` shows that it has at most `limit`.
pub fn counter_ends(
    kernel: &Kernel,
    inst: Inst,
    constant: impl Fn(Value) -> Option<Constant>,
    limit: usize,
) -> Option<(Value, [Constant; 2])> {
    let counter = TestedLoop::of(kernel, inst)?.counter(kernel)?;
    let iterations = counter.iterations_by(&constant, limit)?;
    let (first, step) = (constant(counter.start)?, constant(counter.step)?);
    let last = (1..iterations).try_fold(first.clone(), |it, _| counter.update.fold(&[&it, &step]));
    Some((counter.param, [first, last?]))
}

impl Counter {
    /// What each iteration adds, if that is a constant.
    pub(crate) fn stride(&self, kernel: &Kernel) -> Option<i64> {
        let step = i64::from(kernel.as_int(self.step)? as i32);
        match self.update {
            Op::Add => Some(step),
            Op::Sub => Some(-step),
            _ => None,
        }
    }

    /// The number of iterations, if all is constant and they are at most `limit`.
    pub(crate) fn iterations(&self, kernel: &Kernel, limit: usize) -> Option<usize> {
        self.iterations_by(|value| kernel.as_constant(value).cloned(), limit)
    }

    /// The same, given a way to tell which values are constant.
    pub(crate) fn iterations_by(
        &self,
        constant: impl Fn(Value) -> Option<Constant>,
        limit: usize,
    ) -> Option<usize> {
        let (bound, step) = (&constant(self.bound)?, &constant(self.step)?);
        let mut counter = constant(self.start)?;
        for iteration in 0..=limit {
            if !self.comparison.fold(&[&counter, bound])?.as_bool()? {
                return Some(iteration);
            }
            let next = self.update.fold(&[&counter, step])?;
            if self.saturates && next.int(0) != counter.int(0) + step.int(0) {
                return Some(iteration + 1).filter(|&iterations| iterations <= limit);
            }
            counter = next;
        }
        None
    }
}

/// Whether `held` is `min(param, MAX - step)` in a loop that counts up, or the like for one that counts
/// down. Such a counter goes through the same values as a plain one, until its test fails.
fn is_held_back(kernel: &Kernel, held: Value, param: Value, step: Value, comparison: Op) -> bool {
    let all = Range::all(kernel[param].ty);
    let (end, limit) = match (kernel.as_op(held), comparison) {
        (Some((Op::Min, &[counter, limit])), Op::Lt) if counter == param => (all.high, limit),
        (Some((Op::Max, &[counter, limit])), Op::Gt) if counter == param => (all.low, limit),
        _ => return false,
    };
    match (kernel.as_int(limit).zip(kernel.as_int(step)), kernel.as_op(limit)) {
        (Some((limit, step)), _) => limit + step == end,
        (_, Some((Op::Sub, &[last, same]))) => same == step && kernel.as_int(last) == Some(end),
        _ => false,
    }
}

/// The comparison that holds of two integers exactly when `op` doesn't.
pub(crate) fn negated(op: Op) -> Option<Op> {
    Some(match op {
        Op::Eq => Op::Ne,
        Op::Ne => Op::Eq,
        Op::Lt => Op::Ge,
        Op::Le => Op::Gt,
        Op::Gt => Op::Le,
        Op::Ge => Op::Lt,
        _ => return None,
    })
}

/// The comparison that gives the same for swapped operands.
pub(crate) fn mirrored(op: Op) -> Option<Op> {
    Some(match op {
        Op::Eq | Op::Ne => op,
        Op::Lt => Op::Gt,
        Op::Le => Op::Ge,
        Op::Gt => Op::Lt,
        Op::Ge => Op::Le,
        _ => return None,
    })
}

/// A loop of at most so many iterations is unrolled, and never worth spreading.
const SHORT: usize = 32;

/// Whether an instruction is a loop that is not known to be short.
pub(crate) fn may_be_long(kernel: &Kernel, inst: Inst) -> bool {
    let iterations = || TestedLoop::of(kernel, inst)?.counter(kernel)?.iterations(kernel, SHORT);
    matches!(kernel[inst].kind, InstKind::Loop(_)) && iterations().is_none()
}

/// The values that a loop's body defines, which may differ between its iterations.
pub fn defined_in(kernel: &Kernel, body: Region) -> FxHashSet<Value> {
    let params = kernel.walk_regions(body).flat_map(|region| &kernel[region].params);
    params.chain(kernel.walk(body).flat_map(|inst| &kernel[inst].results)).copied().collect()
}
