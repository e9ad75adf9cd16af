//! Indices that are in bounds, for reasons that an optimizer may or may not see.

use kerneline_ir::{Op, Scalar, Type, Value};

use super::Generator;
use crate::Flavor;

/// An extent, if any, plus a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Length {
    pub(super) extent: Option<usize>,
    pub(super) plus: i32,
}

impl Length {
    pub(super) fn fixed(plus: i32) -> Self {
        Self { extent: None, plus }
    }

    pub(super) fn named(extent: usize) -> Self {
        Self { extent: Some(extent), plus: 0 }
    }

    /// What it is at least, whatever the extent.
    pub(super) fn least(self) -> i32 {
        self.plus + i32::from(self.extent.is_some())
    }
}

/// An `i32` from `low` up to but excluding `end`.
#[derive(Clone, Copy)]
pub(super) struct Ranged {
    pub(super) value: Value,
    pub(super) low: i32,
    pub(super) end: Length,
}

impl Ranged {
    /// The least and the most that can be added to give an index below `length`.
    fn slack(self, length: Length) -> Option<(i32, i32)> {
        let most = match self.end.extent {
            extent if extent == length.extent => length.plus - self.end.plus,
            None => length.least() - self.end.plus,
            Some(_) => return None,
        };
        (-self.low <= most).then_some((-self.low, most))
    }
}

impl Generator<'_, '_> {
    /// Loads an extent anew, as generated code does.
    pub(super) fn length(&mut self, length: Length) -> Value {
        let Some(extent) = length.extent else { return self.number(length.plus) };
        let extent = self.b.load(&self.extents[extent].place);
        self.plus(extent, length.plus)
    }

    /// The length of some array's axis that an invocation may index freely.
    pub(super) fn some_length(&mut self) -> Length {
        let axes = self.arrays.iter().flat_map(|array| &array.axes);
        let free = axes.filter(|axis| !matches!(axis.owner, super::arrays::Owner::Always(_)));
        let lengths: Vec<_> =
            [self.sweep()].into_iter().chain(free.map(|axis| axis.length)).collect();
        self.choices.pick(&lengths)
    }

    /// An `i32` from 0 up to but excluding `length`.
    pub(super) fn index(&mut self, length: Length, depth: usize) -> Value {
        self.unit(|this| {
            let index = match this.choices.below(16) {
                0 => None,
                12 | 13 => Some(this.clamped(length, depth)),
                14 if depth > 0 => Some(this.wrapped(length, depth - 1)),
                _ => this.ranged_index(length),
            };
            index.unwrap_or_else(|| {
                let index = this.choices.between(0, length.least() - 1);
                this.number(index)
            })
        })
    }

    fn ranged_index(&mut self, length: Length) -> Option<Value> {
        let fitting =
            self.scope.ranged.iter().filter_map(|ranged| Some((*ranged, ranged.slack(length)?)));
        let (mut own, other): (Vec<_>, Vec<_>) =
            fitting.partition(|(ranged, _)| ranged.end.extent == length.extent);
        if self.choices.percent(15) || own.is_empty() {
            own.extend(other);
        }
        let (ranged, (least, most)) = self.choices.recent(own)?;
        // As in a convolution, the offset may be a counter too.
        let offset = match self.choices.percent(50) && most > least {
            true => self.ranged_index(Length::fixed(most - least + 1)),
            false => None,
        };
        let index = match offset {
            Some(offset) => {
                let sum = self.binary(Op::Add, ranged.value, offset);
                self.plus(sum, least)
            }
            None => {
                let offset = self.choices.between(least, most);
                self.plus(ranged.value, offset)
            }
        };
        if !self.choices.percent(8) {
            return Some(index);
        }
        let last = self.length(Length { plus: length.plus - 1, ..length });
        Some(self.binary(Op::Sub, last, index))
    }

