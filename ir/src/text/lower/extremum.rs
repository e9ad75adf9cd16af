//! Recognizes `a[k] = max(a[k], x)` and its like, which update an element as `+=` does.

use crate::Op;
use crate::text::ast::{Expr, ExprKind, Items, Number};
use crate::text::{with_stack, words};

/// `min` or `max` and its other operands, if `value` takes that of `target` itself.
pub(super) fn as_update<'e>(
    items: &Items,
    target: &Expr,
    value: &'e Expr,
) -> Option<(Op, Vec<&'e Expr>)> {
    let op = [Op::Min, Op::Max].into_iter().find(|&op| operands(items, value, op).is_some())?;
    let (mut pending, mut leaves) = (vec![value], Vec::new());
    while let Some(expr) = pending.pop() {
        match operands(items, expr, op) {
            Some(both) => pending.extend(both.iter().rev()),
            None => leaves.push(expr),
        }
    }
    leaves.remove(leaves.iter().position(|leaf| same(leaf, target))?);
    // The same text is the same element only if nothing changes in between.
    (!writes(items, value)).then_some((op, leaves))
}

fn operands<'e>(items: &Items, expr: &'e Expr, op: Op) -> Option<&'e [Expr]> {
    let ExprKind::Call(call) = &expr.kind else { return None };
    let is_op = *call.name.text == *op.name() && !items.functions.contains_key(&call.name.text);
    (is_op && call.args.len() == 2).then_some(&call.args)
}

fn writes(items: &Items, expr: &Expr) -> bool {
    let mut pending = vec![expr];
    while let Some(expr) = pending.pop() {
        if let ExprKind::Call(call) = &expr.kind
            && match items.functions.get(&call.name.text) {
                Some(function) => function.params.iter().any(|param| param.mutable),
                None => words::has_effect(&call.name.text),
            }
        {
            return true;
        }
        pending.extend(expr.parts());
    }
    false
}

/// Whether two expressions are written alike.
fn same(a: &Expr, b: &Expr) -> bool {
    use ExprKind as E;
    let same_head = match (&a.kind, &b.kind) {
        (E::Number(Number::Int(a)), E::Number(Number::Int(b))) => a == b,
        (E::Number(Number::Float(_, a)), E::Number(Number::Float(_, b))) => a == b,
        (E::Constant(a), E::Constant(b)) => a == b,
        (E::Name(a), E::Name(b)) | (E::Member(_, a), E::Member(_, b)) => a.text == b.text,
        (E::Unary(a, _), E::Unary(b, _)) => a == b,
        (E::Chain(_, a), E::Chain(_, b)) => {
            a.iter().map(|link| link.0).eq(b.iter().map(|link| link.0))
        }
        (E::Index(..), E::Index(..)) => true,
        (E::Call(a), E::Call(b)) => {
            let types = [a, b].map(|call| call.ty.as_ref().map(|ty| ty.base.word()));
            a.name.text == b.name.text && types[0] == types[1]
        }
        _ => false,
    };
    let (a, b) = (a.parts(), b.parts());
    same_head && a.len() == b.len() && with_stack(|| a.iter().zip(b).all(|(a, b)| same(a, b)))
}
