//! Reads SPIR-V: scans the module, repairs it for naga, and checks what naga made of it.
//!
//! naga drops decorations, takes an integer's sign from its type where SPIR-V takes it from the
//! opcode, and misreads some branches, all without a word. So it gets a module in which
//!
//! - each type, variable and function is named by its id, which leads back to its decorations;
//! - specialization constants have their values;
//! - each instruction that it would get wrong is a call of a stand-in function ([`Intrinsics`]);
//! - each block starts with a mark, by which [`flow`] checks the order that naga put them in.

mod arithmetic;
mod binary;
mod blocks;
mod branches;
mod constants;
mod declarations;
mod flow;
mod images;
mod instructions;
mod intrinsics;
mod notes;
mod variables;

use kerneline_ir::{Diagnostic, Span};
use naga::front::spv;
use spirv::{Op, Word};

use super::{Program, Result, Rules, guarded, invalid, lower};
use crate::{Module, Options};
use declarations::Declarations;
pub(super) use intrinsics::Intrinsics;
use notes::Notes;

/// naga copies every constant and variable into every function.
const MAX_FUNCTIONS_TIMES_GLOBALS: usize = 1 << 23;

/// Reads a binary module, of either byte order. It comes with its warnings.
pub(crate) fn read(bytes: &[u8], options: &Options) -> Result<(Module, Vec<Diagnostic>)> {
    let words = binary::words(bytes)?;
    let all = binary::instructions(&words)?;
    let (head, bodies) =
        all.split_at(all.iter().position(|it| it.op == Op::Function).unwrap_or(all.len()));
    let notes = Notes::scan(head)?;
    let entry = notes.entry_point(options)?;
    let functions = blocks::reachable_functions(bodies, entry.function)?;

    let mut declarations = Declarations::new(&notes, &options.set, &functions);
    head.iter().try_for_each(|instruction| declarations.declare(instruction))?;
    let workgroup = declarations.workgroup(entry.function)?;
    let mut repair = instructions::Repair::new(declarations)?;
    let graphs = functions.iter().map(|function| Ok((function.id, repair.function(function)?)));
    let graphs = graphs.collect::<Result<_>>()?;
    if functions.len() * repair.declarations.globals() > MAX_FUNCTIONS_TIMES_GLOBALS {
        return invalid("the module has too many functions for the number of its constants");
    }
    let module = parse(repair.assemble(entry))?;
    flow::check(&module, &graphs, &repair.intrinsics)?;

    let declarations = &repair.declarations;
    let program = Program {
        module: &module,
        workgroup,
        shapes: module.types.iter().map(|(_, ty)| declarations.shape(id_in(&ty.name))).collect(),
        variables: declarations.variables(&module, repair.demands)?,
        resources: declarations.resources(),
        frozen: declarations.frozen.values().cloned().collect(),
        rules: Rules {
            is_wgsl: false,
            confines_indices: false,
            desktop_version: 0,
            precise: notes.forbids_contraction,
            barriers_publish: notes.has_vulkan_memory_model,
        },
        intrinsics: Some(&repair.intrinsics),
    };
    lower::module(&program, options, declarations.taken.clone())
}

fn parse(words: Vec<Word>) -> Result<naga::Module> {
    guarded(|| {
        spv::Frontend::new(words.into_iter(), &spv::Options::default()).parse().map_err(|cause| {
            Diagnostic::error(Span::NONE, format!("the SPIR-V is not valid: {cause}"))
        })
    })
}

/// The id that the repair gave something as its name. No id is 0.
fn id_in(name: &Option<String>) -> Word {
    name.as_ref().and_then(|name| name.parse().ok()).unwrap_or(0)
}

fn malformed<T>(cause: impl std::fmt::Display) -> Result<T> {
    invalid(format!("the SPIR-V is not valid: {cause}"))
}
