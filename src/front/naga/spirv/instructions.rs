//! Passes on the instructions that naga reads correctly, and turns the others into calls.

use rustc_hash::FxHashMap;
use spirv::{GlslStd450Op, MemoryAccess, Op, Word};

use super::binary::{Instruction, Section};
use super::declarations::{Declarations, INT};
use super::intrinsics::{self, Intrinsic};
use super::notes::{EntryPoint, Import};
use super::{Intrinsics, arithmetic, malformed};
use crate::front::naga::{Result, invalid};

/// The longest chain of pointers, each derived from the one before.
const MAX_DERIVATIONS: usize = 64;
/// The most operands of an instruction that gets further ones.
const MAX_OPERANDS: usize = 60_000;

/// How a pointer or a texture was made.
struct Recipe {
    block: Word,
    op: Op,
    operands: Vec<Word>,
    /// The instructions that it takes to make it again.
    cost: usize,
}

pub(super) struct Repair<'m> {
    pub declarations: Declarations<'m>,
    pub intrinsics: Intrinsics,
    /// What any access demands: to be volatile, or to be made available or visible.
    pub demands: MemoryAccess,
    pub(super) code: Section,
    void: Word,
    /// The constant that holds each intrinsic's index.
    indices: FxHashMap<Intrinsic, Word>,
    /// The current block.
    block: Word,
    /// The type of each value of the current function.
    types_of: FxHashMap<Word, Word>,
    recipes: FxHashMap<Word, Recipe>,
    /// What the current function's phis take, which may be defined after them.
    phi_sources: Vec<Word>,
}

impl<'m> Repair<'m> {
    pub fn new(mut declarations: Declarations<'m>) -> Result<Self> {
        let Some(void) = declarations.void else { return malformed("there is no void type") };
        let [ty, stand_in, label] = [(); 3].map(|()| declarations.fresh_id());
        declarations.section.push(Op::TypeFunction, &[ty, void]);
        declarations.name_by_id(stand_in);
        // naga matches a call's arguments with the parameters only when it validates.
        let mut code = Section::default();
        code.push(Op::Function, &[void, stand_in, 0, ty]);
        code.push(Op::Label, &[label]);
        code.push(Op::Return, &[]);
        code.push(Op::FunctionEnd, &[]);
        Ok(Self {
            declarations,
            intrinsics: Intrinsics::new(stand_in),
            demands: MemoryAccess::empty(),
            code,
            void,
            indices: FxHashMap::default(),
            block: 0,
            types_of: FxHashMap::default(),
            recipes: FxHashMap::default(),
            phi_sources: Vec::new(),
        })
    }

    /// The whole module that naga gets.
    pub fn assemble(&self, entry: &EntryPoint) -> Vec<Word> {
        let mut module = Section::header();
        let imports = self.declarations.notes.imports.iter();
        if let Some(id) = imports.filter(|it| *it.1 == Import::Glsl).map(|it| *it.0).min() {
            module.push_text(Op::ExtInstImport, &[id], "GLSL.std.450");
        }
        let model = spirv::ExecutionModel::GLCompute as Word;
        module.push_text(Op::EntryPoint, &[model, entry.function], &entry.name);
        let sections = [&module, &self.declarations.names, &self.declarations.section, &self.code];
        sections.map(|section| &section.0[..]).concat()
    }

    pub(super) fn begin_function(&mut self, head: &[Instruction]) -> Result {
        (self.types_of, self.recipes) = Default::default();
        for instruction in head.iter().filter(|it| !self.declarations.notes.is_debug_info(it)) {
            let [ty, id] = instruction.first()?;
            self.declarations.define(id)?;
            match instruction.op {
                Op::Function => self.declarations.name_by_id(id),
                Op::FunctionParameter => self.note_result(ty, id)?,
                _ => {
                    return malformed(format!(
                        "an `Op{:?}` stands outside any block",
                        instruction.op
                    ));
                }
            }
            self.code.push(instruction.op, instruction.operands);
        }
        Ok(())
    }

    pub(super) fn end_function(&mut self) -> Result {
        self.code.push(Op::FunctionEnd, &[]);
        std::mem::take(&mut self.phi_sources)
            .into_iter()
            .try_for_each(|id| self.type_of(id).map(drop))
    }

    pub(super) fn begin_block(&mut self, label: Word, position: u32) -> Result {
        self.block = label;
        self.code.push(Op::Label, &[label]);
        self.call(Intrinsic::Mark(position), None, &[])
    }

    pub(super) fn type_of(&self, id: Word) -> Result<Word> {
        let ty = self.types_of.get(&id).or(self.declarations.types_of.get(&id));
        ty.map_or_else(|| malformed(format!("%{id} is used and not defined")), |ty| Ok(*ty))
    }

