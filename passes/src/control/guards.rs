//! Joins the early returns at the start of a kernel into one.
//!
//! Each further guard costs a branch that waits for a load. The loads between guards stay
//! conditional, as in `x < 1 || x >= shape[1]`, and drivers make those side by side.

use kerneline_ir::{Builder, Constant, Inst, InstKind, Kernel, Op, Terminator, Value};

use super::branches::{arms, is_cheap};
use crate::analysis::effects::plain_read;

/// The most instructions between two guards that are joined.
const MAX_BETWEEN: usize = 8;

/// This comes last, since the loads no longer serve later ones.
pub(crate) fn join_guards(kernel: &mut Kernel) {
    let (body, mut out) = (kernel.body, Vec::new());
    for inst in std::mem::take(&mut kernel[body].insts) {
        let is_argument = |other: Inst| {
            plain_read(kernel, other).is_some()
                && kernel[other].args.iter().all(|&index| kernel.as_constant(index).is_some())
        };
        let between = out
            .iter()
            .rev()
            .take(MAX_BETWEEN)
            .take_while(|&&other| is_cheap(kernel, other) || is_argument(other));
        if let Some(at) = out.len().checked_sub(between.count() + 1)
            && let Some(truth) = returns_if(kernel, inst).and(returns_if(kernel, out[at]))
        {
            let earlier = out.remove(at);
            for other in &mut out[at..] {
                if !is_cheap(kernel, *other) {
                    *other = unless(kernel, kernel[earlier].args[0], truth, *other);
                }
            }
            join_returns(kernel, earlier, inst, &mut out);
        }
        out.push(inst);
    }
    kernel[body].insts = out;
}

/// An `if` that gives zero where a condition has a given value, and otherwise makes a load.
fn unless(kernel: &mut Kernel, condition: Value, truth: bool, load: Inst) -> Inst {
    let (skipped, made) = (kernel.make_region(), kernel.make_region());
    let (then, otherwise) = if truth { (skipped, made) } else { (made, skipped) };
    let branch =
        kernel.make_inst(InstKind::If { then, otherwise }, &[condition], kernel[load].span);
    kernel[branch].results = kernel.renew_results(load, branch);
    let loaded = kernel[load].results[0];
    let zero = kernel.constant(Constant::zero(kernel[loaded].ty));
    kernel[made].insts.push(load);
    kernel[made].end = Terminator::Yield([loaded][..].into());
    kernel[skipped].end = Terminator::Yield([zero][..].into());
    branch
}

/// Makes `later` return also where `earlier` did, and gives its new condition.
pub(super) fn join_returns(
    kernel: &mut Kernel,
    earlier: Inst,
    later: Inst,
    out: &mut Vec<Inst>,
) -> Value {
    let mut b = Builder::new(kernel);
    b.span = b.kernel[later].span;
    let conditions = [earlier, later].map(|inst| {
        let condition = b.kernel[inst].args[0];
        if returns_if(b.kernel, inst) == Some(true) {
            condition
        } else {
            b.op(Op::Not, &[condition])
        }
    });
    let either = b.op(Op::Or, &conditions);
    out.extend(b.detach());
    let [otherwise, then] = arms(kernel, later);
    (kernel[then].end, kernel[otherwise].end) = (Terminator::Return, Terminator::default());
    kernel[later].args[0] = either;
    either
}

/// The value of the condition for which an `if` returns, if it does nothing else.
pub(super) fn returns_if(kernel: &Kernel, inst: Inst) -> Option<bool> {
    let InstKind::If { then, otherwise } = kernel[inst].kind else { return None };
    let is_bare = kernel[then].insts.is_empty() && kernel[otherwise].insts.is_empty();
    match (&kernel[then].end, &kernel[otherwise].end) {
        (Terminator::Return, end) if is_bare && *end == Terminator::default() => Some(true),
        (end, Terminator::Return) if is_bare && *end == Terminator::default() => Some(false),
        _ => None,
    }
}
