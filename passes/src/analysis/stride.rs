//! How far each access moves through memory when an index grows by one.
//!
//! This only steers choices between forms that are all correct, so an estimate will do.

use kerneline_ir::{Extent, Input, Inst, InstKind, Kernel, Op, Order, Region, Space, Value};
use rustc_hash::FxHashMap;

/// Elements this close share a cache line, as the components of a point do.
const NEAR: i64 = 4;

/// The slope of a value that moves by an unknown amount.
const UNKNOWN: i64 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stride {
    None,
    Near,
    Far,
}

/// The stride of each access to a buffer, along one index.
pub(crate) struct Strides {
    /// By about how much each value changes that depends on the index. That is 0 if it seldom does.
    slopes: FxHashMap<Value, i64>,
    accesses: FxHashMap<Inst, Stride>,
}

impl Strides {
    /// Follows values that grow together by one through the region that uses them.
    pub(crate) fn along(
        kernel: &Kernel,
        region: Region,
        indices: impl IntoIterator<Item = Value>,
    ) -> Self {
        let slopes = indices.into_iter().map(|index| (index, 1)).collect();
        let mut strides = Self { slopes, accesses: FxHashMap::default() };
        strides.region(kernel, region);
        strides
    }

    /// From one invocation of a dispatch to the next along x.
    pub(crate) fn across_lanes(kernel: &Kernel) -> Self {
        let ids = [Input::GlobalId(0), Input::LocalId(0), Input::LocalIndex].map(InstKind::Input);
        let inputs = kernel.walk(kernel.body).filter(|&inst| ids.contains(&kernel[inst].kind));
        Self::along(kernel, kernel.body, inputs.map(|inst| kernel[inst].results[0]))
    }

    pub(crate) fn of(&self, access: Inst) -> Stride {
        self.accesses.get(&access).copied().unwrap_or(Stride::None)
    }

    fn steepest<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> Option<i64> {
        values
            .into_iter()
            .filter_map(|value| self.slopes.get(value).copied())
            .max_by_key(|it| it.abs())
    }

    fn region(&mut self, kernel: &Kernel, region: Region) {
        for &inst in &kernel[region].insts {
            let data = &kernel[inst];
            for inner in data.kind.regions() {
                for (&param, start) in kernel[inner].params.iter().zip(&data.args) {
                    self.slopes.extend(self.slopes.get(start).map(|&slope| (param, slope)));
                }
                self.region(kernel, inner);
            }
            let yielded = data.kind.regions().flat_map(|inner| kernel[inner].end.values());
            let Some(slope) = self.steepest(data.args.iter().chain(yielded)) else { continue };
            let slope = match data.kind {
                InstKind::Op { op, .. } => self.operation(kernel, op, &data.args, slope),
                InstKind::Size(_) => slope,
                ref kind if kind.memory().is_some() => {
                    self.accesses.extend(self.access(kernel, inst).map(|stride| (inst, stride)));
                    UNKNOWN
                }
                _ => slope,
            };
            self.slopes.extend(data.results.iter().map(|&result| (result, slope)));
        }
    }

    fn operation(&self, kernel: &Kernel, op: Op, args: &[Value], steepest: i64) -> i64 {
        let of = |value| self.slopes.get(&value).copied().unwrap_or(0);
        let constant = |value| kernel.as_int(value).map(|it| it.clamp(-UNKNOWN, UNKNOWN));
        let power = |value| constant(value).map(|count| 1 << (count & 31));
        let divided = |by: Option<i64>| by.and_then(|by| steepest.checked_div(by)).unwrap_or(0);
        let slope = match (op, args) {
            _ if steepest.abs() == UNKNOWN => UNKNOWN,
            (Op::Neg, _) => -steepest,
            (Op::Add, &[a, b]) => of(a) + of(b),
            (Op::Sub, &[a, b]) => of(a) - of(b),
            (Op::Mul, &[a, b]) => steepest * constant(a).or(constant(b)).unwrap_or(UNKNOWN),
            (Op::Shl, &[_, by]) => steepest * power(by).unwrap_or(UNKNOWN),
            (Op::Div, &[_, by]) => divided(constant(by)),
            (Op::Shr, &[_, by]) => divided(power(by)),
            _ => steepest,
        };
        slope.clamp(-UNKNOWN, UNKNOWN)
    }

    fn access(&self, kernel: &Kernel, access: Inst) -> Option<Stride> {
        let memory = kernel[access].kind.memory().filter(|&memory| kernel[memory].is_storage())?;
        let is_near = kernel.address(access).iter().enumerate().filter_map(|(level, value)| {
            let slope = *self.slopes.get(value)?;
            Some(slope == 0 || (slope.abs() <= NEAR && is_contiguous(&kernel[memory].space, level)))
        });
        is_near.min().map(|is_near| if is_near { Stride::Near } else { Stride::Far })
    }
}

/// Whether neighbours at one level of an address are neighbours in memory, or nearly.
fn is_contiguous(space: &Space, level: usize) -> bool {
    let Space::Ndarray(array) = space else { return true };
    let faster = match array.order {
        _ if array.flat => None,
        Order::Fortran => array.extents.get(..level),
        _ => array.extents.get(level + 1..),
    };
    let is_short =
        |extent: &Extent| matches!(*extent, Extent::Fixed(length) if i64::from(length) <= NEAR);
    faster.unwrap_or_default().iter().all(is_short)
}