    fn note_result(&mut self, ty: Word, id: Word) -> Result {
        if !self.declarations.pointers.contains_key(&ty) {
            self.declarations.data(ty)?;
        }
        self.types_of.insert(id, ty);
        Ok(())
    }

    /// `blocks` are those that can run.
    pub(super) fn instruction(
        &mut self,
        instruction: &Instruction,
        blocks: &FxHashMap<Word, u32>,
    ) -> Result {
        if self.declarations.notes.is_debug_info(instruction) {
            return Ok(());
        }
        if instruction.operands.len() > MAX_OPERANDS {
            return invalid(format!("an instruction has more than {MAX_OPERANDS} operands"));
        }
        if has_result(instruction.op) {
            let [ty, id] = instruction.first().or_else(|_| instruction.refuse())?;
            if is_known(instruction) {
                self.declarations.define(id)?;
                if (instruction.op, ty) != (Op::FunctionCall, self.void) {
                    self.note_result(ty, id)?;
                }
            }
        }
        if instruction.op != Op::Phi {
            return self.translate(instruction);
        }
        let (result, sources) = instruction.split::<2>()?;
        let sources = sources.chunks_exact(2).filter(|source| blocks.contains_key(&source[1]));
        self.phi_sources.extend(sources.clone().map(|source| source[0]));
        self.code.push(
            Op::Phi,
            &result.into_iter().chain(sources.flatten().copied()).collect::<Vec<_>>(),
        );
        Ok(())
    }

    fn translate(&mut self, instruction: &Instruction) -> Result {
        let op = instruction.op;
        let mut operands = instruction.operands.to_vec();
        if let Some(length) = length_without_memory_operands(op) {
            let demands = MemoryAccess::VOLATILE
                | MemoryAccess::MAKE_POINTER_AVAILABLE
                | MemoryAccess::MAKE_POINTER_VISIBLE;
            let mask = operands.get(length).copied().unwrap_or(0);
            self.demands |= MemoryAccess::from_bits_truncate(mask) & demands;
            operands.truncate(length);
        }
        let cost = self.remake_handles(op, &mut operands)?;
        if has_result(op)
            && self.is_handle(operands[0])
            && !matches!(op, Op::Variable | Op::FunctionCall)
        {
            if cost >= MAX_DERIVATIONS {
                return invalid(format!(
                    "a pointer is derived in more than {MAX_DERIVATIONS} steps"
                ));
            }
            let recipe =
                Recipe { block: self.block, op, operands: operands.clone(), cost: cost + 1 };
            self.recipes.insert(operands[1], recipe);
        }
        let instruction = Instruction { op, operands: &operands };
        if let Some((literals, ids)) = intrinsics::operands(&instruction) {
            let result = has_result(op).then(|| (operands[0], operands[1]));
            let ty = result.map(|(ty, _)| ty);
            if super::images::is_volatile(op, &literals) {
                // The weaker demand suffices for images, and leaves shared memory alone.
                self.demands |= MemoryAccess::MAKE_POINTER_VISIBLE;
            }
            return self.call(Intrinsic::Instruction { op, literals, ty }, result, &ids);
        }
        self.pass_on(&instruction)
    }

    /// Whether a type is that of a pointer or a texture.
    fn is_handle(&self, ty: Word) -> bool {
        self.declarations.data(ty).map_or(true, |data| data.shape.is_opaque())
    }

    /// naga carries values between blocks in variables, which can't hold a pointer or a texture.
    /// So each block makes those again. Returns what that would cost for these operands.
    fn remake_handles(&mut self, op: Op, operands: &mut [Word]) -> Result<usize> {
        let first = if has_result(op) { 2 } else { 0 };
        let handles = match op {
            Op::FunctionCall => 3..operands.len(),
            Op::ExtInst => 5..6,
            Op::CopyMemory | Op::SampledImage => first..first + 2,
            _ => first..first + 1,
        };
        let mut cost = 0;
        for id in operands.iter_mut().take(handles.end).skip(handles.start) {
            let Some(recipe) = self.recipes.get(id).filter(|_| op != Op::Variable) else {
                continue;
            };
            cost += recipe.cost;
            if recipe.block != self.block {
                let (op, mut copy) = (recipe.op, recipe.operands.clone());
                *id = self.declarations.fresh_id();
                copy[1] = *id;
                self.translate(&Instruction { op, operands: &copy })?;
            }
        }
        Ok(cost)
    }

