//! Reads types, with the offsets and strides that their decorations state.

use std::rc::Rc;

use kerneline_ir::{ConstExpr, Precision, Scalar, Type};
use rspirv::dr::Operand;
use rspirv::spirv::{Op, StorageClass, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Instruction;
use super::{Reader, malformed};
use crate::front::lower::{DataShape, Field, Result, unsupported};

#[derive(Default)]
pub(super) struct Types {
    /// The types of data. A buffer reference is both this and a pointer.
    pub shapes: FxHashMap<Word, Rc<DataShape>>,
    /// What each type of pointer leads to.
    pub pointers: FxHashMap<Word, Word>,
    /// The structs of storage blocks in the class `Uniform`, and the arrays of those.
    pub buffer_blocks: FxHashSet<Word>,
    /// What each type of buffer reference leads to, as an array that the reference is an index of.
    pub referents: FxHashMap<Scalar, crate::front::lower::Pointer>,
    references: u8,
}

impl Reader<'_, '_> {
    pub(super) fn declare_type(&mut self, instruction: &Instruction) -> Result {
        let id = instruction.result();
        let shape = match instruction.op() {
            Op::TypeVoid => {
                self.void = id;
                return Ok(());
            }
            Op::TypeFunction => return Ok(()),
            Op::TypeForwardPointer => return self.reference_type(instruction.id(0)).map(drop),
            Op::TypePointer => return self.pointer_type(instruction),
            Op::TypeBool | Op::TypeInt | Op::TypeFloat | Op::TypeVector | Op::TypeMatrix => {
                DataShape::value(self.numeric_type(instruction)?)
            }
            Op::TypeCooperativeMatrixKHR => DataShape::value(self.matrix_type(instruction)?),
            Op::TypeArray | Op::TypeRuntimeArray => self.array(instruction)?,
            Op::TypeStruct => self.structure(instruction)?,
            Op::TypeImage | Op::TypeSampler | Op::TypeSampledImage => {
                self.opaque_type(instruction)?
            }
            _ => return unsupported("this type"),
        };
        self.types.shapes.insert(id, shape);
        Ok(())
    }

    fn numeric_type(&self, instruction: &Instruction) -> Result<Type> {
        let part = || self.value_type(instruction.id(0));
        let ty = match (instruction.op(), &Vec::from_iter(instruction.numbers())[..]) {
            (Op::TypeBool, _) => Some(Type::BOOL),
            (Op::TypeFloat, _) if instruction.operands.len() > 1 => {
                return unsupported("a float with another encoding than IEEE 754");
            }
            (Op::TypeFloat, &[bits]) => of_width([Scalar::F16, Scalar::F32, Scalar::F64], bits),
            (Op::TypeInt, &[bits, 0]) => {
                of_width([Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64], bits)
            }
            (Op::TypeInt, &[bits, 1]) => {
                of_width([Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64], bits)
            }
            (Op::TypeVector, &[count @ 2..=4]) => {
                let lane = part()?;
                let is_plain = lane.scalar.is_int() || lane.scalar.is_float() || lane == Type::BOOL;
                (lane.is_scalar() && is_plain).then(|| Type::vector(lane.scalar, count as u8))
            }
            (Op::TypeVector, &[5..=u64::MAX]) => {
                return unsupported("a vector of more than four lanes");
            }
            (Op::TypeMatrix, &[count @ 2..=4]) => {
                let column = part()?;
                let ty = Type::matrix(column.scalar, count as u8, column.rows);
                (column.is_vector() && column.scalar.is_float()).then_some(ty)
            }
            _ => None,
        };
        ty.map_or_else(|| malformed("there is no such type"), Ok)
    }

    /// A constant, or a formula of specialization constants.
    pub(super) fn formula(&self, id: Word) -> Result<ConstExpr> {
        let (kernel, value) = (&*self.lower.emit.kernel, self.value(id)?);
        if !kernel[value].ty.is_scalar() || !kernel[value].ty.scalar.is_int() {
            return malformed(format!("%{id} is no integer"));
        }
        let formula = ConstExpr::of(kernel, value).map(|it| it.evaluate(&|_| None));
        formula.map_or_else(|| unsupported("a size with such a formula"), Ok)
    }

    fn array(&mut self, instruction: &Instruction) -> Result<Rc<DataShape>> {
        let (id, element) = (instruction.result(), self.shape(instruction.id(0))?);
        if self.types.buffer_blocks.contains(&instruction.id(0)) {
            self.types.buffer_blocks.insert(id);
        }
        let stride = self.notes.of(id).array_stride.unwrap_or(0);
        match instruction.ids(1).next().map(|length| self.formula(length)).transpose()? {
            None => DataShape::array(element, None, stride),
            Some(ConstExpr::Constant(length)) => match i32::try_from(length.int(0)) {
                Ok(length @ 1..) => DataShape::array(element, Some(length as u32), stride),
                _ => malformed(format!("an array has {} elements", length.int(0))),
            },
            Some(formula) => DataShape::open_array(element, formula, stride),
        }
    }

    fn structure(&mut self, instruction: &Instruction) -> Result<Rc<DataShape>> {
        let (id, notes) = (instruction.result(), self.notes);
        if instruction.operands.is_empty() {
            return unsupported("a struct without members");
        }
        let (mut fields, mut names) = (Vec::new(), FxHashSet::default());
        for (index, ty) in (0..).zip(instruction.ids(0)) {
            let (note, shape) = (notes.of_member(id, index), self.shape(ty)?);
            if shape.is_opaque() {
                return unsupported("a texture or a sampler in a struct");
            }
            // Names are only hints here, and may repeat.
            let mut name = self.name(note.name, || format!("member{index}"));
            while !names.insert(name.clone()) {
                name += &index.to_string();
            }
            let field = Field::new(name, shape, note.offset.unwrap_or(0));
            let precision = self.precision(note.is_relaxed);
            fields.push(Field {
                matrices: note.matrices,
                qualifiers: note.qualifiers,
                precision,
                ..field
            });
        }
        if notes.of(id).is_buffer_block {
            self.types.buffer_blocks.insert(id);
        }
        DataShape::structure(self.name(notes.of(id).name, || format!("Struct{id}")), fields)
    }

    /// GLSL for GL gets full precision, which the decoration allows.
    pub(super) fn precision(&self, is_relaxed: bool) -> Precision {
        if is_relaxed && self.lower.rules.is_for_vulkan {
            Precision::Medium
        } else {
            Precision::High
        }
    }

    fn pointer_type(&mut self, instruction: &Instruction) -> Result {
        let (id, pointee) = (instruction.result(), instruction.id(1));
        let shape = self.shape(pointee)?;
        self.types.pointers.insert(id, pointee);
        let is_physical =
            instruction.operands[0] == Operand::from(StorageClass::PhysicalStorageBuffer);
        if self.types.shapes.contains_key(&id) || (is_physical && self.notes.of(pointee).is_block) {
            let reference = self.reference_type(id)?;
            let referent = self.lower.declare_referent(reference, &shape)?;
            self.types.referents.insert(Scalar::Pointer(reference), referent);
        }
        Ok(())
    }

    /// The IR's number for a type of buffer reference.
    fn reference_type(&mut self, id: Word) -> Result<u8> {
        if let Some(Ok(Type { scalar: Scalar::Pointer(known), .. })) =
            self.types.shapes.contains_key(&id).then(|| self.value_type(id))
        {
            return Ok(known);
        }
        let number = self.types.references;
        let Some(next) = number.checked_add(1) else {
            return unsupported("a module with more than 255 types of buffer reference");
        };
        self.types.references = next;
        self.types.shapes.insert(id, DataShape::value(Scalar::Pointer(number).into()));
        Ok(number)
    }
}

fn of_width<const N: usize>(scalars: [Scalar; N], bits: u64) -> Option<Type> {
    scalars.into_iter().find(|scalar| u64::from(scalar.bits()) == bits).map(Type::from)
}
