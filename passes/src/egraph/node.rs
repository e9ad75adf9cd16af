//! The language of the e-graph.

use std::sync::Arc;

use egg::{Id, Language};
use kerneline_ir::{Constant, Input, InstKind, Op, Precision, Type, Value};
use smallvec::SmallVec;

pub(super) type Ids = SmallVec<[Id; 4]>;

/// A write, or a place where unknown writes meet. Later ones are greater, and 0 is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Version(pub(super) u32);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node {
    pub(super) kind: Kind,
    pub(super) children: Ids,
}

// egg clones each node several times, and the derived clone copies the children one by one.
impl Clone for Node {
    fn clone(&self) -> Self {
        Self { kind: self.kind.clone(), children: Ids::from_slice(&self.children) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    Constant(Arc<Constant>),
    Input(Input),
    Op(Op, Mode),
    /// A load, a texture read or a size, whose children are its address and its other operands.
    Read(InstKind, Version, Type),
    /// What only the skeleton can compute, such as a loop's parameter or an atomic's result.
    Opaque(Value, Type),
    /// What a value is in some other iteration of a loop. The number tells one such view from another.
    OtherIteration(Value, u32, Type),
}

/// How exactly an operation must run. Operations that differ in it are different nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Mode {
    pub(super) precision: Precision,
    pub(super) precise: bool,
}

impl Node {
    pub(super) fn leaf(kind: Kind) -> Self {
        Self { kind, children: Ids::new() }
    }

    pub(super) fn as_op(&self) -> Option<(Op, &[Id])> {
        match self.kind {
            Kind::Op(op, _) => Some((op, &self.children)),
            _ => None,
        }
    }
}

impl Language for Node {
    type Discriminant = std::mem::Discriminant<Kind>;

    fn discriminant(&self) -> Self::Discriminant {
        std::mem::discriminant(&self.kind)
    }

    fn matches(&self, other: &Self) -> bool {
        self.kind == other.kind && self.children.len() == other.children.len()
    }

    fn children(&self) -> &[Id] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.children
    }
}
