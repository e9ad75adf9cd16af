//! Reads a module's types, and writes the plain ones that naga gets in their place.
//!
//! naga needs types only to follow access chains. Its arrays have one element, its textures are
//! empty structs, and its variables are private, which keeps it from every check that we outdo.

use std::collections::BTreeMap;
use std::rc::Rc;

use kerneline_ir::{Constant, Qualifiers, Scalar, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Op, StorageClass, Word};

use super::binary::{ID_BOUND, Instruction, Section};
use super::blocks::Function;
use super::notes::Notes;
use super::variables::Global;
use super::{images, malformed};
use crate::Frozen;
use crate::front::naga::shape::{DataShape, Field, Kind};
use crate::front::naga::{Result, unsupported};

/// The `i32` type that the repair declares for its own use.
pub(super) const INT: Word = ID_BOUND;
/// The constant 1 of that type.
const ONE: Word = ID_BOUND + 1;

/// A type that data can have.
#[derive(Clone)]
pub(super) struct Data {
    pub shape: Rc<DataShape>,
    /// What holds for it as a whole, if it is a block or an array of blocks.
    pub qualifiers: Qualifiers,
    pub is_buffer_block: bool,
    /// The type of a vector's lanes.
    pub lane: Word,
}

pub(super) struct Declarations<'m> {
    pub notes: &'m Notes<'m>,
    pub(super) set: &'m [(String, String)],
    /// The names of `set` that are specialization constants.
    pub taken: Vec<String>,
    /// The specialization constants that `set` leaves at their defaults, by their `SpecId`.
    pub frozen: BTreeMap<u32, Frozen>,
    /// Every word that the entry point's code has as an operand.
    pub(super) mentioned: FxHashSet<Word>,
    defined: FxHashSet<Word>,
    next_id: Word,
    pub void: Option<Word>,
    data: FxHashMap<Word, Data>,
    /// What each pointer type points to.
    pub pointers: FxHashMap<Word, Word>,
    /// The type of each constant and of each variable in use.
    pub types_of: FxHashMap<Word, Word>,
    /// The constants that are scalars or vectors.
    pub(super) values: FxHashMap<Word, Constant>,
    /// The constant that overrides the entry point's workgroup size.
    pub(super) workgroup_size: Option<Word>,
    pub(super) variables: Vec<Global>,
    pub names: Section,
    pub section: Section,
}

impl<'m> Declarations<'m> {
    pub fn new(notes: &'m Notes, set: &'m [(String, String)], functions: &[Function]) -> Self {
        let code = functions.iter().flat_map(|function| function.instructions);
        let mut this = Self {
            notes,
            set,
            taken: Vec::new(),
            frozen: BTreeMap::new(),
            mentioned: code.flat_map(|instruction| instruction.operands).copied().collect(),
            defined: FxHashSet::default(),
            next_id: ONE + 1,
            void: None,
            data: FxHashMap::default(),
            pointers: FxHashMap::default(),
            types_of: FxHashMap::default(),
            values: FxHashMap::default(),
            workgroup_size: None,
            variables: Vec::new(),
            names: Section::default(),
            section: Section::default(),
        };
        this.section.push(Op::TypeInt, &[INT, 32, 1]);
        this.section.push(Op::Constant, &[INT, ONE, 1]);
        this.data.insert(INT, plain(DataShape::value(Type::I32)));
        this.name_by_id(INT);
        this
    }

    pub fn fresh_id(&mut self) -> Word {
        self.next_id += 1;
        self.next_id
    }

    /// Checks the id that an instruction of the source defines.
    pub fn define(&mut self, id: Word) -> Result {
        if !(1..ID_BOUND).contains(&id) || !self.defined.insert(id) {
            return malformed(format!("%{id} is defined twice, or is out of range"));
        }
        Ok(())
    }

    pub fn name_by_id(&mut self, id: Word) {
        self.names.push_text(Op::Name, &[id], &id.to_string());
    }

    /// The number of constants and variables that naga gets.
    pub fn globals(&self) -> usize {
        self.types_of.len()
    }

