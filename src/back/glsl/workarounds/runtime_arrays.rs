//! The array at the end of a storage block, whose length only the host knows.

use std::borrow::Cow;

use cranelift_entity::EntitySet;
use kerneline_ir::{
    Constant, DataType, Inst, InstKind, Kernel, Memory, Op, Place, Precision, Scalar, Space, Type,
    Value, promote_locals,
};

use super::unrolling::{Known, when_known};
use super::{find, is_running, replace};

/// The position in an access's address of the index into a runtime array.
fn runtime_level(kernel: &Kernel, inst: Inst) -> Option<usize> {
    let memory = kernel[inst].kind.memory().filter(|&memory| kernel[memory].is_storage())?;
    let address = kernel.address(inst);
    let is_runtime = |&level: &usize| {
        matches!(kernel.data_at(memory, &address[..level]), Some((DataType::Array(_, None), _)))
    };
    let is_flat = matches!(kernel[memory].space, Space::Ndarray(_)) && !address.is_empty();
    if is_flat { Some(0) } else { (0..address.len()).find(is_runtime) }
}

/// ```text
/// for (i = 0; i < 5; i++) s += w[i];    =>    ... w[i + (gl_NumWorkGroups.x != 0u ? 0 : 1)];
/// s *= w[1];
/// ```
///
/// NVIDIA takes the array to end at its greatest constant index. When it then unrolls a loop that goes
/// further, it refuses the shader (C1068, C5025) or crashes. So it does after a loop of one iteration.
pub(super) fn hide_unrolled_indices(kernel: &mut Cow<Kernel>) {
    if find(kernel, |inst| matches!(kernel[inst].kind, InstKind::Loop(_))).is_empty() {
        return;
    }
    let known = when_known(kernel);
    // The constant 0 does no harm.
    let matters =
        |&index: &Value| known[index] != Known::Varying && kernel.as_int(index) != Some(0);
    let accesses = Vec::from_iter(kernel.walk(kernel.body).filter_map(|inst| {
        kernel.address(inst).iter().find(|index| matters(index))?;
        let index = Some(kernel[inst].args[runtime_level(kernel, inst)?]).filter(matters)?;
        Some((inst, known[index]))
    }));
    let memory = |inst: Inst| kernel[inst].kind.memory().expect("it is an access");
    let mut is_sized = EntitySet::new();
    let sizing = accesses.iter().filter(|&&(_, index)| index != Known::Unrolled);
    is_sized.extend(sizing.map(|&(inst, _)| memory(inst)));
    let exposed = accesses
        .iter()
        .filter(|&&(inst, index)| index != Known::Constant && is_sized.contains(memory(inst)));
    let exposed = exposed.map(|&(inst, _)| inst).collect();
    replace(kernel, exposed, |b, inst| {
        let level = runtime_level(b.kernel, inst).expect("it was found as one");
        let index = b.kernel[inst].args[level];
        let [zero, one] = [0, 1].map(|number| b.constant(Constant::splat(b.ty(index), number)));
        let is_running = is_running(b);
        let nothing = b.op(Op::Select, &[is_running, zero, one]);
        b.kernel[inst].args[level] = b.op(Op::Add, &[index, nothing]);
        b.append(inst);
    });
}

/// NVIDIA gives `.length()` as 0 in a block of which nothing is read or written. So an access stands by, and never runs.
pub(super) fn keep_measured_blocks(kernel: &mut Cow<Kernel>) {
    let mut sizes = find(
        kernel,
        |inst| matches!(kernel[inst].kind, InstKind::Size(memory) if kernel[memory].is_storage()),
    );
    if sizes.is_empty() {
        return;
    }
    let mut accessed = EntitySet::new();
    let accesses = find(kernel, |inst| !matches!(kernel[inst].kind, InstKind::Size(_)));
    accessed.extend(accesses.iter().filter_map(|&inst| kernel[inst].kind.memory()));
    sizes.retain(|&inst| {
        let (memory, [reads, writes]) = allowed(kernel, inst);
        !accessed.contains(memory) && (reads || writes)
    });
    if sizes.is_empty() {
        return;
    }
    replace(kernel, sizes, |b, inst| {
        let (memory, [reads, _]) = allowed(b.kernel, inst);
        let mut place = Place { memory, address: b.kernel[inst].args.clone() };
        let (length, size) = (b.local("", Type::I32, Precision::High), b.size(&place));
        b.store(&length, size);
        let ty = loop {
            match b.data_at(&place).0.as_value() {
                Some(ty) if ty.is_scalar() => break ty,
                _ => place = b.part(&place, 0),
            }
        };
        let is_running = is_running(b);
        b.begin_if(is_running);
        b.begin_else();
        if reads {
            let first = b.load(&place);
            let first = b.op(Op::Convert(Scalar::I32), &[first]);
            b.store(&length, first);
        } else {
            let zero = b.constant(Constant::zero(ty));
            b.store(&place, zero);
        }
        b.end();
        b.redefine(inst, InstKind::Load(length.memory), &[]);
    });
    promote_locals(kernel.to_mut());
}

/// The memory of a size, and whether its array may be read, and written.
fn allowed(kernel: &Kernel, size: Inst) -> (Memory, [bool; 2]) {
    let memory = kernel[size].kind.memory().expect("it is a size");
    let member = kernel.member_at(memory, &kernel[size].args);
    let all = || member.map(|it| &it.qualifiers).into_iter().chain([&kernel[memory].qualifiers]);
    (memory, [!all().any(|it| it.writeonly), !all().any(|it| it.readonly)])
}
