//! The array at the end of a storage block, whose length only the host knows.

use std::borrow::Cow;

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{
    Constant, DataType, Inst, InstKind, Kernel, Memory, Op, Place, Precision, Scalar, Space, Type,
    Value, promote_locals,
};

use super::unrolling::{Known, when_known};
use super::{EXACT_IN_FLOAT, add_hidden_zero, find, hide_operands, is_running, magnitude, replace};

/// The position in an access's address of the index into a runtime array.
pub(super) fn runtime_level(kernel: &Kernel, inst: Inst) -> Option<usize> {
    let memory = kernel[inst].kind.memory().filter(|&memory| kernel[memory].is_storage())?;
    let address = kernel.address(inst);
    let is_runtime = |&level: &usize| {
        matches!(kernel.data_at(memory, &address[..level]), Some((DataType::Array(_, None), _)))
    };
    let is_flat = matches!(kernel[memory].space, Space::Ndarray(_)) && !address.is_empty();
    if is_flat { Some(0) } else { (0..address.len()).find(is_runtime) }
}

/// NVIDIA takes the constant out of a signed index, rounds it to a float, and scales it on its own.
/// So `a[i + 16777221]` reads `a[i + 16777220]`, and an index that passes through 2^31 goes astray.
pub(super) fn hide_large_offsets(kernel: &mut Cow<Kernel>) {
    // A bound on the constant that a compiler can take out of each sum.
    let mut offsets = SecondaryMap::<Value, u64>::new();
    let number = |value| kernel.as_int(value).map(magnitude);
    let mut large = super::Matches::default();
    for inst in kernel.walk(kernel.body) {
        let data = &kernel[inst];
        let of = |value| number(value).unwrap_or(offsets[value]);
        let offset = match (&data.kind, &data.args[..]) {
            (&InstKind::Loop(body), starts) => {
                for (&param, &start) in kernel[body].params.iter().zip(starts) {
                    offsets[param] = number(start).unwrap_or(offsets[start]);
                }
                continue;
            }
            (InstKind::Op { op: Op::Add | Op::Sub, .. }, &[x, y]) => of(x).saturating_add(of(y)),
            (InstKind::Op { op: Op::Mul, .. }, &[x, y]) => of(x).saturating_mul(of(y)),
            (InstKind::Op { op: Op::Shl, .. }, &[x, y]) => of(x).saturating_mul(1 << (of(y) % 32)),
            (InstKind::Op { op: Op::Neg | Op::Convert(_), .. }, &[x]) => of(x),
            _ => {
                if kernel.address(inst).iter().any(|&index| of(index) > EXACT_IN_FLOAT) {
                    large.extend(runtime_level(kernel, inst).map(|level| (inst, [level])));
                }
                continue;
            }
        };
        if offset != 0 {
            offsets[data.results[0]] = offset;
        }
    }
    replace(kernel, large, hide_operands);
}

/// ```text
/// for (i = 0; i < 5; i++) s += w[i];    =>    ... w[i + (gl_NumWorkGroups.x != 0u ? 0 : 1)];
/// s *= w[1];
/// ```
///
/// NVIDIA takes the array to end at its greatest constant index. When it then unrolls a loop that goes
/// further, it refuses the shader (C1068, C5025) or crashes. So it does after a loop of one iteration.
pub(super) fn hide_unrolled_indices(kernel: &mut Cow<Kernel>) {
    if !kernel.walk(kernel.body).any(|inst| matches!(kernel[inst].kind, InstKind::Loop(_))) {
        return;
    }
    let known = when_known(kernel);
    // The constant 0 does no harm.
    let matters =
        |&index: &Value| known[index] != Known::Varying && kernel.as_int(index) != Some(0);
    let mut accesses = find(kernel, |inst| {
        kernel.address(inst).iter().find(|index| matters(index))?;
        let level = runtime_level(kernel, inst)?;
        let index = Some(kernel[inst].args[level]).filter(matters)?;
        Some((kernel[inst].kind.memory()?, level, known[index]))
    });
    let mut is_sized = EntitySet::new();
    is_sized.extend(accesses.values().filter(|it| it.2 != Known::Unrolled).map(|it| it.0));
    accesses
        .retain(|_, &mut (memory, _, index)| index != Known::Constant && is_sized.contains(memory));
    replace(kernel, accesses, |b, inst, (_, level, _)| add_hidden_zero(b, inst, level));
}

/// NVIDIA gives `.length()` as 0 in a block of which nothing is read or written, once it has removed
/// what it finds dead. That can't be foreseen, so an access always stands by, and never runs.
pub(super) fn keep_measured_blocks(kernel: &mut Cow<Kernel>) {
    let sizes = find(kernel, |inst| match kernel[inst].kind {
        InstKind::Size(memory) if kernel[memory].is_storage() => {
            let [reads, writes] = allowed(kernel, memory, &kernel[inst].args);
            (reads || writes).then_some((memory, reads))
        }
        _ => None,
    });
    if sizes.is_empty() {
        return;
    }
    replace(kernel, sizes, |b, inst, (memory, reads)| {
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

/// Whether the array at an address may be read, and written.
fn allowed(kernel: &Kernel, memory: Memory, address: &[Value]) -> [bool; 2] {
    let member = kernel.member_at(memory, address);
    let all = || member.map(|it| &it.qualifiers).into_iter().chain([&kernel[memory].qualifiers]);
    [!all().any(|it| it.writeonly), !all().any(|it| it.readonly)]
}