    fn pass_on(&mut self, instruction: &Instruction) -> Result {
        let mut operands = instruction.operands.to_vec();
        match instruction.op {
            Op::Variable => {
                let id = operands[1];
                if let Some(name) = &self.declarations.notes.of(id).name {
                    self.declarations.names.push_text(Op::Name, &[id], name);
                }
            }
            Op::CompositeConstruct => drop(instruction.first::<3>()?),
            Op::GroupNonUniformQuadSwap
                if self.declarations.integer(instruction.first::<5>()?[4])? > 2 =>
            {
                return malformed("a quad has no such direction");
            }
            // naga can't fetch this operand from another block.
            Op::GroupNonUniformBallotFindLSB | Op::GroupNonUniformBallotFindMSB => {
                let [.., ballot] = instruction.first::<4>()?;
                operands[3] = self.declarations.fresh_id();
                self.code.push(Op::CopyObject, &[self.type_of(ballot)?, operands[3], ballot]);
            }
            op if !is_known(instruction)
                || !arithmetic::has_sign_of(op, || self.declarations.value_type(operands[0])) =>
            {
                return instruction.refuse();
            }
            // naga panics on arithmetic that claims to give an array, a struct or a pointer.
            op if computes_a_value(op) => drop(self.declarations.value_type(operands[0])?),
            _ => {}
        }
        self.code.push(instruction.op, &operands);
        Ok(())
    }

    /// Writes a call of the stand-in. `result` is its type and its id.
    pub(super) fn call(
        &mut self,
        intrinsic: Intrinsic,
        result: Option<(Word, Word)>,
        ids: &[Word],
    ) -> Result {
        let index = match self.indices.get(&intrinsic) {
            Some(&index) => index,
            None => {
                let shape = result.and_then(|(ty, _)| self.declarations.shape(ty).ok());
                let number = self.intrinsics.add(intrinsic.clone(), shape);
                let index = self.declarations.fresh_id();
                self.declarations.write_value(INT, index, number.into())?;
                self.indices.insert(intrinsic, index);
                index
            }
        };
        let (ty, id) = result.unwrap_or_else(|| (self.void, self.declarations.fresh_id()));
        self.code
            .push(Op::FunctionCall, &[&[ty, id, self.intrinsics.stand_in, index], ids].concat());
        Ok(())
    }
}

fn has_result(op: Op) -> bool {
    !matches!(
        op,
        Op::Store
            | Op::CopyMemory
            | Op::AtomicStore
            | Op::ImageWrite
            | Op::ControlBarrier
            | Op::MemoryBarrier
    )
}

/// Whether the result of an instruction that naga is trusted with is a scalar, a vector or a matrix.
fn computes_a_value(op: Op) -> bool {
    use Op::*;
    let moves_data = matches!(op, Undef | Load | CopyObject | CompositeExtract | Select);
    has_result(op)
        && !moves_data
        && !matches!(op, AccessChain | InBoundsAccessChain | FunctionCall | ExtInst)
}

fn length_without_memory_operands(op: Op) -> Option<usize> {
    match op {
        Op::Load => Some(3),
        Op::Store | Op::CopyMemory => Some(2),
        _ => None,
    }
}

/// Whether it is an intrinsic, or one of the instructions that naga is trusted with.
fn is_known(instruction: &Instruction) -> bool {
    use Op::*;
    let is_subgroup_operation = (GroupNonUniformAll as Word..=GroupNonUniformQuadSwap as Word)
        .contains(&(instruction.op as Word));
    let is_extended = instruction.op == ExtInst
        && instruction.operands.get(3).is_some_and(|&it| GlslStd450Op::from_u32(it).is_some());
    is_subgroup_operation
        || is_extended
        || intrinsics::operands(instruction).is_some()
        || matches!(
            instruction.op,
            Undef
                | Variable
                | Phi
                | Load
                | Store
                | CopyMemory
                | CopyObject
                | AccessChain
                | InBoundsAccessChain
                | ArrayLength
                | FunctionCall
                | CompositeConstruct
                | CompositeExtract
                | VectorShuffle
                | Select
                | Bitcast
                | FConvert
                | FNegate
                | FAdd
                | FSub
                | FMul
                | FDiv
                | FRem
                | VectorTimesScalar
                | VectorTimesMatrix
                | MatrixTimesScalar
                | MatrixTimesVector
                | MatrixTimesMatrix
                | OuterProduct
                | Transpose
                | Dot
                | FOrdEqual
                | FUnordNotEqual
                | FOrdLessThan
                | FOrdGreaterThan
                | FOrdLessThanEqual
                | FOrdGreaterThanEqual
                | Any
                | All
                | IsNan
                | IsInf
        )
}
