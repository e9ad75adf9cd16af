//! Indices that the text alone shows to be out of range.
//!
//! ```text
//! for (j = 0; j < 3; j++) if (j > 0) s += t[j - 1];    =>    ... t[uint(j - 1) < 3u ? j - 1 : 0];
//! ```
//!
//! NVIDIA refuses such an index (C1068, or C9999 for a lane), also from a variable, after it has unrolled
//! a loop, and in code that never runs. Where it does run, the result is undefined, so any index serves.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kerneline_ir::{Constant, DataType, Inst, InstKind, Kernel, Op, Region, Scalar, Type, Value};
use kerneline_passes::counter_ends;

use super::unrolling::{folded, folded_with};
use super::{Matches, replace};

/// Longer loops are taken to stay loops.
const MAX_ITERATIONS: usize = 256;

/// How many loops of a nest are followed. Each doubles the work.
const MAX_COUNTERS: usize = 4;

pub(super) fn zero_stray_indices(kernel: &mut Cow<Kernel>) {
    let mut walk = Walk { kernel, counters: Vec::new(), strays: Matches::default() };
    walk.region(kernel.body);
    let strays = walk.strays;
    replace(kernel, strays, |b, inst, lengths| {
        for (at, length) in lengths {
            let index = b.kernel[inst].args[at];
            b.kernel[inst].args[at] = if folded(b.kernel, index).is_some() {
                b.constant(Constant::zero(Type::I32))
            } else {
                // Unlike a hidden index, this folds in each copy, so that a local array stays in registers.
                let operands = [b.op(Op::Convert(Scalar::U32), &[index]), b.constant(length)];
                let (is_inside, zero) = (b.op(Op::Lt, &operands), Constant::zero(b.ty(index)));
                let zero = b.constant(zero);
                b.op(Op::Select, &[is_inside, index, zero])
            };
        }
        b.append(inst);
    });
}

struct Walk<'k> {
    kernel: &'k Kernel,
    /// The copy of the loops' bodies that the walk is in.
    counters: Vec<(Value, Constant)>,
    /// The operands that stray, each with the length of what it indexes.
    strays: Matches<BTreeMap<usize, u32>>,
}

impl Walk<'_> {
    fn region(&mut self, region: Region) {
        let kernel = self.kernel;
        for &inst in &kernel[region].insts {
            let constant = |value| folded_with(kernel, value, &self.counters);
            match kernel[inst].kind {
                // An index mostly moves one way, and then strays first at an end.
                InstKind::Loop(body)
                    if self.counters.len() < MAX_COUNTERS
                        && let Some((counter, ends)) =
                            counter_ends(kernel, inst, constant, MAX_ITERATIONS) =>
                {
                    for end in ends {
                        self.counters.push((counter, end));
                        self.region(body);
                        self.counters.pop();
                    }
                }
                InstKind::Op { op: Op::Extract | Op::Insert, .. } => self.index(inst, 1),
                ref kind => kind.regions().for_each(|inner| self.region(inner)),
            }
            (0..kernel.address(inst).len()).for_each(|level| self.index(inst, level));
        }
    }

    fn index(&mut self, inst: Inst, at: usize) {
        let index = folded_with(self.kernel, self.kernel[inst].args[at], &self.counters);
        if let Some(index) = index.and_then(|it| it.as_int()).filter(|&index| index != 0)
            && let Some(length) = length_at(self.kernel, inst, at)
            && index as u32 >= length
        {
            self.strays.entry(inst).or_default().insert(at, length);
        }
    }
}

/// The length of what an operand indexes. In a runtime array, only a negative index is sure to stray.
fn length_at(kernel: &Kernel, inst: Inst, at: usize) -> Option<u32> {
    let data = &kernel[inst];
    let Some(memory) = data.kind.memory() else {
        return Some(kernel[data.args[0]].ty.parts()?.1.into());
    };
    match kernel.data_at(memory, &data.args[..at])?.0 {
        // An access outside an image is defined.
        DataType::Image(_) | DataType::Sampler(_) => None,
        ty => Some(ty.length().unwrap_or(1 << 31)),
    }
}
