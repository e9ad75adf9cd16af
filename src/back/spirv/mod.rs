//! The SPIR-V writer. A kernel is [legalized](super::legalize) first, so that this only spells it.
//!
//! The module has one function, in SSA form, and declares only the capabilities that it uses.

mod access;
mod capabilities;
mod control;
mod device;
mod matrices;
mod operations;
mod section;
mod specialization;
mod textures;
mod types;
mod variables;

use std::collections::BTreeMap;

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{
    AtomicOp, ConstExpr, Constant, Diagnostic, Inst, InstKind, Kernel, Memory, Precision, Scalar,
    Space, Span, Type, Value,
};
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel,
    FunctionControl, MemoryModel, MemorySemantics, Op, Word,
};
use rustc_hash::FxHashMap;

use self::section::{Globals, ids};
use super::legalize::{self, Capabilities, Support};
use crate::dialect::Widths;
use crate::dialect::spirv::{ATOMICS, Header, MODES, spelling, version_for};
use crate::{Dialect, Vulkan};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Writes a verified kernel, which [fits Vulkan](legalize::fit_to_vulkan) and whose ndarrays are flat.
///
/// Without a `target`, a module that was read as SPIR-V keeps its version.
///
/// # Errors
/// The first thing in the kernel that SPIR-V for Vulkan lacks, or that its input has not asked for.
pub(crate) fn write(
    kernel: &Kernel,
    dialect: &Dialect,
    target: Option<Vulkan>,
) -> Result<Vec<Word>> {
    let has_atomic = |op, scalar| has_atomic(dialect, op, scalar);
    let table = Capabilities {
        has_atomic: &has_atomic,
        long_exits: false,
        glsl_operations: false,
        total_division: false,
    };
    let mut kernel = legalize::legalize(kernel, &table);
    legalize::small_types(
        &mut kernel,
        Support { computes: dialect.computes, stores: Widths::ALL },
    )?;
    super::workarounds::for_vulkan(&mut kernel);
    let kernel = &*kernel;
    let blank = Header::default();
    let input = dialect.spirv.as_ref().unwrap_or(&blank);
    let version = match target {
        None if dialect.spirv.is_some() => input.version,
        _ => version_for(target.unwrap_or_default()),
    };
    let mut writer = Writer::new(kernel, input, version, dialect.computes);
    writer.has_vulkan_memory_model |=
        dialect.pragmas.iter().any(|it| it.contains("use_vulkan_memory_model"));
    writer
        .globals
        .capabilities
        .extend(capabilities::KEPT.iter().filter(|it| input.capabilities.contains(it)));
    let start = writer.globals.id();
    writer.begin(start);
    writer.declare_all(&declared_memories(kernel))?;
    writer.region(kernel.body, None)?;
    writer.entry_point(dialect.entry.as_deref().unwrap_or("main"))?;
    writer.globals.allow_small_types(&input.capabilities);
    if dialect.spirv.is_some()
        && let Some(added) = writer.globals.capabilities.difference(&input.capabilities).next()
    {
        let cause = format!("the optimized module would need the capability `{added:?}`");
        return Err(Diagnostic::unsupported(Span::NONE, cause));
    }
    Ok(writer.globals.assemble(version))
}

/// The memories that the code uses, and those that a host can see but for idle arrays.
pub(crate) fn declared_memories(kernel: &Kernel) -> Vec<Memory> {
    let mut used = EntitySet::new();
    used.extend(kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.memory()));
    let is_idle_array = |memory: Memory| {
        matches!(kernel[memory].space, Space::Ndarray(_))
            && kernel.vector_view(memory).is_none_or(|view| !used.contains(view))
    };
    let is_declared =
        |&it: &Memory| used.contains(it) || (kernel[it].is_interface() && !is_idle_array(it));
    kernel.memories.keys().filter(is_declared).collect()
}

/// An atomic on floats or on 64 bits needs a capability, which the input must have asked for.
fn has_atomic(dialect: &Dialect, op: AtomicOp, scalar: Scalar) -> bool {
    let is_asked = |capability| match &dialect.spirv {
        Some(input) => input.capabilities.contains(&capability),
        None => dialect.extensions.iter().any(|it| match &*it.name {
            "GL_EXT_shader_atomic_int64" => scalar.is_int(),
            _ if scalar.is_int() => false,
            "GL_EXT_shader_atomic_float" => op == AtomicOp::Add,
            name => name == "GL_EXT_shader_atomic_float2",
        }),
    };
    spelling(ATOMICS, op, scalar).is_some()
        && capabilities::of_atomic(op, scalar).is_none_or(is_asked)
}

