//! Cooperative matrices. The IR knows their types and their effects, and not their values.

use kerneline_ir::{
    Constant, DeviceAccess, DeviceOp, InstKind, MatrixOp, MatrixType, Op as Ir, Scalar, Type, Value,
};
use rspirv::dr::Operand;
use rspirv::spirv::{CooperativeMatrixOperands as Flags, Op};

use super::binary::Instruction;
use super::{Reader, arithmetic, malformed};
use crate::dialect::spirv::{OPCODES, meaning};
use crate::front::lower::{Item, Result, unsupported};

impl Reader<'_, '_> {
    pub(super) fn matrix_type(&mut self, instruction: &Instruction) -> Result<Type> {
        let element = self.value_type(instruction.id(0))?;
        let is_number =
            element.is_scalar() && (element.scalar.is_int() || element.scalar.is_float());
        let (Ok(role @ 0..=2), true) = (u8::try_from(self.number(instruction.id(4))?), is_number)
        else {
            return malformed("there is no such type");
        };
        let (rows, columns) = (self.formula(instruction.id(2))?, self.formula(instruction.id(3))?);
        let matrix = MatrixType {
            element: element.scalar,
            scope: self.scope(instruction.id(1))?,
            rows,
            columns,
            role,
        };
        let ty = self.lower.emit.kernel.matrix_type(matrix);
        ty.map_or_else(|| unsupported("a module with so many types of cooperative matrix"), Ok)
    }

    /// The type of the elements, if it is that of a cooperative matrix.
    fn element(&self, ty: Type) -> Option<Scalar> {
        Some(self.lower.emit.kernel.matrix(ty)?.element)
    }

    pub(super) fn is_matrix_operation(&self, instruction: &Instruction) -> bool {
        let op = instruction.op();
        let gives_one =
            || self.value_type(instruction.ty()).is_ok_and(|ty| self.element(ty).is_some());
        (Op::CooperativeMatrixLoadKHR..=Op::CooperativeMatrixLengthKHR).contains(&op)
            || (!self.lower.emit.kernel.matrices.is_empty()
                && (op == Op::CompositeConstruct || arithmetic::covers(op))
                && gives_one())
    }

    /// The matrix that has an instruction's operand in every element.
    pub(super) fn matrix_of(&mut self, instruction: &Instruction, ty: Type) -> Result<Item> {
        let element = self.value(instruction.id(0))?;
        let emit = &mut self.lower.emit;
        Ok(Item::Value(match emit.kernel.as_constant(element).map(Constant::bits) {
            Some([0]) => emit.constant(Constant::zero(ty)),
            _ => emit.device(DeviceOp::Matrix(MatrixOp::Splat), &[element], ty),
        }))
    }

    pub(super) fn matrix_operation(&mut self, instruction: &Instruction) -> Result<Option<Item>> {
        let opcode = instruction.op();
        if matches!(opcode, Op::CooperativeMatrixLoadKHR | Op::CooperativeMatrixStoreKHR) {
            return Ok(self.matrix_transfer(instruction)?.map(Item::Value));
        }
        let ty = self.value_type(instruction.ty())?;
        if opcode == Op::CooperativeMatrixLengthKHR {
            let (matrix, emit) = (self.value_type(instruction.id(0))?, &mut self.lower.emit);
            let zero = emit.constant(Constant::zero(matrix));
            let length = emit.device(DeviceOp::Matrix(MatrixOp::Length), &[zero], Type::I32);
            return Ok(Some(Item::Value(emit.convert(length, Scalar::U32))));
        }
        let args = self.values(instruction, 0)?;
        let elements =
            args.iter().map(|&arg| self.lower.emit.ty(arg)).chain([ty]).map(|ty| self.element(ty));
        let elements = Vec::from_iter(elements.flatten());
        // The IR takes each sign from the type.
        let op =
            match (opcode, meaning(OPCODES, opcode), arithmetic::conversion(opcode), &elements[..])
            {
                (Op::CompositeConstruct, ..) => return self.matrix_of(instruction, ty).map(Some),
                (Op::MatrixTimesScalar, ..) => MatrixOp::Scale,
                (Op::CooperativeMatrixMulAddKHR, ..) => mul_add(instruction, &elements)?,
                (
                    _,
                    Some((op @ (Ir::Add | Ir::Sub | Ir::Mul | Ir::Div | Ir::Neg), operands)),
                    ..,
                ) if elements.iter().all(|&it| operands.include(it)) => MatrixOp::Each(op),
                (_, _, Some((from, to)), &[old, new]) if from.include(old) && to.include(new) => {
                    MatrixOp::Convert
                }
                _ => return unsupported("this operation on a cooperative matrix"),
            };
        Ok(Some(Item::Value(self.lower.emit.device(DeviceOp::Matrix(op), &args, ty))))
    }

    fn matrix_transfer(&mut self, instruction: &Instruction) -> Result<Option<Value>> {
        let pointer = self.pointer(instruction.id(0))?;
        self.heed_memory_operands(instruction, &pointer)?;
        let is_store = instruction.op() == Op::CooperativeMatrixStoreKHR;
        let (place, at) = (pointer.plain_place()?, 1 + usize::from(is_store));
        if instruction.id(at + 1) == 0 {
            return unsupported("a cooperative matrix without a stride");
        }
        let mut args = place.address.clone();
        args.extend(is_store.then(|| self.value(instruction.id(1))).transpose()?);
        let [layout, stride] =
            [self.value(instruction.id(at))?, self.value(instruction.id(at + 1))?];
        let emit = &mut self.lower.emit;
        args.extend([emit.convert(stride, Scalar::U32), emit.convert(layout, Scalar::I32)]);
        if is_store {
            emit.effect(
                InstKind::Device(DeviceOp::Access(place.memory, DeviceAccess::MatrixStore)),
                &args,
            );
            return Ok(None);
        }
        let (load, ty) = (
            DeviceOp::Access(place.memory, DeviceAccess::MatrixLoad),
            self.value_type(instruction.ty())?,
        );
        Ok(Some(self.lower.emit.device(load, &args, ty)))
    }
}

/// `elements` are those of the three operands and of the result.
fn mul_add(instruction: &Instruction, elements: &[Scalar]) -> Result<MatrixOp> {
    let flags = match instruction.operands.get(3) {
        Some(&Operand::CooperativeMatrixOperands(flags)) => flags,
        _ => Flags::empty(),
    };
    let is_stated = |(at, element): (usize, &Scalar)| {
        (flags.bits() >> at & 1 == 1) == matches!(element, Scalar::Sint(_))
    };
    if !elements.iter().enumerate().all(is_stated) {
        return unsupported("a product that takes elements with another sign than their own");
    }
    Ok(MatrixOp::MulAdd { saturating: flags.contains(Flags::SATURATING_ACCUMULATION_KHR) })
}
