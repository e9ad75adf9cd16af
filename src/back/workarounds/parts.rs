//! Accesses to a column or a lane, which NVIDIA gets right only in their plainest forms.

use std::borrow::Cow;
use std::cell::LazyCell;

use cranelift_entity::EntitySet;
use kerneline_ir::{
    Builder, Constant, DataType, Inst, InstKind, Kernel, Memory, Op, Place, Type, Value, Values,
    promote_locals,
};

use super::unrolling::{Known, folded, when_known};
use super::{find, hide_operands, replace};
use crate::back::legalize::ends_in_lane;

/// Emits `case` for each number below `count`, to run if `index` is that number.
fn switch(b: &mut Builder, index: Value, count: u8, case: impl Fn(&mut Builder, Value)) {
    if b.kernel.as_constant(index).is_some() {
        return case(b, index);
    }
    for number in 0..count {
        let number = b.constant(Constant::splat(b.ty(index), number.into()));
        let is_meant = b.op(Op::Eq, &[index, number]);
        b.when(is_meant, |b| case(b, number));
    }
}

/// For an access to a row-major matrix or to a part of one: its memory, the length of the matrix's own address, and its type.
fn row_major_matrix(kernel: &Kernel, inst: Inst) -> Option<(Memory, usize, Type)> {
    let (InstKind::Load(memory) | InstKind::Store(memory)) = kernel[inst].kind else { return None };
    let (mut ty, mut is_row_major, mut levels) = (&kernel[memory].ty, false, 0);
    loop {
        ty = match ty {
            DataType::Array(element, _) => element,
            DataType::Struct(fields) => {
                let member = &fields.members[kernel.as_int(kernel[inst].args[levels])? as usize];
                is_row_major |= member.row_major;
                &member.ty
            }
            _ => {
                let ty = ty.as_value().filter(|ty| is_row_major && ty.is_matrix())?;
                return kernel[memory].is_storage().then_some((memory, levels, ty));
            }
        };
        levels += 1;
    }
}

/// A store to a column of a row-major matrix goes to a row instead, and one to a column that is no constant
/// is refused. A whole matrix that is loaded in an arm of `?:` comes out transposed, so its columns are loaded.
pub(super) fn access_rows_apart(kernel: &mut Cow<Kernel>) {
    let accesses = find(kernel, |inst| {
        row_major_matrix(kernel, inst).filter(|&(_, levels, _)| {
            let is_whole = kernel.address(inst).len() == levels;
            is_whole == matches!(kernel[inst].kind, InstKind::Load(_))
        })
    });
    replace(kernel, accesses, |b, inst, (memory, level, ty)| {
        let mut place = Place { memory, address: b.kernel[inst].args.clone() };
        if let InstKind::Load(_) = b.kernel[inst].kind {
            let column = |column: u8| {
                let column = b.part(&place, column.into());
                b.load(&column)
            };
            let columns = Values::from_iter((0..ty.columns).map(column));
            return b.redefine(inst, InstKind::op(Op::Construct(ty)), &columns);
        }
        let value = place.address.pop().expect("a store has a value");
        switch(b, place.address[level], ty.columns, |b, column| {
            let mut place = place.clone();
            place.address[level] = column;
            if b.ty(value).is_scalar() {
                return b.store(&place, value);
            }
            for row in 0..ty.rows {
                let row = b.constant(i32::from(row));
                let lane = b.op_at(b.kernel[value].precision, Op::Extract, &[value, row]);
                b.store(&place.at(row), lane);
            }
        });
    });
}

