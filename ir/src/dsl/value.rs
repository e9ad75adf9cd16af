//! Values, places and arrays, and their operators.

use std::ops;

use super::Writer;
use crate::text::ast::{Expr, ExprKind, Number, StmtKind};
use crate::text::words;
use crate::{AtomicOp, Constant, Op, Scalar, Span};

/// A value that never changes. Operators on it append to the kernel.
#[derive(Clone, Copy)]
pub struct Value<'k> {
    pub(super) writer: Writer<'k>,
    pub(super) index: usize,
}

/// A variable or an element of an array. It is read each time that it is an operand.
#[derive(Clone, Copy)]
pub struct Place<'k>(pub(super) Value<'k>);

/// An array parameter.
#[derive(Clone, Copy)]
pub struct Array<'k>(pub(super) Value<'k>);

/// What can stand for a value: a value, a place, a number or a constant.
///
/// An `i32` or an `f64` takes the type that its use asks for, as a number in `.kir` text does.
pub trait Operand<'k> {
    /// The value that it has now.
    #[track_caller]
    fn into_value(self, writer: Writer<'k>) -> Value<'k>;
}

impl<'k> Operand<'k> for Value<'k> {
    fn into_value(self, _: Writer<'k>) -> Value<'k> {
        self
    }
}

impl<'k> Operand<'k> for Place<'k> {
    fn into_value(self, _: Writer<'k>) -> Value<'k> {
        self.get()
    }
}

macro_rules! literals {
    ($($ty:ty: $kind:expr;)*) => {$(
        impl<'k> Operand<'k> for $ty {
            fn into_value(self, writer: Writer<'k>) -> Value<'k> {
                writer.keep($kind(self), writer.here())
            }
        }
    )*};
}

literals! {
    i32: |int: i32| ExprKind::Number(Number::Int(int.into()));
    f64: |float: f64| match float.is_finite() {
        true => ExprKind::Number(Number::Float(float as f32, float)),
        false => ExprKind::Constant((float as f32).into()),
    };
    bool: |truth: bool| ExprKind::Constant(truth.into());
    Constant: ExprKind::Constant;
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),*) = $op:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self $(, $operand: impl Operand<'k>)*) -> Self {
            self.writer.op(Op::$op, &[self $(, self.writer.value($operand))*])
        }
    )*};
}

impl<'k> Value<'k> {
    methods! {
        /// `self == other`.
        eq(other) = Eq;
        /// `self != other`.
        ne(other) = Ne;
        /// `self < other`.
        lt(other) = Lt;
        /// `self <= other`.
        le(other) = Le;
        /// `self > other`.
        gt(other) = Gt;
        /// `self >= other`.
        ge(other) = Ge;
        /// The smaller of the two.
        min(other) = Min;
        /// The larger of the two.
        max(other) = Max;
        /// The nearest value from `low` to `high`.
        clamp(low, high) = Clamp;
        /// The magnitude.
        abs() = Abs;
        /// The square root. [`Writer::op`] has all other functions.
        sqrt() = Sqrt;
        /// `then` if this holds, and else `otherwise`. Both are evaluated.
        select(then, otherwise) = Select;
        /// A lane of a vector, or a column of a matrix.
        lane(index) = Extract;
    }

    /// Converts each lane.
    #[track_caller]
    pub fn to(self, scalar: Scalar) -> Self {
        self.writer.call(&scalar.to_string(), None, &[self])
    }

    /// The same value, with a name for it in the output.
    #[track_caller]
    pub fn named(self, name: &str) -> Self {
        self.writer.declare(name, self.expr(), StmtKind::Let)
    }

    /// The expression, for use in the user's current call.
    #[track_caller]
    pub(super) fn expr(self) -> Expr {
        self.expr_at(self.writer.here())
    }

    pub(super) fn expr_at(self, span: Span) -> Expr {
        let mut kind = self.writer.draft.borrow().exprs[self.index].kind.clone();
        if let ExprKind::Name(name) = &mut kind {
            name.span = span;
        }
        Expr { kind, span }
    }
}

