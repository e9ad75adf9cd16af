//! Where an array's elements lie in its buffer: shape, strides and offset.

use std::ops::Range;

use crate::runtime::error::refuse;
use crate::runtime::{Error, Result};

/// Which axis of an array is contiguous.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// The last.
    #[default]
    C,
    /// The first.
    Fortran,
}

/// A map from indices to positions, counted in elements. No two indices have the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::runtime) struct View {
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl View {
    /// Fails for a shape that a kernel's `i32` positions can't cover.
    pub fn contiguous(shape: &[usize], order: Order) -> Result<Self> {
        let mut strides = vec![0; shape.len()];
        let mut stride = 1_i32;
        for axis in fastest_first(shape.len(), order) {
            strides[axis] = stride as isize;
            let next = i32::try_from(shape[axis].max(1)).ok().and_then(|n| stride.checked_mul(n));
            stride = next.ok_or_else(|| {
                Error::Limit(format!("an array of shape {shape:?} has 2^31 elements or more"))
            })?;
        }
        Ok(Self { shape: shape.to_vec(), strides, offset: 0 })
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has no gaps and this order. With one long axis or none, it has both.
    pub fn is_in(&self, order: Order) -> bool {
        let mut expected = 1;
        self.len() == 0
            || fastest_first(self.shape.len(), order).all(|axis| {
                let fits = self.shape[axis] == 1 || self.strides[axis] == expected;
                expected *= self.shape[axis] as isize;
                fits
            })
    }

    /// From the first position that it uses to just past the last.
    pub fn span(&self) -> Range<usize> {
        if self.len() == 0 {
            return 0..0;
        }
        let reaches = self.shape.iter().zip(&self.strides).map(|(&n, s)| (n as isize - 1) * s);
        let (back, forth) =
            reaches.fold((0, 0), |(b, f), reach| (b + reach.min(0), f + reach.max(0)));
        self.offset.wrapping_add_signed(back)..self.offset + forth as usize + 1
    }

    /// The position of each element, with the indices counting up in `order`.
    pub fn positions(&self, order: Order) -> impl Iterator<Item = usize> + use<> {
        self.clone().into_positions(order)
    }

    fn into_positions(self, order: Order) -> impl Iterator<Item = usize> {
        let (mut indices, mut next) = (vec![0; self.shape.len()], self.offset as isize);
        (0..self.len()).map(move |_| {
            let position = next as usize;
            for axis in fastest_first(self.shape.len(), order) {
                (indices[axis], next) = (indices[axis] + 1, next + self.strides[axis]);
                if indices[axis] < self.shape[axis] {
                    break;
                }
                (indices[axis], next) = (0, next - self.strides[axis] * self.shape[axis] as isize);
            }
            position
        })
    }

    pub fn extent(&self, axis: usize) -> Result<usize> {
        match self.shape.get(axis) {
            Some(&extent) => Ok(extent),
            None => refuse!("an array of shape {:?} has no axis {axis}", self.shape),
        }
    }

    /// Every `step`th of `range`, from its far end if `step` is negative.
    pub fn slice(mut self, axis: usize, range: Range<usize>, step: isize) -> Result<Self> {
        let extent = self.extent(axis)?;
        if range.start > range.end || range.end > extent {
            refuse!("{range:?} is outside axis {axis}, whose extent is {extent}");
        }
        if step == 0 {
            refuse!("a slice's step can't be 0");
        }
        self.shape[axis] = range.len().div_ceil(step.unsigned_abs());
        let first = if step > 0 { range.start } else { range.end.saturating_sub(1) };
        self.offset = match self.len() {
            0 => 0,
            _ => self.offset.wrapping_add_signed(first as isize * self.strides[axis]),
        };
        if self.shape[axis] > 1 {
            self.strides[axis] *= step;
        }
        Ok(self)
    }

    pub fn permuted(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            refuse!("{axes:?} doesn't name each of {rank} axes once");
        }
        Ok(Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        })
    }
}

fn fastest_first(rank: usize, order: Order) -> impl Iterator<Item = usize> {
    (0..rank).map(move |axis| if order == Order::C { rank - 1 - axis } else { axis })
}
