//! Small changes to an optimized kernel that a launch needs.

use std::sync::Arc;

use kerneline_ir::{
    DataType, Input, InstKind, Kernel, Memory, MemoryData, Op, Place, Precision, Scalar, Space,
    Type, words,
};

use super::{FIRST_GROUP, Field, Fields, GROUP_COUNT};
use crate::runtime::Result;
use crate::runtime::error::refuse;

/// A name that no memory has.
pub(super) fn unused_name(kernel: &Kernel, stem: &str) -> String {
    let mut name = stem.to_owned();
    while kernel.memories.values().any(|memory| memory.name == name) {
        name.push('0');
    }
    name
}

/// Declares a uniform that the launch itself sets.
pub(super) fn add_uniform(
    kernel: &mut Kernel,
    fields: &mut Fields,
    stem: &str,
    field: Field,
) -> Memory {
    let memory = kernel.memories.push(MemoryData::uniform(unused_name(kernel, stem), field.ty));
    fields.push((memory, vec![field]));
    memory
}

/// Makes a kernel see the ids and the group count of a whole dispatch, of which it runs a piece.
pub(super) fn offset_groups(kernel: &mut Kernel, fields: &mut Fields) {
    let [first, count] =
        [("first_group", FIRST_GROUP), ("group_count", GROUP_COUNT)].map(|(stem, word)| {
            let field = Field { ty: Type::vector(Scalar::U32, 3), word };
            Place::from(add_uniform(kernel, fields, stem, field))
        });
    kernel.rewrite(|b, inst| match b.kernel[inst].kind {
        InstKind::Input(input @ (Input::GroupId(axis) | Input::GlobalId(axis))) => {
            let lane = b.part(&first, axis.into());
            let mut skipped = b.load(&lane);
            if let Input::GlobalId(_) = input {
                let size = b.constant(b.kernel.workgroup[usize::from(axis)]);
                skipped = b.op(Op::Mul, &[skipped, size]);
            }
            let own = b.input(input);
            b.redefine(inst, InstKind::op(Op::Add), &[own, skipped]);
        }
        InstKind::Input(Input::GroupCount(axis)) => {
            let lane = b.part(&count, axis.into());
            b.redefine(inst, InstKind::Load(count.memory), &lane.address);
        }
        _ => b.append(inst),
    });
}

/// Declares the runtime arrays whose length is read at full precision, which changes no layout.
///
/// Mesa takes `length()` to have the precision of the elements, and crashes as it narrows that.
pub(super) fn widen_measured_arrays(kernel: &mut Kernel) {
    let measured = kernel.walk(kernel.body).filter_map(|inst| match kernel[inst].kind {
        InstKind::Size(memory) if kernel[memory].is_storage() => Some(memory),
        _ => None,
    });
    for memory in Vec::from_iter(measured) {
        kernel[memory].precision = Precision::High;
        let mut ty = &mut kernel[memory].ty;
        while let DataType::Array(element, _) = ty {
            ty = Arc::make_mut(element);
        }
        if let DataType::Struct(block) = ty
            && let Some(last) = Arc::make_mut(block).members.last_mut()
        {
            last.precision = Precision::High;
        }
    }
}

/// Declares each uniform of 64 bits as its two halves, since glow can't set one.
pub(super) fn pass_as_pairs(kernel: &mut Kernel, fields: &mut Fields) -> Result<()> {
    let pair = Type::vector(Scalar::U32, 2);
    let mut split = Vec::new();
    for (memory, fields) in fields {
        let Some(field) = fields.iter_mut().find(|field| field.width() > 1) else {
            continue;
        };
        let data = &mut kernel[*memory];
        if data.ty != Type::from(field.ty.scalar).into() {
            refuse!(
                "uniform `{}` holds several numbers of 64 bits, which only a buffer can pass",
                data.name
            );
        }
        (data.ty, data.initial, data.space) = (pair.into(), Vec::new(), Space::Uniform);
        field.ty = pair;
        split.push(*memory);
    }
    kernel.rewrite(|b, inst| {
        if let InstKind::Load(memory) = b.kernel[inst].kind
            && split.contains(&memory)
        {
            let halves = b.load(&memory.into());
            let whole = b.ty(b.kernel[inst].results[0]).scalar;
            return b.redefine(inst, InstKind::op(words::joining(whole)), &[halves]);
        }
        b.append(inst);
    });
    Ok(())
}
