//! The normal form of integer arithmetic: polynomials modulo 2^32.
//!
//! They stand in for rules of associativity, commutativity and distribution, which would blow the
//! graph up. `i32` and `u32` have the same ring, so a form says nothing of signedness.

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A sum with more terms, or a product with more factors, counts as an atom of its own.
const MAX_TERMS: usize = 12;
const MAX_DEGREE: usize = 4;

/// A coefficient times classes that the form doesn't look into.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term {
    /// Sorted, and never empty.
    pub(super) atoms: SmallVec<[Id; MAX_DEGREE]>,
    pub(super) coefficient: u32,
}

// The derived clone copies the atoms one by one.
impl Clone for Term {
    fn clone(&self) -> Self {
        Self { atoms: SmallVec::from_slice(&self.atoms), ..*self }
    }
}

/// An interned sum of terms. The default is the empty one.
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

type Terms = SmallVec<[Term; 2]>;

/// Owns the sums, and does their arithmetic.
pub(super) struct Polynomials {
    sums: Vec<Terms>,
    interned: FxHashMap<Terms, Sum>,
}

impl Default for Polynomials {
    fn default() -> Self {
        Self {
            sums: vec![Terms::new()],
            interned: [(Terms::new(), Sum::default())].into_iter().collect(),
        }
    }
}

impl Polynomials {
    pub(super) fn terms(&self, form: Form) -> &[Term] {
        &self.sums[form.variable.0 as usize]
    }

    pub(super) fn atom(&mut self, class: Id) -> Form {
        Form {
            variable: self.intern(smallvec![Term { atoms: smallvec![class], coefficient: 1 }]),
            offset: 0,
        }
    }

    /// `a + factor * b`.
    pub(super) fn add_multiple(&mut self, a: Form, factor: u32, b: Form) -> Option<Form> {
        let offset = a.offset.wrapping_add(factor.wrapping_mul(b.offset));
        let variable = match (a.as_constant(), b.as_constant()) {
            (_, Some(_)) => a.variable,
            (Some(_), _) if factor == 1 => b.variable,
            _ => self.intern_capped(self.combine(a, factor, b))?,
        };
        Some(Form { variable, offset })
    }

    /// The terms of `a + factor * b`, however many.
    pub(super) fn combine(&self, a: Form, factor: u32, b: Form) -> Terms {
        collect_like_terms(self.terms(a).iter().cloned().chain(self.scaled(b, factor)).collect())
    }

    pub(super) fn multiply(&mut self, a: Form, b: Form) -> Option<Form> {
        let mut terms: Terms = self.scaled(a, b.offset).chain(self.scaled(b, a.offset)).collect();
        for (x, y) in self.terms(a).iter().flat_map(|x| self.terms(b).iter().map(move |y| (x, y))) {
            if x.atoms.len() + y.atoms.len() > MAX_DEGREE {
                return None;
            }
            let mut atoms: SmallVec<_> = x.atoms.iter().chain(&y.atoms).copied().collect();
            atoms.sort_unstable();
            terms.push(Term { atoms, coefficient: x.coefficient.wrapping_mul(y.coefficient) });
        }
        Some(Form {
            variable: self.intern_capped(collect_like_terms(terms))?,
            offset: a.offset.wrapping_mul(b.offset),
        })
    }

    /// How many low bits are zero, whatever the atoms are.
    pub(super) fn trailing_zeros(&self, form: Form) -> u32 {
        self.terms(form)
            .iter()
            .fold(form.offset, |bits, term| bits | term.coefficient)
            .trailing_zeros()
    }

    fn scaled(&self, form: Form, factor: u32) -> impl Iterator<Item = Term> {
        let scale = move |term: &Term| Term {
            coefficient: term.coefficient.wrapping_mul(factor),
            ..term.clone()
        };
        self.terms(form).iter().map(scale)
    }

    fn intern_capped(&mut self, terms: Terms) -> Option<Sum> {
        (terms.len() <= MAX_TERMS).then(|| self.intern(terms))
    }

    fn intern(&mut self, terms: Terms) -> Sum {
        *self.interned.entry(terms).or_insert_with_key(|terms| {
            self.sums.push(terms.clone());
            Sum(self.sums.len() as u32 - 1)
        })
    }
}

fn collect_like_terms(mut terms: Terms) -> Terms {
    terms.sort_unstable();
    terms.dedup_by(|next, kept| {
        let alike = next.atoms == kept.atoms;
        if alike {
            kept.coefficient = kept.coefficient.wrapping_add(next.coefficient);
        }
        alike
    });
    terms.retain(|term| term.coefficient != 0);
    terms
}
