//! Writes loads, stores and atomics, with what the memory model wants said of each.

use kerneline_ir::{
    self as ir, AtomicOp, DeviceAccess, DeviceOp, Inst, InstKind, Kernel, Layout, Memory,
    MemoryData, Ordering, Qualifiers, Space, Type, Value,
};
use rspirv::dr::Operand;
use rspirv::spirv::{
    Capability, Decoration, MemoryAccess, MemorySemantics as Semantics, Op, Scope, StorageClass,
    Word,
};

use super::section::ids;
use super::types::stored;
use super::{Result, Writer, capabilities};
use crate::dialect::spirv::{ATOMICS, spelling};

/// Whether a kernel says something that only Vulkan's own memory model can.
pub(super) fn needs_vulkan_memory_model(kernel: &Kernel) -> bool {
    let own = Semantics::MAKE_AVAILABLE | Semantics::MAKE_VISIBLE | Semantics::VOLATILE;
    let needs_it = |inst: Inst| match kernel[inst].kind {
        InstKind::Device(
            DeviceOp::Barrier { ordering, .. }
            | DeviceOp::Access(
                _,
                DeviceAccess::AtomicLoad(ordering)
                | DeviceAccess::AtomicStore(ordering)
                | DeviceAccess::Atomic(_, ordering),
            ),
        ) => {
            ordering.scope == ir::Scope::QueueFamily
                || u32::from(ordering.semantics) & own.bits() != 0
        }
        _ => false,
    };
    !kernel.matrices.is_empty()
        || kernel.memories.values().any(|memory| memory.qualifiers.scope.is_some())
        || kernel.walk(kernel.body).any(needs_it)
}

/// What Vulkan's memory model must be told of an access.
#[derive(Clone, Copy, Default)]
pub(super) struct Demands {
    /// Whether barriers order it.
    pub is_shared: bool,
    /// Who sees the write at once, or whose writes the read sees.
    pub scope: Option<Scope>,
    pub is_volatile: bool,
}

