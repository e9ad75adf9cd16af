//! Polynomials modulo 2^32, over atoms of any kind.

use std::collections::BTreeMap;

use num_integer::gcd;
use smallvec::SmallVec;

/// Sorted factors.
pub(crate) type Monomial<A> = SmallVec<[A; 3]>;

/// The coefficient of each monomial. None is zero.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Polynomial<A>(BTreeMap<Monomial<A>, i32>);

impl<A> Default for Polynomial<A> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<A: Copy + Ord> From<A> for Polynomial<A> {
    fn from(atom: A) -> Self {
        Self::sum([(std::iter::once(atom).collect(), 1)])
    }
}

impl<A: Copy + Ord> Polynomial<A> {
    pub(crate) fn constant(number: i64) -> Self {
        Self::sum([(Monomial::new(), number as i32)])
    }

    pub(crate) fn sum(terms: impl IntoIterator<Item = (Monomial<A>, i32)>) -> Self {
        let mut sum = BTreeMap::<Monomial<A>, i32>::new();
        for (mut monomial, coefficient) in terms {
            monomial.sort_unstable();
            let total = sum.entry(monomial).or_default();
            *total = total.wrapping_add(coefficient);
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        Self(sum)
    }

    pub(crate) fn terms(&self) -> impl ExactSizeIterator<Item = (&Monomial<A>, i32)> {
        self.0.iter().map(|(monomial, &coefficient)| (monomial, coefficient))
    }

    pub(crate) fn atoms(&self) -> impl Iterator<Item = A> + '_ {
        self.0.keys().flatten().copied()
    }

    pub(crate) fn coefficient(&self, monomial: &[A]) -> i64 {
        self.0.get(monomial).map_or(0, |&coefficient| coefficient.into())
    }

    /// A term of the highest degree, unless this is zero.
    pub(crate) fn leading(&self) -> Option<(&Monomial<A>, i64)> {
        let term = self.terms().max_by_key(|(monomial, _)| monomial.len());
        term.map(|(monomial, coefficient)| (monomial, coefficient.into()))
    }

    /// `self + factor * other`.
    pub(crate) fn plus(&self, factor: i64, other: &Self) -> Self {
        let scaled =
            other.terms().map(|(monomial, c)| (monomial.clone(), c.wrapping_mul(factor as i32)));
        Self::sum(self.0.clone().into_iter().chain(scaled))
    }

    pub(crate) fn minus(&self, other: &Self) -> Self {
        self.plus(-1, other)
    }

    pub(crate) fn offset(&self, by: i64) -> Self {
        self.plus(1, &Self::constant(by))
    }

    pub(crate) fn scaled(&self, factor: i64) -> Self {
        Self::default().plus(factor, self)
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        let pairs = self.terms().flat_map(|left| other.terms().map(move |right| (left, right)));
        Self::sum(
            pairs.map(|((a, x), (b, y))| (a.iter().chain(b).copied().collect(), x.wrapping_mul(y))),
        )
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