    pub fn data(&self, ty: Word) -> Result<&Data> {
        match self.data.get(&ty) {
            None if self.pointers.contains_key(&ty) => {
                unsupported("a pointer that is kept as data")
            }
            data => data.map_or_else(|| malformed(format!("%{ty} is no type")), Ok),
        }
    }

    pub fn shape(&self, ty: Word) -> Result<Rc<DataShape>> {
        Ok(Rc::clone(&self.data(ty)?.shape))
    }

    pub fn value_type(&self, ty: Word) -> Result<Type> {
        let value = self.data(ty)?.shape.as_value();
        value.map_or_else(|| malformed(format!("%{ty} is no scalar, vector or matrix")), Ok)
    }

    pub fn declare(&mut self, instruction: &Instruction) -> Result {
        match instruction.op {
            Op::TypeVoid => {
                let [id] = instruction.first()?;
                if self.void.replace(id).is_some() {
                    return malformed("there are two void types");
                }
                self.add_type(Op::TypeVoid, &[id])
            }
            Op::TypeFunction => {
                instruction.first::<2>()?;
                self.add_type(Op::TypeFunction, instruction.operands)
            }
            Op::TypePointer => {
                let [id, _, pointee] = instruction.first()?;
                self.data(pointee)?;
                self.pointers.insert(id, pointee);
                self.add_type(Op::TypePointer, &[id, StorageClass::Private as Word, pointee])
            }
            Op::TypeBool | Op::TypeInt | Op::TypeFloat | Op::TypeVector | Op::TypeMatrix => {
                let ([id], rest) = instruction.split()?;
                let shape = DataShape::value(self.numeric_type(instruction.op, rest)?);
                self.data
                    .insert(id, Data { lane: rest.first().copied().unwrap_or(0), ..plain(shape) });
                self.add_type(instruction.op, instruction.operands)
            }
            Op::TypeArray | Op::TypeRuntimeArray => self.array(instruction),
            Op::TypeStruct => self.structure(instruction),
            Op::TypeImage | Op::TypeSampler | Op::TypeSampledImage => self.opaque(instruction),
            Op::Constant
            | Op::ConstantTrue
            | Op::ConstantFalse
            | Op::ConstantComposite
            | Op::ConstantNull
            | Op::Undef
            | Op::SpecConstant
            | Op::SpecConstantTrue
            | Op::SpecConstantFalse
            | Op::SpecConstantComposite
            | Op::SpecConstantOp => self.constant(instruction),
            Op::Variable => self.variable(instruction),
            // `Notes` has read these, or they mean nothing to us. A capability shows in its use.
            Op::Capability
            | Op::Extension
            | Op::ExtInstImport
            | Op::MemoryModel
            | Op::EntryPoint
            | Op::ExecutionMode
            | Op::ExecutionModeId
            | Op::Name
            | Op::MemberName
            | Op::Decorate
            | Op::MemberDecorate
            | Op::DecorateId
            | Op::DecorateString
            | Op::MemberDecorateString
            | Op::String
            | Op::Source
            | Op::SourceContinued
            | Op::SourceExtension
            | Op::ModuleProcessed => Ok(()),
            _ if self.notes.is_debug_info(instruction) => Ok(()),
            _ => instruction.refuse(),
        }
    }

    fn add_type(&mut self, op: Op, operands: &[Word]) -> Result {
        self.define(operands[0])?;
        self.name_by_id(operands[0]);
        self.section.push(op, operands);
        Ok(())
    }

    fn numeric_type(&self, op: Op, operands: &[Word]) -> Result<Type> {
        let ty = match (op, operands) {
            (Op::TypeBool, []) => Some(Type::BOOL),
            (Op::TypeInt, [32, 0]) => Some(Type::U32),
            (Op::TypeInt, [32, 1]) => Some(Type::I32),
            (Op::TypeFloat, [32]) => Some(Type::F32),
            (Op::TypeFloat, [64]) => Some(Type::F64),
            (Op::TypeInt, [width, _]) => return unsupported(format!("a {width}-bit integer")),
            (Op::TypeFloat, [width, ..]) => return unsupported(format!("a {width}-bit float")),
            (Op::TypeVector, &[lane, count @ 2..=4]) => {
                let lane = self.value_type(lane)?;
                lane.is_scalar().then(|| Type::vector(lane.scalar, count as u8))
            }
            (Op::TypeMatrix, &[column, count @ 2..=4]) => {
                let column = self.value_type(column)?;
                let ty = Type::matrix(column.scalar, count as u8, column.rows);
                (column.is_vector() && column.scalar.is_float()).then_some(ty)
            }
            _ => None,
        };
        ty.map_or_else(|| malformed(format!("an `Op{op:?}` has impossible operands")), Ok)
    }

