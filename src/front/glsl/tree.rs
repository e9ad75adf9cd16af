//! The checked program: what the checker builds and lowering reads.
//!
//! Names are resolved, conversions and broadcasts are explicit, and constant expressions are folded.

use std::rc::Rc;

use cranelift_entity::{PrimaryMap, entity_impl};
use kerneline_ir::{
    AtomicOp, Barrier, Constant, DeviceAccess, DeviceOp, Hint, Input, Memory, Op, Precision,
    Qualifiers, Span, TextureOp,
};
use smallvec::SmallVec;

use super::ty::Ty;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Expr(u32);
entity_impl!(Expr, "expr");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Variable(u32);
entity_impl!(Variable, "variable");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Function(u32);
entity_impl!(Function, "function");

pub(super) type Exprs = SmallVec<[Expr; 4]>;

#[derive(Default)]
pub(super) struct Program {
    pub exprs: PrimaryMap<Expr, ExprData>,
    pub variables: PrimaryMap<Variable, VariableData>,
    pub functions: PrimaryMap<Function, FunctionData>,
    /// The declarations of global variables, which run before `main`.
    pub prologue: Vec<Stmt>,
    /// Whether a host may link in other files, which define functions.
    pub is_linkable: bool,
}

impl Program {
    /// The variable that an expression is a part of.
    pub(super) fn root(&self, mut expr: Expr) -> Option<Variable> {
        loop {
            expr = match self.exprs[expr].kind {
                ExprKind::Variable(variable) => return Some(variable),
                ExprKind::Part([whole, _]) | ExprKind::Swizzle(whole, _) => whole,
                _ => return None,
            };
        }
    }
}

pub(super) struct VariableData {
    pub name: Rc<str>,
    pub ty: Ty,
    pub precision: Precision,
    pub precise: bool,
    /// Whether it is `const`, though its value is not known when compiling.
    pub read_only: bool,
    /// Whether anything but its initializer writes it.
    pub assigned: bool,
    pub is_global: bool,
    pub qualifiers: Qualifiers,
    /// Where it lives, unless it belongs to the invocation.
    pub memory: Option<Memory>,
    pub span: Span,
}

pub(super) struct FunctionData {
    /// Holds the name, the type and the qualifiers of what it returns.
    pub result: Variable,
    pub parameters: Vec<(Variable, Direction)>,
    pub body: Option<Body>,
}

pub(super) struct Body {
    pub statements: Vec<Stmt>,
    /// Whether there is a `return` other than as the last statement.
    pub returns_early: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    In,
    Out,
    InOut,
}

pub(super) enum Stmt {
    Declare(Variable, Option<Expr>),
    Evaluate(Expr),
    /// A chain of `if` and `else if`, and the final `else`.
    If(Vec<(Expr, Vec<Stmt>)>, Vec<Stmt>, Option<Hint>),
    Loop(Loop),
    Switch(Switch),
    Break,
    Continue,
    Return(Option<Expr>),
}

pub(super) struct Loop {
    /// The condition that is tested before each iteration.
    pub before: Option<Expr>,
    pub body: Vec<Stmt>,
    pub step: Option<Expr>,
    /// The condition of a `do` loop.
    pub after: Option<Expr>,
    /// Whether any `continue` refers to it.
    pub continued: bool,
    pub hint: Option<Hint>,
}

pub(super) struct Switch {
    pub selector: Expr,
    pub sections: Vec<Section>,
    /// Whether any `break` is left that refers to it.
    pub broken: bool,
}

/// The labels that stand together in a `switch`, and the statements up to the next.
#[derive(Default)]
pub(super) struct Section {
    pub cases: Vec<Constant>,
    pub is_default: bool,
    /// Without the `break` that ends it.
    pub body: Vec<Stmt>,
    pub falls_through: bool,
}

pub(super) struct ExprData {
    pub kind: ExprKind,
    pub ty: Ty,
    /// The precision that its operands give it. Without one it takes that of its consumer.
    pub precision: Option<Precision>,
    pub effect: Effect,
    pub span: Span,
}

/// The most that evaluating an expression does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    /// It computes from variables and plain uniforms, so it may run where it isn't needed.
    None,
    /// It reads memory.
    Reads,
    /// It may change something.
    Writes,
}

