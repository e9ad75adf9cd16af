//! What precedes the declarations: licence, version, extensions, and how to launch.

use kerneline_ir::{Command, Count, Cue, Diagnostic, Launch, Memory, Op, Order, Space, Span};

use super::Listing;
use crate::back::glsl::features::Target;
use crate::back::glsl::names::Names;
use crate::back::glsl::spelling::literal;
use crate::back::glsl::vulkan::axis_id;
use crate::{Dialect, Extension};

pub(super) fn header(
    listing: &Listing,
    dialect: &Dialect,
    target: &Target,
) -> Result<String, Diagnostic> {
    let version = target.version;
    // ES wants `#version` on the very first line.
    let mut lines =
        vec![format!("#version {}{}", version.number, if version.es { " es" } else { "" })];
    lines.extend(dialect.licence.as_deref().map(|licence| licence.trim_end().to_owned()));
    // A comment's last line may end in a backslash, which would swallow the next.
    lines.extend(dialect.licence.as_ref().map(|_| String::new()));
    for Extension { name, required } in target.extensions()? {
        lines.push(format!("#extension {name} : {}", if required { "require" } else { "enable" }));
    }
    lines.extend(
        dialect
            .pragmas
            .iter()
            .filter(|_| target.vulkan.is_some())
            .map(|word| format!("#pragma {word}")),
    );
    let defaults = defaults(listing).filter(|_| target.leaves_defaults());
    let notes = arrays(listing).chain(renamed(listing)).chain(defaults).chain(launch(listing));
    let notes = notes.chain(listing.kernel.cue.iter().flat_map(script));
    lines.extend(notes.map(|line| format!("// {line}")));
    if version.es {
        lines.extend(["precision highp float;", "precision highp int;"].map(String::from));
    }
    let axes = ["x", "y", "z"].into_iter().zip(listing.kernel.workgroup);
    let sizes = axes.filter(|&(axis, size)| axis == "x" || size > 1);
    let mut sizes: Vec<String> =
        sizes.map(|(axis, size)| format!("local_size_{axis} = {size}")).collect();
    for (axis, size) in ["x", "y", "z"].into_iter().zip(&listing.kernel.open_workgroup) {
        let Some(size) = size else { continue };
        let id = axis_id(listing.kernel, size).ok_or_else(|| {
            Diagnostic::unsupported(
                Span::NONE,
                "GLSL can't compute a workgroup's size from specialization constants",
            )
        })?;
        sizes.push(format!("local_size_{axis}_id = {id}"));
    }
    lines.push(format!("layout({}) in;\n", sizes.join(", ")));
    Ok(lines.join("\n"))
}

/// What a host must know to launch a kernel, for the header of another language's text.
#[cfg(feature = "naga")]
pub(crate) fn launch_notes(
    kernel: &kerneline_ir::Kernel,
    declared: &[Memory],
    names: &Names,
) -> Vec<String> {
    let listing =
        &Listing { kernel, declared, names, graph: &Default::default(), body: &[], literal };
    let notes = arrays(listing).chain(defaults(listing)).chain(launch(listing));
    notes.chain(kernel.cue.iter().flat_map(script)).collect()
}

/// Comments hold only names that were made valid or escaped, so that nothing can end them early.
fn name(names: &Names, memory: Memory) -> &str {
    names.variable(memory).unwrap_or_default()
}

fn arrays<'a>(listing: &'a Listing) -> impl Iterator<Item = String> + 'a {
    let name = |memory: Memory| name(listing.names, memory);
    let shaped = listing.declared.iter().filter_map(|&it| Some((it, listing.kernel[it].shape()?)));
    let ndarrays = shaped.clone().filter(|&(memory, _)| listing.kernel[memory].is_storage());
    let shapes = shaped.map(move |(memory, ndarray)| {
        let extents = ndarray.geometry().map(|extent| formula(&extent.map(&name), false)).extents;
        let order = match &ndarray.order {
            Order::Strided(strides) => {
                let strides: Vec<&str> = strides.iter().map(|&stride| name(stride)).collect();
                format!(", with strides [{}]", strides.join(", "))
            }
            _ if extents.len() < 2 => String::new(),
            _ if listing.kernel[memory].texels.is_some() => ", with the width last".to_owned(),
            Order::C => ", in C order".to_owned(),
            Order::Fortran => ", in Fortran order".to_owned(),
        };
        let offset = ndarray.offset.map(|offset| format!(", from element {}", name(offset)));
        let temporary = if ndarray.is_temporary { " It is a temporary." } else { "" };
        format!(
            "{} has shape [{}]{order}{}.{temporary}",
            name(memory),
            extents.join(", "),
            offset.unwrap_or_default()
        )
    });
    let count = ndarrays.clone().count();
    let distinct = ndarrays.filter(|&(memory, _)| {
        // Only a distinct array gets a vector view, which costs it the qualifier.
        listing.kernel[memory].qualifiers.restrict || listing.kernel.vector_view(memory).is_some()
    });
    let distinct: Vec<&str> = distinct.map(|(memory, _)| name(memory)).collect();
    let promise = match distinct.len() {
        _ if count < 2 => None,
        0 => None,
        all if all == count => {
            Some("The arrays must be distinct: none may overlap another.".to_owned())
        }
        _ => {
            Some(format!("These arrays must be distinct from all others: {}.", distinct.join(", ")))
        }
    };
    shapes.chain(promise)
}

