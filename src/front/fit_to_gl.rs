//! Replaces what the IR has and GL lacks: descriptor sets, push constants and specialization constants.

use std::collections::BTreeMap;
use std::ops::Range;

use kerneline_ir::{Diagnostic, InstKind, Kernel, MemoryData, Space, Substitution};

use super::{Frozen, Module};
use crate::input::known;
use crate::{Options, Rebinding};

/// The bindings that one variable takes in its set. An array takes one for each element.
pub(super) struct Resource {
    pub set: u32,
    pub bindings: Range<u32>,
}

/// Leaves one set, plain uniforms, and constants. A module that fits already stays as it is.
///
/// The warning names the overrides that were frozen at their defaults.
pub(crate) fn fit_to_gl(
    module: &mut Module,
    options: &Options,
) -> Result<Option<Diagnostic>, Diagnostic> {
    let memories = &mut module.kernel.memories;
    for memory in memories.values_mut().filter(|it| it.space == Space::PushConstant) {
        memory.space = Space::Uniform;
    }
    if memories.values().any(|memory| memory.set != 0) {
        let resource = |it: &MemoryData| Some(Resource { set: it.set, bindings: it.bindings()? });
        let resources = Vec::from_iter(memories.values().filter_map(resource));
        number_bindings(&mut module.kernel, &resources, &options.bindings)?;
    }
    let earlier = module.frozen.len();
    freeze_overrides(module, options)?;
    Ok(Frozen::warning(&module.frozen[earlier..]))
}

/// Compiles each override in, with the value that `options` gives it or else with its default.
fn freeze_overrides(module: &mut Module, options: &Options) -> Result<(), Diagnostic> {
    let (kernel, mut values) = (&mut module.kernel, BTreeMap::new());
    for (memory, data) in kernel.memories.iter_mut() {
        let (&Space::Override { id }, Some(ty)) = (&data.space, data.ty.as_value()) else {
            continue;
        };
        let names_it =
            |name: &str| name == data.name || id.is_some_and(|id| id.to_string() == name);
        let mut given = None;
        for (name, text) in options.set.iter().filter(|(name, _)| names_it(name)) {
            given =
                Some(known::parse(name, text, ty).map_err(|it| Diagnostic::error(data.span, it))?);
            module.constants.push(name.clone());
        }
        let value = match (given, data.initial.first().cloned()) {
            (Some(value), _) => value,
            (None, Some(value)) => {
                module.frozen.push(Frozen {
                    name: Some(data.name.clone()),
                    id,
                    value: value.clone(),
                });
                value
            }
            (None, None) => return Err(Frozen::lacks_value(&data.name, data.span)),
        };
        // A memory can't be removed, but no host sees a table, and an idle one is never declared.
        (data.space, data.initial) = (Space::Table, vec![value.clone()]);
        values.insert(memory, value);
    }
    if !values.is_empty() {
        let mut constants = Substitution::default();
        kernel.rewrite(|b, inst| match b.kernel[inst].kind {
            InstKind::Load(memory) if let Some(value) = values.get(&memory) => {
                constants.insert(b.kernel[inst].results[0], b.constant(value.clone()));
            }
            _ => b.append(inst),
        });
        kernel.substitute(kernel.body, &constants);
    }
    Ok(())
}

/// Moves every resource to set 0, where each set starts behind the one before it.
///
/// `resources` are those of the whole file, so that all its entry points agree.
pub(super) fn number_bindings(
    kernel: &mut Kernel,
    resources: &[Resource],
    stated: &[Rebinding],
) -> Result<(), Diagnostic> {
    let mut bases = BTreeMap::<u32, u32>::new();
    for resource in resources {
        let size = bases.entry(resource.set).or_default();
        *size = resource.bindings.end.max(*size);
    }
    let mut next = 0_u32;
    for base in bases.values_mut() {
        (*base, next) = (next, next.saturating_add(*base));
    }
    // For the first GL binding of each resource so far: one past its last, and whose it is.
    let mut taken = BTreeMap::<(Point, u32), (u32, (u32, u32))>::new();
    for memory in kernel.memories.values_mut() {
        let (Some(bindings), Some(point)) = (memory.bindings(), Point::of(memory)) else {
            continue;
        };
        let source @ (set, binding) = (memory.set, bindings.start);
        let stated = stated.iter().rfind(|it| (it.group, it.binding) == source);
        let default = || bases.get(&set).map_or(binding, |base| base.saturating_add(binding));
        let first = stated.map_or_else(default, |stated| stated.to);
        (memory.set, memory.binding) = (0, Some(first));
        let end = memory.bindings().map_or(first, |bindings| bindings.end);
        let refuse = |cause: String| {
            let advice = format!("give it another with --bind {set}:{binding}=N");
            Err(Diagnostic::error(memory.span, cause).help(advice))
        };
        if i32::try_from(end).is_err() {
            return refuse(format!("GL has no binding {first}"));
        }
        // Variables that share a binding in the source are views of one buffer, and share it in GL.
        if let Some((&(_, start), &(other_end, other))) =
            taken.range((point, 0)..(point, end)).next_back()
            && other_end > first
            && other != source
        {
            let (shared, (other_set, number)) = (start.max(first), other);
            return refuse(format!(
                "{other_set}:{number} and {set}:{binding} would share GL's binding {shared}"
            ));
        }
        let claim = taken.entry((point, first)).or_insert((end, source));
        claim.0 = claim.0.max(end);
    }
    Ok(())
}

/// The kinds of binding point that GL numbers apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Point {
    Storage,
    Uniform,
    Image,
    Texture,
    Counter,
}

impl Point {
    fn of(memory: &MemoryData) -> Option<Self> {
        Some(match memory.space {
            Space::Buffer(_) | Space::Ndarray(_) => Self::Storage,
            Space::UniformBlock(_) => Self::Uniform,
            Space::Image => Self::Image,
            Space::Texture => Self::Texture,
            Space::Counter { .. } => Self::Counter,
            _ => return None,
        })
    }
}

/// A warning for each stated binding that no resource has.
#[cfg(feature = "naga")]
pub(super) fn unmatched(resources: &[Resource], stated: &[Rebinding]) -> Vec<Diagnostic> {
    let warn = |&Rebinding { group, binding, .. }: &Rebinding| {
        let exists = resources.iter().any(|it| (it.set, it.bindings.start) == (group, binding));
        let cause = format!("--bind has no effect: there is no resource at {group}:{binding}");
        (!exists).then(|| Diagnostic::warning(kerneline_ir::Span::NONE, cause))
    };
    stated.iter().filter_map(warn).collect()
}
