//! The built-in functions that are more than one pure operation.

use kerneline_ir::{
    DeviceOp, Diagnostic, InstKind, MatrixOp, Op, Place, Precision, Scalar, Space, Value, Values,
};

use super::Lowering;
use super::place::Reference;
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Expr, ExprData, Intrinsic, Split};

impl Lowering<'_, '_> {
    /// Evaluates `call`, and gives its result if it has one.
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: &Intrinsic,
        operands: &[Expr],
        call: &ExprData,
    ) -> Result<Option<Value>> {
        self.b.span = call.span;
        Ok(match intrinsic {
            Intrinsic::Barrier(barrier) => {
                self.b.barrier(*barrier);
                None
            }
            // The new element may be the result of a call that changes the matrix.
            Intrinsic::Device(op @ DeviceOp::Matrix(MatrixOp::Insert)) => {
                let (index, element) = (self.value(operands[1])?, self.value(operands[2])?);
                let values = [self.value(operands[0])?, index, element];
                self.emit(InstKind::Device(op.clone()), &values, call)
            }
            &Intrinsic::Access(access) => {
                let (Place { memory, mut address }, values) =
                    self.access(operands, access.operands(), call)?;
                address.extend(values);
                self.emit(InstKind::Device(DeviceOp::Access(memory, access)), &address, call)
            }
            Intrinsic::Pair => None,
            Intrinsic::Device(op) => {
                let values = self.values(operands)?;
                self.emit(InstKind::Device(op.clone()), &values, call)
            }
            Intrinsic::Split(split) => self.split(*split, operands, call)?,
            Intrinsic::Sample(op) => {
                let Place { memory, mut address } = self.place(operands[0])?;
                for &operand in &operands[1..] {
                    self.flatten(operand, &mut address)?;
                }
                self.emit(InstKind::Sample(memory, *op), &address, call)
            }
            Intrinsic::Size => {
                let (place, _) = self.access(operands, 0, call)?;
                Some(self.b.size(&place))
            }
            Intrinsic::Load => {
                let (place, _) = self.access(operands, 0, call)?;
                Some(self.read(&Reference::Memory(place))?)
            }
            Intrinsic::Store => {
                let (place, texel) = self.access(operands, 1, call)?;
                self.b.store(&place, texel[0]);
                None
            }
            Intrinsic::Atomic(op) => {
                let (place, values) = self.access(operands, op.operands(), call)?;
                Some(self.b.atomic(*op, &place, &values))
            }
        })
    }

    fn emit(&mut self, kind: InstKind, operands: &[Value], call: &ExprData) -> Option<Value> {
        self.b.span = call.span;
        let inst = self.b.effect(kind, operands);
        Some(self.b.kernel.add_result(
            inst,
            call.ty.as_value()?,
            call.precision.unwrap_or_default(),
        ))
    }

    /// Adds an operand's value, or those of its elements: the offsets of `textureGatherOffsets`.
    fn flatten(&mut self, operand: Expr, values: &mut Values) -> Result<()> {
        let ty = &self.program.exprs[operand].ty;
        if ty.as_value().is_some() {
            return self.value(operand).map(|value| values.push(value));
        }
        let array = self.reference(operand)?;
        self.for_each_value(ty, &mut Vec::new(), &mut |this, path| {
            this.read(&array.clone().at(path[0])).map(|value| values.push(value))
        })
    }

    /// The place that all but the last `written` operands address, and the values of those.
    fn access(
        &mut self,
        operands: &[Expr],
        written: usize,
        call: &ExprData,
    ) -> Result<(Place, Values)> {
        let (address, written) = operands[1..].split_at(operands.len() - 1 - written);
        let mut place = self.place(operands[0])?;
        place.address.extend(self.values(address)?);
        let values = self.values(written)?;
        let data = &self.b.kernel[place.memory];
        if data.space == Space::Image && data.qualifiers.readonly && !values.is_empty() {
            return Err(Diagnostic::error(
                call.span,
                format!("`{}` is `readonly`, so it can't be written", data.name),
            ));
        }
        self.b.span = call.span;
        Ok((place, values))
    }

    fn split(&mut self, split: Split, operands: &[Expr], call: &ExprData) -> Result<Option<Value>> {
        let (inputs, outputs) = operands.split_at(split.inputs());
        let x = self.values(inputs)?;
        let targets =
            outputs.iter().map(|&output| self.target(output)).collect::<Result<Vec<_>>>()?;
        self.b.span = call.span;
        let precision = call.precision.unwrap_or(Precision::High);
        let mut op = |op, operands: &[Value]| self.b.op_at(precision, op, operands);
        let (result, first) = match split {
            Split::Modf => (op(Op::ModfFraction, &x), op(Op::Trunc, &x)),
            Split::Frexp => (op(Op::FrexpSignificand, &x), op(Op::FrexpExponent, &x)),
            Split::MulExtended => (op(Op::Mul, &x), op(Op::MulHigh, &x)),
            Split::AddCarry => {
                let sum = op(Op::Add, &x);
                let wrapped = op(Op::Lt, &[sum, x[0]]);
                (sum, op(Op::Convert(Scalar::U32), &[wrapped]))
            }
            Split::SubBorrow => {
                let wrapped = op(Op::Lt, &x);
                (op(Op::Sub, &x), op(Op::Convert(Scalar::U32), &[wrapped]))
            }
        };
        // The low half of a product goes to a second output.
        targets.iter().zip([first, result]).for_each(|(target, value)| self.write(target, value));
        Ok(Some(result))
    }
}
