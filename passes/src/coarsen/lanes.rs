//! Scalarization of the integer vectors in coordinates and conditions.
//!
//! ```text
//! if any(p >= size) { return; }          if p.x >= size.x || p.y >= size.y { return; }
//! src[clamp(p + d, 0, last)]       =>    src[vec2(clamp(p.x + d.x, 0, last.x), clamp(p.y + ..
//! ```
//!
//! Each lane computes what it did. Only a scalar has a polynomial, and shows which id it varies with,
//! so this gives all spellings of a guard or a coordinate the form in which copies can share.

use cranelift_entity::EntitySet;
use kerneline_ir::{Builder, Inst, InstKind, Kernel, Op, TextureOp, Value, Values};

use super::group::combine;

/// Returns whether the kernel changed. It leaves dead code behind.
pub(super) fn scalarize_coordinates(kernel: &mut Kernel) -> bool {
    let (wanted, mut changed) = (coordinates_and_conditions(kernel), false);
    kernel.rewrite(|b, inst| {
        let data = b.kernel[inst].clone();
        let split = match data.kind {
            InstKind::Op { op, .. } if wanted.contains(inst) => by_lanes(b, inst, op),
            InstKind::Sample(memory, TextureOp::Fetch { offset: true }) => {
                let kind = InstKind::Sample(memory, TextureOp::Fetch { offset: false });
                Some((kind, with_offset_added(b, inst)))
            }
            _ => None,
        };
        changed |= split.is_some();
        match split {
            Some((kind, args)) => b.redefine(inst, kind, &args),
            None => b.append(inst),
        }
    });
    changed
}

/// The operations that an address, a texture's coordinates or a branch depend on.
fn coordinates_and_conditions(kernel: &Kernel) -> EntitySet<Inst> {
    let mut wanted = EntitySet::new();
    for inst in Vec::from_iter(kernel.walk(kernel.body)).into_iter().rev() {
        let args = &kernel[inst].args[..];
        let deciding = match kernel[inst].kind {
            InstKind::Op { .. } if wanted.contains(inst) => args,
            InstKind::Op { op: Op::Any | Op::All, .. } => {
                wanted.insert(inst);
                args
            }
            InstKind::If { .. } | InstKind::Sample(..) => args,
            _ => kernel.address(inst),
        };
        wanted.extend(deciding.iter().filter_map(|&value| kernel.definition(value)));
    }
    wanted
}

/// Emits the lanes of an operation, and returns the instruction that puts them together.
fn by_lanes(b: &mut Builder, inst: Inst, op: Op) -> Option<(InstKind, Values)> {
    let (args, ty) = (b.kernel[inst].args.clone(), b.ty(b.kernel[inst].results[0]));
    if let Op::Any | Op::All = op {
        let op = if op == Op::Any { Op::Or } else { Op::And };
        let mut lanes: Values = (0..b.ty(args[0]).rows).map(|at| lane(b, args[0], at)).collect();
        let last = lanes.pop().filter(|_| !lanes.is_empty())?;
        return Some((InstKind::op(op), [combine(b, op, lanes)?, last][..].into()));
    }
    let is_exact = |&value: &Value| !b.ty(value).scalar.is_float();
    let compares = matches!(op, Op::Lt | Op::Le | Op::Gt | Op::Ge);
    let is_discrete = !ty.scalar.is_float() && (compares || args.iter().all(is_exact));
    (ty.is_vector() && op.is_lanewise() && is_discrete).then(|| {
        let lanes = (0..ty.rows).map(|at| {
            let operands: Values = args.iter().map(|&arg| lane(b, arg, at)).collect();
            b.op(op, &operands)
        });
        (InstKind::op(Op::Construct(ty)), lanes.collect())
    })
}

/// The operands of a fetch without its offset. That has no lane for a layer.
fn with_offset_added(b: &mut Builder, fetch: Inst) -> Values {
    let (mut args, at) = (b.kernel[fetch].args.clone(), b.kernel.address(fetch).len());
    let offset = args.pop().expect("the offset is the last operand");
    let ty = b.ty(args[at]);
    let moved = |axis| {
        let own = lane(b, args[at], axis);
        if axis >= b.ty(offset).rows {
            return own;
        }
        let by = lane(b, offset, axis);
        b.op(Op::Add, &[own, by])
    };
    let lanes: Values = (0..ty.rows).map(moved).collect();
    args[at] = if ty.is_scalar() { lanes[0] } else { b.op(Op::Construct(ty), &lanes) };
    args
}

/// A scalar stands for all lanes.
fn lane(b: &mut Builder, value: Value, at: u8) -> Value {
    if b.ty(value).is_scalar() {
        return value;
    }
    let (index, precision) = (b.constant(i32::from(at)), b.kernel[value].precision);
    b.op_at(precision, Op::Extract, &[value, index])
}
