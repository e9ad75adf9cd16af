//! Writes loads, stores and atomics. No index gets a clamp, since WebGPU adds those.

use std::collections::BTreeSet;

use kerneline_ir::{
    AtomicOp, DataType, Inst, InstKind, Kernel, Memory, Scalar, Space, Type, Value,
};
use naga::{AtomicFunction, BinaryOperator, Block, Expression, PredeclaredType, Statement};

use super::types::scalar;
use super::{Expr, Result, Writer};
use crate::back::legalize::field;
use crate::dialect::{Field, wgsl::Origin};

/// What must be declared as `atomic`. In WGSL only that is coherent between workgroups.
pub(super) fn atomic_fields(kernel: &Kernel, origin: Option<&Origin>) -> BTreeSet<Field> {
    let needs_it = |&inst: &Inst| match kernel[inst].kind {
        InstKind::Atomic(..) => true,
        InstKind::Load(memory) | InstKind::Store(memory) => {
            let data = &kernel[memory];
            let is_coherent = data.is_storage() && data.is_volatile() && !data.qualifiers.readonly;
            origin.is_none() && is_coherent && !data.ty.holds(&|scalar| scalar != Scalar::U32)
        }
        _ => false,
    };
    let fields = kernel.walk(kernel.body).filter(needs_it).filter_map(|inst| field(kernel, inst));
    fields.chain(origin.into_iter().flat_map(|it| it.atomics.iter().cloned())).collect()
}