    /// A neighbour of a known index, or any number, forced into bounds.
    fn clamped(&mut self, length: Length, depth: usize) -> Value {
        let near = if self.choices.percent(75) { self.ranged_index(length) } else { None };
        let wild = near.unwrap_or_else(|| self.int(depth.saturating_sub(1)));
        let offset = self.choices.between(-2, 2);
        let wild = self.plus(wild, offset);
        self.confine(wild, length)
    }

    /// Forces an index into bounds by an edge rule: it clamps, wraps around or mirrors.
    pub(super) fn confine(&mut self, wild: Value, length: Length) -> Value {
        let wild = match self.choices.below(8) {
            6 => return self.modulo(wild, length),
            7 => self.b.op(Op::Abs, &[wild]),
            _ => wild,
        };
        let (zero, last) =
            (self.number(0), self.length(Length { plus: length.plus - 1, ..length }));
        match self.choices.below(8) {
            0..3 => self.b.op(Op::Clamp, &[wild, zero, last]),
            3..6 => {
                let above = self.binary(Op::Max, wild, zero);
                self.binary(Op::Min, above, last)
            }
            6 => [(Op::Lt, zero), (Op::Gt, last)].into_iter().fold(wild, |index, (op, bound)| {
                let is_beyond = self.binary(op, index, bound);
                self.b.op(Op::Select, &[is_beyond, bound, index])
            }),
            _ => {
                let pairs = [wild, zero, last].map(|lane| self.vector(&[zero, lane]));
                let clamped = self.b.op(Op::Clamp, &pairs);
                let second = self.number(1);
                self.binary(Op::Extract, clamped, second)
            }
        }
    }

    fn vector(&mut self, lanes: &[Value]) -> Value {
        self.b.op(Op::Construct(Type::vector(Scalar::I32, lanes.len() as u8)), lanes)
    }

    /// Compares the cell with a bound for each axis, one by one or as vectors, and joins the results.
    pub(super) fn compare_cell(&mut self, test: Op, join: Op, bounds: &[Value]) -> Value {
        let cell = self.cell.clone();
        if cell.len() > 1 && self.choices.percent(30) {
            let [cell, bounds] = [&cell[..], bounds].map(|lanes| self.vector(lanes));
            let each = self.binary(test, cell, bounds);
            return self.b.op(if join == Op::Or { Op::Any } else { Op::All }, &[each]);
        }
        let each = cell.iter().zip(bounds).map(|(&own, &bound)| self.binary(test, own, bound));
        let each = Vec::from_iter(each).into_iter();
        each.reduce(|all, own| self.binary(join, all, own)).expect("the domain has an axis")
    }

    /// Any number, reduced by a remainder or a mask.
    fn wrapped(&mut self, length: Length, depth: usize) -> Value {
        let wild = self.int(depth);
        if length.extent.is_none() && self.choices.percent(60) {
            return self.with(Op::And, wild, length.plus - 1);
        }
        self.modulo(wild, length)
    }

    fn modulo(&mut self, wild: Value, length: Length) -> Value {
        let length = self.length(length);
        if self.choices.percent(50) {
            let signed = self.binary(Op::Rem, wild, length);
            let positive = self.binary(Op::Add, signed, length);
            return self.binary(Op::Mod, positive, length);
        }
        let [wild, length] = [wild, length].map(|value| self.convert(value, Scalar::U32));
        let index = self.binary(Op::Mod, wild, length);
        self.convert(index, Scalar::I32)
    }

