//! The complement of an integer that is compared with a constant.
//!
//! ```text
//! if (x == 0) o = ~x & 3;    =>    if (x == 0) o = (-1 - x) & 3;
//! ```
//!
//! Where the test holds, NVIDIA puts the constant in the place of `~x`, and so loses the `~`. It keeps a
//! subtraction, which has the same bits since it never borrows.

use std::borrow::Cow;
use std::collections::BTreeSet;

use kerneline_ir::{Constant, InstKind, Kernel, Op, Value};

use super::unrolling::{Known, folded, when_known};
use super::{as_op, find, replace};

pub(super) fn subtract_from_ones(kernel: &mut Cow<Kernel>) {
    let is_all_ones =
        |value| folded(kernel, value).is_some_and(|it| it == Constant::splat(it.ty(), -1));
    let mut complements = find(kernel, |inst| {
        let x = match as_op(kernel, inst)? {
            (Op::Not, &[x]) => x,
            (Op::Xor, &[x, y]) => [(x, y), (y, x)].into_iter().find(|it| is_all_ones(it.1))?.0,
            _ => return None,
        };
        kernel[x].ty.scalar.is_int().then_some(x)
    });
    if complements.is_empty() {
        return;
    }
    let (known, mut tested) = (when_known(kernel), BTreeSet::new());
    for inst in kernel.walk(kernel.body) {
        if let Some((Op::Eq | Op::Ne, &[x, y])) = as_op(kernel, inst) {
            let sides = [(x, y), (y, x)].into_iter().filter(|it| known[it.1] != Known::Varying);
            tested.extend(sides.map(|it| origin(kernel, it.0)));
        }
    }
    complements.retain(|_, x| known[*x] != Known::Constant && tested.contains(&origin(kernel, *x)));
    replace(kernel, complements, |b, inst, x| {
        let ones = b.constant(Constant::splat(b.ty(x), -1));
        b.redefine(inst, InstKind::op(Op::Sub), &[ones, x]);
    });
}

/// What is alike for values that a driver may keep in one register.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// No pass merges two reads at `-O0`, but the driver does.
    Read(InstKind),
    Value(Value),
}

fn origin(kernel: &Kernel, mut value: Value) -> Origin {
    while let Some((Op::Convert(_) | Op::Extract, &[whole, ..])) = kernel.as_op(value) {
        value = whole;
    }
    match kernel.definition(value).map(|inst| &kernel[inst].kind) {
        Some(read @ (InstKind::Load(_) | InstKind::Input(_))) => Origin::Read(read.clone()),
        _ => Origin::Value(value),
    }
}
