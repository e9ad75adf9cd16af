//! Addresses in normal form, and whether two of them overlap.
//!
//! Every index of a valid program is in bounds at its own level, so two addresses in one memory are
//! apart as soon as they differ at one level. Indices are compared modulo 2^32. In a kernel whose indices
//! may [stray](Kernel::strays), a level counts only where both are proven in bounds.

use std::rc::Rc;

use egg::Id;
use kerneline_ir::{DataType, Kernel, Memory, Op, Space, Type};
use num_integer::gcd;

use super::form::Form;
use super::graph::Graph;
use super::node::Ids;
use crate::analysis::polynomial::{Monomial, Polynomial};
use crate::analysis::range::Range;

const MODULUS: i64 = 1 << 32;

/// A place in a memory. Equal addresses are the same place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(crate) memory: Memory,
    /// An image has one for each coordinate.
    indices: Rc<[Index]>,
    /// How many leading indices choose among bindings that may overlap.
    loose_levels: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Index {
    form: Form,
    /// The index is the form shifted right by so many bits, which are all zero.
    ///
    /// Code generators go through byte offsets, and `(i << 2) >> 2` is no polynomial.
    shift: u32,
    /// The type in which it is shifted, which tells whether that extends the sign.
    shifted_as: Option<Type>,
    /// Whether it may be out of bounds, and so reach any element.
    strays: bool,
}

/// How two addresses of one family relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    /// They are the same place, or one is a part of the other.
    Nested,
    None,
    Unknown,
}

impl Address {
    /// The number of indices.
    pub(crate) fn depth(&self) -> usize {
        self.indices.len()
    }

    /// The address of what holds this one, `depth` indices deep.
    pub(crate) fn truncated(&self, depth: usize) -> Self {
        Self { indices: self.indices.iter().take(depth).copied().collect(), ..self.clone() }
    }

    /// Whether `other` is this place, or a part of it.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.memory == other.memory && other.indices.starts_with(&self.indices)
    }

    /// Whether the two differ at most in constant offsets, so that they are equal or else apart.
    pub(crate) fn is_parallel_to(&self, other: &Self) -> bool {
        let parallel = |(a, b): (&Index, &Index)| {
            let offset = if a.strays { b.form.offset } else { a.form.offset };
            *a == Index { form: Form { offset, ..b.form }, ..*b }
        };
        self.memory == other.memory
            && self.depth() == other.depth()
            && self.loose_levels == 0
            && self.indices.iter().zip(other.indices.iter()).all(parallel)
    }
}

impl Graph {
    /// Replaces each integer vector by its lanes, which have forms.
    pub(super) fn scalarized(&mut self, operands: &[Id]) -> Ids {
        let mut lanes = Ids::new();
        for &operand in operands {
            match self.ty(operand) {
                ty if ty.is_vector() && ty.scalar.is_int() => {
                    lanes.extend((0..ty.rows).map(|at| self.part(operand, at.into())))
                }
                _ => lanes.push(operand),
            }
        }
        lanes
    }

    pub(super) fn address(&mut self, kernel: &Kernel, memory: Memory, indices: &[Id]) -> Address {
        // Two pointers may be equal, whatever their block promises.
        let is_pointee = matches!(kernel[memory].space, Space::Pointee { .. });
        let loose_levels = if kernel[memory].qualifiers.restrict && !is_pointee {
            0
        } else {
            kernel[memory].binding_levels() as u8
        };
        let lanes = self.scalarized(indices);
        let mut indices: Rc<[Index]> = lanes.iter().map(|&lane| self.index(lane)).collect();
        // A store to a texel that doesn't exist does nothing.
        if kernel.strays && kernel[memory].space != Space::Image {
            self.mark_strays(&kernel[memory].ty, Rc::make_mut(&mut indices));
        }
        Address { memory, indices, loose_levels }
    }

    fn mark_strays(&self, ty: &DataType, indices: &mut [Index]) {
        let Some((index, rest)) = indices.split_first_mut() else { return };
        // A binding has room for one element at least.
        let bounds = Range::new(0, i64::from(ty.length().unwrap_or(1)) - 1);
        let range = self.sum_range(self.forms().variable(index.form), index.form.offset);
        index.strays = index.shift != 0 || !range.is_some_and(|range| bounds.contains(range));
        if let Some(inner) = ty.step(index.form.as_constant().map(i64::from)) {
            self.mark_strays(&inner, rest);
        }
    }

