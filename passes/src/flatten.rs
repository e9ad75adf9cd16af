//! Linearizes ndarrays: turns an index for each axis into one position.
//!
//! ```text
//! a[i, j]    =>    a[i * n + j]
//! ```
//!
//! That position is what the array's order means, so no address changes. This comes late, because
//! `a[i + 1, j]` and `a[i, j]` are plainly different only before it.

use kerneline_ir::words::reinterpret;
use kerneline_ir::{
    Builder, Extent, Inst, InstKind, Kernel, Memory, Ndarray, Op, Order, Scalar, Space, Value,
    Values,
};

/// Returns whether the kernel had an ndarray to flatten.
pub(crate) fn flatten_ndarrays(kernel: &mut Kernel) -> bool {
    let shaped: Vec<Memory> =
        kernel.memories.keys().filter(|&memory| shape(kernel, memory).is_some()).collect();
    if shaped.is_empty() {
        return false;
    }
    kernel.rewrite(|b, inst| {
        flatten_access(b, inst);
        b.append(inst);
    });
    for memory in shaped {
        let data = &mut kernel[memory];
        data.ty = data.ty.peel_arrays().0.clone().array(None);
        if let Space::Ndarray(ndarray) = &mut data.space {
            ndarray.flat = true;
        }
    }
    true
}

fn shape(kernel: &Kernel, memory: Memory) -> Option<&Ndarray> {
    match &kernel[memory].space {
        Space::Ndarray(ndarray) if !ndarray.flat => Some(ndarray),
        _ => None,
    }
}

fn flatten_access(b: &mut Builder, inst: Inst) {
    let Some(ndarray) =
        b.kernel[inst].kind.memory().and_then(|memory| shape(b.kernel, memory)).cloned()
    else {
        return;
    };
    if let InstKind::Size(_) = b.kernel[inst].kind {
        let (kind, args) = match ndarray.extents[b.kernel[inst].args.len()] {
            Extent::Named(uniform) => (InstKind::Load(uniform), Values::new()),
            Extent::Formula(ref formula) => {
                (InstKind::op(Op::Convert(Scalar::I32)), [b.formula(formula)][..].into())
            }
            Extent::Fixed(length) => {
                (InstKind::op(Op::Convert(Scalar::I32)), [b.constant(length)][..].into())
            }
        };
        (b.kernel[inst].kind, b.kernel[inst].args) = (kind, args);
        return;
    }
    let indices: Vec<Value> = b.kernel[inst].args.drain(..ndarray.extents.len()).collect();
    let indices: Vec<Value> =
        indices.into_iter().map(|index| reinterpret(b, index, Scalar::I32)).collect();
    let axes = indices.iter().copied().zip(ndarray.extents.iter().cloned());
    let mut terms: Vec<Value> = match &ndarray.order {
        Order::C => horner(b, axes).into_iter().collect(),
        Order::Fortran => horner(b, axes.rev()).into_iter().collect(),
        Order::Strided(strides) => {
            let scale = |(&index, &stride): (&Value, &Memory)| {
                let stride = b.load(&stride.into());
                b.op(Op::Mul, &[index, stride])
            };
            indices.iter().zip(strides).map(scale).collect()
        }
    };
    terms.extend(ndarray.offset.map(|offset| b.load(&offset.into())));
    let position = terms
        .into_iter()
        .reduce(|sum, term| b.op(Op::Add, &[sum, term]))
        .unwrap_or_else(|| b.constant(0));
    b.kernel[inst].args.insert(0, position);
}

/// `(i * n + j) * m + k`, for axes from the slowest to the fastest.
fn horner(b: &mut Builder, mut axes: impl Iterator<Item = (Value, Extent)>) -> Option<Value> {
    let (slowest, _) = axes.next()?;
    Some(axes.fold(slowest, |position, (index, extent)| {
        let extent = b.formula(&extent.into());
        let scaled = b.op(Op::Mul, &[position, extent]);
        b.op(Op::Add, &[scaled, index])
    }))
}
