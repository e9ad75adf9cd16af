//! Barriers, subgroup operations and clocks.

use kerneline_ir::{Barrier, DeviceOp, InstKind, Ordering, Scalar, Scope, Type, Value};
use rspirv::dr::Operand;
use rspirv::spirv::{MemorySemantics as Semantics, Op, Word};

use super::arithmetic::{viewed, with_sign};
use super::binary::Instruction;
use super::{Reader, malformed};
use crate::dialect::spirv::{COMBINATIONS, Operands, SCANS, SUBGROUP_OPCODES, Variant, meaning};
use crate::front::lower::{Item, Ordered, Result, unsupported};

pub(super) fn covers(op: Op) -> bool {
    matches!(op, Op::ControlBarrier | Op::MemoryBarrier | Op::ReadClockKHR)
        || SUBGROUP_OPCODES.iter().any(|row| row.0 == op)
        || meaning(COMBINATIONS, op).is_some()
}

impl Reader<'_, '_> {
    pub(super) fn scope(&self, id: Word) -> Result<Scope> {
        let number = self.number(id)?;
        let scope = Scope::numbered(number);
        scope.map_or_else(|| unsupported(format!("the scope {number}")), Ok)
    }

    /// The scope and the semantics that start at an operand.
    pub(super) fn ordering(
        &self,
        instruction: &Instruction,
        at: usize,
    ) -> Result<(Scope, Semantics)> {
        let semantics = Semantics::from_bits_truncate(self.number(instruction.id(at + 1))?);
        Ok((self.scope(instruction.id(at))?, semantics))
    }

    pub(super) fn device_operation(&mut self, instruction: &Instruction) -> Result<Option<Item>> {
        let value = match instruction.op() {
            Op::ControlBarrier | Op::MemoryBarrier => {
                return self.barrier(instruction).map(|()| None);
            }
            Op::ReadClockKHR => {
                let is_own = self.scope(instruction.id(0))? == Scope::Subgroup;
                let (op, ty) = (
                    if is_own { DeviceOp::Clock } else { DeviceOp::DeviceClock },
                    self.value_type(instruction.ty())?,
                );
                let ticks = self.lower.emit.device(op, &[], Type::vector(Scalar::U32, 2));
                self.lower.emit.reinterpret(ticks, ty)
            }
            _ => self.subgroup_operation(instruction)?,
        };
        Ok(Some(Item::Value(value)))
    }

    fn barrier(&mut self, instruction: &Instruction) -> Result {
        let waits = instruction.op() == Op::ControlBarrier;
        let execution = waits.then(|| self.scope(instruction.id(0))).transpose()?;
        let (scope, semantics) = self.ordering(instruction, waits.into())?;
        // The plain barriers are at least as strong as all others, but for this.
        if semantics.intersects(Semantics::MAKE_AVAILABLE | Semantics::MAKE_VISIBLE)
            && self.lower.rules.is_for_vulkan
        {
            let ordering = Ordering { scope, semantics: semantics.bits() as u16 };
            self.device_effect(DeviceOp::Barrier { execution, ordering });
            return Ok(());
        }
        match execution {
            None => self.fence(scope, semantics),
            Some(Scope::Workgroup) => {
                self.fence(scope, semantics - Semantics::WORKGROUP_MEMORY);
                self.lower.emit.barrier(Barrier::Workgroup);
            }
            Some(Scope::Subgroup) => {
                if scope != Scope::Subgroup {
                    self.fence(scope, semantics);
                }
                self.device_effect(DeviceOp::SubgroupBarrier);
            }
            Some(_) => return unsupported("a barrier for more than a workgroup"),
        }
        Ok(())
    }

    fn device_effect(&mut self, op: DeviceOp) {
        self.lower.emit.effect(InstKind::Device(op), &[]);
    }

    /// Orders the invocation's own accesses.
    pub(super) fn fence(&mut self, scope: Scope, semantics: Semantics) {
        let kinds = Ordered {
            shared: semantics.contains(Semantics::WORKGROUP_MEMORY),
            buffers: semantics.contains(Semantics::UNIFORM_MEMORY),
            images: semantics.contains(Semantics::IMAGE_MEMORY),
            counters: semantics.contains(Semantics::ATOMIC_COUNTER_MEMORY),
        };
        let is_beyond_shared = kinds.buffers || kinds.images || kinds.counters;
        match (scope, kinds.shared, kinds.buffers, kinds.images) {
            (Scope::Subgroup, true, false, false) => {
                self.device_effect(DeviceOp::SubgroupFenceShared)
            }
            (Scope::Subgroup, false, true, false) => {
                self.device_effect(DeviceOp::SubgroupFenceBuffer)
            }
            (Scope::Subgroup, false, false, true) => {
                self.device_effect(DeviceOp::SubgroupFenceImage)
            }
            (Scope::Subgroup, ..) if is_beyond_shared => {
                self.device_effect(DeviceOp::SubgroupFence)
            }
            (Scope::Workgroup, ..) if is_beyond_shared => {
                self.lower.emit.barrier(Barrier::GroupMemory)
            }
            (_, true, true, true) => self.lower.emit.barrier(Barrier::Memory),
            _ => self.lower.order(kinds),
        }
    }

    fn subgroup_operation(&mut self, instruction: &Instruction) -> Result<Value> {
        if self.scope(instruction.id(0))? != Scope::Subgroup {
            return unsupported("a group operation for more than a subgroup");
        }
        let (opcode, mut args) = (instruction.op(), self.values(instruction, 1)?);
        let variant = match instruction.operands.get(1) {
            Some(&Operand::GroupOperation(among)) => Variant::Among(among),
            _ if opcode == Op::GroupNonUniformQuadSwap => {
                args.pop();
                Variant::Direction(self.number(instruction.id(2))?)
            }
            _ => Variant::Only,
        };
        let (op, operands) = match meaning(COMBINATIONS, opcode) {
            Some((by, operands)) => {
                let scan = SCANS.into_iter().find(|row| Variant::Among(row.0) == variant);
                (scan.map(|(_, scan)| DeviceOp::SubgroupCombine(scan, by)), operands)
            }
            None if args.len() == 3 => (Some(DeviceOp::SubgroupClusteredRotate), Operands::Any),
            None => {
                let row = SUBGROUP_OPCODES.iter().find(|row| (row.0, row.1) == (opcode, variant));
                (row.map(|row| row.2.clone()), Operands::Any)
            }
        };
        let Some(op) = op else { return unsupported("this group operation") };
        let (stated, emit) = (self.value_type(instruction.ty())?, &mut self.lower.emit);
        for (at, arg) in args.iter_mut().enumerate() {
            *arg = if at == 0 {
                viewed(emit, *arg, operands)?
            } else {
                emit.convert(*arg, Scalar::U32)
            };
        }
        let types = Vec::from_iter(args.iter().map(|&arg| emit.ty(arg)));
        match op.instance(types.first().copied().unwrap_or(Type::U32)) {
            Some((wanted, Some(ty))) if wanted == types => {
                let result = emit.device(op, &args, ty);
                Ok(with_sign(emit, result, stated.scalar))
            }
            _ => malformed(format!("`{op}` can't take {types:?}")),
        }
    }
}