/// The uniforms that a host won't find under their own names.
fn renamed<'a>(listing: &'a Listing) -> impl Iterator<Item = String> + 'a {
    listing.declared.iter().filter_map(|&memory| {
        let (data, name) = (&listing.kernel[memory], name(listing.names, memory));
        let is_looked_up = matches!(data.space, Space::Uniform | Space::Texture);
        (is_looked_up && name != data.name)
            .then(|| format!("The uniform `{}` is called {name} here.", data.name.escape_default()))
    })
}

fn defaults<'a>(listing: &'a Listing) -> impl Iterator<Item = String> + 'a {
    listing.declared.iter().filter_map(|&memory| {
        let data = &listing.kernel[memory];
        (!matches!(data.space, Space::Table | Space::Override { .. }) && !data.initial.is_empty())
            .then(|| {
                let values = Vec::from_iter(data.initial.iter().map(literal)).join(", ");
                format!(
                    "The host must set {}, whose default is {values}.",
                    name(listing.names, memory)
                )
            })
    })
}

fn launch(listing: &Listing) -> Option<String> {
    let Launch::Forall { counts, tile, .. } = &listing.kernel.launch else { return None };
    let name = |memory: Memory| name(listing.names, memory);
    let groups = counts.iter().zip(tile).map(|(count, &tile)| match (count, tile) {
        (&Count::Fixed(count), _) => (count.max(0) as u32).div_ceil(tile.max(1)).to_string(),
        (_, 1) => formula(&count.map(&name), false),
        _ => format!("ceil({} / {tile})", formula(&count.map(&name), true)),
    });
    Some(format!("Dispatch ({}) groups.", groups.collect::<Vec<_>>().join(", ")))
}

/// When the host runs a dispatch. The first one has the whole script.
fn script(Cue { script, index }: &Cue) -> Vec<String> {
    let own = format!("This is shader {} of a program with loops or branches.", index + 1);
    if *index > 0 {
        return vec![format!("{own} The header of shader 1 tells when to run it.")];
    }
    let names =
        Vec::from_iter(script.variables.iter().map(|it| it.name.escape_default().to_string()));
    let text = |count: &Count<usize>| formula(&count.map(&|variable| &*names[variable]), false);
    let lines = script.commands.iter().zip(1..).map(|(command, line)| match *command {
        Command::Dispatch(shader) => format!("  {line}. Run shader {}.", shader + 1),
        Command::Set(to, ref value) => format!("  {line}. Set {} to {}.", names[to], text(value)),
        Command::Read(to, binding) => {
            format!("  {line}. Set {} to the int at binding {binding}.", names[to])
        }
        Command::JumpUnless(Count::Fixed(0), to) => format!("  {line}. Go to {}.", to + 1),
        Command::JumpUnless(ref test, to) => {
            format!("  {line}. Unless {}, go to {}.", text(test), to + 1)
        }
    });
    let head = [own, "The host does this, and gives each uniform the value of its name:".into()];
    head.into_iter()
        .chain(lines)
        .chain([format!("  {}. Stop.", script.commands.len() + 1)])
        .collect()
}

fn formula(count: &Count<&str>, is_operand: bool) -> String {
    let (op, operands) = match count {
        Count::Fixed(number) => return number.to_string(),
        Count::Uniform(name) => return (*name).to_owned(),
        Count::Binary(op, operands) => (op, operands),
    };
    let symbols = [
        (Op::Add, "+"),
        (Op::Sub, "-"),
        (Op::Mul, "*"),
        (Op::Div, "/"),
        (Op::Rem, "%"),
        (Op::Eq, "=="),
        (Op::Ne, "!="),
        (Op::Lt, "<"),
        (Op::Le, "<="),
        (Op::Gt, ">"),
        (Op::Ge, ">="),
    ];
    let symbol = symbols.into_iter().find(|(known, _)| known == op);
    let [a, b] = operands.each_ref().map(|operand| formula(operand, symbol.is_some()));
    match symbol {
        Some((_, symbol)) if is_operand => format!("({a} {symbol} {b})"),
        Some((_, symbol)) => format!("{a} {symbol} {b}"),
        None => format!("{}({a}, {b})", op.name()),
    }
}
