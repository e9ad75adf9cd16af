//! Pointers, loads, stores and atomics.

use kerneline_ir::{
    AtomicOp, Constant, DeviceAccess, DeviceOp, InstKind, Op as Ir, Ordering, Scope, Space, Value,
};
use rspirv::dr::Operand;
use rspirv::spirv::{MemoryAccess, MemorySemantics as Semantics, Op, Word};

use super::arithmetic::{viewed, with_sign};
use super::binary::Instruction;
use super::{Reader, malformed};
use crate::dialect::spirv::{ATOMICS, Operands, meaning};
use crate::front::lower::{Item, Pointer, Result, unsupported};

pub(super) fn covers(op: Op) -> bool {
    let plain = [
        Op::Load,
        Op::Store,
        Op::CopyMemory,
        Op::AccessChain,
        Op::InBoundsAccessChain,
        Op::ArrayLength,
    ];
    plain.contains(&op) || op == Op::AtomicLoad || update(op).is_some()
}

fn update(op: Op) -> Option<(AtomicOp, Operands)> {
    match op {
        Op::AtomicStore => Some((AtomicOp::Exchange, Operands::Any)),
        Op::AtomicIIncrement | Op::AtomicIDecrement | Op::AtomicISub => {
            Some((AtomicOp::Add, Operands::Int))
        }
        _ => meaning(ATOMICS, op),
    }
}

impl Reader<'_, '_> {
    /// A pointer, or the block that a buffer reference leads to.
    pub(super) fn pointer(&mut self, id: Word) -> Result<Pointer> {
        match self.item(id)? {
            Item::Pointer(pointer) => Ok(pointer),
            Item::Value(value)
                if let Some(block) =
                    self.types.referents.get(&self.lower.emit.ty(value).scalar) =>
            {
                Ok(block.at_address(value))
            }
            _ => malformed(format!("%{id} is no pointer")),
        }
    }

    pub(super) fn mark_nonuniform(&mut self, item: &Item) {
        match item {
            Item::Pointer(Pointer { place, .. }) => {
                let memory = &mut self.lower.emit.kernel[place.memory];
                memory.nonuniform |= memory.binding_levels() > 0;
            }
            Item::Parts(shape, parts) if shape.is_opaque() => {
                parts.iter().for_each(|it| self.mark_nonuniform(it))
            }
            _ => {}
        }
    }

    pub(super) fn access(&mut self, instruction: &Instruction) -> Result<Option<Item>> {
        let pointer = self.pointer(instruction.id(0))?;
        let item = match instruction.op() {
            Op::AccessChain | Op::InBoundsAccessChain => self.chain(instruction, pointer)?,
            Op::Load => {
                self.heed_memory_operands(instruction, &pointer)?;
                self.lower.load(&pointer)?
            }
            // The variable is the table that this would store.
            Op::Store if self.lower.emit.kernel[pointer.place.memory].space == Space::Table => {
                return Ok(None);
            }
            Op::Store => {
                self.heed_memory_operands(instruction, &pointer)?;
                return self.lower.store(&pointer, &self.item(instruction.id(1))?).map(|()| None);
            }
            Op::CopyMemory => {
                let source = self.pointer(instruction.id(1))?;
                self.heed_memory_operands(instruction, &source)?;
                self.heed_memory_operands(instruction, &pointer)?;
                let item = self.lower.load(&source)?;
                return self.lower.store(&pointer, &item).map(|()| None);
            }
            Op::ArrayLength => {
                let array = self
                    .lower
                    .member(&pointer, instruction.numbers().next().unwrap_or(0) as u32)?;
                Item::Value(self.lower.array_length(&array)?)
            }
            _ => return Ok(self.atomic(instruction, &pointer)?.map(Item::Value)),
        };
        Ok(Some(item))
    }

    fn chain(&mut self, instruction: &Instruction, mut pointer: Pointer) -> Result<Item> {
        for id in instruction.ids(1) {
            let index = self.value(id)?;
            let index = self.lower.emit.as_index(index);
            if !self.lower.emit.ty(index).is_index() {
                return malformed("an index is no integer");
            }
            if self.notes.of(id).is_nonuniform && pointer.place.address.is_empty() {
                self.mark_nonuniform(&Item::Pointer(pointer.clone()));
            }
            pointer = self.lower.index(&pointer, index)?;
        }
        let stated =
            self.types.pointers.get(&instruction.ty()).map(|&ty| self.shape(ty)).transpose()?;
        if stated.is_none_or(|shape| shape.as_value() != pointer.shape.as_value()) {
            return malformed("the indices lead to another type than the stated one");
        }
        if self.types.shapes.contains_key(&instruction.ty()) {
            return unsupported("a buffer reference to a part of a block");
        }
        Ok(Item::Pointer(pointer))
    }

    /// What one access demands holds for all accesses to its memory.
    pub(super) fn heed_memory_operands(
        &mut self,
        instruction: &Instruction,
        pointer: &Pointer,
    ) -> Result {
        let mut operands =
            instruction.operands.iter().skip_while(|it| !matches!(it, Operand::MemoryAccess(_)));
        let mut mask = MemoryAccess::NONE;
        let mut scopes = Vec::new();
        for operand in &mut operands {
            match (operand, &mut self.lower.emit.kernel[pointer.place.memory].space) {
                (&Operand::MemoryAccess(flags), _) => mask |= flags,
                (&Operand::LiteralBit32(stated), Space::Pointee { align, .. })
                    if stated.is_power_of_two() =>
                {
                    *align = Some(align.map_or(stated, |earlier| earlier.min(stated)));
                }
                (&Operand::IdScope(scope), _) => scopes.push(scope),
                _ => {}
            }
        }
        let is_shared = mask.contains(MemoryAccess::NON_PRIVATE_POINTER);
        self.demand(pointer, mask.contains(MemoryAccess::VOLATILE), is_shared, &scopes)
    }