impl Writer<'_> {
    /// The part at an index. A constant beyond `length`, the least that there may be, would be an error.
    pub(super) fn element(&mut self, base: Expr, index: Value, length: Option<u32>) -> Expr {
        match self.kernel.as_int(index) {
            Some(known) if (0..length.map_or(i32::MAX.into(), i64::from)).contains(&known) => {
                self.part(base, known as u32)
            }
            _ => {
                let index = self.opaque(index);
                self.expr(Expression::Access { base, index })
            }
        }
    }

    /// What an access leads to: a pointer, or a part of a table.
    fn place(&mut self, inst: Inst, memory: Memory) -> Expr {
        let (kernel, variable) = (self.kernel, &self.variables[&memory]);
        let (mut place, mut is_unwrapped, mut ty) =
            (variable.expr, variable.is_unwrapped, kernel[memory].ty.clone());
        for &index in kernel.address(inst) {
            let length = match (&kernel[memory].space, &ty) {
                // Else the element would be a constant.
                (Space::Table, _)
                    if kernel.address(inst).iter().all(|&it| kernel.as_constant(it).is_some()) =>
                {
                    Some(0)
                }
                (Space::Shared, DataType::Array(_, None)) => Some(1),
                _ => ty.length(),
            };
            if !std::mem::take(&mut is_unwrapped) {
                place = self.element(place, index, length);
            }
            ty = ty.step(kernel.as_int(index)).expect("the verifier has followed this address");
        }
        place
    }

    pub(super) fn load(&mut self, inst: Inst, memory: Memory) -> Result<Expr> {
        let (data, ty) = (&self.kernel[memory], self.kernel[self.kernel[inst].results[0]].ty);
        if data.space == Space::Image {
            return self.read_texel(inst, memory);
        }
        let pointer = self.place(inst, memory);
        Ok(match data.space {
            Space::Table if data.ty.as_value().is_some() => {
                self.through_variable("constant", pointer, ty)
            }
            Space::Table | Space::Override { .. } => pointer,
            _ if self.barriers.uniform_loads.contains(inst) => {
                let ty = self.value_type(ty);
                let result = self.result(Expression::WorkGroupUniformLoadResult { ty });
                self.push(Statement::WorkGroupUniformLoad { pointer, result });
                result
            }
            _ => self.read(pointer),
        })
    }

    pub(super) fn store(&mut self, inst: Inst, memory: Memory) -> Result {
        let value = self.value(*self.kernel[inst].args.last().expect("a store has a value"));
        if self.kernel[memory].space == Space::Image {
            return self.write_texel(inst, memory, value);
        }
        let pointer = self.place(inst, memory);
        self.push(Statement::Store { pointer, value });
        Ok(())
    }

    pub(super) fn size(&mut self, inst: Inst, memory: Memory) -> Result<Expr> {
        let kernel = self.kernel;
        let length = match kernel.data_at(memory, kernel.address(inst)).map(|it| it.0) {
            Some(DataType::Image(_)) => return self.texture_size(memory, None),
            Some(DataType::Array(_, None)) if kernel[memory].is_storage() => {
                let array = self.place(inst, memory);
                self.expr(Expression::ArrayLength(array))
            }
            _ => return self.lacks("the length of this array"),
        };
        Ok(self.convert(length, Scalar::I32))
    }

    /// The old value, if anything uses it.
    pub(super) fn atomic(
        &mut self,
        inst: Inst,
        memory: Memory,
        op: AtomicOp,
    ) -> Result<Option<Expr>> {
        let (kernel, data) = (self.kernel, &self.kernel[inst]);
        let (operands, ty) = (&data.args[kernel.address(inst).len()..], kernel[data.results[0]].ty);
        if kernel[memory].space == Space::Image {
            return self.lacks("an atomic on a texel");
        }
        let (pointer, value) = (self.place(inst, memory), self.value(operands[operands.len() - 1]));
        let is_used = self.uses[data.results[0]] > 0;
        let fun = match op {
            // The IR has these two as updates.
            AtomicOp::Or if is_used && kernel.as_int(operands[0]) == Some(0) => {
                return Ok(Some(self.read(pointer)));
            }
            AtomicOp::Exchange if !is_used => {
                self.push(Statement::Store { pointer, value });
                return Ok(None);
            }
            AtomicOp::CompareExchange => {
                return Ok(Some(self.swap(pointer, operands[0], value, ty)));
            }
            AtomicOp::Add => AtomicFunction::Add,
            AtomicOp::Sub => AtomicFunction::Subtract,
            AtomicOp::Min => AtomicFunction::Min,
            AtomicOp::Max => AtomicFunction::Max,
            AtomicOp::And => AtomicFunction::And,
            AtomicOp::Or => AtomicFunction::InclusiveOr,
            AtomicOp::Xor => AtomicFunction::ExclusiveOr,
            AtomicOp::Exchange => AtomicFunction::Exchange { compare: None },
            _ => return self.lacks("this atomic"),
        };
        let ty = self.value_type(ty);
        let result =
            is_used.then(|| self.result(Expression::AtomicResult { ty, comparison: false }));
        self.push(Statement::Atomic { pointer, fun, value, result });
        Ok(result)
    }

    /// WGSL's compare-and-swap may fail for no reason, so it is repeated until it has one.
    fn swap(&mut self, pointer: Expr, expected: Value, value: Expr, ty: Type) -> Expr {
        let outcome = PredeclaredType::AtomicCompareExchangeWeakResult(scalar(ty.scalar));
        let (outcome, found) =
            (self.module.generate_predeclared_type(outcome), self.local("found", ty));
        let expected = self.value(expected);
        let body = self.statements(|this| {
            let result = this.result(Expression::AtomicResult { ty: outcome, comparison: true });
            let fun = AtomicFunction::Exchange { compare: Some(expected) };
            this.push(Statement::Atomic { pointer, fun, value, result: Some(result) });
            let [old, has_swapped] = [0, 1].map(|member| this.part(result, member));
            this.push(Statement::Store { pointer: found, value: old });
            let differs = this.binary(BinaryOperator::NotEqual, old, expected);
            let is_done = this.binary(BinaryOperator::InclusiveOr, has_swapped, differs);
            this.when(is_done, |this| this.push(Statement::Break));
        });
        self.push(Statement::Loop { body, continuing: Block::new(), break_if: None });
        self.read(found)
    }
}
