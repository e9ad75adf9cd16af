//! Hands each instruction to the part that reads it, and reads those that take data apart.

use kerneline_ir::{Op as Ir, Scalar, Values};
use rspirv::dr::Operand;
use rspirv::spirv::{GlslStd450Op as Std, Op};

use super::binary::Instruction;
use super::notes::Import;
use super::{Reader, access, arithmetic, device, images, malformed};
use crate::front::lower::{Item, Result, unsupported};

impl Reader<'_, '_> {
    /// An instruction outside the functions. Arithmetic there was an `OpSpecConstantOp`.
    pub(super) fn declaration(&mut self, instruction: &Instruction) -> Result<Option<Item>> {
        let op = instruction.op();
        let item = match op {
            _ if op.is_type() || op == Op::TypeForwardPointer => {
                return self.declare_type(instruction).map(|()| None);
            }
            Op::Variable => return self.global(instruction),
            _ if op.is_constant() || op == Op::Undef => self.constant(instruction)?,
            Op::VectorShuffle | Op::CompositeExtract | Op::CompositeInsert => {
                self.specialized(instruction)?
            }
            _ if arithmetic::covers(op) => self.specialized(instruction)?,
            Op::DecorationGroup | Op::GroupDecorate | Op::GroupMemberDecorate => {
                return unsupported("a group of decorations");
            }
            _ if instruction.class.capabilities.is_empty() => {
                return malformed("an instruction is out of place");
            }
            _ => return unsupported("this instruction"),
        };
        self.note_workgroup_size(instruction, &item).map(|()| Some(item))
    }

    /// An instruction in a function. Returns its result, if it has one.
    pub(super) fn instruction(&mut self, instruction: &Instruction) -> Result<Option<Item>> {
        let (op, first) = (instruction.op(), instruction.id(0));
        let item = match op {
            _ if self.is_matrix_operation(instruction) => {
                return self.matrix_operation(instruction);
            }
            Op::FunctionCall => return self.call(instruction),
            Op::Variable => Item::Pointer(self.local(instruction)?),
            Op::Undef => self.lower.zero(self.shape(instruction.ty())?),
            Op::CopyObject | Op::CopyLogical | Op::ExpectKHR => self.item(first)?,
            Op::AssumeTrueKHR => return Ok(None),
            Op::CompositeConstruct => self.compose(instruction)?,
            Op::CompositeExtract => {
                let whole = self.item(first)?;
                self.path(instruction, &whole)?
                    .iter()
                    .try_fold(whole, |whole, &at| self.lower.part(&whole, at))?
            }
            Op::CompositeInsert => {
                let (part, whole) = (self.item(first)?, self.item(instruction.id(1))?);
                let path = self.path(instruction, &whole)?;
                self.lower.replace(&whole, &path, part)?
            }
            Op::VectorShuffle => self.shuffle(instruction)?,
            Op::Select if self.shape(instruction.ty())?.as_value().is_none() => {
                self.choose(instruction)?
            }
            Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended => {
                let args = [self.value(first)?, self.value(instruction.id(1))?];
                let parts = arithmetic::wide(&mut self.lower.emit, op, args)?;
                self.lower.compose(self.shape(instruction.ty())?, parts.map(Item::Value).into())?
            }
            Op::ExtInst => self.extended(instruction)?,
            _ if arithmetic::covers(op) => {
                let (ty, args) = (self.value_type(instruction.ty())?, self.operands(instruction)?);
                Item::Value(arithmetic::apply(
                    &mut self.lower.emit,
                    op,
                    &args,
                    ty,
                    self.has_glsl_modulus,
                )?)
            }
            _ if access::covers(op) => return self.access(instruction),
            _ if images::covers(op) => return self.image_operation(instruction),
            _ if device::covers(op) => return self.device_operation(instruction),
            _ if op.is_type() || op.is_constant() || op.is_annotation() || is_structure(op) => {
                return malformed("an instruction is out of place");
            }
            _ => return unsupported("this instruction"),
        };
        Ok(Some(item))
    }

    /// The operands of arithmetic. Only a cast or a choice may take a pointer, which we can't follow.
    fn operands(&self, instruction: &Instruction) -> Result<Values> {
        let is_pointer = |id| matches!(self.items.get(&id), Some(Item::Pointer(_)));
        if matches!(instruction.op(), Op::Bitcast | Op::ConvertPtrToU)
            && is_pointer(instruction.id(0))
        {
            return unsupported("the address of a part of a block");
        }
        self.values(instruction, 0)
    }

