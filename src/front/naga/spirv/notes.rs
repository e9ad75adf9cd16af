//! What a module says before its types: entry points, names and decorations.

use kerneline_ir::Qualifiers;
use rustc_hash::FxHashMap;
use spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, MemoryModel,
    Op, Word,
};

use super::binary::{Instruction, string};
use super::malformed;
use crate::Options;
use crate::front::choose_entry;
use crate::front::naga::shape::Matrices;
use crate::front::naga::{Result, unsupported};

/// The name and the decorations of an id or a member.
#[derive(Default)]
pub(super) struct Note {
    pub name: Option<String>,
    pub qualifiers: Qualifiers,
    pub is_buffer_block: bool,
    pub builtin: Option<BuiltIn>,
    pub set: Option<u32>,
    pub binding: Option<u32>,
    pub location: Option<u32>,
    pub offset: Option<u32>,
    pub array_stride: Option<u32>,
    pub matrices: Matrices,
    pub spec_id: Option<u32>,
}

pub(super) struct EntryPoint {
    pub name: String,
    pub function: Word,
}

/// A set of extended instructions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Import {
    Glsl,
    NonSemantic,
}

#[derive(Default)]
pub(super) struct Notes<'m> {
    by_id: FxHashMap<(Word, Option<u32>), Note>,
    blank: Note,
    /// The names of the constants that have each `SpecId`, sorted.
    spec_names: FxHashMap<u32, Vec<String>>,
    entry_points: Vec<EntryPoint>,
    pub modes: Vec<Instruction<'m>>,
    pub imports: FxHashMap<Word, Import>,
    pub forbids_contraction: bool,
    pub has_vulkan_memory_model: bool,
    /// Whether shared variables may be blocks, which all start at the same address.
    pub has_workgroup_blocks: bool,
}

