//! Polynomials modulo 2^32, over atoms of any kind: the algebra of every index analysis.
//!
//! `i32` and `u32` have the same ring, so a polynomial says nothing of signedness.

use num_integer::gcd;
use smallvec::SmallVec;

/// Sorted factors.
pub(crate) type Monomial<A> = SmallVec<[A; 4]>;

/// Terms in the order of their monomials, each with a coefficient that is not zero. So two
/// polynomials are equal exactly if their terms are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Polynomial<A>(SmallVec<[(Monomial<A>, i32); 2]>);

impl<A> Default for Polynomial<A> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<A: Copy + Ord> From<A> for Polynomial<A> {
    fn from(atom: A) -> Self {
        Self(smallvec::smallvec![(Monomial::from_slice(&[atom]), 1)])
    }
}

impl<A: Copy + Ord> Polynomial<A> {
    pub(crate) fn constant(number: i64) -> Self {
        Self::sum([(Monomial::new(), number as i32)])
    }

    pub(crate) fn sum(terms: impl IntoIterator<Item = (Monomial<A>, i32)>) -> Self {
        let mut sum = Self(terms.into_iter().collect());
        sum.0.iter_mut().for_each(|(monomial, _)| monomial.sort_unstable());
        sum.0.sort_unstable();
        sum.0.dedup_by(|next, kept| {
            let is_alike = next.0 == kept.0;
            if is_alike {
                kept.1 = kept.1.wrapping_add(next.1);
            }
            is_alike
        });
        sum.0.retain(|term| term.1 != 0);
        sum
    }

    pub(crate) fn terms(&self) -> impl ExactSizeIterator<Item = (&Monomial<A>, i32)> {
        self.0.iter().map(|(monomial, coefficient)| (monomial, *coefficient))
    }

    pub(crate) fn atoms(&self) -> impl Iterator<Item = A> + '_ {
        self.0.iter().flat_map(|term| &term.0).copied()
    }

    pub(crate) fn coefficient(&self, monomial: &[A]) -> i64 {
        self.terms().find(|term| term.0[..] == *monomial).map_or(0, |term| term.1.into())
    }

    pub(crate) fn degree(&self) -> usize {
        self.leading().map_or(0, |term| term.0.len())
    }

    /// A term of the highest degree, unless this is zero.
    pub(crate) fn leading(&self) -> Option<(&Monomial<A>, i64)> {
        let term = self.terms().max_by_key(|(monomial, _)| monomial.len());
        term.map(|(monomial, coefficient)| (monomial, coefficient.into()))
    }

    /// The terms of `factor * self`, for [`sum`](Self::sum).
    pub(crate) fn scaled_terms(&self, factor: i64) -> impl Iterator<Item = (Monomial<A>, i32)> {
        // `from_slice` copies at once, where `clone` goes atom by atom.
        self.terms().map(move |(monomial, c)| {
            (Monomial::from_slice(monomial), c.wrapping_mul(factor as i32))
        })
    }

    /// The terms of `self * other`, for [`sum`](Self::sum).
    pub(crate) fn product_terms(&self, other: &Self) -> impl Iterator<Item = (Monomial<A>, i32)> {
        let pairs = self.terms().flat_map(|left| other.terms().map(move |right| (left, right)));
        pairs.map(|((a, x), (b, y))| (a.iter().chain(b).copied().collect(), x.wrapping_mul(y)))
    }

    /// `self + factor * other`.
    pub(crate) fn plus(&self, factor: i64, other: &Self) -> Self {
        Self::sum(self.scaled_terms(1).chain(other.scaled_terms(factor)))
    }

    pub(crate) fn minus(&self, other: &Self) -> Self {
        self.plus(-1, other)
    }

    pub(crate) fn offset(&self, by: i64) -> Self {
        self.plus(1, &Self::constant(by))
    }

    pub(crate) fn scaled(&self, factor: i64) -> Self {
        Self::sum(self.scaled_terms(factor))
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        Self::sum(self.product_terms(other))
    }

    /// What an atom is multiplied by, in the terms that have it.
    pub(crate) fn factor_of(&self, atom: A) -> Self {
        Self::sum(self.terms().filter_map(|(monomial, coefficient)| {
            let mut others = monomial.clone();
            others.remove(monomial.iter().position(|&factor| factor == atom)?);
            Some((others, coefficient))
        }))
    }

    /// Replaces each atom by a polynomial.
    pub(crate) fn substitute<B: Copy + Ord>(
        &self,
        mut by: impl FnMut(A) -> Polynomial<B>,
    ) -> Polynomial<B> {
        self.terms().fold(Polynomial::default(), |sum, (monomial, coefficient)| {
            let product =
                monomial.iter().fold(Polynomial::constant(1), |all, &atom| all.times(&by(atom)));
            sum.plus(coefficient.into(), &product)
        })
    }

    /// Its value as a true integer, which doesn't wrap.
    pub(crate) fn evaluate(&self, value: impl Fn(A) -> i64) -> i64 {
        self.terms().fold(0, |sum, (monomial, coefficient)| {
            sum.saturating_add(
                monomial
                    .iter()
                    .map(|&atom| value(atom))
                    .fold(coefficient.into(), i64::saturating_mul),
            )
        })
    }

    /// This as a number times a polynomial that is the same for all its multiples, unless it is zero.
    pub(crate) fn split_scale(&self) -> Option<(i64, Self)> {
        let scale =
            self.leading()?.1.signum() * self.terms().fold(0, |all, term| gcd(all, term.1.into()));
        let terms =
            self.terms().map(|(monomial, c)| (monomial.clone(), (i64::from(c) / scale) as i32));
        Some((scale, Self::sum(terms)))
    }
}