/// After `if (c) m[1] = v;`, a copy of `m` has the constant that `m` started as. `m = mat2(m[0], v)` is not missed.
pub(super) fn rebuild_matrices(kernel: &mut Cow<Kernel>) {
    let known = LazyCell::new(|| when_known(kernel));
    let inserts = find(kernel, |inst| match (&kernel[inst].kind, &kernel[inst].args[..]) {
        (InstKind::Op { op: Op::Insert, .. }, &[matrix, index, column]) => {
            (kernel[matrix].ty.is_matrix() && known[index] != Known::Varying)
                .then_some([matrix, index, column])
        }
        _ => None,
    });
    drop(known);
    replace(kernel, inserts, |b, inst, [matrix, index, new]| {
        let (ty, precision) = (b.ty(matrix), b.kernel[b.kernel[inst].results[0]].precision);
        let column = |at: u8| {
            let number = b.constant(Constant::splat(b.ty(index), at.into()));
            if number == index {
                return new;
            }
            let old = b.op_at(precision, Op::Extract, &[matrix, number]);
            if b.kernel.as_constant(index).is_some() {
                return old;
            }
            let is_meant = b.op(Op::Eq, &[index, number]);
            b.op_at(precision, Op::Select, &[is_meant, new, old])
        };
        let columns = Values::from_iter((0..ty.columns).map(column));
        b.redefine(inst, InstKind::op(Op::Construct(ty)), &columns);
    });
}

/// `atomicAdd(v[i][lane], -1)` adds 1, unless `lane` is a literal.
pub(super) fn hide_negative_updates(kernel: &mut Cow<Kernel>) {
    let updates = find(kernel, |inst| {
        let InstKind::Atomic(memory, _) = kernel[inst].kind else { return None };
        let (address, args) = (kernel.address(inst), &kernel[inst].args);
        let is_computed = kernel.as_constant(*address.last()?).is_none();
        let is_negative =
            |&at: &usize| folded(kernel, args[at]).is_some_and(|it| it.floats().any(|x| x < 0.0));
        (is_computed && ends_in_lane(kernel, memory, address)).then_some(())?;
        Some(Vec::from_iter((address.len()..args.len()).filter(is_negative)))
            .filter(|all| !all.is_empty())
    });
    replace(kernel, updates, hide_operands);
}

/// `v[i][lane]` leaves a loop that stores to `v[i]`, unless `lane` is a constant.
pub(super) fn choose_among_lanes(kernel: &mut Cow<Kernel>) {
    let mut reads = find(kernel, |inst| varying_lane(kernel, inst));
    if reads.is_empty() {
        return;
    }
    let mut exposed = EntitySet::new();
    for outer in kernel.walk(kernel.body) {
        let InstKind::Loop(body) = kernel[outer].kind else { continue };
        let mut written = EntitySet::new();
        written.extend(kernel.walk(body).filter_map(|inst| kernel[inst].kind.written()));
        let is_written = |inst: &Inst| reads.get(inst).is_some_and(|it| written.contains(it.0));
        exposed.extend(kernel.walk(body).filter(is_written));
    }
    reads.retain(|&inst, _| exposed.contains(inst));
    if reads.is_empty() {
        return;
    }
    replace(kernel, reads, |b, inst, (_, lanes)| {
        let (data, result) = (b.kernel[inst].clone(), b.kernel[inst].results[0]);
        let (ty, precision) = (b.ty(result), b.kernel[result].precision);
        let (chosen, last) = (b.local("", ty, precision), data.args.len() - 1);
        switch(b, data.args[last], lanes, |b, lane| {
            let mut args = data.args.clone();
            args[last] = lane;
            let value = b.value(data.kind.clone(), &args, ty, precision);
            b.store(&chosen, value);
        });
        b.redefine(inst, InstKind::Load(chosen.memory), &[]);
    });
    promote_locals(kernel.to_mut());
}

/// The buffer of a vector of which an instruction reads a lane that is no constant, and its number of lanes.
fn varying_lane(kernel: &Kernel, inst: Inst) -> Option<(Memory, u8)> {
    let (&lane, outer) = kernel[inst].args.split_last()?;
    let (load, whole) = match kernel[inst].kind {
        InstKind::Load(_) => (inst, outer),
        InstKind::Op { op: Op::Extract, .. } => {
            let load = kernel.definition(outer[0])?;
            (load, kernel.address(load))
        }
        _ => return None,
    };
    let (&InstKind::Load(memory), None) = (&kernel[load].kind, kernel.as_constant(lane)) else {
        return None;
    };
    let ty = kernel.data_at(memory, whole)?.0.as_value()?;
    (ty.is_vector() && kernel[memory].is_storage()).then_some((memory, ty.rows))
}