impl<'m> Notes<'m> {
    pub fn scan(head: &[Instruction<'m>]) -> Result<Self> {
        let mut notes = Self::default();
        head.iter().try_for_each(|instruction| notes.take(instruction))?;
        for note in notes.by_id.values() {
            if let Some((id, name)) = note.spec_id.zip(note.name.as_ref()) {
                notes.spec_names.entry(id).or_default().push(name.clone());
            }
        }
        notes.spec_names.values_mut().for_each(|names| names.sort());
        Ok(notes)
    }

    pub fn names_of_spec_id(&self, spec_id: u32) -> &[String] {
        self.spec_names.get(&spec_id).map_or(&[], Vec::as_slice)
    }

    pub fn of(&self, id: Word) -> &Note {
        self.by_id.get(&(id, None)).unwrap_or(&self.blank)
    }

    pub fn of_member(&self, id: Word, member: u32) -> &Note {
        self.by_id.get(&(id, Some(member))).unwrap_or(&self.blank)
    }

    pub fn entry_point(&self, options: &Options) -> Result<&EntryPoint> {
        let names: Vec<_> = self.entry_points.iter().map(|entry| entry.name.as_str()).collect();
        Ok(&self.entry_points[choose_entry("compute entry point", &names, options)?])
    }

    /// Whether an instruction is only of use to a debugger.
    pub fn is_debug_info(&self, instruction: &Instruction) -> bool {
        let set = instruction.operands.get(2).and_then(|set| self.imports.get(set));
        instruction.op == Op::ExtInst && set == Some(&Import::NonSemantic)
    }

    fn take(&mut self, instruction: &Instruction<'m>) -> Result {
        match instruction.op {
            Op::Capability => {
                let [capability] = instruction.first()?;
                self.has_workgroup_blocks |= matches!(
                    Capability::from_u32(capability),
                    Some(
                        Capability::WorkgroupMemoryExplicitLayoutKHR
                            | Capability::WorkgroupMemoryExplicitLayout8BitAccessKHR
                            | Capability::WorkgroupMemoryExplicitLayout16BitAccessKHR
                    )
                );
            }
            Op::ExtInstImport => {
                let ([id], name) = instruction.split()?;
                let import = match string(name) {
                    name if name == "GLSL.std.450" => Import::Glsl,
                    name if name.starts_with("NonSemantic.") => Import::NonSemantic,
                    name => return unsupported(format!("the instruction set `{name}`")),
                };
                self.imports.insert(id, import);
            }
            Op::MemoryModel => {
                let [addressing, memory] = instruction.first()?;
                if addressing != AddressingModel::Logical as Word {
                    return unsupported("physical addressing");
                }
                self.has_vulkan_memory_model = memory == MemoryModel::Vulkan as Word;
            }
            Op::EntryPoint => {
                let ([model, function], name) = instruction.split()?;
                if model == ExecutionModel::GLCompute as Word {
                    self.entry_points.push(EntryPoint { name: string(name), function });
                }
            }
            Op::ExecutionMode | Op::ExecutionModeId => self.modes.push(*instruction),
            Op::Name => {
                let ([id], name) = instruction.split()?;
                self.by_id.entry((id, None)).or_default().name = Some(string(name));
            }
            Op::MemberName => {
                let ([id, member], name) = instruction.split()?;
                self.by_id.entry((id, Some(member))).or_default().name = Some(string(name));
            }
            Op::Decorate => {
                let ([id, decoration], rest) = instruction.split()?;
                self.decorate((id, None), decoration, rest.first().copied())?;
            }
            Op::MemberDecorate => {
                let ([id, member, decoration], rest) = instruction.split()?;
                self.decorate((id, Some(member)), decoration, rest.first().copied())?;
            }
            _ => {}
        }
        Ok(())
    }

    fn decorate(&mut self, target: (Word, Option<u32>), word: Word, number: Option<u32>) -> Result {
        use Decoration as D;
        let note = self.by_id.entry(target).or_default();
        match D::from_u32(word) {
            Some(D::Restrict) => note.qualifiers.restrict = true,
            Some(D::NonWritable) => note.qualifiers.readonly = true,
            Some(D::NonReadable) => note.qualifiers.writeonly = true,
            Some(D::Coherent) => note.qualifiers.coherent = true,
            Some(D::Volatile) => note.qualifiers.volatile = true,
            Some(D::BufferBlock) => note.is_buffer_block = true,
            Some(D::BuiltIn) => note.builtin = number.and_then(BuiltIn::from_u32),
            Some(D::DescriptorSet) => note.set = number,
            Some(D::Binding) => note.binding = number,
            Some(D::Location) => note.location = number,
            Some(D::Offset) => note.offset = number,
            Some(D::ArrayStride) => note.array_stride = number,
            Some(D::MatrixStride) => note.matrices.stride = number,
            Some(D::RowMajor) => note.matrices.row_major = true,
            Some(D::SpecId) => note.spec_id = number,
            Some(D::NoContraction) => self.forbids_contraction = true,
            // Licences that nobody has to use, what holds anyway, and the business of other stages.
            Some(
                D::RelaxedPrecision
                | D::NoSignedWrap
                | D::NoUnsignedWrap
                | D::Uniform
                | D::FPFastMathMode
                | D::Block
                | D::ColMajor
                | D::GLSLShared
                | D::GLSLPacked
                | D::Aliased
                | D::Alignment
                | D::Flat
                | D::NoPerspective
                | D::Centroid
                | D::Sample
                | D::Invariant
                | D::Component
                | D::Index
                | D::Patch,
            ) => {}
            Some(other) => return unsupported(format!("the decoration `{other:?}`")),
            None => return malformed(format!("there is no decoration {word}")),
        }
        Ok(())
    }
}

/// The operands of an execution mode that give the workgroup size, and whether they are ids.
pub(super) fn local_size(mode: &Instruction) -> Result<Option<([Word; 3], bool)>> {
    let [_, kind] = mode.first()?;
    match ExecutionMode::from_u32(kind) {
        Some(kind @ (ExecutionMode::LocalSize | ExecutionMode::LocalSizeId)) => {
            let [_, _, size @ ..] = mode.first::<5>()?;
            Ok(Some((size, kind == ExecutionMode::LocalSizeId)))
        }
        Some(ExecutionMode::LocalSizeHint | ExecutionMode::LocalSizeHintId) => Ok(None),
        Some(other) => unsupported(format!("the execution mode `{other:?}`")),
        None => malformed(format!("there is no execution mode {kind}")),
    }
}
