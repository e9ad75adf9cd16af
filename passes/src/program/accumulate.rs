//! Finds reductions, and gives each a private accumulator that any invocation can have a copy of.
//!
//! ```text
//! for j in 0..n {                  for j in 0..n {
//!     sum += a[j];                     first += a[j];             // from 0
//!     atomic_max(top[i], a[j]);        second = max(second, a[j]); // from -infinity
//! }                                }
//!                                  sum += first;
//!                                  if second != -infinity { atomic_max(top[i], second); }
//! ```
//!
//! That regroups the operation, so it must be associative and commutative. Floats count as such for an
//! update that iterations contend for, which has no order, and otherwise only with `--fast-math`.
//! The test keeps an update that never ran from touching an address that may be out of bounds.

use kerneline_ir::{
    AtomicOp, Builder, Constant, Inst, InstKind, Kernel, Memory, Op, Place, Precision, Region,
    Substitution, Type, Value,
};
use rustc_hash::FxHashMap;

use super::step::Step;
use crate::analysis::alias::Aliases;
use crate::egraph::{Address, Numbering};
use crate::slices::slice;

/// A variable that starts as the identity of its operation.
#[derive(Clone)]
pub(crate) struct Accumulator {
    pub(crate) variable: Place,
    pub(crate) op: Op,
    pub(super) ty: Type,
}

impl Accumulator {
    pub(crate) fn new(kernel: &mut Kernel, name: &str, op: Op, ty: Type) -> Self {
        Self { variable: Builder::new(kernel).local(name, ty, Precision::High), op, ty }
    }

    pub(crate) fn reset(&self, b: &mut Builder) {
        let identity = b.constant(identity(self.op, self.ty));
        b.store(&self.variable, identity);
    }

    pub(crate) fn add(&self, b: &mut Builder, op: Op, operand: Value) {
        let old = b.load(&self.variable);
        let new = b.op(op, &[old, operand]);
        b.store(&self.variable, new);
    }
}

pub(super) fn identity(op: Op, ty: Type) -> Constant {
    let range = crate::analysis::range::Range::all(ty);
    let (least, greatest) = match ty.scalar.is_float() {
        true => (f64::NEG_INFINITY, f64::INFINITY),
        false => (range.low as f64, range.high as f64),
    };
    match op {
        Op::And => Constant::splat(ty, -1),
        Op::Mul => Constant::splat(ty, 1),
        Op::Min => Constant::from_floats(ty, std::iter::repeat(greatest)),
        Op::Max => Constant::from_floats(ty, std::iter::repeat(least)),
        _ => Constant::zero(ty),
    }
}

/// The operation that combines the partial results of `op`, if they can be combined in any grouping.
pub(crate) fn combiner(op: Op, ty: Type) -> Option<Op> {
    let is_number =
        !ty.is_matrix() && (ty.scalar.is_word() || ty.scalar == kerneline_ir::Scalar::F64);
    match op {
        Op::Add | Op::Sub => Some(Op::Add),
        Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor => Some(op),
        _ => None,
    }
    .filter(|_| is_number)
}

/// Emits what `then` builds, to run unless a total is the identity.
pub(crate) fn unless_idle(b: &mut Builder, op: Op, total: Value, then: impl FnOnce(&mut Builder)) {
    let identity = b.constant(identity(op, b.ty(total)));
    let mut matters = b.op(Op::Ne, &[total, identity]);
    if b.ty(total).is_vector() {
        matters = b.op(Op::Any, &[matters]);
    }
    b.when(matters, |b| then(b));
}

/// Updates an element atomically, by a [`combiner`].
pub(crate) fn combine_into(b: &mut Builder, op: Op, place: &Place, operand: Value) {
    b.atomic(AtomicOp::applying(op).expect("every combiner has an atomic"), place, &[operand]);
}

/// The atomics of a region that may be regrouped, with their combiners: nothing uses their results,
/// and nothing else there touches their arrays.
pub(super) fn regroupable_updates(step: &Step, region: Region) -> Vec<(Inst, Op)> {
    let kernel = &step.kernel;
    let (aliases, uses) = (Aliases::of(kernel, false), kernel.use_counts());
    let mut kinds = FxHashMap::<Memory, Option<(Memory, Op)>>::default();
    let memory_of = |access: Inst| kernel[access].kind.memory().expect("it is an access");
    for access in step.accesses(region) {
        let kind = match (&kernel[access].kind, &kernel[access].results[..]) {
            (&InstKind::Atomic(memory, op), &[old])
                if uses[old] == 0 && !kernel[memory].is_volatile() =>
            {
                op.op().and_then(|op| combiner(op, kernel[old].ty)).map(|op| (memory, op))
            }
            _ => None,
        };
        kinds
            .entry(aliases.family(memory_of(access)))
            .and_modify(|all| *all = all.filter(|&all| Some(all) == kind))
            .or_insert(kind);
    }
    step.accesses(region)
        .filter_map(|access| Some((access, kinds[&aliases.family(memory_of(access))]?.1)))
        .collect()
}

/// Turns updates into accumulation. Their addresses must have a [`slice`] of `scope`. Returns the
/// accumulators, and the instructions that apply their totals.
pub(super) fn accumulate_updates(
    kernel: &mut Kernel,
    scope: Region,
    fixed: &[Value],
    updates: &[(Inst, Op)],
) -> (Vec<Accumulator>, Vec<Inst>) {
    let mut numbering = Numbering::new(kernel);
    let mut elements = Vec::<(Address, Accumulator)>::new();
    let (mut targets, mut finish) = (FxHashMap::default(), Vec::new());
    for &(update, op) in updates {
        let address = numbering.address(kernel, update).expect("an atomic has an address");
        if elements.iter().all(|(known, _)| *known != address) {
            let (name, ty) = (
                format!("{}_own", kernel[address.memory].name),
                kernel[kernel[update].results[0]].ty,
            );
            let accumulator = Accumulator::new(kernel, &name, op, ty);
            let indices = kernel.address(update).to_vec();
            let recipe = slice(kernel, scope, fixed, &indices).expect("the caller has checked");
            let mut b = Builder::new(kernel);
            b.span = b.kernel[update].span;
            let total = b.load(&accumulator.variable);
            unless_idle(&mut b, op, total, |b| {
                let mut map = Substitution::default();
                super::emit::Arithmetic::repeat(b, &recipe, &mut map);
                let place = Place { memory: address.memory, address: map.get_all(&indices) };
                combine_into(b, op, &place, total);
            });
            finish.extend(b.detach());
            elements.push((address.clone(), accumulator));
        }
        targets.extend(
            elements
                .iter()
                .find(|(known, _)| *known == address)
                .map(|(_, it)| (update, it.clone())),
        );
    }
    kernel.rewrite(|b, inst| match (targets.get(&inst), &b.kernel[inst].kind) {
        (Some(accumulator), InstKind::Atomic(_, atomic)) => {
            let operand = *b.kernel[inst].args.last().expect("an atomic has an operand");
            accumulator.add(b, atomic.op().expect("it has a combiner"), operand);
        }
        _ => b.append(inst),
    });
    (elements.into_iter().map(|(_, accumulator)| accumulator).collect(), finish)
}
