//! Which constant addresses are proven in bounds, by their type or by accesses on the way.

use kerneline_ir::{DataType, Inst, InstKind, Kernel, Memory, Space};

use super::effects::is_within;
use crate::scoped::ScopedMap;

/// For each block, the least length of its runtime array, and the access that proves it.
pub(crate) type Lengths = ScopedMap<Memory, (u32, Inst)>;

impl Lengths {
    /// Notes what an instruction proves, for the rest of the current scope.
    pub(crate) fn learn(&mut self, kernel: &Kernel, inst: Inst) {
        let (InstKind::Load(memory) | InstKind::Store(memory)) = kernel[inst].kind else { return };
        if let (Space::Buffer(_), DataType::Struct(block), &[member, index, ..]) =
            (&kernel[memory].space, &kernel[memory].ty, kernel.address(inst))
            && let Some(member) = kernel.as_int(member)
            && matches!(block.members[member as usize].ty, DataType::Array(_, None))
            && let Some(length) =
                kernel.as_int(index).and_then(|index| u32::try_from(index + 1).ok())
            && self.get(memory).is_none_or(|(known, _)| known < length)
        {
            self.insert(memory, (length, inst));
        }
    }

    /// Whether an instruction is a load that can't be out of bounds.
    pub(crate) fn covers(&self, kernel: &Kernel, inst: Inst) -> bool {
        let InstKind::Load(memory) = kernel[inst].kind else { return false };
        is_within(
            kernel,
            memory,
            kernel.address(inst),
            self.get(memory).map_or(0, |(length, _)| length),
        )
    }
}
