//! Writes cooperative matrices.

use kerneline_ir::{Inst, MatrixOp, Memory, Scalar, Type};
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, CooperativeMatrixOperands as Flags, Op, StorageClass, Word};

use super::section::ids;
use super::{Result, Writer};
use crate::dialect::spirv::{OPCODES, spelling};

impl Writer<'_> {
    pub(super) fn declare_matrix_types(&mut self) -> Result {
        for (index, matrix) in (0..=u8::MAX).zip(&self.kernel.matrices) {
            self.globals.require(Capability::CooperativeMatrixKHR);
            let operands = [
                self.computed_type(matrix.element.into()),
                self.globals.number(matrix.scope as u32),
                self.unsigned_formula(&matrix.rows)?,
                self.unsigned_formula(&matrix.columns)?,
                self.globals.number(matrix.role.into()),
            ];
            let id = self.globals.intern(Op::TypeCooperativeMatrixKHR, None, ids(&operands));
            self.globals.value_types.insert(Scalar::Matrix(index).into(), id);
        }
        Ok(())
    }

    /// The type of a matrix's elements, or of another value's lanes.
    fn element(&self, ty: Type) -> Scalar {
        self.kernel.matrix(ty).map_or(ty.scalar, |matrix| matrix.element)
    }

    pub(super) fn matrix_operation(&mut self, inst: Inst, op: MatrixOp) -> Result<Word> {
        let kernel = self.kernel;
        let (args, ty) = (&kernel[inst].args, kernel[kernel[inst].results[0]].ty);
        let (first, x) = (kernel[args[0]].ty, self.all(args));
        let opcode = match op {
            MatrixOp::Splat => Some(Op::CompositeConstruct),
            MatrixOp::Scale => Some(Op::MatrixTimesScalar),
            MatrixOp::Each(op) => spelling(OPCODES, op, self.element(ty)),
            MatrixOp::Convert if first == ty => return Ok(x[0]),
            MatrixOp::Convert => {
                super::operations::conversion(self.element(first), self.element(ty))
            }
            MatrixOp::MulAdd { saturating } => {
                let types = [first, kernel[args[1]].ty, kernel[args[2]].ty, ty];
                let signed =
                    (0..4).filter(|&at| matches!(self.element(types[at]), Scalar::Sint(_)));
                let mut flags = Flags::from_bits_retain(signed.map(|at| 1 << at).sum());
                flags.set(Flags::SATURATING_ACCUMULATION_KHR, saturating);
                let operands = [ids(&x), vec![flags.into()]].concat();
                return Ok(self.compute_with(Op::CooperativeMatrixMulAddKHR, ty, operands));
            }
            MatrixOp::Length => {
                let matrix = self.globals.value_type(first);
                let length = self.compute(Op::CooperativeMatrixLengthKHR, Type::U32, &[matrix]);
                return Ok(self.convert(length, Type::U32, ty));
            }
            MatrixOp::Extract | MatrixOp::Insert => {
                // Only a pointer takes an index that is no literal.
                let types = [first, self.element(first).into()].map(|it| self.computed_type(it));
                let copy = self.local(types[0]);
                self.effect(Op::Store, ids(&[copy, x[0]]));
                let pointer = self.globals.pointer_type(StorageClass::Function, types[1]);
                let element = self.emit(Op::AccessChain, pointer, ids(&[copy, x[1]]));
                let Some(&new) = x.get(2) else {
                    return Ok(self.compute(Op::Load, ty, &[element]));
                };
                self.effect(Op::Store, ids(&[element, new]));
                return Ok(self.compute(Op::Load, ty, &[copy]));
            }
        };
        match opcode {
            Some(opcode) => Ok(self.compute(opcode, ty, &x)),
            None => self.lacks("this operation on a cooperative matrix"),
        }
    }

    /// The operands of a load or a store.
    pub(super) fn matrix_transfer(&mut self, inst: Inst, memory: Memory) -> Result<Vec<Operand>> {
        let kernel = self.kernel;
        let (address, args) = kernel[inst].args.split_at(kernel.address(inst).len());
        let element = kernel.data_at(memory, address).and_then(|(ty, _)| ty.as_value());
        let (Some(element), &[ref matrix @ .., stride, layout]) = (element, args) else {
            return self.lacks("a cooperative matrix in an array of structs");
        };
        let layout = match kerneline_ir::ConstExpr::of(kernel, layout) {
            Some(formula) => self.formula(&formula)?,
            None => return self.lacks("a matrix layout that is no constant"),
        };
        let element = self.globals.value_type(element);
        let start = [vec![self.pointer(memory, address, element)], self.all(matrix)].concat();
        let shape = [layout, self.value(stride)];
        Ok([ids(&start), ids(&shape), self.memory_operands(inst, memory, !matrix.is_empty())]
            .concat())
    }
}
