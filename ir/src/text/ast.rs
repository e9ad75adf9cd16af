//! The syntax tree, which the parser and the [builder](crate::dsl) both make.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::words::{self, Infix};
use crate::{Constant, Op, Scalar, Space, Span, TextureType};

/// A name where it stands.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    /// The builder keeps equal names apart with a suffix that starts with [`Name::SUFFIX`].
    pub text: Arc<str>,
    pub span: Span,
}

impl Name {
    pub const SUFFIX: char = '#';

    /// The name as its author gave it. Empty for the builder's temporaries.
    pub fn shown(&self) -> &str {
        self.text.split(Self::SUFFIX).next().unwrap_or_default()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.shown())
    }
}

/// What the kernels of a file share.
#[derive(Debug, Default)]
pub(crate) struct Items {
    pub structs: Vec<StructItem>,
    pub consts: Vec<Variable>,
    pub functions: BTreeMap<Arc<str>, Function>,
    pub kernels: BTreeMap<Arc<str>, Arc<KernelItem>>,
    pub glossary: super::Glossary,
}

impl Items {
    /// Whether a call may do more than compute from its arguments.
    pub fn has_effect(&self, name: &Name) -> bool {
        self.functions.contains_key(&name.text) || words::has_effect(&name.text)
    }

    /// The kernel that a statement calls. A kernel may have the name of an operation, such as `dot`,
    /// since that is of no use as a statement.
    pub fn callee<'s>(&self, stmt: &'s StmtKind) -> Option<(&KernelItem, &'s Call)> {
        let StmtKind::Expr(Expr { kind: ExprKind::Call(call), .. }) = stmt else { return None };
        let kernel = self.kernels.get(&call.name.text).filter(|_| !self.has_effect(&call.name))?;
        Some((kernel, call))
    }
}

#[derive(Debug)]
pub(crate) struct StructItem {
    pub name: Name,
    pub attributes: Vec<Attribute>,
    pub members: Vec<Variable>,
}

#[derive(Debug)]
pub(crate) struct Function {
    pub name: Name,
    pub generics: Vec<Variable>,
    pub params: Vec<Parameter>,
    pub result: Option<TypeExpr>,
    pub body: Vec<Stmt>,
}

#[derive(Debug)]
pub(crate) struct KernelItem {
    pub name: Name,
    /// A type parameter's default stands as its type.
    pub generics: Vec<Variable>,
    pub params: Vec<Parameter>,
    /// `workgroup`, `launch`, `tile` and `name`.
    pub clauses: Vec<Attribute>,
    pub body: Vec<Stmt>,
    pub prefetches: Vec<super::Prefetch>,
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: Name,
    pub is_const: bool,
    pub mutable: bool,
    pub ty: TypeExpr,
    pub attributes: Vec<Attribute>,
    pub default: Option<Expr>,
}

/// `name: type @attributes = value`, where all but the name may be missing.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub name: Name,
    pub ty: Option<TypeExpr>,
    pub attributes: Vec<Attribute>,
    pub value: Option<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    pub name: Name,
    pub args: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) struct TypeExpr {
    pub base: BaseType,
    /// The lengths in brackets, if there are brackets. `None` stands for `_`.
    pub axes: Option<Vec<Option<Expr>>>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum BaseType {
    /// A scalar, a type parameter or a struct.
    Named(Name),
    /// A vector or a matrix.
    Shaped {
        columns: u8,
        rows: u8,
        scalar: Name,
    },
    Image(TextureType),
    Sampler(TextureType),
}

impl BaseType {
    /// The name that it is made of, with its columns and rows.
    pub fn word(&self) -> Option<(&str, u8, u8)> {
        match self {
            Self::Named(name) => Some((&name.text, 1, 1)),
            Self::Shaped { columns, rows, scalar } => Some((&scalar.text, *columns, *rows)),
            Self::Image(_) | Self::Sampler(_) => None,
        }
    }
}

/// A number that takes its type from where it is used.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Int(i128),
    /// Rounded from the digits twice, since rounding the `f64` again could be off by one.
    Float(f32, f64),
    /// `PI`, or arithmetic on it and other numbers.
    Real(f64),
}

impl Number {
    /// The type that it has where nothing asks for another.
    pub fn natural(self) -> Scalar {
        match self {
            Self::Int(_) => Scalar::I32,
            Self::Float(..) | Self::Real(_) => Scalar::F32,
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Int(int) => Self::Int(-int),
            Self::Float(single, double) => Self::Float(-single, -double),
            Self::Real(real) => Self::Real(-real),
        }
    }

    /// Arithmetic on `PI`, which leaves the type open so that `2 * PI` can be an `f64`.
    pub fn combined(self, op: Op, other: Self) -> Option<Self> {
        let ((Self::Real(_), _) | (_, Self::Real(_))) = (self, other) else { return None };
        let [a, b] = [self, other].map(|number| match number {
            Self::Int(int) => int as f64,
            Self::Float(_, real) | Self::Real(real) => real,
        });
        Some(Self::Real(match op {
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Div => a / b,
            _ => return None,
        }))
    }

