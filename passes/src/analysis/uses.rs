//! How often each value is used.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Kernel, Value};

pub(crate) fn count(kernel: &Kernel) -> SecondaryMap<Value, u32> {
    let mut uses = SecondaryMap::with_capacity(kernel.values.len());
    for region in kernel.walk_regions(kernel.body) {
        let operands = kernel[region].insts.iter().flat_map(|&inst| &kernel[inst].args);
        operands.chain(kernel[region].end.values()).for_each(|&value| uses[value] += 1);
    }
    uses
}
