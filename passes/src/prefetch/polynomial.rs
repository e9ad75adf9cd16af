//! Polynomials modulo 2^32, over the things that an index depends on.

use std::collections::BTreeMap;

use kerneline_ir::{Inst, Value};
use smallvec::SmallVec;

/// A factor that a polynomial doesn't look into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Atom {
    /// Marks the terms of one sum of a [pattern](super::pattern), so that one polynomial holds them all.
    Slot(usize),
    /// The local id along an axis.
    Local(u8),
    /// The workgroup's id along an axis.
    Group(u8),
    /// The counter of a counted loop.
    Counter(Inst),
    /// A lane of a common value.
    Common(Value, u8),
    /// An operation that is not linear, by its number.
    Call(usize),
}

impl Atom {
    /// Whether it may differ between the reads that one tile serves.
    pub(super) fn may_move(self) -> bool {
        matches!(self, Self::Local(_) | Self::Counter(_) | Self::Call(_))
    }
}

/// Sorted factors.
pub(super) type Monomial = SmallVec<[Atom; 3]>;

/// The coefficient of each monomial. None is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Polynomial(BTreeMap<Monomial, i32>);

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self::sum([(std::iter::once(atom).collect(), 1)])
    }
}

impl Polynomial {
    pub(super) fn constant(number: i64) -> Self {
        Self::sum([(Monomial::new(), number as i32)])
    }

    pub(super) fn sum(terms: impl IntoIterator<Item = (Monomial, i32)>) -> Self {
        let mut sum = BTreeMap::<Monomial, i32>::new();
        for (mut monomial, coefficient) in terms {
            monomial.sort_unstable();
            let total = sum.entry(monomial).or_default();
            *total = total.wrapping_add(coefficient);
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        Self(sum)
    }

    pub(super) fn terms(&self) -> impl ExactSizeIterator<Item = (&Monomial, i32)> {
        self.0.iter().map(|(monomial, &coefficient)| (monomial, coefficient))
    }

    pub(super) fn atoms(&self) -> impl Iterator<Item = Atom> + '_ {
        self.0.keys().flatten().copied()
    }

    pub(super) fn coefficient(&self, monomial: &Monomial) -> i64 {
        self.0.get(monomial).map_or(0, |&coefficient| coefficient.into())
    }

    /// A term of the highest degree, unless this is zero.
    pub(super) fn leading(&self) -> Option<(&Monomial, i64)> {
        let term = self.terms().max_by_key(|(monomial, _)| monomial.len());
        term.map(|(monomial, coefficient)| (monomial, coefficient.into()))
    }

    /// `self + factor * other`.
    pub(super) fn plus(&self, factor: i64, other: &Self) -> Self {
        let scaled =
            other.terms().map(|(monomial, c)| (monomial.clone(), c.wrapping_mul(factor as i32)));
        Self::sum(self.0.clone().into_iter().chain(scaled))
    }

    pub(super) fn scaled(&self, factor: i64) -> Self {
        Self::default().plus(factor, self)
    }

    pub(super) fn times(&self, other: &Self) -> Self {
        let pairs = self.terms().flat_map(|left| other.terms().map(move |right| (left, right)));
        Self::sum(
            pairs.map(|((a, x), (b, y))| (a.iter().chain(b).copied().collect(), x.wrapping_mul(y))),
        )
    }

    /// What an atom is multiplied by. No term may have it twice.
    pub(super) fn factor_of(&self, atom: Atom) -> Self {
        let terms = self.terms().filter(|(monomial, _)| monomial.contains(&atom));
        Self::sum(
            terms.map(|(monomial, c)| {
                (monomial.iter().copied().filter(|&a| a != atom).collect(), c)
            }),
        )
    }

    /// This as a number times a polynomial that is the same for all its multiples, unless it is zero.
    pub(super) fn split_scale(&self) -> Option<(i64, Self)> {
        fn gcd(a: i64, b: i64) -> i64 {
            if b == 0 { a.abs() } else { gcd(b, a % b) }
        }
        let scale =
            self.leading()?.1.signum() * self.terms().fold(0, |all, term| gcd(all, term.1.into()));
        let terms =
            self.terms().map(|(monomial, c)| (monomial.clone(), (i64::from(c) / scale) as i32));
        Some((scale, Self::sum(terms)))
    }
}