struct Writer<'k> {
    kernel: &'k Kernel,
    input: &'k Header,
    version: (u8, u8),
    computes: Widths,
    has_vulkan_memory_model: bool,
    globals: Globals,
    types: types::Types,
    /// Each memory's variable, or an override's constant.
    variables: BTreeMap<Memory, variables::Variable>,
    built_ins: BTreeMap<BuiltIn, Word>,
    formulas: FxHashMap<ConstExpr, Word>,
    changed_views: EntitySet<Memory>,
    /// The function's variables, which must open its first block.
    locals: Vec<Instruction>,
    blocks: Vec<dr::Block>,
    ids: SecondaryMap<Value, Word>,
    /// The results of operations on constants.
    folded: FxHashMap<Value, Constant>,
    /// The end of each block and loop around the current instruction.
    merges: FxHashMap<Inst, control::Join>,
    /// The kinds of memory that fences have named since the last barrier.
    fenced: MemorySemantics,
    span: Span,
}

impl<'k> Writer<'k> {
    fn new(kernel: &'k Kernel, input: &'k Header, version: (u8, u8), computes: Widths) -> Self {
        let (globals, types, variables, built_ins, formulas) = Default::default();
        let (locals, blocks, ids, folded, merges) = Default::default();
        Self {
            kernel,
            input,
            version,
            computes,
            has_vulkan_memory_model: input.has_vulkan_memory_model
                || access::needs_vulkan_memory_model(kernel),
            globals,
            types,
            variables,
            built_ins,
            formulas,
            changed_views: legalize::changed_views(kernel),
            locals,
            blocks,
            ids,
            folded,
            merges,
            fenced: MemorySemantics::empty(),
            span: Span::NONE,
        }
    }

    fn lacks<T>(&self, what: impl std::fmt::Display) -> Result<T> {
        Err(Diagnostic::unsupported(self.span, format!("{what} can't be written as SPIR-V")))
    }

    /// Any instruction that has no regions.
    fn instruction(&mut self, inst: Inst) -> Result {
        let data = &self.kernel[inst];
        let result = match data.kind {
            InstKind::Op { op, precise } => Some(self.operation(inst, op, precise)?),
            InstKind::Input(input) => Some(self.input(input)),
            InstKind::Load(memory) => Some(self.load(inst, memory)),
            InstKind::Store(memory) => {
                self.store(inst, memory);
                None
            }
            InstKind::Atomic(memory, op) => Some(self.update(inst, memory, op, None)?),
            InstKind::Size(memory) => Some(self.size(inst, memory)?),
            InstKind::Sample(memory, op) => Some(self.sample(inst, memory, op)?),
            InstKind::Barrier(barrier) => {
                self.barrier(barrier);
                None
            }
            InstKind::Device(ref op) => self.device(inst, op)?,
            InstKind::If { .. } | InstKind::Block(_) | InstKind::Loop(_) | InstKind::Forall(_) => {
                return self.lacks("a `forall`");
            }
        };
        data.results.iter().zip(result).for_each(|(&value, id)| self.ids[value] = id);
        Ok(())
    }

    fn known(&self, value: Value) -> Option<&Constant> {
        self.kernel.as_constant(value).or_else(|| self.folded.get(&value))
    }

    fn value(&mut self, value: Value) -> Word {
        match self.kernel.as_constant(value) {
            Some(constant) => self.constant(constant),
            None => self.ids[value],
        }
    }

    fn constant(&mut self, constant: &Constant) -> Word {
        // A type that is only stored has no constants.
        let ty = constant.ty();
        if !self.computes.has(ty.scalar)
            && let Some(wide) = kerneline_ir::Op::Convert(ty.scalar.word()).evaluate(&[constant])
        {
            let id = self.globals.constant(&wide);
            return self.convert(id, wide.ty(), ty);
        }
        let Scalar::Pointer(_) = ty.scalar else {
            return self.globals.constant(constant);
        };
        // SPIR-V has no constant addresses.
        let (pair, bits) = (Type::vector(Scalar::U32, 2), constant.bits()[0]);
        let halves = self.globals.constant(&Constant::from_bits(pair, [bits, bits >> 32]));
        self.compute(Op::Bitcast, constant.ty(), &[halves])
    }

