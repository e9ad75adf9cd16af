//! Joins the early returns of a short kernel into one, as in `x < 1 || x >= shape[1]`.
//!
//! Drivers make the loads of such a condition side by side and once for a workgroup, and reuse them
//! after it. Behind a guard of its own, each load waits for a branch and is made by every invocation.

use kerneline_ir::{
    Builder, Inst, InstKind, Kernel, Op, Precision, Substitution, Terminator, Type, Value,
};

use super::branches::{arms, is_cheap};
use crate::analysis::effects::plain_read;

/// The most instructions between two guards that are joined.
const MAX_BETWEEN: usize = 8;

/// This comes last, since a load in the condition is written again where later code needs it.
/// Returns whether it joined any, which leaves dead code behind.
pub(crate) fn join_guards(kernel: &mut Kernel) -> bool {
    let (body, mut out, mut has_joined) = (kernel.body, Vec::new(), false);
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
        let earlier = out.len().checked_sub(between.count() + 1);
        let Some(at) = earlier
            .filter(|&at| returns_if(kernel, out[at]).and(returns_if(kernel, inst)).is_some())
        else {
            out.push(inst);
            continue;
        };
        let between = out.split_off(at + 1);
        let either = short_circuit(kernel, out[at], &between, inst);
        return_if(kernel, inst, either);
        out.push(inst);
        out.extend(between);
        has_joined = true;
    }
    kernel[body].insts = out;
    has_joined
}

/// Turns the guard `earlier` into an `if` whose result tells whether it or `later` would return.
fn short_circuit(kernel: &mut Kernel, earlier: Inst, between: &[Inst], later: Inst) -> Value {
    let mut copies = Substitution::default();
    let mut b = Builder::new(kernel);
    for &inst in between {
        let copy = b.kernel.copy_inst(inst, &mut copies);
        b.append(copy);
    }
    b.kernel[later].args[0] = copies.get(b.kernel[later].args[0]);
    let (yes, second) = (b.constant(true), leaving_condition(&mut b, later));
    let mut insts = b.detach();
    for arm in arms(kernel, earlier) {
        let returned = kernel[arm].end == Terminator::Return;
        kernel[arm].end = Terminator::Yield([if returned { yes } else { second }][..].into());
        if !returned {
            kernel[arm].insts = std::mem::take(&mut insts);
        }
    }
    kernel.add_result(earlier, Type::BOOL, Precision::High)
}

/// Makes `later` return also where `earlier` did, and gives its new condition.
pub(super) fn join_returns(
    kernel: &mut Kernel,
    earlier: Inst,
    later: Inst,
    out: &mut Vec<Inst>,
) -> Value {
    let mut b = Builder::new(kernel);
    let conditions = [earlier, later].map(|guard| leaving_condition(&mut b, guard));
    let either = b.op(Op::Or, &conditions);
    out.extend(b.detach());
    return_if(kernel, later, either);
    either
}

fn leaving_condition(b: &mut Builder, guard: Inst) -> Value {
    let condition = b.kernel[guard].args[0];
    b.span = b.kernel[guard].span;
    if returns_if(b.kernel, guard) == Some(true) { condition } else { b.op(Op::Not, &[condition]) }
}

fn return_if(kernel: &mut Kernel, guard: Inst, condition: Value) {
    let [otherwise, then] = arms(kernel, guard);
    (kernel[then].end, kernel[otherwise].end) = (Terminator::Return, Terminator::default());
    kernel[guard].args[0] = condition;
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
