//! What a host must know to bind and launch a kernel.
//!
//! This is the one description that the JSON prints, and that the runtime, the command and the
//! interpreter bind by. Each size in it is a [`Count`], a formula of the uniforms, so none of them
//! needs to know how an extent came about.

use std::ops::Range;

use cranelift_entity::EntitySet;
use rustc_hash::FxHashSet;

use crate::{Count, InstKind, Kernel, Launch, Memory, Ndarray, Order, Sampling};

/// A kernel as its host sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Interface {
    /// What the host binds, sets or allocates, in declaration order.
    pub resources: Vec<Resource>,
    /// How many workgroups it dispatches.
    pub launch: Launch,
}

/// A buffer, a uniform, an image, a sampler or a counter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resource {
    /// Its declaration, which has the binding and the type.
    pub memory: Memory,
    /// Whether the code reads it, or asks for its size.
    pub is_read: bool,
    /// Whether the code stores to it, or updates it.
    pub is_written: bool,
    /// An ndarray's [vector view](Kernel::vector_view). Its accesses count as the array's.
    pub view: Option<Memory>,
    /// Where an ndarray's elements lie, or the size that an image or a sampler must have.
    pub geometry: Option<Geometry>,
}

/// The positions of an ndarray's elements in its buffer, as formulas of type `C`.
#[derive(Clone, Debug)]
pub struct Geometry<C = Count> {
    /// The length of each axis.
    pub extents: Vec<C>,
    /// The stride of each axis, in elements. Empty if the elements have no gaps.
    pub strides: Vec<C>,
    /// The position of the first element, if that may be other than 0.
    pub offset: Option<C>,
}

/// One of the numbers in a [`Geometry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The length of an axis.
    Extent(usize),
    /// The stride of an axis.
    Stride(usize),
    /// The position of the first element.
    Offset,
}

impl Kernel {
    /// The kernel as its host sees it. That of a program covers all steps.
    pub fn interface(&self) -> Interface {
        let (mut read, mut written) = (EntitySet::new(), EntitySet::new());
        for kind in self.walk(self.body).map(|inst| &self[inst].kind) {
            read.extend(kind.memory().filter(|_| !matches!(kind, InstKind::Store(_))));
            written.extend(kind.written());
            if let Some(Sampling::Pair { texture, sampler }) =
                kind.memory().map(|it| self[it].sampling)
            {
                read.extend([texture, sampler]);
            }
        }
        let views = self.vector_views();
        let is_view = FxHashSet::from_iter(views.values().copied());
        let resources = self.memories.iter().filter_map(|(memory, data)| {
            if !data.is_interface() || is_view.contains(&memory) {
                return None;
            }
            let geometry = data.shape().map(Ndarray::geometry);
            let view = views.get(&memory).copied();
            let [is_read, is_written] = [&read, &written]
                .map(|set| set.contains(memory) || view.is_some_and(|view| set.contains(view)));
            Some(Resource { memory, is_read, is_written, view, geometry })
        });
        Interface { resources: resources.collect(), launch: self.launch.clone() }
    }
}

impl Interface {
    /// The resources that the code writes.
    pub fn written(self) -> impl Iterator<Item = Memory> {
        self.resources.into_iter().filter(|it| it.is_written).map(|it| it.memory)
    }
}

impl Ndarray {
    /// Where its elements lie.
    pub fn geometry(&self) -> Geometry {
        let strides = if let Order::Strided(strides) = &self.order { &strides[..] } else { &[] };
        Geometry {
            extents: self.extents.iter().cloned().map(Count::from).collect(),
            strides: strides.iter().copied().map(Count::Uniform).collect(),
            offset: self.offset.map(Count::Uniform),
        }
    }
}

impl<C> Geometry<C> {
    /// That of a single element at the start of its buffer.
    pub const SCALAR: Self = Self { extents: Vec::new(), strides: Vec::new(), offset: None };

    /// With each formula in another form.
    pub fn map<D>(&self, convert: impl Fn(&C) -> D) -> Geometry<D> {
        Geometry {
            extents: self.extents.iter().map(&convert).collect(),
            strides: self.strides.iter().map(&convert).collect(),
            offset: self.offset.as_ref().map(convert),
        }
    }

    /// Each number that an array argument has, with the formula that it must equal.
    pub fn measures(&self) -> impl Iterator<Item = (Measure, &C)> {
        let extents = (0..).map(Measure::Extent).zip(&self.extents);
        let strides = (0..).map(Measure::Stride).zip(&self.strides);
        extents.chain(strides).chain(self.offset.iter().map(|offset| (Measure::Offset, offset)))
    }

    /// The positions from the lowest element to just beyond the highest, given each formula's value.
    pub fn span(&self, value: impl Fn(&C) -> i32) -> Range<i64> {
        let value = |formula: &C| i64::from(value(formula));
        let (extents, first) =
            (self.extents.iter().map(value), self.offset.as_ref().map_or(0, value));
        if extents.clone().any(|extent| extent <= 0) {
            return 0..0;
        }
        if self.strides.is_empty() {
            return first..first.saturating_add(extents.fold(1, i64::saturating_mul));
        }
        // An axis with a negative stride reaches backwards from the first element.
        let reaches =
            extents.zip(&self.strides).map(|(extent, stride)| (extent - 1) * value(stride));
        reaches.fold(first..first + 1, |span, reach| {
            span.start.saturating_add(reach.min(0))..span.end.saturating_add(reach.max(0))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_covers_every_element() {
        let span = |extents: &[i32], strides: &[i32], offset| {
            Geometry { extents: extents.into(), strides: strides.into(), offset }.span(|&n| n)
        };
        assert_eq!(span(&[], &[], None), 0..1);
        assert_eq!(span(&[2, 3], &[], Some(4)), 4..10);
        assert_eq!(span(&[2, 3], &[-10, 2], Some(12)), 2..17);
        assert_eq!(span(&[-2, -3], &[], Some(4)), 0..0);
        assert_eq!(span(&[i32::MAX; 3], &[], None), 0..i64::MAX);
    }
}
