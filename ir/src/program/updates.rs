//! Lowers the atomic updates of a `forall` to plain accesses, or to atomics on scalars.
//!
//! ```text
//! atomic_add(y[i], x)       y[i] = y[i] + x                  if no other iteration updates it
//! atomic_add(v[k], x)       atomic_add(v[k].x, x.x); atomic_add(v[k].y, x.y)
//! ```

use crate::{
    AtomicOp, Builder, Inst, InstKind, Kernel, Op, Place, Precision, Terminator, Type, Value,
};

impl Kernel {
    /// Whether atomics on words, the only ones that every GPU has, can do an atomic's work. For an
    /// integer of 64 bits that leaves its words apart, so they can't give the old value.
    pub fn has_atomic_form(&self, atomic: Inst) -> bool {
        use AtomicOp::{Add, And, Or, Sub, Xor};
        let ty = self[self[atomic].results[0]].ty;
        let goes_by_words =
            matches!(self[atomic].kind, InstKind::Atomic(_, Add | Sub | And | Or | Xor));
        !ty.is_matrix() && (ty.scalar.bits() <= 32 || (ty.scalar.is_int() && goes_by_words))
    }

    /// Makes plain accesses of the private atomics and of those without an atomic form, and splits vectors.
    pub fn lower_updates(&mut self, is_private: impl Fn(Inst) -> bool) {
        self.lower_atomics(|kernel, inst| is_private(inst) || !kernel.has_atomic_form(inst));
    }

    /// Makes plain accesses of some atomics, and splits the others into lanes.
    pub(super) fn lower_atomics(&mut self, is_plain: impl Fn(&Self, Inst) -> bool) {
        self.rewrite(|b, inst| {
            let InstKind::Atomic(memory, mut atomic) = b.kernel[inst].kind else {
                return b.append(inst);
            };
            let place = Place { memory, address: b.kernel.address(inst).into() };
            let (mut operand, old) =
                (b.kernel[inst].args[place.address.len()], b.kernel[inst].results[0]);
            if let Some(op) = atomic.op().filter(|_| is_plain(b.kernel, inst)) {
                b.kernel[old].precision = b.data_at(&place).1;
                b.redefine(inst, InstKind::Load(memory), &place.address);
                let new = b.op(op, &[old, operand]);
                return b.store(&place, new);
            }
            // `x - y` and `x + -y` have the same bits, and GPUs only add.
            if atomic == AtomicOp::Sub {
                (atomic, operand) = (AtomicOp::Add, b.op(Op::Neg, &[operand]));
                (b.kernel[inst].kind, b.kernel[inst].args) =
                    (InstKind::Atomic(memory, atomic), place.at(operand).address);
            }
            if b.ty(old).is_scalar() {
                return b.append(inst);
            }
            let lanes = (0..b.ty(old).rows).map(|lane| {
                let index = b.constant(i32::from(lane));
                let part = b.op(Op::Extract, &[operand, index]);
                b.atomic(atomic, &place.at(index), &[part])
            });
            let lanes: Vec<Value> = lanes.collect();
            b.redefine(inst, InstKind::op(Op::Construct(b.ty(old))), &lanes);
        });
    }
}

impl Builder<'_> {
    /// Updates a word by compare-and-swap, until no other invocation has come between, and returns the
    /// old bits. The operand may be a float: comparing those would never succeed on a NaN.
    #[doc(hidden)]
    pub fn update_by_swapping(&mut self, place: &Place, op: Op, operand: Value) -> Value {
        self.swap_until_done(place, |b, expected| {
            let (word, number) = (b.ty(expected), b.ty(operand));
            let cast = |b: &mut Builder, value: Value, to: Type| {
                if word == number { value } else { b.op(Op::Bitcast(to.scalar), &[value]) }
            };
            let old = cast(b, expected, number);
            let new = b.op(op, &[old, operand]);
            cast(b, new, word)
        })
    }

    /// The same, with what `change` makes of the old word.
    #[doc(hidden)]
    pub fn swap_until_done(
        &mut self,
        place: &Place,
        change: impl FnOnce(&mut Builder, Value) -> Value,
    ) -> Value {
        let guess = self.load(place);
        let body = self.kernel.make_region();
        let repeat = self.effect(InstKind::Loop(body), &[guess]);
        let word = self.ty(guess);
        let expected = self.kernel.add_param(body, word, Precision::High);

        let mut attempt = Builder::new(self.kernel);
        attempt.span = self.span;
        let bits = change(&mut attempt, expected);
        let found = attempt.atomic(AtomicOp::CompareExchange, place, &[expected, bits]);
        let is_done = attempt.op(Op::Eq, &[found, expected]);
        attempt.when(is_done, |b| {
            b.terminate(Terminator::Exit(repeat, [expected].into_iter().collect()))
        });
        self.kernel[body].insts = attempt.detach();
        self.kernel[body].end = Terminator::Yield([found].into_iter().collect());

        self.kernel[expected].name = Some("expected".into());
        self.kernel[found].name = Some("found".into());
        self.kernel.add_result(repeat, word, Precision::High)
    }
}
