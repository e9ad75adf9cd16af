//! Finds the atomic updates that have no order: those whose operation is associative and commutative,
//! and whose result nothing uses. One may be spelled as a loop, as floats must be on most targets:
//!
//! ```text
//! loop {
//!     old = sum[k];
//!     if atomic_compare_exchange(sum[k], old, int_bits(float_bits(old) + x)) == old { break; }
//! }
//! ```

use cranelift_entity::SecondaryMap;
use kerneline_ir::{
    AtomicOp, Builder, Inst, InstKind, Kernel, Op, Place, Precision, Region, Terminator, Type,
    Value,
};

use crate::analysis::effects::is_pure;
use crate::analysis::loops::defined_in;
use crate::program::{combine_into, combiner};

#[derive(Clone)]
pub(super) struct Update {
    /// The atomic, or the loop.
    pub(super) inst: Inst,
    pub(super) place: Place,
    /// What combines the operands of several updates.
    pub(super) op: Op,
    /// The type that it computes in, which in a loop need not be that of the memory.
    pub(super) ty: Type,
    /// A load before the loop that only gives it a first guess.
    pub(super) guess: Option<Inst>,
    operand: Value,
    subtracts: bool,
}

impl Update {
    /// `uses` has the kernel's [use counts](Kernel::use_counts).
    pub(super) fn of(kernel: &Kernel, inst: Inst, uses: &SecondaryMap<Value, u32>) -> Option<Self> {
        let (access, op, operand, guess) = match kernel[inst].kind {
            _ if kernel[inst].results.iter().any(|&result| uses[result] > 0) => return None,
            InstKind::Atomic(_, atomic) => (inst, atomic.op()?, *kernel[inst].args.last()?, None),
            InstKind::Loop(body) => {
                let (swap, op, operand) = swap_loop(kernel, inst, body)?;
                let first = kernel[inst].args.first().filter(|&&first| uses[first] == 1);
                (swap, op, operand, first.and_then(|&first| kernel.definition(first)))
            }
            _ => return None,
        };
        let (memory, ty) = (kernel[access].kind.memory()?, kernel[operand].ty);
        let is_plain = kernel[memory].is_storage() && kernel[memory].binding_levels() == 0;
        (is_plain && ty.is_scalar() && ty.scalar.is_word()).then_some(Self {
            inst,
            place: Place { memory, address: kernel.address(access).into() },
            op: combiner(op, ty)?,
            ty,
            guess: guess.filter(|&guess| kernel[guess].kind == InstKind::Load(memory)),
            operand,
            subtracts: op == Op::Sub,
        })
    }

    /// What [`Self::op`] combines the element with. `x - y` and `x + -y` have the same bits.
    pub(super) fn operand(&self, b: &mut Builder) -> Value {
        if self.subtracts { b.op(Op::Neg, &[self.operand]) } else { self.operand }
    }

    /// Whether the two leave the same in either order, if they meet in one word.
    pub(super) fn commutes_with(&self, other: &Self) -> bool {
        let ignores_sign = !matches!(self.op, Op::Min | Op::Max)
            && self.ty.scalar.is_int()
            && other.ty.scalar.is_int();
        self.op == other.op && (self.ty == other.ty || ignores_sign)
    }

    /// Emits the same kind of update, of another element and by another operand.
    pub(super) fn apply(&self, b: &mut Builder, place: &Place, operand: Value) {
        if b.data_at(place).0.as_value() == Some(self.ty) {
            combine_into(b, self.op, place, operand);
        } else {
            b.update_by_swapping(place, self.op, operand);
        }
    }
}

/// The compare-and-swap of a loop that does nothing but retry it, its operation and the operand.
///
/// The loop ends exactly when the swap has stored `old <op> operand` over `old`, and no other attempt
/// stores anything. So it is that update, wherever its guesses at `old` come from.
fn swap_loop(kernel: &Kernel, repeat: Inst, body: Region) -> Option<(Inst, Op, Value)> {
    let insts = &kernel[body].insts;
    let (swap, test, reload) = match Vec::from_iter(
        insts.iter().copied().filter(|&it| !is_pure(kernel, it)).take(4),
    )[..]
    {
        [swap, test] => (swap, test, None),
        [load, swap, test] => (swap, test, Some(load)),
        _ => return None,
    };
    let (&InstKind::Atomic(memory, AtomicOp::CompareExchange), &InstKind::If { then, otherwise }) =
        (&kernel[swap].kind, &kernel[test].kind)
    else {
        return None;
    };
    let (&[expected, new], found) = (kernel[swap].args.last_chunk()?, kernel[swap].results[0]);
    let is_fresh = match (reload, &kernel[body].end) {
        (Some(load), Terminator::Yield(_)) => {
            kernel[load].kind == InstKind::Load(memory)
                && kernel.address(load) == kernel.address(swap)
                && kernel[load].results[0] == expected
        }
        (None, Terminator::Yield(next)) => {
            kernel[body].params[..] == [expected] && next[..] == [found]
        }
        _ => false,
    };
    let (leaving, staying, compared) = match kernel.as_op(kernel[test].args[0])? {
        (Op::Eq, compared) => (then, otherwise, compared),
        (Op::Ne, compared) => (otherwise, then, compared),
        _ => return None,
    };
    let leaves_on_success = (compared == [expected, found] || compared == [found, expected])
        && matches!(kernel[leaving].end, Terminator::Exit(label, _) if label == repeat)
        && kernel.yields(staying)
        && [then, otherwise].iter().all(|&arm| kernel[arm].insts.is_empty());

    let result = uncast(kernel, new);
    let computation = &kernel[kernel.definition(result)?];
    let (&InstKind::Op { op, precise: false }, &[left, right]) =
        (&computation.kind, &computation.args[..])
    else {
        return None;
    };
    let is_old = |value| uncast(kernel, value) == uncast(kernel, expected);
    let operand = match (is_old(left), is_old(right)) {
        (true, false) => right,
        (false, true) if op != Op::Sub => left,
        _ => return None,
    };
    let varying = defined_in(kernel, body);
    let is_exact = kernel[result].precision == Precision::High
        && kernel[operand].ty == kernel[result].ty
        && kernel.address(swap).iter().chain([&operand]).all(|it| !varying.contains(it));
    (is_fresh && leaves_on_success && is_exact).then_some((swap, op, operand))
}

fn uncast(kernel: &Kernel, value: Value) -> Value {
    match kernel.as_op(value) {
        Some((Op::Bitcast(_), &[bits])) => uncast(kernel, bits),
        _ => value,
    }
}
