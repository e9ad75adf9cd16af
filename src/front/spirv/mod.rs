//! The SPIR-V reader. It goes through the module once, and inlines each call.
//!
//! For Vulkan, the interface stays as the module states it. For GL, specialization constants get
//! their values as they are read, and only what the entry point uses is declared.

mod access;
mod arithmetic;
mod binary;
mod constants;
mod control;
mod device;
mod functions;
mod images;
mod instructions;
mod matrices;
mod notes;
mod places;
mod scopes;
mod types;
mod variables;

use std::collections::BTreeMap;
use std::rc::Rc;

use kerneline_ir::{Diagnostic, Kernel, Sources, Span, Type, Value};
use rspirv::spirv::{Capability, Op, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use self::binary::Instruction;
pub(crate) use self::binary::words;
use self::functions::Functions;
use self::notes::Notes;
use super::fit_to_gl::Resource;
use super::lower::{DataShape, Item, Lowering, Result, Rules, unsupported};
use crate::dialect::Widths;
use crate::dialect::spirv::Header;
use crate::{Frozen, Module, Options};

/// The numbers of glslang, and of shaderc on top of it.
const GLSL_COMPILERS: [u16; 2] = [8, 13];

/// Reads a binary module, of either byte order. It comes with its warnings.
pub(crate) fn read(
    bytes: &[u8],
    sources: &mut Sources,
    options: &Options,
) -> Result<(Module, Vec<Diagnostic>)> {
    let mut binary = binary::decode(bytes)?;
    places::locate(&mut binary.instructions, sources, options.explain);
    let all = &binary.instructions;
    let (head, code) = all.split_at(all.iter().take_while(|it| it.op() != Op::Function).count());
    let mut header = Header { version: binary.version, ..Header::default() };
    let (notes, declarations) = Notes::scan(head, &mut header, options)?;
    let entry = notes.entry_point(options)?;
    let functions = Functions::reachable(code, entry.id(1), &notes)?;

    let mut kernel = Kernel::new(entry.text());
    let rules = Rules::new(options);
    let mut reader = Reader {
        lower: Lowering::new(&mut kernel, rules),
        notes: &notes,
        functions: &functions,
        options,
        entry,
        listed: (binary.version >= (1, 4)).then(|| entry.ids(2).collect()),
        header,
        has_glsl_modulus: rules.is_for_vulkan && GLSL_COMPILERS.contains(&binary.generator),
        void: 0,
        types: Default::default(),
        items: Default::default(),
        workgroup_size: None,
        resources: Vec::new(),
        frozen: BTreeMap::new(),
        taken: Vec::new(),
        zeroed: Vec::new(),
        calls: Vec::new(),
        depth: 0,
    };
    declarations.into_iter().try_for_each(|instruction| reader.read(instruction))?;
    reader.lower.emit.span = Span::NONE;
    reader.execution_modes()?;
    reader.zero_shared_memory()?;
    reader.entry_point(entry.id(1)).map_err(|error| entry.blame(error))?;

    let Reader { mut lower, header, resources, frozen, taken, .. } = reader;
    let root = lower.emit.root();
    scopes::repair(lower.emit.kernel, root);
    lower.finish()?;
    let mut module =
        Module { constants: taken, frozen: frozen.into_values().collect(), ..Module::new(kernel) };
    let has = |capability| header.capabilities.contains(&capability);
    module.dialect.computes = Widths {
        f16: has(Capability::Float16),
        int8: has(Capability::Int8),
        int16: has(Capability::Int16),
    };
    module.dialect.spirv = Some(header);
    rules.conclude(module, &resources, options)
}

struct Reader<'m, 'k> {
    lower: Lowering<'k>,
    notes: &'m Notes<'m>,
    functions: &'m Functions<'m>,
    options: &'m Options,
    entry: &'m Instruction,
    /// The variables that the entry point lists. Since SPIR-V 1.4, those are all that a host must bind for it.
    listed: Option<FxHashSet<Word>>,
    header: Header,
    /// Whether `OpSMod` stands for GLSL's `%`, and stays that. Both GLSL and Vulkan leave it open
    /// for negative operands.
    has_glsl_modulus: bool,
    void: Word,
    types: types::Types,
    /// What each id gave last. No function calls itself, so one entry for each is enough.
    items: FxHashMap<Word, Item>,
    /// The constant that is decorated as the workgroup's size.
    workgroup_size: Option<Value>,
    /// The bindings of every resource in the file, whichever entry point uses it.
    resources: Vec<Resource>,
    frozen: BTreeMap<u32, Frozen>,
    /// The names of [`Options::set`] that have been taken.
    taken: Vec<String>,
    /// The shared variables that start as zero.
    zeroed: Vec<super::lower::Pointer>,
    /// The functions that are being inlined.
    calls: Vec<Word>,
    /// The regions around the current instruction.
    depth: usize,
}

impl Reader<'_, '_> {
    /// Reads any instruction but a phi or a branch.
    fn read(&mut self, instruction: &Instruction) -> Result {
        let note = self.notes.of(instruction.result());
        let emit = &mut self.lower.emit;
        (emit.span, emit.precise) = (instruction.span, note.is_precise);
        emit.is_relaxed = note.is_relaxed && self.lower.rules.is_for_vulkan;
        let mut read = || {
            self.lower.spend(1)?;
            let item = match self.calls.is_empty() {
                true => self.declaration(instruction)?,
                false => self.instruction(instruction)?,
            };
            self.lower.emit.check()?;
            item.map_or(Ok(()), |item| self.define(instruction, item))
        };
        read().map_err(|error| instruction.blame(error))
    }

    /// Makes an item the result of an instruction, whose type it must have.
    fn define(&mut self, instruction: &Instruction, item: Item) -> Result {
        let stated = self.types.shapes.get(&instruction.ty()).and_then(|shape| shape.as_value());
        let note = self.notes.of(instruction.result());
        let kernel = &mut *self.lower.emit.kernel;
        match item {
            Item::Value(value) if Some(kernel[value].ty) != stated => {
                return malformed(format!(
                    "the result is `{}`, and not of the stated type",
                    kernel[value].ty
                ));
            }
            Item::Value(value)
                if let (Some(name), None) = (note.name, kernel.as_constant(value)) =>
            {
                kernel[value].name.get_or_insert_with(|| name.into());
            }
            Item::Value(_) => {}
            _ if stated.is_some() => return malformed("the result is not of the stated type"),
            _ if note.is_nonuniform => self.mark_nonuniform(&item),
            _ => {}
        }
        self.items.insert(instruction.result(), item);
        Ok(())
    }

    fn item(&self, id: Word) -> Result<Item> {
        let item = self.items.get(&id).cloned();
        item.map_or_else(|| malformed(format!("%{id} has no value here")), Ok)
    }

    fn value(&self, id: Word) -> Result<Value> {
        self.item(id)?.value()
    }

    /// The values of an instruction's ids, from a position on.
    fn values(&self, instruction: &Instruction, from: usize) -> Result<kerneline_ir::Values> {
        instruction.ids(from).map(|id| self.value(id)).collect()
    }

    /// A scope, a mask or another number that must be known.
    fn number(&self, id: Word) -> Result<u32> {
        let number = self.lower.emit.kernel.as_int(self.value(id)?);
        number
            .map_or_else(|| unsupported("an operand that is no plain constant"), |it| Ok(it as u32))
    }

    fn shape(&self, ty: Word) -> Result<Rc<DataShape>> {
        match self.types.shapes.get(&ty) {
            None if self.types.pointers.contains_key(&ty) => {
                unsupported("a pointer that is kept as data")
            }
            shape => {
                shape.cloned().map_or_else(|| malformed(format!("%{ty} is no type of data")), Ok)
            }
        }
    }

    fn value_type(&self, ty: Word) -> Result<Type> {
        let value = self.shape(ty)?.as_value();
        value.map_or_else(|| malformed(format!("%{ty} is no scalar, vector or matrix")), Ok)
    }

    /// The name of an id. One that is made up doesn't go into SPIR-V output.
    fn name(&mut self, stated: Option<&str>, invent: impl FnOnce() -> String) -> String {
        stated.filter(|name| !name.is_empty()).map(String::from).unwrap_or_else(|| {
            let name = invent();
            self.header.invented_names.insert(name.clone());
            name
        })
    }
}

fn fault(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(Span::NONE, format!("the SPIR-V is not valid: {cause}"))
}

fn malformed<T>(cause: impl std::fmt::Display) -> Result<T> {
    Err(fault(cause))
}
