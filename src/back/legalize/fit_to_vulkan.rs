//! Replaces what GL has and Vulkan lacks: plain uniforms, layouts that a driver chooses, resources without
//! a binding, and bindings that are counted apart for each kind of resource.

use std::collections::{BTreeMap, BTreeSet};

use kerneline_ir::{
    Block, DataType, Diagnostic, InstKind, Kernel, Layout, Member, Memory, MemoryData, Packing,
    Sampling, Space, Struct,
};

/// The bytes of push constants that every device has.
const PUSH_CONSTANT_BYTES: u64 = 128;

/// A kernel that fits already stays as it is. The memories of plain uniforms remain, idle, since
/// formulas name them: no writer declares them.
///
/// # Errors
/// The kernel has an atomic counter.
pub(crate) fn fit_to_vulkan(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    for data in kernel.memories.values_mut() {
        match &mut data.space {
            Space::Counter { .. } => {
                return Err(Diagnostic::error(data.span, "Vulkan has no atomic counters")
                    .help("put the counter in a `buffer` block"));
            }
            Space::Buffer(block) if Layout::new(block.packing).is_open() => {
                block.packing = Packing::Std430
            }
            Space::UniformBlock(block) if Layout::new(block.packing).is_open() => {
                block.packing = Packing::Std140
            }
            Space::PushConstant(_) if !matches!(data.ty, DataType::Struct(_)) => {
                data.space = Space::Uniform
            }
            _ => {}
        }
        data.location = None;
    }
    gather_uniforms(kernel);
    separate_bindings(kernel);
    // NVIDIA's driver takes a buffer for constant if one of its views is `NonWritable`.
    for view in super::changed_views(kernel).iter() {
        kernel[view].allow_writes();
    }
    Ok(())
}

/// Makes each plain uniform a member of one new block: of push constants, if there is room.
fn gather_uniforms(kernel: &mut Kernel) {
    let uniforms =
        Vec::from_iter(kernel.memories.keys().filter(|&it| kernel[it].space == Space::Uniform));
    if uniforms.is_empty() {
        return;
    }
    let member = |&it: &Memory| Member {
        precision: kernel[it].precision,
        ..Member::new(&kernel[it].name, kernel[it].ty.clone())
    };
    let ty = DataType::Struct(
        Struct { name: "Uniforms".into(), members: uniforms.iter().map(member).collect() }.into(),
    );
    let is_taken = kernel.memories.values().any(|it| matches!(it.space, Space::PushConstant(_)));
    let block = |packing| Block { packing, anonymous: false };
    let space = match Layout::new(Packing::Std430).size(&ty) {
        ..=PUSH_CONSTANT_BYTES if !is_taken => Space::PushConstant(block(Packing::Std430)),
        _ => Space::UniformBlock(block(Packing::Std140)),
    };
    let all = kernel.memories.push(MemoryData::new("uniforms", ty, space));
    for inst in Vec::from_iter(kernel.walk(kernel.body)) {
        if let InstKind::Load(memory) = kernel[inst].kind
            && let Ok(position) = uniforms.binary_search(&memory)
        {
            let member = kernel.constant(position as i32);
            kernel[inst].kind = InstKind::Load(all);
            kernel[inst].args.insert(0, member);
        }
    }
}

/// The first resource on a binding keeps it, and so do the views of that buffer or image. A resource of
/// another kind, or with no binding, gets the lowest number that is free.
pub(super) fn separate_bindings(kernel: &mut Kernel) {
    let kind = |data: &MemoryData| match data.space {
        Space::Buffer(_) | Space::Ndarray(_) => Some(0),
        Space::UniformBlock(_) => Some(1),
        Space::Image => Some(2),
        Space::Texture if !matches!(data.sampling, Sampling::Pair { .. }) => Some(3),
        _ => None,
    };
    let mut taken =
        BTreeSet::from_iter(kernel.memories.values().filter_map(|it| Some((it.set, it.binding?))));
    let (mut owners, mut moved) = (BTreeMap::new(), BTreeMap::new());
    for data in kernel.memories.values_mut() {
        let (Some(kind), set) = (kind(data), data.set) else { continue };
        let mut free = || (0..u32::MAX).find(|&number| taken.insert((set, number)));
        data.binding = match data.binding {
            Some(own) if *owners.entry((set, own)).or_insert(kind) == kind => Some(own),
            Some(own) => *moved.entry((set, own, kind)).or_insert_with(free),
            None => free(),
        };
    }
}
