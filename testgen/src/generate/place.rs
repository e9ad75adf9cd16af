//! Chooses elements of arrays, often those chosen before, and loads and stores their parts.

use kerneline_ir::{
    Constant, DataType, InstKind, Op, Place, Precision, Scalar, Space, TextureOp, Type, Value,
};

use super::Generator;
use super::arrays::{Array, Owner, Role};
use super::index::Length;

/// An element of an array.
#[derive(Clone)]
pub(super) struct Element {
    pub(super) array: usize,
    pub(super) indices: Vec<Value>,
    /// Whether it may belong to another invocation, so that it can be read only while published.
    pub(super) is_foreign: bool,
}

impl Generator<'_, '_> {
    /// An element of an array that `admits` accepts.
    pub(super) fn element(
        &mut self,
        depth: usize,
        admits: impl Fn(&Array) -> bool,
    ) -> Option<Element> {
        if self.choices.percent(45) {
            let usable = self.scope.elements.iter().filter(|element| {
                admits(&self.arrays[element.array]) && (self.published || !element.is_foreign)
            });
            if let Some(element) = self.choices.recent(usable.cloned().collect()) {
                return Some(element);
            }
        }
        let arrays: Vec<_> =
            (0..self.arrays.len()).filter(|&at| admits(&self.arrays[at])).collect();
        let array = (!arrays.is_empty()).then(|| self.choices.pick(&arrays))?;
        let indices = self.arrays[array].axes.clone().into_iter().map(|axis| match axis.owner {
            Owner::Always(own) => own,
            Owner::InTurns(own) if !self.published => own,
            _ => self.index(axis.length, depth),
        });
        let indices = indices.collect();
        let is_foreign = self.published && self.arrays[array].role == Role::Exchanged;
        self.scope.elements.push(Element { array, indices, is_foreign });
        self.scope.elements.last().cloned()
    }

    /// An element that this invocation may write now.
    pub(super) fn own_element(&mut self) -> Element {
        let published = self.published;
        let is_own = |array: &Array| {
            array.role == Role::Written || (array.role == Role::Exchanged && !published)
        };
        self.element(1, is_own).expect("the first array is an output")
    }

    /// Works out an element's address anew.
    pub(super) fn place(&mut self, element: &Element) -> Place {
        let Array { place, axes, flat, .. } = self.arrays[element.array].clone();
        let indices: Vec<_> = element.indices.iter().map(|&index| self.respell(index)).collect();
        if matches!(self.b.kernel[place.memory].space, Space::Image | Space::Texture) {
            let coordinates = Op::Construct(Type::vector(Scalar::I32, 2));
            return place.at(self.b.op(coordinates, &[indices[1], indices[0]]));
        }
        let Some(shift) = flat else {
            return indices.into_iter().fold(place, |place, index| place.at(index));
        };
        let position =
            indices.iter().zip(&axes).skip(1).fold(indices[0], |position, (&index, axis)| {
                let length = self.length(axis.length);
                let row = self.binary(Op::Mul, position, length);
                self.binary(Op::Add, row, index)
            });
        let position = self.plus(position, shift);
        let position = self.respell(position);
        let scalar = if self.choices.percent(15) { Scalar::U32 } else { Scalar::I32 };
        place.at(self.convert(position, scalar))
    }

    /// Goes into a place until it holds a value, and perhaps on into that, or else down to a scalar.
    pub(super) fn descend(&mut self, mut place: Place, to_scalar: bool) -> (Place, Type) {
        loop {
            let (ty, _) = self.b.data_at(&place);
            match ty.as_value() {
                Some(texel) if self.b.kernel[place.memory].space == Space::Image => {
                    return (place, texel);
                }
                Some(ty) if ty.is_scalar() || (!to_scalar && self.choices.percent(50)) => {
                    return (place, ty);
                }
                _ => place = place.at(self.part_index(&ty)),
            }
        }
    }

    fn part_index(&mut self, ty: &DataType) -> Value {
        let length = ty.length().unwrap_or(1) as i32;
        if !matches!(ty, DataType::Struct(_)) && self.choices.percent(25) {
            return self.index(Length::fixed(length), 0);
        }
        let index = self.choices.between(0, length - 1);
        self.number(index)
    }

