//! Indices that the text alone shows to be out of range.

use std::borrow::Cow;

use kerneline_ir::{Constant, DataType, Kernel, Type};
use smallvec::SmallVec;

use super::unrolling::folded;
use super::{find, replace};

/// NVIDIA refuses a constant index that is out of range, also from a variable and in code that never
/// runs (C1068, or C9999 for a lane). Where it does run, the result is undefined, so any index serves.
pub(super) fn zero_stray_indices(kernel: &mut Cow<Kernel>) {
    let accesses = find(kernel, |inst| {
        let (memory, address) = (kernel[inst].kind.memory()?, kernel.address(inst));
        let strays = |&level: &usize| {
            let index = folded(kernel, address[level]).and_then(|it| it.as_int());
            let Some(index) = index.filter(|&index| index != 0) else { return false };
            match kernel.data_at(memory, &address[..level]) {
                // An access outside an image is defined.
                None | Some((DataType::Image(_) | DataType::Sampler(_), _)) => false,
                Some((ty, _)) => {
                    (index as i32) < 0 || ty.length().is_some_and(|length| index >= length.into())
                }
            }
        };
        let levels: SmallVec<[usize; 2]> = (0..address.len()).filter(strays).collect();
        (!levels.is_empty()).then_some(levels)
    });
    replace(kernel, accesses, |b, inst, levels| {
        for level in levels {
            b.kernel[inst].args[level] = b.constant(Constant::zero(Type::I32));
        }
        b.append(inst);
    });
}
