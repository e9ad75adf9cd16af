//! The normal form of integer arithmetic: a [`Polynomial`] over classes, interned.
//!
//! Forms stand in for rules of associativity, commutativity and distribution, which would blow the
//! graph up. The constant is kept apart, so that `i + 1` and `i + 2` share their interned part.

use egg::Id;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::analysis::polynomial::Polynomial;

/// A sum with more terms, or a product with more factors, counts as an atom of its own.
const MAX_TERMS: usize = 12;
const MAX_DEGREE: usize = 4;

/// An interned polynomial without a constant. The default is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Sum(u32);

/// A polynomial. Two are equal exactly if their fields are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub(super) variable: Sum,
    pub(super) offset: u32,
}

impl Form {
    pub(super) fn constant(offset: u32) -> Self {
        Self { variable: Sum::default(), offset }
    }

    pub(super) fn as_constant(self) -> Option<u32> {
        (self.variable == Sum::default()).then_some(self.offset)
    }
}

/// Owns the sums.
pub(super) struct Forms(IndexSet<Polynomial<Id>, FxBuildHasher>);

impl Default for Forms {
    fn default() -> Self {
        Self(IndexSet::from_iter([Polynomial::default()]))
    }
}

impl Forms {
    /// A form without its offset.
    pub(super) fn variable(&self, form: Form) -> &Polynomial<Id> {
        &self.0[form.variable.0 as usize]
    }

    pub(super) fn atom(&mut self, class: Id) -> Option<Form> {
        self.intern(class.into(), 0)
    }

    /// `a + factor * b`.
    pub(super) fn add_multiple(&mut self, a: Form, factor: u32, b: Form) -> Option<Form> {
        let offset = a.offset.wrapping_add(factor.wrapping_mul(b.offset));
        match (a.as_constant(), b.as_constant()) {
            (_, Some(_)) => Some(Form { offset, ..a }),
            (Some(_), _) if factor == 1 => Some(Form { offset, ..b }),
            _ => self.intern(self.variable(a).plus(factor.into(), self.variable(b)), offset),
        }
    }

    pub(super) fn multiply(&mut self, a: Form, b: Form) -> Option<Form> {
        let (x, y) = (self.variable(a), self.variable(b));
        if x.degree() + y.degree() > MAX_DEGREE {
            return None;
        }
        let linear = x.scaled_terms(b.offset.into()).chain(y.scaled_terms(a.offset.into()));
        let product = Polynomial::sum(linear.chain(x.product_terms(y)));
        self.intern(product, a.offset.wrapping_mul(b.offset))
    }

    /// How many low bits are zero, whatever the atoms are.
    pub(super) fn trailing_zeros(&self, form: Form) -> u32 {
        let terms = self.variable(form).terms();
        terms.fold(form.offset, |bits, term| bits | term.1 as u32).trailing_zeros()
    }

    fn intern(&mut self, variable: Polynomial<Id>, offset: u32) -> Option<Form> {
        let is_small = variable.terms().len() <= MAX_TERMS;
        is_small.then(|| Form { variable: Sum(self.0.insert_full(variable).0 as u32), offset })
    }
}