    /// A small `i32` that is not negative, now and then written in another way.
    pub(super) fn respell(&mut self, index: Value) -> Value {
        use Op::{Add, And, Div, Max, Mod, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        const DETOURS: &[&[(Op, i32)]] = &[
            &[(Add, 1), (Sub, 1)],
            &[(Sub, 3), (Add, 3)],
            &[(Shl, 2), (Shr, 2)],
            &[(Mul, 4), (Add, 3), (Shr, 2)],
            &[(Mul, 3), (Add, 2), (Div, 3)],
            &[(Mul, -2), (Sub, 1), (Div, -2)],
            &[(Shl, 1), (Or, 1), (Div, 2)],
            &[(Add, i32::MAX), (Add, i32::MAX), (Add, 2)],
            &[(Add, i32::MIN), (Sub, i32::MIN)],
            &[(Mul, 3), (Mul, 0xaaaa_aaab_u32 as i32)],
            &[(Add, 1 << 30), (Mul, 4), (Shr, 2)],
            &[(Add, 1 << 30), (Mul, 4), (Div, 4)],
            &[(Xor, 5), (Xor, 5)],
            &[(Add, 1 << 16), (And, 0xffff)],
            &[(Add, 1 << 16), (Mod, 1 << 16)],
            &[(Mul, -1), (Rem, 1 << 16), (Mul, -1)],
            &[(Max, 0)],
        ];
        if !self.choices.percent(self.style.detours) {
            return index;
        }
        if self.flavor == Flavor::Sized && self.choices.percent(50) {
            return self.through_other_width(index);
        }
        if self.choices.percent(75) {
            let detour = self.choices.pick(DETOURS);
            return detour.iter().fold(index, |value, &(op, number)| self.with(op, value, number));
        }
        // `index + 3 * x + 1`, where `x` is a third of 2^32 - 1 for reasons that no pass sees.
        if self.choices.percent(40) {
            let (wild, factor) = (self.int(0), self.choices.pick(&[3, 5]));
            let part = (u32::MAX / factor) as i32;
            let steps = [(Or, part), (And, part), (Mul, factor as i32), (Add, 1)];
            let zero = steps.into_iter().fold(wild, |value, (op, it)| self.with(op, value, it));
            return self.binary(Add, index, zero);
        }
        // `index + x * a + x * b`, where `a + b` wraps to zero.
        let (x, factor) = (self.int(0), self.choices.pick(&[1, i32::MIN, 1 << 16, 7]));
        [factor, factor.wrapping_neg()].into_iter().fold(index, |sum, factor| {
            let term = self.with(Mul, x, factor);
            self.binary(Add, sum, term)
        })
    }

    /// A condition, and what is known where it holds.
    pub(super) fn guard(&mut self) -> (Value, Option<Ranged>) {
        let known = self.choices.recent(self.scope.ranged.clone()).expect("the cell is in scope");
        match self.choices.below(8) {
            0 => {
                let low = known.low + 1;
                (self.with(Op::Gt, known.value, known.low), Some(Ranged { low, ..known }))
            }
            1 => {
                let (next, end) = (self.plus(known.value, 1), self.length(known.end));
                let narrower = Length { plus: known.end.plus - 1, ..known.end };
                (self.binary(Op::Lt, next, end), Some(Ranged { end: narrower, ..known }))
            }
            2 => self.bounds_check(known.value),
            3 => {
                let wild = self.int(1);
                self.bounds_check(wild)
            }
            4 => {
                let (iterations, far) = self.load_hazard();
                (self.with(Op::Gt, iterations, 0), Some(far))
            }
            _ => (self.condition(2), None),
        }
    }

    /// A count, and an index that is far out of bounds unless that count is positive.
    pub(super) fn load_hazard(&mut self) -> (Value, Ranged) {
        let [iterations, far] = self.hazard().map(|uniform| self.b.load(&uniform));
        (iterations, Ranged { value: far, low: 0, end: Length::fixed(1) })
    }

    fn bounds_check(&mut self, near: Value) -> (Value, Option<Ranged>) {
        let (offset, end) = (self.choices.between(-2, 2), self.some_length());
        let (value, length) = (self.plus(near, offset), self.length(end));
        let holds = if self.choices.percent(40) {
            let [value, length] = [value, length].map(|signed| self.convert(signed, Scalar::U32));
            self.binary(Op::Lt, value, length)
        } else {
            let (above, below) = (self.with(Op::Ge, value, 0), self.binary(Op::Lt, value, length));
            self.binary(Op::And, above, below)
        };
        (holds, Some(Ranged { value, low: 0, end }))
    }
}