    fn all(&mut self, values: &[Value]) -> Vec<Word> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn push(&mut self, instruction: Instruction) {
        self.blocks.last_mut().expect("a block is open").instructions.push(instruction);
    }

    fn effect(&mut self, op: Op, operands: Vec<Operand>) {
        self.push(Instruction::new(op, None, None, operands));
    }

    fn emit(&mut self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let id = self.globals.id();
        self.push(Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    /// The type of a result that is more than loaded or converted.
    fn computed_type(&mut self, ty: Type) -> Word {
        self.globals.computes_with(ty.scalar);
        self.globals.value_type(ty)
    }

    fn compute(&mut self, op: Op, ty: Type, operands: &[Word]) -> Word {
        self.compute_with(op, ty, ids(operands))
    }

    fn compute_with(&mut self, op: Op, ty: Type, operands: Vec<Operand>) -> Word {
        let ty = self.computed_type(ty);
        self.emit(op, ty, operands)
    }

    /// Lets a float have less than full precision, if its value may.
    fn relax(&mut self, id: Word, value: Value) {
        let data = &self.kernel[value];
        if data.precision < Precision::High && data.ty.scalar == Scalar::F32 {
            self.globals.decorate(id, Decoration::RelaxedPrecision, None);
        }
    }

    /// Ends the function, and declares it as the entry point.
    fn entry_point(&mut self, name: &str) -> Result {
        let void = self.globals.intern(Op::TypeVoid, None, Vec::new());
        let signature = Operand::IdRef(self.globals.intern(Op::TypeFunction, None, ids(&[void])));
        let function = self.globals.id();
        self.globals.name(function, None, name);
        self.blocks[0].instructions.splice(..0, self.locals.drain(..));
        let header = vec![FunctionControl::NONE.into(), signature];
        self.globals.module.functions.push(dr::Function {
            def: Some(Instruction::new(Op::Function, Some(void), Some(function), header)),
            end: Some(Instruction::new(Op::FunctionEnd, None, None, Vec::new())),
            parameters: Vec::new(),
            blocks: std::mem::take(&mut self.blocks),
        });

        // Before SPIR-V 1.4, the interface lists only inputs.
        let listed = self.variables.values().filter(|it| it.is_global() && self.version >= (1, 4));
        let interface = self.built_ins.values().copied().chain(listed.map(|it| it.id));
        let start = [ExecutionModel::GLCompute.into(), Operand::IdRef(function), name.into()];
        let operands = start.into_iter().chain(interface.map(Operand::IdRef)).collect();
        self.globals.module.entry_points.push(Instruction::new(
            Op::EntryPoint,
            None,
            None,
            operands,
        ));
        self.workgroup_size(function)?;
        for &(mode, width) in &self.input.modes {
            let &(_, capability, extension) =
                MODES.iter().find(|row| row.0 == mode).expect("the reader keeps only these");
            self.mode(function, mode, width.as_slice());
            self.globals.require(capability);
            self.globals.extensions.extend(extension);
        }
        self.memory_model();
        Ok(())
    }

    fn mode(&mut self, function: Word, mode: ExecutionMode, numbers: &[u32]) {
        let start = [Operand::IdRef(function), mode.into()];
        let operands = start.into_iter().chain(numbers.iter().map(|&it| it.into())).collect();
        let mode = Instruction::new(Op::ExecutionMode, None, None, operands);
        self.globals.module.execution_modes.push(mode);
    }

    fn memory_model(&mut self) {
        let globals = &mut self.globals;
        globals.require(Capability::Shader);
        let addressing =
            match globals.capabilities.contains(&Capability::PhysicalStorageBufferAddresses) {
                true => AddressingModel::PhysicalStorageBuffer64,
                false => AddressingModel::Logical,
            };
        let mut model = MemoryModel::GLSL450;
        if self.has_vulkan_memory_model {
            globals.require(Capability::VulkanMemoryModel);
            model = MemoryModel::Vulkan;
        }
        let operands = vec![addressing.into(), model.into()];
        globals.module.memory_model = Some(Instruction::new(Op::MemoryModel, None, None, operands));
    }
}