impl Writer<'_> {
    /// The scope of all invocations. Vulkan's memory model has the device's only as a feature.
    pub(super) fn device_scope(&mut self) -> Scope {
        let feature = Capability::VulkanMemoryModelDeviceScope;
        if self.has_vulkan_memory_model && !self.input.capabilities.contains(&feature) {
            return Scope::QueueFamily;
        }
        self.stated_scope(ir::Scope::Device)
    }

    pub(super) fn stated_scope(&mut self, scope: ir::Scope) -> Scope {
        if self.has_vulkan_memory_model && scope == ir::Scope::Device {
            self.globals.require(Capability::VulkanMemoryModelDeviceScope);
        }
        Scope::from_u32(scope as u32).expect("the IR numbers scopes as SPIR-V does")
    }

    /// The scope and the semantics of an atomic or a barrier.
    pub(super) fn stated_ordering(&mut self, ordering: Ordering) -> Vec<Operand> {
        let scope = self.stated_scope(ordering.scope);
        vec![
            self.scope(scope),
            self.semantics(Semantics::from_bits_retain(ordering.semantics.into())),
        ]
    }

    pub(super) fn demands(&mut self, memory: Memory, address: &[Value]) -> Demands {
        let data = &self.kernel[memory];
        let member = self.kernel.member_at(memory, address).map(|it| it.qualifiers);
        let (whole, member): (Qualifiers, Qualifiers) =
            (data.qualifiers, member.unwrap_or_default());
        let is_volatile = whole.volatile || member.volatile;
        let scope = match member.scope.or(whole.scope) {
            // Decorations say the rest, and all of it for an image.
            _ if !self.has_vulkan_memory_model => {
                return Demands {
                    is_volatile: is_volatile && data.space != Space::Image,
                    ..Demands::default()
                };
            }
            _ if data.space == Space::Shared => Some(Scope::Workgroup),
            Some(ir::Scope::Invocation) => None,
            Some(scope) => Some(self.stated_scope(scope)),
            None if is_volatile || whole.coherent || member.coherent => Some(Scope::QueueFamily),
            None => return Demands::default(),
        };
        Demands { is_shared: true, scope, is_volatile }
    }

    /// The optional operands of a load or a store.
    pub(super) fn memory_operands(
        &mut self,
        inst: Inst,
        memory: Memory,
        writes: bool,
    ) -> Vec<Operand> {
        let address = self.kernel.address(inst);
        let Demands { is_shared, scope, is_volatile } = self.demands(memory, address);
        let (mut mask, mut operands) = (MemoryAccess::NONE, Vec::new());
        mask.set(MemoryAccess::VOLATILE, is_volatile);
        mask.set(MemoryAccess::NON_PRIVATE_POINTER, is_shared);
        if let Space::Pointee { align, .. } = self.kernel[memory].space {
            mask |= MemoryAccess::ALIGNED;
            operands
                .push(self.alignment(&self.kernel[memory], align.unwrap_or(16), address).into());
        }
        if let Some(scope) = scope {
            mask |= if writes {
                MemoryAccess::MAKE_POINTER_AVAILABLE
            } else {
                MemoryAccess::MAKE_POINTER_VISIBLE
            };
            operands.push(self.scope(scope));
        }
        (!mask.is_empty()).then_some(mask.into()).into_iter().chain(operands).collect()
    }

    /// What an address behind a pointer is certainly a multiple of.
    fn alignment(&self, data: &MemoryData, of_pointer: u32, address: &[Value]) -> u32 {
        let mut walk = Layout::of(data).walk(data.ty.peel_arrays().0);
        let mut bits = u64::from(of_pointer);
        for &index in &address[1..] {
            if let Some(whole) = walk.ty.as_value() {
                return whole.scalar.bytes();
            }
            let (offset, stride) = walk
                .step(self.kernel.as_int(index))
                .expect("the verifier has followed this address");
            bits |= offset | stride;
        }
        let lane = walk.ty.as_value().map_or(1, |ty| ty.scalar.bytes());
        lane.max(1 << bits.trailing_zeros().min(31))
    }

    /// A pointer to the part of a memory that has the type `pointee`.
    pub(super) fn pointer(&mut self, memory: Memory, address: &[Value], pointee: Word) -> Word {
        let (data, variable) = (&self.kernel[memory], self.variables[&memory]);
        let (mut chain, mut ty) = (vec![variable.id], data.ty.clone());
        match data.space {
            Space::Ndarray(_) => chain.push(self.globals.number(0)),
            Space::Pointee { .. } => chain.clear(),
            _ => {}
        }
        for &index in address {
            let (id, known) = (self.value(index), self.kernel.as_int(index));
            // A validator refuses some constants that are out of bounds, even in code that never runs.
            let bounds = 0..ty.length().map_or(1 << 31, i64::from);
            let is_outside = self
                .known(index)
                .and_then(|it| it.as_int())
                .is_some_and(|it| !bounds.contains(&it));
            chain.push(if is_outside {
                self.compute(Op::CopyObject, self.kernel[index].ty, &[id])
            } else {
                id
            });
            ty = ty.step(known).expect("the verifier has followed this address");
        }
        if let [whole] = chain[..] {
            return whole;
        }
        let class = variable.class.expect("a constant has no parts");
        let pointer = self.globals.pointer_type(class, pointee);
        let pointer = self.emit(Op::AccessChain, pointer, ids(&chain));
        self.mark_nonuniform(pointer, memory, address);
        pointer
    }

    /// Says of a pointer or a texture that invocations may have chosen different bindings.
    pub(super) fn mark_nonuniform(&mut self, id: Word, memory: Memory, address: &[Value]) {
        let data = &self.kernel[memory];
        if !data.nonuniform
            || address.iter().take(data.binding_levels()).all(|&it| self.known(it).is_some())
        {
            return;
        }
        self.globals.decorate(id, Decoration::NonUniform, None);
        self.globals.require(Capability::ShaderNonUniform);
        let is_buffer = data.backing() == Some(ir::Backing::Buffer);
        self.globals.require(match data.space {
            Space::UniformBlock(_) => Capability::UniformBufferArrayNonUniformIndexing,
            Space::Image if is_buffer => Capability::StorageTexelBufferArrayNonUniformIndexing,
            Space::Image => Capability::StorageImageArrayNonUniformIndexing,
            Space::Texture if is_buffer => Capability::UniformTexelBufferArrayNonUniformIndexing,
            Space::Texture => Capability::SampledImageArrayNonUniformIndexing,
            _ => Capability::StorageBufferArrayNonUniformIndexing,
        });
    }

    /// The type that a memory holds a value as.
    fn held(&self, memory: Memory, ty: Type) -> Type {
        let is_block =
            !matches!(self.kernel[memory].space, Space::Local | Space::Table | Space::Shared);
        if is_block { stored(ty) } else { ty }
    }

    pub(super) fn load(&mut self, inst: Inst, memory: Memory) -> Word {
        let kernel = self.kernel;
        let result = kernel[inst].results[0];
        let (ty, held) = (kernel[result].ty, self.held(memory, kernel[result].ty));
        let loaded = match kernel[memory].space {
            Space::Override { .. } => return self.variables[&memory].id,
            Space::Image => self.read_texel(inst, memory),
            _ => {
                let pointee = self.globals.value_type(held);
                let pointer = self.pointer(memory, &kernel[inst].args, pointee);
                let operands =
                    [ids(&[pointer]), self.memory_operands(inst, memory, false)].concat();
                self.emit(Op::Load, pointee, operands)
            }
        };
        self.relax(loaded, result);
        self.convert(loaded, held, ty)
    }

    pub(super) fn store(&mut self, inst: Inst, memory: Memory) {
        let kernel = self.kernel;
        if kernel[memory].space == Space::Image {
            return self.write_texel(inst, memory);
        }
        let (&value, address) = kernel[inst].args.split_last().expect("a store has a value");
        let (ty, held, id) =
            (kernel[value].ty, self.held(memory, kernel[value].ty), self.value(value));
        let (id, pointee) = (self.convert(id, ty, held), self.globals.value_type(held));
        let pointer = self.pointer(memory, address, pointee);
        let operands = [ids(&[pointer, id]), self.memory_operands(inst, memory, true)].concat();
        self.effect(Op::Store, operands);
    }

    /// The operands that every atomic starts with. Without an ordering it is relaxed.
    pub(super) fn atomic_place(
        &mut self,
        inst: Inst,
        memory: Memory,
        ty: Type,
        ordering: Option<Ordering>,
    ) -> Vec<Operand> {
        let (space, pointee) = (&self.kernel[memory].space, self.computed_type(ty));
        self.globals.capabilities.extend(capabilities::of_atomic(AtomicOp::Exchange, ty.scalar));
        let pointer = match space {
            Space::Image => {
                let (pointer, parts) = (
                    self.globals.pointer_type(StorageClass::Image, pointee),
                    self.texel(inst, memory),
                );
                let texel = self.emit(Op::ImageTexelPointer, pointer, ids(&parts));
                self.mark_nonuniform(texel, memory, self.kernel.address(inst));
                texel
            }
            _ => self.pointer(memory, self.kernel.address(inst), pointee),
        };
        let ordering = ordering.map(|it| self.stated_ordering(it)).unwrap_or_else(|| {
            let scope =
                if *space == Space::Shared { Scope::Workgroup } else { self.device_scope() };
            vec![self.scope(scope), self.semantics(Semantics::RELAXED)]
        });
        [ids(&[pointer]), ordering].concat()
    }

    pub(super) fn update(
        &mut self,
        inst: Inst,
        memory: Memory,
        op: AtomicOp,
        ordering: Option<Ordering>,
    ) -> Result<Word> {
        let kernel = self.kernel;
        let ty = kernel[kernel[inst].results[0]].ty;
        let Some(opcode) = spelling(ATOMICS, op, ty.scalar).filter(|_| ty.is_scalar()) else {
            return self.lacks(format!("such an atomic on `{ty}`"));
        };
        self.globals.capabilities.extend(capabilities::of_atomic(op, ty.scalar));
        let mut operands = self.atomic_place(inst, memory, ty, ordering);
        let mut values = self.all(&kernel[inst].args[kernel.address(inst).len()..]);
        if op == AtomicOp::CompareExchange {
            let on_failure = ordering.map_or(0, |it| it.without_release().semantics);
            operands.push(self.semantics(Semantics::from_bits_retain(on_failure.into())));
            values.reverse();
        }
        Ok(self.compute_with(opcode, ty, [operands, ids(&values)].concat()))
    }

    pub(super) fn size(&mut self, inst: Inst, memory: Memory) -> Result<Word> {
        let (kernel, address) = (self.kernel, &self.kernel[inst].args[..]);
        let data = &kernel[memory];
        let (block, member) = match (&data.space, address.split_last()) {
            (Space::Image, _) => return Ok(self.image_size(inst, memory)),
            (Space::Ndarray(_), None) => (self.variables[&memory].id, 0),
            (Space::Buffer(_), Some((&member, block))) if block.len() == data.binding_levels() => {
                let contents = self.variables[&memory].contents;
                (self.pointer(memory, block, contents), kernel.as_int(member).unwrap_or(0) as u32)
            }
            _ => return self.lacks(format!("the length of `{}`", data.name)),
        };
        let length = self.compute_with(
            Op::ArrayLength,
            Type::U32,
            vec![Operand::IdRef(block), member.into()],
        );
        Ok(self.convert(length, Type::U32, Type::I32))
    }
}
