//! Floats of 16 bits, which GL has only as halves of words.

use std::borrow::Cow;

use kerneline_ir::{Inst, InstKind, Kernel, Op, Space, Value};

use super::{find, hide_operands, replace};

const MAX_DEPTH: u32 = 6;

/// Whether a compiler might trace a word back to a `packHalf2x16`.
fn may_be_packed(kernel: &Kernel, word: Value, depth: u32) -> bool {
    if kernel.as_constant(word).is_some() || !kernel[word].ty.scalar.is_int() {
        return false;
    }
    let (Some(inst), Some(depth)) = (kernel.definition(word), depth.checked_sub(1)) else {
        return true;
    };
    let (args, is_packed) = (&kernel[inst].args, |it: &Value| may_be_packed(kernel, *it, depth));
    match kernel[inst].kind {
        InstKind::Op { op: Op::PackHalf2x16, .. } => true,
        InstKind::Op { op: Op::Shl | Op::Shr | Op::Extract, .. } => is_packed(&args[0]),
        InstKind::Op { .. } => args.iter().any(is_packed),
        InstKind::Load(memory) => kernel[memory].space == Space::Local,
        ref kind => kind.regions().next().is_some(),
    }
}

/// NVIDIA takes `unpackHalf2x16(packHalf2x16(x))` for `x`, which loses the rounding.
pub(super) fn hide_packed_halves(kernel: &mut Cow<Kernel>) {
    let operand = |inst: Inst, wanted| match kernel[inst].kind {
        InstKind::Op { op, .. } if op == wanted => Some(kernel[inst].args[0]),
        _ => None,
    };
    if kernel.walk(kernel.body).any(|inst| operand(inst, Op::PackHalf2x16).is_some()) {
        let unpacks = find(kernel, |inst| {
            may_be_packed(kernel, operand(inst, Op::UnpackHalf2x16)?, MAX_DEPTH).then_some([0])
        });
        replace(kernel, unpacks, hide_operands);
    }
}
