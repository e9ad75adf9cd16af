//! One step of a program, and how its accesses move through memory.

use kerneline_ir::{Count, Extent, Inst, InstKind, Kernel, Order, Region, Space, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::loops::TestedLoop;
use crate::control::enclose_returns;
use crate::egraph::Numbering;

/// Elements this close share a cache line, as the components of a point do.
const NEAR: i64 = 4;

/// A loop of at most so many iterations is unrolled, and never worth spreading.
pub(super) const SHORT: usize = 32;

/// A program of one `forall`.
#[derive(Clone)]
pub(super) struct Step {
    pub(super) kernel: Kernel,
    pub(super) forall: Inst,
    pub(super) body: Region,
}

/// How far an access moves when an index grows by one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stride {
    None,
    Near,
    Far,
}

/// The stride of each access to a buffer, along one index.
pub(super) struct Strides(FxHashMap<Inst, Stride>);

impl Strides {
    pub(super) fn of(&self, access: Inst) -> Stride {
        self.0.get(&access).copied().unwrap_or(Stride::None)
    }
}

impl Step {
    pub(super) fn new(mut kernel: Kernel) -> Option<Self> {
        let forall = kernel.foralls().next()?;
        let body = kernel[forall].kind.regions().next()?;
        enclose_returns(&mut kernel, body);
        Some(Self { kernel, forall, body })
    }

    pub(super) fn indices(&self) -> Values {
        self.kernel[self.body].params.clone()
    }

    pub(super) fn count(&self, axis: usize) -> Count {
        Count::of(&self.kernel, self.kernel[self.forall].args[axis])
            .expect("the kernel is verified")
    }

    /// The instructions before the `forall`, which every invocation repeats.
    pub(super) fn prologue(&self) -> Vec<Inst> {
        let top = self.kernel[self.kernel.body].insts.iter().copied();
        top.take_while(|&inst| inst != self.forall).collect()
    }

    /// The loads, stores and atomics of buffers in a region.
    pub(super) fn accesses(&self, region: Region) -> impl Iterator<Item = Inst> + '_ {
        self.kernel.walk(region).filter(|&inst| {
            let kind = &self.kernel[inst].kind;
            !matches!(kind, InstKind::Size(_))
                && kind.memory().is_some_and(|memory| self.kernel[memory].is_storage())
        })
    }

    /// The loops that may be long.
    pub(super) fn long_loops(&self, region: Region) -> impl Iterator<Item = Inst> + '_ {
        let kernel = &self.kernel;
        kernel.walk(region).filter(move |&inst| {
            matches!(kernel[inst].kind, InstKind::Loop(_))
                && TestedLoop::of(kernel, inst)
                    .and_then(|it| it.counter(kernel)?.iterations(kernel, SHORT))
                    .is_none()
        })
    }

    /// The strides along an index of the `forall`, or along the counter of a loop in it.
    pub(super) fn strides(&self, index: Value) -> Strides {
        let kernel = &self.kernel;
        let (mut moving, mut scattered) = (FxHashSet::from_iter([index]), FxHashSet::default());
        self.spread(self.body, &mut moving, &mut scattered);
        let mut numbering = Numbering::new(kernel);
        let index = numbering.class(kernel, index);
        let stride = |access: Inst| {
            let levels = Vec::from_iter(
                kernel.address(access).iter().enumerate().filter(|level| moving.contains(level.1)),
            );
            let is_near = levels.iter().all(|&(level, &value)| {
                let class = numbering.class(kernel, value);
                // A factor of 0 means that the index is inside a clamp or the like.
                let factor = numbering.polynomial(class).unwrap_or_default().factor_of(index);
                self.is_contiguous(access, level)
                    && !scattered.contains(&value)
                    && factor.atoms().next().is_none()
                    && factor.coefficient(&[]).abs() <= NEAR
            });
            (!levels.is_empty())
                .then_some((access, if is_near { Stride::Near } else { Stride::Far }))
        };
        Strides(self.accesses(self.body).filter_map(stride).collect())
    }

    /// Extends `moving` by the values computed from those, and `scattered` by the ones that come through a load.
    fn spread(
        &self,
        region: Region,
        moving: &mut FxHashSet<Value>,
        scattered: &mut FxHashSet<Value>,
    ) {
        for &inst in &self.kernel[region].insts {
            let data = &self.kernel[inst];
            let mut moves = data.args.iter().any(|arg| moving.contains(arg));
            let scatters = (moves && data.kind.memory().is_some())
                || data.args.iter().any(|arg| scattered.contains(arg));
            for inner in data.kind.regions() {
                for (&param, start) in self.kernel[inner].params.iter().zip(&data.args) {
                    moving.extend(moving.contains(start).then_some(param));
                    scattered.extend(scattered.contains(start).then_some(param));
                }
                self.spread(inner, moving, scattered);
                moves |= self.kernel[inner].end.values().iter().any(|value| moving.contains(value));
            }
            moving.extend(data.results.iter().filter(|_| moves));
            scattered.extend(data.results.iter().filter(|_| scatters));
        }
    }

    /// Whether neighbours at one level of an address are neighbours in memory, or nearly.
    fn is_contiguous(&self, access: Inst, level: usize) -> bool {
        let Some(Space::Ndarray(array)) =
            self.kernel[access].kind.memory().map(|memory| &self.kernel[memory].space)
        else {
            return true;
        };
        let faster = match array.order {
            Order::Fortran => array.extents.get(..level),
            _ => array.extents.get(level + 1..),
        };
        faster
            .unwrap_or_default()
            .iter()
            .all(|extent| matches!(*extent, Extent::Fixed(length) if i64::from(length) <= NEAR))
    }

    /// The axes, from the one along which most accesses are contiguous. Ties go to the later range.
    pub(super) fn axes_by_speed(&self) -> Vec<usize> {
        let score = |index: Value| {
            let strides = self.strides(index);
            let weight = |access: Inst| match (strides.of(access), &self.kernel[access].kind) {
                // A scattered store wastes more than a scattered load, which the cache serves.
                (Stride::Near, InstKind::Store(_)) => 3,
                (Stride::Near, _) => 2,
                _ => 0,
            };
            self.accesses(self.body).map(weight).max()
        };
        let scores = Vec::from_iter(self.indices().into_iter().map(score));
        let mut axes = Vec::from_iter((0..scores.len()).rev());
        if let Some(at) =
            (0..axes.len()).find(|&at| scores.iter().all(|score| *score <= scores[axes[at]]))
        {
            axes[..=at].rotate_right(1);
        }
        axes
    }
}
