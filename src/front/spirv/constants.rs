//! Constants, specialization constants and the workgroup's size.

use kerneline_ir::{ConstExpr, Constant, MemoryData, Scalar, Space, Type, Value};
use rspirv::dr::Operand;
use rspirv::spirv::{BuiltIn, ExecutionMode, Op};

use super::binary::Instruction;
use super::{Reader, malformed};
use crate::Frozen;
use crate::dialect::spirv::MODES;
use crate::front::lower::{Item, Result, invalid, unsupported};
use crate::input::known;

impl Reader<'_, '_> {
    pub(super) fn constant(&mut self, instruction: &Instruction) -> Result<Item> {
        let shape = self.shape(instruction.ty())?;
        let is_number = |ty: &Type| ty.is_scalar() && (ty.scalar.is_int() || ty.scalar.is_float());
        let value = match (instruction.op(), shape.as_value().filter(is_number)) {
            (Op::ConstantNull | Op::Undef, _) => return Ok(self.lower.zero(shape)),
            (Op::ConstantComposite | Op::SpecConstantComposite, _) => {
                return match shape.as_value() {
                    Some(ty @ Type { scalar: Scalar::Matrix(_), .. }) => {
                        self.matrix_of(instruction, ty)
                    }
                    _ => self.compose(instruction),
                };
            }
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => true.into(),
            (Op::ConstantFalse | Op::SpecConstantFalse, _) => false.into(),
            (Op::Constant | Op::SpecConstant, Some(ty)) => {
                Constant::from_bits(ty, instruction.numbers())
            }
            (Op::Constant | Op::SpecConstant, None) => {
                return malformed("a constant's type is no number");
            }
            _ => return unsupported("this constant"),
        };
        self.specialize(instruction, value).map(Item::Value)
    }

    /// What the user has set a specialization constant to, by its name or its `SpecId`. Any other
    /// stays open for Vulkan, and gets its default for GL.
    fn specialize(&mut self, instruction: &Instruction, default: Constant) -> Result<Value> {
        let note = self.notes.of(instruction.result());
        let Some(id) = note.spec_id else { return Ok(self.lower.emit.constant(default)) };
        // glslang gives the workgroup size a nameless twin of a named constant.
        let (names, mut chosen) = (self.notes.names_of_spec_id(id), None);
        for (name, text) in &self.options.set {
            if name.parse() == Ok(id) || names.contains(&name.as_str()) {
                chosen = Some(known::parse(name, text, default.ty()).or_else(invalid)?);
                self.taken.push(name.clone());
            }
        }
        if chosen.is_none() && self.lower.rules.is_for_vulkan {
            let name = self.name(note.name, || format!("constant{}", instruction.result()));
            let memory = MemoryData::new(name, default.ty(), Space::Override { id: Some(id) });
            let memory = self
                .lower
                .emit
                .kernel
                .memories
                .push(MemoryData { initial: vec![default], ..memory });
            return Ok(self.lower.emit.load(&memory.into()));
        }
        if chosen.is_none() {
            let name = names.first().map(|&name| name.into());
            self.frozen.entry(id).or_insert(Frozen { name, id: Some(id), value: default.clone() });
        }
        Ok(self.lower.emit.constant(chosen.unwrap_or(default)))
    }

    /// An operation on constants. Where some are open, it is computed at the start of the kernel.
    pub(super) fn specialized(&mut self, instruction: &Instruction) -> Result<Item> {
        let item = self.instruction(instruction)?;
        item.map_or_else(|| malformed("an instruction is out of place"), Ok)
    }

    pub(super) fn note_workgroup_size(&mut self, instruction: &Instruction, item: &Item) -> Result {
        if self.notes.of(instruction.result()).built_in == Some(BuiltIn::WorkgroupSize) {
            self.workgroup_size = Some(item.value()?);
        }
        Ok(())
    }

    pub(super) fn execution_modes(&mut self) -> Result {
        let mut size = None;
        for mode in self.notes.modes.iter().filter(|mode| mode.id(0) == self.entry.id(1)) {
            size = self.execution_mode(mode).map_err(|error| mode.blame(error))?.or(size);
        }
        let size = self.workgroup_size.map(|all| self.lower.emit.lanes(all)).or(size);
        let Some(&[x, y, z]) = size.as_deref() else {
            return malformed("the entry point has no workgroup size");
        };
        let kernel = &mut *self.lower.emit.kernel;
        for (axis, value) in [x, y, z].into_iter().enumerate() {
            let Some(formula) =
                ConstExpr::of(kernel, value).filter(|_| kernel[value].ty.is_index())
            else {
                return unsupported("a workgroup size with such a formula");
            };
            let formula = formula.evaluate(&|_| None);
            let default = formula.default_value(kernel).unwrap_or(0);
            let is_open = !matches!(formula, ConstExpr::Constant(_));
            // An open size may have any default, since the host replaces it.
            kernel.workgroup[axis] = if is_open { default.max(1) } else { default };
            kernel.open_workgroup[axis] = is_open.then_some(formula);
        }
        self.lower.check_workgroup()
    }

    /// Returns the workgroup's size, if the mode states that.
    fn execution_mode(
        &mut self,
        instruction: &Instruction,
    ) -> Result<Option<kerneline_ir::Values>> {
        let mut numbers = instruction.numbers().map(|number| number as u32);
        match instruction.operands[1] {
            Operand::ExecutionMode(ExecutionMode::LocalSize) => {
                Ok(Some(numbers.map(|size| self.lower.emit.constant(size)).collect()))
            }
            Operand::ExecutionMode(ExecutionMode::LocalSizeId) => {
                self.header.has_size_ids = true;
                self.values(instruction, 2).map(Some)
            }
            Operand::ExecutionMode(
                ExecutionMode::LocalSizeHint | ExecutionMode::LocalSizeHintId,
            ) => Ok(None),
            Operand::ExecutionMode(mode)
                if self.options.spirv && MODES.iter().any(|row| row.0 == mode) =>
            {
                self.header.modes.push((mode, numbers.next()));
                Ok(None)
            }
            _ => unsupported("this execution mode"),
        }
    }
}