    /// Loads one scalar of an element. That of a raw array comes as an `i32`.
    pub(super) fn load(&mut self, element: &Element) -> Value {
        let place = self.place(element);
        let mut value = if let DataType::Sampler(ty) = &self.b.kernel[place.memory].ty {
            let (texel, fetch) = (ty.texel(), TextureOp::Fetch { offset: false });
            let args = [place.address[0], self.b.constant(0)];
            self.b.value(InstKind::Sample(place.memory, fetch), &args, texel, Precision::High)
        } else {
            let (place, _) = self.descend(place, false);
            self.load_words(&place, self.arrays[element.array].scalar)
        };
        if self.b.ty(value).is_vector()
            && !self.arrays[element.array].is_raw
            && self.choices.percent(30)
        {
            value = self.vector_op(value);
        }
        while !self.b.ty(value).is_scalar() {
            let index = self.part_index(&self.b.ty(value).into());
            value = self.binary(Op::Extract, value, index);
        }
        match self.arrays[element.array].is_raw {
            true => self.b.op(Op::Bitcast(Scalar::I32), &[value]),
            false => value,
        }
    }

    /// Stores to a part of an element: `value` itself, or with `op` the old value combined with it.
    pub(super) fn store(&mut self, element: &Element, op: Option<Op>, value: Value) {
        let Array { scalar, is_raw, .. } = self.arrays[element.array];
        let place = self.place(element);
        let (place, ty) = self.descend(place, is_raw);
        let mut value = self.cast(value, if is_raw { Scalar::I32 } else { scalar });
        if !ty.is_scalar() {
            value = self.widen(value, &place, ty.with_scalar(scalar));
        }
        if let Some(op) = op {
            let old = self.load_words(&place, scalar);
            let old = if is_raw { self.b.op(Op::Bitcast(Scalar::I32), &[old]) } else { old };
            value = self.binary(op, old, value);
        }
        let value = if is_raw { self.b.op(Op::Bitcast(scalar), &[value]) } else { value };
        let value = self.narrowed(value, ty.scalar);
        self.b.store(&place, value);
    }

    /// Combines a vector with its own lanes in another order.
    fn vector_op(&mut self, vector: Value) -> Value {
        let ty = self.b.ty(vector);
        let lane = |_| {
            let index = self.choices.between(0, i32::from(ty.rows) - 1);
            let index = self.number(index);
            self.binary(Op::Extract, vector, index)
        };
        let lanes: Vec<_> = (0..ty.rows).map(lane).collect();
        let shuffled = self.b.op(Op::Construct(ty), &lanes);
        match self.choices.pick(&[Op::Add, Op::Sub, Op::Max, Op::Lt]) {
            Op::Lt => {
                let is_less = self.binary(Op::Lt, vector, shuffled);
                self.b.op(Op::Select, &[is_less, vector, shuffled])
            }
            op => self.binary(op, vector, shuffled),
        }
    }

    /// A vector or matrix for `place` that has `value` in it.
    fn widen(&mut self, value: Value, place: &Place, ty: Type) -> Value {
        match self.choices.below(3) {
            1 if ty.is_vector() => {
                let others = (1..ty.rows).map(|_| self.expression(ty.scalar, 1));
                let lanes: Vec<_> = [value].into_iter().chain(others).collect();
                self.b.op(Op::Construct(ty), &lanes)
            }
            2 if ty.is_vector() => {
                let (old, index) = (self.load_words(place, ty.scalar), self.part_index(&ty.into()));
                self.b.op(Op::Insert, &[old, index, value])
            }
            _ => self.b.op(Op::Splat(ty), &[value]),
        }
    }

    /// Writes the invocation's own elements of an array of scalars, whose last axis alone is free.
    pub(super) fn initialize(&mut self, array: usize) {
        let Array { axes, scalar, .. } = self.arrays[array].clone();
        for at in 0..axes[axes.len() - 1].length.plus {
            let indices = axes.iter().map(|axis| match axis.owner {
                Owner::Always(own) | Owner::InTurns(own) => own,
                Owner::Nobody => self.number(at),
            });
            let element = Element { array, indices: indices.collect(), is_foreign: false };
            let place = self.place(&element);
            let value = match at {
                0 => self.convert(self.cell[0], scalar),
                _ => self.b.constant(Constant::splat(scalar.into(), at.into())),
            };
            self.b.store(&place, value);
        }
    }
}
