//! Replaces what the IR has and GL lacks: descriptor sets, push constants and separate samplers.

use std::collections::BTreeMap;
use std::ops::Range;

use kerneline_ir::{Diagnostic, Kernel, MemoryData, Sampling, Space};

use super::Module;
use crate::{Options, Rebinding};

/// The bindings that one variable takes in its set. An array takes one for each element.
pub(super) struct Resource {
    pub set: u32,
    pub bindings: Range<u32>,
}

impl Resource {
    /// So many bindings from a set's `first` on.
    pub fn at((set, first): (u32, u32), count: u32) -> Self {
        Self { set, bindings: first..first.saturating_add(count) }
    }
}

/// Leaves one set, plain uniforms and combined samplers. A module that fits already stays as it is.
pub(super) fn fit_to_gl(module: &mut Module, options: &Options) -> Result<(), Diagnostic> {
    let memories = &mut module.kernel.memories;
    for memory in memories.values_mut().filter(|it| matches!(it.space, Space::PushConstant(_))) {
        memory.space = Space::Uniform;
    }
    let is_rebound =
        module.dialect.is_vulkan && module.version().is_some() && !options.bindings.is_empty();
    let memories = &module.kernel.memories;
    if is_rebound || memories.values().any(|memory| memory.set != 0) {
        let resource = |it: &MemoryData| Some(Resource { set: it.set, bindings: it.bindings()? });
        let resources = Vec::from_iter(memories.values().filter_map(resource));
        number_bindings(&mut module.kernel, &resources, &options.bindings)?;
    }
    combine_samplers(&mut module.kernel);
    Ok(())
}

/// Makes a sampler of each pair. A texture's first pair takes its binding, and others follow all that are taken.
fn combine_samplers(kernel: &mut Kernel) {
    let textures = kernel.memories.values().filter(|it| it.space == Space::Texture);
    let mut next = textures.filter_map(|it| Some(it.bindings()?.end)).max().unwrap_or(0);
    let mut heirs = BTreeMap::new();
    for memory in kernel.memories.keys() {
        let Sampling::Pair { texture, .. } = kernel[memory].sampling else { continue };
        if kernel[memory].ty == kernel[texture].ty && !heirs.contains_key(&texture) {
            heirs.insert(texture, memory);
            kernel[memory].name = kernel[texture].name.clone();
        } else {
            kernel[memory].binding = Some(next);
            next = kernel[memory].bindings().map_or(next, |it| it.end);
        }
    }
    for memory in kernel.insts.values_mut().filter_map(|data| data.kind.memory_mut()) {
        *memory = heirs.get(memory).copied().unwrap_or(*memory);
    }
    for (memory, data) in kernel.memories.iter_mut() {
        // A memory can't be removed, but an idle variable is never declared.
        if std::mem::take(&mut data.sampling) == Sampling::Sampler || heirs.contains_key(&memory) {
            *data = MemoryData::new("", kerneline_ir::Type::U32, Space::Local);
        }
    }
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
pub(super) fn unmatched(resources: &[Resource], stated: &[Rebinding]) -> Vec<Diagnostic> {
    let warn = |&Rebinding { group, binding, .. }: &Rebinding| {
        let exists = resources.iter().any(|it| (it.set, it.bindings.start) == (group, binding));
        let cause = format!("--bind has no effect: there is no resource at {group}:{binding}");
        (!exists).then(|| Diagnostic::warning(kerneline_ir::Span::NONE, cause))
    };
    stated.iter().filter_map(warn).collect()
}
