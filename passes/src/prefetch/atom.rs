//! The things that an index depends on.

use kerneline_ir::{Inst, Value};

use crate::analysis::polynomial;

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

pub(super) type Monomial = polynomial::Monomial<Atom>;
pub(super) type Polynomial = polynomial::Polynomial<Atom>;
