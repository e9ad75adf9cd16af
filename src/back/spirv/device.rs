//! Writes what asks the device: built-in variables, barriers and subgroup operations.

use kerneline_ir::{
    Barrier, ConstExpr, DeviceAccess, DeviceOp, Input, Inst, Memory, Scalar, Scan, Type,
};
use rspirv::dr::Operand;
use rspirv::spirv::{
    BuiltIn, Capability, Decoration, MemorySemantics as Semantics, Op, Scope, StorageClass, Word,
};

use super::section::ids;
use super::{Result, Writer};
use crate::dialect::spirv::{
    COMBINATIONS, SCANS, SUBGROUP_BUILT_INS, SUBGROUP_OPCODES, Variant, spelling,
};

const ALL_MEMORY: Semantics =
    Semantics::UNIFORM_MEMORY.union(Semantics::WORKGROUP_MEMORY).union(Semantics::IMAGE_MEMORY);

impl Writer<'_> {
    pub(super) fn input(&mut self, input: Input) -> Word {
        let (built_in, axis) = match input {
            Input::GlobalId(axis) => (BuiltIn::GlobalInvocationId, axis),
            Input::LocalId(axis) => (BuiltIn::LocalInvocationId, axis),
            Input::GroupId(axis) => (BuiltIn::WorkgroupId, axis),
            Input::GroupCount(axis) => (BuiltIn::NumWorkgroups, axis),
            Input::LocalIndex => return self.built_in(BuiltIn::LocalInvocationIndex, Type::U32),
        };
        let axes = self.built_in(built_in, Type::vector(Scalar::U32, 3));
        self.extract(axes, axis.into(), Type::U32)
    }

    fn built_in(&mut self, built_in: BuiltIn, ty: Type) -> Word {
        let (class, pointee) = (StorageClass::Input, self.globals.value_type(ty));
        let variable = *self.built_ins.entry(built_in).or_insert_with(|| {
            let pointer = self.globals.pointer_type(class, pointee);
            let variable = self.globals.declare(Op::Variable, Some(pointer), vec![class.into()]);
            self.globals.decorate(variable, Decoration::BuiltIn, Some(built_in.into()));
            variable
        });
        self.emit(Op::Load, pointee, ids(&[variable]))
    }

    pub(super) fn scope(&mut self, scope: Scope) -> Operand {
        Operand::IdScope(self.globals.number(scope as Word))
    }

    pub(super) fn semantics(&mut self, semantics: Semantics) -> Operand {
        Operand::IdMemorySemantics(self.globals.number(semantics.bits()))
    }

    pub(super) fn barrier(&mut self, barrier: Barrier) {
        let (scope, memory) = match barrier {
            Barrier::Workgroup => {
                // The fences before it only release. What they name must be acquired behind it.
                let fenced = std::mem::replace(&mut self.fenced, Semantics::empty());
                return self.wait(Scope::Workgroup, Semantics::WORKGROUP_MEMORY | fenced);
            }
            Barrier::Memory => (self.device_scope(), ALL_MEMORY),
            Barrier::GroupMemory => (Scope::Workgroup, ALL_MEMORY),
            Barrier::Shared => (Scope::Workgroup, Semantics::WORKGROUP_MEMORY),
            Barrier::Buffer | Barrier::Counter => (self.device_scope(), Semantics::UNIFORM_MEMORY),
            Barrier::Image => (self.device_scope(), Semantics::IMAGE_MEMORY),
        };
        self.fenced |= memory;
        self.fence(scope, memory);
    }

    fn ordering(&mut self, scope: Scope, memory: Semantics) -> Vec<Operand> {
        vec![self.scope(scope), self.semantics(memory | Semantics::ACQUIRE_RELEASE)]
    }

    fn fence(&mut self, scope: Scope, memory: Semantics) {
        let operands = self.ordering(scope, memory);
        self.effect(Op::MemoryBarrier, operands);
    }

    fn wait(&mut self, scope: Scope, memory: Semantics) {
        let operands = [vec![self.scope(scope)], self.ordering(scope, memory)].concat();
        self.effect(Op::ControlBarrier, operands);
    }

    /// The result, if the operation has one.
    pub(super) fn device(&mut self, inst: Inst, op: &DeviceOp) -> Result<Option<Word>> {
        let fenced = match op {
            DeviceOp::SubgroupBarrier | DeviceOp::SubgroupFence => ALL_MEMORY,
            DeviceOp::SubgroupFenceBuffer => Semantics::UNIFORM_MEMORY,
            DeviceOp::SubgroupFenceShared => Semantics::WORKGROUP_MEMORY,
            DeviceOp::SubgroupFenceImage => Semantics::IMAGE_MEMORY,
            &DeviceOp::Barrier { execution, ordering } => {
                let execution = execution.map(|it| self.stated_scope(it)).map(|it| self.scope(it));
                let opcode =
                    if execution.is_some() { Op::ControlBarrier } else { Op::MemoryBarrier };
                let operands =
                    execution.into_iter().chain(self.stated_ordering(ordering)).collect();
                self.effect(opcode, operands);
                return Ok(None);
            }
            &DeviceOp::Access(memory, access) => return self.device_access(inst, memory, access),
            &DeviceOp::Matrix(op) => return self.matrix_operation(inst, op).map(Some),
            _ => return self.query(inst, op).map(Some),
        };
        match op {
            DeviceOp::SubgroupBarrier => self.wait(Scope::Subgroup, fenced),
            _ => self.fence(Scope::Subgroup, fenced),
        }
        Ok(None)
    }

    fn device_access(
        &mut self,
        inst: Inst,
        memory: Memory,
        access: DeviceAccess,
    ) -> Result<Option<Word>> {
        let (kernel, data) = (self.kernel, &self.kernel[inst]);
        let moved = *data.results.first().or(data.args.last()).expect("it loads or stores");
        let ty = kernel[moved].ty;
        let (op, operands) = match access {
            DeviceAccess::Atomic(op, ordering) => {
                return self.update(inst, memory, op, Some(ordering)).map(Some);
            }
            DeviceAccess::AtomicLoad(ordering) => {
                (Op::AtomicLoad, self.atomic_place(inst, memory, ty, Some(ordering)))
            }
            DeviceAccess::AtomicStore(ordering) => {
                let place = self.atomic_place(inst, memory, ty, Some(ordering));
                (Op::AtomicStore, [place, ids(&[self.value(moved)])].concat())
            }
            DeviceAccess::MatrixLoad => {
                (Op::CooperativeMatrixLoadKHR, self.matrix_transfer(inst, memory)?)
            }
            DeviceAccess::MatrixStore => {
                (Op::CooperativeMatrixStoreKHR, self.matrix_transfer(inst, memory)?)
            }
        };
        if data.results.is_empty() {
            self.effect(op, operands);
            return Ok(None);
        }
        Ok(Some(self.compute_with(op, ty, operands)))
    }

    fn query(&mut self, inst: Inst, op: &DeviceOp) -> Result<Word> {
        let kernel = self.kernel;
        let (args, &[result]) = (&kernel[inst].args, &kernel[inst].results[..]) else {
            return self.lacks(format!("`{op}`"));
        };
        let ty = kernel[result].ty;
        if let DeviceOp::Clock | DeviceOp::DeviceClock = op {
            self.globals.require(Capability::ShaderClockKHR);
            let scope =
                self.scope(if *op == DeviceOp::Clock { Scope::Subgroup } else { Scope::Device });
            return Ok(self.compute_with(Op::ReadClockKHR, ty, vec![scope]));
        }
        if let Some(&(built_in, _)) = SUBGROUP_BUILT_INS.iter().find(|row| row.1 == *op) {
            let is_mask = ty.is_vector();
            self.globals.require(Capability::GroupNonUniform);
            self.globals.capabilities.extend(is_mask.then_some(Capability::GroupNonUniformBallot));
            return Ok(self.built_in(built_in, ty));
        }
        let Some((mut opcode, variant)) = opcode_of(op, ty.scalar) else {
            return self.lacks(format!("`{op}`"));
        };
        let is_broadcast =
            matches!(opcode, Op::GroupNonUniformBroadcast | Op::GroupNonUniformQuadBroadcast);
        if is_broadcast && self.version < (1, 5) && self.known(args[1]).is_none() {
            if *op == DeviceOp::QuadBroadcast {
                return self.lacks("a quad broadcast from a varying position before SPIR-V 1.5");
            }
            opcode = Op::GroupNonUniformShuffle;
        }
        let (mut operands, mut values) = (vec![self.scope(Scope::Subgroup)], ids(&self.all(args)));
        if let DeviceOp::SubgroupCombine(Scan::Clustered, _) | DeviceOp::SubgroupClusteredRotate =
            op
        {
            let Some(size) = ConstExpr::of(kernel, args[args.len() - 1]) else {
                return self.lacks("a cluster whose size is no constant");
            };
            values[args.len() - 1] = Operand::IdRef(self.formula(&size)?);
        }
        operands.extend(match variant {
            Variant::Only => values,
            Variant::Among(among) => [vec![among.into()], values].concat(),
            Variant::Direction(way) => [values, ids(&[self.globals.number(way)])].concat(),
        });
        self.globals.require(Capability::GroupNonUniform);
        self.globals.require(match op {
            DeviceOp::SubgroupCombine(Scan::Clustered, _) => Capability::GroupNonUniformClustered,
            _ => rspirv::grammar::INSTRUCTION_TABLE.get(opcode).capabilities[0],
        });
        Ok(self.compute_with(opcode, ty, operands))
    }
}

fn opcode_of(op: &DeviceOp, scalar: Scalar) -> Option<(Op, Variant)> {
    if let &DeviceOp::SubgroupCombine(scan, by) = op {
        let (among, _) = SCANS.into_iter().find(|row| row.1 == scan)?;
        return Some((spelling(COMBINATIONS, by, scalar)?, Variant::Among(among)));
    }
    SUBGROUP_OPCODES.iter().find(|row| row.2 == *op).map(|row| (row.0, row.1))
}
