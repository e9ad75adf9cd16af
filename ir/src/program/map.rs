//! Mapping: each iteration of a `forall` becomes an invocation.
//!
//! ```text
//! forall i in 0..m, j in 0..n { ... }      let (j, i) = (global_id.x, global_id.y);
//!                                          if j < n && i < m { ... }
//! ```
//!
//! The last range runs along x, so that neighbouring invocations touch neighbouring elements. Ranges
//! beyond the second share z.

use crate::{
    Builder, Count, Input, Inst, InstKind, Kernel, Launch, Op, Order, Scalar, Space, Substitution,
    Value,
};

/// The workgroup for a `forall` of so many ranges. It has the 128 invocations that every device allows.
pub fn usual_workgroup(ranges: usize) -> [u32; 3] {
    [[1, 1, 1], [128, 1, 1], [16, 8, 1], [16, 4, 2]][ranges.min(3)]
}

/// One range of a `forall`.
#[derive(Clone, Copy)]
struct Range {
    index: Value,
    count: Value,
}

impl Kernel {
    /// Turns a program of [one step](Self::steps) into a dispatch. Unless the program states its
    /// workgroup, `workgroup` gives one for the number of ranges. Other kernels stay as they are.
    ///
    /// The atomics that are private to their iteration become plain accesses. So do those on
    /// matrices, which race if iterations meet. Those on `f64` stay, but only the interpreter runs them.
    pub fn map_forall(
        &mut self,
        workgroup: impl FnOnce(usize) -> [u32; 3],
        is_private: impl Fn(Inst) -> bool,
    ) {
        let Launch::Program { states_workgroup } = self.launch else { return };
        let [forall] = Vec::from_iter(self.foralls())[..] else { return };
        self.lower_atomics(|kernel, inst| {
            is_private(inst) || kernel[kernel[inst].results[0]].ty.is_matrix()
        });
        let body = self[forall].kind.regions().next().expect("a `forall` has a body");
        let indices = std::mem::take(&mut self[body].params);
        let ranges = indices.iter().zip(&self[forall].args);
        let mut ranges: Vec<Range> =
            ranges.map(|(&index, &count)| Range { index, count }).collect();
        if !self.first_axis_is_fastest(forall) {
            ranges.reverse();
        }
        if !states_workgroup {
            self.workgroup = workgroup(ranges.len());
        }
        let (near, far) = ranges.split_at(ranges.len().min(2));
        let (x, y) = near.split_at(near.len().min(1));
        let mut counts = [const { Count::Fixed(1) }; 3];
        let (mut positions, mut inside) = (Vec::new(), None);

        let mut b = Builder::new(self);
        b.span = b.kernel[forall].span;
        for (axis, ranges) in [x, y, far].into_iter().enumerate() {
            if ranges.is_empty() && axis > 0 && b.kernel.workgroup[axis] == 1 {
                continue;
            }
            let length;
            (length, counts[axis]) = iterations(&mut b, ranges);
            let id = b.input(Input::GlobalId(axis as u8));
            let position = b.op(Op::Convert(Scalar::I32), &[id]);
            let within = b.op(Op::Lt, &[position, length]);
            inside = Some(inside.map_or(within, |so_far| b.op(Op::And, &[so_far, within])));
            positions.push((ranges, position));
        }
        let guard = b.detach();

        let (mut b, mut renamed) = (Builder::new(self), Substitution::default());
        b.span = b.kernel[forall].span;
        for (ranges, position) in positions {
            recover_indices(&mut b, ranges, position, &mut renamed);
        }
        let prologue = b.detach();
        self[body].insts.splice(..0, prologue);
        self.substitute(body, &renamed);

        let otherwise = self.make_region();
        self[forall].kind = InstKind::If { then: body, otherwise };
        self[forall].args = inside.into_iter().collect();
        let top = &mut self.regions[self.body].insts;
        let at = top.iter().position(|&inst| inst == forall).expect("it was found there");
        top.splice(at..at, guard);
        self.launch = Launch::Forall { counts, tile: self.workgroup, is_guarded: true };
    }

    /// Whether the array that matters most, a written one if any, is in Fortran order.
    fn first_axis_is_fastest(&self, forall: Inst) -> bool {
        let foralls = [forall];
        let grids = self.walk_insts(&foralls).filter_map(|inst| {
            let (kind, memory) = (&self[inst].kind, self[inst].kind.memory()?);
            let Space::Ndarray(ndarray) = &self[memory].space else { return None };
            let is_read = matches!(kind, InstKind::Load(_) | InstKind::Size(_));
            (ndarray.extents.len() > 1).then_some((
                is_read,
                memory,
                ndarray.order == Order::Fortran,
            ))
        });
        grids.min().is_some_and(|(.., is_fortran)| is_fortran)
    }
}

/// The iterations of the ranges that share an axis, for the shader and for the host.
fn iterations(b: &mut Builder, ranges: &[Range]) -> (Value, Count) {
    let both =
        |b: &Builder, value| (value, Count::of(b.kernel, value).expect("the kernel is verified"));
    let apply = |b: &mut Builder, op, (x, first): (Value, Count), (y, second): (Value, Count)| {
        (b.op(op, &[x, y]), Count::Binary(op, Box::new([first, second])))
    };
    if let [only] = ranges {
        return both(b, only.count);
    }
    let mut product = None;
    for range in ranges {
        // Two negative counts must not multiply to some iterations.
        let (count, zero) = (both(b, range.count), (b.constant(0), Count::Fixed(0)));
        let count = apply(b, Op::Max, count, zero);
        product = Some(match product {
            Some(so_far) => apply(b, Op::Mul, so_far, count),
            None => count,
        });
    }
    product.unwrap_or_else(|| (b.constant(1), Count::Fixed(1)))
}

/// Recovers the index of each range of an axis, fastest first, from the position along it.
fn recover_indices(
    b: &mut Builder,
    ranges: &[Range],
    mut position: Value,
    renamed: &mut Substitution,
) {
    for (at, range) in ranges.iter().enumerate() {
        let mut index = position;
        if at + 1 < ranges.len() {
            // Neither is negative, and unsigned division is much cheaper on phones.
            let operands =
                [position, range.count].map(|value| b.op(Op::Convert(Scalar::U32), &[value]));
            [index, position] = [Op::Mod, Op::Div].map(|op| {
                let unsigned = b.op(op, &operands);
                b.op(Op::Convert(Scalar::I32), &[unsigned])
            });
        }
        b.kernel[index].name = b.kernel[range.index].name.clone();
        renamed.insert(range.index, index);
    }
}
