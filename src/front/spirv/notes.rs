//! What a module says before its types: capabilities, entry points, names and decorations.

use kerneline_ir::Qualifiers;
use rspirv::dr::Operand;
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionModel, MemoryModel, Op, Word,
};
use rustc_hash::FxHashMap;

use super::binary::Instruction;
use super::malformed;
use crate::Options;
use crate::dialect::spirv::Header;
use crate::front::choose_entry;
use crate::front::lower::{Matrices, Result, unsupported};

/// The name and the decorations of an id or a member.
#[derive(Default)]
pub(super) struct Note<'m> {
    pub name: Option<&'m str>,
    pub qualifiers: Qualifiers,
    pub is_block: bool,
    pub is_buffer_block: bool,
    pub is_aliased: bool,
    pub is_relaxed: bool,
    pub is_precise: bool,
    pub is_nonuniform: bool,
    pub built_in: Option<BuiltIn>,
    pub set: Option<u32>,
    pub binding: Option<u32>,
    pub location: Option<u32>,
    pub offset: Option<u32>,
    pub array_stride: Option<u32>,
    pub matrices: Matrices,
    pub spec_id: Option<u32>,
}

/// A set of extended instructions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Import {
    Glsl,
    /// One that only debuggers read.
    NonSemantic,
}

#[derive(Default)]
pub(super) struct Notes<'m> {
    by_id: FxHashMap<(Word, Option<u32>), Note<'m>>,
    blank: Note<'m>,
    /// The names of the constants that have each `SpecId`, sorted.
    spec_names: FxHashMap<u32, Vec<&'m str>>,
    entry_points: Vec<&'m Instruction>,
    pub modes: Vec<&'m Instruction>,
    pub imports: FxHashMap<Word, Import>,
    has_memory_model: bool,
}

impl<'m> Notes<'m> {
    /// Takes the instructions that are its own, and returns the others.
    pub fn scan(
        head: &'m [Instruction],
        header: &mut Header,
        options: &Options,
    ) -> Result<(Self, Vec<&'m Instruction>)> {
        let (mut notes, mut others) = (Self::default(), Vec::new());
        for instruction in head {
            if !notes.take(instruction, header, options).map_err(|it| instruction.blame(it))? {
                others.push(instruction);
            }
        }
        if !notes.has_memory_model {
            return malformed("it has no `OpMemoryModel`");
        }
        for note in notes.by_id.values() {
            if let Some((id, name)) = note.spec_id.zip(note.name) {
                notes.spec_names.entry(id).or_default().push(name);
            }
        }
        notes.spec_names.values_mut().for_each(|names| names.sort());
        Ok((notes, others))
    }

    pub fn names_of_spec_id(&self, spec_id: u32) -> &[&'m str] {
        self.spec_names.get(&spec_id).map_or(&[], Vec::as_slice)
    }

