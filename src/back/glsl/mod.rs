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
mod vulkan;

use cranelift_entity::EntitySet;
use kerneline_ir::{Diagnostic, Kernel, Memory, Scalar, Space, Span};
use rustc_hash::FxHashSet;

use super::legalize::{Capabilities, legalize, long_integers, small_types};
use super::workarounds;
use crate::dialect::{ATOMICS, spelling};
use crate::{Dialect, Version, Vulkan};
use features::Target;
pub(crate) use names::Names;
pub(crate) use names::as_block;
#[cfg(feature = "naga")]
pub(crate) use print::launch_notes;
use tree::{Form, NodeData, Placement};

/// A shader's text, and what a host must know of it beyond the IR.
pub(crate) struct Glsl {
    pub text: String,
    pub names: Names,
    pub warnings: Vec<Diagnostic>,
}

/// Writes a verified kernel, whose ndarrays are flat, as a compute shader of the given version.
///
/// `dialect` is what the GLSL reader found in the input, or the default for other inputs.
///
/// # Errors
/// The first thing in the kernel that the version lacks, or a name of the input that can't stay.
pub(crate) fn write(
    kernel: &Kernel,
    dialect: &Dialect,
    version: Version,
    vulkan: Option<Vulkan>,
) -> Result<Glsl, Diagnostic> {
    let mut target = Target::new(version, vulkan, dialect);
    let has_atomic = |op, scalar: Scalar| {
        spelling(ATOMICS, op).is_some()
            && match scalar {
                Scalar::F32 => target.float_atomic_extension(op).is_some(),
                _ => scalar.is_word() || target.has_all_atomics() || target.is_native(),
            }
    };
    // This writer has its own ways with exits and operations, which make text that reads better.
    let table = Capabilities {
        has_atomic: &has_atomic,
        long_exits: true,
        glsl_operations: true,
        total_division: vulkan.is_none(),
    };
    let mut kernel = legalize(kernel, &table);
    if version.es && vulkan.is_none() && !target.is_native() {
        long_integers(&mut kernel)?;
    }
    small_types(&mut kernel, target.small_types())?;
    match vulkan {
        Some(_) => workarounds::for_vulkan(&mut kernel),
        None => workarounds::for_gl(&mut kernel),
    }
    images::mark_directions(&mut kernel, &target);
    let kernel = &*kernel;
    let (mut graph, mut body) = lower::lower(kernel, &mut target);
    let uses = placement::place(kernel, &mut graph, &mut body);
    variables::assign(&mut graph, &mut body, &uses);
    let body = structure::structure(&mut graph, body);

    let live = || {
        let is_live =
            |&(node, data): &(_, &NodeData)| uses[node] > 0 || data.placement == Placement::Effect;
        graph.nodes.iter().filter(is_live).map(|(_, data)| &data.form)
    };
    let declared = declared_memories(kernel, live(), vulkan.is_some() && dialect.is_vulkan);
    let names = Names::new(kernel, &declared, built_ins(kernel, &declared, live()), &target);
    let literal = if vulkan.is_some() { spelling::literal } else { spelling::driver_literal };
    let listing = print::Listing {
        kernel,
        declared: &declared,
        names: &names,
        graph: &graph,
        body: &body,
        literal,
    };
    let text = print::print(&listing, dialect, &mut target)?;
    // Only the host of a GLSL shader knows names from before.
    let lost = names.lost.iter().filter(|_| dialect.version.is_some());
    let warnings = lost.map(|(memory, name)| lose_name(name, kernel[*memory].span, &target));
    Ok(Glsl { text, warnings: warnings.collect::<Result<_, _>>()?, names })
}

/// In its own version a shader must stay a drop-in, and in another it gets a warning.
fn lose_name(name: &str, span: Span, target: &Target) -> Result<Diagnostic, Diagnostic> {
    if target.is_native() {
        let cause = format!("the optimized shader needs the name `{name}` for something else");
        return Err(Diagnostic::unsupported(span, cause));
    }
    let cause =
        format!("`{name}` can't keep its name for this target, so a host won't find it by that");
    Ok(Diagnostic::warning(span, cause).help("`--emit json` tells the new name"))
}

/// The memories that the code uses, and those that a host can see but for idle arrays and idle views
/// of a buffer, which stay only with `keeps_views`.
fn declared_memories<'g>(
    kernel: &Kernel,
    code: impl Iterator<Item = &'g Form>,
    keeps_views: bool,
) -> Vec<Memory> {
    let mut used = EntitySet::new();
    used.extend(code.filter_map(|form| match *form {
        Form::Path(memory, _) => Some(memory),
        _ => None,
    }));
    let view = |memory: Memory| kernel[memory].bindings().filter(|_| kernel[memory].is_storage());
    // A host looks for an ndarray's own block, even where its vector view does all the work.
    let stands_in = |&memory: &Memory| kernel.viewed_array(memory).is_none();
    let mut viewed: FxHashSet<_> = used.iter().filter(stands_in).filter_map(view).collect();
    let is_idle_array = |memory: Memory| {
        matches!(kernel[memory].space, Space::Ndarray(_))
            && kernel.vector_view(memory).is_none_or(|view| !used.contains(view))
    };
    let is_declared = |&memory: &Memory| {
        used.contains(memory)
            || matches!(kernel[memory].space, Space::Pointee { .. })
            || (kernel[memory].is_interface()
                && !is_idle_array(memory)
                && (keeps_views || view(memory).is_none_or(|bindings| viewed.insert(bindings))))
    };
    kernel.memories.keys().filter(is_declared).collect()
}

/// The built-in functions and variables that the code and the initializers name.
fn built_ins<'g>(
    kernel: &Kernel,
    declared: &[Memory],
    code: impl Iterator<Item = &'g Form>,
) -> FxHashSet<&'g str> {
    let in_code = code.filter_map(|form| match form {
        Form::Call(name) | Form::Builtin(name) => Some(&**name),
        Form::Literal(constant) => spelling::cast_in(constant),
        _ => None,
    });
    let initial = declared.iter().flat_map(|&memory| &kernel[memory].initial);
    let mut names = FxHashSet::from_iter(in_code);
    initial.filter_map(spelling::cast_in).for_each(|name| _ = names.insert(name));
    names
}