    /// Whether it is the kind of number that `scalar` holds, whatever its size.
    pub fn suits(self, scalar: Scalar) -> bool {
        scalar.is_float() || (scalar.is_int() && matches!(self, Self::Int(_)))
    }

    pub fn typed(self, scalar: Scalar, span: Span) -> super::Result<Constant> {
        let constant = match (self, scalar) {
            (Self::Real(real), _) => return Self::Float(real as f32, real).typed(scalar, span),
            (Self::Int(int), _) if scalar.is_int() => {
                Some(Constant::from_bits(scalar.into(), [int as u64]))
                    .filter(|it| it.wide(0) == int)
            }
            (Self::Int(int), Scalar::F16) => Constant::fitting(scalar, int as f64),
            (Self::Float(_, double), Scalar::F16) => {
                Constant::fitting(scalar, double).filter(|_| double.is_finite())
            }
            (Self::Int(int), Scalar::F32) => Some((int as f32).into()),
            (Self::Int(int), Scalar::F64) => Some((int as f64).into()),
            (Self::Float(single, _), Scalar::F32) => single.is_finite().then(|| single.into()),
            (Self::Float(_, double), Scalar::F64) => double.is_finite().then(|| double.into()),
            _ => {
                return super::fail(
                    span,
                    format!("expected `{scalar}`, found `{}`", self.natural()),
                );
            }
        };
        constant
            .map_or_else(|| super::fail(span, format!("this number doesn't fit `{scalar}`")), Ok)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

impl Expr {
    /// The expressions directly inside it.
    pub fn parts(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Number(_) | ExprKind::Constant(_) | ExprKind::Text(_) | ExprKind::Name(_) => {
                Vec::new()
            }
            ExprKind::List(parts) => parts.iter().collect(),
            ExprKind::Call(call) => call.args.iter().collect(),
            ExprKind::Unary(_, inner) | ExprKind::Member(inner, _) => vec![inner],
            ExprKind::Index(base, indices) => indices.iter().chain([&**base]).collect(),
            ExprKind::Chain(first, rest) => {
                rest.iter().map(|link| &link.1).chain([&**first]).collect()
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    Number(Number),
    Constant(Constant),
    Text(String),
    Name(Name),
    /// Values in brackets, which fill an array.
    List(Vec<Expr>),
    Unary(Op, Box<Expr>),
    /// Operators that apply from left to right. A list, so that a long sum is not a deep tree.
    Chain(Box<Expr>, Vec<(Infix, Expr)>),
    Index(Box<Expr>, Vec<Expr>),
    Member(Box<Expr>, Name),
    Call(Box<Call>),
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub name: Name,
    pub ty: Option<TypeExpr>,
    pub args: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) struct Stmt {
    pub kind: StmtKind,
    /// The whole of a simple statement, and the first word of one with a body.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum StmtKind {
    Let(Box<Variable>),
    Var(Box<Variable>),
    Const(Box<Variable>),
    Memory(Space, Box<Variable>),
    Assign {
        target: Expr,
        op: Option<Op>,
        value: Expr,
    },
    Expr(Expr),
    /// A construct, with the names of its results.
    Nested(Vec<Variable>, Box<Construct>),
    Forall(Vec<Range>, Vec<Stmt>),
    Break(Option<Name>, Vec<Expr>),
    Continue(Option<Name>),
    Yield(Vec<Expr>),
    Return(Option<Expr>),
    Unreachable,
}

#[derive(Clone, Debug)]
pub(crate) enum Construct {
    If { condition: Expr, then: Vec<Stmt>, otherwise: Vec<Stmt> },
    Block { label: Option<Name>, body: Vec<Stmt> },
    Loop { label: Option<Name>, head: LoopHead, body: Vec<Stmt> },
}

#[derive(Clone, Debug)]
pub(crate) enum LoopHead {
    /// `loop`, with its parameters.
    Plain(Vec<Variable>),
    While(Expr),
    For {
        range: Box<Range>,
        step: Option<Expr>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Range {
    pub name: Name,
    pub start: Expr,
    pub end: Expr,
    /// That of a `forall`.
    pub step: Option<Box<Expr>>,
}

/// Whether `test` holds of any statement, at any depth.
pub(crate) fn any_stmt(body: &[Stmt], test: &impl Fn(&StmtKind) -> bool) -> bool {
    let mut pending = vec![body];
    while let Some(body) = pending.pop() {
        for stmt in body {
            if test(&stmt.kind) {
                return true;
            }
            if let StmtKind::Nested(_, construct) = &stmt.kind {
                match &**construct {
                    Construct::If { then, otherwise, .. } => pending.extend([&**then, otherwise]),
                    Construct::Block { body, .. } | Construct::Loop { body, .. } => {
                        pending.push(body);
                    }
                }
            }
        }
    }
    false
}
