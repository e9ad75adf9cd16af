//! What precedes the declarations: licence, version, extensions, and how to launch.

use kerneline_ir::{Count, Diagnostic, Extent, Launch, Memory, Op, Order, Space};

use super::Listing;
use crate::back::glsl::features::Target;
use crate::back::glsl::names::Names;
use crate::back::glsl::spelling::literal;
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
    let defaults = defaults(listing).filter(|_| target.leaves_defaults());
    let notes = arrays(listing).chain(renamed(listing)).chain(defaults).chain(launch(listing));
    lines.extend(notes.map(|line| format!("// {line}")));
    if version.es {
        lines.extend(["precision highp float;", "precision highp int;"].map(String::from));
    }
    let axes = ["x", "y", "z"].into_iter().zip(listing.kernel.workgroup);
    let sizes = axes.filter(|&(axis, size)| axis == "x" || size > 1);
    let sizes: Vec<String> =
        sizes.map(|(axis, size)| format!("local_size_{axis} = {size}")).collect();
    lines.push(format!("layout({}) in;\n", sizes.join(", ")));
    Ok(lines.join("\n"))
}

/// Comments hold only names that were made valid or escaped, so that nothing can end them early.
fn name(names: &Names, memory: Memory) -> &str {
    names.variable(memory).unwrap_or_default()
}

fn arrays<'a>(listing: &'a Listing) -> impl Iterator<Item = String> + 'a {
    let name = |memory: Memory| name(listing.names, memory);
    let ndarrays =
        listing.declared.iter().filter_map(|&memory| match &listing.kernel[memory].space {
            Space::Ndarray(ndarray) => Some((memory, ndarray)),
            _ => None,
        });
    let shapes = ndarrays.clone().map(move |(memory, ndarray)| {
        let extent = |extent: &Extent| match *extent {
            Extent::Fixed(length) => length.to_string(),
            Extent::Named(uniform) => name(uniform).to_owned(),
        };
        let extents: Vec<String> = ndarray.extents.iter().map(extent).collect();
        let order = match &ndarray.order {
            Order::Strided(strides) => {
                let strides: Vec<&str> = strides.iter().map(|&stride| name(stride)).collect();
                format!(", with strides [{}]", strides.join(", "))
            }
            _ if extents.len() < 2 => String::new(),
            Order::C => ", in C order".to_owned(),
            Order::Fortran => ", in Fortran order".to_owned(),
        };
        let offset = ndarray.offset.map(|offset| format!(", from element {}", name(offset)));
        format!(
            "{} has shape [{}]{order}{}.",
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
        (data.space != Space::Table && !data.initial.is_empty()).then(|| {
            let values = Vec::from_iter(data.initial.iter().map(literal)).join(", ");
            format!("The host must set {}, whose default is {values}.", name(listing.names, memory))
        })
    })
}

fn launch(listing: &Listing) -> Option<String> {
    let Launch::Forall { counts, tile, .. } = &listing.kernel.launch else { return None };
    let groups = counts.iter().zip(tile).map(|(count, &tile)| match (count, tile) {
        (&Count::Fixed(count), _) => (count.max(0) as u32).div_ceil(tile.max(1)).to_string(),
        (_, 1) => formula(listing.names, count, false),
        _ => format!("ceil({} / {tile})", formula(listing.names, count, true)),
    });
    Some(format!("Dispatch ({}) groups.", groups.collect::<Vec<_>>().join(", ")))
}

fn formula(names: &Names, count: &Count, is_operand: bool) -> String {
    let (op, operands) = match count {
        Count::Fixed(number) => return number.to_string(),
        Count::Uniform(memory) => return name(names, *memory).to_owned(),
        Count::Binary(op, operands) => (op, operands),
    };
    let symbols = [(Op::Add, '+'), (Op::Sub, '-'), (Op::Mul, '*'), (Op::Div, '/'), (Op::Rem, '%')];
    let symbol = symbols.into_iter().find(|(known, _)| known == op);
    let [a, b] = operands.each_ref().map(|operand| formula(names, operand, symbol.is_some()));
    match symbol {
        Some((_, symbol)) if is_operand => format!("({a} {symbol} {b})"),
        Some((_, symbol)) => format!("{a} {symbol} {b}"),
        None => format!("{}({a}, {b})", op.name()),
    }
}