impl<'k> Array<'k> {
    /// The element at an index for each axis.
    #[track_caller]
    pub fn at(self, indices: impl AsRef<[Value<'k>]>) -> Place<'k> {
        let (writer, span) = (self.0.writer, self.0.writer.here());
        let indices = indices.as_ref().iter().map(|index| index.expr_at(span)).collect();
        Place(writer.keep(ExprKind::Index(Box::new(self.0.expr_at(span)), indices), span))
    }

    pub(super) fn name(self) -> String {
        match self.0.expr().kind {
            ExprKind::Name(name) => name.to_string(),
            _ => unreachable!("an array is the name of a parameter"),
        }
    }
}

impl<'k> Place<'k> {
    /// What it holds now.
    #[track_caller]
    pub fn get(self) -> Value<'k> {
        self.0.writer.compute(self.0.expr().kind)
    }

    /// Stores a value.
    #[track_caller]
    pub fn set(self, value: impl Operand<'k>) {
        self.assign(None, value);
    }

    /// Updates an element atomically, and gives its old value.
    #[track_caller]
    pub fn atomic(self, op: AtomicOp, operands: impl AsRef<[Value<'k>]>) -> Value<'k> {
        let args = [&[self.0], operands.as_ref()].concat();
        self.0.writer.call(words::spelling(words::ATOMICS, &op), None, &args)
    }

    #[track_caller]
    fn assign(self, op: Option<Op>, value: impl Operand<'k>) {
        let writer = self.0.writer;
        let value = writer.value(value).expr();
        writer.push(StmtKind::Assign { target: self.0.expr(), op, value }, writer.here());
    }
}

/// The operators of one type that knows its kernel, also with a number on the left.
macro_rules! operators_of {
    ($ty:ident, $this:ident => $writer:expr, $trait:ident, $method:ident, $op:ident) => {
        impl<'k, T: Operand<'k>> ops::$trait<T> for $ty<'k> {
            type Output = Value<'k>;

            #[track_caller]
            fn $method(self, other: T) -> Value<'k> {
                let $this = self;
                $writer.op(Op::$op, &[$writer.value(self), $writer.value(other)])
            }
        }
        operators_of!(@left i32, $ty, $this => $writer, $trait, $method);
        operators_of!(@left f64, $ty, $this => $writer, $trait, $method);
    };
    (@left $number:ty, $ty:ident, $this:ident => $writer:expr, $trait:ident, $method:ident) => {
        impl<'k> ops::$trait<$ty<'k>> for $number {
            type Output = Value<'k>;

            #[track_caller]
            fn $method(self, $this: $ty<'k>) -> Value<'k> {
                ops::$trait::$method($writer.value(self), $this)
            }
        }
    };
}

macro_rules! operators {
    ($($trait:ident $method:ident, $assign_trait:ident $assign:ident = $op:ident;)*) => {$(
        operators_of!(Value, value => value.writer, $trait, $method, $op);
        operators_of!(Place, place => place.0.writer, $trait, $method, $op);

        impl<'k, T: Operand<'k>> ops::$assign_trait<T> for Place<'k> {
            #[track_caller]
            fn $assign(&mut self, other: T) {
                self.assign(Some(Op::$op), other);
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign = Add;
    Sub sub, SubAssign sub_assign = Sub;
    Mul mul, MulAssign mul_assign = Mul;
    Div div, DivAssign div_assign = Div;
    Rem rem, RemAssign rem_assign = Rem;
    BitAnd bitand, BitAndAssign bitand_assign = And;
    BitOr bitor, BitOrAssign bitor_assign = Or;
    BitXor bitxor, BitXorAssign bitxor_assign = Xor;
    Shl shl, ShlAssign shl_assign = Shl;
    Shr shr, ShrAssign shr_assign = Shr;
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.writer.op(Op::Neg, &[self])
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.writer.op(Op::Not, &[self])
    }
}
