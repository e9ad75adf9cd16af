//! What an instruction does besides giving its results.

use cranelift_entity::EntitySet;
use kerneline_ir::{
    DeviceOp, Inst, InstKind, Kernel, Memory, Region, Space, Terminator, TextureOp, Value,
};

/// Whether it may run anywhere that its operands are known: it neither faults nor costs traffic.
pub(crate) fn is_pure(kernel: &Kernel, inst: Inst) -> bool {
    match kernel[inst].kind {
        InstKind::Op { .. } | InstKind::Input(_) => true,
        InstKind::Size(_) | InstKind::Sample(_, TextureOp::Size) => {
            kernel[inst].args.iter().all(|&index| kernel.as_constant(index).is_some())
        }
        InstKind::Load(memory) => {
            (kernel[memory].is_set_by_value() || kernel[memory].space == Space::Table)
                && is_within_type(kernel, inst)
        }
        _ => false,
    }
}

/// The memory of a load or a texture read that may be merged, moved or removed.
pub(crate) fn plain_read(kernel: &Kernel, inst: Inst) -> Option<Memory> {
    match kernel[inst].kind {
        InstKind::Load(memory) | InstKind::Sample(memory, _) | InstKind::Size(memory) => {
            Some(memory).filter(|&memory| !kernel[memory].is_volatile())
        }
        _ => None,
    }
}

/// Whether it reads or writes texels, of an image or through a sampler.
pub(crate) fn is_texel_access(kernel: &Kernel, inst: Inst) -> bool {
    match kernel[inst].kind {
        InstKind::Load(memory) | InstKind::Store(memory) => kernel[memory].space == Space::Image,
        InstKind::Sample(_, op) => {
            !matches!(op, TextureOp::Size | TextureOp::Levels | TextureOp::Samples)
        }
        _ => false,
    }
}

pub(crate) fn is_texel_read(kernel: &Kernel, inst: Inst) -> bool {
    is_texel_access(kernel, inst) && kernel[inst].kind.written().is_none()
}

/// Whether a kernel is a filter of some kind.
pub(crate) fn reads_texels(kernel: &Kernel) -> bool {
    kernel.walk(kernel.body).any(|inst| is_texel_read(kernel, inst))
}

/// Whether other invocations' writes may become visible here, and this one's must have happened.
pub(crate) fn is_barrier(kernel: &Kernel, inst: Inst) -> bool {
    match &kernel[inst].kind {
        InstKind::Barrier(_) => true,
        InstKind::Device(op) => op.orders_memory(),
        _ => false,
    }
}

/// Why no pass may reason about an invocation's neighbours, or give it other work or more shared memory.
pub(crate) fn fixed_work(kernel: &Kernel) -> Option<&'static str> {
    let is_opaque = |inst: Inst| match kernel[inst].kind {
        InstKind::Device(DeviceOp::Barrier { .. } | DeviceOp::Access(..) | DeviceOp::Matrix(_)) => {
            true
        }
        ref kind => {
            kind.memory().is_some_and(|it| matches!(kernel[it].space, Space::Pointee { .. }))
        }
    };
    if kernel.has_open_sizes() {
        Some(
            "specialization constants decide the size of the workgroup or of an array, until `--set` fixes them",
        )
    } else if kernel.walk(kernel.body).any(is_opaque) {
        Some("the kernel uses memory scopes, buffer references or cooperative matrices")
    } else {
        None
    }
}

/// Whether nothing is lost if it doesn't run and its results aren't used. False if it has regions.
pub(crate) fn is_removable(kernel: &Kernel, inst: Inst) -> bool {
    is_pure(kernel, inst) || plain_read(kernel, inst).is_some()
}

/// Whether an access's indices are constants that its memory's type alone proves to be in bounds.
pub(crate) fn is_within_type(kernel: &Kernel, inst: Inst) -> bool {
    kernel[inst]
        .kind
        .memory()
        .is_some_and(|memory| is_within(kernel, memory, kernel.address(inst), 0))
}

/// The same, given the least length of the memory's runtime array.
pub(crate) fn is_within(
    kernel: &Kernel,
    memory: Memory,
    address: &[Value],
    runtime_length: u32,
) -> bool {
    let step = |ty: kerneline_ir::DataType, &index: &Value| {
        let index = kernel.as_int(index)?;
        (0..i64::from(ty.length().unwrap_or(runtime_length)))
            .contains(&index)
            .then(|| ty.step(Some(index)))?
    };
    address.iter().try_fold(kernel[memory].ty.clone(), step).is_some()
}

/// Every instruction that [may escape](Kernel::may_escape), found in one walk.
pub(crate) fn escaping(kernel: &Kernel) -> EntitySet<Inst> {
    escaping_in(kernel, kernel.body)
}

/// The same within one region.
pub(crate) fn escaping_in(kernel: &Kernel, region: Region) -> EntitySet<Inst> {
    fn visit(kernel: &Kernel, region: Region, around: &mut Vec<Inst>, found: &mut EntitySet<Inst>) {
        for &inst in &kernel[region].insts {
            around.push(inst);
            kernel[inst].kind.regions().for_each(|inner| visit(kernel, inner, around, found));
            around.pop();
        }
        let left = around.iter().rev().copied();
        match kernel[region].end {
            Terminator::Return => found.extend(left),
            Terminator::Exit(label, _) => found.extend(left.take_while(|&inst| inst != label)),
            Terminator::Yield(_) | Terminator::Unreachable => {}
        }
    }
    let mut found = EntitySet::new();
    visit(kernel, region, &mut Vec::new(), &mut found);
    found
}
