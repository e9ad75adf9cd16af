//! Joins the early returns of a short kernel into one.
//!
//! ```text
//! if x < 1 { return; }  if x >= shape[1] { return; }    =>    if x < 1 || x >= shape[1] { return; }
//! ```
//!
//! The `||` short-circuits, so the second load is made only where it was before.
//!
//! Drivers make the loads of such a condition side by side and once for a workgroup, and reuse them
//! after it. Behind a guard of its own, each load waits for a branch and is made by every invocation.

use kerneline_ir::{
    Builder, Cursor, Inst, InstKind, Kernel, Op, Precision, Substitution, Terminator, Type, Value,
};

use super::branches::{arms, is_cheap};
use crate::analysis::effects::plain_read;

/// The most instructions between two guards that are joined.
const MAX_BETWEEN: usize = 8;

/// This comes last, since a load in the condition is written again where later code needs it.
/// Returns whether it joined any, which leaves dead code behind.
pub(crate) fn join_guards(kernel: &mut Kernel) -> bool {
    let (mut cursor, mut has_joined) = (Cursor::new(kernel, kernel.body), false);
    while let Some(inst) = cursor.take_next() {
        let is_argument = |other: Inst| {
            plain_read(kernel, other).is_some()
                && kernel[other].args.iter().all(|&index| kernel.as_constant(index).is_some())
        };
        let between = cursor
            .before
            .iter()
            .rev()
            .take(MAX_BETWEEN)
            .take_while(|&&other| is_cheap(kernel, other) || is_argument(other));
        let earlier = cursor.before.len().checked_sub(between.count() + 1);
        let Some(at) = earlier.filter(|&at| {
            returns_if(kernel, cursor.before[at]).and(returns_if(kernel, inst)).is_some()
        }) else {
            cursor.insert(inst);
            continue;
        };
        let between = cursor.before.split_off(at + 1);
        let either = short_circuit(kernel, cursor.before[at], &between, inst);
        return_if(kernel, inst, either);
        cursor.insert(inst);
        cursor.before.extend(between);
        has_joined = true;
    }
    cursor.finish(kernel);
    has_joined
}

/// Turns the guard `earlier` into an `if` whose result tells whether it or `later` would return.
fn short_circuit(kernel: &mut Kernel, earlier: Inst, between: &[Inst], later: Inst) -> Value {
    let [stays, returns] = {
        let [otherwise, then] = arms(kernel, earlier);
        if kernel[then].end == Terminator::Return { [otherwise, then] } else { [then, otherwise] }
    };
    let (mut cursor, mut copies) = (Cursor::new(kernel, stays), Substitution::default());
    between.iter().for_each(|&inst| cursor.insert(kernel.copy_inst(inst, &mut copies)));
    kernel[later].args[0] = copies.get(kernel[later].args[0]);
    let second = cursor.build(kernel, kernel[later].span, |b| leaving_condition(b, later));
    cursor.terminate(kernel, Terminator::Yield([second][..].into()));
    kernel[returns].end = Terminator::Yield([kernel.constant(true)][..].into());
    kernel.add_result(earlier, Type::BOOL, Precision::High)
}

/// Makes `later` return also where `earlier` did, and gives its new condition.
pub(super) fn join_returns(
    kernel: &mut Kernel,
    earlier: Inst,
    later: Inst,
    cursor: &mut Cursor,
) -> Value {
    let either = cursor.build(kernel, kernel[later].span, |b| {
        let conditions = [earlier, later].map(|guard| leaving_condition(b, guard));
        b.op(Op::Or, &conditions)
    });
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