    pub fn of(&self, id: Word) -> &Note<'m> {
        self.by_id.get(&(id, None)).unwrap_or(&self.blank)
    }

    pub fn of_member(&self, id: Word, member: u32) -> &Note<'m> {
        self.by_id.get(&(id, Some(member))).unwrap_or(&self.blank)
    }

    pub fn entry_point(&self, options: &Options) -> Result<&'m Instruction> {
        let is_compute = |it: &&Instruction| it.operands[0] == ExecutionModel::GLCompute.into();
        let compute = Vec::from_iter(self.entry_points.iter().copied().filter(is_compute));
        // What replaces a module must keep all its entry points.
        if options.spirv && options.entry.is_none() {
            match (self.entry_points.len(), compute.len()) {
                (2.., _) => {
                    return unsupported("without --entry, a module with several entry points");
                }
                (1, 0) => return unsupported("a shader of another stage than compute"),
                _ => {}
            }
        }
        let names = Vec::from_iter(compute.iter().map(|entry| entry.text()));
        Ok(compute[choose_entry("compute entry point", &names, options)?])
    }

    /// Whether an instruction is only of use to a debugger.
    pub fn is_debug_info(&self, instruction: &Instruction) -> bool {
        match instruction.op() {
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => {
                self.imports.get(&instruction.id(0)) == Some(&Import::NonSemantic)
            }
            op => matches!(op, Op::Nop | Op::Line | Op::NoLine),
        }
    }

    fn take(
        &mut self,
        instruction: &'m Instruction,
        header: &mut Header,
        options: &Options,
    ) -> Result<bool> {
        let (id, mut numbers) = (instruction.id(0), instruction.numbers().map(|it| it as u32));
        match (instruction.op(), &instruction.operands[..]) {
            (Op::Capability, &[Operand::Capability(capability)]) => declare(header, capability),
            (Op::ExtInstImport, _) => {
                let import = match instruction.text() {
                    "GLSL.std.450" => Import::Glsl,
                    "NonSemantic.DebugPrintf" if options.spirv => {
                        return unsupported("`debugPrintf`");
                    }
                    name if name.starts_with("NonSemantic.") => Import::NonSemantic,
                    name => return unsupported(format!("the instruction set `{name}`")),
                };
                self.imports.insert(instruction.result(), import);
            }
            (
                Op::MemoryModel,
                &[Operand::AddressingModel(addressing), Operand::MemoryModel(model)],
            ) => {
                if matches!(addressing, AddressingModel::Physical32 | AddressingModel::Physical64) {
                    return unsupported("physical addressing");
                }
                self.has_memory_model = true;
                header.has_vulkan_memory_model = model == MemoryModel::Vulkan;
            }
            (Op::EntryPoint, _) => self.entry_points.push(instruction),
            (Op::ExecutionMode | Op::ExecutionModeId, _) => self.modes.push(instruction),
            (Op::Name | Op::MemberName, _) => {
                self.by_id.entry((id, numbers.next())).or_default().name = Some(instruction.text());
            }
            (Op::Decorate, &[_, Operand::Decoration(decoration), ref value @ ..]) => {
                self.by_id.entry((id, None)).or_default().decorate(decoration, value.first())?;
            }
            (Op::MemberDecorate, &[_, _, Operand::Decoration(decoration), ref value @ ..]) => {
                self.by_id
                    .entry((id, numbers.next()))
                    .or_default()
                    .decorate(decoration, value.first())?;
            }
            // An extension shows in its use, and the rest is for tools.
            (
                Op::Extension
                | Op::DecorateId
                | Op::DecorateString
                | Op::MemberDecorateString
                | Op::String
                | Op::Source
                | Op::SourceContinued
                | Op::SourceExtension
                | Op::ModuleProcessed,
                _,
            ) => {}
            _ => return Ok(self.is_debug_info(instruction)),
        }
        Ok(true)
    }
}

/// Adds a capability, with those that it implies.
fn declare(header: &mut Header, capability: Capability) {
    if header.capabilities.insert(capability) {
        let implied = Operand::Capability(capability).required_capabilities();
        implied.into_iter().for_each(|it| declare(header, it));
    }
}

impl Note<'_> {
    fn decorate(&mut self, decoration: Decoration, value: Option<&Operand>) -> Result {
        use Decoration as D;
        let number =
            if let Some(&Operand::LiteralBit32(number)) = value { Some(number) } else { None };
        match decoration {
            D::Restrict => self.qualifiers.restrict = true,
            D::NonWritable => self.qualifiers.readonly = true,
            D::NonReadable => self.qualifiers.writeonly = true,
            D::Coherent => self.qualifiers.coherent = true,
            D::Volatile => self.qualifiers.volatile = true,
            D::Block => self.is_block = true,
            D::BufferBlock => self.is_buffer_block = true,
            D::Aliased => self.is_aliased = true,
            D::RelaxedPrecision => self.is_relaxed = true,
            D::NoContraction | D::FPFastMathMode => self.is_precise = true,
            D::NonUniform => self.is_nonuniform = true,
            D::BuiltIn if let Some(&Operand::BuiltIn(built_in)) = value => {
                self.built_in = Some(built_in)
            }
            D::DescriptorSet => self.set = number,
            D::Binding => self.binding = number,
            D::Location => self.location = number,
            D::Offset => self.offset = number,
            D::ArrayStride => self.array_stride = number,
            D::MatrixStride => self.matrices.stride = number,
            D::RowMajor => self.matrices.row_major = true,
            D::SpecId => self.spec_id = number,
            // Licences that nobody has to use, what holds anyway, and the business of other stages.
            D::NoSignedWrap
            | D::NoUnsignedWrap
            | D::Uniform
            | D::ColMajor
            | D::GLSLShared
            | D::GLSLPacked
            | D::Alignment
            | D::AliasedPointer
            | D::RestrictPointer
            | D::Flat
            | D::NoPerspective
            | D::Centroid
            | D::Sample
            | D::Invariant
            | D::Component
            | D::Index
            | D::Patch => {}
            other => return unsupported(format!("the decoration `{other:?}`")),
        }
        Ok(())
    }
}