    pub(super) fn compose(&mut self, instruction: &Instruction) -> Result<Item> {
        let parts = instruction.ids(0).map(|id| self.item(id)).collect::<Result<_>>()?;
        self.lower.compose(self.shape(instruction.ty())?, parts)
    }

    /// The literal indices of an instruction, which must lead into an item.
    fn path(&self, instruction: &Instruction, whole: &Item) -> Result<Vec<u32>> {
        let Some(mut shape) = self.lower.shape_of(whole) else {
            return malformed("a pointer is no composite");
        };
        let step = |index: u64| {
            if shape.data.length().is_some_and(|length| index >= length.into()) {
                return malformed(format!("there is no part {index}"));
            }
            shape = shape.part(Some(index as u32))?;
            Ok(index as u32)
        };
        instruction.numbers().map(step).collect()
    }

    fn shuffle(&mut self, instruction: &Instruction) -> Result<Item> {
        let [first, second] = [self.value(instruction.id(0))?, self.value(instruction.id(1))?];
        let emit = &mut self.lower.emit;
        let counts = [first, second].map(|vector| u32::from(emit.ty(vector).rows));
        let lanes = instruction.numbers().map(|lane| match lane as u32 {
            // This lane may hold anything.
            u32::MAX => Ok(emit.extract(first, 0)),
            lane if lane < counts[0] => Ok(emit.extract(first, lane)),
            lane if lane - counts[0] < counts[1] => Ok(emit.extract(second, lane - counts[0])),
            lane => malformed(format!("there is no lane {lane}")),
        });
        let lanes: Values = lanes.collect::<Result<_>>()?;
        Ok(Item::Value(emit.vector(&lanes)))
    }

    /// A select between arrays or structs.
    fn choose(&mut self, instruction: &Instruction) -> Result<Item> {
        let chosen = self.lower.local("chosen", self.shape(instruction.ty())?)?;
        self.begin_if(instruction)?;
        self.lower.store(&chosen, &self.item(instruction.id(1))?)?;
        self.lower.emit.begin_else();
        self.lower.store(&chosen, &self.item(instruction.id(2))?)?;
        self.lower.emit.end();
        Ok(Item::Stored(chosen))
    }

    fn extended(&mut self, instruction: &Instruction) -> Result<Item> {
        let function = match (self.notes.imports.get(&instruction.id(0)), &instruction.operands[1])
        {
            (Some(Import::Glsl), &Operand::LiteralExtInstInteger(number)) => Std::from_u32(number),
            _ => None,
        };
        let ops = match function {
            Some(Std::Modf | Std::ModfStruct) => [Ir::ModfFraction, Ir::Trunc],
            Some(Std::Frexp | Std::FrexpStruct) => [Ir::FrexpSignificand, Ir::FrexpExponent],
            Some(function) => {
                let (args, ty) = (self.values(instruction, 2)?, self.value_type(instruction.ty())?);
                return arithmetic::extended(&mut self.lower.emit, function, &args, ty)
                    .map(Item::Value);
            }
            None => return malformed("there is no such function"),
        };
        // The second result goes through a pointer, or into a struct with the first.
        let (operand, shape) = (self.value(instruction.id(2))?, self.shape(instruction.ty())?);
        let destination = instruction.ids(3).next().map(|id| self.pointer(id)).transpose()?;
        let second =
            destination.as_ref().map_or_else(|| shape.part(Some(1)), |it| Ok(it.shape.clone()))?;
        let [main, other] = ops.map(|op| self.lower.emit.op(op, &[operand]));
        let other =
            self.lower.emit.convert(other, second.as_value().map_or(Scalar::I32, |ty| ty.scalar));
        match destination {
            Some(pointer) => {
                self.lower.store(&pointer, &Item::Value(other)).map(|()| Item::Value(main))
            }
            None => self.lower.compose(shape, vec![Item::Value(main), Item::Value(other)]),
        }
    }
}

/// Whether an opcode frames functions and blocks, or describes the module.
fn is_structure(op: Op) -> bool {
    op < Op::ExtInst
        || (Op::MemoryModel..=Op::Capability).contains(&op)
        || (Op::Function..=Op::FunctionEnd).contains(&op)
        || (Op::Phi..=Op::Label).contains(&op)
}