    /// `is_shared` says that barriers order an access, and `scopes` who sees it at once.
    pub(super) fn demand(
        &mut self,
        pointer: &Pointer,
        is_volatile: bool,
        is_shared: bool,
        scopes: &[Word],
    ) -> Result {
        let scopes = scopes.iter().map(|&scope| self.scope(scope)).collect::<Result<Vec<_>>>()?;
        let memory = &mut self.lower.emit.kernel[pointer.place.memory];
        if memory.space == Space::Local || memory.is_constant() {
            return Ok(());
        }
        let qualifiers = &mut memory.qualifiers;
        qualifiers.volatile |= is_volatile;
        // Shared memory is coherent anyway.
        if is_shared && memory.space != Space::Shared {
            let narrowest_first =
                [Scope::Subgroup, Scope::Workgroup, Scope::QueueFamily, Scope::Device];
            let width = |scope: &Scope| narrowest_first.iter().position(|it| it == scope);
            let widest = scopes.into_iter().chain(qualifiers.scope).max_by_key(width);
            qualifiers.coherent = true;
            qualifiers.scope =
                widest.or(Some(Scope::Invocation)).filter(|_| self.lower.rules.is_for_vulkan);
        }
        Ok(())
    }

    fn atomic(&mut self, instruction: &Instruction, pointer: &Pointer) -> Result<Option<Value>> {
        let Some(ty) = pointer.shape.as_value().filter(|ty| ty.is_scalar()) else {
            return malformed("an atomic needs a scalar");
        };
        let (op, (scope, semantics)) = (instruction.op(), self.ordering(instruction, 1)?);
        let given = self.values(instruction, 3)?;
        let emit = &mut self.lower.emit;
        let mut operands = match (op, &given[..]) {
            (Op::AtomicIIncrement, _) => vec![emit.constant(Constant::splat(ty, 1))],
            (Op::AtomicIDecrement, _) => vec![emit.constant(Constant::splat(ty, -1))],
            (Op::AtomicISub, &[operand]) => vec![emit.op(Ir::Neg, &[operand])],
            (Op::AtomicCompareExchange, &[_, new, expected]) => vec![expected, new],
            _ => given.to_vec(),
        };
        let update = update(op);
        for operand in &mut operands {
            if emit.ty(*operand) != ty {
                return malformed("an atomic's operand is not of its memory's type");
            }
            *operand = viewed(emit, *operand, update.map_or(Operands::Any, |row| row.1))?;
        }
        let is_relaxed = !semantics.intersects(ACQUIRES | RELEASES | Semantics::VOLATILE);
        let is_plain_update = is_relaxed && !matches!(op, Op::AtomicLoad | Op::AtomicStore);
        if self.lower.rules.is_for_vulkan && !is_plain_update && !self.is_counter(pointer) {
            let ordering = Ordering { scope, semantics: semantics.bits() as u16 };
            return self.ordered_atomic(op, pointer, &operands, ordering);
        }
        if semantics.intersects(RELEASES) {
            self.fence(Scope::Device, semantics);
        }
        let old = match update {
            Some((update, _)) => self.lower.atomic(update, pointer, &operands)?,
            None => self.lower.atomic_load(pointer, ty)?,
        };
        if semantics.intersects(ACQUIRES) {
            self.fence(Scope::Device, semantics);
        }
        Ok((op != Op::AtomicStore).then(|| with_sign(&mut self.lower.emit, old, ty.scalar)))
    }

    fn is_counter(&self, pointer: &Pointer) -> bool {
        matches!(self.lower.emit.kernel[pointer.place.memory].space, Space::Counter { .. })
    }

    fn ordered_atomic(
        &mut self,
        op: Op,
        pointer: &Pointer,
        operands: &[Value],
        ordering: Ordering,
    ) -> Result<Option<Value>> {
        let (place, emit) = (pointer.plain_place()?, &mut self.lower.emit);
        let ty = pointer.shape.as_value().expect("the caller has checked it");
        if operands.iter().any(|&operand| emit.ty(operand) != ty) {
            return unsupported("an ordered atomic with another sign than its memory");
        }
        let access = match update(op) {
            None => DeviceAccess::AtomicLoad(ordering),
            Some(_) if op == Op::AtomicStore => DeviceAccess::AtomicStore(ordering),
            Some((update, _)) => DeviceAccess::Atomic(update, ordering),
        };
        let (access, args) =
            (DeviceOp::Access(place.memory, access), [&place.address[..], operands].concat());
        if op == Op::AtomicStore {
            emit.effect(InstKind::Device(access), &args);
            return Ok(None);
        }
        Ok(Some(emit.device(access, &args, ty)))
    }
}

const BOTH: Semantics = Semantics::ACQUIRE_RELEASE.union(Semantics::SEQUENTIALLY_CONSISTENT);
const ACQUIRES: Semantics = BOTH.union(Semantics::ACQUIRE);
const RELEASES: Semantics = BOTH.union(Semantics::RELEASE);