pub(super) enum ExprKind {
    Constant(Known),
    Variable(Variable),
    /// An element, member, column or lane of something in memory, by its index.
    Part([Expr; 2]),
    /// Several lanes of a vector.
    Swizzle(Expr, SmallVec<[u8; 4]>),
    Input(Input),
    /// An input for each of the three axes.
    Axes(fn(u8) -> Input),
    Op(Op, Exprs),
    /// The value for false, the value for true, and the choice, in the order that `mix` has them.
    Blend([Expr; 3]),
    /// A vector or matrix from its operands' lanes, in column-major order.
    Gather(Exprs, Box<[Pick]>),
    /// An array or a struct from its parts.
    Aggregate(Exprs),
    /// Whether two matrices, arrays or structs are equal.
    Equal([Expr; 2]),
    /// A condition, and two expressions of which only one is evaluated.
    Conditional([Expr; 3]),
    /// All in order, with the value of the last.
    Sequence(Exprs),
    Assign([Expr; 2]),
    /// A compound assignment, an increment or a decrement of the first operand by the second.
    Update {
        op: Op,
        operands: [Expr; 2],
        gives_old: bool,
    },
    Call(Function, Exprs),
    Intrinsic(Intrinsic, Exprs),
}

/// Where a lane of a constructed value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pick {
    Lane { operand: u8, lane: u8 },
    Number(u8),
}

/// A built-in function that is more than one pure operation.
#[derive(Clone)]
pub(super) enum Intrinsic {
    /// The length of an array, or the size of an image.
    Size,
    /// Reads an atomic counter, or the texel that the other operands address.
    Load,
    /// Writes the last operand to a texel.
    Store,
    /// The operands are a place, the address of a texel if that is an image, and the atomic's own.
    Atomic(AtomicOp),
    Sample(TextureOp),
    Barrier(Barrier),
    Device(DeviceOp),
    /// The operands are as for an atomic.
    Access(DeviceAccess),
    /// The sampler that a separate texture and a separate state make.
    Pair,
    /// A function with `out` parameters, which come last.
    Split(Split),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    Modf,
    Frexp,
    AddCarry,
    SubBorrow,
    MulExtended,
}

impl Split {
    /// The number of parameters before the `out` ones.
    pub(super) fn inputs(self) -> usize {
        if matches!(self, Self::Modf | Self::Frexp) { 1 } else { 2 }
    }
}

/// The value of a constant expression.
#[derive(Clone)]
pub(super) enum Known {
    Value(Constant),
    Aggregate(Rc<KnownParts>),
}

pub(super) struct KnownParts {
    /// The first constant that was declared with this value.
    pub name: std::cell::OnceCell<Rc<str>>,
    pub parts: Vec<Known>,
}

impl Known {
    pub(super) fn as_value(&self) -> Option<&Constant> {
        match self {
            Self::Value(constant) => Some(constant),
            Self::Aggregate(_) => None,
        }
    }

    /// An element, member, column or lane.
    pub(super) fn part(&self, index: usize) -> Option<Self> {
        match self {
            Self::Value(constant) => constant.part(index).map(Self::Value),
            Self::Aggregate(aggregate) => aggregate.parts.get(index).cloned(),
        }
    }

    /// Every scalar, vector and matrix in it, in order.
    pub(super) fn values(&self) -> Vec<Constant> {
        match self {
            Self::Value(constant) => vec![constant.clone()],
            Self::Aggregate(aggregate) => aggregate.parts.iter().flat_map(Self::values).collect(),
        }
    }
}

impl ExprKind {
    pub(super) fn operands(&self) -> &[Expr] {
        match self {
            Self::Constant(_) | Self::Variable(_) | Self::Input(_) | Self::Axes(_) => &[],
            Self::Swizzle(vector, _) => std::slice::from_ref(vector),
            Self::Part(pair)
            | Self::Equal(pair)
            | Self::Assign(pair)
            | Self::Update { operands: pair, .. } => pair,
            Self::Blend(triple) | Self::Conditional(triple) => triple,
            Self::Op(_, list)
            | Self::Gather(list, _)
            | Self::Aggregate(list)
            | Self::Sequence(list)
            | Self::Call(_, list)
            | Self::Intrinsic(_, list) => list,
        }
    }
}

impl ExprData {
    pub(super) fn known(&self) -> Option<&Known> {
        match &self.kind {
            ExprKind::Constant(known) => Some(known),
            _ => None,
        }
    }

    pub(super) fn constant(&self) -> Option<&Constant> {
        self.known()?.as_value()
    }

    /// Whether it stands for a part of memory. Arrays and structs always do.
    pub(super) fn is_place(&self) -> bool {
        matches!(self.kind, ExprKind::Variable(_) | ExprKind::Part(..))
            || !matches!(self.ty, Ty::Value(_) | Ty::Void)
    }
}
