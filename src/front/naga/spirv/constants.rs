//! Constants. Specialization constants get their values here, and become ordinary ones.

use kerneline_ir::{Constant, Kernel, Op as IrOp, Scalar, Type, Value};
use spirv::{BuiltIn, Op, Word};

use super::binary::Instruction;
use super::declarations::Declarations;
use super::{arithmetic, malformed, notes};
use crate::Frozen;
use crate::front::naga::emitter::Emitter;
use crate::front::naga::{Result, invalid, unsupported};
use crate::input::known;

impl Declarations<'_> {
    pub(super) fn constant(&mut self, instruction: &Instruction) -> Result {
        let ([ty, id], rest) = instruction.split()?;
        self.define(id)?;
        if self.notes.of(id).builtin == Some(BuiltIn::WorkgroupSize) {
            self.workgroup_size = Some(id);
        }
        let value_type = self.shape(ty)?.as_value().filter(|ty| !ty.is_matrix());
        let value = match (instruction.op, value_type) {
            (Op::ConstantNull | Op::Undef, Some(ty)) => Constant::zero(ty),
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => true.into(),
            (Op::ConstantFalse | Op::SpecConstantFalse, _) => false.into(),
            (Op::Constant | Op::SpecConstant, Some(ty)) if ty.is_scalar() => {
                let bits = rest.iter().take(2).rfold(0, |high, &low| high << 32 | u64::from(low));
                Constant::from_bits(ty, [bits])
            }
            (Op::ConstantComposite | Op::SpecConstantComposite, Some(ty)) => {
                let lanes = rest.iter().map(|&lane| Ok(self.value(lane)?.bits()[0]));
                Constant::from_bits(ty, lanes.collect::<Result<Vec<_>>>()?)
            }
            (Op::SpecConstantOp, Some(ty)) => self.evaluate(rest, ty)?,
            (Op::ConstantNull | Op::Undef, None) => return self.write(Op::ConstantNull, &[ty, id]),
            (Op::ConstantComposite | Op::SpecConstantComposite, None) => {
                return self.write(Op::ConstantComposite, instruction.operands);
            }
            _ => return instruction.refuse(),
        };
        if Some(value.ty()) != value_type {
            return malformed(format!("the constant %{id} has the wrong type"));
        }
        let value = self.specialize(id, value)?;
        self.write_value(ty, id, value)
    }

    /// What the user has set a specialization constant to, by its name or its `SpecId`, or else `default`.
    fn specialize(&mut self, id: Word, default: Constant) -> Result<Constant> {
        let Some(spec_id) = self.notes.of(id).spec_id else { return Ok(default) };
        // glslang gives the workgroup size a nameless twin of a named constant.
        let names = self.notes.names_of_spec_id(spec_id);
        let mut chosen = None;
        for (name, text) in self.set {
            if name.parse() == Ok(spec_id) || names.contains(name) {
                chosen = Some(known::parse(name, text, default.ty()).or_else(invalid)?);
                self.taken.push(name.clone());
            }
        }
        Ok(chosen.unwrap_or_else(|| {
            let frozen =
                Frozen { name: names.first().cloned(), id: Some(spec_id), value: default.clone() };
            self.frozen.entry(spec_id).or_insert(frozen);
            default
        }))
    }

    fn write(&mut self, op: Op, operands: &[Word]) -> Result {
        self.types_of.insert(operands[1], operands[0]);
        self.section.push(op, operands);
        Ok(())
    }

    pub(super) fn write_value(&mut self, ty: Word, id: Word, value: Constant) -> Result {
        let bits = value.bits()[0];
        match value.ty().scalar {
            _ if value.ty().is_vector() => {
                let mut operands = vec![ty, id];
                for lane in (0..).map_while(|lane| value.part(lane)) {
                    let lane_id = self.fresh_id();
                    self.write_value(self.data(ty)?.lane, lane_id, lane)?;
                    operands.push(lane_id);
                }
                self.write(Op::ConstantComposite, &operands)
            }
            Scalar::Bool if bits == 0 => self.write(Op::ConstantFalse, &[ty, id]),
            Scalar::Bool => self.write(Op::ConstantTrue, &[ty, id]),
            Scalar::F64 => self.write(Op::Constant, &[ty, id, bits as Word, (bits >> 32) as Word]),
            _ => self.write(Op::Constant, &[ty, id, bits as Word]),
        }?;
        self.values.insert(id, value);
        Ok(())
    }

    fn value(&self, id: Word) -> Result<&Constant> {
        self.values.get(&id).map_or_else(|| malformed(format!("%{id} is no constant number")), Ok)
    }

    pub(super) fn integer(&self, id: Word) -> Result<u32> {
        let number = self.value(id)?.as_int();
        number.map_or_else(|| malformed(format!("%{id} is no integer")), |it| Ok(it as u32))
    }

    /// The result of an `OpSpecConstantOp`.
    fn evaluate(&self, operands: &[Word], ty: Type) -> Result<Constant> {
        let Some((Some(op), operands)) =
            operands.split_first().map(|(&op, rest)| (Op::from_u32(op), rest))
        else {
            return malformed("an `OpSpecConstantOp` has no operation");
        };
        let ids = match op {
            Op::CompositeExtract => 1,
            Op::CompositeInsert | Op::VectorShuffle => 2,
            _ => operands.len(),
        };
        let (ids, literals) = operands.split_at(ids.min(operands.len()));
        let mut kernel = Kernel::new("constant");
        let emit = &mut Emitter::new(&mut kernel, false);
        let args = ids.iter().map(|&id| Ok(emit.constant(self.value(id)?.clone())));
        let args: Vec<Value> = args.collect::<Result<_>>()?;
        let result = match (op, &args[..], literals) {
            (Op::CompositeExtract, &[vector], &[lane]) => emit.extract(vector, lane),
            (Op::CompositeInsert, &[part, vector], &[lane]) => {
                let lane = emit.constant(lane);
                emit.op(IrOp::Insert, &[vector, lane, part])
            }
            (Op::VectorShuffle, ..) => {
                let lanes: Vec<_> = args.iter().flat_map(|&vector| emit.lanes(vector)).collect();
                let picked =
                    literals.iter().filter_map(|&at| lanes.get(at as usize).or(lanes.first()));
                emit.vector(&picked.copied().collect::<Vec<_>>())
            }
            (Op::Select, ..) => emit.op(IrOp::Select, &args),
            _ if arithmetic::covers(op) => arithmetic::apply(emit, op, &args, ty)?,
            _ => return unsupported(format!("`Op{op:?}` on specialization constants")),
        };
        let undefined =
            || invalid(format!("`Op{op:?}` has no result for these specialization constants"));
        emit.kernel.as_constant(result).cloned().map_or_else(undefined, Ok)
    }

    pub(super) fn workgroup(&self, entry: Word) -> Result<[u32; 3]> {
        let mut size = None;
        for mode in self.notes.modes.iter().filter(|mode| mode.operands.first() == Some(&entry)) {
            size = match notes::local_size(mode)? {
                Some(([x, y, z], true)) => {
                    Some([self.integer(x)?, self.integer(y)?, self.integer(z)?])
                }
                stated => stated.map(|(size, _)| size).or(size),
            };
        }
        if let Some(id) = self.workgroup_size {
            size = <[u64; 3]>::try_from(self.value(id)?.bits())
                .ok()
                .map(|it| it.map(|axis| axis as u32));
        }
        size.map_or_else(|| malformed("the entry point has no workgroup size"), Ok)
    }
}