    /// An address of one index, as a multiple of `alignment` and a constant to add to that.
    pub(super) fn aligned(&self, address: Address, alignment: u32) -> Option<(Address, u32)> {
        let [index @ Index { shift: 0, .. }] = address.indices[..] else { return None };
        let form = Form { offset: 0, ..index.form };
        let base = Address { indices: [Index { form, ..index }].into(), ..address };
        (self.forms().trailing_zeros(form) >= alignment.ilog2())
            .then_some((base, index.form.offset))
    }

    fn index(&self, class: Id) -> Index {
        let form_of = |class: Id| self.facts(class).form.expect("an index is a scalar integer");
        let form = form_of(class);
        let plain = Index { form, shift: 0, shifted_as: None, strays: false };
        let unshifted = self.ops(class).find_map(|(op, operands)| {
            let shift = (op == Op::Shr).then(|| self.facts(operands[1]).form?.as_constant())??;
            let inner = form_of(operands[0]);
            let is_lossless =
                (1..32).contains(&shift) && shift <= self.forms().trailing_zeros(inner);
            is_lossless.then(|| Index {
                form: inner,
                shift,
                shifted_as: Some(self.ty(class)),
                ..plain
            })
        });
        unshifted.filter(|_| form.as_constant().is_none()).unwrap_or(plain)
    }

    pub(super) fn overlap(&self, a: &Address, b: &Address) -> Overlap {
        if a.memory != b.memory {
            return Overlap::Unknown;
        }
        let mut overlap = Overlap::Nested;
        for (level, (x, y)) in a.indices.iter().zip(b.indices.iter()).enumerate() {
            if x == y {
                continue;
            }
            if level < a.loose_levels.into() {
                return Overlap::Unknown;
            }
            let is_comparable =
                !(x.strays || y.strays) && (x.shift, x.shifted_as) == (y.shift, y.shifted_as);
            if is_comparable && self.never_equal(x.form, y.form) {
                return Overlap::None;
            }
            overlap = Overlap::Unknown;
        }
        overlap
    }

    /// Whether `a - b` is never a multiple of 2^32.
    fn never_equal(&self, a: Form, b: Form) -> bool {
        if a.variable == b.variable { a.offset != b.offset } else { self.terms_differ(a, b) }
    }

    #[inline(never)]
    fn terms_differ(&self, a: Form, b: Form) -> bool {
        let terms = self.forms().variable(a).minus(self.forms().variable(b));
        let offset = i64::from(a.offset.wrapping_sub(b.offset) as i32);
        let divisor = terms.terms().fold(0, |all, term| gcd(all, i64::from(term.1)));
        // An odd factor reaches every residue, so only powers of two count unless nothing wraps.
        if offset % gcd(divisor, MODULUS) != 0 {
            return true;
        }
        let never_wraps =
            |difference: &Range| difference.low > -MODULUS && difference.high < MODULUS;
        let difference = self.sum_range(&terms, offset as u32).filter(never_wraps);
        difference.is_some_and(|difference| {
            !difference.contains(Range::exactly(0)) || offset % divisor != 0
        })
    }

    fn sum_range(&self, terms: &Polynomial<Id>, offset: u32) -> Option<Range> {
        let add = |sum: Range, term| Some(sum.corners(self.term_range(term)?, |x, y| x + y));
        terms.terms().try_fold(Range::exactly((offset as i32).into()), add)
    }

    /// `None` beyond 2^40, so that sums of terms can't overflow.
    fn term_range(&self, (atoms, coefficient): (&Monomial<Id>, i32)) -> Option<Range> {
        let times = |product: Range, &atom: &Id| {
            product.corners(self.facts(atom).range, i64::saturating_mul)
        };
        let range = atoms.iter().fold(Range::exactly(coefficient.into()), times);
        Range::new(-(1 << 40), 1 << 40).contains(range).then_some(range)
    }
}