    fn array(&mut self, instruction: &Instruction) -> Result {
        let ([id, element], length) = instruction.split()?;
        let length = match length.first().map(|&length| self.integer(length)).transpose()? {
            Some(length) if length == 0 || length > i32::MAX as u32 => {
                return malformed(format!("an array has {} elements", length as i32));
            }
            length => length,
        };
        let (data, stride) = (self.data(element)?.clone(), self.notes.of(id).array_stride);
        let shape = DataShape::array(Rc::clone(&data.shape), length, stride.unwrap_or(0))?;
        self.data.insert(id, Data { shape, ..data });
        self.add_type(Op::TypeArray, &[id, element, ONE])
    }

    fn structure(&mut self, instruction: &Instruction) -> Result {
        let ([id], members) = instruction.split()?;
        if members.is_empty() {
            return unsupported("a struct without members");
        }
        let promises =
            Qualifiers { restrict: true, readonly: true, writeonly: true, ..Qualifiers::default() };
        let (mut fields, mut names, mut whole) = (Vec::new(), FxHashSet::default(), promises);
        for (index, &ty) in (0..).zip(members) {
            let (note, data) = (self.notes.of_member(id, index), self.data(ty)?);
            if data.shape.is_opaque() {
                return unsupported("a texture or a sampler in a struct");
            }
            // Names are only hints here, and may repeat.
            let mut name = note.name.clone().unwrap_or_else(|| format!("member{index}"));
            while !names.insert(name.clone()) {
                name += &index.to_string();
            }
            let field = Field::new(name, Rc::clone(&data.shape), note.offset.unwrap_or(0));
            fields.push(Field { matrices: note.matrices, ..field });
            // A promise holds for the block if every member makes it, and a demand if one does.
            whole = Qualifiers {
                scope: None,
                restrict: whole.restrict && note.qualifiers.restrict,
                readonly: whole.readonly && note.qualifiers.readonly,
                writeonly: whole.writeonly && note.qualifiers.writeonly,
                coherent: whole.coherent || note.qualifiers.coherent || data.qualifiers.coherent,
                volatile: whole.volatile || note.qualifiers.volatile || data.qualifiers.volatile,
            };
        }
        let note = self.notes.of(id);
        let name = note.name.clone().unwrap_or_else(|| format!("Struct{id}"));
        let data = plain(DataShape::structure(name, fields)?);
        self.data
            .insert(id, Data { qualifiers: whole, is_buffer_block: note.is_buffer_block, ..data });
        self.add_type(Op::TypeStruct, instruction.operands)
    }

    fn opaque(&mut self, instruction: &Instruction) -> Result {
        let [id] = instruction.first()?;
        let shape = match instruction.op {
            Op::TypeSampler => DataShape::sampler(),
            Op::TypeSampledImage => self.shape(instruction.first::<2>()?[1])?,
            _ => {
                let [_, lane, description @ ..] = instruction.first::<8>()?;
                let lane = self.value_type(lane)?.scalar;
                if matches!(lane, Scalar::Bool | Scalar::F64) {
                    return malformed("an image has impossible texels");
                }
                DataShape::leaf(Kind::Texture, images::texture_type(lane, description)?)
            }
        };
        self.data.insert(id, plain(shape));
        self.add_type(Op::TypeStruct, &[id])
    }
}

fn plain(shape: Rc<DataShape>) -> Data {
    Data { shape, qualifiers: Qualifiers::default(), is_buffer_block: false, lane: 0 }
}
