//! Rewrites what a target lacks, from IR to IR, so that a writer only spells what is left and the
//! interpreter can check the rest.

mod atomics;
mod divisions;
mod exits;
mod fit_to_vulkan;
#[cfg(feature = "naga")]
mod fit_to_webgpu;
mod long_integers;
mod operations;
mod small_types;
#[cfg(feature = "naga")]
mod words;

use std::borrow::Cow;

use cranelift_entity::EntitySet;
use kerneline_ir::{AtomicOp, InstKind, Kernel, Memory, Op, Scalar, Value};

pub(crate) use fit_to_vulkan::fit_to_vulkan;
pub(crate) use long_integers::long_integers;
pub(crate) use small_types::{Support, computed_in, small_types};
#[cfg(feature = "naga")]
pub(crate) use {
    atomics::field,
    divisions::replaced_by_one,
    fit_to_webgpu::fit_to_webgpu,
    words::{fits, to_words},
};

/// What a target can say by itself.
pub(crate) struct Capabilities<'t> {
    /// Whether it has an atomic for a type. Any other becomes a loop of compare-and-swap.
    pub has_atomic: &'t dyn Fn(AtomicOp, Scalar) -> bool,
    /// Whether an exit may leave several loops, or several blocks.
    pub long_exits: bool,
    /// Whether it has arithmetic on whole matrices, `log10`, and the remainder of negative integers.
    pub glsl_operations: bool,
    /// Whether an integer division without a quotient does no more than give some value.
    pub total_division: bool,
}

/// A kernel that does the same, with nothing that the target lacks.
pub(crate) fn legalize<'k>(kernel: &'k Kernel, target: &Capabilities) -> Cow<'k, Kernel> {
    let mut kernel = atomics::lower(kernel, target);
    divisions::guard(&mut kernel, target);
    if !target.glsl_operations {
        operations::expand(kernel.to_mut());
    }
    if !target.long_exits {
        exits::split(kernel.to_mut());
    }
    debug_assert_eq!(kerneline_ir::verify(&kernel), Ok(()));
    kernel
}

/// Removes the operations, inputs and plain loads that a rewrite has left without a use.
pub(crate) fn remove_unused(kernel: &mut Kernel) {
    let (mut uses, mut unused) = (kernel.use_counts(), EntitySet::new());
    for inst in Vec::from_iter(kernel.walk(kernel.body)).into_iter().rev() {
        let data = &kernel[inst];
        let is_plain = match data.kind {
            // An array without its last load would leave the interface that the host has been told.
            InstKind::Load(memory) => {
                !kernel[memory].is_volatile() && kernel[memory].shape().is_none()
            }
            _ => matches!(data.kind, InstKind::Op { .. } | InstKind::Input(_)),
        };
        if is_plain && uses[data.results[0]] == 0 {
            unused.insert(inst);
            data.args.iter().for_each(|&arg| uses[arg] -= 1);
        }
    }
    kernel.retain(kernel.body, &|_, inst| !unused.contains(inst));
}

/// The blocks through which the code uses one buffer in several ways, and writes it in any.
pub(crate) fn changed_views(kernel: &Kernel) -> EntitySet<Memory> {
    if kernel.views_among(kernel.memories.keys()).is_empty() {
        return EntitySet::new();
    }
    let (mut used, mut written) = (EntitySet::new(), EntitySet::new());
    for kind in kernel.walk(kernel.body).map(|inst| &kernel[inst].kind) {
        used.extend(kind.memory().filter(|&memory| kernel[memory].is_storage()));
        written.extend(kind.written());
    }
    let mut changed = EntitySet::new();
    for views in kernel.views_among(used.iter()) {
        if views.iter().any(|&view| written.contains(view)) {
            changed.extend(views);
        }
    }
    changed
}

/// Whether a value is a constant with that number in each lane.
pub(crate) fn is_number(kernel: &Kernel, value: Value, number: f64) -> bool {
    kernel.as_constant(value).is_some_and(|it| it.floats().all(|x| x == number))
}

/// The other operand, if a value is a commutative operation with that number.
pub(crate) fn beside(kernel: &Kernel, op: Op, value: Value, number: f64) -> Option<Value> {
    let (_, &[x, y]) = kernel.as_op(value).filter(|it| it.0 == op)? else { return None };
    [(x, y), (y, x)].into_iter().find(|it| is_number(kernel, it.1, number)).map(|it| it.0)
}

/// Whether the last index of an address chooses a lane of a vector.
pub(crate) fn ends_in_lane(kernel: &Kernel, memory: Memory, address: &[Value]) -> bool {
    let whole = address.split_last().and_then(|(_, outer)| kernel.data_at(memory, outer));
    whole.and_then(|(ty, _)| ty.as_value()).is_some_and(|ty| ty.is_vector())
}
