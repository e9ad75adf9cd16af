//! Gives the text of `--set NAME=VALUE` the type of the uniform that it names.

use std::collections::BTreeSet;

use kerneline_ir::{Constant, DataType, Diagnostic, Kernel, MemoryData, Scalar, Space, Span, Type};

/// The value of each name, which must be a uniform, an extent or a uniform block's member.
/// Where a name stands twice, the later value counts.
pub(crate) fn resolve(
    kernel: &Kernel,
    set: &[&(String, String)],
) -> Result<Vec<(String, Constant)>, Diagnostic> {
    let candidates = settable(kernel);
    let mut known: Vec<(String, Constant)> = Vec::new();
    for (name, text) in set {
        let &Settable { ref path, ty, span, .. } = find(kernel, name, &candidates)?;
        let value = parse(name, text, ty).map_err(|cause| Diagnostic::error(span, cause))?;
        if value.as_int().is_some_and(|number| number < 0) && is_extent(kernel, name) {
            let cause = format!("can't set `{name}`: an extent is never negative");
            return Err(Diagnostic::error(span, cause));
        }
        known.retain(|(earlier, _)| earlier != path);
        known.push((path.clone(), value));
    }
    Ok(known)
}

fn is_extent(kernel: &Kernel, name: &str) -> bool {
    kernel.memories.iter().any(|(memory, data)| data.name == name && kernel.is_extent(memory))
}

/// Something that a value can be given for.
struct Settable<'k> {
    name: &'k str,
    /// The name, after that of its block's instance if it has one.
    path: String,
    ty: Type,
    span: Span,
}

fn settable(kernel: &Kernel) -> Vec<Settable<'_>> {
    let mut found = Vec::new();
    for data @ MemoryData { name, ty, space, span, .. } in kernel.memories.values() {
        match (space, ty) {
            (Space::Uniform | Space::PushConstant(_), &DataType::Value(ty)) => {
                found.push(Settable { name, path: name.clone(), ty, span: *span });
            }
            (Space::UniformBlock(_) | Space::PushConstant(_), DataType::Struct(block)) => {
                found.extend(block.members.iter().filter_map(|member| {
                    let path = data.path_to(member);
                    Some(Settable {
                        name: &member.name,
                        path,
                        ty: member.ty.as_value()?,
                        span: *span,
                    })
                }));
            }
            _ => {}
        }
    }
    found
}

/// What has this path, or else the only one of this name.
fn find<'c>(
    kernel: &Kernel,
    name: &str,
    candidates: &'c [Settable],
) -> Result<&'c Settable<'c>, Diagnostic> {
    let mut namesakes = candidates.iter().filter(|candidate| candidate.name == name);
    let exact = candidates.iter().find(|candidate| candidate.path == name);
    let first =
        exact.or_else(|| namesakes.next()).ok_or_else(|| unknown_name(kernel, name, candidates))?;
    match namesakes.find(|other| exact.is_none() && other.path != first.path) {
        None => Ok(first),
        Some(other) => {
            let cause = format!("can't set `{name}`: say `{}` or `{}`", first.path, other.path);
            Err(Diagnostic::error(other.span, cause))
        }
    }
}

fn unknown_name(kernel: &Kernel, name: &str, candidates: &[Settable]) -> Diagnostic {
    let error = Diagnostic::error(
        Span::NONE,
        format!("can't set `{name}`: there is no uniform, extent or constant of that name"),
    );
    let uniforms = candidates.iter().map(|it| it.name).collect();
    let constants =
        kernel.memories.values().filter(|it| matches!(it.space, Space::Override { .. }));
    let constants = constants.map(|it| &*it.name).filter(|name| !name.is_empty()).collect();
    let lists: [(_, BTreeSet<_>); 2] = [("uniforms", uniforms), ("constants", constants)];
    lists.iter().filter(|(_, names)| !names.is_empty()).fold(error, |error, (kind, names)| {
        let names = Vec::from_iter(names.iter().map(|name| format!("`{name}`")));
        error.help(format!("the {kind} are {}", names.join(", ")))
    })
}

/// Reads one number for each lane, in column order and separated by commas.
pub(crate) fn parse(name: &str, text: &str, ty: Type) -> Result<Constant, String> {
    let lanes: Option<Vec<u64>> =
        text.split(',').map(|lane| bits(lane.trim(), ty.scalar)).collect();
    match lanes {
        Some(lanes) if lanes.len() == ty.lanes() => Ok(Constant::from_bits(ty, lanes)),
        _ if ty.is_scalar() => Err(format!("can't set `{name}`: `{text}` is no `{ty}`")),
        _ => Err(format!(
            "can't set `{name}`: a `{ty}` takes {} values separated by commas, and not `{text}`",
            ty.lanes()
        )),
    }
}

fn bits(text: &str, scalar: Scalar) -> Option<u64> {
    let integer = || match text.trim_end_matches(['u', 'U']).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => i128::from_str_radix(digits, 16).ok(),
        _ => text.trim_end_matches(['u', 'U']).parse().ok(),
    };
    let float = text.trim_end_matches(['f', 'F']);
    match scalar {
        Scalar::Bool => match text {
            "true" | "1" => Some(1),
            "false" | "0" => Some(0),
            _ => None,
        },
        Scalar::Sint(_) | Scalar::Uint(_) => integer()
            .filter(|&number| Constant::from_bits(scalar.into(), [number as u64]).wide(0) == number)
            .map(|number| number as u64),
        Scalar::Pointer(_) | Scalar::Matrix(_) => None,
        Scalar::F16 => {
            let number = float.parse::<f64>().ok().filter(|x| x.is_finite())?;
            Some(Constant::fitting(scalar, number)?.bits()[0])
        }
        Scalar::F32 => {
            float.parse::<f32>().ok().filter(|x| x.is_finite()).map(|x| x.to_bits().into())
        }
        Scalar::F64 => float.parse::<f64>().ok().filter(|x| x.is_finite()).map(f64::to_bits),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_at_their_type() {
        assert_eq!(parse("a", "-3", Type::I32), Ok(Constant::from(-3)));
        assert_eq!(parse("a", "0xffffffffu", Type::U32), Ok(Constant::from(u32::MAX)));
        assert_eq!(parse("a", "3", Type::F32), Ok(Constant::from(3.0_f32)));
        assert_eq!(parse("a", "true", Type::BOOL), Ok(Constant::from(true)));
        let pair = Type::vector(Scalar::I32, 2);
        assert_eq!(parse("a", "4, 5", pair), Ok(Constant::from_ints(pair, [4, 5])));
    }

    #[test]
    fn values_that_do_not_fit_are_refused() {
        let misfits = [
            ("-1", Type::U32),
            ("2147483648", Type::I32),
            ("1.5", Type::I32),
            ("1,5", Type::F32),
            ("1e99", Type::F32),
            ("", Type::BOOL),
        ];
        for (text, ty) in misfits {
            assert_eq!(parse("a", text, ty), Err(format!("can't set `a`: `{text}` is no `{ty}`")));
        }
    }
}
