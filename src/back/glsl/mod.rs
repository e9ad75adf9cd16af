//! The GLSL writer.
//!
//! [`write`] takes a kernel through these stages, each of which has a file:
//!
//! 1. `lower` spells each instruction as GLSL expressions and statements, still in SSA form.
//! 2. `placement` decides which expressions are written where they are used.
//! 3. `variables` gives variables to the others, one for all states of an accumulator.
//! 4. `structure` turns blocks and exits into `if`, `for`, `break` and `continue`.
//! 5. `print` names and declares everything, and writes the text.

mod features;
mod float_atomics;
mod images;
mod liveness;
mod lower;
mod names;
mod operator;
mod placement;
mod print;
mod reserved;
mod scopes;
pub(crate) mod spelling;
mod structure;
mod tree;
mod updates;
mod variables;

use cranelift_entity::EntitySet;
use kerneline_ir::{Diagnostic, Kernel, Memory};
use rustc_hash::FxHashSet;

use crate::{Dialect, Version};
use features::Target;
pub(crate) use names::Names;
pub(crate) use names::as_block;
use tree::{Form, Graph, Placement};

/// A shader's text, and what a host must know of it beyond the IR.
pub(crate) struct Glsl {
    pub text: String,
    pub names: Names,
}

/// Writes a verified kernel, whose ndarrays are flat, as a compute shader of the given version.
///
/// `dialect` is what the GLSL reader found in the input, or the default for other inputs.
///
/// # Errors
/// The first thing in the kernel that the version lacks.
pub(crate) fn write(
    kernel: &Kernel,
    dialect: &Dialect,
    version: Version,
) -> Result<Glsl, Diagnostic> {
    let mut target = Target::new(version, dialect);
    let mut kernel = float_atomics::lower(kernel, &target);
    images::mark_directions(&mut kernel, &target);
    let kernel = &*kernel;
    let (mut graph, mut body) = lower::lower(kernel, &mut target);
    let uses = placement::place(kernel, &mut graph, &mut body);
    variables::assign(&mut graph, &mut body, &uses);
    let body = structure::structure(&mut graph, body);

    let declared = declared_memories(kernel, &graph, &uses);
    let names = Names::new(kernel, &declared, &graph, &target);
    let plan =
        print::Plan { kernel, declared: &declared, names: &names, graph: &graph, body: &body };
    Ok(Glsl { text: print::print(&plan, dialect, &mut target)?, names })
}

/// The memories that the code uses, and those that a host can see but for idle views of a buffer.
fn declared_memories(kernel: &Kernel, graph: &Graph, uses: &placement::Uses) -> Vec<Memory> {
    let mut used = EntitySet::new();
    for (node, data) in graph.nodes.iter() {
        if let Form::Path(memory, _) = data.form
            && (uses[node] > 0 || data.placement == Placement::Effect)
        {
            used.insert(memory);
        }
    }
    let view = |memory: Memory| kernel[memory].bindings().filter(|_| kernel[memory].is_storage());
    // A host looks for an ndarray's own block, even where its vector view does all the work.
    let stands_in = |&memory: &Memory| kernel.viewed_array(memory).is_none();
    let mut viewed: FxHashSet<_> = used.iter().filter(stands_in).filter_map(view).collect();
    let is_declared = |&memory: &Memory| {
        used.contains(memory)
            || (names::is_interface(&kernel[memory])
                && view(memory).is_none_or(|bindings| viewed.insert(bindings)))
    };
    kernel.memories.keys().filter(is_declared).collect()
}
