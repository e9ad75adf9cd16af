//! Declares specialization constants, and the formulas of them that sizes are.

use kerneline_ir::{ConstExpr, Constant, Memory, Op as Ir, Scalar, Type};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, Op, Word};

use super::operations::conversion;
use super::section::{ids, literal};
use super::{Result, Writer};
use crate::dialect::spirv::{OPCODES, spelling};

impl Writer<'_> {
    pub(super) fn declare_override(&mut self, memory: Memory, id: Option<u32>) -> Result<Word> {
        let data = &self.kernel[memory];
        let Some(default) = data.initial.first() else {
            return self.lacks(format!("the override `{}`, which has no default,", data.name));
        };
        let (op, operands) = match default.as_bool() {
            Some(true) => (Op::SpecConstantTrue, Vec::new()),
            Some(false) => (Op::SpecConstantFalse, Vec::new()),
            None => (Op::SpecConstant, vec![literal(default)]),
        };
        let ty = self.computed_type(default.ty());
        let constant = self.globals.declare(op, Some(ty), operands);
        if let Some(id) = id {
            self.globals.decorate(constant, Decoration::SpecId, Some(id.into()));
        }
        self.name(constant, None, &data.name);
        Ok(constant)
    }

    /// A constant that has the formula's value once the host has specialized the module.
    pub(super) fn formula(&mut self, formula: &ConstExpr) -> Result<Word> {
        let (op, operands) = match formula {
            ConstExpr::Constant(constant) => return Ok(self.globals.constant(constant)),
            ConstExpr::Override(memory) => return Ok(self.variables[memory].id),
            ConstExpr::Op(op, operands) => (*op, operands),
        };
        if let Some(&id) = self.formulas.get(formula) {
            return Ok(id);
        }
        let (ty, first) = (self.formula_type(formula), self.formula_type(&operands[0]));
        let x = operands.iter().map(|it| self.formula(it)).collect::<Result<Vec<_>>>()?;
        let id = self.formula_step(op, ty, first, &x)?;
        self.formulas.insert(formula.clone(), id);
        Ok(id)
    }

    fn formula_type(&self, formula: &ConstExpr) -> Type {
        formula.ty(self.kernel).expect("the verifier has checked it")
    }

    fn formula_step(&mut self, op: Ir, ty: Type, first: Type, x: &[Word]) -> Result<Word> {
        let mut number = |ty, number| self.globals.constant(&Constant::splat(ty, number));
        let (opcode, operands) = match op {
            Ir::Convert(_) | Ir::Bitcast(_) if first == ty => return Ok(x[0]),
            Ir::Convert(_) if first == Type::BOOL => {
                (Op::Select, vec![x[0], number(ty, 1), number(ty, 0)])
            }
            Ir::Convert(_) if ty == Type::BOOL => (Op::INotEqual, vec![x[0], number(first, 0)]),
            // A sum may have the other sign, and no cast is allowed here.
            Ir::Convert(_) | Ir::Bitcast(_) if first.scalar.bits() == ty.scalar.bits() => {
                (Op::IAdd, vec![x[0], number(ty, 0)])
            }
            // Before SPIR-V 1.4 there is no `UConvert` here, and it never gives a signed type.
            Ir::Convert(_)
                if let Scalar::Uint(width) = first.scalar
                    && ty.scalar.is_int() =>
            {
                let mask = number(ty, (u64::MAX >> (64 - first.scalar.bits())) as i64);
                let signed = first.with_scalar(Scalar::Sint(width));
                (Op::BitwiseAnd, vec![self.formula_step(op, ty, signed, x)?, mask])
            }
            Ir::Convert(_) if let Some(opcode) = conversion(first.scalar, ty.scalar) => {
                (opcode, x.to_vec())
            }
            Ir::Select => (Op::Select, x.to_vec()),
            Ir::Min | Ir::Max => {
                let test = if op == Ir::Min { Ir::Lt } else { Ir::Gt };
                (Op::Select, vec![self.formula_step(test, Type::BOOL, first, x)?, x[0], x[1]])
            }
            _ => match spelling(OPCODES, op, first.scalar) {
                Some(opcode) if !(Op::BitFieldInsert..=Op::BitCount).contains(&opcode) => {
                    (opcode, x.to_vec())
                }
                _ => return self.lacks(format!("a size that depends on `{}`", op.name())),
            },
        };
        let (ty, opcode) = (self.computed_type(ty), Operand::LiteralSpecConstantOpInteger(opcode));
        Ok(self.globals.intern(
            Op::SpecConstantOp,
            Some(ty),
            [vec![opcode], ids(&operands)].concat(),
        ))
    }

    /// A formula of either sign as a `u32`.
    pub(super) fn unsigned_formula(&mut self, formula: &ConstExpr) -> Result<Word> {
        let id = self.formula(formula)?;
        self.formula_step(Ir::Convert(Scalar::U32), Type::U32, self.formula_type(formula), &[id])
    }

    /// `LocalSizeId` needs a feature of Vulkan 1.3, so only an input that has it gets it.
    pub(super) fn workgroup_size(&mut self, function: Word) -> Result {
        let kernel = self.kernel;
        let has_ids = self.input.has_size_ids && self.version >= self.input.version;
        if !has_ids {
            self.mode(function, ExecutionMode::LocalSize, &kernel.workgroup);
        }
        if !has_ids && !kernel.has_open_workgroup() {
            return Ok(());
        }
        let axes = kernel.open_workgroup.iter().zip(kernel.workgroup).map(|axis| match axis {
            (Some(formula), _) => self.unsigned_formula(formula),
            (None, size) => Ok(self.globals.number(size)),
        });
        let axes = axes.collect::<Result<Vec<_>>>()?;
        if has_ids {
            let operands =
                [vec![Operand::IdRef(function), ExecutionMode::LocalSizeId.into()], ids(&axes)];
            let mode = Instruction::new(Op::ExecutionModeId, None, None, operands.concat());
            self.globals.module.execution_modes.push(mode);
            return Ok(());
        }
        let ty = self.globals.value_type(Type::vector(Scalar::U32, 3));
        let size = self.globals.declare(Op::SpecConstantComposite, Some(ty), ids(&axes));
        self.globals.decorate(size, Decoration::BuiltIn, Some(BuiltIn::WorkgroupSize.into()));
        Ok(())
    }
}
